"""Makes the calls of a function tool of the OpenAI Agents SDK steps."""

import contextlib
import copy
import json
from typing import Any

from agents import FunctionTool, ItemHelpers, RunContextWrapper, ToolOriginType, UserError
from agents.tool import (
    get_function_tool_origin,
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall
from pydantic_core import to_jsonable_python

from .._attempt_result import find_unrecorded_error
from ..context import Context
from ..errors import PermanentError
from ._openai_output import reporting_inner_usage
from ._steps import step_name


def tool_with_steps(ctx: Context, tool: FunctionTool) -> FunctionTool:
    """A copy of the tool whose calls are steps. What the tool's own error handling tells the model is the result."""

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        async def call() -> Any:
            passing = _passing_signals(tool)
            with reporting_inner_usage(ctx, context) if _is_agent(tool) else contextlib.nullcontext():
                output = await invoke_function_tool(function_tool=passing, context=context, arguments=arguments)
            _refuse_paused_agent(tool, output)
            return _as_json(tool, output)

        return await ctx.step(step_name("tool", tool.name, context.tool_call_id), call)

    durable = copy.copy(tool)
    durable.on_invoke_tool = invoke
    # The timeout runs inside the step, so that a replay does not run a tool again that had timed out.
    durable.timeout_seconds = None
    if callable(tool.needs_approval):
        durable.needs_approval = _careful_policy(tool)
    return durable


def _passing_signals(tool: FunctionTool) -> FunctionTool:
    """A copy of the tool for one call, which raises `RetryAfter` and `BUDGET_EXCEEDED` rather than tell the model."""
    passing = copy.copy(tool)

    async def on_failure(context: RunContextWrapper[Any], error: Exception) -> Any:
        # The run of an agent that is used as a tool wraps the errors of its own tools.
        cause = error.__cause__ if isinstance(error, UserError) else None
        signal = find_unrecorded_error(cause or error)
        if signal is not None:
            raise signal
        # The runner keeps an error's text out of its traces only if it then finds the default function on the tool.
        set_function_tool_failure_error_function(passing, resolve_function_tool_failure_error_function(tool, context))
        return await maybe_invoke_function_tool_failure_error_function(function_tool=tool, context=context, error=error)

    return set_function_tool_failure_error_function(passing, on_failure)


def _is_agent(tool: FunctionTool) -> bool:
    origin = get_function_tool_origin(tool)
    return origin is not None and origin.type is ToolOriginType.AGENT_AS_TOOL


def _as_json(tool: FunctionTool, output: Any) -> Any:
    """The runner shows the model `str(output)`, which a trip through JSON would change for an object of a class."""
    as_json = to_jsonable_python(output, by_alias=True, fallback=str)
    if tool.output_json_schema is not None or as_json == output:
        return as_json
    any_call = ResponseFunctionToolCall(type="function_call", call_id="", name=tool.name, arguments="")
    shown = ItemHelpers.tool_call_output_item(any_call, output)["output"]
    return shown if isinstance(shown, str) else as_json


def _refuse_paused_agent(tool: FunctionTool, output: Any) -> None:
    """The runner keeps a paused inner run in memory, where no step can record it. A replay would skip its approval."""
    if _is_agent(tool) and output is None:
        raise PermanentError(
            f"the agent behind the tool `{tool.name}` paused for an approval, which cannot be replayed; "
            "hand off to that agent, or run it with a `DurableRunner` inside a function tool"
        )


def _careful_policy(tool: FunctionTool) -> Any:
    """The runner asks for approval if validation would change the arguments that a policy sees, as a default does.

    It makes that check only for a tool's original `on_invoke_tool`, so the copy has to make it here.
    """
    policy: Any = tool.needs_approval
    prepare = getattr(tool.on_invoke_tool, "prepare_arguments", None)

    def needs_approval(context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> Any:
        prepared = prepare(json.dumps(arguments), tool.name) if prepare else None
        if prepared is not None and not prepared.unchanged:
            return True
        return policy(context, arguments, call_id)

    return needs_approval
