//! Many deletions beside a gateway: a command archives them all first, and goes on to the end.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::fake_gateway::{ARCHIVE, DELETE, FakeGateway};
use crate::sandbox::*;

const KEYS: [&str; 4] = ["agent:main:direct:1", "agent:main:hook:2", "agent:main:subagent:3", "agent:work:hook:4"];
const RETENTION: &str = "--run-once --job retention";

/// A rule deletes the chat, and age the others.
fn old_sessions() -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    let old = |key: &&'static str| (*key, json!({"age": 40 * DAY}));
    sandbox.seed(KEYS[..3].iter().map(old));
    sandbox.seed_agent("work", 2, KEYS[3..].iter().map(old));
    let rule = json!({"key": "direct:*", "olderThan": "10d", "action": "delete"});
    sandbox.configure_worker(json!({"retention": {"rules": [rule]}}));
    sandbox
}

fn delete_all() -> String {
    format!("delete {}", KEYS.join(" "))
}

#[test]
fn all_are_archived_before_the_first_is_deleted() {
    for command in [&delete_all(), "cleanup --all-agents"] {
        let sandbox = old_sessions();
        let gateway = FakeGateway::with_sessions(&sandbox);
        sandbox.ok(&format!("{command} --dry-run"));
        assert_eq!(gateway.methods(), [""; 0]);
        sandbox.ok(command).says("no longer lists 4 sessions");
        assert_eq!(gateway.methods(), [[ARCHIVE; 4], [DELETE; 4]].concat(), "{command}");
        assert!(sandbox.history("archive").iter().all(|row| row["cause"] == "before-delete"));
        assert_eq!((sandbox.history("archive").len(), sandbox.history("delete").len()), (4, 4));
    }
}

#[test]
fn a_cron_job_could_not_run_in_an_archived_session_so_that_is_deleted_first_instead() {
    let sandbox = old_sessions();
    sandbox.seed([("cron:report", json!({"age": 40 * DAY}))]);
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.ok(&format!("{RETENTION} --agent main"));
    assert_eq!(gateway.methods(), [&[ARCHIVE; 3][..], &[DELETE; 4]].concat());
    assert_eq!(gateway.keys(DELETE)[0], "agent:main:cron:report");
}

#[test]
fn a_session_that_gets_a_message_or_is_restored_in_between_stays() {
    let sandbox = old_sessions();
    let gateway = FakeGateway::with_sessions(&sandbox);
    gateway.hold(DELETE);
    let mut command = sandbox.spawn(&mut sandbox.command(&delete_all()));
    gateway.wait_for(DELETE, 1);
    sandbox.ingest(&[json!({"sessionKey": KEYS[1], "text": "still in use"})]).exits(0);
    sandbox.ok(&format!("restore {}", KEYS[2]));
    gateway.release_all();
    assert_eq!(command.child.wait().unwrap().code(), Some(3));
    assert_eq!(gateway.keys(DELETE), [KEYS[0], KEYS[3]]);
    assert_eq!(sandbox.active_keys(), ["hook:2", "subagent:3"]);
}

#[test]
fn after_a_kill_at_any_call_a_second_run_finishes() {
    for command in [&delete_all(), "cleanup --all-agents"] {
        // Each call has a point before it and one after it. The last of all would leave nothing to do.
        for point in 1..=15 {
            let sandbox = old_sessions();
            let _gateway = FakeGateway::with_sessions(&sandbox);
            sandbox.crash(command, &format!("any:{point}"));
            sandbox.ok(command);
            assert_eq!((sandbox.entries().len(), sandbox.history("delete").len()), (0, 4), "{command} at {point}");
        }
    }
}

