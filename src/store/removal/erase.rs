//! The rows that a deletion leaves, and that an erasure takes too.

use rusqlite::{Row, params};

use super::cascade::quoted;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::journal::Erasure;
use crate::model::{SessionId, SessionKey};
use crate::store::{Class, Reader, Writer};

/// The columns by which a table can name a session, and the list that each is looked up in.
const NAMING_COLUMNS: [(&str, &str); 4] =
    [("session_id", "ids"), ("source_session_id", "ids"), ("session_key", "keys"), ("source_session_key", "keys")];
const LISTS: &str = "WITH keys AS (SELECT value FROM json_each(?1)), ids AS (SELECT value FROM json_each(?2))";

/// The rows of one table that name an erased key or transcript.
#[derive(Debug, PartialEq, serde::Serialize)]
pub struct RowsLeft {
    pub table: String,
    pub rows: u32,
}

fn lists(erasure: &Erasure) -> Result<[String; 2]> {
    Ok([serde_json::to_string(&erasure.keys)?, serde_json::to_string(&erasure.session_ids)?])
}

impl Reader {
    /// In the tables whose class passes the test.
    pub fn rows_naming(&self, erasure: &Erasure, is_wanted: impl Fn(Class) -> bool) -> Result<Vec<RowsLeft>> {
        let (lists, mut found) = (lists(erasure)?, Vec::new());
        for (table, _) in self.shape.classes().filter(|(_, class)| is_wanted(*class)) {
            let naming = NAMING_COLUMNS.iter().filter(|(column, _)| self.shape.has_column(table, column));
            let conditions: String = naming.map(|(column, list)| format!(" OR {column} IN {list}")).collect();
            let sql = format!("{LISTS} SELECT count(*) FROM {} WHERE false{conditions}", quoted(table));
            if !conditions.is_empty()
                && let Some(rows @ 1..) = self.db.value(&sql, lists.clone())?
            {
                found.push(RowsLeft { table: table.to_owned(), rows });
            }
        }
        Ok(found)
    }

    /// The ids of the people and rooms that the key's transcripts are linked to.
    pub fn peers(&self, key: &SessionKey) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT peer_id FROM session_windows JOIN session_conversations USING (session_id)
            JOIN conversations USING (conversation_id) WHERE session_key = ?";
        self.db.all(sql, [key], |row: &Row| row.get(0))
    }

    pub fn has_unused_address(&self, peers: &[String]) -> Result<bool> {
        let sql = "SELECT 1 FROM conversations WHERE peer_id IN (SELECT value FROM json_each(?))
            AND conversation_id NOT IN (SELECT conversation_id FROM session_conversations)";
        self.db.any(sql, [serde_json::to_string(peers)?])
    }

    /// Whether the gateway keeps a standing intent that was set in one of the transcripts.
    pub fn has_standing_intents(&self, session_ids: &[SessionId]) -> Result<bool> {
        let sql = "SELECT 1 FROM standing_intents WHERE source_session_id IN (SELECT value FROM json_each(?))";
        Ok(self.shape.has_table("standing_intents") && self.db.any(sql, [serde_json::to_string(session_ids)?])?)
    }

    /// The gateway can index transcripts there, as well as memory notes.
    pub fn has_memory_index(&self) -> Result<bool> {
        Ok(self.shape.has_table("memory_index_chunks") && self.db.any("SELECT 1 FROM memory_index_chunks", [])?)
    }

    /// The sessions that this one spawned, or that were forked from it.
    pub fn offspring(&self, key: &SessionKey) -> Result<Vec<SessionKey>> {
        let sql = "SELECT session_key FROM session_nodes WHERE ? IN (spawned_by, parent_session_key, fork_source_session_key)";
        self.db.all(sql, [key], |row: &Row| row.get(0))
    }
}

impl Writer {
    /// Call this once the transcripts are gone. An address stays while another session is linked to it.
    pub fn remove_untied_rows(&self, erasure: &Erasure) -> Result<()> {
        let [keys, ids] = lists(erasure)?;
        for (table, class) in self.shape.classes() {
            if let Class::Untied(condition) = class {
                self.db.run(&format!("{LISTS} DELETE FROM {table} WHERE {condition}"), [&keys, &ids])?;
            }
        }
        self.remove_leftovers(&erasure.keys, &erasure.session_ids)?;
        // A deletion has taken the links, so an address is known by its peer too: in the key, or as it was noted.
        let sql = "DELETE FROM conversations WHERE conversation_id NOT IN (SELECT conversation_id FROM session_conversations)
            AND (peer_id IN (SELECT value FROM json_each(?2))
                OR EXISTS (SELECT 1 FROM json_each(?1) WHERE instr(lower(value) || ':', ':' || lower(peer_id) || ':')))";
        self.db.run(sql, params![keys, serde_json::to_string(&erasure.peers)?]).map(drop)
    }
}
