"""The plan's clock. It stands still while no work ends, so that faults strike a busy hub and not one that is down."""

import json
import time

from chaos.load import SETTLE_S

# The clock runs while a call and a message have both ended this lately. Faults within that time land in the outage.
LATELY_S = 2
TICK_S = 0.05


class Standstill(Exception):
    """The hub has had `SETTLE_S` with no new fault, and has not gone back to work."""


def when_due(faults, journal):
    """Yields each fault at its time. `journal` is the path of the clients' log."""
    clock, now = 0, time.monotonic()
    ended = {"c": now, "m": now}
    with journal.open() as file:
        unfinished = ""
        for fault in faults:
            while clock < fault.at:
                time.sleep(TICK_S)
                *lines, unfinished = (unfinished + file.read()).split("\n")
                ended |= {line["name"][0]: line["t"] for line in map(json.loads, lines) if line["event"] == "done"}
                before, now = now, time.monotonic()
                if (still := now - min(ended["c"], ended["m"])) > SETTLE_S:
                    raise Standstill(f"no call, or no message, has ended for {SETTLE_S} s")
                clock += now - before if still < LATELY_S else 0
            yield fault
