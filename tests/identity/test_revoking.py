"""A revoked token is refused by every service, its open streams end, and that lasts."""

import contextlib
import queue
import threading
import time

import grpc
import jwt
import pytest
from identity.tokens import SECRET, bearer, new_token, replace_file

from agent_reach import _proto as pb
from harness import Cluster, Embedded, HubError, RawAgent, Reach, background, events_path, refused, stays, wait_for
from system.support import echo, get_call, hold, names_all, node, outcome

# A route of each service behind the gateway.
ROUTES = ["/v1/agents", "/v1/requests", "/v1/calls", "/v1/runs"]
RPCS = {
    "registry": pb.LIST_AGENTS,
    "protocol-tracker": pb.LIST_REQUESTS,
    "router": pb.LIST_CALLS,
    "scheduler": pb.LIST_RUNS,
}


@pytest.fixture(scope="module")
def hub():
    with Embedded(auth_secret=SECRET) as shared:
        yield shared


@pytest.fixture
def lead(hub, team):
    return bearer(hub, "lead", "operator", team=team)


def revoke(operator, **which):
    return operator.post("/v1/tokens/revoke", **which)


def is_revoked(answer):
    return isinstance(answer, HubError) and answer.code == "UNAUTHENTICATED" and "revoked" in answer.message


def becomes_refused(client):
    for route in ROUTES:
        wait_for(lambda route=route: outcome(client.get, route), is_revoked)


def is_served(client):
    for route in ROUTES:
        client.get(route)


