//! Giving the rows of one key to another.

use rusqlite::{Row, params};

use super::cascade::{ForeignKeys, NODES, WINDOWS, quoted, quoted_list};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::SessionKey;
use crate::store::{Reader, Writer};

const ARCHIVES: &str = "session_transcript_archives";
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
        let has_board =
            self.has_table("board_tabs")? && self.db.any("SELECT 1 FROM board_tabs WHERE session_key = ?", [key])?;
        Ok(has_board || !self.members(key)?.is_empty())
    }

    /// For [`Writer::put_back`].
    pub fn copy_archive_rows(&self, key: &SessionKey) -> Result<Vec<u8>> {
        self.copy_to_replace(&[ARCHIVES], key)
    }
}

impl Writer {
    /// Moves every row that names `from`, but for its node and windows. `to` must have a node.
    pub fn rekey_rows(&self, from: &SessionKey, to: &SessionKey, belongings: Belongings) -> Result<()> {
        // A board's widgets name their tab by the key too. This lasts until the commit.
        self.db.pragma_update(None, "defer_foreign_keys", true)?;
        let keys = ForeignKeys::of(self)?;
        let (of_key, of_transcript) = (keys.of_key(), keys.of_transcript());
        // Virtual tables have no root page.
        let sql = "SELECT lower(t.name), c.name FROM sqlite_schema t, pragma_table_info(t.name) c
            WHERE t.type = 'table' AND t.rootpage > 0 AND c.name IN ('session_key', 'source_session_key')";
        let columns: Vec<(String, String)> = self.db.all(sql, [], |row: &Row| row.try_into())?;
        for (table, column) in columns {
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
