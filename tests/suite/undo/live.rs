//! `restore` beside a running gateway, and `--conversation` with or without one.

use serde_json::{Value, json};

use crate::fake_gateway::{FakeGateway, RESTORE};
use crate::sandbox::*;

const KEY: &str = "agent:main:hook:a";

/// Its transcript is too long for one transaction beside a gateway.
fn with_deleted_session() -> (Sandbox, Vec<String>) {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed_agent("main", 2100, [(KEY, json!({"age": 40 * DAY, "label": "kept"}))]);
    sandbox.seed([("main", json!({}))]);
    let board = "CREATE TABLE boards (owner REFERENCES session_nodes ON DELETE CASCADE, tab TEXT);
        INSERT INTO boards VALUES ('agent:main:hook:a', 'chart')";
    sandbox.db().execute_batch(board).unwrap();
    let texts = sandbox.texts(KEY);
    sandbox.ok("cleanup");
    assert!(sandbox.entry(KEY).is_null());
    (sandbox, texts)
}

/// As the gateway resets: by an event in the same transcript. Then `says` follow.
fn reset_in_place(sandbox: &Sandbox, says: &[&str]) {
    let id = sandbox.entry(KEY)["sessionId"].clone();
    for text in [None].into_iter().chain(says.iter().map(Some)) {
        let events = sandbox.events(&id);
        let parent = serde_json::from_str::<Value>(events.last().unwrap()).unwrap()["id"].clone();
        let body = match text {
            Some(text) => json!({"type": "message", "message": {"role": "user", "content": text}}),
            None => json!({"type": "reset", "reason": "daily"}),
        };
        let event = with(body, json!({"id": format!("event-{}", events.len()), "parentId": parent}));
        let sql = "INSERT INTO transcript_events VALUES (?, ?, 0, ?)";
        sandbox.db().execute(sql, (id.as_str(), events.len() as i64, event.to_string())).unwrap();
    }
}

/// The id and the messages of each conversation that has any.
fn conversations(sandbox: &Sandbox) -> Vec<(String, Vec<String>)> {
    let all = sandbox.json(&format!("transcript {KEY}"))["conversations"].clone();
    let read = |conversation: &Value| {
        let events = conversation["events"].as_array().unwrap();
        let texts: Vec<_> = events.iter().filter_map(|event| event["message"]["content"].as_str()).collect();
        (conversation["id"].as_str().unwrap().to_owned(), texts.into_iter().map(str::to_owned).collect::<Vec<_>>())
    };
    all.as_array().unwrap().iter().map(read).filter(|(_, texts)| !texts.is_empty()).collect()
}

fn archives(sandbox: &Sandbox) -> usize {
    let files = sandbox.archive_files().len();
    files + sandbox.column("SELECT archive_name FROM session_transcript_archives").len()
}

/// A gateway refuses to list any session while one placeholder is otherwise.
#[track_caller]
fn assert_placeholders_are_valid(sandbox: &Sandbox) {
    let invalid = "SELECT session_key FROM session_nodes n WHERE entry_json = '{}' AND (entry_valid != -1 OR NOT EXISTS
        (SELECT 1 FROM session_windows w WHERE w.session_id = current_session_id AND w.session_key = n.session_key))";
    assert_eq!(sandbox.column(invalid), [""; 0]);
}

