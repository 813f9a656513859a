//! Watches the task of each run. A run whose task fails or panics is failed, with the cause. Left alone, it would be
//! loaded again and again.

use std::{any::Any, panic::AssertUnwindSafe};

use futures::FutureExt;
use reach_graph::Run;
use reach_json::clip;
use reach_proto::{Code, Error, ids::RunId, internal::Withdrawal, names::Team, time::timestamp, v1};

use super::Scheduler;
use crate::{
    rules::{BrokenRunEnding, ending_of_broken_run, notices_of_broken_run},
    store::{Commit, StoredRun, topics},
};

impl Scheduler {
    pub(super) fn spawn_owner(
        &self,
        team: Team,
        run_id: RunId,
        work: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) {
        let scheduler = self.clone();
        tokio::spawn(async move {
            let run = &*run_id;
            let cause = match AssertUnwindSafe(work).catch_unwind().await {
                Ok(Ok(())) => return,
                // The next renewal of the lease tries again.
                Ok(Err(error)) if error.kind() == Code::Unavailable => {
                    return tracing::warn!(run, "the run cannot be resumed yet: {error}");
                }
                Ok(Err(error)) => error.message,
                Err(panic) => format!("it panicked: {}", clip(panic_message(&*panic), 1000)),
            };
            tracing::error!(run, cause, "the scheduler cannot work on the run, which fails");
            let error = Code::Internal.error(format!("the scheduler cannot work on the run: {cause}"));
            if let Err(error) = scheduler.fail_broken_run(&team, &run_id, error).await {
                tracing::warn!(run, "the run's failure cannot be stored: {error}");
            }
        });
    }

    async fn fail_broken_run(&self, team: &Team, run_id: &RunId, error: Error) -> Result<(), Error> {
        // If a new owner has the run already, that one will meet the same fault.
        let Some(_owned) = self.owned_runs.add(team, run_id) else { return Ok(()) };
        let summary = self.store.summary(team, run_id).await?;
        let Some(summary) = summary.filter(|summary| !summary.state().has_ended()) else { return Ok(()) };
        let StoredRun { graph, history } = self.store.load(run_id).await?;
        let now = self.now();
        let BrokenRunEnding { events, state } = ending_of_broken_run(&graph.nodes, &history, &error, now);
        let mut commit = Commit::new(run_id);
        events.iter().for_each(|event| commit.add(event));
        if state.has_ended() {
            let finished_at = Some(timestamp(now));
            let summary = v1::Run { state: state.into(), error: Some(error), finished_at, open: false, ..summary };
            let parent = self.store.parent_call(&summary).await?;
            let notices = notices_of_broken_run(&summary, &graph, history.clone(), &events, parent.as_ref());
            commit.notices = notices.into_iter().map(|notice| (team.clone(), notice)).collect();
            commit.summary = Some(summary);
            commit.withdrawal = Some(Withdrawal::new(team, Run::request_owner(run_id, history.generation), now));
        }
        self.writer.run(commit).await?;
        self.bus.wake(&topics::events(run_id));
        self.bus.wake(&topics::ending(run_id));
        self.bus.wake_soon(topics::changes(team, topics::Part::Runs));
        Ok(())
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref().copied()).unwrap_or("with no message")
}
