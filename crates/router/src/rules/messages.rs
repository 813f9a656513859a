//! What the rules say to agents and clients, and what agents say to them.

use std::sync::Arc;

use reach_proto::{
    Error,
    ids::{AttemptId, ConnectionId, Epoch},
    internal::Redirect,
    v1::{self, call_event},
};

use super::{EntryRequest, OutputItem};

/// Somewhere to send messages. The rules only name a recipient in an effect, and the runtime does the sending.
pub trait Recipient<Message>: Send + Sync {
    /// It never waits.
    fn send(&self, message: Message);
}

/// One stream of an agent.
#[derive(Clone)]
pub struct AgentStream {
    pub recipient: Arc<dyn Recipient<ToAgent>>,
    pub connection: ConnectionId,
    pub epoch: Epoch,
    pub draining: bool,
}

#[derive(Debug)]
pub enum ToAgent {
    Deliver(Box<v1::Attempt>),
    Cancel(AttemptId),
    Acknowledge(AttemptId),
    AcknowledgeOutput(v1::OutputAck),
    Offer(v1::Offer),
    Answer(Box<v1::EntryAnswer>),
    Drained,
    Reconnect,
    Stop(v1::Stop),
}

/// What a waiter is told.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every message is an event")]
pub enum ToClient {
    Event(call_event::Event),
    /// Ask the router that it names. If it names none, no call has the key where the waiter was searching.
    Redirect(Box<Redirect>),
    /// The call has ended. Ask again when there is room for its result.
    ResultDeferred,
}

/// Where the request stands that a call waits for at its gate.
pub struct GateNews {
    /// The request's idempotency key.
    pub request_key: String,
    pub request: Result<v1::Request, Error>,
    /// If it is pending, its end will be told to the call wherever it is by then.
    pub is_followed_for_call: bool,
}

/// Something that an agent says of an attempt.
pub enum Report {
    Started,
    Progress(v1::Progress),
    Output(Vec<OutputItem>),
    /// Output that the hub does not take.
    BadOutput(Error),
    Entry(EntryRequest),
    Lending(Lending),
    /// The handler has ended without asking for this entry, which had succeeded last before it began.
    Skipped(String),
    Returned(Outcome),
}

/// Whether a handler has lent its slot, as it does while it waits on entries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lending {
    None,
    /// A step works beside its nested calls.
    WhileWorking,
    WhileWaiting,
}

pub enum Outcome {
    /// Valid JSON within the limits.
    Result(String),
    /// A result that the hub does not take.
    Refused(Error),
    Failed(v1::Failure),
    Declined(String),
    /// The handler was unloaded while it waited for the entries with these ids.
    Suspended(Vec<String>),
}
