//! The router's migrations.

use reach_sql::Schema;

pub const SCHEMA: Schema = Schema {
    service: "router",
    migrations: &[
        include_str!("../../migrations/1_calls.sql"),
        include_str!("../../migrations/2_withdrawals.sql"),
        include_str!("../../migrations/3_skill_vectors.sql"),
        include_str!("../../migrations/4_unloaded_calls.sql"),
        include_str!("../../migrations/5_journals.sql"),
        include_str!("../../migrations/6_output.sql"),
        include_str!("../../migrations/7_turns.sql"),
        include_str!("../../migrations/8_listed_calls.sql"),
        include_str!("../../migrations/9_graph_calls.sql"),
    ],
};
