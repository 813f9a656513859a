//! The tasks that members hold.

use std::collections::BTreeMap;

use reach_graph::Claim;
use reach_proto::{
    ids::{Epoch, RunId},
    names::Team,
    time::Micros,
};
use reach_sql::{Row, Session, SqlError, values};

use super::Store;
use crate::rules::Holder;

/// By the task's id: its new claim with the run's team, or `None` if it has none any more.
pub type ClaimChanges = BTreeMap<String, Option<(Team, Claim)>>;

pub struct HeldTask {
    pub run_id: String,
    pub task_id: String,
    /// As in the [`Claim`].
    pub seq: i64,
}

pub async fn store_claims(
    session: &mut Session,
    runs: Vec<(&RunId, &ClaimChanges)>,
    now: Micros,
) -> Result<(), SqlError> {
    let mut begun = Vec::new();
    let mut ended = Vec::new();
    for (run_id, changes) in runs {
        for (task_id, change) in changes {
            match change {
                Some((team, Claim { seq, holder, epoch })) => {
                    begun.push(values![run_id, task_id.as_str(), team, holder.as_str(), epoch.0, *seq, now]);
                }
                None => ended.push(values![run_id, task_id.as_str()]),
            }
        }
    }
    let insert = "INSERT INTO task_claims {rows} ON CONFLICT (run_id, task_id) DO UPDATE
        SET holder = excluded.holder, epoch = excluded.epoch, seq = excluded.seq, claimed_at = excluded.claimed_at";
    session.execute_rows(insert, begun).await?;
    let delete = "DELETE FROM task_claims WHERE (run_id, task_id) IN (SELECT * FROM ({rows}) AS batch)";
    session.execute_rows(delete, ended).await.map(drop)
}

impl Store {
    pub async fn holders(&self) -> Result<Vec<Holder>, SqlError> {
        let sql = "SELECT team, holder, epoch, MAX(claimed_at) FROM task_claims GROUP BY team, holder, epoch";
        let holder = |row: &Row| {
            let team = Team::stored(row.get(0)?);
            Ok(Holder { team, name: row.get(1)?, epoch: Epoch(row.get(2)?), last_claim_at: row.time(3)? })
        };
        self.db.fetch(sql, vec![]).await?.iter().map(holder).collect()
    }

    /// Leaves out what the holder has claimed since it was listed.
    pub async fn tasks_of(&self, holder: &Holder) -> Result<Vec<HeldTask>, SqlError> {
        let sql = "SELECT run_id, task_id, seq FROM task_claims
            WHERE team = $1 AND holder = $2 AND epoch = $3 AND claimed_at <= $4";
        let wanted = values![&holder.team, holder.name.as_str(), holder.epoch.0, holder.last_claim_at];
        let task = |row: &Row| Ok(HeldTask { run_id: row.get(0)?, task_id: row.get(1)?, seq: row.get(2)? });
        self.db.fetch(sql, wanted).await?.iter().map(task).collect()
    }

    /// The runs in which a member holds a task of this id, the oldest first.
    pub async fn runs_with_claim(&self, team: &Team, holder: &str, task_id: &str) -> Result<Vec<String>, SqlError> {
        let sql = "SELECT run_id, task_id FROM task_claims WHERE team = $1 AND holder = $2 ORDER BY run_id";
        let mut run_ids = Vec::new();
        // The id is compared here, since it may be any text that a caller has sent.
        for row in self.db.fetch(sql, values![team, holder]).await? {
            if row.get::<&str>(1)? == task_id {
                run_ids.push(row.get(0)?);
            }
        }
        Ok(run_ids)
    }

    /// For a claim whose run has ended without letting it go.
    pub async fn forget_claim(&self, task: &HeldTask) -> Result<(), SqlError> {
        let sql = "DELETE FROM task_claims WHERE run_id = $1 AND task_id = $2 AND seq = $3";
        self.db.execute(sql, values![task.run_id.as_str(), task.task_id.as_str(), task.seq]).await.map(drop)
    }
}
