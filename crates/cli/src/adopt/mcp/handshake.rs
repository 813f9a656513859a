//! Finds out which transport and which version a server speaks.
//!
//! The stateless version is tried first. An older server may answer that with any error, ignore it, or die of it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use reach_json::quote;
use serde_json::Value;
use tokio::{
    sync::{Notify, mpsc},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    exchanges::Exchanges,
    message::Fault,
    older_sse::OlderSse,
    process::{Launch, Process},
    session::{Connection, Protocol, STATELESS_VERSION, Session, Transport, client_capabilities, client_info},
    streamable_http::StreamableHttp,
};
use crate::adopt::web::{self, Web};

const LATEST_VERSION_WITH_HANDSHAKE: &str = "2025-11-25";
const UNSUPPORTED_VERSION: i64 = -32022;
/// After this much silence, `initialize` is sent too.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(5);
/// After this much more, the process is taken to have choked on the first message.
const CHOKING_TIMEOUT: Duration = Duration::from_secs(15);
const RESUBSCRIBE_PAUSE: Duration = Duration::from_secs(2);

pub enum Address {
    Command(Launch),
    Url(Web),
}

pub struct Connector {
    address: Address,
    changes: Arc<Notify>,
    /// The command has failed after `server/discover`, and has worked without.
    starts_with_initialize: AtomicBool,
}

/// A connection on which nothing is agreed yet.
struct Opening {
    connection: Connection,
    replies: mpsc::UnboundedReceiver<String>,
}

/// What a server has said of itself.
struct Agreement {
    protocol: Protocol,
    description: Value,
}

impl Connector {
    pub fn new(address: Address, changes: Arc<Notify>) -> Self {
        Self { address, changes, starts_with_initialize: AtomicBool::new(false) }
    }

    pub async fn connect(&self) -> Result<Session, Fault> {
        match &self.address {
            Address::Command(launch) => self.start_command(launch).await,
            Address::Url(web) => self.connect_to_url(web).await,
        }
    }

    async fn start_command(&self, launch: &Launch) -> Result<Session, Fault> {
        let start = || self.open(async |exchanges| Ok(Transport::Process(Process::start(launch, exchanges)?)));
        if !self.starts_with_initialize.load(Ordering::Relaxed) {
            let opening = start().await?;
            if let Ok(Ok(session)) = timeout(DISCOVERY_TIMEOUT + CHOKING_TIMEOUT, opening.agree(negotiate)).await {
                return Ok(session);
            }
        }
        let session = start().await?.agree(initialize_or_discover).await?;
        self.starts_with_initialize.store(true, Ordering::Relaxed);
        Ok(session)
    }

    async fn connect_to_url(&self, web: &Web) -> Result<Session, Fault> {
        let http =
            self.open(async |exchanges| Ok(Transport::StreamableHttp(StreamableHttp::new(web.clone(), exchanges))));
        let fault = match http.await?.agree(negotiate).await {
            Ok(session) => return Ok(session),
            Err(fault) => fault,
        };
        let is_refused = fault.status.is_some_and(|status| status.is_client_error() && !web::is_denial(status));
        if !is_refused && !fault.is_older_transport {
            return Err(fault);
        }
        let older = self.open(async |exchanges| Ok(Transport::OlderSse(OlderSse::open(web.clone(), exchanges).await?)));
        match older.await {
            Ok(opening) => opening.agree(initialize).await,
            Err(older) if older.status.is_some_and(web::is_denial) || fault.is_older_transport => Err(older),
            Err(older) => {
                Err(Fault::new(format!("{}; as a server of the older transport, {}", fault.message, older.message)))
            }
        }
    }

    async fn open(
        &self,
        transport: impl AsyncFnOnce(Arc<Exchanges>) -> Result<Transport, Fault>,
    ) -> Result<Opening, Fault> {
        let (exchanges, replies) = Exchanges::new(self.changes.clone());
        let transport = Arc::new(transport(exchanges.clone()).await?);
        Ok(Opening { connection: Connection { transport, exchanges, protocol: Protocol::NotAgreed }, replies })
    }
}

