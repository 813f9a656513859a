"""The pages of calls, agents, graphs, tasks, usage and routing, and what guards them all."""

import http.server
import threading
from decimal import Decimal
from urllib.parse import quote

import pytest
from dashboard.support import button, link, node_row, record_posts, region, visit
from playwright.sync_api import expect

from harness import Embedded, Skill
from system.support import asked, echo, get_request, hold, node
from system.tasks.support import add, claim, do, task, task_when

MARKUP = "<img src=x onerror=alert(1)></pre><b>bold</b>"


def test_a_call_is_found_followed_sent_a_message_and_cancelled(page, lead, join):
    worker = join("worker", {"chat": Skill(hold, concurrency={"limit": 1}), "echo": echo})
    lead.start_call("chat", key="chat/1", labels={"customer": "acme"})
    attempt = worker.started()
    lead.start_call("chat", key="second")
    visit(page, "calls?state=waiting", "chat")
    page.locator("a.row").click()
    expect(page.locator(".callout")).to_contain_text(
        lead.get("/v1/calls/second")["reason"].replace("`", ""), ignore_case=True
    )

    link(page, "Calls").click()
    page.get_by_label("Labels").fill("customer=acme")
    page.keyboard.press("Enter")
    expect(page.locator("a.row")).to_have_count(1)
    expect(page.locator("a.row")).to_contain_text("chat/1")
    page.locator("a.row").click()
    page.get_by_label("Message", exact=True).fill("two\nlines")
    attempt.emit("Once ", "upon", step="model").usage(usd=Decimal("0.10000000000000000001"), step="model").stored()
    attempt.step("model", {"id": 9007199254740993})
    attempt.nest("echo", {"n": 1}).ended()
    attempt.emit({"done": True}).stored()
    expect(region(page, "Output")).to_contain_text('Once upon{ "done": true }')
    expect(region(page, "Details")).to_contain_text("0.10000000000000000001 usd")
    assert region(page, "Output").bounding_box()["y"] < region(page, "Journal").bounding_box()["y"]
    entries = region(page, "Journal").locator("details")
    expect(entries).to_contain_text(["model", "echo"])
    entries.first.click()
    expect(entries.first).to_contain_text("9007199254740993")

    # What was typed has outlasted all of those changes.
    page.get_by_label("Message", exact=True).press("Control+Enter")
    assert attempt.receive().ended()["result"] == "two\nlines"
    button(page, "Cancel call").click()
    button(page, "Yes, cancel it").click()
    expect(page.locator(".titled")).to_contain_text("cancelled")
    expect(button(page, "Send")).to_have_count(0)
    entries.nth(1).click()
    link(page, "nested call").click()
    expect(region(page, "Result")).to_contain_text('"n": 1')


@pytest.mark.slow
def test_a_handlers_question_leads_to_its_call_which_says_that_it_waits(page, lead, join):
    worker = join("worker", {"support": hold})
    lead.start_call("support", key="chat", timeout_ms=300_000)
    worker.started().usage(input_tokens=1200, output_tokens=30, usd=2).stored()
    worker.started().ask("refund", "lead")
    visit(page, "requests", "refund")
    link(page, "call:support").click()
    expect(page.locator(".callout")).to_contain_text("waits for an answer")
    assert page.url.endswith("#/calls/chat")
    visit(page, "calls", "2 usd")
    expect(page.locator("a.row")).to_contain_text("+1 more")


def test_a_message_that_is_being_typed_stays_when_its_call_ends(page, lead, join):
    worker = join("worker", {"hold": hold})
    lead.start_call("hold", key="held")
    visit(page, "calls/held", "Send it a message")
    page.get_by_label("Message", exact=True).fill("one more thing")
    worker.started().release()
    expect(page.get_by_text("takes no more messages")).to_be_visible()
    expect(page.get_by_label("Message", exact=True)).to_have_value("one more thing")
    expect(button(page, "Send")).to_have_count(0)