@contextlib.contextmanager
def grpc_stream(url, token, rpc, request):
    """Sends one message, and keeps its half of the stream open."""
    finished = threading.Event()

    def requests():
        yield request.SerializeToString()
        finished.wait()

    with grpc.insecure_channel(url.removeprefix("http://"), [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            yield channel.stream_stream(rpc.path)(requests(), metadata=[("authorization", f"Bearer {token}")])
        finally:
            finished.set()


def grpc_code(url, token, rpc):
    with grpc.insecure_channel(url.removeprefix("http://"), [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            channel.unary_unary(rpc.path)(b"", metadata=[("authorization", f"Bearer {token}")], timeout=30)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def test_every_kind_of_stream_and_wait_ends_and_the_revocation_outlasts_a_crash(start_hub, own):
    hub = start_hub(auth_secret=SECRET)
    lead, bob = bearer(hub, "lead", "operator"), bearer(hub, "bob", "agent")
    ana = hub.client("ana", token=new_token("ana", "agent", "--prefix"))
    worker = own(RawAgent(bearer(hub, "worker", "agent"), "worker", {"hold": hold}))
    run_id = ana.submit([node("a", intent="hold")])
    request = ana.ask("review", "lead")

    def delegate():
        # The tool's own call may be refused a moment before the request for the tool is.
        raise HubError(ana.post("/v1/tools/delegate", intent="hold")["error"])

    waits = [
        background(ana.call, "hold", key="k"),
        background(delegate),
        background(ana.get, "/v1/inbox", wait_ms=25_000),
        background(ana.get, f"/v1/runs/{run_id}", wait_ms=25_000),
        background(ana.get, f"/v1/requests/{request['req_id']}", wait_ms=25_000),
    ]
    worker.started(3)
    waits.append(background(ana.get, "/v1/calls/k", wait_ms=25_000))
    paths = ["/v1/agents", "/v1/requests", "/v1/changes", f"/v1/runs/{run_id}/events", events_path("k")]
    streams = [own(ana.events(path)) for path in paths]
    streams.append(own(ana.events("/v1/calls", {"intent": "hold"})))
    over_websocket = own(RawAgent(ana, "ana-1"))
    first_messages = {
        pb.CONNECT: pb.ConnectRequest(hello={"card": {"agent_id": "ana-2"}, "process_id": "p"}),
        pb.CALL_BATCH: pb.CallBatchRequest(calls=[{"id": 1, "call": {"intent": "hold"}}]),
        pb.RUN_BATCH: pb.RunBatchRequest(questions=[{"id": 1, "get": {"run_id": run_id}}]),
    }
    over_grpc = [own(grpc_stream(hub.url, ana.token, rpc, first)) for rpc, first in first_messages.items()]
    for stream in over_grpc:
        stream.initial_metadata()
    worker.started(5)
    bystander = own(RawAgent(bob, "bob", {"echo": echo}))

    revoke(lead, token=ana.token)
    revoke(lead, name="carl")
    for wait in waits:
        assert is_revoked(outcome(wait.result, 30))
    for stream in streams:
        assert is_revoked(outcome(list, stream))
    assert is_revoked(wait_for(lambda: over_websocket.error))
    for stream in over_grpc:
        with pytest.raises(grpc.RpcError) as caught:
            list(stream)
        assert (caught.value.code().name, "revoked" in caught.value.details()) == ("UNAUTHENTICATED", True)
    assert (lead.call("echo", 1)["result"], len(bystander.welcomes)) == (1, 1)
    assert lead.get_run(run_id)["state"] == "RUNNING"

    # Nothing is waited for here: a service that is ready must know what is revoked.
    hub.restart()
    carl = hub.client(token=issued("carl", "default", seconds_ago=600))
    assert [is_revoked(outcome(client.get, route)) for client in [ana, carl] for route in ROUTES] == [True] * 8
    is_served(bob)
    assert ana.token not in hub.log


def issued(name, team, seconds_ago):
    """A token of another program's making. With `None`, it does not say when it was issued."""
    now = int(time.time())
    claims = {"aud": "reach", "sub": name, "team": team, "role": "viewer", "exp": now + 3600}
    return jwt.encode(claims | ({} if seconds_ago is None else {"iat": now - seconds_ago}), SECRET)


def test_one_token_is_revoked_and_not_its_bearers_others(hub, lead, team):
    lost, kept = (hub.client(token=new_token("ana", "agent", team=team)) for _ in range(2))
    for _ in range(2):
        revoke(lead, token=lost.token)
    becomes_refused(lost)
    is_served(kept)
    mcp = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    assert [lost.http.post(path, json=mcp).status_code for path in ["/mcp", "/a2a"]] == [401, 401]


def test_a_name_loses_its_tokens_until_now_in_its_own_team(hub, lead, team):
    tokens = [new_token("ana", "agent", team=team), new_token("ana", "operator", "--prefix", team=team)]
    tokens += [issued("ana", team, seconds_ago=600), issued("ana", team, seconds_ago=None)]
    others = [new_token("ana", "agent", team=f"not-{team}"), new_token("anabel", "agent", team=team)]
    revoke(lead, name="ana")
    successor = hub.client(token=new_token("ana", "agent", team=team))
    for token in tokens:
        becomes_refused(hub.client("ana-2", token=token))
    for client in [successor, *(hub.client(token=token) for token in others)]:
        is_served(client)
    revoke(lead, name="ana")
    becomes_refused(successor)


def test_only_an_operator_of_the_tokens_team_may_revoke_it(hub, lead, team):
    ana = hub.client(token=new_token("ana", "agent", team=team))
    for role in ["viewer", "agent"]:
        for which in [{"token": ana.token}, {"name": "ana"}]:
            refused("PERMISSION_DENIED", revoke, bearer(hub, "lead", role, team=team), **which)
    stranger = bearer(hub, "lead", "operator", team=f"not-{team}")
    message = refused("PERMISSION_DENIED", revoke, stranger, token=ana.token).message
    assert f"`{team}`" in message
    assert ana.token not in message
    revoke(stranger, name="ana")

    other_hubs = jwt.encode(jwt.decode(ana.token, options={"verify_signature": False}), "another hub's key" * 2)
    bad = [{}, {"token": ana.token, "name": "ana"}, {"name": "two words"}, {"token": "nonsense"}, {"token": other_hubs}]
    for which in bad:
        refused("INVALID_ARGUMENT", revoke, lead, **which)
    # A later revocation has arrived, and so any of those would have.
    marker = hub.client(token=new_token("marker", "viewer", team=team))
    revoke(lead, token=marker.token)
    becomes_refused(marker)
    is_served(ana)


def test_the_command_revokes_with_an_operators_token_or_with_the_key(hub, lead, team, tmp_path, own):
    reach = own(Reach(tmp_path, hub.url, team))
    ana, bob, eve = (hub.client(token=new_token(name, "agent", team=team)) for name in ["ana", "bob", "eve"])
    said = reach("token", "revoke", ana.token, env={"REACH_TOKEN_FILE": replace_file(tmp_path / "token", lead.token)})
    assert ana.token not in said.stdout + said.stderr
    assert team in said.stdout
    assert team in reach("token", "revoke", "--name", "bob", env={"REACH_AUTH_SECRET": SECRET}).stdout
    # With no team given, it is the token's.
    del reach.env["REACH_TEAM"]
    reach("token", "revoke", eve.token, env={"REACH_AUTH_SECRET": SECRET})
    for client in [ana, bob, eve]:
        becomes_refused(client)
    assert "revoked" in reach("agents", env={"REACH_TOKEN": ana.token}, code=1).stderr
    reach("token", "revoke", env={"REACH_TOKEN": lead.token}, code=2)


def test_the_command_refuses_a_team_that_is_not_its_tokens(hub, lead, team, tmp_path, own):
    reach = own(Reach(tmp_path, hub.url, team))
    ana, marker = (hub.client(token=new_token(name, "agent", team=team)) for name in ["ana", "marker"])
    said = reach("token", "revoke", "--name", "ana", "--team", "elsewhere", env={"REACH_TOKEN": lead.token}, code=2)
    names_all(said.stderr, "elsewhere", team)
    # A later revocation has arrived, and so that one would have.
    revoke(lead, token=marker.token)
    becomes_refused(marker)
    is_served(ana)


def test_an_agent_that_has_stopped_reading_its_stream_cannot_write_to_it_once_revoked(hub, lead, team, own):
    token = new_token("ana", "agent", team=team)
    outgoing = queue.SimpleQueue()
    card = {"agent_id": "ana", "max_task_concurrency": 16, "skills": [{"name": "work"}]}
    outgoing.put(pb.ConnectRequest(hello={"card": card, "process_id": "p"}))
    # Without its probe, gRPC keeps the window small, so the hub soon cannot send more.
    options = [("grpc.enable_http_proxy", 0), ("grpc.http2.bdp_probe", 0)]
    channel = own(grpc.insecure_channel(hub.url.removeprefix("http://"), options))
    connect = channel.stream_stream(pb.CONNECT.path, pb.ConnectRequest.SerializeToString, pb.ConnectResponse.FromString)
    frames = connect(iter(outgoing.get, None), metadata=[("authorization", f"Bearer {token}")], timeout=60)
    try:
        next(frames)
        attempt_ids = {}
        for key in ["before", "after"]:
            lead.start_call("work", key=key)
            attempt_ids[key] = next(attempt.attempt_id for frame in frames for attempt in frame.deliveries)

        def finish(key):
            outgoing.put(pb.ConnectRequest(results=[{"attempt_id": attempt_ids[key], "result": {"text": "1"}}]))

        for number in range(4):
            lead.start_call("work", "x" * 500_000, key=f"unread-{number}")
        finish("before")
        assert lead.call_ended("before")["state"] == "succeeded"

        revoke(lead, token=token)
        becomes_refused(hub.client(token=token))
        finish("after")
        stays(lambda: get_call(lead, "after")["state"] == "succeeded", False)
    finally:
        outgoing.put(None)


@pytest.mark.slow
def test_every_replica_refuses_it_even_while_redis_is_down(own):
    hub = own(Cluster(replicas=2, auth_secret=SECRET))
    lead = bearer(hub, "lead", "operator")

    def codes(token):
        return {
            grpc_code(hub.urls[name], token, rpc) for service, rpc in RPCS.items() for name in hub.replicas(service)
        }

    def revoke_everywhere(name):
        token = new_token(name, "agent")
        clients = [own(hub.client(token=token).via(hub.urls[gateway])) for gateway in hub.replicas("gateway")]
        streams = [own(client.events("/v1/agents")) for client in clients]
        assert codes(token) == {"OK"}
        revoke(lead, name=name)
        wait_for(lambda: codes(token), lambda seen: seen == {"UNAUTHENTICATED"})
        assert [is_revoked(outcome(list, stream)) for stream in streams] == [True, True]
        return token

    first = revoke_everywhere("ana")
    hub.redis.kill()
    second = revoke_everywhere("bob")
    hub.redis.start()
    hub.add_replica("router")
    assert codes(first) == codes(second) == {"UNAUTHENTICATED"}

    # What a service has learnt does not need the registry.
    hub.kill(*hub.replicas("registry"))
    assert {grpc_code(hub.urls["scheduler"], token, pb.LIST_RUNS) for token in [first, second]} == {"UNAUTHENTICATED"}
    assert grpc_code(hub.urls["scheduler"], lead.token, pb.LIST_RUNS) == "OK"
    hub.processes["scheduler"].wait_for_output("tokens that are revoked meanwhile are still accepted")
