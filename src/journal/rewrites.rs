//! Which databases have to be written anew, as their files may still hold the bytes of destroyed or erased text.

use rusqlite::params;

use super::Journal;
use crate::base::Result;
use crate::base::sqlite::{self, Sql};
use crate::model::{AgentId, Timestamp};

/// Notices and messages pass through the journal, so its file can hold their text too.
const OWN_MARK: &str = "unerased-journal";

fn store_mark(agent: &AgentId) -> String {
    format!("unerased-store:{agent}")
}

impl Journal {
    /// Call this before anything is destroyed, so that no crash can leave text behind unnoticed.
    pub fn note_rewrite_due(&self, agent: &AgentId, now: Timestamp) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO marks VALUES (?1, ?3), (?2, ?3)";
        self.access(|db| db.run(sql, params![store_mark(agent), OWN_MARK, now]).map(drop))
    }

    pub(super) fn note_own_rewrite_due(&self, now: Timestamp) -> Result<()> {
        self.set_mark(OWN_MARK, now)
    }

    pub fn is_rewrite_due(&self, agent: &AgentId) -> Result<bool> {
        Ok(self.mark(&store_mark(agent))?.is_some())
    }

    pub fn note_rewritten(&self, agent: &AgentId) -> Result<()> {
        self.clear_mark(&store_mark(agent))
    }

    /// Writes the journal's own file anew, if anything was destroyed since the last time.
    pub fn rewrite_if_due(&self) -> Result<()> {
        if self.mark(OWN_MARK)?.is_some() {
            self.access(|db| sqlite::rewrite(db, &self.path))?;
            self.clear_mark(OWN_MARK)?;
        }
        Ok(())
    }
}
