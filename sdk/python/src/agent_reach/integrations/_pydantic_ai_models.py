"""Finds the text and the usage in what the models of Pydantic AI give."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from pydantic_ai import (
    AgentStreamEvent,
    ModelMessage,
    ModelResponse,
    ModelSettings,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel

from .._attempt_result import find_unrecorded_error
from ._model_output import ModelOutput


class RunState:
    """What the hooks of one run share."""

    def __init__(self) -> None:
        self.output: ModelOutput | None = None
        """That of the model request which is under way. A replayed one has none."""
        self._signal: Exception | None = None

    @contextlib.contextmanager
    def keeping_signal(self) -> Iterator[None]:
        """Remembers a `RetryAfter` or a `BUDGET_EXCEEDED`, and raises it from all the run's later work.

        Another capability may catch it, and would then retry or tell the model.
        """
        self.raise_kept_signal()
        try:
            yield
        except Exception as error:
            self._signal = self._signal or find_unrecorded_error(error)
            if self._signal is None:
                raise
        self.raise_kept_signal()

    def raise_kept_signal(self) -> None:
        if self._signal is not None:
            raise self._signal


class ModelWithUsage(WrapperModel):
    """Reports what the provider bills for each try of a request, also if a hook then rejects the response."""

    def __init__(self, wrapped: Model, run: RunState, output: ModelOutput) -> None:
        super().__init__(wrapped)
        self._run = run
        self._output = output

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        with self._run.keeping_signal():
            response = await self.wrapped.request(messages, model_settings, model_request_parameters)
        report_usage(self._output, response)
        return response

    @contextlib.asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        opening = self.wrapped.request_stream(messages, model_settings, model_request_parameters, run_context)
        with self._run.keeping_signal():
            async with opening as stream:
                try:
                    yield stream
                finally:
                    report_usage(self._output, stream.get())


def report_usage(output: ModelOutput, response: ModelResponse) -> None:
    """A `FallbackModel` lists the responses that it has rejected, which were billed too."""
    for attempt in response.failed_attempts or []:
        if attempt.usage is not None:
            output.add_usage(attempt.usage.input_tokens, attempt.usage.output_tokens)
    output.add_usage(response.usage.input_tokens, response.usage.output_tokens)


def text_of_event(event: AgentStreamEvent) -> str:
    match event:
        case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            return text
        case _:
            return ""
