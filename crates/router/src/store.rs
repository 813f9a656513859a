//! The router's tables: the call ledger, with one row a key; the calls' journals, output and turns; and the
//! vectors of skills.

mod batches;
mod deadlocks;
mod deleting;
mod endings;
mod graph_calls;
mod journals;
mod ledger;
mod link_key;
mod list_columns;
mod listing;
mod schema;
mod skill_vectors;
mod stored_call;
mod streams;
mod tallies;
mod turn_rows;
mod turns;
mod unloaded;
mod usage_records;
mod writing;

pub use batches::Accessed;
pub use endings::Ending;
pub use graph_calls::GRAPH_CALLS_TOPIC;
pub use ledger::Ledger;
pub use schema::SCHEMA;
pub use skill_vectors::SkillVectors;
pub use stored_call::{decode_ancestors, decode_record, encode_ancestors, encode_record};
pub use streams::{events_in, stream_topic};
pub use writing::Access;

#[cfg(test)]
mod tests;
