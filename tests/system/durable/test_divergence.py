"""A changed mind never acts twice: a later attempt must repeat a guarded call before it asks for something else."""

import pytest

from harness import Skill, refused, wait_for
from system.durable.support import after, begin, crash, suspend
from system.support import asked, echo, hold, names_all, retries

FIRST, CHANGED = {"amount": 250}, {"amount": 199}


@pytest.fixture
def bank(join):
    skills = {
        "pay": Skill(echo, delivery="at_most_once"),
        "wire": Skill(hold, delivery="at_most_once"),
        "refund": Skill(echo, requires_approval="lead"),
        "quote": echo,
    }
    return join("bank", skills)


@pytest.fixture
def first(lead, worker, bank):
    return begin(lead, worker, retry_policy=retries(3))


def error_from(entry):
    answer = wait_for(lambda: entry.last)
    return answer.get("refusal") or answer["ended"]["error"]


def payloads(agent, skill):
    return [attempt.payload for attempt in agent.ran(skill)]


def test_a_changed_call_diverges_whether_the_first_has_ended_works_or_waits_for_approval(lead, first, bank):
    assert first.nest("pay", FIRST).ended()["call"]["guarded"]
    first.nest("wire", FIRST)
    bank.started(skill="wire")
    first.nest("refund", FIRST)
    request = asked(lead)

    second = crash(first)
    for entry in [second.nest(skill, CHANGED) for skill in ["pay", "wire", "refund"]]:
        error = error_from(entry)
        assert error["code"] == "DIVERGED"
        names_all(error["message"], "250", "199", "step", "key")
    assert [attempt.payload for attempt in bank.attempts] == [FIRST] * 2
    assert asked(lead)["req_id"] == request["req_id"]


def test_a_handler_that_uses_no_steps_gets_409_too_and_also_after_a_suspension(lead, first, bank):
    first.call("pay", FIRST)
    second = crash(first)
    assert refused("DIVERGED", second.call, "pay", CHANGED).status == 409
    suspend(lead, second, second.receive())
    lead.send_to_call("k", 1)
    assert error_from(after(second).nest("pay", CHANGED))["code"] == "DIVERGED"
    assert payloads(bank, "pay") == [FIRST]


def test_repeating_the_first_call_or_giving_a_key_allows_another(first, bank):
    paid = first.nest("pay", FIRST)
    paid.ended()
    second = crash(first)
    assert second.nest("pay", 1, idempotency_key="deliberate").ended()["result"] == 1
    second.enter(paid.id, repeat=True)
    assert second.nest("pay", 2).ended()["result"] == 2
    assert payloads(bank, "pay") == [FIRST, 1, 2]


def test_calls_side_by_side_of_which_some_were_recorded_do_not_diverge(first, bank):
    first.nest("pay", "recorded").ended()
    second = crash(first)
    entries = [second.nest("pay", "new"), second.nest("pay", "recorded")]
    assert [entry.ended()["result"] for entry in entries] == ["new", "recorded"]
    assert payloads(bank, "pay") == ["recorded", "new"]


def test_an_unguarded_call_another_skill_and_one_that_never_reached_its_handler_are_no_divergence(lead, first, bank):
    assert not first.nest("quote", FIRST).ended()["call"]["guarded"]
    first.nest("pay", FIRST).ended()
    rejected = first.nest("refund", FIRST)
    lead.respond(asked(lead), "reject")
    rejected.ended()

    second = crash(first)
    assert second.nest("quote", CHANGED).ended()["result"] == CHANGED
    entry = second.nest("refund", CHANGED)
    lead.respond(asked(lead), "approve")
    assert entry.ended()["result"] == CHANGED
