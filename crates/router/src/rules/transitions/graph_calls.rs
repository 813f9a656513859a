//! A call of a saved graph. It takes no slot: it is suspended at once, and a scheduler runs the graph.
//!
//! Each write that starts or stops such a call also leaves a row for the schedulers to take. The run's news comes back
//! as it would from anybody who tells a call something. The run is named for the call's journal, so the call that takes
//! that journal over in a retry of its parent gets the same run.

use reach_proto::{
    internal::ChildRunNews,
    names::Name,
    time::Micros,
    v1::{CallState, call_event::Event},
};

use super::{ending, replies, rows, tallies};
use crate::rules::{Keeping, Waiter, call::Call, context::Context};

pub fn start(context: &mut Context, call: &mut Call, graph: &Name) {
    if call.record.has_budget() && !call.record.was_stored() {
        // This write checks the budgets. The call is placed again if none is spent.
        rows::store(context, call);
        return;
    }
    let record = &mut call.record;
    record.agent_id = graph.to_string();
    record.attempts += 1;
    record.state = CallState::Suspended;
    record.suspension_reason.clear();
    record.keeping = Keeping::Always;
    // A graph has timeouts of its own, so only a limit that the caller has set applies.
    record.deadline = record.max_duration_ms.map(|ms| context.now + Micros::from_millis(ms));
    record.journal_summary();
    tallies::note_claim(call);
    replies::announce(context, call, || replies::started_event(call));
    rows::unload(context, call, call.record.deadline.unwrap_or(Micros::MAX));
}

/// The teller is answered once the news is stored.
pub fn take_news(context: &mut Context, call: &mut Call, news: &ChildRunNews, teller: Waiter) {
    if call.record.submission_id != news.serial {
        replies::answer_duplicate(context, &teller);
        return;
    }
    call.waiters.add(teller);
    if let Some(error) = &news.error {
        // Somebody may have cancelled a node's call. The audit log must not say that they cancelled this one too.
        ending::fail(context, call, error.clone().without("cancelled_by"));
    } else if let Some(result) = &news.result {
        ending::succeed(context, call, result.text.clone());
    } else if call.record.needs_a_run() {
        let reason = format!("it waits for its run {}", news.run_id);
        replies::announce(context, call, || Event::Waiting(reason.clone()));
        call.record.suspension_reason = reason;
        call.is_row_changed = true;
    }
}
