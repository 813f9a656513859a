//! A nested call is an entry of its parent. The parent's router records it, and is its caller from then on. So the call
//! belongs to the parent, and not to one attempt or connection.

use std::sync::Arc;

use reach_proto::{
    Code, Error,
    time::Micros,
    v1::{CallState, Delivery},
};

use super::{
    divergence,
    entries::{self, Found},
    entry_answers, replies, rows,
};
use crate::rules::{
    CallEntry, CallKey, Cancel, Effect, EntryEffect, EntryKind, EntryNumber, EntryRecord, EntryState, KeyOrigin,
    Submission, WaiterId,
    call::{Call, Child, Input, Phase},
    context::Context,
    open_requests::{Activity, AnswerKind, HeldCall, NestedRequest, Requester},
};

/// How long a call that would diverge waits for the handler to repeat the calls that it made beside it.
const DIVERGENCE_GRACE: Micros = Micros::from_millis(2000);

/// Whether a client's nested call comes from the attempt that the parent has on this router.
pub fn is_of_present_attempt(parent: &Call, submission: &Submission) -> bool {
    let Some(given) = submission.parent.as_ref().filter(|given| parent.record.gave(given)) else { return false };
    given.key == *parent.key.text && parent.attempt.as_ref().is_some_and(|attempt| *attempt.id == given.attempt_id)
}

/// Takes a nested call that a client has sent.
pub fn admit_child(context: &mut Context, parent: &mut Call, mut child: Box<Child>) {
    if is_of_present_attempt(parent, &child.submission) {
        let Child { key, submission, waiter, .. } = *child;
        let entry_id = submission.entry_key.clone();
        request(context, parent, NestedRequest { entry_id, key, submission, requester: Requester::Client(waiter) });
        return;
    }
    if let Phase::Remote(router) = &parent.phase {
        replies::redirect(context, &child.waiter, router, None);
        return;
    }
    // What is in memory may be a duplicate that waits here, of a call that another router has started.
    if !child.has_fresh_parent && !matches!(parent.phase, Phase::Free | Phase::Ended | Phase::Working) {
        child.has_fresh_parent = true;
        parent.inputs.push_front(Input::Child(child));
        rows::read(context, parent);
        return;
    }
    match check_late_child(parent, &child.submission) {
        Ok(()) => {
            let submission = Arc::make_mut(&mut child.submission);
            submission.place_beneath(&parent.record);
            submission.record.ancestors.iter_mut().for_each(|ancestor| ancestor.gets_chunks = false);
            context.out.queue_input(child.key, Input::Submitted(child.submission, child.waiter));
        }
        Err(refusal) => replies::refuse(context, &child.waiter, refusal),
    }
}

/// A task that a handler has left behind may still make calls, if that handler ended its call. Those are no entries.
fn check_late_child(parent: &Call, submission: &Submission) -> Result<(), Error> {
    let record = &parent.record;
    let Some(given) = submission.parent.as_ref().filter(|given| record.gave(given)) else {
        let message = "`parent.context` is not that of a call that the hub has; its key may have expired";
        return Err(Code::PermissionDenied.error(message));
    };
    match record.state {
        CallState::Succeeded | CallState::Failed if *record.attempt_id == given.attempt_id => Ok(()),
        _ if record.was_stopped() => Err(Code::Cancelled.error("the call was cancelled: its parent call was stopped")),
        _ => Err(Code::Cancelled.error("the call was cancelled: the attempt that makes it has been replaced")),
    }
}

pub fn request(context: &mut Context, parent: &mut Call, request: NestedRequest) {
    let Some(requests) = parent.requests_mut() else { return };
    requests.has_made_entry = true;
    if requests.abandoned.contains(&request.entry_id) {
        return;
    }
    if matches!(request.requester, Requester::Agent(_)) {
        // An agent asks again on each new stream.
        requests.held.retain(|held| held.request.entry_id != request.entry_id);
    }
    take_or_hold(context, parent, HeldCall { request, until: context.now + DIVERGENCE_GRACE });
    review_held_calls(context, parent);
}

/// Makes the held calls that no longer diverge, and refuses those whose time is over.
pub fn review_held_calls(context: &mut Context, parent: &mut Call) {
    let Some(requests) = parent.attempt.as_mut().and_then(|attempt| attempt.requests.as_mut()) else { return };
    for held in std::mem::take(&mut requests.held) {
        take_or_hold(context, parent, held);
    }
}

