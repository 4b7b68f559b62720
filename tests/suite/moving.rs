//! `move`, with no gateway running. `tests/gateway/live/test_move.py` has it beside one.

mod orphaned;

use std::process::Stdio;

use serde_json::{Value, json};

use crate::crash_points::{copy_of, files_with, kill};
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

fn current(sandbox: &Sandbox, key: &str) -> Vec<Value> {
    let conversations = sandbox.json(&format!("transcript {key}"))["conversations"].clone();
    let current = conversations.as_array().unwrap().iter().find(|it| it["state"] == "current").unwrap();
    let contents = current["events"].as_array().unwrap().iter().map(|event| event["message"]["content"].clone());
    contents.filter(Value::is_string).collect()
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
fn a_conversation_that_goes_on_in_a_copy_is_shown_once_after_its_transcript_gets_a_new_id() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[dm("1", "1", "first")]).exits(0);
    let id = sandbox.entry(OLD)["sessionId"].as_str().unwrap().to_string();
    let second = json!({"type": "message", "message": {"role": "user", "content": "second"}});
    sandbox.append_events(OLD, [json!({"type": "reset", "reason": "daily"}), second], sandbox.now.get());
    for number in [1, 2] {
        sandbox.advance(MINUTE);
        sandbox.ok(&format!("restore {OLD} --conversation {id}:{number}"));
    }
    assert_eq!(sandbox.entry(OLD)["sessionId"], id);
    note_turns_under_the_old_key(&sandbox);
    sandbox.ok(&format!("move {OLD} direct:ada"));
    assert_ne!(sandbox.entry("direct:ada")["sessionId"], id);
    assert_eq!(said(&sandbox, "direct:ada"), ["first", "second"]);
    sandbox.assert_sound();
}

const NEW_KEYS: [&str; 2] = ["agent:main:direct:ada", "agent:work:telegram:direct:1"];

/// Calls `check` after a kill at each crash point that the command reaches.
fn after_each_kill(prepare: impl Fn() -> Sandbox, command: &str, check: impl Fn(&Sandbox)) {
    let prepared = prepare();
    let kills = (1..).map(|number| (copy_of(&prepared), number)).take_while(|(it, number)| kill(it, command, *number));
    assert!(kills.inspect(|(sandbox, _)| check(sandbox)).count() >= 4);
}

#[test]
fn after_any_kill_the_same_command_finishes_the_move_as_its_dry_run_says() {
    for (new, then) in NEW_KEYS.into_iter().flat_map(|new| [(new, "explain"), (new, "delete")]) {
        let prepare = || {
            let sandbox = with_history();
            note_turns_under_the_old_key(&sandbox);
            sandbox.ok(&format!("{then} {OLD}"));
            sandbox
        };
        let command = format!("move {OLD} {new}");
        after_each_kill(prepare, &command, |sandbox| {
            let foreseen = sandbox.json(&format!("{command} --dry-run"));
            assert_eq!(with(foreseen, json!({"dryRun": false})), sandbox.json(&command));
            assert_moved(sandbox, new);
            let history = sandbox.json(&format!("history {new}"))["history"].clone();
            assert!(history.as_array().unwrap().iter().all(|it| it["job"] == "move" && it["action"] == "move"));
            if then == "delete" {
                sandbox.ok(&format!("restore {new}"));
            }
            assert_eq!(current(sandbox, new), ["current"]);
        });
    }
}

/// A gateway knows no claims, and no recovery runs before it writes.
#[test]
fn what_a_gateway_writes_to_either_key_after_a_kill_is_kept_once() {
    let (new, other) = (NEW_KEYS[1], "agent:work:telegram:direct:1 says 0");
    let command = format!("move {OLD} {new}");
    after_each_kill(with_history, &command, |sandbox| {
        let mut expected = SAID.to_vec();
        if !sandbox.entry(OLD).is_null() {
            let message = json!({"type": "message", "message": {"role": "user", "content": "later"}});
            sandbox.append_events(OLD, [message], sandbox.now.get());
            expected.push("later");
        }
        if sandbox.json("sessions --agent work")["sessions"].as_array().unwrap().len() == 1 {
            sandbox.seed_agent("work", 1, [(new, json!({}))]);
            expected.push(other);
        }
        sandbox.ok(&command);
        assert_eq!(said(sandbox, new), expected);
        sandbox.run(&format!("transcript {OLD}")).exits(1);
    });
}

