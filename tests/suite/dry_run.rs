//! A dry run is what a real run then does, through all of its jobs.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::properties::{rule, seeded, session};
use crate::sandbox::*;

/// What a plan or the history says was done, as action and key. A key counts once for each action.
type Changes = BTreeSet<(&'static str, String)>;

fn changes<'a>(rows: impl Iterator<Item = &'a Value>) -> Changes {
    let action = |row: &Value| match row["action"].as_str().unwrap() {
        "reset" => Some("reset"),
        "destroy" => Some("destroy"),
        "revive" => Some("revive"),
        "delete" | "prune-model-run" | "prune-stale" | "cap-overflow" => Some("delete"),
        word if word.starts_with("archive") => Some("archive"),
        _ => None,
    };
    rows.filter_map(|row| Some((action(row)?, row["key"].as_str().unwrap().to_owned()))).collect()
}

fn jobs(pass: &Value) -> impl Iterator<Item = &Value> {
    pass["jobs"].as_array().unwrap().iter()
}

/// By job. The space that goes back to the disk shows only once the changes are made.
fn counts(pass: &Value) -> Value {
    let of_job = |job: &Value| {
        let mut counts = job["counts"].clone();
        counts.as_object_mut().unwrap().remove("bytes-freed");
        (job["job"].as_str().unwrap().to_owned(), counts)
    };
    Value::Object(jobs(pass).map(of_job).collect())
}

#[track_caller]
fn assert_dry_run_is_applied(sandbox: &Sandbox) -> Changes {
    let before = sandbox.snapshot();
    let dry = sandbox.run("--run-once --dry-run --json");
    assert!(sandbox.snapshot() == before, "the dry run changed a file");
    let real = sandbox.run("--run-once --json");
    assert_eq!(counts(&dry.json()), counts(&real.json()));
    assert_eq!(dry.code, real.code, "{}{}", dry.out, real.out);
    let planned = changes(jobs(&dry.json()).flat_map(|job| job["planned"].as_array().unwrap()));
    assert_eq!(planned, changes(sandbox.json("history --limit all")["history"].as_array().unwrap().iter()));
    planned
}

/// The sender, the text, and its age in hours.
fn message() -> impl Strategy<Value = (u8, &'static str, i64)> {
    (
        0..8u8,
        select(vec!["hello", "hello", "hello", "/new", "/new and this", "/dock-slack"]),
        select(vec![0, 1, 30, 900]),
    )
}

/// The peer, its age in hours, and whether its entry is too old to have a `lastInteractionAt`.
fn legacy_session() -> impl Strategy<Value = (u8, i64, bool)> {
    (4..10u8, 0..1500i64, any::<bool>())
}

fn write_legacy(sandbox: &Sandbox, sessions: &[(u8, i64, bool)]) {
    let mut index = serde_json::Map::new();
    for (number, &(peer, hours, is_old)) in sessions.iter().enumerate() {
        let (id, at) = (format!("legacy-{number}"), sandbox.ago(hours * HOUR + MINUTE));
        let used = if is_old { json!({}) } else { json!({"sessionStartedAt": at, "lastInteractionAt": at}) };
        index.insert(dm_key(&peer.to_string()), with(json!({"sessionId": id, "updatedAt": at}), used));
        let time = iso(at);
        let header = json!({"type": "session", "version": 3, "id": id, "timestamp": time, "cwd": "/w"});
        let said = json!({"role": "user", "content": "from a file"});
        let event = json!({"type": "message", "id": "m1", "parentId": null, "timestamp": time, "message": said});
        sandbox.write(&format!("agents/main/sessions/{id}.jsonl"), format!("{header}\n{event}\n"));
    }
    if !index.is_empty() {
        sandbox.write("agents/main/sessions/sessions.json", Value::Object(index).to_string());
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_whole_pass_does_what_its_dry_run_said(
        sessions in prop::collection::vec(session(), 0..25),
        legacy in prop::collection::vec(legacy_session(), 0..3),
        messages in prop::collection::vec(message(), 0..10),
        rules in prop::collection::vec(rule(), 0..3),
        cap in 1..25,
        reset in select(vec![json!({"mode": "daily"}), json!({"mode": "idle", "idleMinutes": 600}), json!({"mode": "daily", "idleMinutes": 45})]),
        rule_set in select(vec!["2026.7", "2026.8", "2026.9"]),
    ) {
        let sandbox = Sandbox::new(json!({"maintenance": {"maxEntries": cap}, "reset": reset}));
        sandbox.configure_worker(json!({"rules": rule_set, "retention": {"rules": rules}}));
        if !sessions.is_empty() {
            sandbox.seed(sessions);
        }
        write_legacy(&sandbox, &legacy);
        let spooled = |(number, &(peer, text, hours)): (usize, &(u8, &str, i64))| {
            with(dm(&peer.to_string(), &format!("m{number}"), text), json!({"timestamp": sandbox.ago(hours * HOUR)}))
        };
        if !messages.is_empty() {
            sandbox.spool(&messages.iter().enumerate().map(spooled).collect::<Vec<_>>());
        }
        assert_dry_run_is_applied(&sandbox);
    }
}

#[test]
fn a_session_that_retention_would_take_is_not_also_shown_as_reset() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily", "idleMinutes": 60}}));
    sandbox.seed([("direct:old", json!({"age": 40 * DAY})), ("direct:stale", json!({"age": 2 * DAY}))]);
    let expected = [("archive", "agent:main:direct:old".to_owned()), ("reset", "agent:main:direct:stale".to_owned())];
    assert_eq!(assert_dry_run_is_applied(&sandbox), Changes::from(expected));
}

#[test]
fn it_shows_that_the_budget_takes_what_the_same_pass_archives_and_deletes() {
    let sandbox =
        Sandbox::new(json!({"maintenance": {"maxEntries": 1, "maxDiskBytes": "1mb", "highWaterBytes": "1kb"}}));
    sandbox.seed([("main", json!({})), ("hook:old", json!({"age": 40 * DAY}))]);
    sandbox.seed_agent("main", 5000, [("explicit:large", json!({"age": 2 * DAY}))]);
    let changes = assert_dry_run_is_applied(&sandbox);
    for key in ["agent:main:explicit:large", "agent:main:hook:old"] {
        assert!(changes.contains(&("destroy", key.to_owned())), "{changes:?}");
    }
}

#[test]
fn it_says_when_a_real_run_would_have_to_wait() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("hook:old", json!({"age": 40 * DAY}))]);
    sandbox.gateway_has_run("2026.9.6", 23);
    let lock = sandbox.hold_gateway_lock();
    sandbox.run("--run-once --job reclaim");
    drop(lock);
    sandbox
        .ok("--run-once --dry-run")
        .says("delete  agent:main:")
        .says("a real run would have to wait: the gateway ran within");
    sandbox.run("--run-once").exits(75);
}
