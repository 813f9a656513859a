//! One call's journal in memory: its entries without their outcomes, the ways to find them, and what is not yet stored.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use reach_proto::{Error, time::Micros};

use super::{EntryEffect, EntryKind, EntryNumber, EntryOutcome, EntryRecord, EntryState, EntryWrite, FollowId};

const MAX_ENTRIES: usize = 100_000;
const MAX_BYTES: i64 = 1 << 30;
const MAX_UNRECEIVED_MESSAGES: usize = 10_000;
const MAX_UNRECEIVED_BYTES: i64 = 16 << 20;

#[derive(Default)]
pub struct Journal {
    entries: Vec<EntryRecord>,
    revision: i64,
    /// By its id, and also by the hub's own name for it and by the id of an ask's request.
    by_name: HashMap<String, EntryNumber>,
    messages: usize,
    bytes: i64,
    unreceived: BTreeSet<EntryNumber>,
    unreceived_bytes: i64,
    open_receives: BTreeSet<EntryNumber>,
    open_calls: BTreeSet<EntryNumber>,
    deadlines: BTreeSet<(Micros, EntryNumber)>,
    /// The entries that have changed since the last write, each with its outcome if that is new.
    unwritten: BTreeMap<EntryNumber, Option<Arc<EntryOutcome>>>,
    /// The nested calls and requests of which this router gets news.
    pub followed: HashMap<EntryNumber, Following>,
    /// What must not be done before the changes are stored.
    pub after_commit: Vec<EntryEffect>,
}

#[derive(Clone, Copy)]
pub struct Following {
    pub id: FollowId,
    /// The call will be told of the entry's end even if it is suspended, and no work is under way for the entry.
    pub only_waits: bool,
}

/// Reading.
impl Journal {
    pub fn from_stored(entries: Vec<EntryRecord>) -> Self {
        let revision = entries.iter().map(|entry| entry.revision).max().unwrap_or(0);
        let messages = entries.iter().filter(|entry| entry.kind == EntryKind::Message).count();
        let mut journal = Self { entries, revision, messages, ..Self::default() };
        (0..journal.entries.len()).for_each(|number| journal.index(number));
        journal
    }

    pub fn get(&self, number: EntryNumber) -> &EntryRecord {
        &self.entries[number]
    }

    pub fn find(&self, name: &str) -> Option<EntryNumber> {
        self.by_name.get(name).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (EntryNumber, &EntryRecord)> {
        self.entries.iter().enumerate()
    }

    pub fn open_calls(&self) -> impl Iterator<Item = &EntryRecord> {
        self.open_calls.iter().map(|number| self.get(*number))
    }

    /// The sleep or receive whose time is over first.
    pub fn next_deadline(&self) -> Option<(Micros, EntryNumber)> {
        self.deadlines.first().copied()
    }

    /// The oldest first.
    pub fn open_receives(&self) -> impl Iterator<Item = EntryNumber> {
        self.open_receives.iter().copied()
    }

    pub fn oldest_unreceived(&self) -> Option<EntryNumber> {
        self.unreceived.first().copied()
    }

    pub fn check_room_for_entry(&self) -> Result<(), Error> {
        if self.entries.len() - self.messages >= MAX_ENTRIES {
            let message = format!("the call's journal has {MAX_ENTRIES} entries; go on in a new call");
            return Err(Error::limit(message, "max_journal_entries", MAX_ENTRIES));
        }
        self.check_room_for_bytes(1)
    }

    pub fn check_room_for_bytes(&self, bytes: i64) -> Result<(), Error> {
        if self.bytes + bytes > MAX_BYTES {
            let message = format!("the call's journal would be larger than {MAX_BYTES} bytes; go on in a new call");
            return Err(Error::limit(message, "max_journal_bytes", MAX_BYTES as usize));
        }
        Ok(())
    }

    pub fn check_room_for_message(&self, bytes: i64) -> Result<(), Error> {
        if self.unreceived.len() >= MAX_UNRECEIVED_MESSAGES {
            let message = format!("the call has {MAX_UNRECEIVED_MESSAGES} messages that it has not received");
            return Err(Error::limit(message, "max_unreceived_messages", MAX_UNRECEIVED_MESSAGES));
        }
        if !self.unreceived.is_empty() && self.unreceived_bytes + bytes > MAX_UNRECEIVED_BYTES {
            let message = format!("the call would have more than {MAX_UNRECEIVED_BYTES} bytes of unreceived messages");
            return Err(Error::limit(message, "max_unreceived_bytes", MAX_UNRECEIVED_BYTES as usize));
        }
        self.check_room_for_bytes(bytes)
    }
}

/// Changing.
impl Journal {
    pub fn add(&mut self, entry: EntryRecord) -> EntryNumber {
        let number = self.entries.len();
        self.messages += usize::from(entry.kind == EntryKind::Message);
        self.entries.push(entry);
        self.note_change(number);
        number
    }

    pub fn change(&mut self, number: EntryNumber, change: impl FnOnce(&mut EntryRecord)) {
        self.unindex(number);
        change(&mut self.entries[number]);
        self.note_change(number);
    }

    /// Ends an entry, after all that have ended so far.
    pub fn end(&mut self, number: EntryNumber, state: EntryState, now: Micros) {
        let order = self.revision + 1;
        self.change(number, |entry| {
            entry.state = state;
            entry.finished_at = Some(now);
            entry.order = order;
        });
    }

    pub fn set_outcome(&mut self, number: EntryNumber, outcome: Arc<EntryOutcome>) {
        self.change(number, |entry| entry.bytes = outcome.bytes());
        self.unwritten.insert(number, Some(outcome));
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    pub fn take_unwritten(&mut self) -> Vec<EntryWrite> {
        let unwritten = std::mem::take(&mut self.unwritten).into_iter();
        unwritten.map(|(number, outcome)| EntryWrite { number, record: self.get(number).clone(), outcome }).collect()
    }

    fn note_change(&mut self, number: EntryNumber) {
        self.revision += 1;
        self.entries[number].revision = self.revision;
        self.unwritten.entry(number).or_default();
        self.index(number);
    }

    fn index(&mut self, number: EntryNumber) {
        let entry = &self.entries[number];
        for name in [&entry.id, &entry.entry_key, &entry.req_id] {
            if !name.is_empty() && self.by_name.get(name) != Some(&number) {
                self.by_name.insert(name.to_owned(), number);
            }
        }
        self.bytes += own_bytes(entry);
        if entry.state != EntryState::Open {
            return;
        }
        self.deadlines.extend(entry.due_at.map(|due_at| (due_at, number)));
        match entry.kind {
            EntryKind::Receive => self.open_receives.extend([number]),
            EntryKind::Call => self.open_calls.extend([number]),
            EntryKind::Message => {
                self.unreceived.insert(number);
                self.unreceived_bytes += entry.bytes;
            }
            EntryKind::Step | EntryKind::Sleep | EntryKind::Ask => {}
        }
    }

    fn unindex(&mut self, number: EntryNumber) {
        let entry = &self.entries[number];
        self.bytes -= own_bytes(entry);
        if let Some(due_at) = entry.due_at {
            self.deadlines.remove(&(due_at, number));
        }
        self.open_receives.remove(&number);
        self.open_calls.remove(&number);
        if self.unreceived.remove(&number) {
            self.unreceived_bytes -= entry.bytes;
        }
    }
}

/// A receive's outcome is that of its message, which is counted already.
fn own_bytes(entry: &EntryRecord) -> i64 {
    if entry.kind == EntryKind::Receive { 0 } else { entry.bytes }
}
