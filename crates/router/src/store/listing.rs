//! The calls that have ended or are unloaded, as the list of calls finds them.

use reach_proto::{labels, time::Micros, v1::CallState};
use reach_sql::{Session, SqlError, Value, values};

use super::{
    Ledger,
    ledger::key_and_record,
    list_columns::{list_hash, maker_hash},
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
/// each state, so that it is quick even if hardly any of them match.
const MAX_TESTED_ENTRIES: i64 = 20_000;
/// A second label is not in the index, and has to be looked up for each entry.
const MAX_TESTED_WITH_LABELS: i64 = 2_000;

pub struct ListedCalls {
    pub calls: Vec<(CallKey, CallRecord)>,
    /// Set if the search has stopped early. The calls that were made before this time have not all been looked at.
    pub searched_since: Option<Micros>,
}

/// How the calls of one state are found.
struct Search<'a> {
    filter: &'a CallFilter,
    /// Its index is read, from the newest call to the oldest.
    leading: WantedHash,
    /// These are tested on that index's entries.
    other_fields: Vec<WantedHash>,
    other_labels: Vec<String>,
}

struct WantedHash {
    column: &'static str,
    hash: i64,
}

#[derive(Default)]
struct Conditions {
    texts: Vec<String>,
    values: Vec<Value>,
}

impl Ledger {
    /// For each state that may match, one call more than a page holds. A few may have expired or lost a label since.
    pub async fn listed_calls(&self, filter: &CallFilter) -> Result<ListedCalls, SqlError> {
        let mut listed = ListedCalls { calls: Vec::new(), searched_since: None };
        let mut session = self.db.index_reader().await?;
        let may_match = |state: &CallState| filter.state == *state || filter.state == CallState::Unspecified;
        for state in LISTED_STATES.into_iter().filter(may_match) {
            let search = Search::new(filter, state);
            let stop_at = search.last_tested_time(&mut session).await?;
            let calls = search.newest_calls(&mut session, stop_at.unwrap_or(filter.since)).await?;
            if calls.len() <= filter.page_size {
                listed.searched_since = listed.searched_since.max(stop_at);
            }
            listed.calls.extend(calls);
        }
        session.commit().await.map(|()| listed)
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
            for row in self.db.fetch_by_index(sql, values![&filter.team, router.as_str()]).await? {
                calls.push(key_and_record(&row)?);
            }
        }
        Ok(calls)
    }
}

impl<'a> Search<'a> {
    /// The narrowest filter leads. Its index also has the hashes of the fields that follow it here.
    fn new(filter: &'a CallFilter, state: CallState) -> Self {
        let mut labels = labels::pairs(&filter.labels);
        let first_label = labels.next().unwrap_or_default();
        let hash = |value: &str| list_hash(&filter.team, state, value);
        let fields = [
            (&first_label, WantedHash { column: "label_hash", hash: hash(&first_label) }),
            (&filter.from, WantedHash { column: "maker_hash", hash: maker_hash(&filter.team, state, &filter.from) }),
            (&filter.agent_id, WantedHash { column: "agent_hash", hash: hash(&filter.agent_id) }),
            (&filter.skill, WantedHash { column: "skill_hash", hash: hash(&filter.skill) }),
        ];
        let mut given = fields.into_iter().filter(|(value, _)| !value.is_empty()).map(|(_, wanted)| wanted);
        let leading = given.next().unwrap_or(WantedHash { column: "state_hash", hash: hash("") });
        Self { filter, leading, other_fields: given.collect(), other_labels: labels.collect() }
    }

    fn table(&self) -> &'static str {
        if self.filter.labels.is_empty() { "calls" } else { "call_labels" }
    }

    /// The time of the last entry that may be tested, if there are so many.
    async fn last_tested_time(&self, session: &mut Session) -> Result<Option<Micros>, SqlError> {
        if self.other_fields.is_empty() && self.other_labels.is_empty() {
            return Ok(None);
        }
        let max_tested = if self.other_labels.is_empty() { MAX_TESTED_ENTRIES } else { MAX_TESTED_WITH_LABELS };
        let sql = format!(
            "SELECT created_at FROM {} WHERE {} = $1 AND created_at >= $2 AND created_at < $3
            ORDER BY created_at DESC LIMIT 1 OFFSET {max_tested}",
            self.table(),
            self.leading.column
        );
        let rows = session.fetch(&sql, values![self.leading.hash, self.filter.since, self.filter.before.created_at]);
        rows.await?.first().map(|row| row.time(0)).transpose()
    }

    async fn newest_calls(&self, session: &mut Session, since: Micros) -> Result<Vec<(CallKey, CallRecord)>, SqlError> {
        let mut conditions = self.conditions(since);
        let mut tables = format!("{} AS listed", self.table());
        if !self.filter.labels.is_empty() {
            tables += " CROSS JOIN calls";
            conditions.texts.push("calls.team = listed.team AND calls.call_key = listed.call_key".to_owned());
        }
        let limit = conditions.bind(self.filter.page_size as i64 + 1);
        let sql = format!(
            "SELECT listed.team, listed.call_key, record FROM {tables} WHERE {}
            ORDER BY listed.created_at DESC, listed.call_key DESC LIMIT {limit}",
            conditions.texts.join(" AND ")
        );
        session.fetch(&sql, conditions.values).await?.iter().map(key_and_record).collect()
    }

    fn conditions(&self, since: Micros) -> Conditions {
        let CallFilter { team, before, .. } = self.filter;
        let mut conditions = Conditions::default();
        conditions.require(&format!("listed.{} = ?", self.leading.column), self.leading.hash);
        conditions.require("listed.team = ?", team);
        conditions.require("listed.created_at >= ?", since);
        conditions.require("listed.created_at <= ?", before.created_at);
        let before_time = conditions.bind(before.created_at);
        conditions
            .require(&format!("(listed.created_at < {before_time} OR listed.call_key < ?)"), before.key.as_bytes());
        for WantedHash { column, hash } in &self.other_fields {
            // With `=`, the database might read this column's own index instead. For a range, that is not in order of time.
            conditions.require(&format!("listed.{column} BETWEEN ? AND ?"), *hash);
        }
        for label in &self.other_labels {
            let has_label = "EXISTS (SELECT 1 FROM call_labels AS other
                WHERE other.team = listed.team AND other.call_key = listed.call_key AND other.label = ?)";
            conditions.require(has_label, label.as_bytes());
        }
        conditions
    }
}

impl Conditions {
    /// Each `?` of `condition` stands for `value`.
    fn require(&mut self, condition: &str, value: impl Into<Value>) {
        let placeholder = self.bind(value);
        self.texts.push(condition.replace('?', &placeholder));
    }

    fn bind(&mut self, value: impl Into<Value>) -> String {
        self.values.push(value.into());
        format!("${}", self.values.len())
    }
}
