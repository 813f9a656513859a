"""gRPC's streams on an HTTP/2 connection of the running event loop.

This is built on `h2`, because neither gRPC library fits. The C core of `grpcio` does not survive a fork, and passes
every message through a thread of its own. `grpclib` drops the messages that arrive just before a stream is reset, and
an agent's `stop` is such a message.
"""

import asyncio
import ssl
import struct
from collections import deque
from typing import Any, Generic, cast

from google.protobuf.message import Message
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes

from .. import _proto as pb
from .. import _tracing
from ..errors import ReachError
from .base import CONNECT_TIMEOUT_S, ConnectionLostError, NoAnswerError, Res
from .endpoint import Endpoint
from .grpc_status import error_from_headers

# gRPC puts this before each message: a byte that says whether it is compressed, and its length.
_MESSAGE_PREFIX = struct.Struct(">BI")
_NOT_COMPRESSED = 0
# With this header, the one message of an answer is an error that is too long for the trailers.
_ERROR_IN_BODY = "reach-error-in-body"

# Only the windows of streams hold the server back. This one is so large that streams which nobody reads cannot use it
# up, and stall the others.
_CONNECTION_WINDOW_BYTES = 1 << 30
# An older hub puts a long error in headers of up to 1 MiB, and h2 accepts a block of headers in 64 frames at most.
_MAX_HEADER_LIST_BYTES = 2 << 20
_MAX_FRAME_BYTES = 1 << 16
# h2 looks through all of a connection's streams to open one, so further streams go on another connection.
_MAX_STREAMS = 500


class Connection(asyncio.Protocol):
    """One connection. It feeds h2 with what arrives on the socket, and passes h2's events on to the streams."""

    def __init__(self, endpoint: Endpoint, stream_window_bytes: int) -> None:
        self.endpoint = endpoint
        self.stream_window_bytes = stream_window_bytes
        self.is_closed = False
        self.has_had_answer = False
        self.streams: dict[int, Stream[Any]] = {}
        self.h2 = H2Connection(H2Configuration(header_encoding="latin-1", validate_outbound_headers=False))

    @classmethod
    async def open(cls, endpoint: Endpoint, stream_window_bytes: int) -> "Connection":
        tls = None
        if endpoint.uses_tls:
            tls = ssl.create_default_context()
            tls.set_alpn_protocols(["h2"])
        host = cast(str, endpoint.url.hostname)
        loop = asyncio.get_running_loop()
        connecting = loop.create_connection(lambda: cls(endpoint, stream_window_bytes), host, endpoint.port, ssl=tls)
        try:
            _, connection = await asyncio.wait_for(connecting, CONNECT_TIMEOUT_S)
        except (OSError, asyncio.TimeoutError) as error:
            raise NoAnswerError(str(error) or f"no connection within {CONNECT_TIMEOUT_S} s") from error
        return connection

    @property
    def has_room(self) -> bool:
        """Whether another stream can be opened."""
        has_unused_ids = self.h2.highest_outbound_stream_id < self.h2.HIGHEST_ALLOWED_STREAM_ID
        max_streams = min(self.h2.remote_settings.max_concurrent_streams, _MAX_STREAMS)
        return not self.is_closed and has_unused_ids and len(self.streams) < max_streams

    def close(self, error: ReachError) -> None:
        """Closes the socket, and ends every stream with `error`."""
        self.is_closed = True
        self._socket.abort()
        for stream in list(self.streams.values()):
            stream.end(error)

    def flush(self) -> None:
        """Writes what h2 has prepared to the socket."""
        data = self.h2.data_to_send()
        if data and not self._socket.is_closing():
            self._socket.write(data)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        self.h2.initiate_connection()
        self.h2.update_settings(
            {
                SettingCodes.ENABLE_PUSH: 0,
                SettingCodes.INITIAL_WINDOW_SIZE: self.stream_window_bytes,
                SettingCodes.MAX_HEADER_LIST_SIZE: _MAX_HEADER_LIST_BYTES,
                SettingCodes.MAX_FRAME_SIZE: _MAX_FRAME_BYTES,
            }
        )
        # h2 applies settings only after the server has acknowledged them. The first large frame can arrive in the same
        # read as that acknowledgement, and h2 would refuse it. So these two limits are raised at once.
        self.h2.max_inbound_frame_size = _MAX_FRAME_BYTES
        self.h2.decoder.max_header_list_size = _MAX_HEADER_LIST_BYTES
        self.h2.increment_flow_control_window(_CONNECTION_WINDOW_BYTES)

    def connection_lost(self, exc: Exception | None) -> None:
        message = f"the connection was lost: {exc}" if exc else "the connection was closed"
        self.close(ConnectionLostError(message))

    def data_received(self, data: bytes) -> None:
        try:
            received = self.h2.receive_data(data)
        except ProtocolError:
            message = "the answer is not HTTP/2; behind a proxy without it, use the transport http+ws"
            if self.has_had_answer:
                # h2 also refuses what a stopping hub sends after its GOAWAY.
                message = "the connection is ending"
            self.close(ConnectionLostError(message))
            return

        # h2 has already applied all of these events. So if any of them is a GOAWAY, it refuses to send anything more.
        is_terminated = any(isinstance(event, events.ConnectionTerminated) for event in received)
        for event in received:
            stream = self.streams.get(getattr(event, "stream_id", 0))
            if isinstance(event, events.DataReceived) and not is_terminated:
                self._acknowledge_or_withhold(event, stream)
            if stream is not None:
                stream.handle_event(event)
        if is_terminated:
            self.close(ConnectionLostError("the server is going away"))
            return

        # For the same reason, sending waits until here. An event after a window update may have ended its stream.
        window_changed = any(
            isinstance(event, events.WindowUpdated | events.RemoteSettingsChanged) for event in received
        )
        if window_changed:
            for stream in self.streams.values():
                stream.send_queued_data()
        self.flush()

    def _acknowledge_or_withhold(self, data: events.DataReceived, stream: "Stream[Any] | None") -> None:
        if stream is not None and stream.is_reader_behind:
            stream.withheld_bytes += data.flow_controlled_length
        else:
            self.h2.acknowledge_received_data(data.flow_controlled_length, data.stream_id)