@pytest.mark.slow
def test_calls_are_searched_by_skill_agent_caller_and_key(page, lead, join):
    join("reader", {"read": echo})
    join("writer", {"write": echo})
    lead.named("ana").call("read", key="first")
    lead.call("write", key="second")
    visit(page, "calls", "write")
    for label, typed, key in [("Skill", "read", "first"), ("Agent", "writer", "second"), ("Caller", "ana", "first")]:
        page.get_by_label(label).fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator("a.row")).to_have_count(1)
        expect(page.locator("a.row")).to_have_attribute("href", f"#/calls/{key}")
        page.get_by_label(label).clear()
    page.get_by_label("Key").fill("second")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="write")).to_be_visible()


@pytest.mark.slow
def test_output_that_is_done_again_is_replaced(page, lead, join):
    worker = join("worker", {"tell": hold})
    lead.start_call("tell", key="story", retry_policy={"backoff_base_ms": 1})
    worker.started().emit("A false start").stored()
    visit(page, "calls/story", "A false start")
    worker.started().fail()
    worker.started(2).emit("The story").stored()
    expect(region(page, "Output").locator("pre")).to_have_text("The story")


@pytest.mark.slow
def test_a_search_for_calls_goes_past_an_empty_page(page, lead, join):
    join("worker", {"echo": echo})
    lead.call("echo", key="older")
    lead.call("echo", key="newer")
    # The hub gives such a page only after it has passed over very many calls.
    nothing = lead.get("/v1/calls", page_size=1) | {"calls": []}
    page.route(lambda url: "/v1/calls?" in url and "page_token" not in url, lambda route: route.fulfill(json=nothing))
    page.goto("/#/calls")
    expect(page.locator("a.row")).to_have_attribute("href", "#/calls/older")


def test_the_teams_rows_show_gates_and_absence_and_lead_to_what_an_agent_is_doing(page, lead, join):
    worker = join("bank", {"hold": hold, "refund": Skill(echo, requires_approval="lead")})
    join("gone").leave()
    visit(page, "", "bank")
    expect(region(page, "Team").get_by_role("link")).to_contain_text(["1 gated", "last seen"])
    page.get_by_role("link", name="bank").click()
    region(page, "Skills").get_by_text("needs approval by lead").click()
    lead.start_call("hold", key="held")
    worker.started().progress("counting the notes")
    expect(region(page, "Now")).to_contain_text("Counting the notes")
    worker.started().release()
    expect(region(page, "Earlier")).to_contain_text("succeeded")
    expect(region(page, "Skills").locator("details[open]")).to_contain_text("at least once")


def test_a_graph_shows_its_versions_is_paused_and_is_run_with_an_input(page, lead, join):
    worker = join("worker", {"hold": hold})
    schema = {"count": {"type": "integer", "required": True}, "loud": {"type": "boolean"}, "to": {"type": "string"}}
    graph = {"graph_name": "outer", "input_schema": schema, "input": {"count": 1}, "schedule": {"cron": "0 0 29 2 *"}}
    lead.post("/v1/graphs", graph_name="inner", nodes=[node("a", intent="hold")])
    lead.post("/v1/graphs", graph | {"nodes": [node("old")]})
    lead.post("/v1/graphs", graph | {"nodes": [node("new", intent="inner")], "output": {"given": "input"}})
    visit(page, "graphs", "next Feb 29")
    page.get_by_role("link", name="outer").click()
    expect(region(page, "Next times").get_by_role("listitem")).to_have_count(5)
    page.get_by_role("link", name="Version 1").click()
    expect(region(page, "Text")).to_contain_text('"old"')
    button(page, "Pause schedule").click()
    expect(page.locator(".titled")).to_contain_text("paused")

    page.get_by_label("loud").select_option("false")
    page.get_by_label("count").fill("9007199254740993")
    page.keyboard.press("Enter")
    expect(region(page, "Child runs")).to_contain_text("running")
    worker.started().release()
    expect(region(page, "Result")).to_contain_text('{ "count": 9007199254740993, "loud": false }')
    region(page, "Child runs").get_by_role("link", name="inner").click()
    expect(link(page, "parent call")).to_be_visible()
    visit(page, "graphs", "last run succeeded")


