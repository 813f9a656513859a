//! Database errors, and which of them are worth another try.

use std::sync::Arc;

use reach_proto::{Code, Error};

/// Why a statement failed. It is cheap to clone, so every member of a batch can be told.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SqlError {
    /// The database refused, or could not be reached.
    #[error(transparent)]
    Database(Arc<sqlx::Error>),
    /// A stored value cannot be read.
    #[error("a stored record is damaged: {0}")]
    Damaged(#[from] prost::DecodeError),
}

impl SqlError {
    /// Whether the cause is the database's state and not the statement, so that the same statement may work later.
    /// The statement may also have been committed: only the answer may be lost.
    pub fn is_transient(&self) -> bool {
        let Self::Database(error) = self else { return false };
        let Some(error) = error.as_database_error() else {
            use sqlx::Error::{Io, PoolClosed, PoolTimedOut, Protocol};
            return matches!(**error, Io(_) | PoolTimedOut | PoolClosed | Protocol(_));
        };
        let code = error.code().unwrap_or_default();
        match error.try_downcast_ref::<sqlx::sqlite::SqliteError>() {
            // Busy, locked, an I/O error, a full disk.
            Some(_) => code.parse::<i32>().is_ok_and(|code| matches!(code & 0xff, 5 | 6 | 10 | 13)),
            // A lost connection, a standby, a deadlock, no room, a restart.
            None => ["08", "25", "40", "53", "57"].iter().any(|class| code.starts_with(class)),
        }
    }
}

impl From<sqlx::Error> for SqlError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(Arc::new(error))
    }
}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Self {
        Code::Unavailable.error(format!("the hub cannot use its database: {error}"))
    }
}
