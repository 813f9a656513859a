"""`kill -9` loses no saved graph, scheduled time, child run or `on_failure`, and doubles none."""

import time

import pytest

from harness import Cluster, Embedded, Sides, Skill, stays, wait_for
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
from system.support import BASICS, cancel, echo, hold, node, own_hub, pluck, resending

ONCE = {"delivery": "at_most_once"}
SKILLS = BASICS | {"pay": Skill(hold, **ONCE), "page": Skill(echo, **ONCE), "work": Skill(echo, **ONCE)}
each_store = pytest.mark.parametrize(
    "hub",
    [pytest.param((Embedded, {}), id="sqlite"), pytest.param((Cluster, {}), id="postgres", marks=pytest.mark.slow)],
    indirect=True,
)


@each_store
def test_after_an_outage_children_go_on_a_failure_is_told_and_only_the_latest_time_runs(hub, lead, join):
    worker = join("w", SKILLS)
    save(lead, "sub", [node("a", intent="pay", data_mapping={"n": "input.n"})], on_failure={"intent": "page"})
    run_ids = [lead.submit([node("top", intent="sub", payload={"n": n})]) for n in range(2)]
    worker.started(2, "pay")
    save(lead, "tick", [node("a")], schedule=EVERY_SECOND | {"overlap": "allow"})
    at_least(lead, "tick", 1)

    hub.kill()
    killed_at = time.time()
    paying = {attempt.payload["n"]: attempt for attempt in worker.ran("pay")}
    paying[0].release()
    paying[1].fail(permanent=True)
    stays(lambda: worker.ran("page"), [], seconds=2.1)
    started_at = time.time()
    hub.start()

    assert [resending(lead.ended, run_id)["state"] for run_id in run_ids] == ["SUCCEEDED", "FAILED"]
    worker.started(skill="page")
    wait_for(lambda: seconds(runs_of(lead, "tick")[-1]["scheduled_for"]) > killed_at)
    assert "no scheduler" in str(check_each_time_is_accounted_for(lead, "tick"))
    times = map(seconds, pluck(runs_of(lead, "tick"), "scheduled_for"))
    assert [each for each in times if killed_at < each < started_at - 1] == []
    assert [len(worker.ran("pay")), len(worker.ran("page")), len(runs_of(lead, "sub"))] == [2, 1, 2]
    assert lead.call("tick")["result"] == {"a": {}}


@pytest.mark.slow
@own_hub(Cluster)
def test_what_one_service_could_not_tell_another_is_told_when_that_is_back(hub, lead, join):
    worker = join("w", SKILLS)
    save(lead, "sub", [node("a", intent="hold")])
    save(lead, "asks", [{"id": "ok", "approval": {"to": "lead"}}], on_failure={"intent": "page"})
    lead.start_call("sub", key="stopped")
    held = worker.started()

    hub.kill("scheduler")
    cancel(lead, "stopped")
    lead.start_call("sub", key="never started")
    cancel(lead, "never started")
    lead.start_call("asks", key="late")
    hub.start()
    wait_for(held.cancelled.is_set, timeout=60)
    [request] = wait_for(lead.pending)

    run_id = only_run(lead, "asks")["run_id"]
    hub.kill("router")
    lead.respond(request, "reject")
    assert lead.ended(run_id)["state"] == "FAILED"
    hub.restart("scheduler")
    assert resending(lead.call_ended, "late")["error"]["details"]["cause_code"] == "REJECTED"
    assert worker.started(skill="page").payload["run_id"] == run_id
    wait_for(lambda: resending(lead.get, "/v1/runs", state="RUNNING")["runs"] == [])
    assert len(worker.ran("page")) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hub", "victim"),
    [
        pytest.param((Embedded, {}), "dev", id="dev"),
        *(pytest.param((Cluster, {}), name, id=name) for name in ["scheduler", "router"]),
    ],
    indirect=["hub"],
)
def test_through_many_kills_each_call_has_one_child_and_each_failure_is_told_once(hub, lead, join, victim):
    worker = join("w", SKILLS)
    last = node("b", "a", intent="give_up", when="a.n % 3 == 0")
    save(lead, "sub", [node("a", intent="work", data_mapping={"n": "input.n"}), last], on_failure={"intent": "page"})
    chains = [
        node(f"n{n}", *([f"n{n - 6}"] if n >= 6 else []), intent="sub", payload={"n": n}, fallback={"intent": "echo"})
        for n in range(150)
    ]
    save(lead, "top", chains)
    run_id = start(lead, "top")
    for count in range(10, 130, 25):
        wait_for(lambda count=count: len(worker.ran("work")) >= count, timeout=90, every=0.002)
        hub.restart(victim)

    assert resending(lead.ended, run_id, 120)["state"] == "SUCCEEDED"
    assert sorted(attempt.payload["n"] for attempt in worker.ran("work")) == list(range(150))
    children = runs_of(lead, "sub")
    failed = [run["run_id"] for run in children if run["state"] == "FAILED"]
    assert (len(children), len(failed)) == (150, 50)
    worker.started(50, "page")
    assert sorted(attempt.payload["run_id"] for attempt in worker.ran("page")) == sorted(failed)


@pytest.mark.slow
@own_hub(Sides)
def test_a_time_has_one_run_while_schedulers_are_killed_and_frozen_and_the_bus_is_down(hub, lead, join):
    join("w", BASICS)
    save(lead, "tick", [node("a")], schedule=EVERY_SECOND | {"overlap": "allow"})

    def goes_on():
        resending(at_least, lead, "tick", len(resending(runs_of, lead, "tick")) + 2)

    for name in hub.replicas("scheduler"):
        goes_on()
        hub.kill(name)
        goes_on()
        hub.start()
    hub.processes["scheduler"].freeze()
    stays(lambda: hub.processes["scheduler-2"].running, True, seconds=3)
    hub.processes["scheduler"].thaw()
    hub.redis.kill()
    goes_on()
    check_each_time_is_accounted_for(lead, "tick")
