"""Turns what a handler returned or raised into the result that is sent to the hub."""

import logging
import math
import traceback
from collections.abc import Container, Iterator
from typing import Any

from . import _json
from . import _proto as pb
from .errors import BudgetExceededError, Decline, InvalidArgumentError, PermanentError, ReachError, RetryAfter

log = logging.getLogger("agent_reach")

_MAX_MESSAGE_CHARS = 16_000


def result_of_value(delivery: pb.Attempt, value: Any, max_bytes: int) -> pb.AttemptResult:
    """The result of a handler that returned. Raises `PermanentError` if JSON cannot hold the value."""
    try:
        text = _json.dump(value, "the handler's result")
    except InvalidArgumentError as error:
        # The work is done, and a retry would only do it again and return the same.
        raise PermanentError(error.message) from None
    if len(text) > max_bytes:
        return failure(delivery, "the result is too large", oversized_bytes=len(text))
    return pb.AttemptResult(attempt_id=delivery.attempt_id, result=pb.Json(text=text))


def result_of_error(
    delivery: pb.Attempt,
    error: BaseException,
    was_cancelled: bool,
    has_entries: bool,
    final_errors: Container[ReachError],
) -> pb.AttemptResult:
    """The result of a handler that raised. A failure is also logged, with a traceback if it looks like a bug."""
    if isinstance(error, Decline):
        reason = str(error) or "no reason was given"
        if not has_entries:
            return pb.AttemptResult(attempt_id=delivery.attempt_id, declined=truncate(reason))
        error = PermanentError(f"it declined after a step, a wait or a nested call, which is too late: {reason}")
    if was_cancelled:
        return failure(delivery, "it was cancelled")

    unrecorded_error = find_unrecorded_error(error)
    if isinstance(unrecorded_error, RetryAfter):
        return _retry_after_result(delivery, unrecorded_error)

    is_permanent = isinstance(error, PermanentError)
    message = str(error) if is_permanent else describe_error(error)
    nested_error = unrecorded_error or find_final_error(error, final_errors)
    is_expected = is_permanent or nested_error is not None
    log.warning(
        "%s failed in attempt %d: %.500r",
        delivery.skill,
        delivery.attempt,
        message,
        exc_info=None if is_expected else error,
        extra={"trace_id": delivery.trace_id},
    )
    if nested_error is not None:
        return failure(delivery, nested_error.message, cause_code=nested_error.code)
    return failure(delivery, message, permanent=is_permanent)


def _retry_after_result(delivery: pb.Attempt, retry_after: RetryAfter) -> pb.AttemptResult:
    log.info(
        "%s asks to be tried again in %g s: %.500r",
        delivery.skill,
        retry_after.seconds,
        retry_after.message,
        extra={"trace_id": delivery.trace_id},
    )
    return failure(delivery, str(retry_after), retry_after_ms=math.ceil(retry_after.seconds * 1000))


def failure(delivery: pb.Attempt, message: str, **fields: Any) -> pb.AttemptResult:
    """`fields` are further fields of the `Failure`."""
    return pb.AttemptResult(attempt_id=delivery.attempt_id, failure=pb.Failure(message=truncate(message), **fields))


def describe_error(error: BaseException) -> str:
    """Returns an exception's type and text, even if its `__str__` fails."""
    return "".join(traceback.format_exception_only(error)).strip()


def error_text(error: BaseException) -> str:
    """Returns an exception's text, even if its `__str__` fails."""
    try:
        return str(error)
    except Exception:
        return describe_error(error)


def find_final_error(error: BaseException, final_errors: Container[ReachError]) -> ReachError | None:
    """Finds an entry's error, such as a nested call's, that was let through by itself or inside an exception group."""
    for member in _single_errors(error):
        if isinstance(member, ReachError) and member in final_errors:
            return member
    return None


def find_unrecorded_error(error: BaseException) -> BudgetExceededError | RetryAfter | None:
    """Finds what passes through a step as it is, and is never in a journal: a spent budget, or else a `RetryAfter`."""
    members = list(_single_errors(error))
    for member in members:
        if isinstance(member, BudgetExceededError):
            return member
    retry_afters = [member for member in members if isinstance(member, RetryAfter)]
    # A group that also has a real failure must spend a retry, or that failure could be repeated for an hour.
    if len(retry_afters) < len(members):
        return None
    return max(retry_afters, key=lambda retry_after: retry_after.seconds)


def _single_errors(error: BaseException) -> Iterator[BaseException]:
    """Yields the error itself, or else all that are in its group, at any depth."""
    # Python 3.10 has no `ExceptionGroup`, so a group is recognised by its attribute.
    members = getattr(error, "exceptions", None)
    if not isinstance(members, tuple) or not members:
        yield error
        return
    for member in members:
        yield from _single_errors(member)


def truncate(message: str) -> bytes:
    return _json.utf8(message[:_MAX_MESSAGE_CHARS])
