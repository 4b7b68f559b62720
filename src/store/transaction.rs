//! A transaction on one store. Dropping it rolls back, so no connection returns to its pool inside one.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use r2d2::PooledConnection;
use r2d2_sqlite::SqliteConnectionManager;

use super::indexes::Comparisons;
use super::shape::Revision;
use super::{Format, Shape, schema};
use crate::base::sqlite::Sql;
use crate::base::{Context, Error, Result};
use crate::config::StorePaths;

/// A snapshot. Keep it briefly: while it lives, the gateway cannot truncate its WAL.
pub struct Reader {
    pub(super) db: PooledConnection<SqliteConnectionManager>,
    pub paths: Arc<StorePaths>,
    pub shape: Arc<Shape>,
    revision: Revision,
    pub(super) comparisons: Arc<Comparisons>,
}

/// What the last transaction on a file found.
pub(super) type LastShape = Mutex<Option<(Revision, Arc<Shape>)>>;

/// Holds the write lock.
pub struct Writer(Reader);

impl Reader {
    pub(super) fn begin(
        db: PooledConnection<SqliteConnectionManager>,
        paths: Arc<StorePaths>,
        statement: &str,
        last_shape: &LastShape,
        comparisons: &Arc<Comparisons>,
    ) -> Result<Self> {
        db.run(statement, [])?;
        // From here on an error rolls the transaction back.
        let mut reader = Self {
            db,
            paths,
            shape: Arc::default(),
            revision: Revision::default(),
            comparisons: Arc::clone(comparisons),
        };
        reader.revision = Revision::of(&reader.db)?;
        let known = last_shape.lock().clone().filter(|(revision, _)| *revision == reader.revision);
        reader.shape = known.map_or_else(|| Shape::of(&reader.db), |(_, shape)| Ok(shape))?;
        *last_shape.lock() = Some((reader.revision, Arc::clone(&reader.shape)));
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
        if Revision::of(&self.db)? != self.revision {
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
