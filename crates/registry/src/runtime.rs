//! The registry's shared state, and the work that needs more than one query.

mod graph_names;
mod losses;
mod members;
mod registry;
mod revoking;
mod slot_use;

pub use registry::Registry;
