//! `transcript`, `export` and `status` find the same conversations, wherever they lie.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::legacy_files::*;
use crate::sandbox::*;

const MAIN: &str = "agent:main:main";

fn texts(events: &Value) -> String {
    let text = |event: &Value| {
        let content = &event["message"]["content"];
        content.as_str().or(content[0]["text"].as_str()).map(str::to_owned)
    };
    events.as_array().unwrap().iter().filter_map(text).collect::<Vec<_>>().join(" ")
}

/// Each as `state: texts`.
fn conversations(sandbox: &Sandbox, key: &str) -> Vec<String> {
    let found = sandbox.json(&format!("transcript {key}"));
    let show = |one: &Value| format!("{}: {}", one["state"].as_str().unwrap(), texts(&one["events"]));
    found["conversations"].as_array().unwrap().iter().map(show).collect()
}

/// A transcript that began `days` before the others.
fn chat(id: &str, days: i64, events: &[Value]) -> Vec<u8> {
    let at = iso(T0 - days * DAY);
    let header = json!({"type": "session", "version": 3, "id": id, "timestamp": at, "cwd": "/w"});
    [&header].into_iter().chain(events).flat_map(line).collect()
}

/// Exports, checks that `status` counts what was written, and returns the files.
#[track_caller]
fn export(sandbox: &Sandbox, folder: &str, counts: Value) -> Files {
    assert_eq!(sandbox.json(&format!("export {folder}"))["stores"][0]["transcripts"], counts);
    assert_eq!(sandbox.json("status")["transcripts"], counts);
    files_in(&sandbox.home.path().join(folder).join(FOLDER))
}

fn counts(current: u32, earlier: u32, archives: u32, without_key: u32, cold: u32) -> Value {
    json!({"current": current, "earlier": earlier, "archives": archives, "withoutKey": without_key, "inColdStorage": cold})
}

#[test]
fn a_deleted_sessions_conversations_stay_in_order_and_are_exported() {
    let sandbox = Sandbox::new(json!({}));
    sandbox
        .configure_worker(json!({"retention": {"rules": [{"kind": "direct", "olderThan": "5d", "action": "delete"}]}}));
    for day in 1..=6 {
        sandbox.ingest(&[dm("1", &format!("m{day}"), &format!("day{day}"))]).exits(0);
        sandbox.advance(DAY);
    }
    sandbox.advance(10 * DAY);
    sandbox.ok("cleanup");
    let in_order = Vec::from_iter((1..=6).map(|day| format!("archive: day{day}")));
    assert_eq!(conversations(&sandbox, &dm_key("1")), in_order);
    let files = export(&sandbox, "out", counts(0, 0, 6, 0, 0));
    assert_eq!(files.keys().filter(|name| name.contains(".jsonl.deleted.")).count(), 6);

    sandbox.db().execute_batch("DELETE FROM session_transcript_archives").unwrap();
    assert_eq!(conversations(&sandbox, &dm_key("1")), in_order, "by the files and the journal alone");
}

#[test]
fn a_legacy_folder_reads_the_same_before_and_after_its_import() {
    let current = Old::new("new", 1).keyed(MAIN).with(json!({"usageFamilySessionIds": ["old", "older", "id-new"]}));
    let sandbox = Sandbox::with_legacy(&[current]);
    let torn = [chat("nobodys", 1, &[message(1, "stray")]), b"{\"type\":\"mess".to_vec()].concat();
    let archives = [
        ("old.jsonl.reset.2026-05-02T04-00-00.000Z", chat("old", 1, &[message(1, "yesterday")])),
        ("renamed.jsonl.reset.2026-05-01T04-00-00.000Z", chat("older", 2, &[message(1, "before")])),
        ("nobodys.jsonl.deleted.2026-05-03T04-00-00.000Z", torn),
    ];
    archives.iter().for_each(|(name, bytes)| drop(sandbox.write(&format!("{FOLDER}/{name}"), bytes)));
    for folder in ["pending", "imported"] {
        let current = format!("current: {}", text(1));
        assert_eq!(conversations(&sandbox, "main"), ["archive: before", "archive: yesterday", &current]);
        sandbox.run("transcript nobodys").exits(3).says("== no key").says("stray").says("left out");
        let files = export(&sandbox, folder, counts(1, 0, 2, 1, 0));
        archives.iter().for_each(|(name, bytes)| assert_eq!(files[*name], *bytes));
        assert_eq!(files.len(), 5);
        sandbox.ok("import");
    }
    let listed = std::fs::read(sandbox.home.path().join("imported/agents/main/transcripts.json")).unwrap();
    let listed: Vec<Value> = serde_json::from_slice(&listed).unwrap();
    assert_eq!(json!(Vec::from_iter(listed.iter().map(|file| &file["key"]))), json!([MAIN, MAIN, MAIN, null]));
}

