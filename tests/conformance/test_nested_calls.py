"""Calls that a handler makes through its context."""

import pytest

from harness import HubError, background, refused, stays, wait_for
from system.support import NO_RETRIES, at_once, cancel, fail, hold, retries


def chain(depth, intent, payload):
    """The payload of a `relay` that reaches `intent` through `depth` handlers, its own included."""
    inner = {"intent": intent, "payload": payload}
    return inner if depth == 1 else chain(depth - 1, "relay", inner)


def test_parents_lend_their_slots_and_never_more_work_than_the_concurrency(start):
    agent = start(max_task_concurrency=2).connected()
    calls = background(at_once, lambda n: agent.call("relay", chain(3, "hold", {"until": "work", "n": n})), range(6))
    agent.wait_for("start", 2, skill="hold")
    stays(lambda: len(agent.events("start", skill="hold")), 2)
    agent.release("work")
    expected = {"results": [{"results": [{"results": [{"agent": agent.id}]}]}]}
    assert [answer["result"] for answer in calls.result(30)] == [expected] * 6
    assert len(agent.events("start")) == 6 * 4


def test_a_chain_ends_at_its_hop_budget_with_one_handler_run_a_hop(agent):
    with pytest.raises(HubError, match="HOPS_EXCEEDED"):
        agent.call("relay", chain(12, "echo", {}))
    starts = agent.events("start")
    assert [event["attempt"] for event in starts] == [1] * 8
    assert len({event["trace_id"] for event in starts}) == 1


def test_a_nested_error_that_is_let_through_is_permanent(start, join):
    other = join("other", {"print": fail})
    agent = start(sections={"protocol": {"retry": retries(1)}}).connected()
    assert "out of ink" in refused("HANDLER_FAILED", agent.call, "relay", chain(1, "print", {})).message
    assert (len(agent.events("start")), len(other.attempts)) == (1, 2)


def test_equal_nested_calls_each_run_and_are_replayed_when_the_parent_runs_again(agent, start, join):
    other = join("other", {"ticket": lambda attempt: attempt.hold(stubborn=True) or attempt.key})
    call = background(agent.call, "relay", chain(1, "ticket", {}) | {"times": 3}, retry_policy=retries(1))
    other.started(3)
    *done, last = other.attempts
    for attempt in done:
        attempt.release()
        agent.lead.get(f"/v1/calls/{attempt.key}", wait_ms=25_000)

    agent.process.kill()
    start().connected().wait_for("start", attempt=2)
    last.release()
    assert sorted(call.result(30)["result"]["results"]) == sorted(attempt.key for attempt in [*done, last])
    assert len(other.attempts) == 3


def test_waiting_on_a_nested_call_is_not_silence_and_a_cancel_goes_down(agent, lead, join):
    other = join("other", {"slow": hold})
    call = background(agent.call, "relay", chain(1, "slow", {}), key="top", timeout_ms=500, retry_policy=NO_RETRIES)
    child = other.started()
    stays(call.done, False, seconds=1)
    cancel(lead, "top")
    refused("CANCELLED", call.result, 30)
    wait_for(child.cancelled.is_set)
    wait_for(lambda: lead.status(agent.id), lambda status: status == "idle")
