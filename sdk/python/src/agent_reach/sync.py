"""The synchronous client, for scripts, notebooks and plain handlers."""

import asyncio
import contextlib
import functools
import queue
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, TypeVar

from typing_extensions import Self, Unpack

from ._call_options import CallOptions
from ._sdk_loop import block_on, sdk_loop, submit
from ._team_tools import use_tool
from ._watching import StreamEvent
from .client import Orchestrator
from .models import Message

P = ParamSpec("P")
T = TypeVar("T")

# A stream is read up to two such batches ahead of its caller.
_EVENTS_IN_BATCH = 8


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


def _read_blocking(stream: AsyncGenerator[StreamEvent, None]) -> Generator[StreamEvent, None, None]:
    # A task on the SDK's loop puts the events here, and then `None`.
    events: queue.SimpleQueue[StreamEvent | None] = queue.SimpleQueue()
    # Each permit is for a batch of events, since waking the loop costs more than an event does.
    read_ahead_limit = asyncio.Semaphore(1)

    async def read_events() -> None:
        try:
            async with contextlib.aclosing(stream):
                read_count = 0
                async for event in stream:
                    events.put(event)
                    read_count += 1
                    if read_count % _EVENTS_IN_BATCH == 0:
                        await read_ahead_limit.acquire()
        finally:
            events.put(None)

    reading = submit(read_events())
    try:
        for taken_count, event in enumerate(iter(events.get, None), start=1):
            if taken_count % _EVENTS_IN_BATCH == 0:
                sdk_loop().call_soon_threadsafe(read_ahead_limit.release)
            yield event
        # This raises the call's error, if it failed.
        reading.result()
    finally:
        reading.cancel()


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
    watch_url = _blocking(Orchestrator.watch_url)
    list_calls = _blocking(Orchestrator.list_calls)
    get_usage = _blocking(Orchestrator.get_usage)
    route = _blocking(Orchestrator.route)
    create_task_graph = _blocking(Orchestrator.create_task_graph)
    create_task_graph_from_file = _blocking(Orchestrator.create_task_graph_from_file)
    wait_for_completion = _blocking(Orchestrator.wait_for_completion)
    get_run = _blocking(Orchestrator.get_run)
    cancel_run = _blocking(Orchestrator.cancel_run)
    retry_run = _blocking(Orchestrator.retry_run)
    add_nodes = _blocking(Orchestrator.add_nodes)
    close_run = _blocking(Orchestrator.close_run)
    list_items = _blocking(Orchestrator.list_items)
    save_graph = _blocking(Orchestrator.save_graph)
    list_graphs = _blocking(Orchestrator.list_graphs)
    get_graph = _blocking(Orchestrator.get_graph)
    pause_graph = _blocking(Orchestrator.pause_graph)
    resume_graph = _blocking(Orchestrator.resume_graph)
    remove_graph = _blocking(Orchestrator.remove_graph)
    start_graph = _blocking(Orchestrator.start_graph)
    add_tasks = _blocking(Orchestrator.add_tasks)
    list_tasks = _blocking(Orchestrator.list_tasks)
    claim_task = _blocking(Orchestrator.claim_task)
    finish_task = _blocking(Orchestrator.finish_task)
    release_task = _blocking(Orchestrator.release_task)
    close_board = _blocking(Orchestrator.close_board)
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
        self, intent: str, payload: Any = None, *, nested: bool = False, **options: Unpack[CallOptions]
    ) -> Generator[StreamEvent, None, None]:
        """Like `call`, for `for`: each `Chunk`, `Reset` and `Progress`, and then one `CallResult`.

        With `nested`, it gives the chunks of nested calls too. A cut connection loses and repeats no chunk.
        """
        return _read_blocking(self._client.stream(intent, payload, nested=nested, **options))

    def watch_call(self, key: str, after_id: int = 0, nested: bool = False) -> Generator[StreamEvent, None, None]:
        """Like `stream`, for the call with this `key`, also once it has ended.

        To go on with an earlier stream, give the `id` of its last `Chunk` or `Reset`, and the same `nested`.
        """
        return _read_blocking(self._client.watch_call(key, after_id, nested))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