#[test]
fn resets_in_place_rewinds_and_failed_turns_show_as_the_gateway_has_them() {
    let stamp = &message(1, "")["timestamp"];
    let reset = json!({"type": "reset", "id": "e2", "parentId": "e1", "timestamp": stamp, "reason": "idle"});
    let before = [message(1, "first"), reset, message(3, "kept"), message(4, "regretted")];
    let leaf = json!({"type": "leaf", "id": "L", "parentId": "e4", "timestamp": stamp, "targetId": "e3"});
    let failure = json!({"role": "assistant", "content": [], "stopReason": "error", "errorMessage": "400 rejected"});
    let failed = with(message(5, ""), json!({"parentId": "e3", "message": failure}));
    let mut current = Old::new("new", 0).keyed(MAIN).with(json!({"previousSessionId": "old"}));
    current.lines.extend(before.iter().chain([&leaf, &failed]).map(line));
    let sandbox = Sandbox::with_legacy(&[current]);
    sandbox.write(&format!("{FOLDER}/old.jsonl"), chat("old", 1, &before));
    for _ in ["in files", "in the database"] {
        assert_eq!(conversations(&sandbox, "main"), ["earlier: first", "current: kept"]);
        let last = &sandbox.json("transcript main")["conversations"][1];
        assert_eq!((texts(&last["rewound"]), &last["copiedFrom"]), ("regretted".into(), &json!(["old"])));
        sandbox.ok("transcript main").says("[rewound] assistant:\n    regretted").says("the turn failed: 400 rejected");
        sandbox.ok("import");
    }
}

#[test]
fn cold_storage_is_read_and_a_damaged_file_in_it_is_named() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({"sessionId": "s"}))]);
    let events = sandbox.events(&json!("s"));
    let rows = events.iter().map(|event| json!({"kind": "event", "row": {"event_json": event}}));
    let lines: Vec<u8> = [json!({"kind": "header"})].into_iter().chain(rows).flat_map(|row| line(&row)).collect();
    let packed = zstd::encode_all(lines.as_slice(), 1).unwrap();
    let (checksum, size) = (hex::encode(Sha256::digest(&packed)), packed.len());
    let file = sandbox.write(&format!("{FOLDER}/cold/{checksum}.jsonl.zst"), packed);
    let move_out = format!(
        "DELETE FROM transcript_event_identities; DELETE FROM transcript_events;
         CREATE TABLE session_transcript_cold_archives AS SELECT 's' AS session_id, '{checksum}.jsonl.zst' AS archive_name,
            '{checksum}' AS archive_sha256, 3 AS event_count, {size} AS archive_bytes, NULL AS archive_blob"
    );
    sandbox.db().execute_batch(&move_out).unwrap();

    sandbox.ok("transcript main").says("in cold storage").says("says 1");
    assert!(export(&sandbox, "out", counts(1, 0, 0, 0, 1))["s.jsonl"].ends_with(format!("{}\n", events[2]).as_bytes()));
    assert_eq!(sandbox.json("status")["space"]["files"]["coldStorage"], size);
    assert_eq!(sandbox.json("cleanup --dry-run --fix-missing")["missing"], 0);

    std::fs::write(file, "damaged").unwrap();
    sandbox.run("transcript main").exits(3).says("restore that file from a backup");
    sandbox.run("export again").exits(3).says("agent:main:main is not exported");
}

