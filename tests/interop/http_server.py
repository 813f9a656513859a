"""An MCP server made with the official SDK, at the address given. It has streamable HTTP at /mcp, and SSE at /sse."""

import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import AcceptedElicitation, Context, Elicit, ElicitationResult, MCPServer, Resolve
from pydantic import BaseModel, Field

server = MCPServer("sums")


class Tip(BaseModel):
    euros: int = Field(ge=0)


@server.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(add, name="plus")
    await context.notify_tools_changed()
    return "grown"


def ask_for_tip(bill: int) -> Elicit[Tip]:
    return Elicit(f"What tip on {bill}?", Tip)


@server.tool()
def pay(bill: int, tip: Annotated[ElicitationResult[Tip], Resolve(ask_for_tip)]) -> dict[str, int | str]:
    """Asks its user, in the way of the version that is spoken."""
    paid = bill + tip.data.euros if isinstance(tip, AcceptedElicitation) else bill
    return {"action": tip.action, "paid": paid}


app = server.streamable_http_app()
app.routes.extend(server.sse_app().routes)
host, port = sys.argv[1].split(":")
uvicorn.run(app, host=host, port=int(port))
