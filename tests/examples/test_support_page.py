"""The page of examples/support, in Chromium."""

import re
import shutil
import sys

import httpx
import pytest
from examples.support_agents import FOLDER, STALLED, start_agent
from playwright.sync_api import expect, sync_playwright

from harness import Embedded, Process, wait_for
from harness.waiting import DEADLINE

APOLOGY = "I am sorry about order 17. I will ask our finance team for a refund."
WHOLE_ANSWER = f"{APOLOGY}\nWe have refunded 25 euros for order 17."


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * DEADLINE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def hub(own):
    return own(Embedded())


@pytest.fixture
def site(own, hub):
    """The page's address."""
    server = own(Process(sys.executable, FOLDER / "web.py", "--port", 0, env={"REACH_URL": hub.url}))
    server.wait_for_output("The page is at")
    return wait_for(lambda: re.search(r"(http://\S+)\n", server.stdout))[1]


@pytest.fixture
def page(browser, hub, site):
    """A script's error fails the test, and so does a request to anywhere but the page's server and a link."""
    with browser.new_context(viewport={"width": 800, "height": 600}) as window:
        faults = []
        urls = []
        window.on("weberror", lambda fault: faults.append(fault.error))
        window.on("request", lambda request: urls.append(request.url))
        page = window.new_page()
        page.goto(site)
        yield page
        assert faults == []
        assert [url for url in urls if not url.startswith((site, f"{hub.url}/v1/watch/"))] == []


def send(page, text):
    page.get_by_label("Your message").fill(text)
    page.get_by_role("button", name="Send").click()


def test_the_answer_is_whole_through_kills_of_the_agent_and_a_restart_of_the_hub(own, hub, page, tmp_path):
    finance = hub.client("finance")
    finance.inbox()
    start_agent(own, hub, tmp_path, "payments")
    answers = page.locator(".answer")
    statuses = page.locator(".status")

    support = start_agent(own, hub, tmp_path, "support", STALLED)
    send(page, "Order 17 came broken")
    expect(answers).to_have_text(["I"])
    support.kill()
    support = start_agent(own, hub, tmp_path, "support")
    expect(answers).to_have_text([APOLOGY])
    [request] = wait_for(finance.pending)

    markup = "<b>Hello?</b>"
    send(page, markup)
    expect(statuses).to_have_text(["Working on it…"] * 2)
    expect(page.locator(".question").last).to_have_text(markup)

    support.kill()
    support = start_agent(own, hub, tmp_path, "support", STALLED)
    finance.respond(request, "approve", amount=25)
    expect(answers).to_have_text([f"{APOLOGY}\nWe", ""])

    hub.kill()
    expect(statuses).to_have_text(["Reconnecting…"] * 2)
    hub.start()
    expect(statuses).to_have_text(["Working on it…"] * 2)
    expect(answers).to_have_text([f"{APOLOGY}\nWe", ""])

    # This reset must drop the last word, and keep those of the step that is replayed.
    support.kill()
    start_agent(own, hub, tmp_path, "support")
    ends = ["Done. The model cost $0.0023.", "Done. The model cost $0.0005."]
    expect(statuses).to_have_text(ends)
    assert answers.all_text_contents() == [WHOLE_ANSWER, "Which order is this about?"]
    assert (tmp_path / "refunds.txt").read_text() == "25 euros for order 17\n"
    assert len((tmp_path / "model-calls.txt").read_text().splitlines()) == 3

    page.reload()
    expect(statuses).to_have_text(ends)
    assert answers.all_text_contents() == [WHOLE_ANSWER, "Which order is this about?"]


def test_the_page_opens_the_link_again_after_a_status_at_which_the_browser_gives_up(own, hub, page, tmp_path):
    start_agent(own, hub, tmp_path, "support")
    refused = []

    def refuse(route):
        refused.append(route.request.url)
        route.fulfill(status=503, headers={"Access-Control-Allow-Origin": "*"})

    page.route("**/v1/watch/**", refuse, times=1)
    send(page, "Hello")
    expect(page.locator(".status")).to_contain_text("Done.")
    assert (page.locator(".answer").text_content(), len(refused)) == ("Which order is this about?", 1)


def test_the_pages_server_says_what_is_wrong_with_a_message(site):
    def refusal(content, content_type="application/json"):
        answer = httpx.post(f"{site}messages", content=content, headers={"content-type": content_type}, trust_env=False)
        return f"{answer.status_code} {answer.text}"

    assert refusal("{}", "text/plain") == "415 a message must be sent as application/json"
    assert refusal("{").startswith("400 the message is not JSON")
    assert refusal('{"id": "1", "text": "Hello"}') == "400 the message needs the text field `conversation`"
    assert refusal('{"id": "1", "conversation": "ana", "text": "Hello"}').startswith("502 NO_ROUTE")
