//! A job's call: how it is queued, bound and given a key, and what the router's events about it do.

use std::{collections::BTreeMap, sync::Arc};

use reach_json::clip;
use reach_proto::{
    Code, Error, Json,
    internal::{Order, OrderKind, Shape, ShapeAnswer},
    time::timestamp,
    v1::{CallResponse, Candidate, NodeState, Request, RunEvent, Started, call_event::Event},
};

use super::{
    Effect, Run,
    nodes::state_after,
    state::{CallWindow, OpenCall},
};
use crate::{History, Job, graph::Step};

/// How many calls of one run may be open for one intent and priority. The rest wait here, unbound and small.
const MAX_OPEN_CALLS: usize = 1024;

/// The idempotency key of a call.
struct CallKey {
    key: String,
    /// In a retried run, the key without its `:retry-N` part. Otherwise it is empty.
    lineage: String,
    /// Whether the hub made the key up, because the graph gives none.
    is_private: bool,
}

impl Run {
    /// The step that a job is on: its primary one, or its fallback.
    fn step(&self, job: Job) -> &Step {
        let node = &self.graph.nodes[job.node];
        match node.fallback.as_deref() {
            Some(fallback) if self.history.status(job).on_fallback => fallback,
            _ => &node.primary,
        }
    }

    fn window(&mut self, job: Job) -> &mut CallWindow {
        let call = &self.step(job).call;
        let id = (call.intent.clone(), call.priority);
        self.windows.entry(id).or_default()
    }

    /// Gives a job a place in its window, or lets it wait for one.
    pub(super) fn enqueue(&mut self, job: Job) {
        let window = self.window(job);
        if window.open < MAX_OPEN_CALLS {
            window.open += 1;
            self.to_launch.push_back(job);
        } else {
            window.waiting.push_back(job);
        }
    }

    /// Hands a job's place in its window to the next job that waits.
    fn leave_window(&mut self, job: Job) {
        let window = self.window(job);
        match window.waiting.pop_front() {
            Some(next) => self.to_launch.push_back(next),
            // Stopping the run clears the windows, so the count may be zero already.
            None => window.open = window.open.saturating_sub(1),
        }
    }

    /// Opens a job's call. It is sent at once if the skill's shape is cached. If not, the router is asked for it.
    pub(super) fn launch(&mut self, job: Job) {
        if self.history.status(job).state == NodeState::Unspecified {
            // From here on the item may have a call, which a cancel must reach even after a restart.
            self.record(Some(job), self.event(job, NodeState::Ready), None);
        }
        let number = self.open_call(job);
        if let Some(shape) = self.shapes.get(&self.step(job).call) {
            // A cached shape may be stale, so an error here does not fail the node. The router is asked instead.
            let sent = self.send_call(number, &shape, None);
            if sent.is_ok() {
                return;
            }
        }
        match self.scope(job).bind(self.step(job), &Shape::default()) {
            Ok(own) => {
                let mut order = self.order(number, OrderKind::Describe, Some(own.payload));
                order.offered = self.scope(job).offered();
                self.effects.push(Effect::Order(order));
            }
            Err(error) => self.fail_call(number, error),
        }
    }

    pub(super) fn open_call(&mut self, job: Job) -> u32 {
        self.last_call_number += 1;
        let call = OpenCall { job, describing: true, sources: BTreeMap::new(), awaited_request: None };
        self.calls.insert(self.last_call_number, call);
        self.last_call_number
    }

    pub(super) fn on_shape(&mut self, number: u32, answer: ShapeAnswer) {
        let Some(&OpenCall { job, .. }) = self.calls.get(&number) else { return };
        if self.history.error.is_some() {
            // The run was stopped while the shape was on its way, so the call must not be sent.
            self.effects.push(Effect::Order(self.order(number, OrderKind::Cancel, None)));
            return;
        }
        let shape = Arc::new(answer.shape.unwrap_or_default());
        if answer.route.is_none() {
            self.shapes.set(&self.step(job).call, &shape);
        }
        if let Err(error) = self.send_call(number, &shape, answer.route) {
            self.join_or_fail(number, error);
        }
    }

    fn send_call(&mut self, number: u32, shape: &Shape, route: Option<Candidate>) -> Result<(), Error> {
        let job = self.calls[&number].job;
        let bound = self.scope(job).bind(self.step(job), shape)?;
        self.check_room_for(bound.payload.len())?;
        self.used_bytes += bound.payload.len();
        let mut order = self.order(number, OrderKind::Call, Some(bound.payload));
        order.shape_id = Some(shape.id);
        order.route = route;
        self.effects.push(Effect::Order(order));
        self.calls.insert(number, OpenCall { job, describing: false, sources: bound.sources, awaited_request: None });
        Ok(())
    }

