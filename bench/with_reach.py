"""Reach's side: `reach dev` with its defaults. Run as a program, this is the worker."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import uvloop
from stage import Stage
from work import LOOP_STEPS, Document, advance

from agent_reach import AgentNode, Context, Orchestrator

URL = "http://127.0.0.1:8080"


class Reach:
    def __init__(self, server_id: int, client: Orchestrator) -> None:
        self.server_id, self._client = server_id, client

    async def call(self, key: str, document: Document) -> Any:
        return await self._client.call("echo", document, idempotency_key=key)

    async def graph(self, key: str, document: Document, width: int, joins: int) -> Any:
        parents = [f"side{n}" for n in range(width)]
        nodes: list[Document] = [{"id": "first", "payload": document}]
        for n, side in enumerate(parents):
            nodes += [
                {"id": side, "depends_on": ["first"], "payload": {"n": n}, "data_mapping": {"text": "first.text"}}
            ]
        numbers: list[str] | str = [f"{side}.n" for side in parents]
        for join in (f"join{n}" for n in range(joins)):
            nodes += [{"id": join, "depends_on": parents, "data_mapping": {"n": numbers, "text": f"{parents[0]}.text"}}]
            parents, numbers = [join], f"{join}.n"
        run = await self._client.create_task_graph(
            nodes=[{"intent": "echo", **node} for node in nodes], idempotency_key=key
        )
        return (await self._client.wait_for_completion(run.task_id)).outputs[parents[0]]

    async def loop(self, key: str, document: Document) -> Any:
        return await self._client.call("loop", document, idempotency_key=key)


async def start(stage: Stage, program: Path) -> Reach:
    server_id = await stage.start(program, "dev", ready_at=[f"{URL}/readyz"])
    await stage.start(sys.executable, __file__, ready_at=[f"{URL}/v1/agents/worker"])
    return Reach(server_id, await stage.enter_async_context(Orchestrator(URL)))


async def echo(document: Document, _: object) -> Document:
    return document


async def loop(document: Document, context: Context) -> Document:
    for _ in range(LOOP_STEPS):
        document = await context.step("advance", partial(advance, document))
    return document


if __name__ == "__main__":
    node = AgentNode(agent_id="worker", capabilities=[{"name": "echo"}, {"name": "loop"}], max_task_concurrency=256)
    node.skill("echo", echo)
    node.skill("loop", loop)
    uvloop.run(node.serve())
