//! The store's rows that a change took away, kept for as long as the change can be undone.
//!
//! They are written before the change, so some may belong to one that never happened. The history says which count.

use rusqlite::{Connection, Row, params};

use super::Journal;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{AgentId, SessionId, SessionKey};

/// The rows of one key, or of one of its transcripts.
#[derive(Clone, Debug)]
pub struct KeptRows {
    pub key: SessionKey,
    /// The key's session at the time, as in the history's record.
    pub session_id: SessionId,
    /// `None` for the rows of the key itself.
    pub transcript_id: Option<SessionId>,
    /// How many events the transcript had; for the key itself, its current transcript.
    pub events: i64,
    /// Only the store can read these.
    pub rows: Vec<u8>,
}

/// One change's rows must be next to each other. They replace those of an earlier try at it.
pub(super) fn write(db: &Connection, agent: &AgentId, kept: &[KeptRows]) -> Result<()> {
    for change in kept.chunk_by(|a, b| a.key == b.key && a.session_id == b.session_id) {
        let (key, session_id) = (&change[0].key, &change[0].session_id);
        db.run(
            "DELETE FROM kept_rows WHERE agent = ? AND key = ? AND session_id = ?",
            params![agent, key, session_id],
        )?;
        for part in change {
            db.run(
                "INSERT INTO kept_rows VALUES (?, ?, ?, ?, ?, ?)",
                params![agent, key, session_id, part.transcript_id, part.events, part.rows],
            )?;
        }
    }
    Ok(())
}

/// `session_ids` is a JSON list.
pub(super) fn forget(db: &Connection, agent: &AgentId, session_ids: &str) -> Result<()> {
    // Apart, so that each can use its index.
    for rows in ["agent = ? AND session_id", "+agent = ? AND transcript_id != session_id AND transcript_id"] {
        let sql = format!("DELETE FROM kept_rows WHERE {rows} IN (SELECT value FROM json_each(?))");
        db.run(&sql, params![agent, session_ids])?;
    }
    Ok(())
}

/// Drops the rows of changes that did not happen, or have left the history. Returns how many parts went.
pub(super) fn forget_unused(db: &Connection) -> Result<usize> {
    let sql = "DELETE FROM kept_rows WHERE agent NOT IN (SELECT agent FROM intents UNION SELECT agent FROM calls)
        AND (agent, key, session_id) NOT IN
            (SELECT agent, key, session_id FROM history WHERE undo IS NOT NULL AND session_id IS NOT NULL)";
    db.run(sql, [])
}

impl Journal {
    /// For a change that the gateway is about to make. A batch of our own puts them in its effects.
    pub fn keep_rows(&self, agent: &AgentId, kept: &[KeptRows]) -> Result<()> {
        self.transact(|db| write(db, agent, kept))
    }

    /// In the order in which they were written.
    pub fn kept_rows(&self, agent: &AgentId, key: &SessionKey, session_id: &SessionId) -> Result<Vec<KeptRows>> {
        let sql = "SELECT key, session_id, transcript_id, events, rows FROM kept_rows
            WHERE agent = ? AND key = ? AND session_id = ? ORDER BY rowid";
        let read = |row: &Row| {
            let (key, session_id, transcript_id, events, rows) = row.try_into()?;
            Ok(KeptRows { key, session_id, transcript_id, events, rows })
        };
        self.access(|db| db.all(sql, params![agent, key, session_id], read))
    }
}
