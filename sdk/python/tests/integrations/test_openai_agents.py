"""The features of the OpenAI Agents SDK, through a crash after each entry."""

import asyncio
import collections
import dataclasses
import json
import sys

import httpx2
import openai
import pytest
from agents import (
    Agent,
    ModelProvider,
    ModelRetrySettings,
    ModelSettings,
    OpenAIChatCompletionsModel,
    RunConfig,
    SQLiteSession,
    ToolOutputImage,
    function_tool,
    handoff,
    retry_policies,
)
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from agent_reach import Context, PermanentError, StepError, testing
from agent_reach.integrations.openai_agents import DurableRunner

from .frameworks import both_ways
from .replaying import Replayed, approve, line_of_the_manual, reject


def model_of(respond):
    return ScriptedModel([ModelStep.respond(respond)] * 10)


def using_tool(note, tool="act", **arguments):
    """Calls the tool once, and then repeats what it was told."""

    def respond(call):
        note("model")
        if call.input[-1].get("call_id") != tool:
            return [function_call(tool, arguments, call_id=tool)]
        return [assistant_message(str(call.input[-1]["output"]))]

    return model_of(respond)


async def output_of(ctx, agent, streamed=False, **options):
    if not streamed:
        return (await DurableRunner(ctx).run(agent, "go", **options)).final_output
    result = DurableRunner(ctx).run_streamed(agent, "go", **options)
    async for _ in result.stream_events():
        pass
    return result.final_output


def run_tool(body, streamed=False, answers=None, **tool_options):
    async def work(ctx, note):
        @function_tool(**tool_options)
        async def act(amount: int = 500):
            note("tool")
            return await body()

        return await output_of(ctx, Agent("a", model=using_tool(note), tools=[act]), streamed)

    return Replayed(work, answers=answers)


def giving(value):
    async def body():
        if isinstance(value, Exception):
            raise value
        return value

    return body


@dataclasses.dataclass
class Order:
    number: int


@pytest.mark.parametrize(
    ("body", "options", "told"),
    [
        (giving(Order(17)), {}, "Order(number=17)"),
        (giving(ToolOutputImage(file_id="f")), {}, "[{'type': 'input_image', 'file_id': 'f'}]"),
        (giving(OSError()), {}, "An error occurred while running the tool."),
        (lambda: asyncio.Event().wait(), {"timeout": 0.01}, "Tool 'act' timed out after 0.01 seconds."),
    ],
)
def test_the_model_is_told_the_same_of_a_tool_on_replay(body, options, told):
    run = run_tool(body, **options)
    assert (run.result, run.notes) == (told, ["model", "tool", "model"])


@both_ways
@pytest.mark.parametrize(("answer", "told"), [(approve, "paid"), (reject, "ended as rejected. Reason: too much")])
def test_a_tool_that_needs_approval_asks(streamed, answer, told):
    run = run_tool(giving("paid"), streamed, {"tool": answer}, needs_approval=True)
    assert told in run.result
    assert run.notes.count("tool") == (answer is approve)


def test_a_default_argument_does_not_slip_past_an_approval_policy():
    async def is_large(_, arguments, __):
        return arguments.get("amount", 0) > 100

    run = run_tool(giving("paid"), answers={"tool": reject}, needs_approval=is_large)
    assert run.notes == ["model", "model"]


@both_ways
@pytest.mark.parametrize(("raised", "seen"), [(OSError, StepError), (PermanentError, PermanentError)])
def test_a_failure_that_the_tool_does_not_handle_reaches_the_handler(streamed, raised, seen):
    with pytest.raises(seen, match="no disk"):
        run_tool(giving(raised("no disk")), streamed, failure_error_function=None)


@pytest.mark.parametrize("target", [lambda agent: agent, handoff], ids=["agent", "handoff"])
def test_the_agent_after_a_handoff_is_durable_too(target):
    async def work(ctx, note):
        @function_tool(needs_approval=True)
        def act():
            note("tool")
            return "paid"

        class Provider(ModelProvider):
            def get_model(self, name):
                return using_tool(note, name)

        billing = Agent("billing", model="act", tools=[act])
        triage = Agent("triage", model="transfer_to_billing", handoffs=[target(billing)])
        billing.handoffs.append(triage)
        return await output_of(ctx, triage, run_config=RunConfig(model_provider=Provider()))

    run = Replayed(work, answers={"tool": approve})
    assert (run.result, run.notes) == ("paid", ["model", "model", "tool", "model"])


@both_ways
def test_the_runner_retries_a_model_by_its_status_code(streamed):
    tries = collections.Counter()

    async def work(ctx, note):
        key = ctx.idempotency_key

        def respond(_):
            tries[key] += 1
            if tries[key] == 1:
                response = httpx2.Response(429, request=httpx2.Request("POST", "http://127.0.0.1"))
                raise openai.RateLimitError("slow down", response=response, body=None)
            note("model")
            return [assistant_message("at last")]

        policy = retry_policies.http_status([429])
        retry = ModelRetrySettings(max_retries=2, policy=policy, backoff={"initial_delay": 0})
        agent = Agent("a", model=model_of(respond), model_settings=ModelSettings(retry=retry))
        return await output_of(ctx, agent, streamed)

    run = Replayed(work)
    assert (run.result, run.notes) == ("at last", ["model"])
    assert [entry.state for entry in run.entries] == ["failed", "succeeded"]


