"""The clients: keys, event loops, threads, forks, and a hub that is away or is no hub."""

import asyncio
import http.server
import inspect
import json
import pickle
import socket
import sys
import threading

import pytest

from agent_reach import (
    AgentNode,
    InvalidArgumentError,
    KeyConflictError,
    NoRouteError,
    NotFoundError,
    Orchestrator,
    SyncOrchestrator,
    TimedOutError,
    UnavailableError,
)
from harness import Embedded, Process, Proxy, background, wait_for

# Each of three clients calls with the same payload, and then with its own. `forked` is a copy of `first`.
FORKING_CLIENTS = """
import json, os, sys, threading
from agent_reach import SyncOrchestrator

first, second = (SyncOrchestrator(transport=sys.argv[1]) for _ in range(2))
if sys.argv[2] == "used":
    first.list_teammates()

def calls(name, client):
    answers = [client.call("count", "same"), client.call("count", name)]
    os.write(1, json.dumps([name, answers]).encode() + b"\\n")

if (child := os.fork()) == 0:
    calls("forked", first)
    sys.exit()
thread = threading.Thread(target=calls, args=("second", second))
thread.start()
calls("first", first)
thread.join()
assert os.waitpid(child, 0)[1] == 0
first.list_teammates()
"""


def echo(payload):
    return payload


@pytest.fixture
def counting(agent):
    """Serves `count`, which gives its payload and how many calls it has had."""
    ran = []

    async def count(payload):
        ran.append(payload)
        return [payload, len(ran)]

    agent(count)


@pytest.mark.parametrize("state", ["fresh", "used"])
def test_clients_and_their_forks_never_share_a_key(env, own, counting, transport, state):
    process = own(Process(sys.executable, "-c", FORKING_CLIENTS, transport, state, env=env))
    assert process.wait() == 0
    answers = dict(map(json.loads, process.stdout.splitlines()))
    names = ["first", "second", "forked"]
    assert {name: [payload for payload, _ in answers[name]] for name in answers} == {n: ["same", n] for n in names}
    assert sorted(number for name in names for _, number in answers[name]) == [1, 2, 3, 4, 5, 6]


def test_a_key_or_an_own_trace_makes_two_calls_one(counting, client):
    key = "a/b?c=%20 财经"
    assert [client.call("count", 0, idempotency_key=key) for _ in range(2)] == [[0, 1]] * 2
    assert [client.call("count", 0, trace_id="5c1e77a0b94d3f28") for _ in range(2)] == [[0, 2]] * 2
    assert client.get_call(key).result == [0, 1]
    with pytest.raises(KeyConflictError):
        client.call("count", 1, idempotency_key=key)


def test_values_come_back_as_they_went(agent, client):
    agent(echo)
    values = {"z": [10, 1.0, 2**63 + 1, -(10**40), 1e-7], "a": ["\0", "😀 财经", "\n\n\u2028", "\udc80"], "m": None}
    assert repr(client.call("echo", values)) == repr(values)


def test_many_calls_at_once_each_get_their_own_answer(agent, transport):
    agent(echo)
    payloads = [*range(300), *(letter * 700_000 for letter in "abc"), "d" * 3_000_000]

    async def main():
        client = Orchestrator(transport=transport)
        return await asyncio.gather(*(client.call("echo", payload) for payload in payloads))

    assert asyncio.run(main()) == payloads


def test_one_client_serves_several_loops_and_exits_quietly_unclosed(env, own, agent, transport):
    program = f"""
import asyncio
from agent_reach import Orchestrator, SyncOrchestrator
client = Orchestrator(transport={transport!r})
print([asyncio.run(client.call("echo", n)) for n in range(2)])
async def notebook():
    print(SyncOrchestrator(transport={transport!r}).call("echo", 2))
asyncio.run(notebook())
"""
    agent(echo)
    process = own(Process(sys.executable, "-X", "dev", "-W", "ignore::DeprecationWarning", "-c", program, env=env))
    assert (process.wait(), process.stdout) == (0, "[0, 1]\n2\n")
    assert [line for line in process.stderr.splitlines() if not line.startswith("Executing <")] == []


def test_a_synchronous_client_in_a_global_exits_quietly_unclosed(env, own, agent, transport):
    program = f"from agent_reach import *; hub = SyncOrchestrator(transport={transport!r}); print(hub.call('echo', 1))"
    agent(echo)
    process = own(Process(sys.executable, "-c", program, env=env))
    assert (process.wait(), process.stdout, process.stderr) == (0, "1\n", "")


def test_the_synchronous_client_has_every_method():
    def methods(kind):
        return {name for name, _ in inspect.getmembers(kind, callable) if not name.startswith("_")}

    assert methods(SyncOrchestrator) == methods(Orchestrator)


def test_a_calls_own_options_win_over_the_defaults(agent, transport):
    async def nap():
        await asyncio.sleep(0.5)

    agent(nap)
    defaults = {"timeout_ms": 50, "retry_policy": {"max_retries": 0}}
    client = SyncOrchestrator(transport=transport, call_defaults=defaults)
    with pytest.raises(TimedOutError):
        client.call("nap")
    assert client.call("nap", timeout_ms=30_000) is None


def test_routing_defaults_decide_where_free_text_goes(agent, client, transport):
    def translate(text: str = ""):
        """Translates a text into French."""
        return "translated"

    agent(translate)
    intent = "put this into French"
    wait_for(lambda: background(client.route, intent).exception() is None, timeout=240)
    assert client.route(intent).chosen.skill == "translate"
    strict = SyncOrchestrator(transport=transport, call_defaults={"routing": {"min_score": 1}})
    assert [candidate.verdict for candidate in strict.route(intent).candidates] == ["below_threshold"]
    with pytest.raises(NoRouteError):
        strict.call(intent)
    assert strict.call(intent, routing={"min_score": 0}) == "translated"


