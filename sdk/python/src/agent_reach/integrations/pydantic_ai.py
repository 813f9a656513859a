"""Makes a Pydantic AI agent's run durable: `await agent.run(text, capabilities=[Durable(ctx)])`."""

import asyncio
import copy
from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import (
    AbstractToolset,
    AgentRunResult,
    AgentStreamEvent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelResponse,
    ModelRetry,
    RunContext,
    Tool,
    ToolCallPart,
    ToolDenied,
    ToolFailed,
    ToolReturn,
    ToolsetTool,
    WrapperToolset,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, ModelFallback, WrapModelRequestHandler
from pydantic_ai.models import Model, ModelRequestContext

from ..client import Orchestrator
from ..context import Context
from ._approvals import Approver, refusal_text
from ._model_output import ModelOutput
from ._pydantic_ai_models import ModelWithUsage, RunState, report_usage, text_of_event
from ._skills import TeamSkill, find_skills
from ._steps import step_name

__all__ = ["Durable", "skill_tools"]

_RESPONSE = TypeAdapter(ModelResponse)
_TOOL_RETURN: TypeAdapter[ToolReturn[Any]] = TypeAdapter(ToolReturn)


class Durable(AbstractCapability[Any]):
    """Makes each model request and tool call of a run a step, and each deferred tool call a request to `approver`."""

    def __init__(self, ctx: Context, *, approver: str = "lead", expires_in_ms: int | None = None) -> None:
        self._ctx = ctx
        self._approver = Approver(ctx, approver, expires_in_ms)
        self._run = RunState()

    async def for_run(self, ctx: RunContext[Any]) -> "Durable":
        """A handler may give one `Durable` to several runs."""
        for_one_run = copy.copy(self)
        for_one_run._run = RunState()
        return for_one_run

    @classmethod
    def get_serialization_name(cls) -> str | None:
        """It holds a handler's context, so an agent's spec file cannot name it."""
        return None

    def get_ordering(self) -> CapabilityOrdering:
        """Other capabilities' wrappers stay outside the steps, so they see a replayed run as they saw the first."""
        return CapabilityOrdering(position="innermost", wraps=(ModelFallback,))

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        """The framework streams a live response from inside `handler`, and makes a stream of a replayed one."""

        async def request() -> dict[str, Any]:
            output = ModelOutput(self._ctx)
            self._run.output = output
            try:
                with self._run.keeping_signal():
                    response = await handler(request_context)
            except ModelRetry as retry:
                return {"retry": retry.message}
            finally:
                self._run.output = None
            # A wrapper that sends the request by itself, as a batch does, goes round `ModelWithUsage`.
            if not output.has_usage:
                report_usage(output, response)
            output.add_whole_text(response.text or "")
            return {"response": _RESPONSE.dump_python(response, mode="json")}

        agent_name = ctx.agent.name if ctx.agent else None
        with self._run.keeping_signal():
            record = await self._ctx.step(step_name("model", agent_name), request)
        if "retry" in record:
            raise ModelRetry(record["retry"])
        return _RESPONSE.validate_python(record["response"])

    def get_wrapper_model(self, model: Model) -> Model | None:
        if self._run.output is None:
            return None
        return ModelWithUsage(model, self._run, self._run.output)

    @property
    def has_wrap_run_event_stream(self) -> bool:
        """The framework would otherwise make every run a streamed one, which not every model can serve."""
        return False

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterator[AgentStreamEvent]:
        async for event in stream:
            if self._run.output is not None:
                self._run.output.add_text(text_of_event(event))
            yield event

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _ToolsetWithSteps(toolset, self._ctx, self._run)

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        self._run.raise_kept_signal()
        return result

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        """Asks about all the calls at once, so that the approver sees them together."""
        results = DeferredToolResults()

        async def ask_for_approval(call: ToolCallPart) -> None:
            answer = await self._approver.ask_about_tool(call.tool_name, call.args_as_dict())
            results.approvals[call.tool_call_id] = answer.approved or ToolDenied(refusal_text(answer))

        async def ask_for_result(call: ToolCallPart) -> None:
            answer = await self._approver.ask_about_tool(call.tool_name, call.args_as_dict(), "tool_result")
            result = ToolReturn(answer.response_payload) if answer.approved else ToolFailed(refusal_text(answer))
            results.calls[call.tool_call_id] = result

        await asyncio.gather(*map(ask_for_approval, requests.approvals), *map(ask_for_result, requests.calls))
        return results


@dataclass
class _ToolsetWithSteps(WrapperToolset[Any]):
    handler_context: Context
    run: RunState

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        async def call() -> dict[str, Any]:
            try:
                return _record_of_value(await self.wrapped.call_tool(name, tool_args, ctx, tool))
            except (ModelRetry, ToolFailed, ApprovalRequired, CallDeferred) as signal:
                return _record_of_signal(signal)

        with self.run.keeping_signal():
            record = await self.handler_context.step(step_name("tool", name, ctx.tool_call_id), call)
        return _return_or_raise(record)


def _record_of_value(value: Any) -> dict[str, Any]:
    # Inside a `ToolReturn`, an image or a file keeps its type through JSON.
    if isinstance(value, ToolReturn):
        return {"tool_return": _TOOL_RETURN.dump_python(value, mode="json", by_alias=True)}
    return {"value": _TOOL_RETURN.dump_python(ToolReturn(value), mode="json", by_alias=True)}


def _record_of_signal(signal: ModelRetry | ToolFailed | ApprovalRequired | CallDeferred) -> dict[str, Any]:
    """These exceptions steer the run and are no failures, so a step keeps them as its result."""
    match signal:
        case ModelRetry():
            return {"retry": signal.message}
        case ToolFailed():
            return {"failed": signal.message}
        case ApprovalRequired():
            return {"approval_required": signal.metadata}
        case CallDeferred():
            return {"deferred": signal.metadata, "kind": signal.kind}


def _return_or_raise(record: dict[str, Any]) -> Any:
    match record:
        case {"retry": message}:
            raise ModelRetry(message)
        case {"failed": message}:
            raise ToolFailed(message)
        case {"approval_required": metadata}:
            raise ApprovalRequired(metadata)
        case {"deferred": metadata, "kind": kind}:
            raise CallDeferred(metadata, kind=kind)
        case {"tool_return": tool_return}:
            return _TOOL_RETURN.validate_python(tool_return)
        case _:
            return _TOOL_RETURN.validate_python(record["value"]).return_value


async def skill_tools(ctx: Context, client: Orchestrator, *names: str) -> FunctionToolset[Any]:
    """The named skills of the team, or all but the handler's own, as a toolset that makes nested calls."""
    skills = await find_skills(ctx, client, names)
    return FunctionToolset([_tool_for(ctx, skill) for skill in skills])


def _tool_for(ctx: Context, skill: TeamSkill) -> Tool[Any]:
    async def call(**arguments: Any) -> Any:
        return await skill.call(ctx, arguments)

    return Tool.from_schema(call, skill.tool_name, skill.description, skill.input_schema)
