//! How a call ends, and what follows from each state once it is stored.

use reach_proto::{
    Code, Error,
    context::attempt_owner,
    internal::Withdrawal,
    names::Name,
    time::Micros,
    v1::{CallState, Delivery},
};

use super::{delivery, journal_rows, replies, rows, tallies, turns};
use crate::rules::{
    CallKey, CallRecord, Cancel, Effect, EntryEffect, Follower, Keeping, PendingApproval,
    call::{Call, Gate, Input, Phase},
    context::Context,
    derived_keys::call_owner,
};

/// How often an unloaded call that somebody waits for is read, in case another router's notice of a change was lost.
pub const UNLOADED_RE_READ: Micros = Micros::from_millis(30_000);

pub fn succeed(context: &mut Context, call: &mut Call, result: String) {
    mark_ended(context, call, CallState::Succeeded);
    // The handler may have left an ask unanswered, or a nested call at its gate.
    if call.record.journal.as_ref().is_some_and(|journal| journal.may_have_requests) {
        withdraw_requests_of_call(context, call);
    }
    call.result = result.into();
    call.record.error = None;
    rows::store(context, call);
}

pub fn fail(context: &mut Context, call: &mut Call, error: Error) {
    withdraw_requests_of_attempt(context, call);
    let state = match error.kind() {
        Code::TimedOut => CallState::TimedOut,
        Code::Cancelled => CallState::Cancelled,
        _ => CallState::Failed,
    };
    mark_ended(context, call, state);
    withdraw_requests_of_call(context, call);
    call.result = "".into();
    call.record.error = Some(error);
    rows::store(context, call);
}

pub fn cancel(context: &mut Context, call: &mut Call, cause: &str) {
    fail(context, call, Code::Cancelled.error(format!("the call was cancelled: {cause}")));
}

/// Ends a call that cannot go on. If it never reached a handler, and nobody counts on its outcome, its key is left free.
pub fn give_up(context: &mut Context, call: &mut Call, error: Error) {
    let record = &call.record;
    let holds_messages = record.journal.as_ref().is_some_and(|journal| journal.has_messages);
    let is_counted_on = match record.keeping {
        Keeping::WhileWanted => false,
        Keeping::WithoutCaller => holds_messages || !record.subscribers.is_empty(),
        Keeping::WithoutTimeLimit | Keeping::Always => true,
    };
    if record.attempts > 0 || is_counted_on {
        fail(context, call, error);
        return;
    }
    let round = record.round;
    let has_row = record.was_stored() || round > 0;
    rows::stop_waiting(context, call);
    call.record = CallRecord {
        round,
        expires_at: Some(context.now + context.policy.key_retention),
        error: Some(error),
        // A nested call that is tried afresh keeps its journal for the next try.
        journal: call.record.journal.take(),
        parent_journal: std::mem::take(&mut call.record.parent_journal),
        ..CallRecord::default()
    };
    call.result = "".into();
    if has_row {
        rows::store(context, call);
    } else {
        enter_stored_state(context, call);
    }
}

/// Does what the stored state asks for.
pub fn enter_stored_state(context: &mut Context, call: &mut Call) {
    if call.record.state != CallState::Running {
        delivery::release_slot(context, call);
    }
    match call.record.state {
        CallState::Running => {
            call.phase = Phase::Working;
            delivery::deliver(context, call);
        }
        CallState::Waiting | CallState::Suspended if call.record.wake_at.is_some() => {
            call.phase = Phase::Unloaded;
            journal_rows::close(context, call);
            context.timers.set(call, context.now + UNLOADED_RE_READ);
            if call.record.is_in_backlog {
                context.backlogs.set_has_rows(&call.record.backlog(&call.key.team), true);
            }
        }
        CallState::Waiting | CallState::Suspended => {
            if call.record.keeping < Keeping::WithoutTimeLimit {
                call.reservation = Some(context.waiting_limits.count(&call.key.team, &call.record.skill, call.bytes()));
            }
            if let Some(approval) = call.record.pending_approval.take() {
                return_to_gate(context, call, *approval);
                return;
            }
            call.phase = Phase::BackingOff;
            let due = call.record.back_off_due_at();
            if due <= context.now && !call.stored_turns.is_empty() {
                // Timers that are due together run in the order of their keys, and these calls must keep theirs.
                call.inputs.push_back(Input::Timer);
            } else {
                context.timers.set(call, due);
            }
        }
        CallState::Unspecified => {
            call.phase = Phase::Free;
            journal_rows::close(context, call);
            let refusal = call.record.error.take().unwrap_or_else(|| replies::no_call(&call.key));
            for waiter in call.waiters.take_all() {
                replies::refuse(context, &waiter, refusal.clone());
            }
        }
        CallState::Succeeded | CallState::Failed | CallState::TimedOut | CallState::Cancelled => {
            call.phase = Phase::Ended;
            for waiter in call.waiters.take_all() {
                replies::answer(context, call, &waiter);
            }
            if call.record.was_stopped() {
                stop_nested_calls(context, call);
            }
            journal_rows::close(context, call);
        }
    }
}

/// The stored announcement of the call's end would do this too, a moment later.
fn stop_nested_calls(context: &mut Context, call: &Call) {
    let Some(journal) = &call.journal else { return };
    for nested in journal.open_calls().filter_map(|entry| entry.call.as_ref()) {
        let nobody = Follower { call: call.key.clone(), entry: 0, id: context.new_follow_id() };
        let cancel = Cancel::of_stopped_parents_child(&call.key, &nested.key);
        context.out.effects.push(Effect::ForEntry(EntryEffect::Cancel(
            nobody,
            CallKey::new(&call.key.team, &nested.key),
            cancel,
        )));
    }
}

/// Has the requests of a running attempt's handler withdrawn, with the row that ends it without a result.
pub fn withdraw_requests_of_attempt(context: &Context, call: &mut Call) {
    if call.record.state == CallState::Running {
        call.withdrawals.push(Withdrawal::new(&call.key.team, attempt_owner(&call.record.attempt_id), context.now));
    }
}

pub fn return_to_gate(context: &mut Context, call: &mut Call, approval: PendingApproval) {
    call.phase = Phase::Gated(Gate {
        request_key: approval.request_key.clone(),
        approver: Name::stored(&approval.approver),
        req_id: Some(approval.req_id.clone()),
    });
    let member = call.record.member().to_owned();
    let is_for_stored_call = call.record.keeping != Keeping::WhileWanted;
    context.out.effects.push(Effect::FollowGate { call: call.key.clone(), member, approval, is_for_stored_call });
}

/// Has the requests for an ending call's approvals withdrawn, and those for its nested calls'. Their callers may have
/// hung up, so this does not depend on what is in memory.
fn withdraw_requests_of_call(context: &Context, call: &mut Call) {
    let mut withdrawal = Withdrawal::new(&call.key.team, call_owner(&call.key.text, call.record.round), context.now);
    // Once the key has expired, a new call under it may ask again.
    withdrawal.closed_until = withdrawal.closed_until.min(call.record.expires_at.unwrap_or(Micros::MAX).0);
    call.withdrawals.push(withdrawal);
}

fn mark_ended(context: &Context, call: &mut Call, state: CallState) {
    let retention = match call.record.delivery {
        Delivery::AtMostOnce => context.policy.at_most_once_retention,
        _ => context.policy.key_retention,
    };
    turns::leave_queues(context, call);
    tallies::note_ending(call);
    call.record.state = state;
    call.record.pending_approval = None;
    call.record.finished_at = Some(context.now);
    call.record.expires_at = Some(context.now + retention);
}
