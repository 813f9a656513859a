"""One attempt of a call in memory. It is all that a `Context`, its journal and the runner need."""

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Callable
from typing import Any

from .. import _proto as pb
from .._journal.entry import Entry
from .._journal.host import OutcomeCallback
from .._journal.journal import Journal
from .._journal.settling import HandlerLoop
from .._journal.stored import StoredEntries
from .._messages.to_python import json_value
from .._output.items import OutputItem
from .._runner import HookResult, Job, UserCodeRunner
from ..context import Context
from ..skills import Handler
from ._memory_output import MemoryOutput

RequestCallback = Callable[["MemoryAttempt", pb.EntryRequest, OutcomeCallback | None], None]


class MemoryAttempt(Job):
    """It must be made on the test's event loop, where it calls `on_request`."""

    # This is the hub's default.
    max_result_bytes = 16 << 20

    def __init__(
        self,
        handler: Handler,
        delivery: pb.Attempt,
        stored: StoredEntries,
        output: MemoryOutput,
        runner: UserCodeRunner,
        on_request: RequestCallback,
    ) -> None:
        super().__init__(handler, running_handler=None)
        self.delivery = delivery
        self.stored = stored
        self.is_cancelled = False
        self._journal = Journal(self, stored)
        self.journal_if_any: Journal | None = self._journal
        self.ending: concurrent.futures.Future[HookResult] = concurrent.futures.Future()
        # A running future cannot be cancelled. So `on_done` can set its result even if nobody waits any longer.
        self.ending.set_running_or_notify_cancel()
        self._handler = handler
        self._output = output
        self._runner = runner
        self._on_request = on_request
        self._loop = asyncio.get_running_loop()

    def crash(self) -> None:
        """Stops the handler, so that nothing more of it is stored."""
        if self._journal.unload() and self.task is not None:
            self.task.cancel()

    # For the runner

    def call(self) -> Any:
        return self._handler(json_value(self.delivery.payload), Context(self, pb.CallRequest()))

    def on_done(self, value: Any, error: BaseException | None) -> None:
        self._journal.on_handler_ended()
        self.ending.set_result(HookResult(value, error))

    # For the context

    def journal(self) -> Journal:
        return self._journal

    def report_progress(self, report: pb.AttemptProgress) -> None:
        """No caller streams the call, so a report goes nowhere."""

    def add_output(self, item: OutputItem) -> None:
        if not self.ending.done():
            self._output.add(item)

    # For the journal

    def handler_loop(self, loop: asyncio.AbstractEventLoop) -> HandlerLoop:
        return self._runner.handler_loop(loop)

    def send(self, request: pb.EntryRequest, on_outcome: OutcomeCallback | None) -> None:
        self._call_on_loop(self._on_request, self, request, on_outcome)

    def send_after_turn(
        self, loop: asyncio.AbstractEventLoop, request: pb.EntryRequest, on_outcome: OutcomeCallback
    ) -> None:
        self.send(request, on_outcome)

    def may_start_step_at_once(self) -> bool:
        return True

    def admit_step(self, step: Entry, start: Callable[[], None]) -> None:
        self._call_on_loop(start)

    def on_change(self) -> None:
        """There is no slot to lend."""

    def _call_on_loop(self, callback: Callable[..., None], *args: Any) -> None:
        # A thread that the handler left behind may outlive the test's loop.
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(callback, *args)
