"""Reads the answers of a streaming RPC from server-sent events."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _proto as pb
from .._messages.wire_json import parse_message
from .base import Res
from .http_errors import parse_error_body

_END_OF_EVENT = b"\n\n"


class ServerEvent(NamedTuple):
    id: int
    name: str
    data: str


class ServerEventParser:
    """Splits the body of a response into events."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, received: bytes) -> Iterator[ServerEvent]:
        """Yields each event that `received` completes. Keepalives have no data, and are skipped."""
        # Searching the whole buffer each time would make a large event take quadratic time. The search goes back one
        # byte, since the two newlines may arrive apart.
        search_from = max(len(self._buffer) - 1, 0)
        self._buffer += received
        event_end = self._buffer.find(_END_OF_EVENT, search_from)
        while event_end >= 0:
            event = _parse_event(self._buffer[:event_end].decode())
            del self._buffer[: event_end + len(_END_OF_EVENT)]
            if event.data:
                yield event
            event_end = self._buffer.find(_END_OF_EVENT)


def answer_of(rpc: "pb.Rpc[Any, Res]", event: ServerEvent) -> Res:
    """Returns the message that an event stands for, or raises the error with which the stream has ended."""
    if event.name == "error":
        raise parse_error_body(event.data) or ValueError("an error has no code")
    if not rpc.event_oneof:
        return parse_message(rpc.response, event.data)
    # The event is named after one field of the message, and its data is that field's value.
    return parse_message(rpc.response, f'{{"id":{event.id},{json.dumps(event.name)}:{event.data}}}')


def _parse_event(text: str) -> ServerEvent:
    event_id = 0
    name = ""
    data_lines = []
    for line in text.split("\n"):
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if field == "data":
            data_lines.append(value)
        elif field == "event":
            name = value
        elif field == "id":
            event_id = int(value)
    return ServerEvent(event_id, name, "\n".join(data_lines))
