//! What one run stores at a time.

use std::sync::Arc;

use prost::Message;
use reach_graph::Job;
use reach_proto::{
    ids::RunId,
    internal::Withdrawal,
    names::Team,
    time::Micros,
    v1::{Run, RunEvent},
};
use reach_storage::{StoredForm, stored};

use super::{Verdict, claims::ClaimChanges};
use crate::rules::{Notice, ParentCall};

/// The next events of one run, and what goes with them.
#[derive(Default)]
pub struct Commit {
    pub run_id: RunId,
    pub first_seq: i64,
    pub events: Vec<u8>,
    pub outputs: Vec<(Job, Arc<str>)>,
    /// Set if the run's own state has changed.
    pub summary: Option<Run>,
    pub creation: Option<Creation>,
    /// Set if the events end nodes that wait for an approval.
    pub withdrawal: Option<Withdrawal>,
    /// The nodes that the events add, each list with the place of its first, as a stored graph.
    pub added_nodes: Vec<(usize, Vec<u8>)>,
    /// The run's own result.
    pub output: Option<String>,
    /// Set if the run has a new parent.
    pub parent: Option<ParentCall>,
    pub notices: Vec<(Team, Notice)>,
    pub claims: ClaimChanges,
    /// A commit with these may have no events.
    pub verdicts: Vec<Verdict>,
    /// Set if the owner lets the run go. Such a commit may have no events either.
    pub unloading: Option<Unloading>,
}

pub struct Creation {
    pub team: Team,
    pub key: RunKey,
    pub fingerprint: [u8; 16],
    pub parent_span_id: String,
    pub graph: Vec<u8>,
}

/// What keeps a run from being made twice.
#[derive(Clone)]
pub enum RunKey {
    /// A user's idempotency key, which may be empty.
    Given(String),
    /// The id that the router gives the run of a graph's call.
    Child(Vec<u8>),
    /// A saved graph's name, and a time of its schedule.
    Scheduled(String, Micros),
}

impl RunKey {
    /// The hub's own keys start with a byte that UTF-8 never has, so no user can give one.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        match self {
            Self::Given(key) if key.is_empty() => None,
            Self::Given(key) => Some(key.as_bytes().to_vec()),
            Self::Child(id) => Some([&[0xff], &id[..]].concat()),
            Self::Scheduled(name, time) => Some([&[0xfe], &time.0.to_be_bytes()[..], name.as_bytes()].concat()),
        }
    }
}

pub struct Unloading {
    /// How often the run had been unloaded when this owner loaded it.
    pub unloads_before: i64,
    pub wake_at: Option<Micros>,
    pub last_progress_at: Micros,
}

#[derive(Debug, PartialEq)]
pub enum Committed {
    Done,
    /// Somebody else owns the run, or has written these events' numbers.
    Overtaken,
    /// The key has a run already.
    Duplicate {
        first: Box<Run>,
        fingerprint: Vec<u8>,
    },
}

impl Commit {
    pub fn new(run_id: &RunId) -> Self {
        Self { run_id: run_id.clone(), ..Self::default() }
    }

    pub fn add(&mut self, event: &RunEvent) {
        if self.events.is_empty() {
            self.first_seq = event.seq;
        }
        stored::RunEvent::from_live(event).encode_length_delimited(&mut self.events).expect("a vector grows as needed");
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && self.verdicts.is_empty() && self.unloading.is_none()
    }
}
