"""A teammate as a model loop. It sleeps until a message comes, and the model decides whether it may shut down."""

import asyncio
from collections import defaultdict
from typing import Any

from model_loop import Conversation

from agent_reach import AgentNode, Reject, Request

node = AgentNode()  # `reach up` sets its id, its role and the hub's address.
in_turn = asyncio.Lock()
decisions: defaultdict[str, asyncio.Queue[dict[str, Any]]] = defaultdict(asyncio.Queue)

SYSTEM = f"""You are {node.agent_id}, a {node.role} in a team of AI agents. Report to `lead` with send_message.
When you are told of tasks, take one with claim_task, end it with finish_task, and go on until none is ready.
Submit a plan and wait for its approval before anything risky. Answer each pending request with respond_to_request:
approve a shutdown unless you have work half done."""


async def dispatch(name: str, input: Any) -> str:
    """A decision to shut down goes to the hook, so that the approval follows the drain and the clean-up."""
    is_shutdown = name == "respond_to_request" and str(input.get("req_id")).startswith("shutdown_")
    if is_shutdown and input.get("decision") in ("approve", "reject"):
        decisions[input["req_id"]].put_nowait(input)
        return "Your answer is being sent. End your turn."
    return await node.dispatch_tool(name, input)


@node.on_request("shutdown")
async def may_stop(request: Request) -> None:
    answer = await decisions[request.req_id].get()
    if answer["decision"] == "reject":
        raise Reject(answer.get("reason", "no reason was given"))


@node.on_shutdown
async def finish_the_turn() -> None:
    await in_turn.acquire()


async def work() -> None:
    conversation = Conversation(node, SYSTEM, dispatch)
    while True:
        inbox = await node.read_inbox(wait_ms=None)
        async with in_turn:
            print(await conversation.turn(inbox), flush=True)


async def main() -> None:
    await node.connect()
    # If the model's API fails, the teammate leaves too, and the error says why.
    tasks = [asyncio.create_task(work()), asyncio.create_task(node.serve())]
    ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    ended.pop().result()


asyncio.run(main())
