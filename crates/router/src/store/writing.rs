//! One commit of many calls' writes: their rows, their entries, their output and their turns.

use std::collections::{HashMap, HashSet};

use reach_proto::v1::CallState;
use reach_sql::{Session, SqlError, Value, values};
use reach_storage::{StoredForm, stored};

use super::{
    Ending, Ledger,
    deleting::{DiscardedBy, discard_journals},
    encode_record,
    graph_calls::insert_graph_calls,
    journals::{entry_columns, write_entries_sql},
    ledger::call_key,
    list_columns::{is_listed, list_columns, store_labels},
    tallies::{StoredOutput, store_output},
    turns::{LockedQueues, MovedTurns},
};
use crate::rules::{CallKey, CallRecord, CallRow, JournalAccess, OutputWrite, SideWrites, TallyAccess, TurnChange};

/// A write succeeds only if it follows the version that is there.
const WRITE_ROWS: &str =
    "INSERT INTO calls (team, call_key, version, agent_id, router_id, expires_at, wake_at, backlog,
        backlog_rank, trace_id, record, body, created_at, state_hash, skill_hash, agent_hash, maker_hash) {rows}
    ON CONFLICT (team, call_key) DO UPDATE SET version = excluded.version, agent_id = excluded.agent_id,
        router_id = excluded.router_id, expires_at = excluded.expires_at, wake_at = excluded.wake_at,
        backlog = excluded.backlog, backlog_rank = excluded.backlog_rank, trace_id = excluded.trace_id,
        record = excluded.record, body = excluded.body, created_at = excluded.created_at,
        state_hash = excluded.state_hash, skill_hash = excluded.skill_hash, agent_hash = excluded.agent_hash,
        maker_hash = excluded.maker_hash
    WHERE calls.version = excluded.version - 1";

/// What to do for one key.
pub enum Access {
    Read(CallKey),
    Write(CallKey, Box<CallRow>, SideWrites),
    /// With the journal's id.
    Journal(CallKey, Vec<u8>, JournalAccess),
}

/// What came of a batch's writes.
#[derive(Default)]
pub struct Commit {
    /// Every write has passed its version guard.
    pub is_whole: bool,
    /// If the batch needed a transaction: the calls whose rows were written.
    pub written: HashSet<CallKey>,
    pub output: StoredOutput,
    pub turns: MovedTurns,
}

/// A write of a call's row.
struct RowWrite<'a> {
    key: &'a CallKey,
    row: &'a CallRow,
    side: &'a SideWrites,
    /// What a conditional claim does in its queue.
    claim_change: Option<TurnChange>,
}

/// The output of a call whose row stays as it is, if it has this version.
struct LoneOutput<'a> {
    key: &'a CallKey,
    row_version: i64,
    output: &'a OutputWrite,
}

impl Access {
    pub fn key(&self) -> &CallKey {
        let (Self::Read(key) | Self::Write(key, ..) | Self::Journal(key, ..)) = self;
        key
    }

    pub fn is_write(&self) -> bool {
        matches!(self, Self::Write(..) | Self::Journal(_, _, JournalAccess::Write { .. }))
    }

    pub fn tallies(&self) -> Option<&TallyAccess> {
        match self {
            Self::Write(_, _, SideWrites { tallies, .. })
            | Self::Journal(_, _, JournalAccess::Write { tallies, .. }) => tallies.as_deref(),
            Self::Read(_) | Self::Journal(..) => None,
        }
    }

    pub fn output(&self) -> Option<&OutputWrite> {
        self.tallies()?.output.as_ref()
    }
}

