"""A scripted teammate that changes nothing until the lead has approved its plan."""

import asyncio

from common import WORKSPACE, next_order

from agent_reach import AgentNode, Request

node = AgentNode()  # `reach up` sets its id, its role and the hub's address.


async def propose(files: list[str], revises: str | None = None) -> Request:
    risk = "high" if len(files) > 1 else "low"
    plan = {"summary": "Move to the new login API", "files": files, "risk": risk, "change_count": len(files)}
    request = await node.submit_plan(plan, revises=revises)
    return await node.wait_for_response(request.req_id)


async def migrate(files: list[str]) -> list[str]:
    """Changes as many of the files as the lead allows, and returns those."""
    answer = await propose(files)
    if answer.status == "rejected":
        files = [name for name in files if name in answer.response_payload.get("suggestion", "")]
        answer = await propose(files, revises=answer.req_id)
    if answer.status != "approved":
        return []
    for name in files:
        (WORKSPACE / name).write_text("LOGIN_API = 2\n")
    return files


async def work() -> None:
    board = await next_order(node)
    while task := await node.claim_task(wait_ms=None, board=board):
        files = await migrate(task.description.split())
        report = f"I have migrated {', '.join(files) or 'nothing'}"
        await node.finish_task(task.id, "done" if files else "failed", report, board=board)
        await node.send_message("lead", report)


async def main() -> None:
    await node.connect()
    working = asyncio.create_task(work())
    await node.serve()
    working.cancel()


asyncio.run(main())