#[test]
fn after_a_kill_a_pass_deletes_what_is_still_due_and_an_undo_takes_back_the_archiving_too() {
    let sandbox = old_sessions();
    let before = sandbox.entries();
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.crash(&delete_all(), "any:8");
    assert_eq!((sandbox.active_keys().len(), gateway.count(DELETE)), (0, 0));
    drop(gateway);

    // Now the chat is due to be archived, which it is already.
    let rule = json!({"key": "direct:*", "olderThan": "10d"});
    sandbox.configure_worker(json!({"gateway": {"grace": 0}, "retention": {"rules": [rule]}}));
    assert!(!sandbox.json(RETENTION)["jobs"][0]["counts"].as_object().unwrap().contains_key("moved"));
    assert_eq!(Vec::from_iter(sandbox.entries().into_keys()), KEYS[..1]);

    sandbox.configure_worker(json!({}));
    sandbox.write("openclaw.json", json!({"session": {"maintenance": {"pruneAfter": "100d"}}}).to_string());
    let undone = sandbox.json("restore --since 1h --yes");
    assert_eq!(undone["sessions"].as_array().unwrap().len(), 4, "{undone}");
    assert_eq!(sandbox.active_keys(), ["direct:1", "hook:2", "subagent:3"]);
    for (key, entry) in sandbox.entries() {
        assert_eq!((&entry["updatedAt"], entry.get("archivedBy")), (&before[&key]["updatedAt"], None));
    }
}

#[test]
fn after_a_kill_archive_keeps_a_session_that_was_on_its_way_to_deletion() {
    for is_live in [true, false] {
        let sandbox = old_sessions();
        let gateway = FakeGateway::with_sessions(&sandbox);
        sandbox.crash(&delete_all(), "any:8");
        if !is_live {
            drop(gateway);
            sandbox.configure_worker(json!({"gateway": {"grace": 0}}));
        }
        sandbox.ok(&format!("archive {}", KEYS[1]));
        sandbox.ok(RETENTION);
        let entries = sandbox.entries();
        assert!(entries.contains_key(KEYS[1]) && !entries.contains_key(KEYS[2]), "beside a gateway: {is_live}");
    }
}

/// Runs a command whose second deletion of three takes so long that a line of progress is due. Gives its exit code.
fn run_with_a_slow_deletion(sandbox: &Sandbox, command: &str) -> Option<i32> {
    const LINE_EVERY: Duration = Duration::from_secs(5);
    let gateway = FakeGateway::with_sessions(sandbox);
    gateway.hold(DELETE);
    let mut command = sandbox.spawn(&mut sandbox.command(command));
    gateway.release_one();
    gateway.wait_for(DELETE, 2);
    let held_since = Instant::now();
    wait_until("a line is due", || held_since.elapsed() > LINE_EVERY);
    gateway.release_all();
    let code = command.child.wait().unwrap().code();
    assert!(command.log().contains("Deleting: 2 of 3, about"), "{}", command.log());
    assert_eq!((sandbox.entries().len(), gateway.count(DELETE)), (0, 3));
    code
}

#[test]
fn run_once_shows_how_far_it_is_and_goes_on_when_the_time_budget_is_spent() {
    let sandbox = old_sessions();
    sandbox.configure_job("retention", "{budget: '4s'}");
    assert_eq!(run_with_a_slow_deletion(&sandbox, &format!("{RETENTION} --agent main")), Some(0));
}

#[test]
fn erase_shows_how_far_it_is() {
    // The fake has not adopted the store, so the file cannot be written anew beside it.
    assert_eq!(run_with_a_slow_deletion(&old_sessions(), &format!("erase --yes {}", KEYS[..3].join(" "))), Some(3));
}

#[test]
fn after_a_kill_a_pass_deletes_what_was_archived_for_the_cap() {
    let sandbox = Sandbox::new(json!({"maintenance": {"maxEntries": 1}}));
    sandbox.seed((1..=3).map(|days| (format!("hook:{days}"), json!({"age": days * DAY}))));
    let _gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.crash(RETENTION, "any:4");
    assert_eq!((sandbox.entries().len(), sandbox.active_keys().len()), (3, 1));
    sandbox.ok(RETENTION);
    assert_eq!(Vec::from_iter(sandbox.entries().into_keys()), ["agent:main:hook:1"]);
}
