//! Turns an A2A message into a run, or into the answer that a task waits for.

use reach_json::{object, quote};
use reach_proto::{Json, names::check_label, v1};
use serde_json::value::RawValue;

use super::{
    answering,
    error::{A2aError, ErrorKind},
    task::{self, NODE_ID},
    wire::{Message, Part, SendRequest, text_of},
};
use crate::runtime::HubClient;

/// Gives the run of the message's task. A message that is sent again does nothing more.
pub async fn submit(hub: &HubClient, request: &SendRequest) -> Result<v1::Run, A2aError> {
    check_request(request)?;
    let message = &request.message;
    if !message.task_id.is_empty() {
        answering::answer(hub, message).await?;
        return Ok(task::find(hub, &message.task_id).await?);
    }
    let (intent, payload) = intent_and_payload(request)?;
    let node = v1::Node {
        id: NODE_ID.to_owned(),
        intent,
        payload: Some(Json::new(payload)),
        idempotency_key: message.message_id.clone(),
        ..Default::default()
    };
    let graph = v1::CreateRunRequest {
        graph_name: task::graph_name(&message.context_id),
        nodes: vec![node],
        idempotency_key: message.message_id.clone(),
        ..Default::default()
    };
    Ok(hub.scheduler().create_run(hub.request(graph)).await?.into_inner())
}

/// Refuses a message that is malformed, or that needs a part of A2A which the hub lacks.
fn check_request(request: &SendRequest) -> Result<(), A2aError> {
    let Message { message_id, context_id, parts, .. } = &request.message;
    if message_id.is_empty() || parts.is_empty() || !request.message.is_from_user() {
        return Err(ErrorKind::InvalidParams.error("a message needs a `messageId`, the user's `role`, and `parts`"));
    }
    if parts.iter().filter(|part| part.data.is_some()).count() > 1 {
        return Err(ErrorKind::InvalidParams.error("a message may have one data part, which is the skill's payload"));
    }
    if request.configuration.task_push_notification_config.is_some() {
        return Err(A2aError::push_not_supported());
    }
    if parts.iter().any(Part::is_file) {
        return Err(ErrorKind::ContentTypeNotSupported.error("skills take text and data, and no files"));
    }
    if !context_id.is_empty()
        && let Err(fault) = check_label(context_id)
    {
        return Err(ErrorKind::InvalidParams.error(format!("`contextId` {fault}")));
    }
    Ok(())
}

/// The intent is `metadata.skill`, or else the text. The payload is the data part, or else any text that is left over.
fn intent_and_payload(request: &SendRequest) -> Result<(String, String), A2aError> {
    let message = &request.message;
    let text = text_of(&message.parts);
    let data: Option<&RawValue> = message.parts.iter().find_map(|part| part.data.as_deref());
    let skill = message.metadata.get("skill").or(request.metadata.get("skill"));
    let skill = skill.and_then(|skill| skill.as_str());
    if skill.is_none() && text.trim().is_empty() {
        return Err(
            ErrorKind::InvalidParams.error("say what is wanted in a text part, or name a skill in `metadata.skill`")
        );
    }
    let intent = skill.unwrap_or(text.trim()).to_owned();
    let payload = match data {
        Some(data) => data.get().to_owned(),
        None if skill.is_some() => object([("text", quote(&text).as_str())]),
        None => "{}".to_owned(),
    };
    Ok((intent, payload))
}
