"""Waiting for a state, and doing something meanwhile."""

import threading
import time
from concurrent.futures import Future

DEADLINE = 30


def wait_for(read, holds=bool, *, timeout=DEADLINE, every=0.02):
    """Returns the first value of `read()` for which `holds` is true. Fails with the last one seen."""
    deadline = time.monotonic() + timeout
    while not holds(seen := read()):
        assert time.monotonic() < deadline, f"gave up after {timeout} s; last seen: {seen!r:.2000}"
        time.sleep(every)
    return seen


def stays(read, expected, *, seconds=0.5):
    """Checks that `read()` keeps giving `expected`: the way to show that something does not happen."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        seen = read()
        assert seen == expected, f"{expected!r} became {seen!r:.2000}"
        time.sleep(0.02)


def background(function, *args, **kwargs):
    """Calls `function` on a thread of its own, which cannot hold up the exit. Returns its `Future`."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
