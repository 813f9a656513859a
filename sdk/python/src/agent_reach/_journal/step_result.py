"""A step's trip through JSON. The first run makes it too, so that a step gives the same then as on replay."""

import functools
import typing
from collections.abc import Callable, Container, Hashable
from typing import Any, NamedTuple

import msgspec

from .. import _json, _pydantic
from .. import _proto as pb
from .._attempt_result import error_text, find_final_error, truncate
from .._messages.to_python import json_value
from .._skill_defaults import set_dataclass_defaults
from ..errors import Decline, HandlerFailedError, InvalidArgumentError, PermanentError, ReachError, StepError


class ResultType(NamedTuple):
    """How a step's `returns` changes its trip."""

    prepare: Callable[[Any], Any]
    """Turns what the step returned into a value that can be written as JSON."""
    parse: Callable[[bytes | str], Any]


def result_type_of(returns: Any) -> ResultType | None:
    """Gives `None` if the result is to be plain JSON."""
    if returns is Any:
        return None
    try:
        return _cached_result_type(returns) if isinstance(returns, Hashable) else _result_type(returns)
    except TypeError as error:
        raise InvalidArgumentError(f"`returns` must be a type that JSON can hold, not {returns!r:.80}") from error


def _result_type(returns: Any) -> ResultType:
    if _has_pydantic_part(returns):
        adapter = _pydantic.type_adapter(returns)
        # With `round_trip`, computed fields are left out, since a model may refuse them as input.
        prepare = functools.partial(adapter.dump_python, mode="json", by_alias=True, round_trip=True, warnings=False)
        return ResultType(prepare, adapter.validate_json)

    def parse(text: bytes | str) -> Any:
        value = msgspec.convert(_json.parse(text), returns, strict=False, dec_hook=_pydantic.decode_model)
        set_dataclass_defaults(value)
        return value

    # This raises for a hint that msgspec cannot read, which must be known before the step's work is done.
    is_unknown_class = isinstance(msgspec.inspect.type_info(returns), msgspec.inspect.CustomType)
    if is_unknown_class:
        raise TypeError("it is neither a dataclass nor a model")
    return ResultType(functools.partial(msgspec.to_builtins, enc_hook=_json.to_builtins), parse)


_cached_result_type = functools.lru_cache(maxsize=256)(_result_type)


def _has_pydantic_part(hint: Any) -> bool:
    if _pydantic.is_model_class(hint) or _pydantic.needs_adapter(hint) or hasattr(hint, "__pydantic_validator__"):
        return True
    return any(_has_pydantic_part(argument) for argument in typing.get_args(hint))


def write_result(name: str, value: Any, result_type: ResultType | None, max_bytes: int) -> bytes:
    """Raises `PermanentError` for a value that cannot be stored. A retry would only do the work again for nothing."""
    try:
        prepared = value if result_type is None else result_type.prepare(value)
        text = _json.encode(prepared)
    except Exception as error:  # A model's own serializer may raise anything.
        raise PermanentError(f"the result of the step `{name}` cannot be written as JSON: {error}") from None
    if len(text) > max_bytes:
        raise PermanentError(
            f"the result of the step `{name}` is too large: it has {len(text)} bytes, and the limit is {max_bytes}"
        )
    return text


def read_result(name: str, text: bytes | str, result_type: ResultType | None) -> Any:
    try:
        return _json.parse(text) if result_type is None else result_type.parse(text)
    except Exception as error:  # A model's own validator may raise anything.
        raise PermanentError(f"the result of the step `{name}` does not fit `returns`: {error}") from None


def write_error(error: Exception, final_errors: Container[ReachError]) -> pb.Error:
    details: dict[str, Any] = {"type": type(error).__name__}
    final_error = find_final_error(error, final_errors)
    if final_error is not None:
        details["cause_code"] = final_error.code
    # A step is an entry, and after an entry it is too late to decline.
    elif isinstance(error, PermanentError | Decline):
        details["permanent"] = True
    message = error_text(error) if final_error is None else final_error.message
    return pb.Error(
        code=HandlerFailedError.code, message=truncate(message), details=_json.to_field(details, "the error")
    )


def read_error(name: str, error: pb.Error) -> PermanentError | StepError:
    if error.code != HandlerFailedError.code:
        # The hub could not take the result, and has recorded this in its place.
        return PermanentError(f"the step `{name}` failed with {error.code}: {error.message}")
    details = json_value(error.details) or {}
    if details.get("permanent"):
        return PermanentError(error.message)
    return StepError(name, details.get("type", "Exception"), error.message, details.get("cause_code"))
