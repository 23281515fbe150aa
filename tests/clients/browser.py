"""Starts Chromium so that it can reach loopback and nothing else."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

# Another site's name leads to loopback too, for the tests of what such a site can do.
RESOLVER = "MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH; `make test` installs it"
    with sync_playwright() as playwright:
        flags = ["--no-proxy-server", f"--host-resolver-rules={RESOLVER}"]
        yield playwright.chromium.launch(executable_path=program, args=flags)
