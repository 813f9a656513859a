//! The router's gRPC services. Each checks and converts a request, and hands it to the runtime.

mod agent_frames;
mod agents;
mod calls;
mod dispatch;
mod entry_frames;
mod envelope;
mod explaining;
mod journals;
mod last_heard;
mod output_frames;
mod relay;
mod usage;
mod watch_links;
mod watching;

pub use last_heard::WithLastHeard;
