//! Which agents could get a call, on this router or another.

use std::sync::Arc;

use reach_matching::{Payload, Terms};
use reach_proto::names::{Name, Team};

use crate::rules::{AgentId, BacklogId, Directory, call::Call, context::Context, parts::slots::Capacity};

/// A connected agent.
pub struct Candidate {
    pub agent: AgentId,
    pub capacity: Capacity,
    pub is_remote: bool,
    pub load: AgentLoad,
}

/// Sorts the least loaded first. Among equals, a local agent that has waited longest for a call comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct AgentLoad {
    millionths_in_use: usize,
    last_claim: u64,
}

impl AgentLoad {
    const NOT_CONNECTED: Self = Self { millionths_in_use: usize::MAX, last_claim: 0 };

    fn new(capacity: &Capacity, concurrency: usize, last_claim: u64) -> Self {
        Self { millionths_in_use: capacity.in_use * 1_000_000 / concurrency.max(1), last_claim }
    }
}

pub fn candidate(context: &Context, id: &AgentId) -> Option<Candidate> {
    if let Some(agent) = context.agents.get(id).filter(|agent| agent.connection().is_some()) {
        let capacity = agent.capacity();
        let load = AgentLoad::new(&capacity, agent.concurrency, agent.last_claim);
        return Some(Candidate { agent: id.clone(), capacity, is_remote: false, load });
    }
    let entry = context.directory.live_entry(id)?;
    let capacity = context.peers.capacity_of(&entry.router_id, id)?;
    let load = AgentLoad::new(&capacity, entry.concurrency, u64::MAX);
    Some(Candidate { agent: id.clone(), capacity, is_remote: true, load })
}

/// The agents that would take a call of its present skill, given a free slot.
pub fn for_call(context: &Context, call: &mut Call) -> Vec<Candidate> {
    let Some(pool) = context.directory.catalogue(&call.key.team).pool(&call.record.skill) else { return Vec::new() };
    let mut candidates = Vec::new();
    for offer in &pool.offers {
        let id = AgentId { team: call.key.team.clone(), name: offer.agent.clone() };
        let is_allowed = call.target().is_empty() || call.target() == &*id.name;
        if is_allowed
            && let Some(candidate) = candidate(context, &id)
            && candidate.capacity.admits(&id.name, &call.record.parent_agent)
            && suits(&context.directory, call, &id)
        {
            candidates.push(candidate);
        }
    }
    candidates
}

/// Whether an agent's own schema takes the call's payload, and nothing speaks against that agent.
pub fn suits(directory: &Directory, call: &mut Call, agent: &AgentId) -> bool {
    let skill = &call.record.skill;
    let has_declined = call.declined.iter().any(|declined| declined.skill == *skill && declined.agent == *agent.name);
    if has_declined || call.avoided.as_ref() == Some(&agent.name) {
        return false;
    }
    directory.skill_of(agent, skill).is_some_and(|skill| call.payload.for_skill(skill).is_ok())
}

/// The least loaded of some agents, if none of them is on this router.
pub fn best_if_all_remote(candidates: &[Candidate]) -> Option<&Candidate> {
    let best = candidates.iter().min_by_key(|candidate| (candidate.is_remote, candidate.load))?;
    best.is_remote.then_some(best)
}

/// What the agents of a call's present skill have declared for it.
pub fn terms(context: &Context, call: &Call) -> Option<Arc<Terms>> {
    context.directory.catalogue(&call.key.team).terms(&call.record.skill, call.target())
}

pub fn least_loaded(
    context: &Context,
    team: &Team,
    skill: &str,
    to: &str,
    mut payload: Option<Payload>,
) -> Option<Name> {
    let offers = &context.directory.catalogue(team).pool(skill)?.offers;
    let fitting = offers.iter().filter(|offer| {
        let is_allowed = offer.online && (to.is_empty() || to == &*offer.agent);
        is_allowed && payload.as_mut().is_none_or(|payload| payload.for_skill(&offer.skill).is_ok())
    });
    let load = |name: &Name| {
        let id = AgentId { team: team.clone(), name: name.clone() };
        candidate(context, &id).map_or(AgentLoad::NOT_CONNECTED, |candidate| candidate.load)
    };
    fitting.map(|offer| offer.agent.clone()).min_by_key(load)
}

/// Whether an agent on this router takes the calls of a backlog.
pub fn has_local_agent(context: &Context, backlog: &BacklogId) -> bool {
    let (to, skill) = backlog.to_and_skill();
    let Some(pool) = context.directory.catalogue(&backlog.team).pool(skill) else { return false };
    pool.offers.iter().filter(|offer| to.is_empty() || to == &*offer.agent).any(|offer| {
        let id = AgentId { team: backlog.team.clone(), name: offer.agent.clone() };
        context.agents.get(&id).is_some_and(|agent| agent.capacity().open)
    })
}
