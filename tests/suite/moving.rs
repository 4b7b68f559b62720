//! `move`, with no gateway running. `tests/gateway/live/test_move.py` has it beside one.

use serde_json::{Value, json};

use crate::fake_gateway::FakeGateway;
use crate::sandbox::*;

const OLD: &str = "agent:main:telegram:direct:1";
const SAID: [&str; 4] = ["in a file", "archived", "earlier", "current"];

/// The old key has a conversation in each state, and someone else has one too.
fn with_history() -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed_agent("work", 2, [("main", json!({}))]);
    sandbox.ingest(&[dm("2", "1", "someone else")]).exits(0);
    for (id, then) in [(0, "delete"), (1, "delete"), (2, "reset"), (3, "explain")] {
        sandbox.ingest(&[dm("1", &id.to_string(), SAID[id])]).exits(0);
        sandbox.advance(MINUTE);
        sandbox.ok(&format!("{then} {OLD}"));
        if id == 0 {
            sandbox.db().execute("DELETE FROM session_transcript_archives", []).unwrap();
        }
    }
    sandbox
}

fn said(sandbox: &Sandbox, key: &str) -> Vec<Value> {
    let transcript = sandbox.json(&format!("transcript {key}"));
    let events = transcript["conversations"].as_array().unwrap().iter().flat_map(|it| it["events"].as_array().unwrap());
    events.map(|event| event["message"]["content"].clone()).filter(Value::is_string).collect()
}

#[track_caller]
fn assert_moved(sandbox: &Sandbox, new: &str) {
    assert_eq!(said(sandbox, new), SAID, "{new}");
    assert_eq!(said(sandbox, &dm_key("2")), ["someone else"]);
    sandbox.run(&format!("transcript {OLD}")).exits(1);
    assert!(!sandbox.entries().contains_key(OLD));
    sandbox.assert_sound();
}

#[test]
fn the_session_goes_on_under_its_new_key_with_all_its_conversations() {
    for new in ["agent:main:direct:ada", "agent:work:telegram:direct:1"] {
        let sandbox = with_history();
        let (id, before) = (sandbox.entry(OLD)["sessionId"].clone(), sandbox.snapshot());
        assert_eq!(sandbox.json(&format!("move {OLD} {new} --dry-run"))["resumed"], true);
        assert!(sandbox.snapshot() == before);
        sandbox.ok(&format!("move {OLD} {new}")).says("Moved 4 transcripts");
        assert_moved(&sandbox, new);
        let listed = sandbox.json("sessions --all-agents")["sessions"].clone();
        assert!(listed.as_array().unwrap().iter().any(|row| row["key"] == new && row["sessionId"] == id));
        sandbox.ok(&format!("history {OLD}")).says(new);
        assert!(!sandbox.ok(&format!("history {new}")).out.contains("remove"));

        sandbox.ok(&format!("move {new} {OLD}"));
        assert_eq!((said(&sandbox, OLD), &sandbox.entry(OLD)["sessionId"]), (SAID.map(Value::from).to_vec(), &id));
    }
}

/// As a gateway's turn in each of its transcripts would have.
fn note_turns_under_the_old_key(sandbox: &Sandbox) {
    sandbox.gateway_has_run("2026.9.6", 18);
    let db = rusqlite::Connection::open(sandbox.state.join("state/openclaw.sqlite")).unwrap();
    db.execute("CREATE TABLE worker_session_placements (session_id, session_key, state)", []).unwrap();
    for id in sandbox.column(&format!("SELECT session_id FROM session_windows WHERE session_key = '{OLD}'")) {
        db.execute("INSERT INTO worker_session_placements VALUES (?, ?, 'local')", [&id, OLD]).unwrap();
    }
}

#[test]
fn no_transcript_goes_on_under_an_id_that_the_gateway_knows_by_the_old_key() {
    let sandbox = with_history();
    note_turns_under_the_old_key(&sandbox);
    let before = sandbox.entry(OLD);
    sandbox.ok(&format!("move {OLD} direct:ada"));
    assert_moved(&sandbox, "direct:ada");
    let id = sandbox.entry("direct:ada")["sessionId"].clone();
    assert_ne!(id, before["sessionId"]);
    assert_eq!(serde_json::from_str::<Value>(&sandbox.events(&id)[0]).unwrap()["id"], id);

    sandbox.ok(&format!("restore direct:ada --conversation {}", before["previousSessionId"].as_str().unwrap()));
    assert_eq!(sandbox.texts("direct:ada"), ["earlier"]);
    assert_ne!(sandbox.entry("direct:ada")["sessionId"], before["previousSessionId"]);
}

