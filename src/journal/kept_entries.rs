//! What the entries that the history keeps for an undo tell of a session that has none now.

use rusqlite::{Row, params};

use super::{Journal, Undo};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{AgentId, Entry, SessionKey};

impl Journal {
    /// Those that the key had before its resets and deletions. One that cannot be read is passed over.
    pub fn kept_entries(&self, agent: &AgentId, key: &SessionKey) -> Result<Vec<Entry>> {
        let sql = "SELECT undo FROM history WHERE agent = ? AND key = ? AND undo IS NOT NULL";
        let undos: Vec<String> = self.access(|db| db.all(sql, params![agent, key], |row: &Row| row.get(0)))?;
        Ok(undos.iter().filter_map(|json| serde_json::from_str::<Undo>(json).ok()).map(|undo| undo.entry).collect())
    }

    /// Each key whose kept entry names the session that spawned it, with that session's key.
    pub fn kept_spawners(&self, agent: &AgentId) -> Result<Vec<(SessionKey, SessionKey)>> {
        let sql = "SELECT DISTINCT key, undo ->> '$.entry.spawnedBy' FROM history
            WHERE agent = ? AND iif(json_valid(undo), json_type(undo, '$.entry.spawnedBy') = 'text', false)";
        self.access(|db| db.all(sql, [agent], |row: &Row| row.try_into()))
    }
}
