//! Writing a store anew, so that no text of a removed row is left in it.
//!
//! Zeroing what we remove would not do: whenever the gateway splits a page, it leaves copies of rows behind.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rusqlite::Connection;

use crate::base::sqlite::{self, READ_WRITE, Sql};
use crate::base::{Context, Result};
use crate::store::Store;

const GUARD_INTERVAL: Duration = Duration::from_millis(50);

impl Store {
    /// This holds the write lock for as long as it takes. So `guard` is asked all the while, and its error calls
    /// the rewrite off, which leaves the store as it was.
    pub fn rewrite(&self, guard: &(dyn Fn() -> Result<()> + Sync)) -> Result<()> {
        guard()?;
        let path = &self.paths.database;
        // A pooled connection would keep the copy in memory.
        let db = Connection::open_with_flags(path, READ_WRITE).at(path)?;
        // Waiting for a reader to end holds the write lock, for which a gateway waits only 5 s.
        db.busy_timeout(Duration::from_secs(1)).at(path)?;
        let (interrupt, (finished, running)) = (db.get_interrupt_handle(), mpsc::channel::<()>());
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while running.recv_timeout(GUARD_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    if guard().is_err() {
                        interrupt.interrupt();
                    }
                }
            });
            let rewritten = merge_search_index(&db).and_then(|()| sqlite::rewrite(&db, path));
            drop(finished);
            rewritten.or_else(|error| guard().and(Err(error))).at(path)
        })
    }
}

/// The index keeps the words of a removed row until its parts are merged.
fn merge_search_index(db: &Connection) -> Result<()> {
    if db.any("SELECT 1 FROM sqlite_schema WHERE name = 'session_transcript_fts'", [])? {
        db.execute_batch("INSERT INTO session_transcript_fts (session_transcript_fts) VALUES ('optimize')")?;
    }
    Ok(())
}
