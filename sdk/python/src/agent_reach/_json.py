"""Writes users' values as JSON text. Integers of any size, `1.0` and the order of keys are all kept."""

import dataclasses
import datetime
import decimal
import enum
import json
import uuid
from collections.abc import Mapping
from typing import Any

import msgspec

from . import _proto as pb
from .errors import InvalidArgumentError

_TYPES_THAT_MSGSPEC_CONVERTS = (msgspec.Struct, enum.Enum, datetime.date, datetime.time, uuid.UUID, decimal.Decimal)


def is_record(value: Any) -> bool:
    """Whether a value is a mapping, a dataclass or a model."""
    if isinstance(value, Mapping | msgspec.Struct):
        return True
    return dataclasses.is_dataclass(type(value)) or _is_pydantic_model(value)


def to_builtins(value: Any) -> Any:
    """Converts a value that is of none of JSON's own types to dicts, lists and scalars."""
    if _is_pydantic_model(value):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, _TYPES_THAT_MSGSPEC_CONVERTS) or dataclasses.is_dataclass(type(value)):
        return msgspec.to_builtins(value, enc_hook=to_builtins)
    # msgspec takes no subclass of a scalar, such as the text of a LangChain message.
    if isinstance(value, str | int | float):
        return json.loads(json.dumps(value))
    raise TypeError(f"JSON has no form for a value of type {type(value).__name__}")


def _is_pydantic_model(value: Any) -> bool:
    # Pydantic is optional, so its classes are not imported.
    return hasattr(type(value), "model_dump")


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=to_builtins)


def utf8(text: str) -> bytes:
    """Encodes text. Half of a surrogate pair, which UTF-8 cannot hold, becomes the escape that JSON has for it."""
    return text.encode("utf-8", "backslashreplace")


def encode(value: Any) -> bytes:
    """Returns a value's JSON, or raises whatever its conversion raises."""
    return utf8(_ENCODER.encode(value))


def dump(value: Any, subject: str) -> bytes:
    """Returns a value's JSON, or raises an `InvalidArgumentError` that calls the value `subject`."""
    try:
        return encode(value)
    except Exception as error:  # A model's own serializer may raise anything.
        raise InvalidArgumentError(f"{subject} cannot be written as JSON: {error}") from error


def parse(text: bytes | str) -> Any:
    """Gives what `json.loads` gives, several times as fast."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        # msgspec refuses half of a surrogate pair, and a number that is too large for a float.
        return json.loads(text)


def to_field(value: Any, subject: str) -> pb.Json | None:
    """Like `dump`, for a `Json` field of a message. `None` leaves the field out."""
    if value is None:
        return None
    return pb.Json(text=dump(value, subject))
