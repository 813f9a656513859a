"""The team tools over MCP: `reach mcp` and `/mcp`."""

import asyncio
import collections
import json
import random
import subprocess
import time
from pathlib import Path

import httpx2
import mcp
import pytest
from identity.tokens import SECRET, bearer
from mcp.client.streamable_http import streamable_http_client

from harness import Cluster, Embedded, RawAgent, background, binary, environment, wait_for
from harness.client import messages
from system.saved.support import save
from system.support import call_state, echo, hold, node, pluck

OLD, NEW = VERSIONS = ["2025-11-25", "2026-07-28"]
HELLO = {"protocolVersion": OLD, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def request(method, params, version=OLD):
    """The options of an HTTP request."""
    headers = {"accept": "application/json, text/event-stream", "mcp-protocol-version": version, "mcp-method": method}
    headers |= {"mcp-name": params["name"]} if "name" in params else {}
    meta = {"protocolVersion": version, "clientCapabilities": {}, "clientInfo": HELLO["clientInfo"]}
    meta = (
        {"_meta": {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}} if version == NEW else {}
    )
    return {"json": {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | meta}, "headers": headers}


def post(client, *args):
    with client.http.stream("POST", "/mcp", **request(*args)) as response:
        assert "mcp-session-id" not in response.headers
        is_stream = "event-stream" in response.headers["content-type"]
        return next(messages(response)) if is_stream else json.loads(response.read())


def delegate(intent, payload):
    return {"name": "delegate", "arguments": {"intent": intent, "payload": payload}}


def text_of(reply):
    return reply["result"]["content"][0]["text"]


class Stdio(subprocess.Popen):
    """`reach mcp`, spoken to with no SDK."""

    def __init__(self, reach, *flags):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        super().__init__([binary("reach"), "mcp", *flags], text=True, env=environment(**reach.env), **pipes)
        self.replies = collections.defaultdict(list)
        background(lambda: [self.replies[reply.get("id")].append(reply) for reply in map(json.loads, self.stdout)])
        self.ask("hello", "initialize", HELLO)
        self.send("notifications/initialized", {})

    def send(self, method, params, **fields):
        print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields}), file=self.stdin, flush=True)

    def ask(self, number, method, params):
        self.send(method, params, id=number)
        return wait_for(lambda: self.replies[number])[0]

    def __exit__(self, *_):
        self.kill()
        self.wait()


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_python_client_uses_the_tools_as_its_caller(lead, join, reach, transport, version):
    join("worker", {"echo": echo})
    server = mcp.StdioServerParameters(command=binary("reach"), args=["mcp", "--as", "coder"], env=reach.env)
    if transport == "http":
        server = streamable_http_client(
            f"{lead.url}/mcp", http_client=httpx2.AsyncClient(headers=lead.named("coder").headers, trust_env=False)
        )

    async def converse():
        async with mcp.Client(server, mode="legacy" if version == OLD else "auto") as client:
            assert client.protocol_version == version
            assert [tool.name for tool in (await client.list_tools()).tools] == pluck(
                lead.get("/v1/tools")["tools"], "name"
            )
            plan = json.loads((await client.call_tool("submit_plan", {"plan": "rename it"})).content[0].text)
            assert (plan["from"], pluck(lead.pending(), "req_id")) == ("coder", [plan["req_id"]])
            review = lead.ask("review", "coder")["req_id"]
            result, pending = (await client.call_tool(**delegate("echo", {"n": 7}))).content[0].text.split("\n\n")
            assert (json.loads(result), f"[{review}] type=review from=lead" in pending) == ({"n": 7}, True)
            failed = await client.call_tool(**delegate("no_such", {}))
            assert (failed.is_error, "NO_ROUTE" in failed.content[0].text) == (True, True)
            with pytest.raises(mcp.MCPError, match="delegate"):
                await client.call_tool("delegat", {})

    asyncio.run(converse())


def test_a_teammate_in_a_host_takes_a_task_and_delegates_to_a_saved_graph(lead, join, reach, own):
    def use(name, **arguments):
        return json.loads(text_of(host.ask(name, "tools/call", {"name": name, "arguments": arguments})))

    join("worker", {"echo": echo})
    save(lead, "report", [node("a", data_mapping={"n": "input.n"})], output={"pages": "a.n"})
    host = own(Stdio(reach, "--as", "coder"))
    waiting = background(use, "claim_task", wait_ms=25_000)
    tasks = {"name": "add_tasks", "arguments": {"tasks": [{"id": "write", "title": "Write it"}]}}
    assert json.loads(text_of(post(lead, "tools/call", tasks)))["added"] == ["write"]
    assert waiting.result(30)["task"]["holder"] == "coder"
    use("finish_task", id="write", result=use("delegate", intent="report", payload={"n": 7}))
    assert pluck(use("list_tasks")["tasks"], "result") == [{"pages": 7}]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_typescript_client_uses_the_tools(lead, join, reach, transport, version):
    join("worker", {"echo": echo})
    target = [f"{lead.url}/mcp"] if transport == "http" else [binary("reach"), "mcp"]
    command = ["node", Path(__file__).with_name("mcp_client.js"), version, *target]
    assert json.loads(subprocess.check_output(command, env=environment(**reach.env))) == [version, 17, {"n": 7}]


