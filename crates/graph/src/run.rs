//! The life of a run: events go in, and effects come out. The work for one transition does not grow with the graph.
//!
//! A node starts as `PENDING`, and moves as follows.
//!
//! | From                | When                                                    | To          | In            |
//! |---------------------|---------------------------------------------------------|-------------|---------------|
//! | `PENDING`           | its parents have ended, and its `when` holds            | `READY`     | `nodes.rs`    |
//! | `PENDING`           | a parent did not succeed, or skips its descendants      | `SKIPPED`   | `nodes.rs`    |
//! | `PENDING`           | all parents were skipped, or its `when` is false        | `SKIPPED`   | `nodes.rs`    |
//! | `PENDING`           | its `when` or its `for_each` cannot be worked out       | `FAILED`    | `nodes.rs`    |
//! | `PENDING`           | the run is cancelled or times out                       | `CANCELLED` | `ending.rs`   |
//! | `READY`             | an agent starts its call, or that of an item            | `RUNNING`   | `calls.rs`    |
//! | `READY`             | its request is approved, or it continues on a rejection | `SUCCEEDED` | `nodes.rs`    |
//! | `READY`             | its request ends in any other way                       | `FAILED`    | `nodes.rs`    |
//! | `READY`             | the run stops while it waits for its request            | `CANCELLED` | `ending.rs`   |
//! | `READY`, `RUNNING`  | its call returns a result                               | `SUCCEEDED` | `calls.rs`    |
//! | `READY`, `RUNNING`  | its call fails, and its fallback may be used            | `READY`     | `calls.rs`    |
//! | `READY`, `RUNNING`  | its call fails, and no fallback may be used             | by error    | `calls.rs`    |
//! | `READY`, `RUNNING`  | its items have ended, with too many failures            | by error    | `fan_outs.rs` |
//! | `READY`, `RUNNING`  | its items have ended, with tolerable failures or none   | `SUCCEEDED` | `fan_outs.rs` |
//! | `READY`             | it is a task, and somebody claims it                    | `RUNNING`   | `tasks.rs`    |
//! | `RUNNING`           | its holder finishes it                                  | by outcome  | `tasks.rs`    |
//! | `RUNNING`           | it is released, or its holder has left                  | `READY`     | `tasks.rs`    |
//! | `FAILED`, `SKIPPED` | it, or the failed task above it, is released            | `PENDING`   | `tasks.rs`    |
//! | any other end       | it did not succeed, and the run is retried              | `PENDING`   | `ending.rs`   |
//!
//! "By error" is `TIMED_OUT` or `CANCELLED` for those two codes, and `FAILED` for any other. An input that cannot be
//! bound counts as a failed call. When the run stops, open calls are told to cancel, and their nodes end as they do.
//! An item of a fan-out is `UNSPECIFIED` until it is launched, and then follows the rows for calls.

mod calls;
mod commands;
mod ending;
mod fan_outs;
mod messages;
mod nodes;
mod results;
mod shapes;
mod state;
mod tasks;
mod unloading;

use reach_proto::{
    time::Micros,
    v1::{self, RunState},
};

pub use self::{
    ending::Retry,
    messages::{Claimer, Command, Effect, Event},
    shapes::Shapes,
    state::Run,
};
use crate::{Doc, History};

impl Run {
    /// The span under which a run's calls and requests are traced.
    pub fn span_id(run_id: &str) -> &str {
        &run_id[run_id.len().saturating_sub(16)..]
    }

    /// The name under which a run owns its approval requests. Their keys start with it, and it changes with each retry.
    pub fn request_owner(run_id: &str, generation: i32) -> String {
        format!("{run_id}/{generation}/")
    }

    /// Whether one step may take long, as a `when` or a JSONPath over a large value does.
    pub fn has_slow_steps(&self) -> bool {
        self.graph.has_expressions
    }

    /// Where it stands.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// The output of each node that has one, in the graph's order.
    pub fn outputs(&self) -> impl Iterator<Item = Option<&str>> {
        self.outputs.iter().map(|output| output.as_ref().map(Doc::text))
    }

    /// Where the node with this id stands.
    pub fn shown(&self, id: &str) -> Option<&v1::RunNode> {
        self.graph.ids.get(id).map(|node| &self.history.nodes[*node].shown)
    }

    /// Starts a new run, or picks a stored one up. Calls that were under way are sent again under their keys.
    /// [`advance`](Self::advance) does what follows from it.
    pub fn start(&mut self, now: Micros) {
        self.now = now;
        self.last_progress_at = now;
        if self.history.seq == 0 {
            self.record_run(RunState::Running, None, 0);
        }
        self.count_from_history();
        if self.history.error.is_some() {
            // The last owner went away while the run was stopping, so its cancels may not have been sent.
            self.cancel_what_is_left();
            return;
        }
        self.resume_nodes();
    }

    /// Sets the counters that are not stored.
    fn count_from_history(&mut self) {
        let nodes = &self.history.nodes;
        let is_unended = |node: usize| !nodes[node].shown.state().has_ended();
        self.unended_parents.clear();
        for node in &self.graph.nodes {
            let count = node.parents.iter().filter(|parent| is_unended(**parent)).count();
            self.unended_parents.push(count);
        }
        self.unended_nodes = (0..nodes.len()).filter(|node| is_unended(*node)).count();
        let item_count: usize = nodes.iter().map(|node| node.shown.items as usize).sum();
        self.job_count = nodes.len() + item_count;
    }

    /// Applies an event. [`advance`](Self::advance) does what follows from it.
    pub fn handle(&mut self, event: Event, now: Micros) {
        self.now = now;
        if self.history.state.has_ended() {
            return;
        }
        match event {
            Event::Call(number, event) => self.on_call_event(number, *event),
            Event::Shape(number, answer) => self.on_shape(number, answer),
            Event::Approval(node, request) => self.on_approval(node, *request),
            Event::Cancelled(by) => self.cancel(&by),
            Event::TimePassed => self.check_timeouts(),
        }
    }

    /// When [`Event::TimePassed`] is next due.
    pub fn next_timer(&self) -> Option<Micros> {
        if self.history.error.is_some() {
            return None;
        }
        self.timeouts().map(|timeout| timeout.deadline).min()
    }

    /// Does one thing that has become possible, and says whether there was one. The owner calls it until there is none,
    /// before the next event. It goes a step at a time, so that the owner can let others work in between.
    pub fn advance(&mut self) -> bool {
        if let Some(job) = self.to_launch.pop_front() {
            self.launch(job);
        } else if let Some(node) = self.to_decide.pop_front() {
            self.decide(node);
        } else if self.unended_nodes == 0 && self.history.state == RunState::Running && !self.takes_nodes() {
            self.end_run();
        } else {
            return false;
        }
        true
    }
}

#[cfg(test)]
mod board_tests;
#[cfg(test)]
mod tests;
