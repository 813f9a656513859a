"""A scripted teammate that dies halfway through its task."""

import asyncio
import os
import signal

from common import FIRST_HALF, WORKSPACE, next_order

from agent_reach import AgentNode

# The hub takes the task back once it misses these heartbeats. By default, that takes 15 seconds.
node = AgentNode(heartbeat_interval_ms=500, heartbeat_timeout_ms=4000)


async def main() -> None:
    await node.connect()
    board = await next_order(node)
    # A claim by id ignores the task's role.
    await node.claim_task("lexer.py", board=board)
    (WORKSPACE / "lexer.py").write_text(FIRST_HALF)
    await node.send_message("lead", "I am halfway through lexer.py")
    os.kill(os.getpid(), signal.SIGKILL)


asyncio.run(main())
