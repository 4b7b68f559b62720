//! `restore` brings back all that a deletion took, or refuses and keeps the undo.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rusqlite::Connection;
use serde_json::json;

use crate::sandbox::*;

const DELETE_DMS: &str = r#"{retention: {rules: [{key: "*:direct:1", olderThan: "10d", action: "delete"}]}}"#;

/// Tables that the worker has never heard of, tied to a session in each way that there is.
const UNKNOWN_TABLES: &str = r#"
    CREATE TABLE "odd ""tabs""" (owner TEXT REFERENCES Session_Nodes ON DELETE CASCADE, tab TEXT, PRIMARY KEY (owner, tab)) WITHOUT ROWID;
    CREATE TABLE widgets (owner, tab, html BLOB, ratio REAL, note DEFAULT 'unset', twice AS (ratio * 2),
        FOREIGN KEY (owner, tab) REFERENCES "odd ""tabs""" (owner, tab) ON DELETE CASCADE);
    CREATE TABLE traces (id TEXT REFERENCES session_windows (session_id) ON DELETE CASCADE, body TEXT);
    CREATE TABLE reactions (id, seq, mark, FOREIGN KEY (id, seq) REFERENCES transcript_events ON DELETE CASCADE);
    CREATE TABLE people (name TEXT PRIMARY KEY);
    CREATE TABLE inputs (number INTEGER PRIMARY KEY, owner REFERENCES session_nodes ON DELETE CASCADE,
        id REFERENCES session_windows ON DELETE CASCADE, sender REFERENCES people);
    ALTER TABLE session_windows ADD COLUMN future TEXT;

    INSERT INTO "odd ""tabs""" SELECT session_key, 'main' FROM session_nodes;
    INSERT INTO widgets (owner, tab, html, ratio, note) SELECT session_key, 'main', x'00ff3c', 9e999, NULL FROM session_nodes;
    INSERT INTO widgets (owner, tab, html, ratio, note) SELECT session_key, 'main', CAST(x'eda0bd' AS TEXT), 0.1, -9223372036854775808 FROM session_nodes;
    INSERT INTO traces SELECT session_id, 'TRACE' || char(10, 0) FROM session_windows;
    INSERT INTO reactions SELECT session_id, seq, '+1' FROM transcript_events WHERE seq = 1;
    INSERT INTO people SELECT session_key FROM session_nodes;
    INSERT INTO inputs (owner, id, sender) SELECT session_key, session_id, session_key FROM session_windows;
    UPDATE session_windows SET future = 'kept', hook_external_content_source = 'gmail', reason = 'fork';
    UPDATE session_nodes SET owner_actor_type = 'human', owner_actor_id = 'ada', owner_assigned_at = 7;
    UPDATE session_conversations SET route_context_json = '{}';
    UPDATE transcript_events SET created_at = seq + 5;
    UPDATE transcript_event_identities SET created_at = seq + 5;"#;

/// Two DMs. The first has two conversations, and a rule is due to delete it.
fn two_sessions(messages: usize) -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    let mut lines = vec![dm("1", "a", "first"), dm("1", "b", "/new second"), dm("2", "a", "bystander")];
    lines.extend((1..messages).map(|number| dm("1", &number.to_string(), "more")));
    sandbox.ingest(&lines).exits(0);
    sandbox.write("sessionwarden/config.json5", DELETE_DMS);
    sandbox.advance(11 * DAY);
    sandbox
}

/// Every row of every table, without the times that a restore moves on.
fn rows(sandbox: &Sandbox) -> BTreeMap<String, Vec<String>> {
    let db = sandbox.db();
    let tables = sandbox.column("SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'schema_meta'");
    let rows_of = |table: &str| {
        let mut select = db.prepare(&format!("SELECT * FROM \"{}\"", table.replace('"', "\"\""))).unwrap();
        let moves_on = |column: &str| {
            [
                ("session_nodes", "updated_at"),
                ("session_nodes", "entry_json"),
                ("session_windows", "transcript_updated_at"),
            ]
            .contains(&(table, column))
        };
        let columns: Vec<usize> =
            (0..select.column_count()).filter(|n| !moves_on(select.column_name(*n).unwrap())).collect();
        let show = |row: &rusqlite::Row| Ok(columns.iter().map(|n| format!("{:?}", row.get_ref_unwrap(*n))).collect());
        let mut rows: Vec<String> = select.query_map([], show).unwrap().map(Result::unwrap).collect();
        rows.sort();
        rows
    };
    tables.iter().map(|table| (table.clone(), rows_of(table))).collect()
}

