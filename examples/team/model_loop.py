"""A conversation with a Claude model that has the team tools."""

import os
from collections.abc import Awaitable, Callable
from typing import Any

from anthropic import AsyncAnthropic

from agent_reach import Message, Orchestrator

MODEL = os.environ.get("MODEL", "claude-sonnet-4-6")
MAX_STEPS = 25


class Conversation:
    def __init__(
        self, member: Orchestrator, system: str, dispatch: Callable[[str, Any], Awaitable[str]] | None = None
    ) -> None:
        self._member, self._system, self._dispatch = member, system, dispatch or member.dispatch_tool
        self._model = AsyncAnthropic()
        self._messages: list[Any] = []

    async def turn(self, inbox: list[Message], said: str = "") -> str:
        """Shows the model what is new, lets it use tools until it is done, and returns its last words."""
        news = [f"{message.type} from {message.from_agent}: {message.content!r} {message.req_id}" for message in inbox]
        news += [await self._member.pending_requests_block(), said]
        content: Any = "\n".join(filter(None, news))
        tools: Any = await self._member.team_tools("anthropic")
        for _ in range(MAX_STEPS):
            self._messages.append({"role": "user", "content": content})
            reply = await self._model.messages.create(
                model=MODEL, max_tokens=4096, system=self._system, tools=tools, messages=self._messages
            )
            # A model may end its turn with nothing to say, and the API takes no empty message back.
            if reply.content:
                self._messages.append({"role": "assistant", "content": reply.content})
            content = [
                {"type": "tool_result", "tool_use_id": use.id, "content": await self._dispatch(use.name, use.input)}
                for use in reply.content
                if use.type == "tool_use"
            ]
            if not content:
                return "".join(block.text for block in reply.content if block.type == "text")
        self._messages.append({"role": "user", "content": content})
        return f"(stopped after {MAX_STEPS} steps)"
