//! Adds calls' output to their tallies and streams, and to those of their ancestors, in the commit of their writes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use reach_proto::time::Micros;
use reach_sql::{Row, Session, SqlError, values};
use reach_storage::{StoredForm, stored};

use super::{
    Ledger,
    streams::{insert_events, read_back},
    usage_records::ReportedUsage,
};
use crate::rules::{Ancestor, CallKey, OutputWrite, Resetting, StreamChunk, StreamEvent, Tally, TallyId};

pub type Tallies = HashMap<TallyId, Tally>;

/// What one commit has added.
#[derive(Default)]
pub struct StoredOutput {
    pub tallies: Tallies,
    pub events: BTreeMap<TallyId, Vec<StreamEvent>>,
    pub usage: ReportedUsage,
}

impl Ledger {
    /// Those of the tallies that exist.
    pub async fn tallies(&self, ids: impl IntoIterator<Item = TallyId>) -> Result<Tallies, SqlError> {
        let sql = "WITH wanted (tally_id) AS ({rows}) SELECT wanted.tally_id, tally FROM wanted
            CROSS JOIN tallies WHERE tallies.tally_id = wanted.tally_id";
        let wanted = BTreeSet::from_iter(ids).into_iter().map(|id| values![id]).collect();
        self.db.fetch_rows_by_index(sql, wanted).await?.iter().map(id_and_tally).collect()
    }

    /// An empty one, if it does not exist.
    pub async fn tally(&self, id: TallyId) -> Result<Tally, SqlError> {
        Ok(self.tallies([id]).await?.into_values().next().unwrap_or_default())
    }
}

/// Stores the output of writes that have passed their version guard.
pub async fn store_output(
    session: &mut Session,
    writes: &[(&CallKey, &OutputWrite)],
    now: Micros,
) -> Result<StoredOutput, SqlError> {
    let mut output = StoredOutput { tallies: lock_tallies(session, writes).await?, ..StoredOutput::default() };
    let mut resets = BTreeMap::new();
    for (key, write) in writes {
        output.add(key, write, &mut resets);
    }
    let new_events = output.events.iter().flat_map(|(id, events)| events.iter().map(move |event| (id, event)));
    insert_events(session, new_events.collect()).await?;
    for (id, mut resetting) in resets {
        let tally = output.tallies.entry(id.clone()).or_default();
        read_back(session, &id, tally.last_event_id, &mut resetting).await?;
        let events = resetting.events(tally.last_event_id);
        tally.last_event_id += events.len() as i64;
        insert_events(session, events.iter().map(|event| (&id, event)).collect()).await?;
        output.events.entry(id).or_default().extend(events);
    }
    let sql = "WITH batch (tally_id, tally) AS ({rows})
        UPDATE tallies SET tally = batch.tally FROM batch WHERE tallies.tally_id = batch.tally_id";
    let rows = output.tallies.iter().map(|(id, tally)| values![&id[..], stored::Tally::bytes_of(tally)]).collect();
    session.execute_rows(sql, rows).await?;
    output.usage.insert(session, now).await?;
    Ok(output)
}

impl StoredOutput {
    fn add(&mut self, key: &CallKey, write: &OutputWrite, resets: &mut BTreeMap<TallyId, Resetting>) {
        let applied = self.tallies.entry(write.tally_id.clone()).or_default().apply(&write.changes);
        self.usage.add(&key.team, write, &applied.usage);
        let own = Ancestor { tally_id: write.tally_id.clone(), gets_chunks: true, ..Ancestor::default() };
        let mut is_cut_off = false;
        for ancestor in [&own].into_iter().chain(write.ancestors.iter().rev()) {
            let id = &ancestor.tally_id;
            let tally = self.tallies.entry(id.clone()).or_default();
            tally.usage.add(&applied.usage);
            if ancestor.is_run() {
                // A run has no stream, but the call that began it has.
                continue;
            }
            is_cut_off |= !ancestor.gets_chunks || (tally.is_closed && *id != write.tally_id);
            if is_cut_off {
                continue;
            }
            for (step_id, data) in &applied.chunks {
                tally.last_event_id += 1;
                let mut chunk = StreamChunk {
                    source: write.tally_id.clone(),
                    step_id: (*step_id).to_owned(),
                    data: (*data).to_owned(),
                    ..StreamChunk::default()
                };
                if *id == write.tally_id {
                    chunk.own_id = Some(tally.last_event_id);
                } else {
                    chunk.skill.clone_from(&write.skill);
                    chunk.key = key.text.to_string();
                }
                self.events.entry(id.clone()).or_default().push(StreamEvent::of_chunk(tally.last_event_id, chunk));
            }
            if !applied.voided.is_empty() {
                resets.entry(id.clone()).or_default().void(&write.tally_id, &applied.voided);
            }
        }
    }
}

/// Makes the missing tallies, and reads all under a lock. Every router takes the locks in the order of the ids.
async fn lock_tallies(session: &mut Session, writes: &[(&CallKey, &OutputWrite)]) -> Result<Tallies, SqlError> {
    let mut ids = BTreeSet::new();
    for (_, write) in writes {
        ids.insert(&write.tally_id);
        ids.extend(write.ancestors.iter().map(|ancestor| &ancestor.tally_id));
    }
    let sql = "INSERT INTO tallies {rows} ON CONFLICT (tally_id) DO UPDATE SET tally = tallies.tally
        RETURNING tally_id, tally";
    let rows = ids.into_iter().map(|id| values![&id[..], Vec::new()]).collect();
    session.fetch_rows(sql, rows).await?.iter().map(id_and_tally).collect()
}

fn id_and_tally(row: &Row) -> Result<(TallyId, Tally), SqlError> {
    Ok((row.get::<&[u8]>(0)?.to_vec(), row.message::<stored::Tally>(1)?.into_live()))
}
