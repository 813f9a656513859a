//! The task that takes one attempt from its delivery to its result.

use std::{sync::Arc, time::Instant};

use opentelemetry::context::FutureExt as _;
use reach_proto::{
    Json,
    time::duration,
    v1::{self, attempt_result::Outcome},
};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::{
    attempt::Signals,
    context::{Context, ContextParts},
    handler_driver::HandlerDriver,
    journal::Journal,
    replay::Replay,
    shared::SharedAgent,
    skills::SkillHandler,
};
use crate::{
    errors::{Failure, catch_panic},
    running_handler::RunningHandler,
    telemetry,
};

struct Ending {
    result: Result<String, Failure>,
    /// The replayed entry that succeeded last, if the handler never asked for it.
    skipped_entry_id: String,
}

impl From<Failure> for Ending {
    fn from(failure: Failure) -> Self {
        Self { result: Err(failure), skipped_entry_id: String::new() }
    }
}

pub(super) async fn run_attempt(agent: Arc<SharedAgent>, mut delivery: v1::Attempt, signals: Signals) {
    let attempt_id = delivery.attempt_id.clone();
    let payload = delivery.payload.take().unwrap_or_default();
    let permit = tokio::select! {
        biased;
        () = signals.forget.cancelled() => return,
        () = signals.cancel.cancelled() => None,
        permit = agent.held.start_when_ready(&attempt_id, &signals) => permit,
    };

    let handler = agent.skills.borrow().handler(&delivery.skill);
    let Ending { result, skipped_entry_id } = match (permit, handler) {
        (Some(permit), Some(handler)) => {
            run_handler(&agent, &handler, delivery, &payload.text, signals.cancel, permit).await
        }
        (_, None) => Failure::decline("the agent has no such skill").into(),
        (None, Some(_)) => Failure::new("it was cancelled before it started").into(),
    };
    let outcome = match result {
        Ok(text) => Outcome::Result(Json::new(text)),
        Err(Failure(outcome)) => outcome,
    };

    // The check is made under the lock. Otherwise the attempt could be dropped and delivered anew just after it, and
    // the new delivery would get this result.
    let mut table = agent.held.lock();
    if !signals.forget.is_cancelled() {
        table.finish(v1::AttemptResult { attempt_id, outcome: Some(outcome), skipped_entry_id });
    }
}

/// Runs the user's handler in its span, and records how long it took.
async fn run_handler(
    agent: &SharedAgent,
    handler: &SkillHandler,
    delivery: v1::Attempt,
    payload: &str,
    cancel: CancellationToken,
    permit: OwnedSemaphorePermit,
) -> Ending {
    let replay = match read_journal(agent, &delivery, &cancel).await {
        Ok(replay) => replay,
        Err(failure) => return failure.into(),
    };
    let skill = delivery.skill.clone();
    let began = Instant::now();
    let config = agent.client.config();
    let span = if config.enable_tracing {
        telemetry::start_handler_span(&agent.card.agent_id, &delivery, payload)
    } else {
        telemetry::call_span(&delivery)
    };
    let running = RunningHandler::new(config, &delivery.context);
    let suspend_after =
        (!delivery.at_most_once).then(|| handler.suspend_after_ms.map_or(config.suspend_after, duration));
    let context = Context::new(ContextParts {
        client: agent.client.for_handler(running.clone()),
        journal: Journal::new(delivery.attempt_id.clone(), agent.held.clone(), replay),
        delivery,
        span: telemetry::span_of(&span),
        cancel: cancel.clone(),
        max_result_bytes: agent.max_result_bytes.get().copied().unwrap_or(usize::MAX),
    });

    let work = catch_panic(async { (handler.run)(payload, context.clone()).await });
    let driving = HandlerDriver::new(context.journal(), permit, suspend_after).run(work, &cancel);
    let result = match running.run(driving).with_context(span.clone()).await {
        Err(suspension) => Err(Failure(Outcome::Suspended(suspension))),
        Ok(Ok(Ok(text))) if text.len() > context.max_result_bytes() => Err(Failure::oversized(text.len())),
        Ok(Ok(Err(Failure(Outcome::Declined(reason))))) if context.journal().lock().has_made_entry() => {
            Err(Failure::permanent(format!("it declined the call after it had begun its work: {reason}")))
        }
        Ok(Ok(result)) => result,
        Ok(Err(panic)) => Err(Failure::new(format!("the handler {panic}"))),
    };

    let skipped_entry_id = context.journal().lock().replay.skipped_entry_id().unwrap_or_default().to_owned();

    let label = outcome_label(&result, &context);
    let durations = agent.attempt_durations.with_label_values(&[skill.as_str(), label]);
    durations.observe(began.elapsed().as_secs_f64());
    telemetry::end_handler_span(&span, result.as_deref().map_err(|_| label));
    Ending { result, skipped_entry_id }
}

async fn read_journal(
    agent: &SharedAgent,
    delivery: &v1::Attempt,
    cancel: &CancellationToken,
) -> Result<Replay, Failure> {
    if !delivery.has_journal {
        return Ok(Replay::default());
    }
    // Few attempts come here. Without the box, the task of each would be three times as large.
    let reading = Box::pin(cancel.run_until_cancelled(Replay::read(&agent.client, &delivery.idempotency_key)));
    let read = reading.await.ok_or_else(|| Failure::new("it was cancelled before it started"))?;
    read.map_err(|error| Failure::new(format!("its journal cannot be read: {error}")))
}

/// The word for a handler's outcome in metrics and spans.
fn outcome_label(result: &Result<String, Failure>, context: &Context) -> &'static str {
    match result {
        Ok(_) => "succeeded",
        Err(Failure(Outcome::Declined(_))) => "declined",
        Err(Failure(Outcome::Suspended(_))) => "suspended",
        Err(_) if context.is_cancelled() => "cancelled",
        Err(_) => "failed",
    }
}
