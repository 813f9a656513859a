"""Decides whether the hub may have declared this agent lost.

That can happen when the process was frozen, or its machine slept. The calls that the agent holds may then have failed,
or gone to another agent. So after a long silence the agent is *unconfirmed*: it asks the hub to confirm that it still
counts as alive, and starts no handler until the hub has done so.
"""

import math
import time
from typing import NamedTuple

from . import _proto as pb


class ClockReading(NamedTuple):
    """A time on two clocks. The monotonic one may stand still while the machine sleeps, and the wall clock does not."""

    monotonic_s: float
    wall_s: float

    @classmethod
    def now(cls) -> "ClockReading":
        return cls(time.monotonic(), time.time())

    def seconds_since(self, earlier: "ClockReading") -> float:
        return max(self.monotonic_s - earlier.monotonic_s, self.wall_s - earlier.wall_s)


class Liveness:
    """It sends nothing. Only `allows_start_now` reads a clock, and only it and `allows_start` are for any thread."""

    def __init__(self, now: ClockReading) -> None:
        self.awaited_confirmation: int | None = None
        """While the agent is unconfirmed, this is the number to send in `confirm` and to expect in `confirmed`."""
        self._last_confirmation_number = 0
        self._last_heard_at = now
        self._hello_sent_at = now
        self._was_unconfirmed_at_hello = False
        self._max_silence_s = math.inf

    @property
    def is_unconfirmed(self) -> bool:
        return self.awaited_confirmation is not None

    def allows_start_now(self) -> bool:
        """Like `allows_start` for this moment. Each step asks, and so it reads the two clocks directly."""
        heard_monotonic_s, heard_wall_s = self._last_heard_at
        silence_s = max(time.monotonic() - heard_monotonic_s, time.time() - heard_wall_s)
        return silence_s <= self._max_silence_s and self.awaited_confirmation is None

    def allows_start(self, now: ClockReading) -> bool:
        """Whether a handler may start."""
        # The order matters, because `on_frame` may be running on another thread. That one marks the agent unconfirmed
        # and then notes the time. Reading the time first means that at least one of these two checks sees the silence.
        if self._is_silent_too_long(now):
            return False
        return not self.is_unconfirmed

    def check_silence(self, now: ClockReading) -> bool:
        """Marks the agent unconfirmed after a long silence. Returns whether a `confirm` must be sent."""
        if self.is_unconfirmed or not self._is_silent_too_long(now):
            return False
        self._await_new_confirmation()
        return True

    def on_hello(self, now: ClockReading) -> None:
        """Call it before making a hello. If the agent is then unconfirmed, the hello must omit unstarted attempts."""
        self.check_silence(now)
        self._hello_sent_at = now
        self._was_unconfirmed_at_hello = self.is_unconfirmed

    def on_frame(self, frame: pb.ConnectResponse, now: ClockReading) -> bool:
        """Notes a frame from the hub. Returns whether a `confirm` must be sent."""
        if frame.HasField("welcome"):
            return self._on_welcome(frame.welcome, now)
        # This holds even for a frame with the awaited confirmation. If it lay unread through a second silence, it is
        # out of date, and a new number is needed.
        follows_long_silence = self._is_silent_too_long(now)
        if follows_long_silence:
            self._await_new_confirmation()
        self._last_heard_at = now
        if frame.confirmed == self.awaited_confirmation:
            self.awaited_confirmation = None
        return follows_long_silence

    def _on_welcome(self, welcome: pb.Welcome, now: ClockReading) -> bool:
        self.check_silence(now)
        self._max_silence_s = (welcome.heartbeat_timeout_ms - welcome.heartbeat_interval_ms) / 1000
        # The welcome may have lain unread during a freeze. It shows only that the hub heard the hello.
        self._last_heard_at = self._hello_sent_at
        # A welcome confirms the agent only if its hello left out the attempts that had not started. If the agent became
        # unconfirmed after the hello, it still holds those, and must ask on the new stream.
        if self._was_unconfirmed_at_hello:
            self.awaited_confirmation = None
        return self.is_unconfirmed

    def _is_silent_too_long(self, now: ClockReading) -> bool:
        return now.seconds_since(self._last_heard_at) > self._max_silence_s

    def _await_new_confirmation(self) -> None:
        self._last_confirmation_number += 1
        self.awaited_confirmation = self._last_confirmation_number
