//! One connection to a server, in the version of the protocol that the two have agreed on.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use reach_json::object;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{
    exchanges::{ExchangeEvent, Exchanges},
    headers,
    message::{Fault, Outgoing, request_text},
    older_sse::OlderSse,
    process::Process,
    streamable_http::StreamableHttp,
};

/// The version that has no handshake and no sessions.
pub const STATELESS_VERSION: &str = "2026-07-28";
/// How long a server gets to take a message that has no answer.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);

pub enum Transport {
    Process(Process),
    StreamableHttp(StreamableHttp),
    OlderSse(OlderSse),
}

#[derive(Clone, PartialEq)]
pub enum Protocol {
    Stateless,
    /// It is for `initialize` alone.
    NotAgreed,
    /// With the version that the server has chosen.
    Initialized(String),
}

/// A way to send requests. Clones share the connection.
#[derive(Clone)]
pub struct Connection {
    pub transport: Arc<Transport>,
    pub exchanges: Arc<Exchanges>,
    pub protocol: Protocol,
}

pub struct Session {
    pub connection: Connection,
    pub server_name: String,
    pub has_tools: bool,
    /// They answer the server's requests, and listen for its notifications.
    pub _tasks: Vec<AbortOnDropHandle<()>>,
}

impl Session {
    pub fn is_open(&self) -> bool {
        self.connection.exchanges.is_open()
    }
}

/// A request under way. Dropping it before its answer cancels it.
pub struct Exchange {
    connection: Connection,
    id: u64,
    events: mpsc::UnboundedReceiver<ExchangeEvent>,
    /// Over HTTP it goes on for as long as the answer is being read.
    sending: Option<BoxFuture<'static, Result<(), Fault>>>,
    needs_cancel: bool,
}

/// What sets the call of a tool apart from other requests.
pub struct ToolCall<'a> {
    pub addressee: &'a str,
    pub headers: HeaderMap,
}

pub fn client_info() -> Value {
    json!({"name": "reach", "version": env!("CARGO_PKG_VERSION")})
}

pub fn client_capabilities() -> Value {
    json!({"elicitation": {"form": {}, "url": {}}})
}

impl Connection {
    /// `params` are names, each with JSON text.
    pub fn start(&self, method: &str, params: &[(&str, &str)], tool_call: Option<ToolCall<'_>>) -> Exchange {
        let (id, events) = self.exchanges.open(tool_call.as_ref().map(|call| call.addressee));
        let needs_cancel = tool_call.is_some();
        let progress_token = Some(id).filter(|_| tool_call.is_some());
        let mut outgoing = self.outgoing(Some(id), method, params, progress_token);
        outgoing.headers.extend(
            tool_call.map(|call| call.headers).filter(|_| self.protocol == Protocol::Stateless).unwrap_or_default(),
        );
        Exchange { connection: self.clone(), id, events, sending: Some(self.send(outgoing).boxed()), needs_cancel }
    }

    pub async fn request(&self, method: &str, params: &[(&str, &str)]) -> Result<String, Fault> {
        self.start(method, params, None).answer().await
    }

    /// The server's answer to a notification does not matter.
    pub fn notify(&self, method: &str, params: &[(&str, &str)]) -> impl Future<Output = ()> + use<> {
        self.deliver(self.outgoing(None, method, params, None))
    }

    /// Sends the answers to the server's own requests.
    pub async fn send_replies(&self, replies: &mut mpsc::UnboundedReceiver<String>) {
        while let Some(text) = replies.recv().await {
            self.deliver(Outgoing { text, id: None, headers: self.version_headers() }).await;
        }
    }

    pub fn version_headers(&self) -> HeaderMap {
        match &self.protocol {
            Protocol::Stateless => headers::of_version(STATELESS_VERSION),
            Protocol::NotAgreed => HeaderMap::new(),
            Protocol::Initialized(version) => headers::of_version(version),
        }
    }

    fn deliver(&self, outgoing: Outgoing) -> impl Future<Output = ()> + use<> {
        tokio::time::timeout(DELIVERY_TIMEOUT, self.send(outgoing)).map(drop)
    }

    fn outgoing(
        &self,
        id: Option<u64>,
        method: &str,
        params: &[(&str, &str)],
        progress_token: Option<u64>,
    ) -> Outgoing {
        let mut headers = self.version_headers();
        let mut meta = serde_json::Map::new();
        meta.extend(progress_token.map(|token| ("progressToken".to_owned(), token.into())));
        if self.protocol == Protocol::Stateless {
            headers.extend(headers::of_method(method));
            meta.insert("io.modelcontextprotocol/protocolVersion".to_owned(), STATELESS_VERSION.into());
            meta.insert("io.modelcontextprotocol/clientInfo".to_owned(), client_info());
            meta.insert("io.modelcontextprotocol/clientCapabilities".to_owned(), client_capabilities());
        }
        let meta = (!meta.is_empty()).then(|| Value::Object(meta).to_string());
        let params = object(params.iter().copied().chain(meta.as_deref().map(|meta| ("_meta", meta))));
        Outgoing { text: request_text(id, method, &params), id, headers }
    }

    fn send(&self, outgoing: Outgoing) -> impl Future<Output = Result<(), Fault>> + use<> {
        let transport = Arc::clone(&self.transport);
        async move {
            match &*transport {
                Transport::Process(process) => {
                    process.send(outgoing.text);
                    Ok(())
                }
                Transport::StreamableHttp(http) => http.send(&outgoing).await,
                Transport::OlderSse(sse) => sse.send(&outgoing).await,
            }
        }
    }
}

impl Exchange {
    /// It is safe to drop this future, and to call it again.
    pub async fn next(&mut self) -> ExchangeEvent {
        loop {
            let sending = async {
                match &mut self.sending {
                    Some(sending) => sending.await,
                    None => std::future::pending().await,
                }
            };
            let event = tokio::select! {
                biased;
                Some(event) = self.events.recv() => event,
                sent = sending => {
                    self.sending = None;
                    match sent {
                        Ok(()) => continue,
                        Err(fault) => ExchangeEvent::Answer(Err(fault)),
                    }
                }
            };
            self.needs_cancel &= !matches!(event, ExchangeEvent::Answer(_));
            return event;
        }
    }

    pub async fn answer(&mut self) -> Result<String, Fault> {
        loop {
            if let ExchangeEvent::Answer(outcome) = self.next().await {
                return outcome;
            }
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.connection.exchanges.close(self.id);
        // Without sessions, closing the request's connection is what cancels it.
        let is_cancelled_by_closing = self.connection.protocol == Protocol::Stateless
            && matches!(*self.connection.transport, Transport::StreamableHttp(_));
        if self.needs_cancel && !is_cancelled_by_closing {
            tokio::spawn(self.connection.notify("notifications/cancelled", &[("requestId", &self.id.to_string())]));
        }
    }
}
