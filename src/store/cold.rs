//! Reading cold storage: transcripts that the gateway has moved out of its tables, into one compressed file each.
//! Releases after 2026.9.6 split a large one into chunks, each a file of the same kind.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rusqlite::Row;
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::Reader;
use super::archives::for_each_line;
use super::tables::{COLD, COLD_CHUNKS};
use crate::base::sqlite::Sql;
use crate::base::{Context, Error, Result};
use crate::model::SessionId;
use crate::model::json::text;

/// Inside the folder of archives.
pub const COLD_FOLDER: &str = "cold";

/// One file.
struct ColdPart {
    /// The table that lists it.
    table: &'static str,
    name: String,
    checksum: String,
    events: i64,
}

/// One line of the file. Other lines hold the rows that the gateway derives from the events.
#[derive(Deserialize)]
struct ColdLine<'a> {
    #[serde(borrow)]
    row: Option<EventRow<'a>>,
}

#[derive(Deserialize)]
struct EventRow<'a> {
    #[serde(borrow)]
    event_json: Option<&'a RawValue>,
}

impl Reader {
    /// Calls `visit` with each event of a transcript that [`Self::is_cold`], oldest first.
    pub fn for_each_cold_event(&self, session_id: &SessionId, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        self.cold_parts(session_id)?.iter().try_for_each(|part| self.read_cold_part(session_id, part, &mut visit))
    }

    /// In order. Where there are chunks, the transcript's own row names no file.
    fn cold_parts(&self, session_id: &SessionId) -> Result<Vec<ColdPart>> {
        for (table, order) in [(COLD_CHUNKS, "ORDER BY chunk_index"), (COLD, "")] {
            if !self.shape.has_table(table) {
                continue;
            }
            let sql =
                format!("SELECT archive_name, archive_sha256, event_count FROM {table} WHERE session_id = ? {order}");
            let read =
                |row: &Row| Ok(ColdPart { table, name: row.get(0)?, checksum: row.get(1)?, events: row.get(2)? });
            let parts: Vec<ColdPart> = self.db.all(&sql, [session_id], read)?;
            if !parts.is_empty() {
                return Ok(parts);
            }
        }
        Ok(Vec::new())
    }

    fn path_of_part(&self, part: &ColdPart) -> Option<PathBuf> {
        Some(self.paths.artifacts.join(COLD_FOLDER).join(Path::new(&part.name).file_name()?))
    }

    fn read_cold_part(
        &self,
        session_id: &SessionId,
        part: &ColdPart,
        visit: &mut impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let path = self.path_of_part(part).unwrap_or_default();
        let lost = |problem: &dyn std::fmt::Display| {
            let path = path.display();
            Error::failed(format!(
                "transcript {session_id} is in cold storage, in {path}: {problem}; restore that file from a backup"
            ))
        };
        // The gateway's backups put the file's bytes into the row.
        let sql = format!("SELECT archive_blob FROM {} WHERE session_id = ? AND archive_name = ?", part.table);
        let bytes: Vec<u8> = match self.db.value(&sql, (session_id, &part.name))? {
            Some(blob) => blob,
            None => std::fs::read(&path).map_err(|error| lost(&error))?,
        };
        if hex::encode(Sha256::digest(&bytes)) != part.checksum {
            return Err(lost(&"it does not match its checksum"));
        }
        let mut events = 0;
        for_each_line(bytes.as_slice(), true, |line| {
            let line: ColdLine = serde_json::from_str(line).at(&path)?;
            let Some(event) = line.row.and_then(|row| text(row.event_json.map(RawValue::get))) else { return Ok(()) };
            events += 1;
            visit(&event)
        })?;
        if events != part.events {
            return Err(Error::failed("its format is not known; upgrade sessionwarden")).at(&path);
        }
        Ok(())
    }

    /// The files that hold the transcript, if it is in cold storage.
    pub fn cold_files(&self, session_id: &SessionId) -> Result<Vec<PathBuf>> {
        Ok(self.cold_parts(session_id)?.iter().filter_map(|part| self.path_of_part(part)).collect())
    }

    /// The compressed size of each transcript in cold storage, by session id.
    pub fn cold_bytes(&self) -> Result<HashMap<SessionId, u64>> {
        if !self.shape.has_table(COLD) {
            return Ok(HashMap::new());
        }
        let sql = format!("SELECT session_id, archive_bytes FROM {COLD}");
        self.db.all(&sql, [], |row: &Row| Ok((row.get(0)?, row.get::<_, i64>(1)?.unsigned_abs())))
    }
}
