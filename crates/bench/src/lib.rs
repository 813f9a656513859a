//! The load that `reach bench` and `reach-bench` put on a hub.

mod load;

pub use load::{Times, load, timed};
use reach_sdk::{Agent, Client, Context, Error, Skill};
use serde_json::{json, value::RawValue};

/// The skill that the work calls.
pub const SKILL: &str = "bench_echo";
/// The slots of the agent that serves it.
pub const SLOTS: i32 = 1024;

/// One kind of operation.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Work {
    /// Calls by name, each with a new key
    Calls,
    /// Runs of a chain of six nodes, from submitting one to having its outputs
    Graphs,
}

impl Work {
    /// How many times one operation reaches the agent.
    pub fn steps(self) -> usize {
        match self {
            Self::Calls => 1,
            Self::Graphs => 6,
        }
    }

    /// Does one operation, with `text` in each payload.
    pub async fn once(self, client: &Client, text: &str) -> Result<(), Error> {
        let payload = json!({"text": text});
        if self == Self::Calls {
            return client.call(SKILL, &payload).response().await.map(drop);
        }
        let node = |step: usize| {
            let parents: Vec<_> = step.checked_sub(1).iter().map(|parent| format!("step{parent}")).collect();
            json!({"id": format!("step{step}"), "intent": SKILL, "payload": payload, "depends_on": parents})
        };
        let graph = json!({"graph_name": "bench", "nodes": (0..self.steps()).map(node).collect::<Vec<_>>()});
        client.wait_for_completion(&client.create_task_graph(&graph).await?.run_id).await.map(drop)
    }
}

/// Gives an agent a skill whose result is its payload.
pub fn with_echo(agent: Agent, skill: impl Into<Skill>) -> Agent {
    agent.skill(skill, |payload: Box<RawValue>, _: Context| async { Ok(payload) })
}
