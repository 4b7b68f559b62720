//! The floors on a store that OpenClaw 2026.9.6 made, with its indexes, triggers and search rows.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use indexmap::IndexMap;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params};
use serde::Deserialize;
use serde_json::value::RawValue;
use sessionwarden::model::event::{Event, Reference};
use sha2::{Digest, Sha256};

use super::{BATCH, Listed, Result, put_away, run};

/// As many as the worker deletes in one transaction.
const DELETIONS: usize = 112;
/// Archivings are quick, so the worker's batches of them end by time, at about this many.
const ARCHIVINGS: usize = 1000;

#[derive(Deserialize)]
struct Plan {
    actions: IndexMap<String, String>,
}

/// Carries out the `actions` of `cleanup --dry-run --json`. Each deleted transcript gets a synced file and a row,
/// and each change an undo and a line of history.
pub fn cleanup(db: &Connection, plan: &Path, folder: &Path, now: i64) -> Result<()> {
    let Plan { actions } = serde_json::from_str(&fs::read_to_string(plan)?)?;
    let (mut archived, mut deleted) = (Vec::new(), Vec::<(String, &String)>::new());
    for (key, action) in actions.iter().filter(|(_, action)| *action != "keep") {
        if action.starts_with("archive") {
            archived.push(key);
        } else {
            let mut select = db.prepare_cached("SELECT current_session_id FROM session_nodes WHERE session_key = ?")?;
            deleted.push((select.query_row([key], |row| row.get(0))?, key));
        }
    }
    let staging = folder.join("staging");
    fs::create_dir_all(&staging)?;
    let journal = Journal::open(&staging.with_file_name("journal.sqlite"))?;
    for keys in archived.chunks(ARCHIVINGS) {
        for key in keys {
            let archive = "UPDATE session_nodes SET archived_at = ?2,
                entry_json = json_set(entry_json, '$.archivedAt', ?2, '$.archiveReason', 'age-retention') WHERE session_key = ?1";
            run(db, archive, params![key, now])?;
            run(db, "UPDATE session_nodes SET entry_valid = 1 WHERE session_key = ?", [key])?;
        }
        journal.intend(keys.iter().map(|key| Ok((*key, String::new()))))?;
        db.execute_batch("COMMIT; BEGIN IMMEDIATE")?;
        journal.settle()?;
    }
    deleted.sort();
    let mut compressor = zstd::bulk::Compressor::new(1)?;
    let mut decompressor = zstd::bulk::Decompressor::new()?;
    for batch in deleted.chunks(DELETIONS) {
        let mut files = Vec::new();
        for (id, key) in batch {
            let (blob, name) =
                (compressor.compress(&events(db, id, &mut decompressor)?)?, format!("{id}.jsonl.deleted.zst"));
            let mut file = File::create(staging.join(&name))?;
            file.write_all(&blob)?;
            let row = "INSERT INTO session_transcript_archives (session_id, generation, session_key, reason, encoding,
                archive_blob, archive_sha256, archive_name, created_at, published_at)
                VALUES (?1, lower(hex(randomblob(16))), ?2, 'deleted', 'zstd', ?3, ?4, ?5, ?6, ?6)";
            run(db, row, params![id, key, blob, hex::encode(Sha256::digest(&blob)), name, now])?;
            files.push((file, name));
        }
        journal.intend(batch.iter().map(|(id, key)| Ok((*key, undo(db, id, key)?))))?;
        remove(db, batch)?;
        files.iter().try_for_each(|(file, _)| file.sync_data())?;
        File::open(&staging)?.sync_all()?;
        db.execute_batch("COMMIT; BEGIN IMMEDIATE")?;
        // An archive under its final name would tell the gateway of a deletion that a crash may yet take back.
        files.iter().try_for_each(|(_, name)| fs::rename(staging.join(name), folder.join(name)))?;
        File::open(folder)?.sync_all()?;
        journal.settle()?;
    }
    Ok(db.execute_batch("COMMIT")?)
}

