"""`kill -9` and outages of any part of the hub start no second attempt, and lose nothing that was acknowledged."""

import json
import time

import pytest

from harness import SERVICES, Cluster, Embedded, Skill, background, stays, wait_for
from system.support import (
    BASICS,
    MORTAL,
    NO_RETRIES,
    approval,
    asked,
    call_state,
    echo,
    fail,
    first_then,
    get_call,
    get_request,
    hold,
    node,
    node_when,
    on_both_stores,
    own_hub,
    pluck,
    relay,
    resending,
    retries,
    whoami,
)

each_victim = pytest.mark.parametrize(
    ("hub", "victim"),
    [
        pytest.param((Embedded, {}), "dev", id="dev"),
        *(pytest.param((Cluster, {}), service, id=service) for service in SERVICES),
    ],
    indirect=["hub"],
)


def brief(attempt):
    time.sleep(0.02)
    return attempt.payload


def chains(width, length):
    """Chains side by side, in which each node passes on the number that its parent got."""
    first = [node(f"{x}-0", intent="work", payload={"id": f"{x}-0", "x": x}) for x in range(width)]
    return first + [
        node(f"{x}-{y}", parent, intent="work", payload={"id": f"{x}-{y}"}, data_mapping={"x": f"{parent}.x"})
        for x in range(width)
        for y in range(1, length)
        for parent in [f"{x}-{y - 1}"]
    ]


def check_ran_once(lead, run_id, worker, nodes):
    run = resending(lead.ended, run_id)
    assert run["state"] == "SUCCEEDED", run["error"]
    assert sorted(attempt.payload["id"] for attempt in worker.attempts) == sorted(pluck(nodes, "id"))
    assert all(name.startswith(f"{found['output']['x']}-") for name, found in run["nodes"].items())
    with lead.events(f"/v1/runs/{run_id}/events") as stream:
        events = list(stream)
    assert pluck(events, "seq") == list(range(1, len(events) + 1))


@each_victim
def test_a_run_finishes_after_a_kill_and_no_node_runs_twice(hub, lead, join, victim):
    worker, nodes = join("w", {"work": Skill(brief, delivery="at_most_once")}, numbered=True), chains(8, 25)
    run_id = lead.submit(nodes)
    worker.started(40)
    hub.restart(victim)
    check_ran_once(lead, run_id, worker, nodes)


@pytest.mark.slow
@each_victim
def test_a_run_finishes_through_many_kills(hub, lead, join, victim):
    worker, nodes = (
        join("w", {"work": Skill(brief, delivery="at_most_once")}, concurrency=16, numbered=True),
        chains(16, 100),
    )
    run_id = lead.submit(nodes)
    for count in range(50, 1200, 200):
        worker.started(count)
        hub.restart(victim)
    check_ran_once(lead, run_id, worker, nodes)


@own_hub(Cluster)
def test_a_run_finishes_when_the_database_drops_every_connection(hub, lead, join):
    worker, nodes = join("w", {"work": Skill(brief, delivery="at_most_once")}, numbered=True), chains(8, 25)
    run_id = lead.submit(nodes)
    for count in [20, 70, 120]:
        worker.started(count)
        hub.drop_database_connections()
    check_ran_once(lead, run_id, worker, nodes)


@own_hub(Cluster)
def test_with_the_bus_down_the_hub_is_still_right(hub, lead, join):
    worker = join("w", BASICS)
    call = background(lead.call, "hold", key="k")
    run = background(lead.run, [node("a", intent="hold"), approval("ok", "a")])
    lead.post("/v1/members", name="ana")
    inbox = background(lead.named("ana").inbox, wait_ms=25_000)
    worker.started(2)
    hub.redis.kill()
    for attempt in worker.attempts:
        attempt.release()
    lead.respond(asked(lead), "approve")
    lead.send("ana", "hello")
    join("late", {"who": whoami})
    assert (call.result()["attempts"], run.result()["state"]) == (1, "SUCCEEDED")
    assert (pluck(inbox.result(), "content"), lead.call("who")["result"]) == (["hello"], "late")
    hub.redis.start()
    background(lead.call, "hold")
    wait_for(lambda: lead.status("w") == "working")


