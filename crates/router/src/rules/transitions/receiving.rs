//! The messages that are sent to a call, and the receives that take them: each once, and in order.

use std::sync::Arc;

use reach_json::{Fingerprinter, clip};
use reach_proto::{Code, Error, Json, internal::CallMessage, time::Micros};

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
        Found::Standing(number) if call.journal().get(number).state == EntryState::Cancelled => {
            // It takes no message this time either, so it waits until the handler abandons it again.
            if let Some(requests) = call.requests_mut() {
                requests.add(number, requester, Activity::WaitsForTime);
            }
            return Ok(());
        }
        Found::Standing(number) => {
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
    let try_id = call.record.try_id.clone();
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
    hand_out_messages(context, call);
}

fn hand_out_messages(context: &Context, call: &mut Call) {
    while let Some((receive, message)) = call.journal().receive_with_message() {
        let is_heard = call.requests_mut().is_some_and(|requests| !requests.of(receive).is_empty());
        let unheard_after_attempts = (!is_heard).then_some(call.record.attempts);
        let journal = call.journal_mut();
        let bytes = journal.get(message).bytes;
        journal.end(message, EntryState::Succeeded, context.now);
        journal.change(receive, |entry| {
            entry.message = Some(message as i64);
            entry.bytes = bytes;
            entry.unheard_after_attempts = unheard_after_attempts;
        });
        entries::end(context, call, receive, EntryState::Succeeded, None);
    }
}
