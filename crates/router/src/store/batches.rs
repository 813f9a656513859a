//! The reads and writes that the rules ask for, many to a statement.

use std::collections::{HashMap, HashSet};

use reach_proto::v1::CallState;
use reach_sql::{Batch, Session, SqlError, Value, values};
use reach_storage::{StoredForm, stored};

use super::{
    Ending, Ledger,
    deleting::discard_journals,
    encode_record,
    journals::{entry_columns, write_entries_sql},
    ledger::call_key,
};
use crate::rules::{CallKey, CallRecord, CallRow, EntryWrite, JournalAccess, JournalAnswer, SideWrites};

/// A write succeeds only if it follows the version that is there.
const WRITE_ROWS: &str =
    "INSERT INTO calls (team, call_key, version, agent_id, router_id, expires_at, wake_at, backlog,
        backlog_rank, trace_id, record, body) {rows}
    ON CONFLICT (team, call_key) DO UPDATE SET version = excluded.version, agent_id = excluded.agent_id,
        router_id = excluded.router_id, expires_at = excluded.expires_at, wake_at = excluded.wake_at,
        backlog = excluded.backlog, backlog_rank = excluded.backlog_rank, trace_id = excluded.trace_id,
        record = excluded.record, body = excluded.body
    WHERE calls.version = excluded.version - 1";

/// What to do for one key.
pub enum Access {
    Read(CallKey),
    Write(CallKey, Box<CallRow>, SideWrites),
    /// With the journal's id.
    Journal(CallKey, Vec<u8>, JournalAccess),
}

#[derive(Debug, PartialEq)]
pub enum Accessed {
    Written,
    /// What is there. After a write, it is somebody else's.
    Found(Option<Box<CallRow>>),
    Journal(JournalAnswer),
}

/// A write of a call's row.
struct RowWrite<'a> {
    key: &'a CallKey,
    row: &'a CallRow,
    side: &'a SideWrites,
}

impl Access {
    pub fn key(&self) -> &CallKey {
        let (Self::Read(key) | Self::Write(key, ..) | Self::Journal(key, ..)) = self;
        key
    }

    pub fn is_write(&self) -> bool {
        matches!(self, Self::Write(..) | Self::Journal(_, _, JournalAccess::Write { .. }))
    }
}

impl Batch for Ledger {
    type Item = Access;
    type Output = Accessed;

    fn bytes(access: &Access) -> usize {
        let of_entries =
            |entries: &[EntryWrite]| entries.iter().map(|entry| entry.record.bytes as usize).sum::<usize>();
        match access {
            Access::Write(_, row, side) => row.body.len() + of_entries(&side.entries),
            Access::Journal(_, _, JournalAccess::Write { entries, .. }) => of_entries(entries),
            Access::Read(_) | Access::Journal(..) => 0,
        }
    }

    /// No key comes twice in a batch, since a call has one access under way.
    async fn run(&self, accesses: &[Access]) -> Result<Vec<Accessed>, SqlError> {
        let all_written = self.write(accesses).await?;
        let needs_row = |access: &&Access| matches!(access, Access::Read(_)) || (access.is_write() && !all_written);
        let mut rows = self.rows(accesses.iter().filter(needs_row).map(Access::key).collect()).await?;

        let mut journal_ids = HashSet::new();
        let mut places = Vec::new();
        for access in accesses {
            match access {
                Access::Journal(_, id, JournalAccess::ReadEntries) => journal_ids.extend([&id[..]]),
                Access::Journal(_, id, JournalAccess::ReadOutcomes(numbers)) => {
                    places.extend(numbers.iter().map(|number| (&id[..], *number)));
                }
                _ => {}
            }
        }
        // The calls of a node's retries share a journal, so an id may come twice.
        let journals = self.entries_of(&Vec::from_iter(journal_ids)).await?;
        let outcomes = self.outcomes(&places).await?;

        let answer = |access: &Access| match (access, rows.remove(access.key())) {
            // An earlier try of this write may have committed, with only its answer lost.
            (Access::Write(_, row, side), stored) if all_written || stored.as_ref() == Some(row) => {
                self.alarm.set(row.record.wake_at);
                if side.announces_end {
                    self.has_endings.notify_one();
                }
                Accessed::Written
            }
            (Access::Journal(_, _, JournalAccess::Write { row_version, .. }), stored)
                if all_written || stored.as_ref().is_some_and(|row| row.version == *row_version) =>
            {
                Accessed::Journal(JournalAnswer::Written)
            }
            (Access::Journal(_, id, JournalAccess::ReadEntries), _) => {
                Accessed::Journal(JournalAnswer::Entries(journals.get(id).cloned().unwrap_or_default()))
            }
            (Access::Journal(_, id, JournalAccess::ReadOutcomes(numbers)), _) => {
                let found =
                    numbers.iter().filter_map(|number| Some((*number, outcomes.get(&(id.clone(), *number))?.clone())));
                Accessed::Journal(JournalAnswer::Outcomes(found.collect()))
            }
            (_, stored) => Accessed::Found(stored),
        };
        Ok(accesses.iter().map(answer).collect())
    }
}

