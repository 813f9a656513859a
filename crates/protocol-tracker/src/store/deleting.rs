//! Deleting rows whose time has passed. Requests are deleted by the writer.

use reach_clients::{CALLS_FOLLOWER, RUNS_FOLLOWER};
use reach_proto::time::Micros;
use reach_sql::{SqlError, values};

use super::Store;

/// The most rows that one statement deletes, so that other writes get their turn.
const BATCH: i64 = 500;
/// A router that has left an ending untaken for this long has gone.
const ROUTER_ENDING_RETENTION: Micros = Micros::from_millis(86_400_000);

impl Store {
    pub async fn delete_expired(self) -> Result<(), SqlError> {
        let now = self.db.now();
        self.delete_due("message_keys", "team, message_key", "expires_at <= $1", now).await?;
        self.delete_empty_inboxes().await?;
        self.delete_due("ended_owners", "team, owner", "expires_at <= $1", now).await?;
        let is_abandoned = format!("ended_at <= $1 AND follower NOT IN ('{RUNS_FOLLOWER}', '{CALLS_FOLLOWER}')");
        let key = "team, req_id, follower, label";
        self.delete_due("request_followers", key, &is_abandoned, now - ROUTER_ENDING_RETENTION).await
    }

    /// Deleting each one as it is emptied would slow every answer down.
    async fn delete_empty_inboxes(&self) -> Result<(), SqlError> {
        // This waits for no writer, so it cannot deadlock with one that changes several inboxes.
        let lock = if self.db.is_shared() { "FOR UPDATE SKIP LOCKED" } else { "" };
        let empty = format!("SELECT team, member FROM inboxes WHERE unread = 0 LIMIT {BATCH} {lock}");
        let delete = format!("DELETE FROM inboxes WHERE (team, member) IN ({empty})");
        while self.db.execute(&delete, Vec::new()).await? > 0 {}
        Ok(())
    }

    async fn delete_due(&self, table: &str, key: &str, is_due: &str, time: Micros) -> Result<(), SqlError> {
        let due = format!("SELECT {key} FROM {table} WHERE {is_due} LIMIT {BATCH}");
        let delete = format!("DELETE FROM {table} WHERE {is_due} AND ({key}) IN ({due})");
        while self.db.execute(&delete, values![time]).await? > 0 {}
        Ok(())
    }
}
