"""The checker passes a history in which every promise is kept, and each of its rules can fail."""

import pytest
from chaos.checker import RULES, check
from chaos.forgery import (
    ASKED,
    EDITED,
    FIRST,
    NO,
    NODES,
    OTHER,
    SOUND,
    VALUES,
    attempt,
    call,
    changed,
    event,
    fault,
    message,
    repeated,
    result,
    router_stall,
    step_code,
    without,
)
from chaos.graph_rules import GRAPH_RULES
from chaos.journal import History, Journal
from chaos.limit_rules import LIMIT_RULES
from chaos.loop_rules import WAKE_S
from chaos.output_rules import OUTPUT_RULES
from chaos.plan import DRAIN_S, LOST_S
from chaos.task_rules import TASK_RULES

PENDING = {"status": "pending"}
BREACHES = {
    "all_work_ends": {
        "a run hangs": without(event="done", name="r"),
        "a call hangs": without(event="done", name="c"),
        "a loop hangs": without(event="done", name="j"),
        "a queue hangs": without(event="done", name="t"),
        "a burst hangs": without(event="done", name="b"),
        "a family hangs": without(event="done", name="f"),
        "a board hangs": without(event="done", name="k"),
        "a client gets an error": [*SOUND, event(7, "error", "q", error="NotFoundError()")],
        "no request is made": without(name="q"),
        "the clients hang": without(event="finished"),
    },
    "no_process_dies": {"a router exits": [*SOUND, event(7, "died", "router", how="exited with 1")]},
    "nothing_acknowledged_is_lost": {
        "an outcome": changed({"outcome": "NOT_FOUND"}, name="c", via="audit"),
        "a run": changed({"state": "RUNNING"}, name="r", via="audit"),
        "an answer": changed({"answer": ["pending", None]}, name="q", via="audit"),
        "a message": without(event="received", name="m1"),
        "a loop": changed({"state": "suspended"}, name="j", via="audit"),
        "the audit": without(name="c", via="audit"),
    },
    "one_outcome_a_key": {
        "a duplicate gets another": repeated({"t": 60, "outcome": result("c", pid=OTHER)}, name="c", via="call"),
        "a key makes two runs": repeated({"id": "run-2"}, event="accepted", name="r"),
        "a node changes its key": repeated({"key": "other"}, event="start", name="r/first"),
    },
    "outcomes_are_earned": {
        "no handler returned it": without(event="end", name="c"),
        "it is a replaced attempt's": [*SOUND, fault(3, "kill"), *attempt(5, "c", 2, pid=OTHER)],
        "nobody cancelled": changed({"outcome": "CANCELLED"}, event="outcome"),
        "nobody rejected": without(event="verdict", name="rejected"),
        "no handler failed": changed({"outcome": "HANDLER_FAILED"}, event="outcome"),
        "unknown, with no agent lost": [
            *SOUND,
            *call("x", "OUTCOME_UNKNOWN"),
            *attempt(2, "x", delivery="at_most_once"),
        ],
        "unknown, where a retry was due": [*SOUND, *call("x", "OUTCOME_UNKNOWN"), *attempt(2, "x"), fault(2, "kill")],
        "an error that no fault excuses": changed({"outcome": "AGENT_UNREACHABLE"}, event="outcome"),
    },
    "no_attempt_outside_the_table": {
        "an attempt starts twice": repeated({"t": 3}, event="start", name="c"),
        "an attempt is skipped": [*SOUND, *call("x", result("x", 2)), *attempt(2, "x", 2)],
    },
    "one_answer_a_request": {
        "two win": changed({"won": True}, event="answer"),
        "none wins": changed({"won": False}, event="answer"),
        "the loser's stands": changed({"answer": NO}, event="standing"),
        "the asker is told twice": repeated({}, type="vote_response"),
        "the asker is not told": without(type="vote_response"),
    },
    "messages_in_order_and_once": {
        "one overtakes": changed({"t": 20}, event="received", name="m1"),
        "one comes twice": repeated({"t": 20}, event="received", name="m2"),
    },
    "runs_give_the_right_outputs": {
        "it fails": changed({"state": "FAILED"}, event="ran"),
        "a node misses its input": changed({"nodes": NODES | {"last": result("r/last")}}, event="ran", name="r"),
        "a node has another's output": changed({"nodes": NODES | {"last": FIRST}}, event="ran", name="r"),
        "it succeeds with no approval": changed({"state": "SUCCEEDED"}, event="ran", name="late run"),
    },
    "requests_end_with_their_askers": {
        "a cancelled run's approval stays": changed(PENDING, event="listed", name="cancelled run/approval"),
        "a failed run's approval stays": changed(PENDING, event="listed", name="failed run/approval"),
        "a timed-out run's gate stays": changed(PENDING, event="listed", name="late run/gated"),
        "a cancelled call's gate stays": changed(PENDING, event="listed", name="cancelled"),
        "a failed attempt's request stays": changed(PENDING, event="listed", name="asks"),
        "it stays though the result came too late": changed({"outcome": "CANCELLED"}, event="outcome", name="asks"),
        "hanging up withdraws it": changed({"status": "cancelled"}, event="listed", name="left"),
        "a result withdraws it": changed({"status": "cancelled"}, event="listed", name="asks"),
        "nothing is listed": without(event="listed"),
    },
    "gated_work_is_as_approved": {
        "nobody answered": without(event="verdict", name="r/gated"),
        "it was rejected": changed({"decision": "reject"}, event="verdict", name="r/gated"),
        "the approval came later": changed({"t": 4}, event="verdict", name="r/gated"),
        "the approval lost to a cancel": changed({"status": "cancelled"}, event="listed", name="r/gated"),
        "the edit is dropped": changed({"payload": ASKED}, event="start", name="r/gated"),
        "the edit is all that is left": changed({"payload": {"amount": 120}}, event="start", name="r/gated"),
        "the reason enters the call": changed({"payload": EDITED | {"reason": "half is enough"}}, skill="gated"),
        "another skill gives the node's output": changed({"skill": "idempotent"}, event="start", name="r/gated"),
    },
    "keys_of_nodes_are_closed": {
        "a teammate gets in": changed({"refusal": None}, event="intrusion"),
        "it is only too late": changed({"refusal": "KEY_CONFLICT"}, event="intrusion"),
    },
    "loops_end_with_what_they_were_given": {
        "it fails": changed({"state": "failed"}, event="looped"),
        "a replay gives something else": changed({"value": "other"}, event="given", index=0, attempt=2),
        "the result holds something else": changed({"values": ["other", *VALUES[1:]]}, event="looped"),
        "the journal holds something else": changed({"steps": {"0": "other"}}, event="journal"),
        "the journal lacks a step": changed({"steps": {}}, event="journal"),
    },
    "no_recorded_step_runs_again": {
        "in the next attempt": [*SOUND, *step_code(5.11, 0, 2, "again")],
        "in the same attempt": [*SOUND, *step_code(2.5, 0, 1, "again")],
    },
    "replaced_attempts_write_nothing": {
        "a late step is replayed": changed({"t": 5.05}, event="step ended"),
        "a late step is only stored": [
            *changed({"steps": {"5": "late"}}, event="journal"),
            *step_code(6, 5, 1, "late"),
        ],
    },
    "no_sleeper_is_forgotten": {
        "it never wakes": without(event="given", op="sleep"),
        "it wakes early": changed({"t": 4}, event="given", op="sleep"),
        "it wakes late, with nothing wrong": changed({"t": 6 + WAKE_S}, event="given", op="sleep"),
    },
    "messages_to_calls_in_order_and_once": {
        "one comes twice": changed({"value": 0}, event="given", index=3),
        "one overtakes": changed({"index": 5}, event="given", index=2),
        "one is lost": changed({"unreceived": []}, event="looped"),
        "one is received and also listed": changed({"unreceived": [1, 2]}, event="looped"),
    },
    "an_ask_is_made_once": {
        "a replay asks again": repeated({"id": "another"}, event="listed", name="j/4"),
        "the handler gets another answer": changed({"status": "rejected"}, event="listed", name="j/4"),
    },
}


