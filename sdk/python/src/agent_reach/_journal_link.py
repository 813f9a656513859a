"""Joins a handler's journal to its attempt's stream and slot."""

import asyncio
import enum
import time
import weakref
from collections.abc import Callable
from typing import Protocol

from . import _proto as pb
from ._attempt_services import AttemptServices
from ._entry_requests import EntryRequests
from ._journal.entry import Entry
from ._journal.host import OutcomeCallback
from ._journal.journal import Activity, Journal
from ._journal.settling import HandlerLoop
from ._journal.stored import StoredEntries
from ._journal.waiters import EntryOutcome
from ._output.held import HeldOutput
from ._runner import Job
from ._suspender import Suspender

# A step that has run for this long is announced, so that the journal shows it. Quicker ones save the write.
_ANNOUNCE_STEP_AFTER_S = 0.1


class Waiting(enum.Enum):
    NO = enum.auto()
    YES = enum.auto()
    BESIDE_STEP = enum.auto()
    """It waits for a nested call while one of its steps works."""


class LinkedAttempt(Protocol):
    """What the link needs from `Attempt`."""

    delivery: pb.Attempt
    has_slot: bool
    came_during_drain: bool

    def announce_start(self) -> None:
        """Tells the hub that the handler has started, if that is still to be done."""

    def set_waiting(self, waiting: Waiting) -> None:
        """Lends the slot, or asks for it back. The attempt calls `review` when it has got it."""

    def suspend(self, entry_ids: list[str]) -> None:
        """Ends the attempt, whose handler has been unloaded."""


