"""The promises about tasks, as rules over a `History`. Each rule yields a line for every breach."""

import math
from collections import Counter, defaultdict
from itertools import combinations

from chaos.attempts import losses

# The state in which each outcome of a finish leaves its task for good.
ENDINGS = {"done": "SUCCEEDED", "failed": "FAILED"}


class Try:
    """What was logged under one token. A step that it never came to is `None`."""

    def __init__(self, history, events):
        self.claiming = events["claiming"]
        self.claimed = events.get("claimed")
        self.finishing = events.get("finishing")
        self.finished = events.get("task finished")
        self.holder = self.claiming.holder
        self.won = bool(self.claimed and self.claimed.won)
        self.was_accepted = bool(self.finished and not self.finished.refusal)
        self.is_unanswered = bool(self.finishing and not self.finished)
        # The first moments at which the hub may have lost its process, and at which anything may have ended its claim.
        self.lost_at = min(self._losses(history["fault"]), default=math.inf)
        releases = [each.t for each in history["stuck"] if each.name == self.claiming.name and each.t > self.claiming.t]
        self.ousted_at = min([self.lost_at, *releases])

    def __str__(self):
        return f"{self.holder} (process {self.claiming.pid}, from {self.claiming.at})"

    def held(self):
        """The span in which it surely held the task, if it won. An accepted finish shows that its claim had lasted."""
        until = self.finishing.t if self.finishing else math.inf
        return self.claimed.t, until if self.was_accepted else min(until, self.ousted_at)

    def _losses(self, faults):
        if not self.claiming.has_process:
            return []
        shutdowns = [each.since for each in faults if each.action == "term" and each.victim == self.claiming.pid]
        return losses(faults, self.claiming) + shutdowns


def one_holder_a_task(history):
    for name, tries in tries_by_task(history).items():
        for one, other in combinations((each for each in tries if each.won), 2):
            starts, ends = zip(one.held(), other.held(), strict=True)
            if max(starts) < min(ends):
                yield f"{name}: was held by {one} and by {other} at once"
    for each in history["stray finish"]:
        if not each.refusal:
            yield f"{each.name}: was finished by a member that had not claimed it"


def a_live_holder_keeps_its_task(history):
    for name, tries in tries_by_task(history).items():
        for refused in (each for each in tries if each.finished and each.finished.refusal):
            # The hub knows a finish only by its name. So one that a killed process sent may end its successor's claim.
            was_preceded = any(each.is_unanswered and each.holder == refused.holder for each in tries)
            if refused.finished.t < refused.ousted_at and not was_preceded:
                yield f"{name}: the finish of {refused} got {refused.finished.refusal}, though it was never lost"


def every_task_ends_once(history):
    """After the last fault, a task stands as its one last finish has left it."""
    done = history.by_name("done")
    audits = history.by_name("task")
    tries = tries_by_task(history)
    for name in (f"{board.name}/{id}" for board in history["board"] if board.name in done for id in board.tasks):
        enders = [each for each in tries[name] if each.finishing and each.finishing.outcome in ENDINGS]
        accepted = [each for each in enders if each.was_accepted]
        allowed = [ending(each.finishing) for each in accepted or enders if accepted or each.is_unanswered]
        found = [(each.state, each.result) for each in audits[name]]
        if len(accepted) > 1:
            yield f"{name}: was ended by {' and by '.join(map(str, accepted))}"
        elif not found or found[0] not in allowed:
            yield f"{name}: stands as {found}, and its finishes allow {allowed}"


def a_dead_holders_task_is_freed(history):
    """A task stays held only by a claim that may not be bound to the process that made it."""
    tries = tries_by_task(history)

    def may_be_unbound(each):
        if each.won:
            # A claim that is made while its agent counts as lost is bound to no process.
            return not each.finished and each.lost_at <= each.claimed.t
        # A sending that was held up may win after its sender has died, or has had a refusal for a resend.
        answered_at = each.claimed.t if each.claimed else math.inf
        return any(fault.since < answered_at and each.claiming.t < fault.t for fault in history["fault"])

    for stuck in history["stuck"]:
        if not any(may_be_unbound(each) for each in tries[stuck.name] if each.holder == stuck.holder):
            yield f"{stuck.name}: was still held by {stuck.holder} at {stuck.at}, long after the last fault"


TASK_RULES = [one_holder_a_task, a_live_holder_keeps_its_task, every_task_ends_once, a_dead_holders_task_is_freed]


def tally(history):
    """What befell the tasks. A thing that never happened is left out."""
    tries = [each for tries in tries_by_task(history).values() for each in tries]
    counts = Counter()
    counts["tasks"] = len(history["task"])
    counts["claims won"] = sum(each.won for each in tries)
    counts["claims lost"] = sum(bool(each.claimed) and not each.won for each in tries)
    counts["holders that died"] = sum(each.won and not each.finished for each in tries)
    counts["late finishes refused"] = sum(bool(each.finished) and not each.was_accepted for each in tries)
    counts["tasks seen freed"] = len(history.by_name("freed"))
    counts["tasks that an operator had to release"] = len(history["stuck"])
    return +counts


def tries_by_task(history):
    by_token = defaultdict(dict)
    for event in ["claiming", "claimed", "finishing", "task finished"]:
        for each in history[event]:
            by_token[each.token][event] = each
    tries = defaultdict(list)
    for events in by_token.values():
        tries[events["claiming"].name].append(Try(history, events))
    return tries


def ending(finishing):
    """The state and the result that a finish gives its task."""
    return ENDINGS[finishing.outcome], finishing.token if finishing.outcome == "done" else None
