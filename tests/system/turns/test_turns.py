"""No more calls are under way than a skill's `concurrency` allows, and the others wait in order."""

import os
import time

import pytest

from harness import Decline, RawAgent, Skill, background, refused, stays, wait_for
from system.commands import card, serve
from system.durable.support import after, attempt_of, begin, crash, error_of, finish, suspend
from system.support import (
    MORTAL,
    NO_RETRIES,
    asked,
    at_once,
    cancel,
    echo,
    get_call,
    hold,
    names_all,
    node,
    on_shared_hubs,
    on_two_sides,
    retries,
    stubborn,
)
from system.turns.support import ONE_EACH, chat, keys, most_at_once, only_started, say, waits_for


def work_briefly(attempt):
    time.sleep(0.005)
    return attempt.payload


@on_shared_hubs
def test_a_conversations_calls_go_one_at_a_time_in_order_and_delay_no_other(lead, far, join):
    # The second slot is enough for all other conversations, since a call that waits holds none.
    agent = join("w", chat(), concurrency=2)
    for number, side in enumerate([lead, far, lead, far]):
        say(side, f"k{number}")
    say(lead, "other", "another")
    only_started(agent, "k0", "other")
    names_all(waits_for(lead, "k1", "turn"), "conversation")
    finish(lead, attempt_of(agent, "other"))
    for number in range(4):
        finish(lead, attempt_of(agent, f"k{number}"))
    assert keys(agent) == ["k0", "other", "k1", "k2", "k3"]


@on_shared_hubs
def test_a_limit_without_by_covers_the_whole_skill_and_no_other_skill_or_team(hub, lead, join, own):
    skills = {name: Skill(hold, concurrency={"limit": 2}) for name in ["loop", "other"]}
    agent = join("w", skills)
    for number in range(4):
        lead.start_call("loop", number, key=f"k{number}")
        wait_for(lambda number=number: len(agent.attempts) >= min(number + 1, 2))
    begin(lead, agent, "other", "other")
    stranger = hub.client(team=f"{lead.team}-2")
    begin(stranger, own(RawAgent(stranger, "w", skills)))
    finish(lead, attempt_of(agent, "k1"))
    only_started(agent, "k0", "k1", "other", "k2")


@on_shared_hubs
def test_a_higher_priority_goes_first_and_displaces_nobody(lead, join):
    agent = join("w", chat())
    say(lead, "holder", priority="batch")
    agent.started()
    for key, priority in [("b", "batch"), ("n1", "normal"), ("h1", "high"), ("n2", "normal"), ("h2", "high")]:
        say(lead, key, priority=priority)
    for count in range(1, 7):
        agent.started(count).release()
    assert keys(agent) == ["holder", "h1", "h2", "n1", "n2", "b"]


@on_shared_hubs
def test_with_a_larger_limit_calls_still_start_in_order(lead, join):
    agent = join("w", chat(echo, limit=3) | {"loop": hold}, concurrency=1)
    blocker = begin(lead, agent, "blocker")
    expected = [f"k{number}" for number in range(12)]
    for key in expected:
        say(lead, key)
    blocker.release()
    agent.started(13)
    assert keys(agent)[1:] == expected