#[test]
fn status_accounts_for_every_byte_of_a_store() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({}))]);
    let files = [
        ("sessions/s.jsonl", "transcripts"),
        ("sessions/s.trajectory.jsonl", "trajectories"),
        ("sessions/s.checkpoint.1.jsonl", "checkpoints"),
        ("sessions/s.jsonl.reset.2026-05-02T04-00-00.000Z", "archives"),
        ("sessions/s.jsonl.bak-100-1777800000001", "backups"),
        ("sessions/skills-prompts/sha256/ab/c.txt", "skillPrompts"),
        ("sessions/imported/sessions-1/sessions.json", "originals"),
        ("sessions/notes/deep/x", "other"),
    ];
    for (size, (name, _)) in (1000..).zip(files) {
        sandbox.write(&format!("agents/main/{name}"), " ".repeat(size));
    }
    sandbox.write(&format!("{FOLDER}/sessions.json"), "{}");
    let space = &sandbox.json("status --agent main")["space"];
    (1000..).zip(files).for_each(|(size, (_, kind))| assert_eq!(space["files"][kind], size, "{kind}"));
    let on_disk = sandbox.snapshot().into_iter().filter(|(path, _)| path.starts_with(sandbox.state.join("agents")));
    let in_files = space["totalBytes"].as_u64().unwrap() - space["files"]["overhead"].as_u64().unwrap();
    assert_eq!(in_files, on_disk.map(|(_, bytes)| bytes.len() as u64).sum::<u64>());
    let by_table: u64 = space["contents"].as_object().unwrap().values().filter_map(Value::as_u64).sum();
    assert_eq!(space["files"]["database"], by_table + space["freeBytes"].as_u64().unwrap());
    assert_eq!(space["files"]["index"], 2);
}

fn du(folder: &std::path::Path) -> u64 {
    let ran = Ran::of(std::process::Command::new("du").args(["-s", "-B1"]).arg(folder));
    ran.out.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn status_accounts_for_the_whole_state_directory_as_du_does() {
    let sandbox = Sandbox::with_config(json!({}));
    let desk = sandbox.state.join("desk");
    sandbox.write("openclaw.json", json!({"agents": {"defaults": {"workspace": desk}}}).to_string());
    sandbox.seed([("main", json!({}))]);
    let files = [
        ("media/inbound/photo.jpg", "media"),
        ("agents/main/agent/codex-home/.cache/x", "caches"),
        ("logs/gateway.jsonl", "logs"),
        ("desk/logs/mine.log", "workspaces"),
        ("state/openclaw-quarantine.sqlite", "sharedDatabase"),
        ("npm/node_modules/a/index.js", "plugins"),
        ("browser/profile/Cache/x", "browser"),
        ("sessionwarden/spool/failed/x", "worker"),
    ];
    for (size, (name, _)) in (5000..).zip(files) {
        sandbox.write(name, " ".repeat(size));
    }
    sandbox.write("of-a-later-release/a/b", " ".repeat(2 << 20));
    let (media, outside) = (sandbox.state.join("media"), tempfile::tempdir().unwrap());
    fs::write(outside.path().join("large"), " ".repeat(1 << 20)).unwrap();
    std::os::unix::fs::symlink(outside.path(), media.join("elsewhere")).unwrap();
    std::os::unix::fs::symlink(&media, media.join("loop")).unwrap();
    fs::hard_link(media.join("inbound/photo.jpg"), media.join("again.jpg")).unwrap();
    fs::hard_link(sandbox.store("main").database, media.join("snapshot")).unwrap();
    fs::File::create(media.join("sparse")).unwrap().set_len(1 << 30).unwrap();

    let (expected, space) = (du(&sandbox.state), &sandbox.json("status")["space"]);
    (5000..).zip(files).for_each(|(size, (_, kind))| assert_eq!(space["files"][kind], size, "{kind}"));
    assert_eq!(space["files"].as_object().unwrap().values().filter_map(Value::as_u64).sum::<u64>(), expected);
    assert_eq!(space["totalBytes"], expected);
    assert_eq!(space["largestOther"], json!({"of-a-later-release": 2 << 20}));
    sandbox.ok("status").says("in media").says("MiB in of-a-later-release)");
}

#[test]
fn status_names_a_folder_that_it_cannot_read() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.write("media/seen", "12345");
    // No user can open a path that is this long, whereas root can read any folder.
    let name = "d".repeat(200);
    let nest = format!(
        "for _ in $(seq 21); do mkdir -p {name}.new/{name}; [ ! -d {name} ] || mv -T {name} {name}.new/{name}; mv {name}.new {name}; done"
    );
    Ran::of(std::process::Command::new("sh").args(["-ec", &nest]).current_dir(sandbox.state.join("media"))).exits(0);
    let space = &sandbox.json("status")["space"];
    assert_eq!(space["files"]["media"], 5);
    let [folder] = &space["unreadable"].as_array().unwrap()[..] else { panic!("{space}") };
    sandbox.ok("status").says("not counted").says(folder.as_str().unwrap());
}

