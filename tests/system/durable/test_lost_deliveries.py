"""A delivery that was sent and never arrived, when its agent comes back with no room for it."""

import pytest

from harness import Proxy, RawAgent, Skill, stays, wait_for
from system.durable.support import HOUR_MS, agents_side, begin, error_of, finish, on_sqlite, wait_for_state
from system.support import NO_RETRIES, echo, hold


@pytest.fixture
def overbook(hub, lead, own):
    """Gives an agent's one slot to the call `pay`, loses that delivery, and has an earlier handler take the slot."""

    def lose_a_delivery(numbered):
        proxy = own(Proxy(agents_side(hub)))
        skills = {"loop": hold, "pay": Skill(echo, delivery="at_most_once")}
        agent = own(RawAgent(lead.via(proxy.url), "w", skills, concurrency=1, numbered=numbered))
        sleeper = begin(lead, agent)
        sleeper.sleep(HOUR_MS).only_waits()
        sleeper.lend()

        proxy.stall(up=False)
        lead.start_call("pay", "250 euros", key="pay", retry_policy=NO_RETRIES)
        wait_for(lambda: b"250 euros" in proxy.swallowed())
        sleeper.waiting = False
        proxy.cut()
        wait_for(lambda: len(agent.welcomes) == 2)
        return agent, sleeper

    return lose_a_delivery


def test_it_is_undone_and_runs_once_later_if_the_agent_numbers_its_hellos(lead, overbook):
    agent, sleeper = overbook(numbered=True)
    wait_for_state(lead, "pay", "waiting")
    stays(lambda: agent.ran("pay"), [], seconds=0.2)
    finish(lead, sleeper)
    call = lead.call_ended("pay")
    assert (call["state"], call["attempts"], len(agent.ran("pay"))) == ("succeeded", 1, 1)


@on_sqlite
def test_its_outcome_is_unknown_if_the_hello_may_be_an_old_one(lead, overbook):
    agent, _ = overbook(numbered=False)
    assert (error_of(lead, "pay"), agent.ran("pay")) == ("OUTCOME_UNKNOWN", [])
