//! What the scheduler decides without I/O.
//!
//! A run's state machine is in the crate `reach-graph`, since `reach check` needs graphs too. Start at its `run.rs`.

mod broken_runs;
mod claims;
mod graph_record;
mod notices;
mod pages;

pub use broken_runs::{BrokenRunEnding, ending_of_broken_run, notices_of_broken_run};
pub use claims::{Holder, why_claims_end};
pub use graph_record::GraphRecord;
pub use notices::{Notice, ParentCall, error_for_parent};
pub use pages::with_nodes;
