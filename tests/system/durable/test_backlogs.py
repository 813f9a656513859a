"""Started calls that wait as rows alone, behind the 1,000 that the queue holds."""

import pytest

from harness import Skill, stays, wait_for
from system.durable.support import error_of
from system.support import echo, get_call, hold

pytestmark = pytest.mark.slow

PAST_THE_QUEUE = 1020


def fill(lead, skill, payload=None):
    for number in range(PAST_THE_QUEUE):
        lead.start_call(skill, payload, key=f"k{number}")


def test_a_queue_timeout_in_a_backlog_counts_from_when_the_agent_went_away(lead, join):
    def is_still_waiting(seconds):
        stays(lambda: get_call(lead, "last")["state"], "waiting", seconds=seconds)

    agent = join("w", {"loop": hold}, concurrency=1)
    fill(lead, "loop")
    lead.start_call("loop", key="last", queue_timeout_ms=5000)
    # The agent is away for two seconds, in the middle of which the call is as old as its timeout.
    is_still_waiting(4)
    agent.leave()
    is_still_waiting(2)
    heir = join("w", {"loop": hold}, concurrency=1)
    is_still_waiting(5)

    heir.leave()
    assert error_of(lead, "last") == "AGENT_UNREACHABLE"


def test_calls_that_a_new_schema_refuses_say_why_and_do_not_hold_up_one_that_fits(lead, join):
    def deploy(kind):
        return join("w", {"order": Skill(echo, input_schema={"quantity": {"type": kind}})})

    deploy("string").leave()
    fill(lead, "order", {"quantity": "one"})
    agent = deploy("integer")
    lead.start_call("order", {"quantity": 1}, key="fits")
    assert lead.call_ended("fits")["result"] == {"quantity": 1}
    assert [attempt.key for attempt in agent.attempts] == ["fits"]
    for key in ["k0", f"k{PAST_THE_QUEUE - 1}"]:
        wait_for(lambda key=key: get_call(lead, key), lambda call: "quantity" in call["reason"])
