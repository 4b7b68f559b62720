//! When each session last moved, for all of them at once.

use std::collections::HashMap;

use rusqlite::Row;

use super::Reader;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{SessionId, SessionKey, Timestamp};

impl Reader {
    /// When each transcript was last added to or rewritten.
    pub fn transcript_changes(&self) -> Result<HashMap<SessionId, Option<Timestamp>>> {
        self.db.all("SELECT session_id, transcript_updated_at FROM session_windows", [], |row: &Row| row.try_into())
    }

    /// As [`Self::transcript_changes`], for one.
    pub fn transcript_changed_at(&self, session_id: &SessionId) -> Result<Option<Timestamp>> {
        self.db.value("SELECT transcript_updated_at FROM session_windows WHERE session_id = ?", [session_id])
    }

    /// For each session with input that no turn has taken yet: when the gateway accepted the oldest.
    pub fn oldest_pending_inputs(&self) -> Result<HashMap<SessionKey, Timestamp>> {
        if !self.shape.has_table("session_pending_inputs") {
            return Ok(HashMap::new());
        }
        let sql = &format!("SELECT session_key, min(accepted_at) {} GROUP BY session_key", self.waiting_inputs());
        self.db.all(sql, [], |row: &Row| row.try_into())
    }
}
