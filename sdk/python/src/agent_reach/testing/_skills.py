"""The handler under test, or a function that stands in for a skill."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from .. import _json
from .._short_schema import as_json_schema
from .._skill_defaults import with_schema_defaults
from .._typed_skill import TypedSkill, remembered_options
from ..errors import InvalidArgumentError, InvalidPayloadError, InvalidResultError, PermanentError
from ..skills import Handler
from ._schemas import fault_in

_CONTEXT_NAMES = ("context", "ctx")


class LocalSkill:
    """A function is read as `@node.skill` reads it. One with no hints may also be a `handler(payload, context)`."""

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        if not callable(function):
            raise InvalidArgumentError(
                f"the handler of `{name or 'the test'}` must be a function, not {function!r:.40}"
            )
        declared_options = remembered_options(function)
        options = declared_options or {}
        self.name: str = name or options.get("name") or getattr(function, "__name__", "handler")
        self._function = function
        self._options = {**options, "name": self.name}
        self._is_declared = declared_options is not None

    def prepare(self, payload: Any) -> "PreparedCall":
        """Raises `InvalidPayloadError` where the hub would refuse the call."""
        payload = json.loads(_json.dump({} if payload is None else payload, "the payload"))
        handler = self._untyped_handler(payload)
        declaration = self._options
        if handler is None:
            typed_skill = TypedSkill(self._function, self._options)
            handler = typed_skill.handler
            declaration = typed_skill.declaration

        input_schema = as_json_schema(declaration.get("input_schema"))
        if declaration.get("fill_defaults", True):
            payload = with_schema_defaults(input_schema, payload)
        fault = fault_in(payload, input_schema)
        if fault is not None:
            raise InvalidPayloadError(f"the payload does not fit the schema of `{self.name}`: {fault}")
        self._check_limit_fields(payload)
        return PreparedCall(self.name, handler, payload, as_json_schema(declaration.get("output_schema")))

    def _check_limit_fields(self, payload: Any) -> None:
        for limit_name in ("concurrency", "rate"):
            limit = self._options.get(limit_name) or {}
            field = limit.get("by")
            has_field = isinstance(payload, dict) and payload.get(field) is not None
            if field and not has_field:
                raise InvalidPayloadError(
                    f"the payload has no `{field}`, by which `{self.name}` limits its {limit_name}"
                )

    def _untyped_handler(self, payload: Any) -> Handler | None:
        """Takes a function such as `lambda p: ...` or `calls.append`, whose parameter names no field of the payload."""
        if self._is_declared:
            return None
        parameters = list(inspect.signature(self._function).parameters.values())
        if len(parameters) not in (1, 2):
            return None
        first = parameters[0]
        is_plain = first.annotation is first.empty and first.default is first.empty
        names_a_field = isinstance(payload, dict) and first.name in payload
        if not is_plain or names_a_field or first.name in (*_CONTEXT_NAMES, "payload"):
            return None
        if len(parameters) == 2:
            return self._function
        return lambda payload, _: self._function(payload)


class PreparedCall:
    """A handler, with a payload that fits it."""

    def __init__(self, skill_name: str, handler: Handler, payload: Any, output_schema: Any) -> None:
        self.skill_name = skill_name
        self.handler = handler
        self.payload_text = _json.encode(payload)
        self._output_schema = output_schema

    def checked_result(self, value: Any) -> Any:
        """Returns what the caller would get."""
        try:
            result = json.loads(_json.dump(value, "the handler's result"))
        except InvalidArgumentError as error:
            raise PermanentError(error.message) from None
        fault = fault_in(result, self._output_schema)
        if fault is not None:
            raise InvalidResultError(f"the result does not fit the schema of `{self.skill_name}`: {fault}")
        return result
