//! A payload, and which schemas it fits.

use std::sync::Arc;

use reach_card::{Schema, Skill, Violation};
use reach_proto::{Code, Error};

/// A call's payload. Each schema is tried once, however often the call is matched while it waits.
#[derive(Clone, Debug, Default)]
pub struct Payload {
    text: Arc<str>,
    tried: Vec<Trial>,
}

/// What one schema made of the payload.
#[derive(Clone, Debug)]
struct Trial {
    schema: Arc<Schema>,
    /// If the payload is valid, its text with the defaults added, or `None` if it is used as it is.
    outcome: Result<Option<Arc<str>>, Violation>,
}

impl Payload {
    /// Wraps valid JSON text.
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), tried: Vec::new() }
    }

    /// The payload as the caller sent it.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The same, without a copy.
    pub fn shared(&self) -> Arc<str> {
        self.text.clone()
    }

    /// The payload as `skill` would get it: with its defaults, unless the handler has its own.
    pub fn for_skill(&mut self, skill: &Skill) -> Result<&str, &Violation> {
        let Some(schema) = &skill.input else { return Ok(&self.text) };
        if skill.takes_empty_payload && reach_json::is_empty_object(&self.text) {
            return Ok(&self.text);
        }
        let known = self.tried.iter().position(|trial| Arc::ptr_eq(&trial.schema, schema));
        let index = match known {
            Some(index) => index,
            None => {
                let outcome = match schema.admit(&self.text) {
                    Ok(Some(filled)) if skill.fills_defaults() => Ok(Some(Arc::<str>::from(filled))),
                    Ok(_) => Ok(None),
                    Err(violation) => Err(violation),
                };
                self.tried.push(Trial { schema: schema.clone(), outcome });
                self.tried.len() - 1
            }
        };
        let filled = self.tried[index].outcome.as_ref()?;
        Ok(filled.as_deref().unwrap_or(&self.text))
    }

    /// `INVALID_PAYLOAD` unless the payload fits at least one of a skill's versions.
    pub fn fit_any(&mut self, versions: &[Arc<Skill>]) -> Result<(), Error> {
        let mut refusal = None;
        for skill in versions {
            let Err(violation) = self.for_skill(skill) else { return Ok(()) };
            let name = skill.declared.name.as_str();
            let error = Code::InvalidPayload.error(format!("the payload does not fit `{name}`: {violation}"));
            refusal.get_or_insert(error.with("skill", name).with("field", violation.field.as_str()));
        }
        refusal.map_or(Ok(()), Err)
    }
}
