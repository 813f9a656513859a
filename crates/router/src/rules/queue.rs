//! The calls that wait for a slot, in the order in which they get one, and the limits on how many may wait.

use std::collections::{BTreeMap, HashMap};

use reach_proto::{Code, Error, names::Team, time::Micros};

use super::Key;
use crate::Settings;

#[derive(Default)]
pub struct Queue {
    lanes: HashMap<Team, BTreeMap<Lane, BTreeMap<Turn, Key>>>,
    loads: HashMap<(Team, String), Load>,
    total: Load,
}

/// Calls that the same agents may take.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    pub skill: String,
    pub to: String,
    /// For nested calls: the agent whose handler made them.
    pub parent_agent: String,
}

/// By priority, then by age.
pub type Turn = (u8, Micros, u64);

/// Where a call waits.
pub struct Place {
    pub lane: Lane,
    pub turn: Turn,
    pub since: Micros,
    /// Since when no agent could take it, however long it waited.
    pub unserved_since: Option<Micros>,
}

#[derive(Clone, Copy, Default)]
struct Load {
    calls: usize,
    bytes: usize,
}

impl Place {
    pub fn reason(&self) -> String {
        match self.unserved_since {
            Some(_) => format!("no agent that can take `{}` is online", self.lane.skill),
            None => format!("every slot for `{}` is in use", self.lane.skill),
        }
    }
}

impl Queue {
    pub fn push(&mut self, key: &Key, place: &Place) {
        let lanes = self.lanes.entry(key.team.clone()).or_default();
        lanes.entry(place.lane.clone()).or_default().insert(place.turn, key.clone());
    }

    pub fn remove(&mut self, team: &Team, place: &Place) {
        let Some(lanes) = self.lanes.get_mut(team) else { return };
        if lanes.get_mut(&place.lane).is_some_and(|calls| calls.remove(&place.turn).is_some() && calls.is_empty()) {
            lanes.remove(&place.lane);
        }
        if lanes.is_empty() {
            self.lanes.remove(team);
        }
    }

    pub fn lanes(&self, team: &Team) -> impl Iterator<Item = (&Lane, &BTreeMap<Turn, Key>)> {
        self.lanes.get(team).into_iter().flatten()
    }

    pub fn lengths(&self) -> impl Iterator<Item = (&Team, &Lane, usize)> {
        self.lanes.iter().flat_map(|(team, lanes)| lanes.iter().map(move |(lane, calls)| (team, lane, calls.len())))
    }

    /// Refuses a new call if the router is full, or if its skill has half of the room.
    pub fn has_room(&self, team: &Team, skill: &str, bytes: usize, settings: &Settings) -> Result<(), Error> {
        let own = self.loads.get(&(team.clone(), skill.to_owned())).copied().unwrap_or_default();
        let (max_calls, max_bytes) = (settings.max_waiting_calls, settings.max_waiting_bytes);
        let (setting, max) = if self.total.calls >= max_calls || own.calls >= max_calls.div_ceil(2) {
            ("max_waiting_calls", max_calls)
        } else if self.total.bytes + bytes > max_bytes || own.bytes + bytes > max_bytes.div_ceil(2) {
            ("max_waiting_bytes", max_bytes)
        } else {
            return Ok(());
        };
        let error =
            Code::Overloaded.error(format!("too many calls are waiting for `{skill}` ({setting}); try again shortly"));
        Err(error.with("skill", skill).with("limit", setting).with("max", max).with("retry_after_ms", 1000))
    }

    pub fn count(&mut self, team: &Team, skill: &str, bytes: usize) {
        for load in [self.loads.entry((team.clone(), skill.to_owned())).or_default(), &mut self.total] {
            *load = Load { calls: load.calls + 1, bytes: load.bytes + bytes };
        }
    }

    pub fn discount(&mut self, team: &Team, skill: String, bytes: usize) {
        let id = (team.clone(), skill);
        for load in self.loads.get_mut(&id).into_iter().chain([&mut self.total]) {
            *load = Load { calls: load.calls - 1, bytes: load.bytes - bytes };
        }
        if self.loads.get(&id).is_some_and(|load| load.calls == 0) {
            self.loads.remove(&id);
        }
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty() && self.loads.is_empty() && self.total.calls == 0
    }
}
