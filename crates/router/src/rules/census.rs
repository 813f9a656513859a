//! How much work waits on this router, and how much room its agents have.

use std::collections::HashMap;

use reach_proto::names::Team;

use super::Dispatcher;

#[derive(Default)]
pub struct Census {
    /// The calls that wait for a slot, by team and skill.
    pub waiting: HashMap<(Team, String), usize>,
    pub agents: usize,
    pub slots: usize,
    pub slots_in_use: usize,
    pub slots_stuck: usize,
}

impl Dispatcher {
    pub fn census(&self) -> Census {
        let mut census = Census::default();
        for (team, lane, calls) in self.queue.lengths() {
            *census.waiting.entry((team.clone(), lane.skill.clone())).or_default() += calls;
        }
        self.agents.values().filter(|agent| agent.is_connected()).for_each(|agent| agent.add_to(&mut census));
        census
    }
}
