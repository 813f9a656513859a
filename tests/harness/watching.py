"""Reading a call's stream of events as a browser does."""

import contextlib
import threading
import time
from typing import NamedTuple

import httpx

from harness.client import HubError, call_path
from harness.waiting import background, wait_for


class Event(NamedTuple):
    """`name` is `chunk`, `reset`, `end` or `progress`. A report has no `id`."""

    id: int | None
    name: str
    data: object


def standing(events):
    """The chunks that stand after these events, as a reader who obeys each `reset` has them."""
    chunks = []
    for event in events:
        if event.name == "chunk":
            chunks.append(event)
        elif event.name == "reset":
            chunks = [chunk for chunk in chunks if chunk.id <= event.data["after"]]
    return chunks


def texts(events):
    """The data of the chunks that stand."""
    return [chunk.data["data"] for chunk in standing(events)]


@contextlib.contextmanager
def open_stream(client, path, /, *, last_id=None, **query):
    """One connection to a stream of named events. Gives an iterator of its `Event`s."""
    headers = {} if last_id is None else {"last-event-id": str(last_id)}
    with client.raw_events(path, headers=headers, **query) as events:
        yield (Event(*event) for event in events)


def read_stream(client, key, /, **options):
    """All of a call's events, over one connection. It returns once the call has ended."""
    with open_stream(client, events_path(key), **options) as events:
        return list(events)


def events_path(key):
    return f"{call_path(key)}/events"


class Watcher:
    """Follows a call in the background until its `end`, and resumes from the last id whenever it is cut off.

    With `path`, it reads that link. A test may set `client`, so that the next connection goes to another gateway.
    """

    def __init__(self, client, key=None, *, path=None, **query):
        self.client = client
        self.events = []
        # How many times the hub has let it in.
        self.connections = 0
        self._path = path or events_path(key)
        self._query = query
        self._closed = threading.Event()
        self._running = background(self._run)

    @property
    def texts(self):
        return texts(list(self.events))

    def sees(self, *expected):
        """Waits until the chunks that stand have just this data."""

        def read():
            if self._running.done():
                self._running.result()
            return self.texts

        wait_for(read, lambda seen: seen == list(expected), every=0.005)

    def ended(self, timeout=30):
        """Waits for the `end`, and returns the call that it holds."""
        self._running.result(timeout)
        assert self.events[-1].name == "end", self.events[-1]
        return self.events[-1].data

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed.set()

    def _run(self):
        while not (self._closed.is_set() or self._has_ended()):
            try:
                self._follow()
            except httpx.TransportError:
                pass
            except HubError as error:
                if error.code != "UNAVAILABLE":
                    raise
            if not self._has_ended():
                time.sleep(0.05)

    def _follow(self):
        last_id = next((event.id for event in reversed(self.events) if event.id), None)
        with open_stream(self.client, self._path, last_id=last_id, **self._query) as events:
            self.connections += 1
            for event in events:
                self.events.append(event)
                if self._closed.is_set():
                    return

    def _has_ended(self):
        return bool(self.events) and self.events[-1].name == "end"
