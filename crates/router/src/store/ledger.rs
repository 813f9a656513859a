//! The ledger's queries. `batches.rs` has the reads and writes of single calls.

use std::{collections::HashMap, sync::Arc};

use reach_bus::Bus;
use reach_clients::Withdrawals;
use reach_proto::{ids::RouterId, names::Team};
use reach_sql::{Alarm, Db, Row, SqlError, values};
use tokio::sync::Notify;

use super::decode_record;
use crate::rules::{AgentId, CallKey, CallRecord, CallRow, OpenAttempt};

/// How many rows a chore takes at a time, so that calls are not held up.
pub const CHORE_BATCH: i64 = 500;

#[derive(Clone)]
pub struct Ledger {
    pub db: Db,
    pub withdrawals: Withdrawals,
    /// Told of each `wake_at` that this process stores.
    pub alarm: Alarm,
    /// Told of each ending that this process stores to be announced.
    pub has_endings: Arc<Notify>,
    /// Told of each lingering turn that this process stores.
    pub has_lingering_turns: Arc<Notify>,
    /// Carries new events to the readers of streams.
    pub bus: Bus,
}

impl Ledger {
    pub fn new(db: Db, bus: Bus) -> Self {
        Self {
            withdrawals: Withdrawals::new(db.clone(), "call_withdrawals"),
            alarm: Alarm::new(db.clone()),
            has_endings: Arc::default(),
            has_lingering_turns: Arc::default(),
            bus,
            db,
        }
    }

    /// The records of those of a team's `keys` that have a row.
    pub async fn records(&self, team: &Team, keys: &[&str]) -> Result<HashMap<CallKey, CallRecord>, SqlError> {
        let sql = "WITH wanted (team, call_key) AS ({rows}) SELECT calls.team, calls.call_key, record FROM wanted
            CROSS JOIN calls WHERE calls.team = wanted.team AND calls.call_key = wanted.call_key";
        let wanted = keys.iter().map(|key| values![team, key.as_bytes()]).collect();
        self.db.reader().await?.fetch_rows(sql, wanted).await?.iter().map(key_and_record).collect()
    }

    /// The attempts of the loaded calls that were last given to an agent.
    pub async fn open_attempts(&self, agent: &AgentId) -> Result<Vec<OpenAttempt>, SqlError> {
        let sql = "SELECT team, call_key, record, version FROM calls
            WHERE team = $1 AND agent_id = $2 AND expires_at IS NULL AND wake_at IS NULL";
        let attempt = |row: &Row| {
            let (call, record) = key_and_record(row)?;
            Ok(OpenAttempt { id: record.attempt_id, call, row_version: row.get(3)? })
        };
        self.db.fetch_by_index(sql, values![&agent.team, &agent.name]).await?.iter().map(attempt).collect()
    }

    /// The open calls that some router has to have in memory, each with the router that its row names.
    pub async fn loaded_calls(&self) -> Result<Vec<(CallKey, RouterId)>, SqlError> {
        let sql = "SELECT team, call_key, router_id FROM calls WHERE expires_at IS NULL AND wake_at IS NULL";
        let rows = self.db.fetch_by_index(sql, vec![]).await?;
        rows.iter().map(|row| Ok((call_key(row)?, row.get::<&str>(2)?.into()))).collect()
    }

    pub async fn rows(&self, keys: Vec<&CallKey>) -> Result<HashMap<CallKey, Box<CallRow>>, SqlError> {
        if keys.is_empty() {
            return Ok(HashMap::new());
        }
        let sql = "WITH wanted (team, call_key) AS ({rows})
            SELECT calls.team, calls.call_key, record, version, body FROM wanted
            CROSS JOIN calls WHERE calls.team = wanted.team AND calls.call_key = wanted.call_key";
        let keys = keys.into_iter().map(|key| values![&key.team, key.text.as_bytes()]).collect();
        let call_row = |row: &Row| {
            let (key, record) = key_and_record(row)?;
            Ok((key, Box::new(CallRow { version: row.get(3)?, record, body: row.text(4)?.into(), usage: None })))
        };
        self.db.reader().await?.fetch_rows(sql, keys).await?.iter().map(call_row).collect()
    }

    pub async fn of_trace(
        &self,
        team: &str,
        trace_id: &str,
        limit: i32,
    ) -> Result<Vec<(CallKey, CallRecord)>, SqlError> {
        // The concatenation keeps the planner from choosing the index of teams over that of traces.
        let sql = "SELECT team, call_key, record FROM calls WHERE trace_id = $1 AND team || '' = $2 LIMIT $3";
        self.db.fetch(sql, values![trace_id, team, limit]).await?.iter().map(key_and_record).collect()
    }
}

/// Reads the first two columns.
pub fn call_key(row: &Row) -> Result<CallKey, SqlError> {
    Ok(CallKey::new(&Team::stored(row.get(0)?), &row.text(1)?))
}

/// Reads the first three columns.
pub fn key_and_record(row: &Row) -> Result<(CallKey, CallRecord), SqlError> {
    Ok((call_key(row)?, decode_record(row.get(2)?)?))
}