@pytest.mark.slow
def test_a_typed_input_stays_with_its_field_when_a_new_version_is_saved(page, lead):
    text = {"type": "string"}
    lead.post("/v1/graphs", graph_name="mail", input_schema={"topic": text}, nodes=[node("a")])
    visit(page, "graphs/mail", "Run it")
    page.get_by_label("topic").fill("tides")
    lead.post("/v1/graphs", graph_name="mail", input_schema={"address": text, "topic": text}, nodes=[node("a")])
    expect(page.get_by_label("address")).to_have_value("")
    expect(page.get_by_label("topic")).to_have_value("tides")


@pytest.mark.slow
def test_a_graph_shows_the_times_that_it_skips(page, lead):
    nodes = [{"id": "wait", "approval": {"to": "lead"}}]
    lead.post("/v1/graphs", graph_name="rounds", schedule={"cron": "* * * * * *"}, nodes=nodes)
    page.goto("/#/graphs/rounds")
    expect(region(page, "Skipped times").locator("time").first).to_be_visible()
    lead.delete("/v1/graphs/rounds")
    expect(page.get_by_text("Not found in this team")).to_be_visible()


def test_a_board_shows_who_has_what_and_its_run_shows_added_tasks(page, lead):
    add(lead, task("a"), task("b", "a"))
    visit(page, "tasks", "Waits for a")
    claim(lead.named("ana"), "a", wait_ms=25_000)
    expect(region(page, "In progress")).to_contain_text("Held by ana")
    button(page, "Release").click()
    task_when(lead, "a", "READY")
    link(page, "its run").click()
    expect(node_row(page, "a")).to_contain_text("ready")
    expect(node_row(page, "a").locator(".bar:not(.waited)")).to_have_count(0)
    add(lead, task("c", "a"))
    expect(node_row(page, "c")).to_contain_text("pending")


@pytest.mark.slow
def test_a_failed_task_is_reopened(page, lead):
    add(lead, task("a"), task("b", "a"))
    do(lead.named("ana"), "a", outcome="failed", result="the export is empty")
    visit(page, "tasks", "the export is empty")
    expect(region(page, "Not done")).to_contain_text("skipped")
    for repeated in ["Waits for", "By ana"]:
        expect(region(page, "Not done")).not_to_contain_text(repeated)
    button(page, "Reopen").click()
    task_when(lead, "a", "READY")
    expect(region(page, "Ready").get_by_role("listitem")).to_have_count(1)


@pytest.mark.slow
def test_a_cancelled_board_says_so_and_leads_to_its_tasks(page, lead):
    add(lead, task("a"), task("b"))
    visit(page, "tasks", "2 tasks")
    link(page, "its run").click()
    button(page, "Cancel run").click()
    expect(page.get_by_role("alertdialog", name="Cancel the whole board?")).to_contain_text("2 unfinished tasks")
    button(page, "Yes, cancel it").click()
    expect(page.locator(".titled")).to_contain_text("cancelled")
    visit(page, "tasks", "The last board of this name was cancelled")
    link(page, "its 2 tasks").click()
    expect(region(page, "Not done").get_by_role("listitem")).to_have_count(2)


def test_usage_is_charted_by_skill_agent_and_label(page, lead, join):
    def spend(attempt):
        attempt.usage(usd=Decimal("0.1"), tokens=attempt.payload["tokens"]).stored()

    join("worker", {"think": spend, "draw": spend})
    for skill, customer, tokens in [("think", "acme", 100), ("think", "zenith", 100), ("draw", "acme", 600)]:
        lead.call(skill, {"tokens": tokens}, labels={"customer": customer})
    visit(page, "usage", "think")
    names = page.locator("tbody th")
    expect(names).to_have_text(["think", "draw"])
    expect(page.get_by_role("link", name="usd")).to_contain_text("0.3")
    page.get_by_role("link", name="tokens").click()
    expect(names).to_have_text(["draw", "think"])
    heights = "bars => bars.reduce((sum, bar) => sum + bar.getBoundingClientRect().height, 0)"
    drawn, thought = (page.locator(f".stacks .series-{place}").evaluate_all(heights) for place in [0, 1])
    assert drawn == pytest.approx(3 * thought, rel=0.02)
    link(page, "by agent").click()
    expect(names).to_have_text(["worker"])
    page.get_by_label("Or by a label").fill("customer")
    page.keyboard.press("Enter")
    expect(page.locator(".key li")).to_have_text(["acme", "zenith"])