/// The least that lets a change be undone after a crash: one synced commit before the store's, and one after it.
struct Journal(Connection);

impl Journal {
    fn open(path: &Path) -> Result<Self> {
        let db = Connection::open(path)?;
        db.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             CREATE TABLE history (key, undo); CREATE INDEX by_key ON history (key); CREATE TABLE intents (last_row)",
        )?;
        Ok(Self(db))
    }

    fn intend<'a>(&self, changes: impl Iterator<Item = Result<(&'a String, String)>>) -> Result<()> {
        self.0.execute_batch("BEGIN")?;
        for change in changes {
            run(&self.0, "INSERT INTO history VALUES (?, ?)", change?)?;
        }
        Ok(self.0.execute_batch("INSERT INTO intents VALUES (last_insert_rowid()); COMMIT")?)
    }

    fn settle(&self) -> Result<()> {
        run(&self.0, "DELETE FROM intents", [])
    }
}

/// What a restore needs besides the archive: the entry, the transcript's row, and each event's place and time.
fn undo(db: &Connection, id: &str, key: &str) -> Result<String> {
    let mut undo = String::new();
    for (sql, value) in [
        ("SELECT * FROM session_nodes WHERE session_key = ?", key),
        ("SELECT * FROM session_windows WHERE session_id = ?", id),
        ("SELECT seq, created_at FROM transcript_events WHERE session_id = ?", id),
    ] {
        let mut select = db.prepare_cached(sql)?;
        let (columns, mut rows) = (select.column_count(), select.query([value])?);
        while let Some(row) = rows.next()? {
            for column in 0..columns {
                match row.get_ref(column)? {
                    ValueRef::Text(text) => undo.push_str(str::from_utf8(text)?),
                    ValueRef::Integer(number) => undo.push_str(&number.to_string()),
                    _ => {}
                }
                undo.push('\t');
            }
        }
    }
    Ok(undo)
}

fn events(db: &Connection, id: &str, decompressor: &mut zstd::bulk::Decompressor) -> Result<Vec<u8>> {
    let mut select =
        db.prepare_cached("SELECT event_json, event_zstd FROM transcript_events WHERE session_id = ? ORDER BY seq")?;
    let (mut rows, mut lines) = (select.query([id])?, Vec::new());
    while let Some(row) = rows.next()? {
        match row.get_ref(1)?.as_blob_or_null()? {
            Some(frame) => lines.extend(decompressor.decompress(frame, 4 << 20)?),
            None => lines.extend(row.get_ref(0)?.as_bytes()?),
        }
        lines.push(b'\n');
    }
    Ok(lines)
}

