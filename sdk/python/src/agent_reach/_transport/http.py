"""The `http+ws` transport: JSON over HTTP/1.1, server-sent events for calls, and a WebSocket for an agent's stream."""

import contextlib
import io
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import aiohttp
from google.protobuf.message import Message
from yarl import URL

from .. import _proto as pb
from .. import _tracing
from .._messages.wire_json import parse_message
from .base import CONNECT_TIMEOUT_S, MAX_BATCH_BYTES, SILENCE_TIMEOUT_S, ConnectStream, Req, Res, read_outcome
from .endpoint import Endpoint
from .http_errors import as_reach_errors, parse_error_body
from .http_request import to_http_request
from .server_events import ServerEventParser, answer_of
from .websocket import WebSocketStream


class HttpTransport:
    """A `Transport` for a path through proxies that have no HTTP/2."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.has_had_answer = False
        self._endpoint = endpoint
        # Each waiting call holds a connection. With a limit, parent calls could take them all from their nested calls.
        connector = aiohttp.TCPConnector(limit=0)
        self._session = aiohttp.ClientSession(connector=connector, raise_for_status=self._raise_for_status)
        self._websocket: WebSocketStream | None = None

    async def unary(self, rpc: "pb.Rpc[Req, Res]", request: Req, silence_timeout_s: float | None) -> Res:
        async with self._request(rpc, request, "application/json", silence_timeout_s) as response:
            body = await response.read()
            return parse_message(rpc.response, body.decode())

    async def call(self, request: pb.CallRequest) -> pb.CallResponse:
        # Only a streamed call has keepalives, without which a long call looks like a dead connection.
        request.skip_chunks = True
        return await read_outcome(self.stream(pb.STREAM_CALL, request))

    async def stream(self, rpc: "pb.Rpc[Req, Res]", request: Req) -> AsyncGenerator[Res, None]:
        async with self._request(rpc, request, "text/event-stream", SILENCE_TIMEOUT_S) as response:
            self.has_had_answer |= response.content_type == "text/event-stream"
            parser = ServerEventParser()
            # aiohttp stops reading the socket while its buffer is full, so a slow reader holds little.
            async for received in response.content.iter_any():
                for event in parser.feed(received):
                    yield answer_of(rpc, event)

    async def open_connect_stream(self) -> ConnectStream:
        token = self._endpoint.tokens.current()
        headers = self._endpoint.headers(token)
        with as_reach_errors(self._endpoint, token):
            try:
                socket = await self._session.ws_connect(f"{self._endpoint}/v1/connect", headers=headers, max_msg_size=0)
            except aiohttp.WSServerHandshakeError as error:
                raise self._endpoint.error_for_http_status(error.status) from error
        self._websocket = WebSocketStream(socket, self._endpoint, token)
        return self._websocket

    async def close(self) -> None:
        if self._websocket is not None:
            self._websocket.stop_writing()
        await self._session.close()
        # aiohttp logs a leak unless the WebSocket is closed too. That comes after the session, so that it does not
        # wait for the closing handshake of a hub that may be gone.
        if self._websocket is not None:
            await self._websocket.close()

    @contextlib.asynccontextmanager
    async def _request(
        self, rpc: "pb.Rpc[Any, Any]", request: Message, accept: str, silence_timeout_s: float | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        path, query, body = to_http_request(rpc, request)
        token = self._endpoint.tokens.current()
        headers = self._endpoint.headers(token) | _tracing.traceparent_header()
        with as_reach_errors(self._endpoint, token):
            async with self._session.request(
                rpc.verb,
                URL(f"{self._endpoint}{path}?{query}", encoded=True),
                data=_encode_body(body),
                headers={"accept": accept, "content-type": "application/json", **headers},
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S, sock_read=silence_timeout_s),
            ) as response:
                yield response

    async def _raise_for_status(self, response: aiohttp.ClientResponse) -> None:
        """This is a hook of the session, because nothing else can read the body of a refused WebSocket handshake."""
        if response.status in (101, 200, 204):
            return
        hub_error = parse_error_body(await response.read())
        raise hub_error or self._endpoint.error_for_http_status(response.status)


def _encode_body(text: str | None) -> bytes | io.BytesIO | None:
    if text is None:
        return None
    data = text.encode()
    # aiohttp warns of a large body unless it is a file, which it can write in parts.
    return io.BytesIO(data) if len(data) > MAX_BATCH_BYTES else data
