//! When an import runs, what it does beside a database that already has sessions, and `--verify`.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::legacy_files::*;
use crate::sandbox::*;

fn counts(result: &Value) -> [u64; 5] {
    ["sessions", "recovered", "history", "unchanged", "events"].map(|name| result["stores"][0][name].as_u64().unwrap())
}

fn windows(sandbox: &Sandbox, key: &str) -> Vec<String> {
    sandbox.column(&format!("SELECT session_id FROM session_windows WHERE session_key = 'agent:main:{key}' ORDER BY 1"))
}

#[test]
fn the_newer_session_of_a_key_stays_current_whichever_comes_first() {
    let (older, newer) = (Old::new("older", 2).keyed("agent:main:main"), Old::new("newer", 3).keyed("agent:main:main"));
    for (first, second, second_counts) in [(&newer, &older, [0, 0, 1, 0, 3]), (&older, &newer, [1, 0, 0, 0, 4])] {
        let sandbox = Sandbox::with_legacy(std::slice::from_ref(first));
        sandbox.ok("import");
        let files = sandbox.put_legacy(std::slice::from_ref(second));
        let result = sandbox.json("import");
        assert_eq!((counts(&result), repairs(&result)), (second_counts, vec!["superseded@2".to_owned()]));
        assert_eq!(sandbox.entry("main")["sessionId"], "id-newer");
        assert_eq!(windows(&sandbox, "main"), ["id-newer", "id-older"]);
        assert_eq!(sandbox.reachable("id-older").len(), 2);
        sandbox.assert_put_away(&files, 2);
        assert_eq!(sandbox.json("import --verify")["imports"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn a_transcript_that_is_put_back_is_extended_or_kept_beside_the_stored_one() {
    let session = |messages| Old::new("a", messages).keyed(&dm_key("1"));
    let sandbox = Sandbox::with_legacy(&[session(2)]);
    sandbox.ok("import");
    sandbox.put_legacy(&[session(4)]);
    assert_eq!(counts(&sandbox.json("import")), [1, 0, 0, 0, 2]);

    sandbox.ingest(&[dm("1", "m1", "said to the new gateway")]).exits(0);
    let moved_on = sandbox.events(&json!("id-a"));
    sandbox.put_legacy(&[session(3)]);
    assert_eq!(counts(&sandbox.json("import")), [0, 0, 0, 1, 0]);

    // The old gateway went on too. Appended, its event would hide the newer one from the model.
    for expected in [[0, 0, 1, 0, 6], [0, 0, 0, 1, 0]] {
        sandbox.put_legacy(&[session(5)]);
        let result = sandbox.json("import");
        assert_eq!((counts(&result), &repairs(&result)[0]), (expected, &"diverged@6".to_owned()));
    }
    assert_eq!((moved_on.len(), sandbox.events(&sandbox.entry(&dm_key("1"))["sessionId"])), (6, moved_on));
    assert_eq!(sandbox.reachable("id-a-import-1").len(), 5);
    sandbox.ok("import --verify");
}

#[test]
fn an_unlisted_transcript_that_an_entry_names_becomes_its_history() {
    let current = Old::new("now", 2).with(json!({"usageFamilySessionIds": ["id-before", "id-now"]}));
    let sandbox = Sandbox::with_legacy(&[current, Old::new("before", 2).keyed(""), Old::new("unused", 0).keyed("")]);
    sandbox.write(&format!("{FOLDER}/notes.jsonl"), "{\"shopping\": []}\n");
    let result = sandbox.json("import");
    assert_eq!(
        (counts(&result), repairs(&result)),
        ([1, 0, 1, 0, 6], vec!["unlisted@1".into(), "left-in-place@1".into()])
    );
    assert_eq!(windows(&sandbox, "explicit:now"), ["id-before", "id-now"]);
    assert_eq!(Vec::from_iter(files_in(&sandbox.state.join(FOLDER)).into_keys()), ["notes.jsonl"]);
}

#[test]
fn cron_rows_without_an_id_and_a_double_header_cost_nothing_else() {
    let mut sessions: Vec<_> = (0..100).map(|number| Old::new(&format!("n{number}"), 2)).collect();
    let header = sessions[7].lines[0].clone();
    sessions[7].lines.insert(0, header);
    let bare = |job| Old {
        file: String::new(),
        entry: json!({"updatedAt": T0}),
        ..Old::new("", 0).keyed(&format!("agent:main:cron:{job}"))
    };
    sessions.extend((0..4).map(bare));
    let sandbox = Sandbox::with_legacy(&sessions);
    let result = sandbox.json("import");
    assert_eq!((counts(&result), &result["stores"][0]["skipped"]), ([100, 0, 0, 0, 300], &json!(4)));
    assert_eq!(
        repairs(&result),
        ["header@2", "entry-skipped@502", "entry-skipped@505", "entry-skipped@508", "entry-skipped@511"]
    );
    let kept: Value = serde_json::from_slice(&fs::read(sandbox.originals(1).join("repairs.json")).unwrap()).unwrap();
    assert_eq!(kept, result["stores"][0]["repairs"]);

    let (files, rows) = (sandbox.snapshot(), sandbox.dump());
    sandbox.ok("import").says("Nothing to import");
    assert!(sandbox.snapshot() == files);
    sandbox.put_legacy(&sessions);
    assert_eq!(counts(&sandbox.json("import")), [0, 0, 0, 100, 0]);
    assert_eq!((sandbox.dump(), sandbox.history("import").len()), (rows, 100));
}

#[test]
fn a_file_backed_gateway_keeps_its_files_until_the_operator_upgrades() {
    let sandbox = Sandbox::with_legacy(&[Old::new("a", 2)]);
    sandbox.gateway_has_run("2026.7.35", 1);
    let database = sandbox.write("agents/main/agent/openclaw-agent.sqlite", "");
    let setup = "CREATE TABLE auth (secret); INSERT INTO auth VALUES ('kept'); PRAGMA user_version = 1";
    rusqlite::Connection::open(database).unwrap().execute_batch(setup).unwrap();
    let before = sandbox.snapshot();
    sandbox.run("import").exits(2).says("OpenClaw 2026.7.35").says("import --upgrade");
    sandbox.ok("import --dry-run").says("would be refused");
    sandbox.run("import --upgrade --agent main").exits(2);
    assert!(sandbox.snapshot() == before);
    sandbox.ok("--run-once --job legacy-import").says("nothing to do");
    assert!(sandbox.entries().is_empty());

    // Killed just as the index has gone, the directory must not be left to the old gateway.
    sandbox.crash("import --upgrade", "import-after-index");
    assert_eq!(sandbox.column("SELECT secret FROM auth"), ["kept"]);
    sandbox.ingest(&[dm("1", "m1", "hello")]).exits(0);
    assert_eq!(sandbox.active_keys(), ["explicit:a", "telegram:direct:1"]);
}

#[test]
fn nothing_is_imported_beside_a_running_gateway() {
    let sandbox = Sandbox::with_legacy(&[Old::new("a", 2)]);
    sandbox.gateway_has_run("2026.9.6", 18);
    let lock = sandbox.hold_gateway_lock();
    sandbox.run("import --upgrade").exits(75).says("stop it");
    sandbox.run("--run-once --job legacy-import").exits(75).says("will not start again");
    drop(lock);
    sandbox.run("--run-once --job legacy-import").exits(75).says("gateway.grace");
    assert!(!sandbox.store("main").database.exists());
    sandbox.ok("import");
    assert_eq!(sandbox.active_keys(), ["explicit:a"]);
}

#[test]
fn the_starter_suits_the_release_that_owns_the_directory() {
    for (release, shared_schema, has_column) in [("2026.8.2", 15, false), ("2026.9.6", 18, true)] {
        let sandbox = Sandbox::with_legacy(&[Old::new("a", 2)]);
        sandbox.gateway_has_run(release, shared_schema);
        sandbox.ok("--run-once --job legacy-import").says("1 imported");
        assert_eq!(sandbox.db().column_exists(None, "session_nodes", "legacy_acp_migration_json"), Ok(has_column));
    }
}

#[test]
fn a_gateway_that_will_not_adopt_the_starter_by_itself_is_announced() {
    let sandbox = Sandbox::with_legacy(&[Old::new("a", 2)]);
    sandbox.gateway_has_run("2026.9.6", 18);
    let checkpoint = "ALTER TABLE schema_meta ADD meta_key DEFAULT 'startup-migrations'";
    sandbox.shared_db().execute_batch(checkpoint).unwrap();
    assert_eq!(sandbox.json("import --dry-run")["needsDoctor"], true);
    sandbox.run("--run-once --job legacy-import").exits(3).says("openclaw doctor --fix").says("openclaw-agent.sqlite");
    assert_eq!(sandbox.run("import --json").exits(3).json()["needsDoctor"], true);
    assert_eq!(sandbox.json("status")["attention"][0]["fix"], "run `openclaw doctor --fix`");
    sandbox.imitate_schema_23();
    assert_eq!(sandbox.json("import")["needsDoctor"], false);
}

#[test]
fn a_sidecar_that_starts_first_creates_no_store() {
    let sandbox = Sandbox::with_legacy(&[Old::new("a", 2)]);
    sandbox.configure_worker(json!({"spool": {"offline": "wait"}}));
    sandbox.run("--run-once --job legacy-import").exits(75).says("spool.offline");
    assert!(!sandbox.store("main").database.exists() && sandbox.store("main").index.exists());
}

#[test]
fn a_spooled_message_comes_after_the_imported_history() {
    let sandbox = Sandbox::with_legacy(&[Old::new("a", 2).keyed(&dm_key("1"))]);
    sandbox.ingest(&[dm("1", "m1", "the next one")]).exits(75);
    sandbox.ok("--run-once --dry-run --job legacy-import").says("3 events from");
    assert_eq!((sandbox.waiting_files(), sandbox.entries().len()), (1, 0));
    sandbox.ok("--run-once");
    let events = sandbox.parsed_events("id-a");
    assert_eq!((events.len(), &events[3]["parentId"]), (4, &json!("e2")));
    assert_eq!(sandbox.texts(&dm_key("1")), ["the next one"]);
}

#[test]
fn cleanup_plans_on_the_files_and_imports_before_it_acts() {
    let stale = Old::new("stale", 2)
        .keyed("hook:Stale")
        .with(json!({"updatedAt": T0 - 40 * DAY, "sessionStartedAt": T0 - 40 * DAY}));
    let (mut torn, missing) = (Old::new("torn", 1), Old { file: String::new(), ..Old::new("missing", 2) });
    torn.lines[1].truncate(40);
    let sandbox = Sandbox::with_legacy(&[Old::new("fine", 2), stale, Old::new("empty", 0), missing]);
    let planned = sandbox.json("cleanup --dry-run --fix-missing")["actions"].clone();
    let expected = json!({
        "agent:main:explicit:empty": "prune-missing", "agent:main:explicit:fine": "keep",
        "agent:main:explicit:missing": "prune-missing", "agent:main:hook:stale": "prune-stale",
    });
    assert_eq!(planned, expected);
    assert!(!sandbox.store("main").database.exists());
    assert_eq!(sandbox.json("cleanup --fix-missing")["actions"], expected);
    assert_eq!(sandbox.active_keys(), ["explicit:fine"]);
    let verdict = &sandbox.json("import --verify")["imports"][0];
    assert_eq!([&verdict["verified"], &verdict["deletedSince"]], [1, 3]);

    // What cannot be read may have been a message.
    assert_eq!(Sandbox::with_legacy(&[torn]).json("cleanup --dry-run --fix-missing")["missing"], 0);
}

#[test]
fn readers_see_a_pending_index_as_the_import_will_leave_it() {
    let yesterday = iso(T0 - DAY);
    let mut old = Old::new("a", 2)
        .keyed("Main")
        .with(json!({"updatedAt": T0 / 1000, "lastProvider": "slack", "lastTo": "user:U1"}));
    old.lines[0] = line(&with(old.header.clone(), json!({"timestamp": yesterday})));
    let older =
        Old::new("b", 1).keyed("main").with(json!({"updatedAt": T0 - 2 * DAY, "sessionStartedAt": T0 - 2 * DAY}));
    let sandbox = Sandbox::with_legacy(&[old, older]);
    let explained = sandbox.json("explain");
    assert_eq!(explained["sessions"][0]["reset"]["fresh"], false);
    assert_eq!(sandbox.json("sessions")["sessions"][0]["sessionId"], "id-a");
    sandbox.ok("transcript main").says("message 2");
    sandbox.ok("import");
    let imported = sandbox.json("explain");
    assert_eq!(explained["sessions"].as_array().unwrap().len(), 1);
    for field in ["/key", "/kind", "/reset/fresh", "/reset/reason", "/retention"] {
        assert_eq!(explained["sessions"][0].pointer(field), imported["sessions"][0].pointer(field), "{field}");
    }
}

#[test]
fn the_oldest_layout_is_found_with_or_without_a_later_index() {
    for has_later in [false, true] {
        let sandbox = if has_later { Sandbox::with_legacy(&[Old::new("b", 1)]) } else { Sandbox::new(json!({})) };
        sandbox.put_files("sessions", &files_of(&[Old::new("a", 2).keyed("main")]));
        assert_eq!(sandbox.json("sessions")["count"], 1);
        sandbox.ok("--run-once --job legacy-import");
        assert_eq!((sandbox.entries().len(), sandbox.reachable("id-a").len()), (1 + usize::from(has_later), 2));
        assert!(files_in(&sandbox.state.join("sessions")).is_empty());
        sandbox.ok("import --verify");
    }
}

fn agent_keys(sandbox: &Sandbox, agent: &str) -> Vec<String> {
    let listed = sandbox.json(&format!("explain --agent {agent}"));
    listed["sessions"].as_array().unwrap().iter().map(|session| session["key"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn agents_that_share_an_index_or_a_folder_each_get_their_own_sessions() {
    let config = |store| json!({"agents": {"list": [{"id": "main", "default": true}, {"id": "b"}]}, "session": {"store": store}});
    let (mine, theirs) = (Old::new("a", 2).keyed("main"), Old::new("b", 2).keyed("agent:b:main"));

    let shared = Sandbox::with_config(config("~/s/sessions.json"));
    shared.put_files("../s", &files_of(&[mine.clone(), theirs.clone(), Old::new("c", 2).keyed("agent:gone:direct:1")]));
    shared.ok("--run-once --job legacy-import");
    assert_eq!(agent_keys(&shared, "main"), ["agent:main:main", "agent:main:recovered:gone:direct:1"]);
    assert_eq!(agent_keys(&shared, "b"), ["agent:b:main"]);
    shared.ok("import --verify");

    let side_by_side = Sandbox::with_config(config("~/s/{agentId}.json"));
    for (agent, old) in [("main", mine), ("b", theirs)] {
        side_by_side.put_files("../s", &files_of(&[old]));
        let folder = side_by_side.home.path().join("s");
        fs::rename(folder.join("sessions.json"), folder.join(format!("{agent}.json"))).unwrap();
    }
    side_by_side.ok("import");
    assert_eq!(
        [agent_keys(&side_by_side, "main"), agent_keys(&side_by_side, "b")],
        [["agent:main:main"], ["agent:b:main"]]
    );
    side_by_side.ok("transcript agent:main:main").says("message 2");
}

#[test]
fn one_agent_with_an_unreadable_index_holds_up_no_other() {
    let sandbox = Sandbox::with_legacy(&[Old::new("a", 2)]);
    sandbox.write("agents/broken/sessions/sessions.json", "[]");
    sandbox.run("import").exits(3).says("broken/sessions/sessions.json is still there");
    assert_eq!(sandbox.active_keys(), ["explicit:a"]);
}

#[test]
fn an_entry_cannot_lead_out_of_the_folder() {
    let sandbox = Sandbox::new(json!({}));
    let secret = Old::new("secret", 2).lines.concat();
    let outside = sandbox.write("../outside/secret.jsonl", &secret).canonicalize().unwrap();
    let named = [
        json!({"sessionFile": outside}),
        json!({"sessionFile": "../../../../outside/secret.jsonl"}),
        json!({"sessionFile": "link.jsonl"}),
        json!({"sessionFile": "linked/secret.jsonl"}),
        json!({"sessionFile": "pipe.jsonl"}),
        json!({"sessionFile": "sessions.json"}),
        json!({"sessionId": "../../../../outside/secret"}),
        json!({"sessionFile": "below/mine.jsonl"}),
    ];
    let session = |(number, fields)| Old { file: String::new(), ..Old::new(&format!("n{number}"), 0).with(fields) };
    sandbox.put_legacy(&named.into_iter().enumerate().map(session).collect::<Vec<_>>());
    sandbox.write(&format!("{FOLDER}/below/mine.jsonl"), Old::new("n7", 1).lines.concat());
    let folder = sandbox.state.join(FOLDER);
    symlink(&outside, folder.join("link.jsonl")).unwrap();
    symlink(outside.parent().unwrap(), folder.join("linked")).unwrap();
    nix::unistd::mkfifo(&folder.join("pipe.jsonl"), nix::sys::stat::Mode::S_IRWXU).unwrap();

    let store = &sandbox.json("import")["stores"][0];
    assert_eq!([&store["sessions"], &store["skipped"], &store["missingTranscripts"]], [7, 1, 6]);
    assert_eq!(sandbox.column("SELECT DISTINCT session_id FROM transcript_events"), ["id-n7"]);
    assert_eq!(files_in(outside.parent().unwrap()), Files::from([("secret.jsonl".into(), secret)]));
    assert_eq!(Vec::from_iter(files_in(&sandbox.originals(1)).into_keys()), ["repairs.json", "sessions.json"]);
}

#[test]
fn a_linked_index_is_kept_as_a_link_that_still_leads_to_it() {
    let sandbox = Sandbox::new(json!({}));
    let files = sandbox.put_legacy(&[Old::new("a", 2)]);
    let index = sandbox.store("main").index;
    fs::rename(&index, sandbox.state.join("agents/main/real.json")).unwrap();
    symlink("../real.json", &index).unwrap();
    sandbox.ok("import");
    sandbox.assert_put_away(&files, 1);
}

#[test]
fn transcripts_without_an_index_are_recovered_only_on_request() {
    let sandbox = Sandbox::with_legacy(&[Old::new("a", 2)]);
    fs::remove_file(sandbox.store("main").index).unwrap();
    sandbox.ok("import").says("Nothing to import");
    assert_eq!(counts(&sandbox.json("import --recover")), [0, 1, 0, 0, 3]);
    sandbox.ok("import --verify");
}

#[test]
fn verify_finds_what_was_lost_or_changed() {
    let damage = [
        ("DELETE FROM transcript_events WHERE session_id = 'id-a' AND seq = 2", "id-a.jsonl:3"),
        ("DELETE FROM transcript_events WHERE session_id = 'id-a' AND seq = 4", "id-a.jsonl:5"),
        ("UPDATE transcript_events SET event_json = replace(event_json, 'message 3', 'massage 3')", "id-a.jsonl:4"),
        ("DELETE FROM session_nodes WHERE session_key LIKE '%:a'", "id-a.jsonl:1"),
        ("DELETE FROM session_nodes WHERE current_session_id = 'id-b'", "sessions.json:7"),
    ];
    for (sql, place) in damage {
        let sandbox = Sandbox::with_legacy(&[Old::new("a", 4), Old { file: String::new(), ..Old::new("b", 0) }]);
        sandbox.run("import --verify").exits(1).says("has not been imported");
        sandbox.ok("import");
        sandbox.ok("reset explicit:a");
        sandbox.ok("import --verify");
        sandbox.db().execute_batch(sql).unwrap();
        sandbox.run("import --verify").exits(1).says(place).says("1 session did not match");
    }
}

#[test]
fn no_file_moves_unless_the_store_reads_back_what_was_written() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed::<&str>([]);
    // Under a known name, or the store would be refused.
    let garble =
        "CREATE TRIGGER session_nodes_entry_valid_after_insert AFTER INSERT ON transcript_events WHEN new.seq = 2
        BEGIN UPDATE transcript_events SET event_json = '{}' WHERE rowid = new.rowid; END";
    sandbox.db().execute_batch(garble).unwrap();
    let files = sandbox.put_legacy(&[Old::new("a", 4)]);
    sandbox.run("import").exits(3).says("agent:main:explicit:a does not read back");
    assert!(files_in(&sandbox.state.join(FOLDER)) == files);
}

#[test]
fn only_straight_transcripts_get_their_search_and_path_rows() {
    let mut branched = Old::new("branched", 3);
    branched.lines[3] = line(&with(message(3, "again"), json!({"parentId": "e1"})));
    let sandbox = Sandbox::with_legacy(&[Old::new("straight", 3), branched]);
    sandbox.imitate_schema_23();
    sandbox.ok("import");
    let state = "SELECT concat_ws(' ', session_id, indexed_seq, leaf_event_id, active_message_count)
        FROM session_transcript_index_state WHERE NOT needs_rebuild";
    assert_eq!(sandbox.column(state), ["id-straight 3 e3 3"]);
    let hits = "SELECT message_id FROM session_transcript_fts WHERE text MATCH 'caffe' AND session_id = 'id-straight'";
    assert_eq!(sandbox.column(hits), ["e1", "e2", "e3"]);
}

#[test]
fn a_file_of_noise_makes_a_bounded_report() {
    let mut old = Old::new("a", 3000);
    old.lines.iter_mut().skip(1).step_by(2).for_each(|line| drop(line.splice(9.., *b"\n")));
    old.lines.insert(1, b"noise\n".repeat(500));
    let sandbox = Sandbox::with_legacy(&[old]);
    let result = sandbox.json("import");
    let listed = result["stores"][0]["repairs"].as_array().unwrap();
    assert_eq!([&listed[0]["line"], &listed[0]["lastLine"]], [2, 502]);
    assert_eq!((listed.len(), &listed[1000]["kind"], counts(&result)[4]), (1001, &json!("more"), 1501));
}

#[test]
fn the_demo_imports_a_legacy_store() {
    let sandbox = Sandbox::new(json!({}));
    let demo = sandbox.json("demo");
    assert_eq!([&demo["jobs"][0]["counts"]["imported"], &demo["jobs"][0]["counts"]["repairs"]], [1, 2]);
    let state = demo["stateDir"].as_str().unwrap();
    sandbox.ok(&format!("--state-dir {state} transcript main")).says("Level 3, row F.");
    sandbox.ok(&format!("--state-dir {state} import --verify"));
}

#[test]
fn a_dry_run_lists_as_many_repairs_as_its_limit_and_a_real_one_lists_all() {
    let without_id = |job| Old {
        file: String::new(),
        entry: json!({"updatedAt": T0}),
        ..Old::new("", 0).keyed(&format!("agent:main:cron:job-{job}"))
    };
    let sandbox = Sandbox::with_legacy(&(0..102).map(without_id).collect::<Vec<_>>());
    let listed = |ran: Ran| ran.out.lines().filter(|line| line.contains("cron:job-")).count();
    assert_eq!(listed(sandbox.ok("import --dry-run").says("100 of 102 repairs are listed")), 100);
    assert_eq!(listed(sandbox.ok("import --dry-run --limit 2").says("2 of 102 repairs are listed")), 2);
    assert_eq!(listed(sandbox.ok("import --dry-run --limit all")), 102);
    assert_eq!(repairs(&sandbox.json("import --dry-run --limit 2")).len(), 102);
    sandbox.run("import --dry-run --limit 0").exits(2).says("from 1, or all");
    sandbox.run("import --limit 2").exits(2).says("--dry-run");
    assert_eq!(listed(sandbox.ok("import")), 102);
}
