//! Marks: single facts, each under a name and with a time. The names are part of the journal's format.

use rusqlite::{Row, params};

use super::Journal;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::Timestamp;

impl Journal {
    pub(super) fn mark(&self, name: &str) -> Result<Option<Timestamp>> {
        self.access(|db| db.value("SELECT at FROM marks WHERE name = ?", [name]))
    }

    /// Those whose names begin with `prefix`, by the rest of the name. It must have no character that `GLOB` reads.
    pub(super) fn marks_under<C: FromIterator<(String, Timestamp)>>(&self, prefix: &str) -> Result<C> {
        let sql = "SELECT substr(name, length(?1) + 1), at FROM marks WHERE name GLOB ?2";
        self.access(|db| db.all(sql, [prefix, &format!("{prefix}*")], |row: &Row| row.try_into()))
    }

    pub(super) fn set_mark(&self, name: &str, at: Timestamp) -> Result<()> {
        self.access(|db| db.run("INSERT OR REPLACE INTO marks VALUES (?, ?)", params![name, at]).map(drop))
    }

    pub(super) fn clear_mark(&self, name: &str) -> Result<()> {
        self.access(|db| db.run("DELETE FROM marks WHERE name = ?", [name]).map(drop))
    }

    /// Since when the routing with this digest has been in force, if it is the one that was noted last.
    pub fn routing_since(&self, digest: &str) -> Result<Option<Timestamp>> {
        self.mark(&format!("routing:{digest}"))
    }

    pub fn has_seen_routing(&self) -> Result<bool> {
        self.access(|db| db.any("SELECT 1 FROM marks WHERE name GLOB 'routing:*'", []))
    }

    /// The new mark goes in first, so that a crash never leaves the journal without one.
    pub fn note_routing(&self, digest: &str, since: Timestamp) -> Result<()> {
        let name = format!("routing:{digest}");
        self.set_mark(&name, since)?;
        self.access(|db| db.run("DELETE FROM marks WHERE name GLOB 'routing:*' AND name != ?", [&name]).map(drop))
    }
}