/// In the quickest way that is known: the events without their foreign keys, and the search rows in one statement.
fn remove(db: &Connection, batch: &[(String, &String)]) -> Result<()> {
    db.set_db_config(SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
    for table in ["transcript_event_identities", "session_transcript_active_events", "transcript_events"] {
        let sql = format!("DELETE FROM {table} WHERE session_id = ?");
        batch.iter().try_for_each(|(id, _)| run(db, &sql, [id]))?;
    }
    db.set_db_config(SQLITE_DBCONFIG_ENABLE_FKEY, true)?;
    batch.iter().try_for_each(|(_, key)| run(db, "DELETE FROM session_nodes WHERE session_key = ?", [key]))?;
    let ids = serde_json::to_string(&batch.iter().map(|(id, _)| id).collect::<Vec<_>>())?;
    run(db, "DELETE FROM session_transcript_fts_rows WHERE session_id IN (SELECT value FROM json_each(?))", [ids])
}

/// The search text of one message: its row's id, its session, its own id, its role and its text.
type SearchRow = (i64, String, String, String, String);

/// As the import into a starter, with each event's place on the active path and its search text.
pub fn import(db: &Connection, folder: &Path, now: i64) -> Result<()> {
    let index_file = folder.join("sessions.json");
    let index = fs::read_to_string(&index_file)?;
    let (mut files, mut search, mut events) = (Vec::new(), Vec::new(), 0);
    for (key, entry) in serde_json::from_str::<IndexMap<&str, &RawValue>>(&index)? {
        let listed: Listed = serde_json::from_str(entry.get())?;
        let (id, path) = (listed.session_id, listed.path(folder));
        let node =
            "INSERT INTO session_nodes (session_key, current_session_id, entry_json, updated_at) VALUES (?, ?, ?, ?)";
        run(db, node, params![key, id, entry.get(), now])?;
        run(db, "UPDATE session_nodes SET entry_valid = 1 WHERE session_key = ?", [key])?;
        let window =
            "INSERT INTO session_windows (session_id, session_key, created_at, updated_at) VALUES (?1, ?2, ?3, ?3)";
        run(db, window, params![id, key, now])?;
        let watermark = "INSERT INTO transcript_rewrite_watermarks (session_id, generation, updated_at) VALUES (?, lower(hex(randomblob(16))), ?)";
        run(db, watermark, params![id, now])?;
        let mut last_seq = 0;
        for (seq, line) in (0..).zip(fs::read_to_string(&path)?.lines()) {
            search.extend(put_event(db, id, seq, line, now)?);
            (last_seq, events) = (seq, events + 1);
        }
        let state =
            "INSERT INTO session_transcript_index_state (session_id, indexed_seq, needs_rebuild, active_event_count,
            active_message_count, updated_at) VALUES (?1, ?2, 0, ?2, ?2, ?3)";
        run(db, state, params![id, last_seq, now])?;
        files.push(path);
        if events >= BATCH {
            put_search_rows(db, &mut search, now)?;
            db.execute_batch("COMMIT; BEGIN IMMEDIATE")?;
            events = 0;
        }
    }
    put_search_rows(db, &mut search, now)?;
    db.execute_batch("COMMIT")?;
    put_away(folder, &files, index_file)
}

fn put_event(db: &Connection, session: &str, seq: i64, json: &str, now: i64) -> Result<Option<SearchRow>> {
    let event = Event::parse(json).ok_or("not an event")?;
    let (id, message) = (event.id().unwrap_or_default(), event.message());
    let parent = if let Reference::Event(parent) = event.parent() { Some(parent) } else { None };
    let kind = if seq == 0 { "session" } else { "message" };
    let row = "INSERT INTO transcript_events (session_id, seq, created_at, event_json, event_utf8_bytes) VALUES (?, ?, ?, ?, ?)";
    run(db, row, params![session, seq, now, json, json.len() as i64])?;
    let identity = "INSERT INTO transcript_event_identities (session_id, event_id, seq, event_type, parent_id, created_at) VALUES (?, ?, ?, ?, ?, ?)";
    run(db, identity, params![session, id, seq, kind, parent, now])?;
    if seq == 0 {
        return Ok(None);
    }
    let active = "INSERT INTO session_transcript_active_events (session_id, active_position, event_seq, message_position, context_eligible)
        VALUES (?1, ?2 - 1, ?2, ?2 - 1, 1)";
    run(db, active, params![session, seq])?;
    let Some(message) = message else { return Ok(None) };
    let (role, text) = (message.role().unwrap_or_default(), message.content().text());
    if text.is_empty() || !matches!(&*role, "user" | "assistant") {
        return Ok(None);
    }
    run(db, "INSERT INTO session_transcript_fts_rows (session_id, message_id) VALUES (?, ?)", params![session, id])?;
    Ok(Some((db.last_insert_rowid(), session.to_owned(), id.into_owned(), role.into_owned(), text)))
}

/// Together, as FTS5 writes out what it has gathered whenever another statement opens a savepoint.
fn put_search_rows(db: &Connection, rows: &mut Vec<SearchRow>, now: i64) -> Result<()> {
    let sql = "INSERT INTO session_transcript_fts (rowid, text, session_id, message_id, role, timestamp) VALUES (?, ?, ?, ?, ?, ?)";
    rows.drain(..)
        .try_for_each(|(row, session, id, role, text)| run(db, sql, params![row, text, session, id, role, now as f64]))
}