fn take_or_hold(context: &mut Context, parent: &mut Call, held: HeldCall) {
    let submission = &held.request.submission;
    if matches!(held.request.requester, Requester::Agent(_)) {
        entries::take_id(parent, &submission.entry_key, &held.request.entry_id);
    }
    let found = entries::find(parent, &submission.entry_key);
    match found {
        Found::Replayed(number) => return replay(parent, number, held.request.requester),
        Found::Open(number) => return join(context, parent, number, held.request),
        Found::ToRedo(number) => {
            // It counts as repeated even while it is held, or two failed calls would each wait for the other.
            let attempt_id = parent.record.attempt_id.clone();
            parent.journal_mut().change(number, |entry| entry.attempt_id = attempt_id);
        }
        Found::Nothing => {}
    }
    match divergence::unrepeated_call(parent, submission) {
        None => begin(context, parent, found, held.request),
        Some(_) if context.now < held.until => {
            if let Some(requests) = parent.requests_mut() {
                requests.held.push(held);
            }
        }
        Some(earlier) => {
            let error = divergence::diverged(parent.journal().get(earlier), submission);
            entry_answers::refuse(context, parent, &held.request.requester, error);
        }
    }
}

fn replay(parent: &mut Call, number: EntryNumber, requester: Requester) {
    if is_guarded(parent.journal().get(number)) {
        entries::repeat(parent, number);
    }
    entry_answers::answer_later(parent, requester, AnswerKind::Ended(number, None));
}

fn begin(context: &mut Context, parent: &mut Call, found: Found, request: NestedRequest) {
    let submission = &request.submission;
    let terms = context.directory.catalogue(&parent.key.team).terms(submission.skill(), &submission.record.to);
    let is_guarded = terms.is_some_and(|terms| terms.delivery == Delivery::AtMostOnce || !terms.approvers.is_empty());
    let earlier_attempts = match found {
        Found::ToRedo(number) => parent.journal().get(number).call.as_ref().map_or(0, |call| call.attempts),
        _ => 0,
    };
    let call = CallEntry {
        key: request.key.text.to_string(),
        attempts: earlier_attempts,
        is_guarded,
        payload_excerpt: if is_guarded { divergence::excerpt(submission) } else { String::new() },
        ..CallEntry::default()
    };
    let entry = EntryRecord {
        id: request.entry_id.clone(),
        entry_key: submission.entry_key.clone(),
        kind: EntryKind::Call,
        name: submission.skill().to_owned(),
        call: Some(call),
        ..EntryRecord::default()
    };
    match entries::begin(context, parent, found, entry) {
        Ok(number) => send(context, parent, number, request),
        Err(full) => entry_answers::refuse(context, parent, &request.requester, full),
    }
}

fn join(context: &mut Context, parent: &mut Call, number: EntryNumber, request: NestedRequest) {
    entries::repeat(parent, number);
    send(context, parent, number, request);
}

/// Sends the call to its own key. If it is there already, this joins it, and hears where it stands.
fn send(context: &mut Context, parent: &mut Call, number: EntryNumber, request: NestedRequest) {
    let mut submission = Arc::unwrap_or_clone(request.submission);
    submission.parent = None;
    submission.record.parent_attempt = parent.record.try_id.clone();
    submission.place_beneath(&parent.record);
    if submission.key_origin == KeyOrigin::Parent {
        submission.record.parent_journal = parent.record.journal_id().to_vec();
    }
    entries::wait_for(parent, number, request.requester, Activity::Works);
    let effect = EntryEffect::Call(entries::follow(context, parent, number), request.key, Arc::new(submission));
    // The commit shows that no other router has replaced the attempt, and a later attempt can then not diverge from the call
    // unseen. Where neither matters much, the call does not wait for it.
    if parent.record.is_durable() || is_guarded(parent.journal().get(number)) {
        parent.journal_mut().after_commit.push(effect);
    } else {
        context.out.effects.push(Effect::ForEntry(effect));
    }
}

pub fn client_hung_up(context: &mut Context, parent: &mut Call, waiter: WaiterId) {
    let requests = parent.attempt.as_mut().and_then(|attempt| attempt.requests.as_mut());
    if let Some(number) = requests.and_then(|requests| requests.remove_client(waiter)) {
        abandon(context, parent, number);
    }
}

/// Drops the call if it has not started. Otherwise it goes on, and its entry stays open.
pub fn abandon(context: &mut Context, parent: &mut Call, number: EntryNumber) {
    let entry = parent.journal().get(number);
    let Some(call) = entry.call.as_ref().filter(|_| entry.state == EntryState::Open) else { return };
    let key = CallKey::new(&parent.key.team, &call.key);
    let cancel = Cancel::of_unstarted_child(&parent.key);
    let follower = entries::follow(context, parent, number);
    parent.journal_mut().after_commit.push(EntryEffect::Cancel(follower, key, cancel));
}

fn is_guarded(entry: &EntryRecord) -> bool {
    entry.call.as_ref().is_some_and(|call| call.is_guarded)
}