impl Ledger {
    /// Writes what passes the version guard.
    pub(super) async fn write(&self, accesses: &[Access]) -> Result<Commit, SqlError> {
        let mut writes = Vec::new();
        let mut lone_entries = Vec::new();
        let mut lone_output = Vec::new();
        for access in accesses {
            match access {
                Access::Write(key, row, side) => writes.push(RowWrite::new(key, row, side)),
                Access::Journal(key, id, JournalAccess::Write { row_version, entries, .. }) => {
                    for entry in entries {
                        let columns = lone_entries.push_mut(entry_columns(id, entry));
                        columns.extend(values![&key.team, key.text.as_bytes(), *row_version]);
                    }
                    lone_output.extend(access.output().map(|output| LoneOutput {
                        key,
                        row_version: *row_version,
                        output,
                    }));
                }
                Access::Read(_) | Access::Journal(..) => {}
            }
        }
        let is_mixed = !writes.is_empty() && !lone_entries.is_empty();
        if is_mixed || !lone_output.is_empty() || writes.iter().any(RowWrite::has_side_writes) {
            return self.write_in_transaction(writes, lone_entries, lone_output).await;
        }

        // Most batches are quicker as one statement than as a transaction.
        let wanted = (writes.len() + lone_entries.len()) as u64;
        let written = if wanted == 0 {
            0
        } else if writes.is_empty() {
            self.db.execute_rows(&self.write_guarded_entries_sql(), lone_entries).await?
        } else {
            self.db.execute_rows(WRITE_ROWS, writes.iter().map(RowWrite::columns).collect()).await?
        };
        Ok(Commit { is_whole: written == wanted, ..Commit::default() })
    }

    async fn write_in_transaction(
        &self,
        mut writes: Vec<RowWrite<'_>>,
        lone_entries: Vec<Vec<Value>>,
        lone_output: Vec<LoneOutput<'_>>,
    ) -> Result<Commit, SqlError> {
        let wanted = writes.len() + lone_entries.len() + lone_output.len();
        let mut session = self.db.begin_by_index().await?;
        let changes: Vec<_> = writes.iter().flat_map(RowWrite::turn_changes).collect();
        let queues = LockedQueues::lock(&self.db, &mut session, &changes).await?;
        let refused = refuse_claims(&queues, &mut writes);

        let written_entries = session.execute_rows(&self.write_guarded_entries_sql(), lone_entries).await?;
        let mut output = self.guard_output(&mut session, lone_output).await?;
        let rows = writes.iter().map(RowWrite::columns).collect();
        let written = session.fetch_rows(&format!("{WRITE_ROWS} RETURNING team, call_key"), rows).await?;
        let written = written.iter().map(call_key).collect::<Result<HashSet<_>, _>>()?;
        let is_whole = written_entries as usize + output.len() + written.len() == wanted;
        writes.retain(|write| written.contains(write.key));

        store_side_writes(&mut session, &writes).await?;
        output.extend(writes.iter().filter_map(|write| Some((write.key, write.output()?))));
        let output = store_output(&mut session, &output, self.db.now()).await?;
        let mut changes = Vec::new();
        for write in &writes {
            changes.extend(write.turn_changes().map(|change| (write.key, change)));
        }
        let mut turns = queues.store(&mut session, &changes).await?;
        // A resent claim may be refused because its own first try has filled the queue. Its row is then not written.
        turns.refused_claims = refused.intersection(&written).cloned().collect();
        let withdrawals: Vec<_> = writes.iter().flat_map(|write| &write.side.withdrawals).collect();
        self.withdrawals.commit(session, &withdrawals).await?;
        Ok(Commit { is_whole, written, output, turns })
    }

    /// Keeps the output whose call's row still has its version. A writer of that row then waits for this commit.
    async fn guard_output<'a>(
        &self,
        session: &mut Session,
        lone: Vec<LoneOutput<'a>>,
    ) -> Result<Vec<(&'a CallKey, &'a OutputWrite)>, SqlError> {
        let lock = if self.db.is_shared() { "FOR SHARE OF calls" } else { "" };
        let sql = format!(
            "WITH wanted (team, call_key, version) AS ({{rows}}) SELECT calls.team, calls.call_key FROM wanted CROSS JOIN calls
            WHERE calls.team = wanted.team AND calls.call_key = wanted.call_key AND calls.version = wanted.version {lock}"
        );
        let wanted =
            lone.iter().map(|lone| values![&lone.key.team, lone.key.text.as_bytes(), lone.row_version]).collect();
        let unchanged =
            session.fetch_rows(&sql, wanted).await?.iter().map(call_key).collect::<Result<HashSet<_>, _>>()?;
        Ok(lone.into_iter().filter(|lone| unchanged.contains(lone.key)).map(|lone| (lone.key, lone.output)).collect())
    }
}

