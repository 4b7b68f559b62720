//! Recovery when another program has changed the store between the crash and the next run.

use serde_json::{Value, json};
use sessionwarden::internals::journal::{Effects, Journal, Purge};
use sessionwarden::internals::store::Stores;

use crate::sandbox::*;

const LARGE: usize = 4100;

fn quiet() -> Sandbox {
    Sandbox::new(json!({"reset": {"mode": "none"}}))
}

fn with_old_hook(events: usize) -> Sandbox {
    let sandbox = quiet();
    sandbox.seed_agent("main", events, [("hook:a", json!({"age": 40 * DAY, "sessionId": "old"}))]);
    sandbox
}

fn foreign(sandbox: &Sandbox, sql: &str) {
    sandbox.db().execute_batch(&format!("PRAGMA foreign_keys = ON; {sql}")).unwrap();
}

const DELETE_A: &str = "DELETE FROM session_nodes WHERE session_key = 'agent:main:hook:a'";
const APPEND: &str = "
    INSERT INTO transcript_events SELECT 'old', max(seq) + 1, 0,
        json_object('type', 'message', 'id', 'late', 'message', json_object('role', 'user', 'content', 'AFTERWARDS'))
    FROM transcript_events WHERE session_id = 'old';
    UPDATE session_windows SET transcript_updated_at = transcript_updated_at + 1 WHERE session_id = 'old';";
const ROTATE: &str = "
    UPDATE session_nodes SET current_session_id = 'next', updated_at = 1781524800000, entry_json = json_set(entry_json,
        '$.sessionId', 'next', '$.previousSessionId', 'old', '$.updatedAt', 1781524800000) WHERE current_session_id = 'old';
    INSERT INTO session_windows (session_id, session_key, created_at, updated_at)
    VALUES ('next', 'agent:main:hook:a', 1781524800000, 1781524800000);";

/// Gives the open intent the form that it had in formats 1 and 2.
fn make_intent_older(sandbox: &Sandbox, witnesses: Value) {
    let sql = "UPDATE intents SET effects = json_set(json_remove(effects, '$.archives', '$.doomed', '$.spent_archives'), '$.witnesses', json(?))";
    assert_eq!(sandbox.journal().execute(sql, [witnesses.to_string()]).unwrap(), 1);
    sandbox.journal().execute_batch("DELETE FROM kept_rows").unwrap();
}

fn left(key: &str, session_id: &str) -> Value {
    json!({"Left": {"key": format!("agent:main:{key}"), "session_id": session_id}})
}

#[test]
fn a_deletion_that_someone_else_made_is_not_taken_for_ours() {
    for (change, is_older) in [(DELETE_A, false), (DELETE_A, true), (ROTATE, false), (ROTATE, true)] {
        let sandbox = with_old_hook(2);
        sandbox.seed([("hook:b", json!({"age": 40 * DAY, "sessionId": "b"}))]);
        sandbox.crash("cleanup", "after-intent");
        if is_older {
            make_intent_older(&sandbox, json!([left("hook:a", "old"), left("hook:b", "b")]));
        }
        foreign(&sandbox, change);
        sandbox.ok(INGEST).says("had not committed");
        assert_eq!((sandbox.history("delete").len(), sandbox.texts("hook:b").len()), (0, 2), "{change}");
        assert!(is_older || sandbox.archive_files().is_empty(), "{change}");
    }
}

#[test]
fn an_archiving_or_a_restore_that_someone_else_made_is_not_taken_for_ours() {
    let sandbox = quiet();
    sandbox.seed([("direct:1", json!({"age": 40 * DAY}))]);
    sandbox.crash("cleanup", "after-intent");
    sandbox.seed([("direct:1", json!({"archivedAt": sandbox.now.get(), "archiveReason": "manual"}))]);
    sandbox.ok(INGEST);
    assert!(sandbox.history("archive").is_empty());

    let sandbox = with_old_hook(2);
    sandbox.ok("cleanup");
    sandbox.crash("restore hook:a", "after-intent");
    sandbox.seed([("hook:a", json!({}))]);
    sandbox.ok(INGEST);
    assert!(sandbox.history("restore").is_empty());
    foreign(&sandbox, DELETE_A);
    sandbox.ok("restore hook:a").says("with 3 events");
}

