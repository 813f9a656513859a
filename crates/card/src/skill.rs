//! A skill with its schemas compiled.

use std::sync::Arc;

use reach_json::{Faults, child_place};
use reach_proto::{
    Json,
    names::{Name, check_label},
    options::Options,
    v1,
};

use crate::Schema;

/// A skill whose schemas are ready to use.
#[derive(Debug)]
pub struct Skill {
    /// The skill as its card gives it.
    pub declared: v1::Skill,
    /// What a payload must fit.
    pub input: Option<Arc<Schema>>,
    /// What a result must fit.
    pub output: Option<Arc<Schema>>,
    /// `{}` reaches it as it is. A saved graph takes its own input then, and checks that.
    pub takes_empty_payload: bool,
}

impl Skill {
    /// Compiles the skill at `place`. A schema with a fault is left out.
    pub fn compile(declared: v1::Skill, place: &str, faults: &mut Faults) -> Self {
        match check_label(&declared.name) {
            Err(fault) if declared.name.is_empty() => faults.add_missing(&child_place(place, "name"), fault),
            Err(fault) => faults.add(child_place(place, "name"), fault),
            Ok(()) => {}
        }
        let is_valid_approver = declared.requires_approval.as_deref().is_none_or(|name| Name::member(name).is_ok());
        let is_valid_wait = declared.suspend_after_ms.is_none_or(|ms| ms >= 0);
        (Options { place, faults })
            .duration("timeout_ms", declared.timeout_ms)
            .duration("max_duration_ms", declared.max_duration_ms)
            .require(is_valid_wait, "suspend_after_ms", "must be 0 or more")
            .require(is_valid_approver, "requires_approval", "must be null, or the approver's name");
        if let Some(concurrency) = &declared.concurrency {
            (Options { place: &child_place(place, "concurrency"), faults }).limit("limit", Some(concurrency.limit));
        }
        if let Some(rate) = &declared.rate {
            (Options { place: &child_place(place, "rate"), faults })
                .limit("limit", Some(rate.limit))
                .duration("per_ms", rate.per_ms)
                .require(rate.name.len() <= 256, "name", "must have at most 256 bytes");
        }
        let input = compile_if_given(&declared.input_schema, &child_place(place, "input_schema"), faults);
        let output = compile_if_given(&declared.output_schema, &child_place(place, "output_schema"), faults);
        Self { declared, input, output, takes_empty_payload: false }
    }

    /// Whether the hub adds the input schema's defaults to a payload. If not, the handler has its own.
    pub fn fills_defaults(&self) -> bool {
        self.declared.fill_defaults.unwrap_or(true)
    }
}

fn compile_if_given(schema: &Option<Json>, place: &str, faults: &mut Faults) -> Option<Arc<Schema>> {
    let text = Json::given(schema)?;
    Schema::compile(text, place, faults).map(Arc::new)
}
