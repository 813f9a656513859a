"""What a journal needs from whoever stores its entries."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from .. import _proto as pb
from .entry import Entry
from .settling import HandlerLoop
from .waiters import EntryOutcome

OutcomeCallback = Callable[[EntryOutcome], None]


class JournalHost(Protocol):
    """Any thread may call these, perhaps under the journal's lock. So none may wait, or call back before it returns."""

    @property
    def max_result_bytes(self) -> int:
        """The largest result of a step that can be stored."""

    def handler_loop(self, loop: asyncio.AbstractEventLoop) -> HandlerLoop:
        """Returns the `HandlerLoop` for the running loop."""

    def send(self, request: pb.EntryRequest, on_outcome: OutcomeCallback | None) -> None:
        """Sends a request, and calls back with its last answer. A `done` comes as an empty entry."""

    def send_after_turn(
        self, loop: asyncio.AbstractEventLoop, request: pb.EntryRequest, on_outcome: OutcomeCallback
    ) -> None:
        """Like `send`, from the running `loop`. It may wait for that loop's next turn, to share a frame with others."""

    def may_start_step_at_once(self) -> bool:
        """If it does not say so, the step must ask with `admit_step`."""

    def admit_step(self, step: Entry, start: Callable[[], None]) -> None:
        """Calls `start` once the step's code may run."""

    def on_change(self) -> None:
        """An entry is parked. While the journal `is_watched`, it is also called for any other change of activity."""
