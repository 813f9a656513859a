"""An agent's stream to the hub: the hello, heartbeats, and reconnecting."""

import asyncio
import logging
import time
from typing import Protocol

from . import _proto as pb
from ._keys import new_key
from ._liveness import ClockReading, Liveness
from ._timing import backoff_s, until_heartbeat_s
from ._transport.base import CONNECT_TIMEOUT_S, ConnectionLostError, ConnectStream, NoAnswerError, Transport
from ._transport.endpoint import Endpoint
from ._transport.factory import create_transport
from ._transport.outbox import Outbox
from .errors import (
    AgentStoppedError,
    InvalidArgumentError,
    LimitExceededError,
    NotFoundError,
    PermissionDeniedError,
    ReachError,
    UnauthenticatedError,
)

log = logging.getLogger("agent_reach")

_WELCOME_TIMEOUT_S = 2 * CONNECT_TIMEOUT_S
# The backoff starts afresh only after a stream that lasted this long. Otherwise, streams that end as soon as they are
# welcomed would be opened again at full speed.
_MIN_HEALTHY_STREAM_S = 1
_MIN_HEARTBEAT_ANSWER_TIMEOUT_S = 1
# A sum of sleeps may fall just short of the timeout that it should equal.
_ROUNDING_ERROR_S = 1e-6


class StreamListener(Protocol):
    """What the stream needs from the rest of the agent."""

    def attempt_ids_for_hello(self) -> list[str]:
        """Returns the ids of the attempts that the agent holds."""

    def on_frame(self, frame: pb.ConnectResponse) -> None:
        """Acts on a frame from the hub."""


