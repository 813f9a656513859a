"""Keeps an agent and its hub at work at the same time.

The hub answers all the steps of one commit together, and their handlers then send their next steps together. So the two
sides would take turns, each idle while the other works. Holding half of the answers back for a moment makes two groups,
and the hub stores one while the handlers of the other run.
"""

import asyncio
from collections.abc import Callable, Sequence

from . import _proto as pb

# In smaller groups, the cost of each frame and commit outweighs the gain.
_SMALLEST_GROUP = 12
_LONGEST_HOLD_S = 0.002


class AnswerPacer:
    """It runs on the SDK's loop, and keeps the answers in their order."""

    def __init__(self, give: Callable[[pb.EntryAnswer], None]) -> None:
        self._give = give
        self._held: Sequence[pb.EntryAnswer] = ()
        self._timer: asyncio.TimerHandle | None = None

    def take(self, answers: Sequence[pb.EntryAnswer]) -> None:
        """Call `release` once the handlers have sent their next steps."""
        self.release()
        if len(answers) >= 2 * _SMALLEST_GROUP:
            half = len(answers) // 2
            answers, self._held = answers[:half], answers[half:]
            self._timer = asyncio.get_running_loop().call_later(_LONGEST_HOLD_S, self.release)
        for answer in answers:
            self._give(answer)

    def release(self) -> None:
        if self._timer is None:
            return
        self._timer.cancel()
        self._timer = None
        answers, self._held = self._held, ()
        for answer in answers:
            self._give(answer)
