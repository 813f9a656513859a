//! Commits the events of many runs at once.

use std::collections::HashSet;

use reach_proto::{
    ids::{RunId, SchedulerId},
    time::{Micros, micros},
    v1::Run,
};
use reach_sql::{Batch, Row, Session, SqlError, Value, values};
use reach_storage::{StoredForm, stored};

use super::{
    Commit, Committed, Creation, Store,
    claims::store_claims,
    commands::store_verdicts,
    listing::{insert_terms, term_rows},
    notices::insert_notices,
    outputs::{ADDED_NODES, NONE, RUN_OUTPUT},
    runs::summary_in,
};

pub struct Writer {
    pub store: Store,
    pub owner: SchedulerId,
    pub retention: Micros,
}

impl Batch for Writer {
    type Item = Commit;
    type Output = Committed;

    fn bytes(commit: &Commit) -> usize {
        let graph = commit.creation.as_ref().map_or(0, |creation| creation.graph.len());
        let added_nodes: usize = commit.added_nodes.iter().map(|(_, nodes)| nodes.len()).sum();
        commit.events.len() + graph + added_nodes + commit.outputs.iter().map(|(_, output)| output.len()).sum::<usize>()
    }

    async fn run(&self, commits: &[Commit]) -> Result<Vec<Committed>, SqlError> {
        let mut session = self.store.db.begin().await?;
        let created = self.insert_runs(&mut session, commits).await?;
        let mut tried_runs = HashSet::new();
        let mut is_tried = Vec::new();
        for commit in commits {
            let has_a_row = commit.creation.is_none() || created.contains(&commit.run_id);
            // Two retries of one run may share a batch. The first is the one that counts.
            is_tried.push(has_a_row && tried_runs.insert(&commit.run_id));
        }
        let tried = commits.iter().zip(&is_tried).filter_map(|(commit, is_tried)| is_tried.then_some(commit));
        let appended = self.append_events(&mut session, tried.collect()).await?;

        let mut accepted = Vec::new();
        let mut outcomes = Vec::new();
        for (commit, is_tried) in commits.iter().zip(is_tried) {
            if is_tried && (commit.events.is_empty() || appended.contains(&commit.run_id)) {
                accepted.push(commit);
                outcomes.push(Committed::Done);
            } else {
                outcomes.push(why_not_appended(&mut session, commit).await?);
            }
        }
        insert_values(&mut session, &accepted).await?;
        let new_runs = accepted.iter().filter_map(|commit| commit.creation.as_ref().zip(commit.summary.as_ref()));
        insert_terms(&mut session, new_runs.flat_map(|(creation, run)| term_rows(&creation.team, run)).collect())
            .await?;
        self.store_side_rows(&mut session, &accepted).await?;
        self.update_states(&mut session, &accepted).await?;
        self.unload(&mut session, &accepted).await?;
        let withdrawals: Vec<_> = accepted.iter().filter_map(|commit| commit.withdrawal.as_ref()).collect();
        self.store.withdrawals.commit(session, &withdrawals).await?;
        if accepted.iter().any(|commit| !commit.notices.is_empty()) {
            self.store.notices_alarm.set(Some(Micros::ZERO));
        }
        Ok(outcomes)
    }
}

impl Writer {
    /// Gives the runs that were new, and whose keys were free.
    async fn insert_runs(&self, session: &mut Session, commits: &[Commit]) -> Result<HashSet<RunId>, SqlError> {
        let sql = "INSERT INTO runs
            (run_id, state, owner, expires_at, summary, board, open_board, team, run_key, fingerprint, trace_id, parent_span_id)
            {rows} ON CONFLICT DO NOTHING RETURNING run_id";
        // Replicas often insert the same keys at the same time. In one order, they cannot deadlock.
        let mut creations: Vec<_> = commits.iter().filter(|commit| commit.creation.is_some()).collect();
        creations.sort_by_cached_key(|commit| commit.creation.as_ref().map(|new| (&new.team, new.key.bytes())));
        let mut rows = Vec::new();
        for commit in creations {
            let (Some(creation), Some(summary)) = (&commit.creation, &commit.summary) else { continue };
            let mut row = self.state_columns(summary);
            row.extend(values![
                &creation.team,
                creation.key.bytes(),
                &creation.fingerprint[..],
                &*summary.trace_id,
                &*creation.parent_span_id
            ]);
            rows.push(row);
        }
        run_ids(session.fetch_rows(sql, rows).await?)
    }

