//! Turns a run into an A2A task.

use prost_types::Timestamp;
use reach_proto::{
    Code, Error, Json,
    time::{micros, rfc3339},
    v1::{self, NodeState, RunState},
};

use super::{
    requests::TaskRequests,
    wire::{AGENT, Artifact, Message, Part, Parts, State, Status, Task},
};
use crate::runtime::HubClient;

/// A task's graph is named this, followed by its context's id if the client gave one.
const GRAPH_NAME_PREFIX: &str = "a2a";
/// The id of its one node.
pub const NODE_ID: &str = "task";

pub fn graph_name(context_id: &str) -> String {
    format!("{GRAPH_NAME_PREFIX} {context_id}").trim_end().to_owned()
}

/// The run of the task with this id. A run that is not a task counts as unknown.
pub async fn find(hub: &HubClient, id: &str) -> Result<v1::Run, Error> {
    let request = hub.request(v1::GetRunRequest { run_id: id.to_owned(), page_size: 1, ..Default::default() });
    let unknown = || Code::NotFound.error(format!("there is no task {:?}", reach_json::clip(id, 100)));
    let run = match hub.scheduler().get_run(request).await {
        Ok(response) => response.into_inner(),
        Err(status) if status.code() == tonic::Code::NotFound => return Err(unknown()),
        Err(status) => return Err(status.into()),
    };
    if context_id(&run).is_none() {
        return Err(unknown());
    }
    Ok(run)
}

/// The id of a task's context, which is the run's own if the client gave none. It is `None` if the run is not a task.
pub fn context_id(run: &v1::Run) -> Option<&str> {
    if run.node_count != 1 {
        return None;
    }
    match run.graph_name.strip_prefix(GRAPH_NAME_PREFIX)? {
        "" => Some(&run.run_id),
        rest => rest.strip_prefix(' '),
    }
}

/// A run as a task, without its history. For a run that has ended, a summary without the node gives everything but the
/// artifact, and the requests do not matter.
pub fn from_run(run: &v1::Run, requests: &TaskRequests) -> Task {
    let context_id = context_id(run).unwrap_or_default().to_owned();
    let mut task = Task { id: run.run_id.clone(), context_id, ..Task::default() };
    if !run.state().has_ended()
        && let Some(status) = requests.interruption(&task)
    {
        return Task { status, ..task };
    }
    let node = run.nodes.first().cloned().unwrap_or_default();
    let state = match (run.state(), run.error.as_ref().map(Error::kind)) {
        (RunState::Succeeded, _) => State::Completed,
        (RunState::Cancelled, _) => State::Canceled,
        (_, Some(Code::NoRoute | Code::InvalidPayload | Code::Rejected)) => State::Rejected,
        (RunState::Failed | RunState::TimedOut, _) => State::Failed,
        _ if node.state() >= NodeState::Running || node.attempts > 0 => State::Working,
        _ => State::Submitted,
    };
    let note = match node.error.as_ref().or(run.error.as_ref()) {
        Some(error) => error.to_string(),
        None => node.reason,
    };
    let changed_at = run.finished_at.or(requests.last_ending()).or(node.started_at).or(run.created_at);
    task.status = status(&task, state, changed_at, note, None);
    if state == State::Completed
        && let Some(output) = node.output
    {
        task.artifacts.push(Artifact { artifact_id: "result".to_owned(), parts: output_parts(output) });
    }
    task
}

/// The same, with the requests of an open run read first.
pub async fn read(hub: &HubClient, run: &v1::Run) -> Result<Task, Error> {
    let requests = if run.state().has_ended() { TaskRequests::default() } else { TaskRequests::read(hub, run).await? };
    Ok(from_run(run, &requests))
}

/// A task's status. It has a message only if there is a note or data.
pub fn status(task: &Task, state: State, at: Option<Timestamp>, note: String, data: Option<Json>) -> Status {
    let mut parts = Vec::new();
    if !note.is_empty() {
        parts.push(Part::text(note));
    }
    if let Some(data) = data {
        parts.push(Part::json(data.text));
    }
    let timestamp = at.map(|at| rfc3339(micros(at)));
    if parts.is_empty() {
        return Status { state, message: None, timestamp };
    }
    let message = Message {
        message_id: format!("{}-{}", task.id, at.map_or(0, |at| micros(at).0)),
        context_id: task.context_id.clone(),
        task_id: task.id.clone(),
        role: AGENT.into(),
        parts,
        ..Message::default()
    };
    Status { state, message: Some(message), timestamp }
}

/// A string becomes a text part, and an object of the form `{"parts": [...]}` its own parts. Anything else is data.
pub fn output_parts(output: Json) -> Vec<Part> {
    if let Ok(text) = serde_json::from_str::<String>(&output.text) {
        return vec![Part::text(text)];
    }
    let has_content = |part: &Part| part.text.is_some() || part.data.is_some() || part.is_file();
    // Serde would also read a struct from an array.
    let is_object = output.text.trim_start().starts_with('{');
    if is_object
        && let Ok(Parts { parts }) = serde_json::from_str::<Parts>(&output.text)
        && !parts.is_empty()
        && parts.iter().all(has_content)
    {
        return parts;
    }
    vec![Part::json(output.text)]
}
