"""The dashboard, in headless Chromium."""

import http.server
import threading

from identity.tokens import SECRET, bearer, token
from playwright.sync_api import expect

from harness import Embedded, Skill, wait_for
from system.support import approval, asked, echo, first_then, get_request, give_up, hold, node
from system.tasks.support import add, task

MARKUP = "<img src=x onerror=alert(1)></pre><b>bold</b>"


def row(page, name):
    return page.get_by_role("option").filter(has=page.get_by_title(name, exact=True))


def test_a_run_is_watched_approved_and_seen_to_finish(page, lead, join):
    page.goto("/")
    expect(page.get_by_text("No agents yet")).to_be_visible()
    worker = join("worker", {"hold": hold, "echo": echo})
    nodes = [node("draft", intent="hold", payload={"id": 9007199254740993}), node("aside")]
    nodes += [approval("sign", "draft", data_mapping={"id": "draft.id"}), node("send", "sign", "aside")]
    run_id = lead.submit(nodes, graph_name="release")
    expect(page.get_by_role("region", name="Team")).to_contain_text("working")
    page.get_by_role("link", name="release").click()
    expect(row(page, "draft")).to_contain_text("running")
    worker.started(skill="hold").release()
    expect(page.get_by_role("article")).to_contain_text("9007199254740993")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".titled")).to_contain_text("succeeded")
    expect(page.locator("[role=option].critical [title]")).to_have_text(["draft", "sign", "send"])
    assert lead.get_run(run_id)["state"] == "SUCCEEDED"
    page.locator(".heading").get_by_role("link", name="trace").click()
    expect(page.locator(".tree details li")).to_have_count(4)


def test_a_node_is_chosen_by_keys_and_shared_by_its_link(page, lead, join):
    join("worker", {"echo": echo, "flaky": give_up})
    nodes = [node("a", payload={"word": "hello"}), node("b/..", "a", intent="flaky", data_mapping={"said": "a.word"})]
    page.goto(f"/#/runs/{lead.run(nodes)['run_id']}")
    panel = page.get_by_role("region", name="Node", exact=True)
    page.get_by_role("listbox").press("ArrowDown")
    expect(panel.locator("pre")).to_have_text(['{ "word": "hello" }'] * 2)
    page.keyboard.press("ArrowDown")
    page.reload()
    for shown in ['"said": "hello"', "data_mapping a.word", "1 attempt", "out of ink"]:
        expect(panel).to_contain_text(shown)


def test_a_board_offers_the_tasks_that_are_added_while_it_is_shown(page, lead):
    page.goto(f"/#/runs/{add(lead, task('a'))}")
    expect(row(page, "a")).to_contain_text("ready")
    add(lead, task("b", "a"))
    page.get_by_role("link", name="show 1 added node").click()
    expect(row(page, "b")).to_contain_text("pending")


def test_a_run_is_cancelled_and_retried(page, lead, join):
    worker = join("worker", {"work": first_then(hold, echo)})
    page.goto(f"/#/runs/{lead.submit([node('a', intent='work')])}")
    worker.started(1)
    page.get_by_role("button", name="Cancel run").click()
    expect(page.locator(".titled")).to_contain_text("cancelled")
    page.get_by_role("button", name="Retry").click()
    worker.started(2).release()
    expect(page.locator(".titled")).to_contain_text("succeeded")


def test_a_plan_is_rejected_with_a_reason_that_survives_refreshes(page, lead):
    plan = lead.named("coder").ask("plan", "lead", {"summary": "drop the table", "files": ["a.sql"], "risk": "high"})
    page.goto("/#/requests")
    expect(page.locator("dd")).to_have_text(["drop the table", '[ "a.sql" ]', "high"])
    page.get_by_role("button", name="Reject").click()
    page.keyboard.type("no backup")
    lead.named("coder").ask("review", "lead")
    expect(page.get_by_role("button", name="Show 1 new request")).to_be_visible()
    page.keyboard.press("Enter")
    assert wait_for(lambda: get_request(lead, plan)["reason"]) == "no backup"
    expect(page.locator(".answer")).to_contain_text("no backup")


def test_markup_stays_text_on_every_page(page, lead, join):
    join("worker", {MARKUP: Skill(echo, description=MARKUP)}, role=MARKUP)
    run = lead.run([node(MARKUP, intent=MARKUP, payload={MARKUP: MARKUP})], graph_name=MARKUP)
    lead.named("coder").ask("plan", "lead", MARKUP)
    places = [
        "",
        "runs",
        f"runs/{run['run_id']}?node={MARKUP}",
        "requests",
        f"traces/{run['trace_id']}",
        f"route?intent={MARKUP}",
    ]
    for place in places:
        page.goto("about:blank")
        page.goto(f"/#/{place}")
        expect(page.get_by_role("main")).to_contain_text(MARKUP)
        expect(page.locator("main img, main b")).to_have_count(0)
    assert "default-src 'none'" in lead.http.get("/").headers["content-security-policy"]


def test_routing_shows_each_candidates_scores_and_why_a_payload_is_refused(page, join):
    join("worker", {"count_words": Skill(echo, input_schema={"text": {"type": "string", "required": True}})})
    page.goto("/#/route")
    page.get_by_label("Intent").fill("count_words")
    page.keyboard.press("Enter")
    expect(page.locator("tbody td")).to_have_text(["1.00", "1.00", "1.00", "chosen"])
    for payload, shown in [("{", "not JSON"), ("{}", "INVALID_PAYLOAD")]:
        page.get_by_label("Payload").fill(payload)
        page.get_by_role("button", name="Explain").click()
        expect(page.get_by_role("main")).to_contain_text(shown)


def test_a_run_of_2000_nodes_has_every_dot_and_few_rows(page, lead, join):
    join("worker", {"echo": echo}, concurrency=64)
    nodes = [node(f"n{n}", *([f"n{n // 10}"] if n else [])) for n in range(2000)]
    page.goto(f"/#/runs/{lead.submit(nodes)}")
    expect(page.locator(".dots .good")).to_have_count(2000, timeout=120_000)
    page.get_by_role("listbox").press("End")
    expect(page.get_by_role("option", selected=True)).to_contain_text("n1999")
    assert page.get_by_role("option").count() < 20


def test_a_token_signs_in_and_a_viewer_is_told_why_it_cannot_answer(page, own):
    hub = own(Embedded(auth_secret=SECRET))
    request = bearer(hub, "coder", "agent").ask("plan", "lead", "rename it")
    page.goto(f"{hub.url}/#/requests/{request['req_id']}")
    for given, shown in [("nonsense", "token"), (token("vic", "viewer"), "rename it")]:
        page.get_by_label("Token", exact=True).fill(given)
        page.keyboard.press("Enter")
        expect(page.get_by_role("main")).to_contain_text(shown)
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("viewer")
    hub.kill()
    expect(page.locator("#notice")).to_contain_text("cannot be reached")
    hub.start()
    expect(page.locator("#notice")).to_be_hidden()
    page.get_by_role("link", name="vic · default").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("main")).to_contain_text("needs a token")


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
