"""The entries that one attempt has open, and what every kind of entry does between its beginning and its end."""

import asyncio
import functools
import threading
import time
import weakref
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from .. import _proto as pb
from .._hub_connection import is_temporary
from ..errors import CancelledError, InvalidArgumentError, ReachError
from .entry import Entry, Scope, current_step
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

    def __init__(self, host: JournalHost, stored: StoredEntries, has_budget: bool = False) -> None:
        self.host = host
        self.has_budget = has_budget
        """A budget covers the call, so the hub must allow each step before it runs."""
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
        self._started_steps: set[Entry] = set()
        self._working_steps: set[Entry] = set()
        """The started steps inside which no entry is open."""
        self._parked_entries = 0
        self._ids_to_keep: list[str] = []
        self._unanswered_keeps = 0
        self._awaiting_keeps: list[Entry] = []

    # For the code of entries, in the order of use

    def enclosing_step(self) -> Entry | None:
        """The innermost step of this attempt that the running code is in."""
        step = current_step.get()
        if step is None or step.scope.owner is not self._top_scope.owner:
            return None
        return step

    def current_scope(self) -> Scope:
        step = self.enclosing_step()
        if step is None:
            return self._top_scope
        with self._lock:
            if step.inner_scope is None:
                step.inner_scope = Scope(step.scope.owner, step)
            return step.inner_scope

    def begin(self, entry: Entry, waiter: Waiter | None) -> pb.JournalEntry | None:
        """Opens an entry, and returns its stored outcome if that is replayed. No `waiter` means the running loop.

        A new step that has nothing to wait for is also marked as started, and then has its `started_at`.
        """
        if entry.scope.step is not None and len(entry.id.encode()) > MAX_ID_BYTES:
            raise self._misuse(f"steps are nested too deep: an entry's id has at most {MAX_ID_BYTES} bytes")
        with self._lock:
            self.raise_if_stopped()
            entry.waiter = waiter or self._loop_waiters.get(asyncio.get_running_loop()) or self._new_loop_waiter()
            if self._open_receives:
                self._abandon_cancelled_receives()
            self._open(entry)
            if self._ids_to_keep and self.is_durable:
                self._send_keeps()
            stored = self._stored.to_replay.pop(entry.id, None)
            if stored is None and entry.kind == "step" and not self.has_budget and self.is_clear(entry):
                self._try_to_start(entry)
            return stored

    async def replay(self, entry: Entry, stored: pb.JournalEntry) -> pb.JournalEntry:
        """Returns a stored outcome in its turn. It changes nothing outside, and so it need not wait for the keeps."""
        entry.is_kept = stored.kept
        with self._lock:
            self.raise_if_stopped()
            signal = entry.signal = entry.waiter.new_signal()
            for call_id in self._stored.guarded_calls_in(entry.id):
                self.host.send(pb.EntryRequest(entry_id=call_id, repeat=True), None)
            if _never_ends(entry, stored):
                self._park(entry)
            else:
                entry.waiter.replay(signal, stored)
        await entry.waiter.wait(signal)
        self.raise_if_stopped()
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

    async def check_budget(self, step: Entry) -> None:
        """Raises the hub's error if it does not allow the step."""
        await self.wait_until_clear(step)
        answer = await self.request(step, pb.EntryRequest(entry_id=step.id, check_budget=True))
        self.raise_if_stopped()
        if isinstance(answer, ReachError):
            self.mark_final_unless_temporary(answer)
            raise answer
        # The check is not recorded, so the journal does not show the step yet.
        step.needs_announcement = True

    async def wait_to_start_step(self, step: Entry) -> None:
        """Returns once the step is marked as started."""
        await self.wait_until_clear(step)
        with self._lock:
            self.raise_if_stopped()
            self._try_to_start(step)
        if step.started_at is not None:
            return

        def start() -> None:
            with self._lock:
                if step.is_open:
                    self._mark_started(step)
                    step.waiter.wake(step.signal)

        await self._wait(step, lambda: self.host.admit_step(step, start))

    def request(self, entry: Entry, request: pb.EntryRequest) -> Awaitable[EntryOutcome]:
        """Sends the request that does an entry. Await its outcome, and then call `raise_if_stopped`."""
        waiter = entry.waiter
        on_outcome = functools.partial(self._on_outcome, entry)
        with self._lock:
            self.raise_if_stopped()
            signal = entry.signal = waiter.new_signal()
            entry.needs_announcement = False
            # Any other entry goes at once, so that the hub can work on it even if the handler now blocks its loop.
            if entry.kind == "step" and waiter.loop is not None:
                self.host.send_after_turn(waiter.loop, request, on_outcome)
            else:
                self.host.send(request, on_outcome)
        return waiter.wait(signal)

    def raise_if_stopped(self) -> None:
        """The end of the attempt ends every wait, with no outcome."""
        if self._make_stop_error is not None:
            raise self._make_stop_error()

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

    def _misuse(self, message: str) -> InvalidArgumentError:
        """Makes an error that is final, because another attempt would run the same code."""
        error = InvalidArgumentError(message)
        self.final_errors.add(error)
        return error

    # For the host

    def activity(self) -> Activity:
        with self._lock:
            open_entries = len(self._open_steps) + len(self._open_waits)
            awaited_entries = open_entries - len(self._started_steps) - self._parked_entries
            return Activity(self._version, len(self._working_steps), awaited_entries, self._parked_entries)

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
            self.raise_if_stopped()
            signal = entry.signal = entry.waiter.new_signal()
            arrange_wake()
        await entry.waiter.wait(signal)
        self.raise_if_stopped()

    def _on_outcome(self, entry: Entry, outcome: EntryOutcome) -> None:
        if entry.kind != "step" and isinstance(outcome, pb.JournalEntry) and _never_ends(entry, outcome):
            with self._lock:
                self._park(entry)
            return
        entry.waiter.give(entry.signal, outcome)

    def _has_rivals(self) -> bool:
        return len(self._open_steps) + len(self._open_waits) > 1

    def _on_keep_answered(self, _: EntryOutcome) -> None:
        with self._lock:
            self._unanswered_keeps -= 1
            if self._unanswered_keeps == 0:
                for entry in self._awaiting_keeps:
                    entry.waiter.wake(entry.signal)
                self._awaiting_keeps.clear()

    # The lock is held in all that follows.

    def _new_loop_waiter(self) -> LoopWaiter:
        # A plain handler may use `asyncio.run` again and again.
        for closed_loop in [loop for loop in self._loop_waiters if loop.is_closed()]:
            del self._loop_waiters[closed_loop]
        loop = asyncio.get_running_loop()
        waiter = self._loop_waiters[loop] = LoopWaiter(self.host.handler_loop(loop), self._has_rivals)
        return waiter

    def _open(self, entry: Entry) -> None:
        scope = entry.scope
        if entry.kind == "step":
            if entry.name in scope.unfinished_steps:
                raise self._misuse(
                    f"another step named `{entry.name}` is unfinished; "
                    f'put what differs between them into the name, as in f"{entry.name} {{item}}"'
                )
            scope.unfinished_steps.add(entry.name)
            self._open_steps[entry.id] = entry
        else:
            self._open_waits[entry.id] = entry
            if entry.kind == "receive":
                self._open_receives[entry.id] = entry
        if entry.kind != "call":
            self.is_durable = True
        self.has_entries = True
        entry.is_open = True
        if scope.step is not None:
            scope.step.open_inner_entries += 1
            self._working_steps.discard(scope.step)
        self._note_change()

    def _close(self, entry: Entry) -> None:
        if not entry.is_open:
            return
        entry.is_open = False
        scope = entry.scope
        if entry.kind == "step":
            scope.unfinished_steps.remove(entry.name)
            del self._open_steps[entry.id]
            self._started_steps.discard(entry)
            self._working_steps.discard(entry)
        else:
            del self._open_waits[entry.id]
            self._open_receives.pop(entry.id, None)
            self._parked_entries -= entry.is_parked
        if scope.step is not None:
            scope.step.open_inner_entries -= 1
            if scope.step.open_inner_entries == 0 and scope.step in self._started_steps:
                self._working_steps.add(scope.step)
        self._note_change()

    def _try_to_start(self, step: Entry) -> None:
        # While another kind of entry is open, the handler's slot may be lent at any moment.
        if not self._open_waits and self.host.may_start_step_at_once():
            self._mark_started(step)

    def _mark_started(self, step: Entry) -> None:
        step.started_at = time.monotonic()
        self._started_steps.add(step)
        self._working_steps.add(step)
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
        if entry.kind != "step":
            self._send_abandon(entry)
        if entry.kind == "receive" and not entry.is_kept:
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
    return entry.kind == "receive" or not (outcome.HasField("error") or outcome.HasField("request"))
