//! The reads and writes that the rules ask for, many to a statement, and the answer to each.

use std::collections::{HashMap, HashSet};

use reach_proto::topics;
use reach_sql::{Batch, SqlError};

use super::{
    Ledger,
    graph_calls::GRAPH_CALLS_TOPIC,
    journals::EntryPlace,
    tallies::Tallies,
    writing::{Access, Commit},
};
use crate::{
    rules::{
        CallKey, CallRow, EntryOutcome, EntryRecord, EntryWrite, JournalAccess, JournalAnswer, OutputWrite, Receipt,
        Tally, TallyAccess,
    },
    telemetry,
};

#[derive(Debug, PartialEq)]
pub enum Accessed {
    Written(Option<Box<Receipt>>),
    /// What is there. After a write, it is somebody else's.
    Found(Option<Box<CallRow>>),
    Journal(JournalAnswer),
}

/// All that the answers to a batch are made from.
struct Findings {
    commit: Commit,
    rows: HashMap<CallKey, Box<CallRow>>,
    journals: HashMap<Vec<u8>, Vec<EntryRecord>>,
    outcomes: HashMap<EntryPlace, EntryOutcome>,
}

impl Batch for Ledger {
    type Item = Access;
    type Output = Accessed;

    fn bytes(access: &Access) -> usize {
        let of_entries =
            |entries: &[EntryWrite]| entries.iter().map(|entry| entry.record.bytes as usize).sum::<usize>();
        let of_output = access.output().map_or(0, OutputWrite::bytes);
        match access {
            Access::Write(_, row, side) => row.body.len() + of_entries(&side.entries) + of_output,
            Access::Journal(_, _, JournalAccess::Write { entries, .. }) => of_entries(entries) + of_output,
            Access::Read(_) | Access::Journal(..) => 0,
        }
    }

    /// No key comes twice in a batch, since a call has one access under way.
    async fn run(&self, accesses: &[Access]) -> Result<Vec<Accessed>, SqlError> {
        let mut commit = self.write(accesses).await?;
        self.tell_of(&commit);
        let mut teams: Vec<_> = accesses.iter().filter(|access| access.is_write()).map(|it| &it.key().team).collect();
        teams.dedup();
        for team in teams {
            self.bus.wake_soon(topics::changes(team, topics::Part::Calls));
        }
        self.read_missing_tallies(accesses, &mut commit.output.tallies).await?;
        let needs_row = |access: &&Access| matches!(access, Access::Read(_)) || (access.is_write() && !commit.is_whole);
        let rows = self.rows_with_usage(accesses.iter().filter(needs_row).map(Access::key).collect()).await?;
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
        let mut findings = Findings { commit, rows, journals, outcomes };
        Ok(accesses.iter().map(|access| self.answer(access, &mut findings)).collect())
    }
}

impl Ledger {
    /// Like [`rows`](Self::rows), with the usage of the calls that have ended.
    pub async fn rows_with_usage(&self, keys: Vec<&CallKey>) -> Result<HashMap<CallKey, Box<CallRow>>, SqlError> {
        let mut rows = self.rows(keys).await?;
        let mut ended: Vec<_> =
            rows.values_mut().filter(|row| row.record.state.has_ended() && row.record.may_have_tally()).collect();
        let tallies = self.tallies(Vec::from_iter(ended.iter().map(|row| row.record.tally_id()))).await?;
        for row in &mut ended {
            row.usage = tallies.get(&row.record.tally_id()).and_then(|tally| tally.usage.field());
        }
        Ok(rows)
    }

    /// Tells the readers of streams, the metrics and the chores what has been committed.
    fn tell_of(&self, commit: &Commit) {
        for (tally_id, events) in &commit.output.events {
            self.publish_events(tally_id, events);
        }
        for (reporter, usage) in &commit.output.usage.0 {
            telemetry::usage_stored(&reporter.team, &reporter.skill, usage);
        }
        self.alarm.set(commit.turns.wake_at);
        if commit.turns.has_lingering {
            self.has_lingering_turns.notify_one();
        }
    }

    async fn read_missing_tallies(&self, accesses: &[Access], tallies: &mut Tallies) -> Result<(), SqlError> {
        let mut missing = Vec::new();
        for access in accesses.iter().filter_map(Access::tallies) {
            let ids = access.report_on.iter().chain(access.budgets.iter().map(|(id, _)| id));
            missing.extend(ids.filter(|id| !tallies.contains_key(*id)).cloned());
        }
        tallies.extend(self.tallies(missing).await?);
        Ok(())
    }

    fn answer(&self, access: &Access, findings: &mut Findings) -> Accessed {
        let stored = findings.rows.remove(access.key());
        let commit = &mut findings.commit;
        match access {
            Access::Write(key, row, side) => {
                // An earlier try of this write may have committed, with only its answer lost. What that did in a queue
                // of turns is not known, so such a call goes on from its row.
                // A conditional claim is the exception: if its row is stored, its queue has allowed it.
                let is_same = |stored: &CallRow| {
                    (stored.version, &stored.record, &stored.body) == (row.version, &row.record, &row.body)
                };
                let was_written_before = side.turn_changes.is_empty() && stored.as_deref().is_some_and(is_same);
                if !commit.is_whole && !commit.written.contains(key) && !was_written_before {
                    return Accessed::Found(stored);
                }
                self.alarm.set(row.record.wake_at);
                if side.announces_end {
                    self.has_endings.notify_one();
                }
                if row.record.is_news_for_schedulers() {
                    self.bus.wake(GRAPH_CALLS_TOPIC);
                }
                Accessed::Written(receipt(access, commit))
            }
            Access::Journal(_, _, JournalAccess::Write { row_version, .. })
                if commit.is_whole || stored.as_ref().is_some_and(|row| row.version == *row_version) =>
            {
                Accessed::Journal(JournalAnswer::Written(receipt(access, commit)))
            }
            Access::Journal(_, id, JournalAccess::ReadEntries) => {
                Accessed::Journal(JournalAnswer::Entries(findings.journals.get(id).cloned().unwrap_or_default()))
            }
            Access::Journal(_, id, JournalAccess::ReadOutcomes(numbers)) => {
                let outcome = |number: &usize| Some((*number, findings.outcomes.get(&(id.clone(), *number))?.clone()));
                Accessed::Journal(JournalAnswer::Outcomes(numbers.iter().filter_map(outcome).collect()))
            }
            Access::Read(_) | Access::Journal(..) => Accessed::Found(stored),
        }
    }
}

/// The first receipt of a batch names all the calls that are next in their queues.
fn receipt(access: &Access, commit: &mut Commit) -> Option<Box<Receipt>> {
    let mut receipt = Receipt {
        turn: commit.turns.answers.get(access.key()).copied(),
        is_claim_refused: commit.turns.refused_claims.contains(access.key()),
        next_in_turn: std::mem::take(&mut commit.turns.next_in_turn),
        ..Receipt::default()
    };
    if let Some(TallyAccess { output, report_on, budgets }) = access.tallies() {
        let empty = Tally::default();
        let tally = |id| commit.output.tallies.get(id).unwrap_or(&empty);
        receipt.too_much_output = output.as_ref().and_then(|output| tally(&output.tally_id).check_limits().err());
        receipt.over_budget = budgets.iter().find_map(|(id, budget)| tally(id).usage.check_against(budget).err());
        if let Some(id) = report_on {
            receipt.usage = tally(id).usage.field();
            receipt.own_usage = tally(id).own_usage.clone();
        }
    }
    (receipt != Receipt::default()).then(|| Box::new(receipt))
}
