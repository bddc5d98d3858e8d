"""A real browser that can reach loopback alone."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.helpers import skip_unless

HOSTILE = "</script><img src=x onerror='window.ran=1'>\"><!-- {{7*7}}"
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"
# What a reader cannot see whole without scrolling sideways.
CUT_OFF = """() => [document.documentElement, ...document.querySelectorAll("main *:not(svg *)")]
    .filter(node => node.scrollWidth > node.clientWidth + 2 && node.clientWidth)
    .map(node => node.outerHTML.slice(0, 200))"""


@contextmanager
def chromium():
    skip_unless(shutil.which("chromium"), "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[*QUIET.split(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )


@contextmanager
def watched_page(browser, base_url):
    """Fails if a script fails, crawled markup runs, or anything is asked of another site."""
    with browser.new_context(base_url=base_url) as context:
        page, errors, urls = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
        page.on("request", lambda request: urls.append(request.url))
        yield page
        assert errors == [] and all(url.startswith((base_url, "data:")) for url in urls)


def assert_only_text(page):
    assert page.locator("img, [href^='javascript:' i]").count() == 0
    assert page.evaluate("window.ran") is None


def assert_nothing_cut_off(page):
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(CUT_OFF) == []


def titles(page, within=""):
    return page.locator(f"{within} .card h3").all_inner_texts()
