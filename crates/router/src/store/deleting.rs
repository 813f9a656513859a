//! Deleting the rows of expired keys, and the journals that nothing can replay any more, with their tallies and streams.

use std::collections::HashSet;

use reach_proto::time::Micros;
use reach_sql::{Row, Session, SqlError, Value, values};

use super::{
    Ledger,
    ledger::{CHORE_BATCH, call_key, key_and_record},
};
use crate::rules::{Ancestor, CallKey, CallRecord, run_tally_id};

/// A nested call's row that is kept for its parent is looked at again after as long as it has been kept, within these.
const SHORTEST_EXTENSION: Micros = Micros::from_millis(1000);
const LONGEST_EXTENSION: Micros = Micros::from_millis(86_400_000);

#[derive(Clone, Copy, PartialEq)]
pub enum DiscardedBy {
    Call,
    Run,
}

struct Expired {
    key: CallKey,
    record: CallRecord,
    version: i64,
}

impl Ledger {
    pub async fn delete_expired(self) -> Result<(), SqlError> {
        loop {
            let expired = self.expired().await?;
            let is_last_batch = expired.is_empty();
            let (nested, others): (Vec<_>, Vec<_>) =
                expired.into_iter().partition(|row| !row.record.parent_journal.is_empty());
            self.delete_rows(others).await?;
            self.delete_discarded_journals().await?;

            let living = self.existing_journals(nested.iter().map(|row| &row.record.parent_journal[..])).await?;
            let (kept, orphans) = nested.into_iter().partition(|row| living.contains(&row.record.parent_journal));
            self.keep_longer(kept).await?;
            self.delete_rows(orphans).await?;
            if is_last_batch {
                return Ok(());
            }
        }
    }

    /// Lets the usage of some runs go, and the journals that were kept for them.
    pub async fn forget_runs(&self, run_ids: &[String]) -> Result<(), SqlError> {
        let sql = "DELETE FROM run_journals WHERE run_id IN (SELECT * FROM ({rows}) AS batch) RETURNING journal_id";
        let mut session = self.db.begin().await?;
        let rows = session.fetch_rows(sql, run_ids.iter().map(|id| values![id.as_str()]).collect()).await?;
        let journal_ids = rows.iter().map(|row| row.get(0)).collect::<Result<Vec<_>, _>>()?;
        discard_journals(&mut session, journal_ids, DiscardedBy::Run).await?;
        let tallies = run_ids.iter().map(|id| values![run_tally_id(id)]).collect();
        session
            .execute_rows("DELETE FROM tallies WHERE tally_id IN (SELECT * FROM ({rows}) AS batch)", tallies)
            .await?;
        session.commit().await
    }

    async fn expired(&self) -> Result<Vec<Expired>, SqlError> {
        // A call expires after it has ended. So this keeps each row whose ending its parents are yet to be told of.
        let sql = "SELECT team, call_key, record, version FROM calls WHERE expires_at <= $1
            AND expires_at <= COALESCE((SELECT MIN(ended_at) FROM call_endings), $1) LIMIT $2";
        let expired = |row: &Row| {
            let (key, record) = key_and_record(row)?;
            Ok(Expired { key, record, version: row.get(3)? })
        };
        self.db.fetch_by_index(sql, values![self.db.now(), CHORE_BATCH]).await?.iter().map(expired).collect()
    }

    async fn delete_rows(&self, rows: Vec<Expired>) -> Result<(), SqlError> {
        if rows.is_empty() {
            return Ok(());
        }
        let sql = "DELETE FROM calls WHERE expires_at IS NOT NULL
            AND (team, call_key, version) IN (SELECT * FROM ({rows}) AS batch) RETURNING team, call_key";
        let gone_ancestors = self.gone_ancestors(&rows).await?;
        let mut session = self.db.begin().await?;
        let deleted = session.fetch_rows(sql, rows.iter().map(Expired::identity).collect()).await?;
        let deleted = deleted.iter().map(call_key).collect::<Result<HashSet<_>, _>>()?;
        let rows = rows.iter().filter(|row| deleted.contains(&row.key));
        let tally_ids: Vec<_> =
            rows.clone().filter(|row| row.record.may_have_tally()).map(|row| row.record.tally_id()).collect();
        let ids = tally_ids.iter().chain(&gone_ancestors).map(Vec::as_slice).collect();
        discard_journals(&mut session, ids, DiscardedBy::Call).await?;
        // A key's earlier calls may have had labels, whatever its last one has.
        let keys = rows.map(|row| values![&row.key.team, row.key.text.as_bytes()]).collect();
        let delete_labels = "DELETE FROM call_labels WHERE (team, call_key) IN (SELECT * FROM ({rows}) AS batch)";
        session.execute_rows(delete_labels, keys).await?;
        session.commit().await
    }

