//! The registry's tables.

use std::sync::Arc;

use prost::Message;
use reach_bus::Bus;
use reach_proto::{
    internal::RenewRequest,
    names::{Name, Team},
    time::{Micros, millis},
    v1::Stop,
};
use reach_sql::{Batch, Db, Row, Schema, Session, SqlError, Value, values};

use crate::{
    FEED, Settings,
    rules::{self, Event, Hearing, Lease, Record, Step},
};

pub const SCHEMA: Schema = Schema { service: "registry", migrations: &[include_str!("../migrations/1_agents.sql")] };

/// Lapsed leases are kept for a day, the longest heartbeat timeout.
const LEASE_RETENTION_MS: i64 = 86_400_000;

#[derive(Clone)]
pub struct Store(pub Db);

/// An agent's row.
pub struct Stored {
    pub team: Team,
    pub agent: Name,
    pub record: Record,
}

/// A stretch of the feed.
pub struct Changes {
    /// Every change up to this revision is included.
    pub revision: i64,
    pub snapshot: bool,
    pub agents: Vec<Stored>,
}

impl Store {
    /// A team's agents with cards, by id, after `after`.
    pub async fn list(&self, team: &Team, after: &str, limit: usize) -> Result<Vec<Stored>, SqlError> {
        let clause = "team = $1 AND agent_id > $2 AND removed = 0 ORDER BY agent_id LIMIT $3";
        self.select(clause, values![team, after, limit as i64]).await
    }

    pub async fn get(&self, team: &Team, agent: &Name) -> Result<Option<Record>, SqlError> {
        load(&mut self.0.reader().await?, team, agent).await
    }

    pub async fn add_member(&self, team: &Team, name: &Name) -> Result<(), SqlError> {
        self.0
            .execute("INSERT INTO members VALUES ($1, $2) ON CONFLICT DO NOTHING", values![team, name])
            .await
            .map(drop)
    }

    pub async fn has_member(&self, team: &Team, name: &Name) -> Result<bool, SqlError> {
        Ok(!self
            .0
            .fetch("SELECT name FROM members WHERE team = $1 AND name = $2", values![team, name])
            .await?
            .is_empty())
    }

    /// A team's members by name, after `after`, each with its record if it is or was an agent.
    pub async fn members(
        &self,
        team: &Team,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(Name, Option<Record>)>, SqlError> {
        let sql = "SELECT name, record FROM (
                SELECT name FROM members WHERE team = $1 UNION SELECT 'lead'
                UNION SELECT agent_id FROM agents WHERE team = $1 AND removed = 0
            ) AS names LEFT JOIN agents ON team = $1 AND agent_id = name WHERE name > $2 ORDER BY name LIMIT $3";
        let member =
            |row: &Row| Ok((Name::stored(row.get(0)?), row.get::<Option<&[u8]>>(1)?.map(Record::decode).transpose()?));
        self.0.fetch(sql, values![team, after, limit as i64]).await?.iter().map(member).collect()
    }

    /// What changed after a revision: for a team's watchers, or with no team, for routers.
    pub async fn changes(&self, team: Option<&Team>, after: i64) -> Result<Changes, SqlError> {
        // The head is read first, so that the rows hold at least everything up to it.
        let feed = self.0.fetch("SELECT head, floor FROM registry_feed", vec![]).await?;
        let (revision, floor): (i64, i64) = (feed[0].get(0)?, feed[0].get(1)?);
        let snapshot = !(floor.max(1)..=revision).contains(&after);
        let after = if snapshot { 0 } else { after };
        let agents = match team {
            _ if after == revision => Vec::new(),
            Some(team) => {
                self.select("team = $1 AND announced_revision > $2 ORDER BY announced_revision", values![team, after])
                    .await?
            }
            None => self.select("revision > $1 ORDER BY revision", values![after]).await?,
        };
        // Revisions commit in order, so a row that is newer than the head vouches for everything before it.
        let seen =
            |stored: &Stored| if team.is_some() { stored.record.announced_revision } else { stored.record.revision };
        Ok(Changes { revision: agents.iter().map(seen).fold(revision, i64::max), snapshot, agents })
    }

    /// The writes that the passing of time calls for.
    pub async fn due(&self) -> Result<Vec<Write>, SqlError> {
        let due = self.select("due_at <= $1 LIMIT 1000", values![self.0.now()]).await?;
        Ok(due.into_iter().map(|Stored { team, agent, .. }| Write { team, agent, event: Event::TimePassed }).collect())
    }

    /// The live agents whose routers last renewed their leases before `lapsed_before`.
    pub async fn orphans(&self, lapsed_before: Micros) -> Result<Vec<Stored>, SqlError> {
        let clause = "router_id IN (SELECT holder_id FROM registry_leases WHERE renewed_at < $1)";
        self.select(clause, values![lapsed_before]).await
    }

