//! Hands each event to the part or the call that it is about, and works through all that follows from it.

use std::collections::{
    BTreeSet, HashMap,
    hash_map::{Entry, OccupiedEntry},
};

use ahash::AHashMap;
use reach_matching::Payload;
use reach_proto::{
    ids::RouterId,
    internal::{RowChange, SlotReport},
    names::{Name, Team},
    time::Micros,
    v1::CallResponse,
};

use super::{
    AgentId, BacklogId, CallFilter, CallKey, Effect, Event, LingeringTurn, Policy, ToAgent, WaitingLimits,
    call::{Call, Child, Input, Phase},
    context::Context,
    parts::{agents::SlotCounts, slots::Capacity},
    rebalancing,
    step::step,
    transitions::{bidding, candidates, journal_rows, listing, loading, placing, settling, turns},
};

/// Every call that this router has in memory, and what they share.
pub struct Dispatcher {
    pub(super) calls: AHashMap<CallKey, Box<Call>>,
    pub(super) context: Context,
    /// The calls that are to be settled once this event's inputs have run out.
    unsettled: BTreeSet<CallKey>,
    changed_teams: Vec<Team>,
}

/// How much work waits on this router, and how much room its agents have.
pub struct Load {
    /// The calls that wait for a slot, by team and skill.
    pub waiting: HashMap<(Team, String), usize>,
    pub slots: SlotCounts,
}

