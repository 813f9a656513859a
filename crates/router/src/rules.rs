//! The life of calls, with no I/O and no clock of its own: [`Event`]s go in, and [`Effect`]s come out.
//!
//! Start at `step.rs`, which has a call's phases and transitions on one screen. `transitions/` carries them out, and
//! `parts/` has what the calls share: agents and their slots, other routers, the queue and the timers.
//! A handler's journal is in `entry.rs` and `journal.rs`, and `transitions/entries.rs` has the states of its entries.

mod call;
mod cancel;
mod context;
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
mod record;
mod step;
mod submission;
mod transitions;
mod waiters;

pub use cancel::Cancel;
pub use context::Policy;
pub use dispatcher::{Dispatcher, Load};
pub use entry::{CallEntry, EntryKind, EntryNumber, EntryOutcome, EntryRecord, EntryState, JournalSummary};
pub use entry_exchange::{
    EntryAction, EntryEffect, EntryNews, EntryRequest, EntryWrite, FollowId, Follower, JournalAccess, JournalAnswer,
};
pub use events::{AgentFrame, Attachment, Effect, Event, OpenAttempt, SideWrites};
pub use ids::{AgentId, BacklogId, CallKey, WaiterId};
pub use messages::{AgentStream, GateNews, Lending, Outcome, Recipient, Report, ToAgent, ToClient};
pub use parts::{
    backlogs::{QUEUED_BYTES, QUEUED_CALLS},
    directory::{Directory, DirectoryUpdate, Entry},
    waiting_limits::WaitingLimits,
};
pub use record::{CallRecord, CallRow, Keeping, PendingApproval, Subscriber};
pub use submission::{KeyOrigin, Submission};
pub use waiters::{Interest, Waiter};

#[cfg(test)]
mod tests;
