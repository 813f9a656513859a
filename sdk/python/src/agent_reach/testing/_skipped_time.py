"""Lets time pass for a handler under test, whenever it has nothing else to wait for."""

import time
from collections.abc import Callable
from typing import NamedTuple

from .._journal.awaiting import Awaits

# If it is not clear that a handler only waits, it gets this long to show otherwise before its next timer ends.
_PATIENCE_S = 0.1
# It gets this long before it is found to wait for ever.
_PATIENCE_WITHOUT_TIMER_S = 2


class _Timer(NamedTuple):
    due_ms: int
    on_due: Callable[[], None]


class SkippedTime:
    """A clock that jumps from timer to timer. So a step that races a sleep wins, and the shorter of two sleeps does."""

    def __init__(self) -> None:
        self._now_ms = 0
        self._timers: dict[str, _Timer] = {}
        self._idle_since: float | None = None

    def set_timer(self, entry_id: str, delay_ms: int, on_due: Callable[[], None]) -> None:
        self._timers[entry_id] = _Timer(self._now_ms + delay_ms, on_due)

    def cancel_timer(self, entry_id: str) -> None:
        self._timers.pop(entry_id, None)

    def note_work(self) -> None:
        self._idle_since = None

    def skip(self, awaits: Awaits) -> bool:
        """Call it while the handler's entries only wait. Returns false if they would do so for ever."""
        if self._idle_since is None:
            self._idle_since = time.monotonic()
        idle_s = time.monotonic() - self._idle_since
        if not self._timers:
            return awaits is Awaits.OTHER_WORK or (awaits is Awaits.UNKNOWN and idle_s < _PATIENCE_WITHOUT_TIMER_S)
        if awaits is Awaits.ENTRIES or idle_s >= _PATIENCE_S:
            entry_id = min(self._timers, key=lambda entry_id: self._timers[entry_id].due_ms)
            timer = self._timers.pop(entry_id)
            self._now_ms = timer.due_ms
            self.note_work()
            timer.on_due()
        return True
