"""A scheduled time starts one run, or is recorded as skipped. The rules' own tests cover summer time."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from harness import Skill, stays, wait_for
from system.saved.support import (
    EVERY_SECOND,
    at_least,
    check_each_time_is_accounted_for,
    only_run,
    runs_of,
    save,
    seconds,
    start,
)
from system.support import BASICS, asked, echo, mainly_on_sqlite, node, on_shared_hubs, pluck

OVERLAPPING = EVERY_SECOND | {"overlap": "allow"}


@pytest.fixture(autouse=True)
def remove_graphs(lead):
    """A schedule that was left would go on in the shared hub."""
    yield
    for graph in lead.get("/v1/graphs")["graphs"]:
        lead.delete(f"/v1/graphs/{graph['graph_name']}")


def test_the_next_times_follow_the_zone_and_a_run_by_hand_is_not_a_scheduled_one(lead, join):
    join("w", BASICS)
    nightly = save(lead, "nightly", [node("a")], schedule={"cron": "30 4 29 2 *", "timezone": "Europe/Oslo"})
    times = [datetime.fromtimestamp(seconds(each), ZoneInfo("Europe/Oslo")) for each in nightly["next_times"]]
    assert [each.strftime("%d %b %H:%M") for each in times] == ["29 Feb 04:30"] * 5
    assert [each.year - times[0].year for each in times] == [0, 4, 8, 12, 16]
    assert lead.get("/v1/graphs")["graphs"][0]["next_times"] == nightly["next_times"][:1]
    in_utc = save(lead, "nightly", [node("a")], schedule={"cron": "15 30 4 29 2 *"})
    assert in_utc["next_times"][0].endswith("-02-29T04:30:15.000000Z")

    lead.post("/v1/graphs/nightly/pause")
    by_hand = [lead.ended(start(lead, "nightly")), lead.run([node("a")], graph_name="once", schedule=EVERY_SECOND)]
    assert [(run["state"], run["scheduled_for"]) for run in by_hand] == [("SUCCEEDED", None)] * 2
    assert lead.call("nightly")["result"] == {"a": {}}
    assert pluck(lead.get("/v1/graphs")["graphs"], "last_run_id") == [""]
    assert save(lead, "nightly", [node("a")])["next_times"] == []


@on_shared_hubs
def test_each_time_has_one_run_in_the_graphs_name_and_a_pause_is_not_made_up_for(lead, far, join):
    worker = join("w", BASICS)
    nodes = [node("a", intent="hold", data_mapping={"n": "input.n"})]
    assert save(lead, "tick", nodes, schedule=OVERLAPPING, input={"n": 1})["runs_as"] == "graph:tick"
    first, second, *_ = at_least(lead, "tick", 2)
    assert [(run["from"], run["state"]) for run in [first, second]] == [("graph:tick", "RUNNING")] * 2
    assert (worker.started().payload, first["trace_id"] != second["trace_id"]) == ({"n": 1}, True)

    paused = far.post("/v1/graphs/tick/pause")
    paused_at = time.time()
    assert (paused["paused"], paused["next_times"]) == (True, [])
    check_each_time_is_accounted_for(lead, "tick")
    assert save(lead, "tick", nodes, schedule=OVERLAPPING, input={"n": 2})["paused"]

    def later_runs():
        return [run for run in runs_of(lead, "tick") if seconds(run["scheduled_for"]) > paused_at]

    stays(later_runs, [], seconds=1.1)
    resumed_at = time.time()
    lead.post("/v1/graphs/tick/resume")
    run = wait_for(later_runs)[0]
    assert (seconds(run["scheduled_for"]) > resumed_at, run["graph_version"]) == (True, 2)


@mainly_on_sqlite
def test_times_are_skipped_while_a_gated_skill_asks_and_the_failure_is_told(lead, join):
    worker = join("w", {"pay": Skill(echo, requires_approval="lead"), "page": echo})
    save(lead, "tick", [node("a", intent="pay")], schedule=EVERY_SECOND, on_failure={"intent": "page"})
    request, run_id = asked(lead), only_run(lead, "tick")["run_id"]
    graph = wait_for(lambda: lead.get("/v1/graphs/tick"), lambda graph: run_id in str(graph["skips"]), every=0.1)
    assert (graph["last_run_id"], len(runs_of(lead, "tick")), worker.attempts) == (run_id, 1, [])

    lead.respond(request, "reject")
    assert worker.started(skill="page").payload["run_id"] == run_id
    lead.respond(asked(lead), "approve")
    worker.started(skill="pay")
    check_each_time_is_accounted_for(lead, "tick")
    assert pluck(lead.get("/v1/members")["members"], "name") == ["lead", "w"]


@pytest.mark.slow
@on_shared_hubs
def test_many_schedules_keep_their_times_through_new_versions_and_stop_when_they_are_removed(lead, far, join):
    join("w", BASICS)
    names = [f"tick{number}" for number in range(10)]
    for count in range(1, 6):
        for name in names:
            save([lead, far][count % 2], name, [node("a", payload={"n": count})], schedule=OVERLAPPING)
        at_least(lead, names[-1], count)
    for name in names:
        check_each_time_is_accounted_for(lead, name)
        far.delete(f"/v1/graphs/{name}")
    removed_at = time.time()

    def later_runs():
        return [run for run in lead.get("/v1/runs")["runs"] if seconds(run["scheduled_for"]) > removed_at]

    stays(later_runs, [], seconds=2.5)


def test_a_question_to_the_caller_of_a_scheduled_run_goes_to_the_lead(lead, join):
    worker = join("w", BASICS)
    save(lead, "tick", [node("a", intent="hold")], schedule=EVERY_SECOND)
    attempt = worker.started()
    attempt.enter("ask:input#0", ask={"type": "input", "to": attempt.frame["from"]})
    assert asked(lead)["to"] == "lead"
