//! The messages of JSON-RPC, as a client sends and reads them.

use reach_json::{Kind, Tree, object, quote};
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

use crate::{
    adopt::{lenient_json, web::NotSent},
    terminal::short,
};

pub const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
const INTERNAL_ERROR: i64 = -32603;

/// What a server has sent. Ids and results are JSON text.
pub enum Incoming {
    /// `id` is `None` if it cannot be that of one of this client's requests.
    Answer {
        id: Option<u64>,
        outcome: Result<String, Fault>,
    },
    Request {
        id: String,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
}

/// What is sent to a server.
#[derive(Clone)]
pub struct Outgoing {
    pub text: String,
    /// The id of a request.
    pub id: Option<u64>,
    /// What goes with it over HTTP.
    pub headers: HeaderMap,
}

/// Why a request has no result.
#[derive(Clone, Debug, Default)]
pub struct Fault {
    pub message: String,
    /// The server has answered, with a JSON-RPC error or with something that is of no use.
    pub is_answer: bool,
    pub code: Option<i64>,
    pub data: Value,
    pub status: Option<StatusCode>,
    /// The request has not reached the server.
    pub is_unsent: bool,
    /// The server does not know the session, and so has done nothing.
    pub has_lost_session: bool,
    /// The server has answered as one of the older transport does.
    pub is_older_transport: bool,
}

impl Fault {
    pub fn new(message: impl std::fmt::Display) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    /// For the refusal of a request that named a session. Servers say with 400 or with 404 that they do not know that one.
    pub fn within_session(self) -> Self {
        let is_about_request = matches!(self.code, Some(METHOD_NOT_FOUND | INVALID_PARAMS | INTERNAL_ERROR));
        let has_fitting_status = matches!(self.status, Some(StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND));
        Self { has_lost_session: has_fitting_status && !is_about_request, ..self }
    }

    /// For a request that has had no answer.
    pub fn may_have_been_served(&self) -> bool {
        !self.is_unsent && !self.status.is_some_and(|status| status.is_client_error())
    }

    pub fn is_overload(&self) -> bool {
        matches!(self.status, Some(StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE))
    }

    fn of_error(error: &Tree<'_>) -> Self {
        let error = value_of(Some(error));
        let message = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned);
        Self {
            is_answer: true,
            code: error["code"].as_i64(),
            data: error["data"].clone(),
            ..Self::new(short(&message, 2000))
        }
    }
}

impl From<anyhow::Error> for Fault {
    fn from(cause: anyhow::Error) -> Self {
        Self { is_unsent: cause.is::<NotSent>(), ..Self::new(format_args!("{cause:#}")) }
    }
}

/// The messages in a line, an event or a body. There are none in a log line, even in one that is JSON.
pub fn parse(text: &str) -> Vec<Incoming> {
    let Some(text) = lenient_json::repair(text) else { return Vec::new() };
    let tree = Tree::new(&text);
    match tree.kind() {
        Kind::Array => tree.items().iter().filter_map(incoming).collect(),
        _ => incoming(&tree).into_iter().collect(),
    }
}

fn incoming(message: &Tree<'_>) -> Option<Incoming> {
    let given = |name| message.get(name).filter(|value| value.kind() != Kind::Null);
    let is_marked = message.get("jsonrpc").is_some();
    if let Some(method) = given("method").and_then(Tree::as_str).map(String::from) {
        let params = value_of(given("params"));
        return match given("id") {
            // A log of HTTP requests has a `method` too.
            _ if !is_marked && !method.contains('/') && method != "ping" => None,
            Some(id) => Some(Incoming::Request { id: id.text().to_owned(), method, params }),
            None => Some(Incoming::Notification { method, params }),
        };
    }
    let id = own_id(&value_of(given("id")));
    // A log line may have an `id` and an `error` too.
    if !is_marked && id.is_none() {
        return None;
    }
    let outcome = match (given("error"), message.get("result")) {
        (Some(error), _) => Err(Fault::of_error(error)),
        (None, Some(result)) => Ok(result.text().to_owned()),
        (None, None) if is_marked && id.is_some() => Err(Fault::new("its answer has neither `result` nor `error`")),
        (None, None) => return None,
    };
    Some(Incoming::Answer { id, outcome })
}

/// A server may give 7 back as "7" or as 7.0.
pub fn own_id(id: &Value) -> Option<u64> {
    let number = id.as_f64().or_else(|| id.as_str()?.parse().ok())?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
}

pub fn value_of(tree: Option<&Tree<'_>>) -> Value {
    tree.and_then(|tree| serde_json::from_str(tree.text()).ok()).unwrap_or_default()
}

/// Python's client also takes a word or a number for a boolean.
pub fn is_true(value: &Value) -> bool {
    *value == true || *value == 1 || value.as_str().is_some_and(|word| word.eq_ignore_ascii_case("true"))
}

/// A request if it has an `id`, and else a notification.
pub fn request_text(id: Option<u64>, method: &str, params: &str) -> String {
    let id = id.map(|id| id.to_string());
    let method = quote(method);
    let fields =
        [("jsonrpc", Some("\"2.0\"")), ("id", id.as_deref()), ("method", Some(&method)), ("params", Some(params))];
    // JSON has line breaks only between its tokens, and one would end the message on standard I/O.
    object(fields.into_iter().filter_map(|(name, value)| Some((name, value?)))).replace(['\n', '\r'], " ")
}

/// `kind` is `result` or `error`.
pub fn answer_text(id: &str, kind: &str, value: &Value) -> String {
    object([("jsonrpc", "\"2.0\""), ("id", id), (kind, &value.to_string())])
}
