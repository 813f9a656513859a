"""Several replicas of each service act as one hub."""

import contextlib
import signal
import threading

import pytest

from harness import SERVICES, Cluster, Decline, RawAgent, Sides, Skill, background, psql, refused, wait_for
from system.support import (
    BASICS,
    MORTAL,
    approval,
    asked,
    at_once,
    call_state,
    cancel,
    echo,
    enqueue,
    fail,
    first_then,
    get_call,
    hold,
    node,
    outcome,
    pluck,
    relay,
    resending,
    whoami,
)


@pytest.fixture(scope="module")
def shared():
    with Sides() as hub:
        yield hub


@pytest.fixture
def sides(shared, team):
    return shared.leads(team)


def test_a_call_reaches_an_agent_on_another_router_with_its_progress(sides, own):
    here, there = sides
    agent = own(RawAgent(there, "w", BASICS))
    with here.events("/v1/calls", {"intent": "hold", "payload": 7}) as events:
        agent.started().progress("half")
        assert next(event["progress"] for event in events if event.get("progress"))["note"] == "half"
        agent.started().release()
        response = list(events)[-1]["response"]
    assert (response["result"], response["attempts"], response["deduplicated"]) == (7, 1, False)


def test_duplicates_join_across_routers(sides, own):
    agents = [own(RawAgent(side, f"w{n}", {"whoami": whoami})) for n, side in enumerate(sides)]
    for key in map(str, range(10)):
        answers = at_once(lambda side, key=key: side.call("whoami", key=key), sides * 3)
        assert len(set(pluck(answers, "result"))) == 1
        assert sorted(pluck(answers, "deduplicated")) == [False] + [True] * 5
    assert sum(len(agent.attempts) for agent in agents) == 10
    refused("KEY_CONFLICT", sides[1].call, "whoami", "other", key="0")


def test_a_waiting_call_is_seen_and_cancelled_from_any_router(sides, own):
    here, there = sides
    agent = own(RawAgent(there, "w", BASICS, concurrency=1))
    working = background(outcome, there.call, "hold", key="working")
    agent.started()
    waiting = enqueue(there, "echo", "waiting")
    assert [call_state(here, key) for key in ["working", "waiting", "neither"]] == ["running", "waiting", None]
    assert [cancel(here, key)["state"] for key in ["waiting", "working"]] == ["cancelled"] * 2
    refused("CANCELLED", waiting.result, 30)
    assert (working.result(30).code, agent.started().cancelled.wait(30), len(agent.attempts)) == ("CANCELLED", True, 1)


def test_cancelling_reaches_a_nested_call_on_another_router(sides, own):
    here, there = sides
    own(RawAgent(here, "parent", {"relay": relay}))
    child = own(RawAgent(there, "child", {"hold": hold}))
    background(here.call, "relay", {"intent": "hold"}, key="k")
    child.started()
    cancel(there, "k")
    assert child.started().cancelled.wait(30)


def test_a_call_that_waits_goes_to_whichever_slot_is_freed_first(sides, own):
    agents = [
        own(RawAgent(side, f"w{n}", {"hold": hold, "whoami": whoami}, concurrency=1)) for n, side in enumerate(sides)
    ]
    for agent in agents:
        background(sides[0].call, "hold", to=agent.id)
        agent.started()
    waiting = [enqueue(sides[0], "whoami", f"k{n}") for n in range(5)]
    agents[1].started().release()
    assert ({call.result(30)["result"] for call in waiting}, agents[1].peak) == ({"w1"}, 1)


def test_a_retry_or_a_declined_call_moves_to_another_router(sides, own):
    def decline(_):
        raise Decline("busy")

    here, there = sides
    slow = own(RawAgent(here, "slow", {"work": Skill(hold, delivery="idempotent"), "picky": decline}))
    call = background(here.call, "work", timeout_ms=1500, retry_policy={"max_retries": 20, "backoff_base_ms": 10})
    slow.started()
    own(RawAgent(there, "quick", {"work": Skill(whoami, delivery="idempotent"), "picky": whoami}))
    assert call.result(30)["result"] == "quick"
    answer = here.call("picky")
    assert (answer["result"], answer["attempts"]) == ("quick", 1)


def test_agents_of_every_router_bid(own, team):
    here, there = own(Sides(bid_window_ms=30_000)).leads(team)
    low = own(RawAgent(here, "low", {"whoami": whoami}, bid=lambda _: 0.2))
    own(RawAgent(there, "high", {"whoami": whoami}, bid=lambda _: 0.9))
    here.call("whoami", to="high")
    assert (here.call("whoami", strategy="pool")["result"], len(low.offers)) == ("high", 1)


def test_a_gated_call_is_asked_about_once_whichever_routers_it_comes_by(sides, own):
    agent = own(RawAgent(sides[1], "w", {"deploy": Skill(first_then(fail, echo), requires_approval="boss")}))
    boss = sides[0].named("boss")
    sides[0].post("/v1/members", name="boss")
    calls = [background(side.call, "deploy", 1, key="k") for side in sides]
    boss.respond(asked(boss), "approve")
    assert ([call.result(30)["result"] for call in calls], len(agent.attempts)) == ([1, 1], 2)
    assert len(boss.get("/v1/requests")["requests"]) == 1


