"""Makes a skill's declaration and its handler from a function's name, docstring and type hints."""

import contextlib
import inspect
import typing
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec

from . import _json, _pydantic
from ._docstrings import description_of, parameter_descriptions
from ._skill_defaults import with_schema_defaults
from ._skill_parameter import SkillParameter
from ._skill_schema import Schema, UnsupportedHintError, fields_schema, output_schema, whole_payload_schema
from .context import Context
from .errors import InvalidArgumentError
from .skills import Handler

_NODE_OPTIONS_ATTRIBUTE = "reach_node_options"


class TypedSkill:
    """A function's `declaration`, and the `handler` that calls it."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        # `@skill` leaves its options on the function.
        options = {**getattr(function, "reach_skill", {}), **options}
        self._function = function
        self._name = options.get("name") or function.__name__

        hints = self._resolve_hints()
        self._return_hint = hints.get("return", Any)
        self._parameters: dict[str, SkillParameter] = {}
        self._context_parameter_names: list[str] = []
        for parameter in inspect.signature(function).parameters.values():
            self._add_parameter(parameter, hints.get(parameter.name, Any))
        self._whole_payload_parameter = _whole_payload_parameter(list(self._parameters.values()))

        self.supplies_defaults = "input_schema" not in options and "fill_defaults" not in options
        """If this is true, the hub fills in no defaults, and delivers just what the caller sent."""
        try:
            self.declaration = self._build_declaration(options)
        except UnsupportedHintError as error:
            raise self._refusal(str(error)) from error.__cause__
        # The handler must be async if the function is, since that decides where it runs.
        self.handler: Handler = self._handle_async if inspect.iscoroutinefunction(function) else self._handle

    def with_defaults(self, payload: Any) -> Any:
        """Returns a payload with the defaults of the input schema, for an offer's hook."""
        # A value that came under another name is first put under the schema's, or it would be given a default as well.
        if self._whole_payload_parameter is not None:
            payload = _pydantic.with_aliased_keys(self._whole_payload_parameter.hint, payload)
        elif isinstance(payload, dict):
            sent_values = self._sent_values(payload)
            payload = dict(payload)
            for name, value in sent_values.items():
                payload[name] = _pydantic.with_aliased_keys(self._parameters[name].hint, value)
        return with_schema_defaults(self.declaration["input_schema"], payload)

    # Reading the function

    def _resolve_hints(self) -> dict[str, Any]:
        try:
            return typing.get_type_hints(self._function, include_extras=True)
        except NameError as error:
            raise self._refusal(f"{error}; define the types of its hints at the top of their module") from None

    def _add_parameter(self, parameter: inspect.Parameter, hint: Any) -> None:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise self._refusal(f"`{parameter}` cannot be a field of a payload; give each field a keyword")
        if _takes_context(parameter.name, hint):
            self._context_parameter_names.append(parameter.name)
        else:
            self._parameters[parameter.name] = SkillParameter(parameter.name, hint, parameter.default)

    def _build_declaration(self, options: Mapping[str, Any]) -> dict[str, Any]:
        declaration = {"name": self._name, "description": description_of(self._function, self._name), **options}
        if "input_schema" not in options:
            declaration["input_schema"] = self._input_schema()
        if self.supplies_defaults:
            # A default that the hub filled in would win over a value that the caller sent under the field's alias.
            declaration["fill_defaults"] = False
        if "output_schema" not in options:
            declaration["output_schema"] = output_schema(self._return_hint)
        return declaration

    def _input_schema(self) -> Schema | None:
        if self._whole_payload_parameter is not None:
            return whole_payload_schema(self._whole_payload_parameter)
        return fields_schema(list(self._parameters.values()), parameter_descriptions(self._function))

    def _refusal(self, reason: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"`{self._name}` cannot be a skill: {reason}")

    # Calling the function

    def _handle(self, payload: Any, context: Context) -> Any:
        result = self._function(**self._arguments(payload, context))
        # A decorator can hide that a function is async.
        if inspect.isawaitable(result):
            return self._await_result(result)
        return self._convert_result(result)

    async def _handle_async(self, payload: Any, context: Context) -> Any:
        result = await self._function(**self._arguments(payload, context))
        return self._convert_result(result)

    async def _await_result(self, result: Awaitable[Any]) -> Any:
        return self._convert_result(await result)

    def _convert_result(self, result: Any) -> Any:
        """A hint such as `set[str]` promises an array, so a hinted result is converted. Others must be JSON already."""
        if self._return_hint is Any:
            return result
        return msgspec.to_builtins(result, enc_hook=_json.to_builtins)

    def _arguments(self, payload: Any, context: Context) -> dict[str, Any]:
        sent_values = self._sent_values(payload)
        arguments: dict[str, Any] = {}
        for name, parameter in self._parameters.items():
            if name in sent_values:
                arguments[name] = parameter.convert(sent_values[name])
            elif parameter.make_default is not None:
                arguments[name] = parameter.make_default(arguments)
        return arguments | dict.fromkeys(self._context_parameter_names, context)

    def _sent_values(self, payload: Any) -> dict[str, Any]:
        """Returns what the caller sent for each parameter, by the parameter's name."""
        if self._whole_payload_parameter is not None:
            return {self._whole_payload_parameter.name: payload}
        values = {}
        for name, parameter in self._parameters.items():
            key = self._key_in_payload(parameter, payload)
            if key is not None:
                values[name] = payload[key]
        return values

    def _key_in_payload(self, parameter: SkillParameter, payload: Any) -> str | None:
        if parameter.name in payload:
            return parameter.name
        for alias in parameter.aliases:
            # An alias that is another parameter's name belongs to that parameter.
            if alias in payload and alias not in self._parameters:
                return alias
        return None


def remember_options(function: Callable[..., Any], options: Mapping[str, Any]) -> None:
    """Leaves the options of `@node.skill` on the function, where the test kit finds its schemas."""
    # A bound method takes no attributes.
    with contextlib.suppress(AttributeError):
        setattr(function, _NODE_OPTIONS_ATTRIBUTE, options)


def remembered_options(function: Callable[..., Any]) -> Mapping[str, Any] | None:
    """The options that `@skill` and `@node.skill` gave a function, or `None` if neither has seen it."""
    if not hasattr(function, "reach_skill") and not hasattr(function, _NODE_OPTIONS_ATTRIBUTE):
        return None
    return {**getattr(function, "reach_skill", {}), **getattr(function, _NODE_OPTIONS_ATTRIBUTE, {})}


def _takes_context(name: str, hint: Any) -> bool:
    if hint is Any:
        return name in ("context", "ctx")
    return hint in (Context, Context | None)


def _whole_payload_parameter(parameters: list[SkillParameter]) -> SkillParameter | None:
    if len(parameters) == 1 and parameters[0].can_take_whole_payload:
        return parameters[0]
    return None
