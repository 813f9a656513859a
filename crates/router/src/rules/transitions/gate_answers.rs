//! What a gated call does with its approver's answer.

use reach_card::AnswerSchema;
use reach_json::Tree;
use reach_matching::Payload;
use reach_proto::{
    Code, Error, Json,
    names::HUB,
    time::Micros,
    v1::{CallState, Request, RequestStatus, call_event::Event},
};

use super::{
    approvals::{self, NO_FIELDS, PAYLOAD_FIELD},
    ending, placing, replies, rows,
};
use crate::rules::{
    GateNews, Keeping, PendingApproval,
    call::{Call, Phase},
    context::Context,
};

pub fn gate_changed(context: &mut Context, call: &mut Call, news: GateNews) {
    let Phase::Gated(gate) = &mut call.phase else { return };
    match news.request {
        Ok(request) if request.status() == RequestStatus::Pending => {
            let reason = Request::waiting_reason(&gate.approver, &request.req_id);
            gate.req_id = Some(request.req_id.clone());
            let approval = PendingApproval {
                req_id: request.req_id,
                request_key: gate.request_key.clone(),
                approver: gate.approver.to_string(),
            };
            replies::announce(context, call, || Event::Waiting(reason.clone()));
            if news.is_followed_for_call {
                leave_at_gate(context, call, approval);
            }
        }
        Ok(request) if request.status() == RequestStatus::Approved => {
            let approver = gate.approver.clone();
            match approved_payload(context, call, &request) {
                Ok(payload) => {
                    if payload != call.payload.text() {
                        call.payload = Payload::new(&payload);
                    }
                    call.record.approvals.push(approvals::approval(&approver, call));
                    if call.record.keeping == Keeping::WhileWanted {
                        placing::place(context, call);
                    } else {
                        // It may wait for an agent until long after the answer has lapsed.
                        rows::store(context, call);
                    }
                }
                Err(error) => ending::fail(context, call, error),
            }
        }
        Ok(request) => ending::fail(context, call, request.refusal()),
        Err(error) => ending::give_up(context, call, error),
    }
}

/// The tracker has told a stored call that a request which it follows has ended.
pub fn request_ended(call: &mut Call, request: &Request) {
    if call.record.pending_approval.as_ref().is_some_and(|approval| approval.req_id == request.req_id) {
        call.record.wake_at = None;
        call.is_row_changed = true;
    } else if request.from == HUB {
        call.ended_requests.push(request.req_id.clone());
        // The news does not come again. The write keeps a router that has missed it from unloading the call at its gate.
        call.is_row_changed |= call.record.state == CallState::Waiting;
    }
}

/// Unloads a stored call, which will be told when its request ends.
fn leave_at_gate(context: &mut Context, call: &mut Call, approval: PendingApproval) {
    if let Some(at) = call.ended_requests.iter().position(|req_id| *req_id == approval.req_id) {
        // The news of its end has overtaken the report that it was pending, and will not come again.
        call.ended_requests.swap_remove(at);
        ending::return_to_gate(context, call, approval);
        return;
    }
    call.record.pending_approval = Some(Box::new(approval));
    call.record.pause_clock(context.now);
    rows::unload(context, call, Micros::MAX);
}

/// The payload as its approver saw it, with the approval's fields in place of its own.
///
/// The tracker has checked those fields. They are checked again, since the skill or its approvers may have changed while
/// the request was pending. A call must never run with other values than were approved.
fn approved_payload(context: &Context, call: &mut Call, request: &Request) -> Result<String, Error> {
    let asked = Tree::new(Json::given(&request.payload).unwrap_or("{}"));
    let shown = asked.get(PAYLOAD_FIELD).map_or(call.payload.text(), Tree::text).to_owned();
    let answer = Json::given(&request.response_payload).unwrap_or("{}");
    if !AnswerSchema::has_fields(answer) {
        return Ok(shown);
    }
    let edited = match approvals::schema_for_edits(context, call) {
        Some(schema) => AnswerSchema::compile(&schema).and_then(|schema| schema.edit(&shown, answer)),
        None => AnswerSchema::compile(NO_FIELDS).and_then(|schema| schema.check_answer(answer)).map(|()| None),
    };
    match edited {
        Ok(edited) => Ok(edited.unwrap_or(shown)),
        Err(violation) => {
            let by = &request.decided_by;
            let message = format!("`{by}` approved the call with a change that it cannot take: {violation}");
            Err(Code::InvalidPayload
                .error(message)
                .with("req_id", request.req_id.as_str())
                .with("field", violation.field))
        }
    }
}
