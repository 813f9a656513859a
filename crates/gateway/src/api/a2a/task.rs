//! Turns an A2A message into a run, and a run into an A2A task.

use futures::{Stream, TryStreamExt};
use reach_json::{object, quote};
use reach_proto::{
    Code, Error, Json,
    names::check_label,
    time::{micros, rfc3339},
    v1::{self, NodeState, RunState},
};
use serde_json::value::RawValue;

use super::{
    error::{A2aError, ErrorKind},
    wire::{Artifact, Event, Message, Part, Parts, SendRequest, State, Status, Task, text_of},
};
use crate::runtime::HubClient;

/// A task's graph is named this, followed by its context's id if the client gave one.
const GRAPH_NAME_PREFIX: &str = "a2a";

/// Starts the run for a message. A message that is sent again gets the same run.
pub async fn submit(hub: &HubClient, request: &SendRequest) -> Result<v1::Run, A2aError> {
    check_request(hub, request).await?;
    let message = &request.message;
    let (intent, payload) = intent_and_payload(request)?;
    let node = v1::Node {
        id: "task".to_owned(),
        intent,
        payload: Some(Json::new(payload)),
        idempotency_key: message.message_id.clone(),
        ..Default::default()
    };
    let graph = v1::CreateRunRequest {
        graph_name: format!("{GRAPH_NAME_PREFIX} {}", message.context_id).trim_end().to_owned(),
        nodes: vec![node],
        idempotency_key: message.message_id.clone(),
        ..Default::default()
    };
    Ok(hub.scheduler().create_run(hub.request(graph)).await?.into_inner())
}

/// Refuses a message that is malformed, or that needs a part of A2A which the hub lacks.
async fn check_request(hub: &HubClient, request: &SendRequest) -> Result<(), A2aError> {
    let Message { message_id, context_id, task_id, role, parts, .. } = &request.message;
    // The JSON form of protobuf allows an enum's name or its number.
    let is_from_user = role == "ROLE_USER" || role == 1;
    if message_id.is_empty() || parts.is_empty() || !is_from_user {
        return Err(ErrorKind::InvalidParams.error("a message needs a `messageId`, the `role` ROLE_USER, and `parts`"));
    }
    if !task_id.is_empty() {
        // An unknown task gets an error of its own.
        find(hub, task_id).await?;
        return Err(
            ErrorKind::UnsupportedOperation.error("a task takes one message; leave `taskId` out to start another")
        );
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
    let data_parts: Vec<&RawValue> = message.parts.iter().filter_map(|part| part.data.as_deref()).collect();
    if data_parts.len() > 1 {
        return Err(ErrorKind::InvalidParams.error("a message may have one data part, which is the skill's payload"));
    }
    let skill = message.metadata.get("skill").or(request.metadata.get("skill"));
    let skill = skill.and_then(|skill| skill.as_str());
    if skill.is_none() && text.trim().is_empty() {
        return Err(
            ErrorKind::InvalidParams.error("say what is wanted in a text part, or name a skill in `metadata.skill`")
        );
    }
    let intent = skill.unwrap_or(text.trim()).to_owned();
    let payload = match data_parts.first() {
        Some(data) => data.get().to_owned(),
        None if skill.is_some() => object([("text", quote(&text).as_str())]),
        None => "{}".to_owned(),
    };
    Ok((intent, payload))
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

/// A run as a task. For a run that has ended, a summary without the node gives everything but the artifact.
pub fn from_run(run: &v1::Run) -> Task {
    let node = run.nodes.first().cloned().unwrap_or_default();
    let state = match (run.state(), run.error.as_ref().map(Error::kind)) {
        (RunState::Succeeded, _) => State::Completed,
        (RunState::Cancelled, _) => State::Canceled,
        (_, Some(Code::NoRoute | Code::InvalidPayload | Code::Rejected)) => State::Rejected,
        (RunState::Failed | RunState::TimedOut, _) => State::Failed,
        _ if v1::Request::awaited_in(&node.reason).is_some() => State::AuthRequired,
        _ if node.state() >= NodeState::Running => State::Working,
        _ => State::Submitted,
    };
    let note = match node.error.as_ref().or(run.error.as_ref()) {
        Some(error) => error.to_string(),
        None => node.reason,
    };
    let changed_at = run.finished_at.or(node.started_at).or(run.created_at);
    let context_id = context_id(run).unwrap_or_default().to_owned();
    let mut task = Task { id: run.run_id.clone(), context_id, ..Task::default() };
    task.status = status(&task, state, changed_at, note, None);
    if state == State::Completed
        && let Some(output) = node.output
    {
        task.artifacts.push(Artifact { artifact_id: "result".to_owned(), parts: output_parts(output) });
    }
    task
}

/// The task, and then each change of it until it has ended.
pub fn follow(hub: HubClient, run: v1::Run) -> impl Stream<Item = Result<Event, Error>> {
    async_stream::try_stream! {
        let mut last = from_run(&run);
        let mut ended = run.state().has_ended();
        yield Event::Task(from_run(&run));
        let watch = hub.request(v1::WatchRunRequest { run_id: run.run_id.clone(), ..Default::default() });
        let mut events = hub.scheduler().watch_run(watch).await?.into_inner();
        while !ended {
            let event = events.try_next().await?;
            let event = event.ok_or_else(|| Code::Unavailable.error("the task's events were cut"))?;
            if let Some(v1::Progress { note, data }) = event.progress {
                let working = status(&last, State::Working, event.at, note, data);
                yield status_update(&last, working);
            } else if !event.keepalive {
                let run = find(&hub, &last.id).await?;
                let mut current = from_run(&run);
                for artifact in std::mem::take(&mut current.artifacts) {
                    yield artifact_update(&last, artifact);
                }
                if current.status.state != last.status.state {
                    yield status_update(&last, current.status.clone());
                }
                last = current;
                ended = run.state().has_ended();
            }
        }
    }
}

fn status_update(task: &Task, status: Status) -> Event {
    Event::StatusUpdate { task_id: task.id.clone(), context_id: task.context_id.clone(), status }
}

fn artifact_update(task: &Task, artifact: Artifact) -> Event {
    Event::ArtifactUpdate { task_id: task.id.clone(), context_id: task.context_id.clone(), artifact, last_chunk: true }
}

/// A task's status. It has a message only if there is a note or data.
fn status(task: &Task, state: State, at: Option<prost_types::Timestamp>, note: String, data: Option<Json>) -> Status {
    let mut parts = Vec::new();
    if !note.is_empty() {
        parts.push(Part::text(note));
    }
    if let Some(data) = data {
        parts.push(data_part(data));
    }
    let timestamp = at.map(|at| rfc3339(micros(at)));
    if parts.is_empty() {
        return Status { state, message: None, timestamp };
    }
    let message = Message {
        message_id: format!("{}-{}", task.id, at.map_or(0, |at| micros(at).0)),
        context_id: task.context_id.clone(),
        task_id: task.id.clone(),
        role: "ROLE_AGENT".into(),
        parts,
        ..Message::default()
    };
    Status { state, message: Some(message), timestamp }
}

/// A string becomes a text part, and an object of the form `{"parts": [...]}` its own parts. Anything else is data.
fn output_parts(output: Json) -> Vec<Part> {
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
    vec![data_part(output)]
}

fn data_part(json: Json) -> Part {
    Part::data(RawValue::from_string(json.text).unwrap_or_default())
}
