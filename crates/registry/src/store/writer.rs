//! Applies the rules to batches of events, under the feed's lock.

use reach_bus::Bus;
use reach_proto::{
    names::{GRAPH_PREFIX, Name, Team},
    topics,
    v1::Stop,
};
use reach_sql::{Batch, Session, SqlError, values};
use reach_storage::{StoredForm, stored};

use super::{Store, StoredAgent, agents::load};
use crate::rules::{self, AgentRecord, Event, Policy, Step};

/// An event to apply to one agent.
pub struct Write {
    pub team: Team,
    pub agent: Name,
    pub event: Event,
}

/// What came of a [`Write`].
pub enum Written {
    Changed { before: Option<Box<AgentRecord>>, after: Box<AgentRecord> },
    Unchanged,
    Refused(Stop),
}

pub struct Writer {
    pub store: Store,
    pub policy: Policy,
    pub bus: Bus,
}

impl Store {
    /// The writes that the passing of time calls for.
    pub async fn due(&self) -> Result<Vec<Write>, SqlError> {
        let due = self.select("due_at <= $1 LIMIT 1000", values![self.db.now()]).await?;
        let write = |StoredAgent { team, agent, .. }| Write { team, agent, event: Event::TimePassed };
        Ok(due.into_iter().map(write).collect())
    }
}

impl Batch for Writer {
    type Item = Write;
    type Output = Written;

    async fn run(&self, writes: &[Write]) -> Result<Vec<Written>, SqlError> {
        let mut session = self.store.db.begin().await?;
        let lock = "UPDATE registry_feed SET head = head RETURNING head, floor";
        let feed = session.fetch(lock, vec![]).await?;
        let mut head: i64 = feed[0].get(0)?;
        let mut floor: i64 = feed[0].get(1)?;
        let mut outputs = Vec::with_capacity(writes.len());
        for Write { team, agent, event } in writes {
            let before = load(&mut session, team, agent).await?;
            let written = match rules::step(before.as_ref(), event, self.store.db.now(), head + 1, &self.policy) {
                Step::Store(after) => {
                    head += 1;
                    self.save(&mut session, team, agent, &after).await?;
                    Written::Changed { before: before.map(Box::new), after }
                }
                Step::Delete => {
                    floor = floor.max(before.map_or(0, |record| record.revision));
                    let delete = "DELETE FROM agents WHERE team = $1 AND agent_id = $2";
                    session.execute(delete, values![team, agent]).await?;
                    Written::Unchanged
                }
                Step::Ignore => Written::Unchanged,
                Step::Refuse(stop) => Written::Refused(stop),
            };
            outputs.push(written);
        }
        session.execute("UPDATE registry_feed SET head = $1, floor = $2", values![head, floor]).await?;
        session.commit().await?;
        self.bus.wake(topics::DIRECTORY);
        for write in writes {
            self.bus.wake_soon(topics::changes(&write.team, topics::Part::Agents));
        }
        Ok(outputs)
    }
}

impl Writer {
    async fn save(
        &self,
        session: &mut Session,
        team: &Team,
        agent: &Name,
        record: &AgentRecord,
    ) -> Result<(), SqlError> {
        let sql =
            "INSERT INTO agents VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (team, agent_id) DO UPDATE SET
            revision = $3, announced_revision = $4, router_id = $5, due_at = $6, removed = $7, record = $8";
        let router_id = record.presence.is_live().then_some(&record.router_id);
        let is_hidden = record.card.is_none() || agent.starts_with(GRAPH_PREFIX);
        let row = values![
            team,
            agent,
            record.revision,
            record.announced_revision,
            router_id,
            record.due_at(&self.policy),
            is_hidden,
            stored::AgentRecord::bytes_of(record)
        ];
        session.execute(sql, row).await?;
        Ok(())
    }
}
