//! The agents that have a stream to this router, or an attempt of one of its calls.

use std::collections::{BTreeSet, HashSet};

use ahash::AHashMap;
use reach_proto::{
    ids::{AttemptId, ConnectionId, Epoch},
    internal::{Presence, SlotReport},
    v1::{self, Stop, StopReason},
};

use super::{
    directory::Directory,
    peers::Peers,
    slots::{Capacity, Slot, SlotState, Slots},
};
use crate::rules::{
    AgentFrame, AgentId, AgentStream, Attachment, Lending, Report, ToAgent,
    call::{AttemptNews, Call, Departure, Input},
    output::Output,
};

#[derive(Default)]
pub struct Agents {
    by_id: AHashMap<AgentId, Agent>,
    /// Those whose slots have changed during this event.
    with_changed_slots: BTreeSet<AgentId>,
    /// Those whose slots have changed since the last report.
    unreported: BTreeSet<AgentId>,
    claims: u64,
}

#[derive(Default)]
pub struct Agent {
    stream: Option<AgentStream>,
    pub epoch: Epoch,
    pub concurrency: usize,
    pub slots: Slots,
    /// The number of its latest claim, so that idle agents take turns.
    pub last_claim: u64,
    pub numbers_its_streams: bool,
    was_told_drained: bool,
    /// It has begun to drain. This outlasts its stream.
    is_stopping: bool,
}

/// Sums over the connected agents.
#[derive(Default)]
pub struct SlotCounts {
    pub agents: usize,
    pub slots: usize,
    pub in_use: usize,
    pub stuck: usize,
}

impl Agent {
    pub fn connection(&self) -> Option<ConnectionId> {
        self.stream.as_ref().map(|stream| stream.connection)
    }

    /// Two routers may claim the same slot while the agent moves between them.
    pub fn is_overbooked(&self) -> bool {
        self.slots.closed_to_nested_calls() > self.concurrency
    }

    pub fn capacity(&self) -> Capacity {
        let stuck = self.slots.count(SlotState::Stuck);
        let stream = self.stream.as_ref().filter(|_| stuck < self.concurrency);
        Capacity {
            open: stream.is_some_and(|stream| !stream.draining),
            open_to_own: stream.is_some_and(|stream| !stream.draining || !self.was_told_drained),
            in_use: self.slots.in_use(),
            stuck,
            free: self.concurrency.saturating_sub(self.slots.closed_to_calls()),
            free_for_nested: self.concurrency.saturating_sub(self.slots.closed_to_nested_calls()),
        }
    }

    fn send(&self, message: ToAgent, out: &mut Output) {
        if let Some(stream) = &self.stream {
            out.send_to_agent(stream, message);
        }
    }
}

/// Streams.
impl Agents {
    pub fn get(&self, id: &AgentId) -> Option<&Agent> {
        self.by_id.get(id)
    }

    pub fn disconnected(&self) -> Vec<AgentId> {
        self.by_id.iter().filter(|(_, agent)| agent.stream.is_none()).map(|(id, _)| id.clone()).collect()
    }

    /// The connected agents with the fewest calls, and among those the ones that have been here longest.
    pub fn least_busy(&self, count: usize) -> Vec<AgentId> {
        let mut staying: Vec<_> =
            self.by_id.iter().filter(|(_, agent)| agent.stream.is_some() && !agent.is_stopping).collect();
        staying.sort_by_key(|(_, agent)| (agent.slots.in_use(), agent.connection()));
        staying.into_iter().take(count).map(|(id, _)| id.clone()).collect()
    }

