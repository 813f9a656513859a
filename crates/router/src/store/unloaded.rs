//! Finding the calls that are only rows: by the time to wake them, or by their backlog.

use reach_proto::{names::Team, time::Micros};
use reach_sql::{Row, SqlError, values};

use super::{
    Ledger,
    ledger::{CHORE_BATCH, call_key},
};
use crate::rules::{BacklogId, CallKey, QUEUED_BYTES, QUEUED_CALLS};

impl Ledger {
    /// Some of the unloaded calls whose `wake_at` has come.
    pub async fn due_to_wake(&self) -> Result<Vec<CallKey>, SqlError> {
        let sql = "SELECT team, call_key, CAST(LENGTH(body) AS BIGINT) FROM calls WHERE wake_at <= $1
            ORDER BY wake_at LIMIT $2";
        keys_that_fit(&self.db.fetch(sql, values![self.db.now(), CHORE_BATCH]).await?)
    }

    pub async fn next_wake_time(&self) -> Result<Option<Micros>, SqlError> {
        self.db.fetch("SELECT MIN(wake_at) FROM calls WHERE wake_at IS NOT NULL", vec![]).await?[0].optional_time(0)
    }

    /// Every backlog that has rows. Each takes one look into the index, however many rows it has.
    pub async fn backlogs(&self) -> Result<Vec<BacklogId>, SqlError> {
        // A backlog's name is never empty. A rank beyond every call's makes the search skip the last backlog's rows.
        let sql =
            "SELECT team, backlog FROM calls WHERE backlog IS NOT NULL AND (team, backlog, backlog_rank) > ($1, $2, $3)
            ORDER BY team, backlog, backlog_rank LIMIT 1";
        let mut backlogs = Vec::<BacklogId>::new();
        loop {
            let (team, name) = backlogs.last().map_or(("", ""), |last| (&last.team, &last.name));
            let rows = self.db.fetch(sql, values![team, name, Micros::MAX]).await?;
            let Some(row) = rows.first() else { return Ok(backlogs) };
            backlogs.push(BacklogId { team: Team::stored(row.get(0)?), name: row.get(1)? });
        }
    }

    /// As many of a backlog's oldest calls as fill half of its part of the queue.
    pub async fn oldest_in_backlog(&self, backlog: &BacklogId) -> Result<Vec<CallKey>, SqlError> {
        let sql = "SELECT team, call_key, CAST(LENGTH(body) AS BIGINT) FROM calls WHERE team = $1 AND backlog = $2
            ORDER BY backlog_rank LIMIT $3";
        let wanted = values![&backlog.team, backlog.name.as_str(), QUEUED_CALLS as i64 / 2];
        keys_that_fit(&self.db.fetch(sql, wanted).await?)
    }

    /// How many calls are open. It reads an entry of an index for each.
    pub async fn count_open_calls(&self) -> Result<i64, SqlError> {
        let sql = "SELECT (SELECT COUNT(*) FROM calls WHERE wake_at IS NOT NULL)
            + (SELECT COUNT(*) FROM calls WHERE expires_at IS NULL AND wake_at IS NULL)";
        self.db.fetch_by_index(sql, vec![]).await?[0].get(0)
    }
}

/// The first of some calls, until their payloads are too much to load at once. The third column is a payload's size.
fn keys_that_fit(rows: &[Row]) -> Result<Vec<CallKey>, SqlError> {
    let mut keys = Vec::new();
    let mut bytes = 0;
    for row in rows {
        keys.push(call_key(row)?);
        bytes += row.get::<i64>(2)? as usize;
        if bytes >= QUEUED_BYTES / 2 {
            break;
        }
    }
    Ok(keys)
}
