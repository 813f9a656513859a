//! What is written with a call so that the list of calls finds it.

use reach_proto::{labels, names::Team, v1::CallState};
use reach_sql::{Session, SqlError, Value, values};

use super::{
    Ledger,
    ledger::{CHORE_BATCH, call_key, key_and_record},
};
use crate::rules::{CallKey, CallRecord};

/// A run's id starts with the milliseconds of its time, in this many hex digits.
const TIME_DIGITS: usize = 12;
/// How many bits of a plain hash tell apart the runs of one millisecond.
const HASH_BITS: u32 = 20;

/// A key that was cancelled before its call came has no trace, and is no call.
pub fn is_listed(record: &CallRecord) -> bool {
    (record.state.has_ended() || record.wake_at.is_some()) && !record.trace_id.is_empty()
}

/// What the indexes hold for one value of a field. It is stored, so it must never change. Two values with the same hash
/// would do no harm, since each call that is found is checked against the filter.
pub fn list_hash(team: &Team, state: CallState, value: &str) -> i64 {
    let hash = blake3::hash(&[team.as_bytes(), &[state as u8], value.as_bytes()].concat());
    i64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
}

/// Each run is the maker of its own calls, and plain hashes would scatter them all over the index. So the hash of a run
/// begins with the time in its id. The calls that end together then share a few pages of the index.
pub fn maker_hash(team: &Team, state: CallState, maker: &str) -> i64 {
    let hash = list_hash(team, state, maker);
    let time_digits = maker.strip_prefix("run:").and_then(|run_id| run_id.get(..TIME_DIGITS));
    match time_digits.and_then(|digits| i64::from_str_radix(digits, 16).ok()) {
        Some(millis) => (millis << HASH_BITS) | (hash & ((1 << HASH_BITS) - 1)),
        None => hash,
    }
}

/// `created_at`, `state_hash`, `skill_hash`, `agent_hash` and `maker_hash`.
pub fn list_columns(team: &Team, record: &CallRecord) -> [Value; 5] {
    if !is_listed(record) {
        return [const { Value::Int(None) }; 5];
    }
    let hash = |value: &str| list_hash(team, record.state, value);
    let maker_hash = maker_hash(team, record.state, &record.from);
    [record.created_at.0, hash(""), hash(&record.skill), hash(&record.agent_id), maker_hash].map(Value::from)
}

pub async fn store_labels(session: &mut Session, calls: Vec<(&CallKey, &CallRecord)>) -> Result<(), SqlError> {
    let mut rows = Vec::new();
    for (key, record) in calls.into_iter().filter(|(_, record)| is_listed(record) && !record.labels.is_empty()) {
        let [created_at, _, skill_hash, agent_hash, maker_hash] = list_columns(&key.team, record);
        let columns_of_call = [created_at, skill_hash, agent_hash, maker_hash];
        for label in labels::pairs(&record.labels) {
            let label_hash = list_hash(&key.team, record.state, &label);
            let columns = rows.push_mut(values![&key.team, key.text.as_bytes(), label.into_bytes(), label_hash]);
            columns.extend_from_slice(&columns_of_call);
        }
    }
    let sql = "INSERT INTO call_labels {rows} ON CONFLICT (team, call_key, label)
        DO UPDATE SET label_hash = excluded.label_hash, created_at = excluded.created_at,
            skill_hash = excluded.skill_hash, agent_hash = excluded.agent_hash, maker_hash = excluded.maker_hash";
    session.execute_rows(sql, rows).await.map(drop)
}

impl Ledger {
    /// Fills in the list's columns for some of the calls that were stored without them. Gives false once none is left.
    pub async fn list_earlier_calls(&self) -> Result<bool, SqlError> {
        let rows = self.db.fetch("SELECT team, call_key FROM unlisted_calls LIMIT $1", values![CHORE_BATCH]).await?;
        let keys = rows.iter().map(call_key).collect::<Result<Vec<_>, _>>()?;
        if keys.is_empty() {
            return Ok(false);
        }
        let keys: Vec<_> = keys.iter().map(|key| values![&key.team, key.text.as_bytes()]).collect();
        let read =
            "WITH wanted (team, call_key) AS ({rows}) SELECT calls.team, calls.call_key, record, version FROM wanted
            CROSS JOIN calls WHERE calls.team = wanted.team AND calls.call_key = wanted.call_key";
        let mut session = self.db.begin().await?;
        let mut listed = Vec::new();
        for row in session.fetch_rows(read, keys.clone()).await? {
            let (key, record) = key_and_record(&row)?;
            let columns = listed.push_mut(values![&key.team, key.text.as_bytes(), row.get::<i64>(3)?]);
            columns.extend(list_columns(&key.team, &record));
        }
        let update = "WITH batch (team, call_key, version, created_at, state_hash, skill_hash, agent_hash, maker_hash)
            AS ({rows}) UPDATE calls SET created_at = batch.created_at, state_hash = batch.state_hash,
                skill_hash = batch.skill_hash, agent_hash = batch.agent_hash, maker_hash = batch.maker_hash FROM batch
            WHERE calls.team = batch.team AND calls.call_key = batch.call_key AND calls.version = batch.version";
        session.execute_rows(update, listed).await?;
        let delete = "DELETE FROM unlisted_calls WHERE (team, call_key) IN (SELECT * FROM ({rows}) AS batch)";
        session.execute_rows(delete, keys).await?;
        session.commit().await.map(|()| true)
    }
}
