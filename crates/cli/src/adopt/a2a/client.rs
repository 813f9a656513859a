//! The three requests that Reach makes of an A2A agent, in each version and binding.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use reach_gateway::a2a::{
    reading::{Reader, field},
    version_0_3,
    wire::{Event, Message, Task, Version},
};
use reach_json::{Tree, array, object, quote};
use reach_sdk::Failure;
use reqwest::{
    Method, StatusCode, Url,
    header::{HeaderMap, HeaderValue},
};

use crate::{
    adopt::{
        lenient_json,
        web::{self, Web},
    },
    terminal::short,
};

/// The errors of JSON-RPC for an unknown method, and for a version that is not supported.
const WRONG_VERSION_CODES: [&str; 2] = ["-32601", "-32009"];

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    JsonRpc,
    Http,
}

/// Where and how a card says to send messages.
#[derive(Clone, PartialEq)]
pub struct Interface {
    pub url: Url,
    pub binding: Binding,
    pub version: Version,
    /// Which of the agents at that address is meant. If the card names one, every request must.
    pub tenant: String,
}

#[derive(Clone)]
pub struct Client {
    web: Web,
    pub interface: Interface,
    /// The version that the agent really speaks. Cards are often wrong about that.
    version: Arc<Mutex<Version>>,
}

