//! How the file's pages divide among tables, transcripts and archives.

use std::collections::HashMap;
use std::hash::Hash;

use rusqlite::Row;
use rusqlite::types::FromSql;

use super::Contents;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::SessionId;
use crate::policy::disk_limits::{ArchiveForm, StoredArchive};
use crate::store::Reader;

const ARCHIVES: &str = "session_transcript_archives";

/// About what a row takes beyond its text, with its index entries.
const ROW_BYTES: u64 = 100;

impl Reader {
    /// The bytes of the tables that match, with their indexes, and without the one page that an empty one keeps.
    /// This reads all of their pages.
    fn table_bytes(&self, matches: impl Fn(&str) -> bool) -> Result<u64> {
        let trees: Vec<(String, String)> =
            self.db
                .all("SELECT name, tbl_name FROM sqlite_schema WHERE rootpage > 0", [], |row: &Row| row.try_into())?;
        let (page, mut total) = (self.pragma("page_size")?, 0);
        for (name, _) in trees.iter().filter(|(_, table)| matches(table)) {
            let bytes: Option<i64> =
                self.db.value("SELECT pgsize FROM dbstat WHERE name = ? AND aggregate = TRUE", [name])?;
            total += bytes.unwrap_or(0).unsigned_abs().saturating_sub(page);
        }
        Ok(total)
    }

    /// The sessions' part is what is left over, so that their pages need not be read.
    pub fn contents(&self) -> Result<Contents> {
        let is_memory = |table: &str| table.starts_with("memory_");
        let is_trajectory = |table: &str| matches!(table, "trajectory_runtime_events" | "acp_parent_stream_events");
        let is_sessions = |table: &str| ["session_", "transcript_"].iter().any(|prefix| table.starts_with(prefix));
        let archives = self.table_bytes(|table| table == ARCHIVES)?;
        let (memory_index, trajectories) = (self.table_bytes(is_memory)?, self.table_bytes(is_trajectory)?);
        let other_tables =
            self.table_bytes(|table| !(is_memory(table) || is_trajectory(table) || is_sessions(table)))?;
        let sessions = self.space()?.live_bytes.saturating_sub(archives + memory_index + trajectories + other_tables);
        Ok(Contents { sessions, archives, memory_index, trajectories, other_tables })
    }

    /// By session id, an estimate of what destroying the transcript frees. This reads about the whole file.
    pub fn transcript_shares(&self) -> Result<HashMap<SessionId, u64>> {
        let mut shares = HashMap::new();
        for (table, id, size) in [
            ("transcript_events", "session_id", self.event_size_sql()),
            ("transcript_event_identities", "session_id", "0"),
            ("session_transcript_active_events", "session_id", "0"),
            ("session_transcript_fts", "session_id", "octet_length(text)"),
            ("trajectory_runtime_events", "session_id", "octet_length(event_json)"),
            ("acp_parent_stream_events", "session_id", "octet_length(event_json)"),
            ("session_windows", "session_id", "0"),
            ("session_nodes", "current_session_id", "octet_length(entry_json)"),
        ] {
            self.add_shares(&mut shares, table, id, size)?;
        }
        Ok(shares)
    }

    /// By name, an estimate of what destroying the archive's row frees.
    pub fn archive_shares(&self) -> Result<HashMap<String, u64>> {
        let mut shares = HashMap::new();
        self.add_shares(&mut shares, ARCHIVES, "archive_name", "length(archive_blob)")?;
        Ok(shares)
    }

    /// Divides a table's pages among the values of the column `id`, by the `size` of their rows.
    fn add_shares<Id>(&self, shares: &mut HashMap<Id, u64>, table: &str, id: &str, size: &str) -> Result<()>
    where
        Id: FromSql + Eq + Hash,
    {
        if !self.db.any("SELECT 1 FROM sqlite_schema WHERE name = ?", [table])? {
            return Ok(());
        }
        // Summed here, as GROUP BY would sort the texts in a temporary file.
        let mut weights: HashMap<Id, u64> = HashMap::new();
        let mut select = self.db.prepare(&format!("SELECT coalesce({id}, ''), coalesce({size}, 0) FROM {table}"))?;
        for row in select.query_map([], |row| Ok((row.get(0)?, row.get::<_, i64>(1)?)))? {
            let (id, bytes) = row?;
            *weights.entry(id).or_default() += bytes.unsigned_abs() + ROW_BYTES;
        }
        // A search index lies in tables that are named after it.
        let bytes = self.table_bytes(|name| name == table || (table.ends_with("_fts") && name.starts_with(table)))?;
        let scale = bytes as f64 / weights.values().sum::<u64>().max(1) as f64;
        for (id, weight) in weights {
            *shares.entry(id).or_default() += (weight as f64 * scale) as u64;
        }
        Ok(())
    }

    /// The archives that have a row, without the size of their files.
    pub fn archive_rows(&self) -> Result<Vec<StoredArchive>> {
        if !self.shape.has_table(ARCHIVES) {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT archive_name, session_id, session_key, published_at IS NOT NULL, created_at, length(archive_blob) FROM {ARCHIVES}"
        );
        self.db.all(&sql, [], |row: &Row| {
            Ok(StoredArchive {
                name: row.get(0)?,
                session_id: row.get(1)?,
                key: row.get(2)?,
                form: if row.get(3)? { ArchiveForm::Row } else { ArchiveForm::UnpublishedRow },
                created_at: row.get(4)?,
                row_bytes: row.get::<_, i64>(5)?.unsigned_abs(),
                file_bytes: 0,
            })
        })
    }
}