    /// Takes in a new stream, and compares what the agent holds with what the ledger and this router know.
    pub fn attach(
        &mut self,
        Attachment { agent: id, stream, held, is_numbered, open }: Attachment,
        directory: &Directory,
        out: &mut Output,
    ) {
        let Some(entry) = directory.live_entry(&id).filter(|entry| entry.connection == stream.connection) else {
            out.send_to_agent(&stream, last_message(directory, &id, &stream));
            return;
        };
        let agent = self.by_id.entry(id.clone()).or_default();
        agent.epoch = stream.epoch;
        agent.concurrency = entry.concurrency;
        agent.numbers_its_streams = is_numbered;
        agent.was_told_drained = false;
        agent.is_stopping = stream.draining;
        agent.stream = Some(stream);
        for attempt in open {
            // A duplicate may have been waiting here since before another router claimed the key.
            out.queue_input(attempt.call.clone(), Input::RowChanged(attempt.row_version));
            if agent.slots.get(&attempt.id).is_none() {
                agent.slots.set(&attempt.id, Some(attempt.call), SlotState::Working);
            }
        }
        let held: HashSet<_> = held.into_iter().collect();
        for attempt in &held {
            if agent.slots.get(attempt).is_none() {
                agent.slots.set(attempt, None, SlotState::Stuck);
            }
        }
        let slots: Vec<_> = agent.slots.iter().map(|(attempt, slot)| (attempt.clone(), slot.clone())).collect();
        let mut without_a_call = Vec::new();
        for (attempt, slot) in slots {
            agent.slots.set_given(&attempt, held.contains(&attempt));
            let Some(call) = slot.call.clone() else {
                without_a_call.push(attempt);
                continue;
            };
            // If the slot is still lent, the agent says so again on the new stream.
            if slot.is_lent() {
                agent.slots.set(&attempt, Some(call.clone()), SlotState::Working);
            }
            out.queue_input(call.clone(), Input::Load);
            out.queue_input(call, Input::Attempt(id.clone(), attempt, AttemptNews::Reattached));
        }
        for attempt in without_a_call {
            self.release(&id, &attempt, out);
        }
        self.with_changed_slots.insert(id);
    }

    pub fn detach(&mut self, id: &AgentId, connection: ConnectionId) {
        if let Some(agent) = self.by_id.get_mut(id) {
            agent.stream.take_if(|stream| stream.connection == connection);
            self.with_changed_slots.insert(id.clone());
        }
    }

    /// Passes a frame's reports on to their calls. It gives false for a frame of a stream that has been replaced.
    pub fn receive(&mut self, frame: AgentFrame, out: &mut Output) -> bool {
        let Some(agent) = self.by_id.get_mut(&frame.agent) else { return false };
        let Some(stream) = agent.stream.as_mut().filter(|stream| stream.connection == frame.connection) else {
            return false;
        };
        stream.draining |= frame.drain;
        agent.is_stopping |= frame.drain;
        for (attempt, report) in frame.reports {
            let Some(Slot { call: Some(call), state, .. }) = agent.slots.get(&attempt).cloned() else {
                // No call wants this attempt any more, so its result only frees the slot.
                let former_call = agent.slots.get(&attempt).and_then(|slot| slot.former_call.clone());
                match (report, former_call) {
                    (Report::Returned(_), _) => {
                        agent.slots.free(&attempt);
                        agent.send(ToAgent::Acknowledge(attempt), out);
                    }
                    (report @ Report::Output(_), Some(call)) => {
                        out.queue_input(
                            call,
                            Input::Attempt(frame.agent.clone(), attempt, AttemptNews::Reported(report)),
                        );
                    }
                    _ => {}
                }
                continue;
            };
            if state == SlotState::Returned {
                continue;
            }
            match report {
                Report::Returned(_) => agent.slots.set(&attempt, Some(call.clone()), SlotState::Returned),
                Report::Lending(Lending::None) => agent.slots.set(&attempt, Some(call.clone()), SlotState::Working),
                Report::Lending(_) => agent.slots.set(&attempt, Some(call.clone()), SlotState::Lent),
                _ => {}
            }
            out.queue_input(call, Input::Attempt(frame.agent.clone(), attempt, AttemptNews::Reported(report)));
        }
        self.with_changed_slots.insert(frame.agent);
        true
    }

