"""The team tools over MCP: `reach mcp` and `/mcp`."""

import asyncio
import collections
import contextlib
import json
import random
import re
import subprocess
import sys
import time
import uuid
from http.client import HTTPConnection
from pathlib import Path

import httpx2
import jsonschema
import mcp
import pytest
from identity.tokens import SECRET, bearer, token
from mcp.client.streamable_http import streamable_http_client

from harness import (
    ROOT,
    Cluster,
    Embedded,
    Process,
    RawAgent,
    Reach,
    Skill,
    background,
    binary,
    environment,
    stays,
    wait_for,
)
from harness.client import messages
from system.saved.support import save
from system.support import call_state, echo, give_up, hold, names_all, node, pluck

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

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


def json_of(reply):
    return json.JSONDecoder().raw_decode(text_of(reply))[0]


class Stdio(subprocess.Popen):
    """`reach mcp`, spoken to with no SDK."""

    def __init__(self, reach, *flags, command=None, env=None):
        command = command or [binary("reach"), "mcp", *flags]
        env = environment(**reach.env) if env is None else env
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        super().__init__(command, text=True, env=env, **pipes)
        self.replies = collections.defaultdict(list)
        background(lambda: [self.replies[reply.get("id")].append(reply) for reply in map(json.loads, self.stdout)])
        self.ask("hello", "initialize", HELLO)
        self.send("notifications/initialized", {})

    def send(self, method, params, **fields):
        print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields}), file=self.stdin, flush=True)

    def ask(self, number, method, params):
        self.send(method, params, id=number)
        return wait_for(lambda: self.replies[number])[0]

    def use(self, name, /, **arguments):
        """The JSON that a tool answers with."""
        return json_of(self.ask(uuid.uuid4().hex, "tools/call", {"name": name, "arguments": arguments}))

    def result(self, name, /, **arguments):
        """As `use`, and waits again for as long as the call runs."""
        answer = self.use(name, **arguments)
        while answer.get("state") == "running":
            answer = self.use("wait_for_result", call_id=answer["call_id"])
        return answer

    def tools(self):
        return {tool["name"]: tool for tool in self.ask(uuid.uuid4().hex, "tools/list", {})["result"]["tools"]}

    def __exit__(self, *_):
        self.kill()
        self.wait()


def python_client(lead, reach, transport, version, *flags, **options):
    """The official client, as `coder`."""
    server = mcp.StdioServerParameters(command=binary("reach"), args=["mcp", "--as", "coder", *flags], env=reach.env)
    if transport == "http":
        http = httpx2.AsyncClient(headers=lead.named("coder").headers, trust_env=False, timeout=60)
        server = streamable_http_client(f"{lead.url}/mcp", http_client=http)
    return mcp.Client(server, mode="legacy" if version == OLD else "auto", **options)


@pytest.fixture(scope="module")
def hasty_hub():
    with Embedded(tool_wait_ms=200) as hub:
        yield hub


@pytest.fixture
def hasty(hasty_hub, team, own, tmp_path):
    """A client and the command, for a hub whose tools wait only for a moment."""
    return hasty_hub.client(team=team), own(Reach(tmp_path, hasty_hub.url, team))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_python_client_uses_the_tools_as_its_caller(lead, join, reach, transport, version):
    join("worker", {"echo": echo})

    async def converse():
        async with python_client(lead, reach, transport, version) as client:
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
    join("worker", {"echo": echo})
    save(lead, "report", [node("a", data_mapping={"n": "input.n"})], output={"pages": "a.n"})
    host = own(Stdio(reach, "--as", "coder"))
    waiting = background(host.use, "claim_task", wait_ms=25_000)
    tasks = {"name": "add_tasks", "arguments": {"tasks": [{"id": "write", "title": "Write it"}]}}
    assert json.loads(text_of(post(lead, "tools/call", tasks)))["added"] == ["write"]
    assert waiting.result(30)["task"]["holder"] == "coder"
    host.use("finish_task", id="write", result=host.use("delegate", intent="report", payload={"n": 7}))
    assert pluck(host.use("list_tasks")["tasks"], "result") == [{"pages": 7}]


