//! The scheduler's metrics, and the log lines and the span of a run.

use std::sync::LazyLock;

use reach_proto::{
    json,
    names::Team,
    time::{Micros, micros},
    trace::new_span_id,
    v1::{Run, RunEvent, RunNode},
};
use reach_telemetry::{
    metrics::{HistogramVec, IntCounterVec, IntGauge, UNLABELLED, counter, durations, gauge},
    spans::{self, Span, SpanKind, text},
};

use crate::Scheduler;

pub static ACTIVE_RUNS: LazyLock<IntGauge> =
    LazyLock::new(|| gauge("reach_active_runs", "Runs that this scheduler owns", &[]).with_label_values(UNLABELLED));
static DURATIONS: LazyLock<HistogramVec> =
    LazyLock::new(|| durations("reach_run_duration_seconds", "Time from a run's submission to its end", &["state"]));
static STEPS: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("reach_steps_total", "Nodes that have ended, and were not skipped", &["state"]));

pub fn step_ended(run: &Run, node: &RunNode, event: &RunEvent) {
    let state = json::choice("reach.v1.NodeState", event.state);
    STEPS.with_label_values(&[&state]).inc();
    let ms = node.started_at.zip(event.at).map_or(0, |(from, to)| (micros(to) - micros(from)) / 1000);
    let (error, trace_id) = (event.error.as_ref().map(|error| error.code.as_str()), &run.trace_id);
    tracing::info!(run = run.run_id, node = event.node_id, agent = node.agent_id, ms, error, trace_id, "step {state}");
}

/// A run's span ends with its first ending. Each retry is a span under it.
pub fn run_ended(scheduler: &Scheduler, team: &Team, run: &Run, retried_at: Option<Micros>) {
    let state = json::choice("reach.v1.RunState", run.state);
    let [began, ended] =
        [retried_at.or(run.created_at.map(micros)), run.finished_at.map(micros)].map(Option::unwrap_or_default);
    DURATIONS.with_label_values(&[&state]).observe((ended - began).max(0) as f64 / 1e6);
    tracing::info!(run = run.run_id, graph = run.graph_name, trace_id = run.trace_id, "run {state}");
    if !spans::are_on_for(&run.trace_id) {
        return;
    }
    let (store, team, run) = (scheduler.store.clone(), team.clone(), run.clone());
    scheduler.tasks.spawn_graceful("a run's span", async move {
        let own = reach_graph::Run::span_id(&run.run_id).to_owned();
        let (span_id, parent_span_id) = match retried_at {
            Some(_) => (new_span_id(), own),
            None => (own, store.parent_span_id(&run.run_id).await.unwrap_or_default()),
        };
        Span {
            name: format!("invoke_workflow {}", run.graph_name).trim_end().to_owned(),
            kind: SpanKind::Internal,
            trace_id: &run.trace_id,
            span_id: &span_id,
            parent_span_id: &parent_span_id,
            times: [began, ended].map(spans::time),
            error: run.error.as_ref().map(|error| error.code.as_str()),
            attributes: vec![
                text("gen_ai.operation.name", "invoke_workflow"),
                text("gen_ai.workflow.name", &run.graph_name),
                text("reach.team", &team),
                text("reach.run.id", &run.run_id),
                text("reach.run.state", &state),
                text("reach.from", &run.from),
            ],
        }
        .export();
        Ok(())
    });
}
