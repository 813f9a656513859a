//! The registry's directory, as a router keeps it: who is there, and each team's catalogue of skills.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use ahash::AHashMap;
use reach_card::Skill;
use reach_matching::Catalogue;
use reach_proto::{
    ids::{ConnectionId, Epoch, RouterId},
    internal::Presence,
    names::{Name, Team},
    v1::CallState,
};

use crate::rules::{AgentId, CallRecord};

#[derive(Default)]
pub struct Directory {
    pub revision: i64,
    teams: AHashMap<Team, TeamDirectory>,
}

#[derive(Default)]
struct TeamDirectory {
    catalogue: Catalogue,
    entries: AHashMap<Name, Entry>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub presence: Presence,
    pub epoch: Epoch,
    pub connection: ConnectionId,
    pub router_id: RouterId,
    pub concurrency: usize,
    pub heartbeat_timeout_ms: i64,
    pub skills: Vec<Arc<Skill>>,
}

/// Changes, with their schemas compiled.
pub struct DirectoryUpdate {
    pub revision: i64,
    /// Every agent that is not listed is gone.
    pub snapshot: bool,
    pub entries: HashMap<AgentId, Entry>,
}

impl Directory {
    /// Gives the agents that it touched.
    pub fn apply(&mut self, update: &DirectoryUpdate) -> Vec<AgentId> {
        let mut touched: Vec<_> = update.entries.keys().cloned().collect();
        if update.snapshot {
            for (team, known) in &mut self.teams {
                let id = |name: &Name| AgentId { team: team.clone(), name: name.clone() };
                for (name, _) in known.entries.extract_if(|name, _| !update.entries.contains_key(&id(name))) {
                    known.catalogue.remove(&name);
                    touched.push(id(&name));
                }
            }
        }
        for (agent, entry) in &update.entries {
            let known = self.teams.entry(agent.team.clone()).or_default();
            match entry.presence {
                Presence::Removed => known.catalogue.remove(&agent.name),
                presence => known.catalogue.set(&agent.name, &entry.skills, presence == Presence::Online),
            }
            known.entries.insert(agent.name.clone(), entry.clone());
        }
        self.revision = update.revision;
        touched
    }

    pub fn catalogue(&self, team: &Team) -> &Catalogue {
        static EMPTY: LazyLock<Catalogue> = LazyLock::new(Catalogue::default);
        self.teams.get(team).map_or(&EMPTY, |known| &known.catalogue)
    }

    pub fn entry(&self, agent: &AgentId) -> Option<&Entry> {
        self.teams.get(&agent.team)?.entries.get(&agent.name)
    }

    /// The entry of an agent whose process is still counted on.
    pub fn live_entry(&self, agent: &AgentId) -> Option<&Entry> {
        self.entry(agent).filter(|entry| entry.presence.is_live())
    }

    /// How many agents that take calls each router has.
    pub fn agents_by_router(&self) -> HashMap<&RouterId, usize> {
        let mut counts = HashMap::new();
        let entries = self.teams.values().flat_map(|team| team.entries.values());
        for entry in entries.filter(|entry| entry.presence == Presence::Online) {
            *counts.entry(&entry.router_id).or_default() += 1;
        }
        counts
    }

    /// Whether this process of an agent has finished its work and left.
    pub fn has_shut_down(&self, agent: &AgentId, epoch: Epoch) -> bool {
        self.entry(agent).is_some_and(|entry| entry.epoch == epoch && entry.presence == Presence::Shutdown)
    }

    pub fn skill_of(&self, agent: &AgentId, skill: &str) -> Option<&Arc<Skill>> {
        self.catalogue(&agent.team).skill_of(&agent.name, skill)
    }

    /// Why an open call cannot go on, if no card has its skill.
    pub fn why_unserved(&self, team: &Team, record: &CallRecord) -> Option<String> {
        let skill = &record.skill;
        let is_under_way = record.state == CallState::Running || record.is_graph_call();
        let needs_an_agent = record.is_open() && !is_under_way && record.pending_approval.is_none();
        (needs_an_agent && self.catalogue(team).pool(skill).is_none())
            .then(|| format!("no agent offers `{skill}` any more; start one that does, or cancel the call"))
    }

    /// Whether the registration of a stream is among the changes that have been applied.
    pub fn knows_of(&self, connection: ConnectionId) -> bool {
        connection.0 <= self.revision
    }
}
