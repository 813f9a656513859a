"""The synchronous client, for scripts, notebooks and plain handlers."""

import functools
import queue
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar

from typing_extensions import Self, Unpack

from ._envelope import CallOptions
from ._threads import block_on, submit
from .client import Orchestrator
from .models import CallResult, Progress

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[Orchestrator, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["SyncOrchestrator", P], T]:
    @functools.wraps(method)
    def blocking(self: "SyncOrchestrator", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return block_on(method(self._client, *args, **kwargs))

    return blocking


def _like(make: Callable[P, Orchestrator]) -> Callable[Concatenate["SyncOrchestrator", P], None]:
    def initialize(self: "SyncOrchestrator", /, *args: P.args, **kwargs: P.kwargs) -> None:
        self._client = make(*args, **kwargs)

    return initialize


class SyncOrchestrator:
    """`Orchestrator`, with methods that block. Threads may share one, and it works where an event loop is running."""

    _client: Orchestrator

    __init__ = _like(Orchestrator)
    close = _blocking(Orchestrator.close)
    call = _blocking(Orchestrator.call)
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
    read_inbox = _blocking(Orchestrator.read_inbox)
    ack_messages = _blocking(Orchestrator.ack_messages)
    list_teammates = _blocking(Orchestrator.list_teammates)
    pending_requests_block = _blocking(Orchestrator.pending_requests_block)
    team_tools = _blocking(Orchestrator.team_tools)
    dispatch_tool = _blocking(Orchestrator.dispatch_tool)

    def stream(
        self, intent: str, payload: Any = None, **options: Unpack[CallOptions]
    ) -> Iterator[Progress | CallResult]:
        """Like `call`, for `for`: each `Progress` of the handler's, and then one `CallResult`."""
        events: queue.SimpleQueue[Progress | CallResult | None] = queue.SimpleQueue()

        async def read() -> None:
            try:
                async for event in self._client.stream(intent, payload, **options):
                    events.put(event)
            finally:
                events.put(None)

        reading = submit(read())
        try:
            while (event := events.get()) is not None:
                yield event
            reading.result()
        finally:
            reading.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
