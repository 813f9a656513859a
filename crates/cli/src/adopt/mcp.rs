//! An adopted MCP server. One that has died, has stopped answering or has forgotten its session is connected to again.
//!
//! The client is Reach's own, since real servers stray from the specification in ways that the library drops in silence.
//! It takes what the official Python and TypeScript clients take, and passes JSON on as text.

mod calling;
mod elicitation;
mod event_stream;
mod exchanges;
mod handshake;
mod headers;
mod message;
mod older_sse;
mod process;
mod results;
mod session;
mod streamable_http;
mod tools;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context as _, anyhow};
use reach_sdk::Failure;
use serde_json::{Value, value::RawValue};
use tokio::sync::{Mutex, Notify};

use self::{calling::CallError, handshake::Connector, headers::MirroredParameter, message::Fault, session::Session};
pub use self::{handshake::Address, process::Launch, tools::ToolFilter};
use super::{
    asking::AdoptedCall,
    server::{AdoptedServer, Listing},
};

pub struct Server {
    connector: Connector,
    filter: ToolFilter,
    changes: Arc<Notify>,
    session: Mutex<Option<Arc<Session>>>,
    /// As of the latest listing.
    tools: parking_lot::Mutex<Vec<Value>>,
    /// A call has been cancelled or has timed out since the server last listed its tools.
    has_abandoned_call: AtomicBool,
}

/// A command such as `npx` may first download its server.
const START_TIMEOUT: Duration = Duration::from_secs(90);

impl Server {
    pub fn new(address: Address, filter: ToolFilter) -> Self {
        let changes = Arc::<Notify>::default();
        let connector = Connector::new(address, changes.clone());
        Self {
            connector,
            filter,
            changes,
            session: Mutex::default(),
            tools: Default::default(),
            has_abandoned_call: false.into(),
        }
    }

    /// Returns the open session, or makes a new one. The lock is held meanwhile, so that only one server is started.
    async fn session(&self) -> anyhow::Result<Arc<Session>> {
        let mut held = self.session.lock().await;
        if let Some(session) = held.as_ref().filter(|session| session.is_open()) {
            return Ok(Arc::clone(session));
        }
        // The closed session is dropped first, which kills its process unless a call still uses it.
        *held = None;
        let connected = match tokio::time::timeout(START_TIMEOUT, self.connector.connect()).await {
            Ok(connected) => connected.map_err(|fault| anyhow!(fault.message)),
            Err(_) => Err(anyhow!("it gave no answer in {START_TIMEOUT:?}")),
        };
        let session = Arc::new(connected.context("the MCP server cannot be used")?);
        *held = Some(Arc::clone(&session));
        Ok(session)
    }

    /// The next use connects again, and calls under way keep this session until they end. Another task may have replaced
    /// it already, and the replacement must stay.
    async fn give_up(&self, session: &Arc<Session>) {
        self.session.lock().await.take_if(|held| Arc::ptr_eq(held, session));
    }

    /// Whether a listing's fault shows that the session is of no more use.
    fn is_broken(&self, session: &Session, fault: &Fault) -> bool {
        // A tool that blocks keeps its server from answering anything else.
        let is_busy = session.connection.exchanges.has_tool_call() && !self.has_abandoned_call.load(Ordering::Relaxed);
        fault.has_lost_session || !(fault.is_answer || fault.is_overload() || is_busy)
    }

    fn mirrored_parameters(&self, tool: &str) -> Vec<MirroredParameter> {
        let tools = self.tools.lock();
        let listed = tools.iter().find(|listed| tools::name(listed) == tool);
        listed.map(|listed| headers::mirrored_parameters(&listed["inputSchema"])).unwrap_or_default()
    }

    async fn call_once(&self, tool: &str, payload: &RawValue, call: &AdoptedCall) -> Result<String, CallError> {
        let session = self.session().await.map_err(|cause| Failure::new(format_args!("{cause:#}")))?;
        let mirrored = self.mirrored_parameters(tool);
        let outcome = calling::call_tool(&session, tool, payload.get(), &mirrored, call).await;
        if matches!(&outcome, Err(CallError::Server(fault)) if fault.has_lost_session) {
            self.give_up(&session).await;
        }
        outcome
    }

    async fn call_tool(&self, tool: &str, payload: &RawValue, call: &AdoptedCall) -> Result<String, CallError> {
        match self.call_once(tool, payload, call).await {
            // The tool has not run. The server has restarted, or its tools have changed.
            Err(CallError::Server(fault)) if fault.has_lost_session || fault.code == Some(headers::MISMATCH) => {
                let _ = self.list().await;
                self.changes.notify_one();
                self.call_once(tool, payload, call).await
            }
            outcome => outcome,
        }
    }
}

impl AdoptedServer for Server {
    const ROLE: &str = "mcp";

    async fn list(&self) -> anyhow::Result<Listing> {
        let session = self.session().await?;
        let known = self.tools.lock().clone();
        let listed = tools::list(&session, &known).await;
        if listed.as_ref().is_err_and(|fault| self.is_broken(&session, fault)) {
            self.give_up(&session).await;
        }
        let mut tools =
            listed.map_err(|fault| anyhow!("the MCP server's tools cannot be listed: {}", fault.message))?;
        self.has_abandoned_call.store(false, Ordering::Relaxed);
        tools.retain(|tool| self.filter.admits(tools::name(tool)));
        let offers = tools.iter().map(tools::offer).collect();
        *self.tools.lock() = tools;
        Ok(Listing { server_name: session.server_name.clone(), offers })
    }

    async fn changed(&self) {
        self.changes.notified().await;
    }

    async fn call(&self, tool: &str, payload: &RawValue, call: &AdoptedCall) -> Result<Box<RawValue>, Failure> {
        if !payload.get().starts_with('{') {
            return Err(Failure::permanent("a tool's input is an object"));
        }
        tokio::select! {
            result = self.call_tool(tool, payload, call) => results::skill_result(&result.map_err(CallError::into_failure)?),
            () = call.context.cancelled() => {
                // The whole server may hang. This has its tools listed again, which restarts it if so.
                self.has_abandoned_call.store(true, Ordering::Relaxed);
                self.changes.notify_one();
                Err(Failure::new("it was cancelled"))
            }
        }
    }
}
