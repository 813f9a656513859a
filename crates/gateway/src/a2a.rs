//! The team as one agent of A2A 1.0, over JSON-RPC. A task is a run of one node, so it outlives its client and gateway.

pub mod card;
mod listing;
mod refusal;
mod task;
pub mod wire;

use std::{convert::Infallible, pin::pin};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use futures::{Stream, StreamExt, TryStreamExt};
use reach_host::kept_alive;
use reach_proto::{Error, v1};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use self::{
    refusal::{Kind, Refusal},
    wire::{Event, SendRequest, TaskId},
};
use crate::{Gateway, answer, errand::Errand, request};

#[derive(Deserialize)]
struct Call {
    jsonrpc: String,
    method: String,
    params: Option<Box<RawValue>>,
}

pub(crate) async fn serve(State(gateway): State<Gateway>, request: Request) -> Response {
    let (request, body) = request.into_parts();
    let (errand, mut id) = (Errand { gateway, headers: request.headers.clone() }, Value::Null);
    match read(&request, body, &mut id).await {
        Ok(call) => carry_out(errand, &request, &call, &id).await,
        Err(refusal) => Err(refusal),
    }
    .unwrap_or_else(|refusal| (refusal.http(), json(reply::<()>(&id, Err(refusal)))).into_response())
}

async fn read(request: &Parts, body: Body, id: &mut Value) -> Result<Call, Refusal> {
    #[derive(Deserialize)]
    struct Identified {
        id: Value,
    }
    let header = |name| request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if !header("content-type").split(';').take(1).all(|kind| kind.is_empty() || kind.trim().ends_with("json")) {
        return Err(Kind::ContentTypeNotSupported.because("the `Content-Type` must be application/json"));
    }
    let body = request::bytes(body).await?;
    let text: &RawValue =
        serde_json::from_slice(&body).map_err(|cause| Kind::Parse.because(format!("the body is not JSON: {cause}")))?;
    *id = serde_json::from_str(text.get()).map_or(Value::Null, |Identified { id }| id);
    let call: Call = serde_json::from_str(text.get())
        .map_err(|cause| Kind::InvalidRequest.because(format!("the body is no JSON-RPC request: {cause}")))?;
    if call.jsonrpc != "2.0" {
        return Err(Kind::InvalidRequest.because("`jsonrpc` must be \"2.0\""));
    }
    // With no header, the standard means 0.3. Its methods have other names, so one of 1.0's can only mean 1.0.
    match header("a2a-version") {
        "" if !call.method.contains('/') => Ok(call),
        version if version.split('.').take(2).eq(["1", "0"]) => Ok(call),
        _ => Err(Kind::VersionNotSupported.because("this hub speaks A2A 1.0; send `A2A-Version: 1.0`")),
    }
}

async fn carry_out(errand: Errand, request: &Parts, call: &Call, id: &Value) -> Result<Response, Refusal> {
    Ok(match call.method.as_str() {
        "SendMessage" => {
            let asked: SendRequest = call.params()?;
            let mut run = task::submit(&errand, &asked).await?;
            if !asked.configuration.return_immediately {
                let mut events = pin!(task::follow(errand.clone(), run.clone()));
                while events.try_next().await?.is_some_and(|event| !event.is_interrupted()) {}
                run = task::find(&errand, &run.run_id).await?;
            }
            result(id, Event::Task(task::of(&run)))
        }
        "SendStreamingMessage" => {
            let run = task::submit(&errand, &call.params()?).await?;
            stream(&errand, id.clone(), task::follow(errand.clone(), run))
        }
        "GetTask" => result(id, task::of(&task::find(&errand, &call.params::<TaskId>()?.id).await?)),
        "SubscribeToTask" => {
            let run = task::find(&errand, &call.params::<TaskId>()?.id).await?;
            if run.state().has_ended() {
                return Err(Kind::UnsupportedOperation.because("the task has ended; GetTask gives its result"));
            }
            stream(&errand, id.clone(), task::follow(errand.clone(), run))
        }
        "CancelTask" => {
            let run_id = task::find(&errand, &call.params::<TaskId>()?.id).await?.run_id;
            let cancel = errand.request(v1::CancelRunRequest { run_id, ..Default::default() });
            let run = errand.scheduler().cancel_run(cancel).await?.into_inner();
            if !matches!(run.state(), v1::RunState::Cancelled | v1::RunState::Running) {
                return Err(Kind::TaskNotCancelable.because("the task has ended; GetTask gives its result"));
            }
            result(id, task::of(&run))
        }
        "ListTasks" => result(id, listing::list(&errand, &call.params()?).await?),
        "GetExtendedAgentCard" => result(id, card::extended(&errand, request).await?),
        method if method.contains("PushNotificationConfig") => return Err(Refusal::no_push()),
        method => {
            return Err(
                Kind::MethodNotFound.because(format!("A2A 1.0 has no method {:?}", reach_json::clip(method, 100)))
            );
        }
    })
}

impl Call {
    fn params<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        let text = self.params.as_deref().map_or("{}", RawValue::get);
        serde_json::from_str(text).map_err(|cause| Kind::InvalidParams.because(format!("`params`: {cause}")))
    }
}

fn stream(errand: &Errand, id: Value, events: impl Stream<Item = Result<Event, Error>> + Send + 'static) -> Response {
    let events = kept_alive(
        events.map_ok(|event| Some(std::sync::Arc::new(event))).err_into(),
        None,
        errand.gateway.moves_on("WatchRun"),
    );
    answer::event_stream(events.map(move |event| {
        let event = event.map_err(Refusal::from).transpose();
        Ok::<_, Infallible>(event.map_or_else(
            || answer::COMMENT.to_owned(),
            |event| answer::data(&reply(&id, event.as_deref().map_err(Refusal::clone))),
        ))
    }))
}

fn result(id: &Value, result: impl Serialize) -> Response {
    json(reply(id, Ok(result)))
}

fn reply<T: Serialize>(id: &Value, outcome: Result<T, Refusal>) -> String {
    let (field, text) = match outcome {
        Ok(result) => ("result", serde_json::to_string(&result).expect("every key is text")),
        Err(refusal) => ("error", refusal.to_json()),
    };
    reach_json::object([("jsonrpc", "\"2.0\""), ("id", &id.to_string()), (field, &text)])
}

fn json(text: String) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], text).into_response()
}
