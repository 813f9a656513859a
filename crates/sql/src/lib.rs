//! One way to use PostgreSQL and SQLite, so that each store is written once.
//!
//! Statements use `$1`, `$2` and three types: `BIGINT`, `TEXT` and `BYTEA`. Users' text goes in `BYTEA`, because
//! PostgreSQL's `TEXT` refuses NUL. A statement about many rows names them as `{rows}`: see [`Session::execute_rows`].

mod alarm;
mod batcher;
mod checkpoints;
mod db;
mod disk_space;
mod error;
mod migrate;
mod postgres;
mod session;
mod sqlite;
mod sqlite_file;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
mod value;

pub use alarm::Alarm;
pub use batcher::{Batch, Batcher};
pub use db::{Database, Db};
pub use error::SqlError;
pub use migrate::Schema;
pub use session::Session;
pub use value::{Column, Row, Value};

#[cfg(test)]
mod tests;
