//! A service's database, and the clock that its replicas share.

use std::{
    path::PathBuf,
    str::FromStr,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use reach_proto::time::Micros;
use sqlx::{
    ConnectOptions, Executor, PgPool, Row as _,
    postgres::{PgConnectOptions, PgPoolOptions, PgSslMode},
};

use crate::{
    Row, Session, SqlError, Value,
    postgres::PostgresConnection,
    session::{Connection, DiskFull, is_one_chunk},
    sqlite,
};

/// Where services keep their tables.
#[derive(Clone)]
pub enum Database {
    /// A folder that this process has to itself. Each service has a file in it, so their commits do not queue.
    Sqlite(PathBuf),
    /// A server that replicas share.
    Postgres(Box<PgConnectOptions>),
}

impl FromStr for Database {
    type Err = anyhow::Error;

    /// Reads `DATABASE_URL`. The error never repeats the URL, which may hold a password.
    fn from_str(url: &str) -> anyhow::Result<Self> {
        let options = url.starts_with("postgres").then(|| PgConnectOptions::from_str(url).ok()).flatten();
        let mut options =
            options.ok_or_else(|| anyhow::anyhow!("DATABASE_URL must look like postgres://USER@HOST/NAME"))?;
        // For libpq this means the system's roots and a full check. sqlx always has those roots, and would look for a file.
        if url.split(['?', '&']).any(|parameter| parameter == "sslrootcert=system") {
            options = options.ssl_root_cert_from_pem(Vec::new()).ssl_mode(PgSslMode::VerifyFull);
        }
        Ok(Self::Postgres(Box::new(options)))
    }
}

/// How long a statement waits for a connection before the database counts as down.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
/// How long an idle connection has to show that it still works.
const PING_TIMEOUT: Duration = Duration::from_secs(1);
const IS_STANDBY: &str = "SELECT pg_is_in_recovery()";

impl Database {
    /// The database of one service. Nothing is opened until it is used.
    pub fn open(&self, service: &str) -> Db {
        let pools = match self {
            Self::Sqlite(folder) => {
                let file = folder.join(format!("{service}.db"));
                Pools::Sqlite { writer: sqlite::Pool::of_writer(&file), readers: sqlite::Pool::of_readers(&file) }
            }
            Self::Postgres(options) => {
                let pool =
                    PgPoolOptions::new().max_connections(8).acquire_timeout(ACQUIRE_TIMEOUT).test_before_acquire(false);
                // A busy connection is known to work. One that sat idle may have outlived its server, or lead to
                // one that a failover has made a standby.
                let pool = pool.before_acquire(|connection, state| {
                    Box::pin(async move {
                        if state.idle_for >= Duration::from_millis(200) {
                            let answer = tokio::time::timeout(PING_TIMEOUT, connection.fetch_one(IS_STANDBY)).await;
                            // An error has the connection dropped, where `false` would wait for it to close.
                            let is_standby: bool = answer.map_err(std::io::Error::from)??.try_get(0)?;
                            return Ok(!is_standby);
                        }
                        Ok(true)
                    })
                });
                let pooled = options
                    .to_url_lossy()
                    .query_pairs()
                    .any(|(name, value)| name == "statement-cache-capacity" && value == "0");
                // PgBouncer refuses `extra_float_digits`, and no column is a float.
                let options = (**options).clone().extra_float_digits(None).disable_statement_logging();
                Pools::Postgres { pool: pool.connect_lazy_with(options), pooled }
            }
        };
        let origin = AtomicI64::new(system_time().0);
        Db(Arc::new(Shared { pools, opened: Instant::now(), origin, disk_full: DiskFull::default() }))
    }
}

/// A handle to one service's database.
#[derive(Clone)]
pub struct Db(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub pools: Pools,
    pub disk_full: DiskFull,
    opened: Instant,
    /// The database's time at `opened`.
    origin: AtomicI64,
}

pub(crate) enum Pools {
    Sqlite { writer: Arc<sqlite::Pool>, readers: Arc<sqlite::Pool> },
    Postgres { pool: PgPool, pooled: bool },
}

impl Db {
    /// The time by the database's clock, so that replicas agree whatever their own clocks say. It costs no query.
    pub fn now(&self) -> Micros {
        Micros(self.0.origin.load(Ordering::Relaxed) + self.0.opened.elapsed().as_micros() as i64)
    }

    /// Completes once [`now`](Self::now) has reached `at`; never, if there is none.
    pub async fn sleep_until(&self, at: Option<Micros>) {
        match at {
            Some(at) => tokio::time::sleep((at - self.now()).to_duration()).await,
            None => std::future::pending().await,
        }
    }

    /// Whether other processes may use this database too.
    pub fn is_shared(&self) -> bool {
        matches!(self.0.pools, Pools::Postgres { .. })
    }

    /// Runs one query.
    pub async fn fetch(&self, sql: &str, values: Vec<Value>) -> Result<Vec<Row>, SqlError> {
        self.reader().await?.fetch(sql, values).await
    }

    /// Runs and commits one statement.
    pub async fn execute(&self, sql: &str, values: Vec<Value>) -> Result<u64, SqlError> {
        self.writer().await?.execute(sql, values).await
    }

    /// Runs [`Session::execute_rows`] as one commit, in the fewest round trips.
    pub async fn execute_rows(&self, sql: &str, rows: Vec<Vec<Value>>) -> Result<u64, SqlError> {
        let one_statement = self.is_shared() || is_one_chunk(rows.len());
        let mut session = if one_statement { self.writer().await? } else { self.begin().await? };
        let changed = session.execute_rows(sql, rows).await?;
        session.commit().await.map(|()| changed)
    }

    /// A session for queries. Each sees every commit before it.
    pub async fn reader(&self) -> Result<Session, SqlError> {
        match &self.0.pools {
            Pools::Sqlite { readers, .. } => Ok(self.session(Connection::Sqlite(readers.acquire().await?))),
            Pools::Postgres { .. } => self.writer().await,
        }
    }

    /// Like [`reader`](Self::reader), for queries that must go by an index however outdated PostgreSQL's statistics are.
    /// It has to be [committed](Session::commit).
    pub async fn index_reader(&self) -> Result<Session, SqlError> {
        let Pools::Postgres { pool, pooled } = &self.0.pools else { return self.reader().await };
        let mut connection = PostgresConnection::new(pool.acquire().await?, *pooled);
        connection.begin_by_index().await?;
        Ok(self.session(Connection::Postgres(connection)))
    }

    /// Starts a transaction whose queries read an index in order, as those of an [`index_reader`](Self::index_reader) do.
    pub async fn begin_by_index(&self) -> Result<Session, SqlError> {
        if self.is_shared() { self.index_reader().await } else { self.begin().await }
    }

    /// Runs one query in an [`index_reader`](Self::index_reader). A chore that looks for a few due rows of a large table
    /// needs this. PostgreSQL would hope to find them early in the table, and read all of it each time.
    pub async fn fetch_by_index(&self, sql: &str, values: Vec<Value>) -> Result<Vec<Row>, SqlError> {
        let mut session = self.index_reader().await?;
        let rows = session.fetch(sql, values).await?;
        session.commit().await.map(|()| rows)
    }

    /// Runs [`Session::fetch_rows`] in an [`index_reader`](Self::index_reader).
    pub async fn fetch_rows_by_index(&self, sql: &str, rows: Vec<Vec<Value>>) -> Result<Vec<Row>, SqlError> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let mut session = self.index_reader().await?;
        let rows = session.fetch_rows(sql, rows).await?;
        session.commit().await.map(|()| rows)
    }

    /// Starts a transaction.
    pub async fn begin(&self) -> Result<Session, SqlError> {
        let connection = match &self.0.pools {
            Pools::Sqlite { writer, .. } => {
                let mut connection = writer.acquire().await?;
                connection.run("BEGIN IMMEDIATE", &[])?;
                Connection::Sqlite(connection)
            }
            Pools::Postgres { pool, pooled } => {
                let mut connection = PostgresConnection::new(pool.acquire().await?, *pooled);
                connection.begin().await?;
                Connection::Postgres(connection)
            }
        };
        Ok(self.session(connection))
    }

    /// Readies a prepared database for many small commits. If that fails, they are only slower at first.
    pub async fn warm_up(&self) {
        if let Pools::Sqlite { writer, .. } = &self.0.pools
            && let Ok(mut connection) = writer.acquire().await
        {
            let _ = connection.grow_log();
        }
    }

    /// Keeps [`now`](Self::now) in step with the database, for ever.
    pub async fn keep_time(self) -> anyhow::Result<()> {
        loop {
            tokio::time::sleep(Duration::from_secs(30)).await;
            // While the database is away, the last setting serves.
            let _ = self.set_clock().await;
        }
    }

    pub(crate) async fn set_clock(&self) -> Result<(), SqlError> {
        let mut session = self.reader().await?;
        let before = self.now();
        let read = if self.is_shared() {
            let sql = "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT)";
            session.fetch(sql, vec![]).await?[0].time(0)?
        } else {
            system_time()
        };
        // The reading was taken at some moment of the round trip. Only an error beyond that is worth a step.
        let error = read - read.clamp(before, self.now().max(before));
        self.0.origin.fetch_add(error.0, Ordering::Relaxed);
        Ok(())
    }

    pub(crate) async fn writer(&self) -> Result<Session, SqlError> {
        let connection = match &self.0.pools {
            Pools::Sqlite { writer, .. } => Connection::Sqlite(writer.acquire().await?),
            Pools::Postgres { pool, pooled } => {
                Connection::Postgres(PostgresConnection::new(pool.acquire().await?, *pooled))
            }
        };
        Ok(self.session(connection))
    }

    fn session(&self, connection: Connection) -> Session {
        Session::new(connection, self.0.disk_full.clone())
    }
}

fn system_time() -> Micros {
    Micros(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as i64))
}
