"""A frozen hub, a dead one, a slow link and many tabs."""

import re

import pytest
from dashboard import scene
from dashboard.support import SlowLink, button, card, link, node_row, record_requests, region, visit, window
from identity.tokens import SECRET, bearer, token
from playwright.sync_api import expect

from harness import Cluster, Embedded, RawAgent
from system.support import BASICS, get_request, node

# A browser has six connections to a host.
TABS = 7
STREAM_SILENCE_MS = 25_000
REQUEST_SILENCE_MS = 10_000


def test_a_frozen_hub_is_shown_and_everything_recovers(page, own, clock):
    hub = own(Embedded())
    lead = hub.client()
    own(RawAgent(lead, "worker", BASICS))
    run = lead.run([node("a", payload={"word": "hello"})])
    page.goto(f"{hub.url}/#/runs/{run['run_id']}")
    expect(node_row(page, "a")).to_be_visible()
    notice = page.locator("#notice")
    panel = region(page, "Node")

    # The page asks for nothing, so only the silence of the stream can tell.
    hub.processes["dev"].freeze()
    clock.run_until(notice.is_visible, step_ms=STREAM_SILENCE_MS)
    expect(notice).to_contain_text("does not answer")
    node_row(page, "a").click()
    clock.run_until(lambda: "does not answer" in panel.inner_text(), step_ms=REQUEST_SILENCE_MS)
    hub.processes["dev"].thaw()
    clock.run_until(lambda: "hello" in panel.inner_text() and notice.is_hidden(), step_ms=200)

    hub.kill()
    expect(notice).to_be_visible()
    hub.start()
    lead.named("coder").ask("plan", "lead", "rename it")
    clock.run_until(lambda: page.title().startswith("(1) ") and notice.is_hidden(), step_ms=200)


def test_a_slow_answer_does_not_turn_an_answered_card_back(page, lead, clock):
    first = lead.named("coder").ask("plan", "lead", "rename a file")
    page.goto("/")
    clock.settle(button(page, "Approve"))
    slow = SlowLink(page, "**/v1/pending*")
    second = lead.named("coder").ask("plan", "lead", "drop a table")
    slow.wait_for_answer()
    button(card(page, first), "Approve").click()
    expect(card(page, first)).to_contain_text("Approved by lead")
    slow.deliver()
    expect(card(page, second)).to_be_visible()
    expect(card(page, first).get_by_role("button")).to_have_count(0)
    expect(page).to_have_title(re.compile(r"^\(1\) "))


@pytest.mark.parametrize("count", [2, pytest.param(TABS, marks=pytest.mark.slow)])
def test_tabs_share_one_stream_and_outlast_the_tab_that_reads_it(context, lead, count):
    tabs = [context.new_page() for _ in range(count)]
    records = [record_requests(tab) for tab in tabs]
    for tab in tabs:
        visit(tab, "runs", "No runs yet")
    request = lead.named("coder").ask("plan", "lead", "rename it")
    for tab in tabs:
        expect(tab).to_have_title("(1) Runs · Reach")
    assert [["GET", "v1/changes"] in requests() for requests in records] == [True] + [False] * (count - 1)
    tabs[0].close()
    lead.respond(request, "approve")
    for tab in tabs[1:]:
        expect(tab).to_have_title("Runs · Reach")


@pytest.mark.slow
@pytest.mark.parametrize("has_locks", [True, False], ids=["secure", "plain-http"])
def test_a_tab_that_is_out_of_view_catches_up_when_it_is_back(page, lead, join, has_locks):
    def set_hidden(is_hidden):
        page.evaluate("is => { isHidden = is; document.dispatchEvent(new Event('visibilitychange')) }", is_hidden)

    # Every tab of a headless browser is in view, and a loopback address is a secure one.
    page.add_init_script("window.isHidden = false; Object.defineProperty(document, 'hidden', {get: () => isHidden})")
    if not has_locks:
        page.add_init_script("delete Navigator.prototype.locks")
    worker = join("worker", BASICS)
    lead.start_call("hold", key="held", timeout_ms=300_000)
    worker.started().emit("before, ").stored()
    visit(page, "calls/held", "before")
    set_hidden(True)
    worker.started().emit("after").stored()
    worker.started().step("model")
    lead.named("coder").ask("plan", "lead", "rename it")
    if has_locks:
        expect(page).to_have_title("(1) hold · Reach")
    expect(page.get_by_role("main")).not_to_contain_text("after")
    set_hidden(False)
    expect(region(page, "Output").locator("pre")).to_have_text("before, after")
    expect(region(page, "Journal")).to_contain_text("model")
    expect(page).to_have_title("(1) hold · Reach")


@pytest.mark.slow
def test_a_large_plan_is_approved_over_a_link_on_which_it_takes_longer_than_a_timeout(context, page, lead):
    visit(page, "", "Nothing waits for you")
    conditions = {"offline": False, "latency": 400, "downloadThroughput": 200_000, "uploadThroughput": 50_000}
    context.new_cdp_session(page).send("Network.emulateNetworkConditions", conditions)
    request = lead.named("coder").ask("plan", "lead", {"diff": "x" * 3_000_000})
    expect(card(page, request)).to_be_visible(timeout=90_000)
    button(page, "Approve").dblclick()
    expect(card(page, request)).to_contain_text("Approved by lead", timeout=90_000)


@pytest.mark.slow
def test_every_page_works_on_the_five_services_with_tokens_and_through_their_outages(browser, own):
    hub = own(Cluster(auth_secret=SECRET))
    lead = bearer(hub, "lead", "operator")
    lead.named = lambda name: bearer(hub, name, "agent")
    places = scene.build(lead, lambda *args, **options: own(RawAgent(lead, *args, **options)))
    context = own(window(browser, hub.url, token=token("lead", "operator")))
    page = context.new_page()
    other = context.new_page()
    visit(other, "requests", "A-1042")
    for place, shown in places.items():
        visit(page, place, shown)

    visit(page, "", "A-1042")
    sign_off, refund = lead.pending()
    button(card(page, sign_off), "Approve").dblclick()
    expect(card(other, sign_off)).to_contain_text("Approved by lead")
    assert get_request(lead, refund)["status"] == "pending"

    notice = page.locator("#notice")
    hub.processes["router"].freeze()
    link(page, "Calls").click()
    expect(notice).to_be_visible()
    hub.processes["router"].thaw()
    expect(page.locator(".results")).to_contain_text("summarize")
    for service in ["scheduler", "gateway"]:
        hub.kill(service)
        expect(notice).to_be_visible()
        hub.start()
        expect(notice).to_be_hidden()
    lead.respond(refund, "reject", reason="too late")
    expect(card(other, refund)).to_contain_text("too late")
    expect(page).to_have_title("Calls · Reach")
