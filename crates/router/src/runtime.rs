//! The tasks that own the router's state. `engine.rs` runs the rules, and `effects.rs` does what they ask.

mod agent_connection;
mod agent_outbox;
mod announcing;
mod backlog_loader;
mod choosing;
mod client_calls;
mod client_outbox;
mod directory_follower;
mod effects;
mod engine;
mod engine_handle;
mod lingering_turns;
mod listing;
mod liveness;
mod nested_calls;
mod rate_limits;
mod request_pusher;
mod requests;
mod router;
mod semantic_scorer;
mod serials;
mod starting;
mod stored_calls_limit;
mod stream_reader;
mod users_keys;
mod watching;

pub use agent_connection::AgentConnection;
pub use agent_outbox::{AgentOutbox, Outgoing};
pub use choosing::Intent;
pub use client_calls::{Answer, ClientCalls, Prepared};
pub use liveness::LastHeard;
pub use router::Router;
pub use semantic_scorer::{SemanticScorer, SkillSet};
pub use serials::new_serial;
pub use stream_reader::StreamReader;
pub use watching::{WantedChunks, Watched, Watching};
