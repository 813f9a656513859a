"""A value that goes from one SDK and transport to another, and back, arrives as it was sent."""

import contextlib
import json

import pytest
from conformance.agent import KINDS, Agent

VALUES = [
    {"ten": 10, "one": 1.0, "small": 1e-7, "past 2^53": 2**53 + 1, "past 2^63": 2**63 + 1, "least": -(2**63)},
    {"nul": "a\0b", "emoji": "🧑‍🚀", "中文": "财经新闻", "lines": "a\r\nb\u2028c", "quoted": '"\\'},
    {"z": 1, "a": {"y": [], "b": {}}, "__proto__": 2, "m": None, "": 3},
    [None, True, [[]]],
    "",
    0,
    False,
]


@pytest.fixture(scope="module")
def crew(hub, tmp_path_factory):
    """`crew(kind, role)` gives an agent that stays for the whole module."""
    lead, folder, agents = hub.client(team="values"), tmp_path_factory.mktemp("crew"), {}

    def member(kind, role):
        name = "-".join([role, *kind]).replace("+", "-")
        if name not in agents:
            agents[name] = stack.enter_context(Agent(kind, lead, folder, id=name))
        return agents[name].connected()

    with contextlib.ExitStack() as stack:
        yield member


@pytest.mark.parametrize("far", KINDS, ids="-".join)
def test_values_cross_unchanged(crew, kind, far):
    caller, callee = crew(kind, "caller"), crew(far, "callee")
    for value in VALUES:
        call = {"intent": "echo", "to": callee.id, "payload": value}
        nested = caller.lead.post("/v1/calls", intent="relay", to=caller.id, payload=call)["result"]["results"][0]
        # As text, `1.0` differs from `1` and the order of keys counts. JavaScript has one number for both.
        expected = json.dumps(value)
        allowed = {expected, expected.replace("1.0,", "1,")} if "node" in (caller.sdk, callee.sdk) else {expected}
        assert {json.dumps(nested), json.dumps(caller.use("call", **call)["result"])} <= allowed


def test_null_is_a_result_and_stands_for_no_payload(agent, join):
    join("other", {"nothing": lambda _: None})
    assert agent.lead.post("/v1/calls", intent="echo", payload=None)["result"] == {}
    assert agent.use("call", intent="nothing", payload={}) == {"result": None}
