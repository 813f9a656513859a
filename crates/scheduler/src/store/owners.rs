//! Which scheduler has which run. An open run has an owner, or is unloaded and waits for its `wake_at`.

use reach_proto::{
    ids::{RunId, SchedulerId},
    names::{HUB, Team},
    time::Micros,
};
use reach_sql::{Row, SqlError, values};

use super::Store;

/// The most runs that move from a live scheduler at a time.
const MAX_RUNS_MOVED: i64 = 200;

/// A run whose row names a scheduler as its owner.
#[derive(Debug, PartialEq)]
pub struct OwnedRow {
    pub team: Team,
    pub run_id: RunId,
    pub cancelled_by: Option<String>,
    /// Set if it was unloaded before this scheduler got it. A takeover clears it, since the last owner may have worked on.
    pub last_progress_at: Option<Micros>,
}

/// Leases.
impl Store {
    /// Renews a scheduler's lease, and takes over the runs of those that last renewed theirs before `lapsed_before`.
    pub async fn take_over(&self, owner: &SchedulerId, lapsed_before: Micros) -> Result<(), SqlError> {
        let renew = "INSERT INTO scheduler_leases VALUES ($1, $2)
            ON CONFLICT (owner) DO UPDATE SET renewed_at = excluded.renewed_at";
        self.db.execute(renew, values![owner, self.db.now()]).await?;
        let end_leases = "DELETE FROM scheduler_leases WHERE renewed_at < $1 AND owner <> $2";
        self.db.execute(end_leases, values![lapsed_before, owner]).await?;
        // Ids are hex digits. Unlike `IS NOT NULL`, their range has PostgreSQL use the index even with no statistics.
        let take = "UPDATE runs SET owner = $1, last_progress_at = NULL
            WHERE owner BETWEEN '' AND 'z' AND owner NOT IN (SELECT owner FROM scheduler_leases)";
        self.db.execute(take, values![owner]).await?;
        Ok(())
    }

    /// Evens out this scheduler's share with the busiest one's. Runs newer than `born_before` stay where they are, since
    /// most of them are about to end.
    pub async fn take_share(&self, owner: &SchedulerId, born_before: Micros) -> Result<(), SqlError> {
        // An id starts with the time. The concatenations keep the planner from choosing the index of ids over that of owners.
        let first_new_id = format!("{:012x}", born_before.as_millis());
        let sql =
            "SELECT owner, COUNT(*) FROM runs WHERE owner BETWEEN '' AND 'z' AND run_id || '' < $1 GROUP BY owner";
        let mut own_runs = 0;
        let mut most_runs = 0;
        let mut busiest = String::new();
        for row in self.db.fetch(sql, values![&*first_new_id]).await? {
            let scheduler: String = row.get(0)?;
            let runs: i64 = row.get(1)?;
            if scheduler == **owner {
                own_runs = runs;
            }
            if (runs, &scheduler) > (most_runs, &busiest) {
                most_runs = runs;
                busiest = scheduler;
            }
        }
        let to_take = ((most_runs - own_runs) / 2).min(MAX_RUNS_MOVED);
        if to_take > 0 {
            let take = "UPDATE runs SET owner = $1, last_progress_at = NULL WHERE owner = $2
                AND run_id IN (SELECT run_id FROM runs WHERE owner = $2 AND run_id || '' < $3 LIMIT $4)";
            self.db.execute(take, values![owner, &*busiest, &*first_new_id, to_take]).await?;
        }
        Ok(())
    }

    /// Lets others take a stopping scheduler's runs at once.
    pub async fn resign(&self, owner: &SchedulerId) -> Result<(), SqlError> {
        self.db.execute("DELETE FROM scheduler_leases WHERE owner = $1", values![owner]).await?;
        Ok(())
    }

    pub async fn owned_by(&self, owner: &SchedulerId) -> Result<Vec<OwnedRow>, SqlError> {
        let sql = "SELECT team, run_id, cancelled_by, last_progress_at FROM runs WHERE owner = $1";
        self.db.fetch(sql, values![owner]).await?.iter().map(owned_row).collect()
    }

