"""What `a2a_agent.py` is, with the official Python SDK of A2A 0.3."""

import asyncio
import sys
from pathlib import Path

import uvicorn
from a2a import types, utils
from a2a.server.agent_execution import AgentExecutor
from a2a.server.apps import A2ARESTFastAPIApplication, A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette
from starlette.routing import Mount

SKILLS = ["greet", "mirror", "ask", "linger", "sum", "cite"]


def text(words, **fields):
    return [types.Part(types.TextPart(text=words, **fields))]


class Executor(AgentExecutor):
    async def execute(self, context, queue):
        words = context.get_user_input()
        task = TaskUpdater(queue, context.task_id, context.context_id)
        if context.current_task:
            await task.add_artifact(text(f"Sun in {words}"))
            return await task.complete()
        skill = context.message.metadata["skill"]
        if skill == "greet":
            return await queue.enqueue_event(utils.new_agent_text_message(f"hello, {words}"))
        await queue.enqueue_event(utils.new_task(context.message))
        await task.start_work(task.new_agent_message(text("at work")))
        if skill == "ask":
            return await task.requires_input(task.new_agent_message(text("which city?")), final=True)
        if skill == "linger":
            await asyncio.Event().wait()
        if skill == "sum":
            for number, chunk in enumerate(["The tot", "al is 1", "250 euros."]):
                await task.add_artifact(text(chunk), artifact_id="sum", append=number > 0)
        elif skill == "cite":
            await task.add_artifact(text("It is so.", metadata={"source": "page 7"}))
        else:
            await task.add_artifact(context.message.parts)
        return await task.complete()

    async def cancel(self, context, queue):
        Path("cancelled").write_text("yes")
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


def card(path, binding):
    return types.AgentCard(
        name="Outside Helper",
        description="Helps.",
        version="1",
        url=f"http://{sys.argv[1]}{path}/",
        preferred_transport=binding,
        capabilities={},
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[{"id": name, "name": name, "description": name, "tags": []} for name in SKILLS],
    )


handler = DefaultRequestHandler(Executor(), InMemoryTaskStore())
routes = [
    Mount("/rpc", A2AStarletteApplication(card("/rpc", "JSONRPC"), handler).build()),
    Mount("/rest", A2ARESTFastAPIApplication(card("/rest", "HTTP+JSON"), handler).build()),
]
host, port = sys.argv[1].split(":")
uvicorn.run(Starlette(routes=routes), host=host, port=int(port))