#[derive(Clone, Copy)]
enum Operation<'a> {
    Send(&'a Message),
    Get(&'a str),
    Cancel(&'a str),
}

struct Refusal {
    cause: anyhow::Error,
    kind: RefusalKind,
}

#[derive(PartialEq)]
enum RefusalKind {
    /// The agent does not know the request, and so has done nothing.
    WrongVersion,
    /// No answer of A2A has come.
    Outage,
    Overload,
    Other,
}

impl From<anyhow::Error> for Refusal {
    fn from(cause: anyhow::Error) -> Self {
        Self { cause, kind: RefusalKind::Outage }
    }
}

impl Refusal {
    fn into_failure(self) -> Failure {
        let message = format!("the A2A agent failed: {:#}", self.cause);
        let may_have_worked = self.kind == RefusalKind::Outage && !self.cause.is::<web::NotSent>();
        if may_have_worked { Failure::outcome_unknown(message) } else { Failure::new(message) }
    }
}

impl Client {
    pub fn new(web: Web, interface: Interface) -> Self {
        Self { web, version: Arc::new(Mutex::new(interface.version)), interface }
    }

    /// An agent may hold its answer until the task has ended, whatever it is asked.
    pub async fn send(&self, message: &Message) -> Result<Event, Failure> {
        let mut version = *self.version.lock();
        let result = match self.request(Operation::Send(message), version).await {
            Err(refusal) if refusal.kind == RefusalKind::WrongVersion => {
                version = if version == Version::V1_0 { Version::V0_3 } else { Version::V1_0 };
                let second = self.request(Operation::Send(message), version).await;
                second.map_err(|second| if second.kind == RefusalKind::WrongVersion { refusal } else { second })
            }
            outcome => outcome,
        };
        let result = result.map_err(Refusal::into_failure)?;
        *self.version.lock() = version;
        let answer = self.reader(version).answer(&Tree::new(&result));
        answer.ok_or_else(|| Refusal::from(anyhow!("it answered with neither a task nor a message")).into_failure())
    }

    /// It gives `None` while the agent cannot be reached.
    pub async fn get(&self, id: &str) -> anyhow::Result<Option<Task>> {
        let version = *self.version.lock();
        let result = match self.request(Operation::Get(id), version).await {
            Ok(result) => result,
            Err(refusal) if matches!(refusal.kind, RefusalKind::Outage | RefusalKind::Overload) => return Ok(None),
            Err(refusal) => return Err(refusal.cause),
        };
        match self.reader(version).answer(&Tree::new(&result)) {
            Some(Event::Task(task)) => Ok(Some(task)),
            _ => Err(anyhow!("it answered with no task")),
        }
    }

    pub async fn cancel(&self, id: &str) {
        let version = *self.version.lock();
        let _ = self.request(Operation::Cancel(id), version).await;
    }

    fn reader(&self, version: Version) -> Reader {
        Reader { has_nested_data: (version, self.interface.binding) == (Version::V0_3, Binding::Http) }
    }

    /// Gives the result as JSON text.
    async fn request(&self, operation: Operation<'_>, version: Version) -> Result<String, Refusal> {
        let params = self.params(operation, version);
        let (method, url, body) = match (self.interface.binding, operation) {
            (Binding::JsonRpc, _) => {
                let method = quote(rpc_method(operation, version));
                let body = object([("jsonrpc", "\"2.0\""), ("id", "1"), ("method", &method), ("params", &params)]);
                (Method::POST, self.interface.url.clone(), Some(body))
            }
            (Binding::Http, Operation::Get(_)) => (Method::GET, self.path_of(operation, version)?, None),
            (Binding::Http, _) => (Method::POST, self.path_of(operation, version)?, Some(params)),
        };
        let mut headers = HeaderMap::new();
        headers.insert("a2a-version", HeaderValue::from_static(if version == Version::V1_0 { "1.0" } else { "0.3" }));
        let answer = self.web.send(method, &url, headers, body.as_deref()).await?;
        let status = answer.status();
        self.result_in(status, &web::read_body(answer).await?)
    }

    fn result_in(&self, status: StatusCode, body: &str) -> Result<String, Refusal> {
        let json = lenient_json::repair(body);
        let reply = Tree::new(json.as_deref().unwrap_or("null"));
        if let Some(error) = field(&reply, "error").filter(|_| !web::is_denial(status)) {
            let code = field(error, "code").map(Tree::text).unwrap_or_default();
            let is_unknown_path = self.interface.binding == Binding::Http && status == StatusCode::NOT_FOUND;
            let is_wrong_version = WRONG_VERSION_CODES.contains(&code) || is_unknown_path;
            let kind = if is_wrong_version { RefusalKind::WrongVersion } else { RefusalKind::Other };
            return Err(Refusal { cause: anyhow!("it refused with {}", short(error.text(), 2000)), kind });
        }
        if !status.is_success() {
            let kind = match status {
                StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => RefusalKind::WrongVersion,
                StatusCode::TOO_MANY_REQUESTS => RefusalKind::Overload,
                _ if status.is_server_error() => RefusalKind::Outage,
                _ => RefusalKind::Other,
            };
            return Err(Refusal { cause: anyhow!(web::describe_status(status, body)), kind });
        }
        let result = if self.interface.binding == Binding::JsonRpc { field(&reply, "result") } else { Some(&reply) };
        Ok(result.context("its answer is not that of A2A")?.text().to_owned())
    }

    fn params(&self, operation: Operation<'_>, version: Version) -> String {
        let mut params = match operation {
            Operation::Get(id) | Operation::Cancel(id) if self.reader(version).has_nested_data => {
                vec![("name", quote(&format!("tasks/{id}")))]
            }
            Operation::Get(id) | Operation::Cancel(id) => vec![("id", quote(id))],
            Operation::Send(message) => {
                // Version 0.2 insists on the list of modes.
                let configuration = match version {
                    Version::V1_0 => r#"{"returnImmediately":true}"#,
                    Version::V0_3 => r#"{"blocking":false,"acceptedOutputModes":[]}"#,
                };
                vec![("message", self.write_message(message, version)), ("configuration", configuration.to_owned())]
            }
        };
        if version == Version::V1_0 && !self.interface.tenant.is_empty() {
            params.push(("tenant", quote(&self.interface.tenant)));
        }
        object(params.iter().map(|(name, value)| (*name, value.as_str())))
    }

    fn write_message(&self, message: &Message, version: Version) -> String {
        let of_1_0 = serde_json::to_string(message).expect("every key is text");
        match (version, self.interface.binding) {
            (Version::V1_0, _) => of_1_0,
            (Version::V0_3, Binding::JsonRpc) => version_0_3::message(message),
            (Version::V0_3, Binding::Http) => with_content(&of_1_0),
        }
    }

    fn path_of(&self, operation: Operation<'_>, version: Version) -> anyhow::Result<Url> {
        let mut url = self.interface.url.clone();
        let mut segments = url.path_segments_mut().ok().context("its address has no path")?;
        segments.pop_if_empty();
        match version {
            Version::V0_3 => segments.push("v1"),
            Version::V1_0 => segments.extend(Some(&self.interface.tenant).filter(|tenant| !tenant.is_empty())),
        };
        match operation {
            Operation::Send(_) => segments.push("message:send"),
            Operation::Get(id) => segments.extend(["tasks", id]),
            Operation::Cancel(id) => segments.extend(["tasks", &format!("{id}:cancel")]),
        };
        drop(segments);
        Ok(url)
    }
}

fn rpc_method(operation: Operation<'_>, version: Version) -> &'static str {
    match (operation, version) {
        (Operation::Send(_), Version::V1_0) => "SendMessage",
        (Operation::Get(_), Version::V1_0) => "GetTask",
        (Operation::Cancel(_), Version::V1_0) => "CancelTask",
        (Operation::Send(_), Version::V0_3) => "message/send",
        (Operation::Get(_), Version::V0_3) => "tasks/get",
        (Operation::Cancel(_), Version::V0_3) => "tasks/cancel",
    }
}

/// A message of 1.0 as the HTTP binding of 0.3 has it: its parts are its `content`, and data is an object under `data`.
fn with_content(message: &str) -> String {
    let message = Tree::new(message);
    let part = |part: &Tree<'_>| match part.get("data").map(Tree::text) {
        Some(data) if data.starts_with('{') => object([("data", &*object([("data", data)]))]),
        Some(value) => object([("data", &*object([("data", &*object([("value", value)]))]))]),
        None => part.text().to_owned(),
    };
    let content = array(message.get("parts").map(Tree::items).unwrap_or_default().iter().map(part));
    let others = message.fields().filter(|(name, _)| *name != "parts").map(|(name, value)| (name, value.text()));
    object(others.chain([("content", content.as_str())]))
}
