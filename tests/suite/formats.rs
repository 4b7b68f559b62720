//! What a released worker stored opens whole in this one. `tests/formats/<n>` holds dumps, which never change.

use rusqlite::Connection;
use serde_json::json;
use sessionwarden::journal::{Identity, Journal};

use crate::sandbox::*;

const THREAD: &str = "agent:main:slack:channel:c1:thread:17.2";

/// After one pass over `spool.jsonl` and a crash in its last message, between the store's commit and the journal's.
fn format_1() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "idle", "idleMinutes": 60}}));
    for (path, dump) in [
        ("sessionwarden/journal.sqlite", include_str!("../formats/1/journal.sql")),
        ("agents/main/agent/openclaw-agent.sqlite", include_str!("../formats/1/starter.sql")),
    ] {
        let db = Connection::open(sandbox.write(path, "")).unwrap();
        db.execute_batch(&format!("PRAGMA foreign_keys = OFF; {dump}")).unwrap();
    }
    sandbox
}

#[test]
fn messages_from_then_are_still_known() {
    let sandbox = format_1();
    sandbox.spool_file("again.jsonl", include_str!("../formats/1/spool.jsonl"));
    sandbox.ok("--run-once --job spool-ingest").says("6 duplicate");
    assert_eq!(sandbox.history("create").len(), 5);
    assert_eq!(sandbox.texts(&dm_key("43")), ["interrupted"]);

    let peer = json!({"kind": "channel", "id": "C1"});
    sandbox.ingest(&[json!({"channel": "slack", "peer": peer, "threadId": "17.2", "text": "later"})]).exits(0);
    assert_eq!(sandbox.texts(THREAD), ["in a thread", "System: [2026-06-15T12:00:00.000Z] Disk is 91% full", "later"]);
    sandbox.assert_sound();
}

#[test]
fn changes_from_then_can_be_undone() {
    let sandbox = format_1();
    sandbox.ok("restore hook:deploy");
    sandbox.ok("restore telegram:direct:42");
    assert_eq!(sandbox.texts("hook:deploy"), ["Build 81 failed"]);
    assert_eq!(sandbox.texts(&dm_key("42")), ["before the reset"]);
    assert_eq!(sandbox.entry(&dm_key("42"))["delivery"]["context"]["to"], "telegram:42");
}

#[test]
fn unfinished_work_with_a_gateway_is_read_field_for_field() {
    let sandbox = format_1();
    let path = sandbox.state.join("sessionwarden/journal.sqlite");
    let (journal, db) = (Journal::open(&path).unwrap(), Connection::open(&path).unwrap());
    let stored =
        |table: &str| -> String { db.query_row(&format!("SELECT state FROM {table}"), [], |row| row.get(0)).unwrap() };
    assert_eq!(json!(journal.dispatch(Identity(1, 2)).unwrap()).to_string(), stored("dispatches"));
    assert_eq!(json!(journal.watches().unwrap()[0]).to_string(), stored("watches"));
}
