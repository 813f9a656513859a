//! Makes the scheduler ready, and starts its chores.

use std::{sync::Arc, time::Duration};

use reach_clients::{Approvals, Channel, Withdrawals};
use reach_host::{Readiness, Tasks};
use reach_proto::{
    Error,
    ids::SchedulerId,
    internal::{ForgetRunsRequest, dispatch_service_client::DispatchServiceClient},
};

use super::{LoadedRuns, lease::Lease, waking::Waker};
use crate::store::{SCHEMA, Store};

const DELETING_PAUSE: Duration = Duration::from_secs(1);

pub struct Chores {
    pub scheduler_id: SchedulerId,
    pub store: Store,
    pub runs: Arc<dyn LoadedRuns>,
    /// For the follower that unloaded runs have in common.
    pub approvals: Approvals,
    pub tracker: Channel,
    pub router: Channel,
    pub tasks: Tasks,
}

impl Chores {
    /// Ends once the process is stopping, and has given up its lease.
    pub async fn run(self, readiness: Readiness) -> anyhow::Result<()> {
        let lease =
            Lease { scheduler_id: self.scheduler_id.clone(), store: self.store.clone(), runs: self.runs.clone() };
        let work = async {
            self.store.db.prepare(&SCHEMA).await?;
            self.store.db.warm_up().await;
            self.start_others(readiness.clone());
            lease.keep(&readiness).await
        };
        tokio::select! {
            failure = work => return failure,
            () = self.tasks.stopping() => {}
        }
        // If this fails, the lease lapses by itself.
        let _ = self.store.resign(&self.scheduler_id).await;
        Ok(())
    }

    fn start_others(&self, readiness: Readiness) {
        let waker = Waker::new(self.scheduler_id.clone(), self.store.clone(), self.runs.clone(), readiness);
        self.tasks.spawn("answers to unloaded runs", waker.clone().mark_answered_runs(self.approvals.clone()));
        self.tasks.spawn_chore("waking runs", Waker::PAUSE, move || waker.clone().load_due_runs());

        let withdrawals = self.store.withdrawals.clone();
        let tracker = self.tracker.clone();
        self.tasks.spawn_chore("withdrawing requests", Withdrawals::PAUSE, move || {
            withdrawals.clone().deliver(tracker.clone())
        });
        self.tasks.spawn("listing earlier runs", add_terms_of_earlier_runs(self.store.clone()));
        let store = self.store.clone();
        self.tasks
            .spawn_chore("deleting old commands", 30 * DELETING_PAUSE, move || store.clone().delete_expired_commands());
        let store = self.store.clone();
        let router = self.router.clone();
        self.tasks.spawn_chore("deleting expired runs", DELETING_PAUSE, move || {
            delete_expired_runs(store.clone(), router.clone())
        });
    }
}

/// Ends once the runs of an earlier format can all be found by their graphs' names.
async fn add_terms_of_earlier_runs(store: Store) -> anyhow::Result<()> {
    loop {
        match store.add_terms_of_earlier_runs().await {
            Ok(true) => tokio::task::yield_now().await,
            Ok(false) => return Ok(()),
            Err(error) => {
                tracing::warn!("listing earlier runs failed, and will be tried again: {error}");
                tokio::time::sleep(DELETING_PAUSE).await;
            }
        }
    }
}

/// The router comes first, since nothing would remind it of a run's journals once the run has gone.
async fn delete_expired_runs(store: Store, router: Channel) -> Result<(), Error> {
    let mut router = DispatchServiceClient::new(router);
    loop {
        let run_ids = store.expired_runs().await?;
        if run_ids.is_empty() {
            return Ok(());
        }
        router.forget_runs(ForgetRunsRequest { run_ids: run_ids.clone() }).await?;
        store.delete_expired(&run_ids).await?;
    }
}
