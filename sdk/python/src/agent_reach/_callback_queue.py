"""Passes work from any thread to an event loop."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any


class CallbackQueue:
    """Like `loop.call_soon_threadsafe`, but callbacks that are posted together wake the loop only once."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._callbacks: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._is_scheduled = False

    def post(self, callback: Callable[..., object], *args: Any) -> None:
        """Callbacks run in the order in which they were posted."""
        self._callbacks.append((callback, args))
        if not self._is_scheduled:
            self._is_scheduled = True
            self.loop.call_soon_threadsafe(self._run_callbacks)

    def post_unless_closed(self, callback: Callable[..., object], *args: Any) -> None:
        """Like `post`, for a loop of the user's, which may have been closed."""
        try:
            self.post(callback, *args)
        except RuntimeError:
            self._callbacks.clear()

    def _run_callbacks(self) -> None:
        # The flag is cleared first. So a callback that is posted from here on is either counted below, or schedules
        # another run.
        self._is_scheduled = False
        # Only the callbacks that are here now are run, so that a busy thread cannot keep the loop from its other work.
        for _ in range(len(self._callbacks)):
            callback, args = self._callbacks.popleft()
            callback(*args)
