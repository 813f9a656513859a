//! How one service calls another: channels to replicas, and the clients that more than one service needs.

mod approvals;
mod balancer;
mod channel;
mod credentials;
mod members;
mod revocations;
mod tls;
mod turns;
mod withdrawals;

pub use approvals::{Approvals, CALLS_FOLLOWER, RUNS_FOLLOWER};
pub use balancer::WINDOW_BYTES;
pub use channel::{Channel, RegistryUrl, RouterUrl, SchedulerUrl, TrackerUrl, Urls, with_service_token};
pub use credentials::Credentials;
pub use members::Members;
pub use revocations::follow_revocations;
pub use tls::Authority;
pub use turns::{Turn, Turns};
pub use withdrawals::Withdrawals;
