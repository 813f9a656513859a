//! The table of journals' entries.

use std::collections::HashMap;

use reach_proto::{Json, paging::PAGE_BYTES};
use reach_sql::{Row, SqlError, Value, values};
use reach_storage::{StoredForm, stored};

use super::Ledger;
use crate::rules::{
    CallRecord, EntryKind, EntryNumber, EntryOutcome, EntryRecord, EntryState, EntryWrite, JournalSummary,
};

const ON_CONFLICT: &str = "ON CONFLICT (journal_id, number) DO UPDATE SET revision = excluded.revision,
    record = excluded.record, outcome = COALESCE(excluded.outcome, journal_entries.outcome)
    WHERE excluded.revision > journal_entries.revision";

/// A journal's id, and an entry's number in it.
pub type EntryPlace = (Vec<u8>, EntryNumber);

pub struct JournalPage {
    pub entries: Vec<(EntryRecord, EntryOutcome)>,
    pub next: Option<EntryNumber>,
}

/// Stores rows of [`entry_columns`].
pub fn write_entries_sql() -> String {
    format!("INSERT INTO journal_entries {{rows}} {ON_CONFLICT}")
}

pub fn entry_columns(journal_id: &[u8], write: &EntryWrite) -> Vec<Value> {
    let outcome = write.outcome.as_deref().map(stored::EntryOutcome::bytes_of);
    values![
        journal_id,
        write.number as i64,
        write.record.revision,
        stored::EntryRecord::bytes_of(&write.record),
        outcome
    ]
}

impl Ledger {
    /// Stores rows of [`entry_columns`] that are followed by their call's team, key and version, if its row has that.
    pub(super) fn write_guarded_entries_sql(&self) -> String {
        // The lock makes a writer of the call's row wait for these entries, so that it finds them when it reads next.
        let lock = if self.db.is_shared() { "FOR SHARE OF calls" } else { "" };
        format!(
            "WITH batch (journal_id, number, revision, record, outcome, team, call_key, version) AS ({{rows}})
            INSERT INTO journal_entries SELECT journal_id, number, revision, batch.record, outcome FROM batch CROSS JOIN calls
            WHERE calls.team = batch.team AND calls.call_key = batch.call_key AND calls.version = batch.version {lock}
            {ON_CONFLICT}"
        )
    }

    /// Every entry of each journal, in the order of their numbers.
    pub async fn entries_of(&self, journal_ids: &[&[u8]]) -> Result<HashMap<Vec<u8>, Vec<EntryRecord>>, SqlError> {
        if journal_ids.is_empty() {
            return Ok(HashMap::new());
        }
        let sql = "WITH wanted (journal_id) AS ({rows}) SELECT wanted.journal_id, number, record FROM wanted
            CROSS JOIN journal_entries WHERE journal_entries.journal_id = wanted.journal_id";
        let wanted = journal_ids.iter().map(|id| values![*id]).collect();
        let mut journals = HashMap::<Vec<u8>, Vec<EntryRecord>>::new();
        for row in self.db.fetch_rows_by_index(sql, wanted).await? {
            let (journal_id, number) = entry_place(&row)?;
            let entries = journals.entry(journal_id).or_default();
            entries.resize_with(entries.len().max(number + 1), EntryRecord::default);
            entries[number] = row.message::<stored::EntryRecord>(2)?.into_live();
        }
        Ok(journals)
    }

    pub async fn outcomes(
        &self,
        places: &[(&[u8], EntryNumber)],
    ) -> Result<HashMap<EntryPlace, EntryOutcome>, SqlError> {
        if places.is_empty() {
            return Ok(HashMap::new());
        }
        let sql =
            "WITH wanted (journal_id, number) AS ({rows}) SELECT wanted.journal_id, journal_entries.number, outcome
            FROM wanted CROSS JOIN journal_entries WHERE journal_entries.journal_id = wanted.journal_id
            AND journal_entries.number = wanted.number AND outcome IS NOT NULL";
        let wanted = places.iter().map(|(id, number)| values![*id, *number as i64]).collect();
        let outcome = |row: &Row| Ok((entry_place(row)?, row.message::<stored::EntryOutcome>(2)?.into_live()));
        self.db.fetch_rows_by_index(sql, wanted).await?.iter().map(outcome).collect()
    }

    /// Up to `size` entries from number `first` on, without the messages among them.
    pub async fn journal_page(&self, id: &[u8], first: EntryNumber, size: usize) -> Result<JournalPage, SqlError> {
        let sql = "SELECT number, record FROM journal_entries WHERE journal_id = $1 AND number >= $2
            ORDER BY number LIMIT $3";
        let mut listed = Vec::new();
        let mut bytes = 0;
        let mut next = None;
        let mut from = first as i64;
        'pages: loop {
            let rows = self.db.fetch_by_index(sql, values![id, from, size as i64 + 1]).await?;
            for row in &rows {
                let number: i64 = row.get(0)?;
                from = number + 1;
                let entry: EntryRecord = row.message::<stored::EntryRecord>(1)?.into_live();
                if entry.kind == EntryKind::Message {
                    continue;
                }
                if listed.len() >= size || bytes >= PAGE_BYTES {
                    next = Some(number as EntryNumber);
                    break 'pages;
                }
                bytes += entry.bytes as usize + row.get::<&[u8]>(1)?.len();
                listed.push((entry.outcome_place(number as EntryNumber), entry));
            }
            if rows.len() <= size {
                break;
            }
        }
        let places: Vec<_> = listed.iter().filter_map(|(place, _)| Some((id, (*place)?))).collect();
        let mut outcomes = self.outcomes(&places).await?;
        let with_outcome = |(place, entry): (Option<EntryNumber>, _)| {
            (entry, place.and_then(|place| outcomes.remove(&(id.to_vec(), place))).unwrap_or_default())
        };
        Ok(JournalPage { entries: listed.into_iter().map(with_outcome).collect(), next })
    }

    /// The messages that no handler of an ended call was given.
    pub async fn unreceived_messages(&self, record: &CallRecord) -> Result<Vec<Json>, SqlError> {
        let Some(JournalSummary { id, has_messages: true, .. }) = &record.journal else { return Ok(Vec::new()) };
        let entries = self.entries_of(&[id]).await?.remove(id).unwrap_or_default();
        let unreceived = |(number, entry): (EntryNumber, &EntryRecord)| match entry.kind {
            EntryKind::Message if entry.state == EntryState::Open => Some(number),
            EntryKind::Receive if entry.unheard_after_attempts == Some(record.attempts) => entry.outcome_place(number),
            _ => None,
        };
        let mut places: Vec<_> =
            entries.iter().enumerate().filter_map(unreceived).map(|number| (&id[..], number)).collect();
        places.sort_unstable();
        let mut outcomes = self.outcomes(&places).await?;
        Ok(places.iter().filter_map(|(_, number)| outcomes.remove(&(id.clone(), *number))?.result).collect())
    }

    /// The journal that an earlier call of a node has left for the retries of its run.
    pub async fn journal_of_node(&self, run_id: &str, lineage: &str) -> Result<Option<JournalSummary>, SqlError> {
        let sql = "SELECT summary FROM run_journals WHERE run_id = $1 AND lineage = $2";
        let rows = self.db.fetch(sql, values![run_id, lineage.as_bytes()]).await?;
        rows.first().map(|row| Ok(row.message::<stored::JournalSummary>(0)?.into_live())).transpose()
    }
}

fn entry_place(row: &Row) -> Result<EntryPlace, SqlError> {
    Ok((row.get::<&[u8]>(0)?.to_vec(), row.get::<i64>(1)? as EntryNumber))
}
