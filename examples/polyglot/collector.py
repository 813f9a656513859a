"""The daily report's collector, on the Python SDK."""

import asyncio
import runpy
from pathlib import Path
from typing import Any

from agent_reach import AgentNode, PermanentError

# The daily report's own search of its feed.
find_items = runpy.run_path(str(Path(__file__).resolve().parents[1] / "daily-report" / "collect.py"))["find_items"]

node = AgentNode(agent_id="collector", role="collector")


@node.skill
def collect_news(topic: str, max_items: int = 10) -> dict[str, Any]:
    """Collects recent news on a topic."""
    try:
        return {"topic": topic, "items": find_items(topic, max_items)}
    except LookupError as error:
        raise PermanentError(str(error)) from error


asyncio.run(node.serve())
