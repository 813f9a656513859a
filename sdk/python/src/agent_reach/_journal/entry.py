"""One entry, from when a handler makes it until the handler has its outcome."""

import asyncio
import itertools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, Literal

from .waiters import THREAD_WAITER, Signal, Waiter

Kind = Literal["step", "sleep", "ask", "receive", "call"]


class Scope:
    """Where entries are counted: at the top of a handler, or inside one of its steps."""

    __slots__ = ("_counters", "_id_prefix", "owner", "step", "unfinished_steps")

    def __init__(self, owner: object, step: "Entry | None") -> None:
        self.owner = owner
        """It stands for the attempt. A task may have inherited the step of another handler, which must not count."""
        self.step = step
        self.unfinished_steps: set[str] = set()
        """Their names."""
        self._id_prefix = "" if step is None else step.id + "/"
        self._counters: dict[str, Iterator[int]] = {}

    def new_entry(self, kind: Kind, stem: str, name: str = "", id_suffix: str = "") -> "Entry":
        # `setdefault` and `next` are each atomic, so the handler's threads need no lock.
        counter = self._counters.get(stem) or self._counters.setdefault(stem, itertools.count())
        occurrence = next(counter)
        return Entry(f"{self._id_prefix}{stem}#{occurrence}{id_suffix}", kind, name, occurrence, self)


class Entry:
    def __init__(self, entry_id: str, kind: Kind, name: str, occurrence: int, scope: Scope) -> None:
        self.id = entry_id
        self.kind = kind
        self.name = name
        self.occurrence = occurrence
        self.scope = scope
        self.is_open = False
        self.waiter: Waiter = THREAD_WAITER
        self.signal: Signal = None
        """What the entry's code waits for at the moment."""
        self.is_kept = False
        """The journal already says that it is always replayed."""

        # A step does not use these two.
        self.task: asyncio.Task[Any] | None = None
        """The task that awaits it."""
        self.is_parked = False
        """It was abandoned for good. So it never ends, and the handler is expected to give it up again."""

        # Only a step uses the rest.
        self.started_at: float | None = None
        """When its code began to run, on the monotonic clock."""
        self.needs_announcement = True
        """The hub has heard neither that it has begun, nor that it has ended."""
        self.inner_scope: Scope | None = None
        """This is made for the first entry inside it."""
        self.open_inner_entries = 0


current_step: ContextVar[Entry | None] = ContextVar("reach_current_step", default=None)
