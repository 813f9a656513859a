"""How long to wait between tries, in each long poll, and for a time that the user gives."""

import math
import random
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import TypeGuard

from .errors import InvalidArgumentError

_FIRST_BACKOFF_S = 0.05
_MAX_BACKOFF_S = 2
# This many doublings reach the maximum. Without a limit, the power would overflow in a long outage.
_MAX_DOUBLINGS = 6

# The hub would wait 25 s, but proxies close a request that is quiet for 20 s.
_MAX_POLL_MS = 15_000

_MAX_DURATION_MS = 3650 * 24 * 3600 * 1000


def check_duration_ms(duration_ms: object, subject: str) -> None:
    """Raises an `InvalidArgumentError` that names `subject`, unless this is a number of milliseconds."""
    if not _is_number(duration_ms) or not 0 <= duration_ms <= _MAX_DURATION_MS:
        raise InvalidArgumentError(f"{subject} must be from 0 ms to ten years, not {duration_ms!r:.40}")


def sleep_ms(duration: float | timedelta) -> int:
    """A time that has passed counts as 0, as it does for `asyncio.sleep`."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not _is_number(seconds) or not seconds * 1000 <= _MAX_DURATION_MS:
        raise InvalidArgumentError(f"a sleep takes seconds or a timedelta, of ten years at most, not {duration!r:.40}")
    return math.ceil(max(seconds, 0) * 1000)


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def backoff_s(failures: int) -> float:
    """How long to wait after this many failures in a row."""
    doublings = min(failures, _MAX_DOUBLINGS)
    longest_s = min(_FIRST_BACKOFF_S * 2.0**doublings, _MAX_BACKOFF_S)
    return longest_s * random.uniform(0.5, 1)


def until_heartbeat_s(interval_s: float) -> float:
    """Up to a fiftieth less than the interval, so that the wait ends at a round time by the wall clock.

    The heartbeats of many agents then reach the hub in bursts, which cost it much less than being woken for each.
    """
    return interval_s - time.time() % (interval_s / 50)


def poll_waits_ms(timeout_ms: int | None) -> Iterator[int]:
    """Yields the `wait_ms` of each long poll until the time is up, and always at least one. `None` never ends."""
    remaining_ms = math.inf if timeout_ms is None else timeout_ms
    deadline = time.monotonic() + remaining_ms / 1000
    while True:
        yield int(min(remaining_ms, _MAX_POLL_MS))
        remaining_ms = (deadline - time.monotonic()) * 1000
        if remaining_ms < 1:
            return
