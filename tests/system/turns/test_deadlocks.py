"""A nested call fails at once if its wait for a turn could never end, and only then."""

import pytest

from harness import RawAgent, Skill, refused, wait_for
from system.durable.support import attempt_of, finish, suspend
from system.support import asked, error_of_entry, hold, names_all, on_shared_hubs
from system.turns.support import chat, say

pytestmark = on_shared_hubs


def holder(lead, agent, key, conversation=None, **options):
    """The attempt of a new call that has a turn, by default in the conversation of its key's name."""
    say(lead, key, conversation or key, **options)
    return attempt_of(agent, key)


def nest(attempt, conversation):
    return attempt.nest("chat", {"conversation": conversation})


def check_deadlock(entry):
    error = error_of_entry(entry)
    assert error["code"] == "DEADLOCK", error
    names_all(error["message"], "chat", "turn")


def test_a_call_cannot_wait_for_the_turn_of_its_parent_or_of_an_ancestor(lead, join):
    agent = join("w", chat() | {"loop": hold})
    top = holder(lead, agent, "a")
    check_deadlock(nest(top, "a"))
    top.nest("loop")
    middle = agent.started(2)
    check_deadlock(nest(middle, "a"))
    assert refused("DEADLOCK", middle.call, "chat", {"conversation": "a", "over": "http"}).status == 409
    assert middle.delegate("chat", {"conversation": "a", "over": "a tool"})["error"]["code"] == "DEADLOCK"
    nest(middle, "another")
    agent.started(3)
    # None of those that failed has stayed in the line.
    finish(lead, top)
    holder(lead, agent, "next", "a")


def test_with_a_limit_of_two_the_second_level_runs_and_the_third_fails(lead, join):
    agent = join("w", chat(limit=2))
    nest(holder(lead, agent, "a"), "a")
    check_deadlock(nest(agent.started(2), "a"))


@pytest.mark.parametrize("count", [2, 4])
def test_the_call_that_would_close_a_ring_of_holders_fails_and_the_others_go_on(lead, join, count):
    agent = join("w", chat())
    holders = [holder(lead, agent, f"c{number}") for number in range(count)]
    waits = [nest(attempt, f"c{number + 1}") for number, attempt in enumerate(holders[:-1])]
    for entry in waits:
        entry.only_waits()
    # A holder that is only a row is part of the ring too.
    holders[0].step("model")
    suspend(lead, holders[0], waits[0])
    check_deadlock(nest(holders[-1], "c0"))
    holders[-1].release()
    assert agent.started(count + 1).payload == {"conversation": f"c{count - 1}"}


def test_a_ring_may_go_through_other_skills_and_calls_without_a_limit(lead, join):
    agent = join("w", chat() | {"loop": hold, "bill": Skill(hold, concurrency={"limit": 1})})
    chatting = holder(lead, agent, "a")
    lead.start_call("bill", key="billing")
    attempt_of(agent, "billing").nest("loop")
    chatting.nest("bill").only_waits()
    check_deadlock(nest(agent.started(skill="loop"), "a"))


def test_a_call_cannot_join_one_that_waits_for_its_own_turn(lead, join):
    top = holder(lead, join("w", chat()), "a")
    say(lead, "behind", "a")
    check_deadlock(top.nest("chat", {"conversation": "a"}, idempotency_key="behind"))


def test_a_gated_call_that_could_never_have_its_turn_fails_too(lead, join):
    agent = join("w", chat(requires_approval="lead"))
    say(lead, "a", "a")
    lead.respond(asked(lead), "approve")
    check_deadlock(nest(agent.started(), "a"))


def test_a_wait_is_no_deadlock_while_one_holder_can_still_end(lead, join):
    agent = join("w", chat(limit=2))
    one, two = holder(lead, agent, "one", "c"), holder(lead, agent, "two", "c")
    entry = nest(one, "c")
    entry.only_waits()
    check_deadlock(nest(two, "c"))
    two.release()
    agent.started(3).end(result="ran")
    assert entry.ended()["result"] == "ran"


def test_siblings_that_share_a_turn_only_wait_for_each_other(lead, join):
    agent = join("w", chat())
    parent = holder(lead, agent, "a")
    entries = [parent.nest("chat", {"conversation": "b", "n": number}) for number in range(3)]
    for count in [2, 3, 4]:
        agent.started(count).release()
    assert [entry.ended()["result"]["n"] for entry in entries] == [0, 1, 2]


def test_a_wait_that_was_given_up_is_no_part_of_a_ring(lead, join):
    agent = join("w", chat())
    a, b = holder(lead, agent, "a"), holder(lead, agent, "b")
    entry = nest(a, "b")
    entry.only_waits()
    a.enter(entry.id, abandon=True).ended()
    wait_for(lambda: lead.calls(state="waiting") == [])
    nest(b, "a").only_waits()


def test_of_two_calls_that_close_a_ring_at_the_same_moment_at_least_one_fails(lead, far, own):
    agents = [own(RawAgent(side, f"w{n}", chat(), concurrency=30)) for n, side in enumerate([lead, far])]
    for number in range(5):
        names = [f"a{number}", f"b{number}"]
        holders = [holder(lead, agent, name, to=agent.id) for agent, name in zip(agents, names, strict=True)]
        entries = [nest(attempt, name) for attempt, name in zip(holders, names[::-1], strict=True)]
        check_deadlock(wait_for(lambda entries=entries: [entry for entry in entries if entry.last])[0])
