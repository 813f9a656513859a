//! The calls that wait for a slot, in the order in which they get one.

use std::collections::{BTreeMap, HashMap};

use reach_proto::{names::Team, time::Micros};

use crate::rules::{BacklogId, CallKey, CallRecord};

#[derive(Default)]
pub struct Queue {
    lanes: HashMap<Team, BTreeMap<Lane, BTreeMap<Rank, CallKey>>>,
    arrivals: u64,
}

/// Calls that the same agents may take.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    pub skill: String,
    pub to: String,
    /// For nested calls: the agent whose handler made them.
    pub parent_agent: String,
}

/// The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    priority: u8,
    created_at: Micros,
    arrival: u64,
}

/// Where a call waits.
pub struct QueuePlace {
    lane: Lane,
    rank: Rank,
    pub since: Micros,
    /// Since when no agent could take it, however long it waited.
    pub unserved_since: Option<Micros>,
    /// For a call that could wait as a row: its backlog, and the bytes that it counts for there.
    pub backlog: Option<(BacklogId, usize)>,
}

impl QueuePlace {
    pub fn reason(&self) -> String {
        match self.unserved_since {
            Some(_) => format!("no agent that can take `{}` is online", self.lane.skill),
            None => format!("every slot for `{}` is in use", self.lane.skill),
        }
    }
}

impl Queue {
    /// `to` is the one agent that may take the call, or empty.
    pub fn push(&mut self, key: &CallKey, record: &CallRecord, to: &str, now: Micros) -> QueuePlace {
        self.arrivals += 1;
        let lane = Lane { skill: record.skill.clone(), to: to.to_owned(), parent_agent: record.parent_agent.clone() };
        let rank = Rank { priority: record.priority.rank(), created_at: record.created_at, arrival: self.arrivals };
        self.lanes.entry(key.team.clone()).or_default().entry(lane.clone()).or_default().insert(rank, key.clone());
        QueuePlace { lane, rank, since: now, unserved_since: None, backlog: None }
    }

    pub fn remove(&mut self, team: &Team, place: &QueuePlace) {
        let Some(lanes) = self.lanes.get_mut(team) else { return };
        let Some(calls) = lanes.get_mut(&place.lane) else { return };
        calls.remove(&place.rank);
        if calls.is_empty() {
            lanes.remove(&place.lane);
        }
        if lanes.is_empty() {
            self.lanes.remove(team);
        }
    }

    pub fn lanes(&self, team: &Team) -> impl Iterator<Item = (&Lane, &BTreeMap<Rank, CallKey>)> {
        self.lanes.get(team).into_iter().flatten()
    }

    /// How many calls wait, by team and skill.
    pub fn lengths(&self) -> HashMap<(Team, String), usize> {
        let mut lengths = HashMap::new();
        for (team, lanes) in &self.lanes {
            for (lane, calls) in lanes {
                *lengths.entry((team.clone(), lane.skill.clone())).or_default() += calls.len();
            }
        }
        lengths
    }
}