impl Ledger {
    /// Writes what passes the version guard. Says whether all did.
    async fn write(&self, accesses: &[Access]) -> Result<bool, SqlError> {
        let mut writes = Vec::new();
        let mut lone_entries = Vec::new();
        for access in accesses {
            match access {
                Access::Write(key, row, side) => writes.push(RowWrite { key, row, side }),
                Access::Journal(key, id, JournalAccess::Write { row_version, entries }) => {
                    for entry in entries {
                        let columns = lone_entries.push_mut(entry_columns(id, entry));
                        columns.extend(values![&key.team, key.text.as_bytes(), *row_version]);
                    }
                }
                Access::Read(_) | Access::Journal(..) => {}
            }
        }
        let rows: Vec<_> = writes.iter().map(RowWrite::columns).collect();
        let wanted = (rows.len() + lone_entries.len()) as u64;
        let has_side_writes = writes.iter().any(RowWrite::has_side_writes);
        // Most batches are quicker as one statement than as a transaction.
        if wanted == 0 {
            return Ok(true);
        } else if rows.is_empty() {
            return Ok(self.db.execute_rows(&self.write_guarded_entries_sql(), lone_entries).await? == wanted);
        } else if lone_entries.is_empty() && !has_side_writes {
            return Ok(self.db.execute_rows(WRITE_ROWS, rows).await? == wanted);
        }

        let mut session = self.db.begin().await?;
        let written_entries = session.execute_rows(&self.write_guarded_entries_sql(), lone_entries).await?;
        let written = session.fetch_rows(&format!("{WRITE_ROWS} RETURNING team, call_key"), rows).await?;
        let written = written.iter().map(call_key).collect::<Result<HashSet<_>, _>>()?;
        writes.retain(|write| written.contains(write.key));
        store_side_writes(&mut session, &writes).await?;
        let withdrawals: Vec<_> = writes.iter().flat_map(|write| &write.side.withdrawals).collect();
        self.withdrawals.commit(session, &withdrawals).await?;
        Ok(written_entries + written.len() as u64 == wanted)
    }
}

/// All but the withdrawals.
async fn store_side_writes(session: &mut Session, writes: &[RowWrite<'_>]) -> Result<(), SqlError> {
    let mut entries = Vec::new();
    let mut endings = Vec::new();
    let mut run_journals = HashMap::new();
    for RowWrite { key, row: CallRow { record, .. }, side } in writes {
        entries.extend(side.entries.iter().map(|entry| entry_columns(record.journal_id(), entry)));
        if side.announces_end {
            endings.push(Ending { key: (*key).clone(), ended_at: record.finished_at.unwrap_or_default() }.columns());
        }
        if let (Some(run_id), Some(journal)) = (run_that_may_retry(record), &record.journal) {
            let lineage = record.lineage_or_key(key);
            let columns =
                values![run_id, lineage.as_bytes(), &journal.id[..], stored::JournalSummary::bytes_of(journal)];
            run_journals.insert((run_id, lineage), columns);
        }
    }
    session.execute_rows(&write_entries_sql(), entries).await?;
    session.execute_rows("INSERT INTO call_endings {rows} ON CONFLICT DO NOTHING", endings).await?;
    let keep_for_run = "INSERT INTO run_journals {rows}
        ON CONFLICT (run_id, lineage) DO UPDATE SET journal_id = excluded.journal_id, summary = excluded.summary";
    session.execute_rows(keep_for_run, run_journals.into_values().collect()).await?;
    let discarded = writes.iter().flat_map(|write| &write.side.discarded_journals);
    discard_journals(session, discarded.map(Vec::as_slice).collect()).await
}

fn run_that_may_retry(record: &CallRecord) -> Option<&str> {
    record.run_id().filter(|_| record.state.has_ended() && record.state != CallState::Succeeded)
}

impl RowWrite<'_> {
    /// A failure always has a withdrawal, so a journal that a run keeps is counted too.
    fn has_side_writes(&self) -> bool {
        let SideWrites { withdrawals, entries, discarded_journals, announces_end } = self.side;
        !withdrawals.is_empty() || !entries.is_empty() || !discarded_journals.is_empty() || *announces_end
    }

    fn columns(&self) -> Vec<Value> {
        let Self { key, row: CallRow { version, record, body }, .. } = self;
        let backlog = record.is_in_backlog.then(|| record.backlog(&key.team).name);
        values![
            &key.team,
            key.text.as_bytes(),
            *version,
            record.agent_id.as_str(),
            &record.router_id,
            record.expires_at,
            record.wake_at,
            backlog.as_deref(),
            record.is_in_backlog.then_some(record.created_at),
            record.trace_id.as_str(),
            encode_record(record),
            body.as_bytes(),
        ]
    }
}