#[test]
fn a_pending_import_is_shown_as_it_will_turn_out() {
    let sandbox = Sandbox::new(json!({}));
    // The index's entry has the older `updatedAt`, but the later activity.
    sandbox.seed([("main", json!({"sessionId": "stored", "age": HOUR}))]);
    sandbox.put_legacy(&[Old::new("listed", 1).keyed(MAIN).with(json!({"lastInteractionAt": sandbox.ago(MINUTE)}))]);
    for _ in ["pending", "imported"] {
        let listed = sandbox.json("sessions");
        assert_eq!(json!([listed["totalCount"], listed["sessions"][0]["sessionId"]]), json!([1, "id-listed"]));
        let current = format!("current: {}", text(1));
        assert_eq!(
            conversations(&sandbox, "main"),
            ["earlier: agent:main:main says 0 agent:main:main says 1", &current]
        );
        sandbox.ok("import");
    }
}

#[test]
fn a_legacy_session_without_a_last_interaction_is_judged_by_its_file() {
    let sandbox = Sandbox::with_legacy(&[Old::new("spoken", 2), Old::new("silent", 0)]);
    sandbox.ok("explain explicit:spoken --at +1d").says("Due now");
    sandbox.ok("explain explicit:silent --at +1d").says("nothing has been said");
}

#[test]
fn status_shows_a_job_while_it_runs() {
    let sandbox = Sandbox::new(json!({}));
    let running = || {
        let jobs = sandbox.json("status")["jobs"].as_array().unwrap().clone();
        Vec::from_iter(jobs.into_iter().filter(|job| job["running"] == true).map(|job| job["name"].clone()))
    };
    let during = sessionwarden::internals::change(
        &sandbox.runner(),
        &[sessionwarden::internals::config::jobs::JobName::Retention],
        |_| Ok(running()),
    );
    assert_eq!(during.unwrap(), ["retention"]);
    // A process that another test is just starting can hold the lock for an instant more.
    wait_until("the job has ended", || running().is_empty());
}

#[test]
fn a_restore_that_was_killed_shows_no_conversation_twice() {
    let sandbox = Sandbox::new(json!({}));
    for id in ["a", "b", "c"] {
        let header = json!({"type": "session", "version": 3, "id": id, "timestamp": iso(sandbox.ago(DAY))});
        let said = json!({"type": "message", "id": id, "message": {"role": "user", "content": format!("said {id}")}});
        sandbox.write(&format!("agents/main/sessions/{id}.jsonl"), format!("{header}\n{said}\n"));
    }
    let entry = json!({"sessionId": "c", "updatedAt": sandbox.ago(0), "usageFamilySessionIds": ["a", "b", "c"]});
    sandbox.write("agents/main/sessions/sessions.json", json!({dm_key("4"): entry}).to_string());
    sandbox.ok("import");
    sandbox.ok("delete telegram:direct:4");
    let archives = sandbox.archive_files();
    sandbox.crash("restore telegram:direct:4", "after-store-commit");
    assert_eq!(sandbox.archive_files(), archives);
    assert!(!sandbox.events(&json!("a")).is_empty() || !sandbox.events(&json!("c")).is_empty());
    assert_eq!(sandbox.json("search said")["matches"].as_array().unwrap().len(), 3);
}
