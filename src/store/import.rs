//! What only an import asks of a store.

use rusqlite::params;

use super::active_path::PathQueue;
use super::queued_rows::QueuedRows;
use super::shape::SearchIndex;
use super::transcript::{INSERT_IDENTITY, decode};
use super::{Cursor, EventHead, Reader, Writer};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{SessionId, SessionKey, Timestamp};

/// Holds the pages that a batch changes where it fills the search index too, in a store with twice the starter's indexes. Once a page has spilled to
/// the WAL and is changed again, SQLite reads back every later frame to renew its checksum.
const IMPORT_CACHE_KIB: i64 = 20 * 1024;

/// The rows of one transaction that wait for [`Writer::flush_import`].
pub struct ImportQueue {
    identities: QueuedRows<7>,
    pub(super) path: PathQueue,
}

impl Default for ImportQueue {
    fn default() -> Self {
        Self { identities: QueuedRows::new(INSERT_IDENTITY), path: PathQueue::default() }
    }
}

impl Writer {
    /// It lasts as long as the connection, so it is not for the daemon.
    pub fn enlarge_cache_for_import(&self) -> Result<()> {
        if self.shape.search_index() == SearchIndex::Mapped {
            self.db.pragma_update(None, "cache_size", -IMPORT_CACHE_KIB)?;
        }
        Ok(())
    }

    /// As [`Self::append`].
    pub fn import_event(
        &self,
        cursor: &mut Cursor,
        head: &EventHead,
        json: &str,
        queue: &mut ImportQueue,
    ) -> Result<()> {
        self.append_with(cursor, head, json, Timestamp::EPOCH, |identity| queue.identities.push(&self.db, identity))
    }

    /// Call this before the commit.
    pub fn flush_import(&self, queue: &mut ImportQueue) -> Result<()> {
        queue.identities.flush(&self.db)?;
        self.flush_path(&mut queue.path)
    }

    /// Records that no entry tells where this transcript's text came from.
    pub fn mark_origin_unknown(&self, session_id: &SessionId) -> Result<()> {
        self.db
            .run("UPDATE session_windows SET session_entry_provenance = 0 WHERE session_id = ?", [session_id])
            .map(drop)
    }
}

impl Reader {
    /// What `look` makes of an event's JSON; `None` if there is no such event.
    pub fn with_event<T>(
        &self,
        session_id: &SessionId,
        event_id: &str,
        look: impl FnOnce(&str) -> T,
    ) -> Result<Option<T>> {
        let frame = if self.shape.compresses_events() { "event_zstd" } else { "NULL" };
        let mut select = self.db.prepare_cached(&format!(
            "SELECT seq, event_json, {frame} FROM transcript_event_identities JOIN transcript_events USING (session_id, seq)
             WHERE session_id = ? AND event_id = ?"
        ))?;
        let mut rows = select.query(params![session_id, event_id])?;
        rows.next()?.map(|row| Ok(look(&decode(row)?))).transpose()
    }

    pub fn current_session_id(&self, key: &SessionKey) -> Result<Option<SessionId>> {
        self.db.value("SELECT current_session_id FROM session_nodes WHERE session_key = ? AND entry_valid = 1", [key])
    }

    /// Whether the gateway has moved the transcript's events out of the database.
    pub fn is_cold(&self, session_id: &SessionId) -> Result<bool> {
        Ok(self.shape.has_table("session_transcript_cold_archives")
            && self.db.any("SELECT 1 FROM session_transcript_cold_archives WHERE session_id = ?", [session_id])?)
    }
}