    pub(super) fn check_room_for(&self, bytes: usize) -> Result<(), Error> {
        let max = self.limits.run_bytes;
        if self.used_bytes + bytes > max {
            let message = format!("the run's inputs and outputs are larger than {max} bytes");
            return Err(Error::limit(message, "max_run_bytes", max));
        }
        Ok(())
    }

    pub(super) fn order(&self, number: u32, kind: OrderKind, payload: Option<String>) -> Box<Order> {
        let job = self.calls[&number].job;
        let CallKey { key, lineage, is_private } = self.call_key(job);
        let mut call = self.step(job).call.clone();
        call.idempotency_key = key;
        call.from = format!("run:{}", self.id);
        call.payload = payload.map(Json::new);
        let header = call.reach.get_or_insert_default();
        header.trace_id = self.trace_id.clone();
        header.parent_span_id = Self::span_id(&self.id).to_owned();
        Box::new(Order {
            id: number.into(),
            kind: kind.into(),
            call: Some(call),
            lineage,
            private_key: is_private,
            submitted_by: self.submitted_by.clone(),
            ..Default::default()
        })
    }

    /// A job's key is the same after a restart, so a call that is sent again joins the first one.
    fn call_key(&self, job: Job) -> CallKey {
        let node = &self.graph.nodes[job.node];
        let mut suffix = job.item.map(|item| format!(":item-{item}")).unwrap_or_default();
        let mut given_key = self.step(job).call.idempotency_key.as_str();
        if self.history.status(job).on_fallback && given_key.is_empty() {
            given_key = node.primary.call.idempotency_key.as_str();
            suffix.push_str(":fallback");
        }
        let is_private = given_key.is_empty();
        let key_with = |retry: &str| {
            if is_private {
                // The node's id comes last, since it may itself look like a suffix.
                format!("{}{suffix}{retry}.{}", self.id, node.id)
            } else {
                format!("{given_key}{suffix}{retry}")
            }
        };
        let key_in =
            |generation| if generation == 0 { key_with("") } else { key_with(&format!(":retry-{generation}")) };
        let History { generation, fresh_generation, .. } = self.history;
        let lineage = if generation == fresh_generation { String::new() } else { key_in(fresh_generation) };
        CallKey { key: key_in(generation), lineage, is_private }
    }

    pub(super) fn on_call_event(&mut self, number: u32, event: Event) {
        let Some(&OpenCall { job, describing, .. }) = self.calls.get(&number) else { return };
        let state = self.history.status(job).state;
        self.note_awaited_request(number, job, &event);
        match event {
            Event::Started(started) => self.on_started(number, job, started),
            Event::Waiting(reason) => self.on_waiting(number, job, reason),
            Event::Keepalive(_) | Event::OnlyWaits(_) | Event::Chunk(_) | Event::Reset(_) => {}
            Event::Progress(progress) => {
                self.last_progress_at = self.now;
                let report =
                    RunEvent { at: Some(timestamp(self.now)), progress: Some(progress), ..self.event(job, state) };
                self.effects.push(Effect::Report(Box::new(report)));
            }
            Event::Response(response) => self.on_response(number, response),
            Event::Error(error) if describing && self.history.error.is_none() => self.join_or_fail(number, error),
            Event::Error(error) => self.fail_call(number, error),
        }
    }

    /// A job cannot be bound, as when its skill has gone or changed. If the router has its call from before the run was
    /// loaded, that call stands.
    fn join_or_fail(&mut self, number: u32, error: Error) {
        let job = self.calls[&number].job;
        let own_fields = self.scope(job).bind(self.step(job), &Shape::default());
        let Some(own_fields) = own_fields.ok().filter(|_| self.resumed_jobs.contains(&job)) else {
            self.fail_call(number, error);
            return;
        };
        let mut order = self.order(number, OrderKind::Call, Some(own_fields.payload));
        order.unless_joined = Some(error);
        self.effects.push(Effect::Order(order));
        self.calls.insert(number, OpenCall { job, describing: false, sources: BTreeMap::new(), awaited_request: None });
    }

    fn note_awaited_request(&mut self, number: u32, job: Job, event: &Event) {
        let req_id = match event {
            Event::Keepalive(_) => return,
            // A key that the graph gives may have other callers, so the router frees it when the last one hangs up.
            Event::Waiting(reason) if self.call_key(job).is_private => Request::awaited_in(reason),
            _ => None,
        };
        if let Some(call) = self.calls.get_mut(&number) {
            call.awaited_request = req_id.map(str::to_owned);
        }
    }

