//! Hands each request from an agent's stream, and each piece of news, to the file for its kind of entry.

use reach_proto::{Code, Error, internal::call_news::Kind as CallNews};

use super::{
    asks, entries, entry_answers, gate_answers, graph_calls, nested, nested_outcomes,
    receiving::{self, Sent},
    replies, steps, tallies,
};
use crate::rules::{
    EntryAction, EntryKind, EntryNews, EntryRecord, EntryRequest, EntryState, Follower, OutputChange, Waiter,
    call::Call,
    context::Context,
    open_requests::{AnswerKind, NestedRequest, Requester},
};

pub fn take_request(context: &mut Context, call: &mut Call, request: EntryRequest) {
    let request_id = request.request_id;
    if let Some(requests) = call.requests_mut() {
        requests.has_made_entry = true;
    }
    if let Err(refusal) = carry_out(context, call, request) {
        entry_answers::refuse(context, call, &Requester::Agent(request_id), refusal);
    }
}

fn carry_out(context: &mut Context, call: &mut Call, request: EntryRequest) -> Result<(), Error> {
    let EntryRequest { request_id, entry_id: id, action } = request;
    check_kind(call, &id, &action)?;
    let requester = Requester::Agent(request_id);
    match action {
        EntryAction::StepBegan { name } => return steps::step_began(context, call, id, name),
        EntryAction::StepEnded { name, outcome, took } => {
            let step = EntryRecord { id, name, ..EntryRecord::default() };
            return steps::step_ended(context, call, request_id, step, *outcome, took);
        }
        EntryAction::Sleep(length) => return steps::sleep(context, call, request_id, id, length),
        EntryAction::Ask(asked) => return asks::ask(context, call, request_id, id, *asked),
        EntryAction::Receive { timeout } => return receiving::receive(context, call, request_id, id, timeout),
        EntryAction::Call(_, submission) if !nested::is_of_present_attempt(call, &submission) => {
            return Err(Code::PermissionDenied.error("`parent.context` is not that of the attempt that asks"));
        }
        EntryAction::Call(key, submission) => {
            nested::request(context, call, NestedRequest { entry_id: id, key, submission, requester });
            return Ok(());
        }
        EntryAction::CheckBudget => {
            call.output.needs_budget_check = true;
            entry_answers::answer_later(call, requester, AnswerKind::Budget);
            return Ok(());
        }
        EntryAction::Keep => keep(call, &id),
        EntryAction::Repeat => {
            if let Some(number) = call.journal().find(&id) {
                entries::repeat(call, number);
                nested::review_held_calls(context, call);
            }
        }
        EntryAction::Abandon => abandon(context, call, id),
    }
    entry_answers::answer_later(call, requester, AnswerKind::Done);
    Ok(())
}

fn check_kind(call: &Call, id: &str, action: &EntryAction) -> Result<(), Error> {
    let kind = match action {
        EntryAction::StepBegan { .. } | EntryAction::StepEnded { .. } => EntryKind::Step,
        EntryAction::Sleep(_) => EntryKind::Sleep,
        EntryAction::Ask(_) => EntryKind::Ask,
        EntryAction::Receive { .. } => EntryKind::Receive,
        EntryAction::Call(..) => EntryKind::Call,
        EntryAction::Keep | EntryAction::Repeat | EntryAction::Abandon | EntryAction::CheckBudget => return Ok(()),
    };
    let journal = call.journal();
    match journal.find(id) {
        Some(number) if journal.get(number).kind != kind => {
            Err(Code::InvalidArgument.error(format!("`entry_id` {id:?} names an entry of another kind")))
        }
        _ => Ok(()),
    }
}

fn keep(call: &mut Call, id: &str) {
    let journal = call.journal_mut();
    if let Some(number) = journal.find(id).filter(|number| journal.get(*number).state != EntryState::Open) {
        journal.change(number, |entry| entry.is_kept = true);
        tallies::note(call, |_| OutputChange::StepSettled(id.to_owned()));
    }
}

fn abandon(context: &mut Context, call: &mut Call, id: String) {
    let number = call.journal().find(&id);
    let Some(requests) = call.requests_mut() else { return };
    requests.held.retain(|held| held.request.entry_id != id);
    requests.abandoned.insert(id);
    let Some(number) = number else { return };
    for waiter in requests.take(number).iter().filter_map(Requester::client) {
        replies::ask_again(context, waiter);
    }
    match call.journal().get(number).kind {
        EntryKind::Receive => receiving::abandon(context, call, number),
        EntryKind::Call => nested::abandon(context, call, number),
        EntryKind::Step | EntryKind::Sleep | EntryKind::Ask | EntryKind::Message => {}
    }
}

/// Takes the report on an entry's effect, unless a later one has taken its place.
pub fn take_report(context: &mut Context, call: &mut Call, follower: &Follower, news: EntryNews) {
    let number = follower.entry;
    let following = call.journal.as_ref().and_then(|journal| journal.followed.get(&number));
    if following.is_none_or(|following| following.id != follower.id) {
        return;
    }
    match news {
        EntryNews::Call(event) => nested_outcomes::take_event(context, call, number, event),
        EntryNews::Dropping(answer) => nested_outcomes::take_drop(context, call, number, answer),
        EntryNews::Asked(made) => asks::request_made(context, call, number, made),
        EntryNews::Followed(followed) => asks::request_followed(context, call, number, followed),
    }
}

/// Takes what somebody tells the call. The teller is answered once that is stored.
pub fn take_news(context: &mut Context, call: &mut Call, news: &CallNews, teller: Waiter) {
    let is_open = call.phase.is_open_here();
    match news {
        CallNews::Message(message) => match receiving::message_sent(context, call, message) {
            Err(refusal) => return replies::refuse(context, &teller, refusal),
            Ok(Sent::Duplicate) if !call.journal().has_unwritten() => {
                return replies::answer_duplicate(context, &teller);
            }
            Ok(Sent::New | Sent::Duplicate) => {}
        },
        _ if !is_open => return replies::answer_duplicate(context, &teller),
        CallNews::RequestEnded(request) => {
            asks::request_ended(context, call, request);
            gate_answers::request_ended(call, request);
        }
        CallNews::ChildRun(news) => return graph_calls::take_news(context, call, news, teller),
        CallNews::NestedEnded(ending) => nested_outcomes::take_ending(context, call, ending),
    }
    call.waiters.add(teller);
}
