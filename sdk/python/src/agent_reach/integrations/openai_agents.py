"""Makes a run of the OpenAI Agents SDK durable: `await DurableRunner(ctx).run(agent, text)`."""

import asyncio
import contextlib
import copy
import dataclasses
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    Model,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    StreamEvent,
    Tool,
    ToolApprovalItem,
    TResponseInputItem,
    UserError,
)
from agents.tool_context import ToolContext

from ..client import Orchestrator
from ..context import Context
from ..errors import PermanentError, ReachError, RetryAfter
from ._approvals import Approver, refusal_text
from ._openai_models import ProviderWithSteps, with_steps
from ._openai_session import SessionWithSteps
from ._openai_tools import tool_with_steps
from ._skills import TeamSkill, find_skills

__all__ = ["DurableRunner", "DurableStream", "skill_tools"]

# A resumed run has these in its state, and would lose what its tools had changed if it were given them again.
_FIRST_RUN_OPTIONS = ("context", "previous_response_id")


class DurableRunner:
    """Stands in for `Runner`. Model calls and function tools are steps, and an approval is a request to `approver`."""

    def __init__(self, ctx: Context, *, approver: str = "lead", expires_in_ms: int | None = None) -> None:
        self._ctx = ctx
        self._approver = Approver(ctx, approver, expires_in_ms)
        # Agents may hand off in a circle. The original is kept too, so that its `id` stays its own.
        self._copies: dict[int, tuple[Agent[Any], Agent[Any]]] = {}

    async def run(self, starting_agent: Agent[Any], input: str | list[TResponseInputItem], **options: Any) -> RunResult:
        """Takes the arguments of `Runner.run`. The result has no interruptions, since each has been asked."""
        agent = self._agent_with_steps(starting_agent)
        options = self._options_with_steps(options)
        with _unwrapping_step_errors():
            result = await Runner.run(agent, input, **options)
            while result.interruptions:
                state = await self._answered_state(result)
                result = await Runner.run(agent, state, **_for_resuming(options))
        return result

    def run_streamed(
        self, starting_agent: Agent[Any], input: str | list[TResponseInputItem], **options: Any
    ) -> "DurableStream":
        """Takes the arguments of `Runner.run_streamed`."""
        agent = self._agent_with_steps(starting_agent)
        options = self._options_with_steps(options)

        async def resume(paused: RunResultStreaming) -> RunResultStreaming:
            state = await self._answered_state(paused)
            return Runner.run_streamed(agent, state, **_for_resuming(options))

        return DurableStream(Runner.run_streamed(agent, input, **options), resume)

    async def _answered_state(self, result: RunResult | RunResultStreaming) -> RunState[Any]:
        """Asks about all the calls at once, so that the approver sees them together."""
        calls = result.interruptions
        asks = [self._approver.ask_about_tool(call.name or "", _arguments_of(call)) for call in calls]
        answers = await asyncio.gather(*asks)
        state = result.to_state()
        for call, answer in zip(calls, answers, strict=True):
            if answer.approved:
                state.approve(call)
            else:
                state.reject(call, rejection_message=refusal_text(answer))
        return state

    def _options_with_steps(self, options: dict[str, Any]) -> dict[str, Any]:
        given = options.get("run_config") or {}
        config = RunConfig(**given) if isinstance(given, dict) else copy.copy(given)
        config.model_provider = ProviderWithSteps(self._ctx, config.model_provider)
        if isinstance(config.model, Model):
            config.model = with_steps(self._ctx, config.model)
        changed: dict[str, Any] = {"run_config": config}
        if options.get("session") is not None:
            changed["session"] = SessionWithSteps(self._ctx, options["session"])
        return options | changed

    def _agent_with_steps(self, agent: Agent[Any]) -> Agent[Any]:
        """Copies the agent, which other calls of the handler share, and those to which it hands off."""
        if id(agent) in self._copies:
            return self._copies[id(agent)][1]
        durable = copy.copy(agent)
        self._copies[id(agent)] = (agent, durable)
        self._copies[id(durable)] = (durable, durable)

        # The runner asks for the tools in each turn, and only then are those of MCP servers known.
        async def get_all_tools(run_context: RunContextWrapper[Any]) -> list[Tool]:
            tools = await type(agent).get_all_tools(durable, run_context)
            return [tool_with_steps(self._ctx, tool) if isinstance(tool, FunctionTool) else tool for tool in tools]

        durable.get_all_tools = get_all_tools  # type: ignore[method-assign]
        if isinstance(agent.model, Model):
            durable.model = with_steps(self._ctx, agent.model)
        durable.handoffs = [self._handoff_with_steps(target) for target in agent.handoffs]
        return durable

    def _handoff_with_steps(self, target: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | Handoff[Any, Any]:
        if isinstance(target, Agent):
            return self._agent_with_steps(target)

        async def hand_off(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            return self._agent_with_steps(await target.on_invoke_handoff(context, arguments))

        return dataclasses.replace(target, on_invoke_handoff=hand_off)


class DurableStream:
    """Like `RunResultStreaming`, whose attributes it has. Its events go on after an approval has been answered."""

    def __init__(
        self, first: RunResultStreaming, resume: Callable[[RunResultStreaming], Awaitable[RunResultStreaming]]
    ) -> None:
        self._result = first
        self._resume = resume

    async def stream_events(self) -> AsyncIterator[StreamEvent]:
        with _unwrapping_step_errors():
            while True:
                async for event in self._result.stream_events():
                    yield event
                if not self._result.interruptions:
                    return
                self._result = await self._resume(self._result)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._result, name)


def _for_resuming(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in _FIRST_RUN_OPTIONS}


def _arguments_of(call: ToolApprovalItem) -> Any:
    """A model may write arguments that are no JSON. The approver then sees its text."""
    try:
        return json.loads(call.arguments or "{}")
    except ValueError:
        return call.arguments


@contextlib.contextmanager
def _unwrapping_step_errors() -> Iterator[None]:
    """The runner wraps a tool's error in a `UserError`, which would hide from the hub whether and when to retry."""
    try:
        yield
    except UserError as error:
        cause = error.__cause__
        if isinstance(cause, PermanentError | ReachError | RetryAfter):
            raise cause from cause.__cause__
        raise


async def skill_tools(ctx: Context, client: Orchestrator, *names: str) -> list[Tool]:
    """The named skills of the team, or all but the handler's own, as tools that make nested calls."""
    skills = await find_skills(ctx, client, names)
    return [_tool_for(ctx, skill) for skill in skills]


def _tool_for(ctx: Context, skill: TeamSkill) -> FunctionTool:
    async def call(_: ToolContext[Any], arguments: str) -> str:
        try:
            payload = json.loads(arguments or "{}")
        except ValueError as error:
            return f"The arguments are not JSON: {error}"
        return json.dumps(await skill.call(ctx, payload), ensure_ascii=False)

    return FunctionTool(skill.tool_name, skill.description, skill.input_schema, call, strict_json_schema=False)
