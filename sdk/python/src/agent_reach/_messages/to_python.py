"""Turns the hub's messages into Python values."""

import json
from datetime import datetime, timedelta
from typing import Any, TypeVar

import msgspec
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from .. import _proto as pb
from .fields import UNIX_EPOCH, FieldInfo, FieldKind, fields_of

T = TypeVar("T")


def json_value(field: pb.Json) -> Any:
    """The user's value that a `Json` field holds, or `None` if the field is absent."""
    return json.loads(field.text or "null")


def time_value(field: Timestamp) -> datetime:
    return UNIX_EPOCH + timedelta(seconds=field.seconds, microseconds=field.nanos // 1000)


def to_model(model_class: type[T], message: Message) -> T:
    """Makes one of the classes of `models` from a message."""
    return msgspec.convert(to_dict(message), model_class)


def to_dict(message: Message) -> dict[str, Any]:
    """The fields that are set. An enum value that only a later hub knows is left out."""
    fields = fields_of(message.DESCRIPTOR)
    values = {}
    for descriptor, value in message.ListFields():
        field = fields[descriptor.name]
        if field.is_repeated:
            converted = [field_to_python(field, item) for item in value]
        else:
            converted = field_to_python(field, value)
        if converted is not None:
            values[descriptor.name] = converted
    return values


def field_to_python(field: FieldInfo, value: Any) -> Any:
    """Converts a field's value, or one item of a repeated field."""
    if field.is_plain:
        return value
    match field.kind:
        case FieldKind.JSON:
            return json_value(value)
        case FieldKind.ENUM:
            return field.enum_names.get(value)
        case FieldKind.TIMESTAMP:
            return time_value(value)
        case FieldKind.MAP:
            return dict(value)
        case _:
            return to_dict(value)
