//! Crashes at named points, damaged files and competing processes. tests/gateway/test_faults.py has the
//! random kills, and the faults that need a filesystem of their own.

mod indexes;

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::sandbox::*;

const BATCH_POINTS: [&str; 4] = ["after-intent", "after-store-commit", "after-archives", "after-settle"];

fn for_agent(agent: &str, id: &str) -> Value {
    with(dm("1", id, id), json!({"agentId": agent}))
}

#[test]
fn a_crash_at_any_point_of_retention_leaves_one_archive_and_one_record() {
    for (point, events) in BATCH_POINTS
        .iter()
        .flat_map(|point| [(*point, 2), (*point, 4100)])
        .chain([("after-step", 4100), ("after-step:4", 4100)])
    {
        let sandbox = Sandbox::new(json!({}));
        sandbox.seed_agent("main", events, [("hook:a", json!({"age": 40 * DAY, "sessionId": "old"}))]);
        sandbox.seed([("irc:direct:1", json!({"age": 40 * DAY}))]);
        let before = sandbox.events(&json!("old"));
        sandbox.crash("cleanup", point);
        sandbox.advance(1);
        sandbox.ok("--run-once");
        assert_eq!((sandbox.history("delete").len(), sandbox.history("archive").len()), (1, 1), "{point}");
        assert_eq!(
            Vec::from_iter(sandbox.archive_files().iter().map(|path| path.file_name().unwrap().to_str().unwrap())),
            sandbox.column("SELECT archive_name FROM session_transcript_archives"),
            "{point}"
        );
        assert_eq!(sandbox.column("SELECT session_key FROM session_nodes"), ["agent:main:irc:direct:1"], "{point}");
        sandbox.assert_sound();
        sandbox.ok("restore hook:a");
        assert!(sandbox.events(&json!("old")) == before, "{point}");
    }
}

#[test]
fn a_message_that_arrives_during_a_large_deletion_starts_a_new_session_and_keeps_it() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed_agent("main", 4100, [("hook:a", json!({"age": 40 * DAY}))]);
    sandbox.crash("cleanup", "after-step");
    sandbox.ingest(&[json!({"kind": "hook", "hookId": "a", "text": "new"})]).exits(0);
    sandbox.ok("--run-once");
    assert_eq!(sandbox.texts("hook:a"), ["new"]);
    assert_eq!(sandbox.column("SELECT session_id FROM transcript_events").len(), 2);
    sandbox.ok("transcript hook:a").says("says 4099");
}

#[test]
fn a_crash_at_any_point_of_a_reset_restore_or_reclaim_takes_effect_once() {
    for point in BATCH_POINTS {
        let sandbox = Sandbox::new(json!({"maintenance": {"resetArchiveRetention": "5d"}}));
        sandbox.seed([
            ("direct:1", json!({"age": DAY})),
            ("hook:a", json!({"age": 40 * DAY})),
            ("hook:b", json!({"age": 40 * DAY})),
        ]);
        sandbox.ok("cleanup");
        for args in ["--run-once --job daily-reset", "restore hook:a"] {
            sandbox.crash(args, point);
            sandbox.run(args);
        }
        sandbox.advance(6 * DAY);
        sandbox.crash("--run-once --job reclaim", point);
        sandbox.ok("--run-once --job reclaim");
        assert_eq!(["reset", "restore"].map(|action| sandbox.history(action).len()), [1, 1], "{point}");
        assert_eq!(sandbox.texts("hook:a").len(), 2, "{point}");
        assert_eq!(
            (sandbox.archive_files().len(), sandbox.column("SELECT session_id FROM session_windows").len()),
            (0, 3),
            "{point}"
        );
        sandbox.assert_sound();
    }
}

