//! Whether a call is retried after an attempt without a result, and when.
//!
//! | The attempt                 | `at_least_once` | `idempotent`    | `at_most_once`    |
//! |-----------------------------|-----------------|-----------------|-------------------|
//! | failed                      | retry           | retry           | fail              |
//! | failed for good             | fail            | fail            | fail              |
//! | asked to be tried later     | start again     | start again     | fail              |
//! | lost its agent              | retry           | retry           | `OUTCOME_UNKNOWN` |
//! | lost its agent to a stop    | start again     | start again     | `OUTCOME_UNKNOWN` |
//! | was silent for `timeout_ms` | keep waiting    | retry elsewhere | keep waiting      |
//! | was declined, or never sent | undo            | undo            | undo              |
//!
//! To retry, and to keep waiting, each spends one of the call's retries. To start again, and to undo, spend nothing.
//! A call that holds a turn keeps waiting after a silence whatever its skill, since two handlers would pass the limit.

use reach_json::clip;
use reach_proto::{
    Code, Error,
    ids::AttemptId,
    names::Name,
    time::Micros,
    v1::{Backoff, CallState, Delivery, call_event::Event},
};

use super::{delivery, ending, placing, replies, rows, tallies, turns};
use crate::rules::{
    CallRecord, Keeping,
    call::{AttemptStage, Call, Departure},
    context::Context,
};

const DEFAULT_MAX_RETRIES: i32 = 3;
const DEFAULT_BACK_OFF_MS: i64 = 500;
const MAX_BACK_OFF_MS: f64 = 60_000.0;
/// A stored call spends a longer back-off as a row, since no limit on waiting calls covers it.
const LONGEST_BACK_OFF_IN_MEMORY: Micros = Micros::from_millis(100);

const LONGEST_PUT_OFF_MS: i64 = 86_400_000;
/// How long a handler may do nothing but ask to be tried again later.
const PUT_OFF_LIMIT: Micros = Micros::from_millis(3_600_000);

/// A handler has failed in a way that is not permanent.
pub fn handler_failed(context: &mut Context, call: &mut Call, error: Error) {
    if call.record.delivery == Delivery::AtMostOnce {
        ending::fail(context, call, error);
    } else {
        retry(context, call, error);
    }
}

/// A handler has asked to be tried again after `ms`, as when its provider is overloaded.
pub fn put_off(context: &mut Context, call: &mut Call, ms: i64, mut error: Error) {
    let wait = Micros::from_millis(ms.clamp(0, LONGEST_PUT_OFF_MS));
    turns::hold_back_rate(context, call, context.now + wait);
    if call.record.delivery == Delivery::AtMostOnce {
        ending::fail(context, call, error);
        return;
    }
    if context.now - *call.record.put_off_since.get_or_insert(context.now) >= PUT_OFF_LIMIT {
        error.message = format!("{}; it has asked to be tried again later for an hour", error.message);
        ending::fail(context, call, error);
        return;
    }
    let reason = format!("it will be tried again in {} ms: {}", wait.as_millis(), clip(&error.message, 300));
    end_try(context, call, wait, &reason);
    call.record.restart_default_duration(context.now);
    if call.record.max_duration_ms.is_none() {
        call.record.pause_clock(context.now);
    }
    // As a row, it tells its parent that it only waits.
    call.record.keeping = call.record.keeping.max(Keeping::WithoutCaller);
    store_back_off(context, call, wait > LONGEST_BACK_OFF_IN_MEMORY);
}

pub fn agent_lost(context: &mut Context, call: &mut Call, departure: Departure) {
    let skill = &call.record.skill;
    let agent = &call.record.agent_id;
    if call.attempt.as_ref().is_some_and(|attempt| attempt.stage == AttemptStage::Claimed) {
        undo_attempt(context, call);
    } else if call.record.delivery == Delivery::AtMostOnce {
        let message =
            format!("`{agent}` was lost during `{skill}`, which runs at most once; find out whether the work was done");
        ending::fail(context, call, Code::OutcomeUnknown.error(message));
    } else if departure == Departure::Graceful {
        let reason = format!("`{agent}` stopped during `{skill}`, which will start again");
        // The time that the stopped attempt took says nothing against the call.
        call.record.restart_default_duration(context.now);
        start_again(context, call, Micros::ZERO, &reason);
    } else {
        retry(context, call, Code::AgentUnreachable.error(format!("`{agent}` was lost during `{skill}`")));
    }
}

pub fn check_timeouts(context: &mut Context, call: &mut Call) {
    let deadlines = delivery::deadlines(context, call);
    if deadlines.duration <= context.now {
        ending::fail(context, call, took_too_long(call));
    } else if deadlines.silence <= context.now {
        attempt_was_silent(context, call);
    } else {
        delivery::set_timer(context, call);
    }
}

/// Takes back an attempt in which no work was done.
pub fn undo_attempt(context: &mut Context, call: &mut Call) {
    ending::withdraw_requests_of_attempt(context, call);
    let record = &mut call.record;
    record.attempts -= 1;
    if record.attempts == 0 {
        record.deadline = None;
    }
    record.resume_clock(context.now);
    record.not_before = context.now;
    record.state = CallState::Waiting;
    rows::store(context, call);
}

pub fn after_back_off(context: &mut Context, call: &mut Call) {
    call.record.resume_clock(context.now);
    let needs_a_caller = call.record.attempts == 0 && call.record.keeping == Keeping::WhileWanted;
    if call.record.deadline.is_some_and(|deadline| deadline <= context.now) {
        ending::fail(context, call, took_too_long(call));
    } else if needs_a_caller && !call.waiters.has_callers() {
        ending::give_up(context, call, replies::no_call(&call.key));
    } else if call.record.not_before <= context.now {
        placing::place(context, call);
    } else {
        context.timers.set(call, call.record.not_before);
    }
}