@pytest.mark.parametrize("version", [OLD, pytest.param(NEW, marks=pytest.mark.slow)])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_typescript_client_uses_the_tools(lead, join, reach, own, transport, version):
    worker = join("worker", {"slow": Skill(lambda attempt: attempt.hold(report_every=0.1))})
    target = [f"{lead.url}/mcp"] if transport == "http" else [binary("reach"), "mcp", "--skills"]
    client = own(Process("node", Path(__file__).with_name("mcp_client.js"), version, *target, env=reach.env))
    client.wait_for_output("progress: tick")
    worker.started().release()
    client.wait_for_output('result: {"n":7}')
    team_tools = pluck(lead.get("/v1/tools")["tools"], "name")
    names_all(client.stdout, f"version: {version}", *team_tools)
    if transport == "stdio":
        join("latecomer", {"translate": echo})
        client.wait_for_output('translate: {"n":8}')
    assert client.wait() == 0


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_python_client_is_told_of_progress(lead, join, reach, transport, version):
    worker = join("worker", {"slow": Skill(lambda attempt: attempt.hold(report_every=0.1))})
    reports = []

    async def take(progress, _total, message):
        reports.append((progress, message))
        if [message for _, message in reports].count("tick") >= 2:
            worker.started().release()

    async def converse():
        async with python_client(lead, reach, transport, version) as client:
            return await client.call_tool(**delegate("slow", {"n": 7}), progress_callback=take)

    assert json.loads(asyncio.run(converse()).content[0].text) == {"n": 7}
    # MCP wants each report's number to be greater than the last.
    numbers = pluck(reports, 0)
    assert numbers == sorted(set(numbers))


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


@pytest.mark.slow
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


@pytest.mark.slow
def test_calls_whose_requests_are_cancelled_as_they_end_succeed_and_have_one_reply_at_most(lead, join, reach, own):
    worker, host, noise = join("worker", {"hold": hold, "echo": echo}), own(Stdio(reach)), random.Random(28)
    for n in range(50):
        host.send("tools/call", delegate("hold", {"n": n}), id=n)
        attempt = worker.started(n + 1)
        steps = [attempt.release, lambda n=n: host.send("notifications/cancelled", {"requestId": n})]
        for step in noise.sample(steps, 2):
            step()
            time.sleep(noise.random() / 200)
    host.send("notifications/cancelled", {"requestId": "unknown"})
    assert json.loads(text_of(host.ask("last", "tools/call", delegate("echo", {})))) == {}
    endings = [wait_for(lambda a=a: call_state(lead, a.key) == "succeeded") for a in worker.ran("hold")]
    assert (len(endings), max(map(len, host.replies.values())), None in host.replies) == (50, 1, False)


def test_a_slow_call_gives_a_handle_and_goes_on(hasty, own):
    lead, reach = hasty
    worker = own(RawAgent(lead, "worker", {"hold": hold}))
    host = own(Stdio(reach, "--as", "coder"))
    running = host.use("delegate", intent="hold", payload={"n": 7})
    assert (running["state"], "wait_for_result" in running["next"]) == ("running", True)
    handle = {"call_id": running["call_id"]}
    over_stdio = host.use("wait_for_result", **handle)
    over_http = json_of(post(lead.named("coder"), "tools/call", {"name": "wait_for_result", "arguments": handle}))
    assert pluck([over_stdio, over_http], "call_id") == [running["call_id"]] * 2
    worker.started().release()
    # The result can be read again, in case its answer was lost.
    assert [host.result("wait_for_result", **handle) for _ in range(2)] == [{"n": 7}] * 2
    assert len(worker.attempts) == 1
    assert None not in host.replies, "progress was sent with no token"

    failing = host.use("delegate", intent="hold", payload={"n": 8})
    worker.started(2).fail(permanent=True)
    assert "out of ink" in host.result("wait_for_result", call_id=failing["call_id"])["error"]["message"]
    for tool in ["wait_for_result", "cancel_call"]:
        assert host.use(tool, call_id="unknown")["error"]["code"] == "NOT_FOUND"


def test_a_wait_for_an_answer_ends_before_the_host_gives_up(hasty, own):
    lead, reach = hasty
    host = own(Stdio(reach, "--as", "coder"))
    plan = host.use("submit_plan", plan="Rename it.")
    for wait in [{}, {"wait_ms": 3_600_000}]:
        assert host.use("wait_for_response", req_id=plan["req_id"], **wait)["status"] == "pending"
    lead.respond(plan, "approve")
    assert host.use("wait_for_response", req_id=plan["req_id"])["status"] == "approved"


@pytest.mark.slow
def test_a_wait_with_no_reports_sends_progress_too(lead, reach, own):
    host = own(Stdio(reach, "--as", "coder"))
    plan = host.use("submit_plan", plan="Rename it.")
    wait = {"name": "wait_for_response", "arguments": {"req_id": plan["req_id"]}, "_meta": {"progressToken": "p"}}
    host.send("tools/call", wait, id=1)
    assert wait_for(lambda: host.replies[None])[0]["params"]["progressToken"] == "p"
    lead.respond(plan, "approve")
    assert json_of(wait_for(lambda: host.replies[1])[0])["status"] == "approved"


