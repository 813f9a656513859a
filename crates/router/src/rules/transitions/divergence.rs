//! Keeps a handler that has changed its mind from acting twice.
//!
//! A new nested call diverges if an earlier attempt made a guarded call to the same skill, that call has reached its
//! handler or still may, and this attempt has not repeated it.

use std::collections::{HashMap, VecDeque};

use reach_json::clip;
use reach_proto::{Code, Error, ids::AttemptId};

use crate::rules::{EntryNumber, EntryRecord, EntryState, KeyOrigin, Submission, call::Call, journal::Journal};

/// How much of each payload the error shows.
const EXCERPT_BYTES: usize = 1000;

pub fn excerpt(submission: &Submission) -> String {
    clip(submission.payload.text(), EXCERPT_BYTES).into_owned()
}

/// The earlier call from which a new one diverges, if any.
pub fn unrepeated_call(call: &mut Call, submission: &Submission) -> Option<EntryNumber> {
    let (Some(attempt), Some(journal)) = (&mut call.attempt, &call.journal) else { return None };
    if submission.key_origin != KeyOrigin::Parent {
        return None;
    }
    let attempt_id = &attempt.id;
    let requests = attempt.requests.get_or_insert_default();
    let by_skill = requests.earlier_guarded_calls.get_or_insert_with(|| guarded_calls(journal, attempt_id));
    let earlier = by_skill.get_mut(submission.skill())?;
    while earlier.pop_front_if(|number| !must_be_repeated(journal.get(*number), attempt_id)).is_some() {}
    earlier.front().copied()
}

pub fn diverged(earlier: &EntryRecord, submission: &Submission) -> Error {
    let skill = submission.skill();
    let (earlier_key, earlier_payload) =
        earlier.call.as_ref().map_or(("", ""), |call| (call.key.as_str(), call.payload_excerpt.as_str()));
    let payload = excerpt(submission);
    let message = if payload == earlier_payload && payload.len() < EXCERPT_BYTES {
        format!(
            "an earlier attempt called `{skill}` with {payload}, and this one does not repeat that call, although its payload \
            is the same; keep the call's intent, its `to` and the name of the step around it as they were"
        )
    } else {
        format!(
            "an earlier attempt called `{skill}` with {earlier_payload}, and this one asks it for {payload} without repeating \
            that call; put the model call, or whatever else differs between attempts, in a step, or give the call a key if \
            both are meant to act"
        )
    };
    Code::Diverged.error(message).with("skill", skill).with("earlier_key", earlier_key)
}

fn guarded_calls(journal: &Journal, attempt_id: &AttemptId) -> HashMap<String, VecDeque<EntryNumber>> {
    let mut by_skill = HashMap::<_, VecDeque<_>>::new();
    for (number, entry) in journal.iter().filter(|(_, entry)| must_be_repeated(entry, attempt_id)) {
        by_skill.entry(entry.name.clone()).or_default().push_back(number);
    }
    by_skill
}

fn must_be_repeated(entry: &EntryRecord, attempt_id: &AttemptId) -> bool {
    let Some(call) = entry.call.as_ref().filter(|call| call.is_guarded) else { return false };
    let may_have_acted = entry.state == EntryState::Open || call.attempts > 0;
    may_have_acted && entry.attempt_id != *attempt_id
}