@on_both_stores()
@pytest.mark.parametrize("report_every", [0.1, None], ids=["reporting", "quiet"])
def test_an_outage_longer_than_every_timeout_does_not_lose_the_agent_or_its_call(hub, lead, join, report_every):
    worker = join("w", {"work": lambda attempt: attempt.hold(report_every=report_every)}, hello=MORTAL)
    call = background(resending, lead.call, "work", "done", key="k", timeout_ms=3000, retry_policy=NO_RETRIES)
    attempt = worker.started()
    hub.kill()
    stays(call.done, False, seconds=3.5)
    hub.start()
    wait_for(lambda: len(worker.welcomes) > 1)
    stays(attempt.cancelled.is_set, False, seconds=2 if report_every else 0.3)
    attempt.release()
    assert (call.result()["result"], call.result()["attempts"], worker.attempts) == ("done", 1, [attempt])


@on_both_stores()
def test_a_result_from_during_the_outage_is_recorded_with_no_caller_waiting(hub, lead, join):
    worker = join("w", {"work": hold})
    background(lead.call, "work", "done", key="k")
    attempt = worker.started()
    hub.kill()
    attempt.release()
    hub.start()
    assert resending(get_call, lead, "k", wait_ms=25_000)["result"] == "done"
    assert worker.attempts == [attempt]


@on_both_stores()
def test_an_agent_that_dies_with_the_hub_is_lost_afterwards(hub, lead, join):
    doomed = join("doomed", {"work": hold}, hello=MORTAL)
    call = background(resending, lead.call, "work", key="k")
    doomed.started()
    join("spare", {"work": whoami})
    hub.kill()
    doomed.kill()
    hub.start()
    assert (call.result(60)["result"], call.result()["attempts"]) == ("spare", 2)


@on_both_stores()
def test_a_retry_and_a_nested_call_go_on_after_a_restart(hub, lead, join):
    worker = join("w", {"flaky": first_then(fail, echo), "relay": relay, "hold": hold})
    background(lead.call, "flaky", key="backing-off", retry_policy=retries(1, 1500))
    background(lead.call, "relay", {"intent": "hold"}, key="parent")
    child = worker.started(skill="hold")
    worker.started(skill="flaky")
    wait_for(lambda: call_state(lead, "backing-off") == "waiting")
    hub.restart()
    child.release()
    ended = [resending(get_call, lead, key, wait_ms=25_000) for key in ["backing-off", "parent"]]
    assert [(call["state"], call["attempts"]) for call in ended] == [("succeeded", 2), ("succeeded", 1)]
    assert len(worker.attempts) == 4


@on_both_stores()
def test_requests_approvals_and_messages_survive_and_nobody_is_asked_twice(hub, lead, join):
    join("w", {"echo": echo, "gated": Skill(echo, requires_approval="lead")})
    ana = lead.named("ana")
    plan = ana.ask("plan", "lead", "Tidy up.")
    ana.send("lead", "hello")
    run_id = ana.submit([approval("ok"), node("after", "ok"), node("gated", intent="gated")])
    pending = wait_for(lead.pending, lambda found: len(found) == 3)
    inbox = lead.inbox()
    hub.restart()
    assert resending(lead.inbox) == inbox
    stays(lead.pending, pending, seconds=1)
    for request in pending:
        lead.respond(request, "approve")
    assert (resending(lead.ended, run_id)["state"], get_request(ana, plan)["status"]) == ("SUCCEEDED", "approved")
    assert len(lead.get("/v1/requests")["requests"]) == 3


@own_hub(Cluster)
def test_calls_go_on_while_the_registry_is_down(hub, lead, join):
    worker = join("w", {"echo": echo}, hello=MORTAL)
    lead.call("echo")
    hub.kill("registry")
    stays(lambda: lead.call("echo")["attempts"], 1, seconds=2)
    hub.start()
    stays(lambda: resending(lead.status, "w") in {"idle", "working"}, True, seconds=2)
    assert worker.stop is None


@on_both_stores()
def test_a_hub_that_is_stopped_and_started_keeps_its_agents_and_their_work(hub, lead, join):
    worker = join("w", BASICS)
    run_id = lead.submit([node("a", intent="hold"), node("b", "a")])
    node_when(lead, run_id, "a", "RUNNING")
    assert [process.terminate() for process in reversed(hub.processes.values())] == [0] * len(hub.processes)
    hub.start()
    worker.started().release()
    assert (resending(lead.ended, run_id)["state"], len(worker.attempts)) == ("SUCCEEDED", 2)


@own_hub(Cluster)
def test_a_stopping_router_tells_its_agents_to_reconnect(hub, lead):
    with lead.named("w").websocket() as stream:
        stream.send(json.dumps({"hello": {"process_id": "p", "card": {"agent_id": "w"}}}))
        assert json.loads(stream.recv(30))["welcome"]
        assert hub.processes["router"].terminate() == 0
        assert json.loads(stream.recv(30))["reconnect"]
