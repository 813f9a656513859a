//! A call under its skill's limits. `turn_queue.rs` decides who is next, when the call's row is written.
//!
//! | Limit         | The call joins the queue        | It goes on                      | It leaves                         |
//! |---------------|---------------------------------|---------------------------------|-----------------------------------|
//! | `concurrency` | with its first row              | once a write has taken its turn | when it and its handler have ended |
//! | `rate`        | when its claim has been refused | once a claim is allowed         | with that claim, or for a slot    |

use reach_proto::{
    Error,
    names::Team,
    time::Micros,
    v1::{CallState, call_event::Event},
};

use super::{candidates, replies, rows};
use crate::rules::{
    AgentId, CallRecord, Claimant, Keeping, LingeringTurn, Turn, TurnChange, call::Call, context::Context,
};

/// Gives the call the place that its present skill and payload call for. Says whether its row has to be written for that.
pub fn review_turn(context: &Context, call: &mut Call) -> Result<bool, Error> {
    let is_under_way = call.record.attempts > 0 && call.record.turn.is_some();
    // While no agent offers the skill, nothing says that its limit has changed.
    let Some(terms) = candidates::terms(context, call).filter(|_| !is_under_way) else { return Ok(false) };
    let wanted = claimant(call, &terms).concurrency_turn()?;
    if let (Some(present), Some(wanted)) = (call.record.turn.as_deref_mut(), &wanted)
        && present.queue == wanted.queue
    {
        let has_new_limit = std::mem::replace(&mut present.limit, wanted.limit) != wanted.limit;
        if has_new_limit && present.is_held {
            // Asking again under the new limit wakes those behind it whom that lets in.
            call.turn_changes.push(TurnChange::Take { turn: present.clone(), holders_above: Vec::new() });
        }
        return Ok(has_new_limit);
    }
    if wanted.is_some() {
        call.record.keeping = call.record.keeping.max(Keeping::WithoutTimeLimit);
    }
    Ok(std::mem::replace(&mut call.record.turn, wanted.map(Box::new)).is_some() || call.record.turn.is_some())
}

/// Whether a new call may try to take its turn and a slot with one write, which saves it a commit if its queue is empty.
///
/// Under a limit above 1, it could overtake an earlier call that has a turn too and needs a second write. Beneath a call
/// that holds a turn, its wait would have to be checked for a cycle.
pub fn may_claim_with_turn(context: &Context, call: &Call) -> bool {
    let record = &call.record;
    record.turn.as_ref().is_some_and(|turn| turn.limit == 1)
        && record.ancestors.iter().all(|ancestor| ancestor.turn_id.is_empty())
        && matches!(rate_turn(context, call), Ok(None))
}

/// Makes the claim that must follow at once conditional on the queue being empty. Its row says that the turn is held. If
/// that turns out to be wrong, the record as it is now is written in its place.
pub fn assume_turn(context: &Context, call: &mut Call) {
    call.record_if_refused = Some(Box::new(CallRecord { router_id: context.router_id.clone(), ..call.record.clone() }));
    if let Some(turn) = &mut call.record.turn {
        turn.is_held = true;
    }
}

pub fn waits_for_turn(record: &CallRecord) -> bool {
    record.turn.as_ref().is_some_and(|turn| !turn.is_held)
}

/// Leaves the call to its row until it is next.
pub fn wait_for_turn(context: &mut Context, call: &mut Call) {
    announce_wait(context, call);
    call.record.pause_clock(context.now);
    rows::unload(context, call, Micros::MAX);
}

pub fn announce_wait(context: &mut Context, call: &Call) {
    if let Some(turn) = call.record.awaited_turn() {
        replies::announce(context, call, || Event::Waiting(turn.waiting_reason()));
    }
}

/// The call's place under its skill's rate, if that has one.
pub fn rate_turn(context: &Context, call: &Call) -> Result<Option<Turn>, Error> {
    let Some(terms) = candidates::terms(context, call).filter(|terms| terms.rate.is_some()) else { return Ok(None) };
    let rate = context.directory.catalogue(&call.key.team).rate(&terms);
    rate.map(|rate| claimant(call, &terms).rate_turn(&rate)).transpose()
}

/// The call as it is stored if the rate refuses its claim.
pub fn waiting_for_rate(context: &Context, call: &Call, turn: &Turn) -> CallRecord {
    let mut record = call.record.clone();
    record.rate_wait = Some(Box::new(turn.clone()));
    // Another router may wake it, which knows nothing of its callers.
    record.keeping = record.keeping.max(Keeping::WithoutCaller);
    record.pause_clock(context.now);
    record.wake_at = Some(Micros::MAX);
    record.placement = Some(Box::new(call.placement()));
    record.router_id = context.router_id.clone();
    record
}

/// If the attempt took long to reach its handler, its start counts against the rate from now.
pub fn attempt_started(context: &Context, call: &mut Call) {
    let Some(attempt) = &mut call.attempt else { return };
    let Some((turn, claimed_at)) = attempt.rate_start.take().map(|start| *start) else { return };
    if context.now - claimed_at > turn.margin() {
        call.turn_changes.push(TurnChange::Start(turn, attempt.id.clone()));
        call.is_row_changed = true;
    }
}

pub fn hold_back_rate(context: &Context, call: &mut Call, until: Micros) {
    if let Ok(Some(turn)) = rate_turn(context, call) {
        call.turn_changes.push(TurnChange::HoldBack(turn, until));
    }
}

/// Takes a call that is about to end out of its queues. Its turn stays held while its handler may be working.
pub fn leave_queues(context: &Context, call: &mut Call) {
    let record = &mut call.record;
    record.rate_wait = None;
    let Some(turn) = record.turn.take() else { return };
    let lingering = LingeringTurn {
        turn: Some(*turn),
        agent_id: record.agent_id.clone(),
        epoch: record.epoch,
        connection: record.connection,
        attempt_id: record.attempt_id.clone(),
    };
    if record.state == CallState::Running && !is_handler_gone(context, &call.key.team, &lingering) {
        call.stored_turns.clear();
        call.turn_changes.push(TurnChange::Linger(lingering));
    }
}

/// Whether this router knows that the handler has returned, or that its agent is lost.
pub fn is_handler_gone(context: &Context, team: &Team, lingering: &LingeringTurn) -> bool {
    let agent = AgentId::stored(team, &lingering.agent_id);
    let is_alive = context.directory.live_entry(&agent).is_some_and(|entry| entry.epoch == lingering.epoch);
    let is_lost = !is_alive && context.directory.knows_of(lingering.connection);
    is_lost || context.agents.is_out_of_work(&agent, &lingering.attempt_id, lingering.connection)
}

fn claimant<'a>(call: &'a Call, terms: &'a reach_matching::Terms) -> Claimant<'a> {
    let record = &call.record;
    let mut rank = Vec::new();
    if terms.has_limits() {
        rank.push(record.priority.rank());
        rank.extend(record.created_at.0.to_be_bytes());
        rank.extend(record.submission_id.to_be_bytes());
    }
    Claimant { team: &call.key.team, terms, payload: call.payload.text(), rank }
}
