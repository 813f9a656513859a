"""A claim lasts as long as its holder's process or, for a holder with none, as long as that uses the hub."""

import httpx
import pytest
from stored.tables import sql, tables

from harness import Cluster, Embedded, Sides, background, refused, stays, wait_for
from system.support import (
    MORTAL,
    names_all,
    on_both_stores,
    on_shared_hubs,
    outcome,
    own_hub,
    resending,
)
from system.tasks.support import add, claim, close, do, finish, listed, task, task_states, task_when


@on_shared_hubs
def test_a_claim_ends_with_its_process_however_that_goes_and_outlasts_a_reconnection(lead, join):
    names = ["killed", "leaving", "shut_down", "replaced", "removed", "cut"]
    agents = {name: join(name, hello=MORTAL if name == "killed" else None) for name in names}
    add(lead, *map(task, names))
    for name, agent in agents.items():
        claim(agent.client, name)

    agents["cut"].cut()
    agents["killed"].kill()
    agents["leaving"].leave()
    agents["shut_down"].leave(shutdown=True)
    lead.delete("/v1/agents/removed")
    successor = join("replaced")
    # This holds from the first moment, before the hub has made the task ready.
    refused("PERMISSION_DENIED", finish, successor.client, "replaced")
    for name in names[:-1]:
        names_all(task_when(lead, name, "READY")["reason"], name)
        refused("PERMISSION_DENIED", finish, agents[name].client, name)

    wait_for(lambda: len(agents["cut"].welcomes) == 2)
    assert finish(agents["cut"].client, "cut")["state"] == "SUCCEEDED"
    assert do(successor.client, "replaced")["state"] == "SUCCEEDED"


@pytest.mark.slow
def test_a_claim_whose_caller_or_process_has_gone_while_it_waited_takes_nothing(lead, join):
    agent = join("w")
    background(outcome, claim, agent.client, wait_ms=25_000)
    with pytest.raises(httpx.TimeoutException):
        lead.named("ana").http.post("/v1/tasks/claim", json={"wait_ms": 25_000}, timeout=1)
    agent.leave()
    stays(lambda: lead.status("w"), "offline")
    add(lead, task("a"))
    stays(lambda: task_states(lead), {"a": "READY"})


@own_hub(Embedded, task_idle_ms=300)
def test_a_holder_with_no_process_loses_its_task_when_it_is_idle_and_one_with_a_process_does_not(lead, join):
    agent, ana = join("w").client, lead.named("ana")
    add(lead, task("a"), task("b"))
    claim(agent)
    claim(ana)
    names_all(task_when(lead, "b", "READY")["reason"], "ana", "did not use the hub")
    names_all(refused("PERMISSION_DENIED", finish, ana, "b").message, "did not use the hub")
    assert finish(agent, "a")["state"] == "SUCCEEDED"


@pytest.mark.slow
@on_both_stores(task_idle_ms=12_000)
def test_any_use_of_the_hub_keeps_a_claim(lead, join):
    join("w", {"echo": lambda attempt: 1})
    uses = {
        "lists": listed,
        "calls": lambda member: member.call("echo"),
        "reads": lambda member: member.inbox(),
        "tools": lambda member: member.post("/v1/tools/list_teammates"),
        "idle": lambda member: None,
    }
    members = {name: lead.named(name) for name in uses}
    add(lead, *map(task, uses))
    for name, member in members.items():
        claim(member, name)

    def use_and_list():
        for name, member in members.items():
            uses[name](member)
        return task_states(lead)

    wait_for(use_and_list, lambda seen: seen["idle"] == "READY", timeout=60, every=0.5)
    stays(use_and_list, dict.fromkeys(uses, "RUNNING") | {"idle": "READY"}, seconds=4)


@pytest.mark.parametrize(
    "hub",
    [pytest.param((Embedded, {}), id="sqlite"), pytest.param((Cluster, {}), id="postgres", marks=pytest.mark.slow)],
    indirect=True,
)
def test_claims_and_keys_survive_a_kill_and_a_holder_that_died_with_the_hub_loses_its_task(hub, lead, join):
    alive, doomed, ana = join("alive"), join("doomed", hello=MORTAL), lead.named("ana")
    run_id = add(lead, task("done"), task("alive", "done"), task("doomed"), task("ana"), idempotency_key="k")
    do(lead, "done", result=7)
    taken = claim(alive.client, idempotency_key="k")
    claim(doomed.client)
    claim(ana)
    hub.kill()
    doomed.kill()
    hub.start()

    assert resending(claim, alive.client, idempotency_key="k") == taken
    assert resending(claim, lead, wait_ms=25_000)["id"] == "doomed"
    add(lead, task("last", "done", "alive"))
    for member, task_id in [(alive.client, "alive"), (ana, "ana"), (lead, "doomed")]:
        finish(member, task_id, result=task_id)
    assert claim(lead)["parent_results"] == {"done": 7, "alive": "alive"}
    finish(lead, "last")
    close(lead)
    assert lead.ended(run_id)["state"] == "SUCCEEDED"


@pytest.mark.slow
@on_both_stores()
def test_a_board_that_only_waits_is_unloaded_and_each_command_wakes_it(hub, lead, join):
    def wait_until_unloaded():
        wait_for(lambda: sql(tables(hub)["runs"], "SELECT count(*) FROM runs WHERE owner IS NULL") == ["1"], timeout=90)

    agent = join("w")
    run_id = add(lead, task("a"))
    wait_until_unloaded()
    assert claim(agent.client)
    wait_until_unloaded()
    agent.leave()
    task_when(lead, "a", "READY")
    do(lead, "a", result=1)
    wait_until_unloaded()
    close(lead)
    assert lead.ended(run_id)["nodes"]["a"]["output"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hub", "victims"),
    [
        pytest.param((Embedded, {}), ["dev"] * 4, id="dev"),
        pytest.param((Sides, {}), ["scheduler", "scheduler-2", "bus", "scheduler", "scheduler-2"], id="schedulers"),
    ],
    indirect=["hub"],
)
def test_through_many_kills_each_task_is_added_claimed_and_finished_once(hub, lead, far, victims):
    finished = []

    def work(member):
        for number in range(30):
            key = {"idempotency_key": str(number)}
            resending(add, member, task(f"{member.name}-{number}"), **key)
            taken = resending(claim, member, wait_ms=25_000, **key)
            resending(finish, member, taken["id"], result=member.name, **key)
            finished.append((taken["id"], member.name))

    workers = [background(work, [lead, far][number % 2].named(f"m{number}")) for number in range(4)]
    for count, victim in enumerate(victims, 1):
        wait_for(lambda count=count: len(finished) >= 15 * count or workers[0].done(), timeout=90, every=0.002)
        if victim == "bus":
            hub.redis.kill()
        else:
            hub.restart(victim)
    for worker in workers:
        worker.result(200)
    results = [(task_id, found["result"]) for task_id, found in resending(listed, lead).items()]
    assert (len(finished), sorted(finished)) == (120, sorted(results))
    [run] = lead.get("/v1/runs")["runs"]
    assert {found["attempts"] for found in lead.get_run(run["run_id"])["nodes"].values()} == {1}
