//! What destruction needs of the journal: whose a transcript was, and which files may still hold destroyed text.

use std::collections::HashMap;

use rusqlite::{Row, params};

use super::Journal;
use crate::base::Result;
use crate::base::sqlite::{self, Sql};
use crate::model::{AgentId, SessionId, SessionKey, Timestamp};

/// Notices and messages pass through the journal, so its file can hold their text too.
const OWN_MARK: &str = "unerased-journal";

fn store_mark(agent: &AgentId) -> String {
    format!("unerased-store:{agent}")
}

impl Journal {
    /// Call this before anything is destroyed, so that no crash can leave text behind unnoticed.
    pub fn note_erasure_due(&self, agent: &AgentId, now: Timestamp) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO marks VALUES (?1, ?3), (?2, ?3)";
        self.access(|db| db.run(sql, params![store_mark(agent), OWN_MARK, now]).map(drop))
    }

    pub fn is_erasure_due(&self, agent: &AgentId) -> Result<bool> {
        self.has_erasure_mark(&store_mark(agent))
    }

    pub fn note_erased(&self, agent: &AgentId) -> Result<()> {
        self.clear_erasure_mark(&store_mark(agent))
    }

    /// Writes the journal's own file anew, if anything was destroyed since the last time.
    pub fn erase_if_due(&self) -> Result<()> {
        if self.has_erasure_mark(OWN_MARK)? {
            self.access(|db| sqlite::rewrite(db, &self.path))?;
            self.clear_erasure_mark(OWN_MARK)?;
        }
        Ok(())
    }

    fn has_erasure_mark(&self, name: &str) -> Result<bool> {
        self.access(|db| db.any("SELECT 1 FROM marks WHERE name = ?", [name]))
    }

    fn clear_erasure_mark(&self, name: &str) -> Result<()> {
        self.access(|db| db.run("DELETE FROM marks WHERE name = ?", [name]).map(drop))
    }

    /// By session id, the key whose transcript a reset or a deletion ended.
    pub fn former_owners(&self, agent: &AgentId) -> Result<HashMap<SessionId, SessionKey>> {
        let sql = "SELECT session_id, key FROM history WHERE agent = ?1 AND deed IN ('reset', 'delete') AND session_id IS NOT NULL
            UNION ALL
            SELECT substr(archive.value, 1, instr(archive.value, '.jsonl.') - 1), history.key
            FROM history, json_each(undo, '$.archives') AS archive WHERE agent = ?1 AND deed = 'delete' AND json_valid(undo)";
        self.access(|db| db.all(sql, [agent], |row: &Row| row.try_into()))
    }
}
