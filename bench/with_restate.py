"""Restate's side: a service for the step and the loop, and a workflow for the graph. Granian serves `app`."""

import os
import sys
from pathlib import Path
from typing import Any

import restate
from stage import Stage
from work import LOOP_STEPS, Document, advance

INGRESS, ADMIN, WORKER = (f"http://127.0.0.1:{port}" for port in [8080, 9070, 9080])

steps, graphs = restate.Service("steps"), restate.Workflow("graphs")


@steps.handler()
async def echo(_: restate.Context, document: Document) -> Document:
    return document


@steps.handler()
async def loop(context: restate.Context, document: Document) -> Document:
    for _ in range(LOOP_STEPS):
        document = await context.run_typed("advance", advance, document=document)
    return document


@graphs.main()
async def run(context: restate.WorkflowContext, order: Document) -> Document:
    text = (await context.service_call(echo, order["document"]))["text"]
    started = [context.service_call(echo, {"n": n, "text": text}) for n in range(order["width"])]
    sides = [await side for side in started]
    joined = {"n": [side["n"] for side in sides], "text": sides[0]["text"]}
    for _ in range(order["joins"]):
        joined = await context.service_call(echo, joined)
    return joined


app = restate.app([steps, graphs], protocol="bidi")


class Restate:
    def __init__(self, server_id: int, stage: Stage) -> None:
        self.server_id, self._http = server_id, stage.http

    async def call(self, key: str, document: Document) -> Any:
        return await self.post(f"{INGRESS}/steps/echo", document, {"idempotency-key": key})

    async def graph(self, key: str, document: Document, width: int, joins: int) -> Any:
        return await self.post(f"{INGRESS}/graphs/{key}/run", {"document": document, "width": width, "joins": joins})

    async def loop(self, key: str, document: Document) -> Any:
        return await self.post(f"{INGRESS}/steps/loop", document, {"idempotency-key": key})

    async def post(self, url: str, body: Document, headers: dict[str, str] | None = None) -> Any:
        async with self._http.post(url, json=body, headers=headers, raise_for_status=True) as answer:
            return await answer.json()


async def start(stage: Stage, program: Path) -> Restate:
    # Its default of 24 partitions is slower on a small machine. What makes it durable keeps its defaults.
    partitions = (len(os.sched_getaffinity(0)) + 1) // 2
    settings = stage.folder / "restate.toml"
    settings.write_text(
        f'default-num-partitions = {partitions}\nlog-filter = "error"\ndisable-telemetry = true\n'
        'listen-mode = "tcp"\nbind-ip = "127.0.0.1"\nadvertised-host = "127.0.0.1"\n'
    )
    health = [f"{ADMIN}/health", f"{INGRESS}/restate/health"]
    server = Restate(await stage.start(program, "--no-logo", "--config-file", settings, ready_at=health), stage)
    flags = ["--interface", "asginl", "--loop", "uvloop", "--no-ws", "--port", "9080", "--log-level", "error"]
    await stage.start(sys.executable, "-m", "granian", *flags, "with_restate:app", ready_at=[f"{WORKER}/health"])
    await server.post(f"{ADMIN}/deployments", {"uri": WORKER})
    return server
