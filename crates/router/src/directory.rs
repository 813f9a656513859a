//! The registry's directory, as a router keeps it: who is there, and each team's catalogue of skills.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use reach_card::Skill;
use reach_matching::Catalogue;
use reach_proto::{
    internal::Presence,
    names::{Name, Team},
};

use crate::rules::AgentId;

#[derive(Default)]
pub struct Directory {
    pub revision: i64,
    teams: HashMap<Team, (Catalogue, HashMap<Name, Entry>)>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub presence: Presence,
    pub epoch: i64,
    pub connection: i64,
    pub router_id: String,
    pub concurrency: usize,
    pub heartbeat_timeout_ms: i64,
    pub skills: Vec<Arc<Skill>>,
}

/// Changes, with their schemas compiled.
pub struct Update {
    pub revision: i64,
    /// Every agent that is not listed is gone.
    pub snapshot: bool,
    pub entries: HashMap<AgentId, Entry>,
}

impl Directory {
    /// Gives the agents that it touched.
    pub fn apply(&mut self, update: &Update) -> Vec<AgentId> {
        let mut touched: Vec<_> = update.entries.keys().cloned().collect();
        for (team, (catalogue, entries)) in self.teams.iter_mut().filter(|_| update.snapshot) {
            for (agent, _) in
                entries.extract_if(|agent, _| !update.entries.contains_key(&(team.clone(), agent.clone())))
            {
                catalogue.remove(&agent);
                touched.push((team.clone(), agent));
            }
        }
        for ((team, agent), entry) in &update.entries {
            let (catalogue, entries) = self.teams.entry(team.clone()).or_default();
            match entry.presence {
                Presence::Removed => catalogue.remove(agent),
                presence => catalogue.set(agent, &entry.skills, presence == Presence::Online),
            }
            entries.insert(agent.clone(), entry.clone());
        }
        self.revision = update.revision;
        touched
    }

    pub fn catalogue(&self, team: &Team) -> &Catalogue {
        static EMPTY: LazyLock<Catalogue> = LazyLock::new(Catalogue::default);
        self.teams.get(team).map_or(&EMPTY, |(catalogue, _)| catalogue)
    }

    pub fn entry(&self, team: &Team, agent: &str) -> Option<&Entry> {
        self.teams.get(team)?.1.get(agent)
    }

    pub fn skill_of(&self, (team, agent): &AgentId, skill: &str) -> Option<&Arc<Skill>> {
        self.catalogue(team).skill_of(agent, skill)
    }
}