#[test]
fn a_batch_that_committed_counts_even_if_a_gateway_has_deleted_its_sessions() {
    let sandbox = quiet();
    sandbox.spool(&[dm("1", "a", "once")]);
    sandbox.crash(INGEST, "after-store-commit");
    let id = sandbox.entry(&dm_key("1"))["sessionId"].clone();
    let name = format!("agents/main/sessions/{}.jsonl.deleted.2026-06-15T12-00-01.000Z", id.as_str().unwrap());
    sandbox.write(&name, sandbox.events(&id).join("\n"));
    foreign(&sandbox, "DELETE FROM session_nodes");
    sandbox.ok(INGEST).says("had committed");
    assert_eq!((sandbox.history("create").len(), sandbox.entries().len(), sandbox.waiting_files()), (1, 0, 0));
}

#[test]
fn one_session_that_is_left_proves_a_batch() {
    let sandbox = quiet();
    sandbox.spool(&(10..30).map(|peer| dm(&peer.to_string(), "a", "once")).collect::<Vec<_>>());
    sandbox.crash(INGEST, "after-store-commit");
    foreign(&sandbox, "DELETE FROM session_nodes WHERE session_key NOT LIKE '%:29'");
    sandbox.ok(INGEST).says("had committed");
    assert_eq!((sandbox.entries().len(), sandbox.texts(&dm_key("29")).len()), (1, 1));
}

#[test]
fn a_destruction_counts_only_if_all_of_it_is_gone() {
    for (point, destroyed) in [("after-intent", 0), ("after-store-commit", 2)] {
        let sandbox = Sandbox::new(json!({"maintenance": {"resetArchiveRetention": "5d"}}));
        sandbox.seed(["hook:a", "hook:b"].map(|key| (key, json!({"age": 40 * DAY}))));
        sandbox.ok("cleanup");
        sandbox.advance(6 * DAY);
        sandbox.crash("--run-once --job reclaim", point);
        foreign(&sandbox, "DELETE FROM session_transcript_archives WHERE session_key LIKE '%:a'");
        sandbox.ok(INGEST);
        assert_eq!(sandbox.history("destroy").len(), destroyed);
    }
}

#[test]
fn a_deletion_whose_archive_is_too_large_for_a_row_has_a_witness_too() {
    for (point, change, deletions) in [("after-intent", DELETE_A, 0), ("after-store-commit", "", 1)] {
        let sandbox = with_old_hook(2);
        foreign(
            &sandbox,
            "UPDATE transcript_events SET event_json = json_set(event_json, '$.more', hex(randomblob(3000000)))",
        );
        sandbox.crash("cleanup", point);
        assert!(sandbox.column("SELECT archive_name FROM session_transcript_archives").is_empty());
        foreign(&sandbox, change);
        sandbox.ok("--run-once");
        assert_eq!((sandbox.history("delete").len(), sandbox.events(&json!("old")).len()), (deletions, 0));
    }
}

#[test]
fn an_intent_of_an_older_format_is_settled_by_its_archives() {
    for (events, point) in [(2, "after-store-commit"), (2, "after-archives"), (LARGE, "after-store-commit")] {
        let sandbox = with_old_hook(events);
        sandbox.crash("cleanup", point);
        make_intent_older(&sandbox, json!([left("hook:a", "old")]));
        sandbox.ok("--run-once").says("had committed");
        assert_eq!((sandbox.history("delete").len(), sandbox.events(&json!("old")).len()), (1, 0));
        sandbox.ok("restore hook:a");
        assert_eq!(sandbox.texts("hook:a").len(), events);
    }
}

