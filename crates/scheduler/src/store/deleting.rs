//! Deletes the runs whose time has passed.

use reach_sql::{SqlError, values};

use super::Store;

impl Store {
    /// A few at a time, so that other writes are not held up.
    pub async fn expired_runs(&self) -> Result<Vec<String>, SqlError> {
        let sql = "SELECT run_id FROM runs WHERE expires_at <= $1 LIMIT 100";
        self.db.fetch(sql, values![self.db.now()]).await?.iter().map(|row| row.get(0)).collect()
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
