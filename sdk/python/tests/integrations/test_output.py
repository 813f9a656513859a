"""A model's text becomes chunks and its token counts usage, once, and inside the step of its call."""

import asyncio

import agents
import pydantic_ai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListChatModel
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai import ModelResponse, RequestUsage, TextPart
from pydantic_ai.capabilities import AbstractCapability, ModelFallback
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel

from agent_reach import Context, testing
from agent_reach.integrations.langgraph import DurableGraph
from agent_reach.integrations.openai_agents import DurableRunner
from agent_reach.integrations.pydantic_ai import Durable

from .frameworks import TOKENS, USAGE, ChatModel, both_ways, each_framework
from .replaying import Replayed

QUESTION = {"messages": [("user", "go")]}


def output_of(work):
    """Runs `work(ctx)` with a crash after each entry. No replay may add output, and none may come outside a step."""

    async def noting_output(ctx, note):
        key_of_call = ctx.idempotency_key

        def noting(report):
            def noted(content):
                assert ctx.idempotency_key != key_of_call
                note(content)
                report(content)

            return noted

        ctx.emit = noting(ctx.emit)
        ctx.usage = noting(ctx.usage)
        await work(ctx)

    run = Replayed(noting_output)
    return run.chunks, run.usage


def graph_of(node):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile()


def saying(text):
    return FunctionModel(lambda *_: ModelResponse([TextPart(text)], usage=RequestUsage(**USAGE[0])))


async def nothing():
    return None


@each_framework
@both_ways
def test_text_is_emitted_without_reasoning_and_tool_calls_and_usage_is_summed(run_agent, streamed):
    chunks, usage = output_of(lambda ctx: run_agent(ctx, lambda: None, nothing, streamed))
    assert chunks == ([*TOKENS[0], *TOKENS[1]] if streamed else ["Let me look.", "It is blue."])
    assert usage == {"input_tokens": 30, "output_tokens": 7}


def test_a_text_that_is_too_long_for_one_chunk_comes_in_several():
    text = "\x00" * 200_000
    chunks, _ = output_of(lambda ctx: pydantic_ai.Agent(saying(text)).run("go", capabilities=[Durable(ctx)]))
    assert "".join(chunks) == text


async def stream_in_pydantic_ai(ctx, first_was_emitted):
    async def stream(*_):
        yield "one"
        await first_was_emitted.wait()
        yield " two"

    agent = pydantic_ai.Agent(FunctionModel(stream_function=stream))
    async with agent.run_stream("go", capabilities=[Durable(ctx)]) as result:
        await result.get_output()


async def stream_in_openai_agents(ctx, first_was_emitted):
    class Slow(ScriptedModel):
        async def stream_response(self, *args, **kwargs):
            async for event in super().stream_response(*args, **kwargs):
                yield event
                if event.type == "response.output_text.delta":
                    await first_was_emitted.wait()

    model = Slow([[assistant_message("one"), assistant_message(" two")]])
    async for _ in DurableRunner(ctx).run_streamed(agents.Agent("a", model=model), "go").stream_events():
        pass


async def stream_in_langgraph(ctx, first_was_emitted):
    async def node(_):
        async for _ in FakeListChatModel(responses=["one two"]).astream("go"):
            await first_was_emitted.wait()

    await DurableGraph(graph_of(node), ctx).ainvoke(QUESTION)


@pytest.mark.parametrize("stream", [stream_in_pydantic_ai, stream_in_openai_agents, stream_in_langgraph])
def test_a_token_is_emitted_before_the_model_has_ended(stream):
    async def handler(ctx: Context):
        was_emitted = asyncio.Event()
        emit = ctx.emit

        def emit_and_tell(text):
            emit(text)
            was_emitted.set()

        ctx.emit = emit_and_tell
        await stream(ctx, was_emitted)

    assert "".join(testing.run(handler).chunks) == "one two"


def is_bad(response: ModelResponse) -> bool:
    return response.text == "bad"