#[test]
fn a_kill_at_any_step_loses_nothing_and_running_it_again_finishes() {
    for new in ["agent:main:direct:ada", "agent:work:telegram:direct:1"] {
        let points = ["after-intent", "after-store-commit", "after-move-in", "after-intent:2", "after-store-commit:2"];
        for point in &points[..if new.starts_with("agent:main") { 3 } else { 5 }] {
            let (sandbox, command) = (with_history(), format!("move {OLD} {new}"));
            note_turns_under_the_old_key(&sandbox);
            sandbox.crash(&command, point);
            sandbox.run(&command);
            assert_moved(&sandbox, new);
        }
    }
}

#[test]
fn where_the_new_key_has_a_session_the_old_conversations_become_its_history() {
    let sandbox = with_history();
    sandbox.write("openclaw.json", json!({"session": {"dmScope": "per-peer"}}).to_string());
    sandbox.ingest(&[dm("1", "9", "newest")]).exits(0);
    let entry = sandbox.entry("direct:1");
    let findings = sandbox.run("health --json").exits(3).json();
    let fix = findings["findings"][0]["fix"].as_str().unwrap();
    assert_eq!(fix, format!("run `sessionwarden move {OLD} agent:main:direct:1`"));
    sandbox.ok(&format!("move {OLD} direct:1")).says("that key's history");
    assert_eq!(said(&sandbox, "direct:1"), [&SAID[..], &["newest"]].concat());
    assert_eq!(sandbox.entry("direct:1"), entry);
    sandbox.assert_sound();
}

#[test]
fn two_peoples_conversations_are_joined_only_on_request() {
    let sandbox = with_history();
    let before = sandbox.entries();
    sandbox.run(&format!("move {OLD} telegram:direct:2")).exits(1).says("telegram:1 with those of telegram:2");
    assert_eq!(sandbox.entries(), before);
    sandbox.ok(&format!("move {OLD} telegram:direct:2 --join"));
    assert_eq!(said(&sandbox, &dm_key("2")).len(), 5);

    let shared = Sandbox::new(json!({"dmScope": "main"}));
    shared.ingest(&[dm("1", "1", "one"), dm("2", "2", "two")]).exits(0);
    shared.run("move main telegram:direct:1").exits(1).says("--join");
    shared.seed([("telegram:group:-5", json!({}))]);
    shared.run("move telegram:group:-5 telegram:direct:1").exits(1).says("--join");
}

#[test]
fn health_gives_the_command_only_where_the_target_is_certain() {
    let links = json!({"ada": ["telegram:1", "slack:U1"]});
    let one_agent = json!({"entries": {"new": {}}});
    for (key, config, target) in [
        (
            "telegram:direct:1",
            json!({"session": {"dmScope": "per-peer", "identityLinks": links}}),
            Some("main:direct:ada"),
        ),
        ("direct:ada", json!({"session": {"dmScope": "per-channel-peer", "identityLinks": links}}), None),
        ("telegram:direct:1", json!({"session": {"dmScope": "main"}}), None),
        ("slack:group:1", json!({"session": {"groupScope": "main"}}), None),
        ("slack:group:1", json!({"agents": one_agent}), Some("new:slack:group:1")),
        ("slack:direct:1", json!({"agents": one_agent, "session": {"dmScope": "per-peer"}}), Some("new:direct:1")),
    ] {
        let sandbox = Sandbox::with_config(config);
        sandbox.seed([(key, json!({}))]);
        let fix = sandbox.run("health --json").exits(3).json()["findings"][0]["fix"].to_string();
        assert_eq!(fix.contains("sessionwarden move"), target.is_some(), "{key}: {fix}");
        if let Some(target) = target {
            sandbox.ok(fix.split('`').nth(1).unwrap().trim_start_matches("sessionwarden ")).says(target);
            sandbox.ok("health");
        }
    }
}

