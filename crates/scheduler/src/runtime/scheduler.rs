//! What the scheduler's handlers and the owners of its runs share.

use std::{ops::Deref, sync::Arc, time::Duration};

use moka::sync::Cache;
use reach_auth::Caller;
use reach_bus::Bus;
use reach_clients::{Approvals, Channel, Members};
use reach_graph::Shapes;
use reach_host::{Backing, Limits, Tasks};
use reach_proto::{
    Code, Error,
    ids::{RunId, SchedulerId},
    internal::{directory_service_client::DirectoryServiceClient, dispatch_service_client::DispatchServiceClient},
    names::{Name, Team},
    time::Micros,
    trace, with_message_limits,
};
use reach_sql::Batcher;

use super::{dispatch::Dispatch, owned_runs::OwnedRuns};
use crate::{
    Settings, Upstreams,
    store::{SCHEMA, Store, StoredRun, Writer, topics},
};

/// How long a run whose pages are being read stays folded.
const PAGED_RUN_IDLE_TIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Scheduler(Arc<Shared>);

pub struct Shared {
    pub id: SchedulerId,
    pub started_at: Micros,
    pub limits: Limits,
    pub graph_limits: reach_graph::Limits,
    pub max_saved_graphs: usize,
    pub task_idle_limit: Micros,
    pub tool_wait_ms: i64,
    pub store: Store,
    pub writer: Batcher<Writer>,
    pub dispatch: Dispatch,
    pub owned_runs: OwnedRuns,
    pub approvals: Approvals,
    pub members: Members,
    pub upstreams: Upstreams,
    pub bus: Bus,
    pub tasks: Tasks,
    /// Ended runs that take several pages, by id and time of ending.
    pub(super) paged_runs: Cache<(RunId, Micros), Arc<StoredRun>>,
    shapes: Cache<Team, Shapes>,
}

impl Deref for Scheduler {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Scheduler {
    pub fn start(settings: &Settings, limits: Limits, backing: &Backing, upstreams: Upstreams) -> Self {
        let Backing { tasks, bus, .. } = backing;
        let id = SchedulerId::from(trace::new_span_id());
        let store = Store::new(backing.db(SCHEMA.service), bus.clone());
        let retention = Micros::from_millis(settings.run_retention_ms);
        let (writer, writing) = Batcher::new(&store.db, Writer { store: store.clone(), owner: id.clone(), retention });
        tasks.spawn("run writer", writing);
        let (dispatch, dispatching) = Dispatch::new(upstreams.router.clone());
        tasks.spawn("dispatch", dispatching);
        let approvals = Approvals::new(upstreams.tracker.clone(), &id);
        tasks.spawn("answers to approval nodes", approvals.clone().wake_waiters());
        let owned_runs = OwnedRuns::new(dispatch.clone());
        tasks.spawn("cancels", pass_on_cancels(bus.clone(), owned_runs.clone()));
        tasks.spawn("commands", pass_on_commands(bus.clone(), owned_runs.clone()));

        let paged_runs = Cache::builder().max_capacity(4).time_to_idle(PAGED_RUN_IDLE_TIME).build();
        let idle = paged_runs.clone();
        tasks.spawn("forgetting paged runs", async move {
            loop {
                tokio::time::sleep(PAGED_RUN_IDLE_TIME / 4).await;
                idle.run_pending_tasks();
            }
        });
        Self(Arc::new(Shared {
            graph_limits: settings.graph_limits(&limits),
            max_saved_graphs: settings.max_saved_graphs,
            task_idle_limit: Micros::from_millis(settings.task_idle_ms),
            tool_wait_ms: settings.tool_wait_ms,
            members: Members::new(upstreams.registry.clone()),
            started_at: store.db.now(),
            shapes: Cache::new(1000),
            bus: bus.clone(),
            tasks: tasks.clone(),
            id,
            limits,
            store,
            writer,
            dispatch,
            owned_runs,
            approvals,
            upstreams,
            paged_runs,
        }))
    }

    pub(super) fn now(&self) -> Micros {
        self.store.db.now()
    }

    pub(super) fn router(&self) -> DispatchServiceClient<Channel> {
        with_message_limits!(client DispatchServiceClient::new(self.upstreams.router.clone()))
    }

    pub(super) fn registry(&self) -> DirectoryServiceClient<Channel> {
        with_message_limits!(client DirectoryServiceClient::new(self.upstreams.registry.clone()))
    }

    /// Refuses an agent. `action` completes "only an operator may".
    pub(super) async fn require_operator(&self, caller: &Caller, name: &Name, action: &str) -> Result<(), Error> {
        if !self.members.is_operator(caller, name).await? {
            return Err(
                Code::PermissionDenied.error(format!("only an operator may {action}, and `{name}` is an agent"))
            );
        }
        Ok(())
    }

    pub(super) fn shapes(&self, team: &Team) -> Shapes {
        self.shapes.get_with_by_ref(team, Shapes::default)
    }
}

async fn pass_on_cancels(bus: Bus, owned_runs: OwnedRuns) -> anyhow::Result<()> {
    let mut cancels = bus.subscribe(topics::CANCELS);
    loop {
        if let Some((run_id, by)) = String::from_utf8_lossy(&cancels.next().await).split_once(' ') {
            owned_runs.tell_cancelled(&run_id.into(), by.to_owned());
        }
    }
}

async fn pass_on_commands(bus: Bus, owned_runs: OwnedRuns) -> anyhow::Result<()> {
    let mut run_ids = bus.subscribe(topics::COMMANDS);
    loop {
        owned_runs.tell_of_commands(&(*String::from_utf8_lossy(&run_ids.next().await)).into());
    }
}
