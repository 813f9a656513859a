//! A server's question to its user, as a request to a member of the team.

use reach_sdk::{Failure, Json, v1::RequestStatus};
use serde_json::{Map, Value, json};

use super::tools::with_dialect;
use crate::adopt::asking::AdoptedCall;

/// Asks `to`, and gives the answer as MCP has it.
pub async fn elicit(call: &AdoptedCall, to: &str, params: &Value) -> Result<Value, Failure> {
    let mut question = json!({"message": params["message"].as_str().unwrap_or_default()});
    let is_link = params["mode"] == "url";
    let schema = &params["requestedSchema"];
    if is_link {
        question["url"] = params["url"].clone();
    }
    // With no fields to fill in, the answer is a yes or a no, and not free text.
    let no_fields = json!({"type": "object"});
    let fields = if is_link || !schema.is_object() { &no_fields } else { schema };
    let answer_schema = Some(without_required_defaults(with_dialect(fields)));
    let request = call.ask(to, &question, answer_schema).await?;
    Ok(match request.status() {
        RequestStatus::Approved if is_link => json!({"action": "accept"}),
        RequestStatus::Approved => json!({"action": "accept", "content": content(&request.response_payload, schema)}),
        RequestStatus::Rejected => json!({"action": "decline"}),
        _ => json!({"action": "cancel"}),
    })
}

/// A field that has a default need not be given, since a form would have shown it filled in.
fn without_required_defaults(mut schema: Value) -> Value {
    let properties = schema["properties"].clone();
    if let Some(required) = schema.get_mut("required").and_then(Value::as_array_mut) {
        required.retain(|name| properties[name.as_str().unwrap_or_default()]["default"].is_null());
    }
    schema
}

fn content(answer: &Option<Json>, schema: &Value) -> Map<String, Value> {
    let mut fields = answer.as_ref().and_then(|answer| answer.value().as_object().cloned()).unwrap_or_default();
    if schema["properties"].get("reason").is_none() {
        fields.shift_remove("reason");
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        if !field["default"].is_null() {
            fields.entry(name).or_insert_with(|| field["default"].clone());
        }
    }
    fields
}
