"""Messages to a call are kept in order until its handler receives them, once each."""

import pytest

from harness import refused, stays
from system.durable.support import after, begin, crash, error_of, finish, on_sqlite, suspend
from system.support import MIB, asked, at_once, cancel, get_call, hold, on_both_stores, pluck, retries


def take(attempt, number):
    """Looks for a message, as the receive with this number."""
    return attempt.receive(number, timeout_ms=0).ended()["result"]


def test_messages_are_received_in_order_and_once_across_attempts(lead, worker):
    first = begin(lead, worker, retry_policy=retries(1))
    assert take(first, 0) is None
    sent = [{"b": 1, "a": 2}, False, 0, "", [None]]
    for data in sent:
        lead.send_to_call("k", data)
    assert [take(first, number) for number in [1, 2]] == sent[:2]
    second = crash(first)
    assert [take(second, number) for number in range(7)] == [None, *sent, None]
    assert finish(lead, second)["unreceived"] == []


def test_receives_that_wait_side_by_side_are_served_in_order(lead, worker):
    attempt = begin(lead, worker)
    entries = [attempt.receive(number) for number in range(3)]
    entries[-1].only_waits()
    for number in range(3):
        lead.send_to_call("k", number)
    assert [entry.ended()["result"] for entry in entries] == [0, 1, 2]


def test_a_message_waits_for_a_call_that_has_not_begun(lead, worker, join):
    worker.leave()
    lead.start_call("loop", key="k")
    lead.send_to_call("k", "early")
    assert take(join("w", {"loop": hold}).started(), 0) == "early"


def test_a_key_makes_a_resend_safe_even_after_the_message_was_received(lead, worker):
    attempt = begin(lead, worker)
    sides = [lead, worker.client.named("lead")] * 3
    answers = at_once(lambda side: side.send_to_call("k", "once", idempotency_key="m"), sides)
    assert sorted(pluck(answers, "deduplicated")) == [False] + [True] * 5
    assert take(attempt, 0) == "once"
    assert lead.send_to_call("k", "once", idempotency_key="m")["deduplicated"]
    refused("KEY_CONFLICT", lead.send_to_call, "k", "other", idempotency_key="m")
    lead.send_to_call("k", "twice")
    lead.send_to_call("k", "twice")
    assert [take(attempt, number) for number in [1, 2, 3]] == ["twice", "twice", None]


def test_only_the_maker_and_operators_of_its_team_may_send(hub, lead, worker, join):
    maker = join("maker").client
    attempt = begin(maker, worker)
    refused("PERMISSION_DENIED", join("bystander").client.send_to_call, "k", "bystander")
    refused("NOT_FOUND", hub.client(team="another").send_to_call, "k", "stranger")
    maker.send_to_call("k", "maker")
    lead.named("olga").send_to_call("k", "operator")
    assert finish(lead, attempt)["unreceived"] == ["maker", "operator"]


def test_null_an_unknown_call_and_an_ended_call_are_refused(lead, worker):
    attempt = begin(lead, worker)
    assert "data" in refused("INVALID_ARGUMENT", lead.send_to_call, "k", None).message
    assert "data" in refused("INVALID_ARGUMENT", lead.post, "/v1/calls/k/messages").message
    refused("NOT_FOUND", lead.send_to_call, "unknown", 1)
    finish(lead, attempt)
    assert refused("ALREADY_RESOLVED", lead.send_to_call, "k", 1).status == 409


def test_a_message_that_races_with_the_end_is_refused_or_listed(lead, worker):
    attempt = begin(lead, worker)

    def send(number):
        if number == 10:
            attempt.end(result="done")
        return lead.send_to_call("k", number)

    answers = at_once(send, range(20))
    assert {answer.code for answer in answers if not isinstance(answer, dict)} <= {"ALREADY_RESOLVED"}
    accepted = [number for number, answer in enumerate(answers) if isinstance(answer, dict)]
    assert sorted(lead.call_ended("k")["unreceived"]) == accepted


