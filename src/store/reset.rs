//! What a reset does to the rows beside the entry.

use rusqlite::params;

use super::{Reader, Writer};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::journal::KeptRows;
use crate::model::{SessionId, SessionKey, Timestamp};

const CARDS: &str = "session_progress_cards";

impl Reader {
    pub fn has_progress_card(&self, key: &SessionKey) -> Result<bool> {
        let sql =
            "SELECT 1 FROM session_progress_cards WHERE session_key = ? AND coalesce(markdown, steps_json) NOT NULL";
        Ok(self.shape.has_table(CARDS) && self.db.any(sql, [key])?)
    }
}

impl Writer {
    /// Returns the card that the conversation `ended` had. The row stays, as the gateway's clients go by its revision.
    pub fn clear_progress_card(&self, key: &SessionKey, ended: &SessionId, now: Timestamp) -> Result<Option<KeptRows>> {
        if !self.has_progress_card(key)? {
            return Ok(None);
        }
        let rows = self.copy_to_replace(&[CARDS], key)?;
        self.db.run(
            "UPDATE session_progress_cards SET markdown = NULL, steps_json = NULL, revision = revision + 1, updated_at = ?
             WHERE session_key = ?",
            params![now, key],
        )?;
        Ok(Some(KeptRows { key: key.clone(), session_id: ended.clone(), transcript_id: None, events: 0, rows }))
    }

    /// The gateway stores a route's context with the transcript's link to it, and its own reset keeps that link.
    /// The context holds only together with its time.
    pub fn carry_route_context(&self, key: &SessionKey, ended: &SessionId) -> Result<()> {
        let sql = "
            UPDATE session_conversations AS link SET route_context_json = old.route_context_json, last_seen_at = old.last_seen_at
            FROM session_conversations old
            WHERE link.session_id IN (SELECT session_id FROM session_windows WHERE session_key = ?1 AND previous_session_id = ?2)
                AND old.session_id = ?2 AND old.conversation_id = link.conversation_id AND old.route_context_json NOT NULL";
        self.db.run(sql, params![key, ended]).map(drop)
    }
}
