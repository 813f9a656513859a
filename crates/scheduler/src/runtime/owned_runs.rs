//! The runs that this scheduler has in memory.

use std::{
    collections::{HashMap, hash_map},
    sync::Arc,
};

use parking_lot::Mutex;
use reach_graph::Event;
use reach_proto::{ids::RunId, names::Team, v1::Run};
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::dispatch::{Dispatch, Inbox, OwnerNumber};
use crate::telemetry::ACTIVE_RUNS;

#[derive(Clone)]
pub struct OwnedRuns {
    entries: Arc<Mutex<HashMap<RunId, Entry>>>,
    dispatch: Dispatch,
}

struct Entry {
    team: Team,
    inbox: Inbox,
    has_commands: Arc<Notify>,
    /// Set once the run is stored as this scheduler's.
    eviction: Option<CancellationToken>,
    /// Set for a run of one page. It gives that page once the run's end is stored, which saves its waiters the reading.
    ending: Option<watch::Receiver<Option<Run>>>,
}

/// This scheduler's hold on one run. Dropping it lets the run go, and hangs up on its calls.
pub struct OwnedRun {
    pub id: RunId,
    pub team: Team,
    pub number: OwnerNumber,
    pub inbox: Inbox,
    pub events: mpsc::UnboundedReceiver<Event>,
    /// Notified when the table may have commands for it.
    pub has_commands: Arc<Notify>,
    all: OwnedRuns,
}

impl OwnedRuns {
    pub fn new(dispatch: Dispatch) -> Self {
        ACTIVE_RUNS.set(0);
        Self { entries: Arc::default(), dispatch }
    }

    /// Gives `None` if the run is in memory already.
    pub fn add(&self, team: &Team, id: &RunId) -> Option<OwnedRun> {
        let mut entries = self.entries.lock();
        let hash_map::Entry::Vacant(place) = entries.entry(id.clone()) else { return None };
        let (inbox, events) = mpsc::unbounded_channel();
        let has_commands = Arc::<Notify>::default();
        place.insert(Entry {
            team: team.clone(),
            inbox: inbox.clone(),
            has_commands: has_commands.clone(),
            eviction: None,
            ending: None,
        });
        ACTIVE_RUNS.inc();
        Some(OwnedRun {
            id: id.clone(),
            team: team.clone(),
            number: OwnerNumber::new(),
            inbox,
            events,
            has_commands,
            all: self.clone(),
        })
    }

    pub fn tell_cancelled(&self, id: &RunId, by: String) {
        if let Some(entry) = self.entries.lock().get(id) {
            let _ = entry.inbox.send(Event::Cancelled(by));
        }
    }

    /// Says whether the run is in memory here.
    pub fn tell_of_commands(&self, id: &RunId) -> bool {
        self.entries.lock().get(id).inspect(|entry| entry.has_commands.notify_one()).is_some()
    }

    pub fn evictions(&self) -> HashMap<RunId, CancellationToken> {
        self.entries.lock().iter().filter_map(|(id, entry)| Some((id.clone(), entry.eviction.clone()?))).collect()
    }

    pub fn ending_of(&self, team: &Team, id: &RunId) -> Option<watch::Receiver<Option<Run>>> {
        self.entries.lock().get(id).filter(|entry| entry.team == *team)?.ending.clone()
    }
}

impl OwnedRun {
    /// Call it once the run is stored as this scheduler's. The token is cancelled when the table says otherwise.
    pub fn allow_eviction(&self) -> CancellationToken {
        let eviction = CancellationToken::new();
        self.change_entry(|entry| entry.eviction = Some(eviction.clone()));
        eviction
    }

    /// Lets clients wait here for the run's end.
    pub fn offer_ending(&self) -> watch::Sender<Option<Run>> {
        let (sender, receiver) = watch::channel(None);
        self.change_entry(|entry| entry.ending = Some(receiver));
        sender
    }

    fn change_entry(&self, change: impl FnOnce(&mut Entry)) {
        change(self.all.entries.lock().get_mut(&self.id).expect("the entry lasts as long as the hold"));
    }
}

impl Drop for OwnedRun {
    fn drop(&mut self) {
        // The hang-up is queued first, so that it cannot follow the orders of the run's next owner.
        self.all.dispatch.hang_up(self.number);
        self.all.entries.lock().remove(&self.id);
        ACTIVE_RUNS.dec();
    }
}