    /// Tells an agent's calls if it is lost or has moved, and ends a stream that the directory has moved past. It gives
    /// false for an agent that is not known here.
    pub fn review(&mut self, id: &AgentId, directory: &Directory, peers: &Peers, out: &mut Output) -> bool {
        let Some(agent) = self.by_id.get_mut(id) else { return false };
        let entry = directory.live_entry(id).filter(|entry| entry.epoch == agent.epoch);
        let has_moved = entry.is_some_and(|entry| peers.is_live(&entry.router_id));
        if entry.is_none() || has_moved {
            let is_graceful = agent.is_stopping || directory.has_shut_down(id, agent.epoch);
            let departure = if is_graceful { Departure::Graceful } else { Departure::Sudden };
            for (attempt, slot) in std::mem::take(&mut agent.slots).iter() {
                let Some(call) = &slot.call else { continue };
                let news = if has_moved { AttemptNews::AgentMoved } else { AttemptNews::AgentLost(departure) };
                out.queue_input(call.clone(), Input::Attempt(id.clone(), attempt.clone(), news));
            }
        }
        let latest_connection = entry.map(|entry| entry.connection);
        if let Some(stream) = agent.stream.take_if(|stream| Some(stream.connection) != latest_connection) {
            out.send_to_agent(&stream, last_message(directory, id, &stream));
        }
        self.with_changed_slots.insert(id.clone());
        true
    }

    /// The message is dropped if the agent has no stream here.
    pub fn send(&self, id: &AgentId, message: ToAgent, out: &mut Output) {
        if let Some(agent) = self.by_id.get(id) {
            agent.send(message, out);
        }
    }
}

/// Slots.
impl Agents {
    pub fn occupy(&mut self, id: &AgentId, attempt: &AttemptId, call: &Call, directory: &Directory) {
        let epoch = directory.entry(id).map(|entry| entry.epoch).unwrap_or_default();
        let agent = self.by_id.entry(id.clone()).or_insert_with(|| Agent { epoch, ..Agent::default() });
        if agent.slots.get(attempt).is_none() {
            agent.slots.set(attempt, Some(call.key.clone()), SlotState::Working);
            agent.slots.mark(attempt, &call.record);
            self.claims += 1;
            agent.last_claim = self.claims;
        }
        self.with_changed_slots.insert(id.clone());
    }

    /// Whether an attempt's handler is known to have returned, or never to have been given it.
    pub fn is_out_of_work(&self, id: &AgentId, attempt: &AttemptId, claimed_on: ConnectionId) -> bool {
        let Some(agent) = self.by_id.get(id).filter(|agent| agent.connection() >= Some(claimed_on)) else {
            return false;
        };
        agent.slots.get(attempt).is_none_or(|slot| slot.state == SlotState::Returned)
    }

    /// Says whether a lent slot is free for any call, or only for nested ones.
    pub fn set_idle(&mut self, id: &AgentId, attempt: &AttemptId, is_idle: bool) {
        let Some(agent) = self.by_id.get_mut(id) else { return };
        let state = if is_idle { SlotState::Idle } else { SlotState::Lent };
        if let Some(slot) = agent.slots.get(attempt).filter(|slot| slot.is_lent() && slot.state != state) {
            agent.slots.set(attempt, slot.call.clone(), state);
            self.with_changed_slots.insert(id.clone());
        }
    }

    /// Whether an agent is on this stream, and has a slot for an attempt that it has not been given.
    pub fn awaits(&self, id: &AgentId, attempt: &AttemptId, connection: ConnectionId) -> bool {
        let agent = self.by_id.get(id).filter(|agent| agent.connection() == Some(connection));
        agent.and_then(|agent| agent.slots.get(attempt)).is_some_and(|slot| !slot.was_given)
    }

    pub fn deliver(&mut self, id: &AgentId, attempt: &AttemptId, delivery: v1::Attempt, out: &mut Output) {
        if let Some(agent) = self.by_id.get_mut(id) {
            agent.slots.set_given(attempt, true);
            agent.send(ToAgent::Deliver(Box::new(delivery)), out);
        }
    }