def test_an_abandoned_receive_takes_no_message_and_puts_back_one_that_it_had(lead, worker):
    attempt = begin(lead, worker)
    early = attempt.receive(0)
    early.only_waits()
    attempt.enter(early.id, abandon=True).ended()
    for data in ["first", "second", "third"]:
        lead.send_to_call("k", data)
    assert take(attempt, 1) == "first"
    attempt.enter("receive#1", abandon=True).ended()
    assert take(attempt, 2) == "first"
    assert get_call(lead, "k")["unreceived"] == []
    assert cancel(lead, "k")["unreceived"] == ["second", "third"]


def test_a_message_that_each_attempt_takes_and_puts_back_restores_no_retries(lead, worker):
    def take_and_put_back(attempt):
        assert attempt.receive().ended()["result"] == "poison"
        attempt.enter("receive#0", abandon=True).ended()
        return attempt

    attempt = begin(lead, worker, retry_policy=retries(2))
    lead.send_to_call("k", "poison")
    for _ in range(2):
        attempt = crash(take_and_put_back(attempt))
    take_and_put_back(attempt).fail()
    assert (error_of(lead, "k"), len(worker.attempts)) == ("HANDLER_FAILED", 3)
    assert get_call(lead, "k")["unreceived"] == ["poison"]


@pytest.mark.parametrize("ending", ["fail", "suspend"])
def test_a_message_goes_to_the_running_attempt_s_receive_and_not_to_one_left_open_before(lead, worker, ending):
    first = begin(lead, worker, retry_policy=retries(1))
    first.enter("step:old#0/receive#0", receive={}).only_waits()
    getattr(first, ending)()
    second = after(first)
    entry = second.enter("step:new#0/receive#0", receive={})
    entry.only_waits()
    lead.send_to_call("k", "hello")
    assert entry.ended()["result"] == "hello"
    assert finish(lead, second)["unreceived"] == []


def test_a_message_does_not_wake_a_call_that_waits_for_something_else(lead, worker):
    first = begin(lead, worker)
    suspend(lead, first, first.ask("refund"))
    lead.send_to_call("k", "later")
    stays(lambda: len(worker.attempts), 1, seconds=0.2)
    lead.respond(asked(lead), "approve")
    assert take(after(first), 0) == "later"


@on_both_stores()
def test_messages_and_their_keys_survive_a_crash_of_the_hub(hub, lead, worker):
    attempt = begin(lead, worker)
    for number in range(3):
        lead.send_to_call("k", number, idempotency_key=f"m{number}")
    assert take(attempt, 0) == 0
    hub.restart()
    assert lead.send_to_call("k", 0, idempotency_key="m0")["deduplicated"]
    assert [take(attempt, number) for number in [1, 2, 3]] == [1, 2, None]


def test_a_call_holds_16_mebibytes_of_messages_and_receiving_makes_room(lead, worker):
    attempt = begin(lead, worker)
    large = "x" * 6 * MIB
    lead.send_to_call("k", large)
    lead.send_to_call("k", large)
    refused("LIMIT_EXCEEDED", lead.send_to_call, "k", large)
    assert take(attempt, 0) == large
    lead.send_to_call("k", large)
    refused("LIMIT_EXCEEDED", lead.send_to_call, "k", 1, idempotency_key="m" * 1025)


@pytest.mark.slow
@on_sqlite
def test_a_call_holds_10_000_messages(lead, worker):
    attempt = begin(lead, worker)
    for number in range(10_000):
        lead.send_to_call("k", number)
    refused("LIMIT_EXCEEDED", lead.send_to_call, "k", "one more")
    assert take(attempt, 0) == 0
    lead.send_to_call("k", 10_000)
    assert finish(lead, attempt)["unreceived"] == list(range(1, 10_001))
