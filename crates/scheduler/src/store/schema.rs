//! The scheduler's database, and its migrations.

use reach_bus::Bus;
use reach_clients::Withdrawals;
use reach_sql::{Alarm, Db, Schema};

pub const SCHEMA: Schema = Schema {
    service: "scheduler",
    migrations: &[
        include_str!("../../migrations/1_runs.sql"),
        include_str!("../../migrations/2_withdrawals.sql"),
        include_str!("../../migrations/3_unloaded_runs.sql"),
        include_str!("../../migrations/4_run_terms.sql"),
        include_str!("../../migrations/5_graphs_and_tasks.sql"),
    ],
};

/// A handle to the tables.
#[derive(Clone)]
pub struct Store {
    pub db: Db,
    pub(super) bus: Bus,
    pub withdrawals: Withdrawals,
    /// Told of each `wake_at` that this process stores.
    pub alarm: Alarm,
    /// The same for each saved graph's `due_at`.
    pub graphs_alarm: Alarm,
    /// The same for each notice's.
    pub notices_alarm: Alarm,
}

impl Store {
    pub fn new(db: Db, bus: Bus) -> Self {
        Self {
            withdrawals: Withdrawals::new(db.clone(), "run_withdrawals"),
            alarm: Alarm::new(db.clone()),
            graphs_alarm: Alarm::new(db.clone()),
            notices_alarm: Alarm::new(db.clone()),
            db,
            bus,
        }
    }
}