class JournalLink:
    """The `JournalHost` of an attempt. Apart from the methods of that protocol, it runs on the SDK's loop."""

    def __init__(
        self, attempt: LinkedAttempt, job: Job | None, services: AttemptServices, stored: StoredEntries
    ) -> None:
        """There is no `job` if a task makes the first entry after its handler has returned."""
        delivery = attempt.delivery
        self.journal = Journal(self, stored, delivery.has_budget)
        self.max_result_bytes = services.stream.max_result_bytes
        # The attempt owns the link. With a cycle, its payload would stay in memory until a full garbage collection.
        self._attempt: LinkedAttempt = weakref.proxy(attempt)
        self._services = services
        self._hello = services.stream.hello
        self._liveness = services.stream.liveness
        self._sdk_loop_queue = services.sdk_loop_queue
        self._requests = EntryRequests(delivery.attempt_id, services.stream, services.settings.hub.resend_for_s)
        suspend_after_s = services.suspend_after_ms(delivery.skill) / 1000
        self._suspender: Suspender | None = None
        if job is not None and not delivery.at_most_once:
            self._suspender = Suspender(job, self.journal, self._requests, services, suspend_after_s, attempt.suspend)

        self._is_closed = False
        self._has_announced_start = False
        self._waiting = Waiting.NO
        self._held_outcomes: list[tuple[OutcomeCallback, EntryOutcome]] = []
        """They wait until the handler has its slot back."""
        self._steps_to_admit: list[tuple[Entry, Callable[[], None]]] = []
        self._review_is_posted = False
        self._watches_steps = False
        self._step_timer: asyncio.TimerHandle | None = None

    # For the journal, on any thread

    def handler_loop(self, loop: asyncio.AbstractEventLoop) -> HandlerLoop:
        return self._services.runner.handler_loop(loop)

    def send(self, request: pb.EntryRequest, on_outcome: OutcomeCallback | None) -> None:
        self._sdk_loop_queue.post(self._send, request, on_outcome)

    def send_after_turn(
        self, loop: asyncio.AbstractEventLoop, request: pb.EntryRequest, on_outcome: OutcomeCallback
    ) -> None:
        self._sdk_loop_queue.post_after_turn(loop, self._send, request, on_outcome)

    def may_start_step_at_once(self) -> bool:
        if self._hello.draining or not self._attempt.has_slot or not self._liveness.allows_start_now():
            return False
        if not self._watches_steps:
            self._watches_steps = True
            self._sdk_loop_queue.post(self._watch_steps)
        return True

    def admit_step(self, step: Entry, start: Callable[[], None]) -> None:
        self._sdk_loop_queue.post(self._queue_step, step, start)

    def on_change(self) -> None:
        if not self._review_is_posted:
            self._review_is_posted = True
            self._sdk_loop_queue.post(self._review_as_posted)

    # For the attempt

    def on_answer(self, answer: pb.EntryAnswer) -> None:
        ending = self._requests.on_answer(answer)
        if ending is not None and not self.journal.is_watched:
            # This is the usual case of a handler that takes one step after another, and keeps its slot.
            on_outcome, outcome = ending
            on_outcome(outcome)
            return
        if ending is not None:
            self._held_outcomes.append(ending)
        self.review()

    def send_entries_after(self, output: HeldOutput) -> None:
        """From now on, no entry overtakes the handler's output. Any thread may call this."""
        self._requests.output = output

    def resend_requests(self) -> None:
        self._requests.resend_all()

    def close(self) -> None:
        """The attempt has finished or was cancelled, so no more requests will be answered."""
        self._is_closed = True
        self.journal.cancel()
        self._requests.forget_all_but_abandons()
        self._held_outcomes.clear()
        if self._suspender is not None:
            self._suspender.stop()
            self._suspender = None
        if self._step_timer is not None:
            self._step_timer.cancel()

    def review(self) -> None:
        """Brings the slot, the steps that wait to start, the held outcomes and the suspension up to date."""
        if self._is_closed:
            return
        # This is set before the activity is read, so that no change after that reading can go unheard.
        self.journal.is_watched = True
        activity = self.journal.activity()
        self._update_waiting(activity)
        if self._attempt.has_slot or self._waiting is not Waiting.NO:
            self._admit_steps()
            self._give_held_outcomes()
        if self._suspender is not None:
            self._suspender.review(self._must_leave())
        may_wait = self._requests.wait_count or activity.parked_entries or self._steps_to_admit
        if self._attempt.has_slot and not may_wait and not self._hello.draining:
            self.journal.is_watched = False

    def _review_as_posted(self) -> None:
        self._review_is_posted = False
        self.review()

    def _send(self, request: pb.EntryRequest, on_outcome: OutcomeCallback | None) -> None:
        if self._is_closed:
            return
        if not self._has_announced_start:
            self._has_announced_start = True
            self._attempt.announce_start()
        is_wait = self._requests.send(request, on_outcome)
        if is_wait or self.journal.is_watched:
            self.review()

    def _must_leave(self) -> bool:
        """Whether the handler is to be unloaded for a drain, even if it does not only wait."""
        if not self._hello.draining or not self.journal.is_durable:
            return False
        return self._suspender is not None and not self._attempt.came_during_drain

    def _update_waiting(self, activity: Activity) -> None:
        self._steps_to_admit = [(step, start) for step, start in self._steps_to_admit if step.is_open]
        has_step_at_work = activity.working_steps > 0 or (bool(self._steps_to_admit) and not self._must_leave())
        if self._requests.has_nested_call:
            waiting = Waiting.BESIDE_STEP if has_step_at_work else Waiting.YES
        elif (self._requests.wait_count or activity.parked_entries) and not has_step_at_work:
            waiting = Waiting.YES
        else:
            waiting = Waiting.NO
        if waiting is not self._waiting:
            self._waiting = waiting
            self._attempt.set_waiting(waiting)

    def _give_held_outcomes(self) -> None:
        for on_outcome, outcome in self._held_outcomes:
            on_outcome(outcome)
        self._held_outcomes.clear()

    # Steps

    def _queue_step(self, step: Entry, start: Callable[[], None]) -> None:
        self._steps_to_admit.append((step, start))
        self.review()

    def _admit_steps(self) -> None:
        if not self._steps_to_admit or self._must_leave():
            return
        self._services.stream.check_liveness()
        if self._liveness.is_unconfirmed:
            self._services.awaiting_confirmation.add(self.review)
            return
        for _, start in self._steps_to_admit:
            start()
        self._steps_to_admit.clear()
        self._watch_steps()

    def _watch_steps(self, delay_s: float = _ANNOUNCE_STEP_AFTER_S) -> None:
        """One timer serves all of the attempt's steps."""
        self._watches_steps = True
        if self._step_timer is None and not self._is_closed:
            self._step_timer = asyncio.get_running_loop().call_later(delay_s, self._announce_slow_steps)

    def _announce_slow_steps(self) -> None:
        # The flag is cleared first. So a step that starts from here on is either seen below, or asks for a new timer.
        self._watches_steps = False
        self._step_timer = None
        now = time.monotonic()
        for step in self.journal.open_steps():
            if step.started_at is None or not step.needs_announcement:
                continue
            remaining_s = step.started_at + _ANNOUNCE_STEP_AFTER_S - now
            if remaining_s > 0:
                self._watch_steps(remaining_s)
                continue
            step.needs_announcement = False
            self._attempt.announce_start()
            self._requests.announce_step(step.id, step.name)