    /// Gives the runs that took their events. Only its owner may add to an open run, and anybody may retry an ended one.
    async fn append_events(&self, session: &mut Session, commits: Vec<&Commit>) -> Result<HashSet<RunId>, SqlError> {
        let sql = "WITH chunk (run_id, first_seq, events, writer) AS ({rows})
            INSERT INTO run_events SELECT run_id, first_seq, events FROM chunk
            WHERE (SELECT owner = writer OR expires_at IS NOT NULL FROM runs WHERE runs.run_id = chunk.run_id)
            ON CONFLICT DO NOTHING RETURNING run_id";
        let with_events = commits.into_iter().filter(|commit| !commit.events.is_empty());
        let rows = with_events.map(|commit| values![&commit.run_id, commit.first_seq, &commit.events[..], &self.owner]);
        run_ids(session.fetch_rows(sql, rows.collect()).await?)
    }

    async fn store_side_rows(&self, session: &mut Session, commits: &[&Commit]) -> Result<(), SqlError> {
        let now = self.store.db.now();
        let mut verdicts = Vec::new();
        let mut parents = Vec::new();
        for commit in commits {
            verdicts.extend(commit.verdicts.iter().map(|verdict| (&commit.run_id, verdict)));
            if let Some(parent) = &commit.parent {
                parents.push(values![
                    &commit.run_id,
                    stored::ParentCall::bytes_of(parent),
                    parent.serial,
                    parent.run_id.as_str()
                ]);
            }
        }
        store_verdicts(session, verdicts, &self.owner, now).await?;
        store_claims(session, commits.iter().map(|commit| (&commit.run_id, &commit.claims)).collect(), now).await?;
        insert_notices(session, commits.iter().flat_map(|commit| &commit.notices).collect(), now).await?;
        let set_parents = "WITH changed (run_id, parent, serial, parent_run_id) AS ({rows})
            UPDATE runs SET parent = changed.parent, parent_serial = changed.serial,
                parent_run_id = changed.parent_run_id
            FROM changed WHERE runs.run_id = changed.run_id";
        session.execute_rows(set_parents, parents).await.map(drop)
    }

    /// A run that only gets nodes, or is closed, keeps its state. It must then keep its owner and a waiting cancel too.
    /// A board that is retried does not take its name back.
    async fn update_states(&self, session: &mut Session, commits: &[&Commit]) -> Result<(), SqlError> {
        let sql = "WITH changed (run_id, state, owner, expires_at, summary, board, open_board) AS ({rows})
            UPDATE runs SET state = changed.state, expires_at = changed.expires_at, summary = changed.summary,
                owner = CASE WHEN runs.expires_at IS NULL AND changed.expires_at IS NULL THEN runs.owner ELSE changed.owner END,
                cancelled_by = CASE WHEN changed.expires_at IS NULL THEN runs.cancelled_by END,
                wake_at = CASE WHEN changed.expires_at IS NULL THEN runs.wake_at END,
                last_progress_at = NULL, board = changed.board,
                open_board = CASE WHEN changed.open_board IS NOT NULL THEN runs.open_board END
            FROM changed WHERE runs.run_id = changed.run_id";
        let summaries = commits.iter().filter(|commit| commit.creation.is_none()).flat_map(|commit| &commit.summary);
        session.execute_rows(sql, summaries.map(|summary| self.state_columns(summary)).collect()).await?;
        Ok(())
    }

