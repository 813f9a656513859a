//! What a process reports about itself: spans over OTLP, metrics for Prometheus, and logs.

pub mod audit;
mod exporter;
mod logs;
pub mod metrics;
pub mod spans;

pub use logs::{LogFormat, log_to_stderr};
