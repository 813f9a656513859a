"""What a handler knows of its attempt, and what it can do in it."""

import math
from collections.abc import Callable, Coroutine, Mapping
from datetime import timedelta
from typing import Any, NoReturn, Protocol, TypeVar, overload

from typing_extensions import Unpack

from . import _json
from . import _proto as pb
from ._amounts import Amount, Amounts
from ._call_options import CallOptions, build_envelope
from ._journal import ids
from ._journal.entry import Kind
from ._journal.journal import Journal
from ._journal.step_result import result_type_of
from ._journal.steps import run_step
from ._journal.waiters import THREAD_WAITER, Waiter, run_blocking
from ._journal.waits import run_call, run_wait
from ._messages.reader import read_message
from ._output.items import OutputItem, chunk_text, usage_text
from ._timing import check_duration_ms, sleep_ms
from .errors import InvalidArgumentError
from .models import Request

T = TypeVar("T")
# What the async methods return. They count their entry when they are called, and do it when this is awaited.
Pending = Coroutine[Any, Any, T]


class AttemptHandle(Protocol):
    """What a context needs from its attempt. This is internal to the SDK."""

    delivery: pb.Attempt
    is_cancelled: bool
    journal_if_any: Journal | None

    def report_progress(self, report: pb.AttemptProgress) -> None:
        """Any thread may call this."""

    def add_output(self, item: OutputItem) -> None:
        """Any thread may call this."""

    def journal(self) -> Journal:
        """Returns the journal, which is made at first use. Any thread may call this."""


