//! The slots of one agent, and what they leave room for.

use std::collections::BTreeMap;

use reach_proto::{ids::AttemptId, internal::SlotUse};

use crate::rules::{AgentId, CallKey, CallRecord};

#[derive(Default)]
pub struct Slots {
    by_attempt: BTreeMap<AttemptId, Slot>,
    /// How many are in each [`SlotState`].
    counts: [usize; 5],
    /// How many of those in use are nested calls, and so may be in a lent slot.
    nested: usize,
    /// How many have returned, and are not free until what they have used is stored.
    being_charged: usize,
}

#[derive(Clone)]
pub struct Slot {
    /// Absent once the call has moved on.
    pub call: Option<CallKey>,
    pub state: SlotState,
    /// The agent brought the attempt to its latest stream here, or was sent it since.
    pub was_given: bool,
    /// For a stuck one: the call that it had, which still gets its usage.
    pub former_call: Option<CallKey>,
    is_nested: bool,
    /// A budget covers its call, so the next call's start depends on its usage.
    has_budget: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SlotState {
    Working,
    /// Its handler waits on nested calls.
    Lent,
    /// Its handler only waits, so it is free for any call.
    Idle,
    /// Its handler was cancelled, and has not returned.
    Stuck,
    /// It is free, and its result is not yet acknowledged.
    Returned,
}

impl Slots {
    pub fn get(&self, attempt: &AttemptId) -> Option<&Slot> {
        self.by_attempt.get(attempt)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&AttemptId, &Slot)> {
        self.by_attempt.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.by_attempt.is_empty()
    }

    pub fn count(&self, state: SlotState) -> usize {
        self.counts[state as usize]
    }

    pub fn in_use(&self) -> usize {
        self.by_attempt.len() - self.count(SlotState::Returned) - self.count(SlotState::Idle) + self.being_charged
    }

    /// The slots that a call which is not nested cannot have. A lent slot is kept for nested calls, and a nested call
    /// that is in such a slot takes no other.
    pub fn closed_to_calls(&self) -> usize {
        self.in_use() - self.count(SlotState::Lent).min(self.nested)
    }

    pub fn closed_to_nested_calls(&self) -> usize {
        self.in_use() - self.count(SlotState::Lent)
    }

    pub fn set(&mut self, attempt: &AttemptId, call: Option<CallKey>, state: SlotState) {
        let slot = match self.get(attempt).cloned() {
            Some(old) if call.is_none() => Slot { call, state, former_call: old.call.or(old.former_call), ..old },
            Some(old) => Slot { call, state, ..old },
            None => Slot { call, state, was_given: false, former_call: None, is_nested: false, has_budget: false },
        };
        self.put(attempt, slot);
    }

    /// Notes what kind of call a slot has.
    pub fn mark(&mut self, attempt: &AttemptId, record: &CallRecord) {
        let is_nested = !record.parent_agent.is_empty();
        let has_budget = record.has_budget();
        if let Some(slot) = self.get(attempt).filter(|_| is_nested || has_budget).cloned() {
            self.put(attempt, Slot { is_nested, has_budget, ..slot });
        }
    }

    fn put(&mut self, attempt: &AttemptId, slot: Slot) {
        self.counts[slot.state as usize] += 1;
        self.nested += usize::from(slot.is_nested_call_in_use());
        self.being_charged += usize::from(slot.is_being_charged());
        if let Some(old) = self.by_attempt.insert(attempt.clone(), slot) {
            self.uncount(&old);
        }
    }

    fn uncount(&mut self, slot: &Slot) {
        self.counts[slot.state as usize] -= 1;
        self.nested -= usize::from(slot.is_nested_call_in_use());
        self.being_charged -= usize::from(slot.is_being_charged());
    }

    pub fn set_given(&mut self, attempt: &AttemptId, was_given: bool) {
        if let Some(slot) = self.by_attempt.get_mut(attempt) {
            slot.was_given = was_given;
        }
    }

    pub fn free(&mut self, attempt: &AttemptId) {
        if let Some(old) = self.by_attempt.remove(attempt) {
            self.uncount(&old);
        }
    }
}

impl Slot {
    pub fn is_lent(&self) -> bool {
        matches!(self.state, SlotState::Lent | SlotState::Idle)
    }

    fn is_being_charged(&self) -> bool {
        self.has_budget && self.state == SlotState::Returned
    }

    fn is_nested_call_in_use(&self) -> bool {
        self.is_nested && !matches!(self.state, SlotState::Returned | SlotState::Idle)
    }
}

/// What a connected agent can take. Routers tell each other this of their agents.
#[derive(Clone, Copy, Default)]
pub struct Capacity {
    pub open: bool,
    /// A draining agent still takes the calls of its own handlers, or they would never end.
    pub open_to_own: bool,
    pub in_use: usize,
    pub stuck: usize,
    pub free: usize,
    /// Lent slots count here too.
    pub free_for_nested: usize,
}

impl Capacity {
    /// Whether the agent takes such a call at all. `parent_agent` is empty unless the call is nested.
    pub fn admits(&self, own_name: &str, parent_agent: &str) -> bool {
        self.open || (self.open_to_own && parent_agent == own_name)
    }

    pub fn has_slot(&self, parent_agent: &str) -> bool {
        let free = if parent_agent.is_empty() { self.free } else { self.free_for_nested };
        free > 0
    }

    pub fn to_report(self, agent: &AgentId) -> SlotUse {
        SlotUse {
            team: agent.team.to_string(),
            agent_id: agent.name.to_string(),
            in_use: self.in_use as i32,
            stuck: self.stuck as i32,
            open: self.open,
            open_to_own: self.open_to_own,
            free: self.free as i32,
            free_for_nested: self.free_for_nested as i32,
        }
    }

    pub fn from_report(report: &SlotUse) -> Self {
        Self {
            open: report.open,
            open_to_own: report.open_to_own,
            in_use: report.in_use as usize,
            stuck: report.stuck as usize,
            free: report.free as usize,
            free_for_nested: report.free_for_nested as usize,
        }
    }
}
