"""An agent and its clients, for a pod. It prints what it has seen each second, as a line of JSON."""

import asyncio
import itertools
import json
import os
from collections import Counter

import aiohttp

from agent_reach import AgentNode, ReachError

node, numbers = AgentNode(max_task_concurrency=64, connect_timeout_ms=None), itertools.count()
done, starts, failures = Counter(), Counter(), []


async def work(payload, context):
    starts[context.idempotency_key] += 1
    await asyncio.sleep(0.05)
    return payload


async def call(n):
    assert await node.call("work", {"n": n}) == {"n": n}


async def plain(n):
    """A call on a connection of its own, which nothing sends again."""
    url, body = os.environ["REACH_URL"] + "/v1/calls", {"intent": "work", "payload": n}
    async with aiohttp.request("POST", url, json=body) as response:
        assert (answer := await response.json()).get("result") == n, answer


async def run(n):
    nodes = [{"id": "a", "intent": "work", "payload": {"n": n}}]
    nodes += [
        {"id": id, "intent": "work", "depends_on": [parent], "data_mapping": {"n": f"{parent}.n"}}
        for parent, id in ["ab", "bc"]
    ]
    task = await node.create_task_graph("load", nodes)
    assert (await node.wait_for_completion(task.task_id)).outputs["c"] == {"n": n}


async def message(n):
    await node.send_message(node.agent_id, n)
    assert [each.content for each in await node.read_inbox(wait_ms=10_000)] == [n]


async def look(n):
    assert node.agent_id in [each.agent_id for each in await node.list_teammates()]


async def repeat(job):
    while True:
        try:
            await job(next(numbers))
            done[job.__name__] += 1
        except (ReachError, AssertionError, aiohttp.ClientError) as error:
            failures.append(f"{job.__name__}: {error!r}")
        await asyncio.sleep(0.2)


async def main():
    node.skill("work", work)
    await node.connect()
    jobs = [asyncio.create_task(repeat(job)) for job in [call, plain, plain, run, message, look]]
    while not any(job.done() for job in jobs):
        repeated = [key for key, count in starts.items() if count > 1]
        print(json.dumps({"done": done, "failures": failures[:20], "repeated": repeated[:20]}), flush=True)
        await asyncio.sleep(1)


asyncio.run(main())