#[test]
fn a_large_deletion_that_did_not_commit_purges_nothing() {
    for is_older in [false, true] {
        let sandbox = with_old_hook(LARGE);
        sandbox.crash("cleanup", "after-intent");
        if is_older {
            make_intent_older(&sandbox, json!([left("hook:a", "old")]));
        }
        foreign(&sandbox, &format!("{APPEND} {ROTATE}"));
        sandbox.ok("--run-once");
        assert_eq!((sandbox.events(&json!("old")).len(), sandbox.history("delete").len()), (LARGE + 2, 0));
    }
}

#[test]
fn what_is_added_to_a_transcript_before_or_during_its_purge_is_archived_first() {
    // The identities go in three steps, so the fourth has taken events.
    for point in ["after-store-commit", "after-settle", "after-step", "after-step:4"] {
        let sandbox = with_old_hook(LARGE);
        sandbox.crash("cleanup", point);
        foreign(&sandbox, APPEND);
        sandbox.ok("--run-once");
        assert!(sandbox.events(&json!("old")).is_empty(), "{point}");
        sandbox.ok("transcript hook:a").says("AFTERWARDS").says("says 4099");
        sandbox.ok("restore hook:a");
        assert_eq!(sandbox.texts("hook:a").len(), LARGE + usize::from(point != "after-step:4"), "{point}");
        sandbox.assert_sound();
    }
}

#[test]
fn a_purge_whose_archive_is_gone_or_damaged_makes_another() {
    for content in [None, Some("junk")] {
        let sandbox = with_old_hook(LARGE);
        sandbox.crash("cleanup", "after-settle");
        foreign(&sandbox, "DELETE FROM session_transcript_archives");
        let file = sandbox.archive_files().remove(0);
        content.map_or_else(|| std::fs::remove_file(&file), |junk| std::fs::write(&file, junk)).unwrap();
        sandbox.ok("--run-once");
        assert!(sandbox.events(&json!("old")).is_empty());
        sandbox.ok("restore hook:a");
        assert_eq!(sandbox.texts("hook:a").len(), LARGE);
    }
}

#[test]
fn a_transcript_that_a_limit_doomed_stays_if_it_has_grown_since() {
    for has_grown in [false, true] {
        let sandbox = with_old_hook(2);
        sandbox.ok("reset hook:a");
        let extent = Stores::default()
            .read(&sandbox.store("main"), sessionwarden::internals::base::sqlite::Locking::Allowed)
            .unwrap()
            .unwrap()
            .extent(&SessionId::new("old"))
            .unwrap();
        let effects = Effects {
            purges: vec![Purge { key: SessionKey::new("agent:main:hook:a"), session_id: SessionId::new("old") }],
            doomed: [(SessionId::new("old"), extent)].into(),
            ..Effects::default()
        };
        Journal::open(&sandbox.state.join(JOURNAL)).unwrap().record(&AgentId::main(), &effects).unwrap();
        if has_grown {
            foreign(&sandbox, APPEND);
        }
        sandbox.ok("--run-once --job reclaim");
        assert_eq!(sandbox.events(&json!("old")).len(), if has_grown { 4 } else { 0 });
        assert!(sandbox.column("SELECT archive_name FROM session_transcript_archives").is_empty());
    }
}

#[test]
fn without_the_journal_a_staged_archive_is_kept_only_if_its_deletion_committed() {
    for (point, archives) in [("after-intent", 0), ("after-store-commit", 1)] {
        let sandbox = with_old_hook(2);
        sandbox.crash("cleanup", point);
        for end in ["", "-wal", "-shm"] {
            std::fs::remove_file(sandbox.state.join(format!("sessionwarden/journal.sqlite{end}"))).unwrap();
        }
        sandbox.ingest(&[dm("1", "a", "later")]).exits(0);
        assert_eq!(sandbox.archive_files().len(), archives);
        sandbox.ok("transcript hook:a").says("says 1");
    }
}
