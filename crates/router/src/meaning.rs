//! Scores intents against a catalogue with the model. Each text's vector, each index and each intent is worked out once.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use moka::sync::Cache;
use reach_embedding::Embedder;
use reach_matching::{Catalogue, Index, Terms};
use reach_proto::{Error, names::Team};
use tokio::sync::OnceCell;

/// The `semantic` half of routing.
#[derive(Clone)]
pub struct Meaning {
    embedder: Embedder,
    shelves: Cache<(Team, String), Arc<Shelf>>,
    scores: Cache<(u64, String), Arc<[f32]>>,
}

/// The skills that one intent is scored against.
pub struct Shelf {
    /// In the order of their scores.
    pub skills: Vec<Arc<Terms>>,
    changes: u64,
    index: Arc<(u64, OnceCell<Index>)>,
}

/// How long a call waits for the model before it is told to come back. It is under the idle timeouts of proxies.
const PATIENCE: Duration = Duration::from_secs(20);
const SCORE_CACHE_BYTES: u64 = 32 << 20;

impl Meaning {
    /// Loads nothing yet.
    pub fn new(embedder: Embedder) -> Self {
        let weight = |(_, intent): &(u64, String), scores: &Arc<[f32]>| (intent.len() + 4 * scores.len() + 100) as u32;
        Self {
            embedder,
            shelves: Cache::new(256),
            scores: Cache::builder().max_capacity(SCORE_CACHE_BYTES).weigher(weight).build(),
        }
    }

    /// A team's skills, or one agent's if `to` is not empty.
    pub fn shelf(&self, team: &Team, to: &str, catalogue: &Catalogue) -> Result<Arc<Shelf>, Error> {
        static INDEXES: AtomicU64 = AtomicU64::new(0);
        let id = (team.clone(), to.to_owned());
        let old = self.shelves.get(&id);
        if let Some(shelf) = old.clone().filter(|shelf| shelf.changes == catalogue.changes()) {
            return Ok(shelf);
        }
        let skills = catalogue.considered(to)?;
        // Agents come and go far more often than their skills change.
        let same = |old: &Arc<Shelf>| {
            old.skills.len() == skills.len()
                && old.skills.iter().zip(&skills).all(|(a, b)| Arc::ptr_eq(&a.versions[0], &b.versions[0]))
        };
        let index = old.filter(same).map_or_else(
            || Arc::new((INDEXES.fetch_add(1, Ordering::Relaxed), OnceCell::new())),
            |old| old.index.clone(),
        );
        let shelf = Arc::new(Shelf { skills, changes: catalogue.changes(), index });
        self.shelves.insert(id, shelf.clone());
        Ok(shelf)
    }

    /// Each skill's `semantic`. The work goes on if the caller stops waiting for it.
    pub async fn semantic(&self, shelf: &Arc<Shelf>, intent: &str) -> Result<Arc<[f32]>, Error> {
        let id = (shelf.index.0, intent.to_owned());
        if let Some(scores) = self.scores.get(&id).or_else(|| shelf.skills.is_empty().then(Arc::default)) {
            return Ok(scores);
        }
        let (this, shelf) = (self.clone(), shelf.clone());
        let work = tokio::spawn(async move {
            let vector = this.embedder.embed(std::slice::from_ref(&id.1)).await?;
            let scores: Arc<[f32]> = this.index(&shelf).await?.semantic(&id.1, &vector[0]).into();
            this.scores.insert(id, scores.clone());
            Ok(scores)
        });
        tokio::time::timeout(PATIENCE, work)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_else(|| Err(self.embedder.still_loading()))
    }

    /// Builds a shelf's index, however long that takes.
    pub async fn index<'a>(&self, shelf: &'a Shelf) -> Result<&'a Index, Error> {
        let build = async || {
            let skills: Vec<_> = shelf.skills.iter().map(|terms| terms.versions[0].clone()).collect();
            let vectors = self.embedder.embed(&Index::texts(&skills)).await?;
            Ok(tokio::task::spawn_blocking(move || Index::new(skills, &vectors))
                .await
                .expect("there is a vector for each text"))
        };
        shelf.index.1.get_or_try_init(build).await
    }
}
