//! What handlers have reported, by time, for the sums of `reach usage`.

use std::collections::BTreeMap;

use prost::Message;
use reach_proto::{Error, labels::Labels, names::Team, time::Micros, usage::Amounts};
use reach_sql::{Session, SqlError, values};
use reach_storage::stored;

use super::{Ledger, ledger::CHORE_BATCH};
use crate::rules::OutputWrite;

const RECORDS_AT_A_TIME: usize = 2000;
const MAX_GROUPS: usize = 100_000;

/// The usage of one commit. Calls that no sum could tell apart share a record.
#[derive(Default)]
pub struct ReportedUsage(pub BTreeMap<Reporter, Amounts>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Reporter {
    pub team: Team,
    pub skill: String,
    agent_id: String,
    labels: Labels,
}

impl ReportedUsage {
    pub fn add(&mut self, team: &Team, write: &OutputWrite, usage: &Amounts) {
        if usage.names() > 0 {
            let reporter = Reporter {
                team: team.clone(),
                skill: write.skill.clone(),
                agent_id: write.agent_id.clone(),
                labels: write.labels.clone(),
            };
            self.0.entry(reporter).or_default().add(usage);
        }
    }

    pub async fn insert(&self, session: &mut Session, now: Micros) -> Result<(), SqlError> {
        let mut rows = Vec::new();
        for (Reporter { team, skill, agent_id, labels }, usage) in &self.0 {
            let record = stored::UsageRecord {
                skill: skill.clone(),
                agent_id: agent_id.clone(),
                labels: labels.clone(),
                usage: usage.text(),
            };
            rows.push(values![team, now, rand::random_range(0..i64::MAX), record.encode_to_vec()]);
        }
        session.execute_rows("INSERT INTO usage_records {rows}", rows).await.map(drop)
    }
}

/// Sums by the name of their group, and then by the start of their step.
pub type UsageSums = BTreeMap<(String, Micros), Amounts>;

impl Ledger {
    /// `by` is `skill`, `agent` or a label's name. The steps are counted from `since`.
    pub async fn usage_by(&self, team: &Team, by: &str, since: Micros, step: Micros) -> Result<UsageSums, Error> {
        let sql = "SELECT reported_at, serial, record FROM usage_records
            WHERE team = $1 AND (reported_at, serial) > ($2, $3) ORDER BY reported_at, serial LIMIT $4";
        let mut groups = UsageSums::new();
        let mut after = (since, -1);
        loop {
            let rows = self.db.fetch_by_index(sql, values![team, after.0, after.1, RECORDS_AT_A_TIME as i64]).await?;
            for row in &rows {
                after = (row.time(0)?, row.get::<i64>(1)?);
                let mut record: stored::UsageRecord = row.message(2)?;
                let name = match by {
                    "" | "skill" => record.skill,
                    "agent" => record.agent_id,
                    label => record.labels.remove(label).unwrap_or_default(),
                };
                let step_start = after.0 - Micros((after.0 - since).0 % step.0);
                groups.entry((name, step_start)).or_default().add(&Amounts::stored(&record.usage));
            }
            if groups.len() > MAX_GROUPS {
                let message = format!("there are more than {MAX_GROUPS} groups; give a later `since`");
                return Err(Error::limit(message, "max_usage_groups", MAX_GROUPS));
            }
            if rows.len() < RECORDS_AT_A_TIME {
                return Ok(groups);
            }
            // SQLite's queries never wait, so a long sum would keep its thread.
            tokio::task::yield_now().await;
        }
    }

    pub async fn delete_old_usage(self, retention: Micros) -> Result<(), SqlError> {
        let old =
            "SELECT team, reported_at, serial FROM usage_records WHERE reported_at <= $1 ORDER BY reported_at LIMIT $2";
        let delete = format!("DELETE FROM usage_records WHERE (team, reported_at, serial) IN ({old})");
        let before = self.db.now() - retention;
        while !self.db.fetch(old, values![before, 1]).await?.is_empty() {
            self.db.execute(&delete, values![before, CHORE_BATCH]).await?;
        }
        Ok(())
    }
}
