//! Turns an envelope into a submission: checks it, and gives it a key and a place in a trace.

use reach_auth::Caller;
use reach_host::{Limits, run_sized};
use reach_json::{Faults, Fingerprinter};
use reach_matching::Payload;
use reach_proto::{
    Code, Error,
    internal::{AttemptContext, Placement},
    options::{DEFAULT_HOPS, Options},
    trace,
    usage::Amounts,
    v1::{CallHeader, CallRequest, Priority, Strategy},
};

use crate::{
    rules::{
        CallKey, CallRecord, KeyOrigin, Submission,
        derived_keys::{call_owner, nested_key, trace_key},
    },
    runtime::new_serial,
};

const BAD_SPAN_ID: &str = "must be 16 hex digits, not all zero";

/// A submission with no choices yet. The envelope's `from` is settled. It is boxed, since the future that holds it is copied.
pub fn submission(caller: &Caller, call: &CallRequest, limits: &Limits) -> Result<(CallKey, Box<Submission>), Error> {
    let header = call.reach.clone().unwrap_or_default();
    check_options(call, &header)?;
    limits.intent(&call.intent)?;
    limits.key(&call.idempotency_key)?;
    let payload = limits.value("the payload", &call.payload)?;
    let parent =
        call.parent.as_ref().map(|parent| AttemptContext::parse(&parent.context, "parent.context")).transpose()?;

    let fingerprint =
        run_sized(payload.len(), || Fingerprinter::default().text(&call.to).text(&call.intent).json(payload).finish());
    let key = CallKey::new(&caller.team, &key_text(call, &header, parent.as_ref(), fingerprint));
    let has_parents_key = parent.is_some() && call.idempotency_key.is_empty();
    let key_origin = if has_parents_key { KeyOrigin::Parent } else { KeyOrigin::Caller };
    let mut record = CallRecord {
        fingerprint: fingerprint.into(),
        from: call.from.clone(),
        to: call.to.clone(),
        intent: call.intent.clone(),
        span_id: trace::span_id(&header.span_id).unwrap_or_else(trace::new_span_id),
        hops: header.max_hops.unwrap_or(DEFAULT_HOPS),
        priority: call.priority(),
        timeout_ms: header.timeout_ms,
        max_duration_ms: header.max_duration_ms,
        queue_timeout_ms: header.queue_timeout_ms,
        retry_policy: header.retry_policy,
        submission_id: new_serial(),
        secret: rand::random(),
        labels: call.labels.clone(),
        budget: Amounts::of_field(&call.budget).field(),
        ..CallRecord::default()
    };
    match &parent {
        Some(parent) => inherit_from_parent(&mut record, &header, parent, key_origin),
        None => place_in_trace(&mut record, &header, caller),
    }
    let submission = Submission {
        record,
        payload: Payload::new(payload),
        placement: Placement::default(),
        refusal: None,
        needs_bids: call.strategy() == Strategy::Pool,
        key_origin,
        entry_key: parent.as_ref().map(|parent| entry_key(call, parent, fingerprint)).unwrap_or_default(),
        parent: parent.map(Box::new),
    };
    Ok((key, Box::new(submission)))
}

fn check_options(call: &CallRequest, header: &CallHeader) -> Result<(), Error> {
    let mut faults = Faults::default();
    let is_version_1 = header.version.is_empty() || header.version.split('.').next() == Some("1");
    let is_trace_id = header.trace_id.is_empty() || trace::trace_id(&header.trace_id).is_some();
    let is_span_id = |text: &str| text.is_empty() || trace::span_id(text).is_some();
    (Options { place: "reach", faults: &mut faults })
        .require(is_version_1, "version", "must be 1.0")
        .require(is_trace_id, "trace_id", trace::BAD_TRACE_ID)
        .require(is_span_id(&header.span_id), "span_id", BAD_SPAN_ID)
        .require(is_span_id(&header.parent_span_id), "parent_span_id", BAD_SPAN_ID)
        .hops(header.max_hops)
        .duration("timeout_ms", header.timeout_ms)
        .duration("max_duration_ms", header.max_duration_ms)
        .duration("queue_timeout_ms", header.queue_timeout_ms)
        .retry_policy("retry_policy", header.retry_policy.as_ref());
    (Options { place: "", faults: &mut faults })
        .routing(call.routing.as_ref())
        .labels(&call.labels)
        .budget(&call.budget)
        .require(call.after_id >= 0, "after_id", "cannot be negative")
        .require(call.wait != Some(false) || call.parent.is_none(), "wait", "cannot be false for a nested call");
    faults.or(()).map_err(|faults| Code::InvalidArgument.faults("the envelope", &faults))
}

/// The caller's own key. Without one, the same call from the same parent or in the same trace gets the same key.
fn key_text(call: &CallRequest, header: &CallHeader, parent: Option<&AttemptContext>, fingerprint: [u8; 16]) -> String {
    if !call.idempotency_key.is_empty() {
        return call.idempotency_key.clone();
    }
    if let Some(parent) = parent {
        return entry_key(call, parent, fingerprint);
    }
    match trace::trace_id(&header.trace_id) {
        Some(trace_id) => trace_key(&Fingerprinter::default().text(fingerprint).text(&trace_id).hex()),
        None => uuid::Uuid::now_v7().simple().to_string(),
    }
}

/// What names a nested call in its parent's journal. It is also the call's key, unless the caller has given one.
fn entry_key(call: &CallRequest, context: &AttemptContext, fingerprint: [u8; 16]) -> String {
    let lineage = if context.lineage.is_empty() { &context.key } else { &context.lineage };
    let (occurrence, step_id) = call.parent.as_ref().map_or((0, ""), |parent| (parent.occurrence, &parent.step_id));
    let mut name = Fingerprinter::default().text(fingerprint).text(lineage).text(occurrence.to_le_bytes());
    // A call outside any step and with no key of its own has the key that it had in format 1.
    if !step_id.is_empty() || !call.idempotency_key.is_empty() {
        name = name.text(step_id).text(&call.idempotency_key);
    }
    nested_key(&name.hex())
}

fn inherit_from_parent(record: &mut CallRecord, header: &CallHeader, parent: &AttemptContext, key_origin: KeyOrigin) {
    record.trace_id = parent.trace_id.clone();
    record.parent_span_id = parent.span_id.clone();
    record.handler_span_id = trace::span_id(&header.parent_span_id).unwrap_or_default();
    record.hops = header.max_hops.unwrap_or(i32::MAX).min(parent.hops.saturating_sub(1));
    record.parent_key = parent.key.clone();
    record.parent_attempt = parent.attempt_id.as_str().into();
    record.parent_agent = parent.agent_id.clone();
    if key_origin == KeyOrigin::Parent {
        record.parent_owner = call_owner(&parent.key, parent.round);
    }
    if record.priority == Priority::Unspecified {
        record.priority = parent.priority();
    }
}

/// What the envelope names comes before the caller's `traceparent`, whose span counts only within its own trace.
fn place_in_trace(record: &mut CallRecord, header: &CallHeader, caller: &Caller) {
    let traceparent = caller.trace.as_ref();
    record.trace_id = trace::trace_id(&header.trace_id)
        .or_else(|| traceparent.map(|traceparent| traceparent.trace_id.clone()))
        .unwrap_or_else(trace::new_trace_id);
    let callers_span = traceparent.filter(|traceparent| traceparent.trace_id == record.trace_id);
    record.parent_span_id = trace::span_id(&header.parent_span_id)
        .or_else(|| callers_span.map(|traceparent| traceparent.span_id.clone()))
        .unwrap_or_default();
}
