//! The scheduler's gRPC service. It checks and converts a request, and hands it over.

mod batches;
mod changes;
mod graphs;
mod public;
mod tasks;