#[test]
fn a_kill_at_any_step_leaves_a_deleted_session_deleted_or_whole() {
    let steps = ["before-staging", "after-slice", "after-staging", "before-live-call"].map(|point| (point, false));
    let later = ["after-live-call", "after-store-commit", "after-archives"].map(|point| (point, true));
    for (point, is_back) in steps.into_iter().chain(later) {
        let (sandbox, texts) = with_deleted_session();
        let _gateway = FakeGateway::with_sessions(&sandbox);
        sandbox.crash("restore hook:a", point);
        assert_placeholders_are_valid(&sandbox);
        assert_eq!(sandbox.texts(KEY), if is_back { texts.clone() } else { Vec::new() }, "{point}");
        if !is_back {
            sandbox.ok("restore hook:a --dry-run").says("would bring back the deleted session, with 2101 events");
        }

        sandbox.ok("--run-once --job spool-ingest");
        if !is_back {
            assert_eq!(sandbox.column("SELECT session_key FROM session_windows"), ["agent:main:main"], "{point}");
            assert_eq!((archives(&sandbox), sandbox.history("restore").len()), (2, 0), "{point}");
            sandbox.ok("restore hook:a").says("brought back the deleted session, with 2101 events");
        }
        assert!(sandbox.texts(KEY) == texts && sandbox.entry(KEY)["label"] == "kept", "{point}");
        assert_eq!(sandbox.column("SELECT tab FROM boards"), ["chart"], "{point}");
        assert_eq!((archives(&sandbox), sandbox.history("restore").len()), (0, 1), "{point}");
        sandbox.assert_sound();
    }
}

#[test]
fn a_kill_at_any_step_leaves_a_reset_in_force_or_undone() {
    for (point, is_back) in [("after-slice", false), ("after-staging", false), ("after-live-call", true)] {
        let sandbox = Sandbox::new(json!({}));
        sandbox.seed_agent("main", 1100, [(KEY, json!({}))]);
        let (texts, id) = (sandbox.texts(KEY), sandbox.entry(KEY)["sessionId"].clone());
        reset_in_place(&sandbox, &[]);
        let _gateway = FakeGateway::with_sessions(&sandbox);
        sandbox.crash("restore hook:a", point);
        assert_eq!(sandbox.entry(KEY)["sessionId"] != id, is_back, "{point}");
        assert!(conversations(&sandbox).iter().any(|(_, said)| *said == texts), "{point}");
        sandbox.run("restore hook:a").exits(i32::from(is_back));
        assert!(matches!(&conversations(&sandbox)[..], [(_, said)] if *said == texts), "{point}");
        assert_eq!((sandbox.texts(KEY), sandbox.history("restore").len()), (texts, 1), "{point}");
        assert_eq!(sandbox.column("SELECT session_id FROM session_windows").len(), 2, "{point}");
    }
}

#[test]
fn a_message_that_gets_there_first_wins_and_the_deleted_conversation_can_still_be_resumed() {
    let (sandbox, texts) = with_deleted_session();
    let gateway = FakeGateway::with_sessions(&sandbox);
    gateway.hold(RESTORE);
    let mut restore = sandbox.command("restore hook:a");
    let refused = std::thread::spawn(move || Ran::of(&mut restore));
    gateway.wait_for(RESTORE, 1);
    sandbox.seed_agent("main", 1, [(KEY, json!({}))]);
    gateway.release_all();
    refused.join().unwrap().exits(75).says("Nothing is lost");
    assert_eq!((sandbox.texts(KEY).len(), archives(&sandbox)), (1, 2));

    let [(deleted, _), (_, newer)] = &conversations(&sandbox)[..] else { panic!("not two conversations") };
    sandbox.run("restore hook:a").exits(1).says(&format!("restore {KEY} --conversation {deleted}"));
    sandbox.ok(&format!("restore hook:a --conversation {deleted}"));
    assert!(conversations(&sandbox).into_iter().map(|(_, said)| said).eq([newer.clone(), texts]));
}

#[test]
fn a_restore_whose_answer_is_lost_is_finished_from_the_store() {
    let (sandbox, texts) = with_deleted_session();
    let gateway = FakeGateway::with_sessions(&sandbox);
    gateway.lose_next_answer(RESTORE);
    sandbox.ok("restore hook:a");
    assert!(sandbox.texts(KEY) == texts && archives(&sandbox) == 0);
}

