"""What waiting and progress do to a call's timeouts, its slot and its retries."""

import pytest

from harness import Skill, background, stays, wait_for
from system.durable.support import (
    HOUR_MS,
    after,
    attempt_of,
    begin,
    crash,
    error_of,
    finish,
    on_sqlite,
    suspend,
    wait_for_state,
)
from system.support import NO_RETRIES, asked, call_state, echo, enqueue, hold, retries

LIMIT_MS = 700
PAST_THE_LIMIT_S = 1.2


def states(lead, keys):
    return {key: call_state(lead, key) for key in keys}


def test_silence_does_not_count_while_a_handler_only_waits_and_counts_again_afterwards(lead, worker):
    waits = {
        "sleep": lambda attempt: attempt.sleep(HOUR_MS),
        "ask": lambda attempt: attempt.ask("refund"),
        "receive": lambda attempt: attempt.receive(),
    }
    for key, wait in waits.items():
        attempt = begin(lead, worker, key, timeout_ms=LIMIT_MS, retry_policy=NO_RETRIES)
        wait(attempt)
        attempt.lend()
    stays(lambda: states(lead, waits), dict.fromkeys(waits, "running"), seconds=PAST_THE_LIMIT_S)
    lead.send_to_call("receive", 1)
    attempt.lend(False)
    assert error_of(lead, "receive") == "TIMED_OUT"


def test_a_new_entry_is_progress_and_a_running_step_needs_some_even_beside_a_nested_call(lead, worker, join):
    join("other", {"hold": hold})
    silent = begin(lead, worker, "silent", timeout_ms=LIMIT_MS, retry_policy=NO_RETRIES)
    silent.nest("hold")
    silent.lend(step_running=True)
    busy = begin(lead, worker, "busy", timeout_ms=LIMIT_MS, retry_policy=NO_RETRIES)

    def take_a_step():
        busy.step(f"step {len(busy.entries)}")
        return call_state(lead, "busy")

    stays(take_a_step, "running", seconds=PAST_THE_LIMIT_S)
    finish(lead, busy)
    assert error_of(lead, "silent") == "TIMED_OUT"


def test_a_max_duration_that_somebody_set_counts_sleeps_and_receives_loaded_or_not(lead, join):
    agent = join("w", {"loop": hold, "brief": Skill(hold, max_duration_ms=1500)})
    loaded = begin(lead, agent, "loaded", max_duration_ms=1500)
    loaded.sleep(HOUR_MS)
    loaded.lend()
    sleeper = begin(lead, agent, "sleeper", max_duration_ms=1500)
    sleeper.suspend(sleeper.sleep(HOUR_MS))
    receiver = begin(lead, agent, "receiver", "brief")
    receiver.suspend(receiver.receive())
    assert [error_of(lead, key) for key in ["loaded", "sleeper", "receiver"]] == ["TIMED_OUT"] * 3
    assert len(agent.attempts) == 3


def test_a_max_duration_does_not_count_a_wait_for_a_person(lead, worker, join):
    join("bank", {"refund": Skill(echo, requires_approval="lead")})
    waits = {"ask": lambda attempt: attempt.ask("refund"), "gate": lambda attempt: attempt.nest("refund")}
    expected = {}
    for name, wait in waits.items():
        for state in ["running", "suspended"]:
            attempt = begin(lead, worker, f"{name} {state}", max_duration_ms=LIMIT_MS)
            entry = wait(attempt)
            attempt.lend()
            if state == "suspended":
                suspend(lead, attempt, entry)
            expected[attempt.key] = state
    stays(lambda: states(lead, expected), expected, seconds=PAST_THE_LIMIT_S)

    for request in lead.pending():
        lead.respond(request, "approve")
    finish(lead, attempt_of(worker, "ask suspended", 2))
    # The time that was left runs on once the handler works again.
    assert error_of(lead, "gate suspended") == "TIMED_OUT"
    assert attempt_of(worker, "gate suspended", 2).cancelled.wait(30)


def test_steps_do_not_restart_a_max_duration_that_somebody_set(lead, worker):
    attempt = begin(lead, worker, max_duration_ms=LIMIT_MS)

    def take_a_step():
        attempt.enter(f"step:n#{len(attempt.entries)}", step_ended={"name": "n"})
        return call_state(lead, "k")

    wait_for(take_a_step, lambda state: state == "timed_out")


