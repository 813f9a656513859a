//! Finds boards by their names.

use reach_proto::{names::Team, v1::Run};
use reach_sql::{SqlError, values};

use super::{Store, runs::summary_in};

/// How many boards of one name are in use at most. Older ones are still found by their runs' ids.
const MAX_BOARDS: i64 = 20;

/// The boards of one name that have not ended.
#[derive(Default)]
pub struct Boards {
    pub open: Option<Run>,
    /// The oldest first.
    pub closed: Vec<Run>,
}

impl Store {
    pub async fn boards(&self, team: &Team, name: &str) -> Result<Boards, SqlError> {
        // The concatenation keeps the planner from choosing the index of teams for the sake of its order.
        let sql =
            "SELECT summary, open_board FROM runs WHERE team = $1 AND board = $2 ORDER BY run_id || '' DESC LIMIT $3";
        let mut boards = Boards::default();
        for row in self.db.fetch_by_index(sql, values![team, name, MAX_BOARDS]).await?.iter().rev() {
            match row.get::<Option<&str>>(1)? {
                Some(_) => boards.open = Some(summary_in(row)?),
                None => boards.closed.push(summary_in(row)?),
            }
        }
        Ok(boards)
    }
}
