"""The table of `delivery`, read backwards: given what the agents logged and what was done to them, why did it happen?

Attempts are compared by number and not by time, since an agent that wakes up may start one that has been replaced.
"""

import math
from itertools import pairwise

from chaos.plan import DRAIN_S, HEARTBEAT_S, LOST_S

# How long after a fault has healed its effects may still show.
AFTERMATH_S = LOST_S
# A router sees the start of a silence a little before the handler logs its own.
LATENCY_S = 0.25
# How soon into a fault an agent may be lost. Its last heartbeat may be one interval older than the fault.
SHORTEST_LOSS_S = LOST_S - HEARTBEAT_S - LATENCY_S


class Attempts:
    def __init__(self, history):
        self._faults, self._cancels = history["fault"], history.by_name("cancel")
        self._rejected = {each.name for each in history["verdict"] if each.decision == "reject"}
        self._sent = {each.name: each for kind in ["call", "run", "loop", "family"] for each in history[kind]}
        self._ends = {(each.name, each.attempt, each.pid): each for each in history["end"]}
        self._starts = {
            name: sorted(starts, key=lambda start: start.attempt) for name, starts in history.by_name("start").items()
        }
        self._ended = {}
        for each in history["outcome"] + history["ran"]:
            self._ended.setdefault(each.name, each.t)

    def repeats(self):
        """For each start but a first attempt: the call's name, the cause or else `None`, and a description."""
        for name, starts in self._starts.items():
            for before, start in zip([None, *starts], starts, strict=False):
                what = f"attempt {start.attempt} ({start.delivery}) started at {start.at} in process {start.pid}"
                if before:
                    end = self._end(before)
                    earlier = f"attempt {before.attempt} of {before.at} in process {before.pid}"
                    yield name, self._cause(before, start), f"{what}, after {earlier} ({end.how if end else 'open'})"
                if start.attempt > (before.attempt if before else 0) + 1:
                    yield name, self._cause_of_unseen(start), f"{what}, and no agent logged the attempt before it"

    def explain(self, name, outcome):
        """Whether the logs allow this outcome."""
        last = self._starts.get(name, [None])[-1]
        end, once = last and self._end(last), not last or last.delivery == "at_most_once"
        if isinstance(outcome, dict):
            source = (outcome["name"], outcome["attempt"], outcome["pid"])
            return end and end.how == "returned" and source == (name, last.attempt, last.pid)
        if outcome == "HANDLER_FAILED":
            return end and (end.how == "failed for good" or (once and end.how == "failed"))
        if outcome == "OUTCOME_UNKNOWN":
            by = self._ended.get(name) or self._ended.get(root(name), math.inf)
            return once and (self._was_lost(last, by) if last else self._any_was_lost(name, by))
        if outcome == "REJECTED":
            return name in self._rejected
        return outcome == "CANCELLED" and root(name) in self._cancels

    def handed_in(self, name, outcome):
        """The numbers of the attempts whose result or failure the hub must have taken. `outcome` may be `None`."""
        starts = self._starts.get(name, [])
        numbers = {before.attempt for before, start in pairwise(starts) if self._only_failed(before, start)}
        if starts and (isinstance(outcome, dict) or outcome == "HANDLER_FAILED"):
            numbers.add(starts[-1].attempt)
        return numbers

    def _only_failed(self, before, start):
        """Whether nothing but the failure of the attempt before can have caused this one."""
        may_have_been_replaced = self._was_lost(before, start.t) or self._may_time_out(start)
        return self._cause(before, start) == "failure" and not may_have_been_replaced

    def _end(self, start):
        return self._ends.get((start.name, start.attempt, start.pid))

    def _cause(self, before, start):
        end = self._end(before)
        if start.delivery == "at_most_once" or start.attempt == before.attempt:
            return None
        if end and end.how == "failed" and end.t <= start.t:
            return "failure"
        if self._was_lost(before, start.t):
            return "loss"
        if self._may_time_out(start):
            timeout = self._sent[start.name].timeout_ms / 1000
            if min(end.t if end else math.inf, start.t) - before.t >= timeout - LATENCY_S:
                return "silence"
            # The handler was quick, but a router cannot tell that while the frames are held up.
            if self._was_held_up(before.t - AFTERMATH_S, start.t):
                return "silence"
        return None

    def _cause_of_unseen(self, start):
        """An attempt may be given to an agent that never gets to start it."""
        if start.delivery != "at_most_once" and self._any_was_lost(start.name, start.t):
            return "loss"
        if self._may_time_out(start) and self._was_held_up(self._sent[start.name].t, start.t):
            return "silence"
        return None

    def _may_time_out(self, start):
        call = self._sent.get(start.name)
        return call and start.delivery == "idempotent" and start.t - call.t >= call.timeout_ms / 1000

    def _was_held_up(self, since, until):
        holds = (fault for fault in self._faults if fault.action in {"pause", "stall", "isolate"})
        return any(fault.since < until and fault.t > since for fault in holds)

    def _was_lost(self, start, by):
        """Whether this attempt's process was lost by then."""
        return any(moment <= by for moment in losses(self._faults, start))

    def _any_was_lost(self, name, by):
        """Whether any agent was lost in the life of a call, or left, as it may with a delivery on its way."""
        recent = (fault for fault in self._faults if fault.t + AFTERMATH_S >= self._sent[root(name)].t)
        agents = (fault for fault in recent if fault.subject == "agent" or deafens_a_router(fault))
        return any((fault.since if fault.action == "term" else lost_from(fault)) <= by for fault in agents)


def root(name):
    """The call or run that a client sent, of which `name` may be a part."""
    return name.partition("/")[0]


def losses(faults, start):
    """The moments from which the hub may have called this attempt's process lost."""
    own = (fault for fault in faults if fault.victim == start.pid or deafens_a_router(fault))
    return [lost_from(fault) for fault in own if start.t <= fault.t + AFTERMATH_S]


def deafens_a_router(fault):
    """Whether a router hears none of its agents for too long. They still hear it, so they do not move to the other."""
    one_way = fault.action == "stall" and fault.target.startswith("to router") and fault.directions == ["up"]
    return one_way and fault.t - fault.since >= SHORTEST_LOSS_S


def lost_from(fault):
    """The first moment at which the hub may call the victim lost."""
    if fault.action in {"kill", "destroy"}:
        return fault.since
    if deafens_a_router(fault) or (fault.action in {"pause", "isolate"} and fault.t - fault.since >= LOST_S):
        return fault.since + SHORTEST_LOSS_S
    # After SIGTERM an agent finishes its calls, unless the hub is away for all of its drain.
    if fault.action == "term" and fault.t - fault.since >= DRAIN_S:
        return fault.since + DRAIN_S
    return math.inf
