"""A scripted teammate that changes nothing until the lead has approved its plan."""

import asyncio
from pathlib import Path

from agent_reach import AgentNode, Request

WORKSPACE = Path("workspace")

node = AgentNode()  # `reach up` sets its id, its role and the hub's address.


async def propose(files: list[str], revises: str | None = None) -> Request:
    risk = "high" if len(files) > 1 else "low"
    plan = {"summary": "Move to the new login API", "files": files, "risk": risk, "change_count": len(files)}
    request = await node.submit_plan(plan, revises=revises)
    return await node.wait_for_response(request.req_id)


async def work() -> None:
    prompt, *_ = await node.read_inbox(wait_ms=None)
    files = prompt.content.split()[1:]
    answer = await propose(files)
    if answer.status == "rejected":
        files = [name for name in files if name in answer.response_payload.get("suggestion", "")]
        answer = await propose(files, revises=answer.req_id)
    if answer.status == "approved":
        WORKSPACE.mkdir(exist_ok=True)
        for name in files:
            (WORKSPACE / name).write_text("LOGIN_API = 2\n")
        await node.send_message("lead", f"I have migrated {', '.join(files)}")


async def main() -> None:
    await node.connect()
    working = asyncio.create_task(work())
    await node.serve()
    working.cancel()


asyncio.run(main())
