//! What has been added to a store since an earlier look, found at a cost that does not grow with the store.
//!
//! SQLite gives a new row the highest rowid so far plus one. So while the row that was last is still there, all that
//! came later lie behind it, whatever times they carry.

use rusqlite::{Row, params};

use super::archives::{SELECT_ARCHIVES, archive_of};
use super::{Archive, Reader, Window, WindowRow};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{SessionId, Timestamp};

/// The last event and the last archive, each with its rowid.
#[derive(Clone, Debug)]
pub struct LastRows {
    event: Option<(i64, SessionId, i64)>,
    archive: Option<(i64, String)>,
}

impl Reader {
    pub fn last_rows(&self) -> Result<LastRows> {
        let event = "SELECT rowid, session_id, seq FROM transcript_events ORDER BY rowid DESC LIMIT 1";
        let archive = "SELECT rowid, archive_name FROM session_transcript_archives ORDER BY rowid DESC LIMIT 1";
        Ok(LastRows {
            event: self.db.one(event, [], |row: &Row| row.try_into())?,
            archive: self.db.one(archive, [], |row: &Row| row.try_into())?,
        })
    }

    /// Visits the transcripts with events behind `last` that were written at `since` or later. False if that row is gone.
    pub fn each_window_added_to(
        &self,
        last: &LastRows,
        since: Timestamp,
        visit: impl FnMut(WindowRow, Window) -> Result<()>,
    ) -> Result<bool> {
        let is_there = "SELECT 1 FROM transcript_events WHERE rowid = ? AND session_id = ? AND seq = ?";
        let rowid = match &last.event {
            Some((rowid, id, seq)) if self.db.any(is_there, params![rowid, id, seq])? => *rowid,
            Some(_) => return Ok(false),
            None => 0,
        };
        let is_added_to =
            "session_id IN (SELECT session_id FROM transcript_events NOT INDEXED WHERE rowid > ? AND created_at >= ?)";
        self.each_window_where(is_added_to, params![rowid, since], visit).map(|()| true)
    }

    pub fn has_events_since(&self, session_id: &SessionId, since: Timestamp) -> Result<bool> {
        let sql = "SELECT 1 FROM transcript_events WHERE session_id = ? AND created_at >= ? ORDER BY seq DESC";
        self.db.any(sql, params![session_id, since])
    }

    /// The archives behind `last` that were made at `since` or later. If that row is gone, also those before it.
    pub fn archives_added(&self, last: &LastRows, since: Timestamp) -> Result<Vec<Archive>> {
        let is_there = "SELECT 1 FROM session_transcript_archives WHERE rowid = ? AND archive_name = ?";
        let rowid = match &last.archive {
            Some((rowid, name)) if self.db.any(is_there, params![rowid, name])? => *rowid,
            _ => 0,
        };
        let sql = format!("{SELECT_ARCHIVES} WHERE rowid > ? AND +created_at >= ?");
        let mut archives: Vec<Archive> = self.db.all(&sql, params![rowid, since], archive_of)?;
        archives.retain(|archive| archive.key.as_ref().is_none_or(|key| self.paths.holds(key)));
        Ok(archives)
    }
}
