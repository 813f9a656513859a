"""The Python SDK's agent for the shared suite. tests/conformance/README.md says what it does."""

import asyncio
import contextlib
import inspect
import itertools
import json
import math
import os
import sys
import time
import uuid
from pathlib import Path

from agent_reach import AgentNode, Chunk, Decline, PermanentError, Progress, ReachError, Reject, Reset, RetryAfter

CONFIG = Path(sys.argv[1])
FOLDER = CONFIG.parent


def say(event, **fields):
    # One write, so that lines from several threads never mix.
    os.write(1, json.dumps({"event": event, **fields}).encode() + b"\n")


@contextlib.contextmanager
def logged(context):
    names = {"skill": context.skill, "key": context.idempotency_key}
    say("start", **names, attempt=context.attempt, trace_id=context.trace_id)
    is_unloaded = False
    try:
        yield
    except asyncio.CancelledError:
        is_unloaded = not context.cancelled
        raise
    finally:
        if not is_unloaded:
            say("end", **names, cancelled=context.cancelled)


def bind(node, handler, **options):
    def plain(payload, context):
        with logged(context):
            return handler(payload, context)

    async def awaited(payload, context):
        with logged(context):
            return await handler(payload, context)

    node.skill(handler.__name__, awaited if inspect.iscoroutinefunction(handler) else plain, **options)


def build():
    node = AgentNode.from_config(CONFIG)

    async def echo(payload, context):
        return payload

    async def once(payload, context):
        return payload

    def hold(payload, context):
        ticks = itertools.count(1)
        reported = time.monotonic()
        while not (FOLDER / payload["until"]).exists() and (payload.get("stubborn") or not context.cancelled):
            if payload.get("report_ms") and time.monotonic() - reported >= payload["report_ms"] / 1000:
                context.progress("tick", {"n": next(ticks)})
                reported = time.monotonic()
            time.sleep(0.005)
        return {"agent": node.agent_id}

    async def spin(payload, context):
        end = time.monotonic() + payload["ms"] / 1000
        while time.monotonic() < end:
            pass
        return {}

    def fail(payload, context):
        return fail_as_told(payload)

    def large(payload, context):
        return "x" * payload["bytes"]

    async def relay(payload, context):
        calls = [
            context.call(payload["intent"], payload.get("payload"), to=payload.get("to"))
            for _ in range(payload.get("times", 1))
        ]
        return {"results": await asyncio.gather(*calls)}

    async def client(payload, context):
        with_details = payload.pop("with_details", False)
        try:
            return await operate(node, **payload)
        except ReachError as error:
            return {"error": error.code} | ({"details": error.details} if with_details else {})

    async def script(payload, context):
        return {"values": await do_all_in_turn(context, payload["ops"])}

    async def script_once(payload, context):
        return await script(payload, context)

    async def one_at_a_time(payload, context):
        return await script(payload, context)

    for handler in (echo, hold, spin, fail, large, relay, script, client):
        bind(node, handler)
    bind(node, script_once, delivery="at_most_once")
    bind(node, one_at_a_time, concurrency={"limit": 1, "by": "key"})
    bind(node, once, delivery="at_most_once")

    @node.on_offer
    def bid(offer):
        bids = offer.payload.get("bids", {}) if isinstance(offer.payload, dict) else {}
        if bids.get(node.agent_id, 0) is None:
            raise Decline
        return bids.get(node.agent_id)

    @node.on_request("shutdown")
    def may_stop(request):
        if (FOLDER / "undecided").exists():
            say("deciding")
        while (FOLDER / "undecided").exists():
            time.sleep(0.01)
        if (FOLDER / "busy").exists():
            raise Reject("files half written", files=2)

    @node.on_request("review")
    async def review(request):
        say("review")
        if request.payload.get("reject"):
            raise Reject(request.payload["reject"])

    @node.on_shutdown
    async def clean_up():
        say("cleanup")
        await node.send_message("lead", "bye")

    return node


def fail_as_told(given):
    kind = given.get("kind", "plain")
    if kind == "unwritable":
        return {"value": object()}
    raise {"plain": RuntimeError, "permanent": PermanentError, "decline": Decline}[kind](given.get("message", ""))


def is_excused(op):
    return "unless" in op and (FOLDER / op["unless"]).exists()


async def wait_for_file(context, name):
    while not (FOLDER / name).exists() and not context.cancelled:
        await asyncio.sleep(0.005)


async def do_all_in_turn(context, ops):
    return [await do(context, op) for op in ops]


async def step_code(context, op):
    say("step", name=op["name"], key=context.idempotency_key)
    if "until" in op:
        await wait_for_file(context, op["until"])
    values = await do_all_in_turn(context, op.get("ops", []))
    if "kind" in op and not is_excused(op):
        return fail_as_told(op)
    return "x" * op["bytes"] if "bytes" in op else {"nonce": uuid.uuid4().hex, "values": values}


