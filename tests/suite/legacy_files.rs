//! Legacy stores for tests, and what an import has made of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::sandbox::*;

/// Two hours before a sandbox's clock starts.
pub const T0: i64 = 1_781_517_600_000;
pub const FOLDER: &str = "agents/main/sessions";

pub type Files = BTreeMap<String, Vec<u8>>;

pub fn line(record: &Value) -> Vec<u8> {
    format!("{record}\n").into_bytes()
}

pub fn text(number: usize) -> String {
    format!("message {number} caffè")
}

/// The `number`th of a chain, counted from 1.
pub fn message(number: usize, text: &str) -> Value {
    let (role, at) = (if number % 2 == 1 { "user" } else { "assistant" }, T0 + number as i64 * 1000);
    json!({
        "type": "message",
        "id": format!("e{number}"),
        "parentId": (number > 1).then(|| format!("e{}", number - 1)),
        "timestamp": iso(at),
        "message": {"role": role, "content": [{"type": "text", "text": text}], "timestamp": at},
    })
}

pub fn replace(bytes: &[u8], old: &str, new: &[u8]) -> Vec<u8> {
    let parts: Vec<_> = str::from_utf8(bytes).unwrap().split(old).map(str::as_bytes).collect();
    assert!(parts.len() > 1, "no {old} to replace");
    parts.join(new)
}

/// A healthy session, for a test to spoil.
#[derive(Clone)]
pub struct Old {
    pub key: String,
    pub file: String,
    pub entry: Value,
    pub header: Value,
    /// The header, then the messages.
    pub lines: Vec<Vec<u8>>,
}

impl Old {
    pub fn new(name: &str, messages: usize) -> Self {
        let (id, file) = (format!("id-{name}"), format!("id-{name}.jsonl"));
        let header = json!({"type": "session", "version": 3, "id": id, "timestamp": iso(T0), "cwd": "/w"});
        let events = (1..=messages).map(|number| line(&message(number, &text(number))));
        Self {
            key: format!("agent:main:explicit:{name}"),
            entry: json!({"sessionId": id, "updatedAt": T0 + messages as i64 * 1000, "sessionFile": file}),
            lines: [line(&header)].into_iter().chain(events).collect(),
            file,
            header,
        }
    }

    pub fn keyed(self, key: &str) -> Self {
        Self { key: key.into(), ..self }
    }

    pub fn with(self, fields: Value) -> Self {
        Self { entry: with(self.entry, fields), ..self }
    }

    pub fn without(&mut self, field: &str) {
        self.entry.as_object_mut().unwrap().shift_remove(field);
    }
}

/// An empty key leaves a session out of the index, and an empty file name leaves out its transcript.
pub fn files_of(sessions: &[Old]) -> Files {
    let listed = sessions.iter().filter(|old| !old.key.is_empty());
    let index = Value::Object(listed.map(|old| (old.key.clone(), old.entry.clone())).collect());
    let transcripts =
        sessions.iter().filter(|old| !old.file.is_empty()).map(|old| (old.file.clone(), old.lines.concat()));
    transcripts.chain([("sessions.json".into(), format!("{index:#}\n").into_bytes())]).collect()
}

pub fn files_in(folder: &Path) -> Files {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    paths.map(|path| (path.file_name().unwrap().to_str().unwrap().to_owned(), fs::read(&path).unwrap())).collect()
}

/// Each repair of an import's first store as `kind@line`.
pub fn repairs(result: &Value) -> Vec<String> {
    let repairs = result["stores"][0]["repairs"].as_array().unwrap();
    repairs.iter().map(|repair| format!("{}@{}", repair["kind"].as_str().unwrap(), repair["line"])).collect()
}

