//! Which stored calls wait for a slot in memory, and which as rows alone.
//!
//! The queue holds the oldest calls of each backlog. The others are loaded as it runs low.

use std::collections::HashMap;

use crate::rules::BacklogId;

/// The most calls of one backlog in the queue, and their bytes.
pub const QUEUED_CALLS: usize = 1000;
pub const QUEUED_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Backlogs(HashMap<BacklogId, Backlog>);

#[derive(Default, PartialEq)]
struct Backlog {
    queued_calls: usize,
    queued_bytes: usize,
    has_rows: bool,
}

impl Backlogs {
    /// Whether a further call has to wait as a row: the queue is full, or older ones wait so.
    pub fn is_behind(&self, id: &BacklogId) -> bool {
        self.0.get(id).is_some_and(|backlog| {
            backlog.has_rows || backlog.queued_calls >= QUEUED_CALLS || backlog.queued_bytes >= QUEUED_BYTES
        })
    }

    pub fn has_rows(&self, id: &BacklogId) -> bool {
        self.0.get(id).is_some_and(|backlog| backlog.has_rows)
    }

    /// The backlogs that have rows, each with whether its part of the queue is half empty.
    pub fn with_rows(&self) -> impl Iterator<Item = (&BacklogId, bool)> {
        let runs_low = |own: &Backlog| own.queued_calls <= QUEUED_CALLS / 2 && own.queued_bytes <= QUEUED_BYTES / 2;
        self.0.iter().filter(|(_, backlog)| backlog.has_rows).map(move |(id, backlog)| (id, runs_low(backlog)))
    }

    pub fn enter_queue(&mut self, id: &BacklogId, bytes: usize) {
        self.change(id, |backlog| {
            backlog.queued_calls += 1;
            backlog.queued_bytes += bytes;
        });
    }

    pub fn leave_queue(&mut self, id: &BacklogId, bytes: usize) {
        self.change(id, |backlog| {
            backlog.queued_calls -= 1;
            backlog.queued_bytes -= bytes;
        });
    }

    pub fn set_has_rows(&mut self, id: &BacklogId, has_rows: bool) {
        self.change(id, |backlog| backlog.has_rows = has_rows);
    }

    /// Takes the ledger's list of the backlogs that have rows.
    pub fn set_listed(&mut self, listed: &[BacklogId]) {
        self.0.values_mut().for_each(|backlog| backlog.has_rows = false);
        self.0.retain(|_, backlog| *backlog != Backlog::default());
        listed.iter().for_each(|id| self.set_has_rows(id, true));
    }

    fn change(&mut self, id: &BacklogId, change: impl FnOnce(&mut Backlog)) {
        let backlog = self.0.entry(id.clone()).or_default();
        change(backlog);
        if *backlog == Backlog::default() {
            self.0.remove(id);
        }
    }
}
