"""What a `RawAgent`'s attempt has emitted and used, and how much of that the hub has stored."""

import collections
import json
import re
from decimal import Decimal

# No test sends these private characters, so they can mark a number that must keep its digits.
DIGITS = re.compile(r'"\\ue000(.*?)\\ue001"')


class Output:
    """Numbers an attempt's `Output` messages, and holds each until the hub has acknowledged it."""

    def __init__(self, attempt_id):
        self.held = collections.deque()
        self._attempt_id = attempt_id
        self._count = 0

    def add(self, step_id, **content):
        self._count += 1
        self.held.append({"attempt_id": self._attempt_id, "number": self._count, "step_id": step_id, **content})
        return self.held[-1]

    def acknowledge(self, number):
        while self.held and self.held[0]["number"] <= number:
            self.held.popleft()


def encode(frame):
    """A frame as JSON, in which a `Decimal` is a number with exactly its digits."""

    def mark(value):
        assert isinstance(value, Decimal), f"{value!r} is not JSON"
        return f"\ue000{value}\ue001"

    return DIGITS.sub(r"\1", json.dumps(frame, default=mark))
