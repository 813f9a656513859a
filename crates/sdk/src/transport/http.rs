//! The HTTP transport: JSON, server-sent events and the agents' WebSocket.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use http::{HeaderMap, StatusCode, Uri, header::ACCEPT};
use prost::Name;
use reach_json::{Limits, Tree};
use reach_proto::{
    Code, Error, json,
    v1::{ConnectRequest, ConnectResponse},
};
use tokio::io::AsyncBufReadExt;
use tokio_tungstenite::tungstenite::{self, Message, client::IntoClientRequest, protocol::WebSocketConfig};
use tokio_util::io::StreamReader;

use super::{
    http_request::HttpRequest,
    identity::Identity,
    shared::{Events, NO_CONNECTION, causes, not_a_gateway},
};
use crate::{
    rpc::{RpcKind, route},
    telemetry::current_span,
};

pub struct Http {
    client: reqwest::Client,
    /// The hub's URL without its leading `http`, such as `s://hub:8080`. With `ws` before it, it is the WebSocket's.
    address: String,
    identity: Identity,
}

impl Http {
    pub fn new(url: &Uri, identity: Identity) -> Result<Self, Error> {
        // No wait is longer than 25 s, and no stream is quiet for longer than 15 s.
        let mut builder =
            reqwest::Client::builder().connect_timeout(Duration::from_secs(5)).read_timeout(Duration::from_secs(45));
        if url.scheme_str() != Some("https") {
            // Without TLS, a machine need have no certificates.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.no_proxy().build().map_err(connection_error)?;
        let address = url.to_string().trim_start_matches("http").trim_end_matches('/').to_owned();
        Ok(Self { client, address, identity })
    }

    pub async fn send<M: Name, A: Name + Default>(&self, request: &M) -> Result<A, Error> {
        let response = self.identity.send(|headers| self.request(headers, request, RpcKind::Plain)).await?;
        let body = response.text().await.map_err(connection_error)?;
        read_answer(&body)
    }

    pub async fn watch<M: Name, A: Name + Default + 'static>(&self, request: &M) -> Result<Events<A>, Error> {
        self.identity.open(|headers| self.read_events(headers, request)).await
    }

    pub async fn connect(&self, frames: BoxStream<'static, ConnectRequest>) -> Result<Events<ConnectResponse>, Error> {
        self.identity.open(|headers| self.open_socket(headers, frames)).await
    }

