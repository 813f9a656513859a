//! One call of an adopted skill, and the questions that its server asks along the way.

use reach_card::AnswerSchema;
use reach_json::Faults;
use reach_proto::names::{LEAD, Name};
use reach_sdk::{Context, Error, v1};
use serde_json::Value;

pub struct AdoptedCall {
    pub context: Context,
    /// Who answers the server's questions.
    pub addressee: String,
}

impl AdoptedCall {
    pub fn new(context: Context, approver: Option<&Name>) -> Self {
        let caller = Name::stored(context.submitted_by().unwrap_or(context.caller()));
        let addressee = match approver {
            Some(approver) => approver.to_string(),
            // Nobody can answer in the name of a schedule.
            None if caller.is_reserved() => LEAD.to_owned(),
            None => caller.to_string(),
        };
        Self { context, addressee }
    }

    /// Gives the request once it has ended. The call's timeouts do not run meanwhile.
    pub async fn ask(&self, to: &str, question: &Value, answer_schema: Option<Value>) -> Result<v1::Request, Error> {
        let ask = self.context.ask("input", to, question);
        match answer_schema.filter(is_usable) {
            Some(schema) => ask.answer_schema(schema).answer().await,
            None => ask.answer().await,
        }
    }
}

/// If the hub cannot compile a schema, the server alone checks the answer.
fn is_usable(schema: &Value) -> bool {
    let mut faults = Faults::default();
    AnswerSchema::check(&schema.to_string(), "", &mut faults);
    faults.or(()).is_ok()
}