/// Puts the waiting row in place of each claim that its queue does not allow, and gives those calls.
fn refuse_claims(queues: &LockedQueues, writes: &mut [RowWrite<'_>]) -> HashSet<CallKey> {
    let claims: Vec<_> = writes.iter().filter_map(|write| Some(&write.side.conditional_claim.as_ref()?.turn)).collect();
    let allowed = queues.allowed_claims(&claims);
    let mut refused = HashSet::new();
    for write in writes {
        if let Some(claim) = write.side.conditional_claim.as_ref().filter(|claim| !allowed.contains(&claim.turn.id())) {
            write.row = &claim.row_if_refused;
            write.claim_change = Some(claim.turn_change(None));
            refused.insert(write.key.clone());
        }
    }
    refused
}

/// All but the withdrawals, the output and the turns.
async fn store_side_writes(session: &mut Session, writes: &[RowWrite<'_>]) -> Result<(), SqlError> {
    let mut entries = Vec::new();
    let mut endings = Vec::new();
    let mut run_journals = HashMap::new();
    for RowWrite { key, row: CallRow { record, .. }, side, .. } in writes {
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
    let records: Vec<_> = writes.iter().map(|write| (write.key, &write.row.record)).collect();
    insert_graph_calls(session, records.clone()).await?;
    store_labels(session, records).await?;
    let discarded = writes.iter().flat_map(|write| &write.side.discarded_journals);
    discard_journals(session, discarded.map(Vec::as_slice).collect(), DiscardedBy::Call).await
}

fn run_that_may_retry(record: &CallRecord) -> Option<&str> {
    record.run_id().filter(|_| record.state.has_ended() && record.state != CallState::Succeeded)
}

impl<'a> RowWrite<'a> {
    fn new(key: &'a CallKey, row: &'a CallRow, side: &'a SideWrites) -> Self {
        let claim_change = side.conditional_claim.as_ref().map(|claim| claim.turn_change(Some(&row.record.attempt_id)));
        Self { key, row, side, claim_change }
    }

    fn turn_changes(&self) -> impl Iterator<Item = &TurnChange> {
        self.side.turn_changes.iter().chain(&self.claim_change)
    }

    fn output(&self) -> Option<&'a OutputWrite> {
        self.side.tallies.as_ref()?.output.as_ref()
    }

    /// A failure always has a withdrawal, so a journal that a run keeps is counted too.
    fn has_side_writes(&self) -> bool {
        let SideWrites { withdrawals, entries, discarded_journals, announces_end, .. } = self.side;
        let has_listed_labels = !self.row.record.labels.is_empty() && is_listed(&self.row.record);
        !withdrawals.is_empty()
            || !entries.is_empty()
            || !discarded_journals.is_empty()
            || *announces_end
            || has_listed_labels
            || self.row.record.is_news_for_schedulers()
            || self.output().is_some()
            || self.side.uses_turns()
    }

    fn columns(&self) -> Vec<Value> {
        let Self { key, row: CallRow { version, record, body, .. }, .. } = self;
        let backlog = record.is_in_backlog.then(|| record.backlog(&key.team).name);
        let [created_at, state_hash, skill_hash, agent_hash, maker_hash] = list_columns(&key.team, record);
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
            created_at,
            state_hash,
            skill_hash,
            agent_hash,
            maker_hash,
        ]
    }
}
