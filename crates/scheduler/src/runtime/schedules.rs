//! Does what is due for saved graphs: their scheduled runs, and offers that the registry has missed.

use futures::future::join_all;
use reach_proto::{
    Code, Error,
    names::{Name, Team},
    time::{Micros, timestamp},
};

use super::{Scheduler, saved_runs::Overrides};
use crate::{rules::GraphRecord, store::RunKey};

/// A graph for which something has failed makes way for the others this long.
const FAILURE_PAUSE: Micros = Micros::from_millis(1000);

impl Scheduler {
    /// Deals with some graphs that are due or, if none is, waits until one may be.
    pub(super) async fn serve_due_graphs(self) -> Result<(), Error> {
        let next = self.store.next_graph_time().await?;
        if next.is_none_or(|next| next > self.now()) {
            self.store.graphs_alarm.wait(next).await;
            return Ok(());
        }
        let serve = async |(team, name, mut record): (Team, String, GraphRecord)| {
            let revision_before = record.revision;
            let outcome = self.serve_graph(&team, &name, &mut record).await;
            if outcome.is_err() {
                self.store.set_graph_due(&team, &name, record.revision, Some(self.now() + FAILURE_PAUSE)).await?;
            } else if record.revision == revision_before {
                self.store.set_graph_due(&team, &name, record.revision, record.due_at(self.now())).await?;
            }
            outcome
        };
        join_all(self.store.due_graphs().await?.into_iter().map(serve)).await.into_iter().collect()
    }

    /// It stops as soon as another scheduler has written the record.
    async fn serve_graph(&self, team: &Team, name: &str, record: &mut GraphRecord) -> Result<(), Error> {
        let now = self.now();
        if let Some(time) = record.starting_time_before_outage(now)
            && self.store.run_with_key(team, &RunKey::Scheduled(name.to_owned(), time)).await?.is_none()
        {
            record.next_time = record.starting_time.take();
        }
        if record.has_reached_a_time(now) {
            let last_run = self.store.summary(team, &record.last_run_id).await?;
            record.decide_times(last_run.is_some_and(|run| !run.state().has_ended()), now);
            if !self.store.replace_graph(team, name, record, None).await? {
                return Ok(());
            }
        }
        if let Some(time) = record.starting_time {
            match self.start_scheduled(team, name, time).await {
                Err(error) if error.kind() == Code::Unavailable => return Err(error),
                Err(error) => {
                    tracing::error!(%team, graph = name, "a scheduled run was refused: {error}");
                    record.finish_starting(Err(error));
                }
                Ok(run_id) => record.finish_starting(Ok(run_id)),
            }
            if !self.store.replace_graph(team, name, record, None).await? {
                return Ok(());
            }
        }
        self.offer_as_skill(team, name, record).await
    }

    async fn start_scheduled(&self, team: &Team, name: &str, time: Micros) -> Result<String, Error> {
        let key = RunKey::Scheduled(name.to_owned(), time);
        let mut new_run = self.run_of_saved(team, name, Overrides::default(), key, &Name::of_graph(name)).await?;
        new_run.origin.scheduled_for = Some(timestamp(time));
        Ok(self.start_run(team, new_run).await?.run_id)
    }
}
