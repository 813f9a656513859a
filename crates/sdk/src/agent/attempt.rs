//! One attempt that the agent holds, and the states that it goes through.

use std::{collections::BTreeMap, task::Waker};

use reach_proto::v1;
use tokio_util::sync::CancellationToken;

use super::{output::HeldOutput, progress::ProgressBudget};

/// How far an attempt has come.
///
/// | From | Event | To |
/// |---|---|---|
/// | | the hub delivers it | `Queued` |
/// | `Queued` | it has a slot, and the agent is not unconfirmed | `Running` |
/// | `Queued` | it is cancelled before it starts | `Finished` |
/// | `Queued` | the agent connects again while it is unconfirmed | Dropped |
/// | `Running` | its handler begins to wait on its entries | `Waiting` |
/// | `Waiting` | the last such wait ends | `Running` |
/// | `Running`, `Waiting` | its handler returns or is unloaded, or the agent has no such skill | `Finished` |
/// | `Queued`, `Running`, `Waiting` | the drain runs out of time | Dropped |
/// | any, normally `Finished` | the hub acknowledges it | Dropped |
///
/// Dropped has no variant: a dropped attempt is one that `HeldAttempts` no longer has in its map. Cancellation is no
/// state either, but one of the [`Signals`], since a cancelled handler runs on until it returns.
pub enum AttemptState {
    /// It was delivered, and waits for a slot, or for the hub to confirm that the agent is alive.
    Queued,
    /// Its handler works.
    Running,
    /// Its handler waits on its entries, and has lent its slot.
    Waiting(v1::Lending),
    /// Its result is held until the hub acknowledges it.
    Finished(v1::AttemptResult),
}

/// How an attempt's task is told to stop.
#[derive(Clone, Default)]
pub struct Signals {
    /// The handler should stop.
    pub cancel: CancellationToken,
    /// The attempt was dropped while queued. It must neither start nor send a result, since it may be delivered anew.
    pub forget: CancellationToken,
}

pub struct Attempt {
    pub signals: Signals,
    pub progress_budget: ProgressBudget,
    pub state: AttemptState,
    pub output: HeldOutput,
    /// What it has asked of its journal and has no last answer to, by request id.
    pub requests: BTreeMap<i64, v1::EntryRequest>,
    /// The answers that its task has yet to take, and that task's waker.
    pub answers: Vec<v1::EntryAnswer>,
    pub waker: Option<Waker>,
}

impl Attempt {
    pub fn queued(signals: Signals) -> Self {
        Self {
            signals,
            progress_budget: ProgressBudget::default(),
            state: AttemptState::Queued,
            output: HeldOutput::default(),
            requests: BTreeMap::new(),
            answers: Vec::new(),
            waker: None,
        }
    }

    pub fn is_queued(&self) -> bool {
        matches!(self.state, AttemptState::Queued)
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state, AttemptState::Finished(_))
    }

    pub fn start(&mut self) {
        if self.is_queued() {
            self.state = AttemptState::Running;
        }
    }

    pub fn set_lending(&mut self, lending: v1::Lending) {
        if matches!(self.state, AttemptState::Running | AttemptState::Waiting(_)) {
            self.state = if lending.waiting { AttemptState::Waiting(lending) } else { AttemptState::Running };
        }
    }

    pub fn finish(&mut self, result: v1::AttemptResult) {
        self.state = AttemptState::Finished(result);
    }
}
