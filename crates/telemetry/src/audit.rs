//! The audit log: a line for each thing that somebody has cancelled, retried, removed, revoked, saved or answered.

/// The target of its lines, by which a filter or a collector finds them.
pub const TARGET: &str = "audit";

/// Logs that `by` has done `action` to `subject`. Call it once the change has committed, and not for a resend.
pub fn record(action: &str, team: &str, by: &str, subject: &str) {
    tracing::info!(target: TARGET, action, team, by, subject, "audit");
}