class AgentStream:
    """Keeps one `Connect` stream open, and replaces it when it ends. It runs on the SDK's loop."""

    def __init__(self, endpoint: Endpoint, hello: pb.Hello) -> None:
        self.hello = hello
        """This is sent at the start of each stream, so it is kept up to date."""
        self.hello.process_id = new_key()
        self.agent_id = hello.card.agent_id
        self.outbox = Outbox(pb.ConnectRequest, self._send)
        """What is written here while there is no stream is dropped."""
        self.liveness = Liveness(ClockReading.now())
        self._endpoint = endpoint
        self._last_welcome: pb.Welcome | None = None
        self._welcomed_stream: ConnectStream | None = None

    @property
    def has_registered(self) -> bool:
        """Whether the hub has ever welcomed this agent."""
        return self._last_welcome is not None

    @property
    def is_connected(self) -> bool:
        """This is true from a welcome until that stream ends."""
        return self._welcomed_stream is not None

    @property
    def unsent_bytes(self) -> int:
        return 0 if self._welcomed_stream is None else self._welcomed_stream.unsent_bytes

    @property
    def max_result_bytes(self) -> int:
        assert self._last_welcome is not None, "no attempt is delivered before a welcome"
        return self._last_welcome.max_result_bytes

    def check_liveness(self) -> None:
        """Asks the hub for a confirmation if it has been silent for too long."""
        if self.liveness.check_silence(ClockReading.now()):
            self._ask_for_confirmation()

    async def run(self, listener: StreamListener, connect_timeout_ms: int | None) -> None:
        """Stays connected, and returns once the hub has answered a goodbye.

        It raises an error that reconnecting cannot cure. It also gives up if the agent has not registered within
        `connect_timeout_ms`.
        """
        began_at = time.monotonic()
        failures = 0
        while True:
            transport = create_transport(self._endpoint)
            opened_at = time.monotonic()
            try:
                await self._run_one_stream(transport, listener)
                return
            except ReachError as error:
                if self._is_final(error):
                    raise
                if self.is_connected:
                    log.warning("%s lost its stream, and is reconnecting: %r", self.agent_id, error.message)
                    if time.monotonic() - opened_at >= _MIN_HEALTHY_STREAM_S:
                        failures = 0
                elif not self.has_registered:
                    no_hub_error = self._endpoint.no_hub_error(error)
                    if _has_timed_out(began_at, connect_timeout_ms):
                        raise no_hub_error from None
                    if failures == 0:
                        log.warning("%s keeps trying: %s", self.agent_id, no_hub_error.message)
            finally:
                self._welcomed_stream = None
                await transport.close()
            await asyncio.sleep(backoff_s(failures))
            failures += 1

    def _is_final(self, error: ReachError) -> bool:
        """Whether connecting again would end in the same way."""
        if isinstance(error, NotFoundError):
            # An address that has worked is not wrong, whatever its proxy says during a deployment.
            return not self.has_registered
        if isinstance(error, LimitExceededError):
            # Before the welcome, it is the hello that is past a limit, and the next one would be too.
            return not self.is_connected
        return isinstance(
            error, AgentStoppedError | UnauthenticatedError | PermissionDeniedError | InvalidArgumentError
        )

    async def _run_one_stream(self, transport: Transport, listener: StreamListener) -> None:
        """Reads frames and sends heartbeats, until one of the two ends."""
        welcomed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        reader = asyncio.create_task(self._read_frames(transport, listener, welcomed))
        heartbeats = asyncio.create_task(self._send_heartbeats_once_welcomed(welcomed))
        try:
            await asyncio.wait([reader, heartbeats], return_when=asyncio.FIRST_COMPLETED)
        finally:
            reader.cancel()
            heartbeats.cancel()
            await asyncio.gather(reader, heartbeats, return_exceptions=True)
        # If both have ended, the reader's ending counts, since it may have received `stop`.
        if not reader.cancelled():
            reader.result()
        elif not heartbeats.cancelled():
            heartbeats.result()

    async def _read_frames(
        self, transport: Transport, listener: StreamListener, welcomed: "asyncio.Future[None]"
    ) -> None:
        stream = await transport.open_connect_stream()
        self.liveness.on_hello(ClockReading.now())
        self.hello.held[:] = listener.attempt_ids_for_hello()
        self.hello.stream_number += 1
        stream.send(pb.ConnectRequest(hello=self.hello))

        while (frame := await stream.receive()) is not None:
            if frame.HasField("welcome"):
                self._on_welcome(stream, frame.welcome)
                if not welcomed.done():
                    welcomed.set_result(None)
            needs_confirmation = self.liveness.on_frame(frame, ClockReading.now())
            if needs_confirmation:
                self._ask_for_confirmation()
            listener.on_frame(frame)
            if frame.HasField("stop"):
                _raise_unless_goodbye(frame.stop)
                return
            if frame.reconnect:
                raise ConnectionLostError("the hub asked it to connect again")
        raise ConnectionLostError("the hub closed the stream")

    def _on_welcome(self, stream: ConnectStream, welcome: pb.Welcome) -> None:
        # There is no stream yet, so this drops what was written before the welcome. The listener is about to write all
        # that still matters again.
        self.outbox.flush()
        self._welcomed_stream = stream
        self._last_welcome = welcome
        self.hello.epoch = welcome.epoch

    async def _send_heartbeats_once_welcomed(self, welcomed: "asyncio.Future[None]") -> None:
        # Before Python 3.12, `wait_for` would swallow the cancel of a stream that ends just as it is welcomed.
        await asyncio.wait([welcomed], timeout=_WELCOME_TIMEOUT_S)
        if not welcomed.done():
            raise NoAnswerError(f"no welcome came within {_WELCOME_TIMEOUT_S} s")
        assert self._welcomed_stream is not None and self._last_welcome is not None
        await self._send_heartbeats(self._welcomed_stream, self._last_welcome)

    async def _send_heartbeats(self, stream: ConnectStream, welcome: pb.Welcome) -> None:
        """Sends one each interval, and raises if nothing arrives for too long after one."""
        interval_s = welcome.heartbeat_interval_ms / 1000
        lost_after_s = welcome.heartbeat_timeout_ms / 1000
        answer_timeout_s = max(lost_after_s - 2 * interval_s, _MIN_HEARTBEAT_ANSWER_TIMEOUT_S)
        # This adds up sleeps, and reads no clock. Time in which this process is frozen is not the hub's silence.
        unanswered_s = 0.0

        await asyncio.sleep(until_heartbeat_s(interval_s))
        while True:
            if stream.has_received:
                stream.has_received = False
                unanswered_s = 0.0
            self.outbox.send_keepalive()

            # The timeout may fall before the next heartbeat, so the interval is slept in two parts.
            until_next_s = until_heartbeat_s(interval_s)
            until_check_s = min(until_next_s, answer_timeout_s - unanswered_s)
            await asyncio.sleep(until_check_s)
            unanswered_s += until_check_s
            is_overdue = unanswered_s >= answer_timeout_s - _ROUNDING_ERROR_S
            if is_overdue and not stream.has_received:
                raise NoAnswerError(f"a heartbeat had no answer within {answer_timeout_s:g} s")
            await asyncio.sleep(until_next_s - until_check_s)

    def _ask_for_confirmation(self) -> None:
        log.info("%s may count as lost, and starts no handler until the hub confirms it", self.agent_id)
        self.outbox.next_frame().confirm = self.liveness.awaited_confirmation or 0

    def _send(self, frame: pb.ConnectRequest) -> None:
        if self._welcomed_stream is not None:
            self._welcomed_stream.send(frame)


def _has_timed_out(began_at: float, timeout_ms: int | None) -> bool:
    return timeout_ms is not None and time.monotonic() - began_at >= timeout_ms / 1000


def _raise_unless_goodbye(stop: pb.Stop) -> None:
    reason = pb.CHOICES["StopReason"].get(stop.reason, "stopped")
    if reason == "goodbye":
        return
    error = AgentStoppedError(stop.message)
    error.code = reason.upper()
    raise error
