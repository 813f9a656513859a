//! All that the rules have besides the calls themselves.

use std::collections::HashMap;

use reach_proto::{
    ids::{OfferId, RouterId},
    time::Micros,
};

use super::{
    CallKey, Directory, FollowId, WaitingLimits,
    output::Output,
    parts::{agents::Agents, backlogs::Backlogs, outages::Outages, peers::Peers, queue::Queue, timers::Timers},
};

/// The settings that the rules depend on. [`Settings`](crate::Settings) explains them.
#[derive(Clone, Copy)]
pub struct Policy {
    pub key_retention: Micros,
    pub at_most_once_retention: Micros,
    pub approval_timeout: Micros,
    pub bid_window: Micros,
}

pub struct Context {
    pub policy: Policy,
    pub router_id: RouterId,
    /// The time of the event that is being handled.
    pub now: Micros,
    pub out: Output,
    pub directory: Directory,
    pub agents: Agents,
    pub peers: Peers,
    pub queue: Queue,
    pub waiting_limits: WaitingLimits,
    pub timers: Timers,
    pub backlogs: Backlogs,
    pub outages: Outages,
    /// The call of each offer whose bidding is open.
    pub offers: HashMap<OfferId, CallKey>,
    ids_made: u64,
    last_accepted_at: Micros,
}

impl Context {
    pub fn new(policy: Policy, router_id: RouterId, waiting_limits: WaitingLimits) -> Self {
        Self {
            policy,
            router_id,
            now: Micros::ZERO,
            out: Output::default(),
            directory: Directory::default(),
            agents: Agents::default(),
            peers: Peers::default(),
            queue: Queue::default(),
            waiting_limits,
            timers: Timers::default(),
            backlogs: Backlogs::default(),
            outages: Outages::default(),
            offers: HashMap::new(),
            ids_made: 0,
            last_accepted_at: Micros::ZERO,
        }
    }

    /// The time, but later for each call, so that calls which come together keep their order.
    pub fn acceptance_time(&mut self) -> Micros {
        self.last_accepted_at = self.now.max(self.last_accepted_at + Micros(1));
        self.last_accepted_at
    }

    pub fn new_follow_id(&mut self) -> FollowId {
        self.ids_made += 1;
        FollowId(self.ids_made as i64)
    }

    /// An id that no router gives twice.
    pub fn new_id<Id: From<String>>(&mut self) -> Id {
        self.ids_made += 1;
        format!("{}-{:x}", self.router_id, self.ids_made).into()
    }
}
