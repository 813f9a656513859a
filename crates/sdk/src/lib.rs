#![doc = include_str!("../../../docs/rust.md")]

mod acknowledgements;
mod agent;
mod background;
mod call_options;
mod client;
mod config;
mod errors;
mod hub_connection;
mod inbox;
mod request_fields;
mod rpc;
mod running_handler;
mod tasks;
mod team;
mod telemetry;
mod transport;
mod watching;

pub use agent::{Agent, Ask, Connected, Context, Repertoire, Skill, testing};
pub use call_options::Call;
pub use client::Client;
pub use config::{Config, Transport};
pub use errors::{Failure, Reject, StepError};
pub use reach_proto::{Code, Error, Json, v1};
pub use rpc::{Paged, Rpc, Watch};
pub use team::ToolFormat;
pub use watching::Streamed;
