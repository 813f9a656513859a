//! Reads the messages and tasks of any version and binding of A2A, and passes over whatever is missing or unknown.

use heck::AsSnakeCase;
use reach_json::{Kind, Tree};
use serde_json::value::RawValue;

use super::wire::{AGENT, Artifact, Event, Message, Part, State, Status, Task, USER};

/// How version 0.3, whose data is always an object, marks another value that it has put under `value`.
pub const WRAPPED_DATA: &str = "data_part_compat";

/// The states in the order of their numbers, without `TASK_STATE_`.
const STATES: [(&str, State); 9] = [
    ("unspecified", State::Unspecified),
    ("submitted", State::Submitted),
    ("working", State::Working),
    ("completed", State::Completed),
    ("failed", State::Failed),
    ("canceled", State::Canceled),
    ("input-required", State::InputRequired),
    ("rejected", State::Rejected),
    ("auth-required", State::AuthRequired),
];

/// Reads what one peer has sent.
#[derive(Clone, Copy)]
pub struct Reader {
    /// The HTTP binding of version 0.3 puts a data part's value under a second `data`.
    pub has_nested_data: bool,
}

/// A field by its name in camel case or in snake case, unless it is null.
pub fn field<'a, 'text>(tree: &'a Tree<'text>, name: &str) -> Option<&'a Tree<'text>> {
    let value = tree.get(name).or_else(|| tree.get(&AsSnakeCase(name).to_string()))?;
    (value.kind() != Kind::Null).then_some(value)
}

/// A field's text. Any other value counts as empty.
pub fn text(tree: &Tree<'_>, name: &str) -> String {
    optional_text(tree, name).unwrap_or_default()
}

/// A field's items. Any other value counts as an empty list.
pub fn items<'a, 'text>(tree: &'a Tree<'text>, name: &str) -> &'a [Tree<'text>] {
    field(tree, name).map(Tree::items).unwrap_or_default()
}

fn optional_text(tree: &Tree<'_>, name: &str) -> Option<String> {
    Some(field(tree, name)?.as_str()?.into_owned())
}

fn raw(tree: &Tree<'_>) -> Option<Box<RawValue>> {
    RawValue::from_string(tree.text().to_owned()).ok()
}

/// A state as version 0.3 spells it.
pub fn state_name(state: State) -> &'static str {
    let known = STATES[1..].iter().find(|(_, each)| *each == state);
    known.map_or("unknown", |(name, _)| name)
}

fn state(written: &Tree<'_>) -> State {
    let found = match written.as_str() {
        Some(name) => {
            let name = name.to_ascii_lowercase().replace('_', "-").replace("cancelled", "canceled");
            STATES.iter().find(|(known, _)| *known == name.trim_start_matches("task-state-"))
        }
        None => written.text().parse::<usize>().ok().and_then(|number| STATES.get(number)),
    };
    found.map_or(State::Unspecified, |(_, state)| *state)
}

impl Reader {
    /// The answer to a message: a task or a message, bare or under its name.
    pub fn answer(self, tree: &Tree<'_>) -> Option<Event> {
        if let Some(task) = field(tree, "task") {
            return Some(Event::Task(self.task(task)));
        }
        if field(tree, "status").is_some() || text(tree, "kind") == "task" {
            return Some(Event::Task(self.task(tree)));
        }
        let message = field(tree, "message").or(field(tree, "msg")).unwrap_or(tree);
        let has_parts = field(message, "parts").or(field(message, "content")).is_some();
        has_parts.then(|| Event::Message(self.message(message)))
    }

    /// A task. Its status has no time, if that is not text.
    pub fn task(self, tree: &Tree<'_>) -> Task {
        let status = field(tree, "status").map(|status| Status {
            state: field(status, "state").map(state).unwrap_or_default(),
            message: field(status, "message").or(field(status, "update")).map(|message| self.message(message)),
            timestamp: optional_text(status, "timestamp"),
        });
        let artifact = |artifact: &Tree<'_>| Artifact {
            artifact_id: text(artifact, "artifactId"),
            parts: self.parts(items(artifact, "parts")),
        };
        Task {
            id: text(tree, "id"),
            context_id: text(tree, "contextId"),
            status: status.unwrap_or_default(),
            artifacts: items(tree, "artifacts").iter().map(artifact).collect(),
            history: items(tree, "history").iter().map(|message| self.message(message)).collect(),
        }
    }

    /// A message. It is the agent's unless it says that it is the user's.
    pub fn message(self, tree: &Tree<'_>) -> Message {
        let role = field(tree, "role").map(|role| role.text().trim_matches('"').to_ascii_lowercase());
        let is_from_user = matches!(role.as_deref(), Some("user" | "role_user" | "1"));
        let parts = field(tree, "parts").or(field(tree, "content")).map(Tree::items).unwrap_or_default();
        let metadata = field(tree, "metadata").and_then(|metadata| serde_json::from_str(metadata.text()).ok());
        Message {
            message_id: text(tree, "messageId"),
            context_id: text(tree, "contextId"),
            task_id: text(tree, "taskId"),
            role: if is_from_user { USER } else { AGENT }.into(),
            parts: self.parts(parts),
            metadata: metadata.unwrap_or_default(),
        }
    }

    fn parts(self, parts: &[Tree<'_>]) -> Vec<Part> {
        parts.iter().map(|part| self.part(part)).collect()
    }

    fn part(self, tree: &Tree<'_>) -> Part {
        let file = field(tree, "file").unwrap_or(tree);
        let first_text = |names: &[&str]| names.iter().find_map(|name| optional_text(file, name));
        let mut part = Part {
            text: optional_text(tree, "text"),
            raw: first_text(&["raw", "bytes", "fileWithBytes"]),
            url: first_text(&["url", "uri", "fileWithUri"]),
            filename: first_text(&["filename", "name"]).unwrap_or_default(),
            media_type: first_text(&["mediaType", "mimeType"]).unwrap_or_default(),
            metadata: field(tree, "metadata").and_then(raw),
            data: None,
        };
        // A null is the part's data only if it has nothing else.
        let has_other_content = part.text.is_some() || part.is_file();
        let mut data = tree.get("data").filter(|data| data.kind() != Kind::Null || !has_other_content);
        if self.has_nested_data {
            data = data.map(|data| data.get("data").unwrap_or(data));
        }
        if field(tree, "metadata").and_then(|metadata| metadata.get(WRAPPED_DATA)).is_some() {
            data = data.map(|data| data.get("value").unwrap_or(data));
            part.metadata = None;
        }
        Part { data: data.and_then(raw), ..part }
    }
}
