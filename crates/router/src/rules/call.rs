//! One call in memory, and what can happen to it. `step.rs` says what follows from each input in each phase.

use std::{collections::VecDeque, sync::Arc};

use reach_matching::Payload;
use reach_proto::{
    Json,
    ids::{AttemptId, OfferId, RouterId},
    internal::{Choice, Declined, Placement, Withdrawal},
    names::Name,
    time::Micros,
    v1,
};

use super::{
    AgentId, CallKey, CallRecord, EntryNews, Follower, GateNews, Keeping, Lending, Report, Submission, Turn,
    TurnChange, Waiter, WaiterId,
    journal::Journal,
    open_requests::OpenRequests,
    parts::{queue::QueuePlace, waiting_limits::Reservation},
    unstored_output::UnstoredOutput,
    waiters::Waiters,
};

/// The most parents that one call tells of its end. Further ones are never told that it only waits, and so stay loaded.
const MAX_SUBSCRIBERS: usize = 1000;

pub struct Call {
    pub key: CallKey,
    pub phase: Phase,
    /// What has happened to it while a read or a write was under way.
    pub inputs: VecDeque<Input>,
    pub waiters: Waiters,

    /// The version of its row, or 0 if there is none.
    pub version: i64,
    pub record: CallRecord,
    pub payload: Payload,
    pub result: Arc<str>,
    /// What is to commit with its next row.
    pub withdrawals: Vec<Withdrawal>,
    pub discarded_journals: Vec<Vec<u8>>,
    pub turn_changes: Vec<TurnChange>,
    pub output: UnstoredOutput,
    /// The places in queues that its row names. A row without one of them leaves that queue.
    pub stored_turns: Vec<Turn>,
    /// While a conditional claim is being written: the record that is written if its queue refuses it.
    pub record_if_refused: Option<Box<CallRecord>>,
    /// As of its last write. Nested calls may have added to it since.
    pub usage: Option<Json>,
    /// Its record has changed, and is to be stored once its inputs have run out.
    pub is_row_changed: bool,
    /// Other routers are to be told of its next row.
    pub must_tell_peers: bool,

    /// Where it may go, best first.
    pub choices: VecDeque<Choice>,
    pub declined: Vec<Declined>,
    /// The agent whose attempt went silent.
    pub avoided: Option<Name>,
    /// Another router chose this one for it, so it stays if an agent here has room.
    pub was_sent_here: bool,
    /// It has been loaded from its backlog, and so has a place in the queue.
    pub is_from_backlog: bool,
    /// The requests of whose end it has been told. A report that one of them is pending is outdated.
    pub ended_requests: Vec<String>,

    /// Loaded when an input first needs it.
    pub journal: Option<Box<Journal>>,
    /// A read or a write of its journal alone is under way. Its phase stays as it is meanwhile.
    pub is_using_journal_table: bool,
    pub timer: Option<Micros>,
    pub attempt: Option<Attempt>,
    /// Its part of the limits on waiting calls, while it has no slot.
    pub reservation: Option<Reservation>,
}

pub enum Phase {
    /// The ledger has not been asked about the key.
    Unread,
    Reading,
    Writing,
    /// No call has the key.
    Free,
    Bidding(Vec<Bidder>),
    Gated(Gate),
    Queued(QueuePlace),
    Working,
    BackingOff,
    /// It is open, and is only a row: it is suspended, at its gate, in a back-off or a backlog, or waits for a turn.
    Unloaded,
    /// This other router has it.
    Remote(RouterId),
    Ended,
}

/// An agent that has been offered a call.
pub struct Bidder {
    pub offer_id: OfferId,
    pub choice: Choice,
    /// From 0 to 1, once it has answered.
    pub bid: Option<f64>,
}

/// The approval that a call waits for.
pub struct Gate {
    /// The idempotency key of its request.
    pub request_key: String,
    pub approver: Name,
    /// Known once the tracker has made the request.
    pub req_id: Option<String>,
}

