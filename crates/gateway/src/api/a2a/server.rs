//! Serves the methods of A2A.

use std::{convert::Infallible, pin::pin};

use axum::{
    extract::{Request, State},
    http::request::Parts,
    response::Response,
};
use futures::{Stream, StreamExt, TryStreamExt};
use reach_host::kept_alive;
use reach_proto::{Error, v1};
use serde_json::Value;

use super::{
    card, chunks,
    error::{A2aError, ErrorKind},
    following::{self, Chunks},
    history::task_with_history,
    jsonrpc::{self, Call},
    listing,
    submitting::submit,
    task, version_0_3,
    wire::{Event, SendRequest, State as TaskState, Task, Version},
};
use crate::{
    api::sse,
    runtime::{Gateway, HubClient},
};

/// Where a stream of a task's events ends, short of the task's end.
#[derive(Clone, Copy, PartialEq)]
enum StreamEnd {
    /// A client that has sent a message reads to the end of the stream before it answers a question.
    AtQuestion,
    OnlyWithTask,
}

pub(crate) async fn serve(State(gateway): State<Gateway>, request: Request) -> Response {
    let (request, body) = request.into_parts();
    let hub = HubClient { gateway, headers: request.headers.clone() };
    let mut id = Value::Null;
    let call = match jsonrpc::read(&request, body, &mut id).await {
        Ok(call) => call,
        Err(error) => return jsonrpc::failure(&id, &error),
    };
    match dispatch(&hub, &request, &call, &id).await {
        Ok(response) => response,
        Err(error) => jsonrpc::failure(&id, &error),
    }
}

async fn dispatch(hub: &HubClient, request: &Parts, call: &Call, id: &Value) -> Result<Response, A2aError> {
    let version = call.version();
    let result = match call.method.as_str() {
        "SendMessage" | "message/send" => {
            let task = send_message(hub, &call.send_request()?).await?;
            write_event(version, &Event::Task(task), true)
        }
        "SendStreamingMessage" | "message/stream" => {
            let params = call.send_request()?;
            let run = submit(hub, &params).await?;
            let mut task = task_with_history(hub, &run, params.configuration.history_length).await?;
            // This stream ends with its first event, which must then hold the words that lead up to the question.
            if task.status.state == TaskState::InputRequired {
                task.artifacts.extend(chunks::so_far(hub, &run).await?);
            }
            return Ok(stream_events(hub, id.clone(), events(hub.clone(), task, version, StreamEnd::AtQuestion)));
        }
        "GetTask" | "tasks/get" => {
            let query = call.task_query()?;
            let run = task::find(hub, &query.id).await?;
            write_task(version, &task_with_history(hub, &run, query.history_length).await?)
        }
        "SubscribeToTask" | "tasks/resubscribe" => {
            let run = task::find(hub, &call.task_query()?.id).await?;
            if run.state().has_ended() {
                return Err(ErrorKind::UnsupportedOperation.error("the task has ended; get it for its result"));
            }
            let task = task_with_history(hub, &run, None).await?;
            return Ok(stream_events(hub, id.clone(), events(hub.clone(), task, version, StreamEnd::OnlyWithTask)));
        }
        "CancelTask" | "tasks/cancel" => {
            let run = task::find(hub, &call.task_query()?.id).await?;
            let run = cancel_run(hub, run.run_id).await?;
            write_task(version, &task_with_history(hub, &run, None).await?)
        }
        "ListTasks" => jsonrpc::to_text(&listing::list(hub, &call.params()?).await?),
        "GetExtendedAgentCard" | "agent/getAuthenticatedExtendedCard" => {
            card::extended(hub, request).await?.to_string()
        }
        method if method.to_lowercase().contains("pushnotificationconfig") => {
            return Err(A2aError::push_not_supported());
        }
        method => {
            let method = reach_json::clip(method, 100);
            return Err(ErrorKind::MethodNotFound.error(format!("A2A has no method {method:?}")));
        }
    };
    Ok(jsonrpc::json_response(jsonrpc::result_reply(id, &result)))
}

/// Unless the client wants its answer at once, this waits until the task ends or needs an answer.
async fn send_message(hub: &HubClient, request: &SendRequest) -> Result<Task, A2aError> {
    let mut run = submit(hub, request).await?;
    if !request.configuration.return_immediately && !run.state().has_ended() {
        let task = task::read(hub, &run).await?;
        let mut state = task.status.state;
        let mut changes = pin!(following::changes(hub.clone(), task, Chunks::LeftOut));
        while !state.is_interrupted()
            && let Some(event) = changes.try_next().await?
        {
            state = event.state().unwrap_or(state);
        }
        run = task::find(hub, &run.run_id).await?;
    }
    Ok(task_with_history(hub, &run, request.configuration.history_length).await?)
}

async fn cancel_run(hub: &HubClient, run_id: String) -> Result<v1::Run, A2aError> {
    let request = hub.request(v1::CancelRunRequest { run_id, ..Default::default() });
    let run = hub.scheduler().cancel_run(request).await?.into_inner();
    if !matches!(run.state(), v1::RunState::Cancelled | v1::RunState::Running) {
        return Err(ErrorKind::TaskNotCancelable.error("the task has ended; get it for its result"));
    }
    Ok(run)
}

/// The task and then each of its changes, as JSON text.
fn events(hub: HubClient, task: Task, version: Version, end: StreamEnd) -> impl Stream<Item = Result<String, Error>> {
    let ends_stream = move |state: TaskState| {
        state.has_ended() || (state == TaskState::InputRequired && end == StreamEnd::AtQuestion)
    };
    async_stream::try_stream! {
        yield write_event(version, &Event::Task(task.clone()), false);
        if ends_stream(task.status.state) {
            // In version 0.3 only an update can say that it is the last.
            if version == Version::V0_3 {
                yield write_event(version, &following::status_update(&task, task.status.clone()), true);
            }
            return;
        }
        for await event in following::changes(hub, task, Chunks::Sent) {
            let event = event?;
            let is_final = event.state().is_some_and(ends_stream);
            yield write_event(version, &event, is_final);
            if is_final {
                break;
            }
        }
    }
}

fn write_event(version: Version, event: &Event, is_final: bool) -> String {
    match version {
        Version::V0_3 => version_0_3::event(event, is_final),
        Version::V1_0 => jsonrpc::to_text(event),
    }
}

fn write_task(version: Version, task: &Task) -> String {
    match version {
        Version::V0_3 => version_0_3::task(task),
        Version::V1_0 => jsonrpc::to_text(task),
    }
}

/// Sends a task's events as server-sent events, each of which is a JSON-RPC reply.
fn stream_events(
    hub: &HubClient,
    id: Value,
    events: impl Stream<Item = Result<String, Error>> + Send + 'static,
) -> Response {
    // `None` stands for a keepalive.
    let events = events.map_ok(Some).err_into::<tonic::Status>();
    let events = kept_alive(events, None, hub.gateway.shutdown_signal("WatchRun"));
    sse::response(events.map(move |event| {
        let text = match event {
            Ok(None) => sse::KEEPALIVE_COMMENT.to_owned(),
            Ok(Some(event)) => sse::data(&jsonrpc::result_reply(&id, &event)),
            Err(status) => sse::data(&jsonrpc::error_reply(&id, &A2aError::from(status))),
        };
        Ok::<_, Infallible>(text)
    }))
}
