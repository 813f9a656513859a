"""A fan-out may tolerate failed items, each item can be read, and a run may go on after a rejection."""

import pytest

from harness import Fail, refused
from system.saved.support import retry
from system.support import (
    BASICS,
    asked,
    mainly_on_sqlite,
    names_all,
    node,
    node_when,
    on_shared_hubs,
    pages,
    pluck,
    states,
)


def read(attempt):
    """Fails for a negative number."""
    if attempt.payload["n"] < 0:
        raise Fail(f"{attempt.payload['n']} is gone", permanent=True)
    return attempt.payload["n"] * 10


def each(intent="read", **fields):
    return node("each", intent=intent, for_each="input", data_mapping={"n": "item"}, **fields)


def items_path(run_id, node_id="each"):
    return f"/v1/runs/{run_id}/nodes/{node_id}/items"


@pytest.fixture
def worker(join):
    return join("w", BASICS | {"read": read, "spend": lambda attempt: attempt.usage(usd=2).payload})


@on_shared_hubs
def test_tolerated_failures_are_in_the_output_and_each_item_can_be_read(lead, far, worker):
    again = node("after", "each", data_mapping={"again": "each.failures[*].item"})
    run = lead.run([each(tolerate=2), again], input=[1, -2, 3, -4, 5])
    found = run["nodes"]["each"]
    assert (run["state"], found["items_failed"], found["error"]) == ("SUCCEEDED", 2, None)
    assert found["output"]["results"] == [10, None, 30, None, 50]
    assert (pluck(found["output"]["failures"], "index"), run["nodes"]["after"]["output"]) == (
        [1, 3],
        {"again": [-2, -4]},
    )

    path = items_path(run["run_id"])
    listed = pages(far, path, "items", page_size=2)
    assert [pluck(page, "output") for page in listed] == [[10, None], [30, None], [50]]
    first = {"index": 0, "state": "SUCCEEDED", "item": 1, "input": {"n": 1}, "error": None, "attempts": 1}
    assert first.items() <= listed[0][0].items()
    failed = [item for page in pages(lead, path, "items", state="failed", page_size=1) for item in page]
    assert [{name: item[name] for name in ["index", "item", "error"]} for item in failed] == found["output"]["failures"]
    for node_id in ["after", "ghost"]:
        names_all(refused("NOT_FOUND", lead.get, items_path(run["run_id"], node_id)).message, node_id)


def test_a_share_is_rounded_down_and_one_failure_too_many_fails_the_node(lead, worker):
    for tolerate, items, state in [
        ("25%", [1, 2, 3, -4], "SUCCEEDED"),
        ("25%", [1, 2, -3], "FAILED"),
        ("100%", [-1, -2], "SUCCEEDED"),
        (1, [-1, -2, 3], "FAILED"),
        (0, [-1], "FAILED"),
    ]:
        assert lead.run([each(tolerate=tolerate)], input=items)["state"] == state, (tolerate, items)
    assert lead.run([each(tolerate=0)], input=[])["nodes"]["each"]["output"] == {"results": [], "failures": []}
    for wrong in [each(tolerate=-1), each(tolerate=0.05), each(tolerate="101%"), node("a", tolerate=1)]:
        names_all(refused("INVALID_GRAPH", lead.submit, [wrong], input=[1]).message, "nodes[0].tolerate")


@mainly_on_sqlite
def test_a_retry_takes_up_only_the_failed_items_and_a_cancel_is_never_tolerated(lead, worker):
    run_id = lead.submit([each("hold", tolerate="100%"), node("after", "each")], input=[0, 1, 2])
    worker.started(3)
    by_item = {attempt.payload["n"]: attempt for attempt in worker.ran()}
    by_item[0].release()
    by_item[1].fail(permanent=True)
    node_when(lead, run_id, "each", lambda found: found["items_ended"] == 2)
    assert pluck(lead.get(items_path(run_id))["items"], "state")[:2] == ["SUCCEEDED", "FAILED"]
    lead.post(f"/v1/runs/{run_id}/cancel")
    run = lead.ended(run_id)
    assert (run["state"], run["nodes"]["each"]["output"], states(run)["after"]) == ("CANCELLED", None, "CANCELLED")

    lead.post(f"/v1/runs/{run_id}/retry")
    worker.started(5)
    for attempt in worker.ran():
        attempt.release()
    found = lead.ended(run_id)["nodes"]["each"]
    assert (found["output"], found["items_failed"]) == ({"results": [{"n": n} for n in range(3)], "failures": []}, 0)
    assert pluck(lead.get(items_path(run_id))["items"], "error") == [None] * 3


def test_a_spent_budget_is_never_tolerated(lead, worker):
    nodes = [node("first", intent="spend"), each(tolerate="100%", depends_on=["first"])]
    run = lead.run(nodes, input=[1, 2], budget={"usd": 1})
    assert (run["error"]["code"], run["nodes"]["each"]["state"] != "SUCCEEDED") == ("BUDGET_EXCEEDED", True)
    assert retry(lead, run["run_id"], budget={"usd": 9})["nodes"]["each"]["output"]["results"] == [10, 20]


@mainly_on_sqlite
def test_an_item_shows_its_fallback_and_why_that_was_called(lead, worker):
    fallback = {"intent": "echo", "data_mapping": {"instead": "item"}}
    run = lead.run([each(fallback=fallback, tolerate=1)], input=[1, -2])
    assert run["nodes"]["each"]["output"] == {"results": [10, {"instead": -2}], "failures": []}
    plain, rescued = lead.get(items_path(run["run_id"]))["items"]
    assert (plain["used_fallback"], rescued["used_fallback"], rescued["input"]) == (False, True, {"instead": -2})
    names_all(rescued["reason"], "-2 is gone")


@mainly_on_sqlite
def test_with_on_reject_continue_every_answer_leads_on_and_says_what_it_was(lead, worker):
    def submit(**approval):
        asking = {"id": "ok", "approval": {"to": "lead", "on_reject": "continue", **approval}}
        return lead.submit([asking, node("yes", "ok", when="ok.approved"), node("no", "ok", when="!ok.approved")])

    def outcome(run_id):
        run = lead.ended(run_id)
        [branch] = [name for name in ["yes", "no"] if states(run)[name] == "SUCCEEDED"]
        assert (run["state"], run["nodes"]["ok"]["output"]["approved"]) == ("SUCCEEDED", branch == "yes")
        return run["nodes"]["ok"]["output"]

    run_id = submit()
    lead.respond(asked(lead), "approve", amount=5)
    assert {"approved": True, "payload": {"amount": 5}}.items() <= outcome(run_id).items()
    run_id = submit()
    lead.respond(asked(lead), "reject", reason="too long")
    assert outcome(run_id) == {"approved": False, "reason": "too long", "payload": {"reason": "too long"}}
    names_all(outcome(submit(expires_in_ms=1))["reason"], "expired")

    run_id = submit()
    asked(lead)
    lead.post(f"/v1/runs/{run_id}/cancel")
    assert set(states(lead.ended(run_id)).values()) == {"CANCELLED"}
