"""Each rule about streams and usage finds a doctored history, and allows what a fault may leave open."""

import pytest
from chaos.checker import check
from chaos.forgery import (
    COUNTS,
    LOOP_STREAM,
    PARENT_STREAM,
    SOUND,
    changed,
    chunk,
    event,
    fault,
    piece,
    readings,
    step_code,
    sums,
    without,
)
from chaos.journal import History
from chaos.output import OUTSIDE
from chaos.output_rules import OUTPUT_RULES


def read_live(events, name="j"):
    return changed({"events": events}, event="read", name=name, via="watch")


def stored(events, name="j"):
    """Both readings agree, and so only what they hold can be wrong."""
    return changed({"events": events}, event="read", name=name)


def renumbered(*events):
    return [each | {"id": number} for number, each in enumerate(events, 1)]


def counted(name, changes):
    return changed({"usage": sums(COUNTS[name] | changes)}, event="used", name=name)


def cancelled_loop(*tail, counts=None):
    """A loop that is cancelled in its second step, which two attempts began. Its stream ends with `tail`."""
    counts = sums({"/ 0 1": 1} | (counts or {}))
    return [
        *(line for line in SOUND if line["event"] != "summed"),
        event(90, "summed", since=89, groups={name: sums(each) for name, each in COUNTS.items()} | {"x": counts}),
        piece(2, "x", "recorded", 0, 0, 1),
        event(2.1, "given", "x", index=0, attempt=1, op="step", value="recorded"),
        piece(3, "x", OUTSIDE, 1, 0, OUTSIDE),
        *(piece(3 + run, "x", f"run {run}", 1, number, run) for run in [1, 2] for number in [0, 1]),
        *readings("x", renumbered(chunk(0, "x", "recorded", 0, 0), *tail), ending="CANCELLED"),
        event(90, "used", "x", via="audit", usage=counts),
    ]