#[test]
fn any_earlier_conversation_is_resumed_and_the_displaced_one_stays() {
    for is_live in [false, true] {
        let sandbox = Sandbox::new(json!({}));
        sandbox.seed_agent("main", 1, [(KEY, json!({"label": "kept"}))]);
        reset_in_place(&sandbox, &["second"]);
        reset_in_place(&sandbox, &["third"]);
        let _gateway = is_live.then(|| FakeGateway::with_sessions(&sandbox));
        let id = sandbox.entry(KEY)["sessionId"].as_str().unwrap().to_owned();
        let resume = |id: &str| sandbox.run(&format!("restore hook:a --conversation {id}"));
        sandbox.run("restore hook:a").exits(1).says(&format!("--conversation {id}:2"));
        resume(&id).exits(1).says(&format!("name one of {id}:1, {id}:2"));
        resume(&format!("{id}:3")).exits(1).says("is the current one");
        resume("other").exits(1).says("no earlier conversation with that id");

        resume(&format!("{id}:2")).exits(0);
        let copy = sandbox.events(&sandbox.entry(KEY)["sessionId"]);
        assert_eq!((sandbox.texts(KEY), copy.len()), (vec!["second".to_owned()], 2));
        assert!(copy[1].contains(r#""parentId":null"#), "{}", copy[1]);
        let said = || conversations(&sandbox).into_iter().flat_map(|(_, said)| said).collect::<Vec<_>>();
        assert_eq!(said(), ["agent:main:hook:a says 0", "third", "second"]);

        // It ends its transcript, so the session goes on in that.
        sandbox.advance(MINUTE);
        resume(&format!("{id}:3")).exits(0);
        assert_eq!(json!([sandbox.entry(KEY)["sessionId"], sandbox.entry(KEY)["label"]]), json!([id, "kept"]));
        assert_eq!(said(), ["second", "agent:main:hook:a says 0", "third"]);
        sandbox.assert_sound();
    }
}

#[test]
fn what_cannot_be_restored_is_said_before_what_is_needed_and_a_dry_run_changes_nothing() {
    let (sandbox, _) = with_deleted_session();
    let _gateway = FakeGateway::start(&sandbox, "2026.9.6", None, |method, _| panic!("{method} was called"));
    let before = sandbox.snapshot();
    sandbox.ok("restore hook:a --dry-run").says("would bring back the deleted session").says("plugin install");
    assert!(sandbox.snapshot() == before);
    sandbox.run("restore hook:a").exits(75).says("`sessionwarden plugin install`, or stop the gateway");
    sandbox.run("restore main").exits(1).says("nothing to restore");
    sandbox.run("restore hook:never").exits(1).says("no such session");
    sandbox.run("restore hook:a --conversation x").exits(1).says("brings it back first");
    sandbox.db().execute_batch("DELETE FROM session_transcript_archives").unwrap();
    std::fs::remove_dir_all(sandbox.store("main").artifacts).unwrap();
    for command in ["restore hook:a", "restore hook:a --dry-run"] {
        sandbox.run(command).exits(1).says("is missing from");
    }
}

#[test]
fn a_command_does_not_wait_out_the_grace_but_a_pass_does() {
    let (sandbox, texts) = with_deleted_session();
    sandbox.seed([("hook:old", json!({"age": 40 * DAY}))]);
    sandbox.gateway_has_run("2026.9.6", 18);
    let lock = sandbox.hold_gateway_lock();
    sandbox.run("restore hook:a").exits(75);
    drop(lock);
    sandbox.run("--run-once").exits(75).says("counts as restarting");
    for command in ["restore hook:a", "reset main", "cleanup"] {
        sandbox.ok(command);
    }
    assert!(sandbox.texts(KEY) == texts && sandbox.entry("hook:old").is_null());
}

#[test]
fn a_large_deletion_never_leaves_a_placeholder_without_its_transcript() {
    let sandbox = Sandbox::new(json!({}));
    // The empty current transcript goes first.
    sandbox.seed_agent("main", 3100, [(KEY, json!({"sessionId": "z-earlier"}))]);
    sandbox.seed_agent("main", 0, [(KEY, json!({"sessionId": "a-current", "age": 40 * DAY}))]);
    for _ in 0..4 {
        sandbox.crash("cleanup", "after-step");
        assert_placeholders_are_valid(&sandbox);
    }
    assert_eq!(sandbox.column("SELECT session_id FROM session_windows"), ["z-earlier"]);
}
