//! A call's output between its arrival and its commit.

use reach_proto::{Error, ids::AttemptId};

use super::OutputChange;

#[derive(Default)]
pub struct UnstoredOutput {
    pub changes: Vec<OutputChange>,
    /// The latest output that its agent has not been told is stored.
    pub unacknowledged: Option<(AttemptId, i64)>,
    /// A step waits to hear whether the budgets allow it.
    pub needs_budget_check: bool,
    /// Set once a write has found one of its budgets spent.
    pub over_budget: Option<Error>,
    /// The refusal that its handler was last given for a budget, which may be a nested call's own.
    pub last_budget_refusal: Option<Error>,
}

impl UnstoredOutput {
    pub fn needs_write(&self) -> bool {
        !self.changes.is_empty() || self.needs_budget_check
    }
}
