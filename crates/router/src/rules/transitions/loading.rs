//! Bringing a call into memory, and the database's answers to its reads and writes.

use reach_matching::Payload;
use reach_proto::{
    Error,
    internal::{Choice, Placement},
    v1::CallState,
};

use super::{
    attempts, callers, delivery, ending, handover, journal_rows, placing, receipts, replies, rows, settling, turns,
};
use crate::rules::{
    CallRecord, CallRow, Keeping, Lending, Receipt,
    call::{Call, Input},
    context::Context,
};

/// The first input of a key. A call that can start at once, or that joins a queue of turns, is written unread. That write
/// fails if the key is taken.
pub fn first_input(context: &mut Context, call: &mut Call, input: Input) {
    let mut free = None;
    let mut joins_queue = false;
    if let Input::Submitted(submission, waiter) = &input
        && submission.refusal.is_none()
        && !submission.needs_bids
    {
        callers::take_submission(context, call, submission, waiter, 0);
        // One that was sent here may have a row that says so, and must not be sent on unread.
        free = placing::free_candidate(context, call).filter(|free| !(free.is_remote && waiter.was_redirected));
        match turns::review_turn(context, call).and_then(|joins| turns::rate_turn(context, call).map(|_| joins)) {
            Ok(joins) => joins_queue = joins,
            Err(_) => free = None,
        }
    }
    call.inputs.push_front(input);
    match free {
        Some(candidate) if joins_queue && !candidate.is_remote && turns::may_claim_with_turn(context, call) => {
            turns::assume_turn(context, call);
            placing::give_to(context, call, &candidate);
        }
        _ if joins_queue => rows::store(context, call),
        Some(candidate) => placing::give_to(context, call, &candidate),
        None => rows::read(context, call),
    }
}

pub fn row_written(context: &mut Context, call: &mut Call, receipt: Option<Box<Receipt>>) {
    call.version += 1;
    if let Some(error) = receipts::take(context, call, receipt) {
        call.record.placement = None;
        receipts::fail(context, call, error);
        return;
    }
    let must_tell_peers = std::mem::take(&mut call.must_tell_peers);
    let placement = call.record.placement.take().map(|placement| *placement);
    let was_handed_over = placement.is_some() && call.record.wake_at.is_none();
    if was_handed_over {
        let router = call.record.router_id.clone();
        // One that never reached a handler goes on only when its callers arrive, unless it needs none.
        if call.record.attempts > 0 || call.record.keeping != Keeping::WhileWanted {
            handover::ask_to_adopt(context, call, &router);
        }
        handover::leave_to(context, call, router, placement);
        return;
    }
    // A router that could not be reached for the cancel may still have the call.
    if must_tell_peers || call.record.was_stopped() {
        handover::tell_peers(context, call);
    }
    ending::enter_stored_state(context, call);
    settling::after_commit(context, call, None);
}

/// Replaces what is in memory with the row, after a read or after a write that another router got ahead of.
pub fn row_found(context: &mut Context, call: &mut Call, row: Option<Box<CallRow>>) {
    let row = row.map_or_else(CallRow::default, |row| *row);
    let is_still_unloaded = row.record.wake_at.is_some() && row.version == call.version && !call.has_unstored_changes();
    let had_requests = call.journal.is_some() || call.output.unacknowledged.is_some();
    journal_rows::close(context, call);
    take_row(context, call, row);
    let is_running = call.record.state == CallState::Running;
    match call.attempt.take_if(|attempt| is_running && attempt.id == call.record.attempt_id) {
        Some(attempt) => {
            context.agents.ask_for_result_again(&attempt.agent, &attempt.id, &mut context.out);
            if had_requests || attempt.lending != Lending::None {
                context.agents.ask_to_reconnect(&attempt.agent, &mut context.out);
            }
            delivery::send_clients_back(context, attempt);
        }
        None => delivery::release_slot(context, call),
    }
    // Whoever waited did so on another call, or on this one before another router had it. So each asks again.
    let other_router = handover::other_router_of(context, call);
    if !is_still_unloaded {
        handover::leave_to(context, call, other_router.clone().unwrap_or_else(|| context.router_id.clone()), None);
    }
    if let Some(router) = other_router {
        if call.record.router_id == context.router_id {
            handover::ask_to_adopt(context, call, &router);
        }
        return;
    }
    if is_running {
        attempts::adopt(context, call);
    } else {
        ending::enter_stored_state(context, call);
    }
}

/// The database is away. Callers who have not been let in yet are told, so that they can send again, and so are those
/// whose cancel is not stored.
pub fn database_failed(context: &mut Context, call: &mut Call, error: &Error) {
    for waiter in call.waiters.take_cancellers() {
        replies::refuse(context, &waiter, error.clone());
    }
    for input in std::mem::take(&mut call.inputs) {
        match input {
            Input::Submitted(_, waiter) | Input::Asked(waiter) => replies::refuse(context, &waiter, error.clone()),
            Input::Child(child) => replies::refuse(context, &child.waiter, error.clone()),
            other => call.inputs.push_back(other),
        }
    }
}

fn take_row(context: &Context, call: &mut Call, CallRow { version, mut record, body, usage }: CallRow) {
    call.is_using_journal_table = false;
    call.is_row_changed = false;
    call.discarded_journals.clear();
    call.turn_changes.clear();
    call.output = Default::default();
    call.record_if_refused = None;
    call.stored_turns = rows::turns_of(&record);
    call.usage = usage;
    if record.has_expired(context.now) && record.parent_journal.is_empty() {
        call.discarded_journals.extend(record.may_have_tally().then(|| record.tally_id()));
        record = CallRecord::default();
    }
    // Each step starts a default deadline again, and the row is not written for that.
    if record.is_open() && record.is_durable() {
        record.restart_default_duration(context.now);
    }
    call.was_sent_here = record.placement.is_some();
    let placement = record.placement.take().map(|placement| *placement).unwrap_or_else(|| {
        let choice =
            Choice { skill: record.skill.clone(), route: record.route.as_deref().cloned(), agent: record.to.clone() };
        Placement { choices: vec![choice], ..Placement::default() }
    });
    call.set_placement(placement);
    if record.is_open() {
        call.payload = Payload::new(&body);
    } else {
        call.result = body;
    }
    call.record = record;
    call.version = version;
}
