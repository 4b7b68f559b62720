//! What the store shows of holds, and of sessions that are gone.

use rusqlite::{Row, params};

use super::{Archive, Reader};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{Entry, SessionKey, Timestamp};

impl Reader {
    pub fn has_holds(&self) -> Result<bool> {
        self.db.any("SELECT 1 FROM session_nodes WHERE pinned_at = ?", [Entry::HELD])
    }

    /// Oldest first, and without their sizes. It leaves out an earlier transcript that went while its session stayed.
    pub fn archives_of_deleted_sessions(&self, since: Timestamp, only: Option<&SessionKey>) -> Result<Vec<Archive>> {
        // The index by time would lead to every row, one by one.
        let rows = if only.is_some() { "NOT INDEXED WHERE session_key = ?" } else { "WHERE ? IS NULL" };
        let sql = format!(
            "SELECT archive_name, session_id, session_key, created_at FROM session_transcript_archives AS archive
            {rows} AND reason = 'deleted' AND created_at >= ? AND NOT EXISTS (
                SELECT 1 FROM session_nodes AS node JOIN session_windows AS kept USING (session_key)
                WHERE node.session_key = archive.session_key AND node.entry_valid != -1
                    AND kept.created_at < archive.created_at)
            ORDER BY created_at, rowid"
        );
        let read = |row: &Row| {
            Ok(Archive {
                name: row.get(0)?,
                session_id: row.get(1)?,
                key: row.get(2)?,
                created_at: row.get(3)?,
                bytes: 0,
            })
        };
        let mut archives: Vec<Archive> = self.db.all(&sql, params![only, since], read)?;
        archives.retain(|archive| archive.key.as_ref().is_some_and(|key| self.paths.holds(key)));
        Ok(archives)
    }
}
