"""`on_failure` is called once for each time that a run fails or times out."""

import pytest

from harness import Skill, stays, wait_for
from system.saved.support import only_run, retry, runs_of, save, start
from system.support import BASICS, approval, asked, echo, get_call, mainly_on_sqlite, node, on_shared_hubs, pluck

PAGE = {"intent": "page"}


@pytest.fixture
def pager(join):
    return join("pager", {"page": echo})


@pytest.fixture(autouse=True)
def worker(join):
    return join("w", BASICS | {"spend": lambda attempt: attempt.usage(usd=2).payload})


@on_shared_hubs
def test_it_gets_the_runs_fields_over_its_own_once_for_each_failure(lead, pager):
    nodes = [node("fine", payload={"n": 1}), node("bad", "fine", intent="give_up"), node("never", "bad")]
    on_failure = PAGE | {"payload": {"channel": "ops", "state": "mine"}, "data_mapping": {"n": "fine.n"}}
    run = lead.run(nodes, graph_name="nightly", on_failure=on_failure, labels={"by": "ana"})
    run_id, first = run["run_id"], pager.started()
    failed = {"id": "bad", "state": "FAILED", "error": run["nodes"]["bad"]["error"]}
    of_run = {"run_id": run_id, "graph_name": "nightly", "state": "FAILED", "error": run["error"]}
    assert first.payload == {"channel": "ops", "n": 1, **of_run, "failed_nodes": [failed]}
    call = lead.call_ended(first.key)
    assert (call["from"], call["trace_id"], call["labels"]) == (f"run:{run_id}", run["trace_id"], {"by": "ana"})
    assert first.key in str(lead.get(f"/v1/traces/{run['trace_id']}"))

    retry(lead, run_id)
    pager.started(2)
    keys = [f"{run_id}:failure-{generation}.on_failure" for generation in [0, 1]]
    stays(lambda: [attempt.key for attempt in pager.ran()], keys, seconds=0.3)


@mainly_on_sqlite
def test_a_timeout_and_a_spent_budget_are_told_and_a_cancel_or_a_success_is_not(lead, pager):
    lead.run([node("a")], on_failure=PAGE)
    lead.post(f"/v1/runs/{lead.submit([approval('ok')], on_failure=PAGE)}/cancel")
    lead.run([node("a", intent="hold")], on_failure=PAGE, max_duration_ms=100)
    lead.run([node("a", intent="spend"), node("b", "a")], on_failure=PAGE, budget={"usd": 1})
    lead.run([node(f"n{n}", intent="give_up") for n in range(25)], on_failure=PAGE | {"data_mapping": {"x": "n0.x"}})
    pager.started(3)
    told = {attempt.payload["error"]["code"]: attempt.payload for attempt in pager.ran()}
    assert {code: each["state"] for code, each in told.items()} == {
        "TIMED_OUT": "TIMED_OUT",
        "BUDGET_EXCEEDED": "FAILED",
        "HANDLER_FAILED": "FAILED",
    }
    assert (len(told["HANDLER_FAILED"]["failed_nodes"]), len(pager.attempts)) == (20, 3)


@mainly_on_sqlite
def test_it_waits_for_an_agent_that_is_away_or_has_never_joined_and_for_its_gate(lead, join):
    join("away", {"page": echo}).leave()
    run_ids = [
        lead.run([node("a", intent="give_up")], on_failure={"intent": name})["run_id"] for name in ["page", "new"]
    ]
    agent = join("away", {"page": echo, "new": Skill(echo, requires_approval="lead")})
    agent.started(skill="page")
    request = asked(lead)
    assert agent.ran("new") == []
    lead.respond(request, "approve")
    agent.started(skill="new")
    assert [attempt.payload["run_id"] for attempt in agent.attempts] == run_ids


@mainly_on_sqlite
def test_a_child_and_its_parent_each_tell_of_their_own_and_a_graph_may_be_the_one_told(lead, pager):
    save(lead, "alert", [node("a", intent="page", data_mapping={"graph": "input.graph_name"})])
    save(lead, "sub", [node("a", intent="give_up")], on_failure={"intent": "alert"})
    save(lead, "top", [node("a", intent="sub")], on_failure={"intent": "alert"})
    start(lead, "top")
    pager.started(2)
    assert sorted(attempt.payload["graph"] for attempt in pager.attempts) == ["sub", "top"]
    assert get_call(lead, f"{only_run(lead, 'top')['run_id']}:failure-0.on_failure")["agent_id"] == "graph:alert"


@mainly_on_sqlite
def test_a_graph_that_calls_itself_on_failure_comes_to_an_end(lead):
    save(lead, "again", [node("a", intent="give_up")], on_failure={"intent": "again", "max_hops": 3})
    start(lead, "again")

    def ended():
        return pluck(runs_of(lead, "again"), "state")

    wait_for(ended, lambda seen: seen == ["FAILED"] * 3)
    stays(ended, ["FAILED"] * 3)
