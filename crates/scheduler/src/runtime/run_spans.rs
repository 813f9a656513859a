//! Reports a run's end to the log, the metrics and the tracer.

use reach_graph::{History, Run};
use reach_proto::{
    names::Team,
    time::{Micros, micros},
    trace, v1,
};
use reach_telemetry::spans;

use super::Scheduler;
use crate::telemetry;

impl Scheduler {
    /// A run's span ends with its first ending. Each retry is a span under it.
    pub(super) fn report_ending(&self, team: &Team, run: &v1::Run, history: &History) {
        let was_retried = history.generation > 0;
        let began_at = if was_retried { history.started_at } else { run.created_at.map_or(Micros::ZERO, micros) };
        telemetry::run_ended(run, began_at);
        if !spans::are_on_for(&run.trace_id) {
            return;
        }
        let store = self.store.clone();
        let team = team.clone();
        let run = run.clone();
        self.tasks.spawn_graceful("a run's span", async move {
            let own_span = Run::span_id(&run.run_id);
            if was_retried {
                telemetry::export_span(&team, &run, began_at, &trace::new_span_id(), own_span);
            } else {
                let parent_span = store.parent_span_id(&run.run_id).await.unwrap_or_default();
                telemetry::export_span(&team, &run, began_at, own_span, &parent_span);
            }
            Ok(())
        });
    }
}
