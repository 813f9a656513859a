"""Runs an agent from its hello to its goodbye. It passes each frame to the part that handles it, and shuts down."""

import asyncio
import concurrent.futures
import logging
from collections.abc import Coroutine
from typing import Any

from . import _proto as pb
from ._agent_settings import AgentSettings
from ._agent_stream import AgentStream
from ._attempt_services import AttemptServices
from ._held_attempts import HeldAttempts
from ._hooks import OfferBidder, RequestResponder
from ._runner import UserCodeRunner
from ._sdk_loop import sdk_loop, submit

log = logging.getLogger("agent_reach")

_GOODBYE_TIMEOUT_S = 3


class AgentLifecycle:
    """Making one starts the agent on the SDK's loop.

    Any thread may use `registered`, `ended`, `runner`, `shut_down` and `leave`. The rest runs on that loop.
    """

    def __init__(self, hello: pb.Hello, settings: AgentSettings, runner: UserCodeRunner) -> None:
        self.runner = runner
        self._agent_id = hello.card.agent_id
        self._settings = settings
        self._tasks: set[asyncio.Task[None]] = set()
        self._shutdown_begun = asyncio.Event()
        self._drained = asyncio.Event()
        self._must_leave = asyncio.Event()
        self._goodbye: pb.Goodbye | None = None

        self.registered: concurrent.futures.Future[None] = concurrent.futures.Future()
        """This is done at the first welcome."""
        self.ended = submit(self._run(hello))
        """This is done when the agent has stopped. It holds the error that stopped it, if one did."""

    def shut_down(self) -> None:
        """Makes the agent finish its calls, clean up and leave."""
        sdk_loop().call_soon_threadsafe(self._shutdown_begun.set)

    def leave(self) -> None:
        """Makes the agent leave at once."""
        sdk_loop().call_soon_threadsafe(self._must_leave.set)

    def attempt_ids_for_hello(self) -> list[str]:
        return self._attempts.ids_for_hello()

    def on_frame(self, frame: pb.ConnectResponse) -> None:
        self._attempts.on_frame(frame)
        if frame.HasField("welcome"):
            self._on_welcome()
        for offer in frame.offers:
            self._spawn(self._bidder.bid(offer))
        if frame.drained:
            self._drained.set()
        for request in frame.requests:
            if self._responder.claim(request):
                self._spawn(self._responder.answer(request))

    async def _run(self, hello: pb.Hello) -> None:
        # These parts are not made in `__init__`, because they bind to the event loop that makes them.
        settings = self._settings
        self._stream = AgentStream(settings.hub.endpoint, hello)
        services = AttemptServices(settings, self._stream, self.runner)
        self._attempts = HeldAttempts(services)
        self._bidder = OfferBidder(settings.hooks, self.runner, self._stream)
        self._responder = RequestResponder(
            self._agent_id, settings.hooks, self.runner, settings.hub, self._shutdown_begun
        )

        if settings.metrics_port is None:
            await self._serve()
            return
        # The import is here because it is slow, and many agents have no metrics port.
        from ._metrics import serving_metrics

        async with serving_metrics(settings.metrics_port, services, self._attempts):
            await self._serve()

    async def _serve(self) -> None:
        """Works until the stream has ended for good, a shutdown is complete, or the agent must leave."""
        stream_task = self._spawn(self._stream.run(self, self._settings.connect_timeout_ms))
        shutdown_task = self._spawn(self._shut_down_when_asked())
        leave_task = self._spawn(self._must_leave.wait())
        try:
            await asyncio.wait([stream_task, shutdown_task, leave_task], return_when=asyncio.FIRST_COMPLETED)
            if not stream_task.done():
                await self._say_goodbye(stream_task, has_shut_down=shutdown_task.done())
            if stream_task.done():
                # This raises if the agent was evicted, removed or refused.
                stream_task.result()
            log.info("%s has %s", self._agent_id, "shut down" if shutdown_task.done() else "left")
        finally:
            self._attempts.drop_all()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[None]":
        """Starts a task that is cancelled when the agent stops."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _on_welcome(self) -> None:
        hub = self._settings.hub
        hub.has_reached_hub = True
        self._send_drain_and_goodbye_if_due()
        if self.registered.done():
            log.info("%s has reconnected", self._agent_id)
            return
        skill_names = ", ".join(self._settings.handlers) or "no skills"
        log.info("%s has registered at %s with %s", self._agent_id, hub.endpoint, skill_names)
        self.registered.set_result(None)

    async def _shut_down_when_asked(self) -> None:
        """Does every step of a shutdown but the goodbye."""
        await self._shutdown_begun.wait()
        if not self._stream.has_registered:
            return
        log.info("%s is finishing its calls", self._agent_id)
        await self._drain()
        await self._run_shutdown_hooks()
        # The approvals come before the goodbye, which would make the requests expire.
        await self._responder.approve_shutdowns()

    async def _drain(self) -> None:
        """Takes no new calls, and waits until the hub says that those in hand have ended."""
        self._stream.hello.draining = True
        self._send_drain_and_goodbye_if_due()
        self._attempts.on_drain()
        # With no stream and no attempts, there is no reason to wait for a hub that may be gone.
        if not self._stream.is_connected and self._attempts.count == 0:
            return
        timeout_ms = self._settings.drain_timeout_ms
        try:
            await asyncio.wait_for(self._drained.wait(), timeout_ms / 1000)
        except asyncio.TimeoutError:
            log.warning("%s gives up %d calls after %d ms", self._agent_id, self._attempts.count, timeout_ms)

    async def _run_shutdown_hooks(self) -> None:
        for hook in self._settings.hooks.on_shutdown:
            result = await self.runner.run_hook(hook)
            if result.error is not None:
                log.error("a shutdown hook of %s failed", self._agent_id, exc_info=result.error)

    async def _say_goodbye(self, stream_task: "asyncio.Task[None]", has_shut_down: bool) -> None:
        """Sends the goodbye, and waits a little for the hub's `stop`, which ends `stream_task`."""
        self._goodbye = pb.Goodbye(shutdown=has_shut_down)
        self._send_drain_and_goodbye_if_due()
        # An agent that has shut down also waits for a reconnection, so that the hub can record a clean shutdown.
        is_worth_reconnecting = has_shut_down and self._stream.has_registered
        if self._stream.is_connected or is_worth_reconnecting:
            await asyncio.wait([stream_task], timeout=_GOODBYE_TIMEOUT_S)

    def _send_drain_and_goodbye_if_due(self) -> None:
        """This is called again for each new stream, since the old one may have lost its last frames."""
        if self._stream.hello.draining:
            self._stream.outbox.next_frame().drain = True
        if self._goodbye is not None:
            self._stream.outbox.next_frame().goodbye.CopyFrom(self._goodbye)
