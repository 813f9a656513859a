import shutil

import pytest
from dashboard.support import Clock, window
from playwright.sync_api import expect, sync_playwright

from harness.waiting import DEADLINE


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * DEADLINE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def context(browser, hub, team):
    """A window that acts as `lead` in this test's team."""
    with window(browser, hub.url, team=team) as opened:
        yield opened


@pytest.fixture
def page(context):
    return context.new_page()


@pytest.fixture
def clock(context):
    """Stops time in every tab, so that a button is enabled, or a request times out, only when the test moves it on."""
    return Clock(context)
