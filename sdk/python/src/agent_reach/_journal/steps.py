"""Runs or replays one step."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from contextvars import Token
from typing import Any

from .. import _proto as pb
from .._attempt_result import find_unrecorded_error
from ..errors import ReachError, StepError, from_code
from .entry import Entry, current_step
from .journal import Journal
from .step_result import ResultType, read_error, read_result, write_error, write_result
from .waiters import Waiter


async def run_step(
    journal: Journal, step: Entry, function: Callable[[], Any], result_type: ResultType | None, waiter: Waiter | None
) -> Any:
    """With no `waiter`, it waits on the running loop."""
    stored = journal.begin(step, waiter)
    if stored is not None:
        return await _replay_step(journal, step, stored, result_type)

    request = pb.EntryRequest(entry_id=step.id)
    ending = request.step_ended
    ending.name = step.name
    value = None
    cause = None
    try:
        if step.started_at is None:
            if journal.has_budget:
                await journal.check_budget(step)
            await journal.wait_to_start_step(step)
        outer_step = current_step.set(step)
        try:
            returned = function()
            if inspect.isawaitable(returned):
                returned = await returned if waiter is None else asyncio.run(_as_coroutine(returned))
            text = write_result(step.name, returned, result_type, journal.host.max_result_bytes)
            value = read_result(step.name, text, result_type)
            ending.result.text = text.decode()
        except Exception as error:
            if find_unrecorded_error(error) is not None:
                raise
            cause = error
            ending.error.CopyFrom(write_error(error, journal.final_errors))
        finally:
            _leave_step(outer_step)
        assert step.started_at is not None
        ending.took_us = int((time.monotonic() - step.started_at) * 1e6)
        outcome = await journal.request(step, request)
        journal.raise_if_stopped()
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
    return value


async def _replay_step(journal: Journal, step: Entry, stored: pb.JournalEntry, result_type: ResultType | None) -> Any:
    try:
        await journal.replay(step, stored)
    except BaseException:
        journal.abandon(step)
        raise
    has_failed = stored.HasField("error")
    journal.end(step, must_keep=has_failed)
    if has_failed:
        raise _failure(journal, step, stored.error, cause=None)
    return read_result(step.name, stored.result.text or "null", result_type)


def _leave_step(token: Token[Entry | None]) -> None:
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
