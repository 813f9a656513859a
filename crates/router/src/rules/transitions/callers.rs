//! What callers do to a call: start it, join it, ask about it, and hang up.

use reach_json::clip;
use reach_matching::Payload;
use reach_proto::{
    Code,
    time::Micros,
    v1::{CallState, call_event::Event},
};

use super::{
    bidding, cancelling, ending, entry_requests, journal_rows, nested, placing,
    replies::{self, no_call},
    rows,
};
use crate::rules::{
    CallRecord, Interest, JournalSummary, Keeping, KeyOrigin, PendingApproval, Submission, Waiter, WaiterId,
    call::{AttemptStage, Call, Gate, Phase},
    context::Context,
};

/// How long after its request's expiry an unloaded call waits for its run to come back. Then its key is freed.
const WAIT_FOR_RUN: Micros = Micros::from_millis(60_000);

/// What a submission means for a key that may already have a call.
#[derive(Debug, PartialEq)]
enum Admission {
    /// The key is unused.
    Start,
    /// An earlier try of the parent made this call, and it failed or was left behind. It is made afresh.
    StartAgain,
    /// The same call was sent twice. The second caller waits for the first one's outcome.
    Join,
    /// The key belongs to a call with another intent or payload.
    Conflict,
}

fn admission(call: &Call, submission: &Submission, now: Micros) -> Admission {
    if matches!(call.phase, Phase::Free) {
        return Admission::Start;
    }
    let stored = &call.record;
    let sent = &submission.record;
    // A nested call's row outlasts its key for its own parent alone.
    if stored.has_expired(now) && stored.parent_journal != sent.parent_journal {
        return Admission::Start;
    }
    // The request at its gate has been withdrawn with the call that made it.
    if has_new_parent(call, submission) && stored.attempts == 0 {
        return Admission::StartAgain;
    }
    let has_failed = stored.error.as_ref().is_some_and(|error| error.kind() != Code::OutcomeUnknown);
    if submission.key_origin == KeyOrigin::Parent && has_failed && stored.parent_attempt != sent.parent_attempt {
        return Admission::StartAgain;
    }
    // A key of the user's own would otherwise keep this failure after the budget has been raised.
    if has_new_budget(stored, sent) && stored.fingerprint == sent.fingerprint {
        return Admission::StartAgain;
    }
    let is_same_call = match submission.key_origin {
        KeyOrigin::Node => stored.from == sent.from,
        KeyOrigin::Caller | KeyOrigin::Parent => stored.fingerprint == sent.fingerprint,
    };
    let was_cancelled_in_advance = stored.fingerprint.is_empty();
    if is_same_call || was_cancelled_in_advance { Admission::Join } else { Admission::Conflict }
}

/// Whether a nested call that a budget has stopped is sent again under other budgets. A client's call keeps its outcome,
/// or else a resend that left its budget out would lift it.
fn has_new_budget(stored: &CallRecord, sent: &CallRecord) -> bool {
    let amounts = |record: &CallRecord| Vec::from_iter(record.budgets().into_iter().map(|(_, amounts)| amounts));
    let was_stopped = stored.error.as_ref().is_some_and(|error| error.kind() == Code::BudgetExceeded);
    was_stopped && !sent.ancestors.is_empty() && amounts(stored) != amounts(sent)
}

/// Whether an open nested call is sent by the successor of the call that made it, as in the retry of a run.
fn has_new_parent(call: &Call, submission: &Submission) -> bool {
    let is_for_parent = submission.key_origin == KeyOrigin::Parent && submission.parent.is_none();
    // A row of format 1 names no owner.
    let has_other_owner = ![submission.record.parent_owner.as_str(), ""].contains(&call.record.parent_owner.as_str());
    is_for_parent && has_other_owner && call.record.is_open()
}

pub fn submitted(context: &mut Context, call: &mut Call, submission: &Submission, waiter: Waiter) {
    match admission(call, submission, context.now) {
        Admission::Start => start(context, call, submission, waiter, call.record.round),
        Admission::StartAgain => start(context, call, submission, waiter, call.record.round + 1),
        Admission::Join => join(context, call, submission, waiter),
        Admission::Conflict => {
            let key = clip(&call.key.text, 200);
            let message = format!("the key {key:?} was used with another `to`, intent or payload; use a new key");
            replies::refuse(context, &waiter, Code::KeyConflict.error(message).with("idempotency_key", key));
        }
    }
}

