"""`RetryAfter` and `BUDGET_EXCEEDED` reach the hub through each framework's retries and error handling."""

import asyncio

import agents
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy, interrupt

from agent_reach import AgentNode, BudgetExceededError, Context, RetryAfter, testing
from agent_reach.integrations.langgraph import DurableGraph
from agent_reach.integrations.openai_agents import DurableRunner
from harness import refused

from .frameworks import ChatModel, both_ways, each_framework


@pytest.fixture
def call(env, serve, lead):
    """`call(work, **options)` runs `work(ctx)` as a handler on the hub, with no retries."""

    def run(work, **options):
        node = AgentNode("worker")

        @node.skill
        async def act(ctx: Context):
            return await work(ctx)

        serve(node)
        return lead.call("act", retry_policy={"max_retries": 0}, **options)

    return run


@each_framework
@both_ways
@pytest.mark.parametrize(
    ("busy", "expected"),
    [
        ("model", [("model", 1), ("model", 2), ("tool", 2), ("model", 2)]),
        ("tool", [("model", 1), ("tool", 1), ("tool", 2), ("model", 2)]),
    ],
    ids=["model", "tool"],
)
def test_retry_after_ends_the_attempt_and_the_next_one_goes_on_from_there(call, run_agent, streamed, busy, expected):
    done = []

    async def work(ctx):
        def use(part):
            done.append((part, ctx.attempt))
            if (part, ctx.attempt) == (busy, 1):
                raise RetryAfter(0.001)

        async def act():
            use("tool")

        return await run_agent(ctx, lambda: use("model"), act, streamed)

    answer = call(work)
    assert (answer["result"], done) == ("It is blue.", expected)
    assert answer["usage"] == {"input_tokens": 30, "output_tokens": 7}


@each_framework
@both_ways
@pytest.mark.parametrize(
    ("budget", "expected"),
    [({"input_tokens": 10}, ["model"]), ({"usd": 1}, ["model", "tool"]), ({"pages": 1}, ["model", "tool"])],
    ids=["before the tool", "within the tool", "before the model"],
)
def test_a_spent_budget_fails_the_call_with_its_own_code(call, run_agent, streamed, budget, expected):
    done = []

    async def work(ctx):
        async def act():
            done.append("tool")
            ctx.usage(usd=1)
            await ctx.step("read", lambda: ctx.usage(pages=1))

        return await run_agent(ctx, lambda: done.append("model"), act, streamed)

    refused("BUDGET_EXCEEDED", call, work, budget=budget)
    assert done == expected


@each_framework
def test_any_other_error_is_still_the_frameworks_to_handle(run_agent):
    async def act():
        raise OSError("no disk")

    async def handler(ctx: Context):
        return await run_agent(ctx, lambda: None, act, streamed=False)

    assert testing.run(handler).result == "It is blue."


def raised_by(work):
    """The signal that a handler can catch around `work(ctx)`."""

    async def handler(ctx: Context):
        with pytest.raises((RetryAfter, BudgetExceededError)) as caught:
            await work(ctx)
        return caught.typename

    return testing.run(handler).result


@pytest.mark.parametrize("signal", [RetryAfter(1), BudgetExceededError("spent")], ids=lambda each: type(each).__name__)
@pytest.mark.parametrize(
    "sibling", [None, lambda _: {}, lambda _: interrupt("ok?")], ids=["alone", "node", "interrupt"]
)
def test_neither_a_retry_policy_nor_an_error_handler_of_langgraph_sees_a_signal(signal, sibling):
    done = []

    def fail():
        done.append("model")
        raise signal

    async def node(_):
        model = ChatModel(before_call=fail)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(model.with_fallbacks([model]).ainvoke("go"))

    policy = RetryPolicy(initial_interval=0, retry_on=Exception)
    builder = StateGraph(MessagesState).add_edge(START, "node")
    builder.add_node("node", node, retry_policy=policy, error_handler=lambda _: done.append("handler"))
    if sibling:
        builder.add_node("sibling", sibling).add_edge(START, "sibling")

    raised = raised_by(lambda ctx: DurableGraph(builder.compile(), ctx).ainvoke({"messages": []}))
    assert (raised, done) == (type(signal).__name__, ["model"])


def test_a_signal_of_a_plain_tool_passes_a_tool_node_that_handles_errors_and_comes_before_an_interrupt():
    @tool
    def ask() -> str:
        """Needs an approval."""
        return interrupt("ok?")

    @tool
    def fetch() -> str:
        """Uses a busy provider."""
        raise RetryAfter(1)

    reply = AIMessage("", tool_calls=[{"id": name, "name": name, "args": {}} for name in ["ask", "fetch"]])
    builder = StateGraph(MessagesState).add_edge(START, "tools")
    builder.add_node("tools", ToolNode([ask, fetch], handle_tool_errors=True))
    assert raised_by(lambda ctx: DurableGraph(builder.compile(), ctx).ainvoke({"messages": [reply]})) == "RetryAfter"


def test_a_signal_passes_an_openai_agent_that_is_used_as_a_tool():
    helper = agents.Agent("inner", model=ScriptedModel([RetryAfter(1)])).as_tool("helper", "Helps.")
    model = ScriptedModel([[function_call("helper", {"input": "go"}, call_id="c")], [assistant_message("told")]])
    agent = agents.Agent("a", model=model, tools=[helper])
    assert raised_by(lambda ctx: DurableRunner(ctx).run(agent, "go")) == "RetryAfter"
