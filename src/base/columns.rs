//! The model's types in SQL.

use rusqlite::types::{FromSql, FromSqlResult, ToSql, ToSqlOutput, ValueRef};

use crate::model::{AgentId, CauseWord, SessionId, SessionKey, Timestamp};

/// Stores a model type as the plain value that it wraps.
macro_rules! as_column {
    ($name:ty, $plain:ty, $wrap:expr, $unwrap:expr) => {
        impl ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                Ok($unwrap(self).into())
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                <$plain>::column_result(value).map($wrap)
            }
        }
    };
}

as_column!(AgentId, String, AgentId::new, AgentId::as_str);
as_column!(CauseWord, String, CauseWord::stored, CauseWord::as_str);
as_column!(SessionKey, String, SessionKey::new, SessionKey::as_str);
as_column!(SessionId, String, SessionId::new, SessionId::as_str);
as_column!(Timestamp, i64, Timestamp::from_millis, |at: &Timestamp| at.millis());
