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
    /// Set if the owner lets the run go. Only such a commit may have no events.
    pub unloading: Option<Unloading>,
}

pub struct Creation {
    pub team: Team,
    pub key: String,
    pub fingerprint: [u8; 16],
    pub parent_span_id: String,
    pub graph: Vec<u8>,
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
        self.events.is_empty() && self.unloading.is_none()
    }
}
