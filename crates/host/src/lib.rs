//! What every Reach process needs: a listener that checks tokens, health and reflection, and background tasks.
//!
//! A service gives this crate a [`Service`], and is then served on a port or wired in-process alike.

mod backing;
mod cut_short;
mod errors;
mod frames;
mod guard;
mod heavy;
mod in_process;
mod limits;
mod long_errors;
mod observer;
mod program;
mod rpcs;
mod server;
mod service;
mod stream;
mod tasks;
mod tls;

pub use backing::{Backing, BackingUrls};
pub use cut_short::cut_short;
pub use errors::{error_body, error_response, is_grpc};
pub use frames::frames;
pub use heavy::{run_heavy, run_sized};
pub use limits::Limits;
pub use program::{Host, SERVER_LOGS, Serving, block_on, run, settings};
pub use rpcs::Rpc;
pub use server::{Listen, Listener};
pub use service::{Readiness, Service};
pub use stream::{Answers, KEEPALIVE, kept_alive, stopping_error};
pub use tasks::{Tasks, termination};
pub use tls::Tls;
