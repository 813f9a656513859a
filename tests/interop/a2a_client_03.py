"""What `a2a_client.py` is, with the official Python SDK of A2A 0.3."""

import asyncio
import json
import sys

import httpx
from a2a import types
from a2a.client import ClientConfig, ClientFactory, create_text_message_object


def words(holder):
    return "".join(part.root.text for part in holder.parts if part.root.kind == "text")


async def say(client, text, task_id=None):
    """The task as the SDK has put it together, and whether that took a stream."""
    message = create_text_message_object(content=text)
    message.task_id = task_id
    *_, (task, update) = [event async for event in client.send_message(message)]
    return task, update is not None


async def converse(url, token, streaming):
    async with httpx.AsyncClient(headers={"authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http:
        client = await ClientFactory.connect(url, ClientConfig(streaming=streaming, httpx_client=http))
        asked, _ = await say(client, "forecast")
        answered, streamed = await say(client, "Oslo", asked.id)
        task = await client.get_task(types.TaskQueryParams(id=asked.id))
    [result] = [artifact for artifact in task.artifacts if artifact.artifact_id == "result"]
    return {
        "states": [asked.status.state, answered.status.state],
        "question": words(asked.status.message),
        "chunks": "".join(map(words, answered.artifacts)) if streamed else "",
        "result": result.parts[0].root.data["value"],
        "history": [words(message) for message in task.history],
    }


for streaming in [False, True]:
    print(json.dumps(asyncio.run(converse(*sys.argv[1:], streaming))))
