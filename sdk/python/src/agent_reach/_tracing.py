"""Works with the program's OpenTelemetry tracer. If the program has none, no span is made."""

import inspect
import os
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from opentelemetry import trace

from . import _proto as pb
from ._outcome import Outcome

_MAX_CAPTURED_CHARS = 64 << 10


class SpanIds(NamedTuple):
    """Both are in hex digits."""

    trace_id: str
    span_id: str


def current_ids() -> SpanIds | None:
    """The ids of the span that the running code is in, if it is in one."""
    context = trace.get_current_span().get_span_context()
    if not context.is_valid:
        return None
    return SpanIds(f"{context.trace_id:032x}", f"{context.span_id:016x}")


def traceparent_header() -> dict[str, str]:
    """The header that puts a request under the current span. The dict is empty outside a span."""
    ids = current_ids()
    if ids is None:
        return {}
    return {"traceparent": f"00-{ids.trace_id}-{ids.span_id}-01"}


def has_tracer() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


class HandlerSpan:
    """The span of one attempt. Its parent is the span that the hub makes for the call."""

    def __init__(self, agent_id: str, delivery: pb.Attempt) -> None:
        call_span_context = trace.SpanContext(
            trace_id=int(delivery.trace_id, 16),
            span_id=int(delivery.span_id, 16),
            is_remote=True,
            trace_flags=trace.TraceFlags(trace.TraceFlags.SAMPLED),
        )
        self._span = trace.get_tracer("reach").start_span(
            f"execute_tool {delivery.skill}",
            context=trace.set_span_in_context(trace.NonRecordingSpan(call_span_context)),
            attributes={
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": delivery.skill,
                "gen_ai.tool.call.id": delivery.idempotency_key,
                "gen_ai.agent.id": agent_id,
                "reach.attempt": delivery.attempt,
            },
        )
        self._capture_content("gen_ai.tool.call.arguments", delivery.payload)

    def run(self, handler: Callable[..., Any], *args: Any) -> Any:
        """Calls a handler with this as the current span. It is current again while an async handler is awaited."""
        with self._as_current():
            result = handler(*args)
        if inspect.isawaitable(result):
            return self._await_as_current(result)
        return result

    def end(self, outcome: Outcome, result: pb.Json) -> None:
        if outcome is Outcome.SUCCEEDED:
            self._capture_content("gen_ai.tool.call.result", result)
        elif outcome is not Outcome.SUSPENDED:
            self._span.set_attribute("error.type", outcome.value)
            self._span.set_status(trace.StatusCode.ERROR, outcome.value)
        self._span.end()

    async def _await_as_current(self, result: Awaitable[Any]) -> Any:
        with self._as_current():
            return await result

    def _as_current(self) -> AbstractContextManager[trace.Span]:
        # Exceptions are not recorded, because their text may quote the payload.
        return trace.use_span(self._span, record_exception=False, set_status_on_exception=False)

    def _capture_content(self, attribute: str, value: pb.Json) -> None:
        """Payloads and results may be private, so they are recorded only if the operator has asked for that."""
        setting = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
        if setting.lower() in ("true", "span_only", "span_and_event"):
            self._span.set_attribute(attribute, value.text[:_MAX_CAPTURED_CHARS])
