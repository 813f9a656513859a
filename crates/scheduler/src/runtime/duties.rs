//! Starts the tasks that make and change runs by themselves.

use std::time::Duration;

use reach_host::Readiness;

use super::Scheduler;

/// What becomes due within this time is dealt with together.
const PAUSE: Duration = Duration::from_millis(2);

impl Scheduler {
    /// Without a lease, another scheduler would take the new runs away again. So this waits until it is ready.
    pub async fn start_duties(self, readiness: Readiness) -> anyhow::Result<()> {
        readiness.wait().await;
        let scheduler = self.clone();
        self.tasks.spawn_chore("serving saved graphs", PAUSE, move || scheduler.clone().serve_due_graphs());
        let scheduler = self.clone();
        self.tasks.spawn_chore("delivering notices", PAUSE, move || scheduler.clone().deliver_due_notices());
        self.tasks.spawn("calls of saved graphs", self.clone().serve_graph_calls());
        self.tasks.spawn("holders of tasks", self.clone().watch_holders());
        Ok(())
    }
}
