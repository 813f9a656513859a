//! How an entry of any kind begins and ends. Every function here needs the call's journal in memory.
//!
//! | State                         | Event                                             | Next state            |
//! |-------------------------------|---------------------------------------------------|-----------------------|
//! | none                          | a handler asks for it                             | `Open`                |
//! | `Open`                        | its outcome, its deadline, or a message for it    | `Succeeded`, `Failed` |
//! | a receive, or an unbegun call | the handler abandons it                           | `Cancelled`           |
//! | any ended one                 | a handler asks for it, and it [is replayed]       | the same              |
//! | any ended one                 | a handler asks for it, and it is not              | `Open`                |
//!
//! [is replayed]: EntryRecord::is_replayed

use std::sync::Arc;

use reach_proto::{Error, v1::CallState};

use super::entry_answers;
use crate::rules::{
    EntryEffect, EntryKind, EntryNumber, EntryOutcome, EntryRecord, EntryState, Follower,
    call::Call,
    context::Context,
    journal::Following,
    open_requests::{Activity, AnswerKind, Requester},
};

/// What the journal has for an entry that a handler asks for.
#[derive(Clone, Copy)]
pub enum Found {
    Nothing,
    Open(EntryNumber),
    Replayed(EntryNumber),
    /// It has ended, and is to be done afresh.
    ToRedo(EntryNumber),
}

pub fn find(call: &Call, name: &str) -> Found {
    let journal = call.journal();
    let Some(number) = journal.find(name) else { return Found::Nothing };
    let entry = journal.get(number);
    if entry.state == EntryState::Open {
        Found::Open(number)
    } else if entry.is_replayed(&call.record.try_id, call.record.journal_generation()) {
        Found::Replayed(number)
    } else {
        Found::ToRedo(number)
    }
}

/// Gives an entry the id under which the present agent knows it, since that may be of another SDK than the last.
pub fn take_id(call: &mut Call, entry_key: &str, id: &str) {
    let journal = call.journal_mut();
    if let Some(number) = journal.find(entry_key).filter(|number| journal.get(*number).id != id) {
        journal.change(number, |entry| id.clone_into(&mut entry.id));
    }
}

/// Opens an entry for the present attempt, in place of the one that was `found`.
pub fn begin(context: &Context, call: &mut Call, found: Found, entry: EntryRecord) -> Result<EntryNumber, Error> {
    let entry = EntryRecord {
        attempt: call.record.attempts,
        attempt_id: call.record.attempt_id.clone(),
        try_id: call.record.try_id.clone(),
        generation: call.record.journal_generation(),
        started_at: context.now,
        ..entry
    };
    if matches!(found, Found::Nothing) {
        call.journal().check_room_for_entry()?;
    }
    note_in_row(call, &entry);
    match found {
        Found::Nothing => Ok(call.journal_mut().add(entry)),
        Found::Open(number) | Found::Replayed(number) | Found::ToRedo(number) => {
            call.journal_mut().change(number, |old| *old = entry);
            Ok(number)
        }
    }
}

/// Keeps the row's summary of the journal true for a new entry or message.
pub fn note_in_row(call: &mut Call, entry: &EntryRecord) {
    let skill = (!call.record.has_entries()).then(|| call.record.skill.clone());
    let summary = call.record.journal_summary();
    let is_message = entry.kind == EntryKind::Message;
    let may_ask = entry.kind == EntryKind::Ask || entry.call.as_ref().is_some_and(|call| call.is_guarded);
    for (flag, is_true_now) in [
        (&mut summary.is_durable, entry.kind.makes_handler_durable()),
        (&mut summary.may_have_requests, may_ask),
        (&mut summary.has_messages, is_message),
    ] {
        call.is_row_changed |= is_true_now && !*flag;
        *flag |= is_true_now;
    }
    if !is_message && let Some(skill) = skill {
        summary.skill = skill;
        call.is_row_changed = true;
    }
}

