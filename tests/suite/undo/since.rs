//! `restore --since`, and the filters of `history`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::fake_gateway::FakeGateway;
use crate::sandbox::*;

const UNDO: &str = "restore --since 1h --yes";

/// Customers 1 to 3, last seen 10, 20 and 30 days ago. Only a rule resets them.
fn with_customers() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "idle"}, "maintenance": {"pruneAfter": "365d"}}));
    sandbox.seed((1..=3).map(|number| (dm_key(&number.to_string()), json!({"age": number * 10 * DAY}))));
    sandbox
}

/// Without the field that a reset adds for good.
fn entries_of(sandbox: &Sandbox) -> BTreeMap<String, Value> {
    let mut entries = sandbox.entries();
    entries.values_mut().for_each(|entry| drop(entry.as_object_mut().unwrap().remove("usageFamilyKey")));
    entries
}

fn set_rule(sandbox: &Sandbox, older_than: &str, action: &str) {
    let rule = json!({"name": "Wrong", "kind": "direct", "olderThan": older_than, "action": action});
    sandbox.configure_worker(match action {
        "reset" => json!({"reset": {"rules": [{"name": "Wrong", "kind": "direct", "olderThan": older_than}]}}),
        _ => json!({"retention": {"rules": [rule]}}),
    });
}

/// Each row's key, with what it undoes or else "left".
fn rows(undone: &Value) -> Vec<(String, String)> {
    let row = |row: &Value| {
        let what = if row["done"] == true { row["undoes"].as_str().unwrap() } else { "left" };
        (row["key"].as_str().unwrap().rsplit(':').next().unwrap().to_owned(), what.to_owned())
    };
    undone["sessions"].as_array().unwrap().iter().map(row).collect()
}

#[track_caller]
fn assert_rows(ran: Ran, expected: &[(&str, &str)]) {
    let expected: Vec<_> = expected.iter().map(|(key, what)| (key.to_string(), what.to_string())).collect();
    assert_eq!(rows(&ran.json()), expected);
}

#[test]
fn a_wrong_rule_is_undone_as_if_it_had_never_run_but_not_while_it_stands() {
    for action in ["archive", "delete", "erase", "reset"] {
        let sandbox = with_customers();
        let (entries, texts) = (sandbox.entries(), sandbox.texts(&dm_key("2")));
        set_rule(&sandbox, "5d", action);
        sandbox.ok("--run-once");
        let taken = sandbox.entries();
        assert_ne!(taken, entries, "{action}");

        sandbox.run(UNDO).exits(1).says("it would be taken again").says("Wrong").says("Undid 0 of 3 changes");
        set_rule(&sandbox, "90d", action);
        sandbox.ok("restore --since 1h --dry-run").says("would undo 3 of 3 changes").says("by Wrong");
        sandbox.run("restore --since 1h").exits(2).says("--yes");
        assert_eq!(sandbox.entries(), taken, "{action}");

        sandbox.ok("restore --since 1h --rule wrong --yes").says("Undid 3 of 3 changes");
        assert_eq!((entries_of(&sandbox), sandbox.texts(&dm_key("2"))), (entries.clone(), texts), "{action}");
        let waiting: i64 =
            sandbox.journal().query_row("SELECT count(*) FROM operations", [], |row| row.get(0)).unwrap();
        assert_eq!(waiting, 0, "{action}");
        sandbox.ok(UNDO).says("is left to undo");
        sandbox.assert_sound();

        // The oldest reaches the right rule's age on the day on which it would have.
        sandbox.advance(61 * DAY);
        sandbox.ok("--run-once");
        let is_as_it_was = |peer| {
            sandbox.entry(&dm_key(peer))["sessionId"] == entries[&dm_key(peer)]["sessionId"]
                && sandbox.entry(&dm_key(peer))["archivedAt"].is_null()
        };
        assert_eq!(["1", "2", "3"].map(is_as_it_was), [true, true, false], "{action}");
    }
}

