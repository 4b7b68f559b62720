//! A store whose tables are whole, while an index has lost entries.

use std::os::unix::fs::FileExt;

use serde_json::json;

use crate::fake_gateway::FakeGateway;
use crate::sandbox::*;

const KEY: &str = "agent:main:hook:z";
const OF_EVENTS: &str = "sqlite_autoindex_transcript_events_1";

/// [`KEY`] sorts last in every index. It has five events, and a row in another table.
fn with_sessions() -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("hook:a", json!({"sessionId": "a"}))]);
    sandbox.seed_agent("main", 3, [(KEY, json!({"sessionId": "z", "age": 40 * DAY}))]);
    let last = json!({"type": "message", "message": {"role": "user", "content": "the last says"}});
    sandbox.append_events("agent:main:hook:a", [json!({"type": "label"})], sandbox.ago(0));
    sandbox.append_events(KEY, [last], sandbox.ago(40 * DAY));
    let board = "CREATE TABLE boards (owner REFERENCES session_nodes ON DELETE CASCADE, tab TEXT);
        CREATE INDEX boards_by_owner ON boards (owner); INSERT INTO boards VALUES ('agent:main:hook:z', 'chart')";
    sandbox.db().execute_batch(board).unwrap();
    sandbox
}

/// Spreads the rowids, so that each table counts as too large to compare for the sake of one key.
fn make_large(sandbox: &Sandbox) {
    for table in sandbox.column("SELECT name FROM sqlite_schema WHERE type = 'table'") {
        sandbox.db().execute_batch(&format!("UPDATE {table} SET rowid = -1000000 WHERE rowid = 1")).unwrap();
    }
}

/// Changes the index's one page, while nothing has the store open.
fn change_page(sandbox: &Sandbox, index: &str, change: impl FnOnce(&mut [u8])) {
    // A pool closes its connections on a thread of its own, so the page may still be in the WAL.
    sandbox.db().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let sql = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = ?";
    let (number, size): (u32, u32) = sandbox.db().query_row(sql, [index], |row| row.try_into()).unwrap();
    let file = std::fs::File::options().read(true).write(true).open(sandbox.store("main").database).unwrap();
    let (mut page, offset) = (vec![0; size as usize], u64::from((number - 1) * size));
    file.read_exact_at(&mut page, offset).unwrap();
    change(&mut page);
    file.write_all_at(&page, offset).unwrap();
}

/// A leaf page has its number of entries in bytes 3 and 4, and from byte 8 on two bytes for the place of each.
fn lose_entries(sandbox: &Sandbox, index: &str, from_end: std::ops::Range<usize>) {
    change_page(sandbox, index, |page| {
        let end = 8 + 2 * usize::from(page[4]);
        page.copy_within(end - 2 * from_end.start..end, end - 2 * from_end.end);
        page[4] -= from_end.len() as u8;
    });
}

#[track_caller]
fn assert_names(ran: Ran, index: &str) {
    let ran = ran.says(index).says("no row is lost");
    assert!(ran.code != Some(0) && !ran.err.contains("backup"), "{}", ran.err);
}

#[test]
fn nothing_that_an_index_hides_is_removed_or_called_complete() {
    for (index, lost, is_read) in [
        (OF_EVENTS, 0..1, true),
        (OF_EVENTS, 1..3, true),
        (OF_EVENTS, 4..5, true),
        (OF_EVENTS, 0..5, true),
        ("starter_windows_by_key", 0..1, true),
        ("sqlite_autoindex_session_windows_1", 0..1, true),
        ("boards_by_owner", 0..1, false),
    ] {
        let sandbox = with_sessions();
        lose_entries(&sandbox, index, lost);
        let reading = ["export out", "export one --key hook:z", "search says", "transcript hook:z"];
        let removing = ["delete hook:z", "cleanup", "move hook:z hook:b", "erase hook:z --yes"];
        for command in reading.iter().filter(|_| is_read).chain(&removing) {
            println!("{index}: {command}");
            assert_names(sandbox.run(command), index);
        }
        sandbox.db().execute_batch("REINDEX").unwrap();
        assert_eq!((sandbox.texts(KEY).len(), sandbox.column("SELECT tab FROM boards").len()), (4, 1));
        sandbox.ok("delete hook:z");
        assert_eq!(sandbox.json("search says --key *:z")["matches"].as_array().unwrap().len(), 4);
    }
}

