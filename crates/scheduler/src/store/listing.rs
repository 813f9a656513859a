//! Finds runs by their state, their time, their graph's name and their labels.

use reach_proto::{
    labels::{self, Labels},
    names::Team,
    time::Micros,
    v1::Run,
};
use reach_sql::{Session, SqlError, Value, values};

use super::{Store, runs::summary_in};

/// How many earlier runs get their terms at a time.
const BATCH: i64 = 500;

/// An empty name, and a `state` of 0, match any run.
pub struct RunFilter<'a> {
    pub team: &'a Team,
    pub state: i32,
    pub graph_name: &'a str,
    pub labels: Labels,
    pub since: Micros,
    /// A run's id.
    pub before: &'a str,
}

impl Store {
    /// The newest first.
    pub async fn list(&self, filter: &RunFilter<'_>, limit: usize) -> Result<Vec<Run>, SqlError> {
        // A run's id starts with the milliseconds of its making.
        let first_id = format!("{:012x}", filter.since.as_millis().max(0));
        let mut values = values![filter.team, filter.before, first_id.as_str(), filter.state, limit as i64];
        let terms = terms(filter.graph_name, &filter.labels);
        let (tables, first) =
            if terms.is_empty() { ("runs", "runs") } else { ("run_terms CROSS JOIN runs", "run_terms") };
        let mut sql = format!(
            "SELECT summary FROM {tables}
            WHERE {first}.team = $1 AND {first}.run_id < $2 AND {first}.run_id >= $3 AND ($4 = 0 OR state = $4)"
        );
        for (position, term) in terms.into_iter().enumerate() {
            values.push(term.into());
            let term = values.len();
            sql += &match position {
                0 => format!(" AND term = ${term} AND runs.run_id = run_terms.run_id"),
                _ => format!(
                    " AND EXISTS (SELECT 1 FROM run_terms AS other WHERE other.run_id = runs.run_id AND other.term = ${term})"
                ),
            };
        }
        sql += &format!(" ORDER BY {first}.run_id DESC LIMIT $5");
        self.db.fetch_by_index(&sql, values).await?.iter().map(summary_in).collect()
    }

    /// Gives some of the runs that were stored without terms theirs. Gives false once none is left.
    pub async fn add_terms_of_earlier_runs(&self) -> Result<bool, SqlError> {
        let sql = "SELECT summary, runs.team FROM run_terms CROSS JOIN runs WHERE term = $1 AND runs.run_id = run_terms.run_id LIMIT $2";
        let rows = self.db.fetch(sql, values![Vec::new(), BATCH]).await?;
        let mut new_terms = Vec::new();
        let mut stand_ins = Vec::new();
        for row in &rows {
            let run = summary_in(row)?;
            new_terms.extend(term_rows(&Team::stored(row.get(1)?), &run));
            stand_ins.push(values![run.run_id.as_str(), Vec::new()]);
        }
        if stand_ins.is_empty() {
            return Ok(false);
        }
        let mut session = self.db.begin().await?;
        insert_terms(&mut session, new_terms).await?;
        session
            .execute_rows("DELETE FROM run_terms WHERE (run_id, term) IN (SELECT * FROM ({rows}) AS batch)", stand_ins)
            .await?;
        session.commit().await.map(|()| true)
    }
}

pub fn term_rows(team: &Team, run: &Run) -> Vec<Vec<Value>> {
    let mut terms = terms(&run.graph_name, &run.labels);
    // This is the term of the filter `WORD *`, which finds every name that starts with that word.
    terms.extend(run.graph_name.split_once(' ').map(|(word, _)| format!("={word} *").into_bytes()));
    terms.dedup();
    terms.into_iter().map(|term| values![run.run_id.as_str(), term, team]).collect()
}

pub async fn insert_terms(session: &mut Session, rows: Vec<Vec<Value>>) -> Result<(), SqlError> {
    session.execute_rows("INSERT INTO run_terms {rows} ON CONFLICT DO NOTHING", rows).await.map(drop)
}

/// A label's name is never empty, so no label has a graph's term.
fn terms(graph_name: &str, labels: &Labels) -> Vec<Vec<u8>> {
    let of_graph = (!graph_name.is_empty()).then(|| format!("={graph_name}"));
    labels::pairs(labels).chain(of_graph).map(String::into_bytes).collect()
}
