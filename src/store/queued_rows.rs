//! Rows that wait to be inserted many to a statement.
//!
//! SQLite keeps its place in each index for the length of a statement. An import adds to the end of most of them, so
//! all rows but a statement's first need no search.

use rusqlite::types::{ToSqlOutput, Value};
use rusqlite::{Connection, ToSql, params_from_iter};

use crate::base::sqlite::Sql;
use crate::base::{Error, Result};

const ROWS_IN_A_STATEMENT: usize = 64;

/// Nothing may read the table between [`Self::push`] and [`Self::flush`].
pub(super) struct QueuedRows<const WIDTH: usize> {
    insert_one: &'static str,
    insert_many: String,
    rows: Vec<[Value; WIDTH]>,
}

impl<const WIDTH: usize> QueuedRows<WIDTH> {
    /// `insert_one` ends with the list of one row's values.
    pub fn new(insert_one: &'static str) -> Self {
        let another_row = format!(", ({})", ["?"; WIDTH].join(", "));
        let insert_many = insert_one.to_owned() + &another_row.repeat(ROWS_IN_A_STATEMENT - 1);
        Self { insert_one, insert_many, rows: Vec::new() }
    }

    pub fn push(&mut self, db: &Connection, values: [&dyn ToSql; WIDTH]) -> Result<()> {
        let mut row = [const { Value::Null }; WIDTH];
        for (kept, value) in row.iter_mut().zip(values) {
            *kept = match value.to_sql()? {
                ToSqlOutput::Owned(value) => value,
                ToSqlOutput::Borrowed(value) => value.try_into().map_err(Error::failed)?,
                _ => return Err(Error::failed("a value cannot be queued")),
            };
        }
        self.rows.push(row);
        if self.rows.len() == ROWS_IN_A_STATEMENT {
            db.run(&self.insert_many, params_from_iter(self.rows.drain(..).flatten()))?;
        }
        Ok(())
    }

    pub fn flush(&mut self, db: &Connection) -> Result<()> {
        self.rows.drain(..).try_for_each(|row| db.run(self.insert_one, params_from_iter(row)).map(drop))
    }
}
