//! Saved graphs and their versions.

use reach_proto::{
    names::Team,
    time::Micros,
    v1::{CreateRunRequest, GraphVersion},
};
use reach_sql::{Row, SqlError, values};
use reach_storage::{StoredForm, stored, stored_as};

use super::{Store, topics};
use crate::rules::GraphRecord;

stored_as!(GraphRecord => stored::GraphRecord {
    revision, latest, skill, is_offered, certain_intents, schedule, is_paused, next_time, starting_time, last_run_id,
    skips,
});

/// A run has its own copy of its graph, so it does not need an older one.
const KEPT_VERSIONS: i32 = 100;
const DUE_AT_A_TIME: i64 = 64;

/// The content of a record's latest version.
pub struct NewVersion<'a> {
    pub graph: &'a CreateRunRequest,
    pub document: &'a str,
}

impl Store {
    /// A name that was never saved has an empty record, which like a removed graph's has no skill.
    pub async fn graph_record(&self, team: &Team, name: &str) -> Result<GraphRecord, SqlError> {
        let sql = "SELECT record FROM saved_graphs WHERE team = $1 AND name = $2";
        self.db.fetch(sql, values![team, name]).await?.first().map_or(Ok(GraphRecord::default()), record_in)
    }

    /// A team's graphs by name, after `after`.
    pub async fn graphs(&self, team: &Team, after: &str, limit: usize) -> Result<Vec<(String, GraphRecord)>, SqlError> {
        let sql = "SELECT record, name FROM saved_graphs WHERE team = $1 AND name > $2 AND is_removed = 0
            ORDER BY name LIMIT $3";
        let rows = self.db.fetch_by_index(sql, values![team, after, limit as i64]).await?;
        rows.iter().map(|row| Ok((row.get(1)?, record_in(row)?))).collect()
    }

    pub async fn graph_count(&self, team: &Team) -> Result<usize, SqlError> {
        let sql = "SELECT COUNT(*) FROM saved_graphs WHERE team = $1 AND is_removed = 0";
        Ok(self.db.fetch(sql, values![team]).await?[0].get::<i64>(0)? as usize)
    }

    /// Stores a record under its next revision. It gives false if somebody else has written that one.
    pub async fn replace_graph(
        &self,
        team: &Team,
        name: &str,
        record: &mut GraphRecord,
        new_version: Option<NewVersion<'_>>,
    ) -> Result<bool, SqlError> {
        let sql = "INSERT INTO saved_graphs VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (team, name) DO UPDATE
            SET revision = $3, is_removed = $4, due_at = $5, record = $6 WHERE saved_graphs.revision = $3 - 1";
        let next = GraphRecord { revision: record.revision + 1, ..record.clone() };
        let is_removed = record.skill.is_none();
        let due_at = record.due_at(self.db.now());
        let row = values![team, name, next.revision, is_removed, due_at, stored::GraphRecord::bytes_of(&next)];
        let mut session = self.db.begin().await?;
        if session.execute(sql, row).await? == 0 {
            return Ok(false);
        }
        if is_removed || new_version.is_some() {
            let last_forgotten = record.version() - if is_removed { 0 } else { KEPT_VERSIONS };
            let forget = "DELETE FROM graph_versions WHERE team = $1 AND name = $2 AND version <= $3";
            session.execute(forget, values![team, name, last_forgotten]).await?;
        }
        if let (Some(NewVersion { graph, document }), Some(latest)) = (new_version, &record.latest) {
            let saving = stored::GraphVersion::bytes_of(latest);
            let row = values![team, name, latest.version, saving, stored::Graph::bytes_of(graph), document.as_bytes()];
            session.execute("INSERT INTO graph_versions VALUES ($1, $2, $3, $4, $5, $6)", row).await?;
        }
        session.commit().await?;
        record.revision = next.revision;
        self.graphs_alarm.set(due_at);
        self.bus.wake_soon(topics::changes(team, topics::Part::Graphs));
        Ok(true)
    }

    /// The graph of one version.
    pub async fn saved_graph(
        &self,
        team: &Team,
        name: &str,
        version: i32,
    ) -> Result<Option<CreateRunRequest>, SqlError> {
        let sql = "SELECT graph FROM graph_versions WHERE team = $1 AND name = $2 AND version = $3";
        let rows = self.db.fetch(sql, values![team, name, version]).await?;
        rows.first().map(|row| Ok(row.message::<stored::Graph>(0)?.into_live())).transpose()
    }

    /// The text of one version.
    pub async fn graph_document(&self, team: &Team, name: &str, version: i32) -> Result<Option<String>, SqlError> {
        let sql = "SELECT document FROM graph_versions WHERE team = $1 AND name = $2 AND version = $3";
        self.db.fetch(sql, values![team, name, version]).await?.first().map(|row| row.text(0)).transpose()
    }

    /// The newest first.
    pub async fn graph_versions(&self, team: &Team, name: &str) -> Result<Vec<GraphVersion>, SqlError> {
        let sql = "SELECT saving FROM graph_versions WHERE team = $1 AND name = $2 ORDER BY version DESC";
        let rows = self.db.fetch(sql, values![team, name]).await?;
        rows.iter().map(|row| Ok(row.message::<stored::GraphVersion>(0)?.into_live())).collect()
    }

    pub async fn next_graph_time(&self) -> Result<Option<Micros>, SqlError> {
        let sql = "SELECT MIN(due_at) FROM saved_graphs WHERE due_at IS NOT NULL";
        self.db.fetch(sql, vec![]).await?[0].optional_time(0)
    }

    pub async fn due_graphs(&self) -> Result<Vec<(Team, String, GraphRecord)>, SqlError> {
        let sql = "SELECT record, team, name FROM saved_graphs WHERE due_at <= $1 ORDER BY due_at LIMIT $2";
        let rows = self.db.fetch_by_index(sql, values![self.db.now(), DUE_AT_A_TIME]).await?;
        rows.iter().map(|row| Ok((Team::stored(row.get(1)?), row.get(2)?, record_in(row)?))).collect()
    }

    /// Changes when a graph is next looked at, unless it has been written since it had this revision.
    pub async fn set_graph_due(
        &self,
        team: &Team,
        name: &str,
        revision: i64,
        at: Option<Micros>,
    ) -> Result<(), SqlError> {
        let sql = "UPDATE saved_graphs SET due_at = $4 WHERE team = $1 AND name = $2 AND revision = $3";
        self.db.execute(sql, values![team, name, revision, at]).await.map(drop)
    }
}

/// Reads the first column.
fn record_in(row: &Row) -> Result<GraphRecord, SqlError> {
    Ok(row.message::<stored::GraphRecord>(0)?.into_live())
}
