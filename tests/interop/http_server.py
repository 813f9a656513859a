"""An MCP server made with the official SDK, over HTTP at the address given."""

import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("sums")


@server.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(add, name="plus")
    await context.notify_tools_changed()
    return "grown"


host, port = sys.argv[1].split(":")
uvicorn.run(server.streamable_http_app(), host=host, port=int(port))
