"""The entries that one attempt has open, and what every kind of entry does between its beginning and its end."""

import asyncio
import functools
import threading
import time
import weakref
from collections.abc import Callable
from typing import NamedTuple

from .. import _proto as pb
from .._hub_connection import is_temporary
from ..errors import CancelledError, InvalidArgumentError, ReachError
from .entry import Entry, Kind, Scope, current_step
from .host import JournalHost
from .ids import MAX_ID_BYTES
from .stored import StoredEntries, state_of
from .waiters import EntryOutcome, LoopWaiter, Waiter


class Unloaded(asyncio.CancelledError):
    """Stops a handler whose call is suspended.

    `except Exception` does not catch it. As a kind of cancel, it also ends the handler's tasks without any complaint
    from asyncio.
    """


class Activity(NamedTuple):
    """What a handler is doing at one moment."""

    version: int
    """It changes whenever an entry begins or ends, or a step starts."""
    working_steps: int
    awaited_entries: int
    """The open entries, without those that are parked and the steps whose code has started."""
    parked_entries: int


class Journal:
    """It is safe to use from any thread."""

    def __init__(self, host: JournalHost, stored: StoredEntries) -> None:
        self.host = host
        self.is_durable = stored.is_durable
        self.has_entries = False
        """This attempt has begun an entry."""
        self.is_unloaded = False
        self.is_watched = False
        """The host sets this if it wants to hear of every change."""
        # The references are weak, so that a long handler does not keep every error that it has caught.
        self.final_errors: weakref.WeakSet[ReachError] = weakref.WeakSet()
        """The errors of entries that end the call with no retry, if the handler lets them through."""
        self._stored = stored
        self._top_scope = Scope(owner=object(), step=None)
        self._loop_waiters: dict[asyncio.AbstractEventLoop, LoopWaiter] = {}

        self._lock = threading.Lock()
        """It guards all that follows, and the state of each entry."""
        self._make_stop_error: Callable[[], BaseException] | None = None
        self._version = 0
        self._open_steps: dict[str, Entry] = {}
        self._open_waits: dict[str, Entry] = {}
        """The open entries that are not steps."""
        self._open_receives: dict[str, Entry] = {}
        self._started_steps = 0
        self._working_steps = 0
        self._parked_entries = 0
        self._ids_to_keep: list[str] = []
        self._unanswered_keeps = 0
        self._awaiting_keeps: list[Entry] = []

    # For the code of entries, in the order of use

    def current_scope(self) -> Scope:
        scope = current_step.get()
        if scope is None or scope.owner is not self._top_scope.owner:
            return self._top_scope
        return scope

    def begin(self, entry: Entry, waiter: Waiter | None) -> pb.JournalEntry | None:
        """Opens an entry, and returns its stored outcome if that is replayed. No `waiter` means the running loop."""
        if entry.scope.step is not None and len(entry.id.encode()) > MAX_ID_BYTES:
            raise InvalidArgumentError(f"steps are nested too deep: an entry's id has at most {MAX_ID_BYTES} bytes")
        with self._lock:
            self._raise_if_stopped()
            if entry.kind is Kind.STEP and entry.name in entry.scope.unfinished_steps:
                raise InvalidArgumentError(
                    f"another step named `{entry.name}` is unfinished; "
                    f'put what differs between them into the name, as in f"{entry.name} {{item}}"'
                )
            entry.waiter = waiter or self._loop_waiter()
            if self._open_receives:
                self._abandon_cancelled_receives()
            self._open(entry)
            if self._ids_to_keep and self.is_durable:
                self._send_keeps()
            return self._stored.to_replay.pop(entry.id, None)

    async def replay(self, entry: Entry, stored: pb.JournalEntry) -> pb.JournalEntry:
        """Returns a stored outcome in its turn. It changes nothing outside, and so it need not wait for the keeps."""
        entry.is_kept = stored.kept
        with self._lock:
            self._raise_if_stopped()
            signal = entry.signal = entry.waiter.new_signal()
            for call_id in self._stored.guarded_calls_in(entry.id):
                self.host.send(pb.EntryRequest(entry_id=call_id, repeat=True), None)
            if _never_ends(entry, stored):
                self._park(entry)
            else:
                entry.waiter.replay(signal, stored)
        await entry.waiter.wait(signal)
        self._raise_if_stopped()
        return stored

    def is_clear(self, entry: Entry) -> bool:
        """Whether a new entry may be done at once. If not, it must `wait_until_clear`."""
        return not (self._unanswered_keeps or self._stored.to_replay or entry.waiter.is_replaying)

    async def wait_until_clear(self, entry: Entry) -> None:
        """Waits until earlier failures are kept, and the replayed outcomes that are awaited have been given out."""
        if self._unanswered_keeps:
            await self._wait(entry, functools.partial(self._wake_after_keeps, entry))
        if self._stored.to_replay or entry.waiter.is_replaying:
            await self._wait(entry, lambda: entry.waiter.wake_after_replay(entry.signal))

    def try_start_step(self, step: Entry) -> bool:
        """Marks the step's code as running, if that needs no word from the host. If not, `wait_to_start_step`."""
        with self._lock:
            self._raise_if_stopped()
            # While another kind of entry is open, the handler's slot may be lent at any moment.
            if self._open_waits or not self.host.may_start_step_at_once():
                return False
            self._mark_started(step)
            return True

    async def wait_to_start_step(self, step: Entry) -> None:
        def start() -> None:
            with self._lock:
                if step.is_open:
                    self._mark_started(step)
                    step.waiter.wake(step.signal)

        await self._wait(step, lambda: self.host.admit_step(step, start))

    async def request(self, entry: Entry, request: pb.EntryRequest) -> EntryOutcome:
        """Sends the request that does an entry, and returns its outcome in its turn."""
        with self._lock:
            self._raise_if_stopped()
            signal = entry.signal = entry.waiter.new_signal()
            entry.needs_announcement = False
            self.host.send(request, functools.partial(self._on_outcome, entry))
        outcome: EntryOutcome = await entry.waiter.wait(signal)
        self._raise_if_stopped()
        return outcome

    def end(self, entry: Entry, must_keep: bool) -> None:
        """The handler has been given the outcome. Any entry that did not succeed is one to keep."""
        with self._lock:
            self._close(entry)
            if must_keep and not entry.is_kept:
                self._ids_to_keep.append(entry.id)

    def abandon(self, entry: Entry) -> None:
        """The handler has stopped waiting for the outcome."""
        with self._lock:
            self._abandon(entry)

    def mark_final_unless_temporary(self, refusal: ReachError) -> None:
        """A hub that was overloaded or away may well take the entry from the next attempt."""
        if not is_temporary(refusal):
            self.final_errors.add(refusal)

    # For the host

    def activity(self) -> Activity:
        with self._lock:
            open_entries = len(self._open_steps) + len(self._open_waits)
            awaited_entries = open_entries - self._started_steps - self._parked_entries
            return Activity(self._version, self._working_steps, awaited_entries, self._parked_entries)

    def open_steps(self) -> list[Entry]:
        with self._lock:
            return list(self._open_steps.values())

    def open_waits(self) -> list[Entry]:
        with self._lock:
            return list(self._open_waits.values())

    def unload(self, version: int | None = None) -> bool:
        """Stops the handler's entries for a suspension, unless anything has happened since a given `version`."""
        with self._lock:
            if version not in (None, self._version) or self._make_stop_error is not None:
                return False
            self.is_unloaded = True
            self._stop(lambda: Unloaded("the call is suspended, and its handler will run again"))
            return True

    def cancel(self) -> None:
        """Fails the open entries and all later ones, because nobody wants the attempt's result."""
        with self._lock:
            self._stop(lambda: CancelledError("the handler's own call has ended"))

    def on_handler_ended(self) -> None:
        """Call it before the handler's result is sent. It fails what the handler's tasks have left open."""
        with self._lock:
            for receive in list(self._open_receives.values()):
                self._send_abandon(receive)
            self._stop(lambda: CancelledError("the handler has returned, so its context makes no more entries"))

    # Waiting

    async def _wait(self, entry: Entry, arrange_wake: Callable[[], None]) -> None:
        with self._lock:
            self._raise_if_stopped()
            signal = entry.signal = entry.waiter.new_signal()
            arrange_wake()
        await entry.waiter.wait(signal)
        self._raise_if_stopped()

    def _raise_if_stopped(self) -> None:
        if self._make_stop_error is not None:
            raise self._make_stop_error()

    def _on_outcome(self, entry: Entry, outcome: EntryOutcome) -> None:
        if entry.kind is not Kind.STEP and isinstance(outcome, pb.JournalEntry) and _never_ends(entry, outcome):
            with self._lock:
                self._park(entry)
            return
        has_rivals = len(self._open_steps) + len(self._open_waits) > 1
        entry.waiter.give(entry.signal, outcome, has_rivals)

    def _on_keep_answered(self, _: EntryOutcome) -> None:
        with self._lock:
            self._unanswered_keeps -= 1
            if self._unanswered_keeps == 0:
                for entry in self._awaiting_keeps:
                    entry.waiter.wake(entry.signal)
                self._awaiting_keeps.clear()

    # The lock is held in all that follows.

    def _loop_waiter(self) -> LoopWaiter:
        loop = asyncio.get_running_loop()
        waiter = self._loop_waiters.get(loop)
        if waiter is None:
            # A plain handler may use `asyncio.run` again and again.
            for closed_loop in [other for other in self._loop_waiters if other.is_closed()]:
                del self._loop_waiters[closed_loop]
            waiter = self._loop_waiters[loop] = LoopWaiter(self.host.handler_loop(loop))
        return waiter

    def _open(self, entry: Entry) -> None:
        entry.is_open = True
        self.has_entries = True
        if entry.kind is not Kind.CALL:
            self.is_durable = True
        if entry.kind is Kind.STEP:
            self._open_steps[entry.id] = entry
            entry.scope.unfinished_steps.add(entry.name)
        else:
            self._open_waits[entry.id] = entry
            if entry.kind is Kind.RECEIVE:
                self._open_receives[entry.id] = entry
        if entry.scope.step is not None:
            self._count_inner_entry(entry.scope.step, +1)
        self._note_change()

    def _close(self, entry: Entry) -> None:
        if not entry.is_open:
            return
        if entry.kind is Kind.STEP:
            self._working_steps -= entry.is_working_step
            self._started_steps -= entry.started_at is not None
            del self._open_steps[entry.id]
            entry.scope.unfinished_steps.remove(entry.name)
        else:
            self._parked_entries -= entry.is_parked
            del self._open_waits[entry.id]
            self._open_receives.pop(entry.id, None)
        entry.is_open = False
        if entry.scope.step is not None:
            self._count_inner_entry(entry.scope.step, -1)
        self._note_change()

    def _count_inner_entry(self, step: Entry, change: int) -> None:
        self._working_steps -= step.is_working_step
        step.open_inner_entries += change
        self._working_steps += step.is_working_step

    def _mark_started(self, step: Entry) -> None:
        step.started_at = time.monotonic()
        self._started_steps += 1
        self._working_steps += step.is_working_step
        self._note_change()

    def _park(self, entry: Entry) -> None:
        if entry.is_open:
            entry.is_parked = True
            self._parked_entries += 1
            self._version += 1
            self.host.on_change()

    def _note_change(self) -> None:
        self._version += 1
        if self.is_watched:
            self.host.on_change()

    def _abandon(self, entry: Entry) -> None:
        if not entry.is_open:
            return
        self._close(entry)
        if entry.kind is not Kind.STEP:
            self._send_abandon(entry)
        if entry.kind is Kind.RECEIVE and not entry.is_kept:
            self._ids_to_keep.append(entry.id)

    def _send_abandon(self, entry: Entry) -> None:
        if self._make_stop_error is None:
            self.host.send(pb.EntryRequest(entry_id=entry.id, abandon=True), None)

    def _abandon_cancelled_receives(self) -> None:
        """A cancelled task hears of it only in the next turn. Its receive must not take a later one's message."""
        for receive in list(self._open_receives.values()):
            if receive.signal is not None and receive.signal.cancelled():
                self._abandon(receive)

    def _send_keeps(self) -> None:
        self._unanswered_keeps += len(self._ids_to_keep)
        for entry_id in self._ids_to_keep:
            self.host.send(pb.EntryRequest(entry_id=entry_id, keep=True), self._on_keep_answered)
        self._ids_to_keep.clear()

    def _wake_after_keeps(self, entry: Entry) -> None:
        if self._unanswered_keeps:
            self._awaiting_keeps.append(entry)
        else:
            entry.waiter.wake(entry.signal)

    def _stop(self, make_error: Callable[[], BaseException]) -> None:
        if self._make_stop_error is not None:
            return
        self._make_stop_error = make_error
        for entry in (*self._open_steps.values(), *self._open_waits.values()):
            if entry.signal is not None:
                entry.waiter.wake(entry.signal)


def _never_ends(entry: Entry, outcome: pb.JournalEntry) -> bool:
    """Whether the entry was abandoned, and has no error to give. So a cancelled receive takes no message on replay."""
    if state_of(outcome) != "cancelled":
        return False
    return entry.kind is Kind.RECEIVE or not (outcome.HasField("error") or outcome.HasField("request"))