/// The attempt whose slot a call has.
pub struct Attempt {
    pub agent: AgentId,
    pub id: AttemptId,
    pub stage: AttemptStage,
    /// When its silence began to count.
    pub silent_since: Micros,
    /// After a restart, the agent gets until then to hand in a result that it has been holding.
    pub grace_until: Micros,
    pub lending: Lending,
    /// How many of the call's retries were spent when it began.
    pub earlier_retries: i32,
    /// Made at its first entry.
    pub requests: Option<Box<OpenRequests>>,
    /// Under a rate: its place there, and when it was claimed.
    pub rate_start: Option<Box<(Turn, Micros)>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum AttemptStage {
    /// The agent cannot have it yet.
    Claimed,
    /// The agent may have it.
    Sent,
    /// The agent has said that its handler works.
    Started,
}

pub enum Input {
    Submitted(Arc<Submission>, Waiter),
    Asked(Waiter),
    HungUp(WaiterId),
    /// Load the call, if it is not in memory.
    Load,
    /// Another router has written this version of its row.
    RowChanged(i64),
    /// Its row's `wake_at` has come.
    Wake,
    /// The queue has room for it.
    LeaveBacklog,
    /// A client's nested call, which is an entry of this one.
    Child(Box<Child>),
    EntryChanged(Follower, Box<EntryNews>),
    Attempt(AgentId, AttemptId, AttemptNews),
    Bid(v1::Bid),
    GateChanged(Box<GateNews>),
    Timer,
}

/// A nested call on its way past its parent.
pub struct Child {
    pub key: CallKey,
    pub submission: Arc<Submission>,
    pub waiter: Waiter,
    /// The parent's row has been read for its sake.
    pub has_fresh_parent: bool,
}

/// What is learned of one attempt.
pub enum AttemptNews {
    Reported(Report),
    /// Its agent has a new stream.
    Reattached,
    AgentLost(Departure),
    /// Its agent has connected to another router.
    AgentMoved,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Departure {
    /// It was being stopped, as in a deploy.
    Graceful,
    Sudden,
}

impl Call {
    pub fn new(key: CallKey) -> Self {
        Self {
            key,
            phase: Phase::Unread,
            inputs: VecDeque::new(),
            waiters: Waiters::default(),
            version: 0,
            record: CallRecord::default(),
            payload: Payload::default(),
            result: Arc::default(),
            withdrawals: Vec::new(),
            discarded_journals: Vec::new(),
            turn_changes: Vec::new(),
            output: UnstoredOutput::default(),
            stored_turns: Vec::new(),
            record_if_refused: None,
            usage: None,
            is_row_changed: false,
            must_tell_peers: false,
            choices: VecDeque::new(),
            declined: Vec::new(),
            avoided: None,
            was_sent_here: false,
            is_from_backlog: false,
            ended_requests: Vec::new(),
            journal: None,
            is_using_journal_table: false,
            timer: None,
            attempt: None,
            reservation: None,
        }
    }

    /// What a router needs to go on placing it.
    pub fn placement(&self) -> Placement {
        let approved_payload = if self.record.approvals.is_empty() { "" } else { self.payload.text() };
        Placement {
            choices: self.choices.iter().cloned().collect(),
            declined: self.declined.clone(),
            avoided: self.avoided.as_deref().unwrap_or_default().to_owned(),
            approvals: self.record.approvals.clone(),
            created_at: self.record.created_at.0,
            approved_payload: approved_payload.to_owned(),
        }
    }

    pub fn set_placement(&mut self, placement: Placement) {
        self.choices = placement.choices.into();
        self.declined = placement.declined;
        self.avoided = (!placement.avoided.is_empty()).then(|| Name::stored(&placement.avoided));
    }

    /// What it counts for against the limit on waiting bytes.
    pub fn bytes(&self) -> usize {
        self.payload.text().len() + self.record.intent.len()
    }

    /// The one agent that its present choice allows, or empty.
    pub fn target(&self) -> &str {
        self.choices.front().map_or("", |choice| &choice.agent)
    }

    /// Whether its inputs have to wait for the database.
    pub fn is_busy(&self) -> bool {
        self.is_using_journal_table || matches!(self.phase, Phase::Reading | Phase::Writing)
    }

