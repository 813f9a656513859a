"""Finds the moment at which a handler has run as far as it can."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable

from .._callback_queue import CallbackQueue

# An outcome takes two or three turns of the loop to pass through each `gather`, `wait` or task group. So this many
# turns are enough for those to be nested about eight deep.
_MAX_SETTLING_TURNS = 24


class HandlerLoop:
    """An event loop on which handlers await entries. Its handlers share one, and so they share its wake-ups."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.callbacks = CallbackQueue(loop)
        self._turn = 0
        self._is_ticking = False
        self._due_turns: OrderedDict[Callable[[], None], int] = OrderedDict()
        # asyncio's own loop shows what is ready to run, so the wait can end as soon as nothing is. uvloop does not.
        self._ready_handles = getattr(loop, "_ready", None)

    def call_once_settled(self, callback: Callable[[], None]) -> None:
        """Calls back after what is now ready to run, and all that follows from it. Asking again restarts the wait."""
        self._due_turns[callback] = self._turn + _MAX_SETTLING_TURNS
        self._due_turns.move_to_end(callback)
        if not self._is_ticking:
            self._is_ticking = True
            self.loop.call_soon(self._tick)

    def _tick(self) -> None:
        is_idle = self._ready_handles is not None and not self._ready_handles
        self._turn += _MAX_SETTLING_TURNS if is_idle else 1
        due_turns = self._due_turns
        while due_turns and next(iter(due_turns.values())) <= self._turn:
            callback, _ = due_turns.popitem(last=False)
            callback()
        self._is_ticking = bool(due_turns)
        if self._is_ticking:
            self.loop.call_soon(self._tick)
