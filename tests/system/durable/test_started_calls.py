"""A started call is stored when it is accepted, and needs no caller."""

import time

import pytest

from harness import RawAgent, Skill, background, refused, stays, wait_for
from system.durable.support import after, begin, error_of, finish, on_sqlite, suspend, wait_for_state
from system.support import (
    asked,
    at_once,
    call_state,
    cancel,
    echo,
    enqueue,
    get_call,
    get_request,
    hold,
    on_both_stores,
    outcome,
    pluck,
    resending,
    retries,
)

SETTINGS = {"max_waiting_calls": 20}


def test_a_started_call_answers_at_once_and_keeps_its_outcome(lead, worker):
    started = lead.post("/v1/calls", intent="loop", payload={"n": 1}, wait=False)
    assert started["state"] in {"waiting", "running"}
    attempt = worker.started()
    assert (attempt.key, attempt.payload) == (started["idempotency_key"], {"n": 1})
    assert finish(lead, attempt)["trace_id"] == started["trace_id"]


def test_duplicates_make_one_call_and_a_caller_can_wait_for_it(lead, worker):
    answers = at_once(lambda side: side.start_call("loop", key="k"), [lead, worker.client.named("lead")] * 3)
    assert sorted(pluck(answers, "deduplicated")) == [False] + [True] * 5
    refused("KEY_CONFLICT", lead.start_call, "loop", "another payload", key="k")
    waiting = background(lead.call, "loop", key="k")
    worker.started().end(result=7)
    assert waiting.result(30)["result"] == 7
    late = lead.start_call("loop", key="k")
    assert (late["state"], late["result"], len(worker.attempts)) == ("succeeded", 7, 1)


def test_a_started_call_waits_for_an_agent_unless_it_has_a_queue_timeout_and_then_keeps_the_failure(lead, worker, join):
    worker.leave()
    assert lead.start_call("loop", key="patient")["state"] == "waiting"
    lead.start_call("loop", key="cancelled")
    lead.start_call("loop", key="hasty", queue_timeout_ms=200)
    assert error_of(lead, "hasty") == "AGENT_UNREACHABLE"
    assert cancel(lead, "cancelled")["state"] == "cancelled"
    assert get_call(lead, "patient")["reason"]

    heir = join("w", {"loop": echo})
    wait_for_state(lead, "patient", "succeeded")
    refused("AGENT_UNREACHABLE", lead.call, "loop", key="hasty")
    assert [attempt.key for attempt in heir.attempts] == ["patient"]


@pytest.mark.slow
def test_a_started_call_and_a_woken_one_outwait_the_default_queue_timeout(lead, worker, join):
    attempt = begin(lead, worker, "woken")
    suspend(lead, attempt, attempt.receive())
    worker.leave()
    lead.send_to_call("woken", 1)
    lead.start_call("loop", key="started")
    refused("AGENT_UNREACHABLE", lead.call, "loop", key="ordinary")
    stays(lambda: [get_call(lead, key)["error"] for key in ["woken", "started"]], [None, None], seconds=2)
    join("w", {"loop": echo})
    assert [lead.call_ended(key)["state"] for key in ["woken", "started"]] == ["succeeded"] * 2


@on_sqlite
def test_a_started_call_is_checked_before_it_is_stored(lead, join):
    join("w", {"typed": Skill(echo, input_schema={"n": {"type": "integer"}})})
    refused("INVALID_PAYLOAD", lead.start_call, "typed", {"n": "one"}, key="k")
    refused("NOT_FOUND", lead.post, "/v1/calls", intent="typed", to="nobody", idempotency_key="k", wait=False)
    assert call_state(lead, "k") is None


def test_a_started_call_of_a_gated_skill_runs_as_approved_or_is_rejected_or_cancelled(lead, join):
    bank = join("bank", {"refund": Skill(echo, requires_approval="lead")})
    assert lead.start_call("refund", {"amount": 5}, key="approved")["state"] == "waiting"
    lead.respond(asked(lead), "approve", amount=3)
    assert lead.call_ended("approved")["result"] == {"amount": 3}

    lead.start_call("refund", key="rejected")
    lead.respond(asked(lead), "reject")
    assert error_of(lead, "rejected") == "REJECTED"

    lead.start_call("refund", key="cancelled")
    request = asked(lead)
    cancel(lead, "cancelled")
    assert get_request(lead, request, wait_ms=25_000)["status"] == "cancelled"
    assert len(bank.attempts) == 1