def test_a_sound_history_passes():
    assert check(History(SOUND)) == {}


def test_every_rule_has_breaches_to_find():
    # The others have test files of their own.
    others = OUTPUT_RULES + LIMIT_RULES + GRAPH_RULES + TASK_RULES
    assert list(BREACHES) == [rule.__name__ for rule in RULES if rule not in others]


@pytest.mark.parametrize(("rule", "case"), [(rule, case) for rule, cases in BREACHES.items() for case in cases])
def test_a_breach_is_found(rule, case):
    assert rule in check(History(BREACHES[rule][case]))


REPEATABLE = {"at_least_once", "idempotent"}
# How a first attempt goes from 2 s on, the faults, and the deliveries that may start a second one at 20 s.
SECOND_ATTEMPTS = {
    "it returned": ({}, [], set()),
    "it failed": ({"how": "failed"}, [], REPEATABLE),
    "it failed for good": ({"how": "failed for good"}, [], set()),
    "it is silent": ({"how": None}, [], {"idempotent"}),
    "its agent is killed": ({"how": None}, [fault(3, "kill")], REPEATABLE),
    "its agent is paused past the timeout": ({}, [fault(2, "pause", LOST_S + 1)], REPEATABLE),
    "its agent is paused briefly": ({}, [fault(2, "pause", LOST_S - 1)], {"idempotent"}),
    "its agent drains": ({}, [fault(2, "term")], set()),
    "its agent gives up its drain": ({}, [fault(-11, "term", DRAIN_S)], REPEATABLE),
    "its agent is killed later": ({}, [fault(21, "kill")], set()),
    "another agent is killed": ({}, [fault(2, "kill", victim=OTHER)], set()),
    "a router is killed": ({}, [fault(2, "kill", subject="router", victim=5)], set()),
    "its router is deaf past the timeout": ({}, [router_stall(LOST_S, "up")], REPEATABLE),
    "its router is deaf briefly": ({}, [router_stall(1, "up")], {"idempotent"}),
    "its router is cut off both ways": ({}, [router_stall(LOST_S, "up", "down")], {"idempotent"}),
    "the database crashes": ({}, [fault(2, "crash", 10, subject="postgres", victim=None)], set()),
}


