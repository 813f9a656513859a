//! The registry's database, and its migrations.

use reach_sql::{Db, Schema};

pub const SCHEMA: Schema = Schema {
    service: "registry",
    migrations: &[
        include_str!("../../migrations/1_agents.sql"),
        include_str!("../../migrations/2_graphs_and_uses.sql"),
        include_str!("../../migrations/3_revocations.sql"),
    ],
};

/// A handle to the tables.
#[derive(Clone)]
pub struct Store {
    pub db: Db,
}
