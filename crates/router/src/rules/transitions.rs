//! What happens to one call. Each function takes the call, and the context that all calls share.
//!
//! A file uses only those that are listed before it here:
//!
//! - the basics: `replies`, `listing`, `tallies`, `rows`, `journal_rows`, `delivery`, `candidates`, `turns`, `ending`;
//! - getting to a slot: `approvals`, `handover`, `placing`, `bidding`, `gate_answers`, `retries`;
//! - the journal: `entry_answers`, `entries`, `steps`, `receiving`, `asks`, `divergence`, `nested`, `nested_outcomes`,
//!   `entry_requests`, `suspending`, `emitting`, `receipts`, `settling`;
//! - the inputs: `attempts`, `cancelling`, `callers`, `waking`, `loading`.

pub mod approvals;
pub mod asks;
pub mod attempts;
pub mod bidding;
pub mod callers;
pub mod cancelling;
pub mod candidates;
pub mod delivery;
pub mod divergence;
pub mod emitting;
pub mod ending;
pub mod entries;
pub mod entry_answers;
pub mod entry_requests;
pub mod gate_answers;
pub mod graph_calls;
pub mod handover;
pub mod journal_rows;
pub mod listing;
pub mod loading;
pub mod nested;
pub mod nested_outcomes;
pub mod placing;
pub mod receipts;
pub mod receiving;
pub mod replies;
pub mod retries;
pub mod rows;
pub mod settling;
pub mod steps;
pub mod suspending;
pub mod tallies;
pub mod turns;
pub mod waking;
