"""One attempt, from its delivery until the hub has acknowledged its result."""

import asyncio
import enum
import logging
import math
import threading
from typing import Protocol

from . import _proto as pb
from ._attempt_result import failure
from ._attempt_services import AttemptServices
from ._handler_job import HandlerJob
from ._journal.journal import Journal
from ._journal.stored import StoredEntries, read_stored_entries
from ._journal_link import JournalLink, Waiting
from ._output.held import HeldOutput
from ._output.items import OutputItem
from ._progress import ProgressQueue
from ._transport.base import MAX_BATCH_BYTES
from .errors import ReachError

log = logging.getLogger("agent_reach")

# A handler that checks `context.cancelled` gets this long to stop at a point of its own choosing.
_CANCEL_GRACE_S = 0.5
# A handler's threads may each make its first entry or its first output at the same moment.
_FIRST_USE_LOCK = threading.Lock()


# From       Event                                                            To
# QUEUED     It gets a slot, while the agent is confirmed.                    RUNNING
# QUEUED     It is cancelled, or its journal cannot be read.                  FINISHED
# RUNNING    Its thread finds the agent unconfirmed, just before the start.   QUEUED
# RUNNING    Its handler begins to wait for an entry.                         WAITING
# RUNNING    Its handler returns or raises, or is cancelled before the start. FINISHED
# RUNNING    Its handler is unloaded, because the agent drains.               FINISHED
# WAITING    Its wait is over, and it gets a slot again.                      RUNNING
# WAITING    Its handler returns or raises, or is unloaded.                   FINISHED
# QUEUED     The agent reconnects while it is unconfirmed.                    DROPPED
# RUNNING    The same, if its handler has not started yet.                    DROPPED
# any        The hub acknowledges it, or the agent leaves.                    DROPPED
#
# Cancellation is a signal and not a state: a handler that has started stays RUNNING or WAITING until it returns.
# Nothing leaves DROPPED. A handler that is still at work then is cancelled, and keeps its slot until it returns.
class AttemptState(enum.Enum):
    QUEUED = enum.auto()
    """It waits for its journal to be read, for a slot, or for the hub to confirm that the agent is alive."""
    RUNNING = enum.auto()
    """Its handler has a slot."""
    WAITING = enum.auto()
    """Its handler waits for entries, and has lent its slot."""
    FINISHED = enum.auto()
    """Its result is held until the hub acknowledges it."""
    DROPPED = enum.auto()
    """It is no longer held. It must neither start nor send a result."""


class Slots(Protocol):
    """What an attempt needs from `HeldAttempts`."""

    def request_slot(self, attempt: "Attempt") -> None:
        """Puts the attempt at the end of the queue for slots."""

    def request_slot_once_confirmed(self, attempt: "Attempt") -> None:
        """Sets the attempt aside until the hub has confirmed the agent."""

    def release_slot(self) -> None:
        """Frees one slot."""


