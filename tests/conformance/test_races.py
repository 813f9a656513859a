"""Entries that are awaited side by side end in the same order in every attempt, and a changed mind never acts twice."""

import pytest
from conformance.scripts import (
    HOUR_MS,
    Script,
    attempt,
    call,
    hold,
    only_on,
    race,
    receive,
    replace,
    sleep,
    step,
    together,
)

from harness import Skill
from system.support import echo, get_call, names_all, stubborn

pytestmark = only_on("grpc")


@pytest.fixture
def bank(join):
    return join("bank", {"pay": Skill(echo, delivery="at_most_once")})


def test_a_race_has_the_same_winner_when_both_have_ended_by_the_replay(agent, start, lead, join):
    other = join("other", {"slow": stubborn, "quick": stubborn})
    script = Script(lead, step("first"), race(call("slow", {"n": 0}), call("quick", {"n": 1})), hold())
    slow = other.started(skill="slow")
    other.started(skill="quick").release()
    agent.wait_for("holding")
    slow.release()
    lead.call_ended(slow.key)
    replace(agent, start, "go")
    assert (script.values()[1], len(other.attempts)) == ({"winner": 1, "value": {"n": 1}}, 2)


def test_branches_go_on_in_their_first_order_and_so_get_their_own_steps_back(agent, start, lead, join):
    other = join("other", {"slow": stubborn, "quick": stubborn})
    branches = [attempt(call(skill), step("note")) for skill in ["slow", "quick"]]
    script = Script(lead, together(*branches), hold())
    other.started(skill="quick").release()
    script.wait_for_entry("step:note#0", "succeeded")
    other.started(skill="slow").release()
    agent.wait_for("holding")
    heir = replace(agent, start, "go")
    notes = [branch["values"][1] for branch in script.values()[0]]
    journal = script.journal()
    assert (notes, heir.steps()) == ([journal["step:note#1"]["result"], journal["step:note#0"]["result"]], [])


def test_a_cancelled_receive_takes_no_message_nor_does_it_on_replay(agent, start, lead):
    script = Script(lead, race(receive(), sleep(30)), hold(), receive(), race(sleep(HOUR_MS), receive()))
    agent.wait_for("holding")
    for data in ["first", "second", "third"]:
        script.send(data)
    replace(agent, start, "go")
    assert script.values() == [{"winner": 1, "value": None}, None, "first", {"winner": 1, "value": "second"}]
    assert get_call(lead, "k")["unreceived"] == ["third"]


def test_a_call_with_a_new_payload_diverges_in_a_handler_or_in_an_unfinished_step(agent, start, lead, bank):
    ops = [call("pay", {"amount": 250}, random=True), hold()]
    scripts = [Script(lead, *ops, key="bare"), Script(lead, step("tool", *ops), key="in a step")]
    agent.wait_for("holding", 2)
    heir = replace(agent, start, "go")
    for script in scripts:
        error = script.error()
        assert error["details"].get("cause_code") == "DIVERGED", error
        names_all(error["message"], "250", "step")
    assert (len(bank.attempts), len(heir.events("start"))) == (2, 2)


def test_a_replayed_call_counts_as_repeated_and_so_does_one_inside_a_replayed_step(agent, start, lead, bank):
    first, inner, last = (call("pay", {"n": n}) for n in range(3))
    script = Script(lead, first, step("tool", step("deeper", inner | {"random": True})), hold(), last)
    agent.wait_for("holding")
    replace(agent, start, "go")
    assert script.values()[-1] == {"n": 2}
    assert [each.payload["n"] for each in bank.attempts] == [0, 1, 2]


def test_calls_side_by_side_of_which_one_was_recorded_do_not_diverge(agent, start, lead, bank):
    script = Script(lead, together(attempt(hold(), call("pay", {"n": 1})), call("pay", {"n": 0})))
    script.wait_for_entry("call:", "succeeded")
    replace(agent, start, "go")
    assert script.values() == [[{"values": [None, {"n": 1}]}, {"n": 0}]]
    assert [each.payload["n"] for each in bank.attempts] == [0, 1]
