"""An agent's stream as text frames of JSON on a WebSocket."""

import asyncio
import contextlib
import re

import aiohttp

from .. import _proto as pb
from .._messages.wire_json import parse_message, write_message
from .endpoint import Endpoint
from .http_errors import as_reach_errors, parse_error_body

_START_OF_ERROR = re.compile(r'\s*\{\s*"error"')


class WebSocketStream:
    """A `ConnectStream` over a WebSocket."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse, endpoint: Endpoint, token: str) -> None:
        self.has_received = False
        self.unsent_bytes = 0
        self._socket = socket
        self._endpoint = endpoint
        self._token = token
        self._unsent: asyncio.Queue[str] = asyncio.Queue()
        self._writer = asyncio.create_task(self._write_frames())

    def send(self, message: pb.ConnectRequest) -> None:
        text = write_message(message)
        self.unsent_bytes += len(text)
        self._unsent.put_nowait(text)

    async def receive(self) -> pb.ConnectResponse | None:
        with as_reach_errors(self._endpoint, self._token):
            frame = await self._socket.receive()
            if frame.type != aiohttp.WSMsgType.TEXT:
                return None
            self.has_received = True
            # The pattern saves parsing every ordinary frame twice.
            if _START_OF_ERROR.match(frame.data):
                error = parse_error_body(frame.data)
                if error is not None:
                    raise error
            return parse_message(pb.ConnectResponse, frame.data)

    def stop_writing(self) -> None:
        self._writer.cancel()

    async def close(self) -> None:
        await self._socket.close()

    async def _write_frames(self) -> None:
        # If the connection is lost, `receive` sees that too, and reports it.
        with contextlib.suppress(aiohttp.ClientError, OSError):
            while True:
                text = await self._unsent.get()
                await self._socket.send_str(text)
                self.unsent_bytes -= len(text)
