//! The router's tables: the call ledger, with one row a key; the calls' journals; and the vectors of skills.

mod batches;
mod deleting;
mod endings;
mod journals;
mod ledger;
mod schema;
mod skill_vectors;
mod stored_call;
mod unloaded;

pub use batches::{Access, Accessed};
pub use endings::Ending;
pub use ledger::Ledger;
pub use schema::SCHEMA;
pub use skill_vectors::SkillVectors;
pub use stored_call::{decode_record, encode_record};

#[cfg(test)]
mod tests;
