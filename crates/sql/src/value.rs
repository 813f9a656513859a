//! What goes into a statement, and what comes out.

use reach_proto::names::{Name, Team};
use sqlx::{Row as _, postgres::PgRow, sqlite::SqliteRow};

use crate::SqlError;

/// A bound value. A null has a type too, because PostgreSQL needs one.
#[derive(Clone, Debug)]
pub enum Value {
    /// `BIGINT`.
    Int(Option<i64>),
    /// `TEXT`, with no NUL in it.
    Text(Option<String>),
    /// `BYTEA`.
    Bytes(Option<Vec<u8>>),
}

/// A list of [`Value`]s.
#[macro_export]
macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::Value::from($value)),*] };
}

macro_rules! convert {
    ($($type:ty => $variant:ident($convert:expr),)*) => {$(
        impl From<Option<$type>> for Value {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }

        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }
    )*};
}

convert! {
    i64 => Int(i64::from),
    i32 => Int(i64::from),
    bool => Int(i64::from),
    &str => Text(str::to_owned),
    &Team => Text(Team::to_string),
    &Name => Text(Name::to_string),
    &[u8] => Bytes(<[u8]>::to_vec),
    Vec<u8> => Bytes(Vec::from),
}

/// One row of an answer.
pub enum Row {
    /// From SQLite.
    Sqlite(SqliteRow),
    /// From PostgreSQL.
    Postgres(PgRow),
}

impl Row {
    /// A column, as `i64`, `&str`, `String`, `&[u8]`, or an `Option` of one.
    pub fn get<'r, T>(&'r self, column: usize) -> Result<T, SqlError>
    where
        T: sqlx::Decode<'r, sqlx::Sqlite> + sqlx::Decode<'r, sqlx::Postgres> + sqlx::Type<sqlx::Postgres>,
    {
        Ok(match self {
            Self::Sqlite(row) => row.try_get_unchecked(column)?,
            Self::Postgres(row) => row.try_get(column)?,
        })
    }

    /// A `BYTEA` column that holds a protobuf message.
    pub fn message<M: prost::Message + Default>(&self, column: usize) -> Result<M, SqlError> {
        Ok(M::decode(self.get::<&[u8]>(column)?)?)
    }

    /// A `BYTEA` column that holds a user's text.
    pub fn text(&self, column: usize) -> Result<String, SqlError> {
        Ok(String::from_utf8_lossy(self.get(column)?).into_owned())
    }
}
