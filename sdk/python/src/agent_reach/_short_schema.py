"""Expands the short form that a card may have for a schema."""

from collections.abc import Mapping
from typing import Any

import jsonschema  # type: ignore[import-untyped,unused-ignore]

_ANNOTATION_KEYWORDS = ("$schema", "$id", "$comment", "title", "description", "default", "examples", "required")
_KEYWORDS = {*jsonschema.Draft202012Validator.VALIDATORS, *_ANNOTATION_KEYWORDS}


def as_json_schema(schema: Any) -> Any:
    """Expands the short form, which lists the fields of an object."""
    if not isinstance(schema, Mapping) or not schema or not _is_short_form(schema):
        return schema
    return _with_required_list({"type": "object", "properties": schema})


def _is_short_form(schema: Mapping[str, Any]) -> bool:
    has_keyword = any(key in _KEYWORDS and not isinstance(value, Mapping) for key, value in schema.items())
    properties = schema.get("properties")
    has_properties = isinstance(properties, Mapping) and all(
        isinstance(field, Mapping | bool) for field in properties.values()
    )
    return not has_keyword and not has_properties


def _with_required_list(schema: Any) -> Any:
    """Moves each field's `required: true` to the list that JSON Schema wants, at every depth."""
    if not isinstance(schema, Mapping):
        return schema
    expanded = dict(schema)
    if isinstance(expanded.get("required"), bool):
        del expanded["required"]
    if "items" in expanded:
        expanded["items"] = _with_required_list(expanded["items"])
    fields = schema.get("properties")
    if isinstance(fields, Mapping):
        expanded["properties"] = {name: _with_required_list(field) for name, field in fields.items()}
        required = [
            name for name, field in fields.items() if isinstance(field, Mapping) and field.get("required") is True
        ]
        expanded["required"] = [*expanded.get("required", ()), *required]
    return expanded
