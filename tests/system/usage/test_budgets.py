"""Once a sum reaches its budget, no new step or call starts beneath it."""

import contextlib

import pytest

from harness import HubError, RawAgent, Skill, refused
from system.commands import card, serve
from system.durable.support import after, begin, crash, error_of, finish, summary, suspend
from system.support import (
    asked,
    echo,
    error_of_entry,
    get_call,
    hold,
    names_all,
    node,
    on_both_stores,
    on_shared_hubs,
    retries,
    states,
)

FIVE = {"usd": 5}


def spend(attempt):
    return attempt.usage(usd=attempt.payload["usd"]).payload


def let_through(attempt):
    attempt.fail(cause_code="BUDGET_EXCEEDED")


@on_shared_hubs
def test_a_step_is_refused_once_the_sum_reaches_the_budget_and_that_is_never_recorded(lead, worker):
    assert not begin(lead, worker, "free").frame["has_budget"]
    attempt = begin(lead, worker, budget={"usd": 0.3, "tokens": 1000})
    assert attempt.frame["has_budget"]
    for name in ["one", "two", "three"]:
        attempt.check_budget(name)
        attempt.usage(usd=0.1, other=10**9, step=name).step(name)
    error = refused("BUDGET_EXCEEDED", attempt.check_budget, "four")
    assert error.details == {"name": "usd", "budget": 0.3, "used": 0.3}
    assert error_of_entry(attempt.nest("loop"))["code"] == "BUDGET_EXCEEDED"
    steps = [(name, "succeeded") for name in ["one", "two", "three"]]
    assert summary(lead, "k", "name", "state") == [*steps, ("loop", "cancelled")]
    # A handler may catch the refusal, and return what it has.
    assert finish(lead, attempt)["budget"] == {"usd": 0.3, "tokens": 1000}


@on_shared_hubs
def test_a_check_sees_the_usage_that_was_sent_just_before_it(lead, worker):
    attempt = begin(lead, worker, budget=FIVE).usage(usd=7)
    assert refused("BUDGET_EXCEEDED", attempt.check_budget, "next").details["used"] == 7
    other = begin(lead, worker, "other", budget=FIVE).usage(usd=7)
    assert error_of_entry(other.nest("loop"))["code"] == "BUDGET_EXCEEDED"


def test_a_handler_that_lets_the_refusal_through_fails_its_call_with_it_and_is_not_retried(lead, join):
    def runaway(attempt):
        for number in range(100):
            attempt.check_budget(str(number))
            attempt.usage(usd=2, step=str(number)).step(str(number))

    agent = join("w", {"runaway": runaway, "outer": lambda attempt: attempt.call("runaway")})
    for skill in ["runaway", "outer"]:
        error = refused("BUDGET_EXCEEDED", lead.call, skill, key=skill, budget=FIVE)
        assert (error.status, get_call(lead, skill)["usage"]) == (402, {"usd": 6})
        assert {name: error.details.get(name) for name in ["name", "budget", "used"]} == {
            "name": "usd",
            "budget": 5,
            "used": 6,
        }
    assert len(agent.attempts) == 3


def test_a_resend_with_another_budget_or_none_gets_the_first_outcome(lead, worker):
    refused("BUDGET_EXCEEDED", lead.call, "loop", key="k", budget={"usd": 0})
    refused("BUDGET_EXCEEDED", lead.call, "loop", key="k", budget=FIVE)
    refused("BUDGET_EXCEEDED", lead.call, "loop", key="k")
    assert worker.attempts == []


def test_two_budgets_in_one_flag_are_refused(reach):
    names_all(reach("call", "loop", "--budget", "usd=1,tokens=9", code=2).stderr, "once for each name")


