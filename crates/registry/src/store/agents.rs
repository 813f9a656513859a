//! Reading the agents' records, and the feed of their changes.

use reach_proto::{
    names::{Name, Team},
    time::Micros,
};
use reach_sql::{Row, Session, SqlError, Value, values};
use reach_storage::{StoredForm, stored, stored_as};

use super::Store;
use crate::rules::AgentRecord;

stored_as!(AgentRecord => stored::AgentRecord {
    card, epoch, process_id, presence, router_id, connection, via_gateway, heartbeat_timeout_ms, barred, updated_at,
    revision, announced, announced_revision, announce_at, removed_by, stream_number,
});

/// An agent's row.
pub struct StoredAgent {
    pub team: Team,
    pub agent: Name,
    pub record: AgentRecord,
}

/// A stretch of the feed.
pub struct Changes {
    /// Every change up to this revision is included.
    pub revision: i64,
    pub snapshot: bool,
    pub agents: Vec<StoredAgent>,
}

impl Store {
    /// A team's agents with cards, by id, after `after`.
    pub async fn list(&self, team: &Team, after: &str, limit: usize) -> Result<Vec<StoredAgent>, SqlError> {
        let clause = "team = $1 AND agent_id > $2 AND removed = 0 ORDER BY agent_id LIMIT $3";
        self.select(clause, values![team, after, limit as i64]).await
    }

    pub async fn get(&self, team: &Team, agent: &Name) -> Result<Option<AgentRecord>, SqlError> {
        load(&mut self.db.reader().await?, team, agent).await
    }

    /// One of `names` whose record has a card.
    pub async fn first_with_card(&self, team: &Team, names: &[Name]) -> Result<Option<Name>, SqlError> {
        let sql = "WITH wanted (team, agent_id) AS ({rows}) SELECT agents.agent_id, record FROM wanted
            CROSS JOIN agents WHERE agents.team = wanted.team AND agents.agent_id = wanted.agent_id";
        for row in self.db.fetch_rows_by_index(sql, names.iter().map(|name| values![team, name]).collect()).await? {
            if read_record(&row, 1)?.card.is_some() {
                return Ok(Some(Name::stored(row.get(0)?)));
            }
        }
        Ok(None)
    }

    /// What changed after a revision: for a team's watchers, or with no team, for routers.
    pub async fn changes(&self, team: Option<&Team>, after: i64) -> Result<Changes, SqlError> {
        // The head is read first, so that the rows hold at least everything up to it.
        let feed = self.db.fetch("SELECT head, floor FROM registry_feed", vec![]).await?;
        let head: i64 = feed[0].get(0)?;
        let floor: i64 = feed[0].get(1)?;
        let snapshot = !(floor.max(1)..=head).contains(&after);
        let after = if snapshot { 0 } else { after };
        let agents = match team {
            _ if after == head => Vec::new(),
            Some(team) => {
                let clause = "team = $1 AND announced_revision > $2 ORDER BY announced_revision";
                self.select(clause, values![team, after]).await?
            }
            None => self.select("revision > $1 ORDER BY revision", values![after]).await?,
        };
        // Revisions commit in order, so if a row is newer than the head, everything before it has been read too.
        let revision_of = |stored: &StoredAgent| match team {
            Some(_) => stored.record.announced_revision,
            None => stored.record.revision,
        };
        let revision = agents.iter().map(revision_of).fold(head, i64::max);
        Ok(Changes { revision, snapshot, agents })
    }

    /// The live agents whose routers last renewed their leases before `lost_before`.
    pub async fn agents_of_lost_routers(&self, lost_before: Micros) -> Result<Vec<StoredAgent>, SqlError> {
        let clause = "router_id IN (SELECT holder_id FROM registry_leases WHERE renewed_at < $1)";
        self.select(clause, values![lost_before]).await
    }

    pub(super) async fn select(&self, clause: &str, values: Vec<Value>) -> Result<Vec<StoredAgent>, SqlError> {
        let rows = self.db.fetch(&format!("SELECT team, agent_id, record FROM agents WHERE {clause}"), values).await?;
        let stored = |row: &Row| {
            let record = read_record(row, 2)?;
            Ok(StoredAgent { team: Team::stored(row.get(0)?), agent: Name::stored(row.get(1)?), record })
        };
        rows.iter().map(stored).collect()
    }
}

pub async fn load(session: &mut Session, team: &Team, agent: &Name) -> Result<Option<AgentRecord>, SqlError> {
    let sql = "SELECT record FROM agents WHERE team = $1 AND agent_id = $2";
    let rows = session.fetch(sql, values![team, agent]).await?;
    rows.first().map(|row| read_record(row, 0)).transpose()
}

pub fn read_record(row: &Row, column: usize) -> Result<AgentRecord, SqlError> {
    Ok(row.message::<stored::AgentRecord>(column)?.into_live())
}
