//! The router's settings.

use std::num::NonZeroU32;

use clap::value_parser;
use reach_clients::Credentials;
use reach_matching::Weights;
use reach_proto::time::Micros;

use crate::rules::Policy;

/// What a router is part of.
pub enum Role {
    /// A hub in one process. The embedding model is loaded at the first intent that needs it.
    Embedded,
    /// A cluster. The model is loaded in the background, from the start.
    Cluster {
        /// Where the other routers reach this one.
        url: String,
        /// What it calls them with.
        credentials: Credentials,
        /// Whether it sends agents on to routers that have clearly fewer.
        rebalances: bool,
    },
}

/// The router's settings. Each is a flag and an environment variable.
#[derive(Clone, clap::Args)]
#[group(id = "router")]
#[command(next_help_heading = "Router")]
pub struct Settings {
    /// How long a key is kept with its outcome. The default is 24 hours
    #[arg(long, env = "REACH_KEY_RETENTION_MS", default_value_t = 86_400_000, value_parser = value_parser!(i64).range(1..1 << 50))]
    pub key_retention_ms: i64,
    /// The same, for a skill whose delivery is `at_most_once`. The default is 30 days
    #[arg(long, env = "REACH_AT_MOST_ONCE_RETENTION_MS", default_value_t = 2_592_000_000, value_parser = value_parser!(i64).range(1..1 << 50))]
    pub at_most_once_retention_ms: i64,
    /// How long `reach usage` counts what a handler has reported. The default is 90 days
    #[arg(long, env = "REACH_USAGE_RETENTION_MS", default_value_t = 7_776_000_000, value_parser = value_parser!(i64).range(1..1 << 50))]
    pub usage_retention_ms: i64,
    /// How long a gated call waits for its approver before it is rejected. The default is 24 hours
    #[arg(long, env = "REACH_APPROVAL_TIMEOUT_MS", default_value_t = 86_400_000, value_parser = value_parser!(i64).range(1..1 << 38))]
    pub approval_timeout_ms: i64,
    /// How long agents have to bid for a call with strategy `pool`. Raise it if their hooks ask a model
    #[arg(long, env = "REACH_BID_WINDOW_MS", default_value_t = 500, value_parser = value_parser!(i64).range(1..=3_600_000))]
    pub bid_window_ms: i64,
    /// The most calls that may wait in one router. One skill may have half
    #[arg(long, env = "REACH_MAX_WAITING_CALLS", default_value_t = 100_000)]
    pub max_waiting_calls: usize,
    /// The most bytes of payloads that may wait in one router. One skill may have half
    #[arg(long, env = "REACH_MAX_WAITING_BYTES", default_value_t = 1 << 30)]
    pub max_waiting_bytes: usize,
    /// The most open calls at which the hub still takes a started one. They are only rows while they wait
    #[arg(long, env = "REACH_MAX_STORED_CALLS", default_value_t = 10_000_000)]
    pub max_stored_calls: usize,
    /// The most calls a second from one caller, across all routers. There is no limit until it is set
    #[arg(long, env = "REACH_MAX_CALLS_PER_SECOND")]
    pub max_calls_per_second: Option<NonZeroU32>,
    /// How free text is scored.
    #[command(flatten)]
    pub scoring: Scoring,
}

impl Settings {
    pub(crate) fn policy(&self) -> Policy {
        Policy {
            key_retention: Micros::from_millis(self.key_retention_ms),
            at_most_once_retention: Micros::from_millis(self.at_most_once_retention_ms),
            approval_timeout: Micros::from_millis(self.approval_timeout_ms),
            bid_window: Micros::from_millis(self.bid_window_ms),
        }
    }
}

/// How free text is scored, unless a call says otherwise.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Routing")]
pub struct Scoring {
    /// The weight of how well an intent's meaning fits a skill
    #[arg(long, env = "REACH_SEMANTIC_WEIGHT", default_value_t = 0.7)]
    pub semantic_weight: f64,
    /// The weight of how well the payload fits the skill's input schema
    #[arg(long, env = "REACH_CONSTRAINT_WEIGHT", default_value_t = 0.3)]
    pub constraint_weight: f64,
    /// The least score, from 0 to 1, at which a skill may get a call
    #[arg(long, env = "REACH_MIN_SCORE", default_value_t = 0.6)]
    pub min_score: f64,
    /// The model.
    #[command(flatten)]
    pub embedding: reach_embedding::Settings,
}

impl Scoring {
    /// The hub's weights.
    pub fn weights(&self) -> Weights {
        Weights { semantic: self.semantic_weight, constraint: self.constraint_weight, min_score: self.min_score }
    }
}
