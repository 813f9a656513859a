//! A connection or a transaction, on either database.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use sqlx::{Arguments, AssertSqlSafe, postgres::PgArguments};

use crate::{
    Row, SqlError, Value,
    postgres::{PostgresConnection, Query},
    sqlite::SqliteConnection,
};

/// Runs statements. A transaction that is dropped before [`commit`](Self::commit) is rolled back.
pub struct Session {
    connection: Connection,
    disk_full: DiskFull,
}

/// Whether a write has failed for lack of room, with no successful probe since.
#[derive(Clone, Default)]
pub(crate) struct DiskFull(Arc<AtomicBool>);

impl DiskFull {
    pub fn get(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn clear(&self) {
        self.0.store(false, Ordering::Relaxed);
    }

    fn note_failure(&self, error: &SqlError) {
        if error.is_disk_full() {
            self.0.store(true, Ordering::Relaxed);
        }
    }
}

pub(crate) enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PostgresConnection),
}

/// The most rows in one SQLite statement. Smaller chunks are powers of two, so few statements need preparing.
const CHUNK_ROWS: usize = 64;

impl Session {
    pub(crate) fn new(connection: Connection, disk_full: DiskFull) -> Self {
        Self { connection, disk_full }
    }

    /// Whether it is PostgreSQL's, as [`Db::is_shared`](crate::Db::is_shared) says.
    pub fn is_shared(&self) -> bool {
        matches!(self.connection, Connection::Postgres(_))
    }

    /// Runs a statement, and gives the number of rows that it changed.
    pub async fn execute(&mut self, sql: &str, values: Vec<Value>) -> Result<u64, SqlError> {
        Ok(self.run(sql, values).await.inspect_err(|error| self.disk_full.note_failure(error))?.0)
    }

    /// Runs a statement, and gives its rows.
    pub async fn fetch(&mut self, sql: &str, values: Vec<Value>) -> Result<Vec<Row>, SqlError> {
        Ok(self.run(sql, values).await.inspect_err(|error| self.disk_full.note_failure(error))?.1)
    }

    /// Runs a statement in which `{rows}` stands for a query that gives `rows`, as in `INSERT INTO t (a, b) {rows}` or
    /// `WITH batch (a, b) AS ({rows}) ...`. It takes no other values. On SQLite it may run as several statements.
    pub async fn execute_rows(&mut self, sql: &str, rows: Vec<Vec<Value>>) -> Result<u64, SqlError> {
        Ok(self.run_rows(sql, rows).await.inspect_err(|error| self.disk_full.note_failure(error))?.0)
    }

    /// Like [`execute_rows`](Self::execute_rows), for a statement that gives rows.
    pub async fn fetch_rows(&mut self, sql: &str, rows: Vec<Vec<Value>>) -> Result<Vec<Row>, SqlError> {
        Ok(self.run_rows(sql, rows).await.inspect_err(|error| self.disk_full.note_failure(error))?.1)
    }

    /// Makes the session's writes durable. Outside a transaction, each statement has already done so.
    pub async fn commit(self) -> Result<(), SqlError> {
        let committed = match self.connection {
            Connection::Sqlite(mut connection) => connection.commit().map_err(SqlError::from),
            Connection::Postgres(mut connection) => connection.commit().await.map_err(SqlError::from),
        };
        committed.inspect_err(|error| self.disk_full.note_failure(error))
    }

    /// Runs several statements that take no values.
    pub(crate) async fn script(&mut self, sql: &str) -> Result<(), SqlError> {
        match &mut self.connection {
            Connection::Sqlite(connection) => connection.script(sql)?,
            Connection::Postgres(connection) => {
                _ = sqlx::raw_sql(AssertSqlSafe(sql)).execute(connection.without_timeout()).await?
            }
        }
        Ok(())
    }

    async fn run(&mut self, sql: &str, values: Vec<Value>) -> Result<(u64, Vec<Row>), SqlError> {
        let bind = |query: Query<'static>, value| match value {
            Value::Int(value) => query.bind(value),
            Value::Text(value) => query.bind(value),
            Value::Bytes(value) => query.bind(value),
        };
        Ok(match &mut self.connection {
            Connection::Sqlite(connection) => connection.run(sql, &values)?,
            Connection::Postgres(connection) => {
                connection.run(values.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), bind)).await?
            }
        })
    }

    async fn run_rows(&mut self, sql: &str, rows: Vec<Vec<Value>>) -> Result<(u64, Vec<Row>), SqlError> {
        if rows.is_empty() {
            return Ok((0, Vec::new()));
        }
        match &mut self.connection {
            Connection::Postgres(connection) => Ok(connection.run(unnested(sql, rows)?).await?),
            Connection::Sqlite(connection) => {
                let mut changed = 0;
                let mut found = Vec::new();
                for (sql, values) in chunks(sql, rows) {
                    let (count, rows) = connection.run(&sql, &values)?;
                    changed += count;
                    found.extend(rows);
                }
                Ok((changed, found))
            }
        }
    }
}

/// Whether SQLite takes this many rows in one statement.
pub(crate) fn is_one_chunk(rows: usize) -> bool {
    rows <= CHUNK_ROWS && rows.is_power_of_two()
}

fn chunks(sql: &str, rows: Vec<Vec<Value>>) -> Vec<(String, Vec<Value>)> {
    let row = format!("({})", vec!["?"; rows.first().map_or(0, Vec::len)].join(","));
    let mut rows = rows.into_iter();
    let mut chunks = Vec::new();
    while let Some(power) = rows.len().min(CHUNK_ROWS).checked_ilog2() {
        let list = format!("VALUES {}", vec![row.as_str(); 1 << power].join(","));
        chunks.push((sql.replace("{rows}", &list), rows.by_ref().take(1 << power).flatten().collect()));
    }
    chunks
}

/// On PostgreSQL each column is one array, so a statement is prepared once for any number of rows.
fn unnested(sql: &str, rows: Vec<Vec<Value>>) -> Result<Query<'static>, SqlError> {
    let width = rows.first().map_or(0, Vec::len);
    let mut columns = vec![(Vec::new(), Vec::new(), Vec::new()); width];
    for row in rows {
        for (value, (ints, texts, bytes)) in row.into_iter().zip(&mut columns) {
            match value {
                Value::Int(value) => ints.push(value),
                Value::Text(value) => texts.push(value),
                Value::Bytes(value) => bytes.push(value),
            }
        }
    }
    let mut arguments = PgArguments::default();
    for (ints, texts, bytes) in columns {
        let added = match (ints.is_empty(), texts.is_empty()) {
            (false, _) => arguments.add(ints),
            (_, false) => arguments.add(texts),
            _ => arguments.add(bytes),
        };
        added.map_err(sqlx::Error::Encode)?;
    }
    // In a `FROM`, each `unnest` would first copy its array into a table of its own.
    let list: Vec<_> = (1..=width).map(|column| format!("unnest(${column})")).collect();
    let sql = sql.replace("{rows}", &format!("SELECT {}", list.join(",")));
    Ok(sqlx::query_with(AssertSqlSafe(sql), arguments))
}