    fn on_started(&mut self, number: u32, job: Job, started: Started) {
        let status = self.history.status(job);
        // A call that is sent again after a restart reports the attempt that is recorded already.
        if status.state == NodeState::Running && started.attempt == status.attempts {
            return;
        }
        let event = RunEvent {
            agent_id: started.agent_id,
            skill: started.skill,
            attempts: started.attempt,
            ..self.event_with_sources(number, NodeState::Running)
        };
        self.record(Some(job), event, None);
        // The first item to start makes its fan-out run.
        let node = Job::whole_node(job.node);
        if self.history.status(node).state == NodeState::Ready {
            let event = RunEvent { fallback: false, ..self.event(node, NodeState::Running) };
            self.record(Some(node), event, None);
        }
    }

    /// Records why a call waits. An item's reason is shown on its node, and only until some item has started.
    fn on_waiting(&mut self, number: u32, job: Job, reason: String) {
        // Each item has a request of its own, and names it again whenever the run is loaded. One is enough to show.
        let names_an_items_request = job.item.is_some() && Request::awaited_in(&reason).is_some();
        if names_an_items_request && !self.fan_outs_showing_a_request.insert(job.node) {
            return;
        }
        if self.history.nodes[job.node].shown.reason == reason {
            return;
        }
        let node = Job::whole_node(job.node);
        let node_state = self.history.status(node).state;
        if job.item.is_none() {
            let event = RunEvent { reason, ..self.event_with_sources(number, node_state) };
            self.record(Some(node), event, None);
        } else if node_state == NodeState::Ready {
            let event = RunEvent { reason, ..self.event(node, NodeState::Ready) };
            self.record(Some(node), event, None);
        }
    }

    /// Like [`event`](Self::event), but the first one for a call also says where its input came from.
    fn event_with_sources(&mut self, number: u32, state: NodeState) -> RunEvent {
        let call = self.calls.get_mut(&number).expect("the call is open");
        let job = call.job;
        let sources = std::mem::take(&mut call.sources);
        // The items of a fan-out are bound alike, so only the first one's sources are recorded.
        let input_sources = if matches!(job.item, None | Some(0)) { sources } else { BTreeMap::new() };
        RunEvent { input_sources, ..self.event(job, state) }
    }

    fn fail_call(&mut self, number: u32, error: Error) {
        self.on_response(number, CallResponse { error: Some(error), ..Default::default() });
    }

    fn on_response(&mut self, number: u32, response: CallResponse) {
        let CallResponse { result, skill, agent_id, attempts, error, .. } = response;
        let event = RunEvent { agent_id, skill, attempts, ..self.event_with_sources(number, NodeState::Succeeded) };
        let Some(OpenCall { job, .. }) = self.calls.remove(&number) else { return };
        self.leave_window(job);
        self.resumed_jobs.remove(&job);
        if let Some(error) = error {
            self.fall_back_or_fail(job, event, error);
            return;
        }
        let output = result.map_or_else(|| "null".to_owned(), |result| result.text);
        match self.check_room_for(output.len()) {
            Ok(()) => self.end(job, event, Some(output.into())),
            Err(error) => self.fall_back_or_fail(job, event, error),
        }
    }

    /// `event` has the details of the call that failed. Its state is replaced here.
    fn fall_back_or_fail(&mut self, job: Job, event: RunEvent, mut error: Error) {
        // A call that the run itself cancelled reports why the run was stopped.
        if let Some(cause) = &self.history.error
            && error.kind() == Code::Cancelled
        {
            error = Code::Cancelled.error(&cause.message);
        }
        let has_unused_fallback = self.graph.nodes[job.node].fallback.is_some() && !event.fallback;
        let is_stopping = self.history.error.is_some();
        // After an unknown outcome the work may have been done, and a fallback could do it twice.
        let error_allows_fallback =
            !matches!(error.kind(), Code::OutcomeUnknown | Code::Cancelled | Code::BudgetExceeded);
        if has_unused_fallback && !is_stopping && error_allows_fallback {
            let reason = format!("its fallback is used after {}", clip(&error.to_string(), 500));
            self.record(Some(job), RunEvent { state: NodeState::Ready.into(), fallback: true, reason, ..event }, None);
            self.enqueue(job);
        } else {
            let state = state_after(&error);
            self.end(job, RunEvent { state: state.into(), error: Some(error), ..event }, None);
        }
    }
}
