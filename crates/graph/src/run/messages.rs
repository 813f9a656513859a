//! What goes into a run, and what comes out of it.

use std::sync::Arc;

use reach_proto::{
    Error, Json,
    ids::Epoch,
    internal::{AskRequest, Order, ShapeAnswer},
    v1::{self, RunEvent, call_event},
};

use crate::{Claim, Job};

/// Something that has happened to a run.
#[derive(Debug)]
pub enum Event {
    /// News of the call with this number.
    Call(u32, Box<call_event::Event>),
    /// The shape that the call with this number must be bound for.
    Shape(u32, ShapeAnswer),
    /// News of this node's request.
    Approval(usize, Box<Result<v1::Request, Error>>),
    /// This member cancelled the run.
    Cancelled(String),
    /// [`Run::next_timer`] may have come.
    TimePassed,
}

/// Something that a run is asked to do, and may refuse.
#[derive(Clone, Debug)]
pub enum Command {
    /// Add nodes to an open run.
    AddNodes(Vec<v1::Node>),
    /// Take no more nodes.
    Close,
    /// Give a member a task.
    Claim {
        /// If it is empty, the first ready task that has this `role` or none.
        id: String,
        /// Who asks.
        by: Claimer,
        /// The role on that member's card.
        role: String,
    },
    /// End a claim, for its holder.
    Finish {
        /// The task.
        id: String,
        /// Who asks.
        by: Claimer,
        /// What becomes of the task.
        outcome: v1::TaskOutcome,
        /// Its output, or why it has none.
        result: Option<Json>,
    },
    /// Make a claimed or failed task ready again.
    Release {
        /// The task.
        id: String,
        /// The operator who asks.
        by: String,
    },
    /// End a claim whose holder has left, unless it has ended already.
    EndClaim {
        /// The task.
        id: String,
        /// As in the [`Claim`].
        seq: i64,
        /// What became of the holder.
        reason: String,
    },
}

/// A member who holds a task, or wants one.
#[derive(Clone, Debug)]
pub struct Claimer {
    /// Its name.
    pub name: String,
    /// Its live process, or 0 if it has none.
    pub epoch: Epoch,
}

/// Something to do. An order or a request must wait until every event before it is stored.
#[derive(Debug)]
pub enum Effect {
    /// Store an event, and with it the output of a job that has succeeded.
    Record(Box<RunEvent>, Option<(Job, Arc<str>)>),
    /// Pass a progress report on to watchers.
    Report(Box<RunEvent>),
    /// Send an order to the router. Its `id` is the call's number within the run.
    Order(Box<Order>),
    /// Make this node's request, and report on it.
    Ask(usize, Box<AskRequest>),
    /// Take this node's request back. The withdrawal must commit together with the events around it.
    Withdraw(usize),
    /// Store these nodes, the first of which has this place, together with the event that adds them.
    AddNodes(usize, Vec<v1::Node>),
    /// The task with this id has a new claim, or none any more.
    Claim(String, Option<Claim>),
    /// Wake those who wait to claim a task.
    TaskReady,
    /// Store the run's result, together with the event that ends it.
    Output(String),
}
