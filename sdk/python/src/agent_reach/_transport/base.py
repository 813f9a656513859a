"""What the two transports share: their interface, their limits, and the errors that they raise for a bad connection."""

from collections.abc import AsyncGenerator
from typing import Protocol, TypeVar

from google.protobuf.message import Message

from .. import _proto as pb
from .._messages.to_python import json_value
from ..errors import ReachError, UnavailableError, from_code

Req = TypeVar("Req", bound=Message)
Res = TypeVar("Res", bound=Message)

CONNECT_TIMEOUT_S = 5
# A hub answers a long poll within 25 s, and sends a keepalive on a stream every 15 s. A longer silence means that the
# connection is dead.
SILENCE_TIMEOUT_S = 30
# A batch stops growing at this size, which is far below the largest frame that a hub accepts.
MAX_BATCH_BYTES = 1 << 20


class NoAnswerError(UnavailableError):
    """The address could not be reached, or has gone silent."""


class ConnectionLostError(UnavailableError):
    """A connection or a stream ended before the hub's answer came."""


class ConnectStream(Protocol):
    """One use of the `Connect` RPC, over gRPC or a WebSocket."""

    has_received: bool
    """The stream sets this whenever anything arrives. Whoever watches for silence may clear it."""

    @property
    def unsent_bytes(self) -> int:
        """How much is queued and has not yet been written to the socket."""

    def send(self, message: pb.ConnectRequest) -> None:
        """Queues a frame, and does not wait."""

    async def receive(self) -> pb.ConnectResponse | None:
        """Returns the next frame, or `None` if the stream has ended without an error."""


class Transport(Protocol):
    """The connections to a hub of one event loop. Every failure is raised as a `ReachError`."""

    @property
    def has_had_answer(self) -> bool:
        """Whether a hub has begun to answer any request, even one that then lost its connection."""

    async def unary(self, rpc: "pb.Rpc[Req, Res]", request: Req, silence_timeout_s: float | None) -> Res:
        """Sends one request and returns its answer. With no `silence_timeout_s`, it may wait for ever."""

    async def call(self, request: pb.CallRequest) -> pb.CallResponse:
        """Calls a skill, and returns the outcome alone."""

    def stream(self, rpc: "pb.Rpc[Req, Res]", request: Req) -> AsyncGenerator[Res, None]:
        """Sends one request, and yields each answer. If its reader falls behind, the hub is made to wait."""

    async def open_connect_stream(self) -> ConnectStream:
        """Opens an agent's stream, which lasts until the transport is closed."""

    async def close(self) -> None:
        """Closes every connection."""


def error_from_message(error: pb.Error) -> ReachError:
    return from_code(error.code, error.message, json_value(error.details))


def is_outcome(event: pb.CallEvent) -> bool:
    """Whether this event ends its call, unlike a chunk, a progress report or a keepalive."""
    return event.WhichOneof("event") in ("response", "error")


async def read_outcome(events: AsyncGenerator[pb.CallEvent, None]) -> pb.CallResponse:
    """Returns a call's response, or raises its error."""
    outcome = None
    # The loop goes on after the outcome, because a connection can be reused only once its stream has ended.
    async for event in events:
        if is_outcome(event):
            outcome = event
    if outcome is None:
        raise ConnectionLostError("the call's stream ended before its outcome")
    if outcome.HasField("error"):
        raise error_from_message(outcome.error)
    return outcome.response
