"""A real Chromium, in which any console error and any request to another host fails the test.

A test module gets the `page` fixture with `pytest_plugins = ["tests.browser"]`.
"""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import PATIENCE_S

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_NO_DNS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextmanager
def chromium():
    names = filter(None, (os.environ.get("RANKSCOPE_CHROMIUM"), "chromium", "google-chrome", "chromium-browser"))
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        reason = "needs Chromium, on PATH or in RANKSCOPE_CHROMIUM (Debian's package is chromium)"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    expect.set_options(timeout=PATIENCE_S * 1000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=[*_QUIET, _NO_DNS]) as it,
    ):
        yield it


@contextmanager
def watched_page(browser, **options):
    """`page.complaints` must be empty at the end. A test that provokes one asserts on it, and clears the list."""
    with browser.new_context(**{"viewport": {"width": 1366, "height": 768}, **options}) as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        page = context.new_page()
        page.complaints = complaints = []

        def check_host(request):
            address = urlsplit(request.url)
            if address.scheme not in ("file", "data", "blob") and address.hostname != "127.0.0.1":
                complaints.append(f"a request to {request.url}")

        context.on("request", check_host)
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda dialog: (complaints.append(f"a dialog: {dialog.message}"), dialog.dismiss()))
        yield page
        assert not complaints


def draw_charts(page):
    """They are drawn only near the screen."""
    for chart in page.locator("figure.chart:visible").all():
        chart.scroll_into_view_if_needed()
        expect(chart).to_have_attribute("data-drawn", "")
    page.evaluate("scrollTo(0, 0)")


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running, beside which other modules' tests could not start theirs."""
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    with watched_page(browser) as watched:
        yield watched
