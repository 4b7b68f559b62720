//! Marks: single facts, each under a name and with a time. The names are part of the journal's format.

use rusqlite::params;

use super::Journal;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::Timestamp;

impl Journal {
    pub(super) fn mark(&self, name: &str) -> Result<Option<Timestamp>> {
        self.access(|db| db.value("SELECT at FROM marks WHERE name = ?", [name]))
    }

    pub(super) fn set_mark(&self, name: &str, at: Timestamp) -> Result<()> {
        self.access(|db| db.run("INSERT OR REPLACE INTO marks VALUES (?, ?)", params![name, at]).map(drop))
    }

    pub(super) fn clear_mark(&self, name: &str) -> Result<()> {
        self.access(|db| db.run("DELETE FROM marks WHERE name = ?", [name]).map(drop))
    }
}
