//! What a parent does with news of its nested calls.

use std::collections::HashMap;

use reach_proto::{
    Code, Error,
    internal::NestedEnding,
    v1::{CallResponse, call_event::Event},
};

use super::{entries, entry_answers, replies};
use crate::rules::{
    EntryNumber, EntryOutcome, EntryState, Interest,
    call::Call,
    context::Context,
    derived_keys::is_derived,
    open_requests::{AnswerKind, Requester},
};

pub fn take_event(context: &mut Context, parent: &mut Call, number: EntryNumber, event: Event) {
    match event {
        Event::OnlyWaits(only_waits) => entries::set_only_waits(parent, number, only_waits),
        Event::Response(response) => call_ended(context, parent, number, response),
        Event::Error(refusal) => call_refused(context, parent, number, refusal),
        Event::Keepalive(_) | Event::Chunk(_) | Event::Reset(_) => {}
        Event::Started(_) | Event::Progress(_) | Event::Waiting(_) => {
            let Some(requests) = parent.requests_mut() else { return };
            let clients = requests.of(number).iter().filter_map(Requester::client);
            for waiter in clients.filter(|waiter| waiter.interest == Interest::Events) {
                replies::reply(context, waiter, event.clone());
            }
        }
    }
}

/// Takes the answer to the cancel of an abandoned call.
pub fn take_drop(context: &mut Context, parent: &mut Call, number: EntryNumber, answer: Result<CallResponse, Error>) {
    parent.journal_mut().followed.remove(&number);
    match answer {
        Ok(response) if response.state().has_ended() => call_ended(context, parent, number, response),
        Err(error) if error.kind() == Code::NotFound => {
            entries::end(context, parent, number, EntryState::Cancelled, None)
        }
        Ok(_) | Err(_) => {}
    }
}

/// Takes the ending of a call that has promised to tell its parent, which may be suspended.
pub fn take_ending(context: &mut Context, parent: &mut Call, ending: &NestedEnding) {
    let (Some(number), Some(response)) = (parent.journal().find(&ending.entry_key), &ending.response) else { return };
    let entry = parent.journal().get(number);
    // A later try makes a failed call afresh, and must not take the old failure for the new one.
    let is_outdated = response.error.is_some() && *entry.try_id != ending.try_id;
    if entry.state == EntryState::Open && !is_outdated {
        call_ended(context, parent, number, response.clone());
    }
}

fn call_ended(context: &mut Context, parent: &mut Call, number: EntryNumber, response: CallResponse) {
    let agents = answer_clients(context, parent, number, || Event::Response(response.clone()));
    let is_unknown = response.error.as_ref().is_some_and(|error| error.kind() == Code::OutcomeUnknown);
    parent.journal_mut().change(number, |entry| {
        if !response.skill.is_empty() {
            entry.name.clone_from(&response.skill);
        }
        let call = entry.call.get_or_insert_default();
        call.agent_id.clone_from(&response.agent_id);
        call.attempts = call.attempts.max(response.attempts);
        call.is_always_replayed = is_unknown || !is_derived(&call.key);
    });
    let outcome = match response.into_result() {
        Ok(response) => EntryOutcome::of_result(response.result),
        Err(error) if error.kind() == Code::BudgetExceeded => {
            // It is not recorded, so the call is made again once the budget has been raised.
            for agent in &agents {
                entry_answers::refuse(context, parent, agent, error.clone());
            }
            parent.output.last_budget_refusal = Some(error);
            entries::end(context, parent, number, EntryState::Cancelled, None);
            return;
        }
        Err(error) => EntryOutcome::of_error(error),
    };
    record(context, parent, number, outcome, agents);
}

/// The call has no stored outcome.
fn call_refused(context: &mut Context, parent: &mut Call, number: EntryNumber, refusal: Error) {
    let agents = answer_clients(context, parent, number, || Event::Error(refusal.clone()));
    let will_be_sent_again = matches!(refusal.kind(), Code::Overloaded | Code::Unavailable);
    if !will_be_sent_again && !agents.is_empty() {
        record(context, parent, number, EntryOutcome::of_error(refusal), agents);
        return;
    }
    for agent in &agents {
        entry_answers::refuse(context, parent, agent, refusal.clone());
    }
    if refusal.kind() == Code::Unavailable {
        // The database was away, so the call may yet turn out to be stored.
        parent.journal_mut().followed.remove(&number);
    } else {
        entries::end(context, parent, number, EntryState::Cancelled, None);
    }
}

/// Gives the requesters that are left, which are on the agent's stream.
fn answer_clients(
    context: &mut Context,
    parent: &mut Call,
    number: EntryNumber,
    event: impl Fn() -> Event,
) -> Vec<Requester> {
    let mut requesters = parent.requests_mut().map(|requests| requests.take(number)).unwrap_or_default();
    for waiter in requesters.iter().filter_map(Requester::client) {
        replies::reply(context, waiter, event());
    }
    requesters.retain(|requester| requester.client().is_none());
    requesters
}

fn record(
    context: &mut Context,
    parent: &mut Call,
    number: EntryNumber,
    outcome: EntryOutcome,
    agents: Vec<Requester>,
) {
    let outcome = match parent.journal().check_room_for_bytes(outcome.bytes()) {
        Ok(()) => outcome,
        Err(full) => EntryOutcome::of_error(full),
    };
    let outcome = entries::end_with(context, parent, number, outcome);
    let is_durable = parent.record.is_durable();
    for requester in agents {
        let kind = AnswerKind::Ended(number, Some(outcome.clone()));
        if is_durable {
            entry_answers::answer_later(parent, requester, kind);
        } else {
            // The call's own row has its outcome. Only a durable handler needs the order of its entries stored first.
            entry_answers::send(context, parent, requester, kind, &HashMap::new());
        }
    }
}
