"""Builds the hub's messages from what a user wrote, and explains each value that does not fit.

A *place* is the path to a value, such as `agent.id` or `skills[2].name`. A *fault* is what is wrong at one place.
"""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from .. import _json
from ..errors import InvalidArgumentError
from .fields import FieldInfo, FieldKind, M, fields_of


def read_message(message_class: type[M], subject: str, /, **fields: Any) -> M:
    """Returns the message with these fields, or raises an `InvalidArgumentError` that names `subject`."""
    reader = MessageReader()
    message = reader.read(message_class, fields)
    reader.raise_if_faulty(subject)
    return message


def as_list(items: object, name: str) -> list[Any]:
    """Refuses a lone mapping or string, which `list` would split into its keys or characters."""
    if isinstance(items, Mapping | str) or not isinstance(items, Iterable):
        raise InvalidArgumentError(f"`{name}` must be a list, not {items!r:.40}")
    return list(items)


def child_place(place: str, key: object) -> str:
    name = key if isinstance(key, str) and key.isprintable() else repr(key)
    return f"{place}.{name}" if place else name


def did_you_mean(name: str, known_names: Iterable[str]) -> str:
    """Returns the end of an error message about an unknown name."""
    known_names = list(known_names)
    nearest = difflib.get_close_matches(name, known_names, n=1, cutoff=0.5)
    if nearest:
        return f"; did you mean `{nearest[0]}`?"
    return f"; the known ones are {', '.join(known_names)}"


class MessageReader:
    """Reads on after a fault, so that one error can list them all."""

    def __init__(self) -> None:
        self._faults: list[tuple[str, str]] = []
        self.line_by_place: dict[str, int] = {}
        """If the values come from a file, its parser fills this in."""

    def add_fault(self, place: str, message: str) -> None:
        self._faults.append((place, message))

    def raise_if_faulty(self, subject: str) -> None:
        """Raises an `InvalidArgumentError` if there is any fault. `subject` names what was read."""
        if not self._faults:
            return
        details = []
        descriptions = []
        for place, message in self._faults:
            line = self.line_by_place.get(place)
            details.append({"place": place, "line": line, "message": message})
            line_note = "" if line is None else f" (line {line})"
            descriptions.append(f"{place or 'the top level'}{line_note}: {message}")
        heading = "a fault: " if len(descriptions) == 1 else f"{len(descriptions)} faults:\n  "
        raise InvalidArgumentError(f"{subject} has {heading}" + "\n  ".join(descriptions), {"faults": details})

    def read(self, message_class: type[M], value: Any) -> M:
        """Returns a message with the fields that fit. A field whose value is `None` is left out."""
        return message_class(**self._read_object(message_class.DESCRIPTOR, value, ""))

    def _read_object(self, descriptor: Any, mapping: Any, place: str) -> dict[str, Any]:
        if not isinstance(mapping, Mapping):
            self._refuse(place, "a mapping", mapping)
            return {}
        fields = fields_of(descriptor)
        values: dict[str, Any] = {}
        for key, value in mapping.items():
            field_place = child_place(place, key)
            field = fields.get(key)
            if field is None:
                self.add_fault(field_place, "unknown key" + did_you_mean(str(key), fields))
            elif value is None:
                continue
            elif field.is_repeated:
                values[key] = self._read_list(field, value, field_place)
            else:
                values[key] = self._read_value(field, value, field_place)
        return values

    def _read_list(self, field: FieldInfo, items: Any, place: str) -> list[Any]:
        if not isinstance(items, list | tuple):
            self._refuse(place, "a list", items)
            return []
        values = []
        for index, item in enumerate(items):
            value = self._read_value(field, item, f"{place}[{index}]")
            if value is not None:
                values.append(value)
        return values

    def _read_map(self, field: FieldInfo, mapping: Any, place: str) -> dict[str, Any]:
        if not isinstance(mapping, Mapping):
            self._refuse(place, "a mapping", mapping)
            return {}
        value_field = fields_of(field.message_descriptor)["value"]
        values = {}
        for key, item in mapping.items():
            if not isinstance(key, str):
                self.add_fault(place, f"must have strings as its keys, not {key!r:.40}")
                continue
            value = self._read_value(value_field, item, child_place(place, key))
            if value is not None:
                values[_json.utf8(key).decode()] = value
        return values

    def _read_value(self, field: FieldInfo, value: Any, place: str) -> Any:
        """Returns the value in the form that a message's constructor takes, or `None` if it does not fit."""
        match field.kind:
            case FieldKind.STRING:
                if isinstance(value, str):
                    return _json.utf8(value)
                expected = "a string"
            case FieldKind.MESSAGE:
                return self._read_object(field.message_descriptor, value, place)
            case FieldKind.MAP:
                return self._read_map(field, value, place)
            case FieldKind.INT32 | FieldKind.INT64:
                bits = 32 if field.kind is FieldKind.INT32 else 64
                if _is_whole_number(value, bits):
                    return int(value)
                expected = f"a whole number of at most {bits} bits"
            case FieldKind.JSON:
                return _json.to_field(value, place)
            case FieldKind.BOOLEAN:
                if isinstance(value, bool):
                    return value
                expected = "true or false"
            case FieldKind.DOUBLE:
                if _is_finite_number(value):
                    return value
                expected = "a finite number"
            case FieldKind.ENUM:
                number = field.enum_number(value) if isinstance(value, str) else 0
                if number:
                    return number
                expected = "one of " + ", ".join(field.enum_names.values())
            case _:
                raise NotImplementedError(f"no message that a user writes has a field of kind {field.kind.name}")
        self._refuse(place, expected, value)
        return None

    def _refuse(self, place: str, expected: str, value: Any) -> None:
        self.add_fault(place, f"must be {expected}, not {value!r:.40}")


def _is_finite_number(value: Any) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    # `math.isfinite` would raise for an integer that is too large for a float.
    return abs(value) < 1e308


def _is_whole_number(value: Any, bits: int) -> bool:
    return bool(_is_finite_number(value) and value == int(value) and abs(value) < 2 ** (bits - 1))
