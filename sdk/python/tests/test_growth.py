"""What waits inside the SDK is bounded."""

import asyncio
import contextlib
import gc
import json
import time
import tracemalloc
import weakref

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve as websocket_server

from agent_reach import AgentNode, Context, Orchestrator, ReachError, SyncOrchestrator, _agent_stream
from harness import Embedded, Proxy, background, wait_for

MIB = 1 << 20
REPORT = "x" * (MIB // 4)


def test_reports_that_the_stream_cannot_carry_do_not_pile_up(own, serve, transport):
    hub = own(Embedded())
    process = hub.processes["dev"]

    def flood(context: Context) -> int:
        process.freeze()
        tracemalloc.start()
        try:
            for _ in range(600):
                context.progress(REPORT)
                # This lets the SDK's thread take each one.
                time.sleep(0.001)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            process.thaw()

    serve(AgentNode("worker", hub.url, [flood], transport=transport))
    assert SyncOrchestrator(hub.url).call("flood") < 24 * MIB


def test_streams_that_end_as_they_are_welcomed_are_opened_again_at_once_and_leave_nothing(serve, monkeypatch, caplog):
    monkeypatch.setattr(_agent_stream, "backoff_s", lambda failures: 0)
    welcome = {"epoch": 1, "heartbeat_interval_ms": 60_000, "heartbeat_timeout_ms": 180_000}
    hellos = []

    def turn_away(socket):
        hellos.append(socket.recv())
        socket.send(json.dumps({"welcome": welcome, "reconnect": True}))
        with contextlib.suppress(ConnectionClosed):
            socket.recv()

    with websocket_server(turn_away, "127.0.0.1", 0) as server:
        background(server.serve_forever)
        node = AgentNode("worker", f"http://127.0.0.1:{server.socket.getsockname()[1]}", transport="http+ws")
        serve(node)
        wait_for(lambda: len(hellos) >= 20)
        asyncio.run(node.close())
    gc.collect()
    assert "Unclosed" not in caplog.text


def test_many_requests_at_once_are_spread_over_connections(env, own):
    proxy = own(Proxy(env["REACH_URL"]))

    async def ask_at_once():
        client = Orchestrator(proxy.url)
        return await asyncio.gather(*(client.get_pending() for _ in range(600)))

    assert asyncio.run(ask_at_once()) == [[]] * 600
    assert proxy.accepted >= 2


def test_a_burst_of_reports_arrives_whole_and_before_the_result(agent, client):
    def count(context: Context) -> None:
        for n in range(20):
            context.progress(data=n)

    agent(count)
    *reports, _ = client.stream("count")
    assert [report.data for report in reports] == list(range(20))


def test_a_stream_that_is_not_read_holds_little_stalls_no_other_and_loses_no_chunk(agent, client):
    count = 48

    def flood(context: Context) -> str:
        for n in range(count):
            context.emit([n, REPORT])
        return "done"

    agent(flood)
    key = client.start_call("flood").idempotency_key
    wait_for(lambda: client.get_call(key, wait_ms=1000).state == "succeeded")
    tracemalloc.start()
    try:
        idle = client.watch_call(key)
        first = next(idle)
        # By the time that another reader has had everything, the hub could have sent it all to this one too.
        assert sum(1 for _ in client.watch_call(key)) == count + 1
        held_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    *chunks, last = idle
    assert [chunk.data for chunk in [first, *chunks]] == [[n, REPORT] for n in range(count)]
    assert last.result == "done"
    assert held_bytes < 6 * MIB


def test_a_handler_does_not_keep_the_errors_of_its_nested_calls(agent, client):
    async def probe(context: Context) -> int:
        errors = weakref.WeakSet()
        for n in range(20):
            try:
                await context.call("no_such_skill", {"n": n})
            except ReachError as error:
                errors.add(error)
        gc.collect()
        return len(errors)

    agent(probe)
    assert client.call("probe") < 5
