"""The part of an attempt that happens on its handler's thread: the last checks, the handler, and its result."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Any

from . import _proto as pb
from . import _tracing
from ._attempt_result import result_of_error, result_of_value
from ._attempt_services import AttemptServices
from ._liveness import ClockReading
from ._messages.to_python import json_value
from ._outcome import outcome_of
from ._runner import Job
from ._running_handler import RunningHandler
from .context import AttemptHandle, Context
from .errors import PermanentError


class _AgentUnconfirmedError(Exception):
    """The handler was not started, because the hub may have declared the agent lost."""


class HandlerJob(Job):
    """One try to run an attempt's handler. It ends by calling one of its two callbacks, on the SDK's loop."""

    running_handler: RunningHandler

    def __init__(
        self,
        attempt: AttemptHandle,
        services: AttemptServices,
        on_result: Callable[[pb.AttemptResult], None],
        on_unconfirmed: Callable[[], None],
    ) -> None:
        delivery = attempt.delivery
        self._handler = services.settings.handlers[delivery.skill]
        super().__init__(self._handler, RunningHandler(services.settings.hub.endpoint, delivery.context))
        self.attempt_id = delivery.attempt_id
        self.has_started = False
        self._attempt = attempt
        self._services = services
        self._on_result = on_result
        self._on_unconfirmed = on_unconfirmed
        # The handler's thread may be about to start the handler just as the SDK's loop drops the attempt. Each first
        # tries to take this lock, which is never released, so exactly one of them goes ahead.
        self._start_decision = threading.Lock()
        self._started_at = 0.0
        self._span: _tracing.HandlerSpan | None = None

    def prevent_start(self) -> bool:
        """Returns true if the handler had not started, in which case it never will. The SDK's loop calls this."""
        return self._start_decision.acquire(blocking=False)

    def call(self) -> Any:
        self._raise_unless_free_to_start()
        self.has_started = True
        self._started_at = time.monotonic()

        settings = self._services.settings
        payload = json_value(self._attempt.delivery.payload)
        context = Context(self._attempt, settings.call_defaults)
        if self._attempt.delivery.has_journal:
            # The handler may be durable by its stored entries, and must then be unloaded by a drain like any other.
            self._attempt.journal()
        if settings.enable_tracing and _tracing.has_tracer():
            self._span = _tracing.HandlerSpan(self._services.stream.agent_id, self._attempt.delivery)
            return self._span.run(self._handler, payload, context)
        return self._handler(payload, context)

    def on_done(self, value: Any, error: BaseException | None) -> None:
        if isinstance(error, _AgentUnconfirmedError):
            self._services.sdk_loop_queue.post(self._on_unconfirmed)
            return
        self.running_handler.mark_ended()
        journal = self._attempt.journal_if_any
        if journal is not None:
            journal.on_handler_ended()
            if journal.is_unloaded:
                # The attempt has sent its result already. What the handler did with the unloading does not count.
                self._record_telemetry(pb.AttemptResult(suspended=pb.Suspension()))
                return
        # The value is written as JSON here and not on the SDK's loop, where the user's code could change it meanwhile.
        result = self._result_of_value(value) if error is None else self._result_of_error(error)
        if self.has_started:
            self._record_telemetry(result)
        self._services.sdk_loop_queue.post(self._on_result, result)

    def _raise_unless_free_to_start(self) -> None:
        """Much may have happened since the attempt got its slot, if this thread was busy or the process was frozen."""
        if self._attempt.is_cancelled:
            raise asyncio.CancelledError
        if not self._services.stream.liveness.allows_start(ClockReading.now()):
            raise _AgentUnconfirmedError
        if not self._start_decision.acquire(blocking=False):
            raise asyncio.CancelledError

    def _result_of_value(self, value: Any) -> pb.AttemptResult:
        try:
            return result_of_value(self._attempt.delivery, value, self._services.stream.max_result_bytes)
        except PermanentError as error:
            return self._result_of_error(error)

    def _result_of_error(self, error: BaseException) -> pb.AttemptResult:
        journal = self._attempt.journal_if_any
        return result_of_error(
            self._attempt.delivery,
            error,
            was_cancelled=self._attempt.is_cancelled,
            has_entries=journal is not None and journal.has_entries,
            final_errors=() if journal is None else journal.final_errors,
        )

    def _record_telemetry(self, result: pb.AttemptResult) -> None:
        record_duration = self._services.record_duration
        if self._span is None and record_duration is None:
            return
        outcome = outcome_of(result, self._attempt.is_cancelled)
        if self._span is not None:
            self._span.end(outcome, result.result)
        if record_duration is not None:
            record_duration(self._attempt.delivery.skill, outcome, time.monotonic() - self._started_at)
