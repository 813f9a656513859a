//! One connection to PostgreSQL, which may stall, and may be a pooler's.

use std::{io::ErrorKind, sync::LazyLock, time::Duration};

use futures::TryStreamExt;
use sqlx::{Either, Executor, PgConnection, Postgres, pool::PoolConnection, postgres::PgArguments};

use crate::Row;

pub(crate) type Query<'a> = sqlx::query::Query<'a, Postgres, PgArguments>;

/// A server that says nothing for this long has gone, as in a failover that closes no connections.
const SILENCE: Duration = Duration::from_secs(30);
/// The SQLSTATE with which a standby refuses a write.
const READ_ONLY_TRANSACTION: &str = "25006";
/// The timeout frees the locks of a replica that froze halfway.
///
/// Our transactions find their rows by key. PostgreSQL would rather scan a table that is still small, and it keeps that
/// plan while the table grows. So it is told to use indexes, to plan each statement only once, and to compile none.
const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL enable_seqscan = off; \
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL jit = off; \
    SET LOCAL plan_cache_mode = force_generic_plan";

/// What a query adds to [`BEGIN`], so that it reads an index in order and stops at its limit.
const IN_INDEX_ORDER: &str = "SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off";

pub(crate) struct PostgresConnection {
    connection: PoolConnection<Postgres>,
    /// A pooler may give the two round trips of a statement to different servers, unless they are in a transaction.
    pooled: bool,
    in_transaction: bool,
}

impl PostgresConnection {
    pub fn new(connection: PoolConnection<Postgres>, pooled: bool) -> Self {
        Self { connection, pooled, in_transaction: false }
    }

    pub async fn begin(&mut self) -> sqlx::Result<()> {
        self.in_transaction = true;
        self.command(BEGIN).await
    }

    pub async fn begin_by_index(&mut self) -> sqlx::Result<()> {
        static COMMAND: LazyLock<String> = LazyLock::new(|| format!("{BEGIN}; {IN_INDEX_ORDER}"));
        self.in_transaction = true;
        self.command(&COMMAND).await
    }

    pub async fn commit(&mut self) -> sqlx::Result<()> {
        if self.in_transaction {
            self.command("COMMIT").await?;
            self.in_transaction = false;
        }
        Ok(())
    }

    /// Gives how many rows a statement changed, and those that it returned.
    pub async fn run(&mut self, query: Query<'_>) -> sqlx::Result<(u64, Vec<Row>)> {
        let wrapped = self.pooled && !self.in_transaction;
        if wrapped {
            self.begin().await?;
        }
        let mut changed = 0;
        let mut rows = Vec::new();
        let mut answers = self.connection.fetch_many(query);
        loop {
            match tokio::time::timeout(SILENCE, answers.try_next()).await.unwrap_or_else(|_| Err(silent())) {
                Ok(Some(Either::Left(done))) => changed += done.rows_affected(),
                Ok(Some(Either::Right(row))) => rows.push(Row::Postgres(row)),
                Ok(None) => break,
                Err(error) => {
                    drop(answers);
                    if is_of_former_writer(&error) {
                        self.connection.close_on_drop();
                    }
                    return Err(error);
                }
            }
        }
        drop(answers);
        if wrapped {
            self.commit().await?;
        }
        Ok((changed, rows))
    }

    /// The connection without a limit on the server's silence, for a statement that may take any time.
    pub fn without_timeout(&mut self) -> &mut PgConnection {
        &mut self.connection
    }

    async fn command(&mut self, sql: &'static str) -> sqlx::Result<()> {
        tokio::time::timeout(SILENCE, self.connection.execute(sql)).await.map_err(|_| silent())?.map(drop)
    }
}

impl Drop for PostgresConnection {
    fn drop(&mut self) {
        // Closing rolls back, whatever state the connection is in.
        if self.in_transaction {
            self.connection.close_on_drop();
        }
    }
}

/// Whether the server has gone, or has been demoted in a failover. Only a new connection finds its successor.
fn is_of_former_writer(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Io(_) => true,
        sqlx::Error::Database(error) => error.code().is_some_and(|code| code == READ_ONLY_TRANSACTION),
        _ => false,
    }
}

fn silent() -> sqlx::Error {
    std::io::Error::new(ErrorKind::TimedOut, format!("no answer for {} s", SILENCE.as_secs())).into()
}
