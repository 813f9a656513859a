//! The scheduler's tables. [`Store`] reads runs and says who owns them, and [`Writer`] adds to them.

mod boards;
mod claims;
mod commands;
mod commit;
mod deleting;
mod listing;
mod notices;
mod outputs;
mod owners;
mod runs;
mod saved_graphs;
mod schema;
pub mod topics;
mod writer;

pub use boards::Boards;
pub use claims::HeldTask;
pub use commands::{Answer, CommandKey, Verdict};
pub use commit::{Commit, Committed, Creation, RunKey, Unloading};
pub use listing::RunFilter;
pub use notices::DueNotice;
pub use owners::OwnedRow;
pub use runs::StoredRun;
pub use saved_graphs::NewVersion;
pub use schema::{SCHEMA, Store};
pub use writer::Writer;

#[cfg(test)]
mod tests;
