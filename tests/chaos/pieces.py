"""The pieces of output that the handlers logged, and which of them the hub is known to have had."""

from collections import defaultdict

from chaos.attempts import Attempts, root
from chaos.loop_rules import recorded_nonces
from chaos.outcomes import outcomes
from chaos.output import OUTSIDE, attempt_source


class Pieces:
    """A piece is a `produced` event. One from outside the steps is logged again by each attempt that comes by it."""

    def __init__(self, history):
        self._by_root = defaultdict(list)
        for piece in history["produced"]:
            self._by_root[root(piece.name)].append(piece)
        self._recorded = recorded_nonces(history)
        self._last_entries = last_recorded_entries(history, self._recorded)
        self._outcomes = {name: seen[0] for name, seen in outcomes(history).items()}
        self._attempts = Attempts(history)
        events = (event for reading in history["read"] for event in reading.events)
        self._read = {identity(event["data"]) for event in events if "data" in event}

    def beneath(self, name):
        """The pieces of a call or a run, and of all that is nested in it."""
        return self._by_root[name]

    def must_stand(self, piece):
        """Whether it belongs to a recorded step, comes before a recorded entry, or is of the attempt that was last."""
        if piece.source == OUTSIDE:
            return piece.index <= self._last_entries.get(piece.name, -1)
        outcome = self._outcomes.get(piece.name)
        if isinstance(outcome, dict) or outcome == "HANDLER_FAILED":
            return piece.source == attempt_source(max(self._attempts.handed_in(piece.name, outcome), default=0))
        return piece.source in self._recorded

    def must_count(self, piece):
        """Whether its report was stored, since something that came after it was: its chunk, an entry or an ending."""
        handed_in = self._attempts.handed_in(piece.name, self._outcomes.get(piece.name))
        was_read = identity(vars(piece)) in self._read
        return was_read or self.must_stand(piece) or piece.source in map(attempt_source, handed_in)


def identity(chunk):
    return chunk["name"], chunk["source"], chunk["index"], chunk["number"]


def last_recorded_entries(history, recorded):
    """For each loop, the highest index of an entry that is known to be recorded."""
    steps = [each for each in history["step began"] if each.nonce in recorded]
    return {each.name: each.index for each in sorted(history["given"] + steps, key=lambda each: each.index)}
