//! Sets up logging.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

use crate::audit;

/// How a log line is written.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    /// For people
    Text,
    /// One object a line
    Json,
}

/// Sends logs to standard error, filtered by `REACH_LOG`, or else by `default`. The audit log is on unless the filter
/// names it.
pub fn log_to_stderr(default: &str, format: LogFormat) {
    let filter = EnvFilter::try_from_env("REACH_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let filter = match filter.to_string().contains(audit::TARGET) {
        true => filter,
        false => filter.add_directive(format!("{}=info", audit::TARGET).parse().expect("it is a directive")),
    };
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(matches!(format, LogFormat::Json))
        // Reporting that standard error is closed, on standard error, would panic.
        .log_internal_errors(false)
        .with_writer(std::io::stderr);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}
