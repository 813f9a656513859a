"""Gathers the output of all attempts into few frames."""

from collections import deque
from collections.abc import Callable

from .._callback_queue import CallbackQueue

# Waking the SDK's loop and writing a frame cost far more than a chunk does, so they happen at most this often.
_INTERVAL_S = 0.005


class OutputBatcher:
    """Output that follows a quiet time is sent at once. While more keeps coming, it is collected on a timer."""

    def __init__(self, sdk_loop_queue: CallbackQueue) -> None:
        self._sdk_loop_queue = sdk_loop_queue
        self._scheduled: deque[Callable[[], None]] = deque()
        self._is_ticking = False

    def schedule(self, send: Callable[[], None]) -> None:
        """Calls `send` on the SDK's loop, with the next batch. Any thread may call this."""
        self._scheduled.append(send)
        if not self._is_ticking:
            self._start_ticking()

    def _start_ticking(self) -> None:
        self._is_ticking = True
        self._sdk_loop_queue.post(self._tick)

    def _tick(self) -> None:
        if not self._scheduled:
            self._stop_ticking()
            return
        # Only what is here now is sent, so that a busy thread cannot keep the loop from its other work.
        for _ in range(len(self._scheduled)):
            send = self._scheduled.popleft()
            send()
        self._sdk_loop_queue.loop.call_later(_INTERVAL_S, self._tick)

    def _stop_ticking(self) -> None:
        self._is_ticking = False
        # A thread may have scheduled something just before the flag was cleared, and so counts on a tick.
        if self._scheduled and not self._is_ticking:
            self._start_ticking()
