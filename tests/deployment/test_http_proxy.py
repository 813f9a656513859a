"""The command and the Python SDK go straight to the hub, whatever `http_proxy` says. The Node SDK has its own test."""

import sys

import pytest

from harness import Process
from harness.proxy import Proxy

PROGRAM = """
import asyncio, sys
from agent_reach import AgentNode

async def main():
    node = AgentNode(agent_id="direct", transport=sys.argv[1])
    await node.connect()
    await node.list_teammates()
    await node.close()

asyncio.run(main())
"""


@pytest.fixture
def proxy(hub, own):
    """It counts the connections that come to it, and refuses each."""
    refusing = own(Proxy(hub.url))
    refusing.refusal = b"HTTP/1.1 502 Bad Gateway\r\ncontent-length: 0\r\n\r\n"
    return refusing


def variables_for(proxy):
    variables = dict.fromkeys(["http_proxy", "https_proxy", "all_proxy", "grpc_proxy"], proxy.url) | {"no_proxy": ""}
    return variables | {name.upper(): value for name, value in variables.items()}


def test_the_command_does_not_use_the_proxy(reach, proxy):
    assert reach.json("agents", env=variables_for(proxy))["agents"] == []
    assert proxy.accepted == 0


@pytest.mark.parametrize("transport", ["grpc", "http+ws"])
def test_the_python_sdk_does_not_use_the_proxy(hub, team, own, proxy, transport):
    env = variables_for(proxy) | {"REACH_URL": hub.url, "REACH_TEAM": team}
    program = own(Process(sys.executable, "-c", PROGRAM, transport, env=env))
    assert (program.wait(), proxy.accepted) == (0, 0)
