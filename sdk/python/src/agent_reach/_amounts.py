"""Writes amounts by name, as a handler's usage and a budget have them, with the digits that the user gave."""

import reprlib
from collections.abc import Mapping
from decimal import Decimal

from . import _json
from . import _proto as pb
from .errors import InvalidArgumentError

Amount = int | float | Decimal
Amounts = Mapping[str, Amount]

_MAX_NAMES = 64
_MAX_NAME_BYTES = 64
_AMOUNT_LIMIT = 10**18
_MAX_AMOUNT_CHARS = 100


def budget_field(budget: object) -> pb.Json | None:
    """`None` leaves the field out."""
    if budget is None:
        return None
    return pb.Json(text=write_amounts(budget, "the budget"))


def write_amounts(amounts: object, subject: str) -> bytes:
    """Returns a JSON object, or raises an `InvalidArgumentError` that calls the amounts `subject`."""
    if not isinstance(amounts, Mapping):
        raise InvalidArgumentError(
            f'{subject} must be a mapping of names to numbers, such as {{"usd": 5}}, not {amounts!r:.40}'
        )
    if len(amounts) > _MAX_NAMES:
        raise InvalidArgumentError(f"{subject} has {len(amounts)} names, and the limit is {_MAX_NAMES}")
    members = []
    for name, amount in amounts.items():
        _check_name(name, subject)
        digits = _digits(amount, f"{name!r} in {subject}")
        members.append(_json.encode(name) + b":" + digits.encode())
    return b"{" + b",".join(members) + b"}"


def _check_name(name: object, subject: str) -> None:
    if not isinstance(name, str) or not 0 < len(_json.utf8(name)) <= _MAX_NAME_BYTES:
        raise InvalidArgumentError(
            f"a name in {subject} must be a string of 1 to {_MAX_NAME_BYTES} bytes, not {reprlib.repr(name)}"
        )


def _digits(amount: object, subject: str) -> str:
    if isinstance(amount, bool) or not isinstance(amount, Amount):
        raise InvalidArgumentError(f"{subject} must be an int, a float or a Decimal, not {amount!r:.40}")
    # `Decimal(0.1)` would have the 55 digits of the binary fraction. A subclass of float may have a `repr` of its own.
    number = Decimal(float.__repr__(amount)) if isinstance(amount, float) else Decimal(amount)
    if not number.is_finite() or not 0 <= number < _AMOUNT_LIMIT:
        raise InvalidArgumentError(f"{subject} must be a finite number from 0 and below 1e18, not {number!s:.40}")
    # This drops the sign of `-0.0`.
    digits = str(number.copy_abs())
    if len(digits) > _MAX_AMOUNT_CHARS:
        raise InvalidArgumentError(f"{subject} has {len(digits)} characters, and the limit is {_MAX_AMOUNT_CHARS}")
    return digits
