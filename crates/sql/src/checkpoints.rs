//! Copies SQLite's log into its database on another thread, while commits go on.
//!
//! SQLite's own checkpoint runs within the commit that fills the log, and every other commit waits for it. That one is still
//! needed, because the log can start again only once it has all been copied. But after an early one, it has little to do.

use std::{ops::Range, path::PathBuf, thread};

use rusqlite::{Connection, Result};

use crate::sqlite_file::open;

/// An early checkpoint starts while this many pages are uncopied. SQLite's own starts at 2,000, and a busy hub writes about
/// 300 pages while a checkpoint runs.
const DUE_PAGES: Range<i64> = 1700..2000;

pub(crate) struct EarlyCheckpoints {
    file: PathBuf,
    latest: Option<thread::JoinHandle<Result<()>>>,
}

impl EarlyCheckpoints {
    pub fn new(file: PathBuf) -> Self {
        Self { file, latest: None }
    }

    /// If this fails, SQLite's own checkpoint does the work.
    pub fn start_if_due(&mut self, writer: &Connection) {
        let is_running = self.latest.as_ref().is_some_and(|thread| !thread.is_finished());
        if !is_running && uncopied_pages(writer).is_ok_and(|pages| DUE_PAGES.contains(&pages)) {
            let file = self.file.clone();
            let checkpoint = move || open(&file)?.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
            self.latest = thread::Builder::new().name("checkpoint".into()).spawn(checkpoint).ok();
        }
    }
}

fn uncopied_pages(connection: &Connection) -> Result<i64> {
    let uncopied = |row: &rusqlite::Row| Ok(row.get::<_, i64>("log")? - row.get::<_, i64>("checkpointed")?);
    connection.prepare_cached("PRAGMA wal_checkpoint(NOOP)")?.query_row([], uncopied)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_copied_once_it_is_nearly_full_and_then_starts_again() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("test.db");
        let writer = open(&file).unwrap();
        writer.execute_batch("CREATE TABLE blobs (data BLOB)").unwrap();
        let write_pages =
            |count: i64| writer.execute("INSERT INTO blobs VALUES (zeroblob(?))", [count * 4096]).unwrap();
        let mut checkpoints = EarlyCheckpoints::new(file);

        write_pages(DUE_PAGES.start - 100);
        checkpoints.start_if_due(&writer);
        assert!(checkpoints.latest.is_none());

        write_pages(100);
        assert!(uncopied_pages(&writer).unwrap() >= DUE_PAGES.start);
        checkpoints.start_if_due(&writer);
        checkpoints.latest.take().unwrap().join().unwrap().unwrap();
        assert_eq!(uncopied_pages(&writer).unwrap(), 0);

        write_pages(1);
        let log_pages: i64 = writer.query_row("PRAGMA wal_checkpoint(NOOP)", [], |row| row.get("log")).unwrap();
        assert!(log_pages < 10, "{log_pages}");
    }
}
