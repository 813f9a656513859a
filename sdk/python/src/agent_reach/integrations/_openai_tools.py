"""Makes the calls of a function tool of the OpenAI Agents SDK steps."""

import copy
import json
from typing import Any

from agents import FunctionTool, ItemHelpers, RunContextWrapper, ToolOriginType
from agents.tool import get_function_tool_origin, invoke_function_tool
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall
from pydantic_core import to_jsonable_python

from ..context import Context
from ..errors import PermanentError
from ._steps import step_name


def tool_with_steps(ctx: Context, tool: FunctionTool) -> FunctionTool:
    """A copy of the tool whose calls are steps. What the tool's own error handling tells the model is the result."""

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        async def call() -> Any:
            output = await invoke_function_tool(function_tool=tool, context=context, arguments=arguments)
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
    origin = get_function_tool_origin(tool)
    is_agent = origin is not None and origin.type is ToolOriginType.AGENT_AS_TOOL
    if is_agent and output is None:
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
