"""Handlers that block, are cancelled, fail or call others."""

import asyncio
import sys
import threading

import pytest

from agent_reach import (
    AgentNode,
    AgentUnreachableError,
    CancelledError,
    Decline,
    HandlerFailedError,
    NoRouteError,
)
from harness import Process, background, stays, wait_for

BLOCKING_AGENT = """
import os, sys, time
from agent_reach import AgentNode

node = AgentNode(sys.argv[1], transport=sys.argv[2], heartbeat_interval_ms=300, heartbeat_timeout_ms=1500)

@node.skill
async def sleep() -> None:
    while not os.path.exists("go"):
        time.sleep(0.1)

@node.skill
async def spin() -> None:
    while not os.path.exists("go"):
        # Looking for the file frees the interpreter's lock, so it is rare.
        end = time.monotonic() + 0.5
        while time.monotonic() < end:
            pass

node.run()
"""


def echo(payload):
    return payload


def test_an_async_handler_that_blocks_keeps_its_agent_online(env, own, client, transport, tmp_path):
    skills = ["sleep", "spin"]
    command = [sys.executable, "-c", BLOCKING_AGENT]
    processes = [own(Process(*command, name, transport, env=env, cwd=tmp_path)) for name in skills]
    for process in processes:
        process.wait_for_output("has registered")
    calls = [background(client.call, name, to=name, idempotency_key=name) for name in skills]

    def statuses():
        return [teammate.status for teammate in client.list_teammates()]

    wait_for(lambda: statuses() == ["working", "working"])
    stays(statuses, ["working", "working"], seconds=2.5)
    (tmp_path / "go").touch()
    for name, call, process in zip(skills, calls, processes, strict=True):
        call.result()
        assert client.get_call(name).attempts == 1
        assert "reconnect" not in process.stderr


@pytest.mark.parametrize("transport", ["grpc"])
def test_plain_handlers_free_their_slots_when_they_return_and_not_before(agent, client):
    started = threading.Semaphore(0)
    release = threading.Event()
    both = threading.Barrier(2, timeout=30)

    def race(context):
        started.release()
        wait_for(lambda: context.cancelled)

    def meet():
        both.wait()

    def stuck():
        started.release()
        release.wait()

    def cancel_once_started(skill, key):
        call = background(client.call, skill, idempotency_key=key)
        assert started.acquire(timeout=30)
        client.cancel_call(key)
        assert isinstance(call.exception(), CancelledError)

    agent(race, meet, stuck, max_task_concurrency=2)
    for n in range(50):
        cancel_once_started("race", f"race-{n}")
    assert [call.result() for call in [background(client.call, "meet") for _ in range(2)]] == [None, None]

    for n in range(2):
        cancel_once_started("stuck", f"stuck-{n}")
    wait_for(lambda: client.list_teammates()[0].slots_stuck == 2)
    with pytest.raises(AgentUnreachableError):
        client.call("meet", queue_timeout_ms=200)
    release.set()
    wait_for(lambda: client.list_teammates()[0].slots_in_use == 0)


def test_an_async_handler_that_ignores_the_flag_has_its_task_cancelled(agent, client):
    seen = []

    async def sleepy(context):
        seen.append("started")
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            seen.append(context.cancelled)
            raise

    agent(sleepy, echo, max_task_concurrency=1)
    background(client.call, "sleepy", idempotency_key="k")
    wait_for(lambda: seen)
    assert client.cancel_call("k").state == "cancelled"
    assert client.call("echo", 1) == 1
    assert seen == ["started", True]


def test_a_handler_that_exits_or_returns_what_json_cannot_hold_fails_alone(agent, client):
    circle = []
    circle.append(circle)
    values = {"nan": float("nan"), "set": {1}, "bytes": b"a", "circle": circle, "key": {(1, 2): 3}}

    def give(name: str):
        return values[name]

    def leave():
        sys.exit("bad usage")

    async def leave_async():
        sys.exit("bad usage")

    agent(give, leave, leave_async, echo)
    for name in values:
        with pytest.raises(HandlerFailedError, match="cannot be written as JSON"):
            client.call("give", {"name": name})
    for name in ("leave", "leave_async"):
        with pytest.raises(HandlerFailedError, match="SystemExit: bad usage"):
            client.call(name, retry_policy={"max_retries": 0})
    assert client.call("echo", 1) == 1


def test_a_number_too_long_for_python_fails_only_its_own_call(agent, client, lead):
    agent(echo)
    body = '{"intent": "echo", "reach": {"retry_policy": {"max_retries": 0}}, "payload": ' + "9" * 5000 + "}"
    error = lead.http.post("/v1/calls", content=body).json()["error"]
    assert error["code"] == "HANDLER_FAILED"
    assert "digits" in error["message"]
    assert client.call("echo", 1) == 1


def test_a_function_that_hides_that_it_is_async_is_awaited(env, serve, client):
    async def double(number):
        return 2 * number

    node = AgentNode("worker")
    node.skill("double", lambda payload, context: double(payload))
    serve(node)
    assert client.call("double", 4) == 8


def test_a_plain_handler_makes_nested_calls_on_one_slot_in_its_own_trace(agent, client):
    def trace(context):
        return context.trace_id

    def parent(context):
        return [context.trace_id, context.call_sync("trace"), asyncio.run(context.call("trace"))]

    agent(trace, parent, max_task_concurrency=1)
    assert client.call("parent", trace_id="5c1e77a0b94d3f28") == ["0" * 16 + "5c1e77a0b94d3f28"] * 3


def test_nested_calls_with_equal_payloads_that_are_spelled_apart_each_run(agent, client):
    ran = []

    def child(payload):
        ran.append(payload)

    async def parent(context):
        for payload in ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1.0, "b": 2}, {}, None):
            await context.call("child", payload)

    agent(child, parent)
    client.call("parent")
    assert len(ran) == 5


def test_a_handler_that_gives_up_on_a_nested_call_gets_its_slot_back(agent, client):
    async def slow():
        await asyncio.Future()

    async def parent(context):
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(context.call("slow"), 0.05)
        with pytest.raises(NoRouteError):
            await context.call("no_such_skill")
        return await context.call("echo", 7)

    agent(slow, agent_id="other")
    agent(parent, echo, max_task_concurrency=1)
    assert [client.call("parent") for _ in range(2)] == [7, 7]


def test_a_bid_decides_and_a_decline_or_a_broken_hook_passes_the_call_on(agent, client):
    def serve_as(name, bid):
        def work(refuser: str = ""):
            if refuser == name:
                raise Decline("not mine")
            return name

        agent(work, agent_id=name).on_offer(lambda offer: bid)

    for name, bid in {"low": 0.2, "high": 0.9, "broken": 7}.items():
        serve_as(name, bid)
    assert client.call("work", strategy="pool") == "high"
    assert client.call("work", {"refuser": "high"}, strategy="pool") == "low"


def test_a_report_from_another_thread_is_streamed(agent, client):
    seen = threading.Event()

    def work(context):
        background(context.progress, "a\0b", data={"n": 2**63 + 1}).result()
        assert seen.wait(30)
        return "done"

    agent(work)
    events = client.stream("work")
    report = next(events)
    seen.set()
    [last] = events
    assert (report.note, report.data) == ("a\0b", {"n": 2**63 + 1})
    assert (last.result, last.agent_id, last.attempts) == ("done", "worker", 1)
