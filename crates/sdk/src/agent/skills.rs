//! Declaring skills, and the table of an agent's skills and their handlers.

use std::{collections::HashMap, sync::Arc};

use futures::future::BoxFuture;
use reach_proto::v1;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::context::Context;
use crate::errors::Failure;

/// A skill's declaration. A name alone, or a [`v1::Skill`], converts into one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Skill(v1::Skill);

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

    /// Whether the hub adds the input schema's defaults to a payload, as it does unless this is false. Turn it off if the
    /// handler's own type has them, as with `#[serde(default)]`.
    pub fn fill_defaults(self, fill: bool) -> Self {
        Self(v1::Skill { fill_defaults: Some(fill), ..self.0 })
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

    /// How many calls may be under way at once, on all agents together. Unless `by` is empty, each value of that field of
    /// the payload has the limit to itself.
    pub fn concurrency(self, limit: i32, by: &str) -> Self {
        Self(v1::Skill { concurrency: Some(v1::Concurrency { limit, by: by.to_owned() }), ..self.0 })
    }

    /// How many attempts may start in a span of time, on all agents together.
    pub fn rate(self, rate: v1::Rate) -> Self {
        Self(v1::Skill { rate: Some(rate), ..self.0 })
    }

    /// How long a durable handler only waits before it is unloaded, in place of its agent's setting.
    pub fn suspend_after_ms(self, ms: i64) -> Self {
        Self(v1::Skill { suspend_after_ms: Some(ms), ..self.0 })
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

/// A handler from JSON text to JSON text.
pub(super) type Handler = Box<dyn Fn(&str, Context) -> BoxFuture<'static, Result<String, Failure>> + Send + Sync>;

pub(super) struct SkillHandler {
    pub run: Handler,
    pub suspend_after_ms: Option<i64>,
}

/// All the skills of one agent.
#[derive(Default)]
pub(super) struct Skills {
    /// What the agent's card says.
    pub declared: Vec<v1::Skill>,
    handlers: HashMap<String, Arc<SkillHandler>>,
}

impl Skills {
    pub fn add(&mut self, skill: Skill, handler: Handler) {
        let Skill(declared) = skill;
        self.handlers.insert(
            declared.name.clone(),
            Arc::new(SkillHandler { run: handler, suspend_after_ms: declared.suspend_after_ms }),
        );
        self.declared.push(declared);
    }

    pub fn handler(&self, skill_name: &str) -> Option<Arc<SkillHandler>> {
        self.handlers.get(skill_name).cloned()
    }
}

/// Wraps a user's typed handler in one that reads and writes JSON text.
pub(super) fn json_handler<I, O, F>(handler: impl Fn(I, Context) -> F + Send + Sync + 'static) -> Handler
where
    I: DeserializeOwned,
    O: Serialize,
    F: Future<Output = Result<O, Failure>> + Send + 'static,
{
    Box::new(move |payload, context| {
        // The payload is read outside the future, which can then outlive the text.
        let work = serde_json::from_str(payload).map(|input| handler(input, context));
        Box::pin(async move {
            let work = work.map_err(unreadable_payload)?;
            let output = work.await?;
            serde_json::to_string(&output).map_err(unwritable_result)
        })
    })
}

fn unreadable_payload(cause: serde_json::Error) -> Failure {
    Failure::permanent(format!("the payload is not of the handler's type: {cause}"))
}

fn unwritable_result(cause: serde_json::Error) -> Failure {
    Failure::permanent(format!("the result cannot be written as JSON: {cause}"))
}