def test_routing_says_what_a_call_would_meet_and_a_second_intent_replaces_the_first(page, join):
    counter = Skill(echo, input_schema={"text": {"type": "string", "required": True}})
    join("worker", {"count_words": counter, "refund": Skill(echo, requires_approval="lead")})
    visit(page, "route?intent=count_words", "The call would be refused")
    expect(page.get_by_role("main")).to_contain_text("INVALID_PAYLOAD")
    expect(page.locator("thead th")).to_have_text(["skill", "semantic", "constraint", "score", "verdict"])
    for payload, shown in [("{", "not JSON"), ('{"text": "a"}', "It would go to count_words on worker")]:
        page.get_by_label("Payload").fill(payload)
        page.keyboard.press("Control+Enter")
        expect(page.get_by_role("main")).to_contain_text(shown)
    expect(page.locator("tbody td")).to_have_text(["1.00", "1.00", "1.00", "chosen"])

    page.route("**/v1/route", lambda route: "unanswered" in route.request.post_data or route.fallback())
    for intent, shown in [("unanswered", "Scoring"), ("refund", "It would wait for approval by lead")]:
        page.get_by_label("Intent").fill(intent)
        page.keyboard.press("Enter")
        expect(page.get_by_role("main")).to_contain_text(shown)


def test_routing_does_not_keep_asking_a_hub_that_has_no_model(page, clock):
    posts = record_posts(page)
    # The shared hub has a model.
    error = {"code": "UNAVAILABLE", "message": "there is no model", "details": {"model": "missing"}}
    page.route("**/v1/route", lambda route: route.fulfill(status=503, json={"error": error}))
    visit(page, "route?intent=any+words", "UNAVAILABLE")
    clock.run_for(5000)
    assert posts() == ["v1/route"]
    expect(page.locator("#notice")).to_have_count(0)


def test_markup_stays_text_on_every_page(page, lead, join):
    join("worker", {MARKUP: Skill(echo, description=MARKUP)}, role=MARKUP)
    run = lead.run([node(MARKUP, intent=MARKUP, payload={MARKUP: MARKUP})], graph_name=MARKUP)
    lead.named("coder").ask("plan", "lead", MARKUP)
    lead.call(MARKUP, {MARKUP: MARKUP}, key=MARKUP)
    lead.post("/v1/graphs", graph_name="saved", description=MARKUP, nodes=[node(MARKUP)])
    add(lead, task(MARKUP))
    places = ["", "runs", f"runs/{run['run_id']}?node={MARKUP}", "requests", f"traces/{run['trace_id']}", "calls"]
    places += [f"calls/{quote(MARKUP, safe='')}", "agents/worker", "graphs/saved", "tasks", f"route?intent={MARKUP}"]
    for place in places:
        visit(page, "nowhere", "No such page")
        visit(page, place, MARKUP)
        expect(page.locator("main img, main b")).to_have_count(0)
    assert "default-src 'none'" in lead.http.get("/").headers["content-security-policy"]


def test_the_theme_is_switched_and_kept(page):
    page.goto("/")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_a_page_of_another_origin_cannot_approve_or_frame(browser, own):
    hub = own(Embedded())
    lead, server = (
        hub.client(),
        own(http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)),
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    lead.named("coder").ask("plan", "lead", "risky")
    tab, request = own(browser.new_page()), asked(lead)
    tab.goto(f"http://127.0.0.1:{server.server_port}/")
    with tab.expect_response(lambda response: response.url.endswith("/respond")) as answered:
        send = (
            """url => fetch(url, {method: "POST", mode: "no-cors", body: '{"decision": "approve"}'}).catch(() => {})"""
        )
        tab.evaluate(send, f"{hub.url}/v1/requests/{request['req_id']}/respond")
    assert (answered.value.status, get_request(lead, request)["status"]) == (403, "pending")
    with tab.expect_console_message(lambda line: "frame-ancestors" in line.text):
        tab.set_content(f'<iframe src="{hub.url}/"></iframe>')
    server.shutdown()
