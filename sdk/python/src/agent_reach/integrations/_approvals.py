"""Asks a member whether a tool may run, in the same words for every framework."""

from typing import Any

from ..context import Context
from ..models import Request


class Approver:
    """Makes the requests that stand for a framework's own approvals."""

    def __init__(self, ctx: Context, member: str, expires_in_ms: int | None) -> None:
        self._ctx = ctx
        self._member = member
        self._expires_in_ms = expires_in_ms

    async def ask(self, request_type: str, payload: Any) -> Request:
        return await self._ctx.ask(request_type, self._member, payload, expires_in_ms=self._expires_in_ms)

    async def ask_about_tool(self, tool: str, arguments: Any, request_type: str = "tool") -> Request:
        return await self.ask(request_type, {"tool": tool, "arguments": arguments})


def refusal_text(request: Request) -> str:
    """What the model is told of a request that was not approved."""
    text = f"The request to {request.to_agent} for this tool call ended as {request.status}."
    if request.reason:
        return f"{text} Reason: {request.reason}"
    return text