fn archive_of(sandbox: &Sandbox, session_id: &serde_json::Value) -> PathBuf {
    let mut files = sandbox.archive_files().into_iter();
    files.find(|path| path.to_string_lossy().contains(session_id.as_str().unwrap())).unwrap()
}

fn kept_parts(sandbox: &Sandbox) -> i64 {
    let journal = sandbox.journal();
    journal.query_row("SELECT count(*) FROM kept_rows", [], |row| row.get(0)).unwrap()
}

#[test]
fn every_row_and_column_that_cascades_comes_back() {
    for messages in [1, 3100] {
        let sandbox = two_sessions(messages);
        sandbox.db().execute_batch(UNKNOWN_TABLES).unwrap();
        let before = rows(&sandbox);
        sandbox.ok("cleanup");
        let after = rows(&sandbox);
        assert_eq!(["widgets", "traces", "reactions", "inputs"].map(|table| after[table].len()), [2, 1, 1, 1]);
        sandbox.db().execute("DELETE FROM people WHERE name = ?", [dm_key("1")]).unwrap();

        sandbox.ok("restore telegram:direct:1");
        for (table, rows) in rows(&sandbox) {
            assert!(rows == before[&table], "{table}: {:?} became {:?}", before[&table].first(), rows.first());
        }
        assert_eq!(kept_parts(&sandbox), 0);
        sandbox.assert_sound();
    }
}

#[test]
fn a_session_that_starts_during_a_large_deletion_inherits_nothing() {
    let sandbox = two_sessions(3100);
    sandbox.db().execute_batch(UNKNOWN_TABLES).unwrap();
    sandbox.crash("cleanup", "after-step");
    sandbox.ingest(&[dm("1", "new", "someone new")]).exits(0);
    let owned = "SELECT owner FROM widgets UNION SELECT session_key FROM session_nodes WHERE owner_actor_id NOT NULL";
    assert_eq!(sandbox.column(owned), [dm_key("2")]);
}

#[test]
fn a_missing_damaged_or_short_archive_is_refused_and_the_undo_stays() {
    for which in ["sessionId", "previousSessionId"] {
        let sandbox = two_sessions(3);
        let entry = sandbox.entry(&dm_key("1"));
        sandbox.ok("cleanup");
        sandbox.db().execute_batch("DELETE FROM session_transcript_archives").unwrap();
        let path = archive_of(&sandbox, &entry[which]);
        let whole = std::fs::read(&path).unwrap();
        let text = zstd::decode_all(whole.as_slice()).unwrap();
        let header = zstd::encode_all(text.split_inclusive(|byte| *byte == b'\n').next().unwrap(), 1).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        let damages = [
            (Some(header), "holds only 1 of"),
            (Some(flipped), "cannot be read"),
            (Some(whole[..whole.len() - 9].to_vec()), "cannot be read"),
            (Some(Vec::new()), "cannot be read"),
            (None, "is missing from"),
        ];
        let before = rows(&sandbox);
        for (content, complaint) in damages {
            content.map_or_else(|| std::fs::remove_file(&path), |bytes| std::fs::write(&path, bytes)).unwrap();
            sandbox.run("restore telegram:direct:1").exits(1).says(complaint).says(entry[which].as_str().unwrap());
            assert!(rows(&sandbox) == before);
            sandbox.ok("--run-once --job reclaim");
        }
        std::fs::write(&path, whole).unwrap();
        sandbox.ok("restore telegram:direct:1").says("with 6 events");
    }
}

#[test]
fn an_archive_from_an_older_journal_has_to_be_there_too() {
    let sandbox = two_sessions(1);
    let entry = sandbox.entry(&dm_key("1"));
    sandbox.ok("cleanup");
    sandbox.journal().execute_batch("DELETE FROM kept_rows").unwrap();
    sandbox.db().execute_batch("UPDATE session_transcript_archives SET archive_blob = x'00'").unwrap();
    let path = archive_of(&sandbox, &entry["previousSessionId"]);
    let whole = std::fs::read(&path).unwrap();
    std::fs::write(&path, zstd::encode_all(b"{}\n".as_slice(), 1).unwrap()).unwrap();
    sandbox.run("restore telegram:direct:1").exits(1).says("does not match its checksum");
    sandbox.db().execute_batch("DELETE FROM session_transcript_archives").unwrap();
    std::fs::remove_file(&path).unwrap();
    sandbox.run("restore telegram:direct:1").exits(1).says("is missing from");
    std::fs::write(&path, whole).unwrap();
    sandbox.ok("restore telegram:direct:1").says("with 4 events");
}

