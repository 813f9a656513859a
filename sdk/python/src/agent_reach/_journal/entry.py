"""One entry, from when a handler makes it until the handler has its outcome."""

import asyncio
import enum
import itertools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from .waiters import THREAD_WAITER, Signal, Waiter


class Kind(enum.Enum):
    STEP = "step"
    SLEEP = "sleep"
    ASK = "ask"
    RECEIVE = "receive"
    CALL = "call"


class Scope:
    """Where entries are counted: at the top of a handler, or inside one of its steps."""

    def __init__(self, owner: object, step: "Entry | None") -> None:
        self.owner = owner
        """It stands for the attempt. A task may have inherited the scope of another handler, which must not count."""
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


current_step: ContextVar[Scope | None] = ContextVar("reach_current_step", default=None)


class Entry:
    """The defaults below are those of an entry that has been counted, and has not begun."""

    waiter: Waiter = THREAD_WAITER
    signal: Signal = None
    """What the entry's code waits for at the moment."""
    task: "asyncio.Task[Any] | None" = None
    """The task that awaits it. A step has none here."""
    is_open = False
    is_kept = False
    """The journal already says that it is always replayed."""
    is_parked = False
    """An earlier attempt abandoned it for good. It never ends, and the handler is expected to give it up again."""

    # Only a step has these.
    started_at: float | None = None
    """When its code began to run, on the monotonic clock."""
    open_inner_entries = 0
    needs_announcement = True
    """The hub has heard neither that it has begun, nor that it has ended."""

    def __init__(self, entry_id: str, kind: Kind, name: str, occurrence: int, scope: Scope) -> None:
        self.id = entry_id
        self.kind = kind
        self.name = name
        self.occurrence = occurrence
        self.scope = scope

    @property
    def is_working_step(self) -> bool:
        return self.is_open and self.started_at is not None and self.open_inner_entries == 0
