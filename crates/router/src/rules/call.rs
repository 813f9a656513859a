//! One call in memory, and what can happen to it.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use reach_matching::Payload;
use reach_proto::{
    Error,
    names::Name,
    time::Micros,
    v1::{self, Candidate},
};

use super::{Key, Record, Report, bidding::Auction, queue::Place};
pub use crate::outbox::Outbox;

pub struct Call {
    pub key: Key,
    pub phase: Phase,
    /// The version of its row; 0 if there is none.
    pub version: i64,
    pub record: Record,
    pub payload: Payload,
    pub result: Arc<str>,
    /// Where it may go, best first.
    pub choices: VecDeque<Choice>,
    /// Who has declined it: a skill, an agent, and the reason.
    pub declined: Vec<(String, Name, String)>,
    /// The agent whose attempt went silent.
    pub avoided: Option<Name>,
    pub waiters: Vec<Waiter>,
    /// The serial number of the waiter that began it.
    pub founder: u64,
    pub children: BTreeSet<Key>,
    pub inputs: VecDeque<Input>,
    pub timer: Option<Micros>,
    pub attempt: Option<Attempt>,
    /// The skill under which it counts against the limits on waiting calls.
    pub counted: Option<String>,
}

pub enum Phase {
    /// The ledger has not been asked about the key.
    Unread,
    Reading,
    Writing,
    /// No call has the key.
    Free,
    Bidding(Box<Auction>),
    Gated(Gate),
    Queued(Place),
    Working,
    BackingOff,
    /// Another router has it.
    Remote,
    Ended,
}

/// The approval that a call waits for.
pub struct Gate {
    pub key: String,
    pub approval: String,
    pub req_id: String,
}

/// The attempt whose slot a call has.
pub struct Attempt {
    pub agent: Name,
    pub id: String,
    /// Whether the agent may have it.
    pub sent: bool,
    pub started: bool,
    /// When its silence began to count.
    pub silent_since: Micros,
    /// After a restart, the agent gets until then to hand in a result that it has been holding.
    pub grace_until: Micros,
}

pub enum Input {
    Submitted(Box<Submission>),
    Asked(Waiter),
    HungUp(u64),
    /// Load the call, if it is not in hand.
    Look,
    /// A nested call, which goes by its parent so that a stopped handler starts nothing.
    Child(Key, Box<Submission>),
    ParentStopped,
    Attempt(Name, String, News),
    Bid(v1::Bid),
    GateMoved(String, Box<Result<v1::Request, Error>>),
    Timer,
}

/// What is learned of one attempt.
pub enum News {
    Reported(Report),
    /// Its agent has a new stream, and does or does not hold it.
    Reattached {
        held: bool,
    },
    AgentLost,
}

/// A checked envelope.
pub struct Submission {
    pub record: Record,
    pub payload: Payload,
    /// A refusal here counts only if the key has no call yet.
    pub choices: Result<VecDeque<Choice>, Error>,
    pub pool: bool,
    pub parent: Option<Key>,
    /// The key was made from its parent's.
    pub derived_key: bool,
    /// Nobody else uses the key, so there is no conflict to look for.
    pub private_key: bool,
    pub waiter: Waiter,
}

/// A skill that may get a call.
#[derive(Clone, Debug)]
pub struct Choice {
    pub skill: String,
    pub route: Option<Candidate>,
    /// The only agent that may, if any.
    pub agent: String,
}

/// Somebody who wants to hear of a call.
pub struct Waiter {
    pub outbox: Outbox,
    pub serial: u64,
    pub wish: Wish,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Wish {
    /// A caller, who wants the outcome.
    Outcome,
    /// A caller, who wants what comes before it too.
    Events,
    /// Where it stands now.
    State,
    /// Its outcome, without keeping it waiting.
    Ending,
    /// To cancel it, and hear its outcome. With `own_only`, somebody else's call is refused.
    Cancel { by: String, own_only: bool },
}

impl Call {
    pub fn new(key: Key) -> Self {
        Self {
            key,
            phase: Phase::Unread,
            version: 0,
            record: Record::default(),
            payload: Payload::default(),
            result: Arc::default(),
            choices: VecDeque::new(),
            declined: Vec::new(),
            avoided: None,
            waiters: Vec::new(),
            founder: 0,
            children: BTreeSet::new(),
            inputs: VecDeque::new(),
            timer: None,
            attempt: None,
            counted: None,
        }
    }

    pub fn has_callers(&self) -> bool {
        self.waiters.iter().any(Waiter::is_caller)
    }

    /// The one agent that its present choice allows, or empty.
    pub fn target(&self) -> &str {
        self.choices.front().map_or("", |choice| &choice.agent)
    }
}

impl Waiter {
    pub fn is_caller(&self) -> bool {
        matches!(self.wish, Wish::Outcome | Wish::Events)
    }
}
