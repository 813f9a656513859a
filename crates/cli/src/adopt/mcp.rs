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

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Context as _, anyhow};
use reach_sdk::Failure;
use serde_json::value::RawValue;
use tokio::sync::{Mutex, Notify};

use self::{calling::CallError, handshake::Connector, headers::MirroredParameter, session::Session};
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
    /// By tool, as of the latest listing.
    mirrored: parking_lot::Mutex<HashMap<String, Vec<MirroredParameter>>>,
}

/// A command such as `npx` may first download its server.
const START_TIMEOUT: Duration = Duration::from_secs(90);

impl Server {
    pub fn new(address: Address, filter: ToolFilter) -> Self {
        let changes = Arc::<Notify>::default();
        let connector = Connector::new(address, changes.clone());
        Self { connector, filter, changes, session: Mutex::default(), mirrored: Default::default() }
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

    async fn call_once(&self, tool: &str, payload: &RawValue, call: &AdoptedCall) -> Result<String, CallError> {
        let session = self.session().await.map_err(|cause| Failure::new(format_args!("{cause:#}")))?;
        let mirrored = self.mirrored.lock().get(tool).cloned().unwrap_or_default();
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
        let listed = tools::list(&session).await;
        // A server that answers with an error, or with a bad list, is still running.
        if listed.as_ref().is_err_and(|fault| fault.has_lost_session || !fault.is_answer) {
            self.give_up(&session).await;
        }
        let mut tools =
            listed.map_err(|fault| anyhow!("the MCP server's tools cannot be listed: {}", fault.message))?;
        tools.retain(|tool| self.filter.admits(tools::name(tool)));
        let mirrored = |tool: &serde_json::Value| {
            (tools::name(tool).to_owned(), headers::mirrored_parameters(&tool["inputSchema"]))
        };
        *self.mirrored.lock() = tools.iter().map(mirrored).collect();
        Ok(Listing { server_name: session.server_name.clone(), offers: tools.iter().map(tools::offer).collect() })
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
                self.changes.notify_one();
                Err(Failure::new("it was cancelled"))
            }
        }
    }
}
