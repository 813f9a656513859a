"""Writes what a LangGraph node returns as a step's result, and reads it back."""

import base64
import uuid
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.graph import add_messages
from langgraph.types import Command, Overwrite


class Records:
    """Uses the serializer of the graph's checkpoints, so a step can hold whatever the graph's state can."""

    def __init__(self, serializer: SerializerProtocol, channels: Mapping[str, Any]) -> None:
        self._serializer = serializer
        self._message_keys = {key for key, channel in channels.items() if _holds_messages(channel)}

    def dump(self, value: Any) -> dict[str, str]:
        form, data = self._serializer.dumps_typed(self._with_message_ids(value))
        return {"form": form, "base64": base64.b64encode(data).decode()}

    def load(self, record: Mapping[str, str]) -> Any:
        return self._serializer.loads_typed((record["form"], base64.b64decode(record["base64"])))

    def _with_message_ids(self, update: Any) -> Any:
        """The graph would give a message a new random id in each replay, and a later `RemoveMessage` would miss it."""
        if isinstance(update, list):
            return [self._with_message_ids(part) for part in update]
        if isinstance(update, Command):
            changed = self._with_message_ids(update.update)
            return Command(graph=update.graph, update=changed, resume=update.resume, goto=update.goto)
        if isinstance(update, dict):
            return {key: _with_ids(value) if key in self._message_keys else value for key, value in update.items()}
        return update


def _holds_messages(channel: Any) -> bool:
    reducer = getattr(channel, "operator", None)
    return reducer is add_messages or isinstance(channel, TranscriptChannel)


def _with_ids(value: Any) -> Any:
    if value is None or isinstance(value, Overwrite):
        return value
    if not isinstance(value, list):
        return _with_id(value)
    return [_with_id(message) for message in value]


def _with_id(message_like: Any) -> BaseMessage:
    [message] = convert_to_messages([message_like])
    if message.id is None:
        message.id = str(uuid.uuid4())
    return message