    async fn read_events<M: Name, A: Name + Default + 'static>(
        &self,
        headers: HeaderMap,
        request: &M,
    ) -> Result<Events<A>, Error> {
        let response = self.request(headers, request, RpcKind::Streaming).await?;
        let bytes = response.bytes_stream().map_err(std::io::Error::other);
        let mut lines = StreamReader::new(bytes).lines();
        let cursor_field = &route::<M>(RpcKind::Streaming).options.cursor_field;
        Ok(Box::pin(async_stream::try_stream! {
            let mut event = EventFields::default();
            while let Some(line) = lines.next_line().await.map_err(connection_error)? {
                match line.split_once(": ") {
                    Some(("id", id)) => event.id = id.to_owned(),
                    Some(("event", name)) => event.name = name.to_owned(),
                    Some(("data", data)) => yield std::mem::take(&mut event).read(data, cursor_field)?,
                    _ => {}
                }
            }
        }))
    }

    async fn open_socket(
        &self,
        headers: HeaderMap,
        frames: BoxStream<'static, ConnectRequest>,
    ) -> Result<Events<ConnectResponse>, Error> {
        let mut request = format!("ws{}/v1/connect", self.address).into_client_request().map_err(connection_error)?;
        request.headers_mut().extend(headers);
        let unlimited = WebSocketConfig::default().max_message_size(None).max_frame_size(None);
        let opened = tokio_tungstenite::connect_async_with_config(request, Some(unlimited), true).await;
        let (socket, _) = opened.map_err(|error| match error {
            tungstenite::Error::Http(answer) => {
                error_in_body(answer.status(), &String::from_utf8_lossy(answer.body().as_deref().unwrap_or_default()))
            }
            error => connection_error(error).with(NO_CONNECTION, true),
        })?;
        let (sink, mut answers) = socket.split();
        let messages = frames.map(|frame| Message::text(json::write_given(&json::dynamic(&frame))));
        let sending = messages.map(Ok).forward(sink);
        // A failure to send shows as an ending of the answers, whose last frame may say why.
        let sending = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(sending));
        Ok(Box::pin(async_stream::try_stream! {
            // The sending task lives as long as this stream does.
            let _sending = sending;
            while let Some(message) = answers.try_next().await.map_err(connection_error)? {
                match message {
                    Message::Text(text) if text.starts_with("{\"error\"") => {
                        Err(error_in_body(StatusCode::BAD_GATEWAY, &text))?
                    }
                    Message::Text(text) => yield read_answer(&text)?,
                    Message::Close(_) => break,
                    _ => {}
                }
            }
        }))
    }

    async fn request<M: Name>(
        &self,
        mut headers: HeaderMap,
        request: &M,
        kind: RpcKind,
    ) -> Result<reqwest::Response, Error> {
        let route = route::<M>(kind);
        let HttpRequest { path_and_query, body } = HttpRequest::new(route, request);
        let url = format!("http{}{path_and_query}", self.address);
        let verb = route.verb.parse().expect("a route's verb is HTTP's");
        let accept = match kind {
            RpcKind::Plain => "application/json",
            RpcKind::Streaming => "text/event-stream",
        };
        if let Some(span) = current_span() {
            span.set(&mut headers);
        }

        let sent = self.client.request(verb, url).headers(headers).header(ACCEPT, accept).body(body).send();
        let response = match sent.await {
            Ok(response) => response,
            Err(error) if error.is_connect() => return Err(connection_error(error).with(NO_CONNECTION, true)),
            Err(error) => return Err(connection_error(error)),
        };
        let status = response.status();
        if matches!(status, StatusCode::OK | StatusCode::NO_CONTENT) {
            return Ok(response);
        }
        let body = response.text().await.map_err(connection_error)?;
        Err(error_in_body(status, &body))
    }
}

/// The lines of a server-sent event that come before its data.
#[derive(Default)]
struct EventFields {
    id: String,
    name: String,
}

impl EventFields {
    /// A named event holds one field of the message, and any other the whole message.
    fn read<A: Name + Default>(self, data: &str, cursor_field: &str) -> Result<A, Error> {
        let id = if self.id.is_empty() { "0" } else { &self.id };
        match self.name.as_str() {
            "" => read_answer(data),
            "error" => Err(error_in_body(StatusCode::BAD_GATEWAY, data)),
            name => read_answer(&reach_json::object([(cursor_field, id), (name, data)])),
        }
    }
}

fn read_answer<A: Name + Default>(text: &str) -> Result<A, Error> {
    check_json(text)?;
    json::from_hub(text)
}

fn check_json(text: &str) -> Result<(), Error> {
    reach_json::check(text, Limits::NONE)
        .map_err(|invalid| Code::Unavailable.error(format!("the hub's answer {invalid}")))
}

/// The error in a body. One that a proxy or another server wrote is judged by its status.
fn error_in_body(status: StatusCode, body: &str) -> Error {
    if let Some(error) = hubs_own_error(body) {
        return error;
    }
    let code = match status {
        StatusCode::OK | StatusCode::NOT_FOUND => return not_a_gateway(),
        StatusCode::UNAUTHORIZED => Code::Unauthenticated,
        StatusCode::FORBIDDEN => Code::PermissionDenied,
        StatusCode::PAYLOAD_TOO_LARGE => Code::LimitExceeded,
        _ => Code::Unavailable,
    };
    code.error(format!("the answer was {status}"))
}

fn hubs_own_error(body: &str) -> Option<Error> {
    check_json(body).ok()?;
    let fields = Tree::new(body);
    let error = fields.get("error")?;
    json::from_hub::<Error>(error.text()).ok()
}

/// A failure of the connection, in the words of its root cause.
fn connection_error(error: impl std::error::Error + 'static) -> Error {
    let root_cause = causes(&error).last().map(ToString::to_string);
    Code::Unavailable.error(root_cause.unwrap_or_default())
}
