"""Lets attempts send their output and their reports in turns, so that one that floods cannot silence another."""

import asyncio
from collections.abc import Callable

from ._agent_stream import AgentStream
from ._transport.base import MAX_BATCH_BYTES

# How soon those that wait get their next turn, if the stream has room by then.
_RETRY_INTERVAL_S = 0.005

# It sends one batch, and returns whether it needs another turn.
SendBatch = Callable[[], bool]


class SendTurns:
    """It runs on the SDK's loop."""

    def __init__(self, stream: AgentStream) -> None:
        self._stream = stream
        self._waiting: dict[SendBatch, None] = {}
        """Its keys are in the order of their turns."""
        self._retry_is_scheduled = False

    def request(self, send_batch: SendBatch) -> None:
        """The first turn is at once, if the stream has room."""
        if send_batch in self._waiting:
            return
        if not self._has_room() or send_batch():
            self._wait(send_batch)

    def _has_room(self) -> bool:
        return self._stream.unsent_bytes <= MAX_BATCH_BYTES

    def _wait(self, send_batch: SendBatch) -> None:
        self._waiting[send_batch] = None
        self._schedule_retry()

    def _schedule_retry(self) -> None:
        if not self._retry_is_scheduled:
            self._retry_is_scheduled = True
            asyncio.get_running_loop().call_later(_RETRY_INTERVAL_S, self._give_turns)

    def _give_turns(self) -> None:
        self._retry_is_scheduled = False
        for send_batch in list(self._waiting):
            if not self._has_room():
                self._schedule_retry()
                return
            del self._waiting[send_batch]
            if send_batch():
                # This puts it behind the others.
                self._wait(send_batch)
