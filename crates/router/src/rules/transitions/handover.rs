//! Which router has a call, and handing it to another.
//!
//! A call is kept by the router that holds its agent's stream, or one that a fitting agent is connected to. Any router
//! may write any row, since the ledger's version guard lets only one of them win. So a wrong guess here costs only time.

use reach_proto::{
    ids::RouterId,
    internal::{Placement, RowChange, notice::Kind as Notice},
    v1::CallState,
};

use super::{replies, rows};
use crate::rules::{
    AgentId,
    call::{Call, Phase},
    context::Context,
};

/// The other router that has a stored call. `None` means that it is for this one to load: its row names this router, or
/// one that has lost its lease.
pub fn other_router_of(context: &Context, call: &Call) -> Option<RouterId> {
    let record = &call.record;
    let router = match record.state {
        CallState::Running => {
            // In a directory that is older than the claim, the agent would pass for lost.
            let has_time_left = record.deadline.is_some_and(|deadline| deadline > context.now);
            if has_time_left && !context.directory.knows_of(record.connection) {
                return Some(record.router_id.clone());
            }
            let entry = context.directory.live_entry(&call.key.agent(&record.agent_id));
            let newer_stream =
                entry.filter(|entry| entry.epoch == record.epoch && entry.connection > record.connection);
            newer_stream.map_or(&record.router_id, |entry| &entry.router_id)
        }
        CallState::Waiting if record.wake_at.is_none() => &record.router_id,
        _ => return None,
    };
    context.peers.is_live(router).then(|| router.clone())
}

/// Sends a waiting call to the router of a remote agent.
pub fn hand_over(context: &mut Context, call: &mut Call, agent: &AgentId) {
    rows::stop_waiting(context, call);
    let router = context.directory.entry(agent).map(|entry| entry.router_id.clone()).unwrap_or_default();
    context.peers.note_call_sent(&router, agent);
    let placement = Some(call.placement());
    if call.record.was_stored() {
        call.record.placement = placement.map(Box::new);
        rows::store_for(context, call, router);
    } else {
        leave_to(context, call, router, placement);
    }
}

/// Lets a call go, and sends its waiters after it.
pub fn leave_to(context: &mut Context, call: &mut Call, router: RouterId, placement: Option<Placement>) {
    for waiter in call.waiters.take_all() {
        replies::redirect(context, &waiter, &router, placement.clone());
    }
    call.phase = Phase::Remote(router);
}

/// Tells a peer that a call is now its own.
pub fn ask_to_adopt(context: &mut Context, call: &Call, router: &RouterId) {
    if context.peers.is_live(router) {
        context.out.send_to_peer(router, Notice::Changed(RowChange { adopt: true, ..row_change(call) }));
    }
}

/// Tells every peer that a call's row has changed.
pub fn tell_peers(context: &mut Context, call: &Call) {
    for router in context.peers.ids() {
        context.out.send_to_peer(router, Notice::Changed(row_change(call)));
    }
}

fn row_change(call: &Call) -> RowChange {
    RowChange { team: call.key.team.to_string(), key: call.key.text.to_string(), version: call.version, adopt: false }
}
