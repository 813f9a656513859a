"""Finds the text and the usage in what the models of the OpenAI Agents SDK give."""

import contextlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from agents import ModelResponse, RunContextWrapper, Usage
from openai.types.responses import ResponseOutputItem, ResponseStreamEvent

from ..context import Context
from ._model_output import ModelOutput

_LAST_EVENTS = frozenset({"response.completed", "response.incomplete", "response.failed"})

_usage_of_inner_steps: ContextVar[Usage | None] = ContextVar("reach_usage_of_inner_steps", default=None)
"""While an agent runs as a tool: what those of its model calls that are steps have used."""


def report_response(output: ModelOutput, response: ModelResponse) -> None:
    output.add_usage(response.usage.input_tokens, response.usage.output_tokens)
    output.add_whole_text(_text_of(response.output))


def report_event(output: ModelOutput, event: ResponseStreamEvent) -> None:
    if event.type == "response.output_text.delta":
        output.add_text(event.delta)
    usage = usage_of_event(event)
    if usage is not None:
        output.add_usage(usage.input_tokens, usage.output_tokens)
    if event.type == "response.completed":
        output.add_whole_text(_text_of(event.response.output))


def usage_of_event(event: Any) -> Usage | None:
    reported = event.response.usage if event.type in _LAST_EVENTS else None
    if reported is None:
        return None
    return Usage(input_tokens=reported.input_tokens or 0, output_tokens=reported.output_tokens or 0)


def _text_of(items: Iterable[ResponseOutputItem] | None) -> str:
    parts = [part for item in items or [] if item.type == "message" for part in item.content or []]
    return "".join(part.text or "" for part in parts if part.type == "output_text")


def note_usage_of_step(usage: Usage | None) -> None:
    """Keeps `reporting_inner_usage` from counting a step again, whether that is live or replayed."""
    noted = _usage_of_inner_steps.get()
    if noted is not None and usage is not None:
        noted.add(usage)


@contextlib.contextmanager
def reporting_inner_usage(ctx: Context, tool_context: RunContextWrapper[Any]) -> Iterator[None]:
    """An agent that is used as a tool may have a model that the adapter cannot reach. Only its run's sums show that."""
    usage_of_run = tool_context.usage
    usage_of_tool = Usage()
    usage_of_steps = Usage()
    tool_context.usage = usage_of_tool
    token = _usage_of_inner_steps.set(usage_of_steps)
    try:
        yield
    finally:
        _usage_of_inner_steps.reset(token)
        tool_context.usage = usage_of_run
        usage_of_run.add(usage_of_tool)
        input_tokens = max(0, usage_of_tool.input_tokens - usage_of_steps.input_tokens)
        output_tokens = max(0, usage_of_tool.output_tokens - usage_of_steps.output_tokens)
        ModelOutput(ctx).add_usage(input_tokens, output_tokens)
