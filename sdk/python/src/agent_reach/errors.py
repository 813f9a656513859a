"""The exceptions: one class for each of the hub's codes, and those that handlers and hooks raise."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from .models import Run

_MAX_RETRY_AFTER_S = 24 * 3600


class ReachError(Exception):
    """Something failed. `details` holds the values that `message` names."""

    code = "UNKNOWN"

    def __init__(self, message: str, details: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.details = dict(details or {})

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class InvalidArgumentError(ReachError):
    """The request is malformed."""

    code = "INVALID_ARGUMENT"


class InvalidGraphError(ReachError):
    """The graph has faults."""

    code = "INVALID_GRAPH"


class UnauthenticatedError(ReachError):
    """The caller's token is missing or refused."""

    code = "UNAUTHENTICATED"


class BudgetExceededError(ReachError):
    """A budget that covers the work is spent. `details` has its `name`, the `budget` and how much was `used`."""

    code = "BUDGET_EXCEEDED"


class PermissionDeniedError(ReachError):
    """The caller may not do this."""

    code = "PERMISSION_DENIED"


class RejectedError(ReachError):
    """An approver said no, or did not answer in time."""

    code = "REJECTED"


class NotFoundError(ReachError):
    """The thing named does not exist."""

    code = "NOT_FOUND"


class NoRouteError(ReachError):
    """No skill fits the intent."""

    code = "NO_ROUTE"


class KeyConflictError(ReachError):
    """The key was used for something else."""

    code = "KEY_CONFLICT"


class AlreadyResolvedError(ReachError):
    """The request already has another answer."""

    code = "ALREADY_RESOLVED"


class DivergedError(ReachError):
    """An earlier attempt asked this `at_most_once` or gated skill for something else."""

    code = "DIVERGED"


class DeadlockError(ReachError):
    """A nested call would wait for a turn that is held by a call which waits for it."""

    code = "DEADLOCK"


class CancelledError(ReachError):
    """Somebody cancelled the work. This is an ordinary exception, unlike `asyncio.CancelledError`."""

    code = "CANCELLED"


class LimitExceededError(ReachError):
    """Something is past a stated limit."""

    code = "LIMIT_EXCEEDED"


class InvalidPayloadError(ReachError):
    """The payload does not fit the skill's schema, or could not be bound."""

    code = "INVALID_PAYLOAD"


class HopsExceededError(ReachError):
    """A chain of nested calls is too long."""

    code = "HOPS_EXCEEDED"


class OverloadedError(ReachError):
    """Too many calls are waiting."""

    code = "OVERLOADED"


class HandlerFailedError(ReachError):
    """The handler failed."""

    code = "HANDLER_FAILED"


class InvalidResultError(ReachError):
    """The result does not fit the skill's schema."""

    code = "INVALID_RESULT"


class OutcomeUnknownError(ReachError):
    """The agent was lost, and the work may or may not have happened."""

    code = "OUTCOME_UNKNOWN"


class AgentUnreachableError(ReachError):
    """No agent could take or finish the call."""

    code = "AGENT_UNREACHABLE"


class UnavailableError(ReachError):
    """The hub, or a part of it, cannot be reached."""

    code = "UNAVAILABLE"


class TimedOutError(ReachError):
    """The work took too long."""

    code = "TIMED_OUT"


class InternalError(ReachError):
    """The hub met a fault of its own."""

    code = "INTERNAL"


# This is built before the classes below it exist, since those stand for no code of the hub's.
_CLASS_BY_CODE = {error_class.code: error_class for error_class in ReachError.__subclasses__()}


def from_code(code: str, message: str, details: Mapping[str, Any] | None = None) -> ReachError:
    """Makes the error for a code. A code that only a later hub knows gives a plain `ReachError` with that code."""
    error_class = _CLASS_BY_CODE.get(code, ReachError)
    error = error_class(message, details)
    error.code = code
    return error


class TaskError(ReachError):
    """A run did not succeed. `code` is that of the run's error."""

    run: Run
    """The run, with the outputs of the nodes that did succeed."""

    @property
    def nodes(self) -> list[str]:
        """The ids of the nodes at fault."""
        return list(self.details.get("nodes", []))


class TaskFailedError(TaskError):
    """A node failed, or the run was cancelled."""


class TaskTimeoutError(TaskError, TimedOutError):
    """A node, the graph, or the wait for it timed out."""


class AgentStoppedError(ReachError):
    """The hub told this process to stop. `code` is `EVICTED` or `REMOVED`."""


class StepError(ReachError):
    """A step raised an exception. It is the same on replay, and so it has only that exception's type and text.

    If the step let a nested call's error through, `cause_code` and `code` are that error's.
    """

    def __init__(self, step: str, cause_type: str, cause_message: str, cause_code: str | None = None) -> None:
        details = {"step": step, "type": cause_type, "message": cause_message, "cause_code": cause_code}
        super().__init__(f"the step `{step}` failed with {cause_type}: {cause_message}", details)
        self.step = step
        self.cause_type = cause_type
        self.cause_message = cause_message
        self.cause_code = cause_code
        self.code = cause_code or HandlerFailedError.code

    def __reduce__(self) -> tuple[Any, ...]:
        # Copying and pickling would otherwise call `__init__` with the message alone.
        return type(self), (self.step, self.cause_type, self.cause_message, self.cause_code)


class PermanentError(Exception):
    """Raise it in a handler to fail the call with no retry."""


class RetryAfter(Exception):
    """Raise it in a handler or a step to be tried again after this time, of a day at most, without spending a retry.

    The skill's rate is held back for as long. A time that has passed counts as 0.
    """

    def __init__(self, seconds: float | timedelta, message: str = "") -> None:
        delay_s = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
        is_number = isinstance(delay_s, int | float) and not isinstance(delay_s, bool)
        if not is_number or not delay_s <= _MAX_RETRY_AFTER_S:
            raise InvalidArgumentError(
                f"`RetryAfter` takes seconds or a timedelta, of a day at most, not {seconds!r:.40}"
            )
        self.seconds = max(delay_s, 0)
        self.message = message
        # Copying and pickling call `__init__` with these.
        super().__init__(self.seconds, message)

    def __str__(self) -> str:
        return str(self.message) or f"it asked to be tried again after {self.seconds:g} s"


class Decline(Exception):
    """Raise it in a handler, before any entry, or in an offer hook, to let another agent take the call."""


class Reject(Exception):
    """Raise it in a request's hook to reject. The asker gets `{"reason": reason, **details}`."""

    def __init__(self, reason: str, **details: Any) -> None:
        super().__init__(reason)
        self.reason = reason
        self.details = details
