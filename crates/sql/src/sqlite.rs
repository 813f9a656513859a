//! Connections to one SQLite file. A statement runs on its caller's thread: `sqlx` would hand each one, and each row, to
//! another thread and back, which costs more than most statements do.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rusqlite::{CachedStatement, Connection, Result, types::ToSqlOutput, types::ValueRef};
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    sync::{OwnedSemaphorePermit, Semaphore},
};

use crate::{Row, Value, checkpoints::EarlyCheckpoints, sqlite_file::open};

/// The 2,000 pages at which the log starts again, with their headers and the commit that passes them.
const LOG_BYTES: u64 = 9 << 20;
const READERS: usize = 3;

pub(crate) struct Pool {
    file: PathBuf,
    idle: Mutex<Vec<Connection>>,
    permits: Arc<Semaphore>,
    /// Only the writer has them.
    checkpoints: Option<Mutex<EarlyCheckpoints>>,
}

/// One connection, until it is dropped.
pub(crate) struct SqliteConnection {
    connection: Option<Connection>,
    pool: Arc<Pool>,
    _turn: OwnedSemaphorePermit,
}

impl Pool {
    pub fn of_writer(file: &Path) -> Arc<Self> {
        Self::new(file, 1, Some(EarlyCheckpoints::new(file.into())))
    }

    pub fn of_readers(file: &Path) -> Arc<Self> {
        Self::new(file, READERS, None)
    }

    fn new(file: &Path, size: usize, checkpoints: Option<EarlyCheckpoints>) -> Arc<Self> {
        let permits = Arc::new(Semaphore::new(size));
        Arc::new(Self { file: file.into(), idle: Mutex::default(), permits, checkpoints: checkpoints.map(Mutex::new) })
    }

    pub async fn acquire(self: &Arc<Self>) -> Result<SqliteConnection> {
        let turn = self.permits.clone().acquire_owned().await.expect("it is never closed");
        let idle = self.idle.lock().pop();
        let connection = idle.map_or_else(|| blocking(|| open(&self.file)), Ok)?;
        Ok(SqliteConnection { connection: Some(connection), pool: self.clone(), _turn: turn })
    }

    /// How many bytes the file's disk has left, if the system says.
    pub fn free_bytes(&self) -> Option<u64> {
        let disk = rustix::fs::statvfs(&self.file).ok().filter(|disk| disk.f_blocks > 0)?;
        Some(disk.f_bavail.saturating_mul(disk.f_frsize))
    }
}

impl SqliteConnection {
    /// Gives how many rows a statement changed, and those that it returned.
    pub fn run(&mut self, sql: &str, values: &[Value]) -> Result<(u64, Vec<Row>)> {
        blocking(|| {
            let mut statement = self.bound(sql, values)?;
            let width = statement.column_count();
            let row = |row: &rusqlite::Row| (0..width).map(|at| row.get(at)).collect::<Result<_>>().map(Row::Sqlite);
            let rows = statement.raw_query().mapped(row).collect::<Result<_>>()?;
            Ok((self.connection().changes(), rows))
        })
    }

    pub fn script(&mut self, sql: &str) -> Result<()> {
        blocking(|| self.connection().execute_batch(sql))
    }

    /// Fills the log with zeros, which SQLite takes for no commits, to the size at which it starts again. A commit that
    /// makes the file longer takes twice the time. This must be the file's one writer.
    pub fn grow_log(&mut self) -> io::Result<()> {
        blocking(|| {
            let mut log = File::options().append(true).open(self.pool.file.with_extension("db-wal"))?;
            let length = log.metadata()?.len();
            // Larger writes would get larger pages of the system's cache, and each commit would write a whole one.
            let grown = (length..LOG_BYTES).step_by(4096).try_for_each(|_| log.write_all(&[0; 4096]));
            grown.and_then(|()| log.sync_data()).or_else(|_disk_is_full| log.set_len(length))
        })
    }

    pub fn commit(&mut self) -> Result<()> {
        if self.connection().is_autocommit() { Ok(()) } else { self.run("COMMIT", &[]).map(drop) }
    }

    fn bound(&self, sql: &str, values: &[Value]) -> Result<CachedStatement<'_>> {
        // SQLite would number `$2` and `$1` in the order in which they appear.
        let mut statement = self.connection().prepare_cached(&sql.replace('$', "?"))?;
        for (number, value) in (1_usize..).zip(values) {
            let value = match value {
                Value::Int(value) => value.map(ValueRef::Integer),
                Value::Text(value) => value.as_deref().map(ValueRef::from),
                Value::Bytes(value) => value.as_deref().map(ValueRef::Blob),
            };
            statement.raw_bind_parameter(number, ToSqlOutput::Borrowed(value.unwrap_or(ValueRef::Null)))?;
        }
        Ok(statement)
    }

    fn connection(&self) -> &Connection {
        self.connection.as_ref().expect("only a drop takes it")
    }
}

impl Drop for SqliteConnection {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        let is_reusable = connection.is_autocommit() || connection.execute("ROLLBACK", []).is_ok();
        if is_reusable {
            if let Some(checkpoints) = &self.pool.checkpoints {
                checkpoints.lock().start_if_due(&connection);
            }
            self.pool.idle.lock().push(connection);
        }
    }
}

/// Runs `work`, and lets another thread have this one's other tasks meanwhile.
fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        _ => work(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_commit_is_flushed_to_the_disk_itself() {
        let folder = tempfile::tempdir().unwrap();
        let mut connection = Pool::of_writer(&folder.path().join("test.db")).acquire().await.unwrap();
        for (pragma, expected) in [("synchronous", 2), ("fullfsync", 1), ("checkpoint_fullfsync", 1)] {
            let (_, rows) = connection.run(&format!("PRAGMA {pragma}"), &[]).unwrap();
            assert_eq!(rows[0].get::<i64>(0).unwrap(), expected, "{pragma}");
        }
    }
}
