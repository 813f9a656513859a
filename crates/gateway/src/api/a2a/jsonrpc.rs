//! Reads a JSON-RPC request, and writes the reply.

use axum::{
    body::Body,
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use reach_json::Tree;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{
    error::{A2aError, ErrorKind},
    reading::{Reader, field},
    wire::{Configuration, SendRequest, TaskQuery, Version},
};
use crate::api::request;

/// A JSON-RPC request, without its id.
#[derive(Deserialize)]
pub struct Call {
    jsonrpc: String,
    pub method: String,
    params: Option<Box<RawValue>>,
}

impl Call {
    /// The methods of version 0.3 have a slash, and those of 1.0 have none. Clients often leave the header out.
    pub fn version(&self) -> Version {
        if self.method.contains('/') { Version::V0_3 } else { Version::V1_0 }
    }

    pub fn params<T: DeserializeOwned>(&self) -> Result<T, A2aError> {
        let params = serde_json::from_str(self.params_text());
        params.map_err(|cause| ErrorKind::InvalidParams.error(format!("`params`: {cause}")))
    }

    pub fn send_request(&self) -> Result<SendRequest, A2aError> {
        if self.version() == Version::V1_0 {
            return self.params();
        }
        let params = Tree::new(self.params_text());
        let message =
            field(&params, "message").ok_or_else(|| ErrorKind::InvalidParams.error("`message` is missing"))?;
        let setting = |name| field(field(&params, "configuration")?, name).map(Tree::text);
        let configuration = Configuration {
            return_immediately: setting("blocking") == Some("false"),
            history_length: self.history_length(setting("historyLength").and_then(|text| text.parse().ok())),
            task_push_notification_config: setting("pushNotificationConfig").map(Value::from),
        };
        let metadata = field(&params, "metadata").and_then(|metadata| serde_json::from_str(metadata.text()).ok());
        let message = Reader { has_nested_data: false }.message(message);
        Ok(SendRequest { message, configuration, metadata: metadata.unwrap_or_default() })
    }

    pub fn task_query(&self) -> Result<TaskQuery, A2aError> {
        let query: TaskQuery = self.params()?;
        Ok(TaskQuery { history_length: self.history_length(query.history_length), ..query })
    }

    /// In version 0.3, a length of 0 asks for the whole history.
    fn history_length(&self, given: Option<usize>) -> Option<usize> {
        given.filter(|length| *length > 0 || self.version() == Version::V1_0)
    }

    fn params_text(&self) -> &str {
        self.params.as_deref().map_or("{}", RawValue::get)
    }
}

/// A request's id alone, which can be read even if the rest of the request is wrong.
#[derive(Deserialize)]
struct RequestId {
    id: Value,
}

/// Reads a request. It sets `id` as soon as that is known, so that the reply to a bad request can carry it.
pub async fn read(request: &Parts, body: Body, id: &mut Value) -> Result<Call, A2aError> {
    check_content_type(request)?;
    let body = request::read_body(body).await?;
    let text: &RawValue = serde_json::from_slice(&body)
        .map_err(|cause| ErrorKind::Parse.error(format!("the body is not JSON: {cause}")))?;
    if let Ok(found) = serde_json::from_str::<RequestId>(text.get()) {
        *id = found.id;
    }
    let call: Call = serde_json::from_str(text.get())
        .map_err(|cause| ErrorKind::InvalidRequest.error(format!("the body is no JSON-RPC request: {cause}")))?;
    if call.jsonrpc != "2.0" {
        return Err(ErrorKind::InvalidRequest.error("`jsonrpc` must be \"2.0\""));
    }
    check_version(request)?;
    Ok(call)
}

fn check_content_type(request: &Parts) -> Result<(), A2aError> {
    let media_type = header_text(request, "content-type").split(';').next().unwrap_or_default();
    if media_type.is_empty() || media_type.trim().ends_with("json") {
        return Ok(());
    }
    Err(ErrorKind::ContentTypeNotSupported.error("the `Content-Type` must be application/json"))
}

fn check_version(request: &Parts) -> Result<(), A2aError> {
    let version: Vec<_> = header_text(request, "a2a-version").split('.').take(2).collect();
    if matches!(version[..], [""] | ["0", "2" | "3"] | ["1", "0"]) {
        return Ok(());
    }
    Err(ErrorKind::VersionNotSupported.error("this hub speaks A2A 1.0 and 0.3; send `A2A-Version: 1.0`"))
}

/// A header's value. It is empty if the header is missing or is not text.
fn header_text<'a>(request: &'a Parts, name: &str) -> &'a str {
    request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The HTTP response to a request that failed.
pub fn failure(id: &Value, error: &A2aError) -> Response {
    (error.http_status(), json_response(error_reply(id, error))).into_response()
}

pub fn to_text(result: &impl Serialize) -> String {
    serde_json::to_string(result).expect("every key is text")
}

pub fn result_reply(id: &Value, result: &str) -> String {
    reply(id, "result", result)
}

pub fn error_reply(id: &Value, error: &A2aError) -> String {
    reply(id, "error", &error.to_json())
}

fn reply(id: &Value, field: &str, json: &str) -> String {
    let id = id.to_string();
    reach_json::object([("jsonrpc", "\"2.0\""), ("id", id.as_str()), (field, json)])
}

pub fn json_response(text: String) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], text).into_response()
}
