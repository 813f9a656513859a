"""Sends a client's RPCs to the hub, and sends them again while the hub is away or overloaded."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import TypeVar

from . import _proto as pb
from ._timing import backoff_s
from ._transport.base import SILENCE_TIMEOUT_S, ConnectionLostError, NoAnswerError, Req, Res, Transport
from ._transport.endpoint import Endpoint
from ._transport.pool import TransportPool
from .errors import OverloadedError, ReachError, UnavailableError

T = TypeVar("T")

log = logging.getLogger("agent_reach")

# A request that was open for this long before it failed is taken to have found the hub up. The second limit is for an
# error that the hub itself sent, since a hub that is in trouble can be slow to say so.
_SERVED_BEFORE_LOSS_S = 1
_SERVED_BEFORE_ERROR_S = 30
# An address that accepts connections but has never answered as a hub gets only this many more tries.
_MAX_RESENDS_BEFORE_FIRST_ANSWER = 4


class HubConnection:
    """It is safe to use from any event loop, on any thread, and after a fork."""

    def __init__(self, endpoint: Endpoint, resend_for_ms: int) -> None:
        self.endpoint = endpoint
        self.resend_for_s = resend_for_ms / 1000
        self.has_reached_hub = False
        """Until a hub has answered once, the address is probably wrong, and requests fail quickly."""
        self._transports = TransportPool(endpoint)

    async def unary(
        self, rpc: "pb.Rpc[Req, Res]", request: Req, silence_timeout_s: float | None = SILENCE_TIMEOUT_S
    ) -> Res:
        return await self._with_resending(lambda transport: transport.unary(rpc, request, silence_timeout_s))

    async def call(self, request: pb.CallRequest) -> pb.CallResponse:
        return await self._with_resending(lambda transport: transport.call(request))

    def stream(self, rpc: "pb.Rpc[Req, Res]", request: Req) -> AsyncGenerator[Res, None]:
        """Sends the request once. Only its caller knows where to go on from, so that does the resending."""
        return self._transports.get().stream(rpc, request)

    def note_any_answer(self) -> None:
        """A call that was under way has found the hub, even if its connection was lost before any event came."""
        if not self.has_reached_hub and self._transports.get().has_had_answer:
            self.has_reached_hub = True

    async def close(self) -> None:
        await self._transports.close()

    async def _with_resending(self, send: Callable[[Transport], Awaitable[T]]) -> T:
        policy = ResendPolicy(self)
        while True:
            try:
                answer = await send(self._transports.get())
            except ReachError as error:
                await policy.wait_or_raise(error)
            else:
                self.has_reached_hub = True
                return answer


class ResendPolicy:
    """Decides whether one request is sent again, and when."""

    def __init__(self, hub: HubConnection) -> None:
        self._hub = hub
        self._sent_at = time.monotonic()
        self._outage_began_at = self._sent_at
        self._resends = 0

    def note_advance(self) -> None:
        """A stream has given something new, so its next failure begins a new outage."""
        self._resends = 0

    async def wait_or_raise(self, error: ReachError) -> None:
        """Returns when it is time to send the request again, or raises the error that its caller should get."""
        now = time.monotonic()
        was_being_served = _was_being_served(error, open_for_s=now - self._sent_at)
        if was_being_served or not _is_connection_error(error):
            self._hub.has_reached_hub = True
        if not is_temporary(error):
            raise error
        self._hub.note_any_answer()

        # A long call may live through several outages, and each gets the whole of `resend_for_ms`.
        if was_being_served or self._resends == 0:
            self._outage_began_at = now
            self._resends = 0

        retry_after_s = error.details.get("retry_after_ms", 0) / 1000
        delay_s = max(backoff_s(self._resends), retry_after_s)
        self._raise_if_giving_up(error, resend_at=now + delay_s)

        log.debug("resending in %.2f s after %r", delay_s, str(error))
        self._resends += 1
        await asyncio.sleep(delay_s)
        self._sent_at = time.monotonic()

    def _raise_if_giving_up(self, error: ReachError, resend_at: float) -> None:
        endpoint = self._hub.endpoint
        looks_like_no_hub = isinstance(error, NoAnswerError) or self._resends >= _MAX_RESENDS_BEFORE_FIRST_ANSWER
        if looks_like_no_hub and not self._hub.has_reached_hub:
            raise endpoint.no_hub_error(error) from None

        is_out_of_time = resend_at - self._outage_began_at > self._hub.resend_for_s
        if not is_out_of_time:
            return
        if _is_connection_error(error):
            raise UnavailableError(f"the hub at {endpoint} does not answer: {error.message}") from None
        raise error


def _is_connection_error(error: ReachError) -> bool:
    """Whether the transport made this error. Otherwise it is an answer."""
    return isinstance(error, ConnectionLostError | NoAnswerError)


def is_temporary(error: ReachError) -> bool:
    """Whether it may help to send the same request again."""
    # A hub that has no embedding model says `UNAVAILABLE` too, but waiting does not help with that.
    if error.details.get("model") == "missing":
        return False
    return isinstance(error, UnavailableError | OverloadedError)


def _was_being_served(error: ReachError, open_for_s: float) -> bool:
    """Whether the request found the hub up before it failed. If so, this failure begins a new outage."""
    if isinstance(error, NoAnswerError):
        return False
    if isinstance(error, ConnectionLostError):
        return open_for_s > _SERVED_BEFORE_LOSS_S
    return open_for_s > _SERVED_BEFORE_ERROR_S
