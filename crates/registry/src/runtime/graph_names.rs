//! Keeps saved graphs and agents' skills from sharing a name.

use reach_proto::{
    Code, Error,
    names::{GRAPH_PREFIX, Name, Team},
    v1::Card,
};

use super::Registry;

const AGENTS_AT_A_TIME: usize = 1000;

impl Registry {
    /// A card counts even while its agent is offline, since calls wait for that agent to return.
    pub async fn refuse_skills_name(&self, team: &Team, graph_name: &str) -> Result<(), Error> {
        let mut after = String::new();
        loop {
            let agents = self.store.list(team, &after, AGENTS_AT_A_TIME).await?;
            let has_skill = |card: &&Card| card.skills.iter().any(|skill| skill.name == graph_name);
            if let Some(card) = agents.iter().filter_map(|stored| stored.record.card.as_ref()).find(has_skill) {
                let agent = card.agent_id.as_str();
                let message = format!(
                    "`{graph_name}` is a skill of the agent `{agent}`; give the graph another `graph_name`, or remove that agent"
                );
                return Err(Code::InvalidGraph.error(message).with("agent_id", agent));
            }
            match agents.get(AGENTS_AT_A_TIME - 1) {
                Some(last) => after = last.agent.to_string(),
                None => return Ok(()),
            }
        }
    }

    pub async fn refuse_graphs_names(&self, team: &Team, card: &Card) -> Result<(), Error> {
        let names: Vec<_> = card.skills.iter().map(|skill| Name::of_graph(&skill.name)).collect();
        let Some(graph) = self.store.first_with_card(team, &names).await? else { return Ok(()) };
        let skill = graph.trim_start_matches(GRAPH_PREFIX);
        let message =
            format!("the skill `{skill}` has the name of a saved graph; rename the skill, or remove that graph");
        Err(Code::InvalidArgument.error(message).with("skill", skill))
    }
}
