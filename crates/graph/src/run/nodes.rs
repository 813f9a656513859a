//! A node from `PENDING` to its end: whether it runs, its approval, and what its end means for others.

use std::sync::Arc;

use reach_json::{clip, object, quote};
use reach_proto::{
    Code, Error, Json,
    internal::{AskRequest, Shape},
    v1::{self, NodeState, OnReject, RequestStatus, RunEvent},
};

use super::{Effect, Run};
use crate::{
    Job,
    binding::{Bound, Scope},
};

/// What becomes of a pending node.
enum Decision {
    Start,
    Skip { reason: String, skips_descendants: bool },
    Fail(Error),
}

/// Why a node is set to work.
#[derive(Clone, Copy, PartialEq)]
enum Begin {
    /// It has just become ready.
    Fresh,
    /// It was under way before a restart, so it is already recorded as ready and its items are already counted.
    Resumed,
}

impl Run {
    pub(super) fn scope(&self, job: Job) -> Scope<'_> {
        let item = job.item.and_then(|item| self.lists.get(&job.node)?.item(item as i64));
        Scope { graph: &self.graph, outputs: &self.outputs, node: job.node, item }
    }

    /// Goes on with every node from the state in which the history left it.
    pub(super) fn resume_nodes(&mut self) {
        let mut jobs = Vec::new();
        for node in 0..self.graph.nodes.len() {
            match self.history.nodes[node].shown.state() {
                NodeState::Pending if self.unended_parents[node] == 0 => self.to_decide.push_back(node),
                NodeState::Ready | NodeState::Running => jobs.extend(self.begin(node, Begin::Resumed)),
                _ => {}
            }
        }
        // Those that had a place in their window get one again. Otherwise an approved call could wait behind new ones.
        jobs.sort_by_key(|job| !self.had_a_call(*job));
        for job in jobs {
            if self.history.status(job).state != NodeState::Unspecified {
                self.resumed_jobs.insert(job);
            }
            self.enqueue(job);
        }
    }

    /// Whether the history shows that a job's call was opened. A node is `READY` even while it waits for its window.
    fn had_a_call(&self, job: Job) -> bool {
        match self.history.status(job).state {
            NodeState::Ready => job.item.is_some() || !self.history.nodes[job.node].shown.reason.is_empty(),
            state => state == NodeState::Running,
        }
    }

    /// Runs or skips a node whose parents have all ended, or one of whose parents has failed.
    pub(super) fn decide(&mut self, index: usize) {
        let job = Job::whole_node(index);
        // Each failed parent queues the node again, and the run may have been stopped since it was queued.
        if self.history.status(job).state != NodeState::Pending || self.history.error.is_some() {
            return;
        }
        match self.decision(index) {
            Decision::Start => {
                for job in self.begin(index, Begin::Fresh) {
                    self.enqueue(job);
                }
            }
            Decision::Skip { reason, skips_descendants } => {
                let event = RunEvent { reason, skips_descendants, ..self.event(job, NodeState::Skipped) };
                self.end(job, event, None);
            }
            Decision::Fail(error) => self.fail(job, error),
        }
    }

    fn decision(&self, index: usize) -> Decision {
        let node = &self.graph.nodes[index];
        if let Some(&parent) = node.parents.iter().find(|parent| self.history.nodes[**parent].blocks_children()) {
            let reason = format!("its parent `{}` did not succeed", self.graph.nodes[parent].id);
            return Decision::Skip { reason, skips_descendants: true };
        }
        if !node.parents.is_empty() && node.parents.iter().all(|parent| self.outputs[*parent].is_none()) {
            // An approval that nobody was asked for must not let its descendants through.
            let skips_descendants = node.approval.is_some();
            return Decision::Skip { reason: "all of its parents were skipped".to_owned(), skips_descendants };
        }
        match self.scope(Job::whole_node(index)).when_holds() {
            Ok(true) => Decision::Start,
            Ok(false) => {
                let when = node.when.as_ref().map_or("", |when| when.text.as_str());
                let reason = format!("its `when` does not hold: {}", clip(when, 200));
                Decision::Skip { reason, skips_descendants: false }
            }
            Err(error) => Decision::Fail(error),
        }
    }

    /// Sets a node to work: it asks for its approval, or gives the jobs that need a call.
    fn begin(&mut self, index: usize, begin: Begin) -> Vec<Job> {
        let job = Job::whole_node(index);
        let item_count = match self.load_list(job, begin == Begin::Fresh) {
            Ok(item_count) => item_count,
            Err(error) => {
                self.fail(job, error);
                return Vec::new();
            }
        };
        if begin == Begin::Fresh {
            let event = RunEvent { items: item_count.unwrap_or(0) as i32, ..self.event(job, NodeState::Ready) };
            self.record(Some(job), event, None);
        }
        if self.graph.nodes[index].approval.is_some() {
            self.ask_for_approval(index);
            return Vec::new();
        }
        if self.graph.nodes[index].task.is_some() {
            self.index_task(index);
            return Vec::new();
        }
        let Some(item_count) = item_count else { return vec![job] };
        // The list may be empty, or all items may have ended before a restart.
        self.end_fan_out_if_done(index);
        let items = (0..item_count).map(|item| Job::item_of(index, item));
        items.filter(|item| !self.history.status(*item).state.has_ended()).collect()
    }

    fn ask_for_approval(&mut self, index: usize) {
        match self.bind_approval(index) {
            Ok(bound) => {
                let request = self.approval_request(index, bound.payload);
                self.approvals.insert(index, None);
                self.effects.push(Effect::Ask(index, request));
            }
            Err(error) => self.fail(Job::whole_node(index), error),
        }
    }

    fn bind_approval(&self, index: usize) -> Result<Bound, Error> {
        let shape = Shape::default();
        self.scope(Job::whole_node(index)).bind(&self.graph.nodes[index].primary, &shape)
    }

    fn approval_request(&self, index: usize, payload: String) -> Box<AskRequest> {
        let approval = self.graph.nodes[index].approval.clone().unwrap_or_default();
        let request = v1::CreateRequestRequest {
            r#type: if approval.r#type.is_empty() { "approval".into() } else { approval.r#type },
            from: format!("run:{}", self.id),
            to: approval.to,
            payload: Some(Json::new(payload)),
            expires_in_ms: approval.expires_in_ms,
            idempotency_key: format!("{}{index}", Self::request_owner(&self.id, self.history.generation)),
            answer_schema: approval.answer_schema,
            trace_id: self.trace_id.clone(),
            ..Default::default()
        };
        Box::new(AskRequest {
            request: Some(request),
            parent_span_id: Self::span_id(&self.id).to_owned(),
            ..Default::default()
        })
    }

    pub(super) fn on_approval(&mut self, index: usize, request: Result<v1::Request, Error>) {
        let job = Job::whole_node(index);
        // The answer may cross a cancel that has already ended the node.
        if self.history.status(job).state.has_ended() {
            return;
        }
        let request = match request {
            Ok(request) => request,
            Err(error) => {
                self.fail(job, error);
                return;
            }
        };
        let input_sources = self.bind_approval(index).map(|bound| bound.sources).unwrap_or_default();
        let event = RunEvent { req_id: request.req_id.clone(), input_sources, ..self.event(job, NodeState::Ready) };
        self.approvals.insert(index, Some(request.req_id.clone()));
        let approval = self.graph.nodes[index].approval.as_ref();
        let continues_on_reject = approval.is_some_and(|approval| approval.on_reject() == OnReject::Continue);
        match request.status() {
            // The same request is made again after a restart, and its id is recorded only once.
            RequestStatus::Pending if self.history.nodes[index].shown.req_id == request.req_id => {}
            RequestStatus::Pending => {
                let reason = v1::Request::waiting_reason(&request.to, &request.req_id);
                self.record(Some(job), RunEvent { reason, ..event }, None);
            }
            _ if continues_on_reject => {
                let output = answer_as_output(&request);
                self.end(job, RunEvent { state: NodeState::Succeeded.into(), ..event }, Some(output.into()));
            }
            RequestStatus::Approved => {
                let output = Json::given(&request.response_payload).unwrap_or("{}");
                self.end(job, RunEvent { state: NodeState::Succeeded.into(), ..event }, Some(output.into()));
            }
            _ => {
                let error = Some(request.refusal());
                self.end(job, RunEvent { state: NodeState::Failed.into(), error, ..event }, None);
            }
        }
    }

    pub(super) fn fail(&mut self, job: Job, error: Error) {
        let event = self.event(job, state_after(&error));
        self.end(job, RunEvent { error: Some(error), ..event }, None);
    }

    /// Records a job's end, and lets what waited for it go on.
    pub(super) fn end(&mut self, job: Job, event: RunEvent, output: Option<Arc<str>>) {
        self.record(Some(job), event, output);
        if job.item.is_some() {
            self.end_fan_out_if_done(job.node);
            return;
        }
        self.unended_nodes -= 1;
        self.lists.remove(&job.node);
        self.approvals.remove(&job.node);
        let blocks = self.history.nodes[job.node].blocks_children();
        for &child in &self.graph.nodes[job.node].children {
            self.unended_parents[child] -= 1;
            if blocks || self.unended_parents[child] == 0 {
                self.to_decide.push_back(child);
            }
        }
    }
}

fn answer_as_output(request: &v1::Request) -> String {
    let reason = match request.status() {
        RequestStatus::Approved | RequestStatus::Rejected => request.reason.clone(),
        _ => request.refusal().message,
    };
    object([
        ("approved", if request.is_approved() { "true" } else { "false" }),
        ("reason", &quote(&reason)),
        ("payload", Json::given(&request.response_payload).unwrap_or("{}")),
    ])
}

pub(super) fn state_after(error: &Error) -> NodeState {
    match error.kind() {
        Code::TimedOut => NodeState::TimedOut,
        Code::Cancelled => NodeState::Cancelled,
        _ => NodeState::Failed,
    }
}
