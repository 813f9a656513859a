"""A client made with the official Python SDK of A2A 1.0. It takes the hub's address and a token.

It asks for a forecast and answers the question, first with no stream and then with one. It prints what it saw of each.
"""

import asyncio
import json
import sys

import httpx
from a2a import helpers, types
from a2a.client import ClientConfig, create_client


def words(holder):
    return "".join(part.text for part in holder.parts)


def last_status(events):
    return (events[-1].task if events[-1].HasField("task") else events[-1].status_update).status


def state(events):
    return types.TaskState.Name(last_status(events).state).removeprefix("TASK_STATE_").replace("_", "-").lower()


async def say(client, text, task_id=None):
    message = helpers.new_text_message(text, task_id=task_id, role=types.Role.ROLE_USER)
    return [event async for event in client.send_message(types.SendMessageRequest(message=message))]


async def converse(url, token, streaming):
    async with httpx.AsyncClient(headers={"authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http:
        client = await create_client(url, ClientConfig(streaming=streaming, httpx_client=http))
        asked = await say(client, "forecast")
        answered = await say(client, "Oslo", asked[0].task.id)
        task = await client.get_task(types.GetTaskRequest(id=asked[0].task.id))
    [result] = [artifact for artifact in task.artifacts if artifact.artifact_id == "result"]
    return {
        "states": [state(asked), state(answered)],
        "question": words(last_status(asked).message),
        "chunks": "".join(words(event.artifact_update.artifact) for event in answered),
        "result": list(result.parts[0].data.list_value),
        "history": [words(message) for message in task.history],
    }


for streaming in [False, True]:
    print(json.dumps(asyncio.run(converse(*sys.argv[1:], streaming))))
