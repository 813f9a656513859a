//! What a call's journal held when an attempt began.

use std::collections::HashMap;

use reach_proto::{Error, v1};

use crate::client::Client;

#[derive(Default)]
pub struct Replay {
    outcomes: HashMap<String, v1::JournalEntry>,
    /// The ids of the guarded calls, by their own id and by that of each step around them.
    guarded_calls: HashMap<String, Vec<String>>,
    /// Of the entries that the handler is expected to ask for, the one that succeeded last.
    latest_success_id: Option<String>,
    pub is_durable: bool,
}

impl Replay {
    pub async fn read(client: &Client, idempotency_key: &str) -> Result<Self, Error> {
        let request = v1::GetJournalRequest { idempotency_key: idempotency_key.to_owned(), ..Default::default() };
        Ok(Self::new(client.all(request).await?.entries))
    }

    pub fn new(entries: Vec<v1::JournalEntry>) -> Self {
        let mut replay = Self::default();
        for entry in entries {
            replay.is_durable |= entry.kind() != v1::EntryKind::Call;
            if entry.call.as_ref().is_some_and(|call| call.guarded) {
                let step_ends = entry.id.match_indices('/').map(|(end, _)| end);
                for end in step_ends.chain([entry.id.len()]) {
                    replay.guarded_calls.entry(entry.id[..end].to_owned()).or_default().push(entry.id.clone());
                }
            }
            if entry.replayed {
                replay.outcomes.insert(entry.id.clone(), entry);
            }
        }
        let successes = replay.expected().filter(|entry| entry.state() == v1::EntryState::Succeeded);
        replay.latest_success_id = successes.max_by_key(|entry| entry.order).map(|entry| entry.id.clone());
        replay
    }

    /// The entries that the handler has yet to ask for, without those inside a step that it has yet to ask for.
    pub fn expected(&self) -> impl Iterator<Item = &v1::JournalEntry> {
        let is_in_replayed_step = |id: &str| id.match_indices('/').any(|(end, _)| self.is_untaken(&id[..end]));
        self.outcomes.values().filter(move |entry| !is_in_replayed_step(&entry.id))
    }

    /// An entry that is to be replayed, and the guarded calls that count as repeated with it.
    pub fn take(&mut self, id: &str) -> Option<(v1::JournalEntry, Vec<String>)> {
        Some((self.outcomes.remove(id)?, self.guarded_calls.remove(id).unwrap_or_default()))
    }

    /// The id of the entry that succeeded last, if the handler has not asked for it.
    pub fn skipped_entry_id(&self) -> Option<&str> {
        self.latest_success_id.as_deref().filter(|id| self.is_untaken(id))
    }

    /// Whether this entry was to be replayed, and the handler has not asked for it.
    pub fn is_untaken(&self, id: &str) -> bool {
        self.outcomes.contains_key(id)
    }
}
