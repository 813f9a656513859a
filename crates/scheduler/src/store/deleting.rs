//! Deletes the runs whose time has passed.

use reach_proto::time::Micros;
use reach_sql::{SqlError, values};

use super::Store;

/// How much longer an expired child run is kept each time that its parent is found running.
const WHILE_PARENT_RUNS: Micros = Micros::from_millis(3_600_000);

impl Store {
    /// A few at a time, so that other writes are not held up. A child run stays for as long as the run above it, whose
    /// retry would otherwise do its finished work again.
    pub async fn expired_runs(&self) -> Result<Vec<String>, SqlError> {
        let sql = "SELECT run_id, (SELECT COALESCE(above.expires_at, $2) FROM runs above WHERE above.run_id = runs.parent_run_id)
            FROM runs WHERE expires_at <= $1 LIMIT 100";
        let keep = "WITH kept (run_id, expires_at) AS ({rows}) UPDATE runs SET expires_at = kept.expires_at FROM kept
            WHERE runs.run_id = kept.run_id AND runs.expires_at + 0 < kept.expires_at";
        loop {
            let now = self.db.now();
            let mut expired = Vec::new();
            let mut kept = Vec::new();
            for row in self.db.fetch_by_index(sql, values![now, now + WHILE_PARENT_RUNS]).await? {
                match row.optional_time(1)?.filter(|parents_expiry| *parents_expiry > now) {
                    Some(until) => kept.push(values![row.get::<&str>(0)?, until]),
                    None => expired.push(row.get(0)?),
                }
            }
            if kept.is_empty() {
                return Ok(expired);
            }
            self.db.execute_rows(keep, kept).await?;
        }
    }

    /// A run that has been retried meanwhile stays.
    pub async fn delete_expired(&self, run_ids: &[String]) -> Result<(), SqlError> {
        let delete = "DELETE FROM runs WHERE expires_at IS NOT NULL AND run_id IN ({rows}) RETURNING run_id";
        let mut session = self.db.begin().await?;
        let mut ids = Vec::new();
        for row in session.fetch_rows(delete, run_ids.iter().map(|id| values![id.as_str()]).collect()).await? {
            ids.push(values![row.get::<&str>(0)?]);
        }
        for table in ["run_events", "run_values", "run_terms", "task_claims"] {
            session.execute_rows(&format!("DELETE FROM {table} WHERE run_id IN ({{rows}})"), ids.clone()).await?;
        }
        session.commit().await
    }
}
