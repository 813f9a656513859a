"""Points the SDK at the shared hub and this test's team, and runs agents in the test's process."""

import asyncio
import os
from concurrent.futures import Future

import pytest

from agent_reach import AgentNode, SyncOrchestrator
from harness import background
from harness.waiting import DEADLINE


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("REACH_") and name != "REACH_BIN_DIR"]:
        monkeypatch.delenv(name)


@pytest.fixture
def env(hub, team, monkeypatch):
    """The variables that name the hub and the team. They are set in this process too."""
    variables = {"REACH_URL": hub.url, "REACH_TEAM": team}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables


@pytest.fixture(params=["grpc", "http+ws"])
def transport(request):
    return request.param


@pytest.fixture
def client(env, transport):
    with SyncOrchestrator(transport=transport) as client:
        yield client


@pytest.fixture
def serve():
    """`serve(node)` returns once it has joined, with the `Future` of its `serve()`, which runs on a thread."""
    served = []

    def start(node):
        joined = Future()

        async def work():
            try:
                joined.set_result(await node.connect())
            except Exception as error:
                joined.set_exception(error)
            else:
                await node.serve()

        ended = background(asyncio.run, work())
        served.append((node, ended))
        joined.result(DEADLINE)
        return ended

    yield start
    for node, ended in served:
        asyncio.run(node.close())
        ended.exception(DEADLINE)


@pytest.fixture
def agent(env, transport, serve):
    """`agent(function, ...)` gives a serving node that has these skills."""

    def start(*capabilities, agent_id="worker", **arguments):
        node = AgentNode(agent_id, capabilities=capabilities, transport=transport, **arguments)
        serve(node)
        return node

    return start