impl Opening {
    async fn agree<F>(mut self, handshake: fn(Connection) -> F) -> Result<Session, Fault>
    where
        F: Future<Output = Result<Agreement, Fault>>,
    {
        // A server may ping before it answers.
        let Agreement { protocol, description } = tokio::select! {
            agreement = handshake(self.connection.clone()) => agreement?,
            () = self.connection.send_replies(&mut self.replies) => return Err(Fault::new("its connection has ended")),
        };
        let connection = Connection { protocol, ..self.connection };
        let replying = connection.clone();
        let mut tasks = vec![spawn(async move { replying.send_replies(&mut self.replies).await })];
        if connection.protocol != Protocol::Stateless {
            connection.notify("notifications/initialized", &[]).await;
            tasks.push(spawn(listen_on_own_stream(connection.clone())));
        } else if description["capabilities"]["tools"]["listChanged"] == true {
            tasks.push(spawn(subscribe(connection.clone())));
        }
        let info = description.get("serverInfo").unwrap_or(&description["_meta"]["io.modelcontextprotocol/serverInfo"]);
        Ok(Session {
            connection,
            server_name: info["name"].as_str().unwrap_or_default().to_owned(),
            has_tools: !description["capabilities"]["tools"].is_null(),
            _tasks: tasks,
        })
    }
}

fn spawn(task: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(task))
}

async fn negotiate(connection: Connection) -> Result<Agreement, Fault> {
    let mut discovery = std::pin::pin!(discover(connection.clone()));
    match timeout(DISCOVERY_TIMEOUT, &mut discovery).await {
        Ok(Ok(agreement)) => Ok(agreement),
        Ok(Err(_)) => initialize_or_discover(connection).await,
        Err(_silence) => tokio::select! {
            biased;
            Ok(agreement) = discovery => Ok(agreement),
            outcome = initialize_or_discover(connection) => outcome,
        },
    }
}

async fn initialize_or_discover(connection: Connection) -> Result<Agreement, Fault> {
    match initialize(connection.clone()).await {
        Err(fault) if fault.is_answer => discover(connection).await.map_err(|_| fault),
        outcome => outcome,
    }
}

async fn discover(connection: Connection) -> Result<Agreement, Fault> {
    let connection = Connection { protocol: Protocol::Stateless, ..connection };
    let description: Value =
        serde_json::from_str(&connection.request("server/discover", &[]).await?).unwrap_or_default();
    let versions = description["supportedVersions"].as_array();
    if !versions.is_some_and(|versions| versions.iter().any(|version| version == STATELESS_VERSION)) {
        return Err(Fault::new(format!("it does not speak {STATELESS_VERSION}")));
    }
    Ok(Agreement { protocol: Protocol::Stateless, description })
}

async fn initialize(connection: Connection) -> Result<Agreement, Fault> {
    let version = quote(LATEST_VERSION_WITH_HANDSHAKE);
    let capabilities = client_capabilities().to_string();
    let info = client_info().to_string();
    let params = [("protocolVersion", &*version), ("capabilities", &capabilities), ("clientInfo", &info)];
    let result = connection.request("initialize", &params).await.map_err(|fault| match fault.code {
        Some(UNSUPPORTED_VERSION) => {
            Fault { message: format!("it speaks only the versions {} of MCP", fault.data["supported"]), ..fault }
        }
        _ => fault,
    })?;
    let description: Value = serde_json::from_str(&result).unwrap_or_default();
    let chosen = description["protocolVersion"].as_str().unwrap_or(LATEST_VERSION_WITH_HANDSHAKE).to_owned();
    Ok(Agreement { protocol: Protocol::Initialized(chosen), description })
}

async fn listen_on_own_stream(connection: Connection) {
    if let Transport::StreamableHttp(http) = &*connection.transport {
        http.listen(connection.version_headers()).await;
    }
}

/// A stateless server announces changes only to clients that subscribe.
async fn subscribe(connection: Connection) {
    loop {
        let ending =
            connection.request("subscriptions/listen", &[("notifications", r#"{"toolsListChanged":true}"#)]).await;
        if ending.is_err_and(|fault| fault.is_answer) {
            return;
        }
        tokio::time::sleep(RESUBSCRIBE_PAUSE).await;
    }
}
