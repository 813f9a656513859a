"""The features of LangGraph, through a crash after each entry."""

import collections
import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command, RetryPolicy, Send, interrupt

from agent_reach import PermanentError, StepError
from agent_reach.integrations.langgraph import DurableGraph

from .replaying import Replayed, approve, line_of_the_manual, reject


class Words(TypedDict):
    words: Annotated[list, operator.add]


def chain(state, *nodes, **options):
    """A graph of the nodes in a row, named `n0`, `n1` and so on."""
    builder = StateGraph(state)
    previous = START
    for number, node in enumerate(nodes):
        builder.add_node(f"n{number}", node, **options)
        builder.add_edge(previous, f"n{number}")
        previous = f"n{number}"
    return builder


async def words_of(ctx, builder, **options):
    return (await DurableGraph(builder.compile(), ctx, **options).ainvoke({"words": []}))["words"]


async def texts_of(ctx, graph, config=None):
    state = await DurableGraph(graph, ctx).ainvoke({"messages": [("user", "go")]}, config)
    return [message.text for message in state["messages"]]


def calling(name, *arguments):
    calls = [{"id": f"call-{index}", "name": name, "args": each} for index, each in enumerate(arguments)]
    return AIMessage("", tool_calls=calls)


def test_each_interrupt_of_a_node_gets_its_own_answer():
    async def work(ctx, note):
        def ask_twice(_):
            words = [interrupt("colour"), interrupt("size")]
            note("answered")
            return {"words": words}

        return await words_of(ctx, chain(Words, ask_twice))

    run = Replayed(work, answers={"interrupt": lambda request: {"resume": f"a {request.payload['value']}"}})
    assert (run.result, run.notes) == (["a colour", "a size"], ["answered"])


def test_the_user_may_choose_what_an_interrupt_returns():
    async def work(ctx, _):
        builder = chain(Words, lambda _: {"words": [interrupt("ok?")]})
        return await words_of(ctx, builder, resume=lambda request: request.reason)

    assert Replayed(work, answers={"interrupt": reject}).result == ["too much"]


def test_the_approval_of_one_tool_never_goes_to_another_of_the_same_turn():
    async def work(ctx, note):
        @tool
        def pay(amount: int) -> str:
            """Pays."""
            if not interrupt({"amount": amount}):
                return f"{amount} refused"
            note(amount)
            return f"{amount} paid"

        reply = calling("pay", {"amount": 1}, {"amount": 900}, {"amount": 2})
        return await texts_of(ctx, chain(MessagesState, lambda _: {"messages": [reply]}, ToolNode([pay])).compile())

    run = Replayed(work, answers={"interrupt": lambda request: request.payload["amount"] < 100})
    assert (run.result[2:], run.notes) == (["1 paid", "900 refused", "2 paid"], [1, 2])


def test_tools_see_the_state_and_may_return_commands():
    class State(MessagesState):
        words: Annotated[list, operator.add]

    @tool
    def count(runtime: ToolRuntime, as_command: bool):
        """Counts the messages."""
        seen = str(len(runtime.state["messages"]))
        message = ToolMessage(seen, tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [message], "words": ["counted"]}) if as_command else seen

    async def work(ctx, _):
        reply = calling("count", {"as_command": True}, {"as_command": False})
        graph = chain(State, lambda _: {"messages": [reply]}, ToolNode([count])).compile()
        state = await DurableGraph(graph, ctx).ainvoke({"messages": [("user", "go")]})
        return [*(message.text for message in state["messages"][2:]), *state["words"]]

    assert Replayed(work).result == ["2", "2", "counted"]


def test_subgraphs_run_side_by_side_and_may_interrupt():
    async def work(ctx, _):
        inner = chain(Words, lambda _: {"words": ["seen"]}, lambda state: {"words": [interrupt(state["words"][0])]})
        outer = StateGraph(Words).add_node("inner", inner.compile())
        outer.add_conditional_edges(START, lambda _: [Send("inner", {"words": [word]}) for word in "ab"])
        return await words_of(ctx, outer)

    run = Replayed(work, answers={"interrupt": lambda request: {"resume": request.payload["value"].upper()}})
    assert run.result == ["a", "seen", "A", "b", "seen", "B"]
    assert {"inner[0] n0", "inner[1] n0"} <= {entry.name for entry in run.entries}


