//! What a write learns from the tables that all routers share: tallies and turns.

use reach_proto::{Error, Json, usage::Amounts};

use super::{CallKey, OutputWrite, TallyId};

/// What a write, of a row or of entries alone, does with tallies.
#[derive(Debug, Default)]
pub struct TallyAccess {
    pub output: Option<OutputWrite>,
    /// The tally whose usage the receipt is to have.
    pub report_on: Option<TallyId>,
    /// The budgets to check once the output is added, each with the tally that it covers.
    pub budgets: Vec<(TallyId, Amounts)>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Receipt {
    pub usage: Option<Json>,
    pub own_usage: Amounts,
    pub over_budget: Option<Error>,
    /// The call's output has passed a limit.
    pub too_much_output: Option<Error>,
    pub turn: Option<TurnAnswer>,
    /// The waiting row was written in place of a conditional claim.
    pub is_claim_refused: bool,
    /// Unloaded calls that are next in a queue, and can take their turns now.
    pub next_in_turn: Vec<CallKey>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TurnAnswer {
    Taken,
    Deadlock,
}

impl TallyAccess {
    pub fn is_empty(&self) -> bool {
        self.output.is_none() && self.report_on.is_none() && self.budgets.is_empty()
    }
}
