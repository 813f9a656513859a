"""Two hubs may share one Redis, if each has a database number of its own."""

import pytest

from harness import Cluster, RawAgent, stays, wait_for
from system.support import BASICS

pytestmark = pytest.mark.slow


class ClusterOnRedis(Cluster):
    def __init__(self, redis_url, **settings):
        self._redis_url = redis_url
        super().__init__(**settings)

    def _open_stores(self):
        super()._open_stores()
        self.env["REDIS_URL"] = self._redis_url


@pytest.fixture(scope="module")
def hubs():
    with (
        Cluster(max_calls_per_second=1) as first,
        ClusterOnRedis(f"{first.env['REDIS_URL']}/1", max_calls_per_second=1) as second,
    ):
        yield first, second


@pytest.fixture
def leads(hubs, team, own):
    """A client of each hub. The team, the caller and the agent have the same names in both."""
    clients = [hub.client(team=team) for hub in hubs]
    for client in clients:
        own(RawAgent(client, "worker", BASICS))
    return clients


def slots_in_use(client):
    [agent] = client.get("/v1/agents")["agents"]
    return agent["slots_in_use"]


def test_a_slot_that_is_taken_in_one_is_free_in_the_other(leads):
    here, there = leads
    here.start_call("hold", key="k")
    wait_for(lambda: slots_in_use(here))
    stays(lambda: slots_in_use(there), 0)


def test_a_caller_that_has_used_up_its_rate_in_one_has_all_of_it_in_the_other(leads):
    here, there = leads
    here.start_call("hold", key="k")
    # Routers report their callers' rates every 50 ms, so one that listened would hear of that call meanwhile.
    stays(lambda: there.get("/v1/calls")["calls"], [], seconds=0.2)
    assert there.call("echo", 1)["result"] == 1
