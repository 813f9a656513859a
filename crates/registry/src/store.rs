//! The registry's tables.

mod agents;
mod leases;
mod members;
mod revocations;
mod schema;
mod writer;

pub use agents::{Changes, StoredAgent};
pub use revocations::{NewRevocation, RevocationWritten};
pub use schema::{SCHEMA, Store};
pub use writer::{Write, Writer, Written};

#[cfg(test)]
mod tests;
