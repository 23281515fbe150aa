"""Logs Chromium in through two replicas of a gateway. Usage: login.py FLOW FIRST_URL SECOND_URL MARKER_FILE.

It asks the test for a restart of the hub by printing a line, and goes on when the marker file exists.
"""

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import requests
from playwright.sync_api import BrowserContext, Page, expect

from browser import chromium

TARGET = "/reports/q1%20final?month=3&next=%2F%2Fother.test"


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for: {what}"
        time.sleep(0.1)


def log_in(page: Page, url: str, name: str) -> None:
    page.goto(url)
    page.get_by_placeholder("Enter any login").fill(name)
    page.get_by_placeholder("and password").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()


def backend_got(page: Page, url: str) -> dict[str, Any]:
    """Fails if the browser was sent anywhere else on the way."""
    response = page.goto(url)
    assert response and response.status == 200, response and response.text()
    assert response.request.redirected_from is None
    echo: dict[str, Any] = response.json()
    return echo


def session(context: BrowserContext) -> dict[str, str]:
    return {it["name"]: it["value"] for it in context.cookies() if it["name"].startswith("postern-")}


def wait_for_a_refresh(page: Page, url: str) -> None:
    before = session(page.context)
    wait_until("a refresh", lambda: bool(backend_got(page, url)) and session(page.context) != before)


def refresh_in_parallel(context: BrowserContext, urls: list[str]) -> None:
    """Sends one cookie to both replicas at once, until that has been refreshed."""
    cookies = session(context)
    renewed: dict[str, str] = {}

    def send_round() -> bool:
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(lambda url: requests.get(url, cookies=cookies, timeout=30), urls * 4))
        assert [reply.status_code for reply in replies] == [200] * 8, [reply.text for reply in replies]
        renewed.update({cookie.name: cookie.value or "" for cookie in replies[-1].cookies})
        return all(reply.cookies for reply in replies)

    wait_until("a refresh on both replicas", send_round)
    context.add_cookies([{"name": name, "value": value, "url": urls[0]} for name, value in renewed.items()])


def whole_life(page: Page, first: str, second: str, marker: Path) -> None:
    callbacks: list[Any] = []
    page.on(
        "request", lambda request: callbacks.append(request) if "/oauth2/callback" in request.url else None
    )
    log_in(page, first + TARGET, "alice")
    page.wait_for_url(first + TARGET)
    echo = json.loads(page.inner_text("pre"))
    assert echo["headers"]["x-user"] == "alice@example.com"
    assert "postern-" not in echo["headers"].get("cookie", "")
    assert len(session(page.context)) > 1, "the token should need several cookies"
    assert "postern-" not in page.evaluate("document.cookie")

    assert backend_got(page, second + "/")["headers"]["x-user"] == "alice@example.com"
    forbidden = page.goto(second + "/admin")
    assert forbidden and forbidden.status == 403
    wait_for_a_refresh(page, second + "/")
    refresh_in_parallel(page.context, [first + "/", second + "/"])

    print("restart the hub", flush=True)
    wait_until("the hub's restart", marker.exists)
    wait_for_a_refresh(page, first + "/")
    assert backend_got(page, second + "/")["headers"]["x-user"] == "alice@example.com"

    copied = session(page.context)
    page.goto(second + "/oauth2/logout")
    page.get_by_role("button", name="Yes, sign me out").click()
    expect(page.get_by_role("heading")).to_contain_text("Sign-out Success")
    assert not session(page.context)
    wait_until("the copy's end", lambda: requests.get(first, cookies=copied, timeout=30).status_code == 401)

    # With the browser's own cookies of that moment, only the provider can tell that the code is used.
    replay = requests.get(
        callbacks[0].url,
        headers={"cookie": callbacks[0].header_value("cookie")},
        allow_redirects=False,
        timeout=30,
    )
    assert replay.status_code == 401 and "code or token is not valid" in replay.text, replay.text

    page.goto(first + TARGET)
    page.get_by_role("link", name="Cancel").click()
    expect(page.get_by_role("heading")).to_have_text("The login has failed")
    expect(page.locator("body")).to_contain_text("access_denied")


def kuadrants_policy(page: Page, first: str, second: str) -> None:
    log_in(page, first + TARGET, "bob")
    page.wait_for_url(first + TARGET)
    assert "jwt=ey" in backend_got(page, second + "/")["headers"]["cookie"]


if __name__ == "__main__":
    flow, first_url, second_url, marker_file = sys.argv[1:]
    with chromium() as browser:
        if flow == "oidc":
            whole_life(browser.new_page(), first_url, second_url, Path(marker_file))
        else:
            kuadrants_policy(browser.new_page(), first_url, second_url)
    print("passed", flush=True)
