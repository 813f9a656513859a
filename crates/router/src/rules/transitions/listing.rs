//! The calls in memory, as the list of calls shows them.

use std::cmp::Reverse;

use reach_proto::v1::{CallResponse, CallState};

use super::replies;
use crate::rules::{
    CallFilter, CallRecord,
    call::{Call, Phase},
    context::Context,
};

/// One more than a page holds, so that the caller knows whether another follows.
pub fn newest<'a>(context: &Context, calls: impl Iterator<Item = &'a Call>, filter: &CallFilter) -> Vec<CallResponse> {
    let matches =
        |call: &&Call| shown_state(call).is_some_and(|state| filter.matches(&call.key, shown_record(call), state));
    let mut calls: Vec<_> = calls.filter(matches).collect();
    calls.sort_unstable_by_key(|call| Reverse((call.record.created_at, &call.key)));
    calls.into_iter().take(filter.page_size + 1).map(|call| shown(context, call)).collect()
}

/// Nobody hears of a claim that a queue may yet refuse.
fn shown_record(call: &Call) -> &CallRecord {
    call.record_if_refused.as_deref().unwrap_or(&call.record)
}

/// Nobody hears of an ending before it is stored.
fn shown_state(call: &Call) -> Option<CallState> {
    match (&call.phase, shown_record(call).state) {
        (Phase::Writing, state) if state.has_ended() => call.attempt.is_some().then_some(CallState::Running),
        (Phase::Writing, state) => (state != CallState::Unspecified).then_some(state),
        (phase, state) => phase.is_open_here().then_some(state),
    }
}

fn shown(context: &Context, call: &Call) -> CallResponse {
    CallResponse {
        state: shown_state(call).unwrap_or_default().into(),
        error: None,
        finished_at: None,
        reason: replies::waiting_reason(context, call).unwrap_or_default(),
        ..shown_record(call).listed(&call.key)
    }
}
