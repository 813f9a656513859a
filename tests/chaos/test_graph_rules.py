"""Each rule about schedules, `on_failure` and child runs finds a doctored history, and allows what a fault causes."""

import pytest
from chaos.checker import check
from chaos.forgery import SOUND, alarm, changed, family_run, fault, scheduled, without
from chaos.graph_rules import GRAPH_RULES
from chaos.graph_work import KEPT_SKIPS
from chaos.journal import History


def schedule(**changes):
    return changed(changes, event="schedule", name="skipping")


def with_full_skips(*runs):
    """The kept skips begin at 106, and leave out only 108."""
    skips = [[time, time] for time in [106, *range(110, 108 + 2 * KEPT_SKIPS, 2)]]
    return schedule(runs=scheduled(*runs), skips=skips[::-1])


def cancelled_again(node):
    """The family `g` is retried, and is cancelled once more."""
    [ended] = [line for line in SOUND if (line["event"], line["name"]) == ("family ended", "g")]
    return [*SOUND, ended | {"event": "family retried", "t": 4, "node": node}]


BREACHES = {
    "one_run_a_scheduled_time": {
        "two schedulers each start one": schedule(runs=scheduled(100, 106, 106, 108)),
        "one is off the schedule": schedule(runs=scheduled(100, 106, 107, 108)),
        "a skipped time is run": schedule(runs=scheduled(100, 104, 106, 108)),
    },
    "every_time_is_run_or_skipped": {
        "the first time is lost": schedule(runs=scheduled(106, 108)),
        "the schedule stops": schedule(runs=scheduled(100, 106)),
        "a skip is not recorded": schedule(skips=[[102, 102]]),
        "a time is lost among the kept skips": with_full_skips(100),
        "its runs hang": schedule(runs=scheduled(100, 106, 108, state="RUNNING")),
        "it is not read": without(event="schedule", name="skipping"),
    },
    "families_end_as_they_should": {
        "a cancel fails it": changed({"state": "FAILED"}, event="family ended", name="g"),
        "a retry gets the old failure": changed({"state": "FAILED"}, event="family retried"),
        "a late stop cancels the retried child": cancelled_again("only"),
    },
    "one_on_failure_a_failure": {
        "none is called": without(event="alarm", run_id="child"),
        "two are called": [*SOUND, *alarm(4, "child", 1, "FAILED")],
        "a second failure has none": changed({"endings": ["FAILED", "FAILED", "SUCCEEDED"]}, run_id="child"),
        "a timeout has none": changed({"state": "TIMED_OUT", "endings": ["TIMED_OUT"]}, run_id="stopped"),
        "a cancel has one": [*SOUND, *alarm(4, "stopped", 0, "CANCELLED")],
        "a success has one": [*SOUND, *alarm(6, "parent", 1, "SUCCEEDED")],
        "it is told another state": changed({"state": "TIMED_OUT"}, event="alarm", run_id="child"),
    },
    "no_child_run_is_left_behind": {
        "a run goes on": changed({"state": "RUNNING", "endings": []}, run_id="stopped"),
        "its node's call goes on": changed({"open_calls": ["g: part"]}, event="families read"),
        "nobody looks": without(event="families read"),
    },
    "one_child_run_a_call": {
        "a retry makes another": [*SOUND, family_run("f", "second", "SUCCEEDED")],
        "a cancelled call has two": [*SOUND, family_run("g", "second", "CANCELLED")],
        "a call succeeds with none": without(event="family run", run_id="child"),
        "a call succeeds though its run failed": changed({"state": "FAILED"}, event="family run", run_id="child"),
        "a run names no call": changed({"parent_call": None}, run_id="stopped"),
    },
}


def test_every_rule_has_breaches_to_find():
    assert list(BREACHES) == [rule.__name__ for rule in GRAPH_RULES]


@pytest.mark.parametrize(("rule", "case"), [(rule, case) for rule, cases in BREACHES.items() for case in cases])
def test_a_breach_is_found(rule, case):
    assert rule in check(History(BREACHES[rule][case]))


def test_times_before_the_kept_skips_may_have_been_skipped():
    assert check(History(with_full_skips(108))) == {}


def test_an_on_failure_starts_again_only_with_a_cause():
    again = [*SOUND, *alarm(20, "child", 0, "FAILED", number=2)]
    assert check(History(again)).keys() == {"no_attempt_outside_the_table"}
    assert check(History([*again, fault(3.05, "kill")])) == {}


def test_a_call_may_be_cancelled_before_it_has_a_run():
    assert check(History(without(run_id="stopped"))) == {}


def test_a_cancel_that_was_held_up_may_end_a_retry():
    assert check(History(cancelled_again(None))) == {}