    /// A `wake_at` that is there already was set while the run was leaving, and so it stays.
    async fn unload(&self, session: &mut Session, commits: &[&Commit]) -> Result<(), SqlError> {
        // The concatenation keeps the planner from choosing the index of owners over the primary key.
        let sql = "WITH leaving (run_id, owner, unloads, wake_at, last_progress_at) AS ({rows})
            UPDATE runs SET owner = NULL, unloads = runs.unloads + 1, last_progress_at = leaving.last_progress_at,
                wake_at = COALESCE(runs.wake_at, leaving.wake_at)
            FROM leaving
            WHERE runs.run_id = leaving.run_id AND runs.owner || '' = leaving.owner AND runs.unloads = leaving.unloads";
        let mut rows = Vec::new();
        for commit in commits {
            if let Some(unloading) = &commit.unloading {
                rows.push(values![
                    &commit.run_id,
                    &self.owner,
                    unloading.unloads_before,
                    unloading.wake_at,
                    unloading.last_progress_at
                ]);
            }
        }
        session.execute_rows(sql, rows).await?;
        Ok(())
    }

    fn state_columns(&self, summary: &Run) -> Vec<Value> {
        let expires_at = summary.finished_at.map(|at| micros(at) + self.retention);
        let owner = expires_at.is_none().then_some(&self.owner);
        let board = Some(summary.board.as_str()).filter(|board| !board.is_empty() && expires_at.is_none());
        let open_board = board.filter(|_| summary.open);
        values![
            &*summary.run_id,
            summary.state,
            owner,
            expires_at,
            stored::RunSummary::bytes_of(summary),
            board,
            open_board
        ]
    }
}

/// Stores the outputs, the graphs of new runs, and added nodes.
async fn insert_values(session: &mut Session, commits: &[&Commit]) -> Result<(), SqlError> {
    let mut rows = Vec::new();
    for commit in commits {
        for (job, output) in &commit.outputs {
            let item = job.item.map_or(NONE, |item| item as i64);
            rows.push(values![&commit.run_id, item, job.node as i64, output.as_bytes()]);
        }
        if let Some(creation) = &commit.creation {
            rows.push(values![&commit.run_id, NONE, NONE, &creation.graph[..]]);
        }
        for (first, nodes) in &commit.added_nodes {
            rows.push(values![&commit.run_id, ADDED_NODES, *first as i64, &nodes[..]]);
        }
        if let Some(output) = &commit.output {
            rows.push(values![&commit.run_id, NONE, RUN_OUTPUT, output.as_bytes()]);
        }
    }
    session.execute_rows("INSERT INTO run_values {rows}", rows).await?;
    Ok(())
}

/// An earlier try of the commit may have been stored, with only its answer lost.
async fn why_not_appended(session: &mut Session, commit: &Commit) -> Result<Committed, SqlError> {
    let sql = "SELECT 1 FROM run_events WHERE run_id = $1 AND first_seq = $2 AND events = $3";
    if !session.fetch(sql, values![&commit.run_id, commit.first_seq, &commit.events[..]]).await?.is_empty() {
        return Ok(Committed::Done);
    }
    let Some(Creation { team, key, .. }) = &commit.creation else { return Ok(Committed::Overtaken) };
    let sql = "SELECT summary, fingerprint FROM runs WHERE team = $1 AND run_key = $2";
    Ok(match session.fetch(sql, values![team, key.bytes()]).await?.first() {
        Some(row) => {
            Committed::Duplicate { first: Box::new(summary_in(row)?), fingerprint: row.get::<&[u8]>(1)?.to_vec() }
        }
        None => Committed::Overtaken,
    })
}

fn run_ids(rows: Vec<Row>) -> Result<HashSet<RunId>, SqlError> {
    rows.iter().map(|row| Ok(row.get::<&str>(0)?.into())).collect()
}
