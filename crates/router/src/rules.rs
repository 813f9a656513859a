//! The life of calls, with no I/O and no clock of its own: [`Event`]s go in, and [`Effect`]s come out.
//!
//! Start at `step.rs`, which has a call's phases and transitions on one screen. `transitions/` carries them out, and
//! `parts/` has what the calls share: agents and their slots, other routers, the queue and the timers.
//! A handler's journal is in `entry.rs` and `journal.rs`, and `transitions/entries.rs` has the states of its entries.
//! Its output is in `tally.rs` and `stream.rs`, and the limits of its skill in `turn.rs` and `turn_queue.rs`.

mod call;
mod call_filter;
mod cancel;
mod context;
mod deadlock;
pub mod derived_keys;
mod dispatcher;
mod entry;
mod entry_exchange;
mod events;
mod ids;
mod journal;
mod messages;
mod open_requests;
mod output;
mod parts;
mod rebalancing;
mod receipt;
mod record;
mod step;
mod stream;
mod submission;
mod tally;
mod transitions;
mod turn;
pub mod turn_queue;
mod unstored_output;
mod waiters;

pub use call_filter::{CallFilter, ListPosition};
pub use cancel::Cancel;
pub use context::Policy;
pub use deadlock::Waits;
pub use dispatcher::{Dispatcher, Load};
pub use entry::{CallEntry, EntryKind, EntryNumber, EntryOutcome, EntryRecord, EntryState, JournalSummary};
pub use entry_exchange::{
    EntryAction, EntryEffect, EntryNews, EntryRequest, EntryWrite, FollowId, Follower, JournalAccess, JournalAnswer,
};
pub use events::{AgentFrame, Attachment, ConditionalClaim, Effect, Event, OpenAttempt, SideWrites};
pub use ids::{AgentId, BacklogId, CallKey, WaiterId};
pub use messages::{AgentStream, GateNews, Lending, Outcome, Recipient, Report, ToAgent, ToClient};
pub use parts::{
    backlogs::{QUEUED_BYTES, QUEUED_CALLS},
    directory::{Directory, DirectoryUpdate, Entry},
    waiting_limits::WaitingLimits,
};
pub use receipt::{Receipt, TallyAccess, TurnAnswer};
pub use record::{CallRecord, CallRow, Keeping, PendingApproval, Subscriber};
pub use stream::{Resetting, ShownEvent, StreamChunk, StreamEvent, StreamReset};
pub use submission::{KeyOrigin, Submission};
pub use tally::{
    Ancestor, Content, EarlierAttempt, OutputChange, OutputItem, OutputWrite, OutsideSteps, Tally, TallyId,
    UnsettledStep, run_tally_id,
};
pub use turn::{Claimant, LingeringTurn, QueueId, Turn, TurnChange};
pub use waiters::{Interest, Waiter};

#[cfg(test)]
mod tests;
