"""A scripted coder. It takes its work from a board, and will not shut down while a file is half written."""

import asyncio

from common import FIRST_HALF, SECOND_HALF, WORKSPACE, next_order

from agent_reach import AgentNode, Reject, Request, Task

node = AgentNode()  # `reach up` sets its id, its role and the hub's address.
half_written: list[str] = []
finished: list[Task] = []
leaving = asyncio.Event()


@node.on_request("shutdown")
async def may_stop(request: Request) -> None:
    if half_written:
        raise Reject("files half written", files=half_written.copy())


@node.on_shutdown
async def hand_over() -> None:
    """Puts a review of its files on the board, if a coder is left to do it."""
    leaving.set()
    others = [other for other in await node.list_teammates() if other.agent_id != node.agent_id]
    if finished and any(other.role == node.role and other.status == "idle" for other in others):
        review = {"id": "review", "role": node.role, "depends_on": [task.id for task in finished]}
        await node.add_tasks([review], board=finished[0].run_id)


async def write(task: Task) -> str:
    path = WORKSPACE / task.id
    if path.exists() and path.read_text() == FIRST_HALF:
        # An earlier holder has died, and the hub undoes nothing.
        report = f"I found {task.id} half written, and have finished it"
    else:
        half_written.append(task.id)
        path.write_text(FIRST_HALF)
        await node.send_message("lead", f"I am halfway through {task.id}")
        await next_order(node)
        half_written.remove(task.id)
        report = f"I have finished {task.id}"
    path.write_text(FIRST_HALF + SECOND_HALF)
    finished.append(task)
    return report


def review(task: Task) -> str:
    for name in task.parent_results:
        compile((WORKSPACE / name).read_text(), name, "exec")
    return f"I have reviewed {', '.join(task.parent_results)}, and it compiles"


async def work() -> None:
    board = await next_order(node)
    while task := await node.claim_task(wait_ms=None, board=board):
        if leaving.is_set():
            # The claim ends with this process, and another coder then gets the task.
            return
        report = review(task) if task.id == "review" else await write(task)
        await node.finish_task(task.id, result=report, board=board)
        await node.send_message("lead", report)


async def main() -> None:
    await node.connect()
    working = asyncio.create_task(work())
    await node.serve()
    working.cancel()


asyncio.run(main())
