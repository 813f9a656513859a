"""The synchronous client, for scripts, notebooks and plain handlers."""

import asyncio
import contextlib
import functools
import queue
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar

from typing_extensions import Self, Unpack

from ._call_options import CallOptions
from ._sdk_loop import block_on, sdk_loop, submit
from ._team_tools import use_tool
from .client import Orchestrator
from .models import CallResult, Message, Progress

P = ParamSpec("P")
T = TypeVar("T")

# How many events `stream` reads ahead of its caller.
_MAX_EVENTS_READ_AHEAD = 16


def _blocking(
    method: Callable[Concatenate[Orchestrator, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["SyncOrchestrator", P], T]:
    """Makes the blocking twin of an async method, with the same signature and docstring."""

    @functools.wraps(method)
    def blocking(self: "SyncOrchestrator", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return block_on(method(self._client, *args, **kwargs))

    return blocking


def _init_like(make_client: Callable[P, Orchestrator]) -> Callable[Concatenate["SyncOrchestrator", P], None]:
    """Makes an `__init__` that type checkers see as taking the async client's arguments."""

    def initialize(self: "SyncOrchestrator", /, *args: P.args, **kwargs: P.kwargs) -> None:
        self._client = make_client(*args, **kwargs)

    return initialize


class SyncOrchestrator:
    """An `Orchestrator` whose methods block. Threads may share one, and it works where an event loop is running."""

    _client: Orchestrator

    __init__ = _init_like(Orchestrator)
    close = _blocking(Orchestrator.close)
    call = _blocking(Orchestrator.call)
    start_call = _blocking(Orchestrator.start_call)
    send_to_call = _blocking(Orchestrator.send_to_call)
    get_journal = _blocking(Orchestrator.get_journal)
    get_call = _blocking(Orchestrator.get_call)
    cancel_call = _blocking(Orchestrator.cancel_call)
    route = _blocking(Orchestrator.route)
    create_task_graph = _blocking(Orchestrator.create_task_graph)
    create_task_graph_from_file = _blocking(Orchestrator.create_task_graph_from_file)
    wait_for_completion = _blocking(Orchestrator.wait_for_completion)
    get_run = _blocking(Orchestrator.get_run)
    cancel_run = _blocking(Orchestrator.cancel_run)
    retry_run = _blocking(Orchestrator.retry_run)
    create_request = _blocking(Orchestrator.create_request)
    request_shutdown = _blocking(Orchestrator.request_shutdown)
    submit_plan = _blocking(Orchestrator.submit_plan)
    get_request = _blocking(Orchestrator.get_request)
    wait_for_response = _blocking(Orchestrator.wait_for_response)
    get_pending = _blocking(Orchestrator.get_pending)
    list_requests = _blocking(Orchestrator.list_requests)
    respond = _blocking(Orchestrator.respond)
    cancel_request = _blocking(Orchestrator.cancel_request)
    send_message = _blocking(Orchestrator.send_message)
    broadcast = _blocking(Orchestrator.broadcast)
    ack_messages = _blocking(Orchestrator.ack_messages)
    list_teammates = _blocking(Orchestrator.list_teammates)
    pending_requests_block = _blocking(Orchestrator.pending_requests_block)
    team_tools = _blocking(Orchestrator.team_tools)

    def read_inbox(self, wait_ms: int | None = 0, ack: bool = True) -> list[Message]:
        """The oldest 1,000 messages at most, after waiting up to `wait_ms` for one; with `None`, for ever.

        They are acknowledged in the background once this has returned, so Ctrl-C or an alarm loses none. Without
        `ack`, they stay in the inbox until `ack_messages`.
        """
        inbox = self._client._inbox
        messages = block_on(inbox.fetch(wait_ms))
        # This happens here and not on the SDK's loop. Ctrl-C may interrupt this thread's wait after the fetch has
        # ended, and then the messages must stay in the inbox.
        if ack:
            inbox.acknowledge_later([message.id for message in messages])
        return messages

    def dispatch_tool(self, name: str, input: Any = None) -> str:
        """Uses a team tool, and returns text for the model. An error is in that text, and is never raised.

        `input` is a dict, or JSON text as OpenAI gives it.
        """
        inbox = self._client._inbox
        reply = block_on(use_tool(self._client._hub, inbox, name, input))
        # As in `read_inbox`, this must happen on the caller's thread.
        inbox.acknowledge_later(reply.message_ids)
        return reply.text

    def stream(
        self, intent: str, payload: Any = None, **options: Unpack[CallOptions]
    ) -> Iterator[Progress | CallResult]:
        """Like `call`, for `for`: each `Progress` of the handler's, and then one `CallResult`."""
        # A task on the SDK's loop puts the events here, and then `None`.
        events: queue.SimpleQueue[Progress | CallResult | None] = queue.SimpleQueue()
        read_ahead_limit = asyncio.Semaphore(_MAX_EVENTS_READ_AHEAD)

        async def read_events() -> None:
            try:
                async with contextlib.aclosing(self._client.stream(intent, payload, **options)) as stream:
                    async for event in stream:
                        events.put(event)
                        await read_ahead_limit.acquire()
            finally:
                events.put(None)

        reading = submit(read_events())
        try:
            while (event := events.get()) is not None:
                sdk_loop().call_soon_threadsafe(read_ahead_limit.release)
                yield event
            # This raises the call's error, if it failed.
            reading.result()
        finally:
            reading.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
