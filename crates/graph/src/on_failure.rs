//! The call that tells of a run's failure.

use reach_json::{Tree, array, object, quote};
use reach_proto::{
    Json, json,
    options::DEFAULT_HOPS,
    v1::{self, Fallback, RunState},
};

use crate::History;

/// How many failed nodes the payload lists.
const MAX_FAILED_NODES: usize = 20;

/// A run that has just ended.
pub struct FailedRun<'a> {
    /// With the state and the error that it has ended with.
    pub summary: &'a v1::Run,
    /// Where its nodes stand.
    pub history: &'a History,
    /// The ids of its nodes, in the graph's order.
    pub node_ids: Vec<&'a str>,
    /// For a child run: the hops that its nodes may have.
    pub hops: Option<i32>,
}

/// The most that is added to a given key of `on_failure`, to make it that of one failure.
pub(crate) const KEY_SUFFIX_BYTES: usize = 64;

impl FailedRun<'_> {
    /// The graph's `on_failure` with its whole payload, its key and its hops. It is `None` after a success or a cancel.
    pub fn call(&self, written: &Fallback, own_payload: &str) -> Option<Fallback> {
        if !matches!(self.summary.state(), RunState::Failed | RunState::TimedOut) {
            return None;
        }
        let run_id = &self.summary.run_id;
        let generation = self.history.generation;
        let idempotency_key = match written.idempotency_key.as_str() {
            "" => format!("{run_id}:failure-{generation}.on_failure"),
            given => format!("{given}:{run_id}:failure-{generation}"),
        };
        // It spends a hop, so that a graph which calls itself on failure comes to an end.
        let hops_left = (self.hops.unwrap_or(DEFAULT_HOPS) - 1).max(0);
        let max_hops = match self.hops {
            Some(_) => written.max_hops.map_or(hops_left, |own| own.min(hops_left)),
            None => written.max_hops.unwrap_or(hops_left),
        };
        let payload = Some(Json::new(self.payload(own_payload)));
        Some(Fallback { payload, data_mapping: None, idempotency_key, max_hops: Some(max_hops), ..written.clone() })
    }

    fn payload(&self, own_payload: &str) -> String {
        let summary = self.summary;
        let of_run = [
            ("run_id", quote(&summary.run_id)),
            ("graph_name", quote(&summary.graph_name)),
            ("state", quote(&json::choice("reach.v1.RunState", summary.state))),
            ("error", summary.error.as_ref().map_or("null".to_owned(), json::to_string)),
            ("failed_nodes", self.failed_nodes()),
        ];
        let own = Tree::new(own_payload);
        let kept = own.fields().filter(|(name, _)| of_run.iter().all(|(taken, _)| taken != name));
        let kept = kept.map(|(name, value)| (name, value.text()));
        object(kept.chain(of_run.iter().map(|(name, value)| (*name, value.as_str()))))
    }

    fn failed_nodes(&self) -> String {
        let mut failed = Vec::new();
        for (id, node) in self.node_ids.iter().zip(&self.history.nodes) {
            let Some(error) = &node.shown.error else { continue };
            let state = quote(&json::choice("reach.v1.NodeState", node.shown.state));
            failed.push(object([("id", &*quote(id)), ("state", &state), ("error", &json::to_string(error))]));
            if failed.len() == MAX_FAILED_NODES {
                break;
            }
        }
        array(failed)
    }
}
