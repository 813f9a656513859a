"""Decides when a durable handler is unloaded."""

import asyncio
import time
from collections.abc import Callable

from ._attempt_services import AttemptServices
from ._entry_requests import EntryRequests
from ._journal.awaiting import Awaits, Finding, what_handler_awaits
from ._journal.journal import Activity, Journal
from ._runner import Job

# A handler that has just begun to wait may be about to begin more, so it is looked at only after this long.
_SETTLING_S = 0.01
# While a handler may be doing work that is in no step, it is looked at this often.
_RECHECK_INTERVAL_S = 1


class Suspender:
    """It runs on the SDK's loop, but for two methods that say otherwise."""

    def __init__(
        self,
        job: Job,
        journal: Journal,
        requests: EntryRequests,
        services: AttemptServices,
        suspend_after_s: float,
        on_unloaded: Callable[[list[str]], None],
    ) -> None:
        self._job = job
        self._journal = journal
        self._requests = requests
        self._services = services
        self._suspend_after_s = suspend_after_s
        self._on_unloaded = on_unloaded
        self._timer: asyncio.TimerHandle | None = None
        self._check_is_soon = False
        self._is_stopped = False
        self._must_leave = False
        self._waiting_since = 0.0
        self._last_version = -1
        self._last_finding = Finding(Awaits.ENTRIES)

    def review(self, must_leave: bool) -> None:
        """Call it whenever the entries or their answers have changed. `must_leave` unloads even a working handler."""
        self._must_leave = must_leave
        may_be_due = self._must_leave or self._requests.all_only_wait
        if may_be_due and self._journal.is_durable and not self._check_is_soon:
            self._check_after(_SETTLING_S)
            self._check_is_soon = True

    def stop(self) -> None:
        self._is_stopped = True
        if self._timer is not None:
            self._timer.cancel()

    def _check_after(self, delay_s: float) -> None:
        if self._is_stopped or self._check_is_soon:
            return
        if self._timer is not None:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(delay_s, self._check)

    def _check(self) -> None:
        self._check_is_soon = False
        activity = self._journal.activity()
        if activity.working_steps or self._requests.has_unstored:
            return
        if not self._must_leave and not self._only_waits(activity):
            return
        if self._job.task is None:
            self._look_at_handler(activity.version)
        else:
            self._services.runner.call_on_loop_of(self._job, self._look_at_handler, activity.version)

    def _only_waits(self, activity: Activity) -> bool:
        has_every_outcome = activity.awaited_entries == self._requests.wait_count
        return self._requests.all_only_wait and has_every_outcome

    def _look_at_handler(self, version: int) -> None:
        """For an async handler this runs on its loop, where its tasks stand still meanwhile."""
        finding = what_handler_awaits(self._job, self._journal.open_waits())
        self._services.sdk_loop_queue.post(self._decide, version, finding)

    def _decide(self, version: int, finding: Finding) -> None:
        activity = self._journal.activity()
        if self._is_stopped or activity.version != version:
            # Whatever changed the version has asked for another review.
            return
        only_waits = self._only_waits(activity)
        if self._must_leave:
            # With no ids the call resumes at once, which is right whatever the handler was doing.
            is_sure = only_waits and finding.awaits is Awaits.ENTRIES
            self._unload(version, self._requests.waiting_entry_ids() if is_sure else [])
            return
        if not only_waits:
            return

        remaining_s = self._remaining_s(version, finding)
        if finding.awaits is Awaits.OTHER_WORK:
            self._check_after(max(min(remaining_s, _RECHECK_INTERVAL_S), _SETTLING_S))
        elif remaining_s <= 0:
            self._unload(version, self._requests.waiting_entry_ids())
        elif finding.awaits is Awaits.UNKNOWN:
            self._check_after(min(remaining_s, _RECHECK_INTERVAL_S))
        else:
            self._check_after(remaining_s)

    def _remaining_s(self, version: int, finding: Finding) -> float:
        """How much longer a handler whose entries only wait stays loaded."""
        now = time.monotonic()
        has_run = version != self._last_version or finding != self._last_finding
        if has_run or finding.awaits is Awaits.OTHER_WORK:
            self._waiting_since = now
        self._last_version = version
        self._last_finding = finding

        if self._services.stream.hello.draining and finding.awaits is not Awaits.OTHER_WORK:
            return 0
        if finding.awaits is Awaits.ENTRIES and self._requests.longest_sleep_s() > self._suspend_after_s:
            return 0
        return self._waiting_since + self._suspend_after_s - now

    def _unload(self, version: int, entry_ids: list[str]) -> None:
        task = self._job.task
        if task is None:
            self._stop_handler(version, entry_ids, task)
        else:
            self._services.runner.call_on_loop_of(self._job, self._stop_handler, version, entry_ids, task)

    def _stop_handler(self, version: int, entry_ids: list[str], task: "asyncio.Task[None] | None") -> None:
        """For an async handler this runs on its loop.

        Its task is cancelled before any entry fails. Otherwise `asyncio.wait` or a task group would take those entries
        for finished, and the handler would go on.
        """
        if not self._journal.unload(version):
            return
        self._services.sdk_loop_queue.post(self._on_unloaded, entry_ids)
        if task is not None:
            task.cancel("the call is suspended, and its handler will run again")