impl Dispatcher {
    pub fn new(policy: Policy, router_id: RouterId, waiting_limits: WaitingLimits) -> Self {
        Self {
            calls: AHashMap::new(),
            context: Context::new(policy, router_id, waiting_limits),
            unsettled: BTreeSet::new(),
            changed_teams: Vec::new(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Micros) {
        self.context.now = now;
        self.pass_on(event);
        loop {
            if let Some((key, input)) = self.context.out.queued_inputs.pop_front() {
                self.give_input(key, input);
            } else if let Some(key) = self.unsettled.pop_first() {
                self.settle(key);
            } else if let Some(agent) = self.context.agents.next_with_changed_slots() {
                self.fill_slots(&agent);
                self.context.agents.finish_if_idle(agent, &mut self.context.out);
            } else {
                return;
            }
        }
    }

    /// What is to be done, in order.
    pub fn take_effects(&mut self) -> impl Iterator<Item = Effect> {
        self.context.out.effects.drain(..)
    }

    /// When [`Event::TimePassed`] is next due.
    pub fn next_timer(&self) -> Option<Micros> {
        self.context.timers.next()
    }

    fn pass_on(&mut self, event: Event) {
        let context = &mut self.context;
        match event {
            Event::Submitted(key, submission, waiter) => match submission.parent_to_ask(&key.team) {
                Some(parent) => {
                    let child = Child { key, submission, waiter, has_fresh_parent: false };
                    self.give_input(parent, Input::Child(Box::new(child)));
                }
                None => self.give_input(key, Input::Submitted(submission, waiter)),
            },
            Event::Asked(key, waiter) => self.give_input(key, Input::Asked(waiter)),
            Event::HungUp(key, waiter) => self.give_input_if_in_memory(key, Input::HungUp(waiter)),

            Event::Attached(attachment) => context.agents.attach(attachment, &context.directory, &mut context.out),
            Event::Received(mut frame) => {
                note_change(&mut self.changed_teams, &frame.agent.team);
                let bids = std::mem::take(&mut frame.bids);
                if context.agents.receive(frame, &mut context.out) {
                    bids.into_iter().for_each(|bid| bidding::pass_bid(context, bid));
                }
            }
            Event::Detached(agent, connection) => context.agents.detach(&agent, connection),
            Event::DirectoryChanged(update) => {
                for agent in context.directory.apply(&update) {
                    self.review_agent(&agent);
                }
            }

            Event::LeasesRead { reachable, peers } => {
                context.outages.leases_read(reachable, context.now);
                if context.peers.set_live(peers) {
                    // An agent that is away may be on the router that has just become known.
                    for agent in context.agents.disconnected() {
                        self.review_agent(&agent);
                    }
                }
            }
            Event::RegistryAway => context.outages.registry_away(),
            Event::WasFrozen => context.outages.was_frozen(context.now),

            Event::LoadedCallsListed(calls) => self.adopt(calls),
            Event::WakeTimeReached(keys) => keys.into_iter().for_each(|key| self.give_input(key, Input::Wake)),
            Event::BacklogsListed(backlogs) => context.backlogs.set_listed(&backlogs),
            Event::BacklogRead(backlog, keys) => {
                context.backlogs.set_has_rows(&backlog, !keys.is_empty());
                keys.into_iter().for_each(|key| self.give_input(key, Input::LeaveBacklog));
            }

            Event::HasSurplusAgents(surplus) => {
                for agent in context.agents.least_busy(rebalancing::moves_at_once(surplus)) {
                    context.agents.ask_to_reconnect(&agent, &mut context.out);
                }
            }
            Event::PeerReported(router, report) => {
                for agent in context.peers.take_report(&router, report) {
                    self.fill_slots(&agent);
                }
            }
            Event::PeerDisconnected(router) => context.peers.disconnected(&router),
            Event::RowChanged(RowChange { team, key, version, adopt }) => {
                let key = CallKey::new(&Team::stored(&team), &key);
                if adopt || self.calls.contains_key(&key) {
                    self.give_input(key, Input::RowChanged(version));
                }
            }
            Event::Offered(agent, offer) => context.agents.send(&agent, ToAgent::Offer(offer), &mut context.out),
            Event::Bid(bid) => bidding::pass_bid(context, bid),

            Event::RowFound(key, row) => self.with_call(key, |context, call| loading::row_found(context, call, row)),
            Event::RowWritten(key, receipt) => {
                self.with_call(key, |context, call| loading::row_written(context, call, receipt));
            }
            Event::JournalAnswered(key, answer) => {
                self.with_call(key, |context, call| settling::journal_answered(context, call, answer));
            }
            Event::EntryChanged(follower, news) => {
                self.give_input_if_in_memory(follower.call.clone(), Input::EntryChanged(follower, news));
            }
            Event::DatabaseFailed(key, error) => {
                self.with_call(key, |context, call| loading::database_failed(context, call, &error));
            }
            Event::GateChanged(key, news) => self.give_input_if_in_memory(key, Input::GateChanged(news)),
            Event::TimePassed => {
                while let Some(key) = self.context.timers.pop_due(self.context.now) {
                    self.with_call(key, |_, call| {
                        call.timer = None;
                        call.inputs.push_back(Input::Timer);
                    });
                }
            }
        }
    }

    fn give_input(&mut self, key: CallKey, input: Input) {
        self.with_call(key, |_, call| call.inputs.push_back(input));
    }

    fn give_input_if_in_memory(&mut self, key: CallKey, input: Input) {
        if self.calls.contains_key(&key) {
            self.give_input(key, input);
        }
    }

    /// Acts on a call, works through its inputs until it needs the database, and forgets it if nothing is left to do.
    fn with_call(&mut self, key: CallKey, act: impl FnOnce(&mut Context, &mut Call)) {
        let mut entry = match self.calls.entry(key) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => {
                let call = Box::new(Call::new(entry.key().clone()));
                entry.insert_entry(call)
            }
        };
        let call = entry.get_mut();
        let phase_before = call.phase.name();
        let was_waiting = waits_in_memory(call);
        act(&mut self.context, call);
        while !call.is_busy()
            && let Some(input) = call.inputs.pop_front()
        {
            step(&mut self.context, call, input);
        }
        if waits_in_memory(call) != was_waiting {
            note_change(&mut self.changed_teams, &call.key.team);
        }
        if call.needs_settling() && !call.is_busy() {
            self.unsettled.insert(call.key.clone());
        }
        log_phase_change(call, phase_before);
        forget_if_done(&mut self.context, entry);
    }

    fn settle(&mut self, key: CallKey) {
        let Entry::Occupied(mut entry) = self.calls.entry(key) else { return };
        let call = entry.get_mut();
        let phase_before = call.phase.name();
        if !call.is_busy() {
            settling::settle(&mut self.context, call);
        }
        log_phase_change(call, phase_before);
        forget_if_done(&mut self.context, entry);
    }

    /// Applies the directory's word on an agent.
    fn review_agent(&mut self, agent: &AgentId) {
        let Context { agents, directory, peers, out, .. } = &mut self.context;
        if !agents.review(agent, directory, peers, out) {
            // It is another router's, and that router's report on it may have come before the directory's news.
            self.fill_slots(agent);
        }
    }

    /// Loads the open calls whose router has lost its lease.
    fn adopt(&mut self, calls: Vec<(CallKey, RouterId)>) {
        for (key, router) in calls {
            if !self.context.peers.is_live(&router) && !self.calls.contains_key(&key) {
                self.context.out.queue_input(key, Input::Load);
            }
        }
    }

    /// Gives an agent's free slots to the calls that are first in the queue.
    fn fill_slots(&mut self, agent: &AgentId) {
        while let Some(candidate) = candidates::candidate(&self.context, agent)
            && let Some(key) = self.first_queued_for(agent, &candidate.capacity)
        {
            self.with_call(key, |context, call| placing::take_from_queue(context, call, &candidate));
        }
    }

    fn first_queued_for(&mut self, agent: &AgentId, capacity: &Capacity) -> Option<CallKey> {
        let Context { queue, directory, .. } = &self.context;
        let mut firsts = Vec::new();
        for (lane, queued) in queue.lanes(&agent.team) {
            let is_for_agent = lane.to.is_empty() || lane.to == *agent.name;
            let has_room = capacity.admits(&agent.name, &lane.parent_agent) && capacity.has_slot(&lane.parent_agent);
            if !is_for_agent || !has_room || directory.skill_of(agent, &lane.skill).is_none() {
                continue;
            }
            let mut suits = |key| self.calls.get_mut(key).is_some_and(|call| candidates::suits(directory, call, agent));
            if let Some(first) = queued.iter().find(|(_, key)| suits(*key)) {
                firsts.push(first);
            }
        }
        firsts.into_iter().min().map(|(_, key)| key.clone())
    }
}

fn log_phase_change(call: &Call, phase_before: &str) {
    if call.phase.name() != phase_before {
        tracing::debug!(team = %call.key.team, key = ?call.key.text, "call {phase_before} -> {}", call.phase.name());
    }
}

fn forget_if_done(context: &mut Context, entry: OccupiedEntry<'_, CallKey, Box<Call>>) {
    if entry.get().can_be_forgotten() {
        let mut call = entry.remove();
        context.timers.clear(&mut call);
        journal_rows::close(context, &mut call);
    }
}

/// A call may come to such a wait, and leave it, with no write of its row.
fn waits_in_memory(call: &Call) -> bool {
    matches!(call.phase, Phase::Queued(_) | Phase::Gated(_))
}

fn note_change(teams: &mut Vec<Team>, team: &Team) {
    if teams.last() != Some(team) {
        teams.push(team.clone());
    }
}

/// What the runtime asks of the rules.
impl Dispatcher {
    pub fn load(&self) -> Load {
        Load { waiting: self.context.queue.lengths(), slots: self.context.agents.slot_counts() }
    }