@on_shared_hubs
def test_a_budget_covers_all_beneath_it_on_any_router_and_nothing_beside_it(lead, worker, own):
    helper = own(RawAgent(lead, "helper", {"search": hold, "spend": spend}))
    parent, beside = begin(lead, worker, budget=FIVE), begin(lead, worker, "beside", budget=FIVE)
    parent.nest("search", 1, budget={"usd": 100})
    child = helper.started()
    parent.nest("search", 2)
    sibling = helper.started(2)
    assert sibling.frame["has_budget"]
    child.nest("spend", {"usd": 3}).ended()
    sibling.check_budget("allowed")
    parent.usage(usd=2).stored()

    for attempt in [parent, child, sibling]:
        assert refused("BUDGET_EXCEEDED", attempt.check_budget, "next").details["budget"] == 5
        assert error_of_entry(attempt.nest("spend", {"usd": 1}))["code"] == "BUDGET_EXCEEDED"
    refused("BUDGET_EXCEEDED", child.call, "spend", {"usd": 2})
    assert sibling.delegate("spend", {"usd": 1})["error"]["code"] == "BUDGET_EXCEEDED"
    assert len(helper.ran("spend")) == 1
    beside.check_budget("allowed")
    # Work that is under way is not stopped, and what it uses counts.
    finish(lead, child.usage(usd=1))
    assert get_call(lead, "k")["usage"] == {"usd": 6}


@on_shared_hubs
def test_a_childs_own_budget_stops_only_the_child(lead, worker):
    parent = begin(lead, worker, budget=FIVE)
    entry = parent.usage(usd=2).nest("loop", budget={"usd": 1})
    child = worker.started(2)
    child.check_budget("allowed")
    assert refused("BUDGET_EXCEEDED", child.usage(usd=1).check_budget, "next").details["budget"] == 1
    let_through(child)
    assert error_of_entry(entry)["code"] == "BUDGET_EXCEEDED"
    parent.check_budget("allowed")


@on_shared_hubs
def test_a_call_that_has_spent_its_budget_gets_another_attempt_only_to_replay_its_steps(lead, worker, join):
    join("other", {"spend": spend})
    begin(lead, worker, "plain", budget=FIVE, retry_policy=retries(3)).usage(usd=5).fail()
    assert (error_of(lead, "plain"), len(worker.attempts)) == ("BUDGET_EXCEEDED", 1)

    first = begin(lead, worker, budget=FIVE, retry_policy=retries(3))
    first.step("model")
    first.nest("spend", {"usd": 5}).ended()
    second = crash(first)
    assert second.nest("spend", {"usd": 5}).ended()["result"] == {"usd": 5}
    refused("BUDGET_EXCEEDED", second.check_budget, "new")
    suspend(lead, second, second.receive())
    lead.send_to_call("k", "asks and messages cost nothing")
    finish(lead, after(second))


@on_shared_hubs
def test_a_nested_call_that_was_waiting_does_not_start_once_the_budget_is_spent(lead, worker, join):
    busy = join("busy", {"search": hold, "deploy": Skill(echo, requires_approval="lead")}, concurrency=1)
    blocker = begin(lead, busy, "blocker", "search")
    parent = begin(lead, worker, budget=FIVE)
    entries = [parent.nest("search"), parent.nest("deploy")]
    request = asked(lead)
    parent.usage(usd=5).stored()
    # If the gated call's row is written after that usage, the call has already failed and withdrawn its request.
    with contextlib.suppress(HubError):
        lead.respond(request, "approve")
    blocker.release()
    assert [error_of_entry(entry)["code"] for entry in entries] == ["BUDGET_EXCEEDED"] * 2
    assert (len(busy.attempts), [entry for entry in lead.journal("k") if entry["replayed"]]) == (1, [])


def test_a_budget_of_nothing_lets_nothing_start(lead, worker):
    assert refused("BUDGET_EXCEEDED", lead.call, "loop", budget={"usd": 0}).details["used"] == 0
    assert worker.attempts == []


@on_shared_hubs
def test_a_run_stops_at_its_budget_with_no_fallback_and_a_larger_one_lets_it_go_on(lead, join):
    agent = join("w", {"spend": spend, "echo": echo})
    costly = {"intent": "spend", "payload": {"usd": 3}, "fallback": {"intent": "echo"}}
    nodes = [node("a", **costly), node("b", "a", **costly), node("c", "b", **costly), node("d", "c", **costly)]
    run = lead.run(nodes, budget=FIVE | {"tokens": 100})
    assert (run["state"], run["error"]["code"], run["usage"]) == ("FAILED", "BUDGET_EXCEEDED", {"usd": 6})
    assert (run["nodes"]["c"]["error"]["code"], len(agent.attempts)) == ("BUDGET_EXCEEDED", 2)

    retry = f"/v1/runs/{run['run_id']}/retry"
    for options, attempts in [({}, 2), ({"budget": {"usd": 7}}, 3), ({"fresh": True}, 3)]:
        lead.post(retry, **options)
        assert (lead.ended(run["run_id"])["error"]["code"], len(agent.attempts)) == ("BUDGET_EXCEEDED", attempts)
    names_all(refused("INVALID_ARGUMENT", lead.post, retry, budget={"usd": -1}).message, "budget", "-1")
    lead.post(retry, budget={"usd": 10})
    run = lead.ended(run["run_id"])
    assert (run["state"], run["usage"], run["budget"]) == ("SUCCEEDED", {"usd": 12}, {"usd": 10, "tokens": 100})
    assert agent.ran("echo") == []


