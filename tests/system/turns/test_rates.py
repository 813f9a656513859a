"""At most `limit` attempts start in any span of `per_ms`.

A busy machine can delay a handler's start, but cannot hasten it. So each test compares a start with a moment that was
noted before the earlier calls were made.
"""

import time

from harness import RawAgent, Skill, stays, wait_for
from system.commands import card, serve
from system.durable.support import HOUR_MS, begin, suspend
from system.support import at_once, cancel, echo, fail, hold, node, on_shared_hubs, retries
from system.turns.support import ONE_EACH, keys, only_started, waits_for


def hourly(limit, handler=echo, **fields):
    return Skill(handler, rate={"limit": limit, "per_ms": HOUR_MS, **fields})


def check_pace(attempts, began, limit, seconds):
    starts = sorted(attempt.started_at - began for attempt in attempts)
    early = [(number, start) for number, start in enumerate(starts) if start < number // limit * seconds]
    assert early == []


@on_shared_hubs
def test_a_fan_out_and_callers_of_two_routers_keep_one_pace_and_nothing_fails(lead, far, own):
    skills = {"fetch": Skill(echo, rate={"limit": 5, "per_ms": 200})}
    agents = [own(RawAgent(side, f"w{n}", skills)) for n, side in enumerate([lead, far])]
    began = time.monotonic()
    run_id = lead.submit([node("each", intent="fetch", for_each="input", data_mapping={"n": "item"})], input=[1] * 15)
    assert at_once(lambda side: side.call("fetch")["attempts"], [lead, far] * 5) == [1] * 10
    assert lead.ended(run_id)["state"] == "SUCCEEDED"
    attempts = agents[0].ran() + agents[1].ran()
    assert len(attempts) == 25
    check_pace(attempts, began, 5, 0.2)


@on_shared_hubs
def test_the_span_slides_and_does_not_start_afresh(lead, join):
    agent = join("w", {"fetch": Skill(echo, rate={"limit": 2, "per_ms": 500})})
    lead.call("fetch")
    stays(lambda: len(agent.attempts), 1, seconds=0.3)
    before_second = time.monotonic()
    at_once(lambda _: lead.call("fetch"), range(3))
    assert agent.attempts[3].started_at >= before_second + 0.5


@on_shared_hubs
def test_calls_that_wait_for_a_rate_start_in_order(lead, join):
    agent = join("w", {"fetch": Skill(echo, rate={"limit": 1, "per_ms": 60})})
    expected = [f"k{number}" for number in range(8)]
    for key in expected:
        lead.start_call("fetch", key=key)
    agent.started(8)
    assert keys(agent) == expected


@on_shared_hubs
def test_each_value_has_its_own_rate_and_skills_of_one_name_share_theirs(hub, lead, join, own):
    shared = {"by": "customer", "name": "provider"}
    skills = {"draft": hourly(2, **shared), "review": hourly(2, **shared), "apart": hourly(2, by="customer")}
    agent = join("w", skills, concurrency=1)
    for key, skill in [("one", "draft"), ("two", "review")]:
        lead.call(skill, {"customer": "acme"}, key=key)
    for skill in ["draft", "review"]:
        lead.start_call(skill, {"customer": "acme"}, key=skill)
        waits_for(lead, skill, "rate")
    lead.call("draft", {"customer": "other"}, key="other")
    lead.call("apart", {"customer": "acme"}, key="apart")
    only_started(agent, "one", "two", "other", "apart")
    stranger = hub.client(team=f"{lead.team}-2")
    own(RawAgent(stranger, "w", skills))
    stranger.call("draft", {"customer": "acme"})


@on_shared_hubs
def test_a_retry_is_a_start_too(lead, join):
    agent = join("w", {"fetch": hourly(2, fail)})
    lead.start_call("fetch", key="k", retry_policy=retries(5))
    waits_for(lead, "k", "rate")
    only_started(agent, "k", "k")


@on_shared_hubs
def test_starts_that_waited_for_a_slot_do_not_come_in_a_burst(lead, join):
    agent = join("w", {"loop": hold, "fetch": Skill(echo, rate={"limit": 1, "per_ms": 100})}, concurrency=1)
    blocker = begin(lead, agent)
    for number in range(4):
        lead.start_call("fetch", key=f"k{number}")
    stays(lambda: len(agent.attempts), 1, seconds=0.4)
    began = time.monotonic()
    blocker.release()
    agent.started(5)
    check_pace(agent.ran("fetch"), began, 1, 0.1)


@on_shared_hubs
def test_a_call_that_waits_for_a_rate_needs_no_caller_and_no_clock_runs_for_it(lead, join):
    agent = join("w", {"fetch": Skill(echo, rate={"limit": 1, "per_ms": 900})})
    lead.call("fetch")
    call = {"intent": "fetch", "idempotency_key": "k", "reach": {"max_duration_ms": 500, "queue_timeout_ms": 100}}
    with lead.events("/v1/calls", call) as events:
        next(events)
    assert (lead.call_ended("k")["state"], len(agent.attempts)) == ("succeeded", 2)


@on_shared_hubs
def test_a_cancelled_call_does_not_hold_up_those_behind_it(lead, join):
    join("w", {"fetch": Skill(echo, rate={"limit": 1, "per_ms": 500})})
    lead.call("fetch", key="first")
    for number in range(3):
        lead.start_call("fetch", key=f"k{number}")
    lead.start_call("fetch", key="last")
    for number in range(3):
        cancel(lead, f"k{number}")
    assert lead.call_ended("last")["state"] == "succeeded"


@on_shared_hubs
def test_a_parent_only_waits_for_a_childs_rate(lead, worker, join):
    join("provider", {"fetch": hourly(1)})
    parent = begin(lead, worker)
    parent.step("model")
    parent.nest("fetch", 1).ended()
    suspend(lead, parent, parent.nest("fetch", 2))


@on_shared_hubs
def test_a_skill_with_both_limits_keeps_both(lead, join):
    agent = join("w", {"chat": Skill(hold, concurrency=ONE_EACH, rate={"limit": 3, "per_ms": HOUR_MS})})
    # Those that wait for their turn use none of the rate.
    for key in ["a1", "a2", "a3", "a4"]:
        lead.start_call("chat", {"conversation": "a"}, key=key)
    agent.started()
    lead.start_call("chat", {"conversation": "b"}, key="b1")
    agent.started(2)
    for count in [1, 3]:
        agent.started(count).release()
    waits_for(lead, "a3", "rate")
    only_started(agent, "a1", "b1", "a2")


def test_skills_that_share_a_rate_all_keep_its_slowest_numbers(lead, join):
    lax = join("lax", {"fetch": Skill(echo, rate={"limit": 100, "name": "provider"})})
    join("strict", {"store": hourly(1, name="provider")})
    for key in ["first", "second"]:
        lead.start_call("fetch", key=key)
    waits_for(lead, "second", "rate")
    only_started(lax, "first")


def test_the_strictest_of_the_agents_rates_holds(lead, join):
    lax = join("lax", {"fetch": Skill(echo, rate={"limit": 100})})
    join("strict", {"fetch": hourly(1)})
    for key in ["first", "second"]:
        lead.start_call("fetch", key=key, to="lax")
    only_started(lax, "first")


def test_after_a_deploy_that_raises_the_rate_waiting_calls_go_on_at_the_new_one(lead, join):
    join("w", {"fetch": Skill(echo, rate={"limit": 1, "per_ms": 1000})})
    # At the old rate, these would take a minute.
    each = node("each", intent="fetch", for_each="input", data_mapping={"n": "item"})
    run_id = lead.submit([each], input=[1] * 60)
    wait_for(lambda: len(lead.calls()) == 60)
    join("w", {"fetch": Skill(echo, rate={"limit": 100, "per_ms": 1000})})
    assert lead.ended(run_id, timeout=30)["state"] == "SUCCEEDED"


def test_a_command_agent_and_a_delegated_call_obey_a_rate(lead, reach):
    served = card(fetch="cat")
    served["skills"][0]["rate"] = {"limit": 1, "per_ms": 300}
    serve(reach, lead, served)
    began = time.monotonic()
    lead.call("fetch")
    assert lead.post("/v1/tools/delegate", intent="fetch")["error"] is None
    assert time.monotonic() >= began + 0.3