    /// Renews a lease, which starts afresh if it had lapsed, and gives them all.
    pub async fn renew(&self, holder: &RenewRequest, renew_ms: i64) -> Result<Hearing, SqlError> {
        let (RenewRequest { holder_id, gateway, url, stopping, .. }, now) = (holder, self.0.now());
        // The lease of a holder that hears nobody starts anew each time.
        let lapsed_before = if *stopping { Micros::MAX } else { now - millis(Hearing::LAPSE * renew_ms) };
        let renew = "INSERT INTO registry_leases VALUES ($1, $2, $3, $3, $5) ON CONFLICT (holder_id) DO UPDATE SET
            since = CASE WHEN registry_leases.renewed_at < $4 THEN $3 ELSE registry_leases.since END, renewed_at = $3";
        self.0.execute(renew, values![holder_id.as_str(), *gateway, now, lapsed_before, url.as_str()]).await?;
        let rows =
            self.0.fetch("SELECT holder_id, gateway, since, renewed_at, url FROM registry_leases", vec![]).await?;
        let lease = |row: &Row| {
            Ok(Lease {
                holder_id: row.get(0)?,
                gateway: row.get::<i64>(1)? != 0,
                since: row.get(2)?,
                renewed_at: row.get(3)?,
                url: row.get(4)?,
            })
        };
        let leases: Vec<_> = rows.iter().map(lease).collect::<Result<_, SqlError>>()?;
        let expired = now - millis(LEASE_RETENTION_MS);
        if leases.iter().any(|lease| lease.renewed_at < expired) {
            let delete = "DELETE FROM registry_leases WHERE renewed_at < $1
                AND NOT EXISTS (SELECT 1 FROM agents WHERE router_id = holder_id)";
            self.0.execute(delete, values![expired]).await?;
        }
        Ok(Hearing { leases, now, renew_ms })
    }

    async fn select(&self, clause: &str, values: Vec<Value>) -> Result<Vec<Stored>, SqlError> {
        let rows = self.0.fetch(&format!("SELECT team, agent_id, record FROM agents WHERE {clause}"), values).await?;
        let stored = |row: &Row| {
            Ok(Stored { team: Team::stored(row.get(0)?), agent: Name::stored(row.get(1)?), record: row.message(2)? })
        };
        rows.iter().map(stored).collect()
    }
}

/// An event to apply to one agent.
pub struct Write {
    pub team: Team,
    pub agent: Name,
    pub event: Event,
}

/// What came of a [`Write`].
pub enum Written {
    Changed { before: Option<Box<Record>>, after: Box<Record> },
    Unchanged,
    Refused(Stop),
}

/// Applies the rules to batches of events, under the feed's lock.
pub struct Writer {
    pub store: Store,
    pub settings: Arc<Settings>,
    pub bus: Bus,
}

impl Batch for Writer {
    type Item = Write;
    type Output = Written;

    async fn run(&self, writes: &[Write]) -> Result<Vec<Written>, SqlError> {
        let mut session = self.store.0.begin().await?;
        let lock = "UPDATE registry_feed SET head = head RETURNING head, floor";
        let feed = session.fetch(lock, vec![]).await?;
        let (mut head, mut floor): (i64, i64) = (feed[0].get(0)?, feed[0].get(1)?);
        let mut outputs = Vec::with_capacity(writes.len());
        for Write { team, agent, event } in writes {
            let before = load(&mut session, team, agent).await?;
            outputs.push(match rules::step(before.as_ref(), event, self.store.0.now(), head + 1, &self.settings) {
                Step::Store(after) => {
                    head += 1;
                    save(&mut session, team, agent, &after, &self.settings).await?;
                    Written::Changed { before: before.map(Box::new), after }
                }
                Step::Delete => {
                    floor = floor.max(before.map_or(0, |record| record.revision));
                    session
                        .execute("DELETE FROM agents WHERE team = $1 AND agent_id = $2", values![team, agent])
                        .await?;
                    Written::Unchanged
                }
                Step::Ignore => Written::Unchanged,
                Step::Refuse(stop) => Written::Refused(stop),
            });
        }
        session.execute("UPDATE registry_feed SET head = $1, floor = $2", values![head, floor]).await?;
        session.commit().await?;
        self.bus.wake(FEED);
        Ok(outputs)
    }
}

async fn load(session: &mut Session, team: &Team, agent: &Name) -> Result<Option<Record>, SqlError> {
    let rows =
        session.fetch("SELECT record FROM agents WHERE team = $1 AND agent_id = $2", values![team, agent]).await?;
    rows.first().map(|row| row.message(0)).transpose()
}

async fn save(
    session: &mut Session,
    team: &Team,
    agent: &Name,
    record: &Record,
    settings: &Settings,
) -> Result<(), SqlError> {
    let sql = "INSERT INTO agents VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (team, agent_id) DO UPDATE SET
        revision = $3, announced_revision = $4, router_id = $5, due_at = $6, removed = $7, record = $8";
    let router_id = record.presence().is_live().then_some(record.router_id.as_str());
    let (due_at, removed) = (record.due_at(settings), record.card.is_none());
    let row = values![
        team,
        agent,
        record.revision,
        record.announced_revision,
        router_id,
        due_at,
        removed,
        record.encode_to_vec()
    ];
    session.execute(sql, row).await.map(drop)
}

#[cfg(test)]
mod tests;
