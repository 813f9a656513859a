//! How a run fails when its own rules cannot be run, because they panic or its stored graph is refused.

use std::collections::HashMap;

use reach_graph::{FailedRun, History};
use reach_proto::{
    Code, Error, Json,
    time::{Micros, timestamp},
    v1::{CreateRunRequest, Node, NodeState, Run, RunEvent, RunState},
};

use super::{Notice, ParentCall};

pub struct BrokenRunEnding {
    pub events: Vec<RunEvent>,
    pub state: RunState,
}

/// The first time, only the cause is recorded. The next owner then cancels what is left, as after a timeout, for which
/// it evaluates nothing. If that owner breaks too, the run is ended here.
pub fn ending_of_broken_run(nodes: &[Node], history: &History, error: &Error, now: Micros) -> BrokenRunEnding {
    let was_stopping = history.error.is_some();
    let state = if was_stopping { RunState::Failed } else { RunState::Running };
    let mut events = Vec::new();
    for (node, progress) in nodes.iter().zip(&history.nodes) {
        if !was_stopping || progress.shown.state().has_ended() {
            continue;
        }
        // Nothing here stops a node's call, so a retry must not take it for undone.
        let may_have_started = progress.shown.state() != NodeState::Pending;
        let cause = if may_have_started { Code::OutcomeUnknown.error(&error.message) } else { error.clone() };
        let node_id = node.id.clone();
        events.push(RunEvent { node_id, state: NodeState::Failed.into(), error: Some(cause), ..Default::default() });
    }
    let generation = history.generation;
    events.push(RunEvent { run_state: state.into(), generation, error: Some(error.clone()), ..Default::default() });
    for (seq, event) in (history.seq + 1..).zip(&mut events) {
        event.seq = seq;
        event.at = Some(timestamp(now));
    }
    BrokenRunEnding { events, state }
}

/// `events` are those that end the run. Its `on_failure` is called without its mappings, which may be what broke.
pub fn notices_of_broken_run(
    summary: &Run,
    graph: &CreateRunRequest,
    mut history: History,
    events: &[RunEvent],
    parent: Option<&ParentCall>,
) -> Vec<Notice> {
    let node_ids: Vec<_> = graph.nodes.iter().map(|node| node.id.as_str()).collect();
    let places: HashMap<_, _> = node_ids.iter().copied().zip(0..).collect();
    for event in events {
        history.apply(places.get(event.node_id.as_str()).copied(), event);
    }
    let failed = FailedRun { summary, history: &history, node_ids, hops: parent.map(|parent| parent.hops) };
    let call = graph.on_failure.as_ref().and_then(|call| failed.call(call, Json::given(&call.payload).unwrap_or("{}")));
    Notice::of_ending(summary, &history, parent, call)
}
