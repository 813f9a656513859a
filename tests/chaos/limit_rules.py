"""The promises about limits, as rules over a `History`. Each rule yields a line for every breach.

A fault can hold up any frame, so the logs do not show just when the hub gave a turn or counted a start. The rules go
by what is certain: it was after the call was sent, and before the handler began.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations

from chaos.attempts import losses
from chaos.loop_rules import DRIFT_S
from chaos.work import RATE, RATED, TURN_KEYS, TURNS

PER_S = RATE["per_ms"] / 1000


@dataclass
class Claim:
    """What is certain about one call of a skill with `concurrency`."""

    name: str
    sent: float
    # When its sender knew that it was in line.
    accepted: float
    # When its handler first began. From then on it had a turn.
    began: float
    # Until then it had its turn, or its place in line.
    until: float
    # For each attempt, from when to when it worked before its agent can have been lost.
    work: list


def limited_calls_end_as_they_should(history):
    """A wait for a turn or for the rate fails no call."""
    cancelled = history.by_name("cancel")
    ends = history.by_name("limited ended")
    for each in history["limited outcome"]:
        finished = [{"name": end.name, "attempt": end.attempt} for end in ends[each.name]]
        errors = {"CANCELLED": each.name in cancelled, "HANDLER_FAILED": each.first == "give up"}
        if each.outcome not in finished + [code for code, has_cause in errors.items() if has_cause]:
            yield f"{each.name}: nothing explains the outcome {each.outcome}"


def no_key_is_over_its_limit(history):
    """A call keeps its turn while it retries or is suspended, and works in one attempt at a time."""
    for (skill, key), claims in lines(history).items():
        for claim in (each for each in claims if each.began < each.until):
            holders = [other.name for other in claims if other.began <= claim.began < other.until]
            if len(holders) > TURNS[skill]:
                yield f"{claim.name}: when it began, {holders} all had a turn of {skill} for {key}"
            for (_, first_ended), (second_began, second_ended) in combinations(claim.work, 2):
                if second_began < min(first_ended, second_ended):
                    yield f"{claim.name}: two of its attempts worked at once, and no agent was lost"


def turns_are_taken_in_order(history):
    """A call begins only once those that were accepted before it was sent have left room for it."""
    for (skill, key), claims in lines(history).items():
        for claim in claims:
            ahead = [other.name for other in claims if other.accepted < claim.sent and claim.began < other.until]
            if len(ahead) >= TURNS[skill]:
                yield f"{claim.name}: began while {ahead} were ahead of it in the line of {skill} for {key}"


def no_turn_leaks(history):
    """Once all work has ended, every turn of every key can be taken at once."""
    filled = {(each.skill, each.key): each for each in history["filled"]}
    for skill, key in ((skill, key) for skill in TURNS for key in TURN_KEYS):
        if (skill, key) not in filled:
            yield f"the turns of {skill} for {key} were not tried"
        elif waiting := filled[skill, key].waiting:
            yield f"{len(waiting)} of the turns of {skill} for {key} stayed taken: {waiting}"


def no_rate_is_exceeded(history):
    """Between any sending and any later start, no more attempts were sent for and begun than the rate allows."""
    for key, starts in rated_starts(history).items():
        for since in sorted({call.t for call, _ in starts}):
            later = [start for call, start in starts if call.t >= since]
            for count, start in enumerate(later, 1):
                spans = math.floor((start.t - since + DRIFT_S) / PER_S) + 1
                if count > spans * RATE["limit"]:
                    yield f"{start.name}: was start number {count} for {key} within {start.t - since:.2f} s"


LIMIT_RULES = [
    limited_calls_end_as_they_should,
    no_key_is_over_its_limit,
    turns_are_taken_in_order,
    no_turn_leaks,
    no_rate_is_exceeded,
]


def tally(history):
    """How far the limits were put to the test. A thing that never happened is left out."""
    counts = Counter()
    for (skill, _), claims in lines(history).items():
        for claim in (each for each in claims if each.work):
            ahead = sum(other.accepted < claim.accepted < other.until for other in claims)
            counts["turns"] += 1
            counts["turns waited for"] += ahead >= TURNS[skill]
            counts["turns kept for another attempt"] += len(claim.work) > 1
    outages = [fault for fault in history["fault"] if (fault.action, fault.subject) == ("kill", "redis")]
    for call, start in (each for starts in rated_starts(history).values() for each in starts):
        counts["starts under the rate"] += 1
        counts["starts a span or more late"] += start.t - call.t >= PER_S
        counts["starts with Redis down"] += any(fault.since < start.t < fault.t for fault in outages)
    return +counts


def lines(history):
    """The claims to the turns of each skill and key."""
    accepted = {each.name: each.t for each in history["in line"]}
    cancels = {each.name: each.t for each in history["cancel"]}
    outcomes = {each.name: each.outcome for each in history["limited outcome"]}
    starts = history.by_name("limited began")
    ends = {(each.name, each.attempt): each.t for each in history["limited ended"]}

    def work(start):
        # An attempt with no end was unloaded or killed, at a time that the logs do not show.
        ended = ends.get((start.name, start.attempt), start.t)
        return start.t, min([ended, *losses(history["fault"], start)])

    found = defaultdict(list)
    for call in (each for each in history["limited"] if each.skill in TURNS):
        spans = [work(start) for start in starts[call.name]]
        # A lost agent may begin an attempt when the call has already ended, which shows nothing.
        moments = [ended for began, ended in spans if began <= ended]
        outcome = outcomes.get(call.name)
        if isinstance(outcome, dict):
            moments.append(ends.get((call.name, outcome["attempt"]), -math.inf))
        elif outcome == "CANCELLED":
            moments.append(cancels.get(call.name, -math.inf))
        began = spans[0][0] if spans else math.inf
        until = max(moments, default=-math.inf)
        claim = Claim(call.name, call.t, accepted.get(call.name, math.inf), began, until, spans)
        found[call.skill, call.key].append(claim)
    return found


def rated_starts(history):
    """For each key of the rate: the sending of a call and the start of an attempt, in the order of the starts."""
    calls = {each.name: each for each in history["limited"] if each.skill in RATED}
    found = defaultdict(list)
    for start in history["limited began"]:
        if call := calls.get(start.name):
            found[call.key].append((call, start))
    return found
