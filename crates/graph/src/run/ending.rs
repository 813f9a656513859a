//! How a run ends: by its nodes, by a cancel or by a timeout; and how an ended one is retried.

use std::collections::HashMap;

use reach_proto::{
    Code, Error,
    internal::OrderKind,
    names::HUB,
    time::{Micros, micros},
    v1::{NodeState, RunEvent, RunNode, RunState},
};

use super::{Effect, Run};
use crate::Job;

/// How many nodes an error names.
const MAX_NAMED_NODES: usize = 20;

/// One of the graph's two timeouts.
pub struct Timeout {
    pub deadline: Micros,
    /// The name of the graph's field that sets it.
    setting: &'static str,
    length_ms: i64,
}

/// How an ended run is retried.
#[derive(Clone, Copy, Default)]
pub struct Retry {
    /// Nodes whose outcome is unknown run again too.
    pub force: bool,
    /// No journal and no nested call is replayed.
    pub fresh: bool,
}

impl Run {
    pub(super) fn cancel(&mut self, by: &str) {
        let message = match by {
            HUB => "the call that began the run was stopped".to_owned(),
            member => format!("`{member}` cancelled the run"),
        };
        self.stop(Code::Cancelled.error(message));
    }

    /// The timeouts that the graph sets.
    pub(super) fn timeouts(&self) -> impl Iterator<Item = Timeout> {
        let timeout = |setting: &'static str, since: Micros, length_ms: i64| Timeout {
            deadline: since + Micros::from_millis(length_ms),
            setting,
            length_ms,
        };
        let silence = self.graph.timeout_ms.map(|ms| timeout("timeout_ms", self.last_progress_at, ms));
        let total = self.graph.max_duration_ms.map(|ms| timeout("max_duration_ms", self.history.started_at, ms));
        [silence, total].into_iter().flatten()
    }

    pub(super) fn check_timeouts(&mut self) {
        let expired = self.timeouts().find(|timeout| timeout.deadline <= self.now);
        let Some(Timeout { setting, length_ms, .. }) = expired else { return };
        let mut doing = "running";
        let mut nodes = self.node_ids_where(|node| node.state() == NodeState::Running);
        if nodes.is_empty() {
            doing = "waiting";
            nodes = self.node_ids_where(|node| node.state() == NodeState::Ready);
        }
        let mut message = format!("the graph's `{setting}` of {length_ms} ran out");
        if !nodes.is_empty() {
            message += &format!(", with `{}` {doing}", nodes.join("`, `"));
        }
        self.stop(Code::TimedOut.error(message).with("nodes", nodes).with(setting, length_ms));
    }

    /// The ids of the first few nodes that pass a test, for an error to name.
    fn node_ids_where(&self, test: impl Fn(&RunNode) -> bool) -> Vec<String> {
        let nodes = self.graph.nodes.iter().zip(&self.history.nodes);
        let passing = nodes.filter(|(_, history)| test(&history.shown));
        passing.take(MAX_NAMED_NODES).map(|(node, _)| node.id.clone()).collect()
    }

    fn stop(&mut self, cause: Error) {
        if self.history.error.is_none() {
            self.record_run(RunState::Running, Some(cause), self.history.generation);
            self.cancel_what_is_left();
        }
    }

    /// Cancels every job that has not ended. One that may have a call is not ended here: it ends as that call does, so
    /// that work which succeeded just before the cancel arrived is kept.
    pub(super) fn cancel_what_is_left(&mut self) {
        let cancelled = Code::Cancelled.error(self.history.error.as_ref().map_or("", |cause| &cause.message));
        let mut call_numbers: HashMap<Job, u32> = self.calls.iter().map(|(number, call)| (call.job, *number)).collect();
        self.windows.clear();
        self.to_launch.clear();
        for node in 0..self.graph.nodes.len() {
            for job in self.jobs_to_cancel(node) {
                match self.history.status(job).state {
                    NodeState::Ready if self.graph.nodes[node].approval.is_some() => {
                        self.effects.push(Effect::Withdraw(node));
                        self.fail(job, cancelled.clone());
                    }
                    NodeState::Ready | NodeState::Running if self.graph.nodes[node].task.is_some() => {
                        self.fail(job, cancelled.clone());
                    }
                    NodeState::Ready | NodeState::Running => {
                        // After a restart no call is open here, but the router may have one under the job's key.
                        let number = call_numbers.remove(&job).unwrap_or_else(|| self.open_call(job));
                        self.effects.push(Effect::Order(self.order(number, OrderKind::Cancel, None)));
                    }
                    NodeState::Pending | NodeState::Unspecified => self.fail(job, cancelled.clone()),
                    _ => {}
                }
            }
        }
    }

    /// A fan-out's items, or else the node itself. None if the node has ended.
    fn jobs_to_cancel(&self, node: usize) -> Vec<Job> {
        let shown = &self.history.nodes[node].shown;
        if shown.state().has_ended() {
            Vec::new()
        } else if shown.items == 0 {
            vec![Job::whole_node(node)]
        } else {
            (0..shown.items as usize).map(|item| Job::item_of(node, item)).collect()
        }
    }

    pub(super) fn end_run(&mut self) {
        let error = self.final_error().or_else(|| self.give_output().err());
        let state = match error.as_ref().map(Error::kind) {
            None => RunState::Succeeded,
            Some(Code::TimedOut) => RunState::TimedOut,
            Some(Code::Cancelled) => RunState::Cancelled,
            Some(_) => RunState::Failed,
        };
        self.record_run(state, error, self.history.generation);
    }

    /// Why the run did not succeed: what stopped it, or else the error of the first node to fail.
    fn final_error(&self) -> Option<Error> {
        if self.graph.is_open && !self.history.is_closed {
            return self.history.error.clone();
        }
        let nodes = self.graph.nodes.iter().zip(&self.history.nodes);
        let failed = nodes.filter(|(_, history)| history.shown.error.is_some());
        // If no node failed, a cancel or a timeout came too late to stop anything, and the run has succeeded.
        let (node, history) = failed.min_by_key(|(_, history)| history.shown.finished_at.map(micros))?;
        if let Some(cause) = &self.history.error {
            return Some(cause.clone());
        }
        let cause = history.shown.error.as_ref()?;
        let failed_ids = self.node_ids_where(|node| {
            matches!(node.state(), NodeState::Failed | NodeState::TimedOut | NodeState::Cancelled)
        });
        let error = Error { message: format!("node `{}`: {}", node.id, cause.message), ..cause.clone() };
        Some(error.with("node", node.id.as_str()).with("nodes", failed_ids))
    }

    /// Makes whatever did not succeed in an ended run pending again. [`start`](Self::start) then runs it.
    pub fn retry(&mut self, Retry { force, fresh }: Retry, now: Micros) -> Result<(), Error> {
        // A nested call's unknown outcome is replayed, unless the retry is fresh.
        let would_repeat_unknown = |error: &Error| {
            error.kind() == Code::OutcomeUnknown || (fresh && error.detail("cause_code") == "OUTCOME_UNKNOWN")
        };
        let unknown = self.node_ids_where(|node| node.error.as_ref().is_some_and(would_repeat_unknown));
        if !force && !unknown.is_empty() {
            let message = format!(
                "the outcome of `{}` is unknown; find out whether the work was done, and retry with `force` to do it again",
                unknown.join("`, `")
            );
            return Err(Code::InvalidArgument.error(message).with("nodes", unknown));
        }
        self.now = now;
        let generation = self.history.generation + 1;
        self.record(
            None,
            RunEvent { run_state: RunState::Running.into(), generation, fresh, forced: force, ..Default::default() },
            None,
        );
        for node in 0..self.graph.nodes.len() {
            if self.history.nodes[node].shown.state() != NodeState::Succeeded {
                self.record_pending(node);
            }
        }
        Ok(())
    }

    pub(super) fn record_pending(&mut self, node: usize) {
        let node_id = self.graph.nodes[node].id.clone();
        let event = RunEvent { node_id, state: NodeState::Pending.into(), ..Default::default() };
        self.record(Some(Job::whole_node(node)), event, None);
    }
}
