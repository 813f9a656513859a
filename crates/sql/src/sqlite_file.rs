//! Opens a SQLite file with the settings that make its commits durable.

use std::path::Path;

use rusqlite::{Connection, Result};

/// In WAL mode, anything less than FULL acknowledges a commit before it is on disk. On macOS, so does FULL without
/// `fullfsync`. Without `temp_store`, the journal of one large statement would go to a file.
const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA checkpoint_fullfsync = ON; PRAGMA wal_autocheckpoint = 2000; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = memory";
const CACHED_STATEMENTS: usize = 128;

pub(crate) fn open(file: &Path) -> Result<Connection> {
    // A relative path that starts with `file:` would be read as a URI.
    let connection = Connection::open(Path::new(".").join(file))?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.execute_batch(SETTINGS).map(|()| connection)
}
