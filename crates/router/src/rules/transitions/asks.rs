//! A handler's asks. Each is stored, then made, then stored with its request's id, and then followed. So whenever the
//! tracker tells the call that a request has ended, the journal knows that request.

use reach_json::Fingerprinter;
use reach_proto::{
    Error, Json,
    internal::AskRequest,
    names::{ASKING_CALL_PREFIX, GRAPH_PREFIX, LEAD},
    v1::{CreateRequestRequest, Request, RequestStatus},
};

use super::{
    entries::{self, Found},
    entry_answers,
};
use crate::rules::{
    CallRecord, EntryEffect, EntryKind, EntryNumber, EntryOutcome, EntryRecord, EntryState,
    call::Call,
    context::Context,
    derived_keys::call_owner,
    open_requests::{Activity, AnswerKind, Requester},
};

pub fn ask(
    context: &mut Context,
    call: &mut Call,
    request_id: i64,
    id: String,
    asked: CreateRequestRequest,
) -> Result<(), Error> {
    let requester = Requester::Agent(request_id);
    let entry_key = entry_key(&id, &asked);
    entries::take_id(call, &entry_key, &id);
    let number = match entries::find(call, &entry_key) {
        Found::Replayed(number) => {
            entry_answers::answer_later(call, requester, AnswerKind::Ended(number, None));
            return Ok(());
        }
        // The request of an earlier generation was withdrawn when that call ended.
        Found::Open(number) if call.journal().get(number).generation == call.record.journal_generation() => {
            entries::repeat(call, number);
            number
        }
        found => {
            let entry = EntryRecord {
                id,
                entry_key,
                kind: EntryKind::Ask,
                name: asked.r#type.clone(),
                ..EntryRecord::default()
            };
            entries::begin(context, call, found, entry)?
        }
    };
    let following = call.journal().followed.get(&number).copied();
    let only_waits = following.is_some_and(|following| following.only_waits);
    entries::wait_for(call, number, requester, if only_waits { Activity::WaitsForOthers } else { Activity::Works });
    if following.is_some() {
        return Ok(());
    }
    if call.journal().get(number).req_id.is_empty() {
        make_request(context, call, number, asked);
    } else {
        follow_request(context, call, number);
    }
    Ok(())
}

pub fn request_made(context: &mut Context, call: &mut Call, number: EntryNumber, made: Result<Request, Error>) {
    match made {
        Ok(request) if request.status() == RequestStatus::Pending => {
            call.journal_mut().change(number, |entry| entry.req_id = request.req_id);
            follow_request(context, call, number);
        }
        ended => end(context, call, number, ended),
    }
}

pub fn request_followed(context: &Context, call: &mut Call, number: EntryNumber, followed: Result<Request, Error>) {
    match followed {
        Ok(request) if request.status() == RequestStatus::Pending => entries::set_only_waits(call, number, true),
        ended => end(context, call, number, ended),
    }
}

/// Ends the ask that made a request, if one did and it is open.
pub fn request_ended(context: &Context, call: &mut Call, request: &Request) {
    let Some(number) = call.journal().find(&request.req_id) else { return };
    let entry = call.journal().get(number);
    let is_present_request = entry.req_id == request.req_id && entry.generation == call.record.journal_generation();
    if entry.state == EntryState::Open && is_present_request {
        end(context, call, number, Ok(request.clone()));
    }
}

/// An ask is known by its step, its type, addressee and payload, and how often that has been asked.
fn entry_key(id: &str, asked: &CreateRequestRequest) -> String {
    let (step_id, _) = id.rsplit_once('/').unwrap_or_default();
    let (_, occurrence) = id.rsplit_once('#').unwrap_or(("", id));
    let name = Fingerprinter::default().text(step_id).text(occurrence).text(&asked.r#type).text(&asked.to);
    format!("asked-{}", name.json(Json::given(&asked.payload).unwrap_or("{}")).hex())
}

fn make_request(context: &mut Context, call: &mut Call, number: EntryNumber, asked: CreateRequestRequest) {
    let record = &call.record;
    let entry = Fingerprinter::default().text(record.journal_id()).text(&call.journal().get(number).entry_key);
    let request = CreateRequestRequest {
        from: format!("{ASKING_CALL_PREFIX}{}", record.skill),
        idempotency_key: call_owner(&call.key.text, record.round) + &entry.hex(),
        trace_id: record.trace_id.clone(),
        to: if asked.to == record.from { answerer_for_caller(record).to_owned() } else { asked.to },
        ..asked
    };
    let ask = Box::new(AskRequest {
        team: call.key.team.to_string(),
        request: Some(request),
        parent_span_id: record.span_id.clone(),
        ..AskRequest::default()
    });
    let member = record.member().to_owned();
    let follower = entries::follow(context, call, number);
    call.journal_mut().after_commit.push(EntryEffect::Ask { follower, member, ask });
}

/// A node's caller is its run, for which whoever submitted that answers. The lead answers for a schedule.
fn answerer_for_caller(record: &CallRecord) -> &str {
    if record.member().starts_with(GRAPH_PREFIX) { LEAD } else { record.member() }
}

fn follow_request(context: &mut Context, call: &mut Call, number: EntryNumber) {
    let member = call.record.member().to_owned();
    let req_id = call.journal().get(number).req_id.clone();
    let follower = entries::follow(context, call, number);
    call.journal_mut().after_commit.push(EntryEffect::FollowRequest { follower, member, req_id });
}

fn end(context: &Context, call: &mut Call, number: EntryNumber, ended: Result<Request, Error>) {
    let outcome = match ended {
        Ok(mut request) => {
            // A handler can read the answer's fields without first checking that anybody answered.
            request.response_payload.get_or_insert_with(|| Json::new("{}"));
            call.journal_mut().change(number, |entry| {
                entry.req_id.clone_from(&request.req_id);
                entry.is_unapproved = request.status() != RequestStatus::Approved;
            });
            EntryOutcome { request: Some(request), ..EntryOutcome::default() }
        }
        Err(error) => EntryOutcome::of_error(error),
    };
    entries::end_with(context, call, number, outcome);
}
