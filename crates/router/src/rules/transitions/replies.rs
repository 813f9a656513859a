//! What waiters are told.

use reach_json::clip;
use reach_proto::{
    Code, Error,
    internal::{Placement, Redirect},
    v1::{CallResponse, CallState, Started, call_event::Event},
};

use crate::rules::{
    CallKey, CallRecord, ToClient, Waiter,
    call::{Call, Phase},
    context::Context,
};

pub fn reply(context: &mut Context, waiter: &Waiter, event: Event) {
    context.out.send_to_client(waiter, ToClient::Event(event));
}

pub fn refuse(context: &mut Context, waiter: &Waiter, error: Error) {
    reply(context, waiter, Event::Error(error));
}

/// Tells a waiter where the call stands.
pub fn answer(context: &mut Context, call: &Call, waiter: &Waiter) {
    let deduplicated = waiter.is_caller() && waiter.submission_id != call.record.submission_id;
    let mut response = call.record.response(&call.key, &call.result, &call.usage);
    response.deduplicated = deduplicated;
    response.reason = waiting_reason(context, call).unwrap_or_default();
    if let Phase::Gated(gate) = &call.phase {
        response.req_id = gate.req_id.clone().unwrap_or_default();
    }
    reply(context, waiter, Event::Response(response));
}

/// Tells a waiter that the call already knows what it was told.
pub fn answer_duplicate(context: &mut Context, waiter: &Waiter) {
    reply(context, waiter, Event::Response(CallResponse { deduplicated: true, ..CallResponse::default() }));
}

/// Why a call that is open has no attempt at work.
pub fn waiting_reason(context: &Context, call: &Call) -> Option<String> {
    let record = &call.record;
    if !matches!(record.state, CallState::Waiting | CallState::Suspended) {
        return None;
    }
    let skill = &record.skill;
    match &call.phase {
        _ if record.pending_approval.is_some() || record.is_graph_call() => record.waiting_reason(context.now),
        Phase::Gated(gate) => gate.reason(),
        _ if let Some(reason) = context.directory.why_unserved(&call.key.team, record) => Some(reason),
        _ if let Some(fault) = schema_fault(context, call) => Some(format!(
            "its payload no longer fits the schema of `{skill}`: {fault}; start an agent that takes it, or cancel the call"
        )),
        Phase::Queued(place) => Some(place.reason()),
        _ => record.waiting_reason(context.now),
    }
}

/// Why the call's payload fits no agent that is online, if that is so.
fn schema_fault(context: &Context, call: &Call) -> Option<String> {
    let offers = &context.directory.catalogue(&call.key.team).pool(&call.record.skill)?.offers;
    let mut payload = call.payload.clone();
    let mut fault = None;
    for offer in offers.iter().filter(|offer| offer.online) {
        fault = Some(payload.for_skill(&offer.skill).err()?.to_string());
    }
    fault
}

/// Tells those who follow the call's events.
pub fn announce(context: &mut Context, call: &Call, event: impl Fn() -> Event) {
    for waiter in call.waiters.iter().filter(|waiter| waiter.wants_events()) {
        reply(context, waiter, event());
    }
}

/// Sends a waiter to another router. With an empty `router`, it goes on with its search.
pub fn redirect(context: &mut Context, waiter: &Waiter, router: &str, placement: Option<Placement>) {
    let redirect = Redirect { id: 0, router_id: router.to_owned(), placement };
    context.out.send_to_client(waiter, ToClient::Redirect(Box::new(redirect)));
}

/// Has a waiter ask this router once more.
pub fn ask_again(context: &mut Context, waiter: &Waiter) {
    redirect(context, waiter, &context.router_id.clone(), None);
}

pub fn started_event(call: &Call) -> Event {
    let CallRecord { agent_id, skill, attempts, .. } = &call.record;
    Event::Started(Started { agent_id: agent_id.clone(), skill: skill.clone(), attempt: *attempts })
}

pub fn no_call(key: &CallKey) -> Error {
    let key = clip(&key.text, 200);
    let message = format!("no call has the key {key:?}: it never reached a handler, or the key has expired");
    Code::NotFound.error(message).with("idempotency_key", key)
}
