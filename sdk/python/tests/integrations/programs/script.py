"""What the model says and the tools do, whatever the framework. All of it is printed, as lines of JSON.

A conversation has a name, which is the user's message. Its work waits at gates, which are files of the current folder.
"""

import asyncio
import json
import uuid
from pathlib import Path

from agent_reach import AgentNode, Context


def log(conversation, event, **fields):
    # With the line's end in the same write, neither another thread nor a kill can come between the two.
    print(json.dumps({"conversation": conversation, "event": event, **fields}) + "\n", end="", flush=True)


async def pass_gate(conversation, gate):
    if not Path(gate).exists():
        log(conversation, "at gate", gate=gate)
    while not Path(gate).exists():
        await asyncio.sleep(0.02)


async def say(conversation, turn, results):
    """Returns text, or calls as `(id, tool, arguments)`. `results` is what the tools have told the model so far."""
    await pass_gate(conversation, f"turn-{turn}")
    nonce = uuid.uuid4().hex
    log(conversation, "model", turn=turn, nonce=nonce, results=results)
    about = {"conversation": conversation, "nonce": nonce}
    turns = [
        [("look_up", about | {"order": order}) for order in ["quick", "slow", "unknown"]],
        [("refund", about)],
        [("notify", about)],
    ]
    if turn == len(turns):
        return f"All done: {nonce}"
    return [(f"call_{uuid.uuid4().hex}", tool, arguments) for tool, arguments in turns[turn]]


async def look_up(conversation, order):
    """Raises `LookupError` for the unknown order."""
    if order == "slow":
        await pass_gate(conversation, "slow-tool")
    found = f"{order} {uuid.uuid4().hex}"
    log(conversation, "tool", order=order, result=found)
    if order == "unknown":
        raise LookupError(found)
    return found


def refund(conversation, nonce):
    receipt = f"receipt {uuid.uuid4().hex}"
    log(conversation, "refund", nonce=nonce, result=receipt)
    return receipt


def serve(run):
    """`run(node, ctx, conversation)` gives the agent's answer. It streams for the conversation `streamed`."""
    node = AgentNode(agent_id="support")

    @node.skill(suspend_after_ms=200)
    async def support(conversation: str, ctx: Context) -> str:
        try:
            answer = await run(node, ctx, conversation)
        except BaseException as error:
            log(conversation, "left", is_error=isinstance(error, Exception))
            raise
        await pass_gate(conversation, "end")
        return answer

    node.run()
