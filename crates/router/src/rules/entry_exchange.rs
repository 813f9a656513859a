//! What handlers ask of their journals, and what the rules ask of others for them.

use std::{collections::HashMap, sync::Arc};

use reach_proto::{
    Error,
    internal::AskRequest,
    time::Micros,
    v1::{self, call_event},
};

use super::{CallKey, Cancel, EntryNumber, EntryOutcome, EntryRecord, Receipt, Submission, TallyAccess};

/// A checked request from an agent's stream.
pub struct EntryRequest {
    /// With 0, it gets no answer.
    pub request_id: i64,
    pub entry_id: String,
    pub action: EntryAction,
}

pub enum EntryAction {
    StepBegan { name: String },
    StepEnded { name: String, outcome: Box<EntryOutcome>, took: Micros },
    Sleep(Micros),
    Ask(Box<v1::CreateRequestRequest>),
    Receive { timeout: Option<Micros> },
    Call(CallKey, Arc<Submission>),
    Keep,
    Repeat,
    Abandon,
    CheckBudget,
}

/// Tells one following of a nested call or a request from any other of this router.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FollowId(pub i64);

/// Where the news of a nested call or a request is to go.
#[derive(Clone, Debug)]
pub struct Follower {
    pub call: CallKey,
    pub entry: EntryNumber,
    pub id: FollowId,
}

/// Something to do for an entry.
pub enum EntryEffect {
    /// Send a nested call, and report its events.
    Call(Follower, CallKey, Arc<Submission>),
    /// Cancel a nested call, and report the answer.
    Cancel(Follower, CallKey, Cancel),
    /// Stop reporting on a nested call, which goes on.
    Leave(FollowId),
    /// Make a request on behalf of a member, and report where it stands.
    Ask { follower: Follower, member: String, ask: Box<AskRequest> },
    /// Have the end of a request told to the call wherever it is by then, and report where it stands.
    FollowRequest { follower: Follower, member: String, req_id: String },
}

/// The report on an [`EntryEffect`].
pub enum EntryNews {
    Call(call_event::Event),
    /// The answer to a cancel.
    Dropping(Result<v1::CallResponse, Error>),
    Asked(Result<v1::Request, Error>),
    Followed(Result<v1::Request, Error>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct EntryWrite {
    pub number: EntryNumber,
    pub record: EntryRecord,
    /// Without one, the stored outcome stays.
    pub outcome: Option<Arc<EntryOutcome>>,
}

/// A use of the journal's table that leaves the call's row as it is.
#[derive(Debug)]
pub enum JournalAccess {
    /// Store entries and output, if the call's row still has this version.
    Write {
        row_version: i64,
        entries: Vec<EntryWrite>,
        tallies: Option<Box<TallyAccess>>,
    },
    ReadEntries,
    ReadOutcomes(Vec<EntryNumber>),
}

#[derive(Debug, PartialEq)]
pub enum JournalAnswer {
    Written(Option<Box<Receipt>>),
    Entries(Vec<EntryRecord>),
    Outcomes(HashMap<EntryNumber, EntryOutcome>),
}
