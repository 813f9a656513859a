//! The approvals that a call of a gated skill needs, and the request for each.

use std::{collections::BTreeSet, sync::Arc};

use reach_card::Skill;
use reach_json::{Fingerprinter, Kind, Tree, object, quote};
use reach_proto::{
    Json,
    internal::AskRequest,
    names::{HUB, Name},
    v1,
};

use super::candidates;
use crate::rules::{
    Effect, Keeping,
    call::{Call, Gate, Phase},
    context::Context,
    derived_keys::call_owner,
};

/// The field of a gated call's request that holds the call's payload.
pub const PAYLOAD_FIELD: &str = "payload";
/// An answer schema that lists no field.
pub const NO_FIELDS: &str = "{}";

/// Somebody whose approval the call lacks.
pub fn missing_approver(context: &Context, call: &Call) -> Option<Name> {
    approvers(context, call).into_iter().find(|approver| !call.record.approvals.contains(&approval(approver, call)))
}

/// An approval as a call's record holds it.
pub fn approval(approver: &Name, call: &Call) -> String {
    format!("{approver}/{}", call.record.skill)
}

/// The schema that an edited payload must fit, or `None` if the call takes no edits. With several approvers, one's edit
/// would change what another has agreed to.
pub fn schema_for_edits(context: &Context, call: &mut Call) -> Option<String> {
    let has_one_approver = call.record.approvals.is_empty() && approvers(context, call).len() <= 1;
    if !has_one_approver || Tree::new(call.payload.text()).kind() != Kind::Object {
        return None;
    }
    let version = shown_version(context, call);
    let schema = version.as_ref().and_then(|skill| Json::given(&skill.declared.input_schema));
    Some(schema.unwrap_or(NO_FIELDS).to_owned())
}

pub fn open_gate(context: &mut Context, call: &mut Call, approver: Name) {
    let schema = schema_for_edits(context, call);
    let version = shown_version(context, call);
    let with_defaults = version.and_then(|skill| call.payload.for_skill(&skill).ok().map(str::to_owned));
    let payload = with_defaults.as_deref().unwrap_or(call.payload.text());
    let record = &call.record;
    let question = Fingerprinter::default()
        .text(&record.fingerprint)
        .text(approval(&approver, call))
        .text(record.round.to_le_bytes())
        .json(payload);
    let request_key = call_owner(&call.key.text, record.round) + &question.hex();
    let request = v1::CreateRequestRequest {
        r#type: "call".into(),
        from: HUB.into(),
        to: approver.to_string(),
        payload: Some(Json::new(describe(call, payload))),
        answer_schema: Some(Json::new(schema.as_deref().unwrap_or(NO_FIELDS))),
        expires_in_ms: Some(context.policy.approval_timeout.as_millis()),
        idempotency_key: request_key.clone(),
        trace_id: record.trace_id.clone(),
        ..Default::default()
    };
    let shortest_retention = context.policy.key_retention.min(context.policy.at_most_once_retention);
    let ask = AskRequest {
        team: call.key.team.to_string(),
        request: Some(request),
        parent_span_id: record.span_id.clone(),
        // Otherwise one approval could serve a second call, made after the first one's key had expired.
        lapse_ms: (shortest_retention.as_millis() / 2).max(1),
        parent_owner: record.parent_owner.clone(),
        edits: if schema.is_some() { PAYLOAD_FIELD } else { "" }.to_owned(),
    };
    let member = record.member().to_owned();
    let is_for_stored_call = record.keeping != Keeping::WhileWanted;
    context.out.effects.push(Effect::OpenGate {
        call: call.key.clone(),
        member,
        ask: Box::new(ask),
        is_for_stored_call,
    });
    call.phase = Phase::Gated(Gate { request_key, approver, req_id: None });
}

/// Everybody who must approve a call of its present skill.
fn approvers(context: &Context, call: &Call) -> BTreeSet<Name> {
    let Some(terms) = candidates::terms(context, call) else { return BTreeSet::new() };
    let mut approvers: BTreeSet<_> = terms.approvers.iter().cloned().collect();
    // A draining agent's card may be outranked in its pool, and its own rule still holds for its handlers' calls.
    if let Some(own) = context.directory.catalogue(&call.key.team).terms(&call.record.skill, &call.record.parent_agent)
    {
        approvers.extend(own.approvers.iter().cloned());
    }
    approvers
}

/// The version of the call's skill whose defaults and schema its approver is shown.
fn shown_version(context: &Context, call: &mut Call) -> Option<Arc<Skill>> {
    candidates::terms(context, call)?.versions.iter().find(|skill| call.payload.for_skill(skill).is_ok()).cloned()
}

/// What the approver is asked.
fn describe(call: &Call, payload: &str) -> String {
    let record = &call.record;
    let texts = [
        ("caller", record.from.as_str()),
        ("submitted_by", &record.submitted_by),
        ("skill", &record.skill),
        ("idempotency_key", &call.key.text),
    ];
    let given = texts.into_iter().filter(|(_, text)| !text.is_empty());
    let quoted: Vec<_> = given.map(|(name, text)| (name, quote(text))).collect();
    object(quoted.iter().map(|(name, value)| (*name, value.as_str())).chain([(PAYLOAD_FIELD, payload)]))
}