impl Sandbox {
    /// The files get a fixed time, so that two sandboxes import alike.
    pub fn put_files(&self, folder: &str, files: &Files) {
        for (name, content) in files {
            let file = fs::File::open(self.write(&format!("{folder}/{name}"), content)).unwrap();
            file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_millis(T0 as u64 + 60_000)).unwrap();
        }
    }

    pub fn put_legacy(&self, sessions: &[Old]) -> Files {
        let files = files_of(sessions);
        self.put_files(FOLDER, &files);
        files
    }

    pub fn with_legacy(sessions: &[Old]) -> Self {
        let sandbox = Self::new(json!({}));
        sandbox.put_legacy(sessions);
        sandbox
    }

    pub fn originals(&self, number: u32) -> PathBuf {
        self.state.join(format!("{FOLDER}/imported/sessions-{number}"))
    }

    /// Every file has moved to the originals unchanged, apart from the archives, which stay.
    #[track_caller]
    pub fn assert_put_away(&self, files: &Files, number: u32) {
        let is_archive = |name: &str| name.contains(".jsonl.");
        let (left, moved): (Files, Files) = files.clone().into_iter().partition(|(name, _)| is_archive(name));
        let mut kept = files_in(&self.originals(number));
        assert!(kept.remove("repairs.json").is_some());
        assert!(kept == moved, "kept {:?} of {:?}", kept.keys(), moved.keys());
        assert!(files_in(&self.state.join(FOLDER)) == left);
    }

    /// Half surrogates are replaced, since a `Value` cannot hold them.
    pub fn parsed_events(&self, session_id: &str) -> Vec<Value> {
        let events = self.events(&json!(session_id));
        events.iter().map(|json| serde_json::from_str(&json.replace("\\ud83d", "?")).unwrap()).collect()
    }

    /// The texts that a gateway reaches from the transcript's last event, oldest first.
    pub fn reachable(&self, session_id: &str) -> Vec<String> {
        let events = self.parsed_events(session_id);
        let parent = |child: &&Value| events.iter().find(|event| event["id"] == child["parentId"]);
        let path = std::iter::successors(events.last(), parent).take(events.len());
        let mut texts: Vec<_> =
            path.filter_map(|event| event["message"]["content"][0]["text"].as_str().map(String::from)).collect();
        texts.reverse();
        texts
    }

    /// All that an import decides, in an order that does not depend on how it was interrupted.
    pub fn dump(&self) -> Vec<String> {
        let mut queries = vec![
            "SELECT session_key || entry_json FROM session_nodes",
            "SELECT concat_ws(' ', session_id, session_key, created_at, primary_conversation_id) FROM session_windows",
            "SELECT concat_ws(' ', session_id, seq, created_at, event_json) FROM transcript_events",
            "SELECT concat_ws(' ', session_id, seq, event_id, parent_id, event_type) FROM transcript_event_identities",
            "SELECT session_id FROM transcript_rewrite_watermarks",
        ];
        if self.db().table_exists(None, "session_transcript_fts").unwrap() {
            queries.extend([
                "SELECT concat_ws(' ', session_id, indexed_seq, leaf_event_id, needs_rebuild, active_event_count, active_message_count)
                 FROM session_transcript_index_state",
                "SELECT concat_ws(' ', session_id, active_position, event_seq, message_position) FROM session_transcript_active_events",
                "SELECT concat_ws(' ', r.session_id, r.message_id, f.text) FROM session_transcript_fts_rows r
                 LEFT JOIN session_transcript_fts f ON f.rowid = r.id",
            ]);
        }
        queries.iter().flat_map(|query| self.column(&format!("{query} ORDER BY 1"))).collect()
    }

    /// Gives an empty store the version and the columns that an import into schema 23 writes to.
    /// The gateway tests do the same with a real one.
    pub fn imitate_schema_23(&self) {
        self.seed::<&str>([]);
        let tables = "
            PRAGMA user_version = 23; UPDATE schema_meta SET schema_version = 23;
            ALTER TABLE transcript_events ADD event_zstd; ALTER TABLE transcript_events ADD event_utf8_bytes;
            CREATE TABLE session_transcript_index_state (session_id PRIMARY KEY, updated_at, needs_rebuild, indexed_seq,
                leaf_event_id, active_message_count, active_event_count);
            CREATE TABLE session_transcript_active_events (session_id, event_seq, active_position, message_position,
                context_eligible, UNIQUE (session_id, active_position));
            CREATE TABLE session_transcript_fts_rows (id INTEGER PRIMARY KEY, message_id, session_id);
            CREATE VIRTUAL TABLE session_transcript_fts USING fts5(text, role, session_id, message_id, timestamp);";
        self.db().execute_batch(tables).unwrap();
    }
}
