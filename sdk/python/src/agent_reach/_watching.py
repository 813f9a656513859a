"""A client's streams of a call's events. After a cut connection, each goes on from the last event that it gave."""

import contextlib
from collections.abc import AsyncGenerator

from . import _proto as pb
from ._hub_connection import HubConnection, ResendPolicy
from ._messages.to_python import json_value, to_model
from ._transport.base import ConnectionLostError, error_from_message
from .errors import ReachError
from .models import CallResult, Chunk, Progress, Reset

StreamEvent = Chunk | Reset | Progress | CallResult

_OPEN_STATES = ("waiting", "running", "suspended")


async def stream_call(hub: HubConnection, request: pb.CallRequest) -> AsyncGenerator[StreamEvent, None]:
    """Makes a call, and yields its events. The last is its `CallResult`, unless its error is raised."""
    policy = ResendPolicy(hub)
    while True:
        try:
            async with contextlib.aclosing(hub.stream(pb.STREAM_CALL, request)) as events:
                async for event in events:
                    hub.has_reached_hub = True
                    match event.WhichOneof("event"):
                        case "chunk" | "reset":
                            request.after_id = event.event_id
                            policy.note_advance()
                            yield _stored_event(event, event.event_id)
                        case "progress":
                            yield to_model(Progress, event.progress)
                        case "response":
                            yield to_model(CallResult, event.response)
                            return
                        case "error":
                            raise error_from_message(event.error)
            raise ConnectionLostError("the call's stream ended before its outcome")
        except ReachError as error:
            await policy.wait_or_raise(error)


async def watch_call(hub: HubConnection, request: pb.WatchCallRequest) -> AsyncGenerator[StreamEvent, None]:
    """Yields the events of a call that has been made, and ends as `stream_call` does."""
    policy = ResendPolicy(hub)
    ending = None
    while ending is None:
        try:
            async with contextlib.aclosing(hub.stream(pb.WATCH_CALL, request)) as events:
                async for event in events:
                    hub.has_reached_hub = True
                    match event.WhichOneof("event"):
                        case "chunk" | "reset":
                            request.after_id = event.id
                            policy.note_advance()
                            yield _stored_event(event, event.id)
                        case "progress":
                            yield to_model(Progress, event.progress)
                        case "end":
                            ending = event.end
                            break
            if ending is None:
                ending = await _ending_of(hub, request.idempotency_key)
        except ReachError as error:
            await policy.wait_or_raise(error)

    # This is outside the loop, since the error that a call has ended with is no reason to watch it again.
    if ending.HasField("error"):
        raise error_from_message(ending.error)
    yield to_model(CallResult, ending)


async def _ending_of(hub: HubConnection, key: str) -> pb.CallResponse:
    """A stream that is resumed from the id of its `end` has no events at all, so the outcome is read apart."""
    call = await hub.unary(pb.GET_CALL, pb.GetCallRequest(idempotency_key=key))
    if pb.CHOICES["CallState"].get(call.state) in _OPEN_STATES:
        raise ConnectionLostError("the call's stream ended before its outcome")
    return call


def _stored_event(event: pb.CallEvent | pb.WatchCallResponse, event_id: int) -> Chunk | Reset:
    """Chunks come in great numbers, so this does without the general conversion."""
    if event.HasField("reset"):
        return Reset(event.reset.after, event_id)
    chunk = event.chunk
    return Chunk(json_value(chunk.data), event_id, chunk.skill, chunk.idempotency_key)
