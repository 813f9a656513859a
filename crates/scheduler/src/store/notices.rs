//! What runs have yet to tell the router.

use reach_proto::{names::Team, time::Micros};
use reach_sql::{Row, Session, SqlError, values};
use reach_storage::{StoredForm, stored, stored_as};

use super::Store;
use crate::rules::{Notice, ParentCall};

stored_as!(ParentCall => stored::ParentCall { key, serial, generation, run_id, hops, ancestors });
stored_as!(Notice => stored::RunNotice { run, parent, error_for_parent, failure_call });

const BATCH: i64 = 64;

pub struct DueNotice {
    pub id: String,
    pub team: Team,
    pub notice: Notice,
}

pub async fn insert_notices(session: &mut Session, notices: Vec<&(Team, Notice)>, now: Micros) -> Result<(), SqlError> {
    let mut rows = Vec::new();
    for (team, notice) in notices {
        let id = uuid::Uuid::now_v7().simple().to_string();
        rows.push(values![id.as_str(), team, now, stored::RunNotice::bytes_of(notice)]);
    }
    session.execute_rows("INSERT INTO run_notices {rows}", rows).await.map(drop)
}

impl Store {
    pub async fn next_notice_time(&self) -> Result<Option<Micros>, SqlError> {
        self.db.fetch("SELECT MIN(due_at) FROM run_notices", vec![]).await?[0].optional_time(0)
    }

    pub async fn due_notices(&self) -> Result<Vec<DueNotice>, SqlError> {
        let sql = "SELECT notice_id, team, notice FROM run_notices WHERE due_at <= $1 ORDER BY due_at LIMIT $2";
        let due = |row: &Row| {
            let notice = row.message::<stored::RunNotice>(2)?.into_live();
            Ok(DueNotice { id: row.get(0)?, team: Team::stored(row.get(1)?), notice })
        };
        self.db.fetch(sql, values![self.db.now(), BATCH]).await?.iter().map(due).collect()
    }

    /// Each notice's id comes with when to try it again, or `None` if it is done with.
    pub async fn settle_notices(&self, mut outcomes: Vec<(&str, Option<Micros>)>) -> Result<(), SqlError> {
        outcomes.sort_unstable();
        let done = outcomes.iter().filter(|(_, retry_at)| retry_at.is_none()).map(|(id, _)| values![*id]).collect();
        let postponed = outcomes.iter().filter_map(|(id, retry_at)| Some(values![*id, (*retry_at)?])).collect();
        let postpone = "WITH batch (notice_id, due_at) AS ({rows})
            UPDATE run_notices SET due_at = batch.due_at FROM batch WHERE run_notices.notice_id = batch.notice_id";
        // Two schedulers may have the same notices with other outcomes, and in one transaction they would deadlock.
        for (sql, rows) in [("DELETE FROM run_notices WHERE notice_id IN ({rows})", done), (postpone, postponed)] {
            if Vec::is_empty(&rows) {
                continue;
            }
            let mut session = self.db.begin().await?;
            session.execute_rows(sql, rows).await?;
            session.commit().await?;
        }
        Ok(())
    }
}
