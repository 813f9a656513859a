//! Writes messages, tasks and events as version 0.3 of A2A has them, where each names its `kind`.

use reach_json::{array, object, quote};
use serde_json::json;

use super::{
    reading::{WRAPPED_DATA, state_name},
    wire::{Artifact, Event, Message, Part, Status, Task},
};

/// An object of the fields that have a value, which is JSON text.
fn object_of<const N: usize>(fields: [(&str, Option<String>); N]) -> String {
    object(fields.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?))))
}

fn text(text: &str) -> Option<String> {
    Some(quote(text))
}

fn unless_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| quote(text))
}

fn list<T>(items: &[T], write: fn(&T) -> String) -> Option<String> {
    Some(array(items.iter().map(write)))
}

fn part(part: &Part) -> String {
    let metadata = part.metadata.as_ref().map(|metadata| metadata.get().to_owned());
    if let Some(words) = &part.text {
        return object_of([("kind", text("text")), ("text", text(words)), ("metadata", metadata)]);
    }
    let Some(data) = part.data.as_ref().map(|data| data.get()) else {
        let file = object_of([
            ("bytes", part.raw.as_deref().map(quote)),
            ("uri", part.url.as_deref().map(quote)),
            ("name", unless_empty(&part.filename)),
            ("mimeType", unless_empty(&part.media_type)),
        ]);
        return object_of([("kind", text("file")), ("file", Some(file)), ("metadata", metadata)]);
    };
    if data.starts_with('{') {
        return object_of([("kind", text("data")), ("data", Some(data.to_owned())), ("metadata", metadata)]);
    }
    let mark = json!({WRAPPED_DATA: true}).to_string();
    object_of([("kind", text("data")), ("data", Some(object([("value", data)]))), ("metadata", Some(mark))])
}

/// A message, as JSON text.
pub fn message(message: &Message) -> String {
    object_of([
        ("kind", text("message")),
        ("messageId", text(&message.message_id)),
        ("contextId", unless_empty(&message.context_id)),
        ("taskId", unless_empty(&message.task_id)),
        ("role", text(if message.is_from_user() { "user" } else { "agent" })),
        ("parts", list(&message.parts, part)),
        ("metadata", (!message.metadata.is_empty()).then(|| json!(message.metadata).to_string())),
    ])
}

fn status(status: &Status) -> String {
    object_of([
        ("state", text(state_name(status.state))),
        ("message", status.message.as_ref().map(message)),
        ("timestamp", status.timestamp.as_deref().map(quote)),
    ])
}

fn artifact(artifact: &Artifact) -> String {
    object_of([("artifactId", text(&artifact.artifact_id)), ("parts", list(&artifact.parts, part))])
}

pub(super) fn task(task: &Task) -> String {
    object_of([
        ("kind", text("task")),
        ("id", text(&task.id)),
        ("contextId", text(&task.context_id)),
        ("status", Some(status(&task.status))),
        ("artifacts", list(&task.artifacts, artifact).filter(|_| !task.artifacts.is_empty())),
        ("history", list(&task.history, message).filter(|_| !task.history.is_empty())),
    ])
}

/// `is_final` says that the stream ends with it.
pub(super) fn event(event: &Event, is_final: bool) -> String {
    match event {
        Event::Task(whole) => task(whole),
        Event::Message(whole) => message(whole),
        Event::StatusUpdate { task_id, context_id, status: new } => object_of([
            ("kind", text("status-update")),
            ("taskId", text(task_id)),
            ("contextId", text(context_id)),
            ("status", Some(status(new))),
            ("final", Some(is_final.to_string())),
        ]),
        Event::ArtifactUpdate { task_id, context_id, artifact: new, append, last_chunk } => object_of([
            ("kind", text("artifact-update")),
            ("taskId", text(task_id)),
            ("contextId", text(context_id)),
            ("artifact", Some(artifact(new))),
            ("append", Some(append.to_string())),
            ("lastChunk", Some(last_chunk.to_string())),
        ]),
    }
}
