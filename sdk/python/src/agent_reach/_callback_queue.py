"""Passes work from any thread to an event loop."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any


class CallbackQueue:
    """Like `loop.call_soon_threadsafe`, but callbacks that are posted together wake the loop only once."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.after_batch: list[Callable[[], None]] = []
        """These run each time that the posted callbacks have."""
        self._waking_loop: asyncio.AbstractEventLoop | None = None
        """The loop that has put off a wake-up until its next turn."""
        self._callbacks: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._is_scheduled = False

    def post(self, callback: Callable[..., object], *args: Any) -> None:
        """Callbacks run in the order in which they were posted."""
        self._callbacks.append((callback, args))
        if not self._is_scheduled:
            self._wake()

    def post_after_turn(self, own_loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
        """Like `post`, but the wake-up waits until the caller's own loop has run all that is ready.

        A thread that is woken sooner only takes the interpreter's lock from that loop, and then finds a small batch.
        """
        self._callbacks.append((callback, args))
        if self._waking_loop is not own_loop:
            self._waking_loop = own_loop
            own_loop.call_soon(self._wake_as_put_off)

    def post_unless_closed(self, callback: Callable[..., object], *args: Any) -> None:
        """Like `post`, for a loop of the user's, which may have been closed."""
        self._callbacks.append((callback, args))
        if self._is_scheduled:
            return
        try:
            self._wake()
        except RuntimeError:
            self._callbacks.clear()

    def _wake_as_put_off(self) -> None:
        self._waking_loop = None
        if not self._is_scheduled:
            self._wake()

    def _wake(self) -> None:
        self._is_scheduled = True
        self.loop.call_soon_threadsafe(self._run_callbacks)

    def _run_callbacks(self) -> None:
        # The flag is cleared first. So a callback that is posted from here on is either counted below, or schedules
        # another run.
        self._is_scheduled = False
        # Only the callbacks that are here now are run, so that a busy thread cannot keep the loop from its other work.
        for _ in range(len(self._callbacks)):
            callback, args = self._callbacks.popleft()
            callback(*args)
        for finish in self.after_batch:
            finish()
