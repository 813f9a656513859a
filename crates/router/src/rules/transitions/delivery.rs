//! Sending a claimed attempt to its agent, and the timer that then watches it.

use reach_proto::{
    Json,
    time::Micros,
    v1::{self, Delivery},
};

use super::replies;
use crate::rules::{
    Lending,
    call::{Attempt, AttemptStage, Call},
    context::Context,
};

/// When a working call runs out of time.
pub struct Deadlines {
    /// Its attempt has been silent for `timeout_ms`.
    pub silence: Micros,
    /// It has worked for `max_duration_ms`.
    pub duration: Micros,
}

/// Sends the attempt, but only on the stream for which its row was written. On a later stream that would not be safe:
/// the agent may have finished it in between, for another router.
pub fn deliver(context: &mut Context, call: &mut Call) {
    let Some(attempt) = &mut call.attempt else { return };
    let record = &call.record;
    if context.agents.awaits(&attempt.agent, &attempt.id, record.connection) {
        let skill = context.directory.skill_of(&attempt.agent, &record.skill);
        let with_defaults = skill.and_then(|skill| call.payload.for_skill(skill).ok().map(Json::new));
        let delivery = v1::Attempt {
            attempt_id: attempt.id.to_string(),
            skill: record.skill.clone(),
            payload: with_defaults.or_else(|| Some(Json::new(call.payload.text()))),
            idempotency_key: call.key.text.to_string(),
            attempt: record.attempts,
            trace_id: record.trace_id.clone(),
            span_id: record.span_id.clone(),
            from: record.from.clone(),
            intent: record.intent.clone(),
            context: record.attempt_context(&call.key).to_text(),
            has_journal: record.has_entries(),
            lineage: format!("{}/{}", call.key.team, record.lineage_or_key(&call.key)),
            has_budget: record.has_budget(),
            submitted_by: record.submitted_by.clone(),
            at_most_once: record.delivery == Delivery::AtMostOnce,
        };
        if attempt.stage == AttemptStage::Claimed {
            attempt.stage = AttemptStage::Sent;
        }
        attempt.silent_since = context.now;
        context.agents.deliver(&attempt.agent, &attempt.id, delivery, &mut context.out);
    }
    set_timer(context, call);
}

/// Gives up the call's slot, now that its row has moved on.
pub fn release_slot(context: &mut Context, call: &mut Call) {
    if let Some(attempt) = call.attempt.take() {
        context.agents.release(&attempt.agent, &attempt.id, &mut context.out);
        send_clients_back(context, attempt);
    }
}

/// Has the clients that wait for an attempt's nested calls ask again, and so learn what has become of that attempt.
pub fn send_clients_back(context: &mut Context, attempt: Attempt) {
    for waiter in attempt.requests.into_iter().flat_map(|requests| requests.into_clients()) {
        replies::ask_again(context, &waiter);
    }
}

pub fn set_timer(context: &mut Context, call: &mut Call) {
    context.timers.set(call, next_look(context, call));
}

/// Sets the timer only if that makes it earlier. One that is too early costs less than moving it for every step.
pub fn advance_timer(context: &mut Context, call: &mut Call) {
    let at = next_look(context, call);
    if call.timer.is_none_or(|timer| at < timer) {
        context.timers.set(call, at);
    }
}

fn next_look(context: &Context, call: &Call) -> Micros {
    let deadlines = deadlines(context, call);
    let entry = call.journal.as_ref().and_then(|journal| journal.next_deadline()).map(|(due_at, _)| due_at);
    let requests = call.attempt.as_ref().and_then(|attempt| attempt.requests.as_ref());
    let held_call = requests.and_then(|requests| requests.held.iter().map(|held| held.until).min());
    [entry, held_call].into_iter().flatten().fold(deadlines.silence.min(deadlines.duration), Micros::min)
}

pub fn deadlines(context: &Context, call: &Call) -> Deadlines {
    let Some(attempt) = &call.attempt else { return Deadlines { silence: Micros::MAX, duration: Micros::MAX } };
    // An agent that cannot be heard is not silent: it either comes back or is lost. Nor is a handler that waits.
    let is_heard =
        context.agents.get(&attempt.agent).and_then(|agent| agent.connection()) == Some(call.record.connection);
    let could_report = is_heard && attempt.lending != Lending::WhileWaiting;
    let deadline = call.record.deadline.filter(|_| call.record.paused_since.is_none());
    let silent_since = match context.outages.reachable_since() {
        Some(reachable_since) if could_report => reachable_since.max(attempt.silent_since),
        _ => context.now,
    };
    Deadlines {
        silence: silent_since + Micros::from_millis(call.record.timeout_ms()),
        duration: deadline.unwrap_or(Micros::MAX).max(attempt.grace_until),
    }
}
