//! The names of calls, agents, backlogs and waiters.

use std::sync::Arc;

use reach_proto::names::{Name, Team};

/// A call's name: its team and its idempotency key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallKey {
    pub team: Team,
    pub text: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AgentId {
    pub team: Team,
    pub name: Name,
}

/// The stored calls of one team that have the same priority, `to` and skill, and so get their slots oldest first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BacklogId {
    pub team: Team,
    /// Those three, with a `/` between them. Only the skill may hold one itself.
    pub name: String,
}

/// A number that no other waiter has, on any router.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaiterId(pub i64);

impl CallKey {
    pub fn new(team: &Team, text: &str) -> Self {
        Self { team: team.clone(), text: text.into() }
    }

    /// The agent of this name in the call's team.
    pub fn agent(&self, name: &str) -> AgentId {
        AgentId { team: self.team.clone(), name: Name::stored(name) }
    }
}

impl AgentId {
    /// From names that were checked before they were stored or passed on.
    pub fn stored(team: &str, name: &str) -> Self {
        Self { team: Team::stored(team), name: Name::stored(name) }
    }
}

impl BacklogId {
    pub fn new(team: &Team, priority_rank: u8, to: &str, skill: &str) -> Self {
        Self { team: team.clone(), name: format!("{priority_rank}/{to}/{skill}") }
    }

    pub fn to_and_skill(&self) -> (&str, &str) {
        let (_, rest) = self.name.split_once('/').unwrap_or_default();
        rest.split_once('/').unwrap_or_default()
    }
}
