//! The team as one agent of A2A 0.3 and 1.0, over JSON-RPC. A task is a run of one node, so it outlives its client and
//! gateway.

mod answering;
pub mod card;
mod chunks;
mod error;
mod following;
mod history;
mod jsonrpc;
mod listing;
pub mod reading;
mod requests;
mod server;
mod submitting;
mod task;
pub mod version_0_3;
pub mod wire;

pub(crate) use server::serve;