@both_ways
def test_a_models_failure_is_the_last_entry_so_that_a_retry_tries_it_afresh(streamed):
    async def handler(ctx: Context):
        agent = Agent("a", model=ScriptedModel([OSError("no network")]))
        with pytest.raises(StepError, match="no network"):
            await output_of(ctx, agent, streamed, session=SQLiteSession("s"))

    last = testing.run(handler).journal.entries[-1]
    assert (last.name, last.state) == ("model", "failed")


@both_ways
def test_a_model_may_ask_for_another_turn(streamed):
    async def work(ctx, _):
        def respond(call):
            is_first = len(call.input) == 1
            return ModelStep([assistant_message("wait" if is_first else "done")], end_turn=not is_first)

        return await output_of(ctx, Agent("a", model=model_of(respond)), streamed)

    assert Replayed(work).result == "done"


@both_ways
def test_a_session_gets_each_item_once(streamed):
    sessions = collections.defaultdict(lambda: SQLiteSession("s"))

    async def work(ctx, note):
        act = function_tool(lambda: "paid", name_override="act", needs_approval=True)
        session = sessions[ctx.idempotency_key]
        await output_of(ctx, Agent("a", model=using_tool(note), tools=[act]), streamed, session=session)
        return [item.get("role") or item["type"] for item in await session.get_items()]

    run = Replayed(work, answers={"tool": approve})
    assert run.result == ["user", "function_call", "function_call_output", "assistant"]


@both_ways
def test_openais_own_model_class_works(streamed):
    async def work(ctx, note):
        def provider(request):
            note("model")
            last = json.loads(request.content)["messages"][-1]
            call = {"index": 0, "id": "c", "type": "function", "function": {"name": "act", "arguments": "{}"}}
            is_answer = last["role"] == "tool"
            message = {"role": "assistant"} | ({"content": last["content"]} if is_answer else {"tool_calls": [call]})
            choice = {"index": 0, "finish_reason": "stop" if is_answer else "tool_calls"}
            reply = {"id": "r", "created": 1, "model": "m"}
            if not streamed:
                return httpx2.Response(200, json=reply | {"choices": [choice | {"message": message}]})
            chunk = json.dumps(reply | {"choices": [choice | {"delta": message}]})
            return httpx2.Response(200, text=f"data: {chunk}\n\ndata: [DONE]\n\n")

        http = httpx2.AsyncClient(transport=httpx2.MockTransport(provider))
        client = openai.AsyncOpenAI(api_key="mock", base_url="http://127.0.0.1", http_client=http)
        act = function_tool(lambda: "paid", name_override="act")
        return await output_of(ctx, Agent("a", model=OpenAIChatCompletionsModel("m", client), tools=[act]), streamed)

    run = Replayed(work)
    assert (run.result, run.notes) == ("paid", ["model", "model"])


def test_a_stream_is_live():
    async def work(ctx, _):
        heard = asyncio.Event()

        class Slow(ScriptedModel):
            async def stream_response(self, *args, **kwargs):
                async for event in super().stream_response(*args, **kwargs):
                    yield event
                    await heard.wait()

        result = DurableRunner(ctx).run_streamed(Agent("a", model=Slow([[assistant_message("hello")]])), "go")
        async for event in result.stream_events():
            if event.type == "raw_response_event":
                heard.set()
        return result.final_output

    assert Replayed(work).result == "hello"


def test_an_mcp_tool_is_a_step():
    async def handler(ctx: Context):
        command = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}
        async with MCPServerStdio(command, require_approval="always", client_session_timeout_seconds=60) as server:
            model = using_tool(lambda _: None, "get_current_time", timezone="UTC")
            return await output_of(ctx, Agent("a", model=model, mcp_servers=[server]))

    run = testing.run(handler, answers={"tool": approve})
    assert "UTC" in run.result
    assert [entry.name.split()[0] for entry in run.journal.entries] == ["model", "tool", "tool", "model"]


def test_an_agent_as_a_tool_is_one_step_and_may_not_pause():
    async def work(ctx, note, needs_approval=False):
        act = function_tool(lambda: "paid", name_override="act", needs_approval=needs_approval)
        inner = Agent("inner", model=using_tool(note), tools=[act]).as_tool("helper", "Helps.")
        return await output_of(ctx, Agent("a", model=using_tool(note, "helper", input="go"), tools=[inner]))

    assert Replayed(work).result == "paid"
    with pytest.raises(PermanentError, match="the tool `helper` paused for an approval"):
        Replayed(lambda ctx, note: work(ctx, note, needs_approval=True))


def test_the_line_in_the_manual_runs():
    async def work(ctx, _):
        agent = Agent("a", model=ScriptedModel([[assistant_message("hello")]]))
        given = {"agent": agent, "text": "go", "ctx": ctx, "DurableRunner": DurableRunner}
        return (await line_of_the_manual("OpenAI Agents SDK", **given))["result"].final_output

    assert Replayed(work).result == "hello"