@pytest.mark.parametrize("delivery", [*sorted(REPEATABLE), "at_most_once"])
@pytest.mark.parametrize("case", SECOND_ATTEMPTS)
def test_a_second_attempt_passes_only_where_the_table_allows_it(case, delivery):
    first, faults, allowed = SECOND_ATTEMPTS[case]
    attempts = attempt(2, "x", delivery=delivery, **first) + attempt(20, "x", 2, delivery=delivery, pid=13)
    breaches = check(History([*SOUND, *call("x", result("x", 2, 13)), *attempts, *faults]))
    assert list(breaches) == ([] if delivery in allowed else ["no_attempt_outside_the_table"])


def test_messages_that_were_sent_at_once_may_come_in_either_order():
    assert check(History([*without(name="m2"), *message(0.5, "m2")[:3], message(5, "m2")[3]])) == {}


def test_a_replaced_attempt_may_run_a_step_that_is_not_recorded():
    late = step_code(6, 5, 1, "late")
    assert check(History([*SOUND, *late, *step_code(5.9, 5, 2, "kept")])) == {}


def test_a_sleeper_may_wake_late_after_a_fault():
    outage = fault(4, "crash", 10, subject="postgres", victim=None)
    assert check(History([*changed({"t": 6 + WAKE_S}, event="given", op="sleep"), outage])) == {}


def test_journals_are_merged_by_time_without_their_unfinished_lines(tmp_path):
    for number, journal in enumerate("aba"):
        Journal(tmp_path, journal)("start", name=number)
    with (tmp_path / "b.jsonl").open("a") as file:
        file.write('{"event": "sta')
    assert [each.name for each in History.read(tmp_path)["start"]] == [0, 1, 2]