fn attempt_was_silent(context: &mut Context, call: &mut Call) {
    let CallRecord { skill, agent_id, .. } = &call.record;
    let ms = call.record.timeout_ms();
    let message = format!("`{skill}` on `{agent_id}` was silent for {ms} ms; report progress, or raise `timeout_ms`");
    let error = Code::TimedOut.error(message).with("timeout_ms", ms);
    if call.record.delivery == Delivery::Idempotent && call.record.turn.is_none() {
        call.avoided = Some(Name::stored(agent_id));
        retry(context, call, error);
        return;
    }
    // The handler may still be working, so the retry waits for the same attempt and starts no other.
    match (spend_retry(&mut call.record, context.now), &mut call.attempt) {
        (Some(back_off), Some(attempt)) => {
            attempt.silent_since = context.now + back_off;
            delivery::set_timer(context, call);
        }
        _ => ending::fail(context, call, error),
    }
}

/// Backs off for another attempt or, with no retry left, ends with `error`.
fn retry(context: &mut Context, call: &mut Call, error: Error) {
    let Some(back_off) = spend_retry(&mut call.record, context.now) else {
        ending::fail(context, call, error);
        return;
    };
    let reason = format!("attempt {} will be retried: {}", call.record.attempts, clip(&error.message, 300));
    start_again(context, call, back_off, &reason);
}

fn start_again(context: &mut Context, call: &mut Call, back_off: Micros, reason: &str) {
    end_try(context, call, back_off, reason);
    call.record.put_off_since = None;
    let may_be_unloaded = call.record.keeping >= Keeping::WithoutTimeLimit;
    store_back_off(context, call, may_be_unloaded && back_off > LONGEST_BACK_OFF_IN_MEMORY);
}

/// Ends the present try. The next one begins after `back_off`.
fn end_try(context: &mut Context, call: &mut Call, back_off: Micros, reason: &str) {
    replies::announce(context, call, || Event::Waiting(reason.to_owned()));
    ending::withdraw_requests_of_attempt(context, call);
    call.record.try_id = AttemptId::default();
    call.record.resume_clock(context.now);
    call.record.not_before = context.now + back_off;
    call.record.state = CallState::Waiting;
    // The calls of a lost agent all come here together, so they share one reset in their parent's stream.
    tallies::note_rerun(call);
}

fn store_back_off(context: &mut Context, call: &mut Call, is_spent_as_row: bool) {
    if is_spent_as_row {
        rows::unload(context, call, call.record.back_off_due_at());
    } else {
        rows::store(context, call);
    }
}

/// Spends a retry, if there is one, and gives the wait before it.
fn spend_retry(record: &mut CallRecord, now: Micros) -> Option<Micros> {
    let policy = record.retry_policy.unwrap_or_default();
    if record.retries >= policy.max_retries.unwrap_or(DEFAULT_MAX_RETRIES) {
        return None;
    }
    let base_ms = policy.backoff_base_ms.unwrap_or(DEFAULT_BACK_OFF_MS) as f64;
    let growth = match policy.backoff() {
        Backoff::Fixed => 1.0,
        _ => policy.backoff_multiplier.unwrap_or(2.0).powi(record.retries).min(MAX_BACK_OFF_MS),
    };
    record.retries += 1;
    let wait_ms = (base_ms * growth).min(base_ms.max(MAX_BACK_OFF_MS));
    Some(Micros::from_millis((wait_ms * jitter(now)) as i64))
}

/// A factor from 0.8 to 1.2. The rules have no source of randomness, so it is a hash of the time.
fn jitter(now: Micros) -> f64 {
    let ten_bits = (now.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54;
    0.8 + 0.4 * ten_bits as f64 / 1024.0
}

fn took_too_long(call: &Call) -> Error {
    let skill = &call.record.skill;
    let ms = call.record.max_duration_ms();
    Code::TimedOut
        .error(format!("`{skill}` did not finish within its `max_duration_ms` of {ms}"))
        .with("max_duration_ms", ms)
}

#[cfg(test)]
mod tests {
    use reach_proto::v1::RetryPolicy;

    use super::*;

    #[test]
    fn back_offs_follow_the_policy_within_a_fifth_and_then_run_out() {
        let fixed = RetryPolicy { backoff: Backoff::Fixed.into(), max_retries: Some(2), ..Default::default() };
        let cases = [
            (RetryPolicy::default(), vec![500, 1000, 2000]),
            (fixed, vec![500, 500]),
            (RetryPolicy { backoff_multiplier: Some(100.0), ..Default::default() }, vec![500, 50_000, 60_000]),
            (RetryPolicy { backoff_base_ms: Some(90_000), ..Default::default() }, vec![90_000; 3]),
            (RetryPolicy { max_retries: Some(0), ..Default::default() }, vec![]),
        ];
        for (policy, waits_ms) in cases {
            let mut record = CallRecord { retry_policy: Some(policy), ..Default::default() };
            for expected in waits_ms {
                let waited = spend_retry(&mut record, Micros(expected)).unwrap().as_millis();
                assert!((waited - expected).abs() <= expected / 5, "{waited} for {expected} in {policy:?}");
            }
            assert_eq!(spend_retry(&mut record, Micros::ZERO), None, "{policy:?}");
        }
    }
}
