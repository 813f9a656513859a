//! The calls of saved graphs whose start or stop is yet to be dealt with by a scheduler.

use reach_proto::internal::{GraphCall, GraphCallId};
use reach_sql::{Row, Session, SqlError, Value, values};

use super::Ledger;
use crate::rules::{CallKey, CallRecord};

/// Woken when there are new rows.
pub const GRAPH_CALLS_TOPIC: &str = "graph-calls";

const BATCH: i64 = 256;

pub async fn insert_graph_calls(session: &mut Session, calls: Vec<(&CallKey, &CallRecord)>) -> Result<(), SqlError> {
    let mut rows = Vec::new();
    for (key, record) in calls.into_iter().filter(|(_, record)| record.is_news_for_schedulers()) {
        let id = GraphCallId {
            created_at: record.created_at.0,
            serial: record.submission_id,
            is_stop: record.was_stopped(),
        };
        rows.push([id_columns(&id), values![&key.team, key.text.as_bytes(), record.journal_id()]].concat());
    }
    session.execute_rows("INSERT INTO graph_calls {rows} ON CONFLICT DO NOTHING", rows).await.map(drop)
}

impl Ledger {
    /// The oldest, with only the fields that a stop has.
    pub async fn untaken_graph_calls(&self) -> Result<Vec<GraphCall>, SqlError> {
        let sql = "SELECT created_at, serial, is_stop, team, call_key, run_key FROM graph_calls
            ORDER BY created_at, serial, is_stop LIMIT $1";
        let graph_call = |row: &Row| {
            Ok(GraphCall {
                id: Some(GraphCallId {
                    created_at: row.get(0)?,
                    serial: row.get(1)?,
                    is_stop: row.get::<i64>(2)? == 1,
                }),
                team: row.get(3)?,
                key: row.text(4)?,
                run_key: row.get::<&[u8]>(5)?.to_vec(),
                ..GraphCall::default()
            })
        };
        self.db.fetch(sql, values![BATCH]).await?.iter().map(graph_call).collect()
    }

    pub async fn delete_graph_calls(&self, done: &[GraphCallId]) -> Result<(), SqlError> {
        if done.is_empty() {
            return Ok(());
        }
        let sql = "DELETE FROM graph_calls WHERE (created_at, serial, is_stop) IN (SELECT * FROM ({rows}) AS batch)";
        self.db.execute_rows(sql, done.iter().map(id_columns).collect()).await.map(drop)
    }
}

fn id_columns(id: &GraphCallId) -> Vec<Value> {
    values![id.created_at, id.serial, id.is_stop]
}