INTRO, FIRST, SECOND, BETWEEN = LOOP_STREAM
FAILED, CHILD, RESET, CHILD_AGAIN, RETRIED = PARENT_STREAM
LEFT_OVER = [*step_code(2.05, 0, 1, "unrecorded"), piece(2.05, "j", "unrecorded", 0, 0, 1)]
BEFORE_STEP = chunk(0, "x", OUTSIDE, 1, 0)
BREACHES = {
    "a_resumed_stream_is_the_stored_one": {
        "a gap": read_live([INTRO, SECOND, BETWEEN]),
        "a repeat": read_live([INTRO, FIRST, FIRST, SECOND, BETWEEN]),
        "the last chunk comes after the end": read_live([INTRO, FIRST, SECOND]),
        "a chunk that was read is not stored": changed({"events": LOOP_STREAM[:3]}, event="read", via="audit"),
        "other ids": read_live([INTRO, FIRST, SECOND, BETWEEN | {"id": 5}]),
        "an id is used twice": stored([INTRO, FIRST, SECOND, BETWEEN | {"id": 3}]),
        "a missed reset in the nested view": read_live([FAILED, CHILD, CHILD_AGAIN, RETRIED], "p"),
        "another ending": changed({"ending": "NOT_FOUND"}, event="read", via="audit"),
        "no audit": without(event="read", via="audit"),
    },
    "what_stands_is_what_was_recorded": {
        "a recorded step lacks a chunk": stored([INTRO, FIRST, BETWEEN]),
        "nothing is stored": stored([]),
        "two chunks change places": stored(renumbered(INTRO, SECOND, FIRST, BETWEEN)),
        "a replay repeats a chunk from outside the steps": stored(renumbered(*LOOP_STREAM, BETWEEN)),
        "a reset takes a recorded step with it": stored([*LOOP_STREAM[:3], {"id": 4, "after": 1}, BETWEEN | {"id": 5}]),
        "an unrecorded run of a step stays": [
            *stored(renumbered(INTRO, chunk(0, "j", "unrecorded", 0, 0), FIRST, SECOND, BETWEEN)),
            *LEFT_OVER,
        ],
        "an unrecorded run comes last": [*stored([*LOOP_STREAM, chunk(5, "j", "unrecorded", 0, 0)]), *LEFT_OVER],
        "a failed attempt is not reset": stored([FAILED, CHILD, RETRIED], "p"),
        "a child's chunk is not sent again": stored([FAILED, CHILD, RESET, RETRIED], "p"),
        "a child's chunk is in the own view": changed({"nested": False}, event="read", name="p"),
        "a stranger's chunk": stored([*PARENT_STREAM, chunk(6, "j", "nonce", 0, 0)], "p"),
        "an unfinished step has a gap": cancelled_loop(BEFORE_STEP, chunk(0, "x", "run 2", 1, 1)),
        "two runs of an unfinished step stand": cancelled_loop(
            BEFORE_STEP, chunk(0, "x", "run 1", 1, 0), chunk(0, "x", "run 2", 1, 0)
        ),
    },
    "chunks_name_their_calls": {
        "a child's has no key": stored([FAILED, CHILD | {"key": ""}, RESET, CHILD_AGAIN, RETRIED], "p"),
        "one that is sent again has no skill": stored(
            [FAILED, CHILD, RESET, CHILD_AGAIN | {"skill": ""}, RETRIED], "p"
        ),
        "the call's own has a key": stored([INTRO | {"key": "key of j"}, FIRST, SECOND, BETWEEN]),
    },
    "sums_are_what_was_reported": {
        "a recorded step's report is lost": counted("j", {"/ 0 1": 1}),
        "a step's report counts twice": counted("j", {"/ 0 1": 3}),
        "a replay adds a report from outside the steps": counted("j", {"/ 1 outside": 2}),
        "a failed attempt's last report is lost": counted("p", {"/ 0 1": 1}),
        "a child's report is left out": counted("p", {"/0 0 1": 0}),
        "nobody reported it": counted("p", {"/1 0 1": 1}),
        "a sum is not exact": changed(
            {"usage": sums(COUNTS["j"]) | {"usd": "0.4000000000000001"}}, event="used", name="j"
        ),
        "a chunk is stored without the report before it": cancelled_loop(BEFORE_STEP),
        "an unfinished step counts more than it reported": cancelled_loop(counts={"/ 1 2": 3}),
        "a label's sum lacks a call": changed({"groups": {"j": sums(COUNTS["j"])}}, event="summed"),
        "a nested call has no label": changed(
            {"groups": {name: sums(each) for name, each in COUNTS.items()} | {"": sums({"/0 0 1": 1})}}, event="summed"
        ),
        "the labels are not summed": without(event="summed"),
    },
}


def test_every_rule_has_breaches_to_find():
    assert list(BREACHES) == [rule.__name__ for rule in OUTPUT_RULES]


@pytest.mark.parametrize(("rule", "case"), [(rule, case) for rule, cases in BREACHES.items() for case in cases])
def test_a_breach_is_found(rule, case):
    assert rule in check(History(BREACHES[rule][case]))


@pytest.mark.parametrize("stored_reports", [1, 2])
def test_a_cancelled_call_may_end_with_the_start_of_one_unfinished_step(stored_reports):
    counts = {"/ 1 outside": 1, "/ 1 2": stored_reports}
    assert check(History(cancelled_loop(BEFORE_STEP, chunk(0, "x", "run 2", 1, 0), counts=counts))) == {}
    assert check(History(cancelled_loop())) == {}


def test_a_failed_attempt_whose_agent_was_killed_may_not_have_handed_in_its_last_report():
    groups = {"j": sums(COUNTS["j"]), "p": sums(COUNTS["p"] | {"/ 0 1": 1})}
    lines = [line | {"groups": groups} if line["event"] == "summed" else line for line in counted("p", {"/ 0 1": 1})]
    assert check(History([*lines, fault(2.5, "kill", 0.1)])) == {}
