//! What goes into a run, and what comes out of it.

use std::sync::Arc;

use reach_proto::{
    Error,
    internal::{AskRequest, Order, ShapeAnswer},
    v1::{self, RunEvent, call_event},
};

use crate::Job;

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
}