class Context:
    """A handler's second argument. All of it is safe to use from any thread."""

    def __init__(self, attempt: AttemptHandle, call_defaults: pb.CallRequest) -> None:
        self._attempt = attempt
        self._delivery = attempt.delivery
        self._call_defaults = call_defaults

    @property
    def idempotency_key(self) -> str:
        """The call's key, or inside a step that step's own. Pass it to whatever the handler changes.

        It is the same in every attempt.
        """
        journal = self._attempt.journal_if_any
        step = None if journal is None else journal.enclosing_step()
        if step is None:
            return self._delivery.idempotency_key
        return ids.step_key(self._delivery, step.id)

    @property
    def attempt(self) -> int:
        """The attempt's number, from 1."""
        return self._delivery.attempt

    @property
    def cancelled(self) -> bool:
        """True once nobody wants the result. Half a second later, an async handler's task is cancelled too."""
        return self._attempt.is_cancelled

    @property
    def trace_id(self) -> str:
        """The call's trace: 32 hex digits."""
        return self._delivery.trace_id

    @property
    def span_id(self) -> str:
        """The call's span: 16 hex digits."""
        return self._delivery.span_id

    @property
    def skill(self) -> str:
        """The skill that got the call."""
        return self._delivery.skill

    @property
    def intent(self) -> str:
        """What the caller asked for."""
        return self._delivery.intent

    @property
    def from_agent(self) -> str:
        """The caller's name; `run:ID` for a node of a graph."""
        return str(getattr(self._delivery, "from"))

    def progress(self, note: str = "", data: Any = None) -> None:
        """Reports that work goes on, which restarts the call's `timeout_ms`. `data` is partial output."""
        report = pb.AttemptProgress(note=_json.utf8(str(note)), data=_json.to_field(data, "the report's data"))
        self._attempt.report_progress(report)

    def emit(self, data: Any) -> None:
        """Adds a chunk to the call's stream, which is stored. It never waits, and counts as progress.

        It raises `PermanentError` for what JSON cannot hold, and past 1 MiB a chunk, or 1,000,000 chunks or 256 MiB.
        """
        self._add_output(chunk_text(data), is_chunk=True)

    def usage(self, amounts: Amounts | None = None, /, **named_amounts: Amount) -> None:
        """Adds to the call's sums, as in `usage(usd=0.02, input_tokens=900)`. It never waits.

        It raises `PermanentError` unless each amount is a finite number from 0 and below 10**18.
        """
        self._add_output(usage_text(amounts, named_amounts), is_chunk=False)

    @overload
    def step(self, name: str, fn: Callable[[], Any], *, returns: type[T]) -> Pending[T]: ...
    @overload
    def step(self, name: str, fn: Callable[[], Any], *, returns: Any = None) -> Pending[Any]: ...
    def step(self, name: str, fn: Callable[[], Any], *, returns: Any = None) -> Pending[Any]:
        """Runs `fn()`, plain or async, and stores its result. If this call runs again, `fn` does not.

        Both times, the result is what comes back from JSON, as the type `returns` if that is given. An exception
        becomes a `StepError`, unless it is a `PermanentError`.
        """
        try:
            return self._step(name, fn, returns, waiter=None)
        except InvalidArgumentError as error:
            return _raise(error)

    def sleep(self, duration: float | timedelta) -> Pending[None]:
        """Waits for this many seconds, counted from when the call first got here."""
        try:
            return self._sleep(duration, waiter=None)
        except InvalidArgumentError as error:
            return _raise(error)

    def ask(
        self,
        type: str,
        to: str,
        payload: Any = None,
        *,
        answer_schema: Mapping[str, Any] | None = None,
        expires_in_ms: int | None = None,
    ) -> Pending[Request]:
        """Makes a request, and returns it once it has ended in any way. So check its `approved`."""
        try:
            return self._ask(type, to, payload, answer_schema, expires_in_ms, waiter=None)
        except InvalidArgumentError as error:
            return _raise(error)

    def receive(self, timeout_ms: int | None = None) -> Pending[Any]:
        """The data of the next message to this call, or `None` after `timeout_ms`. With 0 it only looks."""
        try:
            return self._receive(timeout_ms, waiter=None)
        except InvalidArgumentError as error:
            return _raise(error)

    def call(self, intent: str, payload: Any = None, **options: Unpack[CallOptions]) -> Pending[Any]:
        """Makes a nested call. It joins this trace, spends a hop, and borrows this handler's slot while it waits.

        If this call runs again, a nested call that had succeeded gives its result again without running.
        """
        try:
            return self._call(intent, payload, options, waiter=None)
        except InvalidArgumentError as error:
            return _raise(error)

    @overload
    def step_sync(self, name: str, fn: Callable[[], Any], *, returns: type[T]) -> T: ...
    @overload
    def step_sync(self, name: str, fn: Callable[[], Any], *, returns: Any = None) -> Any: ...
    def step_sync(self, name: str, fn: Callable[[], Any], *, returns: Any = None) -> Any:
        """Like `step`, for a handler that is not async."""
        return run_blocking(self._step(name, fn, returns, THREAD_WAITER))

    def sleep_sync(self, duration: float | timedelta) -> None:
        """Like `sleep`, for a handler that is not async."""
        run_blocking(self._sleep(duration, THREAD_WAITER))

    def ask_sync(
        self,
        type: str,
        to: str,
        payload: Any = None,
        *,
        answer_schema: Mapping[str, Any] | None = None,
        expires_in_ms: int | None = None,
    ) -> Request:
        """Like `ask`, for a handler that is not async."""
        return run_blocking(self._ask(type, to, payload, answer_schema, expires_in_ms, THREAD_WAITER))

    def receive_sync(self, timeout_ms: int | None = None) -> Any:
        """Like `receive`, for a handler that is not async."""
        return run_blocking(self._receive(timeout_ms, THREAD_WAITER))

    def call_sync(self, intent: str, payload: Any = None, **options: Unpack[CallOptions]) -> Any:
        """Like `call`, for a handler that is not async."""
        return run_blocking(self._call(intent, payload, options, THREAD_WAITER))

    def _add_output(self, text: bytes, *, is_chunk: bool) -> None:
        journal = self._attempt.journal_if_any
        # The `finally` blocks of an unloaded handler may run before its attempt hears of the unloading.
        if journal is not None and journal.is_unloaded:
            return
        step = None if journal is None else journal.enclosing_step()
        step_id = "" if step is None else step.id
        self._attempt.add_output(OutputItem(step_id, is_chunk, text))

    # Each of these checks its arguments and counts its entry at once, so that an entry's id never depends on the order
    # in which tasks are run. With no `waiter`, the entry waits on the loop that awaits it.

    def _step(self, name: str, function: Callable[[], Any], returns: Any, waiter: Waiter | None) -> Pending[Any]:
        journal = self._attempt.journal_if_any or self._attempt.journal()
        try:
            _check_step(name, function)
            stem = ids.step_stem(name)
            result_type = None if returns is None else result_type_of(returns)
        except InvalidArgumentError as misuse:
            # Another attempt would run the same code.
            journal.final_errors.add(misuse)
            raise
        step = journal.current_scope().new_entry("step", stem, name)
        return run_step(journal, step, function, result_type, waiter)

    def _sleep(self, duration: float | timedelta, waiter: Waiter | None) -> Pending[None]:
        return self._wait("sleep", ids.SLEEP_STEM, pb.EntryRequest(sleep_ms=sleep_ms(duration)), waiter)

    def _ask(
        self,
        type: str,
        to: str,
        payload: Any,
        answer_schema: Mapping[str, Any] | None,
        expires_in_ms: int | None,
        waiter: Waiter | None,
    ) -> Pending[Request]:
        ask = read_message(
            pb.CreateRequestRequest,
            "the request",
            type=type,
            to=to,
            payload=payload,
            answer_schema=answer_schema,
            expires_in_ms=expires_in_ms,
        )
        return self._wait("ask", ids.ask_stem(ask), pb.EntryRequest(ask=ask), waiter)

    def _receive(self, timeout_ms: int | None, waiter: Waiter | None) -> Pending[Any]:
        receive = pb.Receive()
        if timeout_ms is not None:
            check_duration_ms(timeout_ms, "the `timeout_ms` of a receive")
            receive.timeout_ms = math.ceil(timeout_ms)
        return self._wait("receive", ids.RECEIVE_STEM, pb.EntryRequest(receive=receive), waiter)

    def _wait(self, kind: Kind, stem: str, request: pb.EntryRequest, waiter: Waiter | None) -> Pending[Any]:
        journal = self._attempt.journal()
        entry = journal.current_scope().new_entry(kind, stem)
        return run_wait(journal, entry, request, waiter)

    def _call(self, intent: str, payload: Any, options: Mapping[str, Any], waiter: Waiter | None) -> Pending[Any]:
        call = build_envelope(intent, payload, options, self._call_defaults)
        journal = self._attempt.journal()
        entry = journal.current_scope().new_entry("call", ids.call_stem(call), id_suffix=ids.call_suffix(call))
        return run_call(journal, entry, pb.EntryRequest(call=call), self._delivery, waiter)


def _check_step(name: object, function: object) -> None:
    if not isinstance(name, str):
        raise InvalidArgumentError(f"a step's name must be a string, not a value of type {type(name).__name__}")
    if not callable(function):
        raise InvalidArgumentError(
            f"the step `{name}` needs a function, not a value of type {type(function).__name__}; "
            "write `lambda: work()` for `work()`"
        )


async def _raise(error: Exception) -> NoReturn:
    """An async method raises when it is awaited, so that `gather` can collect a bad argument like any other error."""
    raise error
