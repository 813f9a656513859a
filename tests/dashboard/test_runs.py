"""Finding a run, and finding out what went wrong in it."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from dashboard.support import SlowLink, button, centre, link, lose_reply, node_row, region, visit
from playwright.sync_api import expect

from harness import Embedded, Fail, RawAgent, Skill, wait_for
from system.support import BASICS, approval, call_state, echo, give_up, hold, node

TRACEBACK = 'Traceback:\n  File "a.py", line 1\nValueError: odd'


def spend(attempt):
    attempt.check_budget("model")
    attempt.usage(usd=1).stored()


def fan_out(intent, **fields):
    return node("each", intent=intent, for_each="input.list", data_mapping={"value": "item"}, **fields)


def test_a_fan_outs_failed_items_come_first_with_their_own_inputs(page, lead, join):
    def picky(attempt):
        if attempt.payload["value"] in {"v23", "v27", "v30"}:
            raise Fail(TRACEBACK, permanent=True)

    join("worker", {"picky": picky})
    run = lead.run([fan_out("picky")], input={"list": [f"v{number}" for number in range(1, 31)]})
    visit(page, f"runs/{run['run_id']}", "each failed for 3 of 30 items")
    expect(page.locator(".failed-items")).to_have_text(["3 failed"] * 2)
    panel = region(page, "Node")
    expect(panel).to_contain_text("30 items: 3 failed")
    items = panel.locator(".items > details")
    expect(items.locator("summary strong")).to_contain_text(["Item 23", "Item 27", "Item 30", "Item 1"])
    expect(items.locator(".titled-json pre")).to_have_text([f'{{ "value": "v{n}" }}' for n in [23, 27, 30]])
    assert TRACEBACK.partition("\n")[2] in items.first.inner_text()
    button(panel, "Show more").click()
    expect(items).to_have_count(30)
    link(items.first, "call").click()
    expect(page.get_by_role("heading", name="picky")).to_be_visible()

    # The trace names the same item, and leads back to its node.
    link(page, "trace").click()
    link(page, "failed").click()
    expect(page.locator(".tree li")).to_have_count(4)
    row = page.locator(".tree li").filter(has=page.get_by_text("item 27", exact=True))
    link(row, "node each").click()
    expect(panel).to_contain_text("Item 27")


def test_a_retry_by_keyboard_shows_the_new_error_keeps_the_focus_and_counts_no_idle_time(page, lead, join):
    outcomes = iter([give_up, echo])
    join("worker", {"flaky": lambda attempt: next(outcomes)(attempt), "give_up": give_up})
    run_id = lead.run([node("first", intent="flaky"), node("second", "first", intent="give_up")])["run_id"]
    visit(page, f"runs/{run_id}", "1 node failed, 1 was skipped.")
    expect(button(page, "Retry")).to_be_enabled()
    page.keyboard.press("Tab")
    while page.evaluate("document.activeElement.tagName") == "A":
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".causes button")).to_have_text(["second"])
    expect(page.locator(".node > header strong")).to_have_text("second")
    expect(button(page, "Retry")).to_be_enabled()
    page.keyboard.press("Tab")
    expect(button(page, "Retry")).to_be_focused()

    with lead.events(f"/v1/runs/{run_id}/events") as events:
        times = [datetime.fromisoformat(event["at"]) for event in events if not event["node_id"]]
    began, failed, retried, ended = times
    worked = (failed - began + ended - retried).total_seconds()
    number, unit = re.search(r"ran for ([\d.]+) (m?s)", page.locator(".heading").inner_text()).groups()
    shown = float(number) / {"ms": 1000, "s": 1}[unit]
    assert shown == pytest.approx(worked, rel=0.06, abs=0.05)


@pytest.mark.slow
def test_the_old_call_of_a_retried_node_leads_to_the_later_one_and_its_bars_fit(page, lead, join):
    def first(attempt):
        attempt.step("plan")
        give_up(attempt)

    def second(attempt):
        attempt.step("plan")
        attempt.step("write")

    handlers = iter([first, second])
    join("worker", {"flaky": lambda attempt: next(handlers)(attempt)})
    run_id = lead.run([node("a", intent="flaky")])["run_id"]
    lead.post(f"/v1/runs/{run_id}/retry")
    lead.ended(run_id)
    visit(page, f"calls/{run_id}.a", "The run was retried")
    entry = region(page, "Journal").locator("summary").filter(has_text="write")
    bar, track = entry.locator(".bar").bounding_box(), entry.locator(".track").bounding_box()
    assert bar["x"] + bar["width"] <= track["x"] + track["width"] + 3
    link(page, "a later call").click()
    expect(page.locator(".titled")).to_contain_text("succeeded")
    visit(page, "calls", "retry 1")


def test_a_running_run_keeps_its_elements_and_follows_the_hubs_clock(context, page, lead, join):
    context.clock.set_system_time(datetime.now(UTC) + timedelta(days=10))
    worker = join("worker", BASICS)
    run_id = lead.submit([fan_out("hold", payload={"lines": list(range(60))})], input={"list": [1, 2]})
    worker.started(2)
    visit(page, f"runs/{run_id}", "running")
    took = page.locator(".heading .ticking")
    expect(took).to_have_text(re.compile(r"ran for [\d.]+ m?s"))

    # The bar is drawn again between the press and the release.
    page.mouse.move(*centre(node_row(page, "each").locator(".bar.busy")))
    page.mouse.down()
    expect(took).not_to_have_text(took.inner_text())
    page.mouse.up()
    page.get_by_text("Item 1").click()
    box = region(page, "Node").locator("pre.boxed")
    box.evaluate("box => box.scrollTop = 200")
    page.mouse.move(0, 0)
    next(attempt for attempt in worker.ran() if attempt.payload["value"] == 2).release()
    expect(page.locator(".items .badge")).to_have_text(["running", "succeeded"])
    assert box.evaluate("box => box.scrollTop") == 200

    link(page, "trace").click()
    running = page.locator(".tree li").filter(has_text="item 1")
    expect(running.locator(".took")).to_have_text(re.compile(r"[\d.]+ m?s"))
    expect(running.locator(".took")).not_to_have_text(running.locator(".took").inner_text())
    bar, track = running.locator(".bar").bounding_box(), running.locator(".track").bounding_box()
    assert bar["x"] + bar["width"] == pytest.approx(track["x"] + track["width"], abs=0.05 * track["width"])
    link(running, "hold").click()
    expect(button(page, "Cancel call")).to_be_visible()


def test_a_failed_run_opens_at_its_failed_node_and_long_ids_differ(page, lead, join):
    join("worker", BASICS)
    ids = [f"translate_the_quarterly_report_for_region_{number:02}" for number in range(20)]
    nodes = [node(name, *ids[:at][-1:], intent="give_up" if at == 18 else "echo") for at, name in enumerate(ids)]
    visit(page, f"runs/{lead.run(nodes)['run_id']}", "out of ink")
    expect(region(page, "Node")).to_contain_text(ids[18])
    expect(page.locator(".graph .chosen")).to_be_in_viewport(ratio=0.9)
    assert len(set(page.locator(".graph text").all_text_contents())) == len(ids)
    node_row(page, ids[18]).hover()
    expect(node_row(page, ids[18]).get_by_text("egion_18")).to_be_in_viewport(ratio=0.9)
    page.get_by_role("listbox").press("Home")
    expect(page.locator(".graph .chosen")).to_contain_text(ids[0])
    expect(page.locator(".graph .chosen")).to_be_in_viewport(ratio=0.9)


def test_runs_are_searched_and_paged_and_back_keeps_the_scroll_position(page, lead):
    oldest = lead.submit([], open=True, graph_name="rare", labels={"desk": "a b"})
    for _ in range(50):
        lead.submit([], open=True, graph_name="common")
    rows = page.locator("a.row")
    visit(page, "runs", "common")
    link(page, "Older").click()
    expect(rows).to_contain_text([oldest[-8:]])
    link(page, "Newer").click()
    expect(rows).to_have_count(50)
    rows.nth(40).scroll_into_view_if_needed()
    position = page.evaluate("new Promise((resolve) => requestAnimationFrame(() => resolve(scrollY)))")
    rows.nth(40).click()
    expect(page.get_by_text("No nodes yet")).to_be_visible()
    page.go_back()
    wait_for(lambda: page.evaluate("scrollY"), lambda found: found == position > 0)

    page.get_by_label("Time").select_option("1h")
    for label, typed, count in [("Graph", "rare", 1), ("Labels", "desk=c", 0), ("Labels", "desk=a b", 1)]:
        page.get_by_label(label).fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator(".results")).to_contain_text("rare" if count else "No such runs")
        expect(rows).to_have_count(count)
        expect(page.get_by_label(label)).to_be_focused()
    assert "since=1h" in page.url
    page.get_by_label("Run id").fill(oldest)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="rare")).to_be_visible()


@pytest.mark.slow
def test_a_trace_says_that_calls_have_expired(page, own):
    hub = own(Embedded(key_retention_ms=200))
    lead = hub.client()
    own(RawAgent(lead, "worker", BASICS))
    run = lead.run([node("a"), node("b")])
    wait_for(lambda: [call_state(lead, f"{run['run_id']}.{name}") for name in "ab"], lambda states: not any(states))
    page.goto(f"{hub.url}/#/traces/{run['trace_id']}")
    expect(page.locator(".tree")).to_contain_text("no longer keeps 2 calls")


@pytest.mark.slow
def test_a_run_that_has_spent_its_budget_is_retried_with_more(page, lead, join):
    join("worker", {"spend": spend})
    run = lead.run([node("a", intent="spend"), node("b", "a", intent="spend")], budget={"usd": 1})
    visit(page, f"runs/{run['run_id']}", "1 of 1 usd")
    expect(page.locator("button.primary")).to_have_text(["Retry with this budget"])
    page.get_by_label("usd").fill("2.5")
    button(page, "Retry with this budget").click()
    expect(page.locator(".heading")).to_contain_text("2 of 2.5 usd")


@pytest.mark.slow
def test_a_retry_with_a_larger_budget_asks_before_it_repeats_an_unknown_outcome(page, lead, join):
    worker = join("worker", {"hold": hold, "spend": spend})
    doomed = join("bank", {"pay": Skill(hold, delivery="at_most_once")})
    nodes = [node("pay", intent="pay"), node("a", intent="hold"), node("b", "a", intent="spend")]
    run_id = lead.submit(nodes, budget={"usd": 1})
    doomed.started()
    successor = join("bank", {"pay": Skill(echo, delivery="at_most_once")})
    visit(page, f"runs/{run_id}", "OUTCOME_UNKNOWN")
    worker.started().usage(usd=1).stored()
    worker.started().release()

    page.get_by_label("usd").fill("5")
    page.once("dialog", lambda question: question.dismiss())
    button(page, "Retry with this budget").click()
    assert (lead.get_run(run_id)["state"], successor.attempts) == ("FAILED", [])
    page.once("dialog", lambda question: question.accept())
    button(page, "Retry with this budget").click()
    expect(page.locator(".heading")).to_contain_text("3 of 3 nodes succeeded")


def test_a_cancel_whose_reply_is_lost_leaves_no_error_once_the_run_has_ended(page, lead):
    run_id = lead.submit([approval(name) for name in "abcdef"])
    visit(page, f"runs/{run_id}", "More are waiting")
    slow = SlowLink(page, f"**/runs/{run_id}?page_size=1")
    lose_reply(page, "**/cancel")
    button(page, "Cancel run").click()
    button(page, "Yes, cancel it").click()
    expect(page.get_by_text("may or may not")).to_be_visible()
    slow.deliver()
    expect(page.locator(".titled")).to_contain_text("cancelled")
    expect(page.get_by_text("may or may not")).to_have_count(0)


def test_a_run_is_watched_approved_and_seen_to_finish(page, lead, join):
    page.goto("/")
    expect(page.get_by_text("No agents yet")).to_be_visible()
    worker = join("worker", {"hold": hold, "echo": echo})
    nodes = [node("draft", intent="hold", payload={"id": 9007199254740993}), node("aside")]
    nodes += [approval("sign", "draft", data_mapping={"id": "draft.id"}), node("send", "sign", "aside")]
    run_id = lead.submit(nodes, graph_name="release")
    expect(region(page, "Team")).to_contain_text("working")
    page.get_by_role("link", name="release").click()
    expect(node_row(page, "draft")).to_contain_text("running")
    page.mouse.move(0, 0)
    worker.started(skill="hold").release()
    expect(page.get_by_role("article")).to_contain_text("9007199254740993")
    expect(link(page.get_by_role("article"), "release, node sign")).to_be_visible()
    button(page, "Approve").click()
    expect(page.locator(".titled")).to_contain_text("succeeded")
    expect(page.locator("[role=option].critical [title]")).to_have_text(["draft", "sign", "send"])
    assert lead.get_run(run_id)["state"] == "SUCCEEDED"
    link(page.locator(".heading"), "trace").click()
    expect(page.locator(".tree li")).to_have_count(5)


def test_a_node_is_chosen_by_keys_and_shared_by_its_link(page, lead, join):
    join("worker", {"echo": echo, "flaky": give_up})
    nodes = [node("a", payload={"word": "hello"}), node("b/..", "a", intent="flaky", data_mapping={"said": "a.word"})]
    page.goto(f"/#/runs/{lead.run(nodes)['run_id']}")
    panel = region(page, "Node")
    page.get_by_role("listbox").press("ArrowUp")
    page.reload()
    expect(panel.locator("pre")).to_have_text(['{ "word": "hello" }'] * 2)
    page.get_by_role("listbox").press("ArrowDown")
    for shown in ['"said": "hello"', "data_mapping a.word", "1 attempt", "out of ink"]:
        expect(panel).to_contain_text(shown)


@pytest.mark.slow
def test_a_run_of_2000_nodes_has_every_dot_and_few_rows(page, lead, join):
    join("worker", {"echo": echo}, concurrency=64)
    nodes = [node(f"n{n}", *([f"n{n // 10}"] if n else [])) for n in range(2000)]
    page.goto(f"/#/runs/{lead.submit(nodes)}")
    expect(page.locator(".dots .good")).to_have_count(2000, timeout=120_000)
    page.get_by_role("listbox").press("End")
    expect(page.get_by_role("option", selected=True)).to_contain_text("n1999")
    assert page.get_by_role("option").count() < 20