    /// Whether anything is to be done once its inputs have run out. For most calls nothing is.
    pub fn needs_settling(&self) -> bool {
        let has_waited = self.record.paused_since.is_some() && self.attempt.is_some();
        self.journal.is_some() || self.has_unstored_changes() || has_waited || self.waiters.need_settling()
    }

    pub fn has_unstored_changes(&self) -> bool {
        self.is_row_changed || self.output.needs_write() || self.journal.as_deref().is_some_and(Journal::has_unwritten)
    }

    /// Whether this router has nothing more to do for it.
    pub fn can_be_forgotten(&self) -> bool {
        match self.phase {
            _ if self.is_using_journal_table => false,
            Phase::Unread | Phase::Free | Phase::Ended | Phase::Remote(_) => true,
            Phase::Unloaded => self.waiters.is_empty(),
            _ => false,
        }
    }

    /// Whether a nested call of it may not have ended.
    pub fn may_have_open_calls(&self) -> bool {
        match &self.journal {
            Some(journal) => journal.open_calls().next().is_some(),
            None => self.record.has_entries(),
        }
    }

    pub fn keep_at_least(&mut self, keeping: Keeping) {
        if self.record.keeping < keeping {
            self.record.keeping = keeping;
            self.is_row_changed = true;
        }
    }

    /// Whether no work is under way for it, and it waits for neither a slot nor a retry that is soon due.
    pub fn only_waits(&self) -> bool {
        match self.phase {
            Phase::Unloaded => self.record.wake_at.is_some() && !self.record.is_in_backlog,
            Phase::Working => self.attempt.as_ref().is_some_and(Attempt::only_waits),
            _ => false,
        }
    }

    /// Names the parents that wait for it in its record. Says whether any was new.
    pub fn subscribe_parents(&mut self) -> bool {
        let subscribers = &mut self.record.subscribers;
        let mut has_new = false;
        for parent in self.waiters.parents_mut() {
            if !subscribers.contains(&parent.subscriber) && subscribers.len() < MAX_SUBSCRIBERS {
                subscribers.push(parent.subscriber.clone());
                has_new = true;
            }
        }
        has_new
    }

    pub fn journal(&self) -> &Journal {
        self.journal.as_ref().expect("`step` loads the journal for each input that needs it")
    }

    pub fn journal_mut(&mut self) -> &mut Journal {
        self.journal.as_mut().expect("`step` loads the journal for each input that needs it")
    }

    /// Those of its attempt, if it has one.
    pub fn requests_mut(&mut self) -> Option<&mut OpenRequests> {
        Some(self.attempt.as_mut()?.requests.get_or_insert_default())
    }
}

impl Attempt {
    /// The latest attempt of `record`.
    pub fn new(agent: AgentId, record: &CallRecord, stage: AttemptStage, now: Micros) -> Self {
        Self {
            agent,
            id: record.attempt_id.clone(),
            stage,
            silent_since: now,
            grace_until: Micros::ZERO,
            lending: Lending::None,
            earlier_retries: record.retries,
            requests: None,
            rate_start: None,
        }
    }

    pub fn only_waits(&self) -> bool {
        self.lending == Lending::WhileWaiting && self.requests.as_ref().is_some_and(|requests| requests.all_only_wait())
    }
}

impl Phase {
    /// Whether the call is open, and no other router is known to have it.
    pub fn is_open_here(&self) -> bool {
        matches!(
            self,
            Self::Bidding(_) | Self::Gated(_) | Self::Queued(_) | Self::Working | Self::BackingOff | Self::Unloaded
        )
    }

    /// For the log.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Unread => "unread",
            Self::Reading => "reading",
            Self::Writing => "writing",
            Self::Free => "free",
            Self::Bidding(_) => "bidding",
            Self::Gated(_) => "gated",
            Self::Queued(_) => "queued",
            Self::Working => "working",
            Self::BackingOff => "backing off",
            Self::Unloaded => "unloaded",
            Self::Remote(_) => "remote",
            Self::Ended => "ended",
        }
    }
}

impl Gate {
    /// Why the call waits, once its request is made.
    pub fn reason(&self) -> Option<String> {
        self.req_id.as_ref().map(|req_id| v1::Request::waiting_reason(&self.approver, req_id))
    }
}