/// Notes that the present attempt has asked for an entry that an earlier one began.
pub fn repeat(call: &mut Call, number: EntryNumber) {
    let attempt_id = call.record.attempt_id.clone();
    let try_id = call.record.try_id.clone();
    if call.journal().get(number).attempt_id != attempt_id {
        call.journal_mut().change(number, |entry| {
            entry.attempt_id = attempt_id;
            entry.try_id = try_id;
        });
    }
}

/// Has a requester told of an open entry's end.
pub fn wait_for(call: &mut Call, number: EntryNumber, requester: Requester, activity: Activity) {
    if let Requester::Agent(request_id) = requester
        && activity != Activity::Works
    {
        entry_answers::answer_later(call, Requester::Agent(request_id), AnswerKind::Wait(number, true));
    }
    if let Some(requests) = call.requests_mut() {
        requests.add(number, requester, activity);
    }
}

/// Begins to follow an entry's nested call or request, in place of any earlier following.
pub fn follow(context: &mut Context, call: &mut Call, number: EntryNumber) -> Follower {
    let id = context.new_follow_id();
    let journal = call.journal_mut();
    if let Some(earlier) = journal.followed.insert(number, Following { id, only_waits: false }) {
        journal.after_commit.push(EntryEffect::Leave(earlier.id));
    }
    Follower { call: call.key.clone(), entry: number, id }
}

/// Notes whether a followed entry only waits, and tells the handler.
pub fn set_only_waits(call: &mut Call, number: EntryNumber, only_waits: bool) {
    call.journal_mut().followed.entry(number).and_modify(|following| following.only_waits = only_waits);
    let Some(requests) = call.requests_mut() else { return };
    requests.set_activity(number, if only_waits { Activity::WaitsForOthers } else { Activity::Works });
    let request_id = requests.of(number).iter().find_map(|requester| match requester {
        Requester::Agent(request_id) => Some(*request_id),
        Requester::Client(_) => None,
    });
    if let Some(request_id) = request_id {
        entry_answers::answer_later(call, Requester::Agent(request_id), AnswerKind::Wait(number, only_waits));
    }
}

/// Ends an entry with an outcome of its own, after the deadlines that have passed.
pub fn end_with(context: &Context, call: &mut Call, number: EntryNumber, outcome: EntryOutcome) -> Arc<EntryOutcome> {
    end_overdue(context, call);
    let state = if outcome.error.is_some() { EntryState::Failed } else { EntryState::Succeeded };
    let outcome = Arc::new(outcome);
    call.journal_mut().set_outcome(number, outcome.clone());
    end(context, call, number, state, Some(outcome.clone()));
    outcome
}

/// Ends the sleeps and receives whose time is over, in the order of their deadlines.
pub fn end_overdue(context: &Context, call: &mut Call) {
    while let Some((_, number)) = call.journal().next_deadline().filter(|(due_at, _)| *due_at <= context.now) {
        end(context, call, number, EntryState::Succeeded, None);
    }
}

/// Ends an entry, answers those who wait for it, and resumes its call if that is suspended.
pub fn end(
    context: &Context,
    call: &mut Call,
    number: EntryNumber,
    state: EntryState,
    outcome: Option<Arc<EntryOutcome>>,
) {
    if state == EntryState::Succeeded && call.journal().get(number).kind.makes_handler_durable() {
        call.is_row_changed |= call.record.retries > 0;
        call.record.restore_limits(context.now);
    }
    end_without_progress(context, call, number, state, outcome);
}

/// Like [`end`], but restores no retries, since the handler has been this far before.
pub fn end_without_progress(
    context: &Context,
    call: &mut Call,
    number: EntryNumber,
    state: EntryState,
    outcome: Option<Arc<EntryOutcome>>,
) {
    let journal = call.journal_mut();
    journal.end(number, state, context.now);
    if let Some(following) = journal.followed.remove(&number) {
        journal.after_commit.push(EntryEffect::Leave(following.id));
    }
    if call.record.state == CallState::Suspended {
        call.record.end_suspension(context.now);
        call.is_row_changed = true;
    }
    for requester in call.requests_mut().map(|requests| requests.take(number)).unwrap_or_default() {
        entry_answers::answer_later(call, requester, AnswerKind::Ended(number, outcome.clone()));
    }
}
