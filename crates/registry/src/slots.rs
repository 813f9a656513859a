//! How busy each agent is, as routers last said on the bus. None of it is stored.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use prost::Message;
use reach_bus::Bus;
use reach_proto::{
    SLOTS_TOPIC,
    internal::{SlotReport, SlotUse},
};

/// The busy agents, by team and id.
#[derive(Clone, Default)]
pub struct Slots(Arc<Mutex<Busy>>);

type Busy = HashMap<(String, String), (SlotUse, Instant)>;

/// Routers repeat their reports every second, so one this old is of an agent whose later report was lost.
const STALE: Duration = Duration::from_secs(4);

impl Slots {
    /// An agent's slots in use, and how many of them are stuck.
    pub fn of(&self, team: &str, agent_id: &str) -> (i32, i32) {
        self.lock().get(&(team.to_owned(), agent_id.to_owned())).map_or((0, 0), |(used, _)| (used.in_use, used.stuck))
    }

    /// Takes in reports, for ever.
    pub async fn listen(self, bus: Bus) -> anyhow::Result<()> {
        let mut reports = bus.subscribe(SLOTS_TOPIC);
        loop {
            let report = SlotReport::decode(reports.next().await).unwrap_or_default();
            let (mut busy, now) = (self.lock(), Instant::now());
            busy.extend(
                report.agents.into_iter().map(|used| ((used.team.clone(), used.agent_id.clone()), (used, now))),
            );
            busy.retain(|_, (used, at)| used.in_use > 0 && now - *at < STALE);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Busy> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