class Stream(Generic[Res]):
    """One RPC. If nothing arrives on it for a whole period of `silence_timeout_s`, its connection is closed."""

    def __init__(self, connection: Connection, rpc: "pb.Rpc[Any, Res]", silence_timeout_s: float | None) -> None:
        self.has_ended = False
        self._error: ReachError | None = None
        self._connection = connection
        self._loop = asyncio.get_running_loop()

        self.unsent_bytes = 0
        self._unsent: deque[memoryview] = deque()
        self._last_message_is_queued = False

        self.has_received = False
        self._response_class = rpc.response
        self._response_headers: dict[str, str] = {}
        self._incomplete_message = bytearray()
        self._unread_messages: deque[bytearray] = deque()
        self._unread_bytes = 0
        self._whole_error: bytes | None = None
        self.withheld_bytes = 0
        """This much has arrived while the reader was behind. The server gets no room for more until it catches up."""
        self._reader_wakeup: asyncio.Future[None] | None = None

        self._silence_timer: asyncio.TimerHandle | None = None
        if silence_timeout_s:
            self._start_silence_timer(silence_timeout_s)

        self.token = connection.endpoint.tokens.current()
        self._id = connection.h2.get_next_available_stream_id()
        connection.streams[self._id] = self
        connection.h2.send_headers(self._id, _request_headers(connection.endpoint, rpc, self.token))

    @property
    def is_reader_behind(self) -> bool:
        return self._unread_bytes > self._connection.stream_window_bytes // 2

    def send(self, message: Message, *, last: bool = False) -> None:
        """Queues a message. If the stream has ended it does nothing, and `receive` reports the cause."""
        if self.has_ended:
            return
        body = message.SerializeToString()
        data = _MESSAGE_PREFIX.pack(_NOT_COMPRESSED, len(body)) + body
        self._unsent.append(memoryview(data))
        self.unsent_bytes += len(data)
        self._last_message_is_queued = last
        self.send_queued_data()
        self._connection.flush()

    async def receive(self) -> Res | None:
        """Returns the next message, or `None` at a clean end. Messages that arrived before an error come first."""
        while not self._unread_messages:
            if self._error is not None:
                raise self._error
            if self.has_ended:
                return None
            self._reader_wakeup = self._loop.create_future()
            await self._reader_wakeup
        message = self._unread_messages.popleft()
        self._unread_bytes -= len(message)
        if self.withheld_bytes and not self.is_reader_behind:
            self._acknowledge_withheld()
        return self._response_class.FromString(bytes(message))

    def end(self, error: ReachError | None = None) -> None:
        """Frees the stream. If the server still has it open, it is reset."""
        if self.has_ended:
            return
        self.has_ended = True
        self._error = error
        del self._connection.streams[self._id]
        if self._silence_timer is not None:
            self._silence_timer.cancel()
        self._wake_reader()
        if self._connection.is_closed:
            return
        if self.withheld_bytes:
            # These bytes count against the connection's window too.
            self._acknowledge_withheld()
        try:
            self._connection.h2.reset_stream(self._id, ErrorCodes.CANCEL)
        except ProtocolError:
            # Both halves have closed already.
            return
        self._connection.flush()

    def send_queued_data(self) -> None:
        """Hands h2 as much of the queued data as flow control allows."""
        h2 = self._connection.h2
        while self._unsent:
            allowed_bytes = min(h2.local_flow_control_window(self._id), h2.max_outbound_frame_size)
            if allowed_bytes <= 0:
                return
            data = self._unsent.popleft()
            if len(data) > allowed_bytes:
                self._unsent.appendleft(data[allowed_bytes:])
                data = data[:allowed_bytes]
            self.unsent_bytes -= len(data)
            is_last_data = self._last_message_is_queued and not self._unsent
            h2.send_data(self._id, bytes(data), end_stream=is_last_data)

    def handle_event(self, event: events.Event) -> None:
        self.has_received = True
        if isinstance(event, events.DataReceived):
            self._on_data(event.data)
        elif isinstance(event, events.ResponseReceived | events.TrailersReceived):
            self._on_headers(cast("list[tuple[str, str]]", event.headers))
        elif isinstance(event, events.StreamEnded):
            succeeded = self._response_headers.get("grpc-status") == "0"
            self.end(None if succeeded else self._error_from_headers())
        elif isinstance(event, events.StreamReset):
            self.end(ConnectionLostError("the stream was reset"))

    def _on_headers(self, headers: list[tuple[str, str]]) -> None:
        self._response_headers.update(headers)
        content_type = self._response_headers.get("content-type", "")
        # The body may be a proxy's error page, which must not be parsed as messages.
        if not content_type.startswith("application/grpc"):
            self.end(self._error_from_headers())
        # A proxy with no hub behind it gives its status at once, in the first headers.
        elif "grpc-status" not in self._response_headers:
            self._connection.has_had_answer = True

    def _on_data(self, data: bytes) -> None:
        """Queues each message that `data` completes."""
        buffer = self._incomplete_message
        buffer += data
        while len(buffer) >= _MESSAGE_PREFIX.size:
            _, body_bytes = _MESSAGE_PREFIX.unpack_from(buffer)
            message_end = _MESSAGE_PREFIX.size + body_bytes
            if len(buffer) < message_end:
                return
            message = buffer[_MESSAGE_PREFIX.size : message_end]
            del buffer[:message_end]
            if _ERROR_IN_BODY in self._response_headers:
                self._whole_error = bytes(message)
                self.end(self._error_from_headers())
                return
            self._unread_messages.append(message)
            self._unread_bytes += body_bytes
            self._wake_reader()

    def _acknowledge_withheld(self) -> None:
        self._connection.h2.acknowledge_received_data(self.withheld_bytes, self._id)
        self.withheld_bytes = 0
        # The silence until now was not the server's.
        self.has_received = True
        self._connection.flush()

    def _wake_reader(self) -> None:
        if self._reader_wakeup is not None and not self._reader_wakeup.done():
            self._reader_wakeup.set_result(None)

    def _start_silence_timer(self, timeout_s: float) -> None:
        self._silence_timer = self._loop.call_later(timeout_s, self._close_if_silent, timeout_s)

    def _close_if_silent(self, timeout_s: float) -> None:
        # A server that has no room to send cannot even send a keepalive.
        if not self.has_received and not self.withheld_bytes:
            self._connection.close(NoAnswerError(f"nothing arrived for {timeout_s} s"))
            return
        self.has_received = False
        self._start_silence_timer(timeout_s)

    def _error_from_headers(self) -> ReachError:
        endpoint = self._connection.endpoint
        error = error_from_headers(self._response_headers, self._whole_error, endpoint)
        return endpoint.allow_for_new_token(error, self.token)


def _request_headers(endpoint: Endpoint, rpc: "pb.Rpc[Any, Any]", token: str) -> list[tuple[str, str]]:
    headers = [
        (":method", "POST"),
        (":scheme", endpoint.url.scheme),
        (":authority", endpoint.url.netloc),
        (":path", rpc.path),
        ("content-type", "application/grpc"),
        ("te", "trailers"),
        ("reach-whole-errors", "body"),
    ]
    # The RPCs with no HTTP route are the streams of batches. Such a stream outlasts the span in which it is opened, so
    # it must not be traced under that span.
    if rpc.route:
        headers.extend(_tracing.traceparent_header().items())
    headers.extend(endpoint.headers(token).items())
    return headers