def test_cancel_call_stops_the_work_of_its_caller_alone(hasty, own):
    lead, reach = hasty
    worker = own(RawAgent(lead, "worker", {"hold": hold}))
    host, other = (own(Stdio(reach, "--as", name)) for name in ["coder", "other"])
    call_id = host.use("delegate", intent="hold")["call_id"]
    attempt = worker.started()
    assert "error" in other.use("cancel_call", call_id=call_id)
    assert call_state(lead, attempt.key) == "running"
    assert host.use("cancel_call", call_id=call_id)["state"] == "cancelled"
    wait_for(attempt.cancelled.is_set)
    assert host.result("wait_for_result", call_id=call_id)["error"]["code"] == "CANCELLED"
    assert host.use("delegate", intent="hold")["call_id"] != call_id
    worker.started(2)


def test_a_repeat_joins_the_first_call_until_its_result_is_given(hasty, own):
    lead, reach = hasty
    worker = own(RawAgent(lead, "worker", {"hold": hold}))
    host = own(Stdio(reach, "--as", "coder"))
    work = {"intent": "hold", "payload": {"a": 1, "b": 2}}
    first = host.use("delegate", **work)
    attempt = worker.started()
    assert host.use("delegate", payload={"b": 2, "a": 1}, intent="hold")["call_id"] == first["call_id"]
    host.kill()
    host = own(Stdio(reach, "--as", "coder"))
    assert host.use("delegate", **work)["call_id"] == first["call_id"]
    attempt.release()
    lead.call_ended(attempt.key)
    assert (host.result("delegate", **work), len(worker.attempts)) == (work["payload"], 1)

    again = host.use("delegate", **work)
    other_payload = host.use("delegate", intent="hold", payload={"a": 2})
    other_member = json_of(post(lead, "tools/call", delegate(**work)))
    assert len(set(pluck([first, again, other_payload, other_member], "call_id"))) == 4
    worker.started(4)


def test_work_outlives_a_hosts_cancel_and_its_exit(lead, join, reach, own):
    worker = join("worker", {"hold": hold})
    host = own(Stdio(reach, "--as", "coder"))
    host.send("tools/call", delegate("hold", {"n": 1}), id=1)
    worker.started(1)
    host.send("notifications/cancelled", {"requestId": 1})
    host.send("tools/call", delegate("hold", {"n": 2}), id=2)
    worker.started(2)
    host.terminate()
    host.wait(30)
    for n, version in enumerate(VERSIONS, 3):
        options = request("tools/call", delegate("hold", {"n": n}), version)
        headers = options["headers"] | lead.headers | {"content-type": "application/json"}
        with contextlib.closing(HTTPConnection(lead.url.removeprefix("http://"))) as connection:
            connection.request("POST", "/mcp", json.dumps(options["json"]), headers)
            worker.started(n)
    stays(lambda: [attempt.cancelled.is_set() for attempt in worker.attempts], [False] * 4)

    for attempt in worker.attempts:
        attempt.release()
        assert lead.call_ended(attempt.key)["state"] == "succeeded"


@pytest.mark.parametrize("version", VERSIONS)
def test_skills_and_saved_graphs_are_tools_and_the_client_hears_of_changes(lead, join, reach, version):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    join("worker", {"echo": Skill(echo, description="Says it again.", input_schema=schema)})
    team_tools = pluck(lead.get("/v1/tools")["tools"], "name")

    async def converse():
        changes = asyncio.Queue()

        async def take(message):
            if isinstance(message, mcp.types.ToolListChangedNotification):
                changes.put_nowait(message)

        async def skills():
            return {tool.name: tool for tool in (await client.list_tools()).tools if tool.name not in team_tools}

        async def changed_to(*names):
            await asyncio.wait_for(changes.get(), 30)
            while set(await skills()) != set(names):
                await asyncio.wait_for(changes.get(), 30)

        async with contextlib.AsyncExitStack() as stack:
            client = python_client(lead, reach, "stdio", version, "--skills", message_handler=take)
            await stack.enter_async_context(client)
            assert client.server_capabilities.tools.list_changed
            if version == NEW:
                await stack.enter_async_context(client.listen(tools_list_changed=True))
            [tool] = (await skills()).values()
            assert (tool.name, tool.input_schema, "Says it again." in tool.description) == ("skill_echo", schema, True)
            assert json.loads((await client.call_tool("skill_echo", {"n": 7})).content[0].text) == {"n": 7}
            refused = await client.call_tool("skill_echo", {"n": "seven"})
            assert (refused.is_error, "INVALID_PAYLOAD" in refused.content[0].text) == (True, True)

            save(lead, "report", [node("a", data_mapping={"n": "input.n"})], output={"pages": "a.n"})
            await changed_to("skill_echo", "skill_report")
            assert json.loads((await client.call_tool("skill_report", {"n": 7})).content[0].text) == {"pages": 7}
            lead.delete("/v1/graphs/report")
            await changed_to("skill_echo")
            lead.delete("/v1/agents/worker")
            await changed_to()

    asyncio.run(converse())


