import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.waiting import DEADLINE


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * DEADLINE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, hub, team):
    """A tab that acts as `lead` in this test's team. A script's error, or a breach of the policy, fails the test."""
    identity = {"name": "reach.identity", "value": f'{{"team": "{team}"}}'}
    state = {"cookies": [], "origins": [{"origin": hub.url, "localStorage": [identity]}]}
    with browser.new_context(base_url=hub.url, storage_state=state, viewport={"width": 1280, "height": 800}) as context:
        tab, faults = context.new_page(), []
        tab.on("pageerror", faults.append)
        tab.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        yield tab
        assert faults == []