    /// A call that has outlived an ancestor has made that one's tally anew, and nobody else would delete it.
    async fn gone_ancestors(&self, rows: &[Expired]) -> Result<Vec<Vec<u8>>, SqlError> {
        let mut ids = HashSet::new();
        for ancestors in rows.iter().map(|row| &row.record.ancestors) {
            for (depth, ancestor) in ancestors.iter().enumerate() {
                // The call of a graph has no entries by which to tell that it is still there.
                let is_graph_call = ancestors.get(depth + 1).is_some_and(Ancestor::is_run);
                if !ancestor.is_run() && !is_graph_call {
                    ids.insert(ancestor.tally_id.clone());
                }
            }
        }
        let living = self.existing_journals(ids.iter().map(Vec::as_slice)).await?;
        ids.retain(|id| !living.contains(id));
        Ok(ids.into_iter().collect())
    }

    /// Only the column changes. The record still says when the key expired for everybody but its parent.
    async fn keep_longer(&self, rows: Vec<Expired>) -> Result<(), SqlError> {
        if rows.is_empty() {
            return Ok(());
        }
        let sql = "WITH batch (team, call_key, version, expires_at) AS ({rows})
            UPDATE calls SET expires_at = batch.expires_at FROM batch
            WHERE calls.team = batch.team AND calls.call_key = batch.call_key AND calls.version = batch.version";
        let now = self.db.now();
        let extended = |row: &Expired| {
            let kept_for = now - row.record.expires_at.unwrap_or(now);
            [row.identity(), values![now + kept_for.clamp(SHORTEST_EXTENSION, LONGEST_EXTENSION)]].concat()
        };
        self.db.execute_rows(sql, rows.iter().map(extended).collect()).await?;
        Ok(())
    }

    async fn existing_journals(&self, ids: impl Iterator<Item = &[u8]>) -> Result<HashSet<Vec<u8>>, SqlError> {
        let sql = "WITH wanted (journal_id) AS ({rows}) SELECT wanted.journal_id FROM wanted
            CROSS JOIN journal_entries WHERE journal_entries.journal_id = wanted.journal_id AND number = 0";
        let wanted: Vec<_> = ids.map(|id| values![id]).collect();
        let rows = self.db.fetch_rows_by_index(sql, wanted).await?;
        rows.iter().map(|row| Ok(row.get::<&[u8]>(0)?.to_vec())).collect()
    }

    /// A journal that a run keeps is discarded again when that run is forgotten.
    async fn delete_discarded_journals(&self) -> Result<(), SqlError> {
        const IS_KEPT: &str =
            "EXISTS (SELECT 1 FROM run_journals WHERE run_journals.journal_id = discarded_journals.journal_id)";
        const HAS_ENTRIES: &str =
            "EXISTS (SELECT 1 FROM journal_entries WHERE journal_entries.journal_id = discarded_journals.journal_id)";
        const HAS_EVENTS: &str =
            "EXISTS (SELECT 1 FROM stream_events WHERE stream_events.tally_id = discarded_journals.journal_id)";
        const HAS_TALLY: &str = "EXISTS (SELECT 1 FROM tallies WHERE tallies.tally_id = discarded_journals.journal_id)";
        let some = "SELECT journal_id FROM discarded_journals ORDER BY journal_id LIMIT $1";
        let delete_from = |table: &str, id: &str, rest_of_key: &str| {
            format!(
                "DELETE FROM {table} WHERE ({id}{rest_of_key}) IN (
                    SELECT {table}.{id}{rest_of_key} FROM ({some}) AS discarded_journals CROSS JOIN {table}
                    WHERE {table}.{id} = discarded_journals.journal_id AND NOT {IS_KEPT} LIMIT $2)"
            )
        };
        let deletions = [
            delete_from("tallies", "tally_id", ""),
            delete_from("journal_entries", "journal_id", ", number"),
            delete_from("stream_events", "tally_id", ", event_id"),
        ];
        let delete_done = format!(
            "DELETE FROM discarded_journals WHERE journal_id IN ({some})
            AND ({IS_KEPT} OR NOT ({HAS_ENTRIES} OR {HAS_EVENTS} OR {HAS_TALLY}))"
        );
        while !self.db.fetch("SELECT journal_id FROM discarded_journals LIMIT 1", vec![]).await?.is_empty() {
            let mut session = self.db.begin().await?;
            for deletion in &deletions {
                session.execute(deletion, values![CHORE_BATCH, 4 * CHORE_BATCH]).await?;
            }
            session.execute(&delete_done, values![CHORE_BATCH]).await?;
            session.commit().await?;
        }
        Ok(())
    }
}

impl Expired {
    fn identity(&self) -> Vec<Value> {
        values![&self.key.team, self.key.text.as_bytes(), self.version]
    }
}

pub async fn discard_journals(session: &mut Session, ids: Vec<&[u8]>, by: DiscardedBy) -> Result<(), SqlError> {
    // SQLite needs the `WHERE` to tell the `ON` of a conflict from that of a join.
    let sql = "INSERT INTO discarded_journals SELECT * FROM ({rows}) AS batch WHERE TRUE ON CONFLICT DO NOTHING";
    session.execute_rows(sql, ids.into_iter().map(|id| values![id, by == DiscardedBy::Run]).collect()).await?;
    Ok(())
}
