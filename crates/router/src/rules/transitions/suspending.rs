//! A handler that only waits: its slot is free, its time does not run, and once it is unloaded its call is only a row.

use reach_proto::{
    Code,
    time::{Micros, rfc3339},
    v1::{CallState, Delivery, call_event::Event},
};

use super::{delivery, ending, entries, receiving, replies, rows};
use crate::rules::{EntryKind, EntryRecord, EntryState, Keeping, Lending, call::Call, context::Context};

/// Brings a working call's slot, deadline and timer in line with what its handler waits for.
pub fn review_waiting(context: &mut Context, call: &mut Call) {
    let Some(attempt) = &call.attempt else { return };
    let only_waits = attempt.only_waits();
    if attempt.lending != Lending::None {
        context.agents.set_idle(&attempt.agent, &attempt.id, only_waits);
    }
    let has_sleep_or_receive = attempt.requests.as_ref().is_some_and(|requests| requests.has_sleep_or_receive());
    let open_calls = || call.journal.iter().flat_map(|journal| journal.open_calls());
    let awaits_a_graph = || open_calls().any(|entry| is_call_of_graph(context, call, entry));
    if !only_waits || call.record.counts_time_of(has_sleep_or_receive, awaits_a_graph) {
        call.record.resume_clock(context.now);
    } else if call.record.paused_since.is_none() {
        call.record.pause_clock(context.now);
        // A router that adopts the call must know. After sleeps and receives alone, it starts the deadline again anyway.
        call.is_row_changed |= !has_sleep_or_receive;
    }
    delivery::advance_timer(context, call);
}

/// The agent has unloaded the handler, which waited for these entries.
pub fn suspend(context: &mut Context, call: &mut Call, entry_ids: &[String]) {
    if call.record.delivery == Delivery::AtMostOnce {
        let message = format!("the handler of `{}` was unloaded, although it runs at most once", call.record.skill);
        ending::fail(context, call, Code::OutcomeUnknown.error(message));
        return;
    }
    if !entry_ids.is_empty() {
        receiving::keep_only_awaited(context, call, entry_ids);
    }
    entries::end_overdue(context, call);
    call.record.keeping = Keeping::Always;
    let journal = call.journal();
    let open_entry = |id: &String| journal.find(id).map(|number| journal.get(number)).filter(|entry| is_a_wait(entry));
    let awaited: Option<Vec<_>> = entry_ids.iter().map(open_entry).collect();
    let has_message_to_take = journal.open_receives().next().is_some() && journal.oldest_unreceived().is_some();
    let Some(awaited) = awaited.filter(|awaited| !awaited.is_empty() && !has_message_to_take) else {
        // The handler waited for nothing, or one of its waits is over already. So it resumes at once.
        call.record.end_suspension(context.now);
        rows::store(context, call);
        return;
    };
    let mut wake_at = awaited.iter().filter_map(|entry| entry.due_at).min().unwrap_or(Micros::MAX);
    let has_sleep_or_receive = awaited.iter().any(|entry| matches!(entry.kind, EntryKind::Sleep | EntryKind::Receive));
    let awaits_a_graph = || awaited.iter().any(|entry| is_call_of_graph(context, call, entry));
    let counts_time = call.record.counts_time_of(has_sleep_or_receive, awaits_a_graph);
    let reason = reason(&awaited);

    let record = &mut call.record;
    if counts_time {
        record.resume_clock(context.now);
        wake_at = wake_at.min(record.deadline.unwrap_or(Micros::MAX));
    } else {
        record.pause_clock(context.now);
    }
    record.state = CallState::Suspended;
    record.suspension_reason.clone_from(&reason);
    replies::announce(context, call, || Event::Waiting(reason.clone()));
    rows::unload(context, call, wake_at);
}

fn is_call_of_graph(context: &Context, parent: &Call, entry: &EntryRecord) -> bool {
    entry.kind == EntryKind::Call && context.directory.catalogue(&parent.key.team).graph(&entry.name).is_some()
}

fn is_a_wait(entry: &EntryRecord) -> bool {
    entry.state == EntryState::Open && !matches!(entry.kind, EntryKind::Step | EntryKind::Message)
}

fn reason(awaited: &[&EntryRecord]) -> String {
    let first = awaited[0];
    let what = match first.kind {
        EntryKind::Sleep => format!("sleeps until {}", rfc3339(first.due_at.unwrap_or_default())),
        EntryKind::Ask => format!("waits for the request {}", first.req_id),
        EntryKind::Call => format!("waits for its call of `{}`", first.name),
        _ => "waits for a message".to_owned(),
    };
    match awaited.len() - 1 {
        0 => format!("its handler {what}"),
        others => format!("its handler {what}, or for {others} more"),
    }
}
