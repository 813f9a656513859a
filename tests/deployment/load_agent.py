"""An agent and its clients: `load_agent.py TRANSPORT JOB...`. It prints what it has seen twice a second, as JSON.

It needs only the Python SDK, so that it can run in a pod. The jobs `call`, `run`, `message` and `look` also work on the
SDK of the first release.
"""

import asyncio
import contextlib
import json
import os
import sys
from collections import Counter

import aiohttp

import agent_reach

TRANSPORT, *JOB_NAMES = sys.argv[1:]
NAME = os.environ["REACH_AGENT_ID"]
WORK = f"{NAME}_work"
RECITE = f"{NAME}_recite"
WORDS = ["a", "rose", "is", "a", "rose"]
# On a busy machine, a stop of the hub or a stall of this process can outlast the defaults.
PATIENCE_MS = 600_000
PATIENT = {"timeout_ms": PATIENCE_MS, "queue_timeout_ms": PATIENCE_MS}

node = agent_reach.AgentNode(
    transport=TRANSPORT,
    max_task_concurrency=64,
    connect_timeout_ms=None,
    resend_for_ms=PATIENCE_MS,
    heartbeat_timeout_ms=120_000,
)
done = Counter(dict.fromkeys(JOB_NAMES, 0))
starts = Counter()
failures = []


async def work(payload, context):
    starts[context.idempotency_key] += 1
    await asyncio.sleep(0.2)
    return payload


async def recite(payload, context):
    starts[context.idempotency_key] += 1
    for word in WORDS:
        context.emit(word)
        await asyncio.sleep(0.05)


async def call(n):
    assert await node.call(WORK, {"n": n}, idempotency_key=f"{NAME}-{n}", **PATIENT) == {"n": n}


async def plain(n):
    """A call on a connection of its own, which nothing sends again."""
    url = os.environ["REACH_URL"] + "/v1/calls"
    headers = {"authorization": f"Bearer {os.environ['REACH_TOKEN']}"}
    body = {"intent": WORK, "payload": n, "reach": PATIENT}
    async with aiohttp.request("POST", url, json=body, headers=headers) as response:
        answer = await response.json()
    assert answer.get("result") == n, answer


async def run(n):
    nodes = [
        {"id": "a", "intent": WORK, "payload": {"n": n}},
        {"id": "b", "intent": WORK, "depends_on": ["a"], "data_mapping": {"n": "a.n"}},
        {"id": "c", "intent": WORK, "depends_on": ["b"], "data_mapping": {"n": "b.n"}},
    ]
    task = await node.create_task_graph(NAME, [each | PATIENT for each in nodes])
    assert (await node.wait_for_completion(task.task_id)).outputs["c"] == {"n": n}


async def message(n):
    await node.send_message(NAME, n)
    contents = [each.content for each in await node.read_inbox(wait_ms=10_000)]
    assert contents == [n], contents


async def look(n):
    assert NAME in [each.agent_id for each in await node.list_teammates()]


async def resume(n):
    """Reads a stream with a new request for each chunk."""
    # The key has characters that a proxy must leave encoded in a path.
    key = f"{NAME}/recital #{n}"
    await node.start_call(RECITE, idempotency_key=key, **PATIENT)
    last_id = 0
    for word in WORDS:
        async with contextlib.aclosing(node.watch_call(key, after_id=last_id)) as events:
            chunk = await anext(event async for event in events if isinstance(event, agent_reach.Chunk))
        assert chunk.data == word, chunk
        last_id = chunk.id


async def long_error(n):
    nodes = [{"id": f"n{number}", "intent": WORK, "depends_on": ["unknown-" + "x" * 200]} for number in range(100)]
    try:
        await node.create_task_graph(NAME, nodes)
    except agent_reach.InvalidGraphError as error:
        assert len(error.details["faults"]) == len(nodes), error.details
    else:
        raise AssertionError("the graph was accepted")
    await asyncio.sleep(2)


async def repeat(job):
    while True:
        try:
            await job(done[job.__name__])
        except Exception as error:
            failures.append(f"{job.__name__}: {error!r:.500}")
        done[job.__name__] += 1
        await asyncio.sleep(0.2)


async def main():
    node.skill(WORK, work)
    node.skill(RECITE, recite)
    await node.connect()
    jobs = [call, plain, run, message, look, resume, long_error]
    tasks = [asyncio.create_task(repeat(job)) for job in jobs if job.__name__ in JOB_NAMES]
    while not any(task.done() for task in tasks):
        repeated = [key for key, count in starts.items() if count > 1]
        print(json.dumps({"done": done, "failures": failures[:20], "repeated": repeated[:20]}), flush=True)
        await asyncio.sleep(0.5)


asyncio.run(main())
