"""The features of Pydantic AI, through a crash after each entry."""

import asyncio
import dataclasses

import pytest
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    BinaryContent,
    CallDeferred,
    ModelHTTPError,
    ModelResponse,
    ModelRetry,
    RequestUsage,
    RunContext,
    TextPart,
    ToolCallPart,
    ToolFailed,
    ToolReturn,
)
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel as EveryToolModel

from agent_reach import Context, PermanentError, StepError, testing
from agent_reach.integrations.pydantic_ai import Durable

from .replaying import Replayed, approve, line_of_the_manual, reject


def using_tool(note, call_id="call"):
    """Calls `act` once, and then repeats what it was told."""

    def respond(messages, _):
        note("model")
        if len(messages) == 1:
            return ModelResponse([ToolCallPart("act", {}, call_id)], usage=RequestUsage(input_tokens=7))
        return ModelResponse([TextPart(repr([part.content for part in messages[-1].parts]))])

    return FunctionModel(respond)


def run_tool(body, call_id="call", **options):
    async def work(ctx, note):
        async def act(run: RunContext):
            note("tool")
            return body(run)

        result = await Agent(using_tool(note, call_id), tools=[act]).run("go", capabilities=[Durable(ctx)])
        assert result.usage.requests == 2
        return result.output

    return Replayed(work, **options)


def raising(error):
    def body(_):
        raise error

    return body


def needing_approval(run):
    if not run.tool_call_approved:
        raise ApprovalRequired
    return "paid"


@dataclasses.dataclass
class Order:
    number: int


@pytest.mark.parametrize(
    ("body", "told"),
    [
        (lambda _: Order(17), "{'number': 17}"),
        (lambda _: BinaryContent(b"\x89\xff", media_type="image/png"), "BinaryImage(data=b'\\x89\\xff'"),
        (lambda _: ToolReturn("short", content="the whole story"), "the whole story"),
        (raising(ModelRetry("try a number")), "try a number"),
        (raising(ToolFailed("it is closed")), "it is closed"),
    ],
)
def test_the_model_is_told_the_same_of_a_tool_on_replay(body, told):
    run = run_tool(body)
    assert told in run.result
    assert run.notes == ["model", "tool", "model"]


@pytest.mark.parametrize(("answer", "told"), [(approve, "paid"), (reject, "ended as rejected. Reason: too much")])
def test_a_tool_that_wants_approval_asks(answer, told):
    assert told in run_tool(needing_approval, answers={"tool": answer}).result


def test_a_deferred_call_gets_its_result_from_the_answer():
    run = run_tool(raising(CallDeferred()), answers={"tool_result": lambda _: {"colour": "blue"}})
    assert run.result == "[{'colour': 'blue'}]"


def test_a_call_id_may_be_longer_than_the_name_of_a_step():
    run = run_tool(lambda _: "done", call_id="é" * 400)
    assert len(run.entries[1].name.encode()) in (255, 256)


@pytest.mark.parametrize(("raised", "seen"), [(OSError, StepError), (PermanentError, PermanentError)])
def test_a_tools_failure_reaches_the_handler(raised, seen):
    with pytest.raises(seen, match="no disk"):
        run_tool(raising(raised("no disk")))


def test_a_fallback_model_still_takes_over():
    async def work(ctx, note):
        def overloaded(*_):
            note("first")
            raise ModelHTTPError(503, "first")

        fallback = ModelFallback(EveryToolModel(custom_output_text="from the second"))
        agent = Agent(FunctionModel(overloaded), capabilities=[fallback])
        return (await agent.run("go", capabilities=[Durable(ctx)])).output

    run = Replayed(work)
    assert (run.result, run.notes) == ("from the second", ["first"])


def test_a_stream_is_live_and_its_usage_is_counted_once():
    async def work(ctx, note):
        heard = asyncio.Event()

        async def stream(*_):
            note("model")
            yield "one"
            await heard.wait()
            yield " two"

        agent = Agent(FunctionModel(stream_function=stream))
        async with agent.run_stream("go", capabilities=[Durable(ctx)]) as result:
            async for _ in result.stream_text(debounce_by=None):
                heard.set()
        return [await result.get_output(), result.usage.requests, result.usage.output_tokens]

    run = Replayed(work)
    assert (run.result, run.notes) == (["one two", 1, 2], ["model"])


def test_runs_go_side_by_side_in_steps_of_their_own():
    agent = Agent(EveryToolModel(), output_type=Order)

    async def handler(ctx: Context):
        async def run():
            return (await agent.run("go", capabilities=[Durable(ctx)])).output

        return await asyncio.gather(ctx.step("left", run), ctx.step("right", run))

    assert testing.run(handler).result == [{"number": 0}] * 2


def test_the_line_in_the_manual_runs():
    async def work(ctx, _):
        agent = Agent(EveryToolModel(custom_output_text="hello"))
        names = await line_of_the_manual("Pydantic AI", agent=agent, text="go", ctx=ctx, Durable=Durable)
        return names["result"].output

    assert Replayed(work).result == "hello"
