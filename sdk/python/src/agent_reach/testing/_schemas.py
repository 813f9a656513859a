"""Checks values against a skill's schemas, as the hub would."""

from typing import Any

import jsonschema  # type: ignore[import-untyped,unused-ignore]
import referencing


def fault_in(value: Any, schema: Any) -> str | None:
    """Says how a value fails to fit a JSON Schema, if it does. Everything fits `None`."""
    if schema is None:
        return None
    validator_class = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    # With an empty registry, a `$ref` that points outside the schema is an error, and is never fetched.
    validator = validator_class(schema, registry=referencing.Registry())
    error = jsonschema.exceptions.best_match(validator.iter_errors(value))
    return None if error is None else f"{error.json_path}: {error.message}"
