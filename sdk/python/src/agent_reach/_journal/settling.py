"""Finds the moment at which a handler has run as far as it can."""

import asyncio
from collections.abc import Callable

from .._callback_queue import CallbackQueue


class HandlerLoop:
    """An event loop on which handlers await entries. Its handlers share one, and so they share its wake-ups."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.callbacks = CallbackQueue(loop)
        self._turn = 0
        self._is_ticking = False
        self._due_turns: dict[Callable[[], None], int] = {}
        self._next_due_turn = 0
        """No callback is due before this turn."""
        # asyncio's own loop shows what is ready to run, so a wait can end as soon as nothing is. uvloop does not.
        self._ready_handles = getattr(loop, "_ready", None)

    def call_once_settled(self, callback: Callable[[], None], max_turns: int) -> None:
        """Calls back once the loop is idle, or else after `max_turns`. Asking again never makes it sooner."""
        due_turn = max(self._turn + max_turns, self._due_turns.get(callback, 0))
        self._due_turns[callback] = due_turn
        if self._is_ticking:
            self._next_due_turn = min(self._next_due_turn, due_turn)
            return
        self._next_due_turn = due_turn
        self._is_ticking = True
        self.loop.call_soon(self._tick)

    def _tick(self) -> None:
        self._turn += 1
        is_idle = self._ready_handles is not None and not self._ready_handles
        if is_idle or self._turn >= self._next_due_turn:
            due = [callback for callback, turn in self._due_turns.items() if is_idle or turn <= self._turn]
            for callback in due:
                del self._due_turns[callback]
                callback()
            if not self._due_turns:
                self._is_ticking = False
                return
            self._next_due_turn = min(self._due_turns.values())
        self.loop.call_soon(self._tick)