class Attempt:
    """Its methods run on the SDK's loop, unless they say otherwise. Only that loop changes its state."""

    def __init__(self, delivery: pb.Attempt, slots: Slots, services: AttemptServices) -> None:
        self.delivery = delivery
        self.state = AttemptState.QUEUED
        self.is_cancelled = False
        self.came_during_drain = services.stream.hello.draining
        self._slots = slots
        self._services = services
        self._outbox = services.stream.outbox
        self._progress = ProgressQueue()
        self._output: HeldOutput | None = None
        """This is made at the handler's first `emit` or `usage`."""

        # The state does not imply these three, because the handler of a DROPPED attempt may still be at work.
        self.has_slot = False
        self._job: HandlerJob | None = None
        self._result: pb.AttemptResult | None = None

        self._journal_reader: asyncio.Task[None] | None = None
        self._stored_entries: StoredEntries | None = None
        self._link: JournalLink | None = None
        """This is made at the handler's first entry, so that a handler with none pays nothing for it."""
        self.journal_if_any: Journal | None = None
        self._waiting = Waiting.NO
        self._wants_slot_back = False
        """It is in the queue to get its slot back."""

    @property
    def needs_slot(self) -> bool:
        """While it was in the queue, it may have finished, or its handler may have begun to wait again."""
        return self._result is None and self._waiting is Waiting.NO

    def read_journal_and_queue(self) -> None:
        """Asks for a slot once the entries of earlier attempts have been read."""
        self._journal_reader = asyncio.create_task(self._read_journal())

    def take_slot(self) -> None:
        """Starts the handler, or lets it resume after its wait."""
        self.has_slot = True
        self._wants_slot_back = False
        self._set_state(AttemptState.RUNNING)
        if self._job is None:
            self._start_job()
            return
        self._send_lending(Waiting.NO)
        if self._link is not None:
            self._link.review()

    def skip_turn(self) -> None:
        """Leaves the queue without a slot."""
        self._wants_slot_back = False

    def cancel(self) -> None:
        """Signals that nobody wants the result. The hub still gets one, since that is what frees the slot there."""
        if self.is_cancelled or self._result is not None:
            return
        self.is_cancelled = True
        if self._job is None:
            self._finish_without_starting()
            return
        asyncio.get_running_loop().call_later(_CANCEL_GRACE_S, self._interrupt_handler)
        if self._link is not None:
            self._link.close()
            self.set_waiting(Waiting.NO)

    def drop(self) -> None:
        """Call it when the attempt is no longer held."""
        self._set_state(AttemptState.DROPPED)
        self.cancel()
        if self._output is not None:
            self._output.discard()

    def prevent_start(self) -> bool:
        """Returns true if the handler had not started. The caller must then drop the attempt."""
        if self.state is AttemptState.QUEUED:
            return True
        return self._job is not None and self._job.prevent_start()

    def resend_state(self) -> None:
        """Tells a new stream where this attempt stands, since the old one may have lost its last frames."""
        if self._job is not None and self._job.has_started:
            self._services.start_announcer.announce(self._job)
        if self._output is not None:
            self._output.resend()
        if self._link is not None:
            self._link.resend_requests()
        if self.state is AttemptState.WAITING:
            self._send_lending(Waiting.YES if self._waiting is Waiting.NO else self._waiting)
        if self.state is AttemptState.FINISHED:
            self._send_result()

    def on_entry_answer(self, answer: pb.EntryAnswer) -> None:
        if self._link is not None:
            self._link.on_answer(answer)

    def on_output_ack(self, number: int) -> None:
        if self._output is not None:
            self._output.acknowledge(number)

    def on_drain(self) -> None:
        if self._link is not None:
            self._link.review()

    def report_progress(self, report: pb.AttemptProgress) -> None:
        """Queues a report. Any thread may call this."""
        if self._result is not None:
            return
        size_bytes = report.ByteSize()
        if size_bytes > self._services.stream.max_result_bytes:
            log.warning(
                "a report of %s has %d bytes, more than the hub takes; it goes empty", self.delivery.skill, size_bytes
            )
            report = pb.AttemptProgress()
        report.attempt_id = self.delivery.attempt_id
        queue_was_empty = self._progress.add(report)
        if queue_was_empty:
            self._services.sdk_loop_queue.post(self._services.send_turns.request, self._send_progress)

    def add_output(self, item: OutputItem) -> None:
        """Holds a chunk or a report of usage, and never waits. Any thread may call this."""
        if self._has_ended():
            return
        if self._output is None:
            with _FIRST_USE_LOCK:
                self._open_output()
        assert self._output is not None
        self._output.add(item)

    def journal(self) -> Journal:
        """Returns the handler's journal, which is made at first use. Any thread may call this."""
        if self.journal_if_any is None:
            with _FIRST_USE_LOCK:
                self._open_journal()
        assert self.journal_if_any is not None
        return self.journal_if_any

    def _set_state(self, state: AttemptState) -> None:
        if self.state is not AttemptState.DROPPED:
            self.state = state

    def _has_ended(self) -> bool:
        return self._result is not None or self.state is AttemptState.DROPPED

    # Starting and finishing

    def _start_job(self) -> None:
        self._job = HandlerJob(self, self._services, on_result=self._finish, on_unconfirmed=self._return_to_queue)
        self._services.start_announcer.watch(self._job)
        self._services.runner.start(self._job)

    def _return_to_queue(self) -> None:
        """The handler's thread found the agent unconfirmed, and did not start the handler."""
        if self.is_cancelled:
            self._finish_without_starting()
            return
        self._forget_job()
        self._set_state(AttemptState.QUEUED)
        # That thread may have been the first to notice the silence, so the hub may not have been asked yet.
        self._services.stream.check_liveness()
        self._slots.request_slot_once_confirmed(self)
        self._release_slot()

    def _interrupt_handler(self) -> None:
        if self._job is not None:
            self._services.runner.interrupt(self._job)

    def _finish_without_starting(self) -> None:
        self._finish(failure(self.delivery, "it was cancelled before it started"))

    def _finish(self, result: pb.AttemptResult) -> None:
        # The result must not overtake the handler's last reports.
        self._send_progress(math.inf)
        if self._link is not None and self._stored_entries is not None:
            result.skipped_entry_id = self._stored_entries.skipped_entry_id()
        self._result = result
        if self._output is not None:
            self._output.close()
            self.announce_start()
        self._forget_job()
        if self._journal_reader is not None:
            self._journal_reader.cancel()
        if self._link is not None:
            self._link.close()
        # The hub may have delivered a dropped attempt again under the same id, and would take this result for that one.
        if self.state is not AttemptState.DROPPED:
            self._set_state(AttemptState.FINISHED)
            self._send_result()
        self._release_slot()

    def _forget_job(self) -> None:
        if self._job is not None:
            self._services.start_announcer.forget(self._job)
            self._job = None

    def _release_slot(self) -> None:
        if self.has_slot:
            self.has_slot = False
            self._slots.release_slot()

    # Output

    def _open_output(self) -> None:
        if self._output is not None:
            return
        output = HeldOutput(self.delivery.attempt_id, self._services)
        if self._link is not None:
            self._link.send_entries_after(output)
        self._output = output
        self._services.sdk_loop_queue.post(self._start_output, output)

    def _start_output(self, output: HeldOutput) -> None:
        # If the attempt has ended meanwhile, its result has taken the output along.
        if not self._has_ended():
            self.announce_start()
            output.send()

    # The journal

    async def _read_journal(self) -> None:
        try:
            self._stored_entries = await read_stored_entries(self._services.settings.hub, self.delivery)
        except ReachError as error:
            log.warning("the journal of a call of %s could not be read: %r", self.delivery.skill, str(error))
            self._finish(failure(self.delivery, f"its journal could not be read: {error}"))
            return
        self._slots.request_slot(self)

    def _open_journal(self) -> None:
        if self.journal_if_any is not None:
            return
        link = JournalLink(self, self._job, self._services, self._stored_entries or StoredEntries())
        if self._output is not None:
            link.send_entries_after(self._output)
        self._link = link
        # The SDK's loop first changes the state, and then looks for a link. Here the order is the reverse, so at least
        # one of the two sees what the other has done.
        if self.is_cancelled or self._job is None:
            link.journal.cancel()
        elif self._services.stream.hello.draining:
            link.on_change()
        self.journal_if_any = link.journal

    def announce_start(self) -> None:
        if self._job is not None:
            self._services.start_announcer.announce_if_due(self._job)

    def set_waiting(self, waiting: Waiting) -> None:
        if waiting is self._waiting:
            return
        self._waiting = waiting
        if waiting is not Waiting.NO:
            self._set_state(AttemptState.WAITING)
            self.announce_start()
            self._send_lending(waiting)
            self._release_slot()
        elif not self._wants_slot_back:
            self._wants_slot_back = True
            self._slots.request_slot(self)

    def suspend(self, entry_ids: list[str]) -> None:
        log.debug("a handler of %s is unloaded, and waits for %s", self.delivery.skill, entry_ids)
        self.announce_start()
        suspension = pb.Suspension(entry_ids=entry_ids)
        self._finish(pb.AttemptResult(attempt_id=self.delivery.attempt_id, suspended=suspension))

    # Frames to the hub

    def _send_lending(self, waiting: Waiting) -> None:
        self._outbox.next_frame().lending.add(
            attempt_id=self.delivery.attempt_id,
            waiting=waiting is not Waiting.NO,
            step_running=waiting is Waiting.BESIDE_STEP,
        )

    def _send_progress(self, wanted_bytes: float = MAX_BATCH_BYTES) -> bool:
        """Sends the oldest reports, and returns whether any are left.

        They are lost if there is no stream, or if the handler has ended.
        """
        reports = self._progress.take(wanted_bytes)
        if not reports or self._job is None:
            return False
        self._services.start_announcer.announce_if_due(self._job)
        for report, size_bytes in reports:
            self._outbox.next_frame(size_bytes).progress.append(report)
        return not self._progress.is_empty

    def _send_result(self) -> None:
        if self._output is None:
            self._write_result()
        else:
            self._output.write_after(self._write_result)

    def _write_result(self) -> None:
        assert self._result is not None
        self._outbox.next_frame(self._result.ByteSize()).results.append(self._result)
