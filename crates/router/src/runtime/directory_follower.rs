//! Keeps the directory in step with the registry. While the registry is down, the last directory serves.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::{RwLock, RwLockReadGuard};
use prost::Message;
use reach_card::{DEFAULT_CONCURRENCY, Skill};
use reach_clients::Channel;
use reach_json::{Faults, Fingerprinter};
use reach_proto::{
    Error,
    ids::{ConnectionId, Epoch},
    internal::{
        DirectoryEntry, ReadDirectoryRequest, ReadDirectoryResponse, directory_service_client::DirectoryServiceClient,
    },
    names::GRAPH_PREFIX,
    v1,
};
use tokio::{sync::Mutex, time::Instant};

use super::engine_handle::EngineHandle;
use crate::rules::{AgentId, Directory, DirectoryUpdate, Entry, Event, Recipient};

/// How long a refusal waits for the registry before the last directory is taken as the truth.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(2);
const LONG_POLL: Duration = Duration::from_secs(25);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub struct DirectoryFollower {
    registry: DirectoryServiceClient<Channel>,
    engine: EngineHandle,
    directory: RwLock<Directory>,
    /// Held while an update is applied.
    compiled: Mutex<CompiledSkills>,
    /// Held during a catch-up. It has the time at which the last one began.
    caught_up_at: Mutex<Instant>,
}

/// By fingerprint. Equal skills are compiled once, so that a pool has one version of each.
#[derive(Clone, Default)]
struct CompiledSkills(HashMap<[u8; 16], Weak<Skill>>);

impl DirectoryFollower {
    pub fn new(registry: DirectoryServiceClient<Channel>, engine: EngineHandle) -> Self {
        let caught_up_at = Mutex::new(Instant::now());
        Self { registry, engine, directory: RwLock::default(), compiled: Mutex::default(), caught_up_at }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Directory> {
        self.directory.read()
    }

    pub async fn follow(&self) -> anyhow::Result<()> {
        loop {
            if self.apply_changes(LONG_POLL).await.is_err() {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    /// Applies what has changed, waiting up to `wait` for something to.
    pub async fn apply_changes(&self, wait: Duration) -> Result<(), Error> {
        let after_revision = self.read().revision;
        let request = ReadDirectoryRequest { after_revision, wait_ms: wait.as_millis() as i64 };
        let changes = self.registry.clone().read_directory(request).await?.into_inner();
        let mut compiled = self.compiled.lock().await;
        let revision = self.read().revision;
        // A snapshot goes back if the registry's database was replaced.
        let goes_back = changes.snapshot && revision == after_revision && changes.revision < revision;
        if changes.revision <= revision && !goes_back {
            return Ok(());
        }
        let mut known = compiled.clone();
        let compiling = tokio::task::spawn_blocking(move || (Arc::new(known.update_from(changes)), known));
        let (update, known) = compiling.await.expect("compiling a checked card does not panic");
        *compiled = known;
        // The rules hear first, so that they never get a call for a skill that they do not know.
        self.engine.send(Event::DirectoryChanged(update.clone()));
        self.directory.write().apply(&update);
        Ok(())
    }

    /// Learns of every card that was acknowledged before now. Callers who come together share one read.
    pub async fn catch_up(&self) {
        let asked_at = Instant::now();
        let read_unless_done = async {
            let mut caught_up_at = self.caught_up_at.lock().await;
            if *caught_up_at <= asked_at {
                let began_at = Instant::now();
                let _ = Box::pin(self.apply_changes(Duration::ZERO)).await;
                *caught_up_at = began_at;
            }
        };
        let _ = tokio::time::timeout(CATCH_UP_TIMEOUT, read_unless_done).await;
    }

    /// Completes once the directory has the registration of a stream.
    pub async fn wait_for(&self, connection: ConnectionId) -> Result<(), Error> {
        while !self.read().knows_of(connection) {
            self.apply_changes(Duration::ZERO).await?;
        }
        Ok(())
    }
}

impl CompiledSkills {
    fn update_from(&mut self, changes: ReadDirectoryResponse) -> DirectoryUpdate {
        self.0.retain(|_, skill| skill.strong_count() > 0);
        let entries = changes.entries.into_iter().map(|listed| self.entry(listed)).collect();
        DirectoryUpdate { revision: changes.revision, snapshot: changes.snapshot, entries }
    }

    fn entry(&mut self, listed: DirectoryEntry) -> (AgentId, Entry) {
        let presence = listed.presence();
        let card = listed.card.unwrap_or_default();
        let is_graph = listed.agent_id.starts_with(GRAPH_PREFIX);
        let compile = |declared| if is_graph { compile_graph(declared) } else { self.compile(declared) };
        let entry = Entry {
            presence,
            epoch: Epoch(listed.epoch),
            connection: ConnectionId(listed.connection),
            router_id: listed.router_id.into(),
            concurrency: card.max_task_concurrency.unwrap_or(DEFAULT_CONCURRENCY) as usize,
            heartbeat_timeout_ms: listed.heartbeat_timeout_ms,
            skills: card.skills.into_iter().map(compile).collect(),
        };
        (AgentId::stored(&listed.team, &listed.agent_id), entry)
    }

    fn compile(&mut self, declared: v1::Skill) -> Arc<Skill> {
        let known = self.0.entry(Fingerprinter::default().text(declared.encode_to_vec()).finish()).or_default();
        if let Some(skill) = known.upgrade() {
            return skill;
        }
        let skill = Arc::new(Skill::compile(declared, "", &mut Faults::default()));
        *known = Arc::downgrade(&skill);
        skill
    }
}

fn compile_graph(declared: v1::Skill) -> Arc<Skill> {
    Arc::new(Skill { takes_empty_payload: true, ..Skill::compile(declared, "", &mut Faults::default()) })
}
