//! A transaction on one store. Dropping it rolls back, so no connection returns to its pool inside one.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use r2d2::PooledConnection;
use r2d2_sqlite::SqliteConnectionManager;

use super::{Schema, schema};
use crate::base::sqlite::Sql;
use crate::base::{Context, Result};
use crate::config::StorePaths;

/// A snapshot. Keep it briefly: while it lives, the gateway cannot truncate its WAL.
pub struct Reader {
    pub(super) db: PooledConnection<SqliteConnectionManager>,
    pub paths: Arc<StorePaths>,
    pub schema: Schema,
}

/// Holds the write lock.
pub struct Writer(Reader);

impl Reader {
    pub(super) fn begin(
        db: PooledConnection<SqliteConnectionManager>,
        paths: Arc<StorePaths>,
        statement: &str,
    ) -> Result<Self> {
        db.run(statement, [])?;
        let mut reader = Self { db, paths, schema: Schema::Bare };
        reader.schema = Schema::of(&reader.db)?;
        if reader.schema != Schema::Bare {
            schema::check_identity(&reader.db, &reader.paths.database_owner)?;
        }
        Ok(reader)
    }

    pub fn is_starter(&self) -> bool {
        self.schema == Schema::Starter
    }

    /// For the tables that not every schema has.
    pub(super) fn has_table(&self, name: &str) -> Result<bool> {
        Ok(self.db.table_exists(None, name)?)
    }

    /// Whether the gateway may have stored an event compressed.
    pub(super) fn compresses_events(&self) -> bool {
        matches!(self.schema, Schema::V23 | Schema::Unknown(23..))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if !self.db.is_autocommit() {
            // If even this fails, the next BEGIN on the connection reports it.
            let _ = self.db.run("ROLLBACK", []);
        }
    }
}

impl Writer {
    pub(super) fn new(transaction: Reader) -> Self {
        Self(transaction)
    }

    pub fn commit(self) -> Result<()> {
        self.db.run("COMMIT", []).map(drop).at(&self.paths.database)
    }

    /// Commits, leaves the write lock to others for `pause`, and takes it again.
    pub fn commit_and_go_on(&self, pause: Duration) -> Result<()> {
        self.db.run("COMMIT", [])?;
        std::thread::sleep(pause);
        self.db.run("BEGIN IMMEDIATE", []).map(drop)
    }
}

impl Deref for Writer {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.0
    }
}
