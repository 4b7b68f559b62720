//! An import that is killed, stopped or disturbed ends as one that was not.

use std::process::Stdio;
use std::time::Instant;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;

use crate::legacy_files::*;
use crate::sandbox::*;

/// Many small sessions, some that need a decision, and one that takes several transactions.
fn store() -> Files {
    let mut sessions: Vec<_> = (0..300).map(|number| Old::new(&format!("n{number}"), 4)).collect();
    let mut large = Old::new("large", 600);
    let padding = "x".repeat(15_000);
    for (number, row) in large.lines.iter_mut().enumerate().skip(1) {
        *row = line(&with(message(number, &text(number)), json!({"details": padding})));
    }
    large.lines[100].splice(50.., *b"\n");
    large.lines[500] = line(&with(message(500, "another"), json!({"id": "e3"})));
    large.lines[501] = line(&with(message(501, "its child"), json!({"parentId": "e3"})));
    let twin = Old {
        file: "twin.jsonl".into(),
        ..Old::new("n1", 2).keyed("hook:twin").with(json!({"sessionFile": "twin.jsonl"}))
    };
    sessions.extend([large, twin, Old::new("rival", 4).keyed("Explicit:N0"), Old::new("orphan", 2).keyed("")]);
    files_of(&sessions)
}

fn prepared(files: &Files) -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    sandbox.imitate_schema_23();
    sandbox.put_files(FOLDER, files);
    sandbox
}

#[track_caller]
fn assert_finishes_alike(sandbox: &Sandbox, files: &Files, expected: &[String], case: &str) {
    sandbox.ok("--run-once --job legacy-import");
    assert!(sandbox.dump() == expected, "{case}");
    sandbox.assert_put_away(files, 1);
    sandbox.assert_sound();
    let journalled = sandbox.history("import");
    let with_entry = journalled.iter().filter(|record| !record["reason"].as_str().unwrap().contains("kept its entry"));
    assert_eq!(with_entry.count(), sandbox.entries().len(), "{case}");
}

#[test]
fn a_kill_at_any_moment_is_resumed_to_the_same_result() {
    let files = store();
    let whole = prepared(&files);
    let started = Instant::now();
    whole.ok("import");
    let (duration, expected) = (started.elapsed(), whole.dump());
    assert_eq!((whole.entries().len(), whole.reachable("id-large").len()), (303, 599));

    // One directory meets every point in turn, so each run also resumes the one before.
    let sandbox = prepared(&files);
    for point in ["after-intent", "after-store-commit", "after-settle"] {
        sandbox.crash("import", point);
        assert!(files_in(&sandbox.state.join(FOLDER)) == files, "{point}");
    }
    sandbox.crash("import", "import-after-verify");
    sandbox.crash("import", "import-after-move:100");
    assert_eq!(files_in(&sandbox.state.join(FOLDER)).len(), files.len() - 100);
    sandbox.crash("import", "import-before-index");
    sandbox.crash("import", "import-after-index");
    assert_finishes_alike(&sandbox, &files, &expected, "named points");
    let reported = |sandbox: &Sandbox| {
        let listed: Vec<serde_json::Value> =
            serde_json::from_slice(&files_in(&sandbox.originals(1))["repairs.json"]).unwrap();
        let mut kinds: Vec<_> = listed.iter().map(|repair| format!("{}@{}", repair["kind"], repair["line"])).collect();
        kinds.sort();
        kinds
    };
    assert_eq!(reported(&sandbox), reported(&whole));

    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[19; 32]);
    for round in 0..2 {
        let sandbox = prepared(&files);
        for _ in 0..4 {
            let mut child = sandbox.command("import").stdout(Stdio::null()).spawn().unwrap();
            std::thread::sleep(duration * (random.next_u32() % 60) / 100);
            child.kill().unwrap();
            child.wait().unwrap();
        }
        assert_finishes_alike(&sandbox, &files, &expected, &format!("round {round}"));
    }
}