    /// The least loaded agent that would take a skill's call, for an explanation.
    pub fn least_loaded(&self, team: &Team, skill: &str, to: &str, payload: Option<Payload>) -> Option<Name> {
        candidates::least_loaded(&self.context, team, skill, to, payload)
    }

    /// The backlogs that an agent of this router serves, each with whether the queue has room for more of its calls.
    pub fn served_backlogs(&self) -> Vec<(BacklogId, bool)> {
        let served = self.context.backlogs.with_rows().filter(|(id, _)| candidates::has_local_agent(&self.context, id));
        served.map(|(id, has_room)| (id.clone(), has_room)).collect()
    }

    /// The newest of the open calls in memory that match.
    pub fn list(&self, filter: &CallFilter) -> Vec<CallResponse> {
        listing::newest(&self.context, self.calls.values().map(|call| &**call), filter)
    }

    pub fn live_peers(&self) -> Vec<RouterId> {
        self.context.peers.ids().cloned().collect()
    }

    /// How many agents this router has beyond its share, among the routers that it can reach.
    pub fn surplus_agents(&self) -> usize {
        let Context { peers, directory, agents, .. } = &self.context;
        let reachable: Vec<_> = peers.ids().filter(|peer| peers.is_connected(peer)).collect();
        if reachable.is_empty() {
            return 0;
        }
        let counts = directory.agents_by_router();
        let of_peers: Vec<_> = reachable.iter().map(|peer| counts.get(peer).copied().unwrap_or(0)).collect();
        rebalancing::surplus(agents.slot_counts().agents, &of_peers)
    }

    /// The teams whose calls have changed in memory alone, since this was last asked.
    pub fn take_changed_teams(&mut self) -> impl Iterator<Item = Team> {
        self.changed_teams.drain(..)
    }

    pub fn can_free(&self, team: &Team, lingering: &LingeringTurn) -> bool {
        turns::is_handler_gone(&self.context, team, lingering)
    }

    pub fn has_unreported_slots(&self) -> bool {
        self.context.agents.has_unreported()
    }

    /// The agents whose use of slots has changed since the last report.
    pub fn report_changed_slots(&mut self) -> SlotReport {
        self.context.agents.report_changes()
    }

    /// The same, with every busy agent too.
    pub fn report_busy_slots(&mut self) -> SlotReport {
        self.context.agents.report_busy()
    }

    /// Every agent, for a router that knows of none yet.
    pub fn report_all_slots(&self) -> SlotReport {
        self.context.agents.report_all()
    }
}
