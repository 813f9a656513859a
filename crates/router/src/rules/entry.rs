//! What is stored of a call's journal.

use reach_proto::{
    Error, Json,
    ids::AttemptId,
    time::{Micros, timestamp},
    v1::{self, NestedCall},
};

/// An entry's place in its journal, from 0.
pub type EntryNumber = usize;

/// What a call's row says of its journal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JournalSummary {
    /// It starts with the time, so the journals that are in use lie together in the database.
    pub id: Vec<u8>,
    /// The skill whose handlers have made entries. It is empty while the journal holds only messages.
    pub skill: String,
    /// How many calls had the journal before this one, as when a run is retried.
    pub generation: i32,
    /// It has a step, a sleep, an ask or a receive.
    pub is_durable: bool,
    /// It has an ask or a guarded call, whose request may be pending.
    pub may_have_requests: bool,
    pub has_messages: bool,
    /// A handler has emitted or used something.
    pub has_output: bool,
}

/// An entry, but for its outcome.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EntryRecord {
    pub id: String,
    /// For a nested call and an ask: the hub's own name for it, since each SDK hashes payloads in its own way.
    pub entry_key: String,
    pub kind: EntryKind,
    pub name: String,
    pub state: EntryState,
    /// The attempt that last began it.
    pub attempt: i32,
    /// The attempt that last began or repeated it.
    pub attempt_id: AttemptId,
    /// The [try](super::CallRecord::try_id) in which it was last asked for.
    pub try_id: AttemptId,
    /// The journal's generation when it last began.
    pub generation: i32,
    pub started_at: Micros,
    pub finished_at: Option<Micros>,
    pub due_at: Option<Micros>,
    /// The journal's revision at the entry's last change, and at its ending.
    pub revision: i64,
    pub order: i64,
    /// The handler went on after it, although it did not succeed.
    pub is_kept: bool,
    /// The size of its outcome.
    pub bytes: i64,
    /// For an ask: its request, and whether that has ended without an approval.
    pub req_id: String,
    pub is_unapproved: bool,
    /// For a receive: the message that it took, whose outcome is its own.
    pub message: Option<i64>,
    /// For a receive that took its message while no handler waited: how many attempts the call had had by then.
    /// If the call ends with no further attempt, the message counts as unreceived.
    pub unheard_after_attempts: Option<i32>,
    /// For a message: of its data.
    pub fingerprint: Vec<u8>,
    pub call: Option<CallEntry>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum EntryKind {
    #[default]
    Step,
    Sleep,
    Ask,
    Receive,
    Call,
    /// A message that was sent to the call. It is open until it is received, and users do not see it as an entry.
    Message,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum EntryState {
    #[default]
    Open,
    Succeeded,
    Failed,
    /// A receive that was abandoned, or a nested call that was dropped before it started.
    Cancelled,
}

/// What only a nested call's entry has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallEntry {
    pub key: String,
    pub agent_id: String,
    pub attempts: i32,
    /// Its skill runs at most once, or is gated.
    pub is_guarded: bool,
    /// Its outcome is unknown, or is stored under a key of the user's.
    pub is_always_replayed: bool,
    /// For a guarded call: the start of its payload, to show if a later attempt diverges.
    pub payload_excerpt: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EntryOutcome {
    pub result: Option<Json>,
    pub error: Option<Error>,
    pub request: Option<v1::Request>,
}

impl JournalSummary {
    /// The same journal, for a call that takes it over from one that has ended.
    pub fn for_next_call(self) -> Self {
        Self { generation: self.generation + 1, ..self }
    }
}

impl EntryKind {
    pub fn makes_handler_durable(self) -> bool {
        matches!(self, Self::Step | Self::Sleep | Self::Ask | Self::Receive)
    }
}

impl EntryRecord {
    /// Whether a handler in this try and generation gets its ending back. Otherwise it is done afresh.
    pub fn is_replayed(&self, try_id: &AttemptId, generation: i32) -> bool {
        let is_always_replayed = self.call.as_ref().is_some_and(|call| call.is_always_replayed);
        match self.state {
            EntryState::Open => false,
            EntryState::Succeeded => !self.is_unapproved || self.is_kept || self.generation == generation,
            EntryState::Cancelled if self.kind == EntryKind::Call => false,
            EntryState::Failed | EntryState::Cancelled => self.is_kept || is_always_replayed || self.try_id == *try_id,
        }
    }

    /// The entry whose row holds this one's outcome, if it has one.
    pub fn outcome_place(&self, own_number: EntryNumber) -> Option<EntryNumber> {
        match (self.state, self.kind) {
            (EntryState::Open | EntryState::Cancelled, _) | (_, EntryKind::Sleep) => None,
            (_, EntryKind::Receive) => self.message.map(|message| message as EntryNumber),
            _ => Some(own_number),
        }
    }

    /// The entry as users and handlers see it.
    pub fn shown(&self, outcome: EntryOutcome) -> v1::JournalEntry {
        let kind = match self.kind {
            EntryKind::Step => v1::EntryKind::Step,
            EntryKind::Sleep => v1::EntryKind::Sleep,
            EntryKind::Ask => v1::EntryKind::Ask,
            EntryKind::Receive => v1::EntryKind::Receive,
            EntryKind::Call => v1::EntryKind::Call,
            EntryKind::Message => v1::EntryKind::Unspecified,
        };
        let state = match self.state {
            EntryState::Open if self.kind == EntryKind::Step => v1::EntryState::Running,
            EntryState::Open => v1::EntryState::Waiting,
            EntryState::Succeeded => v1::EntryState::Succeeded,
            EntryState::Failed => v1::EntryState::Failed,
            EntryState::Cancelled => v1::EntryState::Cancelled,
        };
        v1::JournalEntry {
            kind: kind.into(),
            name: self.name.clone(),
            state: state.into(),
            attempt: self.attempt,
            result: outcome.result,
            error: outcome.error,
            started_at: Some(timestamp(self.started_at)),
            finished_at: self.finished_at.map(timestamp),
            id: self.id.clone(),
            due_at: self.due_at.map(timestamp),
            req_id: self.req_id.clone(),
            request: outcome.request,
            call: self.call.as_ref().map(|call| NestedCall {
                idempotency_key: call.key.clone(),
                agent_id: call.agent_id.clone(),
                attempts: call.attempts,
                guarded: call.is_guarded,
            }),
            order: self.order,
            replayed: false,
            kept: self.is_kept,
        }
    }
}

impl EntryOutcome {
    pub fn of_result(result: Option<Json>) -> Self {
        Self { result, ..Self::default() }
    }

    pub fn of_error(error: Error) -> Self {
        Self { error: Some(error), ..Self::default() }
    }

    pub fn bytes(&self) -> i64 {
        let result = self.result.as_ref().map_or(0, |result| result.text.len());
        let error = self.error.as_ref().map_or(0, prost::Message::encoded_len);
        let request = self.request.as_ref().map_or(0, prost::Message::encoded_len);
        (result + error + request) as i64
    }
}

#[cfg(test)]
mod tests {
    use super::{EntryKind::*, EntryState::*, *};

    #[test]
    fn an_ending_without_success_is_replayed_only_in_its_own_try_unless_the_handler_went_on() {
        let entry = |kind, state| EntryRecord { kind, state, try_id: "first".into(), ..EntryRecord::default() };
        let kept = |entry| EntryRecord { is_kept: true, ..entry };
        let rejected = || EntryRecord { is_unapproved: true, ..entry(Ask, Succeeded) };
        let unknown = Some(CallEntry { is_always_replayed: true, ..CallEntry::default() });
        // Whether it is replayed after a suspension, after a crash, and after a retry of its run.
        let cases = [
            ("a result", entry(Step, Succeeded), [true, true, true]),
            ("a step under way", entry(Step, Open), [false, false, false]),
            ("a failure", entry(Step, Failed), [true, false, false]),
            ("a failure that was handled", kept(entry(Call, Failed)), [true, true, true]),
            ("an unknown outcome", EntryRecord { call: unknown, ..entry(Call, Failed) }, [true, true, true]),
            ("a rejection", rejected(), [true, true, false]),
            ("a rejection that was handled", kept(rejected()), [true, true, true]),
            ("an abandoned receive", entry(Receive, Cancelled), [true, false, false]),
            ("a dropped call", kept(entry(Call, Cancelled)), [false, false, false]),
        ];
        for (name, entry, expected) in cases {
            let replayed = [("first", 0), ("second", 0), ("third", 1)]
                .map(|(try_id, generation)| entry.is_replayed(&try_id.into(), generation));
            assert_eq!(replayed, expected, "{name}");
        }
    }
}
