//! Keeps the directory in step with the registry. While the registry is down, the last directory serves.

use std::{
    collections::HashMap,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard, Weak},
    time::Duration,
};

use prost::Message;
use reach_card::{DEFAULT_CONCURRENCY, Skill};
use reach_host::Channel;
use reach_json::{Faults, Fingerprinter};
use reach_proto::{
    Error,
    internal::{
        DirectoryEntry, ReadDirectoryRequest, ReadDirectoryResponse, directory_service_client::DirectoryServiceClient,
    },
    names::{Name, Team},
};
use tokio::{sync::Mutex, time::Instant};

use crate::{
    directory::{Directory, Entry, Update},
    engine::Engine,
    rules::Event,
};

pub struct Follower {
    registry: DirectoryServiceClient<Channel>,
    engine: Engine,
    directory: RwLock<Directory>,
    /// Held while an update is applied. Equal skills are compiled once, so that a pool has one version of each.
    compiled: Mutex<Compiled>,
    /// Held during a catch-up; it has the time at which the last one began.
    caught_up: Mutex<Instant>,
}

type Compiled = HashMap<[u8; 16], Weak<Skill>>;

/// How long a refusal waits for the registry before the last directory is taken as the truth.
const CATCH_UP: Duration = Duration::from_secs(2);

impl Follower {
    pub fn new(registry: DirectoryServiceClient<Channel>, engine: Engine) -> Self {
        Self {
            registry,
            engine,
            directory: RwLock::default(),
            compiled: Mutex::default(),
            caught_up: Mutex::new(Instant::now()),
        }
    }

    pub fn directory(&self) -> RwLockReadGuard<'_, Directory> {
        self.directory.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Applies what has changed, waiting up to `wait_ms` for something to.
    pub async fn advance(&self, wait_ms: i64) -> Result<(), Error> {
        let after_revision = self.directory().revision;
        let changes =
            self.registry.clone().read_directory(ReadDirectoryRequest { after_revision, wait_ms }).await?.into_inner();
        let mut compiled = self.compiled.lock().await;
        let revision = self.directory().revision;
        // A snapshot may go back, if the registry's database was replaced.
        if changes.revision > revision
            || (changes.snapshot && revision == after_revision && changes.revision != revision)
        {
            let mut known = compiled.clone();
            let compile = tokio::task::spawn_blocking(move || (Arc::new(update(changes, &mut known)), known));
            let (update, known) = compile.await.expect("compiling a checked card does not panic");
            *compiled = known;
            // The rules hear first, so that they never get a call for a skill that they do not know.
            self.engine.send(Event::DirectoryChanged(update.clone()));
            self.directory.write().unwrap_or_else(PoisonError::into_inner).apply(&update);
        }
        Ok(())
    }

    /// Learns of every card that was acknowledged before now. Callers who come together share one read.
    pub async fn catch_up(&self) {
        let asked = Instant::now();
        let _ = tokio::time::timeout(CATCH_UP, async {
            let mut last = self.caught_up.lock().await;
            if *last <= asked {
                let began = Instant::now();
                let _ = self.advance(0).await;
                *last = began;
            }
        })
        .await;
    }

    /// Completes once the directory has `revision`.
    pub async fn reach(&self, revision: i64) -> Result<(), Error> {
        while self.directory().revision < revision {
            self.advance(0).await?;
        }
        Ok(())
    }
}

fn update(changes: ReadDirectoryResponse, compiled: &mut Compiled) -> Update {
    compiled.retain(|_, skill| skill.strong_count() > 0);
    let mut compile = |declared: reach_proto::v1::Skill| {
        let known = compiled.entry(Fingerprinter::default().text(declared.encode_to_vec()).finish()).or_default();
        known.upgrade().unwrap_or_else(|| {
            let skill = Arc::new(Skill::compile(declared, "", &mut Faults::default()));
            *known = Arc::downgrade(&skill);
            skill
        })
    };
    let entry = |listed: DirectoryEntry| {
        let (presence, card) = (listed.presence(), listed.card.unwrap_or_default());
        let entry = Entry {
            presence,
            epoch: listed.epoch,
            connection: listed.connection,
            router_id: listed.router_id,
            concurrency: card.max_task_concurrency.unwrap_or(DEFAULT_CONCURRENCY) as usize,
            heartbeat_timeout_ms: listed.heartbeat_timeout_ms,
            skills: card.skills.into_iter().map(&mut compile).collect(),
        };
        ((Team::stored(&listed.team), Name::stored(&listed.agent_id)), entry)
    };
    Update {
        revision: changes.revision,
        snapshot: changes.snapshot,
        entries: changes.entries.into_iter().map(entry).collect(),
    }
}
