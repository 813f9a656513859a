//! Brings a run into memory, and starts its task.

use std::collections::HashMap;

use prost::Message;
use reach_graph::{Graph, Limits, Run};
use reach_proto::{
    Code, Error,
    ids::RunId,
    names::Team,
    paging,
    time::Micros,
    v1::{self, CreateRunRequest, RunState},
};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Scheduler, owned_runs::OwnedRun, owner::Owner};
use crate::{
    maintenance::LoadedRuns,
    store::{Committed, Creation, OwnedRow},
};

/// A graph up to this size is checked on the spot. A larger one is too much work for an async thread.
pub const SMALL_GRAPH_BYTES: usize = 16 << 10;

impl LoadedRuns for Scheduler {
    fn evictions(&self) -> HashMap<RunId, CancellationToken> {
        self.owned_runs.evictions()
    }

    fn load(&self, row: OwnedRow, permit: Option<OwnedSemaphorePermit>) {
        let owned = self.owned_runs.add(&row.team, &row.run_id);
        if let Some(by) = row.cancelled_by {
            self.owned_runs.tell_cancelled(&row.run_id, by);
        }
        if let Some(owned) = owned {
            self.spawn_owner(row.team, row.run_id, self.clone().resume(owned, row.last_progress_at, permit));
        }
    }

    fn tell_cancelled(&self, run_id: &RunId, by: String) {
        self.owned_runs.tell_cancelled(run_id, by);
    }
}

impl Scheduler {
    /// Gives `None` if the run is open and no longer this scheduler's.
    pub(super) async fn read_back(&self, owned: OwnedRun) -> Result<Option<Owner>, Error> {
        let Some(unloads) = self.store.unloads(&owned.id, &self.id).await? else { return Ok(None) };
        let summary = self.summary(&owned.team, &owned.id).await?;
        let stored = self.store.load(&owned.id).await?;
        // The graph passed the limits of its day, whatever they are now.
        let (_, graph) = compile(stored.graph, Limits::NONE).await?;
        let outputs = self.store.outputs(&owned.id).await?;
        let run = Run::new(&summary, graph, stored.history, outputs, self.graph_limits, self.shapes(&owned.team));
        let parent = self.store.parent_call(&summary).await?;
        // A command may be what the run was woken for.
        owned.has_commands.notify_one();
        let mut owner = Owner::new(self, owned, summary, run, unloads);
        owner.parent = parent;
        Ok(Some(owner))
    }

    /// Starts a new or retried run, even if its caller hangs up meanwhile. Gives its summary, and where a page of its
    /// nodes stand, as they were first stored.
    pub(super) async fn launch(
        &self,
        team: &Team,
        mut owner: Owner,
        creation: Option<Creation>,
    ) -> Result<(Committed, v1::Run), Error> {
        let (sender, started) = oneshot::channel();
        let now = self.now();
        self.spawn_owner(team.clone(), owner.summary.run_id.as_str().into(), async move {
            owner.run.start(now);
            let committed = owner.store_start(creation).await;
            let is_stored = committed == Ok(Committed::Done);
            let first_nodes = owner.run.history().nodes.iter().take(paging::DEFAULT_SIZE);
            let run = v1::Run { nodes: first_nodes.map(|node| node.shown.clone()).collect(), ..owner.summary.clone() };
            let _ = sender.send(committed.map(|committed| (committed, run)));
            if is_stored {
                owner.work().await;
            }
            Ok(())
        });
        match started.await {
            Ok(started) => started,
            Err(_) if self.tasks.is_stopping() => Err(reach_host::stopping_error()),
            Err(_) => Err(Code::Internal.error("the scheduler cannot start the run; its log has the cause")),
        }
    }

    /// `last_progress_at` is set for a run that was unloaded, and not for one whose owner has gone.
    async fn resume(
        self,
        owned: OwnedRun,
        last_progress_at: Option<Micros>,
        permit: Option<OwnedSemaphorePermit>,
    ) -> Result<(), Error> {
        let owner = self.read_back(owned).await?;
        let Some(mut owner) = owner.filter(|owner| owner.run.history().state == RunState::Running) else {
            return Ok(());
        };
        let v1::Run { run_id: run, trace_id, .. } = &owner.summary;
        match last_progress_at {
            Some(last_progress_at) => {
                tracing::debug!(run, trace_id, "run woken");
                // A restart sets `timeout_ms` back, as it does for a run in memory, so an outage times no run out.
                owner.run.wake(self.now(), last_progress_at.max(self.started_at));
            }
            None => {
                tracing::info!(run, trace_id, "run resumed");
                owner.run.start(self.now());
            }
        }
        let committed = owner.store_start(None).await?;
        drop(permit);
        if committed == Committed::Done {
            owner.work().await;
        }
        Ok(())
    }
}

/// Reads and checks a graph. The request that it gives has its document read into its fields.
pub async fn compile(request: CreateRunRequest, limits: Limits) -> Result<(CreateRunRequest, Graph), Error> {
    if request.encoded_len() <= SMALL_GRAPH_BYTES {
        return reach_graph::read(request, &limits);
    }
    reach_host::run_heavy(|| reach_graph::read(request, &limits)).await
}
