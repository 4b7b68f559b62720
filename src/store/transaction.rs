//! A transaction on one store. Dropping it rolls back, so no connection returns to its pool inside one.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use r2d2::PooledConnection;
use r2d2_sqlite::SqliteConnectionManager;

use super::{Format, Shape, schema};
use crate::base::sqlite::Sql;
use crate::base::{Context, Error, Result};
use crate::config::StorePaths;

/// A snapshot. Keep it briefly: while it lives, the gateway cannot truncate its WAL.
pub struct Reader {
    pub(super) db: PooledConnection<SqliteConnectionManager>,
    pub paths: Arc<StorePaths>,
    pub shape: Arc<Shape>,
}

/// Holds the write lock.
pub struct Writer(Reader);

impl Reader {
    /// `last_shape` is what the last transaction on this file found.
    pub(super) fn begin(
        db: PooledConnection<SqliteConnectionManager>,
        paths: Arc<StorePaths>,
        statement: &str,
        last_shape: &Mutex<Option<Arc<Shape>>>,
    ) -> Result<Self> {
        db.run(statement, [])?;
        let known = last_shape.lock().clone();
        let mut reader = Self { db, paths, shape: known.clone().unwrap_or_default() };
        if known.is_none() || !reader.shape.is_current(&reader.db)? {
            reader.shape = Arc::new(Shape::of(&reader.db)?);
            *last_shape.lock() = Some(Arc::clone(&reader.shape));
        }
        if reader.shape.has_sessions() {
            schema::check_identity(&reader.db, &reader.paths.database_owner, reader.shape.version())?;
        }
        Ok(reader)
    }

    pub fn is_starter(&self) -> bool {
        self.shape.format == Format::Starter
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
        self.db.run("BEGIN IMMEDIATE", [])?;
        if !self.shape.is_current(&self.db)? {
            return Err(Error::try_later("its structure changed while it was being written; run this again"));
        }
        Ok(())
    }
}

impl Deref for Writer {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.0
    }
}