#[test]
fn a_session_that_was_reset_before_its_deletion_is_as_old_as_its_last_message() {
    let sandbox = with_customers();
    sandbox.ok("reset telegram:direct:3");
    sandbox.advance(DAY);
    sandbox.ok("delete telegram:direct:3");
    set_rule(&sandbox, "25d", "delete");
    sandbox.run(UNDO).exits(1).says("taken again");
    set_rule(&sandbox, "35d", "delete");
    sandbox.ok(UNDO);
    sandbox.advance(5 * DAY);
    sandbox.ok("--run-once").says("1 deleted");
}

#[test]
fn one_that_cannot_come_back_is_named_and_stops_no_other() {
    let sandbox = with_customers();
    sandbox.seed([(dm_key("4"), json!({"age": 40 * DAY})), (dm_key("5"), json!({"age": 100 * DAY}))]);
    let lost = sandbox.entry(&dm_key("2"))["sessionId"].as_str().unwrap().to_owned();
    set_rule(&sandbox, "5d", "delete");
    sandbox.ok("--run-once");
    set_rule(&sandbox, "90d", "delete");
    sandbox.ingest(&[dm("1", "a", "written since")]).exits(0);
    sandbox.db().execute("DELETE FROM session_transcript_archives WHERE session_id = ?", [&lost]).unwrap();
    let archive = sandbox.archive_files().into_iter().find(|path| path.to_string_lossy().contains(&lost));
    std::fs::remove_file(archive.unwrap()).unwrap();

    let expected = [("1", "left"), ("2", "left"), ("3", "delete"), ("4", "delete"), ("5", "left")];
    assert_rows(sandbox.run(&format!("{UNDO} --json")).exits(3), &expected);
    sandbox.run(UNDO).exits(1).says("--conversation").says("is missing").says("taken again");
    assert!(sandbox.texts(&dm_key("1")).concat().contains("written since"));
}

#[test]
fn a_conversation_that_was_begun_after_the_reset_is_neither_replaced_nor_resumed() {
    let sandbox = with_customers();
    sandbox.ok("reset telegram:direct:1");
    sandbox.ok("reset telegram:direct:2");
    sandbox.advance(1000);
    sandbox.ingest(&[dm("1", "a", "newer"), dm("2", "b", "newer")]).exits(0);
    sandbox.ingest(&[dm("2", "c", "/new")]).exits(0);
    let entries = sandbox.entries();
    sandbox.run(&format!("{UNDO} --job reset")).exits(1).says("are not overwritten").says("it was reset again");
    assert_eq!(sandbox.entries(), entries);
}

#[test]
fn several_changes_to_a_session_are_undone_in_turn_and_only_as_far_back_as_asked() {
    let sandbox = with_customers();
    let entries = sandbox.entries();
    sandbox.ok("archive telegram:direct:2");
    sandbox.advance(DAY);
    for command in ["reset", "archive", "delete"] {
        sandbox.ok(&format!("{command} telegram:direct:1"));
    }
    sandbox.ok("delete telegram:direct:2");
    sandbox.run(&format!("{UNDO} --job archive")).exits(1).says("changed again since");
    let expected = [("1", "delete"), ("1", "archive"), ("1", "reset"), ("2", "delete")];
    assert_rows(sandbox.ok(&format!("{UNDO} --dry-run --json")), &expected);
    sandbox.ok(UNDO).says("Undid 4 of 4");
    assert_eq!(entries_of(&sandbox)[&dm_key("1")], entries[&dm_key("1")]);
    assert!(sandbox.entry(&dm_key("2"))["archivedAt"].is_number());
    assert_rows(sandbox.ok("restore --since 2d --yes --json"), &[("2", "archive")]);
    assert_eq!(entries_of(&sandbox), entries);
}

#[test]
fn a_run_that_is_killed_is_finished_by_the_next() {
    let direct = ["after-intent", "after-store-commit", "after-settle"].map(|point| (point, false));
    let live = ["after-staging", "after-live-call", "after-archives"].map(|point| (point, true));
    for (point, is_live) in direct.into_iter().chain(live) {
        let sandbox = with_customers();
        sandbox.seed([("main", json!({}))]);
        let entries = sandbox.entries();
        sandbox.ok("delete telegram:direct:1 telegram:direct:2 telegram:direct:3");
        let _gateway = is_live.then(|| FakeGateway::with_sessions(&sandbox));
        sandbox.crash(UNDO, point);
        sandbox.ok(UNDO);
        assert_eq!((sandbox.entries(), sandbox.history("restore").len()), (entries, 3), "{point}");
        assert!(sandbox.archive_files().is_empty(), "{point}");
    }
}

