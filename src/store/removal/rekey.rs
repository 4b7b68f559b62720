//! Giving the rows of one key to another.

use rusqlite::{Row, params};

use super::cascade::{ForeignKeys, quoted, quoted_list};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{SessionId, SessionKey};
use crate::store::tables::{NODES, WINDOWS};
use crate::store::{CopyOf, Reader, Writer};

const ARCHIVES: &str = "session_transcript_archives";
/// The columns by which a row belongs to a key.
pub(super) const KEY_COLUMNS: [&str; 2] = ["session_key", "source_session_key"];
const INDEX_OF_EVENTS: [&str; 2] = ["session_transcript_index_state", "session_transcript_active_events"];
/// The gateway's triggers keep it.
const TO_VALIDATE: &str = "session_canonical_validation_pending";

/// Which of a key's rows go along with its transcripts.
#[derive(Clone, Copy, PartialEq)]
pub enum Belongings {
    /// Also its owner, members and board.
    OfSession,
    OfHistory,
}

impl Reader {
    pub fn has_board_or_members(&self, key: &SessionKey) -> Result<bool> {
        let has_board = self.shape.has_table("board_tabs")
            && self.db.any("SELECT 1 FROM board_tabs WHERE session_key = ?", [key])?;
        Ok(has_board || !self.members(key)?.is_empty())
    }

    /// For [`Writer::put_back`].
    pub fn copy_archive_rows(&self, key: &SessionKey) -> Result<Vec<u8>> {
        self.copy_to_replace(&[ARCHIVES], key)
    }
}

impl Writer {
    /// Until the commit.
    fn defer_foreign_keys(&self) -> Result<()> {
        Ok(self.db.pragma_update(None, "defer_foreign_keys", true)?)
    }

    /// Each with its table. Virtual tables, which have no root page, are left out.
    fn columns_named(&self, names: [&str; 2]) -> Result<Vec<(String, String)>> {
        let sql = "SELECT lower(t.name), c.name FROM sqlite_schema t, pragma_table_info(t.name) c
            WHERE t.type = 'table' AND t.rootpage > 0 AND c.name IN (?, ?)";
        self.db.all(sql, names, |row: &Row| row.try_into())
    }

    /// Gives a transcript another session id, in its header too. The gateway indexes it anew.
    pub fn rename_transcript(&self, old: &SessionId, new: &SessionId) -> Result<()> {
        self.defer_foreign_keys()?;
        self.remove_leftovers(&[], std::slice::from_ref(old))?;
        for (table, column) in self.columns_named(["session_id", "previous_session_id"])? {
            // No index leads to a transcript's successor, but it has the same key.
            let of_key = if table == WINDOWS && column == "previous_session_id" {
                "AND session_key IN (SELECT session_key FROM session_windows WHERE session_id IN (?1, ?2))"
            } else {
                ""
            };
            let (name, column) = (quoted(&table), quoted(&column));
            if INDEX_OF_EVENTS.contains(&table.as_str()) {
                self.db.execute(&format!("DELETE FROM {name} WHERE {column} = ?"), [old])?;
            } else if table != ARCHIVES {
                self.db
                    .execute(&format!("UPDATE {name} SET {column} = ?2 WHERE {column} = ?1 {of_key}"), [old, new])?;
            }
        }
        self.set_in_header(new, "$.id", new.as_str())?;
        let sql = "UPDATE transcript_event_identities SET event_id = ?1 WHERE session_id = ?1 AND seq = 0 AND event_type = 'session'";
        self.db.execute(sql, [new])?;
        self.rename_original_in_copies(old, new)
    }

    /// A copy that still named the old id would no longer stand for its original, and both would be shown.
    fn rename_original_in_copies(&self, old: &SessionId, new: &SessionId) -> Result<()> {
        let Some(renamed) = self.window(new)? else { return Ok(()) };
        let path = format!("$.{}.conversation", CopyOf::FIELD);
        for window in self.windows(&renamed.key)? {
            let sql = "SELECT event_json ->> ? FROM transcript_events WHERE session_id = ? AND seq = 0 AND json_valid(event_json)";
            let original = self.db.value::<Option<String>>(sql, params![path, window.session_id])?.flatten();
            if let Some(number) = original.as_deref().and_then(|it| it.strip_prefix(&format!("{old}:"))) {
                self.set_in_header(&window.session_id, &path, &format!("{new}:{number}"))?;
            }
        }
        Ok(())
    }

    fn set_in_header(&self, transcript: &SessionId, path: &str, value: &str) -> Result<()> {
        let header = "json_set(event_json, ?2, ?3)";
        let size = if self.shape.compresses_events() {
            format!(", event_utf8_bytes = octet_length({header})")
        } else {
            String::new()
        };
        let sql = format!(
            "UPDATE transcript_events SET event_json = {header}{size}
             WHERE session_id = ?1 AND seq = 0 AND event_json ->> 'type' = 'session'"
        );
        self.db.run(&sql, params![transcript, path, value]).map(drop)
    }

    pub fn hand_over_archive(&self, name: &str, from: &SessionKey, to: &SessionKey) -> Result<()> {
        let sql = format!("UPDATE {ARCHIVES} SET session_key = ? WHERE session_key = ? AND archive_name = ?");
        self.db.run(&sql, params![to, from, name]).map(drop)
    }

    /// Moves every row that names `from`, but for its node and windows. `to` must have a node.
    pub fn rekey_rows(&self, from: &SessionKey, to: &SessionKey, belongings: Belongings) -> Result<()> {
        // A board's widgets name their tab by the key too.
        self.defer_foreign_keys()?;
        let keys = ForeignKeys::of(self);
        let (of_key, of_transcript) = (keys.of_key(), keys.of_transcript());
        for (table, column) in self.columns_named(KEY_COLUMNS)? {
            let is_of_session = of_key.contains_key(&table) && !of_transcript.contains_key(&table);
            if ![NODES, WINDOWS, TO_VALIDATE].contains(&table.as_str())
                && (belongings == Belongings::OfSession || !is_of_session)
            {
                let (table, column) = (quoted(&table), quoted(&column));
                self.db
                    .execute(&format!("UPDATE OR IGNORE {table} SET {column} = ?2 WHERE {column} = ?1"), [from, to])?;
            }
        }
        if belongings == Belongings::OfSession {
            let owner = "SELECT name FROM pragma_table_info('session_nodes') WHERE name GLOB 'owner_*'";
            let list = quoted_list(&self.db.all::<_, Vec<String>>(owner, [], |row: &Row| row.get(0))?);
            let sql = format!(
                "UPDATE session_nodes SET ({list}) = (SELECT {list} FROM session_nodes WHERE session_key = ?1) WHERE session_key = ?2"
            );
            self.db.execute(&sql, params![from, to])?;
        }
        Ok(())
    }
}