/// Makes a submission the key's call.
pub fn take_submission(context: &mut Context, call: &mut Call, submission: &Submission, waiter: &Waiter, round: i32) {
    let placement = &submission.placement;
    let has_waited_elsewhere = placement.created_at > 0;
    call.record = CallRecord {
        round,
        created_at: if has_waited_elsewhere { Micros(placement.created_at) } else { context.acceptance_time() },
        approvals: placement.approvals.clone(),
        state: CallState::Waiting,
        keeping: keeping_for(waiter),
        has_node_key: submission.key_origin == KeyOrigin::Node,
        ..submission.record.clone()
    };
    call.payload = match placement.approved_payload.as_str() {
        "" => submission.payload.clone(),
        approved => Payload::new(approved),
    };
    call.was_sent_here = waiter.was_redirected;
    call.output = Default::default();
    call.usage = None;
    call.set_placement(placement.clone());
}

fn keeping_for(waiter: &Waiter) -> Keeping {
    match waiter.interest {
        Interest::Stored => Keeping::Always,
        Interest::Parent => Keeping::WithoutCaller,
        _ => Keeping::WhileWanted,
    }
}

pub fn asked(context: &mut Context, call: &mut Call, waiter: Waiter) {
    match (&waiter.interest, &call.phase) {
        (_, Phase::Free) if waiter.is_searching => replies::redirect(context, &waiter, "", None),
        (Interest::Cancel(cancel), _) => cancelling::cancel(context, call, &cancel.clone(), waiter),
        (_, Phase::Free) => replies::refuse(context, &waiter, no_call(&call.key)),
        // Only the router that has a call knows why it waits, and what its handler last reported.
        (Interest::State, Phase::Remote(router)) if context.peers.is_connected(router) && !waiter.was_redirected => {
            replies::redirect(context, &waiter, router, None);
        }
        (Interest::State, _) => replies::answer(context, call, &waiter),
        (_, Phase::Remote(router)) => replies::redirect(context, &waiter, router, None),
        (Interest::Tell(news), _) => entry_requests::take_news(context, call, &news.clone(), waiter),
        (_, Phase::Ended) => replies::answer(context, call, &waiter),
        _ => {
            tell_latest_event(context, call, &waiter);
            call.waiters.add(waiter);
        }
    }
}

pub fn hung_up(context: &mut Context, call: &mut Call, waiter: WaiterId) {
    if call.waiters.remove(waiter).is_none() {
        nested::client_hung_up(context, call, waiter);
    }
    if call.waiters.has_callers() || call.record.keeping != Keeping::WhileWanted {
        return;
    }
    match &call.phase {
        // The run has been unloaded too. It follows the same request, and sends the call again when that has ended.
        Phase::Gated(Gate { req_id: Some(req_id), request_key, approver })
            if call.record.has_node_key && call.record.attempts == 0 =>
        {
            let approval = PendingApproval {
                req_id: req_id.clone(),
                request_key: request_key.clone(),
                approver: approver.to_string(),
            };
            call.record.pending_approval = Some(Box::new(approval));
            rows::unload(context, call, context.now + context.policy.approval_timeout + WAIT_FOR_RUN);
        }
        Phase::Bidding(_) | Phase::Gated(_) | Phase::Queued(_) if call.record.attempts == 0 => {
            ending::give_up(context, call, no_call(&call.key));
        }
        _ => {}
    }
}

fn start(context: &mut Context, call: &mut Call, submission: &Submission, waiter: Waiter, round: i32) {
    if let Some(refusal) = &submission.refusal {
        replies::refuse(context, &waiter, refusal.clone());
        return;
    }
    let replaces_open_row = call.phase.is_open_here() && call.record.was_stored();
    rows::stop_waiting(context, call);
    let is_same_work =
        submission.key_origin == KeyOrigin::Parent && call.record.parent_journal == submission.record.parent_journal;
    let goes_on = has_new_budget(&call.record, &submission.record) && !call.record.has_expired(context.now);
    let inherited = call.record.journal.take_if(|_| is_same_work || goes_on).map(JournalSummary::for_next_call);
    match inherited {
        Some(_) => journal_rows::close(context, call),
        None => journal_rows::discard(context, call),
    }
    take_submission(context, call, submission, &waiter, round);
    call.record.journal = call.record.journal.take().or(inherited);
    call.waiters.add_caller(waiter, submission, None);
    if replaces_open_row {
        // Any other router would find the old call in the row. This one is placed once the row is its own.
        rows::store(context, call);
    } else if submission.needs_bids {
        bidding::open(context, call);
    } else {
        placing::place(context, call);
    }
}

