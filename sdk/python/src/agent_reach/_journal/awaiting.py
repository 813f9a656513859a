"""Finds out whether a handler awaits nothing but its open entries.

The journal cannot tell. A sleep may be open in a background task while the handler does work that is in no step, and
unloading it then would put that work off until the sleep is over. asyncio has no public way to ask what a task awaits,
so this reads the attributes that its debuggers read. Where one is missing, the answer is `UNKNOWN`.
"""

import asyncio
import enum
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from .._runner import Job
from .entry import Entry
from .timeouts import is_under_timeout

# A coroutine of these modules waits for input and output, or for a client's request.
_WORKING_MODULES = ("asyncio.streams", "asyncio.subprocess", "aiohttp", "httpcore", "agent_reach.client")
_THREAD_MODULES = ("asyncio.threads", "anyio.to_thread")
# A thread whose innermost frame is in one of these waits for other threads, or runs an event loop.
_BLOCKING_MODULES = ("threading", "selectors")


class Awaits(enum.IntEnum):
    """If a handler awaits several things, the highest counts."""

    ENTRIES = 0
    UNKNOWN = 1
    """It may be a queue or an event, which a task that awaits an entry is going to feed."""
    OTHER_WORK = 2


class Finding(NamedTuple):
    awaits: Awaits
    unknown_futures: frozenset[Any] = frozenset()
    """If these differ between two findings, the handler has run in between."""


def what_handler_awaits(job: Job, entries: list[Entry]) -> Finding:
    """`entries` are the open ones that are not steps. For an async handler, call this on its loop."""
    # The search below misses a task that the handler awaits through a queue, or on a loop of its own.
    if any(entry.task is not None and is_under_timeout(entry.task) for entry in entries):
        return Finding(Awaits.OTHER_WORK)
    if job.task is None:
        return Finding(_what_thread_awaits(job.thread_id))
    return _TaskSearch(job.task, entries).finding()


def _what_thread_awaits(thread_id: int | None) -> Awaits:
    innermost = sys._current_frames().get(thread_id or 0)
    if innermost is None or not _is_in(innermost, _BLOCKING_MODULES):
        return Awaits.OTHER_WORK
    frame: FrameType | None = innermost
    while frame is not None:
        if _is_in(frame, ("agent_reach._journal.waiters",)) and frame.f_code.co_name == "wait":
            return Awaits.ENTRIES
        frame = frame.f_back
    return Awaits.UNKNOWN


class _TaskSearch:
    """Follows a task through `gather`, `wait` and task groups, down to the futures on which it all depends."""

    def __init__(self, main_task: "asyncio.Task[Any]", entries: list[Entry]) -> None:
        self._main_task = main_task
        self._entries = entries
        self._signals = {entry.signal for entry in entries}
        loop = main_task.get_loop()
        self._has_entry_on_thread = any(entry.task is None or entry.task.get_loop() is not loop for entry in entries)

    def finding(self) -> Finding:
        unknown = set()
        seen = set()
        futures: list[Any] = [self._main_task]
        while futures:
            future = futures.pop()
            if future in seen or future in self._signals:
                continue
            seen.add(future)
            if self._is_other_work(future):
                return Finding(Awaits.OTHER_WORK)
            awaited = _awaited_by(future)
            if awaited is None:
                unknown.add(future)
            else:
                futures.extend(awaited)
        if not unknown:
            return Finding(Awaits.ENTRIES)
        if self._are_all_entries_in_background():
            return Finding(Awaits.OTHER_WORK)
        return Finding(Awaits.UNKNOWN, frozenset(unknown))

    def _is_other_work(self, future: Any) -> bool:
        if future.done():
            return True
        if not isinstance(future, asyncio.Task):
            return False
        is_about_to_run = getattr(future, "_fut_waiter", future) is None
        if is_about_to_run or is_under_timeout(future):
            return True
        return any(self._shows_other_work(frame) for frame in _coroutine_frames(future))

    def _shows_other_work(self, frame: FrameType) -> bool:
        if _is_in(frame, ("asyncio.tasks",)):
            # A timer of asyncio's own would be lost with the handler.
            return frame.f_code.co_name == "sleep" or frame.f_locals.get("timeout") is not None
        if _is_in(frame, _THREAD_MODULES):
            return not self._has_entry_on_thread
        return _is_in(frame, _WORKING_MODULES)

    def _are_all_entries_in_background(self) -> bool:
        """A task that anything awaits has a callback for its end."""
        if self._has_entry_on_thread:
            return False
        return not any(getattr(entry.task, "_callbacks", True) for entry in self._entries)


def _awaited_by(future: Any) -> list[Any] | None:
    """The futures that must end before this one can, or `None` if that cannot be seen."""
    if not isinstance(future, asyncio.Task):
        # The future of a `gather` has children.
        return _unfinished(getattr(future, "_children", ())) or None
    frames = list(_coroutine_frames(future))
    if frames and _is_in(frames[-1], ("asyncio.tasks",)) and frames[-1].f_code.co_name == "_wait":
        return _unfinished(frames[-1].f_locals.get("fs", ())) or None
    if frames and _is_in(frames[-1], ("asyncio.taskgroups",)):
        return _unfinished(getattr(frames[-1].f_locals.get("self"), "_tasks", ())) or None
    waiter = getattr(future, "_fut_waiter", None)
    return None if waiter is None else [waiter]


def _unfinished(futures: Iterable[Any]) -> list[Any]:
    return [future for future in futures if not future.done()]


def _coroutine_frames(task: "asyncio.Task[Any]") -> Iterator[FrameType]:
    """Yields the frames of a task that waits, outermost first."""
    coroutine: Any = task.get_coro()
    while (frame := getattr(coroutine, "cr_frame", None)) is not None:
        yield frame
        coroutine = coroutine.cr_await


def _is_in(frame: FrameType, modules: tuple[str, ...]) -> bool:
    name: str = frame.f_globals.get("__name__", "")
    return any(name == module or name.startswith(module + ".") for module in modules)
