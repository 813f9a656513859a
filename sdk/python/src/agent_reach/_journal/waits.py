"""Does or replays the entries that the hub carries out: sleeps, asks, receives and nested calls."""

import asyncio
from typing import Any

from .. import _proto as pb
from .. import _tracing
from .._messages.to_python import json_value, to_model
from .._transport.base import error_from_message
from ..errors import BudgetExceededError, LimitExceededError, ReachError
from ..models import Request
from .entry import Entry
from .journal import Journal
from .waiters import EntryOutcome, Waiter

# A request may be larger than the largest payload by this much, for its other fields.
_MAX_ENVELOPE_BYTES = 64 << 10


async def run_wait(journal: Journal, entry: Entry, request: pb.EntryRequest, waiter: Waiter | None) -> Any:
    """Returns what the handler gets for the entry. With no `waiter`, it waits on the running loop."""
    request.entry_id = entry.id
    if waiter is None:
        entry.task = asyncio.current_task()
    stored = journal.begin(entry, waiter)
    try:
        if stored is not None:
            outcome: EntryOutcome = await journal.replay(entry, stored)
        else:
            if not journal.is_clear(entry):
                await journal.wait_until_clear(entry)
            outcome = _size_error(journal, entry, request) or await journal.request(entry, request)
            journal.raise_if_stopped()
    except BaseException:
        journal.abandon(entry)
        raise

    if isinstance(outcome, ReachError):
        journal.end(entry, must_keep=False)
        journal.mark_final_unless_temporary(outcome)
        raise outcome
    journal.end(entry, must_keep=_is_to_keep(outcome))
    if outcome.HasField("request"):
        return to_model(Request, outcome.request)
    if outcome.HasField("error"):
        error = error_from_message(outcome.error)
        journal.final_errors.add(error)
        raise error
    return json_value(outcome.result)


async def run_call(
    journal: Journal, entry: Entry, request: pb.EntryRequest, delivery: pb.Attempt, waiter: Waiter | None
) -> Any:
    """Ties a nested call to its parent, and to the span in which it is awaited."""
    call = request.call
    call.parent.context = delivery.context
    call.parent.occurrence = entry.occurrence
    if entry.scope.step is not None:
        call.parent.step_id = entry.scope.step.id
    span = _tracing.current_ids()
    if span is not None and span.trace_id == delivery.trace_id and not call.reach.parent_span_id:
        call.reach.parent_span_id = span.span_id
    return await run_wait(journal, entry, request, waiter)


def _size_error(journal: Journal, entry: Entry, request: pb.EntryRequest) -> ReachError | None:
    """A frame that is more than the hub reads would end the stream, which the agent's other handlers share."""
    size_bytes = request.ByteSize()
    max_bytes = journal.host.max_result_bytes
    if size_bytes <= max_bytes + _MAX_ENVELOPE_BYTES:
        return None
    subject = "nested call" if entry.kind == "call" else "request"
    return LimitExceededError(f"the {subject} has {size_bytes} bytes, and its payload may have at most {max_bytes}")


def _is_to_keep(outcome: pb.JournalEntry) -> bool:
    """A spent budget is never kept, so that a retry with a larger one goes on from there."""
    if outcome.HasField("request"):
        return pb.CHOICES["RequestStatus"].get(outcome.request.status) != "approved"
    return outcome.HasField("error") and outcome.error.code != BudgetExceededError.code