#[test]
fn a_move_that_any_run_takes_back_leaves_nothing_in_the_other_agent() {
    let sandbox = with_history();
    sandbox.crash(&format!("move {OLD} {}", NEW_KEYS[1]), "after-move-in");
    sandbox.ok("archive telegram:direct:2");
    assert_eq!(said(&sandbox, OLD), SAID);
    sandbox.run(&format!("transcript {}", NEW_KEYS[1])).exits(1);
    assert_eq!(std::fs::read_dir(sandbox.store("work").artifacts).unwrap().count(), 0);
    let other = rusqlite::Connection::open(sandbox.store("work").database).unwrap();
    assert!(!other.prepare("SELECT 1 FROM conversations").unwrap().exists([]).unwrap());
    assert_eq!(sandbox.history("move")[0]["cause"], "taken-back");
    sandbox.ok(&format!("erase {OLD} --yes"));
    assert_eq!(files_with(&sandbox, "\"earlier\""), [] as [std::path::PathBuf; 0]);
}

#[test]
fn a_session_that_changes_between_the_plan_and_the_copy_stays_and_leaves_no_row_in_the_other_agent() {
    let sandbox = with_history();
    let other = rusqlite::Connection::open(sandbox.store("work").database).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut mover = sandbox.command(&format!("move {OLD} {}", NEW_KEYS[1])).stderr(Stdio::null()).spawn().unwrap();
    wait_until("it has begun", || sandbox.journal().prepare("SELECT 1 FROM operations").unwrap().exists([]).unwrap());
    sandbox.seed_agent("main", 0, [(OLD, json!({}))]);
    other.execute_batch("ROLLBACK").unwrap();
    assert_eq!(mover.wait().unwrap().code(), Some(75));
    assert_eq!(other.query_row("SELECT count(*) FROM session_nodes", [], |row| row.get(0)), Ok(1));
    assert_eq!(said(&sandbox, OLD), SAID);
}

#[test]
fn of_two_moves_of_one_session_at_once_one_fails() {
    let prepared = with_history();
    for _ in 0..5 {
        let sandbox = copy_of(&prepared);
        let start =
            |new| sandbox.command(&format!("move {OLD} {new}")).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let codes = NEW_KEYS.map(start).map(|child| child.unwrap().wait().unwrap().code().unwrap());
        assert!(codes == [0, 2] || codes == [2, 0], "{codes:?}");
        let (winner, loser) = if codes[0] == 0 { (0, 1) } else { (1, 0) };
        assert_moved(&sandbox, NEW_KEYS[winner]);
        sandbox.run(&format!("transcript {}", NEW_KEYS[loser])).exits(1);
    }
}

#[test]
fn a_deleted_session_comes_back_under_its_last_key_as_it_was() {
    for keys in [&NEW_KEYS[..1], &NEW_KEYS[1..], &[NEW_KEYS[1], NEW_KEYS[0]]] {
        let sandbox = with_history();
        let earlier = sandbox.entry(OLD)["previousSessionId"].clone();
        sandbox.ok(&format!("restore {OLD} --conversation {}", earlier.as_str().unwrap()));
        let labelled =
            "UPDATE session_nodes SET entry_json = json_set(entry_json, '$.label', 'Ada') WHERE session_key = ?";
        sandbox.db().execute(labelled, [OLD]).unwrap();
        sandbox.ok(&format!("delete {OLD}"));
        let new = keys.iter().fold(OLD, |from, to| {
            sandbox.ok(&format!("move {from} {to}"));
            to
        });
        sandbox.run(&format!("restore {OLD}")).exits(1);
        sandbox.ok(&format!("restore {new}"));
        assert_eq!(current(&sandbox, new), ["earlier"]);
        let store = rusqlite::Connection::open(sandbox.store(new.split(':').nth(1).unwrap()).database).unwrap();
        let label = store.query_row("SELECT label FROM session_nodes WHERE session_key = ?", [new], |row| row.get(0));
        assert_eq!(label, Ok("Ada".to_owned()));
        assert_eq!(said(&sandbox, new).len(), SAID.len());
        sandbox.run(&format!("transcript {OLD}")).exits(1);
        sandbox.assert_sound();
    }
}