#[test]
fn a_huge_deletion_fails_no_other_writer() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("hook:huge", json!({"age": 40 * DAY, "sessionId": "huge"})), ("main", json!({}))]);
    let fill = "WITH RECURSIVE n(seq) AS (SELECT 3 UNION ALL SELECT seq + 1 FROM n WHERE seq < 199999)
        INSERT INTO transcript_events SELECT 'huge', seq, 0, json_object('type', 'message', 'id', seq, 'text', hex(randomblob(40))) FROM n;
        INSERT INTO transcript_event_identities (session_id, seq, event_id) SELECT 'huge', seq, seq FROM transcript_events WHERE session_id = 'huge' AND seq > 2";
    sandbox.db().execute_batch(fill).unwrap();
    let (db, done) = (sandbox.db(), AtomicBool::new(false));
    let sizes_seen = std::thread::scope(|scope| {
        let done = &done;
        let writer = scope.spawn(move || {
            let mut sizes = std::collections::HashSet::<Option<i64>>::new();
            while !done.load(Ordering::Relaxed) {
                // The gateway's own patience is 5 s, which is also rusqlite's.
                db.execute("UPDATE session_nodes SET last_read_at = coalesce(last_read_at, 0) + 1 WHERE session_key = 'agent:main:main'", []).unwrap();
                sizes.insert(db.query_row("SELECT max(seq) FROM transcript_events WHERE session_id = 'huge'", [], |row| row.get(0)).unwrap());
                std::thread::sleep(Duration::from_millis(50));
            }
            sizes.len()
        });
        let ran = sandbox.run("cleanup");
        done.store(true, Ordering::Relaxed);
        ran.exits(0);
        writer.join().unwrap()
    });
    assert!(sizes_seen > 2, "the other writer never got in between two steps");
    assert!(sandbox.events(&json!("huge")).is_empty());
    assert_eq!(sandbox.json("transcript hook:huge")["conversations"][0]["events"].as_array().unwrap().len(), 200_000);
}

#[test]
fn a_corrupt_or_locked_store_stops_no_other_and_recovers() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&["corrupt", "locked", "main"].map(|agent| for_agent(agent, &format!("{agent}-1")))).exits(0);
    let corrupt = sandbox.store("corrupt").database;
    let backup = std::fs::read(&corrupt).unwrap();
    std::fs::write(&corrupt, vec![7; backup.len()]).unwrap();
    let lock = rusqlite::Connection::open(sandbox.store("locked").database).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();

    sandbox.spool(&["corrupt", "locked", "main"].map(|agent| for_agent(agent, &format!("{agent}-2"))));
    sandbox
        .run("--run-once")
        .exits(3)
        .says("corrupt/agent/openclaw-agent.sqlite: file is not a database")
        .says("another process is writing to it");
    sandbox.run("status").exits(3).says("restore it from a backup");
    assert_eq!((sandbox.texts(&dm_key("1")).len(), sandbox.waiting_files()), (2, 1));
    assert!(std::fs::read(&corrupt).unwrap().iter().all(|byte| *byte == 7));

    drop(lock);
    std::fs::write(&corrupt, backup).unwrap();
    sandbox.ok("--run-once").says("2 delivered");
    sandbox.ok("transcript agent:corrupt:telegram:direct:1").says("corrupt-1").says("corrupt-2");
    assert_eq!(sandbox.texts(&dm_key("1")).len(), 2);
}

#[test]
fn a_damaged_entry_holds_up_only_its_own_messages() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[dm("1", "a", "a"), dm("2", "a", "a")]).exits(0);
    let damage = |json: &str| {
        sandbox
            .db()
            .execute("UPDATE session_nodes SET entry_json = ? WHERE session_key = ?", [json, &dm_key("1")])
            .unwrap()
    };
    let whole = sandbox.entry(&dm_key("1")).to_string();
    for (number, json) in ["{torn", "{}"].into_iter().enumerate() {
        damage(json);
        let id = format!("m{number}");
        sandbox.spool(&[dm("1", &id, &id), dm("2", &id, &id)]);
        sandbox.run("--run-once").exits(3).says("1 delivered").says("openclaw doctor");
    }
    damage(&whole);
    sandbox.ok("--run-once");
    assert_eq!(sandbox.texts(&dm_key("1")), ["a", "m0", "m1"]);
}

