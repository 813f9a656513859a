//! A task's call: how it is queued, bound and given a key, and what the router's events about it do.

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
use crate::{History, Task, graph::Step};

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
    /// The step that a task is on: its primary one, or its fallback.
    fn step(&self, task: Task) -> &Step {
        let node = &self.graph.nodes[task.node];
        match node.fallback.as_deref() {
            Some(fallback) if self.history.status(task).on_fallback => fallback,
            _ => &node.primary,
        }
    }

    fn window(&mut self, task: Task) -> &mut CallWindow {
        let call = &self.step(task).call;
        let id = (call.intent.clone(), call.priority);
        self.windows.entry(id).or_default()
    }

    /// Gives a task a place in its window, or lets it wait for one.
    pub(super) fn enqueue(&mut self, task: Task) {
        let window = self.window(task);
        if window.open < MAX_OPEN_CALLS {
            window.open += 1;
            self.to_launch.push_back(task);
        } else {
            window.waiting.push_back(task);
        }
    }

    /// Hands a task's place in its window to the next task that waits.
    fn leave_window(&mut self, task: Task) {
        let window = self.window(task);
        match window.waiting.pop_front() {
            Some(next) => self.to_launch.push_back(next),
            // Stopping the run clears the windows, so the count may be zero already.
            None => window.open = window.open.saturating_sub(1),
        }
    }

    /// Opens a task's call. It is sent at once if the skill's shape is cached. If not, the router is asked for it.
    pub(super) fn launch(&mut self, task: Task) {
        if self.history.status(task).state == NodeState::Unspecified {
            // From here on the item may have a call, which a cancel must reach even after a restart.
            self.record(Some(task), self.event(task, NodeState::Ready), None);
        }
        let number = self.open_call(task);
        if let Some(shape) = self.shapes.get(&self.step(task).call) {
            // A cached shape may be stale, so an error here does not fail the node. The router is asked instead.
            let sent = self.send_call(number, &shape, None);
            if sent.is_ok() {
                return;
            }
        }
        match self.scope(task).bind(self.step(task), &Shape::default()) {
            Ok(own) => {
                let mut order = self.order(number, OrderKind::Describe, Some(own.payload));
                order.offered = self.scope(task).offered();
                self.effects.push(Effect::Order(order));
            }
            Err(error) => self.fail_call(number, error),
        }
    }

    pub(super) fn open_call(&mut self, task: Task) -> u32 {
        self.last_call_number += 1;
        let call = OpenCall { task, describing: true, sources: BTreeMap::new(), awaited_request: None };
        self.calls.insert(self.last_call_number, call);
        self.last_call_number
    }

    pub(super) fn on_shape(&mut self, number: u32, answer: ShapeAnswer) {
        let Some(&OpenCall { task, .. }) = self.calls.get(&number) else { return };
        if self.history.error.is_some() {
            // The run was stopped while the shape was on its way, so the call must not be sent.
            self.effects.push(Effect::Order(self.order(number, OrderKind::Cancel, None)));
            return;
        }
        let shape = Arc::new(answer.shape.unwrap_or_default());
        if answer.route.is_none() {
            self.shapes.set(&self.step(task).call, &shape);
        }
        if let Err(error) = self.send_call(number, &shape, answer.route) {
            self.join_or_fail(number, error);
        }
    }

    fn send_call(&mut self, number: u32, shape: &Shape, route: Option<Candidate>) -> Result<(), Error> {
        let task = self.calls[&number].task;
        let bound = self.scope(task).bind(self.step(task), shape)?;
        self.check_room_for(bound.payload.len())?;
        self.used_bytes += bound.payload.len();
        let mut order = self.order(number, OrderKind::Call, Some(bound.payload));
        order.shape_id = Some(shape.id);
        order.route = route;
        self.effects.push(Effect::Order(order));
        self.calls.insert(number, OpenCall { task, describing: false, sources: bound.sources, awaited_request: None });
        Ok(())
    }

    fn check_room_for(&self, bytes: usize) -> Result<(), Error> {
        let max = self.limits.run_bytes;
        if self.used_bytes + bytes > max {
            let message = format!("the run's inputs and outputs are larger than {max} bytes");
            return Err(Error::limit(message, "max_run_bytes", max));
        }
        Ok(())
    }

    pub(super) fn order(&self, number: u32, kind: OrderKind, payload: Option<String>) -> Box<Order> {
        let task = self.calls[&number].task;
        let CallKey { key, lineage, is_private } = self.call_key(task);
        let mut call = self.step(task).call.clone();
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

    /// A task's key is the same after a restart, so a call that is sent again joins the first one.
    fn call_key(&self, task: Task) -> CallKey {
        let node = &self.graph.nodes[task.node];
        let mut suffix = task.item.map(|item| format!(":item-{item}")).unwrap_or_default();
        let mut given_key = self.step(task).call.idempotency_key.as_str();
        if self.history.status(task).on_fallback && given_key.is_empty() {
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
        let Some(&OpenCall { task, describing, .. }) = self.calls.get(&number) else { return };
        let state = self.history.status(task).state;
        self.note_awaited_request(number, task, &event);
        match event {
            Event::Started(started) => self.on_started(number, task, started),
            Event::Waiting(reason) => self.on_waiting(number, task, reason),
            Event::Keepalive(_) | Event::OnlyWaits(_) | Event::Chunk(_) | Event::Reset(_) => {}
            Event::Progress(progress) => {
                self.last_progress_at = self.now;
                let report =
                    RunEvent { at: Some(timestamp(self.now)), progress: Some(progress), ..self.event(task, state) };
                self.effects.push(Effect::Report(Box::new(report)));
            }
            Event::Response(response) => self.on_response(number, response),
            Event::Error(error) if describing && self.history.error.is_none() => self.join_or_fail(number, error),
            Event::Error(error) => self.fail_call(number, error),
        }
    }

    /// A task cannot be bound, as when its skill has gone or changed. If the router has its call from before the run was
    /// loaded, that call stands.
    fn join_or_fail(&mut self, number: u32, error: Error) {
        let task = self.calls[&number].task;
        let own_fields = self.scope(task).bind(self.step(task), &Shape::default());
        let Some(own_fields) = own_fields.ok().filter(|_| self.resumed_tasks.contains(&task)) else {
            self.fail_call(number, error);
            return;
        };
        let mut order = self.order(number, OrderKind::Call, Some(own_fields.payload));
        order.unless_joined = Some(error);
        self.effects.push(Effect::Order(order));
        self.calls
            .insert(number, OpenCall { task, describing: false, sources: BTreeMap::new(), awaited_request: None });
    }

    fn note_awaited_request(&mut self, number: u32, task: Task, event: &Event) {
        let req_id = match event {
            Event::Keepalive(_) => return,
            // A key that the graph gives may have other callers, so the router frees it when the last one hangs up.
            Event::Waiting(reason) if self.call_key(task).is_private => Request::awaited_in(reason),
            _ => None,
        };
        if let Some(call) = self.calls.get_mut(&number) {
            call.awaited_request = req_id.map(str::to_owned);
        }
    }

    fn on_started(&mut self, number: u32, task: Task, started: Started) {
        let status = self.history.status(task);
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
        self.record(Some(task), event, None);
        // The first item to start makes its fan-out run.
        let node = Task::whole_node(task.node);
        if self.history.status(node).state == NodeState::Ready {
            let event = RunEvent { fallback: false, ..self.event(node, NodeState::Running) };
            self.record(Some(node), event, None);
        }
    }

    /// Records why a call waits. An item's reason is shown on its node, and only until some item has started.
    fn on_waiting(&mut self, number: u32, task: Task, reason: String) {
        // Each item has a request of its own, and names it again whenever the run is loaded. One is enough to show.
        let names_an_items_request = task.item.is_some() && Request::awaited_in(&reason).is_some();
        if names_an_items_request && !self.fan_outs_showing_a_request.insert(task.node) {
            return;
        }
        if self.history.nodes[task.node].shown.reason == reason {
            return;
        }
        let node = Task::whole_node(task.node);
        let node_state = self.history.status(node).state;
        if task.item.is_none() {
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
        let task = call.task;
        let sources = std::mem::take(&mut call.sources);
        // The items of a fan-out are bound alike, so only the first one's sources are recorded.
        let input_sources = if matches!(task.item, None | Some(0)) { sources } else { BTreeMap::new() };
        RunEvent { input_sources, ..self.event(task, state) }
    }

    fn fail_call(&mut self, number: u32, error: Error) {
        self.on_response(number, CallResponse { error: Some(error), ..Default::default() });
    }

    fn on_response(&mut self, number: u32, response: CallResponse) {
        let CallResponse { result, skill, agent_id, attempts, error, .. } = response;
        let event = RunEvent { agent_id, skill, attempts, ..self.event_with_sources(number, NodeState::Succeeded) };
        let Some(OpenCall { task, .. }) = self.calls.remove(&number) else { return };
        self.leave_window(task);
        self.resumed_tasks.remove(&task);
        if let Some(error) = error {
            self.fall_back_or_fail(task, event, error);
            return;
        }
        let output = result.map_or_else(|| "null".to_owned(), |result| result.text);
        match self.check_room_for(output.len()) {
            Ok(()) => self.end(task, event, Some(output.into())),
            Err(error) => self.fall_back_or_fail(task, event, error),
        }
    }

    /// `event` has the details of the call that failed. Its state is replaced here.
    fn fall_back_or_fail(&mut self, task: Task, event: RunEvent, mut error: Error) {
        // A call that the run itself cancelled reports why the run was stopped.
        if let Some(cause) = &self.history.error
            && error.kind() == Code::Cancelled
        {
            error = Code::Cancelled.error(&cause.message);
        }
        let has_unused_fallback = self.graph.nodes[task.node].fallback.is_some() && !event.fallback;
        let is_stopping = self.history.error.is_some();
        // After an unknown outcome the work may have been done, and a fallback could do it twice.
        let error_allows_fallback =
            !matches!(error.kind(), Code::OutcomeUnknown | Code::Cancelled | Code::BudgetExceeded);
        if has_unused_fallback && !is_stopping && error_allows_fallback {
            let reason = format!("its fallback is used after {}", clip(&error.to_string(), 500));
            self.record(Some(task), RunEvent { state: NodeState::Ready.into(), fallback: true, reason, ..event }, None);
            self.enqueue(task);
        } else {
            let state = state_after(&error);
            self.end(task, RunEvent { state: state.into(), error: Some(error), ..event }, None);
        }
    }
}
