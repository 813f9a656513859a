"""On two replicas, work outlasts a replica that stays dead, a stopped PostgreSQL and a stopped Redis."""

import signal
import subprocess

import pytest

from agent_reach import _proto as pb
from harness import Cluster, Postgres, Process, RawAgent, Skill, background, psql, stays, wait_for
from system.measuring import timed
from system.rpc import Connection
from system.support import (
    BASICS,
    MORTAL,
    approval,
    asked,
    call_state,
    echo,
    get_request,
    hold,
    node,
    node_when,
    own_hub,
    pluck,
    relay,
    resending,
)

two_replicas = own_hub(Cluster, replicas=2)
GATEWAYS = ["gateway", "gateway-2"]


@two_replicas
@pytest.mark.parametrize("victim", ["router", "scheduler"])
def test_the_work_of_a_replica_that_stays_dead_moves_to_the_other(hub, lead, join, victim):
    # Alone for now, the victim gets all the work.
    hub.kill(f"{victim}-2")
    once = {name: Skill(handler, delivery="at_most_once") for name, handler in BASICS.items()}
    worker = join("w", once, concurrency=5)
    nodes = [node("a", intent="hold"), node("b", "a")]
    runs = [resending(lead.submit, nodes, idempotency_key=f"run-{n}") for n in range(4)]
    running = background(resending, lead.call, "hold", key="running")
    worker.started(5)
    waiting = background(resending, lead.call, "echo", key="waiting")
    wait_for(lambda: resending(call_state, lead, "waiting") == "waiting")
    hub.start()

    hub.kill(victim)
    with timed(f"the work of a dead {victim} has ended"):
        for attempt in worker.ran("hold"):
            attempt.release()
        assert [resending(lead.ended, run_id)["state"] for run_id in runs] == ["SUCCEEDED"] * 4
        assert [call.result(30)["attempts"] for call in (running, waiting)] == [1, 1]
    assert (pluck(map(vars, worker.attempts), "number"), worker.stop) == ([1] * 10, None)


@pytest.mark.parametrize(
    ("seconds", "hello", "timeout_ms"),
    [(5, MORTAL, 3000), pytest.param(60, {}, None, marks=pytest.mark.slow)],
    ids=["scaled", "a minute"],
)
def test_an_outage_of_postgres_loses_no_agent_and_starts_no_second_attempt(own, seconds, hello, timeout_ms):
    postgres = own(Postgres())
    hub = own(Cluster(replicas=2, database_url=postgres.url))
    lead = hub.client()
    skill = Skill(lambda attempt: attempt.hold(report_every=0.5), delivery="idempotent", timeout_ms=timeout_ms)
    agents = [
        own(RawAgent(lead.via(hub.urls[gateway]), f"w{n}", {"work": skill, "echo": echo}, hello=hello))
        for n, gateway in enumerate(GATEWAYS * 2)
    ]
    runs = [lead.submit([node("a", intent="work", to=agent.id), node("b", "a", to=agent.id)]) for agent in agents]
    for agent in agents:
        agent.started()
        background(lead.call, "work", agent.id, to=agent.id, key=agent.id)
        agent.started(2)

    postgres.stop()
    # Half of the handlers end during the outage, and half after it.
    for attempt in agents[0].attempts + agents[1].attempts:
        attempt.release()

    def harmed():
        return [
            agent.id
            for agent in agents
            if agent.stop or agent.error or any(ran.cancelled.is_set() or ran.number > 1 for ran in agent.ran())
        ]

    stays(harmed, [], seconds=seconds)
    postgres.start()
    with timed("a call is served after PostgreSQL is back"):
        resending(lead.call, "echo", to="w0", key="after")
    stays(lambda: harmed() or resending(lead.status, "w3") == "offline", False, seconds=2)
    for attempt in agents[2].ran("work") + agents[3].ran("work"):
        attempt.release()

    assert [resending(lead.ended, run_id)["state"] for run_id in runs] == ["SUCCEEDED"] * 4
    calls = [resending(lead.call, "work", agent.id, to=agent.id, key=agent.id) for agent in agents]
    assert [(call["result"], call["attempts"]) for call in calls] == [(agent.id, 1) for agent in agents]
    assert ([len(agent.attempts) for agent in agents], harmed()) == ([4, 3, 3, 3], [])
    assert [len(set(pluck(agent.welcomes, "epoch"))) for agent in agents] == [1] * 4
    assert all(process.running for process in hub.processes.values())


def subscribers(hub):
    command = ["redis-cli", "-u", hub.env["REDIS_URL"], "PUBSUB", "NUMSUB", "reach"]
    return int(subprocess.check_output(command).split()[-1])


