//! What a run has to tell the router: news for the call that began it, or its `on_failure`.

use reach_graph::History;
use reach_proto::{
    Code, Error,
    v1::{Fallback, Run},
};

/// The call of a saved graph, for which a child run works.
#[derive(Clone, Debug, Default)]
pub struct ParentCall {
    pub key: String,
    /// Tells it from the other calls that its key has had.
    pub serial: i64,
    /// How many calls had the run before it, as when its parent is retried.
    pub generation: i32,
    /// The nearest run above it, if there is one.
    pub run_id: String,
    /// What is left for the run's nodes.
    pub hops: i32,
    /// What the router needs to put the nodes' calls beneath it.
    pub ancestors: Vec<u8>,
}

/// It has either a `parent` or a `failure_call`.
#[derive(Clone, Debug, Default)]
pub struct Notice {
    /// The run as it stood then.
    pub run: Option<Run>,
    pub parent: Option<ParentCall>,
    /// Set if the run has ended, and did not succeed.
    pub error_for_parent: Option<Error>,
    pub failure_call: Option<Fallback>,
}

impl Notice {
    /// Those for a run that has just ended.
    pub fn of_ending(
        run: &Run,
        history: &History,
        parent: Option<&ParentCall>,
        failure_call: Option<Fallback>,
    ) -> Vec<Self> {
        let mut notices = Vec::new();
        if let Some(parent) = parent {
            notices.push(Self { error_for_parent: error_for_parent(run, history), ..Self::for_parent(run, parent) });
        }
        if failure_call.is_some() {
            notices.push(Self { run: Some(run.clone()), failure_call, ..Self::default() });
        }
        notices
    }

    /// Tells a call where its run stands.
    pub fn for_parent(run: &Run, parent: &ParentCall) -> Self {
        Self { run: Some(run.clone()), parent: Some(parent.clone()), ..Self::default() }
    }
}

/// How the call of a graph fails, unless its run has succeeded.
pub fn error_for_parent(run: &Run, history: &History) -> Option<Error> {
    let is_unknown = |error: &&Error| error.kind() == Code::OutcomeUnknown;
    // An unknown outcome decides the code, so that nothing above falls back or tries again by itself.
    let mut node_errors = history.nodes.iter().filter_map(|node| node.shown.error.as_ref());
    let unknown = node_errors.clone().find(is_unknown);
    let own = run.error.as_ref()?;
    let cause = unknown.filter(|_| !is_unknown(&own)).unwrap_or(own);
    let message = format!("the run {} of `{}` did not succeed: {}", run.run_id, run.graph_name, cause.message);
    let error = match cause.kind() {
        Code::OutcomeUnknown | Code::TimedOut | Code::Cancelled | Code::BudgetExceeded | Code::HopsExceeded => {
            Error { message, ..cause.clone() }
        }
        // Any other code would seem to be about the call itself, as if no graph had been found or run.
        code => Code::HandlerFailed.error(message).with("cause_code", code.name()),
    };
    // A fresh retry of the parent must know that it could pay again for a call beneath one of the handlers.
    let has_unknown_cause = node_errors.any(|error| error.detail("cause_code") == Code::OutcomeUnknown.name());
    let error = if has_unknown_cause { error.with("cause_code", Code::OutcomeUnknown.name()) } else { error };
    Some(error.with("run_id", run.run_id.as_str()))
}