fn join(context: &mut Context, call: &mut Call, submission: &Submission, waiter: Waiter) {
    if matches!(call.phase, Phase::Ended) {
        replies::answer(context, call, &waiter);
        return;
    }
    if let Some(turn) = call.record.turn.as_ref().filter(|turn| turn.is_held_up_by(&submission.record.ancestors)) {
        replies::refuse(context, &waiter, turn.deadlock());
        return;
    }
    // The first caller's payload is the call's own. Each further one keeps a copy for as long as it waits.
    let mut reservation = None;
    if call.waiters.has_callers() && waiter.interest != Interest::Stored {
        match context.waiting_limits.reserve(&call.key.team, &call.record.skill, submission.bytes()) {
            Ok(reserved) => reservation = Some(reserved),
            Err(overloaded) => {
                replies::refuse(context, &waiter, overloaded);
                return;
            }
        }
    }
    tell_latest_event(context, call, &waiter);
    let waits_for_its_run = matches!(call.phase, Phase::Unloaded) && call.record.keeping == Keeping::WhileWanted;
    call.keep_at_least(keeping_for(&waiter));
    if has_new_parent(call, submission) {
        call.record.parent_key.clone_from(&submission.record.parent_key);
        call.record.parent_owner.clone_from(&submission.record.parent_owner);
        call.record.ancestors.clone_from(&submission.record.ancestors);
        call.output.over_budget = None;
        call.is_row_changed = true;
    }
    if waiter.interest == Interest::Parent && submission.key_origin == KeyOrigin::Parent {
        // If it fails now, it has failed for this try.
        call.record.parent_attempt = submission.record.parent_attempt.clone();
    }
    call.waiters.add_caller(waiter, submission, reservation);
    if waits_for_its_run {
        rows::store(context, call);
    }
}

fn tell_latest_event(context: &mut Context, call: &Call, waiter: &Waiter) {
    if waiter.wants_events()
        && let Some(event) = latest_event(context, call)
    {
        replies::reply(context, waiter, event);
    }
}

/// What a caller who joins an open call has missed.
fn latest_event(context: &Context, call: &Call) -> Option<Event> {
    let has_started = call.attempt.as_ref().is_some_and(|attempt| attempt.stage == AttemptStage::Started);
    match &call.phase {
        Phase::Working if has_started => Some(replies::started_event(call)),
        // A node's call that was unloaded at its gate says why it waits once it has looked at its request again.
        Phase::Unloaded if call.record.keeping == Keeping::WhileWanted => None,
        _ => replies::waiting_reason(context, call).map(Event::Waiting),
    }
}

#[cfg(test)]
mod tests {
    use reach_proto::names::Team;

    use super::*;
    use crate::rules::CallKey;

    fn record(fingerprint: &str, parent_attempt: &str, failure: Option<Code>) -> CallRecord {
        let error = failure.map(|code| code.error(""));
        CallRecord {
            fingerprint: fingerprint.into(),
            parent_attempt: parent_attempt.into(),
            error,
            ..Default::default()
        }
    }

    #[test]
    fn a_used_key_is_joined_unless_it_is_another_calls_or_a_new_attempt_tries_a_failure_again() {
        let failed = Some(Code::HandlerFailed);
        let cases = [
            ("a resend", record("same", "new", None), KeyOrigin::Caller, Admission::Join),
            ("another payload", record("other", "new", None), KeyOrigin::Caller, Admission::Conflict),
            ("a node that is bound anew", record("other", "new", None), KeyOrigin::Node, Admission::Join),
            ("a cancel in advance", record("", "", Some(Code::Cancelled)), KeyOrigin::Caller, Admission::Join),
            ("an earlier attempt's result", record("same", "old", None), KeyOrigin::Parent, Admission::Join),
            ("an earlier attempt's failure", record("same", "old", failed), KeyOrigin::Parent, Admission::StartAgain),
            ("this attempt's failure", record("same", "new", failed), KeyOrigin::Parent, Admission::Join),
            ("a failure under an own key", record("same", "old", failed), KeyOrigin::Caller, Admission::Join),
            (
                "an unknown outcome",
                record("same", "old", Some(Code::OutcomeUnknown)),
                KeyOrigin::Parent,
                Admission::Join,
            ),
        ];
        for (name, stored, key_origin, expected) in cases {
            let call = Call { phase: Phase::Ended, record: stored, ..Call::new(CallKey::new(&Team::stored("t"), "k")) };
            let submission = Submission {
                record: record("same", "new", None),
                payload: Payload::default(),
                placement: Default::default(),
                refusal: None,
                needs_bids: false,
                key_origin,
                parent: None,
                entry_key: String::new(),
            };
            assert_eq!(admission(&call, &submission, Micros::ZERO), expected, "{name}");
        }
    }
}
