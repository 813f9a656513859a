//! Steps and sleeps: the entries that involve nobody but the handler and the clock.

use std::sync::Arc;

use reach_proto::{Error, time::Micros};

use super::{
    entries::{self, Found},
    entry_answers, tallies,
};
use crate::rules::{
    EntryKind, EntryOutcome, EntryRecord, EntryState, OutputChange,
    call::Call,
    context::Context,
    open_requests::{Activity, AnswerKind, Requester},
};

pub fn step_began(context: &Context, call: &mut Call, id: String, name: String) -> Result<(), Error> {
    match entries::find(call, &id) {
        Found::Replayed(_) => Ok(()),
        found => entries::begin(context, call, found, EntryRecord { id, name, ..EntryRecord::default() }).map(drop),
    }
}

pub fn step_ended(
    context: &Context,
    call: &mut Call,
    request_id: i64,
    step: EntryRecord,
    mut outcome: EntryOutcome,
    took: Micros,
) -> Result<(), Error> {
    let found = entries::find(call, &step.id);
    if let Found::Replayed(number) = found {
        // The agent has sent it again on a new stream.
        let has_succeeded = call.journal().get(number).state == EntryState::Succeeded;
        let outcome = has_succeeded.then(Arc::default);
        entry_answers::answer_later(call, Requester::Agent(request_id), AnswerKind::Ended(number, outcome));
        return Ok(());
    }
    if let Err(mut full) = call.journal().check_room_for_bytes(outcome.bytes()) {
        full.message = format!("the result of step `{}` cannot be stored: {}", step.name, full.message);
        outcome = EntryOutcome::of_error(full);
    }
    let number = entries::begin(context, call, found, step)?;
    call.journal_mut().change(number, |entry| entry.started_at = context.now - took);
    let error = outcome.error.clone();
    tallies::note(call, |call| {
        let id = call.journal().get(number).id.clone();
        match error {
            Some(_) => OutputChange::StepFailed(id, call.record.try_id.clone()),
            None => OutputChange::StepSettled(id),
        }
    });
    entries::end_with(context, call, number, outcome);
    let told = Arc::new(EntryOutcome { error, ..EntryOutcome::default() });
    entry_answers::answer_later(call, Requester::Agent(request_id), AnswerKind::Ended(number, Some(told)));
    Ok(())
}

pub fn sleep(context: &Context, call: &mut Call, request_id: i64, id: String, length: Micros) -> Result<(), Error> {
    let requester = Requester::Agent(request_id);
    let number = match entries::find(call, &id) {
        Found::Replayed(number) => {
            entry_answers::answer_later(call, requester, AnswerKind::Ended(number, None));
            return Ok(());
        }
        Found::Open(number) => number,
        found => {
            let due_at = Some(context.now + length);
            let sleep = EntryRecord { id, kind: EntryKind::Sleep, due_at, ..EntryRecord::default() };
            entries::begin(context, call, found, sleep)?
        }
    };
    entries::wait_for(call, number, requester, Activity::WaitsForTime);
    entries::end_overdue(context, call);
    Ok(())
}
