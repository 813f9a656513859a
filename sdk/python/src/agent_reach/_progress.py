"""Carries progress reports from handlers to the agent's stream.

A handler that reports faster than the stream can send loses its oldest reports, so that memory stays bounded.
"""

import threading
from collections import deque
from typing import NamedTuple

from . import _proto as pb

# Once this much of one attempt's progress is waiting to be sent, its oldest reports are dropped.
_MAX_QUEUED_BYTES = 4 << 20
# Each queued report counts for this much more than its own size, so that a flood of empty reports is bounded too.
_REPORT_OVERHEAD_BYTES = 100


class QueuedReport(NamedTuple):
    report: pb.AttemptProgress
    size_bytes: int


class ProgressQueue:
    """The reports of one attempt that wait to be sent. It is safe to use from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reports: deque[QueuedReport] = deque()
        self._queued_bytes = 0

    @property
    def is_empty(self) -> bool:
        return not self._reports

    def add(self, report: pb.AttemptProgress) -> bool:
        """Returns whether the queue was empty. If so, the caller must ask `SendTurns` for a turn."""
        queued = QueuedReport(report, report.ByteSize() + _REPORT_OVERHEAD_BYTES)
        with self._lock:
            was_empty = self.is_empty
            while self._queued_bytes > _MAX_QUEUED_BYTES:
                self._pop_oldest()
            self._reports.append(queued)
            self._queued_bytes += queued.size_bytes
        return was_empty

    def take(self, wanted_bytes: float) -> list[QueuedReport]:
        """Removes the oldest reports, until they add up to `wanted_bytes` or none is left."""
        taken = []
        taken_bytes = 0
        with self._lock:
            while self._reports and taken_bytes < wanted_bytes:
                oldest = self._pop_oldest()
                taken.append(oldest)
                taken_bytes += oldest.size_bytes
        return taken

    def _pop_oldest(self) -> QueuedReport:
        oldest = self._reports.popleft()
        self._queued_bytes -= oldest.size_bytes
        return oldest
