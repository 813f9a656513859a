"""No crash leaks a turn, doubles one, changes the order, or forgets a rate."""

import time

from harness import RawAgent, Sides, Skill, stays, wait_for
from system.durable.support import HOUR_MS, attempt_of
from system.support import at_once, cancel, echo, error_of_entry, on_both_stores, own_hub, stubborn
from system.turns.support import chat, keys, most_at_once, say, waits_for


def work_briefly(attempt):
    time.sleep(0.01)


@on_both_stores()
def test_holders_lines_waits_and_rates_outlive_a_crash(hub, lead, join):
    skills = chat(stubborn) | {"fetch": Skill(echo, rate={"limit": 1, "per_ms": HOUR_MS})}
    agent = join("w", skills, concurrency=20)
    lead.call("fetch", key="fetched")
    for conversation in ["working", "cancelled", "returns", "both"]:
        say(lead, conversation, conversation)
        attempt_of(agent, conversation)
        say(lead, f"after {conversation}", conversation)
    for key in ["cancelled", "both"]:
        cancel(lead, key)
    for name in ["left", "right"]:
        say(lead, name, name)
    attempt_of(agent, "left").nest("chat", {"conversation": "right"}).only_waits()
    attempt_of(agent, "right")
    before = keys(agent)

    hub.kill()
    for key in ["returns", "both"]:
        attempt_of(agent, key).release()
    hub.start()
    assert error_of_entry(attempt_of(agent, "right").nest("chat", {"conversation": "left"}))["code"] == "DEADLOCK"
    say(lead, "newcomer", "working")
    lead.start_call("fetch", key="too soon")
    waits_for(lead, "too soon", "rate")
    agent.started(len(before) + 2)
    stays(lambda: sorted(keys(agent)[len(before) :]), ["after both", "after returns"], seconds=0.3)

    for key in ["working", "cancelled"]:
        attempt_of(agent, key).release()
        attempt_of(agent, f"after {key}")
    assert "newcomer" not in keys(agent)


@on_both_stores()
def test_the_order_holds_though_the_hub_is_killed_while_turns_are_passed_on(hub, lead, join):
    agent = join("w", chat(work_briefly))
    agent.leave()
    expected = {conversation: [f"{conversation}{number:02}" for number in range(20)] for conversation in "abc"}
    at_once(lambda name: [say(lead, key, name) for key in expected[name]], expected)
    agent = join("w", chat(work_briefly), numbered=True)
    for count in [10, 30]:
        agent.started(count)
        hub.restart()
    for conversation, in_order in expected.items():
        lead.call_ended(in_order[-1])
        attempts = [attempt for attempt in agent.ran() if attempt.payload["conversation"] == conversation]
        assert ([attempt.key for attempt in attempts], most_at_once(attempts)) == (in_order, 1)


@own_hub(Sides)
def test_limits_hold_without_redis_and_the_turns_of_a_dead_router_are_passed_on(hub, lead, far, own):
    hub.redis.kill()
    skills = chat(stubborn) | {"fetch": Skill(echo, rate={"limit": 3, "per_ms": HOUR_MS})}
    near, distant = own(RawAgent(lead, "near", skills)), own(RawAgent(far, "distant", skills))
    at_once(lambda n: [lead, far][n % 2].start_call("fetch", key=f"fetch{n}"), range(10))
    for conversation in ["working", "cancelled"]:
        say(far, conversation, conversation, to="distant")
        attempt_of(distant, conversation)
        for side, key in [(far, "second"), (lead, "third")]:
            say(side, f"{conversation} {key}", conversation, to="near")
    cancel(far, "cancelled")
    wait_for(lambda: len(near.ran("fetch") + distant.ran("fetch")) >= 3)

    distant.client = lead.named("distant")
    hub.kill("router-2", "gateway-2")
    wait_for(lambda: len(distant.welcomes) == 2)
    stays(lambda: near.ran("chat"), [], seconds=0.3)
    for conversation in ["working", "cancelled"]:
        attempt_of(distant, conversation).release()
        for key in ["second", "third"]:
            attempt_of(near, f"{conversation} {key}").release()
    assert len(near.ran("fetch") + distant.ran("fetch")) == 3
    assert [key.split()[1] for key in keys(near) if " " in key] == ["second", "third"] * 2
