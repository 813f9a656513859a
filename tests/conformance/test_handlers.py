"""What a handler is given, what it can report, how it can fail, and when its slot is free."""

import itertools

from harness import background, refused, stays, wait_for
from system.support import MIB, NO_RETRIES, at_once, cancel, get_call, outcome, retries, whoami

TRACE = "5c1e77a0b94d3f28"


def test_a_handler_is_given_the_key_the_attempt_and_the_trace(agent):
    agent.call("echo", key="order-17", trace_id=TRACE)
    expected = {"event": "start", "skill": "echo", "key": "order-17", "attempt": 1, "trace_id": TRACE.zfill(32)}
    assert agent.events("start") == [expected]


def test_a_failure_ends_that_call_alone_and_gives_its_reason(agent):
    bystander, reason = agent.hold("bystander"), "no \0 ink 🖋 墨水"
    for kind, said, attempts in [("plain", reason, [1, 2, 3]), ("permanent", reason, [1]), ("unwritable", "JSON", [1])]:
        # Whether an unwritable result is worth another attempt is the SDK's choice.
        policy = NO_RETRIES if kind == "unwritable" else retries(2)
        payload = {"kind": kind, "message": reason}
        assert said in refused("HANDLER_FAILED", agent.call, "fail", payload, key=kind, retry_policy=policy).message
        assert [event["attempt"] for event in agent.events("start", key=kind)] == attempts
    agent.finishes_once("bystander", bystander)


def test_six_mebibytes_are_carried_and_seventeen_refused_beside_a_slow_call(agent, lead):
    slow, six = agent.hold("slow"), "x" * 6 * MIB
    # Compared apart from the assertion, which would otherwise print the difference.
    carried = [agent.call("echo", six)["result"] == six, len(agent.call("large", {"bytes": 6 * MIB})["result"])]
    assert carried == [True, 6 * MIB]
    assert len(agent.use("call", intent="echo", bytes=6 * MIB)["result"]) == 6 * MIB

    assert agent.use("call", intent="echo", bytes=17 * MIB) == {"error": "LIMIT_EXCEEDED"}
    refused("LIMIT_EXCEEDED", agent.call, "large", {"bytes": 17 * MIB}, key="large")
    recorded = get_call(lead, "large")
    assert (recorded["error"]["code"], recorded["attempts"]) == ("LIMIT_EXCEEDED", 1)
    agent.finishes_once("slow", slow)


def test_progress_is_streamed_and_keeps_a_call_alive(agent, lead):
    envelope = {"intent": "hold", "payload": {"until": "work", "report_ms": 100}}
    envelope["reach"] = {"timeout_ms": 1000, "retry_policy": NO_RETRIES}
    with lead.events("/v1/calls", envelope) as events:
        reports = list(itertools.islice((event["progress"] for event in events if "progress" in event), 15))
        agent.release("work")
        *_, last = events
    assert reports == [{"note": "tick", "data": {"n": n}} for n in range(1, 16)]
    assert last["response"]["result"] == {"agent": agent.id}


def test_a_cancel_or_a_timeout_reaches_the_handler_and_frees_its_slot(start, lead):
    agent = start(max_task_concurrency=1).connected()
    call = agent.hold("cancelled")
    assert cancel(lead, "cancelled")["state"] == "cancelled"
    refused("CANCELLED", call.result, 30)
    refused("TIMED_OUT", agent.call, "hold", {"until": "never"}, key="silent", timeout_ms=200, retry_policy=NO_RETRIES)
    agent.serves()
    assert [event["cancelled"] for event in agent.events("end")] == [True, True, False]


def test_slots_survive_cancels_that_race_results_and_stuck_ones_are_shown(start, lead, join):
    agent = start(max_task_concurrency=2).connected()
    for batch in range(25):
        keys = [f"{batch}-a", f"{batch}-b"]
        calls = [background(outcome, agent.call, "hold", {"until": key}, key=key) for key in keys]
        agent.wait_for("start", 2 * batch + 2)
        for key in keys:
            agent.release(key)
            assert cancel(lead, key)["state"] in ("cancelled", "succeeded")
        at_once(lambda call: call.result(30), calls)

    stuck = ["first", "second"]
    for key in stuck:
        agent.hold(key, stubborn=True)
    at_once(lambda key: cancel(lead, key), stuck)
    wait_for(lambda: lead.get(f"/v1/agents/{agent.id}"), lambda shown: shown["slots_stuck"] == 2)
    refused("AGENT_UNREACHABLE", lead.call, "echo", queue_timeout_ms=300)
    join("other", {"echo": whoami})
    assert lead.call("echo")["result"] == "other"

    agent.release("first")
    agent.serves()


def test_no_more_handlers_work_than_the_concurrency(start):
    agent = start(max_task_concurrency=3).connected()
    calls = background(at_once, lambda n: agent.call("hold", {"until": "work", "n": n})["attempts"], range(12))
    agent.wait_for("start", 3)
    stays(lambda: len(agent.events("start")), 3, seconds=0.3)
    agent.release("work")
    assert calls.result(30) == [1] * 12


def test_the_best_bid_wins_and_a_decline_passes_the_call_on(agent, lead, join):
    join("rival", {"echo": whoami, "fail": whoami}, bid=lambda offer: offer["payload"]["rival"])
    for bids, rival, winner in [
        ({agent.id: 0.9}, 0.5, agent.id),
        ({agent.id: 0.1}, 0.5, "rival"),
        ({agent.id: None}, 0.01, "rival"),
        ({}, 0.5, agent.id),
    ]:
        assert lead.call("echo", {"bids": bids, "rival": rival}, strategy="pool")["agent_id"] == winner, bids

    payload = {"bids": {agent.id: 1}, "rival": 0.5, "kind": "decline", "message": "not mine"}
    assert lead.call("fail", payload, strategy="pool", retry_policy=NO_RETRIES)["result"] == "rival"
    assert len(agent.events("start", skill="fail")) == 1
