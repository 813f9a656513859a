//! Checks one node: its parents, its approval or its task, its call and its fallback.

use std::collections::HashSet;

use reach_card::AnswerSchema;
use reach_json::{Kind, Tree, child_place};
use reach_proto::{
    Error, Json,
    names::{Name, check_request_type},
    options::Options,
    v1::{self, CallHeader, CallRequest},
};

use super::checker::{Checker, NodeContext, check_limit};
use crate::{
    Doc,
    graph::{Node, Step},
    tolerance::Tolerance,
};

const TEN_YEARS_MS: i64 = 315_360_000_000;

/// What a step is for.
#[derive(Clone, Copy)]
pub enum StepKind<'a> {
    /// A node's own call.
    Call,
    /// An approval or a task, which has a payload but no intent.
    ForMember,
    /// A fallback, which inherits what it leaves out from this primary step.
    FallbackOf(&'a Step),
}

impl Checker<'_> {
    /// `graph_mapping` is this node's entry in the graph's own `data_mapping`.
    pub(super) fn node(
        &mut self,
        index: usize,
        node: &v1::Node,
        graph_mapping: Option<&Tree<'_>>,
    ) -> Result<Node, Error> {
        let place = format!("nodes[{index}]");
        let context = NodeContext { node: self.earlier_nodes + index, has_item: !node.for_each.is_empty() };
        let parents = self.parents(&place, node);
        if let Some(approval) = &node.approval {
            self.check_approval(&place, node, approval);
        }
        if let Some(task) = &node.task {
            self.check_task(&place, node, task);
        }

        let kind = if node.approval.is_some() || node.task.is_some() { StepKind::ForMember } else { StepKind::Call };
        let mut primary = self.step(&place, context, &call_fields(node), kind)?;
        if let Some(written) = graph_mapping {
            self.add_graph_mapping(&mut primary, &node.id, context, written);
        }
        let fallback = match &node.fallback {
            Some(written) => {
                let step = self.step(&format!("{place}.fallback"), context, written, StepKind::FallbackOf(&primary))?;
                Some(Box::new(step))
            }
            None => None,
        };
        if maps_into_non_object(&primary) || fallback.as_deref().is_some_and(maps_into_non_object) {
            self.faults.add(format_args!("{place}.payload"), "must be an object, since a mapping adds fields to it");
        }

        let for_each = if context.has_item {
            let without_item = NodeContext { has_item: false, ..context };
            self.source(&format!("{place}.for_each"), without_item, &node.for_each)
        } else {
            None
        };
        let when = if node.when.is_empty() {
            None
        } else {
            self.condition(&format!("{place}.when"), context.node, &node.when)?
        };
        Ok(Node {
            id: node.id.clone(),
            parents,
            children: Vec::new(),
            when,
            for_each,
            tolerance: self.tolerance(&place, node)?,
            approval: node.approval.clone(),
            task: node.task.clone().map(Box::new),
            primary,
            fallback,
        })
    }

    fn parents(&mut self, place: &str, node: &v1::Node) -> Vec<usize> {
        let mut parents = Vec::new();
        let mut seen = HashSet::new();
        for (position, id) in node.depends_on.iter().enumerate() {
            let Some(parent) = self.find_node(id, || format!("{place}.depends_on[{position}]")) else { continue };
            if seen.insert(parent) {
                parents.push(parent);
            }
        }
        parents
    }

    fn check_approval(&mut self, place: &str, node: &v1::Node, approval: &v1::Approval) {
        (Options { place, faults: self.faults })
            .require(node.intent.is_empty(), "intent", "cannot be set beside `approval`")
            .require(node.for_each.is_empty(), "for_each", "cannot be set beside `approval`")
            .require(
                node.fallback.is_none(),
                "fallback",
                "cannot be set beside `approval`: it would get around a rejection",
            );
        let type_check = if approval.r#type.is_empty() { Ok(()) } else { check_request_type(&approval.r#type) };
        let is_valid_expiry = approval.expires_in_ms.is_none_or(|ms| (1..=TEN_YEARS_MS).contains(&ms));
        (Options { place: &child_place(place, "approval"), faults: self.faults })
            .require(Name::member(&approval.to).is_ok(), "to", "must be the approver's name")
            .require(type_check.is_ok(), "type", type_check.err().unwrap_or_default())
            .require(
                approval.r#type != "shutdown",
                "type",
                "cannot be `shutdown`, which only `lead` or an operator may ask for",
            )
            .require(is_valid_expiry, "expires_in_ms", "must be from 1 ms to ten years");
        if let Some(schema) = Json::given(&approval.answer_schema) {
            AnswerSchema::check(schema, &format!("{place}.approval.answer_schema"), self.faults);
        }
    }

    fn check_task(&mut self, place: &str, node: &v1::Node, task: &v1::TaskDescription) {
        const NOT_BESIDE: &str = "cannot be set beside `task`";
        (Options { place, faults: self.faults })
            .require(node.intent.is_empty(), "intent", NOT_BESIDE)
            .require(node.approval.is_none(), "approval", NOT_BESIDE)
            .require(node.for_each.is_empty(), "for_each", NOT_BESIDE)
            .require(node.fallback.is_none(), "fallback", NOT_BESIDE)
            .require(node.to.is_empty(), "to", "cannot be set beside `task`, which has a `role`")
            .require(node.timeout_ms.is_none(), "timeout_ms", NOT_BESIDE)
            .require(node.queue_timeout_ms.is_none(), "queue_timeout_ms", NOT_BESIDE)
            .require(node.retry_policy.is_none(), "retry_policy", NOT_BESIDE)
            .require(node.max_duration_ms.is_none(), "max_duration_ms", NOT_BESIDE);
        (Options { place: &child_place(place, "task"), faults: self.faults })
            .require(task.title.len() <= 1024, "title", "is longer than 1024 bytes")
            .require(task.description.len() <= 65_536, "description", "is longer than 65536 bytes")
            .require(task.role.len() <= 256, "role", "is longer than 256 bytes");
    }

    fn tolerance(&mut self, place: &str, node: &v1::Node) -> Result<Option<Tolerance>, Error> {
        if Json::given(&node.tolerate).is_none() {
            return Ok(None);
        }
        let tolerance = Tolerance::parse(self.json(&child_place(place, "tolerate"), &node.tolerate)?);
        (Options { place, faults: self.faults })
            .require(tolerance.is_some(), "tolerate", "must be a count of items, or a share from 0% to 100%")
            .require(!node.for_each.is_empty(), "tolerate", "is only for a node with `for_each`");
        Ok(tolerance)
    }

    fn add_graph_mapping(&mut self, step: &mut Step, node_id: &str, context: NodeContext, written: &Tree<'_>) {
        let place = child_place("data_mapping", node_id);
        for (field, mapping) in self.mapping(&place, context, written) {
            if step.mapping.iter().any(|(own, _)| *own == field) {
                self.faults.add(child_place(&place, &field), "is also mapped in the node itself; keep one");
            }
            step.mapping.push((field, mapping));
        }
    }

    pub(super) fn step(
        &mut self,
        place: &str,
        context: NodeContext,
        own: &v1::Fallback,
        kind: StepKind<'_>,
    ) -> Result<Step, Error> {
        if !matches!(kind, StepKind::ForMember) && own.intent.trim().is_empty() {
            self.faults.add_missing(&child_place(place, "intent"), "is missing");
        }
        self.check_call_options(place, own)?;
        let primary = match kind {
            StepKind::FallbackOf(primary) => Some(primary),
            StepKind::Call | StepKind::ForMember => None,
        };
        let inherited = primary.map(|primary| primary.call.clone()).unwrap_or_default();
        let payload = match primary {
            Some(primary) if Json::given(&own.payload).is_none() => primary.payload.text(),
            _ => self.json(&child_place(place, "payload"), &own.payload)?,
        };
        let mapping = match primary {
            Some(primary) if Json::given(&own.data_mapping).is_none() => primary.mapping.clone(),
            _ => {
                let place = child_place(place, "data_mapping");
                let written = self.object(&place, &own.data_mapping)?;
                self.mapping(&place, context, &written)
            }
        };
        Ok(Step { call: call_request(own, inherited), payload: Doc::new(payload), mapping })
    }

    fn check_call_options(&mut self, place: &str, own: &v1::Fallback) -> Result<(), Error> {
        let long_intent = format!("{place}.intent is longer than");
        check_limit(own.intent.len(), self.limits.intent_bytes, &long_intent, "bytes", "max_intent_bytes")?;
        let long_key = format!("{place}.idempotency_key is longer than");
        check_limit(own.idempotency_key.len(), self.limits.key_bytes, &long_key, "bytes", "max_key_bytes")?;
        (Options { place, faults: self.faults })
            .duration("timeout_ms", own.timeout_ms)
            .duration("max_duration_ms", own.max_duration_ms)
            .duration("queue_timeout_ms", own.queue_timeout_ms)
            .retry_policy("retry_policy", own.retry_policy.as_ref())
            .routing(own.routing.as_ref())
            .hops(own.max_hops)
            .require(own.to.is_empty() || own.to.parse::<Name>().is_ok(), "to", "must be an agent's id");
        Ok(())
    }
}

