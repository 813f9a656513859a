//! The scheduler's settings.

use clap::value_parser;
use reach_clients::Channel;
use reach_host::Limits;

/// The scheduler's settings. Each is a flag and an environment variable.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "scheduler")]
#[command(next_help_heading = "Scheduler")]
pub struct Settings {
    /// How long a run is kept after it has ended. The default is 30 days
    #[arg(long, env = "REACH_RUN_RETENTION_MS", default_value_t = 2_592_000_000, value_parser = value_parser!(i64).range(1..1 << 50))]
    pub run_retention_ms: i64,
    /// The most nodes of a run, with the items of its fan-outs
    #[arg(long, env = "REACH_MAX_GRAPH_NODES", default_value_t = reach_graph::Limits::DEFAULT.nodes)]
    pub max_graph_nodes: usize,
    /// The most edges of a graph
    #[arg(long, env = "REACH_MAX_GRAPH_EDGES", default_value_t = reach_graph::Limits::DEFAULT.edges)]
    pub max_graph_edges: usize,
    /// The largest graph
    #[arg(long, env = "REACH_MAX_GRAPH_BYTES", default_value_t = reach_graph::Limits::DEFAULT.graph_bytes)]
    pub max_graph_bytes: usize,
    /// The most bytes of inputs and outputs in one run
    #[arg(long, env = "REACH_MAX_RUN_BYTES", default_value_t = reach_graph::Limits::DEFAULT.run_bytes)]
    pub max_run_bytes: usize,
    /// The longest `when`
    #[arg(long, env = "REACH_MAX_CONDITION_BYTES", default_value_t = reach_graph::Limits::DEFAULT.condition_bytes)]
    pub max_condition_bytes: usize,
    /// The most saved graphs of one team
    #[arg(long, env = "REACH_MAX_SAVED_GRAPHS", default_value_t = 100_000)]
    pub max_saved_graphs: usize,
    /// How long a member with no process keeps its tasks without using the hub. The default is an hour
    #[arg(long, env = "REACH_TASK_IDLE_MS", default_value_t = 3_600_000, value_parser = value_parser!(i64).range(1..1 << 50))]
    pub task_idle_ms: i64,
    /// How long a tool waits for the host of an MCP client, before it answers that its work is still running
    #[arg(long, env = "REACH_TOOL_WAIT_MS", default_value_t = 50_000, value_parser = value_parser!(i64).range(1..=3_600_000))]
    pub tool_wait_ms: i64,
}

/// The services that the scheduler calls.
pub struct Upstreams {
    /// The registry.
    pub registry: Channel,
    /// The protocol-tracker.
    pub tracker: Channel,
    /// The router.
    pub router: Channel,
}

impl Settings {
    pub(crate) fn graph_limits(&self, limits: &Limits) -> reach_graph::Limits {
        reach_graph::Limits {
            nodes: self.max_graph_nodes,
            edges: self.max_graph_edges,
            graph_bytes: self.max_graph_bytes,
            run_bytes: self.max_run_bytes,
            condition_bytes: self.max_condition_bytes,
            intent_bytes: limits.max_intent_bytes,
            key_bytes: limits.max_key_bytes,
            json: limits.json(),
        }
    }
}
