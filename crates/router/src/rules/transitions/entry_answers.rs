//! What a handler is told of its entries. It hears of no change before that is stored.

use std::{collections::HashMap, sync::Arc};

use reach_proto::{
    Error,
    v1::{self, CallResponse, CallState, call_event::Event, entry_answer},
};

use super::{journal_rows, replies};
use crate::rules::{
    EntryKind, EntryNumber, EntryOutcome, EntryRecord, JournalAccess, ToAgent,
    call::Call,
    context::Context,
    open_requests::{Answer, AnswerKind, Requester},
};

/// Answers once the journal's changes are stored.
pub fn answer_later(call: &mut Call, requester: Requester, kind: AnswerKind) {
    if let Some(requests) = call.requests_mut() {
        requests.answers.push(Answer { requester, kind });
    }
}

/// Answers at once that nothing was recorded.
pub fn refuse(context: &mut Context, call: &Call, requester: &Requester, error: Error) {
    match requester {
        Requester::Agent(request_id) => tell_agent(context, call, *request_id, entry_answer::Answer::Refusal(error)),
        Requester::Client(waiter) => replies::refuse(context, waiter, error),
    }
}

/// Sends the answers whose changes are stored, in the order of their entries' endings. If some of their outcomes are not
/// in memory, it has those read first, and is then called again with them.
pub fn send_stored(context: &mut Context, call: &mut Call, read: Option<HashMap<EntryNumber, EntryOutcome>>) {
    let (Some(attempt), Some(journal)) = (&mut call.attempt, &call.journal) else { return };
    let Some(requests) = attempt.requests.as_mut().filter(|requests| !requests.answers.is_empty()) else { return };
    let place_to_read = |answer: &Answer| match answer.kind {
        AnswerKind::Ended(number, None) => journal.get(number).outcome_place(number),
        _ => None,
    };
    let unread: Vec<_> = requests.answers.iter().filter_map(place_to_read).collect();
    if read.is_none() && !unread.is_empty() {
        journal_rows::access(context, call, JournalAccess::ReadOutcomes(unread));
        return;
    }
    let mut answers = std::mem::take(&mut requests.answers);
    answers.sort_by_key(|answer| match answer.kind {
        AnswerKind::Ended(number, _) => journal.get(number).order,
        AnswerKind::Done | AnswerKind::Budget | AnswerKind::Wait(..) => 0,
    });
    // The handler could not work while it waited for the database.
    attempt.silent_since = attempt.silent_since.max(context.now);
    let read = read.unwrap_or_default();
    for answer in answers {
        send(context, call, answer.requester, answer.kind, &read);
    }
}

pub fn send(
    context: &mut Context,
    call: &Call,
    requester: Requester,
    kind: AnswerKind,
    read: &HashMap<EntryNumber, EntryOutcome>,
) {
    let Some(journal) = &call.journal else { return };
    let message = match kind {
        AnswerKind::Done => entry_answer::Answer::Done(true),
        AnswerKind::Budget => match &call.output.over_budget {
            Some(refusal) => entry_answer::Answer::Refusal(refusal.clone()),
            None => entry_answer::Answer::Done(true),
        },
        AnswerKind::Wait(number, only_waits) => {
            let entry = journal.get(number);
            let sleeps_until = entry.due_at.filter(|_| entry.kind == EntryKind::Sleep);
            let remaining_ms = sleeps_until.map_or(0, |due_at| (due_at - context.now).as_millis().max(0));
            entry_answer::Answer::Wait(v1::EntryWait { only_waits, remaining_ms })
        }
        AnswerKind::Ended(number, outcome) => {
            let entry = journal.get(number);
            let stored = || read.get(&entry.outcome_place(number)?).cloned();
            let outcome = outcome.map(Arc::unwrap_or_clone).or_else(stored).unwrap_or_default();
            entry_answer::Answer::Ended(shown_to_handler(entry, outcome))
        }
    };
    match (requester, message) {
        (Requester::Agent(request_id), message) => tell_agent(context, call, request_id, message),
        (Requester::Client(waiter), entry_answer::Answer::Ended(entry)) => {
            replies::reply(context, &waiter, replayed_call(call, entry));
        }
        (Requester::Client(_), _) => {}
    }
}

fn shown_to_handler(entry: &EntryRecord, outcome: EntryOutcome) -> v1::JournalEntry {
    if entry.kind == EntryKind::Step && outcome.error.is_none() {
        // The handler has the result, and every step of a loop waits for this answer.
        return v1::JournalEntry { state: v1::EntryState::Succeeded.into(), order: entry.order, ..Default::default() };
    }
    entry.shown(outcome)
}

fn replayed_call(parent: &Call, entry: v1::JournalEntry) -> Event {
    if let Some(error) = entry.error {
        return Event::Error(error.with("deduplicated", true));
    }
    let nested = entry.call.unwrap_or_default();
    Event::Response(CallResponse {
        result: entry.result,
        skill: entry.name,
        agent_id: nested.agent_id,
        attempts: nested.attempts,
        deduplicated: true,
        trace_id: parent.record.trace_id.clone(),
        state: CallState::Succeeded.into(),
        idempotency_key: nested.idempotency_key,
        ..CallResponse::default()
    })
}

fn tell_agent(context: &mut Context, call: &Call, request_id: i64, answer: entry_answer::Answer) {
    let Some(attempt) = call.attempt.as_ref().filter(|_| request_id != 0) else { return };
    let answer = v1::EntryAnswer { attempt_id: attempt.id.to_string(), request_id, answer: Some(answer) };
    context.agents.send(&attempt.agent, ToAgent::Answer(Box::new(answer)), &mut context.out);
}
