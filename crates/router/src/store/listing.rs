//! The calls that have ended or are unloaded, as the list of calls finds them.

use reach_proto::{labels, v1::CallState};
use reach_sql::{Session, SqlError, Value, values};

use super::{
    Ledger,
    ledger::{CHORE_BATCH, call_key, key_and_record},
};
use crate::rules::{CallFilter, CallKey, CallRecord};

/// A running call is always in a router's memory.
const LISTED_STATES: [CallState; 6] = [
    CallState::Waiting,
    CallState::Suspended,
    CallState::Succeeded,
    CallState::Failed,
    CallState::TimedOut,
    CallState::Cancelled,
];

/// A key that was cancelled before its call came has no trace, and is no call.
pub fn is_listed(record: &CallRecord) -> bool {
    (record.state.has_ended() || record.wake_at.is_some()) && !record.trace_id.is_empty()
}

/// `listed_state`, `created_at`, `skill` and `made_by`.
pub fn listing_columns(record: &CallRecord) -> [Value; 4] {
    let listed = Some(record).filter(|record| is_listed(record));
    [
        listed.map(|record| i32::from(record.state)).into(),
        listed.map(|record| record.created_at).into(),
        listed.map(|record| record.skill.as_str()).into(),
        listed.map(|record| record.from.as_str()).into(),
    ]
}

pub async fn store_labels(session: &mut Session, calls: Vec<(&CallKey, &CallRecord)>) -> Result<(), SqlError> {
    let mut rows = Vec::new();
    for (key, record) in calls.into_iter().filter(|(_, record)| is_listed(record)) {
        for label in labels::pairs(&record.labels) {
            let state = i32::from(record.state);
            rows.push(values![&key.team, key.text.as_bytes(), label.into_bytes(), state, record.created_at]);
        }
    }
    let sql = "INSERT INTO call_labels {rows} ON CONFLICT (team, call_key, label)
        DO UPDATE SET listed_state = excluded.listed_state, created_at = excluded.created_at";
    session.execute_rows(sql, rows).await.map(drop)
}

/// A query for the newest calls of one state. Its first value is that state.
struct ListQuery {
    conditions: Vec<String>,
    values: Vec<Value>,
}

impl ListQuery {
    /// `condition` has a `?` for its value.
    fn require(&mut self, condition: &str, value: impl Into<Value>) {
        let placeholder = self.bind(value);
        self.conditions.push(condition.replace('?', &placeholder));
    }

    fn bind(&mut self, value: impl Into<Value>) -> String {
        self.values.push(value.into());
        format!("${}", self.values.len())
    }
}

impl Ledger {
    /// For each state that may match, one call more than a page holds. A few may have expired or lost a label since.
    pub async fn listed_calls(&self, filter: &CallFilter) -> Result<Vec<(CallKey, CallRecord)>, SqlError> {
        let (sql, mut values) = self.list_query(filter);
        let mut calls = Vec::new();
        let mut session = self.db.index_reader().await?;
        for state in LISTED_STATES.into_iter().filter(|state| [*state, CallState::Unspecified].contains(&filter.state))
        {
            values[0] = i32::from(state).into();
            for row in session.fetch(&sql, values.clone()).await? {
                calls.push(key_and_record(&row)?);
            }
        }
        session.commit().await.map(|()| calls)
    }

    /// It reads the index of a label if there is one, or else that of the narrowest field.
    fn list_query(&self, filter: &CallFilter) -> (String, Vec<Value>) {
        let mut query = ListQuery { conditions: Vec::new(), values: values![0] };
        let mut wanted_labels = labels::pairs(&filter.labels);
        let first_label = wanted_labels.next();
        let (tables, first) = match first_label {
            Some(_) => ("call_labels CROSS JOIN calls", "call_labels"),
            None => ("calls", "calls"),
        };
        query.require(&format!("{first}.listed_state = $1 AND {first}.team = ?"), &filter.team);
        let since = query.bind(filter.since);
        let before = query.bind(filter.before.created_at);
        let is_before = format!("({first}.created_at < {before} OR {first}.call_key < ?)");
        query.require(&is_before, filter.before.key.as_bytes());

        let mut fields = vec![("made_by", &filter.from), ("agent_id", &filter.agent_id), ("skill", &filter.skill)];
        fields.retain(|(_, wanted)| !wanted.is_empty());
        let mut order = format!("{first}.created_at DESC, {first}.call_key DESC");
        if first_label.is_none() && !fields.is_empty() {
            // Only this field's index has this order. With a plain `=`, PostgreSQL may go through all calls of the state.
            let (column, wanted) = fields.remove(0);
            let wanted = query.bind(wanted.as_str());
            query.conditions.push(format!("({column}, created_at) >= ({wanted}, {since})"));
            query.conditions.push(format!("({column}, created_at) <= ({wanted}, {before})"));
            order = format!("{column} DESC, {order}");
        } else {
            query.conditions.push(format!("{first}.created_at BETWEEN {since} AND {before}"));
        }
        if let Some(label) = first_label {
            query.require(
                "label = ? AND calls.team = call_labels.team AND calls.call_key = call_labels.call_key",
                label.into_bytes(),
            );
        }
        // SQLite has no statistics. A plus keeps it from choosing that column's index.
        let plus = if self.db.is_shared() { "" } else { "+" };
        for (column, wanted) in fields {
            query.require(&format!("{plus}calls.{column} = ?"), wanted.as_str());
        }
        for label in wanted_labels {
            let has_label = "EXISTS (SELECT 1 FROM call_labels AS other
                WHERE other.team = calls.team AND other.call_key = calls.call_key AND other.label = ?)";
            query.require(has_label, label.into_bytes());
        }
        let limit = query.bind(filter.page_size as i64 + 1);
        let sql = format!(
            "SELECT calls.team, calls.call_key, record FROM {tables} WHERE {} ORDER BY {order} LIMIT {limit}",
            query.conditions.join(" AND ")
        );
        (sql, query.values)
    }

    /// The calls that a router has in memory, as far as they have rows.
    pub async fn calls_of_routers(
        &self,
        filter: &CallFilter,
        routers: &[String],
    ) -> Result<Vec<(CallKey, CallRecord)>, SqlError> {
        let sql = "SELECT team, call_key, record FROM calls
            WHERE team = $1 AND expires_at IS NULL AND wake_at IS NULL AND router_id = $2";
        let mut calls = Vec::new();
        for router in routers {
            for row in self.db.fetch(sql, values![&filter.team, router.as_str()]).await? {
                calls.push(key_and_record(&row)?);
            }
        }
        Ok(calls)
    }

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
            columns.extend(listing_columns(&record));
        }
        let update = "WITH batch (team, call_key, version, listed_state, created_at, skill, made_by) AS ({rows})
            UPDATE calls SET listed_state = batch.listed_state, created_at = batch.created_at, skill = batch.skill,
                made_by = batch.made_by FROM batch
            WHERE calls.team = batch.team AND calls.call_key = batch.call_key AND calls.version = batch.version";
        session.execute_rows(update, listed).await?;
        let delete = "DELETE FROM unlisted_calls WHERE (team, call_key) IN (SELECT * FROM ({rows}) AS batch)";
        session.execute_rows(delete, keys).await?;
        session.commit().await.map(|()| true)
    }
}
