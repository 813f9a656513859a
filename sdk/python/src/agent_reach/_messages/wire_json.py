"""Writes and parses the JSON that stands for the hub's messages over HTTP and WebSocket.

A user's value in a `Json` field is copied as text in both directions, so that its digits and key order never change.
That is why this cannot be one call of `json.dumps` or `json.loads`.
"""

import json
import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from google.protobuf.message import Message

from .fields import UNIX_EPOCH, FieldInfo, FieldKind, M, fields_of
from .to_python import field_to_python

_SEPARATORS = re.compile(r"[\s,:]*")
# An object's next key, with the separators on both sides. One match is much quicker than three, in a long journal.
_KEY = re.compile(r'[\s,]*"([^"\\]*(?:\\.[^"\\]*)*)"\s*:\s*')
_DECODER = json.JSONDecoder()
# This one only finds where a value ends, and leaves numbers as text. Python refuses an integer with too many digits,
# and that must fail only the call that has it, not the whole frame.
_SKIPPING_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def write_message(message: Message) -> str:
    return join_fields(field_texts(message))


def field_texts(message: Message) -> dict[str, str]:
    """The JSON of each field that is set, by name."""
    fields = fields_of(message.DESCRIPTOR)
    texts = {}
    for descriptor, value in message.ListFields():
        field = fields[descriptor.name]
        if field.is_repeated:
            items = [_write_value(field, item) for item in value]
            texts[descriptor.name] = "[" + ",".join(items) + "]"
        else:
            texts[descriptor.name] = _write_value(field, value)
    return texts


def join_fields(texts: Mapping[str, str]) -> str:
    """Makes a JSON object from the JSON of its fields."""
    members = [f'"{name}":{text}' for name, text in texts.items()]
    return "{" + ",".join(members) + "}"


def _write_value(field: FieldInfo, value: Any) -> str:
    if field.is_plain:
        return json.dumps(value)
    if field.kind is FieldKind.JSON:
        return str(value.text)
    if field.kind is FieldKind.MESSAGE:
        return write_message(value)
    return json.dumps(field_to_python(field, value))


def parse_message(message_class: type[M], text: str) -> M:
    """Parses JSON that a hub wrote, and skips keys that only a later hub knows. Raises `ValueError` for other text."""
    try:
        values, _ = _parse_object(message_class.DESCRIPTOR, text, text.index("{"))
        return message_class(**values)
    except (IndexError, TypeError) as error:
        raise ValueError(str(error)) from error


# Each `_parse` function takes the position where a value starts. It returns the value, in the form that a message's
# constructor takes, and the position just after it.


def _parse_object(descriptor: Any, text: str, start: int) -> tuple[dict[str, Any], int]:
    fields = fields_of(descriptor)
    values: dict[str, Any] = {}
    position = start + 1
    while (key := _KEY.match(text, position)) is not None:
        name = key[1]
        position = key.end()
        field = fields.get(name)
        if field is None:
            position = _skip_value(text, position)
        # `null` means that a field is not set, except in a `Json` field, where it is the user's value.
        elif text.startswith("null", position) and field.kind is not FieldKind.JSON:
            position += len("null")
        elif field.is_repeated:
            values[name], position = _parse_list(field, text, position)
        else:
            values[name], position = _parse_value(field, text, position)
    position = _skip_separators(text, position)
    if text[position] != "}":
        raise ValueError(f"an object does not end at character {position}")
    return values, position + 1


def _parse_list(field: FieldInfo, text: str, start: int) -> tuple[list[Any], int]:
    items = []
    position = _skip_separators(text, start + 1)
    while text[position] != "]":
        item, position = _parse_value(field, text, position)
        items.append(item)
        position = _skip_separators(text, position)
    return items, position + 1


def _parse_value(field: FieldInfo, text: str, start: int) -> tuple[Any, int]:
    if field.is_plain:
        return _DECODER.raw_decode(text, start)
    if field.kind is FieldKind.MESSAGE:
        return _parse_object(field.message_descriptor, text, start)
    if field.kind is FieldKind.JSON:
        end = _skip_value(text, start)
        return {"text": text[start:end]}, end
    value, end = _DECODER.raw_decode(text, start)
    if field.kind is FieldKind.ENUM:
        return field.enum_number(value), end
    if field.kind is FieldKind.TIMESTAMP:
        return _timestamp_fields(value), end
    return value, end


def _timestamp_fields(iso_time: str) -> dict[str, int]:
    # Before Python 3.11, `fromisoformat` does not accept a `Z`.
    since_epoch = datetime.fromisoformat(iso_time.replace("Z", "+00:00")) - UNIX_EPOCH
    return {"seconds": since_epoch // timedelta(seconds=1), "nanos": since_epoch.microseconds * 1000}


def _skip_value(text: str, start: int) -> int:
    _, end = _SKIPPING_DECODER.raw_decode(text, start)
    return end


def _skip_separators(text: str, start: int) -> int:
    separators = _SEPARATORS.match(text, start)
    assert separators is not None, "the pattern also matches no characters"
    return separators.end()