async def race(context, ops):
    tasks = [asyncio.ensure_future(do(context, op)) for op in ops]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    winner = min(tasks.index(task) for task in done)
    return {"winner": winner, "value": tasks[winner].result()}


async def do(context, op):
    match op["op"]:
        case "step":
            return await context.step(op["name"], lambda: step_code(context, op))
        case "sleep":
            return await context.sleep(op["ms"] / 1000)
        case "ask":
            options = {name: op.get(name) for name in ("answer_schema", "expires_in_ms")}
            answer = await context.ask(op["type"], op["to"], op.get("payload"), **options)
            return {"status": answer.status, "approved": answer.approved, "response_payload": answer.response_payload}
        case "receive":
            return await context.receive(timeout_ms=op.get("timeout_ms"))
        case "call":
            payload = op.get("payload")
            if op.get("random"):
                payload = {**(payload or {}), "nonce": uuid.uuid4().hex}
            return await context.call(op["intent"], payload, idempotency_key=op.get("key"))
        case "emit":
            data = "x" * op["bytes"] if "bytes" in op else op.get("data")
            for _ in range(op.get("times", 1)):
                context.emit(data)
            return None
        case "usage":
            return context.usage({"usd": math.inf} if op.get("not_finite") else op["amounts"])
        case "retry_after":
            if is_excused(op):
                return None
            raise RetryAfter(op["ms"] / 1000)
        case "hold":
            say("holding")
            return await wait_for_file(context, op["until"])
        case "fail":
            return None if is_excused(op) else fail_as_told(op)
        case "try":
            try:
                return {"values": await do_all_in_turn(context, op["ops"])}
            except Exception as error:
                return {"error": str(error)}
        case "all":
            return await asyncio.gather(*[do(context, inner) for inner in op["ops"]])
        case "race":
            return await race(context, op["ops"])
    raise PermanentError(f"a script has no operation {op['op']!r}")


async def read_stream(events):
    """Gives a stream's reports, the data of the chunks that stand, and its result."""
    reports = []
    chunks = []
    async for event in events:
        if isinstance(event, Progress):
            reports.append(event)
        elif isinstance(event, Chunk):
            chunks.append(event)
        elif isinstance(event, Reset):
            chunks = [chunk for chunk in chunks if chunk.id <= event.after]
    return {"progress": reports, "chunks": [chunk.data for chunk in chunks], "result": event.result}


async def operate(node, op, **given):
    options = {"idempotency_key": given.get("key"), "labels": given.get("labels"), "budget": given.get("budget")}
    nested = given.get("nested", False)
    match op:
        case "call":
            payload = "x" * given["bytes"] if "bytes" in given else given.get("payload")
            return {"result": await node.call(given["intent"], payload, to=given.get("to"), **options)}
        case "stream":
            return await read_stream(node.stream(given["intent"], given.get("payload"), nested=nested, **options))
        case "watch":
            watched = await read_stream(node.watch_call(given["key"], nested=nested))
            return {"chunks": watched["chunks"], "result": watched["result"]}
        case "watch_url":
            return {"url": await node.watch_url(given["key"])}
        case "calls":
            calls = await node.list_calls(skill=given.get("skill"), labels=given.get("labels"))
            return {"keys": [call.idempotency_key for call in calls]}
        case "usage":
            return {"groups": (await node.get_usage(by=given.get("by", "skill"))).groups}
        case "graph":
            task = await node.create_task_graph(graph_name="conformance", nodes=given["nodes"])
            return {"outputs": (await node.wait_for_completion(task.task_id)).outputs}
        case "plan":
            answer = await node.wait_for_response((await node.submit_plan(given["plan"])).req_id)
            return {"status": answer.status, "response_payload": answer.response_payload}
        case "send":
            await node.send_message(given["to"], given["content"])
            return {}
        case "inbox":
            return {"contents": [message.content for message in await node.read_inbox(given.get("wait_ms", 0))]}
        case "pending":
            return {"block": await node.pending_requests_block()}
        case "tool":
            return {"text": await node.dispatch_tool(given["name"], given.get("input"))}
        case "tools":
            return {"tools": await node.team_tools(given["format"])}
        case "start":
            started = await node.start_call(given["intent"], given.get("payload"), **options)
            return {"idempotency_key": started.idempotency_key, "state": started.state}
        case "send_to_call":
            await node.send_to_call(given["key"], given.get("data"))
            return {}
        case "journal":
            fields = ("kind", "name", "state", "attempt", "result")
            journal = await node.get_journal(given["key"])
            return {"entries": [{name: getattr(entry, name) for name in fields} for entry in journal.entries]}
    raise PermanentError(f"there is no operation {op!r}")


async def main():
    node = build()

    async def announce():
        await node.connect()
        say("connected")

    # Side by side, so that `serve` handles SIGTERM by the time that the line is printed.
    await asyncio.gather(node.serve(), announce())


try:
    asyncio.run(main())
except ReachError as error:
    sys.exit(str(error))
