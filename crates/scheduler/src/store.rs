//! The scheduler's tables. [`Store`] reads runs and says who owns them, and [`Writer`] adds to them.

mod commit;
mod deleting;
mod listing;
mod outputs;
mod owners;
mod runs;
mod schema;
pub mod topics;
mod writer;

pub use commit::{Commit, Committed, Creation, Unloading};
pub use owners::OwnedRow;
pub use runs::StoredRun;
pub use schema::{SCHEMA, Store};
pub use writer::Writer;

#[cfg(test)]
mod tests;
pub use listing::RunFilter;