def test_an_agent_takes_its_work_to_another_router_and_its_caller_follows(sides, own):
    here, there = sides
    agent = own(RawAgent(here, "w", BASICS))
    call = background(here.call, "hold", 3, key="k")
    agent.started()
    agent.client = there.named("w")
    agent.cut()
    wait_for(lambda: len(agent.welcomes) == 2)
    agent.started().release()
    assert (call.result(30)["result"], get_call(there, "k")["attempts"], len(agent.attempts)) == (3, 1, 1)


def test_a_router_that_wakes_after_its_work_was_taken_changes_nothing(own, team):
    hub = own(Sides())
    here, there = hub.leads(team)
    first = own(RawAgent(here, "first", {"work": hold}, hello=MORTAL))
    background(here.call, "work", "stale", key="k")
    first.started()
    hub.processes["router"].freeze()
    first.started().release()
    wait_for(lambda: first.started().outcome)
    first.kill()
    own(RawAgent(there, "second", {"work": whoami}))
    assert resending(there.call, "work", "stale", key="k")["result"] == "second"
    hub.processes["router"].thaw()
    assert resending(here.call, "work", "stale", key="k")["result"] == "second"


def test_a_new_scheduler_takes_a_share_of_the_runs(own):
    def shares():
        return psql("SELECT count(*) FROM runs WHERE owner IS NOT NULL GROUP BY owner", hub.database_url).split()

    hub = own(Cluster())
    lead = hub.client()
    agent = own(RawAgent(lead, "w", BASICS))
    runs = [lead.submit([node("a", intent="hold"), approval("ok"), node("b", "a", "ok")]) for _ in range(6)]
    agent.started(6)
    hub.add_replica("scheduler")
    wait_for(shares, lambda counts: counts == ["3", "3"])
    wait_for(lambda: hub.processes["scheduler"].stderr.count("has taken the run over") == 3)
    for attempt in agent.ran():
        attempt.release()
    for request in wait_for(lead.pending, lambda pending: len(pending) == 6):
        lead.respond(request, "approve")
    assert ({lead.ended(run)["state"] for run in runs}, len(agent.attempts)) == ({"SUCCEEDED"}, 12)


@pytest.mark.slow
def test_callers_see_no_error_while_every_replica_behind_the_gateway_is_restarted(own):
    hub = own(Cluster(replicas=2))
    lead, done, rounds = hub.client(), threading.Event(), []
    agent = own(RawAgent(lead, "w", BASICS))
    own(contextlib.ExitStack()).callback(done.set)

    def load():
        # Nothing here resends.
        while not done.is_set():
            assert lead.call("echo", len(rounds))["result"] == len(rounds)
            assert lead.run([node("a"), node("b", "a")])["state"] == "SUCCEEDED"
            rounds.append(lead.send("w", "hello"))

    def goes_on():
        target = len(rounds) + 10
        wait_for(lambda: len(rounds) >= target or (loading.done() and loading.result()))

    loading = background(load)
    for name in [name for service in SERVICES[:-1] for name in hub.replicas(service)]:
        goes_on()
        assert hub.processes[name].terminate() == 0
        hub.start()
    done.set()
    loading.result(30)
    assert len(agent.attempts) == 3 * len(rounds)


@pytest.mark.parametrize("service", ["gateway", "router"])
def test_a_stopping_replica_sees_its_calls_through(own, team, service):
    hub = own(Sides())
    here, there = hub.leads(team)
    agent = own(RawAgent(here, "w", BASICS))
    call = background(here.call, "hold", "plain")
    with here.events("/v1/calls", {"intent": "hold", "payload": "streamed"}) as events:
        agent.started(2)
        agent.client = there.named("w")
        hub.processes[service].signal(signal.SIGTERM)
        wait_for(lambda: len(agent.welcomes) == 2)
        for attempt in agent.ran():
            attempt.release()
        assert (call.result(30)["result"], list(events)[-1]["response"]["result"]) == ("plain", "streamed")
    assert (hub.processes[service].wait(), len(agent.attempts)) == (0, 2)


def test_a_callers_rate_is_limited_and_nobody_elses(own, team):
    here, there = own(Sides(max_calls_per_second=2)).leads(team)
    own(RawAgent(here, "w", BASICS))
    answers = at_once(lambda side: side.call("echo"), [here, there] * 10)
    refusals = [answer for answer in answers if not isinstance(answer, dict)]
    assert 0 < len(refusals) <= 18
    assert {(error.code, error.details["limit"]) for error in refusals} == {("OVERLOADED", "max_calls_per_second")}
    assert all(error.details["retry_after_ms"] > 0 for error in refusals)
    assert here.named("other").call("echo", 1)["result"] == 1
    wait_for(lambda: outcome(here.call, "echo"), lambda answer: isinstance(answer, dict))