#[test]
fn a_damaged_journal_stops_all_change_until_it_is_moved_away() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[dm("1", "a", "before")]).exits(0);
    let journal = sandbox.write(JOURNAL, vec![7; 8192]);
    sandbox.spool(&[dm("1", "a", "before"), dm("1", "b", "after")]);
    sandbox.run("--run-once").exits(1).says("journal.sqlite: file is not a database").says("move it away");
    let daemon = sandbox.daemon();
    daemon.wait_for_log("move it away");
    assert_eq!(sandbox.texts(&dm_key("1")), ["before"]);
    std::fs::rename(journal, sandbox.state.join("damaged")).unwrap();
    wait_until("the spool is empty", || sandbox.waiting_files() == 0);
    assert_eq!(sandbox.texts(&dm_key("1")), ["before", "after"]);
}

#[test]
fn a_journal_from_a_later_release_is_left_alone() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ok("--run-once");
    sandbox.journal().execute_batch("PRAGMA user_version = 99").unwrap();
    sandbox.run("--run-once").exits(1).says("from a later sessionwarden");
}

#[test]
fn workers_that_start_at_once_deliver_each_message_once() {
    let sandbox = Sandbox::new(json!({}));
    let texts: Vec<String> = (0..300).map(|number| number.to_string()).collect();
    texts.iter().for_each(|text| drop(sandbox.spool(&[with(dm("1", "", text), json!({"id": null}))])));
    let passes: Vec<_> = (0..3).map(|_| sandbox.command("--run-once").stdout(Stdio::null()).spawn().unwrap()).collect();
    let _daemon = sandbox.daemon();
    passes.into_iter().for_each(|mut pass| assert!(matches!(pass.wait().unwrap().code(), Some(0 | 75))));
    wait_until("the spool is empty", || sandbox.waiting_files() == 0);
    assert_eq!(sandbox.texts(&dm_key("1")), texts);
}

#[test]
fn an_overflow_of_the_watchers_queue_loses_nothing() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.configure_job("spool-ingest", NEVER_TICKS);
    let daemon = sandbox.start("");
    sandbox.spool(&[dm("1", "a", "the watch is up")]);
    wait_until("the first message is in", || sandbox.waiting_files() == 0);
    let pid = nix::unistd::Pid::from_raw(daemon.child.id() as i32);
    kill(pid, Signal::SIGSTOP).unwrap();
    // Events that wake nobody fill the queue, so that only the overflow itself can tell of the message.
    let limit: usize =
        std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    let folder = sandbox.state.join("sessionwarden/spool/new");
    let mut fillers = [".a", ".b"].map(|name| std::fs::File::create(folder.join(name)).unwrap());
    (0..limit + 2).for_each(|turn| std::io::Write::write_all(&mut fillers[turn % 2], b"x").unwrap());
    sandbox.spool(&[dm("1", "b", "unannounced")]);
    kill(pid, Signal::SIGCONT).unwrap();
    wait_until("it is delivered", || sandbox.texts(&dm_key("1")).len() == 2);
}

#[test]
fn a_line_far_past_the_limit_is_refused_under_a_memory_cap() {
    let sandbox = Sandbox::new(json!({}));
    let path = sandbox.spool_file("huge.jsonl", "");
    let mut file = std::fs::File::options().append(true).open(path).unwrap();
    file.set_len(200 << 20).unwrap();
    std::io::Write::write_all(&mut file, format!("\n{}\n", dm("1", "a", "behind it")).as_bytes()).unwrap();
    drop(file);
    sandbox.spool_file("many.json", format!("[{}{{}}]", "0,".repeat(15 << 20)));
    let mut capped = Command::new("/bin/sh");
    capped
        .args(["-c", "ulimit -d 131072; exec \"$0\" --run-once", env!("CARGO_BIN_EXE_sessionwarden")])
        .env_clear()
        .env("HOME", sandbox.home.path());
    Ran::of(&mut capped).exits(3).says("over the limit of 4.0 MiB").says("many.json: more than 100000 messages");
    assert_eq!(sandbox.texts(&dm_key("1")), ["behind it"]);
}