#[test]
fn a_moved_deleted_session_comes_back_under_an_id_that_the_gateway_does_not_know() {
    for is_live in [false, true] {
        let sandbox = with_history();
        let id = sandbox.entry(OLD)["sessionId"].clone();
        note_turns_under_the_old_key(&sandbox);
        let placements = std::fs::read(sandbox.state.join("state/openclaw.sqlite")).unwrap();
        sandbox.ok(&format!("delete {OLD}"));
        sandbox.ok(&format!("move {OLD} direct:ada"));
        let _gateway = is_live.then(|| FakeGateway::with_sessions(&sandbox));
        sandbox.write("state/openclaw.sqlite", placements);
        sandbox.ok("restore direct:ada");
        assert_ne!(sandbox.entry("direct:ada")["sessionId"], id);
        assert_eq!(sandbox.texts("direct:ada"), ["current"]);
        assert_moved(&sandbox, "direct:ada");
        assert!(
            !sandbox
                .column("SELECT session_id FROM session_transcript_archives")
                .contains(&id.as_str().unwrap().into())
        );
        assert_eq!(sandbox.archive_files().len(), 2);
    }
}

#[test]
fn a_rule_goes_by_the_newest_conversation_that_a_move_has_put_under_a_key() {
    let (idle, recent) = ("telegram:direct:1", "telegram:direct:2");
    for (then, keys) in [("explain", [recent, idle]), ("delete", [recent, idle]), ("delete", [idle, recent])] {
        let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}, "maintenance": {"pruneAfter": "365d"}}));
        sandbox.configure_worker(
            json!({"retention": {"rules": [{"kind": "direct", "olderThan": "30d", "action": "delete"}]}}),
        );
        sandbox.ingest(&[dm("1", "1", "old")]).exits(0);
        sandbox.advance(28 * DAY);
        sandbox.ingest(&[dm("2", "2", "recent")]).exits(0);
        sandbox.advance(DAY);
        sandbox.ok(&format!("{then} {recent}"));
        sandbox.ok(&format!("move {} {} --join", keys[0], keys[1]));
        sandbox.advance(29 * DAY - HOUR);
        sandbox.ok("--run-once");
        assert_eq!(sandbox.active_keys(), [keys[1]], "{then}");
        sandbox.advance(2 * HOUR);
        sandbox.ok("--run-once");
        assert_eq!(sandbox.active_keys(), [""; 0], "{then}");
    }
}

#[test]
fn whether_a_move_joins_people_goes_by_who_wrote_in_any_conversation() {
    for afterwards in [&["delete"][..], &["reset"], &["delete", "message"]] {
        let sandbox = Sandbox::new(json!({}));
        sandbox.ingest(&[dm("1", "1", "one"), dm("2", "2", "two"), dm("3", "3", "three")]).exits(0);
        sandbox.ok("move telegram:direct:2 telegram:direct:1 --join");
        for then in afterwards {
            let ran = if *then == "message" {
                sandbox.ingest(&[dm("1", "4", "four")])
            } else {
                sandbox.run(&format!("{then} {OLD}"))
            };
            ran.exits(0);
        }
        sandbox.run(&format!("move {OLD} telegram:direct:9")).exits(1).says("telegram:1, telegram:2");

        // The key names 9, and 3 wrote there.
        sandbox.ok("delete telegram:direct:3");
        sandbox.ok("move telegram:direct:3 telegram:direct:9");
        sandbox.ingest(&[dm("3", "5", "five")]).exits(0);
        sandbox.ok("move telegram:direct:9 telegram:direct:3");
    }
}

#[test]
fn erasing_a_moved_session_leaves_the_persons_id_in_no_file() {
    const ID: &str = "@7700114455:example.org";
    for (then, new) in
        [("explain", "agent:work:direct:ada"), ("delete", "agent:work:direct:ada"), ("explain", "direct:ada")]
    {
        let sandbox = Sandbox::new(json!({}));
        sandbox.seed_agent("work", 2, [("main", json!({}))]);
        sandbox.ingest(&[with(dm(ID, "1", "hello"), json!({"channel": "matrix"}))]).exits(0);
        sandbox.ok(&format!("{then} matrix:direct:{ID}"));
        sandbox.ok(&format!("move matrix:direct:{ID} {new}"));
        sandbox.ok(&format!("erase {new} --yes"));
        assert_eq!(files_with(&sandbox, "7700114455"), [] as [std::path::PathBuf; 0], "{then} {new}");
    }
}