def test_a_subgraph_may_command_its_parent():
    async def work(ctx, note):
        def leave(_):
            note("left")
            return Command(graph=Command.PARENT, goto="other", update={"words": ["left"]})

        outer = chain(Words, chain(Words, leave).compile()).add_node("other", lambda _: {"words": ["other"]})
        return await words_of(ctx, outer)

    run = Replayed(work)
    assert (run.result, run.notes) == (["left", "other"], ["left"])


def test_messages_keep_their_ids_so_a_replayed_removal_finds_them():
    def forget(state):
        return {"messages": [*(RemoveMessage(id=message.id) for message in state["messages"]), ("ai", "summary")]}

    graph = chain(MessagesState, lambda _: {"messages": [{"role": "ai", "content": "long"}]}, forget).compile()
    assert Replayed(lambda ctx, _: texts_of(ctx, graph)).result == ["summary"]


@pytest.mark.parametrize("earlier_turns", [0, 1])
def test_a_thread_of_the_users_checkpointer_gets_each_message_once(earlier_turns):
    graphs = {}
    thread = {"configurable": {"thread_id": "t"}}

    def reply(state):
        return {"messages": [("ai", str(interrupt("ok?")))]}

    async def work(ctx, _):
        if ctx.idempotency_key not in graphs:
            graphs[ctx.idempotency_key] = chain(MessagesState, reply).compile(InMemorySaver())
        graph = graphs[ctx.idempotency_key]
        for _ in range(earlier_turns + 1):
            texts = await texts_of(ctx, graph, thread)
        assert [message.text for message in graph.get_state(thread).values["messages"]] == texts
        return texts

    assert Replayed(work, answers={"interrupt": approve}).result == ["go", "True"] * (earlier_turns + 1)


def test_a_retry_policy_judges_the_nodes_own_error():
    tries = collections.Counter()

    async def work(ctx, _, error=ConnectionError):
        key = ctx.idempotency_key

        def flaky(_):
            tries[key] += 1
            if tries[key] == 1:
                raise error("cut off")
            return {"words": ["at last"]}

        policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=ConnectionError)
        return await words_of(ctx, chain(Words, flaky, retry_policy=policy))

    assert Replayed(work).result == ["at last"]
    with pytest.raises(StepError, match="ValueError: cut off"):
        Replayed(lambda ctx, note: work(ctx, note, ValueError))


class UsingTool(BaseChatModel):
    """Calls `pay` once, and then repeats what it was told."""

    _llm_type = "scripted"

    def bind_tools(self, *_, **__):
        return self

    def _generate(self, messages, *_, **__):
        reply = AIMessage(messages[-1].text) if isinstance(messages[-1], ToolMessage) else calling("pay", {})
        return ChatResult(generations=[ChatGeneration(message=reply)])


@pytest.mark.parametrize("options", [{}, {"interrupt_mode": "per_call"}], ids=["batched", "per_call"])
@pytest.mark.parametrize(("answer", "told"), [(approve, "paid"), (reject, "Reason: too much")])
def test_the_approvals_of_langchains_middleware_are_asked(options, answer, told):
    async def work(ctx, note):
        @tool
        def pay() -> str:
            """Pays."""
            note("paid")
            return "paid"

        middleware = HumanInTheLoopMiddleware({"pay": True}, **options)
        return await texts_of(ctx, create_agent(UsingTool(), [pay], middleware=[middleware]))

    run = Replayed(work, answers={"interrupt": answer})
    assert told in run.result[-1]
    assert len(run.notes) == (answer is approve)


def test_what_cannot_be_made_durable_is_refused():
    builder = chain(MessagesState, lambda _: {})
    with pytest.raises(TypeError, match="what `compile\\(\\)` returns"):
        Replayed(lambda ctx, _: texts_of(ctx, builder))
    with pytest.raises(TypeError, match="`@entrypoint`"):
        Replayed(lambda ctx, _: texts_of(ctx, entrypoint()(lambda given: given)))
    with pytest.raises(PermanentError, match="breakpoint before `n0`"):
        Replayed(lambda ctx, _: texts_of(ctx, builder.compile(interrupt_before=["n0"])))


def test_the_line_in_the_manual_runs():
    async def work(ctx, _):
        graph = chain(MessagesState, lambda _: {"messages": [("ai", "hello")]}).compile()
        names = await line_of_the_manual("LangGraph", graph=graph, text="go", ctx=ctx, DurableGraph=DurableGraph)
        return names["state"]["messages"][-1].text

    assert Replayed(work).result == "hello"
