//! What the registry's handlers and its chore share.

use moka::sync::Cache;
use reach_auth::Keys;
use reach_bus::Bus;
use reach_host::{Backing, Tasks};
use reach_proto::names::{Name, Team};
use reach_sql::Batcher;
use reach_telemetry::metrics::{self, IntCounter};

use super::slot_use::BusyAgents;
use crate::{
    rules::Policy,
    store::{SCHEMA, Store, Writer},
};

#[derive(Clone)]
pub struct Registry {
    pub policy: Policy,
    /// Set if the hub asks for tokens.
    pub keys: Option<Keys>,
    pub store: Store,
    pub writer: Batcher<Writer>,
    pub busy_agents: BusyAgents,
    pub bus: Bus,
    pub tasks: Tasks,
    /// Names that are known to be stored as members.
    pub(super) enrolled: Cache<(Team, Name), ()>,
    pub(super) agents_lost: IntCounter,
}

impl Registry {
    pub fn start(policy: Policy, keys: Option<Keys>, backing: &Backing) -> Self {
        let store = Store { db: backing.db(SCHEMA.service) };
        let bus = backing.bus.clone();
        let tasks = backing.tasks.clone();
        let (writer, writing) = Batcher::new(&store.db, Writer { store: store.clone(), policy, bus: bus.clone() });
        tasks.spawn("registry writer", writing);
        let busy_agents = BusyAgents::default();
        tasks.spawn("slot reports", busy_agents.clone().listen(bus.clone()));
        let agents_lost =
            metrics::counter("reach_agents_lost_total", "Agents that went unheard past their timeout", &[])
                .with_label_values(metrics::UNLABELLED);
        Self { policy, keys, store, writer, busy_agents, bus, tasks, enrolled: Cache::new(100_000), agents_lost }
    }
}