#[test]
fn a_third_of_the_files_moved_is_finished_by_the_first_rerun() {
    let sandbox = Sandbox::new(json!({}));
    let files = sandbox.put_legacy(&(0..30).map(|number| Old::new(&format!("n{number}"), 4)).collect::<Vec<_>>());
    sandbox.crash("import", "import-after-move:10");
    let rows = sandbox.dump();
    let store = &sandbox.json("import")["stores"][0];
    assert_eq!([&store["unchanged"], &store["missingTranscripts"]], [30, 0]);
    assert_eq!((sandbox.dump(), sandbox.column("SELECT session_id FROM transcript_events").len()), (rows, 150));
    sandbox.assert_put_away(&files, 1);
}

#[test]
fn a_file_made_anew_after_its_move_replaces_no_original() {
    let (first, second) = (Old::new("a", 2), Old::new("a", 3));
    let sandbox = Sandbox::with_legacy(std::slice::from_ref(&first));
    sandbox.crash("import", "import-before-index");
    sandbox.put_legacy(std::slice::from_ref(&second));
    sandbox.ok("import");
    let kept = files_in(&sandbox.originals(1));
    assert_eq!([&kept["id-a.jsonl.1"], &kept["id-a.jsonl"]], [&first.lines.concat(), &second.lines.concat()]);
}

/// Imports in this process, and calls `disturb` after each transaction.
fn import_with(sandbox: &Sandbox, disturb: &dyn Fn()) -> sessionwarden::internals::jobs::Report {
    use sessionwarden::internals::jobs::legacy_import::{Request, import};
    let mut report = sessionwarden::internals::jobs::Report::default();
    let request = Request { recover: false, upgrade: false, openclaw: None, progress: &|_, _| disturb() };
    let summary = sessionwarden::internals::change(&sandbox.runner(), &[], |pass| {
        Ok(import(pass, &AgentId::main(), &sandbox.store("main").index, request))
    });
    summary.unwrap().errors.iter().for_each(|error| report.error(error));
    report
}

#[test]
fn a_large_transcript_leaves_the_write_lock_free_and_a_starting_gateway_ends_the_import() {
    let (sandbox, files) = (Sandbox::new(json!({})), store());
    sandbox.put_files(FOLDER, &files);
    let lock = std::cell::OnceCell::new();
    let report = import_with(&sandbox, &|| {
        sandbox.db().execute_batch("PRAGMA busy_timeout = 0; BEGIN IMMEDIATE; ROLLBACK").unwrap();
        lock.get_or_init(|| sandbox.hold_gateway_lock());
    });
    assert!(report.summary().contains("the gateway has started"), "{}", report.summary());
    assert!((1..600).contains(&sandbox.events(&json!("id-large")).len()));
    assert!(files_in(&sandbox.state.join(FOLDER)) == files);
}

#[test]
fn a_file_that_grows_during_the_import_is_not_moved_until_it_is_all_in() {
    let (sandbox, files) = (Sandbox::new(json!({})), store());
    sandbox.put_files(FOLDER, &files);
    let report = import_with(&sandbox, &|| {
        drop(sandbox.write(&format!("{FOLDER}/id-n5.jsonl"), Old::new("n5", 6).lines.concat()))
    });
    assert!(report.summary().contains("id-n5.jsonl: it changed during the import"), "{}", report.summary());
    assert!(sandbox.store("main").index.exists());
    sandbox.ok("import");
    assert_eq!(sandbox.reachable("id-n5").len(), 6);
}

#[test]
fn an_entry_that_gets_a_message_during_the_import_is_not_overwritten() {
    let (sandbox, files) = (Sandbox::new(json!({})), store());
    sandbox.put_files(FOLDER, &files);
    let index: serde_json::Map<_, _> = serde_json::from_slice(&files["sessions.json"]).unwrap();
    let late_key = std::cell::OnceCell::new();
    let report = import_with(&sandbox, &|| {
        late_key.get_or_init(|| {
            let key = index.keys().find(|key| sandbox.entry(key).is_null()).unwrap();
            sandbox.seed([(key, json!({"sessionId": "newer"}))]);
            key
        });
    });
    assert!(report.summary().contains("changed during the import"), "{}", report.summary());
    sandbox.ok("import");
    assert_eq!(sandbox.entry(late_key.get().unwrap())["sessionId"], "newer");
}
