"""Decides what a hook means by the value that it returns. A request is approved only by a clear yes."""

import enum
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _json
from .errors import Decline, Reject


class Decision(enum.Enum):
    APPROVE = "approve"
    REJECT = "reject"


class Answer(NamedTuple):
    """The answer to a request."""

    decision: Decision
    payload: Any = None


def rejection(reason: str) -> Answer:
    return Answer(Decision.REJECT, {"reason": reason})


def answer_from_value(value: Any) -> Answer:
    """The answer of a request's hook that returned `value`. Raises `TypeError` if that is neither a yes nor a no."""
    if _is_numpy_bool(value):
        value = bool(value)
    if value is None or value is True:
        return Answer(Decision.APPROVE)
    if value is False:
        return rejection("its hook returned False")
    if isinstance(value, Reject):
        return Answer(Decision.REJECT, {"reason": value.reason, **value.details})
    if inspect.isawaitable(value):
        if inspect.iscoroutine(value):
            # Otherwise Python would also warn that it was never awaited.
            value.close()
        raise TypeError(f"it returned a {type(value).__name__} without awaiting it")
    if _is_mapping_that_says_no(value):
        return Answer(Decision.REJECT, {"reason": "its hook did not approve", **value})
    if _is_object_that_says_no(value):
        return rejection(str(getattr(value, "reason", None) or "its hook did not approve"))
    if _is_approval_payload(value):
        return Answer(Decision.APPROVE, value)
    raise TypeError(
        f"it returned {value!r:.40}, of type {type(value).__name__}; "
        "return None, True or a dict to approve, and False to reject"
    )


def bid_from_value(value: Any, routing_score: float) -> float | None:
    """The bid of an offer's hook that returned `value`, or `None` if it declines. Raises `ValueError` if unclear."""
    if value is None:
        return routing_score
    if value is False or isinstance(value, Decline):
        return None
    if isinstance(value, int | float) and 0 <= value <= 1:
        return float(value)
    raise ValueError(f"a bid must be a number from 0 to 1 or None, not {value!r:.40}")


def _is_numpy_bool(value: Any) -> bool:
    """NumPy's comparisons return a type of its own, which was named `bool_` before version 2."""
    return type(value).__module__ == "numpy" and type(value).__name__ in ("bool", "bool_")


def _is_mapping_that_says_no(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    return value.get("approve") is False or value.get("approved") is False


def _is_object_that_says_no(value: Any) -> bool:
    """Such as a request that the hook passed on, and that was not approved."""
    return getattr(value, "approve", None) is False or getattr(value, "approved", None) is False


def _is_approval_payload(value: Any) -> bool:
    if isinstance(value, BaseException) or not _json.is_record(value):
        return False
    # An empty dict is still a payload.
    if isinstance(value, Mapping):
        return True
    # A record whose own `__bool__` is false is probably the result of a check that failed.
    return bool(value)
