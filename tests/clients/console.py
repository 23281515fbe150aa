"""Drives each page of the console in Chromium. Usage: console.py example|large URL [FOLDER_FOR_SCREENSHOTS]."""

import sys
from pathlib import Path
from typing import Literal

from playwright.sync_api import Browser, Page, expect

from browser import chromium

PAGES = {
    "routes": "/",
    "explain": "/explain?url=http://toys.example.com/admin&as=acme",
    "refusals": "/refusals",
    "subjects": "/subjects",
    "subject": "/subject?name=globex",
    "tenants": "/tenants",
}
MARKUP = '<img src=x onerror="alert(1)">'


def open_section(page: Page, name: str) -> None:
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=name).click()


def search(page: Page, text: str) -> None:
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def the_map_shows_causes(page: Page) -> None:
    routes = page.locator("section.route")
    expect(routes.nth(0)).to_contain_text("billing/invoices")
    expect(routes.nth(0)).to_contain_text("every request gets 503")
    expect(routes.nth(0)).to_contain_text("reqest")
    expect(routes.nth(1)).to_contain_text("no AuthPolicy or IsolationPolicy covers it")
    expect(routes.nth(2)).to_contain_text('limit "per-customer"')
    page.get_by_role("link", name="1 unprotected").click()
    expect(routes).to_have_count(1)
    page.get_by_role("link", name="Explain a request").click()
    expect(page.get_by_role("status")).to_contain_text("200 allowed")


def the_form_works_by_keyboard(page: Page, url: str) -> None:
    page.goto(url + "/explain")
    for key in ["Tab", "Enter", "Tab", "Tab"]:
        page.keyboard.press(key)
    page.keyboard.type("toys.example.com/admin")
    page.keyboard.press("Tab")
    page.keyboard.type("acme")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("403 unauthorized")
    expect(page.locator("ol.steps")).to_contain_text("admins-only")

    shared = page.context.new_page()
    shared.goto(page.url)
    expect(shared.get_by_role("status")).to_contain_text("The subject is acme")
    shared.goto(url + "/explain?url=toys.example.com/toys&headers=authorization:+Bearer+demo-globex-key")
    expect(shared.get_by_role("status")).to_contain_text("The subject is globex")
    shared.close()


def a_refusal_leads_to_its_subject(page: Page) -> None:
    open_section(page, "Refusals")
    search(page, "429")
    expect(page.locator("tbody tr")).to_have_count(4)
    page.get_by_role("link", name="globex").first.click()
    expect(page.get_by_role("region", name="API keys")).to_contain_text("plan=free")
    expect(page.get_by_role("region", name="Quota left")).to_contain_text("0 of 50")
    expect(page.get_by_role("img", name="Requests by day, 50 in all").locator("rect")).to_have_count(1)
    expect(page.get_by_role("img", name="Refusals by day, 4 in all")).to_be_visible()

    open_section(page, "Subjects")
    expect(page.get_by_role("region", name="Usage by subject").locator("tbody tr").first).to_contain_text(
        "globex"
    )
    search(page, "office")
    expect(page.get_by_role("link", name="back-office")).to_be_visible()
    open_section(page, "Tenants")
    expect(page.get_by_role("row", name="finance shop allowFrom")).to_be_visible()


def text_stays_text(page: Page, url: str) -> None:
    for path in [
        "/?q=",
        "/refusals?q=",
        "/subjects?q=",
        "/subject?name=",
        "/?gateway=",
        "/explain?url=toys.example.com/toys&as=",
    ]:
        page.goto(url + path + MARKUP)
        expect(page.locator("img")).to_have_count(0)
    expect(page.get_by_role("status")).to_contain_text(MARKUP)


def another_site_gets_nothing(page: Page, url: str) -> None:
    rebound = page.goto(url.replace("127.0.0.1", "other.test"))
    assert rebound and rebound.status == 403
    page.route(
        "http://other.test/",
        lambda route: route.fulfill(content_type="text/html", body=f'<iframe src="{url}"></iframe>'),
    )
    page.goto("http://other.test/")
    assert page.evaluate("url => fetch(url).then(() => 'read', () => 'refused')", url) == "refused"
    expect(page.frame_locator("iframe").get_by_text("Routes of")).to_have_count(0)


def each_page_fits(browser: Browser, url: str, folder: Path | None) -> None:
    looks: list[tuple[Literal["light", "dark"], int]] = [("light", 1200), ("dark", 360)]
    backgrounds, loaded = set(), []
    for scheme, width in looks:
        page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 760})
        page.on("request", lambda request: loaded.append(request.url))
        for name, path in PAGES.items():
            page.goto(url + path)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, name
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            if folder:
                page.screenshot(path=folder / f"{name}-{scheme}.png", full_page=True)
    assert len(backgrounds) == 2
    assert all(it.startswith(url) for it in loaded), loaded


def a_large_site_comes_in_parts(page: Page) -> None:
    expect(page.get_by_role("link", name="2,000 protected")).to_be_visible(timeout=120_000)
    expect(page.locator("section.route")).to_have_count(40)
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text("Page 2 of 50")).to_be_visible()
    search(page, "route-1999")
    page.get_by_role("link", name="Explain a request").click()
    page.get_by_label("Subject", exact=True).fill("customer-19999")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("200 allowed", timeout=60_000)
    page.get_by_role("link", name="customer-19999").click()
    expect(page.get_by_role("region", name="API keys")).to_contain_text("ApiKeySet infra/")
    expect(page.get_by_role("status")).to_contain_text("Start `postern run` on the same files")
    open_section(page, "Refusals")
    expect(page.get_by_role("status")).to_contain_text('postern.dev/usage: "on"')
    open_section(page, "Tenants")
    expect(page.get_by_text("There are no Tenants")).to_be_visible()


if __name__ == "__main__":
    site, console = sys.argv[1:3]
    with chromium() as started:
        tab = started.new_context().new_page()
        tab.goto(console)
        if site == "large":
            a_large_site_comes_in_parts(tab)
        else:
            the_map_shows_causes(tab)
            the_form_works_by_keyboard(tab, console)
            a_refusal_leads_to_its_subject(tab)
            text_stays_text(tab, console)
            another_site_gets_nothing(tab, console)
            each_page_fits(started, console, Path(sys.argv[3]) if sys.argv[3:] else None)
