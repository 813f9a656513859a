"""A call's journal and messages in memory, with the hub's rules for what is replayed."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from .. import _json
from .. import _proto as pb
from .._journal.stored import StoredEntries, kind_of, state_of
from .._messages.to_python import to_model
from ..errors import InvalidArgumentError, OutcomeUnknownError
from ..models import Journal, JournalEntry

_KIND_NUMBERS = {name: number for number, name in pb.CHOICES["EntryKind"].items()}
_STATE_NUMBERS = {name: number for number, name in pb.CHOICES["EntryState"].items()}


class MemoryJournal:
    def __init__(self, messages: Iterable[Any]) -> None:
        self.entries: dict[str, pb.JournalEntry] = {}
        self.calls: dict[str, pb.CallRequest] = {}
        """The envelope of each nested call, by its entry's id."""
        self.ended_entries = 0
        self.messages = deque(_message_field(message) for message in messages)

    def begin(self, entry_id: str, kind: str, name: str, attempt: int) -> pb.JournalEntry:
        """Adds an entry that has not ended, in the place of any that has this id."""
        entry = self.entries[entry_id] = pb.JournalEntry(
            id=entry_id, kind=_KIND_NUMBERS[kind], name=name, attempt=attempt, state=_STATE_NUMBERS["waiting"]
        )
        entry.started_at.GetCurrentTime()
        return entry

    def is_waiting(self, entry_id: str) -> bool:
        return entry_id in self.entries and state_of(self.entries[entry_id]) == "waiting"

    def end(self, entry_id: str, outcome: pb.JournalEntry) -> pb.JournalEntry:
        """`outcome` has the entry's result, error or request."""
        entry = self.entries[entry_id]
        entry.MergeFrom(outcome)
        entry.state = _STATE_NUMBERS["failed" if outcome.HasField("error") else "succeeded"]
        entry.finished_at.GetCurrentTime()
        self.ended_entries += 1
        entry.order = self.ended_entries
        return entry

    def abandon(self, entry_id: str) -> None:
        entry = self.entries.get(entry_id)
        if entry is None:
            return
        if kind_of(entry) == "receive" and entry.HasField("result"):
            self.messages.appendleft(pb.Json(text=entry.result.text))
            entry.ClearField("result")
        # A nested call that has started goes on, and here each one starts at once.
        if kind_of(entry) == "receive" or (self.is_waiting(entry_id) and kind_of(entry) != "call"):
            entry.state = _STATE_NUMBERS["cancelled"]

    def keep(self, entry_id: str) -> None:
        if entry_id in self.entries:
            self.entries[entry_id].kept = True

    def cancel_what_waits(self) -> None:
        for entry in self.entries.values():
            if state_of(entry) == "waiting":
                entry.state = _STATE_NUMBERS["cancelled"]

    def is_replayed(self, entry: pb.JournalEntry) -> bool:
        if entry.kept or state_of(entry) == "succeeded":
            return True
        if state_of(entry) != "failed" or entry.id not in self.calls:
            return False
        return entry.error.code == OutcomeUnknownError.code or bool(self.calls[entry.id].idempotency_key)

    def for_next_attempt(self) -> StoredEntries:
        for entry in self.entries.values():
            entry.replayed = self.is_replayed(entry)
        return StoredEntries(self.entries.values())

    def as_model(self) -> Journal:
        return Journal([to_model(JournalEntry, entry) for entry in self.entries.values()])


def _message_field(message: Any) -> pb.Json:
    field = _json.to_field(message, "a message")
    if field is None:
        raise InvalidArgumentError("a message cannot be None, which is what `receive` gives at a timeout")
    return field
