//! Reads a run's summary, its graph and its events.

use std::collections::HashMap;

use prost::Message;
use reach_graph::History;
use reach_proto::{
    names::Team,
    v1::{CreateRunRequest, Node, Run, RunEvent},
};
use reach_sql::{Row, SqlError, values};
use reach_storage::{StoredForm, stored};

use super::{RunKey, Store, outputs::ADDED_NODES};
use crate::rules::ParentCall;

/// How many commits of events are read at a time.
const COMMITS_AT_A_TIME: usize = 256;

/// A run's graph, and where its events leave it.
pub struct StoredRun {
    pub graph: CreateRunRequest,
    pub history: History,
}

/// Some of a run's events, in order.
pub struct EventPage {
    pub events: Vec<RunEvent>,
    pub may_have_more: bool,
}

impl Store {
    pub async fn summary(&self, team: &Team, run_id: &str) -> Result<Option<Run>, SqlError> {
        // PostgreSQL refuses text with a NUL.
        if run_id.contains('\0') {
            return Ok(None);
        }
        let sql = "SELECT summary FROM runs WHERE run_id = $1 AND team = $2";
        self.db.fetch(sql, values![run_id, team]).await?.first().map(summary_in).transpose()
    }

    /// The span that began a run, or nothing.
    pub async fn parent_span_id(&self, run_id: &str) -> Result<String, SqlError> {
        let rows = self.db.fetch("SELECT parent_span_id FROM runs WHERE run_id = $1", values![run_id]).await?;
        rows.first().map_or(Ok(String::new()), |row| row.get(0))
    }

    /// The runs of a trace, each with the span that began it.
    pub async fn of_trace(&self, team: &Team, trace_id: &str, limit: i32) -> Result<Vec<(Run, String)>, SqlError> {
        // The concatenation keeps the planner from choosing the index of teams over that of traces.
        let sql = "SELECT summary, parent_span_id FROM runs WHERE trace_id = $1 AND team || '' = $2 LIMIT $3";
        let rows = self.db.fetch(sql, values![trace_id, team, limit]).await?;
        rows.iter().map(|row| Ok((summary_in(row)?, row.get(1)?))).collect()
    }

    pub async fn events_after(&self, run_id: &str, seq: i64) -> Result<EventPage, SqlError> {
        let sql = "SELECT events FROM run_events WHERE run_id = $1
            AND first_seq >= (SELECT MAX(first_seq) FROM run_events WHERE run_id = $1 AND first_seq <= $2)
            ORDER BY first_seq LIMIT $3";
        let rows = self.db.fetch(sql, values![run_id, seq.saturating_add(1), COMMITS_AT_A_TIME as i64]).await?;
        let mut events: Vec<RunEvent> = Vec::new();
        for row in &rows {
            let mut bytes: &[u8] = row.get(0)?;
            while !bytes.is_empty() {
                events.push(stored::RunEvent::decode_length_delimited(&mut bytes)?.into_live());
            }
        }
        events.retain(|event| event.seq > seq);
        Ok(EventPage { events, may_have_more: rows.len() == COMMITS_AT_A_TIME })
    }

    pub async fn load(&self, run_id: &str) -> Result<StoredRun, SqlError> {
        let sql = "SELECT value FROM run_values WHERE run_id = $1 AND item = -1 AND node = -1";
        let mut graph: CreateRunRequest = match self.db.fetch(sql, values![run_id]).await?.first() {
            Some(row) => row.message::<stored::Graph>(0)?.into_live(),
            None => CreateRunRequest::default(),
        };
        let mut places: HashMap<_, _> = graph.nodes.iter().map(|node| node.id.clone()).zip(0..).collect();
        let mut history = History::new(graph.nodes.len());
        loop {
            let page = self.events_after(run_id, history.seq).await?;
            for event in &page.events {
                history.apply(places.get(&event.node_id).copied(), event);
                if history.nodes.len() > graph.nodes.len() {
                    for node in self.nodes_added_from(run_id, graph.nodes.len()).await? {
                        places.insert(node.id.clone(), graph.nodes.len());
                        graph.nodes.push(node);
                    }
                }
            }
            if !page.may_have_more {
                break;
            }
        }
        // Nodes may have been added after the last events were read.
        graph.nodes.truncate(history.nodes.len());
        Ok(StoredRun { graph, history })
    }

    async fn nodes_added_from(&self, run_id: &str, first: usize) -> Result<Vec<Node>, SqlError> {
        let sql = "SELECT value FROM run_values WHERE run_id = $1 AND item = $2 AND node >= $3 ORDER BY node";
        let mut nodes = Vec::new();
        for row in self.db.fetch(sql, values![run_id, ADDED_NODES, first as i64]).await? {
            nodes.extend(row.message::<stored::Graph>(0)?.nodes.into_iter().map(StoredForm::into_live));
        }
        Ok(nodes)
    }

    /// The run, with the fingerprint of the request that made it.
    pub async fn run_with_key(&self, team: &Team, key: &RunKey) -> Result<Option<(Run, Vec<u8>)>, SqlError> {
        let sql = "SELECT summary, fingerprint FROM runs WHERE team = $1 AND run_key = $2";
        let rows = self.db.fetch(sql, values![team, key.bytes()]).await?;
        rows.first().map(|row| Ok((summary_in(row)?, row.get::<&[u8]>(1)?.to_vec()))).transpose()
    }

    /// For a child run: the latest call that it has worked for.
    pub async fn parent_call(&self, run: &Run) -> Result<Option<ParentCall>, SqlError> {
        if run.parent_call.is_empty() {
            return Ok(None);
        }
        let sql = "SELECT parent FROM runs WHERE run_id = $1 AND parent IS NOT NULL";
        let rows = self.db.fetch(sql, values![run.run_id.as_str()]).await?;
        rows.first().map(|row| Ok(row.message::<stored::ParentCall>(0)?.into_live())).transpose()
    }
}

/// Reads the first column.
pub fn summary_in(row: &Row) -> Result<Run, SqlError> {
    Ok(row.message::<stored::RunSummary>(0)?.into_live())
}
