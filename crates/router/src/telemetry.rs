//! The router's metrics, and the log line and the span of a call.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use reach_proto::{Error, json};
use reach_telemetry::{
    metrics::{HistogramVec, IntCounterVec, UNLABELLED, counter, durations, gauge, skill_labels},
    spans::{self, KeyValue, Span, SpanKind, text},
};

use crate::{
    engine::Engine,
    rules::{Dispatcher, Key, Record},
};

/// How often the gauges are set.
const CENSUS: Duration = Duration::from_secs(1);

static ENDED: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("reach_calls_total", "Calls that have ended", &["team", "skill", "state"]));
static RETRIES: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("reach_call_retries_total", "Retries of calls that have ended", &["team", "skill"]));
static DURATIONS: LazyLock<HistogramVec> = LazyLock::new(|| {
    durations("reach_call_duration_seconds", "Time from a call's arrival to its outcome", &["team", "skill"])
});
static REFUSED: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("reach_call_refusals_total", "Calls that were answered with no outcome", &["code"]));

/// A call's row has been written. If that was its outcome, the call is reported.
pub fn stored(key: &Key, record: &Record) {
    let Some(finished_at) = record.finished_at else { return };
    let ([team, skill], state) =
        (skill_labels(&key.team, &record.skill), json::choice("reach.v1.CallState", record.state));
    ENDED.with_label_values(&[team, skill, &state]).inc();
    RETRIES.with_label_values(&[team, skill]).inc_by(record.retries.unsigned_abs().into());
    // A key that is cancelled before its call comes has no beginning.
    if record.trace_id.is_empty() {
        return;
    }
    DURATIONS.with_label_values(&[team, skill]).observe((finished_at - record.created_at).max(0) as f64 / 1e6);
    let (trace_id, error) = (&record.trace_id, record.error.as_ref().map(|error| error.code.as_str()));
    if error.is_some() {
        tracing::info!(team = %key.team, skill = record.skill, agent = record.agent_id, error, trace_id, "call {state}");
    }
    if spans::are_on_for(trace_id) {
        Span {
            name: format!("invoke_agent {}", record.agent_id).trim_end().to_owned(),
            kind: SpanKind::Client,
            trace_id,
            span_id: &record.span_id,
            parent_span_id: if record.handler_span_id.is_empty() {
                &record.parent_span_id
            } else {
                &record.handler_span_id
            },
            times: [record.created_at, finished_at].map(spans::time),
            error,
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
        }
        .export();
    }
}

pub fn refused(error: &Error) {
    REFUSED.with_label_values(&[error.kind().name()]).inc();
}

pub async fn keep_gauges(engine: Engine) -> anyhow::Result<()> {
    let waiting = gauge("reach_waiting_calls", "Calls that wait for a slot on this router", &["team", "skill"]);
    let totals = [
        ("reach_connected_agents", "Agents whose streams this router holds"),
        ("reach_slots", "Their slots"),
        ("reach_slots_in_use", "Those that hold an attempt"),
        ("reach_slots_stuck", "Those whose handlers were cancelled, and have not returned"),
    ];
    let totals = totals.map(|(name, help)| gauge(name, help, &[]).with_label_values(UNLABELLED));
    // A series that has been there stays, at 0, since an autoscaler cannot read one that is missing.
    let mut lengths = HashMap::<[String; 2], usize>::new();
    while let Some(census) = engine.ask(Dispatcher::census).await {
        lengths.values_mut().for_each(|length| *length = 0);
        for ((team, skill), calls) in &census.waiting {
            *lengths.entry(skill_labels(team, skill).map(str::to_owned)).or_default() += calls;
        }
        lengths.iter().for_each(|(labels, length)| waiting.with_label_values(labels).set(*length as i64));
        let counts = [census.agents, census.slots, census.slots_in_use, census.slots_stuck];
        totals.iter().zip(counts).for_each(|(total, count)| total.set(count as i64));
        tokio::time::sleep(CENSUS).await;
    }
    Ok(())
}
