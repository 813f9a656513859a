"""The `grpc` transport. It picks the connection and the stream for each request."""

import asyncio
from collections.abc import AsyncGenerator
from typing import cast

from .. import _proto as pb
from .base import MAX_BATCH_BYTES, SILENCE_TIMEOUT_S, ConnectionLostError, ConnectStream, Req, Res, read_outcome
from .call_batch import CallBatch
from .connections import Connections
from .endpoint import Endpoint
from .http2 import Connection, Stream
from .run_batch import RunBatch, RunRateDetector

# How much the hub may send on a stream before it has to wait. Answers are read at once, so theirs can be large.
_ANSWER_WINDOW_BYTES = 16 << 20
# The events of a call are read when the user's code asks for them, so this bounds what a slow reader holds.
_EVENT_WINDOW_BYTES = 512 << 10


class GrpcTransport:
    """A `Transport` over gRPC."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._connections = Connections(endpoint, _ANSWER_WINDOW_BYTES)
        # The window of new streams is a setting of their connection, so these streams need connections of their own.
        self._event_connections = Connections(endpoint, _EVENT_WINDOW_BYTES)
        self._tokens = endpoint.tokens
        self._call_batches: list[CallBatch] = []
        """The last one may accept calls. The earlier ones have older tokens, and only wait for their outcomes."""
        self._run_rate = RunRateDetector()
        self._run_batches: list[RunBatch] = []
        """The last one may accept requests. The earlier ones only wait for their answers."""

    @property
    def has_had_answer(self) -> bool:
        return self._connections.have_had_answer or self._event_connections.have_had_answer

    async def unary(self, rpc: "pb.Rpc[Req, Res]", request: Req, silence_timeout_s: float | None) -> Res:
        connection = await self._connections.get()
        if self._run_rate.should_batch(request):
            run = await self._get_run_batch(connection).send(request)
            if run is not None:
                return cast(Res, run)
            # The connection may have filled up or closed during that wait.
            connection = await self._connections.get()

        stream = Stream(connection, rpc, silence_timeout_s)
        try:
            stream.send(request, last=True)
            response = await stream.receive()
            if response is None:
                raise ConnectionLostError("the stream ended with no answer")
            # The RPC's status follows the response, and may still be an error.
            await stream.receive()
            return response
        finally:
            stream.end()

    async def call(self, request: pb.CallRequest) -> pb.CallResponse:
        request_bytes = request.ByteSize()
        if request_bytes > MAX_BATCH_BYTES:
            # A large call gets its own stream. In the shared one it would hold up the calls behind it, or end their
            # stream if it is more than the hub reads.
            request.skip_chunks = True
            return await read_outcome(_answers(self._connections, pb.STREAM_CALL, request))
        batch = self._usable_call_batch()
        if batch is None:
            connection = await self._connections.get()
            # Another call may have opened a new batch during that wait.
            batch = self._usable_call_batch() or self._open_call_batch(connection)
        return await batch.call(request, request_bytes)

    def stream(self, rpc: "pb.Rpc[Req, Res]", request: Req) -> AsyncGenerator[Res, None]:
        return _answers(self._event_connections, rpc, request)

    async def open_connect_stream(self) -> ConnectStream:
        connection = await self._connections.get()
        # The agent's own heartbeats detect a silent connection.
        return Stream(connection, pb.CONNECT, silence_timeout_s=None)

    async def close(self) -> None:
        self._connections.close()
        self._event_connections.close()
        readers = [batch.reader for batch in self._run_batches]
        readers += [batch.reader for batch in self._call_batches]
        if readers:
            await asyncio.wait(readers)

    def _usable_call_batch(self) -> CallBatch | None:
        if self._call_batches and self._call_batches[-1].accepts_calls(self._tokens.current()):
            return self._call_batches[-1]
        return None

    def _open_call_batch(self, connection: Connection) -> CallBatch:
        self._call_batches = [batch for batch in self._call_batches if not batch.reader.done()]
        for batch in self._call_batches:
            batch.retire()
        new_batch = CallBatch(Stream(connection, pb.CALL_BATCH, SILENCE_TIMEOUT_S))
        self._call_batches.append(new_batch)
        return new_batch

    def _get_run_batch(self, connection: Connection) -> RunBatch:
        if self._run_batches and self._run_batches[-1].accepts_requests(self._tokens.current()):
            return self._run_batches[-1]
        self._run_batches = [batch for batch in self._run_batches if not batch.reader.done()]
        new_batch = RunBatch(Stream(connection, pb.RUN_BATCH, SILENCE_TIMEOUT_S))
        self._run_batches.append(new_batch)
        return new_batch


async def _answers(connections: Connections, rpc: "pb.Rpc[Req, Res]", request: Req) -> AsyncGenerator[Res, None]:
    stream = Stream(await connections.get(), rpc, SILENCE_TIMEOUT_S)
    try:
        stream.send(request, last=True)
        while (answer := await stream.receive()) is not None:
            yield answer
    finally:
        stream.end()
