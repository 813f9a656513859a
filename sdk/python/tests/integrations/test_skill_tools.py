"""The team's skills as tools. The three adapters share this code, and test_crashes.py uses it through each."""

import json

import pytest

from agent_reach import AgentNode, Context, TimedOutError
from agent_reach.integrations.langgraph import skill_tools
from harness import Skill, refused


@pytest.fixture
def ask_tools(env, join, serve, lead):
    """`ask_tools(use, *names)` gives what `use(tools)` returns in a handler."""
    schema = {"amount": {"type": "number", "required": True}}
    refund = Skill(lambda attempt: attempt.payload, description="Pays back.", input_schema=schema)
    join("payments", {"pay.back": refund, "ping": lambda _: "pong"})

    def run(use, *names):
        node = AgentNode("support")

        @node.skill
        async def support(ctx: Context):
            return await use(await skill_tools(ctx, node, *names))

        serve(node)
        return lead.call("support", retry_policy={"max_retries": 0})["result"]

    return run


async def describe(tools):
    return {tool.name: [tool.description, tool.args_schema] for tool in tools}


def test_every_other_skill_is_a_tool_with_a_json_schema_and_a_name_that_providers_take(ask_tools):
    described = ask_tools(describe)
    assert list(described) == ["pay_back", "ping"]
    schema = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}
    assert described["pay_back"] == ["Pays back.", schema]
    assert described["ping"][1] == {"type": "object", "properties": {}}


def test_the_model_is_told_of_a_payload_that_does_not_fit(ask_tools):
    async def use(tools):
        [tool] = tools
        return [json.loads(await tool.ainvoke({"amount": amount})) for amount in ["ten", 10]]

    misfit, paid = ask_tools(use, "pay.back")
    assert (misfit["error"]["code"], paid) == ("INVALID_PAYLOAD", {"amount": 10})


def test_the_model_gets_no_chance_to_repeat_a_call_that_may_have_acted(ask_tools, join):
    async def use(tools):
        with pytest.raises(TimedOutError):
            await tools[0].ainvoke({})
        return "raised"

    join("slow", {"wire": Skill(lambda attempt: attempt.hold(), delivery="at_most_once", max_duration_ms=50)})
    assert ask_tools(use, "wire") == "raised"


def test_a_missing_skill_is_named(ask_tools):
    assert (
        "no agent of the team has the skill `refnud`"
        in refused("HANDLER_FAILED", ask_tools, describe, "refnud").message
    )


def test_two_skills_cannot_share_a_tools_name(ask_tools, join):
    join("twin", {"pay back": lambda _: None})
    assert "would both be the tool `pay_back`" in refused("HANDLER_FAILED", ask_tools, describe).message
