//! The least that a program can do to put the same rows in the same schema with the same durability:
//! no routing, policy, journal or checks. It reads only what the benchmark writes.
//!
//!     floor ingest DATABASE SPOOL_FOLDER
//!     floor import DATABASE SESSIONS_FOLDER
//!     floor read DATABASE COLUMN
//!     floor import-23 DATABASE SESSIONS_FOLDER
//!     floor cleanup DATABASE PLAN

#[path = "floor_schema_23.rs"]
mod schema_23;

use std::collections::HashMap;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, params};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use sessionwarden::internals::store::{new_event_id, new_id};
use sessionwarden::model::Timestamp;
use sessionwarden::model::time::iso;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// As many as the worker puts in one transaction.
const BATCH: usize = 5000;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [work, database, argument] = &args[..] else {
        return Err("usage: floor ingest|import|read|import-23|cleanup DATABASE ARGUMENT".into());
    };
    let db = Connection::open(database)?;
    if work == "read" {
        return read(&db, argument);
    }
    // Tuned as the worker's is.
    db.execute_batch("PRAGMA cache_size = -10240; PRAGMA wal_autocheckpoint = 4000")?;
    let now = chrono::Utc::now().timestamp_millis();
    if work == "import-23" || work == "cleanup" {
        db.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY; BEGIN IMMEDIATE",
        )?;
        let folder = Path::new(database).with_file_name("../sessions");
        return if work == "cleanup" {
            schema_23::cleanup(&db, argument.as_ref(), &folder, now)
        } else {
            db.execute_batch("PRAGMA cache_size = -20480")?;
            schema_23::import(&db, argument.as_ref(), now)
        };
    }
    db.execute_batch(
        "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
    )?;
    db.execute_batch(include_str!("../../src/store/starter.sql"))?;
    if work == "ingest" { ingest(&db, argument.as_ref(), now) } else { import(&db, argument.as_ref(), now) }
}

/// Steps through every event, and looks at none. Prints how many bytes the column has.
fn read(db: &Connection, column: &str) -> Result<()> {
    let mut select = db.prepare(&format!("SELECT {column} FROM transcript_events"))?;
    let (mut rows, mut bytes) = (select.query([])?, 0);
    while let Some(row) = rows.next()? {
        bytes += row.get_ref(0)?.as_bytes_or_null()?.map_or(0, <[u8]>::len);
    }
    println!("{bytes}");
    Ok(())
}

fn run(db: &Connection, sql: &str, values: impl rusqlite::Params) -> Result<()> {
    db.prepare_cached(sql)?.execute(values)?;
    Ok(())
}

fn put_session(db: &Connection, key: &str, id: &str, entry: &str, now: i64) -> Result<()> {
    let node = "INSERT INTO session_nodes (session_key, current_session_id, entry_json, entry_valid, created_at, updated_at, last_interaction_at)
        VALUES (?1, ?2, ?3, 1, ?4, ?4, ?4) ON CONFLICT DO UPDATE SET entry_json = ?3, updated_at = ?4, last_interaction_at = ?4";
    run(db, node, params![key, id, entry, now])?;
    let window = "INSERT INTO session_windows (session_id, session_key, created_at, updated_at, transcript_updated_at)
        VALUES (?1, ?2, ?3, ?3, ?3) ON CONFLICT DO UPDATE SET updated_at = ?3, transcript_updated_at = ?3";
    run(db, window, params![id, key, now])
}

/// The rows that are written once for a session.
fn begin_transcript(db: &Connection, id: &str, to: Option<&str>, now: i64) -> Result<()> {
    run(db, "INSERT INTO transcript_rewrite_watermarks VALUES (?, ?, lower(hex(randomblob(16))))", params![id, now])?;
    let Some(to) = to else { return Ok(()) };
    run(
        db,
        "INSERT OR IGNORE INTO conversations (conversation_id, peer_id, delivery_target, created_at) VALUES (?1, ?1, ?1, ?2)",
        params![to, now],
    )?;
    run(db, "INSERT INTO session_conversations VALUES (?1, ?2, 'primary', ?3, ?3, NULL)", params![id, to, now])
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head<'a> {
    id: &'a str,
    r#type: &'a str,
    parent_id: Option<&'a str>,
}

fn put_event(
    db: &Connection,
    session: &str,
    seq: i64,
    head: &Head,
    key: Option<&str>,
    json: &str,
    now: i64,
) -> Result<()> {
    run(db, "INSERT INTO transcript_events VALUES (?, ?, ?, ?)", params![session, seq, now, json])?;
    let identity = params![session, seq, now, head.id, head.r#type, head.parent_id, key];
    run(db, "INSERT INTO transcript_event_identities VALUES (?, ?, ?, ?, ?, ?, ?)", identity)
}

#[derive(Deserialize)]
struct Message<'a> {
    id: &'a str,
    #[serde(borrow)]
    peer: Peer<'a>,
    text: &'a RawValue,
}

#[derive(Deserialize)]
struct Peer<'a> {
    id: &'a str,
}

