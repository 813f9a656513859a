"""Sends `CreateRun` and `GetRun` requests over one gRPC stream, while a client creates runs in quick succession."""

import asyncio
import itertools
import math
import time

from google.protobuf.message import Message

from .. import _proto as pb
from .. import _tracing
from ..errors import ReachError
from .base import ConnectionLostError, error_from_message
from .http2 import Stream
from .outbox import Outbox

# Batching begins when a run is created within this time of the last one, and ends when this time passes without one.
_MAX_GAP_BETWEEN_RUNS_S = 1
# A stream takes new requests for this long. The next stream may reach another scheduler, which spreads the load.
_STREAM_LIFETIME_S = 10
_MAX_BATCHED_GRAPH_BYTES = 16 << 10


class RunRateDetector:
    """Watches how quickly a client creates runs, to decide which of its requests go in a batch."""

    def __init__(self) -> None:
        self._last_run_created_at = -math.inf
        self._is_batching = False

    def should_batch(self, request: Message) -> bool:
        """Call it once for each request, since it also notes when a run is created."""
        if not isinstance(request, pb.CreateRunRequest | pb.GetRunRequest):
            return False
        now = time.monotonic()
        follows_a_run = now - self._last_run_created_at < _MAX_GAP_BETWEEN_RUNS_S
        if isinstance(request, pb.CreateRunRequest):
            self._last_run_created_at = now
            self._is_batching = follows_a_run and request.ByteSize() <= _MAX_BATCHED_GRAPH_BYTES
        if not (follows_a_run and self._is_batching):
            return False
        # A request that is made inside a span needs a `traceparent` header, and so an RPC of its own.
        return _tracing.current_ids() is None


class RunBatch:
    """One `RunBatch` stream, and the requests that wait for their answers on it."""

    def __init__(self, stream: Stream[pb.RunBatchResponse]) -> None:
        self._is_open = True
        self._stream = stream
        self._loop = asyncio.get_running_loop()
        self._request_ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[pb.RunAnswer]] = {}
        self._outbox = Outbox(pb.RunBatchRequest, stream.send)
        self._lifetime_timer = self._loop.call_later(_STREAM_LIFETIME_S, self._stop_accepting)
        self.reader = asyncio.create_task(self._read_answers())

    def accepts_requests(self, token: str) -> bool:
        return self._is_open and self._stream.token == token

    async def send(self, request: Message) -> pb.Run | None:
        """Returns the run, or `None` if the hub wants this request sent again as an RPC of its own."""
        request_id = next(self._request_ids)
        future: asyncio.Future[pb.RunAnswer] = self._loop.create_future()
        self._pending[request_id] = future
        questions = self._outbox.next_frame(request.ByteSize()).questions
        if isinstance(request, pb.CreateRunRequest):
            questions.add(id=request_id, create=request)
        else:
            questions.add(id=request_id, get=request)

        answer = await future
        if answer.HasField("error"):
            raise error_from_message(answer.error)
        return answer.run if answer.HasField("run") else None

    def _stop_accepting(self) -> None:
        """Closes the sending half. The hub still answers what it has, and then ends the stream."""
        self._is_open = False
        self._outbox.flush()
        self._stream.send(pb.RunBatchRequest(), last=True)

    async def _read_answers(self) -> None:
        end_error: ReachError = ConnectionLostError("the stream of runs ended")
        try:
            while (frame := await self._stream.receive()) is not None:
                for answer in frame.answers:
                    self._resolve(answer)
        except ReachError as error:
            end_error = error
        finally:
            self._end(end_error)

    def _resolve(self, answer: pb.RunAnswer) -> None:
        future = self._pending.pop(answer.id)
        # The caller may have been cancelled while the answer was on its way.
        if not future.done():
            future.set_result(answer)

    def _end(self, error: ReachError) -> None:
        """Frees the stream, and fails the requests that still wait on it."""
        self._is_open = False
        self._lifetime_timer.cancel()
        self._stream.end()
        for future in self._pending.values():
            if not future.done():
                future.set_exception(error)
