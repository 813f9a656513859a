"""Walks every RPC and route in the protos' descriptors, so that a new one cannot be left open."""

import subprocess
import time
from dataclasses import dataclass

import grpc
import jwt
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from identity.tokens import SECRET, bearer, token
from websockets.exceptions import InvalidStatus

from harness import ROOT, SERVICES, Cluster, Embedded, RawAgent
from system.support import echo

REFUSALS = {"UNAUTHENTICATED", "PERMISSION_DENIED"}
# Who may do what, apart from the hub's own table. An RPC that is not named here fails the test.
ROLES = {
    "viewer agent operator": "ListAgents GetAgent WatchAgents ListMembers Route GetCall ListRuns GetRun WatchRun "
    "GetJournal RunBatch GetRunNode GetTrace ListTools ListRequests WatchRequests GetRequest GetPending ReadInbox "
    "WatchCall CreateWatchLink ListCalls GetUsage ListRunItems ListGraphs GetGraph ListTasks "
    "GetIdentity WatchChanges",
    "agent operator": "Call StreamCall CallBatch CancelCall CreateRun CancelRun RetryRun CallTool CreateRequest "
    "SendToCall Respond CancelRequest SendMessage AckMessages AddNodes CloseRun StartGraph AddTasks ClaimTask "
    "FinishTask CloseBoard",
    "operator": "AddMember RemoveAgent SaveGraph PauseGraph ResumeGraph RemoveGraph ReleaseTask RevokeToken",
    "agent": "Connect",
}
# A signed link takes the place of the token here. tests/system/streams/test_links.py shows what one allows.
BY_LINK = "WatchByLink"
ALLOWED = {rpc: roles.split() for roles, rpcs in ROLES.items() for rpc in rpcs.split()}


@dataclass
class Rpc:
    method: object
    verb: str
    route: str

    @property
    def path(self):
        return f"/{self.method.containing_service.full_name}/{self.method.name}"

    def by_grpc(self, url, secret_token, **fields):
        """The status of its start. A stream that stays open counts as `OK`."""
        request = message_factory.GetMessageClass(self.method.input_type)(**fields).SerializeToString()
        metadata = [("authorization", f"Bearer {secret_token}")] if secret_token else []
        with grpc.insecure_channel(url.removeprefix("http://"), [("grpc.enable_http_proxy", 0)]) as channel:
            try:
                next(channel.stream_stream(self.path)(iter([request]), metadata=metadata, timeout=30), None)
            except grpc.RpcError as error:
                return error.code().name
        return "OK"

    def by_http(self, client, **fields):
        """Its code, and the start of its answer."""
        path = self.route.format_map({field.name: "x" for field in self.method.input_type.fields} | fields)
        accept = "text/event-stream" if self.method.server_streaming else "application/json"
        body = {name: value for name, value in fields.items() if f"{{{name}}}" not in self.route}
        options = {"json": body} if self.verb == "post" else {"params": body}
        with client.http.stream(self.verb, path, headers={"accept": accept}, **options) as answer:
            if answer.is_success:
                return "OK", next(answer.iter_text()) if self.method.server_streaming else answer.read().decode()
            answer.read()
            return answer.json()["error"]["code"], answer.text


@pytest.fixture(scope="module")
def rpcs():
    built = subprocess.check_output(["buf", "build", "proto", "--as-file-descriptor-set", "-o", "-"], cwd=ROOT)
    pool, files = descriptor_pool.DescriptorPool(), descriptor_pb2.FileDescriptorSet.FromString(built).file
    for file in files:
        pool.Add(file)
    options = message_factory.GetMessageClass(pool.FindMessageTypeByName("google.protobuf.MethodOptions"))
    http, found = pool.FindExtensionByName("reach.v1.http"), []
    message_factory.GetMessageClass(http.message_type)
    for service in (s for file in files for s in pool.FindFileByName(file.name).services_by_name.values()):
        for method in service.methods:
            route = options.FromString(method.GetOptions().SerializeToString()).Extensions[http]
            verb = next((verb for verb in ["get", "post", "delete"] if getattr(route, verb)), "")
            found.append(Rpc(method, verb, verb and getattr(route, verb)))
    return found


@pytest.fixture(scope="module")
def public(rpcs):
    found = [rpc for rpc in rpcs if rpc.path.startswith("/reach.v1.") and rpc.method.name != BY_LINK]
    assert sorted(rpc.method.name for rpc in found) == sorted(ALLOWED)
    assert {rpc.method.name for rpc in found if not rpc.verb} == {"Connect", "CallBatch", "RunBatch"}
    return found


@pytest.fixture(scope="module", params=[Embedded, Cluster], ids=["sqlite", "postgres"])
def hub(request):
    with request.param(auth_secret=SECRET) as shared:
        yield shared


def owner(hub, rpc):
    """The addresses of the services behind the gateway that serve an RPC."""
    urls = [hub.urls[service] for service in SERVICES[:-1]] if isinstance(hub, Cluster) else []
    return [
        url
        for url in urls
        if all(rpc.by_grpc(url, token("ana", role)) != "UNIMPLEMENTED" for role in ["agent", "operator"])
    ]


def forged(key=SECRET, algorithm="HS256", **claims):
    sound = {"aud": "reach", "sub": "lead", "team": "default", "role": "operator", "exp": int(time.time()) + 600}
    return jwt.encode(sound | claims, key, algorithm)