@pytest.mark.parametrize(
    "make_agent",
    [
        lambda: pydantic_ai.Agent(saying("bad"), capabilities=[ModelFallback(saying("good"), fallback_on=is_bad)]),
        lambda: pydantic_ai.Agent(FallbackModel(saying("bad"), saying("good"), fallback_on=is_bad)),
    ],
    ids=["capability", "model"],
)
def test_a_response_that_pydantic_ai_rejects_is_counted_and_not_emitted(make_agent):
    output = output_of(lambda ctx: make_agent().run("go", capabilities=[Durable(ctx)]))
    assert output == (["good"], {"input_tokens": 20, "output_tokens": 6})


def test_a_whole_text_is_emitted_as_the_hooks_of_pydantic_ai_have_left_it():
    class Redacting(AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            return ModelResponse([TextPart("redacted")])

    agent = pydantic_ai.Agent(saying("secret"), capabilities=[Redacting()])
    assert output_of(lambda ctx: agent.run("go", capabilities=[Durable(ctx)])) == (["redacted"], USAGE[0])


def test_runs_of_pydantic_ai_that_share_one_adapter_keep_their_output_apart():
    async def handler(ctx: Context):
        durable = Durable(ctx)
        both_have_begun = asyncio.Barrier(2)

        async def run(word):
            async def stream(*_):
                await both_have_begun.wait()
                yield word

            agent = pydantic_ai.Agent(FunctionModel(stream_function=stream))
            async with agent.run_stream("go", capabilities=[durable]) as result:
                await result.get_output()

        await asyncio.gather(ctx.step("left", lambda: run("left")), ctx.step("right", lambda: run("right")))

    assert sorted(testing.run(handler).chunks) == ["left", "right"]


@pytest.mark.parametrize("by_name", [False, True], ids=["own model", "model by name"])
def test_an_openai_agent_that_is_used_as_a_tool_is_counted_once(by_name):
    def answering(respond):
        def with_usage(call):
            return ModelStep(respond(call), usage=agents.Usage(requests=1, **USAGE[0]))

        return ScriptedModel([ModelStep.respond(with_usage)] * 2)

    def delegating(call):
        is_first = len(call.input) == 1
        return [function_call("helper", {"input": "go"}, call_id="c") if is_first else assistant_message("done")]

    async def work(ctx):
        inner_model = answering(lambda _: [assistant_message("helped")])

        class Provider(agents.ModelProvider):
            def get_model(self, name):
                return inner_model

        helper = agents.Agent("inner", model="named" if by_name else inner_model).as_tool("helper", "Helps.")
        agent = agents.Agent("a", model=answering(delegating), tools=[helper])
        result = await DurableRunner(ctx).run(agent, "go", run_config=agents.RunConfig(model_provider=Provider()))
        if ctx.attempt == 1:
            assert result.context_wrapper.usage.input_tokens == 30

    _, usage = output_of(work)
    assert usage == {"input_tokens": 30, "output_tokens": 9}


def test_a_model_in_a_plain_node_and_one_in_a_graph_within_a_node_are_each_reported_once():
    async def work(ctx):
        inner = graph_of(lambda state: {"messages": [ChatModel().invoke(state["messages"])]})

        async def outer(state):
            return await DurableGraph(inner, ctx).ainvoke(state)

        await DurableGraph(graph_of(outer), ctx).ainvoke(QUESTION)

    assert output_of(work) == (["Let me look."], USAGE[0])


def test_a_reply_that_langchain_has_yet_to_redact_is_counted_and_not_emitted():
    async def work(ctx):
        agent = create_agent(ChatModel(), middleware=[PIIMiddleware("verb", detector="look", apply_to_output=True)])
        async for _ in DurableGraph(agent, ctx).astream(QUESTION, stream_mode="messages"):
            pass

    assert output_of(work) == ([], {"input_tokens": 30, "output_tokens": 7})


def test_an_answer_from_langchains_cache_is_emitted_and_not_counted():
    async def work(ctx):
        model = ChatModel(cache=InMemoryCache())
        node = graph_of(lambda _: {"messages": [model.invoke("go"), model.invoke("go")]})
        await DurableGraph(node, ctx).ainvoke(QUESTION)

    assert output_of(work) == (["Let me look."] * 2, USAGE[0])
