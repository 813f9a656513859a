"""The logs that the checker reads. Each process appends lines of JSON to a file of its own."""

import json
import os
import time
from collections import defaultdict
from datetime import datetime, timezone
from types import SimpleNamespace


class Journal:
    """`journal("start", name="c7")` adds an event. One write is one line, so `kill -9` loses none that was logged."""

    def __init__(self, folder, name):
        self._path = folder / f"{name}.jsonl"
        self._path.touch()

    def __call__(self, event, /, **fields):
        # `t` is comparable between the processes of one machine. `at` is for finding the moment in a service's log.
        at = datetime.now(timezone.utc).time().isoformat("milliseconds")
        line = {"at": at, "event": event, **fields, "pid": os.getpid(), "t": time.monotonic()}
        with self._path.open("ab", buffering=0) as file:
            file.write(json.dumps(line).encode() + b"\n")


class History:
    """Events in the order of their times. Their fields are attributes."""

    def __init__(self, lines):
        self._events = defaultdict(list)
        for line in sorted(lines, key=lambda line: line["t"]):
            self._events[line["event"]].append(SimpleNamespace(**line))

    @classmethod
    def read(cls, folder):
        # What follows the last line feed is still being written.
        return cls(json.loads(line) for path in folder.glob("*.jsonl") for line in path.read_text().split("\n")[:-1])

    def __getitem__(self, event):
        return self._events[event]

    def by_name(self, event):
        """The events of one kind, as a list for each call, run, request or message."""
        groups = defaultdict(list)
        for each in self[event]:
            groups[each.name].append(each)
        return groups
