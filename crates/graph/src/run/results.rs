//! What an ended run gives to others: its output, and its `on_failure`.

use reach_json::object;
use reach_proto::{
    Code, Error,
    internal::Shape,
    v1::{self, Fallback},
};

use super::{Effect, Run};
use crate::{FailedRun, binding::Scope, graph::Step};

impl Run {
    /// Has the result stored, if the run needs one. Without an `output`, a child run gives those of its last nodes.
    pub(super) fn give_output(&mut self) -> Result<(), Error> {
        let output = match &self.graph.output {
            Some(step) => self.payload_of(step),
            None if self.is_child => Ok(self.outputs_of_last_nodes()),
            None => return Ok(()),
        };
        let output = output.map_err(|error| Error { message: format!("`output`: {}", error.message), ..error })?;
        reach_json::check(&output, self.limits.json)
            .map_err(|invalid| Code::InvalidResult.unreadable("the graph's output", "max_payload_bytes", &invalid))?;
        self.effects.push(Effect::Output(output));
        Ok(())
    }

    fn outputs_of_last_nodes(&self) -> String {
        let last_nodes = self.graph.nodes.iter().zip(&self.outputs).filter(|(node, _)| node.children.is_empty());
        object(last_nodes.filter_map(|(node, output)| Some((node.id.as_str(), output.as_ref()?.text()))))
    }

    /// A step's own payload, with what it maps.
    pub(super) fn payload_of(&self, step: &Step) -> Result<String, Error> {
        // With an empty shape, nothing is taken from a node's parents.
        let scope = Scope { graph: &self.graph, outputs: &self.outputs, node: 0, item: None };
        Ok(scope.bind(step, &Shape::default())?.payload)
    }

    /// The call to make for the run's ending, if there is one. `hops` is as in [`FailedRun`].
    pub fn failure_call(&self, summary: &v1::Run, hops: Option<i32>) -> Option<Fallback> {
        let (written, step) = self.graph.on_failure.as_deref()?;
        // A mapping that finds nothing must not keep the failure from being told.
        let own_payload = self.payload_of(step).unwrap_or_else(|_| step.payload.text().to_owned());
        let node_ids = self.graph.nodes.iter().map(|node| node.id.as_str()).collect();
        FailedRun { summary, history: &self.history, node_ids, hops }.call(written, &own_payload)
    }
}
