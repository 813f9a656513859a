"""Stands in for a chat model, so that the example needs no key."""

import re
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class FakeModel(BaseChatModel):
    """Looks up the word after "many", orders a part that has run out, and repeats what it was told."""

    @property
    def _llm_type(self) -> str:
        return "fake"

    def bind_tools(self, *_: Any, **__: Any) -> "FakeModel":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        last = messages[-1]
        if isinstance(last, ToolMessage) and (missing := re.match(r"0 (\w+)", last.text)):
            reply = AIMessage("", tool_calls=[{"id": "2", "name": "order_more", "args": {"part": missing[1]}}])
        elif isinstance(last, ToolMessage):
            reply = AIMessage(f"I checked: {last.text}.")
        elif part := re.search(r"many (\w+)", last.text):
            reply = AIMessage("", tool_calls=[{"id": "1", "name": "count_stock", "args": {"part": part[1]}}])
        else:
            reply = AIMessage("Ask me how many of a part we have.")
        return ChatResult(generations=[ChatGeneration(message=reply)])
