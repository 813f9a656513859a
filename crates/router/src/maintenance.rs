//! The router's chores. Each has a task, so that a long one delays no other.

mod adoption;
mod lease;
mod waking;

use std::{sync::Arc, time::Duration};

pub use lease::Lease;
use reach_clients::{Channel, Withdrawals};
use reach_host::Tasks;
use reach_proto::time::Micros;

use crate::{
    rules::{Event, Recipient},
    store::Ledger,
};

const DELETING_PAUSE: Duration = Duration::from_secs(1);
const SELDOM: Duration = Duration::from_secs(5);
/// It leaves the database to calls between two batches.
const LISTING_PAUSE: Duration = Duration::from_millis(10);

pub fn start(tasks: &Tasks, ledger: &Ledger, rules: Arc<dyn Recipient<Event>>, lease: Lease, tracker: Channel) {
    tasks.spawn("adopting calls", adoption::keep_adopting(ledger.clone(), rules.clone(), lease.peers()));
    tasks.spawn("router lease", lease.keep());

    let unloaded = ledger.clone();
    tasks.spawn_chore("waking calls", waking::PAUSE, move || waking::wake_due_calls(unloaded.clone(), rules.clone()));
    let withdrawals = ledger.withdrawals.clone();
    tasks.spawn_chore("withdrawing requests", Withdrawals::PAUSE, move || withdrawals.clone().deliver(tracker.clone()));
    tasks.spawn("listing earlier calls", list_earlier_calls(ledger.clone()));
}

pub fn start_deleting(tasks: &Tasks, ledger: &Ledger, usage_retention: Micros) {
    let calls = ledger.clone();
    tasks.spawn_chore("deleting expired calls", DELETING_PAUSE, move || calls.clone().delete_expired());
    let usage = ledger.clone();
    tasks.spawn_chore("deleting old usage", SELDOM, move || usage.clone().delete_old_usage(usage_retention));
    let starts = ledger.clone();
    tasks.spawn_chore("deleting old starts", SELDOM, move || starts.clone().delete_old_starts());
}

/// Ends once the calls of an earlier format are all in the list of calls.
async fn list_earlier_calls(ledger: Ledger) -> anyhow::Result<()> {
    loop {
        match ledger.list_earlier_calls().await {
            Ok(true) => tokio::time::sleep(LISTING_PAUSE).await,
            Ok(false) => return Ok(()),
            Err(error) => {
                tracing::warn!("listing earlier calls failed, and will be tried again: {error}");
                tokio::time::sleep(SELDOM).await;
            }
        }
    }
}
