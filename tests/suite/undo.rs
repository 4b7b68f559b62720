//! `history`, `restore`, `reset` and `transcript`.

mod deletions;
mod keepers;
mod live;
mod resets;
mod since;

use serde_json::{Value, json};

use crate::sandbox::*;

fn without_times(mut entry: Value) -> Value {
    entry
        .as_object_mut()
        .unwrap()
        .retain(|field, _| !["updatedAt", "sessionStartedAt", "lastInteractionAt"].contains(&field.as_str()));
    entry
}

fn conversations(sandbox: &Sandbox, key: &str) -> Value {
    sandbox.json(&format!("transcript {key}"))["conversations"].clone()
}

#[test]
fn a_deleted_session_comes_back_whole_and_stays() {
    let (sandbox, key) = (Sandbox::new(json!({})), dm_key("1"));
    sandbox.ingest(&[dm("1", "a", "first"), dm("1", "b", "/new second \u{0} \"é\"\n")]).exits(0);
    let (entry, before) = (sandbox.entry(&key), conversations(&sandbox, &key));
    let events = sandbox.events(&entry["sessionId"]);
    sandbox.configure_worker(
        json!({"retention": {"rules": [{"kind": "direct", "olderThan": "10d", "action": "delete"}]}}),
    );
    for _ in 0..2 {
        sandbox.advance(11 * DAY);
        sandbox.ok("--run-once").says("1 deleted");
        assert!(sandbox.column("SELECT session_id FROM transcript_events").is_empty());
        sandbox.ok(&format!("transcript {key}")).says("first").says("second");

        sandbox.ok(&format!("restore {key}")).says("the deleted session, with 4 events");
        sandbox.ok("--run-once");
        assert_eq!(without_times(sandbox.entry(&key)), without_times(entry.clone()));
        assert_eq!(
            (sandbox.events(&entry["sessionId"]), conversations(&sandbox, &key)),
            (events.clone(), before.clone())
        );
        sandbox.assert_sound();
    }
    sandbox.ok(&format!("history {key}")).says("retention.rules[0] keeps such sessions for 10d").says("restore");
}

#[test]
fn a_deletion_can_be_undone_from_the_row_or_the_file_alone_and_without_the_journal() {
    for lost in ["file", "row", "journal"] {
        let sandbox = Sandbox::new(json!({}));
        sandbox.seed([("hook:a", json!({"age": 40 * DAY}))]);
        let before = conversations(&sandbox, "hook:a");
        sandbox.ok("cleanup");
        match lost {
            "file" => std::fs::remove_dir_all(sandbox.store("main").artifacts).unwrap(),
            "row" => sandbox.db().execute_batch("UPDATE session_transcript_archives SET archive_blob = x'00'").unwrap(),
            _ => std::fs::remove_file(sandbox.state.join(JOURNAL)).unwrap(),
        }
        sandbox.ok("restore hook:a");
        assert_eq!(conversations(&sandbox, "hook:a"), before, "{lost}");
    }
}

#[test]
fn an_archived_session_comes_back_and_the_next_pass_leaves_it() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("direct:1", json!({"age": 40 * DAY}))]);
    sandbox.ok("--run-once").says("1 archived");
    sandbox.run("reset direct:1").exits(1).says("is archived");
    sandbox.ok("restore direct:1");
    sandbox.ok("--run-once").says("1 active");
    assert_eq!(sandbox.texts("direct:1").len(), 2);
}

#[test]
fn a_reset_is_undone_only_while_nothing_newer_is_there() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([(dm_key("1"), json!({"age": DAY, "inputTokens": 7}))]);
    let before = sandbox.entry(&dm_key("1"));
    sandbox.ok("--run-once").says("1 reset");
    sandbox.ok("restore telegram:direct:1").says("before the reset");
    sandbox.ok("--run-once");
    let entry = sandbox.entry(&dm_key("1"));
    assert_eq!((&entry["sessionId"], &entry["inputTokens"]), (&before["sessionId"], &json!(7)));
    sandbox.run("restore telegram:direct:1").exits(1).says("nothing to restore");

    sandbox.ok("reset telegram:direct:1");
    sandbox.ingest(&[dm("1", "a", "newer")]).exits(0);
    sandbox.run("restore telegram:direct:1").exits(1).says("are not overwritten");
    assert_eq!(sandbox.texts(&dm_key("1")), ["newer"]);
    let states = conversations(&sandbox, &dm_key("1"));
    assert_eq!(json!([states[0]["state"], states[1]["state"], states[2]]), json!(["earlier", "current", null]));
}

#[test]
fn a_deleted_key_that_is_in_use_again_is_not_overwritten() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("hook:a", json!({"age": 40 * DAY}))]);
    sandbox.ok("cleanup");
    sandbox.ingest(&[json!({"kind": "hook", "hookId": "a", "text": "again"})]).exits(0);
    sandbox.run("restore hook:a").exits(1).says("a newer session has this key");
    sandbox.ok("transcript hook:a").says("says 1").says("again");
    sandbox.run("restore hook:never").exits(1).says("no such session");
}
