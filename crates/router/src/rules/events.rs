//! What goes into the rules, and what comes out.

use std::sync::Arc;

use reach_proto::{
    Error,
    ids::{AttemptId, ConnectionId, RouterId},
    internal::{AskRequest, RowChange, SlotReport, Withdrawal, notice::Kind as Notice},
    v1,
};

use super::{
    AgentId, AgentStream, BacklogId, CallKey, CallRow, DirectoryUpdate, EntryEffect, EntryNews, EntryWrite, Follower,
    GateNews, JournalAccess, JournalAnswer, PendingApproval, Receipt, Recipient, Report, Submission, TallyAccess,
    ToAgent, ToClient, Turn, TurnChange, Waiter, WaiterId,
};

/// Something that has happened.
pub enum Event {
    /// A caller sent an envelope.
    Submitted(CallKey, Arc<Submission>, Waiter),
    /// A caller asked about a key, or cancelled it.
    Asked(CallKey, Waiter),
    HungUp(CallKey, WaiterId),

    Attached(Attachment),
    Received(AgentFrame),
    /// An agent's stream ended. The agent is not lost until the directory says so.
    Detached(AgentId, ConnectionId),
    DirectoryChanged(Arc<DirectoryUpdate>),

    /// The lease was renewed, which tells whether agents can reach the hub, and which other routers are alive.
    LeasesRead {
        reachable: bool,
        peers: Vec<RouterId>,
    },
    /// The registry cannot be reached, so no agent can join.
    RegistryAway,
    /// This router has been frozen or starved, and so has heard nobody.
    WasFrozen,

    /// The open calls that some router has to have in memory, each with the router that its row names.
    LoadedCallsListed(Vec<(CallKey, RouterId)>),
    /// The `wake_at` of these unloaded calls has come.
    WakeTimeReached(Vec<CallKey>),
    /// Every backlog that has rows.
    BacklogsListed(Vec<BacklogId>),
    /// The oldest calls of a backlog.
    BacklogRead(BacklogId, Vec<CallKey>),

    /// This router has so many agents more than its share.
    HasSurplusAgents(usize),
    PeerReported(RouterId, SlotReport),
    PeerDisconnected(RouterId),
    /// Another router has written a row.
    RowChanged(RowChange),
    /// Another router has an offer for an agent of this one.
    Offered(AgentId, v1::Offer),
    /// An agent of another router has bid.
    Bid(v1::Bid),

    /// The answer to a read, or to a write that another router got ahead of.
    RowFound(CallKey, Option<Box<CallRow>>),
    RowWritten(CallKey, Option<Box<Receipt>>),
    JournalAnswered(CallKey, JournalAnswer),
    /// The report on an entry's effect.
    EntryChanged(Follower, Box<EntryNews>),
    /// A read or write failed, and is being tried again.
    DatabaseFailed(CallKey, Error),
    GateChanged(CallKey, Box<GateNews>),
    TimePassed,
}

/// An agent has connected.
pub struct Attachment {
    pub agent: AgentId,
    pub stream: AgentStream,
    /// What the agent says that it holds.
    pub held: Vec<AttemptId>,
    /// The agent numbers its streams, so this `hello` is known to be its latest.
    pub is_numbered: bool,
    /// What the ledger lately had it working on.
    pub open: Vec<OpenAttempt>,
}

#[derive(Debug, PartialEq)]
pub struct OpenAttempt {
    pub id: AttemptId,
    pub call: CallKey,
    pub row_version: i64,
}

/// One frame from an agent.
pub struct AgentFrame {
    pub agent: AgentId,
    pub connection: ConnectionId,
    pub reports: Vec<(AttemptId, Report)>,
    pub bids: Vec<v1::Bid>,
    pub drain: bool,
}

/// Something to do.
pub enum Effect {
    Read(CallKey),
    Write(CallKey, Box<CallRow>, SideWrites),
    /// Use the journal that has this id.
    Journal(CallKey, Vec<u8>, JournalAccess),
    ForEntry(EntryEffect),
    ToClient(Arc<dyn Recipient<(WaiterId, ToClient)>>, WaiterId, Box<ToClient>),
    ToAgent(Arc<dyn Recipient<ToAgent>>, ToAgent),
    /// Tell another router, if there is a stream to it.
    ToPeer(RouterId, Box<Notice>),
    /// Ask for a call's approval on behalf of a member, and report on it.
    OpenGate {
        call: CallKey,
        member: String,
        ask: Box<AskRequest>,
        /// Report once, and have the request's end told to the call wherever it is by then.
        is_for_stored_call: bool,
    },
    /// Report on the request that a call waited for when it was unloaded.
    FollowGate {
        call: CallKey,
        member: String,
        approval: PendingApproval,
        is_for_stored_call: bool,
    },
    /// Stop reporting on it.
    LeaveGate(CallKey),
}

/// What commits together with a call's row, or not at all.
#[derive(Debug, Default)]
pub struct SideWrites {
    /// Of the requests that the row makes pointless.
    pub withdrawals: Vec<Withdrawal>,
    pub entries: Vec<EntryWrite>,
    /// The ids of the journals that the key no longer has.
    pub discarded_journals: Vec<Vec<u8>>,
    /// The call has ended, and its parents or its nested calls have to be told.
    pub announces_end: bool,
    pub tallies: Option<Box<TallyAccess>>,
    pub turn_changes: Vec<TurnChange>,
    pub conditional_claim: Option<Box<ConditionalClaim>>,
}

/// The row is a claim that is written only if a queue allows it: a rate that has room for the start, or a `concurrency`
/// that nobody else wants.
#[derive(Debug)]
pub struct ConditionalClaim {
    pub turn: Turn,
    /// What is written otherwise. It joins that queue.
    pub row_if_refused: CallRow,
}

impl ConditionalClaim {
    /// What it does in its queue. `attempt_id` is that of the claim, and `None` if that has been refused. Under a
    /// `concurrency` the call asks for its turn either way, and a refused one may still get it.
    pub fn turn_change(&self, attempt_id: Option<&AttemptId>) -> TurnChange {
        let turn = self.turn.clone();
        match attempt_id {
            _ if turn.per.is_none() => TurnChange::Take { turn, holders_above: Vec::new() },
            Some(attempt_id) => TurnChange::Start(turn, attempt_id.clone()),
            None => TurnChange::Wait(turn),
        }
    }
}

impl SideWrites {
    pub fn uses_turns(&self) -> bool {
        !self.turn_changes.is_empty() || self.conditional_claim.is_some()
    }
}
