//! `export`, and the way back in.

mod person;

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::legacy_files::*;
use crate::sandbox::*;

fn exported(sandbox: &Sandbox, agent: &str) -> Files {
    files_in(&sandbox.home.path().join(format!("out/agents/{agent}/sessions")))
}

#[test]
fn import_export_and_import_again_gives_the_same_sessions() {
    let routed = Old::new("topic", 4).keyed("agent:main:telegram:group:-1:topic:7").with(json!({
        "chatType": "group", "lastChannel": "telegram", "lastTo": "telegram:-1", "lastAccountId": "default",
        "lastThreadId": 7, "origin": {"provider": "telegram", "label": "Équipe"}, "future": {"n": 1},
    }));
    let mut torn = Old::new("torn", 4).with(json!({"lastChannel": "webchat"}));
    torn.lines[2].truncate(30);
    let (sharer, missing) =
        (routed.clone().keyed("hook:sharer"), Old { file: String::new(), ..Old::new("missing", 0) });
    let first = Sandbox::with_legacy(&[routed, torn, sharer, missing, Old::new("orphan", 2).keyed("")]);
    first.ok("import");
    let before = first.snapshot();
    let store = &first.json("export out")["stores"][0];
    assert_eq!([&store["sessions"], &store["events"]], [5, 12]);
    assert!(first.snapshot() == before);

    let files = exported(&first, "main");
    let index: Value = serde_json::from_slice(&files["sessions.json"]).unwrap();
    let entry = &index["agent:main:telegram:group:-1:topic:7"];
    assert_eq!(
        (&entry["lastTo"], &entry["lastThreadId"], entry.get("delivery")),
        (&json!("telegram:-1"), &json!(7), None)
    );
    assert_eq!(files["id-topic.jsonl"], Old::new("topic", 4).lines.concat());

    let second = Sandbox::new(json!({}));
    second.put_files(FOLDER, &files);
    assert_eq!(repairs(&second.json("import")).len(), 1, "only the transcript that was missing before");
    assert_eq!(second.entries(), first.entries());
    let events = "SELECT session_id || event_json FROM transcript_events ORDER BY session_id, seq";
    assert_eq!(second.column(events), first.column(events));
}

#[test]
fn every_agent_and_earlier_transcript_is_written_privately_even_beside_a_gateway() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({"sessionId": "before"}))]);
    sandbox.seed_agent("b", 1, [("main", json!({"sessionId": "theirs"}))]);
    sandbox.ok("reset main");
    let _lock = sandbox.hold_gateway_lock();
    assert_eq!(sandbox.json("export out")["stores"][1]["earlierTranscripts"], 1);
    let files = exported(&sandbox, "main");
    let earlier = str::from_utf8(&files["before.jsonl.reset.2026-06-15T12-00-00.000Z"]).unwrap();
    assert!(earlier.contains(r#""version":3"#) && earlier.contains("says 1"), "{earlier}");
    assert_eq!((files.len(), exported(&sandbox, "b").len()), (3, 2));
    let mode = |path: &str| sandbox.home.path().join(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("out"), mode("out/agents/b/sessions/theirs.jsonl")], [0o700, 0o600]);
    sandbox.run("export out").exits(2).says("not an empty folder");
}

#[test]
fn what_cannot_be_exported_is_named_and_costs_nothing_else() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([
        ("a", json!({"sessionId": "../../a"})),
        ("b", json!({"sessionId": "b"})),
        ("c", json!({"sessionId": "c"})),
    ]);
    sandbox
        .db()
        .execute_batch("UPDATE transcript_events SET event_json = NULL WHERE session_id = 'b' AND seq = 2")
        .unwrap();
    sandbox.put_legacy(&[Old::new("pending", 1)]);
    sandbox.run("export out").exits(3).says("agent:main:a is not exported").says("agent:main:b is not exported");
    assert_eq!(
        Vec::from_iter(exported(&sandbox, "main").into_keys()),
        ["c.jsonl", "id-pending.jsonl", "sessions.json"]
    );
}
