//! The calls that have ended, and whose parents or nested calls are yet to be told.

use reach_proto::time::Micros;
use reach_sql::{Row, SqlError, Value, values};

use super::{Ledger, ledger::call_key};
use crate::rules::CallKey;

/// Each may have a large result, which is read to be passed on.
const BATCH: i64 = 64;

pub struct Ending {
    pub key: CallKey,
    pub ended_at: Micros,
}

impl Ending {
    pub fn columns(&self) -> Vec<Value> {
        values![self.ended_at, &self.key.team, self.key.text.as_bytes()]
    }
}

impl Ledger {
    /// The oldest of those that come after `last`.
    pub async fn unannounced_endings(&self, last: Option<&Ending>) -> Result<Vec<Ending>, SqlError> {
        let sql = "SELECT team, call_key, ended_at FROM call_endings WHERE (ended_at, team, call_key) > ($1, $2, $3)
            ORDER BY ended_at, team, call_key LIMIT $4";
        let mut after = last.map_or_else(|| values![Micros::ZERO, "", &b""[..]], Ending::columns);
        after.push(BATCH.into());
        let ending = |row: &Row| Ok(Ending { key: call_key(row)?, ended_at: row.time(2)? });
        self.db.fetch(sql, after).await?.iter().map(ending).collect()
    }

    pub async fn delete_endings(&self, announced: &[&Ending]) -> Result<(), SqlError> {
        let sql = "DELETE FROM call_endings WHERE (ended_at, team, call_key) IN (SELECT * FROM ({rows}) AS batch)";
        self.db.execute_rows(sql, announced.iter().map(|ending| ending.columns()).collect()).await?;
        Ok(())
    }
}
