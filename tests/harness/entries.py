"""What a `RawAgent`'s attempt has asked of its journal, and what the hub has answered."""

import hashlib
import json

from harness.client import HubError
from harness.waiting import wait_for


class Entry:
    """One `EntryRequest`. `wait` is the latest answer of that kind, and `last` the answer that closed it."""

    def __init__(self, request):
        self.request = request
        self.id = request["entry_id"]
        self.wait = None
        self.last = None

    def take(self, answer):
        if answer.get("wait") is not None:
            self.wait = answer["wait"]
        elif not self.last:
            self.last = answer

    def only_waits(self):
        """Waits until the hub says that the handler may be suspended on it. Returns that answer."""
        wait_for(lambda: self, lambda _: self.last or (self.wait and self.wait["only_waits"]), every=0.002)
        assert self.wait and self.wait["only_waits"], f"{self} ended without waiting"
        return self.wait

    def ended(self):
        """Waits for the last answer. Returns the stored entry, or None for a `done`. Raises a refusal."""
        wait_for(lambda: self, lambda _: self.last, every=0.002)
        if refusal := self.last.get("refusal"):
            raise HubError(refusal)
        return self.last.get("ended")

    def __repr__(self):
        return f"<entry {self.id:.80}: {self.last or self.wait}>"


def call_id(envelope):
    """The entry id of the first nested call with this envelope."""
    text = f"call:{digest(envelope['intent'], envelope['payload'])}#0"
    target = [envelope.get("to"), envelope.get("idempotency_key")]
    return f"{text}:{digest(*target)}" if any(target) else text


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
