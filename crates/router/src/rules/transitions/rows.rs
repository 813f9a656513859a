//! Starting a read or a write of a call's row. `loading.rs` takes the database's answer.

use reach_proto::{ids::RouterId, time::Micros};

use super::tallies;
use crate::rules::{
    CallRecord, CallRow, ConditionalClaim, Effect, SideWrites, Turn, TurnChange,
    call::{Call, Phase},
    context::Context,
};

pub fn read(context: &mut Context, call: &mut Call) {
    stop_waiting(context, call);
    call.phase = Phase::Reading;
    context.out.effects.push(Effect::Read(call.key.clone()));
}

pub fn store(context: &mut Context, call: &mut Call) {
    store_for(context, call, context.router_id.clone());
}

/// Writes the row, with the router that is to have the call in memory.
pub fn store_for(context: &mut Context, call: &mut Call, router: RouterId) {
    call.record.wake_at = None;
    call.record.is_in_backlog = false;
    call.record.unserved_since = None;
    write(context, call, router);
}

/// Leaves a waiting call to its row, which holds all that is needed to go on. It then takes no memory in any router.
pub fn unload(context: &mut Context, call: &mut Call, wake_at: Micros) {
    if !call.record.is_in_backlog {
        call.subscribe_parents();
    }
    call.record.wake_at = Some(wake_at);
    call.record.placement = Some(Box::new(call.placement()));
    write(context, call, context.router_id.clone());
}

/// Takes a call out of whatever it waits in.
pub fn stop_waiting(context: &mut Context, call: &mut Call) {
    match std::mem::replace(&mut call.phase, Phase::Free) {
        Phase::Queued(place) => {
            context.queue.remove(&call.key.team, &place);
            if let Some((backlog, bytes)) = &place.backlog {
                context.backlogs.leave_queue(backlog, *bytes);
            }
            // The wait for a slot does not count toward `max_duration_ms`.
            call.record.deadline = call.record.deadline.map(|deadline| deadline + (context.now - place.since));
        }
        Phase::Bidding(bidders) => {
            for bidder in bidders {
                context.offers.remove(&bidder.offer_id);
            }
        }
        Phase::Gated(_) => context.out.effects.push(Effect::LeaveGate(call.key.clone())),
        _ => {}
    }
    call.reservation = None;
    context.timers.clear(call);
}

fn write(context: &mut Context, call: &mut Call, router: RouterId) {
    // Another router may be keeping an unloaded call for somebody who watches it.
    call.must_tell_peers |= matches!(call.phase, Phase::Unloaded);
    stop_waiting(context, call);
    call.is_row_changed = false;
    call.phase = Phase::Writing;
    call.record.router_id = router;
    let body = if call.record.is_open() { call.payload.shared() } else { call.result.clone() };
    let row = CallRow { version: call.version + 1, record: call.record.clone(), body, usage: None };
    let conditional_claim = call.record_if_refused.as_deref().and_then(|waiting| {
        let row_if_refused =
            CallRow { version: row.version, record: waiting.clone(), body: row.body.clone(), usage: None };
        let turn = waiting.rate_wait.as_deref().or(waiting.turn.as_deref())?;
        Some(Box::new(ConditionalClaim { turn: turn.clone(), row_if_refused }))
    });
    let side_writes = SideWrites {
        withdrawals: std::mem::take(&mut call.withdrawals),
        entries: call.journal.as_mut().map(|journal| journal.take_unwritten()).unwrap_or_default(),
        discarded_journals: std::mem::take(&mut call.discarded_journals),
        announces_end: call.record.state.has_ended() && has_others_to_tell(call),
        tallies: tallies::take_access(call),
        turn_changes: take_turn_changes(call, conditional_claim.as_ref().map(|claim| &claim.turn)),
        conditional_claim,
    };
    context.out.effects.push(Effect::Write(call.key.clone(), Box::new(row), side_writes));
}

pub fn turns_of(record: &CallRecord) -> Vec<Turn> {
    [&record.turn, &record.rate_wait].into_iter().filter_map(|turn| turn.as_deref().cloned()).collect()
}

/// Keeps the queues in step with the row. The store itself moves the call in the queue of a conditional claim.
fn take_turn_changes(call: &mut Call, claimed_turn: Option<&Turn>) -> Vec<TurnChange> {
    let mut changes = std::mem::take(&mut call.turn_changes);
    let record = &call.record;
    let earlier = std::mem::replace(&mut call.stored_turns, turns_of(record));
    let is_among = |turn: &Turn, others: &[Turn]| others.iter().any(|other| other.id() == turn.id());
    for turn in &earlier {
        if !is_among(turn, &call.stored_turns) && claimed_turn.is_none_or(|claimed| claimed.id() != turn.id()) {
            changes.push(TurnChange::Leave(turn.clone()));
        }
    }
    changes.extend(record.rate_wait.as_deref().cloned().map(TurnChange::Wait));
    match record.turn.as_deref().filter(|turn| !turn.is_held).cloned() {
        Some(turn) if record.wake_at.is_some() => changes.push(TurnChange::Wait(turn)),
        Some(turn) => {
            let ancestors = if is_among(&turn, &earlier) { &[] } else { &record.ancestors[..] };
            let turn_ids = ancestors.iter().map(|ancestor| ancestor.turn_id.clone());
            changes.push(TurnChange::Take { turn, holders_above: turn_ids.filter(|id| !id.is_empty()).collect() });
        }
        None => {}
    }
    changes
}

fn has_others_to_tell(call: &Call) -> bool {
    call.may_have_open_calls() || !call.record.subscribers.is_empty()
}
