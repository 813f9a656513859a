//! The messages of A2A 1.0 in JSON, as far as Reach uses them. A part's data stays text, so its numbers keep their digits.

#![expect(missing_docs, reason = "A2A's specification describes each field")]

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Part {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub filename: String,
    #[serde(alias = "media_type", skip_serializing_if = "String::is_empty")]
    pub media_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Box<RawValue>>,
}

/// The result of a skill that has more to give than one value.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Parts {
    pub parts: Vec<Part>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    #[serde(alias = "message_id")]
    pub message_id: String,
    #[serde(alias = "context_id", skip_serializing_if = "String::is_empty")]
    pub context_id: String,
    #[serde(alias = "task_id", skip_serializing_if = "String::is_empty")]
    pub task_id: String,
    pub role: Value,
    pub parts: Vec<Part>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub metadata: Map<String, Value>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize)]
pub enum State {
    #[default]
    #[serde(rename = "TASK_STATE_UNSPECIFIED")]
    Unspecified,
    #[serde(rename = "TASK_STATE_SUBMITTED")]
    Submitted,
    #[serde(rename = "TASK_STATE_WORKING")]
    Working,
    #[serde(rename = "TASK_STATE_AUTH_REQUIRED")]
    AuthRequired,
    #[serde(rename = "TASK_STATE_INPUT_REQUIRED")]
    InputRequired,
    #[serde(rename = "TASK_STATE_COMPLETED")]
    Completed,
    #[serde(rename = "TASK_STATE_FAILED")]
    Failed,
    #[serde(rename = "TASK_STATE_CANCELED")]
    Canceled,
    #[serde(rename = "TASK_STATE_REJECTED")]
    Rejected,
}

#[derive(Clone, Default, Serialize)]
pub struct Status {
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<String>,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    pub artifact_id: String,
    pub parts: Vec<Part>,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: String,
    pub context_id: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Artifact>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Message>,
}

/// The answer to a message, or one event of a stream.
#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    Task(Task),
    Message(Message),
    StatusUpdate { task_id: String, context_id: String, status: Status },
    ArtifactUpdate { task_id: String, context_id: String, artifact: Artifact, append: bool, last_chunk: bool },
}

#[derive(Deserialize)]
pub struct SendRequest {
    pub message: Message,
    #[serde(default)]
    pub configuration: Configuration,
    #[serde(default)]
    pub metadata: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Configuration {
    #[serde(alias = "return_immediately")]
    pub return_immediately: bool,
    #[serde(alias = "history_length")]
    pub history_length: Option<usize>,
    #[serde(alias = "task_push_notification_config")]
    pub task_push_notification_config: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskQuery {
    pub id: String,
    #[serde(alias = "history_length")]
    pub history_length: Option<usize>,
}

/// The versions that differ on the wire. Version 0.2 is read and written as 0.3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V0_3,
    V1_0,
}

pub const USER: &str = "ROLE_USER";
pub const AGENT: &str = "ROLE_AGENT";

impl Message {
    pub fn is_from_user(&self) -> bool {
        // The JSON form of protobuf allows an enum's name or its number.
        self.role == USER || self.role == 1
    }
}

impl State {
    /// Whether the task waits for somebody other than its agent.
    pub fn is_interrupted(self) -> bool {
        matches!(self, Self::AuthRequired | Self::InputRequired)
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Canceled | Self::Rejected)
    }
}

impl Task {
    /// Keeps the latest `length` messages of its history.
    pub fn cut_history(&mut self, length: Option<usize>) {
        let surplus = self.history.len().saturating_sub(length.unwrap_or(usize::MAX));
        self.history.drain(..surplus);
    }
}

impl Part {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }

    pub fn data(data: Box<RawValue>) -> Self {
        Self { data: Some(data), ..Self::default() }
    }

    /// A data part for JSON that has been checked.
    pub fn json(text: impl Into<String>) -> Self {
        Self::data(RawValue::from_string(text.into()).unwrap_or_default())
    }

    /// Whether it says anything of its content: a file's name, metadata, or a type other than plain text.
    pub fn has_labels(&self) -> bool {
        let has_metadata =
            self.metadata.as_ref().is_some_and(|metadata| reach_json::Tree::new(metadata.get()).fields().len() > 0);
        has_metadata || !self.filename.is_empty() || !matches!(self.media_type.as_str(), "" | "text/plain")
    }

    pub fn is_file(&self) -> bool {
        self.raw.is_some() || self.url.is_some()
    }
}

/// The text parts, a line each.
pub fn text_of(parts: &[Part]) -> String {
    parts.iter().filter_map(|part| part.text.as_deref()).collect::<Vec<_>>().join("\n")
}

impl Event {
    /// The task's state from now on, if the event says.
    pub fn state(&self) -> Option<State> {
        match self {
            Self::Task(Task { status, .. }) | Self::StatusUpdate { status, .. } => Some(status.state),
            Self::Message(_) | Self::ArtifactUpdate { .. } => None,
        }
    }
}
