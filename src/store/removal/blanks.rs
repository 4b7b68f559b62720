//! Putting blanks in the place of erased events, and removing the rows that repeat their text.
//!
//! No event's `seq` or position changes, nor the time at which the transcript changed: a turn checks all three.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufWriter, Write};
use std::path::Path;

use rusqlite::{Row, params};
use sha2::{Digest, Sha256};

use super::PURGE_STEP_ROWS;
use crate::base::sqlite::Sql;
use crate::base::{Context, Error, Result, files};
use crate::journal::ConversationToErase;
use crate::model::{SessionId, erased};
use crate::store::archives::compress;
use crate::store::shape::SearchIndex;
use crate::store::tables::{SEARCH, SEARCH_IDS};
use crate::store::transcript::{Order, decode};
use crate::store::{Archive, EventHead, Reader, Writer};

/// The file that is being written. A run after a crash takes it over.
pub(super) const DRAFT: &str = ".sessionwarden-erasing";

/// The gateway's debugging record of each turn. It has the whole prompt, so also the messages of earlier turns.
const TRAJECTORY: &str = "trajectory_runtime_events";

/// Each table that can repeat a conversation's text, with its rows that do. `?1` is the transcript, `?2` the key, and
/// `?3` and `?4` are when the conversation began and ended.
const BESIDE: [(&str, &str); 6] = [
    ("acp_parent_stream_events", "session_id = ?1 AND created_at BETWEEN ?3 AND ?4"),
    (
        "session_pending_inputs",
        "session_key = ?2 AND session_id = ?1 AND accepted_at BETWEEN ?3 AND ?4
        AND (state != 'queued' OR consumed_event_id IN
            (SELECT event_id FROM transcript_event_identities WHERE session_id = ?1 AND created_at <= ?4))",
    ),
    ("session_input_completions", "session_id = ?1 AND completed_at BETWEEN ?3 AND ?4"),
    ("context_engine_turn_outbox", "session_id = ?1 AND created_at BETWEEN ?3 AND ?4"),
    ("heartbeat_outcomes", "session_key = ?2 AND occurred_at BETWEEN ?3 AND ?4"),
    ("conversation_deliveries", DELIVERED),
];
const DELIVERED: &str =
    "source_session_key = ?2 AND created_at BETWEEN ?3 AND ?4 AND status NOT IN ('created', 'queued')";

/// An event to blank, as it was when it was read.
pub struct MarkedRow {
    seq: i64,
    digest: u64,
}

fn digest(json: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    json.hash(&mut hasher);
    hasher.finish()
}

/// The kept rows of a transcript, or of its key, less those that can repeat its text.
pub fn without_text(kept: &[u8]) -> Result<Vec<u8>> {
    let mut tables = vec![TRAJECTORY, "session_progress_cards", "cache_entries"];
    tables.extend(BESIDE.map(|(table, _)| table));
    super::kept::without_tables(kept, &tables)
}

/// Writes a file anew, at one stroke. It keeps its time, and is compressed if its name says so.
pub fn replace_file(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let (folder, draft) = (path.parent().unwrap_or(path), path.with_file_name(DRAFT));
    files::create_private_dir(folder)?;
    let file = files::open_private(&draft)?;
    let write = || {
        file.set_len(0)?;
        let mut out = BufWriter::new(&file);
        if path.extension().is_some_and(|end| end == "zst") {
            compress(&mut out, fill)?
        } else {
            fill(&mut out)?
        }
        out.flush()?;
        if let Some(old) = files::if_exists(path.metadata())? {
            file.set_modified(old.modified()?)?;
        }
        file.sync_all()?;
        fs::rename(&draft, path)?;
        files::sync_dir(folder)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft))).at(path)
}

impl Reader {
    /// `is_marked` gets each event that can be read, oldest first. The others go into `unreadable`.
    pub fn marked_rows(
        &self,
        session_id: &SessionId,
        mut is_marked: impl FnMut(&str) -> bool,
        unreadable: &mut Vec<Error>,
    ) -> Result<Vec<MarkedRow>> {
        let mut rows = Vec::new();
        self.walk(session_id, self.event_columns(), Order::OldestFirst, |row| {
            match decode(row).context(|| format!("transcript {session_id}")) {
                Ok(json) if is_marked(&json) => rows.push(MarkedRow { seq: row.get(0)?, digest: digest(&json) }),
                Ok(_) => {}
                Err(error) => unreadable.push(error),
            }
            Ok(true)
        })?;
        Ok(rows)
    }
}

