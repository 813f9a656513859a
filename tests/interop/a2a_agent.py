"""An agent made with the official Python SDK of A2A 1.0, at the address given.

It has a card for each binding, under `/rpc` and `/rest`. It notes a cancel in the file `cancelled`.
"""

import asyncio
import sys
from pathlib import Path

import uvicorn
from a2a import helpers, types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette
from starlette.routing import Mount

TENANT = "acme"
SKILLS = ["greet", "mirror", "ask", "linger", "sum", "cite"]


class Executor(AgentExecutor):
    async def execute(self, context, queue):
        words = context.get_user_input()
        if context.call_context.tenant != TENANT:
            return await queue.enqueue_event(helpers.new_text_message("this is the default tenant"))
        task = TaskUpdater(queue, context.task_id, context.context_id)
        if context.current_task:
            await task.add_artifact([helpers.new_text_part(f"Sun in {words}")])
            return await task.complete()
        skill = context.message.metadata["skill"]
        if skill == "greet":
            return await queue.enqueue_event(helpers.new_text_message(f"hello, {words}"))
        await queue.enqueue_event(helpers.new_task_from_user_message(context.message))
        await task.start_work(task.new_agent_message([helpers.new_text_part("at work")]))
        if skill == "ask":
            return await task.requires_input(task.new_agent_message([helpers.new_text_part("which city?")]))
        if skill == "linger":
            await asyncio.Event().wait()
        if skill == "sum":
            for number, chunk in enumerate(["The tot", "al is 1", "250 euros."]):
                await task.add_artifact([helpers.new_text_part(chunk)], artifact_id="sum", append=number > 0)
            return await task.complete()
        if skill == "cite":
            await task.add_artifact([types.Part(text="It is so.", metadata={"source": "page 7"})])
            return await task.complete()
        await task.add_artifact(list(context.message.parts))
        return await task.complete()

    async def cancel(self, context, queue):
        Path("cancelled").write_text("yes" if context.call_context.tenant == TENANT else "by the default tenant")
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


def card(path, binding):
    interface = {"url": f"http://{sys.argv[1]}{path}", "protocol_binding": binding, "protocol_version": "1.0"}
    return types.AgentCard(
        name="Outside Helper",
        version="1",
        supported_interfaces=[interface | {"tenant": TENANT}],
        capabilities={"streaming": False},
        skills=[{"id": name, "name": name, "description": name} for name in SKILLS],
    )


cards = {"/rpc": card("/rpc", "JSONRPC"), "/rest": card("/rest", "HTTP+JSON")}
handler = DefaultRequestHandler(agent_executor=Executor(), task_store=InMemoryTaskStore(), agent_card=cards["/rpc"])
routes = create_jsonrpc_routes(handler, "/rpc")
for path, shown in cards.items():
    routes += create_agent_card_routes(shown, card_url=f"{path}/.well-known/agent-card.json")
routes.append(Mount("/rest", routes=create_rest_routes(handler)))
host, port = sys.argv[1].split(":")
uvicorn.run(Starlette(routes=routes), host=host, port=int(port))