@on_shared_hubs
def test_a_node_that_was_stopped_in_its_loop_goes_on_from_there(lead, worker, join):
    helper = join("helper", {"search": hold})
    run_id = lead.submit([node("a", intent="loop", fallback={"intent": "loop"})], budget=FIVE)
    first = worker.started()
    entry = first.nest("search")
    child = helper.started()
    child.usage(usd=5, step="model").step("model")
    refused("BUDGET_EXCEEDED", child.check_budget, "next")
    let_through(child)
    assert error_of_entry(entry)["code"] == "BUDGET_EXCEEDED"
    # Even a handler that goes on after the refusal is not given it again.
    first.enter(entry.id, keep=True)
    first.sleep(1).ended()
    let_through(first)
    assert lead.ended(run_id)["error"]["code"] == "BUDGET_EXCEEDED"

    lead.post(f"/v1/runs/{run_id}/retry", budget={"usd": 10})
    second = worker.started(2)
    entry = second.nest("search")
    again = helper.started(2)
    assert summary(lead, again.key, "name", "replayed") == [("model", True)]
    again.check_budget("next")
    again.usage(usd=1).release()
    entry.ended()
    second.release()
    run = lead.ended(run_id)
    assert (run["state"], run["usage"], len(worker.attempts)) == ("SUCCEEDED", {"usd": 6}, 2)


@on_shared_hubs
def test_a_fan_out_overshoots_only_by_the_items_under_way(lead, join):
    agent = join("w", {"spend": spend}, concurrency=2)
    each = node("each", intent="spend", for_each="input", data_mapping={"usd": "item"})
    run = lead.run([each], input=[1] * 40, budget=FIVE)
    assert (run["error"]["code"], 5 <= len(agent.attempts) <= 6) == ("BUDGET_EXCEEDED", True)


def test_a_command_is_not_run_beneath_a_spent_budget(lead, join, reach, tmp_path):
    join("w", {"spend": spend})
    serve(reach, lead, card(mark="touch ran; cat"))
    run = lead.run([node("a", intent="spend", payload={"usd": 5}), node("b", "a", intent="mark")], budget=FIVE)
    assert (run["error"]["code"], states(run)["b"], (tmp_path / "ran").exists()) == ("BUDGET_EXCEEDED", "FAILED", False)
    assert lead.call("mark", 1, budget=FIVE)["result"] == 1


@on_both_stores()
def test_a_spent_budget_stays_spent_through_a_crash_of_the_hub(hub, lead, worker):
    run_id = lead.submit([node("a", intent="loop")], budget={"usd": 1})
    worker.started().usage(usd=1).fail(permanent=True)
    lead.ended(run_id)
    lead.post(f"/v1/runs/{run_id}/retry", budget=FIVE)
    parent = worker.started(2)
    parent.nest("loop")
    child = worker.started(3)
    child.usage(usd=3).stored()
    hub.kill()
    child.usage(usd=1)
    hub.start()
    child.stored()
    for attempt in [parent, child]:
        assert refused("BUDGET_EXCEEDED", attempt.check_budget, "next").details == {
            "name": "usd",
            "budget": 5,
            "used": 5,
        }


@pytest.mark.parametrize(
    ("budget", "named"),
    [({"usd": -1}, "usd -1"), ({"usd": "5"}, "usd number"), (5, "object"), ({"": 1}, "name")],
    ids=str,
)
def test_a_budget_that_is_no_amount_is_refused(lead, worker, budget, named):
    of_call = refused("INVALID_ARGUMENT", lead.call, "loop", budget=budget)
    of_run = refused("INVALID_GRAPH", lead.submit, [node("a", intent="loop")], budget=budget)
    for error in [of_call, of_run]:
        names_all(error.message, "budget", *named.split())
