//! The topics of the bus that tell of changes to runs.

pub use reach_proto::topics::{Part, changes};

/// Carries a run's id and who cancelled it, with a space between.
pub const CANCELS: &str = "run-cancels";

/// Woken when a run has new events. It also carries the run's progress reports.
pub fn events(run_id: &str) -> String {
    format!("run/{run_id}")
}

/// Woken when a run has ended.
pub fn ending(run_id: &str) -> String {
    format!("run-end/{run_id}")
}

/// Carries the id of a run that has a command to obey.
pub const COMMANDS: &str = "run-commands";

/// Woken when a run has answered commands.
pub fn answers(run_id: &str) -> String {
    format!("run-answers/{run_id}")
}

/// Woken when a task has become ready. `board` is a board's name, or the id of any other run.
pub fn ready_tasks(team: &str, board: &str) -> String {
    format!("ready-tasks/{team}/{board}")
}