@two_replicas
def test_waiters_are_woken_without_redis_and_by_it_once_it_is_back(hub, lead, join):
    worker = join("w", {"hold": hold, "chatter": lambda attempt: attempt.hold(report_every=0.05)})
    request, run_id = lead.named("ana").ask("review", "lead"), lead.submit([node("a", intent="hold")])
    node_when(lead, run_id, "a", "RUNNING")
    lead.post("/v1/members", name="bo")
    # So many that some wait on a replica other than the one that writes.
    clients = [lead.via(hub.urls[gateway]) for gateway in GATEWAYS * 3]
    waits = {
        "a call": lambda client: client.call("hold", key="k")["attempts"] == 1,
        "a run": lambda client: client.get_run(run_id, wait_ms=25_000)["state"] == "SUCCEEDED",
        "a request": lambda client: get_request(client, request, wait_ms=25_000)["status"] == "approved",
        "an inbox": lambda client: pluck(client.named("bo").inbox(wait_ms=25_000), "content") == ["hello"],
    }
    waiters = [background(wait, client) for wait in waits.values() for client in clients]
    worker.started(2)
    stays(lambda: any(waiter.done() for waiter in waiters), False)
    listening = subscribers(hub)

    hub.redis.kill()
    with timed("every waiter is woken without Redis"):
        for attempt in worker.ran():
            attempt.release()
        lead.respond(request, "approve")
        lead.send("bo", "hello")
        # Sooner than their own waits would end.
        assert all(waiter.result(15) for waiter in waiters)

    hub.redis.start()
    wait_for(lambda: hub.redis.stdout.count("Ready to accept connections") == 2)
    wait_for(lambda: subscribers(hub) == listening)
    # Reports are not stored, so only the bus can take one to another replica.
    run_id = lead.submit([node("a", intent="chatter")])
    for client in clients:
        with client.events(f"/v1/runs/{run_id}/events") as events:
            assert next(event["progress"] for event in events if event["progress"])["note"] == "tick"


@two_replicas
def test_with_redis_stopped_new_work_of_every_kind_completes(hub, lead, own):
    hub.redis.kill()
    hub.restart(*[name for name in hub.processes if name.endswith("-2")])
    clients = [lead.via(hub.urls[gateway]) for gateway in GATEWAYS * 2]
    skills = {"echo": echo, "relay": relay, "gated": Skill(echo, requires_approval="lead")}
    agents = [own(RawAgent(client, f"w{n}", skills, concurrency=1)) for n, client in enumerate(clients)]
    with timed("work of every kind has ended without Redis"):
        calls = [
            background(client.call, "relay", {"intent": "echo", "payload": agent.id}, to=agent.id)
            for agent in agents
            for client in clients
        ]
        nodes = [node("each", for_each="input.items"), approval("ok", "each"), node("last", "ok", intent="gated")]
        run_id = lead.submit(nodes, input={"items": [{"n": n} for n in range(12)]})
        for _ in range(2):
            lead.respond(asked(lead), "approve")
        assert lead.ended(run_id)["state"] == "SUCCEEDED"
        assert [call.result(60)["result"] for call in calls] == [agent.id for agent in agents for _ in clients]
    assert sum(len(agent.attempts) for agent in agents) == 2 * len(calls) + 12 + 1


@own_hub(Cluster, heartbeat_interval_ms=300, heartbeat_timeout_ms=1500, drain_ms=120_000)
@pytest.mark.parametrize("service", ["gateway", "router"])
def test_no_agent_is_lost_while_the_only_replica_that_could_hear_it_drains(hub, lead, join, own, service):
    worker = join("w", {"hold": Skill(hold, delivery="at_most_once")})
    call = background(resending, lead.call, "hold", 1, key="k")
    attempt = worker.started()
    # A request that is never finished keeps the drain going.
    connection = own(Connection(lead.via(hub.urls[service])))
    connection.open(pb.ROUTE)
    connection.unary(pb.ROUTE, pb.RouteRequest(intent="hold"))
    hub.processes[service].signal(signal.SIGTERM)
    stays(lambda: "agent lost" in hub.log, False, seconds=5)
    assert hub.processes[service].running
    hub.restart(service)
    attempt.release()
    assert call.result(30)["result"] == 1


@own_hub(Cluster, heartbeat_interval_ms=300, heartbeat_timeout_ms=1500)
def test_the_time_that_a_router_takes_over_a_welcome_is_not_the_agents_silence(hub, lead, join, own):
    holder = own(Process("psql", hub.database_url, "-c", "BEGIN; LOCK TABLE calls; SELECT pg_sleep(200)"))
    asleep = "FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    wait_for(lambda: psql(f"SELECT pid {asleep}", hub.database_url))
    joining = background(join, "w", BASICS)
    hub.processes["registry"].wait_for_output("agent joined")
    stays(lambda: "agent lost" in hub.log or joining.done(), False, seconds=3)
    psql(f"SELECT pg_terminate_backend(pid) {asleep}", hub.database_url)
    assert (holder.wait() != 0, lead.call("echo", 1)["result"], len(joining.result().welcomes)) == (True, 1, 1)