@on_two_sides
def test_the_limit_holds_across_agents_and_routers_under_a_burst(lead, far, own):
    agents = [own(RawAgent(side, f"w{n}", chat(work_briefly, limit=2))) for n, side in enumerate([lead, far])]

    def send(number):
        payload = {"conversation": number % 3}
        # Half of the calls come in at one router and name an agent of the other.
        return [lead, far][number % 2].call("chat", payload, to=agents[number // 2 % 2].id)["attempts"]

    assert at_once(send, range(48)) == [1] * 48
    attempts = [attempt for agent in agents for attempt in agent.ran()]
    for conversation in range(3):
        assert most_at_once([each for each in attempts if each.payload["conversation"] == conversation]) <= 2


@on_shared_hubs
def test_a_waiting_call_needs_no_caller_and_no_clock_runs_for_it(lead, join):
    agent = join("w", chat())
    say(lead, "holder")
    call = {"intent": "chat", "payload": {"conversation": "c"}, "idempotency_key": "k"}
    with lead.events("/v1/calls", call | {"reach": {"max_duration_ms": 500, "queue_timeout_ms": 100}}) as events:
        assert "turn" in next(events)["waiting"]
    stays(lambda: get_call(lead, "k")["state"], "waiting", seconds=0.6)
    agent.started().release()
    finish(lead, attempt_of(agent, "k"))


@on_shared_hubs
def test_a_call_keeps_its_turn_while_it_retries_and_while_it_is_suspended(lead, join):
    agent = join("w", chat())
    say(lead, "k", retry_policy=retries(1, base_ms=100))
    say(lead, "next", priority="review")
    second = crash(agent.started())
    suspend(lead, second, second.receive())
    only_started(agent, "k", "k")
    lead.send_to_call("k", "go on")
    after(second).fail(permanent=True)
    only_started(agent, "k", "k", "k", "next")


@on_shared_hubs
@pytest.mark.parametrize("ending", ["cancelled", "timed_out"])
def test_a_stopped_calls_turn_is_freed_only_when_its_handler_has_returned(lead, join, own, ending):
    agent = join("w", chat(stubborn))
    say(lead, "k", max_duration_ms=200 if ending == "timed_out" else None)
    attempt = agent.started()
    say(lead, "next")
    if ending == "cancelled":
        cancel(lead, "k")
    assert (lead.call_ended("k")["state"], attempt.cancelled.wait(30)) == (ending, True)
    # Nor does a new stream, at another router, make the hub forget the handler.
    agent.client = lead.named("w")
    agent.cut()
    wait_for(lambda: len(agent.welcomes) == 2)
    only_started(agent, "k")
    attempt.release()
    attempt_of(agent, "next")


@on_shared_hubs
@pytest.mark.parametrize("fate", ["lost", "replaced", "forgetful"])
def test_a_cancelled_calls_turn_is_freed_when_its_handler_can_no_longer_return(lead, join, fate):
    doomed = join("w", chat(stubborn), hello=MORTAL if fate == "lost" else None)
    say(lead, "k")
    assert doomed.started()
    say(lead, "next")
    cancel(lead, "k")
    assert doomed.started().cancelled.wait(30)
    doomed.kill()
    # The same process leaves an attempt out of its `hello` if it has dropped that before its start.
    successors = {"lost": ("heir", None), "replaced": ("w", None), "forgetful": ("w", doomed.hello)}
    agent_id, hello = successors[fate]
    assert join(agent_id, chat(), hello=hello).started().key == "next"


@on_shared_hubs
def test_cancelling_a_call_that_waits_or_is_suspended_leaks_no_turn(lead, join):
    agent = join("w", chat())
    for key in ["holder", "cancelled", "last"]:
        say(lead, key)
    holder = agent.started()
    suspend(lead, holder, holder.receive())
    assert cancel(lead, "cancelled")["state"] == "cancelled"
    only_started(agent, "holder")
    cancel(lead, "holder")
    only_started(agent, "holder", "last")


@on_shared_hubs
def test_a_call_that_no_handler_takes_leaks_no_turn(lead, join):
    def decline_first(attempt):
        if attempt.key == "declined":
            raise Decline("not this one")

    agent = join("w", chat(decline_first))
    refused("NO_ROUTE", lead.call, "chat", {"conversation": "c"}, key="declined")
    lead.call("chat", {"conversation": "c"})
    agent.drain()
    wait_for(lambda: agent.drained)
    say(lead, "unserved", queue_timeout_ms=50)
    say(lead, "patient")
    assert error_of(lead, "unserved") == "AGENT_UNREACHABLE"
    only_started(join("heir", chat()), "patient")


def test_a_silent_attempt_is_waited_for_and_never_doubled(lead, join):
    agent = join("w", chat(stubborn, delivery="idempotent"))
    say(lead, "k", timeout_ms=50, retry_policy=retries(2))
    say(lead, "next")
    assert error_of(lead, "k") == "TIMED_OUT"
    only_started(agent, "k")


@on_shared_hubs
def test_a_gated_call_is_asked_about_at_once_and_keeps_its_place(lead, join):
    agent = join("w", chat(echo, requires_approval="lead"))
    for key in ["rejected", "first", "second"]:
        say(lead, key)
    pending = wait_for(lead.pending, lambda requests: len(requests) == 3)
    requests = {request["payload"]["idempotency_key"]: request for request in pending}
    for key in ["second", "first"]:
        lead.respond(requests[key], "approve")
    only_started(agent)
    lead.respond(requests["rejected"], "reject")
    only_started(agent, "first", "second")


@on_shared_hubs
def test_an_approvers_edit_cannot_put_two_calls_into_one_conversation(lead, join):
    schema = {"conversation": {"type": "string"}}
    agent = join("w", chat(requires_approval="lead", input_schema=schema))
    say(lead, "holder", "busy")
    lead.respond(asked(lead), "approve")
    agent.started()
    say(lead, "edited", "idle")
    lead.respond(asked(lead), "approve", conversation="busy")
    only_started(agent, "holder")


@on_shared_hubs
def test_values_are_compared_as_json_and_may_be_long(lead, join):
    agent = join("w", chat(), concurrency=20)
    long = os.urandom(10_000).hex()
    distinct = [1, "1", "", False, "a\0b", {"a": 1, "b": 2}, f"{long}a", f"{long}b"]
    for number, value in enumerate(distinct):
        say(lead, f"k{number}", value)
    agent.started(len(distinct))
    for number, value in enumerate([1, {"b": 2, "a": 1}, f"{long}b"]):
        say(lead, f"same{number}", value)
    lead.post("/v1/calls", r'{"intent": "chat", "payload": {"conversation": "\u0031"}, "wait": false}')
    stays(lambda: len(agent.attempts), len(distinct), seconds=0.2)


@pytest.mark.parametrize("limit", ["concurrency", "rate"])
@pytest.mark.parametrize("payload", [{}, {"conversation": None}, "text"], ids=["missing", "null", "no object"])
def test_a_payload_without_the_by_field_is_refused(lead, join, limit, payload):
    agent = join("w", {"chat": Skill(echo, **{limit: ONE_EACH})})
    error = refused("INVALID_PAYLOAD", lead.call, "chat", payload)
    names_all(error.message, "chat", "conversation")
    assert (error.status, error.details["field"], agent.attempts) == (422, "conversation", [])


def test_a_default_of_the_schema_stands_in_for_the_by_field(lead, join):
    agent = join("w", chat(input_schema={"conversation": {"type": "string", "default": "main"}}))
    lead.start_call("chat", {}, key="default")
    say(lead, "named", "main")
    only_started(agent, "default")


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"concurrency": {"limit": 0}}, "concurrency.limit"),
        ({"concurrency": {"by": "conversation"}}, "concurrency.limit"),
        ({"concurrency": {"limit": 10_001}}, "concurrency.limit"),
        ({"concurrency": 1}, "concurrency"),
        ({"rate": {"limit": -1}}, "rate.limit"),
        ({"rate": {"limit": 1, "per_ms": 0}}, "rate.per_ms"),
        ({"rate": {"limit": 1, "per": 1000}}, "per_ms"),
    ],
    ids=str,
)
def test_a_card_with_a_wrong_limit_is_refused(join, fields, place):
    names_all(refused("INVALID_ARGUMENT", join, "w", {"chat": Skill(echo, **fields)}).message, place)


