"""A scripted coder. It will not shut down while files are half written, and hands its work to another coder."""

import asyncio
from pathlib import Path

from agent_reach import AgentNode, Reject, Request

WORKSPACE = Path("workspace")

node = AgentNode()  # `reach up` sets its id, its role and the hub's address.
half_written: list[str] = []
finished: list[str] = []


@node.on_request("shutdown")
async def may_stop(request: Request) -> None:
    if half_written:
        raise Reject("files half written", files=half_written.copy())


@node.on_shutdown
async def hand_over() -> None:
    if not finished:
        return
    for other in await node.list_teammates():
        if other.role == node.role and other.status == "idle":
            await node.send_message(other.agent_id, f"Review {' '.join(finished)}")
            return


def obey(order: str, sender: str) -> str:
    match order.split():
        case ["Draft", *names]:
            WORKSPACE.mkdir(exist_ok=True)
            for name in names:
                (WORKSPACE / name).write_text("def main():\n")
            half_written.extend(names)
            return f"I am halfway through {', '.join(names)}"
        case ["Finish"]:
            while half_written:
                finished.append(half_written.pop(0))
                with (WORKSPACE / finished[-1]).open("a") as file:
                    file.write("    return 0\n")
            return f"I have finished {', '.join(finished)}"
        case ["Review", *names]:
            for name in names:
                compile((WORKSPACE / name).read_text(), name, "exec")
            return f"I have taken over {', '.join(names)} from {sender}, and they compile"
    return "I am standing by"


async def work() -> None:
    while True:
        for message in await node.read_inbox(wait_ms=None):
            if message.type == "message":
                await node.send_message("lead", obey(message.content, message.from_agent))


async def main() -> None:
    await node.connect()
    working = asyncio.create_task(work())
    await node.serve()
    working.cancel()


asyncio.run(main())
