"""A hub works behind nginx, Traefik and PgBouncer as docs/proxies.md has them. `test_quiet_streams` has more."""

import re

import pytest
from conformance.agent import KINDS, Agent

from agent_reach import InvalidGraphError, SyncOrchestrator
from harness import (
    Cluster,
    Embedded,
    Proxy,
    RawAgent,
    Skill,
    Watcher,
    background,
    new_database,
    refused,
    stays,
    wait_for,
)
from system.proxies import nginx, pgbouncer, traefik
from system.support import MIB, approval, asked, at_once, echo, hold, node, pluck, relay, resending

pytestmark = pytest.mark.slow

each_proxy = pytest.mark.parametrize("proxy", [nginx, traefik])


@each_proxy
@pytest.mark.parametrize("kind", KINDS, ids="-".join)
def test_a_proxy_carries_large_values_long_errors_and_many_requests(hub, lead, own, tmp_path, kind, proxy):
    far = lead.via(own(proxy(hub.url)))
    agent = own(Agent(kind, far, tmp_path)).connected()
    assert len(agent.use("call", intent="echo", bytes=2 * MIB)["result"]) == 2 * MIB
    refused("LIMIT_EXCEEDED", agent.call, "echo", "x" * 17 * MIB)
    faulty = [node(f"n{n}", f"unknown-{n}-" + "x" * 200) for n in range(1000)]
    assert agent.use("graph", nodes=faulty) == {"error": "INVALID_GRAPH"}

    # nginx ends a connection after 1,000 requests, with whatever is open on it.
    bystander = agent.hold("bystander")
    sends, each = list(range(1100)), {"payload": {"op": "send", "to": "lead"}, "data_mapping": {"content": "item"}}
    run = lead.run([node("send", intent="client", for_each="input.sends", **each)], input={"sends": sends})
    assert run["nodes"]["send"]["output"] == {"results": [{}] * len(sends)}, run["nodes"]["send"]["error"]
    assert sorted(pluck(lead.inbox(page_size=2000), "content")) == sends
    agent.finishes_once("bystander", bystander)


@each_proxy
@pytest.mark.parametrize("transport", ["grpc", "http+ws"])
def test_a_long_error_comes_through_whole(hub, team, own, proxy, transport):
    faulty = [node(f"n{n}", f"unknown-{n}-" + "x" * 200) for n in range(100)]

    def refusal(url):
        client = own(SyncOrchestrator(url, team=team, transport=transport))
        with pytest.raises(InvalidGraphError) as caught:
            client.create_task_graph("faulty", faulty)
        return caught.value.message, caught.value.details

    message, details = refusal(own(proxy(hub.url)))
    assert (message, details) == refusal(hub.url)
    assert len(details["faults"]) == len(faulty)


@each_proxy
def test_streams_resume_through_a_proxy_with_no_gap_and_no_repeat(hub, lead, join, own, tmp_path, proxy):
    tap = own(Proxy(hub.url))
    front = own(proxy(tap.url))
    readers = [
        own(Agent(kind, lead, tmp_path, id=f"reader-{n}", url=front)).connected() for n, kind in enumerate(KINDS)
    ]
    worker = join("poet", {"recite": hold})
    key = "a/key with #, ? and %"
    lead.via(front).start_call("recite", key=key, timeout_ms=200_000)
    browser = own(Watcher(lead.via(front), key))
    watching = [
        background(reader.call, "client", {"op": "watch", "key": key}, timeout_ms=200_000) for reader in readers
    ]
    for reader in readers:
        reader.wait_for("start")

    attempt = worker.started()
    words = ["a", "rose", "is", "a", "rose"]
    for count, word in enumerate(words, 1):
        attempt.emit(word)
        browser.sees(*words[:count])
        tap.cut()
    attempt.release()
    assert (browser.ended()["state"], browser.texts, browser.connections > 1) == ("succeeded", words, True)
    assert [each.result(120)["result"]["chunks"] for each in watching] == [words] * len(KINDS)


def test_traefik_leaves_agents_streams_open_for_over_a_minute(own, tmp_path):
    hub = own(Embedded())
    lead = hub.client()
    tap = own(Proxy(hub.url))
    front = own(traefik(tap.url))
    agents = [own(Agent(kind, lead, tmp_path, id=f"sdk-{n}", url=front)).connected() for n, kind in enumerate(KINDS)]

    def streams_opened():
        """A new WebSocket is a new connection, and a new gRPC stream is one more RPC."""
        metrics = lead.http.get("/metrics").text
        return tap.accepted, re.findall(r'(?m)^reach_rpc_duration_seconds_count.*/Connect".*', metrics)

    stays(streams_opened, wait_for(streams_opened, all), seconds=65)
    for agent in agents:
        agent.serves()


def test_two_replicas_of_each_service_share_a_small_pool_of_transactions(own):
    hub = own(Cluster(replicas=2, database_url=own(pgbouncer(own(new_database())))))
    lead = hub.client()
    skills = {"echo": echo, "relay": relay, "gated": Skill(echo, requires_approval="lead")}
    agents = [own(RawAgent(lead, f"w{n}", skills)) for n in range(3)]

    def work(n):
        """Uses every service's tables, with values of differing types and sizes."""
        member, value = lead.named(f"member-{n}"), {"n": n, "text": "\0é" * 500 * n}
        assert member.call("relay", {"intent": "echo", "payload": value}, key=f"k{n}")["result"] == value
        request = member.ask("review", "lead", value)
        assert lead.respond(request, "reject", reason="no")["payload"] == value
        lead.send(member.name, value)
        assert member.post("/v1/inbox/ack", ids=pluck(member.inbox(), "id")) == {"acknowledged": 2}
        run = member.run([node("each", for_each="input.items"), node("last", "each")], input={"items": [value] * 5})
        assert member.get(f"/v1/traces/{run['trace_id']}")["spans"]
        return run["state"]

    assert at_once(work, range(30)) == ["SUCCEEDED"] * 30
    run_id = lead.submit([approval("ok"), node("after", "ok", intent="gated")])
    request = asked(lead)
    assert [line for line in hub.log.splitlines() if "prepared statement" in line or "ERROR" in line] == []

    hub.restart()
    resending(lead.respond, request, "approve")
    resending(lead.respond, resending(asked, lead), "approve")
    assert resending(lead.ended, run_id)["state"] == "SUCCEEDED"
    assert sum(len(agent.attempts) for agent in agents) == 30 * 8 + 1
