"""Sends many calls over one gRPC stream, so that calls that are made together share a frame."""

import asyncio
import itertools

from .. import _proto as pb
from ..errors import ReachError
from .base import ConnectionLostError, error_from_message, is_outcome
from .http2 import Stream
from .outbox import Outbox

# Proxies close a stream that is quiet in either direction.
_KEEPALIVE_INTERVAL_S = 10
# With this many sent at once, the hub and the agents work on them while the client is still making the rest.
_MAX_CALLS_IN_FRAME = 24


class CallBatch:
    """One `CallBatch` stream, and the calls that wait for their outcomes on it."""

    def __init__(self, stream: Stream[pb.CallBatchResponse]) -> None:
        self._stream = stream
        self._loop = asyncio.get_running_loop()
        self._call_ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[pb.CallEvent]] = {}
        self._is_retired = False
        self._outbox = Outbox(pb.CallBatchRequest, stream.send)
        self._keepalive_timer = self._loop.call_later(_KEEPALIVE_INTERVAL_S, self._send_keepalive)
        self.reader = asyncio.create_task(self._read_outcomes())

    def accepts_calls(self, token: str) -> bool:
        """A call must not be made under a token that the caller no longer has."""
        return not self._stream.has_ended and not self._is_retired and self._stream.token == token

    def retire(self) -> None:
        """Has the stream end once its calls have their outcomes."""
        self._is_retired = True
        self._end_if_done()

    async def call(self, request: pb.CallRequest, request_bytes: int) -> pb.CallResponse:
        call_id = next(self._call_ids)
        outcome: asyncio.Future[pb.CallEvent] = self._loop.create_future()
        self._pending[call_id] = outcome
        calls = self._outbox.next_frame(request_bytes).calls
        calls.add(id=call_id, call=request)
        if len(calls) >= _MAX_CALLS_IN_FRAME:
            self._outbox.flush()
        try:
            event = await outcome
        except asyncio.CancelledError:
            self._hang_up(call_id)
            raise
        if event.HasField("error"):
            raise error_from_message(event.error)
        return event.response

    def _hang_up(self, call_id: int) -> None:
        """Tells the hub that nobody waits for this call, unless its outcome has already arrived."""
        if call_id in self._pending:
            del self._pending[call_id]
            self._outbox.next_frame().hang_ups.append(call_id)
            self._end_if_done()

    def _end_if_done(self) -> None:
        if self._is_retired and not self._pending:
            self._stream.end()

    def _send_keepalive(self) -> None:
        self._outbox.send_keepalive()
        self._keepalive_timer = self._loop.call_later(_KEEPALIVE_INTERVAL_S, self._send_keepalive)

    async def _read_outcomes(self) -> None:
        end_error: ReachError = ConnectionLostError("the stream of calls ended")
        try:
            while (frame := await self._stream.receive()) is not None:
                for event in frame.events:
                    if is_outcome(event):
                        self._resolve(event)
                self._end_if_done()
        except ReachError as error:
            end_error = error
        finally:
            self._end(end_error)

    def _resolve(self, event: pb.CallEvent) -> None:
        outcome = self._pending.pop(event.id, None)
        # The caller may have been cancelled while the event was on its way.
        if outcome is not None and not outcome.done():
            outcome.set_result(event)

    def _end(self, error: ReachError) -> None:
        """Frees the stream, and fails the calls that still wait on it."""
        self._keepalive_timer.cancel()
        self._stream.end()
        for outcome in self._pending.values():
            if not outcome.done():
                outcome.set_exception(error)