def test_the_strictest_of_the_agents_limits_holds(lead, join):
    agents = [join("strict", chat(limit=1)), join("lax", chat(limit=5)), join("free", {"chat": hold})]
    for agent in agents[::-1]:
        say(lead, agent.id, to=agent.id)
    agents[2].started()
    stays(lambda: keys(*agents), ["free"], seconds=0.2)


@on_shared_hubs
@pytest.mark.parametrize("skills", [chat(limit=3), {"chat": hold}], ids=["raised", "removed"])
def test_after_a_deploy_that_loosens_the_limit_waiting_calls_go_on(lead, join, skills):
    old = join("w", chat())
    for key in ["k0", "k1", "k2"]:
        say(lead, key, retry_policy=retries(1))
    old.started()
    new = join("w", skills)
    # The new limit counts at the latest when a turn is next freed.
    attempt_of(new, "k0").release()
    new.started(3)


@on_shared_hubs
def test_a_parent_only_waits_for_a_childs_turn_and_is_woken_by_its_end(lead, worker, join):
    agent = join("chatter", chat())
    say(lead, "holder")
    first = begin(lead, worker)
    first.step("model")
    suspend(lead, first, first.nest("chat", {"conversation": "c"}))
    agent.started().release()
    agent.started(2).end(result="answered")
    assert after(first).nest("chat", {"conversation": "c"}).ended()["result"] == "answered"