#[test]
fn a_session_that_the_index_of_keys_has_lost_is_not_called_absent() {
    for is_large in [false, true] {
        let (sandbox, index) = (with_sessions(), "sqlite_autoindex_session_nodes_1");
        if is_large {
            make_large(&sandbox);
        }
        lose_entries(&sandbox, index, 0..1);
        let reading =
            ["export out", "export one --key hook:z", "search says", "transcript hook:z", "sessions", "health"];
        let changing = ["reset hook:z", "archive hook:z", "delete hook:z", "restore hook:z", "move hook:z hook:b"];
        for command in reading.into_iter().chain(changing).chain(["move hook:a hook:z"]) {
            println!("large {is_large}: {command}");
            let ran = sandbox.run(command);
            assert_ne!(ran.code, Some(75), "{}", ran.err);
            assert_names(ran, index);
        }
    }
}

#[test]
fn in_a_large_store_a_few_look_ups_find_what_is_hidden_of_one_key() {
    for (index, lost, is_read) in [
        (OF_EVENTS, 0..1, true),
        (OF_EVENTS, 1..3, true),
        (OF_EVENTS, 0..5, true),
        ("starter_windows_by_key", 0..1, true),
        ("sqlite_autoindex_session_windows_1", 0..1, true),
        ("starter_nodes_by_current", 0..1, true),
        ("sqlite_autoindex_transcript_rewrite_watermarks_1", 0..1, false),
        ("sqlite_autoindex_transcript_event_identities_1", 0..1, false),
        ("notes_by_time", 0..1, false),
    ] {
        let sandbox = with_sessions();
        // A removal may take either index.
        let notes = "CREATE TABLE notes (session_key REFERENCES session_nodes ON DELETE CASCADE, at);
            CREATE INDEX notes_by_time ON notes (session_key, at); CREATE INDEX notes_by_key ON notes (session_key);
            INSERT INTO notes VALUES ('agent:main:hook:a', 1), ('agent:main:hook:z', 1)";
        sandbox.db().execute_batch(notes).unwrap();
        make_large(&sandbox);
        lose_entries(&sandbox, index, lost);
        let reading = ["export one --key hook:z", "transcript hook:z"];
        for command in reading.iter().filter(|_| is_read).chain(&["delete hook:z", "move hook:z hook:b"]) {
            println!("{index}: {command}");
            assert_names(sandbox.run(command), index);
        }
        // They would name the index too, had they compared it whole.
        for command in ["transcript hook:a", "move hook:a hook:c --dry-run", "delete hook:a"] {
            sandbox.ok(command);
        }
    }
}

#[test]
fn in_a_large_store_an_earlier_transcript_is_not_overlooked() {
    let (sandbox, index) = (with_sessions(), "starter_windows_by_key");
    sandbox.seed([("hook:b", json!({}))]);
    sandbox.ok("reset hook:z");
    make_large(&sandbox);
    lose_entries(&sandbox, index, 1..2);
    for command in ["transcript hook:z", "restore hook:z", "delete hook:z", "move hook:z hook:c"] {
        assert_names(sandbox.run(command), index);
    }
}

#[test]
fn a_running_gateway_is_not_asked_to_delete_what_could_not_be_kept() {
    let sandbox = with_sessions();
    lose_entries(&sandbox, OF_EVENTS, 0..1);
    let gateway = FakeGateway::with_sessions(&sandbox);
    assert_names(sandbox.run("delete hook:z"), OF_EVENTS);
    assert!(gateway.changes().is_empty());
}

#[test]
fn a_destroyed_index_is_told_from_a_destroyed_table() {
    let sandbox = with_sessions();
    change_page(&sandbox, OF_EVENTS, |page| page.fill(0));
    for command in ["export out", "search says", "transcript hook:z"] {
        assert_names(sandbox.run(command), OF_EVENTS);
    }
    let sandbox = with_sessions();
    change_page(&sandbox, "transcript_events", |page| page.fill(0));
    let ran = sandbox.run("export out").exits(3).says("table transcript_events");
    assert!(!ran.err.contains("no row is lost"));
}

#[test]
fn a_gap_in_the_numbers_of_a_sound_transcript_is_no_damage() {
    let sandbox = with_sessions();
    sandbox.db().execute_batch("DELETE FROM transcript_events WHERE session_id = 'z' AND seq IN (2, 4)").unwrap();
    for command in ["export out", "transcript hook:z", "delete hook:z"] {
        sandbox.ok(command);
    }
}