def test_an_error_has_its_class_and_details_and_crosses_processes(client):
    with pytest.raises(NotFoundError, match="lead") as caught:
        client.send_message("laed", "hello")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.code, copy.details) == (NotFoundError, "NOT_FOUND", caught.value.details)
    assert "lead" in copy.details.values()


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (lambda: SyncOrchestrator("ftp://localhost"), "must look like http://"),
        (lambda: SyncOrchestrator("http://localhost:port"), "must look like http://"),
        (lambda: SyncOrchestrator(transport="ws"), r"must be grpc or http\+ws"),
        (lambda: SyncOrchestrator(token="a\nb"), "the token has characters"),
        (lambda: SyncOrchestrator().call("a", timeout=5), "no option `timeout`; did you mean `timeout_ms`"),
        (lambda: SyncOrchestrator().call("a", priority="urgent"), "must be one of review, high, normal, batch"),
        (lambda: SyncOrchestrator().call("a", {"n": float("inf")}), "the payload cannot be written as JSON"),
        (lambda: SyncOrchestrator().call("a", labels={"n": 1}), r"labels\.n: must be a string, not 1"),
        (lambda: SyncOrchestrator().call("a", labels={1: "a"}), "must have strings as its keys"),
        (lambda: SyncOrchestrator().create_task_graph(labels=["a=b"]), "labels: must be a mapping"),
        (lambda: SyncOrchestrator().call("a", budget=5), "the budget must be a mapping of names to numbers"),
        (lambda: SyncOrchestrator().retry_run("r", budget={"usd": -1}), "'usd' in the budget must be a finite number"),
        (lambda: SyncOrchestrator().list_calls(state="done"), "must be one of waiting, running"),
        (lambda: SyncOrchestrator().list_calls(labels={"a=b": "c"}), "a string with no `=`"),
        (lambda: SyncOrchestrator().list_calls(limit=0), "`limit` must be a whole number from 1"),
        (lambda: SyncOrchestrator().get_usage(since=3600), "`since` must be a datetime"),
        (lambda: next(SyncOrchestrator().watch_call("k", after_id="7")), "after_id: must be a whole number"),
        (lambda: SyncOrchestrator().respond("plan_1", True), "must be one of approve, reject"),
        (lambda: SyncOrchestrator().team_tools("gemini"), "must be anthropic or openai"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_is_sent(monkeypatch, nowhere, use, expected):
    monkeypatch.setenv("REACH_URL", nowhere)
    with pytest.raises(InvalidArgumentError, match=expected):
        use()


@pytest.fixture
def nowhere():
    """An address that this test holds, and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{holder.getsockname()[1]}"


def test_with_no_hub_the_error_says_how_to_start_one(nowhere, transport):
    client = SyncOrchestrator(nowhere, transport=transport)
    with pytest.raises(UnavailableError, match="start one with `reach dev`"):
        client.call("echo")
    with pytest.raises(UnavailableError, match="start one with `reach dev`"):
        AgentNode("a", nowhere, transport=transport, connect_timeout_ms=100).run()
    assert "reach dev" in client.dispatch_tool("list_teammates")


def test_another_kind_of_server_is_not_waited_for(own, transport):
    class Page(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n<p>{Welcome}</p>")

    server = own(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Page))
    background(server.serve_forever)
    with pytest.raises(UnavailableError, match="no hub answers"):
        SyncOrchestrator(f"127.0.0.1:{server.server_port}", transport=transport).list_teammates()
    server.shutdown()


def test_a_call_and_a_stream_outlive_a_restart_of_the_hub_and_run_once(own, serve, transport):
    hub = own(Embedded())
    release = threading.Event()
    ran = []

    def slow(payload):
        ran.append(payload)
        assert release.wait(60)
        return payload

    serve(AgentNode("worker", hub.url, [slow], transport=transport))
    client = SyncOrchestrator(hub.url, transport=transport)
    call = background(client.call, "slow", 1)
    stream = background(list, client.stream("slow", 2))
    wait_for(lambda: len(ran) == 2)
    hub.restart()
    release.set()
    assert (call.result(), stream.result()[-1].result, sorted(ran)) == (1, 2, [1, 2])


def test_resending_ends_when_its_time_is_up(hub, own, team, transport):
    proxy = own(Proxy(hub.url))
    client = SyncOrchestrator(proxy.url, team=team, transport=transport, resend_for_ms=500)
    client.list_teammates()
    proxy.refusal = b""
    proxy.cut()
    with pytest.raises(UnavailableError, match="does not answer"):
        client.list_teammates()
    assert proxy.accepted > 2


def test_an_overloaded_hub_is_asked_again(own, serve, transport):
    async def nap(payload):
        await asyncio.sleep(0.02)
        return payload

    hub = own(Embedded(max_waiting_calls=4))
    serve(AgentNode("worker", hub.url, [nap], max_task_concurrency=1, transport=transport))

    async def swamp(**arguments):
        client = Orchestrator(hub.url, transport=transport, **arguments)
        return await asyncio.gather(*(client.call("nap", n) for n in range(10)), return_exceptions=True)

    assert "OVERLOADED" in [getattr(outcome, "code", None) for outcome in asyncio.run(swamp(resend_for_ms=0))]
    assert asyncio.run(swamp()) == list(range(10))