@on_shared_hubs
@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_the_waiting_child_of_a_parent_that_has_ended_leaves_the_line(lead, worker, join, ending):
    agent = join("chatter", chat())
    say(lead, "holder")
    parent = begin(lead, worker)
    parent.nest("chat", {"conversation": "c"}).only_waits()
    say(lead, "last")
    if ending == "cancelled":
        cancel(lead, "k")
    parent.fail(permanent=True)
    wait_for(lambda: lead.calls(state="waiting"), lambda waiting: len(waiting) == 1)
    agent.started().release()
    only_started(agent, "holder", "last")


@on_shared_hubs
def test_the_items_of_a_fan_out_take_turns(lead, join):
    agent = join("w", chat(work_briefly))
    each = node("each", intent="chat", for_each="input", data_mapping={"conversation": "item.to", "n": "item.n"})
    items = [{"to": number % 2, "n": number} for number in range(20)]
    assert lead.run([each], input=items)["state"] == "SUCCEEDED"
    for conversation in range(2):
        attempts = [each for each in agent.ran() if each.payload["conversation"] == conversation]
        assert ([each.payload["n"] for each in attempts], most_at_once(attempts)) == (
            list(range(conversation, 20, 2)),
            1,
        )


@on_shared_hubs
def test_a_cancelled_run_takes_its_calls_out_of_the_line(lead, join):
    agent = join("w", chat())
    say(lead, "holder")
    run_id = lead.submit([node("a", intent="chat", payload={"conversation": "c"})])
    wait_for(lambda: lead.get_run(run_id)["nodes"]["a"]["reason"], lambda reason: "turn" in reason)
    say(lead, "last")
    lead.post(f"/v1/runs/{run_id}/cancel")
    wait_for(lambda: lead.calls(state="waiting"), lambda waiting: len(waiting) == 1)
    agent.started().release()
    only_started(agent, "holder", "last")


def test_a_delegated_call_and_one_that_agents_bid_for_wait_their_turn(lead, join):
    agent = join("w", chat())
    say(lead, "holder")
    delegated = background(lead.post, "/v1/tools/delegate", intent="chat", payload={"conversation": "c"})
    wait_for(lambda: lead.calls(state="waiting"))
    say(lead, "pool", strategy="pool")
    only_started(agent, "holder")
    for count in [1, 2, 3]:
        agent.started(count).release()
    assert (delegated.result(30)["error"], keys(agent)[2], most_at_once(agent.ran()[:2])) == (None, "pool", 1)


def test_a_command_agent_obeys_its_cards_limit(lead, reach):
    # The command fails if another of its kind is at work.
    served = card(alone="mkdir busy && sleep 0.03 && rmdir busy && cat")
    served["skills"][0]["concurrency"] = {"limit": 1}
    serve(reach, lead, served | {"max_task_concurrency": 4})
    assert at_once(lambda n: lead.call("alone", n, retry_policy=NO_RETRIES)["result"], range(6)) == list(range(6))
