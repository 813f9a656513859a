"""The two ways to wait for an entry: as a task on an event loop, and by blocking a thread.

The code of each kind of entry is written once, as a coroutine. With a `ThreadWaiter` that coroutine never yields, so
`run_blocking` can run it without a loop.
"""

import asyncio
import concurrent.futures
import contextlib
import heapq
import itertools
import math
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NamedTuple, Protocol, TypeVar

from .. import _proto as pb
from ..errors import ReachError
from .settling import HandlerLoop

T = TypeVar("T")

# An entry as it has ended, or else the error with which the hub refused to record it.
EntryOutcome = pb.JournalEntry | ReachError
# A future of the waiter's own kind.
Signal = Any

# These limit how long a handler may run between two outcomes, on a loop that is busy or does not show what is ready.
# A task takes one turn to start, so this many let tasks that are nested eight deep reach their first entries.
_TURNS_ALONE = 8
# An outcome takes up to three turns to pass through a `gather`, a `wait` or a task group, and cancel its rivals there.
_TURNS_AMONG_RIVALS = 3 * _TURNS_ALONE


class Waiter(Protocol):
    """Any thread may call `wake` and `give`. The rest is for the code that waits."""

    loop: asyncio.AbstractEventLoop | None
    is_replaying: bool
    """Replayed outcomes are still being given out."""

    def new_signal(self) -> Signal: ...

    def wait(self, signal: Signal) -> Awaitable[Any]: ...

    def wake(self, signal: Signal) -> None:
        """Ends the wait with `None`."""

    def give(self, signal: Signal, outcome: EntryOutcome) -> None:
        """Ends the wait with a new outcome, in its turn."""

    def replay(self, signal: Signal, outcome: pb.JournalEntry) -> None:
        """Ends the wait with a stored outcome, in its turn."""

    def wake_after_replay(self, signal: Signal) -> None:
        """Ends the wait once every replayed outcome that is awaited has been given out."""


class ThreadWaiter:
    """It keeps no order among threads, since nothing tells when a thread has run as far as it can."""

    loop: asyncio.AbstractEventLoop | None = None
    is_replaying = False

    def new_signal(self) -> Signal:
        return concurrent.futures.Future()

    async def wait(self, signal: Signal) -> Any:
        return signal.result()

    def wake(self, signal: Signal) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            signal.set_result(None)

    def give(self, signal: Signal, outcome: EntryOutcome) -> None:
        # The attempt may have been stopped just before, which has woken the thread already.
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            signal.set_result(outcome)

    def replay(self, signal: Signal, outcome: pb.JournalEntry) -> None:
        self.give(signal, outcome)

    def wake_after_replay(self, signal: Signal) -> None:
        self.wake(signal)


THREAD_WAITER = ThreadWaiter()


def run_blocking(entry_code: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that waits only through `THREAD_WAITER`."""
    try:
        entry_code.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a coroutine that waits by blocking never yields")


class _QueuedOutcome(NamedTuple):
    order: float
    arrival: int
    signal: Signal
    outcome: EntryOutcome
    is_replayed: bool


class LoopWaiter:
    """Gives one handler its outcomes on one loop: one at a time, lowest `order` first.

    Between two, the handler runs as far as it can. So a race has the same winner in every attempt.
    """

    def __init__(self, handler_loop: HandlerLoop, has_rivals: Callable[[], bool]) -> None:
        """`has_rivals` tells whether the handler has several entries open."""
        self._has_rivals = has_rivals
        self.loop: asyncio.AbstractEventLoop | None = handler_loop.loop
        self.is_replaying = False
        self._handler_loop = handler_loop
        self._is_settling = False
        self._outcomes: list[_QueuedOutcome] = []
        """A heap."""
        self._arrivals = itertools.count()
        self._replayed_outcomes = 0
        self._after_replay: list[Signal] = []

    def new_signal(self) -> Signal:
        return self._handler_loop.loop.create_future()

    def wait(self, signal: Signal) -> Awaitable[Any]:
        future: asyncio.Future[Any] = signal
        return future

    def wake(self, signal: Signal) -> None:
        self._handler_loop.callbacks.post_unless_closed(_resolve, signal, None)

    def give(self, signal: Signal, outcome: EntryOutcome) -> None:
        self._handler_loop.callbacks.post_unless_closed(self._on_outcome, signal, outcome)

    def replay(self, signal: Signal, outcome: pb.JournalEntry) -> None:
        self._enqueue(signal, outcome, is_replayed=True)
        self.is_replaying = True
        # Other tasks of the handler may be about to ask for entries that ended before this one.
        self._settle()

    def wake_after_replay(self, signal: Signal) -> None:
        self._after_replay.append(signal)
        self._settle()

    def _on_outcome(self, signal: Signal, outcome: EntryOutcome) -> None:
        if self._is_settling:
            self._enqueue(signal, outcome, is_replayed=False)
            return
        _resolve(signal, outcome)
        if self._has_rivals():
            self._settle()

    def _enqueue(self, signal: Signal, outcome: EntryOutcome, is_replayed: bool) -> None:
        # A refusal is not stored, and so it has no place in the order.
        order = math.inf if isinstance(outcome, ReachError) else outcome.order
        heapq.heappush(self._outcomes, _QueuedOutcome(order, next(self._arrivals), signal, outcome, is_replayed))
        self._replayed_outcomes += is_replayed

    def _settle(self) -> None:
        self._is_settling = True
        max_turns = _TURNS_AMONG_RIVALS if self._has_rivals() else _TURNS_ALONE
        self._handler_loop.call_once_settled(self._on_settled, max_turns)

    def _on_settled(self) -> None:
        self._is_settling = False
        if self._replayed_outcomes == 0:
            self._end_replay()
        if self._outcomes:
            first = heapq.heappop(self._outcomes)
            self._replayed_outcomes -= first.is_replayed
            _resolve(first.signal, first.outcome)
            self._settle()

    def _end_replay(self) -> None:
        self.is_replaying = False
        for signal in self._after_replay:
            _resolve(signal, None)
        self._after_replay.clear()


def _resolve(signal: "asyncio.Future[Any]", value: Any) -> None:
    # Its task may have been cancelled, or woken by the end of the attempt.
    if not signal.done():
        signal.set_result(value)
