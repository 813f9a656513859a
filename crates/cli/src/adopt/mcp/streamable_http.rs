//! The streamable HTTP transport. Each message is a POST, whose answer is JSON or a stream of events.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use reqwest::{
    Method, Response, StatusCode,
    header::{ACCEPT, HeaderMap, HeaderValue},
};

use super::{
    event_stream::{self, EventStream, is_event_stream},
    exchanges::Exchanges,
    message::{self, Fault, Incoming, Outgoing},
};
use crate::adopt::web::{self, Web};

const SESSION_HEADER: &str = "mcp-session-id";
const RECONNECT_DELAY: Duration = Duration::from_secs(1);
const MIN_RECONNECT_DELAY: Duration = Duration::from_millis(10);
/// How often in a row a stream may fail to open again.
const MAX_FAILED_RECONNECTS: u32 = 2;

pub struct StreamableHttp {
    web: Web,
    exchanges: Arc<Exchanges>,
    session_id: OnceLock<HeaderValue>,
    /// The server has refused the stream on which it could speak by itself.
    has_no_own_stream: AtomicBool,
}

/// Where a stream has got to, for the one that goes on from it.
#[derive(Default)]
struct Position {
    last_id: Option<String>,
    retry: Option<Duration>,
}

impl Position {
    async fn wait_to_reconnect(&self) {
        tokio::time::sleep(self.retry.unwrap_or(RECONNECT_DELAY).max(MIN_RECONNECT_DELAY)).await;
    }
}

impl StreamableHttp {
    pub fn new(web: Web, exchanges: Arc<Exchanges>) -> Self {
        Self { web, exchanges, session_id: OnceLock::new(), has_no_own_stream: AtomicBool::new(false) }
    }

    /// For a request, this goes on until its answer has been delivered, or is known to come another way.
    pub async fn send(&self, outgoing: &Outgoing) -> Result<(), Fault> {
        let had_session = self.session_id.get().is_some();
        let headers = self.with_session(outgoing.headers.clone(), "application/json, text/event-stream");
        let response = self.web.send(Method::POST, &self.web.url, headers, Some(&outgoing.text)).await?;
        let Some(id) = outgoing.id else { return Ok(()) };
        let status = response.status();
        if !status.is_success() {
            let fault = refusal(response).await;
            return Err(if had_session { fault.within_session() } else { fault });
        }
        // Only `initialize` names no version in its headers, and only its answer begins a session.
        let is_initialize = outgoing.headers.is_empty();
        if let Some(session_id) = response.headers().get(SESSION_HEADER).filter(|_| is_initialize) {
            let _ = self.session_id.set(session_id.clone());
        }
        if is_event_stream(&response) {
            return self.read_answer(response, id, &outgoing.headers).await;
        }
        let body = web::read_body(response).await?;
        if self.deliver(&body, Some(id)) {
            return Ok(());
        }
        if status == StatusCode::ACCEPTED && had_session {
            // The answer is to come on the server's own stream. This future is dropped once it has.
            while !self.has_no_own_stream.load(Ordering::Relaxed) {
                tokio::time::sleep(RECONNECT_DELAY).await;
            }
        }
        Err(Fault::new(format_args!("{}, which is no answer of MCP", web::describe_status(status, &body))))
    }

    /// A request is never sent twice. If its stream breaks, the server is asked for the rest.
    async fn read_answer(&self, mut response: Response, id: u64, headers: &HeaderMap) -> Result<(), Fault> {
        let mut position = Position::default();
        while !self.read_events(response, Some(id), &mut position).await? {
            let cut = || Fault::new("its connection ended before the answer");
            position.last_id.as_ref().ok_or_else(cut)?;
            position.wait_to_reconnect().await;
            response = self.open_stream(headers, &position).await.ok_or_else(cut)?;
        }
        Ok(())
    }

    /// Follows the stream on which the server speaks by itself, if it has one.
    pub async fn listen(&self, headers: HeaderMap) {
        let mut position = Position::default();
        while let Some(response) = self.open_stream(&headers, &position).await
            && self.read_events(response, None, &mut position).await.is_ok()
        {
            position.wait_to_reconnect().await;
        }
        self.has_no_own_stream.store(true, Ordering::Relaxed);
    }

    /// Gives whether the request `origin` has had its answer.
    async fn read_events(
        &self,
        response: Response,
        origin: Option<u64>,
        position: &mut Position,
    ) -> Result<bool, Fault> {
        let mut events = EventStream::new(response);
        while let Ok(Some(event)) = events.next().await {
            if event.name == "endpoint" && self.session_id.get().is_none() {
                return Err(Fault { is_older_transport: true, ..Fault::new("it speaks the older transport") });
            }
            if event.is_message() && self.deliver(&event.data, origin) && origin.is_some() {
                return Ok(true);
            }
        }
        position.last_id = events.last_id.or(position.last_id.take());
        position.retry = events.retry.or(position.retry);
        Ok(false)
    }

    async fn open_stream(&self, headers: &HeaderMap, position: &Position) -> Option<Response> {
        let mut headers = self.with_session(headers.clone(), event_stream::MEDIA_TYPE);
        if let Some(id) = position.last_id.as_ref().and_then(|id| HeaderValue::try_from(id).ok()) {
            headers.insert("last-event-id", id);
        }
        for _ in 0..MAX_FAILED_RECONNECTS {
            match self.web.send(Method::GET, &self.web.url, headers.clone(), None).await {
                Ok(response) if is_event_stream(&response) => return Some(response),
                Ok(response) if response.status() == StatusCode::METHOD_NOT_ALLOWED => return None,
                _ => position.wait_to_reconnect().await,
            }
        }
        None
    }

    fn deliver(&self, text: &str, origin: Option<u64>) -> bool {
        let mut is_answered = false;
        for message in message::parse(text) {
            is_answered |= self.exchanges.deliver(message, origin);
        }
        is_answered
    }

    fn with_session(&self, mut headers: HeaderMap, accepted: &'static str) -> HeaderMap {
        headers.insert(ACCEPT, HeaderValue::from_static(accepted));
        if let Some(session_id) = self.session_id.get() {
            headers.insert(SESSION_HEADER, session_id.clone());
        }
        headers
    }
}

/// The fault in an answer that is not a success.
pub async fn refusal(response: Response) -> Fault {
    let status = response.status();
    let body = web::read_body(response).await.unwrap_or_default();
    let fault = match message::parse(&body).pop() {
        Some(Incoming::Answer { outcome: Err(fault), .. }) if !web::is_denial(status) => fault,
        _ => Fault::new(web::describe_status(status, &body)),
    };
    Fault { status: Some(status), ..fault }
}

impl Drop for StreamableHttp {
    /// Lets the server forget the session.
    fn drop(&mut self) {
        if self.session_id.get().is_some() {
            let headers = self.with_session(HeaderMap::new(), "application/json");
            let web = self.web.clone();
            tokio::spawn(async move {
                tokio::time::timeout(RECONNECT_DELAY, web.send(Method::DELETE, &web.url, headers, None)).await
            });
        }
    }
}
