//! Reading cold storage: transcripts that the gateway has moved out of its tables, into one compressed file each.

use std::collections::HashMap;
use std::path::Path;

use rusqlite::Row;
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::Reader;
use super::archives::for_each_line;
use crate::base::sqlite::Sql;
use crate::base::{Context, Error, Result};
use crate::model::SessionId;
use crate::model::json::text;

/// Inside the folder of archives.
pub const COLD_FOLDER: &str = "cold";
const TABLE: &str = "session_transcript_cold_archives";

struct ColdArchive {
    name: String,
    checksum: String,
    events: i64,
    /// The gateway's backups put the file's bytes into the row.
    blob: Option<Vec<u8>>,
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
        let sql =
            format!("SELECT archive_name, archive_sha256, event_count, archive_blob FROM {TABLE} WHERE session_id = ?");
        let read = |row: &Row| {
            Ok(ColdArchive { name: row.get(0)?, checksum: row.get(1)?, events: row.get(2)?, blob: row.get(3)? })
        };
        let Some(archive) = self.db.one(&sql, [session_id], read)? else { return Ok(()) };
        let name = Path::new(&archive.name).file_name().unwrap_or_default();
        let path = self.paths.artifacts.join(COLD_FOLDER).join(name);
        let lost = |problem: &dyn std::fmt::Display| {
            let path = path.display();
            Error::failed(format!(
                "transcript {session_id} is in cold storage, in {path}: {problem}; restore that file from a backup"
            ))
        };
        let bytes = match archive.blob {
            Some(blob) => blob,
            None => std::fs::read(&path).map_err(|error| lost(&error))?,
        };
        if hex::encode(Sha256::digest(&bytes)) != archive.checksum {
            return Err(lost(&"it does not match its checksum"));
        }
        let mut events = 0;
        for_each_line(bytes.as_slice(), true, |line| {
            let line: ColdLine = serde_json::from_str(line).at(&path)?;
            let Some(event) = line.row.and_then(|row| text(row.event_json)) else { return Ok(()) };
            events += 1;
            visit(&event)
        })?;
        if events != archive.events {
            return Err(Error::failed("its format is not known; upgrade sessionwarden")).at(&path);
        }
        Ok(())
    }

    /// The file that holds the transcript, if it is in cold storage.
    pub fn cold_file(&self, session_id: &SessionId) -> Result<Option<std::path::PathBuf>> {
        if !self.has_table(TABLE)? {
            return Ok(None);
        }
        let name: Option<String> =
            self.db.value(&format!("SELECT archive_name FROM {TABLE} WHERE session_id = ?"), [session_id])?;
        Ok(name.and_then(|name| Some(self.paths.artifacts.join(COLD_FOLDER).join(Path::new(&name).file_name()?))))
    }

    /// The compressed size of each transcript in cold storage, by session id.
    pub fn cold_bytes(&self) -> Result<HashMap<SessionId, u64>> {
        if !self.has_table(TABLE)? {
            return Ok(HashMap::new());
        }
        let sql = format!("SELECT session_id, archive_bytes FROM {TABLE}");
        self.db.all(&sql, [], |row: &Row| Ok((row.get(0)?, row.get::<_, i64>(1)?.unsigned_abs())))
    }
}
