"""Runs or replays one step."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import Any

from .. import _proto as pb
from ..errors import ReachError, StepError, from_code
from .entry import Entry, Scope, current_step
from .journal import Journal
from .step_result import ResultType, read_error, read_result, write_error, write_result
from .waiters import Waiter


async def run_step(
    journal: Journal, step: Entry, function: Callable[[], Any], result_type: ResultType | None, waiter: Waiter | None
) -> Any:
    """With no `waiter`, it waits on the running loop."""
    stored = journal.begin(step, waiter)
    value = None
    cause = None
    try:
        if stored is not None:
            outcome: pb.JournalEntry | ReachError = await journal.replay(step, stored)
        else:
            if not journal.is_clear(step):
                await journal.wait_until_clear(step)
            if not journal.try_start_step(step):
                await journal.wait_to_start_step(step)
            request, value, cause = await _run_code(journal, step, function, result_type, is_blocking=bool(waiter))
            outcome = await journal.request(step, request)
    except BaseException:
        journal.abandon(step)
        raise

    if isinstance(outcome, ReachError):
        journal.end(step, must_keep=False)
        raise _refusal(journal, step, outcome)
    has_failed = outcome.HasField("error")
    journal.end(step, must_keep=has_failed)
    if has_failed:
        raise _failure(journal, step, outcome.error, cause)
    if stored is not None:
        return read_result(step.name, stored.result.text or "null", result_type)
    return value


async def _run_code(
    journal: Journal, step: Entry, function: Callable[[], Any], result_type: ResultType | None, is_blocking: bool
) -> tuple[pb.EntryRequest, Any, Exception | None]:
    """Returns the request that stores the step's ending, and with it the step's value or else its exception."""
    request = pb.EntryRequest(entry_id=step.id)
    ending = request.step_ended
    ending.name = step.name
    value = None
    cause = None
    outer_scope = current_step.set(Scope(step.scope.owner, step))
    try:
        returned = function()
        if inspect.isawaitable(returned):
            returned = asyncio.run(_as_coroutine(returned)) if is_blocking else await returned
        text = write_result(step.name, returned, result_type, journal.host.max_result_bytes).decode()
        value = read_result(step.name, text, result_type)
        ending.result.text = text
    except Exception as error:
        cause = error
        ending.error.CopyFrom(write_error(error, journal.final_errors))
    finally:
        _leave_scope(outer_scope)
    assert step.started_at is not None
    ending.took_us = int((time.monotonic() - step.started_at) * 1e6)
    return request, value, cause


def _leave_scope(token: Any) -> None:
    try:
        current_step.reset(token)
    except ValueError:
        # The garbage collector is closing the coroutine of a task that was left behind, in some other context.
        return


async def _as_coroutine(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def _refusal(journal: Journal, step: Entry, refusal: ReachError) -> ReachError:
    error = from_code(refusal.code, f"the step `{step.name}` could not be stored: {refusal.message}", refusal.details)
    journal.mark_final_unless_temporary(error)
    return error


def _failure(journal: Journal, step: Entry, stored_error: pb.Error, cause: Exception | None) -> Exception:
    error = read_error(step.name, stored_error)
    if not isinstance(error, StepError):
        return error
    if error.cause_code is not None:
        journal.final_errors.add(error)
    # The cause itself is not attached, or a handler could branch on it and then go another way on replay. Its
    # traceback is attached, for the log.
    error.__cause__ = Exception(f"{error.cause_type}: {error.cause_message}")
    if cause is not None:
        error.__cause__.__traceback__ = cause.__traceback__
    return error