def test_each_skill_gets_a_name_and_a_schema_that_hosts_accept(hasty, own):
    lead, reach = hasty
    names = ["a.b", "a-b", "a_b", "delegate", "submit-plan", "x" * 60 + "1", "x" * 60 + "2", "财务", "shared"]
    skills = {name: Skill(lambda attempt: {"skill": attempt.skill}) for name in names}
    union = {"anyOf": [{"$ref": "#/$defs/order"}], "$defs": {"order": {"type": "object", "required": ["n"]}}}
    odd = {"union": Skill(echo, input_schema=union), "text": Skill(echo, input_schema={"type": "string"})}
    odd["optional"] = Skill(echo, input_schema={"type": ["object", "null"]})
    own(RawAgent(lead, "worker", skills | odd))
    own(RawAgent(lead, "twin", {"shared": skills["shared"]}))
    team_tools = own(Stdio(reach)).tools()
    assert list(team_tools) == pluck(lead.get("/v1/tools")["tools"], "name")

    host = own(Stdio(reach, "--as", "coder", "--skills"))
    tools = host.tools()
    assert {name: tools.pop(name) for name in team_tools} == team_tools
    assert [name for name in tools if not re.fullmatch(r"[A-Za-z0-9_]{1,52}", name)] == []
    assert {tool["inputSchema"]["type"] for tool in tools.values()} == {"object"}
    jsonschema.validate({"input": {"n": 7}}, tools.pop("skill_union")["inputSchema"])
    assert host.result("skill_union", input={"n": 7}) == {"n": 7}
    assert host.result(tools.pop("skill_optional")["name"], n=7) == {"n": 7}
    assert sorted(host.result(name)["skill"] for name in tools) == sorted(skills)
    reach("gate", "--as", "coder", stdin=json.dumps({"tool_name": "mcp__reach__skill_delegate"}), code=2)


def test_a_skills_tool_waits_and_fails_as_delegate_does(hasty, own):
    lead, reach = hasty
    worker = own(RawAgent(lead, "worker", {"hold": hold, "give_up": give_up}))
    host = own(Stdio(reach, "--as", "coder", "--skills"))
    running = host.use("skill_hold", n=7)
    assert (running["state"], host.use("skill_hold", n=7)["call_id"]) == ("running", running["call_id"])
    worker.started().release()
    assert host.result("wait_for_result", call_id=running["call_id"]) == {"n": 7}
    assert host.result("skill_give_up")["error"]["code"] == "HANDLER_FAILED"
    assert "error" in host.ask(1, "tools/call", {"name": "skill_unknown"})


@pytest.mark.parametrize("name", ["claude-code", "claude-desktop", "cursor", "vscode", "codex"])
def test_a_printed_configuration_works_with_no_environment_and_has_no_token(lead, reach, name):
    secret = token("coder", "agent")
    flags = ["--as", "coder", "--url", lead.url, "--team", lead.team, "--skills", "--token", secret]
    env = environment(REACH_TOKEN=secret)
    printed = subprocess.check_output(["reach", "mcp", "--print-config", name, *flags], env=env, text=True)
    assert secret not in printed

    section = {"codex": "mcp_servers", "vscode": "servers"}.get(name, "mcpServers")
    server = (tomllib if name == "codex" else json).loads(printed)[section]["reach"]
    assert (Path(server["command"]).is_absolute(), "--skills" in server["args"]) == (True, True)
    with Stdio(reach, command=[server["command"], *server["args"]], env={}) as host:
        plan = host.use("submit_plan", plan="Rename it.")
    assert lead.get(f"/v1/requests/{plan['req_id']}")["from"] == "coder"


def test_the_manuals_configuration_for_http_leads_to_the_tools(lead):
    server = json.loads(re.search(r"```json\n(.*)", (ROOT / "docs/mcp.md").read_text())[1])["mcpServers"]["reach"]
    options = request("tools/call", {"name": "submit_plan", "arguments": {"plan": "Rename it."}})
    options["headers"] |= server["headers"]
    lead.http.post(server["url"].removeprefix("http://127.0.0.1:8080"), **options)
    assert pluck(lead.pending(), "from") == ["coder"]


def test_an_unknown_host_is_refused_with_the_known_ones(reach):
    names_all(reach("mcp", "--print-config", "emacs", code=2).stderr, "claude-desktop", "codex")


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
