"""Makes the requests of a model of the OpenAI Agents SDK steps."""

import contextlib
import copy
import functools
from collections.abc import AsyncIterator, Iterator
from typing import Any, cast

import openai
from agents import (
    Model,
    ModelBehaviorError,
    ModelProvider,
    ModelResponse,
    ModelRetryAdvice,
    ModelRetryAdviceRequest,
    ModelRetryNormalizedError,
    ModelSettings,
    Usage,
)
from openai.types.responses import ResponseOutputItem, ResponseStreamEvent
from pydantic import TypeAdapter

from .._attempt_result import find_unrecorded_error
from ..context import Context
from ..errors import StepError
from ._openai_output import note_usage_of_step, report_event, report_response, usage_of_event
from ._steps import open_step

_USAGE = TypeAdapter(Usage)
_PLAIN_FIELDS = ("response_id", "request_id", "raw_usage", "checkpoint_reason", "end_turn")


class _Loose(openai.BaseModel):
    """`model_construct` rebuilds these without validation, as OpenAI's client does with what a provider sends."""

    output: list[ResponseOutputItem]
    event: ResponseStreamEvent


class _WithSteps(Model):
    """Stands in front of the model's own class, which still answers the runner's other questions."""

    reach_context: Context
    reach_model: Model

    async def get_response(
        self, system_instructions: str | None, input: Any, model_settings: ModelSettings, *args: Any, **kwargs: Any
    ) -> ModelResponse:
        while True:
            with _Try(model_settings) as this_try:
                async with open_step(self.reach_context, "model") as step:
                    if step.output is not None:
                        with this_try.live():
                            response = await self.reach_model.get_response(
                                system_instructions, input, model_settings, *args, **kwargs
                            )
                            report_response(step.output, response)
                            step.result = _record_of_response(response)
                response = _response_of_record(step.result)
                note_usage_of_step(response.usage)
                return response

    async def stream_response(
        self, system_instructions: str | None, input: Any, model_settings: ModelSettings, *args: Any, **kwargs: Any
    ) -> AsyncIterator[ResponseStreamEvent]:
        """Passes live events on at once. The runner acts on them only at the stream's end, which follows the commit."""
        while True:
            with _Try(model_settings) as this_try:
                async with open_step(self.reach_context, "model") as step:
                    if step.output is None:
                        for record in step.result:
                            event = _event_of_record(record)
                            note_usage_of_step(usage_of_event(event))
                            yield event
                        return
                    with this_try.live():
                        step.result = []
                        events = self.reach_model.stream_response(
                            system_instructions, input, model_settings, *args, **kwargs
                        )
                        async with _closing(events):
                            async for event in events:
                                step.result.append(_record_of_event(event))
                                report_event(step.output, event)
                                note_usage_of_step(usage_of_event(event))
                                yield event
                        _require_response(step.result)
                return

    def get_retry_advice(self, request: ModelRetryAdviceRequest) -> ModelRetryAdvice | None:
        """The model knows its provider's errors, and not the `StepError` around them."""
        if find_unrecorded_error(request.error) is not None:
            # An abort is the one kind of error that no retry policy can overrule.
            return ModelRetryAdvice(suggested=False, normalized=ModelRetryNormalizedError(is_abort=True))
        cause = request.error.__cause__
        if isinstance(request.error, StepError) and isinstance(cause, Exception):
            request = copy.copy(request)
            request.error = cause
        return self.reach_model.get_retry_advice(request)

    async def close(self) -> None:
        await self.reach_model.close()


class _Try:
    """One try of a request. It keeps the runner's own retries working, which judge the provider's error."""

    def __init__(self, settings: ModelSettings) -> None:
        self._runner_retries = bool(settings.retry and settings.retry.max_retries)
        self._is_live = False
        self._cause: Exception | None = None

    @contextlib.contextmanager
    def live(self) -> Iterator[None]:
        self._is_live = True
        try:
            yield
        except Exception as error:
            self._cause = error
            raise

    def __enter__(self) -> "_Try":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool | None:
        if not isinstance(error, StepError):
            return None
        if self._is_live:
            # The runner looks for a status code along the chain of causes.
            error.__cause__ = self._cause or error.__cause__
            return None
        # A replayed failure has no status code. It is replayed because the runner tried again, so this does too.
        return self._runner_retries


@contextlib.asynccontextmanager
async def _closing(events: AsyncIterator[Any]) -> AsyncIterator[None]:
    """A model's stream may be any iterator, and only a generator can be closed."""
    try:
        yield
    finally:
        if hasattr(events, "aclose"):
            await events.aclose()


def with_steps(ctx: Context, model: Model) -> Model:
    """A copy of the model whose requests are steps. The model itself makes them, and keeps its connections."""
    durable = cast(_WithSteps, copy.copy(model))
    durable.__class__ = _subclass_with_steps(cast(type, type(model)))
    durable.reach_context = ctx
    durable.reach_model = model
    return durable


@functools.cache
def _subclass_with_steps(model_class: type) -> type[_WithSteps]:
    if issubclass(model_class, _WithSteps):
        return model_class
    return type(model_class.__name__, (_WithSteps, model_class), {})


class ProviderWithSteps(ModelProvider):
    """Does the same for the models that agents give by name."""

    def __init__(self, ctx: Context, provider: ModelProvider) -> None:
        self._ctx = ctx
        self._provider = provider

    def get_model(self, model_name: str | None) -> Model:
        return with_steps(self._ctx, self._provider.get_model(model_name))


def _record_of_response(response: ModelResponse) -> dict[str, Any]:
    record = {name: getattr(response, name) for name in _PLAIN_FIELDS}
    record["output"] = [_dump(item) for item in response.output]
    record["usage"] = _USAGE.dump_python(response.usage, mode="json", warnings=False)
    return record


def _response_of_record(record: dict[str, Any]) -> ModelResponse:
    output = _Loose.model_construct(output=record["output"]).output
    usage = _USAGE.validate_python(record["usage"])
    return ModelResponse(output=output, usage=usage, **{name: record[name] for name in _PLAIN_FIELDS})


def _record_of_event(event: ResponseStreamEvent) -> dict[str, Any]:
    record = {"event": _dump(event)}
    # `Model.with_turn_decision` puts this on a stream's last event, and has no counterpart that reads it.
    decision = getattr(event, "_agents_control", None)
    if decision is not None:
        record["decision"] = {"end_turn": decision.end_turn, "checkpoint_reason": decision.checkpoint_reason}
    return record


def _event_of_record(record: dict[str, Any]) -> ResponseStreamEvent:
    event: Any = _Loose.model_construct(event=record["event"]).event
    if "decision" in record:
        event = Model.with_turn_decision(event, **record["decision"])
    return cast(ResponseStreamEvent, event)


def _require_response(records: list[dict[str, Any]]) -> None:
    """A stream with no response must not be kept as a success, or every retry of the call would replay it."""
    for record in reversed(records):
        is_checkpoint = record.get("decision", {}).get("checkpoint_reason")
        if is_checkpoint or record["event"].get("type") == "response.completed":
            return
    raise ModelBehaviorError("the model's stream ended without a response")


def _dump(item: Any) -> dict[str, Any]:
    dumped: dict[str, Any] = item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return dumped