struct Session {
    id: String,
    seq: i64,
    leaf: Option<String>,
    batch: Option<usize>,
}

fn ingest(db: &Connection, folder: &Path, now: i64) -> Result<()> {
    let mut files = fs::read_dir(folder)?.map(|file| Ok(file?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    let (mut sessions, mut read, mut count) = (HashMap::<String, Session>::new(), Vec::<PathBuf>::new(), 0);
    let commit = |read: &mut Vec<PathBuf>| -> Result<()> {
        db.execute_batch("COMMIT; BEGIN IMMEDIATE")?;
        Ok(read.drain(..).try_for_each(fs::remove_file)?)
    };
    let time = iso(Timestamp::from_millis(now));
    for path in files {
        for line in fs::read_to_string(&path)?.lines() {
            let Message { id, peer: Peer { id: peer }, text } = serde_json::from_str(line)?;
            let session = sessions.entry(peer.to_owned()).or_insert_with(|| Session {
                id: new_id(),
                seq: 0,
                leaf: None,
                batch: None,
            });
            if session.batch.replace(count / BATCH) != Some(count / BATCH) {
                let (sid, to) = (&session.id, format!("telegram:{peer}"));
                let address = format!(r#""channel":"telegram","accountId":"default","to":"{to}""#);
                let entry = format!(
                    r#"{{"sessionId":"{sid}","lifecycleRevision":"{sid}","updatedAt":{now},"sessionStartedAt":{now},"createdAt":{now},"lastInteractionAt":{now},"createdVia":"channel","chatType":"direct","delivery":{{"kind":"external","route":{{{address}}},"context":{{{address}}},"origin":{{{address}}}}}}}"#
                );
                put_session(db, &format!("agent:main:telegram:direct:{peer}"), sid, &entry, now)?;
                if session.seq == 0 {
                    begin_transcript(db, sid, Some(&to), now)?;
                    let header =
                        json!({"type": "session", "version": 4, "id": sid, "timestamp": time, "cwd": folder.to_str()});
                    put_event(
                        db,
                        sid,
                        0,
                        &Head { id: sid, r#type: "session", parent_id: None },
                        None,
                        &header.to_string(),
                        now,
                    )?;
                    session.seq = 1;
                }
            }
            let (event_id, key, parent) = (new_event_id(), format!("spool:{id:0>32}"), json!(session.leaf));
            let event = format!(
                r#"{{"type":"message","id":"{event_id}","parentId":{parent},"timestamp":"{time}","message":{{"role":"user","content":{text},"timestamp":{now},"idempotencyKey":"{key}","__openclaw":{{"senderIsOwner":false,"senderId":"{peer}"}}}}}}"#
            );
            put_event(
                db,
                &session.id,
                session.seq,
                &Head { id: &event_id, r#type: "message", parent_id: session.leaf.as_deref() },
                Some(&key),
                &event,
                now,
            )?;
            (session.seq, session.leaf, count) = (session.seq + 1, Some(event_id), count + 1);
            if count % BATCH == 0 {
                commit(&mut read)?;
            }
        }
        read.push(path);
    }
    commit(&mut read)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed<'a> {
    session_id: &'a str,
    session_file: Option<PathBuf>,
    last_to: Option<&'a str>,
}

impl Listed<'_> {
    fn path(&self, folder: &Path) -> PathBuf {
        let named = self.session_file.as_deref().and_then(Path::file_name).map(|name| folder.join(name));
        named.unwrap_or_else(|| folder.join(format!("{}.jsonl", self.session_id)))
    }
}

fn import(db: &Connection, folder: &Path, now: i64) -> Result<()> {
    let index_file = folder.join("sessions.json");
    let index = fs::read_to_string(&index_file)?;
    let (mut files, mut events) = (Vec::new(), 0);
    for (key, entry) in serde_json::from_str::<indexmap::IndexMap<&str, &RawValue>>(&index)? {
        let listed: Listed = serde_json::from_str(entry.get())?;
        put_session(db, key, listed.session_id, entry.get(), now)?;
        begin_transcript(db, listed.session_id, listed.last_to, now)?;
        let path = listed.path(folder);
        for (seq, line) in (0..).zip(fs::read_to_string(&path)?.lines()) {
            put_event(db, listed.session_id, seq, &serde_json::from_str(line)?, None, line, now)?;
            events += 1;
        }
        files.push(path);
        if events >= BATCH {
            db.execute_batch("COMMIT; BEGIN IMMEDIATE")?;
            events = 0;
        }
    }
    db.execute_batch("COMMIT")?;
    put_away(folder, &files, index_file)
}

fn put_away(folder: &Path, files: &[PathBuf], index_file: PathBuf) -> Result<()> {
    let kept = folder.with_file_name("imported");
    fs::create_dir(&kept)?;
    Ok(files
        .iter()
        .chain([&index_file])
        .try_for_each(|path| fs::rename(path, kept.join(path.file_name().unwrap_or_default())))?)
}