def test_no_token_and_no_bad_token_gets_in(hub, public):
    assert hub.client(token=forged()).get("/v1/agents")["agents"] == []
    bad = [None, "nonsense", forged(None, "none"), forged("another hub's key, which is as long")]
    bad += [forged(exp=int(time.time()) - 120), forged(aud="reach.internal"), forged(role="root"), forged(team="a/b")]
    for rpc in public:
        doors = [hub.url, *owner(hub, rpc)]
        for each in bad:
            assert {rpc.by_grpc(url, each) for url in doors} == {"UNAUTHENTICATED"}, (rpc.path, each)
            assert not rpc.verb or rpc.by_http(hub.client(token=each))[0] == "UNAUTHENTICATED", (rpc.route, each)
    for each in bad:
        with pytest.raises(InvalidStatus, match="401"):
            hub.client(token=each).websocket()


def test_no_token_takes_the_place_of_a_link(hub, rpcs):
    [rpc] = [rpc for rpc in rpcs if rpc.method.name == BY_LINK]
    for each in [None, token("ana", "operator")]:
        assert {rpc.by_grpc(url, each, link="x") for url in [hub.url, *owner(hub, rpc)]} == {"PERMISSION_DENIED"}
        assert rpc.by_http(hub.client(token=each))[0] == "PERMISSION_DENIED"


@pytest.mark.parametrize("role", ["viewer", "agent", "operator"])
def test_each_role_may_do_what_is_its_own_and_no_more(hub, public, role):
    client = bearer(hub, "ana", role, team=f"roles-{role}")
    for rpc in public:
        codes = {rpc.by_grpc(url, client.token) for url in [hub.url, *owner(hub, rpc)]}
        codes |= {rpc.by_http(client)[0]} if rpc.verb else set()
        if role in ALLOWED[rpc.method.name]:
            assert not codes & {*REFUSALS, "UNIMPLEMENTED", "UNAVAILABLE"}, rpc.path
        else:
            assert codes == {"PERMISSION_DENIED"}, rpc.path
    if role != "agent":
        with pytest.raises(InvalidStatus, match="403"):
            client.websocket()


def test_another_team_finds_nothing_and_changes_nothing(hub, public, own):
    lead, stranger = bearer(hub, "lead", "operator", team="ours"), bearer(hub, "lead", "operator", team="theirs")
    own(RawAgent(bearer(hub, "private-worker", "agent", team="ours"), "private-worker", {"private_skill": echo}))
    lead.call("private_skill", key="k")
    nodes = [{"id": "a", "intent": "private_skill", "for_each": "input"}]
    run = lead.run(nodes, graph_name="private", input=[1])
    lead.post("/v1/graphs", graph_name="private", nodes=nodes)
    lead.post("/v1/tasks", tasks=[{"id": "private"}])
    request = bearer(hub, "ana", "agent", team="ours").ask("review", "lead", "private")
    ids = {"agent_id": "private-worker", "run_id": run["run_id"], "req_id": request["req_id"]}
    ids |= {"trace_id": run["trace_id"], "idempotency_key": "k", "key": "k", "graph_name": "private", "node_id": "a"}
    extra = {"Respond": {"decision": "approve"}, "Route": {"intent": "private_skill"}, "GetRunNode": {"node_id": "a"}}
    extra["SendToCall"] = {"data": 1}

    # A cancel may come before its call, so it is answered; it goes last, since it takes the key in its own team.
    for rpc in sorted((rpc for rpc in public if rpc.verb), key=lambda rpc: rpc.method.name == "CancelCall"):
        named = {name: value for name, value in ids.items() if f"{{{name}}}" in rpc.route}
        fields = named | extra.get(rpc.method.name, {})
        code, text = rpc.by_http(stranger, **fields)
        if named and rpc.method.name != "CancelCall":
            assert code == "NOT_FOUND", rpc.route
            assert rpc.verb != "get" or rpc.by_http(lead, **fields)[0] == "OK", rpc.route
            needs_a_body = rpc.method.name in ["Respond", "SendToCall"]
            assert needs_a_body or rpc.by_grpc(hub.url, stranger.token, **named) == "NOT_FOUND"
        elif rpc.method.name == "Route":
            assert "private-worker" not in text
        else:
            assert "private" not in text, rpc.route
    assert (lead.get("/v1/calls/k")["state"], lead.pending()[0]["status"]) == ("succeeded", "pending")


def test_the_internal_package_is_for_services_alone(hub, rpcs):
    internal = [rpc for rpc in rpcs if not rpc.path.startswith("/reach.v1.")]
    assert internal
    users = [None, *(token("ana", role) for role in ["viewer", "agent", "operator"])]
    for rpc in internal:
        for url in hub.urls.values():
            assert {rpc.by_grpc(url, each) for each in users} == {"UNAUTHENTICATED"}, (rpc.path, url)
        # Not even a service's own token takes it through the gateway.
        service = jwt.encode({"aud": "reach.internal", "exp": int(time.time()) + 600}, SECRET)
        assert rpc.by_grpc(hub.url, service) == "UNIMPLEMENTED", rpc.path


def test_nor_does_a_gateway_without_tokens_pass_it(rpcs, own):
    url = own(Embedded()).url
    assert {rpc.by_grpc(url, None) for rpc in rpcs if not rpc.path.startswith("/reach.v1.")} == {"UNIMPLEMENTED"}