#[test]
fn a_session_that_the_gateway_would_take_at_its_age_comes_back_pinned() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("hook:a", json!({"age": 40 * DAY}))]);
    sandbox.ok("cleanup");
    sandbox.run(UNDO).exits(1).says("pruneAfter");
    sandbox.configure_worker(json!({"retention": {"rules": [{"kind": "hook", "olderThan": "90d"}]}}));
    sandbox.ok(UNDO);
    assert_eq!(sandbox.entry("hook:a")["pinnedAt"], 0);
}

#[test]
fn history_and_restore_take_the_same_filters() {
    let sandbox = with_customers();
    sandbox.seed([("hook:a", json!({})), ("hook:b", json!({}))]);
    sandbox.ok("delete hook:b");
    sandbox.advance(DAY);
    sandbox.ok("delete hook:a");
    set_rule(&sandbox, "15d", "archive");
    sandbox.ok("--run-once --job retention");
    sandbox.configure_worker(json!({}));
    for (filters, expected) in [
        ("--since 2d", &["2", "3", "a", "b"][..]),
        ("--since 1h", &["2", "3", "a"]),
        ("--since 2d --job delete", &["a", "b"]),
        ("--since 2d --rule Wrong", &["2", "3"]),
        ("--since 2d --kind hook", &["a", "b"]),
        ("--since 2d --channel telegram --key *:3", &["3"]),
    ] {
        let undone = rows(&sandbox.json(&format!("restore {filters} --dry-run")));
        let mut undone: Vec<_> = undone.iter().map(|(key, _)| key.as_str()).collect();
        let history = sandbox.json(&format!("history {filters}"));
        let shown = history["history"].as_array().unwrap().iter();
        let mut shown: Vec<_> = shown.map(|row| row["key"].as_str().unwrap().rsplit(':').next().unwrap()).collect();
        undone.sort();
        shown.sort();
        assert_eq!((&undone[..], &shown[..]), (expected, expected), "{filters}");
    }
    for wrong in ["restore", "restore --job retention", "restore hook:a --since 1h", "restore --since soon"] {
        sandbox.run(wrong).exits(2);
    }
}

#[test]
fn an_import_takes_one_row_of_the_history_unless_a_key_is_asked_for() {
    let sandbox = Sandbox::new(json!({}));
    let entry = |number| {
        (format!("agent:main:hook:{number}"), json!({"sessionId": format!("s{number}"), "updatedAt": sandbox.ago(0)}))
    };
    sandbox.write("agents/main/sessions/sessions.json", Value::from_iter((0..150).map(entry)).to_string());
    sandbox.ok("import");
    sandbox.ok("delete hook:7");
    let history = sandbox.json("history --limit 2");
    let [import, deletion] = &history["history"].as_array().unwrap()[..] else { panic!("not two rows: {history}") };
    assert_eq!((&import["sessions"], &import["key"], &history["hasMore"]), (&json!(150), &Value::Null, &json!(false)));
    assert_eq!(deletion["key"], "agent:main:hook:7");
    sandbox.ok("history").says("150 sessions");
    assert_eq!(sandbox.json("history hook:8")["history"][0]["key"], "agent:main:hook:8");
}

#[test]
fn a_mistyped_job_or_rule_is_refused_but_not_a_rule_that_is_gone() {
    let sandbox = with_customers();
    set_rule(&sandbox, "5d", "erase");
    sandbox.ok(&format!("{UNDO} --job Retention --rule wrong")).says("is left to undo");
    sandbox.ok("--run-once");
    sandbox.configure_worker(json!({}));
    sandbox.run(&format!("{UNDO} --job retension")).exits(2).says("no job or command is called retension");
    sandbox.run(&format!("{UNDO} --rule Wro")).exits(2).says("no rule is called Wro");
    assert_eq!(sandbox.json("history --rule Wro")["history"], json!([]));
    sandbox.ok(&format!("{UNDO} --rule wrong")).says("Undid 3 of 3 changes");
}