#[test]
fn what_cannot_be_moved_is_said_at_once() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({})), ("direct:1", json!({})), ("direct:busy", json!({"status": "running"}))]);
    sandbox.seed([("direct:tree", json!({"worktree": {}}))]);
    sandbox.seed_agent("work", 2, [("main", json!({}))]);
    let before = sandbox.entries();
    let refuses = |keys: &str, code, says| drop(sandbox.run(&format!("move {keys}")).exits(code).says(says));
    refuses("direct:nobody direct:2", 2, "there is no session");
    refuses("direct:1 Direct:1", 2, "its key already");
    refuses("direct:1 telegram:direct:", 2, "blank part");
    refuses("direct:1 global", 2, "session.scope");
    refuses("direct:1 agent:nobody:direct:1", 2, "nobody");
    refuses("direct:busy direct:2", 75, "run in progress");
    refuses("direct:tree direct:2", 1, "worktree");

    let gateway = FakeGateway::start(&sandbox, "2026.9.6", None, |_, _| json!({}));
    refuses("direct:1 agent:work:direct:1", 75, "stop the gateway");
    refuses("main direct:2", 75, "stop the gateway");
    refuses("direct:1 direct:2", 75, "plugin install");
    assert_eq!((sandbox.entries(), gateway.changes().len()), (before, 0));
}

#[test]
fn an_import_still_verifies_after_a_move() {
    let sandbox = Sandbox::with_legacy(&[crate::legacy_files::Old::new("a", 2)]);
    sandbox.ok("import");
    sandbox.ok(&format!("move {} direct:new", sandbox.active_keys()[0]));
    sandbox.ok("import --verify");
}

#[test]
fn a_cold_transcript_is_not_moved_even_if_its_key_has_no_session() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([(OLD, json!({"sessionId": "s"}))]);
    sandbox.seed_agent("work", 2, [("main", json!({}))]);
    sandbox.move_to_cold_storage("s");
    sandbox.db().execute("UPDATE session_nodes SET entry_json = '{}', entry_valid = -1", []).unwrap();
    sandbox.run(&format!("move {OLD} agent:work:direct:1")).exits(75).says("open the session in the gateway");
}

#[test]
fn a_file_of_the_same_name_in_the_new_folder_is_not_overwritten() {
    let sandbox = with_history();
    let archive = std::fs::read_dir(sandbox.store("main").artifacts).unwrap().map(|entry| entry.unwrap().file_name());
    let name = archive.map(|name| name.into_string().unwrap()).find(|name| name.contains(".deleted.")).unwrap();
    let other = sandbox.write(&format!("agents/work/sessions/{name}"), "someone else's");
    sandbox.run(&format!("move {OLD} agent:work:direct:1")).exits(1).says("another file is at");
    assert_eq!(std::fs::read_to_string(other).unwrap(), "someone else's");
    assert_eq!(said(&sandbox, OLD), SAID);
}

#[test]
fn an_interrupted_live_move_is_finished_only_towards_its_own_key() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([(OLD, json!({"sessionId": "s"}))]);
    let _gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.crash(&format!("move {OLD} direct:ada"), "after-move-in");
    sandbox.run(&format!("move {OLD} direct:bob")).exits(2).says("move it to agent:main:direct:ada first");
    sandbox.ok(&format!("move {OLD} direct:ada"));
    assert_eq!((sandbox.active_keys(), sandbox.texts("direct:ada").len()), (vec!["direct:ada".to_owned()], 2));
}

#[test]
fn the_limits_know_whose_a_moved_archive_is() {
    let sandbox = with_history();
    sandbox.ok(&format!("move {OLD} direct:ada"));
    sandbox.configure_worker(json!({"retention": {"rules": [{"key": "direct:ada", "keep": "forever"}]}}));
    sandbox.write("openclaw.json", json!({"session": {"maintenance": {"resetArchiveRetention": "1d"}}}).to_string());
    sandbox.advance(2 * DAY);
    sandbox.ok("--run-once --job reclaim");
    assert_eq!(said(&sandbox, "direct:ada"), SAID);
}
