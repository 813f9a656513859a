//! What a call's journal held when an attempt began.

use std::collections::HashMap;

use reach_proto::{Error, v1};

use crate::client::Client;

#[derive(Default)]
pub struct Replay {
    outcomes: HashMap<String, v1::JournalEntry>,
    /// The ids of the guarded calls, by their own id and by that of each step around them.
    guarded_calls: HashMap<String, Vec<String>>,
    /// The order and the id of the replayed entry that succeeded last.
    latest_success: (i64, String),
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
            if entry.replayed && entry.state() == v1::EntryState::Succeeded && entry.order > replay.latest_success.0 {
                replay.latest_success = (entry.order, entry.id.clone());
            }
            if entry.replayed {
                replay.outcomes.insert(entry.id.clone(), entry);
            }
        }
        replay
    }

    /// An entry that is to be replayed, and the guarded calls that count as repeated with it.
    pub fn take(&mut self, id: &str) -> Option<(v1::JournalEntry, Vec<String>)> {
        Some((self.outcomes.remove(id)?, self.guarded_calls.remove(id).unwrap_or_default()))
    }

    /// The id of the entry that succeeded last, if the handler has not asked for it.
    pub fn skipped_entry_id(&self) -> Option<&str> {
        Some(self.latest_success.1.as_str()).filter(|id| self.is_untaken(id))
    }

    /// Whether this entry was to be replayed, and the handler has not asked for it.
    pub fn is_untaken(&self, id: &str) -> bool {
        self.outcomes.contains_key(id)
    }
}