@on_both_stores()
def test_started_calls_that_have_not_begun_survive_a_crash_of_the_hub(hub, lead, join):
    join("away", {"echo": echo}).leave()
    busy = join("busy", {"loop": hold, "refund": Skill(echo, requires_approval="lead")}, concurrency=1)
    blocker = begin(lead, busy, "blocker")
    for skill in ["echo", "loop", "refund"]:
        lead.start_call(skill, {"for": skill}, key=skill)
    request = asked(lead)
    hub.restart()

    join("away", {"echo": echo})
    blocker.release()
    busy.started(2).release()
    resending(lead.respond, request, "approve")
    for skill in ["echo", "loop", "refund"]:
        assert lead.call_ended(skill)["result"] == {"for": skill}
    assert len(lead.get("/v1/requests")["requests"]) == 1


@on_both_stores()
@pytest.mark.parametrize("hub_crashes", [False, True])
def test_a_started_call_is_retried_after_a_long_back_off_unless_it_is_cancelled(hub, lead, worker, hub_crashes):
    cancelled = begin(lead, worker, "cancelled", retry_policy=retries(1, base_ms=20_000))
    retried = begin(lead, worker, "retried", retry_policy=retries(1, base_ms=4000))
    failed_at = time.monotonic()
    for attempt in [cancelled, retried]:
        attempt.fail()
        wait_for_state(lead, attempt.key, "waiting")
    if hub_crashes:
        hub.restart()

    assert resending(cancel, lead, "cancelled")["state"] == "cancelled"
    second = after(retried)
    # Jitter may shorten the back-off.
    assert second.started_at - failed_at >= 2
    assert finish(lead, second)["attempts"] == 2
    assert (error_of(lead, "cancelled"), len(worker.attempts)) == ("CANCELLED", 3)


def test_two_teams_that_use_one_key_get_different_lineages(hub, lead, worker, own):
    stranger = hub.client(team=f"{lead.team}-other")
    theirs = begin(stranger, own(RawAgent(stranger, "w", {"loop": hold})))
    ours = begin(lead, worker)
    assert ours.key == theirs.key
    assert "" != ours.frame["lineage"] != theirs.frame["lineage"] != ""


@pytest.mark.parametrize("count", [30, pytest.param(1100, marks=pytest.mark.slow)])
def test_started_calls_wait_outside_the_limit_and_all_run_in_order(lead, join, count):
    agent = join("w", {"hold": hold, "echo": echo}, concurrency=1)
    blocker = begin(lead, agent, "blocker", "hold")
    for number in range(count):
        lead.start_call("echo", number, key=f"k{number}")
    # The places of calls whose callers wait are all still free.
    ordinary = enqueue(agent.client, "hold", "ordinary")
    cancel(lead, "ordinary")
    refused("CANCELLED", ordinary.result, 30)

    blocker.release()
    wait_for(lambda: len(agent.ran("echo")), lambda ran: ran >= count, timeout=240)
    assert lead.call_ended(f"k{count - 1}")["result"] == count - 1
    assert [attempt.payload for attempt in agent.ran("echo")] == list(range(count))


def test_started_calls_go_by_priority(lead, join):
    agent = join("w", {"hold": hold, "echo": echo}, concurrency=1)
    blocker = begin(lead, agent, "blocker", "hold")
    for priority in ["batch", "normal", "high"]:
        lead.post("/v1/calls", intent="echo", payload=priority, priority=priority, wait=False)
    stays(lambda: agent.ran("echo"), [], seconds=0.3)
    blocker.release()
    agent.started(3, "echo")
    assert [attempt.payload for attempt in agent.ran("echo")] == ["high", "normal", "batch"]


def test_suspended_calls_are_outside_the_limit_on_waiting_calls(lead, join):
    agent = join("w", {"loop": hold, "echo": echo}, concurrency=1)
    for number in range(25):
        attempt = begin(lead, agent, f"k{number}")
        suspend(lead, attempt, attempt.receive())
    blocker = begin(lead, agent, "blocker")
    ordinary = enqueue(agent.client, "loop", "ordinary")
    blocker.release()
    agent.started(27).end(result=1)
    assert ordinary.result(30)["result"] == 1


@on_both_stores(max_stored_calls=3)
def test_a_call_past_the_limit_on_stored_calls_is_refused_until_one_ends(lead, join):
    join("away", {"later": echo}).leave()
    agent = join("w", {"loop": hold, "echo": echo})
    attempt = begin(lead, agent)
    suspend(lead, attempt, attempt.receive())
    lead.start_call("later", key="first")
    lead.start_call("later", key="second")
    assert "max_stored_calls" in refused("LIMIT_EXCEEDED", lead.start_call, "later", key="third").message
    assert call_state(lead, "third") is None
    assert lead.start_call("later", key="first")["deduplicated"]
    assert lead.call("echo", 1)["result"] == 1

    cancel(lead, "first")
    wait_for(lambda: outcome(lead.start_call, "later", key="third"), lambda answer: isinstance(answer, dict))