#[test]
fn a_legacy_transcript_keeps_its_age_in_another_agent() {
    let sandbox = with_history();
    let id = sandbox.entry(OLD)["previousSessionId"].as_str().unwrap().to_owned();
    let name = format!("{id}-topic-1.jsonl");
    let file = sandbox.write(&format!("agents/main/sessions/{name}"), format!("{}\n", sandbox.events(&json!(id))[0]));
    let long_ago = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_000_000_000);
    std::fs::File::open(&file).unwrap().set_modified(long_ago).unwrap();
    sandbox.ok(&format!("move {OLD} {}", NEW_KEYS[1]));
    assert_eq!(sandbox.store("work").artifacts.join(name).metadata().unwrap().modified().unwrap(), long_ago);
    assert!(!file.exists());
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
        // One that was used lately is no orphan.
        sandbox.seed([(key, json!({"age": 8 * DAY}))]);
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
    for flag in ["--dry-run", ""] {
        sandbox.run(&format!("move {OLD} agent:work:direct:1 {flag}")).exits(1).says("another file is at");
    }
    assert_eq!(std::fs::read_to_string(other).unwrap(), "someone else's");
    assert_eq!(said(&sandbox, OLD), SAID);
}

#[test]
fn an_interrupted_live_move_is_finished_only_towards_its_own_key() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([(OLD, json!({"sessionId": "s"}))]);
    let _gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.crash(&format!("move {OLD} direct:ada"), "after-move-in");
    sandbox.run(&format!("move {OLD} direct:bob")).exits(2).says("it was moved to agent:main:direct:ada");
    sandbox.ok(&format!("move {OLD} direct:ada"));
    assert_eq!((sandbox.active_keys(), sandbox.texts("direct:ada").len()), (vec!["direct:ada".to_owned()], 2));
}

#[test]
fn a_killed_live_move_is_finished_whether_the_gateway_still_runs_or_not() {
    let (prepared, command) = (with_history(), format!("move {OLD} direct:ada"));
    for (number, stops) in (1..).flat_map(|number| [(number, false), (number, true)]) {
        let sandbox = copy_of(&prepared);
        let gateway = FakeGateway::with_sessions(&sandbox);
        if !kill(&sandbox, &command, number) {
            return assert!(number > 6);
        }
        let _gateway = (!stops).then_some(gateway);
        assert_eq!(sandbox.json(&command)["resumed"], true);
        assert_moved(&sandbox, "direct:ada");
        assert_eq!(sandbox.active_keys(), ["direct:ada", "telegram:direct:2"]);
    }
}

/// The JSON is part of the journal's format.
#[test]
fn a_move_that_format_5_has_stored_is_finished() {
    const WORK: &str = r#"{"move": {"from": ["main", "agent:main:direct:old"], "to": ["main", "agent:main:direct:new"],
        "is_live": true, "cargo": {"entry": {"sessionId": "s", "updatedAt": 1781524800000, "label": "Ada"},
        "spare_id": "t", "windows": ["s"], "outside": [], "archives": [], "files": [], "peers": ["1"],
        "noted": [1781524800000, {"updated_at": 1781524700000, "active_at": 1781524700000}], "used_at": 1781524700000}}}"#;
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("direct:old", json!({"sessionId": "s"}))]);
    sandbox.ok(INGEST);
    sandbox.db().execute("UPDATE session_nodes SET entry_json = '{}', entry_valid = -1", []).unwrap();
    let insert = "INSERT INTO operations (asked_at, claims, work) VALUES (0, json_array(?1 -> '$.move.from', ?1 -> '$.move.to'), ?1)";
    sandbox.journal().execute(insert, [WORK]).unwrap();
    sandbox.ok(INGEST);
    assert_eq!((sandbox.entry("direct:new")["label"].clone(), sandbox.texts("direct:new").len()), (json!("Ada"), 2));
    sandbox.assert_sound();
}

#[test]
fn a_key_whose_erasure_a_rule_has_begun_is_not_moved_until_it_is_restored() {
    let sandbox = with_history();
    sandbox.configure_worker(json!({"retention": {"rules": [{"key": "*:1", "olderThan": "5d", "action": "erase"}]}}));
    sandbox.advance(6 * DAY);
    sandbox.ok("--run-once --job retention");
    sandbox.run(&format!("move {OLD} direct:ada")).exits(75).says("going to erase it");
    sandbox.run(&format!("move telegram:direct:2 {OLD} --join")).exits(75).says("going to erase it");
    sandbox.ok(&format!("restore {OLD}"));
    sandbox.ok(&format!("move {OLD} direct:ada"));
    assert_moved(&sandbox, "direct:ada");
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
