"""A suspended call is only a row. It wakes when what it waits for has ended, whatever has died meanwhile."""

from datetime import datetime

from harness import RawAgent, Sides, Skill, background, refused, stays, wait_for
from system.durable.support import (
    HOUR_MS,
    after,
    attempt_of,
    begin,
    crash,
    error_of,
    finish,
    summary,
    suspend,
    wait_for_state,
)
from system.support import (
    NO_RETRIES,
    asked,
    call_state,
    cancel,
    echo,
    get_call,
    get_request,
    hold,
    node,
    on_both_stores,
    pluck,
    resending,
    retries,
)


def moment(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def test_a_sleep_keeps_the_deadline_that_was_stored_first(lead, worker):
    first = begin(lead, worker, retry_policy=retries(1))
    assert 0 < first.sleep(HOUR_MS).only_waits()["remaining_ms"] <= HOUR_MS
    [stored] = lead.journal("k")
    assert crash(first).sleep(5 * HOUR_MS).only_waits()["remaining_ms"] < HOUR_MS
    assert summary(lead, "k", "state", "due_at") == [("waiting", stored["due_at"])]


def test_a_sleeper_wakes_on_another_agent_no_sooner_than_its_time_and_its_caller_gets_the_result(lead, worker, join):
    call = background(lead.call, "loop", key="k", retry_policy=NO_RETRIES)
    first = worker.started()
    suspend(lead, first, first.sleep(800))
    worker.leave()
    second = join("heir", {"loop": hold}).started()
    entry = second.sleep(800).ended()
    assert moment(entry["finished_at"]) >= moment(entry["due_at"])
    second.end(result="rested")
    assert (call.result(30)["result"], call.result()["agent_id"]) == ("rested", "heir")


def test_a_suspended_call_wakes_when_any_one_of_its_entries_ends(lead, worker):
    first = begin(lead, worker, retry_policy=NO_RETRIES)
    suspend(lead, first, first.sleep(HOUR_MS), first.ask("refund"), first.receive())
    assert get_call(lead, "k")["reason"]
    stays(lambda: len(worker.attempts), 1, seconds=0.2)

    lead.send_to_call("k", "hello")
    second = after(first)
    assert second.receive().ended()["result"] == "hello"
    suspend(lead, second, second.sleep(HOUR_MS), second.ask("refund"))

    lead.respond(asked(lead), "approve")
    third = after(second)
    assert third.ask("refund").ended()["request"]["status"] == "approved"
    third.suspend(third.sleep(HOUR_MS), third.receive(1, timeout_ms=400))

    fourth = after(third)
    timeout = fourth.receive(1, timeout_ms=400).ended()
    assert (timeout["state"], timeout["result"]) == ("succeeded", None)
    finish(lead, fourth)
    assert summary(lead, "k", "kind", "state")[0] == ("sleep", "cancelled")


def test_an_entry_that_ends_while_the_suspension_is_on_its_way_wakes_the_call(lead, worker):
    first = begin(lead, worker, retry_policy=NO_RETRIES)
    message = first.receive()
    message.only_waits()
    lead.send_to_call("k", "hello")
    message.ended()
    first.suspend(message)
    assert after(first).receive().ended()["result"] == "hello"


def test_messages_that_race_with_suspensions_wake_every_call(lead, join):
    agent = join("w", {"loop": hold}, concurrency=20)
    attempts = [begin(lead, agent, f"k{n}", retry_policy=NO_RETRIES) for n in range(20)]
    for attempt in attempts:
        message = attempt.receive()
        message.only_waits()
        background(lead.send_to_call, attempt.key, attempt.key)
        attempt.suspend(message)
    for attempt in attempts:
        assert after(attempt).receive().ended()["result"] == attempt.key


@on_both_stores()
def test_parents_that_are_suspended_on_nested_calls_wake_after_a_restart_of_the_hub(hub, lead, worker, join):
    other = join("other", {"refund": Skill(echo, requires_approval="lead"), "child": hold})
    gated = begin(lead, worker, "gated", retry_policy=NO_RETRIES)
    suspend(lead, gated, gated.nest("refund", {"amount": 5}))
    request = asked(lead)
    patient = begin(lead, worker, "patient", retry_policy=NO_RETRIES)
    entry = patient.nest("child")
    child = other.started()
    suspend(lead, child, child.sleep(1500))
    suspend(lead, patient, entry)

    hub.restart()
    assert [call_state(lead, key) for key in ["gated", "patient"]] == ["suspended"] * 2
    assert pluck(lead.pending(), "req_id") == [request["req_id"]]
    finish(lead, after(child), "rested")
    assert after(patient).nest("child").ended()["result"] == "rested"
    lead.respond(request, "approve", amount=3)
    assert after(gated).nest("refund", {"amount": 5}).ended()["result"] == {"amount": 3}
    assert [attempt.skill for attempt in other.attempts] == ["child", "child", "refund"]


def test_a_chain_of_suspended_calls_wakes_from_its_end(lead, worker):
    top = begin(lead, worker)
    middle_entry = top.nest("loop", "middle")
    middle = worker.started(2)
    bottom_entry = middle.nest("loop", "bottom")
    bottom = worker.started(3)
    suspend(lead, bottom, bottom.ask("refund"))
    suspend(lead, middle, bottom_entry)
    suspend(lead, top, middle_entry)
    lead.respond(asked(lead), "approve")
    for attempt in [bottom, middle, top]:
        finish(lead, after(attempt))
    assert [attempt.payload for attempt in worker.attempts[3:]] == ["bottom", "middle", {}]


def test_a_rejected_gate_wakes_the_parent_with_the_failure(lead, worker, join):
    join("bank", {"refund": Skill(echo, requires_approval="lead")})
    first = begin(lead, worker)
    suspend(lead, first, first.nest("refund"))
    lead.respond(asked(lead), "reject")
    # A suspension is no failure, so the rejection is given to the handler, and nobody is asked again.
    assert after(first).nest("refund").ended()["error"]["code"] == "REJECTED"
    assert lead.pending() == []


def test_cancelling_a_suspended_call_ends_its_suspended_children_and_their_requests(lead, worker, join):
    bank = join("bank", {"refund": Skill(echo, requires_approval="lead")})
    parent = begin(lead, worker)
    entry = parent.nest("loop", "child")
    child = worker.started(2)
    suspend(lead, child, child.ask("advice"), child.nest("refund"), child.sleep(HOUR_MS))
    suspend(lead, parent, entry, parent.ask("plan_check"))
    requests = wait_for(lead.pending, lambda pending: len(pending) == 3)

    assert cancel(lead, "k")["state"] == "cancelled"
    assert error_of(lead, child.key) == "CANCELLED"
    assert [get_request(lead, request, wait_ms=25_000)["status"] for request in requests] == ["cancelled"] * 3
    assert {state for key in ["k", child.key] for (state,) in summary(lead, key, "state")} <= {"cancelled", "failed"}
    assert (len(worker.attempts), bank.attempts) == (2, [])


def test_a_suspended_node_wakes_and_is_cancelled_with_its_run(lead, worker):
    run_id = lead.submit([node("a", intent="loop"), node("b", "a", intent="loop")])
    first = worker.started()
    suspend(lead, first, first.ask("refund"))
    lead.respond(asked(lead), "approve")
    after(first).end(result="approved")
    last = worker.started(3)
    suspend(lead, last, last.ask("refund"))
    request = asked(lead)
    lead.post(f"/v1/runs/{run_id}/cancel")
    assert lead.ended(run_id)["nodes"]["a"]["output"] == "approved"
    assert error_of(lead, last.key) == "CANCELLED"
    assert get_request(lead, request, wait_ms=25_000)["status"] == "cancelled"


def test_a_suspended_call_whose_skill_has_gone_says_so_and_can_be_cancelled_or_wait_for_it(lead, worker, join):
    keys = ["asleep", "woken", "patient"]
    for key in keys:
        attempt = begin(lead, worker, key)
        suspend(lead, attempt, attempt.receive())
    worker.leave(shutdown=True)
    join("w", {"renamed": echo})
    lead.send_to_call("woken", 1)
    lead.send_to_call("patient", 1)
    for key in keys:
        wait_for(lambda key=key: get_call(lead, key), lambda call: "no agent offers" in call["reason"], timeout=10)
    assert [cancel(lead, key)["state"] for key in ["asleep", "woken"]] == ["cancelled"] * 2

    restored = join("restored", {"loop": hold})
    finish(lead, attempt_of(restored, "patient"))
    assert len(restored.attempts) == 1


def test_a_duplicate_joins_a_suspended_call_and_does_not_wake_it(lead, worker):
    first = begin(lead, worker)
    suspend(lead, first, first.receive())
    duplicate = background(lead.call, "loop", key="k")
    refused("KEY_CONFLICT", lead.call, "loop", "another payload", key="k")
    stays(lambda: len(worker.attempts), 1, seconds=0.2)
    lead.send_to_call("k", 1)
    after(first).end(result=7)
    assert (duplicate.result(30)["result"], duplicate.result()["deduplicated"]) == (7, True)


def test_what_a_router_suspended_wakes_once_after_that_router_has_died_for_good(own, team):
    hub = own(Sides())
    here, there = hub.leads(team)
    doomed = own(RawAgent(there, "doomed", {"loop": hold}))
    waits = {
        "ask": lambda attempt: attempt.ask("refund"),
        "receive": lambda attempt: attempt.receive(),
        "sleep": lambda attempt: attempt.sleep(1000),
    }
    attempts = {key: begin(there, doomed, key, retry_policy=NO_RETRIES) for key in waits}
    # On a slow machine the sleep may end before this agent has left, and must not come back to it.
    doomed.drain()
    for key, wait in waits.items():
        suspend(there, attempts[key], wait(attempts[key]))
    doomed.leave()
    hub.kill("router-2")

    heir = own(RawAgent(here, "heir", {"loop": echo}))
    resending(here.send_to_call, "receive", 1, idempotency_key="m")
    here.respond(asked(here), "approve")
    for key in waits:
        wait_for_state(here, key, "succeeded")
    assert sorted(attempt.key for attempt in heir.attempts) == sorted(waits)