    /// Parts an attempt from its call. If its handler may be working, it is cancelled, and keeps its slot until it returns.
    pub fn release(&mut self, id: &AgentId, attempt: &AttemptId, out: &mut Output) {
        let Some(agent) = self.by_id.get_mut(id) else { return };
        let Some(slot) = agent.slots.get(attempt) else { return };
        if slot.state == SlotState::Returned {
            agent.slots.free(attempt);
            agent.send(ToAgent::Acknowledge(attempt.clone()), out);
        } else if slot.was_given {
            agent.slots.set(attempt, None, SlotState::Stuck);
            agent.send(ToAgent::Cancel(attempt.clone()), out);
        } else {
            agent.slots.free(attempt);
        }
        self.with_changed_slots.insert(id.clone());
    }

    /// Another router has written the row of an attempt that goes on. If its result was handed in here, it was not
    /// stored. The agent is told to reconnect, which makes it hand the result in again.
    pub fn ask_for_result_again(&mut self, id: &AgentId, attempt: &AttemptId, out: &mut Output) {
        let Some(agent) = self.by_id.get_mut(id) else { return };
        if let Some(Slot { call, state: SlotState::Returned, .. }) = agent.slots.get(attempt).cloned() {
            agent.slots.set(attempt, call, SlotState::Working);
            self.ask_to_reconnect(id, out);
        }
    }

    /// On its next stream, the agent sends again all that has not been answered.
    pub fn ask_to_reconnect(&mut self, id: &AgentId, out: &mut Output) {
        if let Some(agent) = self.by_id.get_mut(id) {
            agent.send(ToAgent::Reconnect, out);
            agent.stream = None;
            self.with_changed_slots.insert(id.clone());
        }
    }

    pub fn next_with_changed_slots(&mut self) -> Option<AgentId> {
        self.with_changed_slots.pop_first()
    }

    /// Tells a draining agent that it is done, and forgets one that has nothing here.
    pub fn finish_if_idle(&mut self, id: AgentId, out: &mut Output) {
        if let Some(agent) = self.by_id.get_mut(&id).filter(|agent| agent.slots.is_empty()) {
            match &agent.stream {
                Some(stream) if stream.draining && !agent.was_told_drained => {
                    agent.was_told_drained = true;
                    out.send_to_agent(stream, ToAgent::Drained);
                }
                Some(_) => {}
                None => {
                    self.by_id.remove(&id);
                }
            }
        }
        self.unreported.insert(id);
    }
}

/// Reports.
impl Agents {
    pub fn has_unreported(&self) -> bool {
        !self.unreported.is_empty()
    }

    pub fn report_changes(&mut self) -> SlotReport {
        let changed = std::mem::take(&mut self.unreported);
        self.report_on(changed.iter())
    }

    pub fn report_busy(&mut self) -> SlotReport {
        let busy = self.by_id.iter().filter(|(_, agent)| agent.slots.in_use() > 0);
        self.unreported.extend(busy.map(|(id, _)| id.clone()));
        SlotReport { roll_call: true, ..self.report_changes() }
    }

    pub fn report_all(&self) -> SlotReport {
        self.report_on(self.by_id.keys())
    }

    pub fn slot_counts(&self) -> SlotCounts {
        let mut counts = SlotCounts::default();
        for agent in self.by_id.values().filter(|agent| agent.stream.is_some()) {
            counts.agents += 1;
            counts.slots += agent.concurrency;
            counts.in_use += agent.slots.in_use();
            counts.stuck += agent.slots.count(SlotState::Stuck);
        }
        counts
    }

    fn report_on<'a>(&self, ids: impl Iterator<Item = &'a AgentId>) -> SlotReport {
        let report = |id| self.get(id).map(Agent::capacity).unwrap_or_default().to_report(id);
        SlotReport { agents: ids.map(report).collect(), roll_call: false }
    }
}

/// What a stream is told when the directory has moved past it.
fn last_message(directory: &Directory, id: &AgentId, stream: &AgentStream) -> ToAgent {
    match directory.entry(id) {
        Some(entry) if entry.epoch > stream.epoch => ToAgent::Stop(Stop::new(StopReason::Evicted)),
        Some(entry) if entry.presence == Presence::Removed => ToAgent::Stop(Stop::new(StopReason::Removed)),
        _ => ToAgent::Reconnect,
    }
}