def test_a_teammate_is_listed_decides_its_own_shutdown_and_leaves_with_its_host(lead, reach, own):
    coder = own(Stdio(reach, "--as", "coder"))
    wait_for(lambda: pluck(lead.get("/v1/agents")["agents"], "agent_id") == ["coder"])
    asked = lead.ask("shutdown", "coder")["req_id"]
    assert asked in text_of(coder.ask(1, "tools/call", {"name": "list_teammates"}))
    answer = {"req_id": asked, "decision": "reject", "reason": "halfway"}
    assert '"rejected"' in text_of(coder.ask(2, "tools/call", {"name": "respond_to_request", "arguments": answer}))
    assert lead.status("coder") == "idle"
    coder.stdin.close()
    assert (coder.wait(30), lead.status("coder")) == (0, "shutdown")


def test_messages_stay_until_the_session_that_read_them_goes_on(lead, reach, own):
    def read(host, number):
        return pluck(json.loads(text_of(host.ask(number, "tools/call", {"name": "read_inbox"})))["messages"], "content")

    dying = own(Stdio(reach, "--as", "coder"))
    lead.send("coder", "first")
    assert read(dying, 1) == ["first"]
    dying.kill()
    host = own(Stdio(reach, "--as", "coder"))
    assert (read(host, 1), read(host, 2)) == (["first"], [])
    lead.send("coder", "second")
    assert read(host, 3) == ["second"]
    host.ask(4, "tools/call", {"name": "list_teammates"})
    assert lead.named("coder").inbox() == []


def test_lead_keeps_an_operators_rights(lead, reach, own):
    assert "teammates" in text_of(own(Stdio(reach)).ask(1, "tools/call", {"name": "list_teammates"}))
    assert lead.get("/v1/agents")["agents"] == []


@pytest.mark.parametrize("version", VERSIONS)
def test_numbers_keep_their_digits(lead, join, version):
    join("worker", {"echo": echo})
    reply = post(lead, "tools/call", delegate("echo", {"n": 7, "id": 9007199254740993}), version)
    assert text_of(reply).replace(" ", "") == '{"n":7,"id":9007199254740993}'
    assert "send it as text" in text_of(post(lead, "tools/call", delegate("echo", {"id": 2**64 + 1}), version))
    assert json.loads(text_of(post(lead, "tools/call", delegate("echo", {"n": 6.022e23}), version))) == {"n": 6.022e23}
    assert not post(lead, "tools/call", {"name": "read_inbox", "arguments": {"wait_ms": 7.0}}, version)["result"][
        "isError"
    ]


@pytest.mark.parametrize("version", VERSIONS)
def test_requests_alternate_between_gateways_while_one_restarts(own, version):
    hub = own(Cluster())
    clients = [hub.client(), hub.client().via(hub.add_replica("gateway"))]
    own(RawAgent(clients[1], "worker", {"echo": echo}))
    if version == OLD:
        assert post(clients[0], "initialize", HELLO)["result"]["protocolVersion"] == OLD
    for n in range(8):
        if n == 4:
            hub.restart("gateway")
        assert json.loads(text_of(post(clients[n % 2], "tools/call", delegate("echo", {"n": n}), version))) == {"n": n}


def test_calls_that_are_cancelled_as_they_end_have_one_ending_and_one_reply_at_most(lead, join, reach, own):
    worker, host, noise = join("worker", {"hold": hold, "echo": echo}), own(Stdio(reach)), random.Random(28)
    for n in range(200):
        host.send("tools/call", delegate("hold", {"n": n}), id=n)
        attempt = worker.started(n + 1)
        steps = [attempt.release, lambda n=n: host.send("notifications/cancelled", {"requestId": n})]
        for step in noise.sample(steps, 2):
            step()
            time.sleep(noise.random() / 200)
    host.send("notifications/cancelled", {"requestId": "unknown"})
    assert json.loads(text_of(host.ask("last", "tools/call", delegate("echo", {})))) == {}
    endings = [wait_for(lambda a=a: {call_state(lead, a.key)} & {"succeeded", "cancelled"}) for a in worker.ran("hold")]
    assert (len(endings), max(map(len, host.replies.values())), None in host.replies) == (200, 1, False)


def test_a_cancel_reaches_the_handler(lead, join, reach, own):
    worker, host = join("worker", {"hold": hold}), own(Stdio(reach))
    host.send("tools/call", delegate("hold", {}), id=1)
    attempt = worker.started(1)
    host.send("notifications/cancelled", {"requestId": 1})
    wait_for(attempt.cancelled.is_set)
    with lead.http.stream("POST", "/mcp", **request("tools/call", delegate("hold", {}), OLD)):
        kept = worker.started(2)
    with pytest.raises(Exception, match="timed out"):
        lead.http.post("/mcp", timeout=2, **request("tools/call", delegate("hold", {}), NEW))
    wait_for(worker.started(3).cancelled.is_set)
    assert call_state(lead, kept.key) == "running"


def test_a_token_names_the_caller_and_limits_it(own):
    hub = own(Embedded(auth_secret=SECRET))
    plan = {"name": "submit_plan", "arguments": {"plan": "x"}}
    assert hub.client().http.post("/mcp", **request("tools/list", {})).status_code == 401
    assert json.loads(text_of(post(bearer(hub, "ana", "agent").named("bob"), "tools/call", plan)))["from"] == "ana"
    assert "PERMISSION_DENIED" in text_of(post(bearer(hub, "vic", "viewer"), "tools/call", plan))


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario", ["server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"]
)
def test_the_conformance_suite_passes_each_scenario_that_needs_no_tools_of_its_own(hub, node_22, tmp_path, scenario):
    suite = Path(__file__).with_name("node_modules") / ".bin/conformance"
    command = [node_22, suite, "server", "--url", f"{hub.url}/mcp", "--scenario", scenario]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "0 failed" in done.stdout) == (0, True), done.stdout + done.stderr