    /// How often a run has been unloaded, if it is this scheduler's or has ended.
    pub async fn unloads(&self, run_id: &RunId, owner: &SchedulerId) -> Result<Option<i64>, SqlError> {
        let sql = "SELECT unloads FROM runs WHERE run_id = $1 AND (owner = $2 OR expires_at IS NOT NULL)";
        self.db.fetch(sql, values![run_id, owner]).await?.first().map(|row| row.get(0)).transpose()
    }
}

/// Waking.
impl Store {
    /// Marks a running run as cancelled, for its present or next owner to act on.
    pub async fn cancel(&self, run_id: &str, by: &str) -> Result<bool, SqlError> {
        let sql = "UPDATE runs SET cancelled_by = $2, wake_at = 0
            WHERE run_id = $1 AND expires_at IS NULL AND cancelled_by IS NULL";
        let is_marked = self.db.execute(sql, values![run_id, by]).await? > 0;
        self.alarm.set(Some(Micros::ZERO));
        Ok(is_marked)
    }

    /// The same for a child run, unless another call has taken it over. It says whether it has marked the run.
    pub async fn cancel_child(&self, run_id: &str, parent_serial: i64) -> Result<bool, SqlError> {
        let sql = "UPDATE runs SET cancelled_by = $3, wake_at = 0
            WHERE run_id = $1 AND parent_serial = $2 AND expires_at IS NULL AND cancelled_by IS NULL";
        let is_marked = self.db.execute(sql, values![run_id, parent_serial, HUB]).await? > 0;
        self.alarm.set(Some(Micros::ZERO));
        Ok(is_marked)
    }

    /// Makes a run due if no scheduler has it in memory.
    pub async fn wake_if_unloaded(&self, run_id: &str) -> Result<(), SqlError> {
        let sql = "UPDATE runs SET wake_at = 0 WHERE run_id = $1 AND owner IS NULL AND expires_at IS NULL";
        if self.db.execute(sql, values![run_id]).await? > 0 {
            self.alarm.set(Some(Micros::ZERO));
        }
        Ok(())
    }

    /// Makes open runs due. One that has an owner is marked too, since that owner may be unloading it just now.
    pub async fn wake_now(&self, run_ids: &[&str]) -> Result<(), SqlError> {
        if run_ids.is_empty() {
            return Ok(());
        }
        let sql = "UPDATE runs SET wake_at = 0 WHERE run_id IN ({rows}) AND expires_at IS NULL";
        self.db.execute_rows(sql, run_ids.iter().map(|run_id| values![*run_id]).collect()).await?;
        self.alarm.set(Some(Micros::ZERO));
        Ok(())
    }

    pub async fn next_wake_time(&self) -> Result<Option<Micros>, SqlError> {
        let sql = "SELECT MIN(wake_at) FROM runs WHERE wake_at IS NOT NULL AND owner IS NULL";
        self.db.fetch(sql, vec![]).await?[0].optional_time(0)
    }

    /// Makes a scheduler the owner of some unloaded runs whose time has come.
    pub async fn claim_due(&self, owner: &SchedulerId, limit: usize) -> Result<Vec<OwnedRow>, SqlError> {
        // Replicas claim different runs, and do not wait for each other.
        let skip_locked = if self.db.is_shared() { "FOR UPDATE SKIP LOCKED" } else { "" };
        let sql = &format!(
            "WITH due AS MATERIALIZED
                (SELECT run_id FROM runs WHERE wake_at <= $2 AND owner IS NULL ORDER BY wake_at LIMIT $3 {skip_locked})
            UPDATE runs SET owner = $1, wake_at = NULL WHERE run_id IN (SELECT run_id FROM due)
            RETURNING team, run_id, cancelled_by, last_progress_at"
        );
        let mut session = self.db.begin().await?;
        let rows = session.fetch(sql, values![owner, self.db.now(), limit as i64]).await?;
        session.commit().await?;
        rows.iter().map(owned_row).collect()
    }
}

fn owned_row(row: &Row) -> Result<OwnedRow, SqlError> {
    Ok(OwnedRow {
        team: Team::stored(row.get(0)?),
        run_id: row.get::<&str>(1)?.into(),
        cancelled_by: row.get(2)?,
        last_progress_at: row.optional_time(3)?,
    })
}
