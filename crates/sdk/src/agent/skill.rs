//! Declaring a skill, and running its handler.

use std::{any::Any, fmt::Display, panic::AssertUnwindSafe, sync::Arc};

use crate::telemetry;
use futures::{FutureExt, future::BoxFuture};
use opentelemetry::context::FutureExt as _;
use reach_json::clip;
use reach_proto::{
    Error, Json,
    v1::{self, attempt_result::Outcome},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Context, Core, holdings::Note};

/// A skill's declaration. A name alone, or a [`v1::Skill`], converts into one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Skill(pub(super) v1::Skill);

impl Skill {
    /// A skill that takes any payload. Free-text intents are routed by its description.
    pub fn new(name: &str, description: &str) -> Self {
        Self(v1::Skill { name: name.to_owned(), description: description.to_owned(), ..Default::default() })
    }

    /// Adds a request that this skill should get, as a caller would word it.
    pub fn example(mut self, request: &str) -> Self {
        self.0.examples.push(request.to_owned());
        self
    }

    /// What a payload must fit: JSON Schema, or the short form.
    pub fn input_schema(self, schema: Value) -> Self {
        Self(v1::Skill { input_schema: Some(schema.into()), ..self.0 })
    }

    /// What a result must fit.
    pub fn output_schema(self, schema: Value) -> Self {
        Self(v1::Skill { output_schema: Some(schema.into()), ..self.0 })
    }

    /// When a second attempt may start.
    pub fn delivery(self, delivery: v1::Delivery) -> Self {
        Self(v1::Skill { delivery: delivery.into(), ..self.0 })
    }

    /// Who must approve each call before it is delivered.
    pub fn requires_approval(self, approver: &str) -> Self {
        Self(v1::Skill { requires_approval: Some(approver.to_owned()), ..self.0 })
    }

    /// The longest silence of an attempt, for calls that set none.
    pub fn timeout_ms(self, ms: i64) -> Self {
        Self(v1::Skill { timeout_ms: Some(ms), ..self.0 })
    }

    /// The longest that a call may work, for calls that set none.
    pub fn max_duration_ms(self, ms: i64) -> Self {
        Self(v1::Skill { max_duration_ms: Some(ms), ..self.0 })
    }
}

impl From<&str> for Skill {
    fn from(name: &str) -> Self {
        Self::new(name, "")
    }
}

impl From<v1::Skill> for Skill {
    fn from(declared: v1::Skill) -> Self {
        Self(declared)
    }
}

/// Why a handler has no result. `?` makes one from any error; a nested call's is permanent.
#[derive(Clone, Debug)]
pub struct Failure(Outcome);

impl Failure {
    /// A failure after which the call may be tried again.
    pub fn new(message: impl Display) -> Self {
        Self::of(message, v1::Failure::default())
    }

    /// A failure that another attempt would repeat.
    pub fn permanent(message: impl Display) -> Self {
        Self::of(message, v1::Failure { permanent: true, ..Default::default() })
    }

    /// No work was done, and another agent should take the call.
    pub fn decline(reason: impl Display) -> Self {
        Self(Outcome::Declined(short(reason)))
    }

    /// The result would have at least this many bytes, which is past [`Context::max_result_bytes`].
    pub fn oversized(bytes: usize) -> Self {
        let oversized_bytes = bytes.try_into().unwrap_or(i64::MAX);
        Self::of("the result is too large", v1::Failure { oversized_bytes, ..Default::default() })
    }

    fn of(message: impl Display, rest: v1::Failure) -> Self {
        Self(Outcome::Failure(v1::Failure { message: short(message), ..rest }))
    }
}

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        match (&error as &dyn Any).downcast_ref::<Error>() {
            Some(nested) => Self::of(nested, v1::Failure { cause_code: nested.code.clone(), ..Default::default() }),
            None => Self::new(error),
        }
    }
}

fn short(message: impl Display) -> String {
    clip(&message.to_string(), 64 << 10).into_owned()
}

/// A handler from JSON text to JSON text.
pub(super) type Handler = Box<dyn Fn(&str, Context) -> BoxFuture<'static, Result<String, Failure>> + Send + Sync>;

pub(super) fn erase<I, O, F>(handler: impl Fn(I, Context) -> F + Send + Sync + 'static) -> Handler
where
    I: DeserializeOwned,
    O: Serialize,
    F: Future<Output = Result<O, Failure>> + Send + 'static,
{
    Box::new(move |payload, context| {
        let working = serde_json::from_str(payload).map(|input| handler(input, context));
        Box::pin(async move {
            let unfit = |cause| Failure::permanent(format!("the payload is not of the handler's type: {cause}"));
            serde_json::to_string(&working.map_err(unfit)?.await?)
                .map_err(|cause| Failure::permanent(format!("the result cannot be written as JSON: {cause}")))
        })
    })
}

/// Runs users' code. A panic becomes its message.
pub(super) async fn caught<T>(work: impl Future<Output = T>) -> Result<T, String> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        format!("panicked: {}", message.unwrap_or("with no message"))
    })
}

impl Core {
    /// Takes one attempt from its delivery to its result.
    pub(super) async fn work(self: Arc<Self>, mut attempt: v1::Attempt, cancel: CancellationToken) {
        let (attempt_id, payload) = (attempt.attempt_id.clone(), attempt.payload.take().unwrap_or_default());
        let slot = cancel.run_until_cancelled(self.slots.clone().acquire_owned()).await;
        let handler = self.skills.borrow().handlers.get(&attempt.skill).cloned();
        let result = match (slot, handler) {
            (Some(Ok(slot)), Some(handler)) => {
                self.holdings().note(Note::Started(attempt_id.clone()));
                self.handle(&handler, attempt, &payload.text, cancel, slot).await
            }
            (_, None) => Err(Failure::decline("the agent has no such skill")),
            _ => Err(Failure::new("it was cancelled before it started")),
        };
        let outcome = Some(result.map_or_else(|failure| failure.0, |text| Outcome::Result(Json::new(text))));
        self.holdings().note(Note::Result(v1::AttemptResult { attempt_id, outcome }));
    }

    async fn handle(
        self: &Arc<Self>,
        handler: &Handler,
        attempt: v1::Attempt,
        payload: &str,
        cancel: CancellationToken,
        slot: tokio::sync::OwnedSemaphorePermit,
    ) -> Result<String, Failure> {
        let (skill, began) = (attempt.skill.clone(), std::time::Instant::now());
        let span =
            telemetry::handler_context(&self.card.agent_id, &attempt, payload, self.client.0.config.enable_tracing);
        let context = Context::new(self.clone(), attempt, cancel, slot, telemetry::span_of(&span));
        let result = caught(async { handler(payload, context.clone()).await }).with_context(span.clone()).await;
        context.finish();
        let result = match result.unwrap_or_else(|panic| Err(Failure::new(format!("the handler {panic}")))) {
            Ok(text) if text.len() > context.max_result_bytes() => Err(Failure::oversized(text.len())),
            result => result,
        };
        let outcome = match &result {
            Ok(_) => "succeeded",
            Err(Failure(Outcome::Declined(_))) => "declined",
            Err(_) if context.is_cancelled() => "cancelled",
            Err(_) => "failed",
        };
        self.attempts.with_label_values(&[skill.as_str(), outcome]).observe(began.elapsed().as_secs_f64());
        telemetry::handled(&span, result.as_deref().map_err(|_| outcome));
        result
    }
}