#[test]
fn rows_that_no_longer_fit_are_refused_unless_the_operator_takes_what_is_left() {
    let sandbox = two_sessions(1);
    let entry = sandbox.entry(&dm_key("1"));
    sandbox.db().execute_batch(UNKNOWN_TABLES).unwrap();
    sandbox.ok("cleanup");
    let upgrade = "DROP TABLE traces; ALTER TABLE widgets DROP COLUMN html; INSERT OR REPLACE INTO inputs (number) VALUES (1), (2), (3)";
    sandbox.db().execute_batch(upgrade).unwrap();
    let before = rows(&sandbox);
    sandbox
        .run("restore telegram:direct:1")
        .exits(1)
        .says("table traces")
        .says("widgets.html")
        .says("fits into inputs");
    assert!(rows(&sandbox) == before);

    sandbox.db().execute_batch("DELETE FROM session_transcript_archives").unwrap();
    std::fs::remove_file(archive_of(&sandbox, &entry["previousSessionId"])).unwrap();
    sandbox
        .run("restore --partial telegram:direct:1")
        .exits(3)
        .says("part of the deleted session, with 2 events")
        .says("is missing");
    assert_eq!(sandbox.texts(&dm_key("1")), ["second"]);
    sandbox.assert_sound();
}

#[test]
fn a_transcript_that_another_key_took_over_is_not_asked_for() {
    let sandbox = two_sessions(1);
    let entry = sandbox.entry(&dm_key("1"));
    sandbox.seed([("direct:heir", json!({"previousSessionId": entry["previousSessionId"]}))]);
    sandbox.db().execute_batch(UNKNOWN_TABLES).unwrap();
    let inputs = rows(&sandbox)["inputs"].clone();
    sandbox.ok("cleanup");
    sandbox.ok("restore telegram:direct:1").says("with 2 events");
    assert_eq!(rows(&sandbox)["inputs"], inputs);
}

#[test]
fn kept_rows_go_with_an_archive_that_a_limit_destroys_and_with_a_deletion_that_did_not_commit() {
    for by_gateway in [false, true] {
        let sandbox = two_sessions(1);
        sandbox.crash("cleanup", "after-intent");
        assert_eq!(kept_parts(&sandbox), 3);
        sandbox.ok("--run-once --job reclaim");
        assert_eq!(kept_parts(&sandbox), 0);

        sandbox.ok("cleanup");
        let journal = sandbox.state.join(JOURNAL);
        let kept: Vec<u8> =
            Connection::open(&journal).unwrap().query_row("SELECT rows FROM kept_rows", [], |row| row.get(0)).unwrap();
        sandbox
            .write("openclaw.json", json!({"session": {"maintenance": {"resetArchiveRetention": "1d"}}}).to_string());
        if by_gateway {
            sandbox.db().execute_batch("DELETE FROM session_transcript_archives").unwrap();
            std::fs::remove_dir_all(sandbox.store("main").artifacts).unwrap();
        }
        sandbox.advance(2 * DAY);
        sandbox.ok("--run-once --job reclaim");
        assert_eq!(kept_parts(&sandbox), 0);
        assert!(memchr::memmem::find(&std::fs::read(&journal).unwrap(), &kept[..64]).is_none());
    }
}

#[test]
fn a_worktree_or_a_tombstone_is_left_to_the_gateway() {
    let worktree = json!({"worktree": {"id": "w1", "branch": "openclaw/w1", "repoRoot": "/r"}});
    for fields in [worktree, json!({"mainRestartRecovery": {"tombstone": {"reason": "gave up"}}})] {
        let sandbox = Sandbox::new(json!({}));
        sandbox.seed([("dashboard:a", with(json!({"archivedAt": 5, "archiveReason": "manual"}), fields))]);
        let before = sandbox.entry("dashboard:a");
        sandbox.run("restore dashboard:a").exits(75).says("stays archived").says("start the gateway");
        assert_eq!(sandbox.entry("dashboard:a"), before);
    }
}

#[test]
fn a_deleted_worktree_session_comes_back_archived() {
    let sandbox = two_sessions(1);
    sandbox.ok("cleanup");
    // As if the gateway had deleted it, and removed its worktree.
    let journal = sandbox.journal();
    journal
        .execute_batch("UPDATE history SET undo = json_set(undo, '$.entry.worktree.id', 'w1') WHERE deed = 'delete'")
        .unwrap();
    sandbox.ok("restore telegram:direct:1").says("It is archived").says("restore it once more");
    assert_eq!(
        (sandbox.active_keys(), sandbox.texts(&dm_key("1"))),
        (vec!["telegram:direct:2".to_owned()], vec!["second".to_owned()])
    );
}
