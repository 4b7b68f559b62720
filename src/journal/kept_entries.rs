//! What the entries that the history keeps for an undo tell of a session that has none now.

use rusqlite::{Row, params};

use super::{Journal, Undo};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{AgentId, Entry, SessionKey};

impl Journal {
    /// Those that the keys had before their resets and deletions. One that cannot be read is passed over. `visit` must
    /// not use the journal.
    pub fn each_kept_entry(&self, agent: &AgentId, keys: &[&SessionKey], mut visit: impl FnMut(Entry)) -> Result<()> {
        let sql =
            "SELECT undo FROM history WHERE agent = ? AND key IN (SELECT value FROM json_each(?)) AND undo IS NOT NULL";
        let read = |row: &Row| {
            if let Ok(undo) = serde_json::from_str::<Undo>(row.get_ref(0)?.as_str()?) {
                visit(undo.entry);
            }
            Ok(())
        };
        self.access(|db| db.all(sql, params![agent, serde_json::to_string(keys)?], read))
    }

    /// Each key whose kept entry names the session that spawned it, with that session's key.
    pub fn kept_spawners(&self, agent: &AgentId) -> Result<Vec<(SessionKey, SessionKey)>> {
        let sql = "SELECT DISTINCT key, undo ->> '$.entry.spawnedBy' FROM history
            WHERE agent = ? AND instr(undo, 'spawnedBy')
                AND iif(json_valid(undo), json_type(undo, '$.entry.spawnedBy') = 'text', false)";
        self.access(|db| db.all(sql, [agent], |row: &Row| row.try_into()))
    }
}
