//! Blanking events in cold storage. A file there is named after its checksum, so the blanked one is a new file.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use rusqlite::params;
use sha2::{Digest, Sha256};

use super::blanks::{DRAFT, replace_file};
use crate::base::sqlite::Sql;
use crate::base::{Context, Result, files};
use crate::model::{Entry, SessionId};
use crate::store::archives::{compress, for_each_line};
use crate::store::tables::COLD;
use crate::store::{COLD_FOLDER, EventLines, Reader, Writer};

pub struct BlankedCold {
    old_checksum: String,
    checksum: String,
    name: String,
    bytes: Vec<u8>,
    /// Of its events, with a line break between each two.
    raw_bytes: i64,
}

impl Reader {
    /// Writes the new file, unless the row holds the bytes. `None` if the transcript has left cold storage.
    pub fn blank_cold_file(
        &self,
        session_id: &SessionId,
        blank_of: &mut dyn FnMut(&str) -> Result<Option<String>>,
    ) -> Result<Option<BlankedCold>> {
        let sql = format!("SELECT archive_sha256, archive_blob FROM {COLD} WHERE session_id = ?");
        let row: Option<(String, Option<Vec<u8>>)> =
            self.db.one(&sql, [session_id], |row: &rusqlite::Row| row.try_into())?;
        let (Some((old_checksum, blob)), Some(path)) = (row, self.cold_files(session_id)?.pop()) else {
            return Ok(None);
        };
        let is_file = blob.is_none();
        let old = blob.map_or_else(|| std::fs::read(&path).at(&path), Ok)?;
        let (mut bytes, mut raw_bytes, mut blanked) = (Vec::new(), -1, Blanked::default());
        compress(&mut bytes, |out| {
            for_each_line(old.as_slice(), true, |line| {
                let mut record = Entry::parse(line)?;
                if let (Some(kind), Some(mut row)) = (record.text("kind"), record.get::<Entry>("row")) {
                    if !blanked.mend(&kind, &mut row, blank_of)? {
                        return Ok(());
                    }
                    raw_bytes += row.text("event_json").map_or(0, |json| json.len() as i64 + 1);
                    record.set("row", row);
                }
                Ok(writeln!(out, "{}", record.to_json())?)
            })
        })?;
        let checksum = hex::encode(Sha256::digest(&bytes));
        let name = format!("{checksum}.jsonl.zst");
        if is_file {
            // Under a name that is not compressed once more.
            let draft = path.with_file_name(DRAFT);
            replace_file(&draft, |out| Ok(out.write_all(&bytes)?))?;
            std::fs::rename(&draft, path.with_file_name(&name)).at(&draft)?;
            files::sync_dir(path.parent().unwrap_or(&path))?;
        }
        Ok(Some(BlankedCold { old_checksum, checksum, name, bytes, raw_bytes }))
    }

    pub fn lists_cold_file(&self, path: &Path) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {COLD} WHERE archive_name = ?");
        Ok(self.shape.has_table(COLD) && self.db.any(&sql, [path.file_name().unwrap_or_default().to_string_lossy()])?)
    }

    /// The files of these transcripts that no row names: replaced ones, and those that the gateway has read back.
    pub fn unlisted_cold_files(&self, session_ids: &HashSet<&SessionId>) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for path in files::list(&self.paths.artifacts.join(COLD_FOLDER))?.map(|entry| entry.path()) {
            let header = || Entry::parse(&EventLines::open(&path).ok()?.first_line().ok()?).ok();
            if !self.lists_cold_file(&path)?
                && header().and_then(|it| it.session_id()).is_some_and(|id| session_ids.contains(&id))
            {
                found.push(path);
            }
        }
        Ok(found)
    }
}

/// The events come first in the file, and then the rows that are derived from them.
#[derive(Default)]
struct Blanked {
    by_seq: HashMap<i64, Entry>,
    ids: HashSet<String>,
}

impl Blanked {
    /// False if the row is to go.
    fn mend(
        &mut self,
        kind: &str,
        row: &mut Entry,
        blank_of: &mut dyn FnMut(&str) -> Result<Option<String>>,
    ) -> Result<bool> {
        let seq = row.get::<i64>("seq").or(row.get("event_seq")).unwrap_or(-1);
        match (kind, self.by_seq.get(&seq)) {
            ("event", _) => {
                if let Some(json) = blank_of(&row.text("event_json").unwrap_or_default())? {
                    let blank = Entry::parse(&json)?;
                    self.ids.extend(blank.text("id"));
                    self.by_seq.insert(seq, blank);
                    row.set("event_json", json);
                }
            }
            ("identity", Some(blank)) => {
                row.set("event_type", blank.text("type"));
                row.set("message_idempotency_key", ());
            }
            ("active", Some(blank)) if blank.raw("message").is_some() => row.set("context_eligible", 0),
            ("fts", _) => return Ok(row.text("message_id").is_none_or(|id| !self.ids.contains(&id))),
            _ => {}
        }
        Ok(true)
    }
}

impl Writer {
    /// It changes nothing if the gateway has read the transcript back meanwhile.
    pub fn replace_cold_file(&self, session_id: &SessionId, new: &BlankedCold) -> Result<()> {
        let sql = format!(
            "UPDATE {COLD} SET archive_name = ?1, archive_sha256 = ?2, raw_bytes = ?3, archive_bytes = length(?4),
                archive_blob = iif(archive_blob IS NULL, NULL, ?4) WHERE session_id = ?5 AND archive_sha256 = ?6"
        );
        let values = params![new.name, new.checksum, new.raw_bytes, new.bytes, session_id, new.old_checksum];
        self.db.run(&sql, values).map(drop)
    }
}
