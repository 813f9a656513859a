//! The calls that have ended or are unloaded, as the list of calls finds them.

use reach_proto::{labels, time::Micros, v1::CallState};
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

/// With several filters, one index leads and the other filters are tested on its entries. A page looks at this many for
/// each state, so that it is quick even if hardly any of them match. An entry of a label needs its call's row read too.
const MAX_TESTED_ENTRIES: i64 = 50_000;
const MAX_TESTED_LABELS: i64 = 5_000;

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

pub struct ListedCalls {
    pub calls: Vec<(CallKey, CallRecord)>,
    /// Set if the search has stopped early. The calls that were made before this time have not all been looked at.
    pub searched_since: Option<Micros>,
}

struct ListQuery {
    conditions: Vec<String>,
    values: Vec<Value>,
}

/// The queries for the newest calls of one state. Their first value is that state, and their second the earliest time.
struct ListQueries {
    calls: (String, Vec<Value>),
    /// With several filters: gives the time of the last entry that may be tested, if there are so many.
    last_tested: Option<(String, Vec<Value>)>,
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
    pub async fn listed_calls(&self, filter: &CallFilter) -> Result<ListedCalls, SqlError> {
        let ListQueries { calls: (sql, mut values), mut last_tested } = self.list_queries(filter);
        let mut listed = ListedCalls { calls: Vec::new(), searched_since: None };
        let mut session = self.db.index_reader().await?;
        for state in LISTED_STATES.into_iter().filter(|state| [*state, CallState::Unspecified].contains(&filter.state))
        {
            let mut stop_at = None;
            if let Some((sql, values)) = &mut last_tested {
                values[0] = i32::from(state).into();
                stop_at = session.fetch(sql, values.clone()).await?.first().map(|row| row.time(0)).transpose()?;
            }
            values[0] = i32::from(state).into();
            values[1] = stop_at.unwrap_or(filter.since).into();
            let rows = session.fetch(&sql, values.clone()).await?;
            if rows.len() <= filter.page_size {
                listed.searched_since = listed.searched_since.max(stop_at);
            }
            for row in rows {
                listed.calls.push(key_and_record(&row)?);
            }
        }
        session.commit().await.map(|()| listed)
    }

    /// They read the index of a label if there is one, or else that of the narrowest field.
    fn list_queries(&self, filter: &CallFilter) -> ListQueries {
        let mut query = ListQuery { conditions: Vec::new(), values: values![0, filter.since] };
        let mut wanted_labels = labels::pairs(&filter.labels).peekable();
        let first_label = wanted_labels.next();
        let (first, max_tested) = match first_label {
            Some(_) => ("call_labels", MAX_TESTED_LABELS),
            None => ("calls", MAX_TESTED_ENTRIES),
        };
        query.require(&format!("{first}.listed_state = $1 AND {first}.team = ?"), &filter.team);
        let before = query.bind(filter.before.created_at);

        let mut fields = vec![("made_by", &filter.from), ("agent_id", &filter.agent_id), ("skill", &filter.skill)];
        fields.retain(|(_, wanted)| !wanted.is_empty());
        let mut order = format!("{first}.created_at DESC");
        if first_label.is_none() && !fields.is_empty() {
            // Only this field's index has this order. With a plain `=`, PostgreSQL may go through all calls of the state.
            let (column, wanted) = fields.remove(0);
            let wanted = query.bind(wanted.as_str());
            query.conditions.push(format!("({column}, created_at) >= ({wanted}, $2)"));
            query.conditions.push(format!("({column}, created_at) <= ({wanted}, {before})"));
            order = format!("{column} DESC, {order}");
        } else {
            query.conditions.push(format!("{first}.created_at BETWEEN $2 AND {before}"));
        }
        let mut tables = first;
        if let Some(label) = &first_label {
            query.require("label = ?", label.as_bytes());
            tables = "call_labels CROSS JOIN calls";
        }
        let has_more_filters = !fields.is_empty() || wanted_labels.peek().is_some();
        let last_tested = has_more_filters.then(|| {
            let conditions = query.conditions.join(" AND ");
            let sql = format!(
                "SELECT created_at FROM {first} WHERE {conditions} AND created_at < {before}
                ORDER BY {order} LIMIT 1 OFFSET {max_tested}"
            );
            (sql, query.values.clone())
        });

        query
            .require(&format!("({first}.created_at < {before} OR {first}.call_key < ?)"), filter.before.key.as_bytes());
        if first_label.is_some() {
            query.conditions.push("calls.team = call_labels.team AND calls.call_key = call_labels.call_key".to_owned());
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
            "SELECT calls.team, calls.call_key, record FROM {tables} WHERE {}
            ORDER BY {order}, {first}.call_key DESC LIMIT {limit}",
            query.conditions.join(" AND ")
        );
        ListQueries { calls: (sql, query.values), last_tested }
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
