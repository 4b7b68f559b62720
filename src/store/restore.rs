//! What only a restore asks of a store.

use std::path::Path;

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{Cursor, EventHead, Reader, Writer};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{ConversationId, Entry, SessionId, SessionKey, Timestamp};

/// The gateway empties these for a key whose session id changes.
const MEMBERS: &str = "session_members";
const SUGGESTIONS: &str = "session_suggestions";

/// In the header of a transcript that began as the copy of an earlier conversation. It is a stored format.
#[derive(Serialize, Deserialize)]
pub struct CopyOf {
    pub conversation: ConversationId,
    /// How many events the whole copy has, with its header.
    pub events: i64,
}

impl CopyOf {
    pub(super) const FIELD: &str = "sessionwardenCopyOf";

    pub fn in_header(json: &str) -> Option<Self> {
        Entry::parse(json).ok()?.get(Self::FIELD)
    }
}

impl Reader {
    pub fn members(&self, key: &SessionKey) -> Result<Vec<String>> {
        if !self.shape.has_table(MEMBERS) {
            return Ok(Vec::new());
        }
        self.db.all("SELECT identity_id FROM session_members WHERE session_key = ?", [key], |row: &Row| row.get(0))
    }

    /// For [`Writer::put_back`].
    pub fn copy_members_and_suggestions(&self, key: &SessionKey) -> Result<Vec<u8>> {
        self.copy_to_replace(&[MEMBERS, SUGGESTIONS], key)
    }

    /// Whether the gateway has still to derive the rows from which it shows and searches the transcript.
    pub fn awaits_index(&self, session_id: &SessionId) -> Result<bool> {
        let sql = "SELECT 1 FROM session_transcript_index_state WHERE session_id = ? AND needs_rebuild = 0 AND indexed_seq >= ?";
        let last = self.event_count(session_id)? - 1;
        Ok(last >= 0
            && self.shape.has_table("session_transcript_index_state")
            && !self.db.any(sql, params![session_id, last])?)
    }
}

impl Writer {
    /// Gives a key with no node one that can hold transcripts. Call [`Self::mend_placeholder`] before the commit.
    pub fn put_placeholder(&self, key: &SessionKey, session_id: &SessionId, now: Timestamp) -> Result<()> {
        let sql = "INSERT INTO session_nodes (session_key, current_session_id, entry_json, updated_at)
            VALUES (?, ?, '{}', ?) ON CONFLICT DO NOTHING";
        self.db.run(sql, params![key, session_id, now])?;
        self.db.run("UPDATE session_nodes SET entry_valid = -1 WHERE session_key = ? AND entry_json = '{}'", [key])?;
        Ok(())
    }

    /// Adds an event that was stored before. The gateway indexes only the first of two with one id or key.
    pub fn append_again(&self, cursor: &mut Cursor, mut head: EventHead, json: &str, now: Timestamp) -> Result<()> {
        if let Some(event_id) = &head.id
            && self.has_event(&cursor.session_id, event_id)?
        {
            head.id = None;
        } else if let Some(key) = &head.idempotency_key
            && self.has_message(&cursor.session_id, key)?
        {
            head.idempotency_key = None;
        }
        self.append(cursor, &head, json, now)
    }

    pub fn append_header_of_copy(
        &self,
        cursor: &mut Cursor,
        workspace: &Path,
        original: &CopyOf,
        at: Timestamp,
    ) -> Result<()> {
        let mut header = self.header(&cursor.session_id, workspace, at);
        header[CopyOf::FIELD] = serde_json::to_value(original)?;
        let json = header.to_string();
        self.append(cursor, &EventHead::parse(&json)?, &json, at)
    }

    /// The gateway keeps a transcript out of its memory if the text came from outside, or if nobody knows. So a copy
    /// says what its original says, or else that nobody knows.
    pub fn copy_origin(&self, original: &SessionId, copy: &SessionId) -> Result<()> {
        self.mark_origin_unknown(copy)?;
        let sql = "UPDATE session_windows SET (session_entry_provenance, hook_external_content_source, plugin_owner_id, acp_owned)
                = (old.session_entry_provenance, old.hook_external_content_source, old.plugin_owner_id, old.acp_owned)
            FROM session_windows old WHERE old.session_id = ?1 AND session_windows.session_id = ?2";
        self.db.run(sql, params![original, copy]).map(drop)
    }
}