/// The fields of a node that describe its call. A fallback has the same ones, so one check serves both.
fn call_fields(node: &v1::Node) -> v1::Fallback {
    v1::Fallback {
        intent: node.intent.clone(),
        payload: node.payload.clone(),
        data_mapping: node.data_mapping.clone(),
        to: node.to.clone(),
        strategy: node.strategy,
        priority: node.priority,
        idempotency_key: node.idempotency_key.clone(),
        timeout_ms: node.timeout_ms,
        max_duration_ms: node.max_duration_ms,
        queue_timeout_ms: node.queue_timeout_ms,
        retry_policy: node.retry_policy,
        routing: node.routing,
        max_hops: node.max_hops,
    }
}

/// The envelope for a call that has a fallback's keys.
pub fn call_of(written: &v1::Fallback) -> CallRequest {
    CallRequest { payload: written.payload.clone(), ..call_request(written, CallRequest::default()) }
}

/// Builds a step's request. Options that it does not set come from `inherited`.
fn call_request(own: &v1::Fallback, inherited: CallRequest) -> CallRequest {
    let header = inherited.reach.unwrap_or_default();
    CallRequest {
        reach: Some(CallHeader {
            max_hops: own.max_hops.or(header.max_hops),
            timeout_ms: own.timeout_ms.or(header.timeout_ms),
            max_duration_ms: own.max_duration_ms.or(header.max_duration_ms),
            queue_timeout_ms: own.queue_timeout_ms.or(header.queue_timeout_ms),
            retry_policy: own.retry_policy.or(header.retry_policy),
            ..header
        }),
        to: own.to.clone(),
        intent: own.intent.clone(),
        idempotency_key: own.idempotency_key.clone(),
        priority: if own.priority == 0 { inherited.priority } else { own.priority },
        strategy: if own.strategy == 0 { inherited.strategy } else { own.strategy },
        routing: own.routing.or(inherited.routing),
        ..Default::default()
    }
}

fn maps_into_non_object(step: &Step) -> bool {
    step.payload.kind() != Kind::Object && !step.mapping.is_empty()
}
