//! The router's metrics, and the log line and the span of a call.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use parking_lot::Mutex;
use reach_proto::{Error, json, names::Name, time::Micros, usage::Amounts, v1::CallState};
use reach_telemetry::{
    audit,
    metrics::{
        CounterVec, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, UNLABELLED, amounts, counter, durations, gauge,
        skill_labels,
    },
    spans::{self, KeyValue, Span, SpanKind, text},
};

use crate::rules::{CallKey, CallRecord, Load};

static ENDED: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("reach_calls_total", "Calls that have ended", &["team", "skill", "state"]));
static RETRIES: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("reach_call_retries_total", "Retries of calls that have ended", &["team", "skill"]));
static DURATIONS: LazyLock<HistogramVec> = LazyLock::new(|| {
    durations("reach_call_duration_seconds", "Time from a call's arrival to its outcome", &["team", "skill"])
});
static REFUSED: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("reach_call_refusals_total", "Calls that were answered with no outcome", &["code"]));

static USAGE: LazyLock<CounterVec> =
    LazyLock::new(|| amounts("reach_usage_total", "What handlers have reported using", &["team", "skill", "name"]));

/// How many names of usage get series of their own. Further ones are counted under `*`.
const MAX_USAGE_NAMES: usize = 50;

pub fn usage_stored(team: &str, skill: &str, usage: &Amounts) {
    static KNOWN_NAMES: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    let [team, skill] = skill_labels(team, skill);
    let mut known = KNOWN_NAMES.lock();
    for (name, amount) in usage.floats() {
        if known.len() < MAX_USAGE_NAMES {
            known.insert(name.to_owned());
        }
        USAGE.with_label_values(&[team, skill, if known.contains(name) { name } else { "*" }]).inc_by(amount);
    }
}

/// A call's row has been written. If that was its outcome, the call is reported, with what it has used itself.
pub fn call_stored(key: &CallKey, record: &CallRecord, usage: &Amounts) {
    let Some(finished_at) = record.finished_at else { return };
    let [team, skill] = skill_labels(&key.team, &record.skill);
    let state = json::choice("reach.v1.CallState", record.state.into());
    ENDED.with_label_values(&[team, skill, &state]).inc();
    RETRIES.with_label_values(&[team, skill]).inc_by(record.retries.unsigned_abs().into());
    if record.state == CallState::Cancelled {
        audit_cancel(key, record);
    }
    // A key that is cancelled before its call comes has no beginning.
    let trace_id = &record.trace_id;
    if trace_id.is_empty() {
        return;
    }
    DURATIONS.with_label_values(&[team, skill]).observe((finished_at - record.created_at).to_duration().as_secs_f64());
    if let Some(Error { code: error, .. }) = &record.error {
        tracing::info!(team = %key.team, skill = record.skill, agent = record.agent_id, error, trace_id, "call {state}");
    }
    if spans::are_on_for(trace_id) {
        export_span(key, record, finished_at, usage);
    }
}

/// A run that cancels its calls is logged by its scheduler, under the name of whoever cancelled it.
fn audit_cancel(key: &CallKey, record: &CallRecord) {
    let by = record.error.as_ref().map(|error| error.detail("cancelled_by")).unwrap_or_default();
    if let Some(by) = by.as_str().filter(|by| !Name::stored(by).is_reserved()) {
        audit::record("cancel_call", &key.team, by, &key.text);
    }
}

pub fn call_refused(error: &Error) {
    REFUSED.with_label_values(&[error.kind().name()]).inc();
}

fn export_span(key: &CallKey, record: &CallRecord, finished_at: Micros, usage: &Amounts) {
    let has_handler_span = !record.handler_span_id.is_empty();
    let mut span = Span {
        name: format!("invoke_agent {}", record.agent_id).trim_end().to_owned(),
        kind: SpanKind::Client,
        trace_id: &record.trace_id,
        span_id: &record.span_id,
        parent_span_id: if has_handler_span { &record.handler_span_id } else { &record.parent_span_id },
        times: [record.created_at, finished_at].map(spans::time),
        error: record.error.as_ref().map(|error| error.code.as_str()),
        attributes: vec![
            text("gen_ai.operation.name", "invoke_agent"),
            text("gen_ai.provider.name", "reach"),
            text("gen_ai.agent.id", &record.agent_id),
            text("gen_ai.agent.name", &record.agent_id),
            text("reach.team", &key.team),
            text("reach.skill", &record.skill),
            text("reach.from", &record.from),
            text("reach.idempotency_key", &key.text),
            KeyValue::new("reach.attempts", i64::from(record.attempts)),
        ],
    };
    for (name, amount) in usage.floats() {
        span.attributes.push(KeyValue::new(format!("reach.usage.{name}"), amount));
        if matches!(name, "input_tokens" | "output_tokens") {
            span.attributes.push(KeyValue::new(format!("gen_ai.usage.{name}"), amount as i64));
        }
    }
    span.export();
}

/// The gauges of waiting calls and of slots.
pub struct LoadGauges {
    waiting: IntGaugeVec,
    /// A series that has been there stays, at 0, since an autoscaler cannot read one that is missing.
    waiting_by_labels: HashMap<[String; 2], usize>,
    agents: IntGauge,
    slots: IntGauge,
    slots_in_use: IntGauge,
    slots_stuck: IntGauge,
}

impl LoadGauges {
    pub fn register() -> Self {
        let total = |name, help| gauge(name, help, &[]).with_label_values(UNLABELLED);
        Self {
            waiting: gauge("reach_waiting_calls", "Calls that wait for a slot on this router", &["team", "skill"]),
            waiting_by_labels: HashMap::new(),
            agents: total("reach_connected_agents", "Agents whose streams this router holds"),
            slots: total("reach_slots", "Their slots"),
            slots_in_use: total("reach_slots_in_use", "Those that hold an attempt"),
            slots_stuck: total("reach_slots_stuck", "Those whose handlers were cancelled, and have not returned"),
        }
    }

    pub fn set(&mut self, load: &Load) {
        self.waiting_by_labels.values_mut().for_each(|calls| *calls = 0);
        for ((team, skill), calls) in &load.waiting {
            *self.waiting_by_labels.entry(skill_labels(team, skill).map(str::to_owned)).or_default() += calls;
        }
        for (labels, calls) in &self.waiting_by_labels {
            self.waiting.with_label_values(labels).set(*calls as i64);
        }
        self.agents.set(load.slots.agents as i64);
        self.slots.set(load.slots.slots as i64);
        self.slots_in_use.set(load.slots.in_use as i64);
        self.slots_stuck.set(load.slots.stuck as i64);
    }
}
