"""Agents spread over a new router by themselves."""

import contextlib
import itertools
import re
import threading

import httpx
import pytest

from harness import Cluster, RawAgent, background, stays, wait_for
from system.support import echo

pytestmark = pytest.mark.slow

AGENTS = 40


def agents_on(hub, router):
    metrics = httpx.get(f"{hub.urls[router]}/metrics", trust_env=False).text
    return int(re.search(r"(?m)^reach_connected_agents (\d+)", metrics)[1])


def crowd_one_router(own, hub):
    """Connects every agent while the second router is away."""
    assert hub.processes["router-2"].terminate() == 0
    agents = [own(RawAgent(hub.client(), f"w{n}", {"echo": echo})) for n in range(AGENTS)]
    wait_for(lambda: agents_on(hub, "router") == AGENTS)
    return agents


def test_they_move_a_few_at_a_time_and_no_call_fails(own):
    hub = own(Cluster(replicas=2))
    agents = crowd_one_router(own, hub)
    lead = hub.client()
    stopping = threading.Event()
    own(contextlib.ExitStack()).callback(stopping.set)

    def call_each_in_turn():
        """Sends nothing again, and returns how many calls it has made."""
        for number, agent in enumerate(itertools.cycle(agents)):
            if stopping.wait(0.01):
                return number
            answer = lead.call("echo", number, to=agent.id)
            assert (answer["result"], answer["attempts"]) == (number, 1)
        raise AssertionError("there are no agents")

    callers = [background(call_each_in_turn) for _ in range(2)]
    hub.start()
    counts = set()

    def moved():
        counts.add(agents_on(hub, "router-2"))
        return max(counts)

    # A router may keep a surplus of 2 over the mean.
    wait_for(moved, lambda count: count >= AGENTS // 2 - 2, timeout=180, every=0.1)
    stopping.set()
    assert sum(caller.result(60) for caller in callers) == sum(len(agent.attempts) for agent in agents)
    assert len(counts) > 3, "they moved all at once"

    def streams_opened():
        return sum(len(agent.welcomes) for agent in agents)

    def has_settled():
        with contextlib.suppress(AssertionError):
            stays(streams_opened, streams_opened(), seconds=6)
            return True
        return False

    wait_for(has_settled, timeout=60)
    assert abs(agents_on(hub, "router") - AGENTS // 2) <= 2


def test_they_stay_if_it_is_turned_off(own):
    hub = own(Cluster(replicas=2, rebalance="false"))
    agents = crowd_one_router(own, hub)
    hub.start()
    stays(lambda: sum(len(agent.welcomes) for agent in agents), AGENTS, seconds=10)