impl Writer {
    /// Meanwhile SQLite overwrites what it frees. That leaves less in a store that cannot be written anew at once.
    pub fn zeroing<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.db.pragma_update(None, "secure_delete", true)?;
        let worked = work();
        self.db.pragma_update(None, "secure_delete", false)?;
        worked
    }

    /// A row that has changed since it was read is left.
    pub fn blank_rows(&self, session_id: &SessionId, rows: &[MarkedRow]) -> Result<()> {
        let select = format!(
            "SELECT seq, {} FROM transcript_events stored WHERE session_id = ? AND seq = ?",
            self.event_columns()
        );
        let mut ids = Vec::new();
        for MarkedRow { seq, digest: expected } in rows {
            let read = |row: &Row| Ok(decode(row).ok().map(String::from));
            let json = self.db.one(&select, params![session_id, seq], read)?.flatten();
            let Some(json) = json.filter(|json| digest(json) == *expected) else { continue };
            let blank = erased::blank(&json)?;
            let head = EventHead::parse(&blank)?;
            let also = match self.shape.compresses_events() {
                true => ", event_utf8_bytes = octet_length(?3), event_zstd = NULL, navigation_json = NULL",
                false => "",
            };
            let sql = format!("UPDATE transcript_events SET event_json = ?3{also} WHERE session_id = ?1 AND seq = ?2");
            self.db.run(&sql, params![session_id, seq, blank])?;
            self.db.run(
                "UPDATE transcript_event_identities SET event_type = ?, message_idempotency_key = NULL
                 WHERE session_id = ? AND event_id = ? AND seq = ?",
                params![head.kind, session_id, head.id, seq],
            )?;
            if self.shape.has_column("session_transcript_active_events", "context_eligible") {
                self.db.run(
                    "UPDATE session_transcript_active_events SET context_eligible = 0
                     WHERE session_id = ? AND event_seq = ? AND message_position NOT NULL",
                    params![session_id, seq],
                )?;
            }
            ids.extend(head.id.map(String::from));
        }
        let search = match self.shape.search_index() {
            SearchIndex::Absent => return Ok(()),
            SearchIndex::Plain => SEARCH,
            SearchIndex::Mapped => SEARCH_IDS,
        };
        let sql =
            format!("DELETE FROM {search} WHERE session_id = ? AND message_id IN (SELECT value FROM json_each(?))");
        self.db.run(&sql, params![session_id, serde_json::to_string(&ids)?]).map(drop)
    }

    pub fn replace_archive(&self, archive: &Archive, bytes: &[u8]) -> Result<()> {
        let sql = "UPDATE session_transcript_archives SET archive_blob = ?, archive_sha256 = ?
            WHERE session_id = ? AND archive_name = ?";
        self.db.run(sql, params![bytes, hex::encode(Sha256::digest(bytes)), archive.session_id, archive.name]).map(drop)
    }

    /// False once none is left.
    pub fn remove_some_trajectory(&self, session_id: &SessionId) -> Result<bool> {
        let sql = format!(
            "DELETE FROM {TRAJECTORY} WHERE rowid IN (SELECT rowid FROM {TRAJECTORY} WHERE session_id = ? LIMIT ?)"
        );
        // Its rows are far larger than events.
        Ok(self.shape.has_table(TRAJECTORY) && self.db.run(&sql, params![session_id, PURGE_STEP_ROWS / 40])? > 0)
    }

    pub fn remove_rows_beside(&self, conversation: &ConversationToErase) -> Result<()> {
        let (Some(key), Some((from, to))) = (&conversation.key, conversation.span()) else { return Ok(()) };
        // Only the deliveries lead to their progress, so it goes first.
        if self.shape.has_table("conversation_deliveries") && self.shape.has_table("cache_entries") {
            let sql = format!(
                "DELETE FROM cache_entries WHERE scope = 'conversation-progress'
                 AND key IN (SELECT operation_id FROM conversation_deliveries WHERE {DELIVERED})"
            );
            self.db.run(&sql, params![conversation.session_id, key, from, to])?;
        }
        for (table, condition) in BESIDE.iter().filter(|(table, _)| self.shape.has_table(table)) {
            // Before that column, a row went when its input was taken.
            let condition = match self.shape.has_column(table, "consumed_event_id") {
                true => condition.to_string(),
                false => condition.replace("consumed_event_id", "NULL"),
            };
            let sql = format!("DELETE FROM {table} WHERE {condition}");
            self.db.run(&sql, params![conversation.session_id, key, from, to])?;
        }
        Ok(())
    }
}
