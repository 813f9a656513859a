//! Checks the keys of a graph that are about its whole run.

use reach_card::Schema;
use reach_json::Kind;
use reach_proto::{
    Error, Json,
    options::Options,
    trace,
    v1::{CreateRunRequest, Fallback},
};

use super::{
    checker::{Checker, NodeContext},
    nodes::StepKind,
};
use crate::on_failure::KEY_SUFFIX_BYTES;
use crate::{Doc, Schedule, graph::Step};

/// What is read once a run has ended may come from any node, so it is checked against no node's ancestors.
const AFTER_EVERY_NODE: NodeContext = NodeContext { node: usize::MAX, has_item: false };

impl Checker<'_> {
    pub(super) fn check_run_options(&mut self, request: &CreateRunRequest) {
        if request.nodes.is_empty() && !request.open {
            self.faults.add_missing("nodes", "must list at least one node");
        }
        let is_valid_trace_id = request.trace_id.is_empty() || trace::trace_id(&request.trace_id).is_some();
        (Options { place: "", faults: self.faults })
            .duration("timeout_ms", request.timeout_ms)
            .duration("max_duration_ms", request.max_duration_ms)
            .labels(&request.labels)
            .budget(&request.budget)
            .require(request.graph_name.len() <= 1024, "graph_name", "is longer than 1024 bytes")
            .require(is_valid_trace_id, "trace_id", trace::BAD_TRACE_ID);
        if let Some(schedule) = &request.schedule {
            Schedule::compile(schedule, self.faults);
        }
    }

    pub(super) fn input_schema(&mut self, request: &CreateRunRequest, input: &Doc) -> Option<Schema> {
        let schema = Schema::compile(Json::given(&request.input_schema)?, "input_schema", self.faults)?;
        if request.schedule.is_some()
            && let Err(violation) = schema.admit(input.text())
        {
            let fault = format!("is what scheduled runs get, and does not fit `input_schema`: {violation}");
            self.faults.add("input", fault);
        }
        Some(schema)
    }

    pub(super) fn output(&mut self, request: &CreateRunRequest) -> Result<Option<Step>, Error> {
        if Json::given(&request.output).is_none() {
            return Ok(None);
        }
        let written = self.object("output", &request.output)?;
        Ok(Some(Step { mapping: self.mapping("output", AFTER_EVERY_NODE, &written), ..Step::default() }))
    }

    pub(super) fn on_failure(&mut self, request: &CreateRunRequest) -> Result<Option<Box<(Fallback, Step)>>, Error> {
        let Some(written) = &request.on_failure else { return Ok(None) };
        let step = self.step("on_failure", AFTER_EVERY_NODE, written, StepKind::Call)?;
        let longest_key = self.limits.key_bytes.saturating_sub(KEY_SUFFIX_BYTES);
        if written.idempotency_key.len() > longest_key {
            let message = format!("is longer than {longest_key} bytes, which leaves no room for the run's id");
            self.faults.add("on_failure.idempotency_key", message);
        }
        if step.payload.kind() != Kind::Object {
            self.faults.add("on_failure.payload", "must be an object, since the run's fields are added to it");
        }
        Ok(Some(Box::new((written.clone(), step))))
    }
}
