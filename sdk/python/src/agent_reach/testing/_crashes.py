"""Crashes a handler after one of its entries, runs it again, and checks that the replay was faithful."""

from .. import _proto as pb
from .._attempt_result import describe_error
from .._journal.stored import kind_of, state_of
from ._memory_call import MemoryCall
from ._memory_journal import MemoryJournal

_ADVICE = "Put whatever differs between attempts, such as a model's reply, the time or a random value, in a step."


class ReplayError(AssertionError):
    """After a crash, the handler did not take the way that its journal shows."""


async def check_crash_after(call: MemoryCall, ended_entries: int) -> None:
    if not await call.run_until_crash(ended_entries):
        return
    journal = call.journal
    last_entry = next(entry for entry in journal.entries.values() if entry.order == ended_entries)
    crash = f"after a crash that followed {_describe(last_entry, journal)}"
    stored_ids = set(journal.entries)

    error = None
    try:
        await call.run_to_end()
    except Exception as failure:
        error = failure

    # The handler may well have failed because it went another way, and that is the more useful thing to report.
    new_entries = [entry for entry in journal.entries.values() if entry.id not in stored_ids]
    for missed in call.attempts[-1].stored.to_replay.values():
        if state_of(missed) != "cancelled":
            raise ReplayError(f"{crash}, {_explain(missed, new_entries, journal)}. {_ADVICE}") from error
    if error is not None:
        raise ReplayError(f"{crash}, the handler failed with {describe_error(error)}") from error


def _explain(missed: pb.JournalEntry, new_entries: list[pb.JournalEntry], journal: MemoryJournal) -> str:
    """Says what became of a stored entry for which the second attempt never asked."""
    kind = kind_of(missed)
    never_replayed = f"{_describe(missed, journal)} was never replayed"
    of_same_kind = [entry for entry in new_entries if kind_of(entry) == kind]
    of_same_name = [entry for entry in of_same_kind if entry.name == missed.name]
    if kind in ("call", "ask") and of_same_name:
        return f"the handler diverged: {never_replayed}, and it runs again as {_describe(of_same_name[0], journal)}"
    if kind == "step" and of_same_kind:
        successor = (of_same_name or of_same_kind)[0]
        return f"{never_replayed}, so its work perhaps runs again as {_describe(successor, journal)}"
    return never_replayed


def _describe(entry: pb.JournalEntry, journal: MemoryJournal) -> str:
    match kind_of(entry):
        case "step":
            return f"the step `{entry.name}` ({entry.id})"
        case "call":
            return f"the call of `{entry.name}` with {journal.calls[entry.id].payload.text or '{}':.300}"
        case "ask":
            return f"the request `{entry.name}` with {entry.request.payload.text or '{}':.300}"
        case _:
            return f"`{entry.id}`"
