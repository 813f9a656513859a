"""The entries that earlier attempts left in the journal."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from .. import _proto as pb
from .._hub_connection import HubConnection
from .ids import enclosing_ids


def kind_of(entry: pb.JournalEntry) -> str:
    return pb.CHOICES["EntryKind"].get(entry.kind, "")


def state_of(entry: pb.JournalEntry) -> str:
    return pb.CHOICES["EntryState"].get(entry.state, "")


class StoredEntries:
    def __init__(self, entries: Iterable[pb.JournalEntry] = ()) -> None:
        self.is_durable = False
        """An earlier attempt made a step, a sleep, an ask or a receive."""
        self._guarded_calls: defaultdict[str, list[str]] = defaultdict(list)
        replayed = {}
        for entry in entries:
            self.is_durable |= kind_of(entry) != "call"
            if entry.replayed:
                replayed[entry.id] = entry
            if entry.call.guarded:
                for entry_id in (entry.id, *enclosing_ids(entry.id)):
                    self._guarded_calls[entry_id].append(entry.id)

        # The code of a replayed step does not run, so nothing will ask for the entries inside it.
        replayed_ids = replayed.keys()
        self.to_replay = {
            entry_id: entry for entry_id, entry in replayed.items() if replayed_ids.isdisjoint(enclosing_ids(entry_id))
        }
        """By id. Each is removed when the handler asks for it."""
        successes = [entry for entry in self.to_replay.values() if state_of(entry) == "succeeded"]
        self._last_success_id = max(successes, key=lambda entry: entry.order).id if successes else ""

    def skipped_entry_id(self) -> str:
        """The id of the replayed entry that succeeded last, if the handler has not asked for it. Otherwise empty."""
        return self._last_success_id if self._last_success_id in self.to_replay else ""

    def guarded_calls_in(self, entry_id: str) -> Sequence[str]:
        """The ids of the guarded calls that are this entry, or are inside it."""
        return self._guarded_calls.get(entry_id, ())


async def read_stored_entries(hub: HubConnection, delivery: pb.Attempt) -> StoredEntries:
    request = pb.GetJournalRequest(idempotency_key=delivery.idempotency_key)
    entries: list[pb.JournalEntry] = []
    while True:
        page = await hub.unary(pb.GET_JOURNAL, request)
        entries.extend(page.entries)
        if not page.next_page_token:
            return StoredEntries(entries)
        request.page_token = page.next_page_token
