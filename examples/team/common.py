"""What the scripted teammates share."""

from pathlib import Path

from agent_reach import AgentNode

WORKSPACE = Path("workspace")
FIRST_HALF = "def main():\n"
SECOND_HALF = "    return 0\n"


async def next_order(node: AgentNode) -> str:
    """Waits for a plain message. A teammate's first one is the name of the board."""
    while True:
        for message in await node.read_inbox(wait_ms=None):
            if message.type == "message":
                return str(message.content)
