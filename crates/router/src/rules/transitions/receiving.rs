//! The messages that are sent to a call, and the receives that take them: each once, and in order.

use std::{collections::HashSet, sync::Arc};

use reach_json::{Fingerprinter, clip};
use reach_proto::{Code, Error, Json, ids::AttemptId, internal::CallMessage, time::Micros};

use super::{
    entries::{self, Found},
    entry_answers,
};
use crate::rules::{
    EntryKind, EntryNumber, EntryOutcome, EntryRecord, EntryState, Keeping,
    call::Call,
    context::Context,
    open_requests::{Activity, AnswerKind, Requester},
};

pub enum Sent {
    New,
    Duplicate,
}

pub fn message_sent(context: &Context, call: &mut Call, message: &CallMessage) -> Result<Sent, Error> {
    if message.own_only && !call.record.was_made_by(&message.by) {
        let text = format!("the call is `{}`'s, and an agent may send messages only to its own", call.record.from);
        return Err(Code::PermissionDenied.error(text));
    }
    let id = format!("message/{}", Fingerprinter::default().text(&message.key).hex());
    if let Some(number) = call.journal().find(&id) {
        if call.journal().get(number).fingerprint != message.fingerprint {
            let text = format!("the key {:?} was used for another message; use a new key", clip(&message.key, 200));
            return Err(Code::KeyConflict.error(text));
        }
        return Ok(Sent::Duplicate);
    }
    if call.record.state.has_ended() {
        let key = clip(&call.key.text, 200);
        let text = format!("the call {key:?} has ended, and takes no more messages");
        return Err(Code::AlreadyResolved.error(text).with("idempotency_key", key));
    }
    let data = EntryOutcome::of_result(Some(Json::new(&message.data)));
    call.journal().check_room_for_message(data.bytes())?;

    // A receive whose time was over before the message came must not get it.
    entries::end_overdue(context, call);
    let entry = EntryRecord {
        id,
        kind: EntryKind::Message,
        started_at: context.now,
        fingerprint: message.fingerprint.clone(),
        ..EntryRecord::default()
    };
    entries::note_in_row(call, &entry);
    let number = call.journal_mut().add(entry);
    call.journal_mut().set_outcome(number, Arc::new(data));
    if call.record.attempts == 0 {
        // The message must not go with the call's last caller.
        call.keep_at_least(Keeping::WithoutCaller);
    }
    hand_out_messages(context, call);
    Ok(Sent::New)
}

pub fn receive(
    context: &Context,
    call: &mut Call,
    request_id: i64,
    id: String,
    timeout: Option<Micros>,
) -> Result<(), Error> {
    let requester = Requester::Agent(request_id);
    let number = match entries::find(call, &id) {
        Found::Replayed(number) if call.journal().get(number).state == EntryState::Cancelled => {
            // It takes no message this time either, so it waits until the handler abandons it again.
            if let Some(requests) = call.requests_mut() {
                requests.add(number, requester, Activity::WaitsForTime);
            }
            return Ok(());
        }
        Found::Replayed(number) => {
            entry_answers::answer_later(call, requester, AnswerKind::Ended(number, None));
            return Ok(());
        }
        Found::Open(number) => number,
        found => {
            let due_at = timeout.map(|timeout| context.now + timeout);
            let receive = EntryRecord { id, kind: EntryKind::Receive, due_at, ..EntryRecord::default() };
            entries::begin(context, call, found, receive)?
        }
    };
    entries::wait_for(call, number, requester, Activity::WaitsForTime);
    hand_out_messages(context, call);
    entries::end_overdue(context, call);
    Ok(())
}

/// The handler has not been given what the receive took, and never will be. So a message goes back to its place.
pub fn abandon(context: &Context, call: &mut Call, number: EntryNumber) {
    cancel(context, call, number, call.record.try_id.clone());
    hand_out_messages(context, call);
}

/// Takes a message back from a receive that took it between two attempts, and that the new code does not have.
pub fn put_back_if_unseen(context: &Context, call: &mut Call, entry_id: &str) {
    let Some(number) = call.journal().find(entry_id) else { return };
    let receive = call.journal().get(number);
    if receive.message.is_some() && receive.unheard_after_attempts == Some(call.record.attempts - 1) {
        cancel(context, call, number, AttemptId::default());
    }
}

/// Leaves a call that is being suspended only the receives that its handler awaits. Any other is of earlier code.
pub fn keep_only_awaited(context: &Context, call: &mut Call, awaited_ids: &[String]) {
    let journal = call.journal();
    let awaited: HashSet<_> = awaited_ids.iter().filter_map(|id| journal.find(id)).collect();
    let others: Vec<_> = journal.open_receives().filter(|number| !awaited.contains(number)).collect();
    for number in others {
        cancel(context, call, number, AttemptId::default());
    }
    hand_out_messages(context, call);
}

/// Ends a receive without a message. It stays so for the try `try_id`, and any other makes it afresh.
fn cancel(context: &Context, call: &mut Call, number: EntryNumber, try_id: AttemptId) {
    let journal = call.journal_mut();
    if let Some(message) = journal.get(number).message {
        journal.change(message as EntryNumber, |message| message.state = EntryState::Open);
    }
    journal.change(number, |receive| {
        receive.message = None;
        receive.bytes = 0;
        receive.try_id = try_id;
    });
    entries::end(context, call, number, EntryState::Cancelled, None);
}

fn hand_out_messages(context: &Context, call: &mut Call) {
    while let Some(message) = call.journal().oldest_unreceived() {
        // A running handler may never ask for a receive that an earlier attempt has left open.
        let may_take = |receive: &EntryNumber| call.attempt.is_none() || is_heard(call, *receive);
        let Some(receive) = call.journal().open_receives().find(may_take) else { return };
        hand_over(context, call, receive, message);
    }
}

fn hand_over(context: &Context, call: &mut Call, receive: EntryNumber, message: EntryNumber) {
    let unheard_after_attempts = (!is_heard(call, receive)).then_some(call.record.attempts);
    let journal = call.journal_mut();
    let bytes = journal.get(message).bytes;
    let was_put_back = journal.get(message).finished_at.is_some();
    journal.end(message, EntryState::Succeeded, context.now);
    journal.change(receive, |entry| {
        entry.message = Some(message as i64);
        entry.bytes = bytes;
        entry.unheard_after_attempts = unheard_after_attempts;
    });
    if was_put_back {
        entries::end_without_progress(context, call, receive, EntryState::Succeeded, None);
    } else {
        entries::end(context, call, receive, EntryState::Succeeded, None);
    }
}

/// Whether the present attempt waits for a receive.
fn is_heard(call: &Call, receive: EntryNumber) -> bool {
    let requests = call.attempt.as_ref().and_then(|attempt| attempt.requests.as_ref());
    requests.is_some_and(|requests| !requests.of(receive).is_empty())
}