@pytest.mark.slow
@pytest.mark.timeout(500)
@on_sqlite
def test_the_default_max_duration_starts_again_at_a_step_and_does_not_count_a_sleep(lead, join):
    agent = join("w", {"loop": lambda attempt: attempt.hold(report_every=1)})
    stepping = begin(lead, agent, "stepping")
    sleeping = begin(lead, agent, "sleeping")
    sleeping.sleep(HOUR_MS)
    sleeping.lend()
    stays(lambda: call_state(lead, "stepping"), "running", seconds=5)
    begin(lead, agent, "reporting")
    stays(lambda: call_state(lead, "stepping"), "running", seconds=30)
    stepping.step("model")
    wait_for(lambda: call_state(lead, "reporting"), lambda state: state == "timed_out", timeout=330, every=1)
    finish(lead, stepping)
    finish(lead, sleeping)


def test_the_slot_of_a_handler_that_only_waits_is_free_for_any_call(lead, join):
    join("bank", {"refund": Skill(echo, requires_approval="lead")})
    agent = join("w", {"loop": hold, "echo": echo}, concurrency=1)
    waits = [
        lambda attempt: attempt.sleep(HOUR_MS),
        lambda attempt: attempt.ask("refund"),
        lambda attempt: attempt.receive(),
        lambda attempt: attempt.nest("refund"),
    ]
    for number, wait in enumerate(waits):
        attempt = begin(lead, agent, f"k{number}")
        wait(attempt)
        attempt.lend()
    assert lead.call("echo", 1)["result"] == 1


def test_a_slot_is_free_for_any_call_only_while_the_nested_call_waits_too(lead, join):
    other = join("other", {"child": hold})
    agent = join("w", {"loop": hold, "echo": echo}, concurrency=1)
    parent = begin(lead, agent)
    entry = parent.nest("child")
    parent.lend()
    child = other.started()
    outsider = background(lead.call, "echo", 1)
    stays(outsider.done, False, seconds=0.3)

    message = child.receive()
    child.lend()
    entry.only_waits()
    assert outsider.result(30)["result"] == 1

    lead.send_to_call(child.key, "wake up")
    message.ended()
    child.lend(False)
    wait_for(lambda: not entry.wait["only_waits"])
    enqueue(agent.client, "echo", "held back")
    stays(lambda: len(agent.ran("echo")), 1, seconds=0.3)


def test_each_first_success_of_a_step_sleep_ask_or_receive_restores_the_retries(lead, worker):
    attempt = crash(begin(lead, worker, retry_policy=retries(1)))
    attempt.step("model")
    attempt = crash(attempt)
    attempt.sleep(1).ended()
    attempt = crash(attempt)
    question = attempt.ask("refund")
    lead.respond(asked(lead), "approve")
    question.ended()
    attempt = crash(attempt)
    lead.send_to_call("k", 1)
    attempt.receive().ended()
    assert finish(lead, crash(attempt))["attempts"] == 6


def test_nested_calls_failures_and_replays_restore_nothing(lead, worker, join):
    join("other", {"echo": echo})
    first = begin(lead, worker, retry_policy=retries(1))
    first.step("model")
    second = crash(first)
    second.step("model")
    second.nest("echo").ended()
    second.step("tool", error="no network")
    second.fail()
    assert (error_of(lead, "k"), len(worker.attempts)) == ("HANDLER_FAILED", 2)


def test_a_graceful_stop_spends_no_retry_however_often(lead, join):
    agent = join("w", {"loop": hold})
    attempt = begin(lead, agent, retry_policy=NO_RETRIES)
    attempt.step("model")
    for _ in range(5):
        agent.drain()
        wait_for(lambda: lead.status("w"), lambda status: status == "draining")
        attempt.suspend()
        wait_for(lambda agent=agent: agent.drained)
        agent.leave(shutdown=True)
        agent = join("w", {"loop": hold})
        attempt = agent.started()
    finish(lead, attempt)


def test_a_suspension_neither_spends_nor_restores_a_retry(lead, worker, join):
    join("bank", {"refund": Skill(echo, requires_approval="lead")})
    first = begin(lead, worker, retry_policy=retries(1))
    first.step("model")
    second = crash(first)
    suspend(lead, second, second.nest("refund"))
    lead.respond(asked(lead), "approve")
    third = after(second)
    wait_for_state(lead, "k", "running")
    third.fail()
    assert (error_of(lead, "k"), len(worker.attempts)) == ("HANDLER_FAILED", 3)
