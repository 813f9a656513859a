"""Opens HTTP/2 connections as they are needed."""

import asyncio
from typing import Any

from .base import ConnectionLostError
from .endpoint import Endpoint
from .http2 import Connection


class Connections:
    """The connections of one event loop whose streams have the same window."""

    def __init__(self, endpoint: Endpoint, stream_window_bytes: int) -> None:
        self._endpoint = endpoint
        self._stream_window_bytes = stream_window_bytes
        self._connections: list[Connection] = []
        self._connecting: asyncio.Task[None] | None = None

    @property
    def have_had_answer(self) -> bool:
        return any(connection.has_had_answer for connection in self._connections)

    def close(self) -> None:
        for connection in self._connections:
            connection.close(ConnectionLostError("the client was closed"))

    async def get(self) -> Connection:
        """Returns a connection with room for another stream. A proxy may allow as few as a hundred on each."""
        while True:
            for connection in self._connections:
                if connection.has_room:
                    return connection
            # All callers share one try to connect, and so its failure. If they took turns, each would wait out a
            # timeout of its own.
            if self._connecting is None or self._connecting.done():
                self._connecting = asyncio.create_task(self._add_connection())
                self._connecting.add_done_callback(_mark_exception_as_seen)
            await asyncio.shield(self._connecting)
            if self._connections[-1].is_closed:
                raise ConnectionLostError("the connection was closed")

    async def _add_connection(self) -> None:
        new_connection = await Connection.open(self._endpoint, self._stream_window_bytes)
        self._connections = [connection for connection in self._connections if not connection.is_closed]
        self._connections.append(new_connection)


def _mark_exception_as_seen(task: "asyncio.Task[Any]") -> None:
    """If every caller was cancelled before the task failed, asyncio would log its exception as never retrieved."""
    if not task.cancelled():
        task.exception()
