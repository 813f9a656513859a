"""Listens to the models and tools that a LangGraph node uses, wherever in its code it does."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import ChatGenerationChunk, Generation, GenerationChunk, LLMResult
from langchain_core.tracers.context import register_configure_hook
from langgraph.constants import TAG_NOSTREAM

from ..context import Context
from ._langgraph_signals import leave_node_if_signal
from ._model_output import ModelOutput


class _NodeListener(BaseCallbackHandler):
    """Reports each model call's text and usage, and takes the hub's signals away from the node's error handling."""

    run_inline = True
    raise_error = True

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._streaming_calls: dict[UUID, ModelOutput] = {}

    def on_llm_new_token(
        self,
        token: str | list[str | dict[str, Any]],
        *,
        chunk: GenerationChunk | ChatGenerationChunk | None = None,
        run_id: UUID,
        tags: list[str] | None = None,
        **_: Any,
    ) -> None:
        # A token may be a list of blocks, with reasoning and tool calls. Its chunk knows which of them are text.
        text = token if chunk is None else chunk.text
        if not isinstance(text, str) or _is_hidden(tags):
            return
        if run_id not in self._streaming_calls:
            self._streaming_calls[run_id] = ModelOutput(self._ctx)
        self._streaming_calls[run_id].add_text(text)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, tags: list[str] | None = None, **_: Any) -> None:
        output = self._take_output(run_id)
        generation = _first_generation(response)
        _add_usage(output, generation)
        if generation is not None and not _is_hidden(tags):
            output.add_whole_text(generation.text)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, response: LLMResult | None = None, **_: Any) -> None:
        _add_usage(self._take_output(run_id), _first_generation(response))
        leave_node_if_signal(error)

    def on_tool_error(self, error: BaseException, **_: Any) -> None:
        leave_node_if_signal(error)

    def _take_output(self, run_id: UUID) -> ModelOutput:
        return self._streaming_calls.pop(run_id, None) or ModelOutput(self._ctx)


_listener: ContextVar[_NodeListener | None] = ContextVar("reach_node_listener", default=None)
# Each model and tool reads the variable itself. If it also inherited listeners, a graph in a node would count twice.
register_configure_hook(_listener, inheritable=False)


@contextlib.contextmanager
def listening(ctx: Context) -> Iterator[None]:
    token = _listener.set(_NodeListener(ctx))
    try:
        yield
    finally:
        _listener.reset(token)


def _is_hidden(tags: list[str] | None) -> bool:
    """LangChain's middleware gives this tag to its summaries, and to a reply that it has yet to redact."""
    return TAG_NOSTREAM in (tags or [])


def _first_generation(response: LLMResult | None) -> Generation | None:
    """Of several choices, the first is the call's result, and has the usage of them all."""
    if response is None or not response.generations or not response.generations[0]:
        return None
    return response.generations[0][0]


def _add_usage(output: ModelOutput, generation: Generation | None) -> None:
    message = getattr(generation, "message", None)
    usage = getattr(message, "usage_metadata", None) or {}
    # LangChain marks an answer from its cache in this way, and leaves the first call's counts on it.
    is_from_cache = usage.get("total_cost") == 0
    if not is_from_cache:
        output.add_usage(usage.get("input_tokens"), usage.get("output_tokens"))
