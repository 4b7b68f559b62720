//! The limits that destroy text, and what `status` says of space. tests/gateway/test_destroy.py compares the
//! limits with the gateway's own cleanup.

mod erase;

use serde_json::{Value, json};

use crate::sandbox::*;

const KIB: u64 = 1 << 10;
const OLD: &str = "2026-01-01T00-00-00.000Z";

impl Sandbox {
    fn limit(&self, maintenance: Value) {
        let session = json!({"dmScope": "per-peer", "reset": {"mode": "none"}, "maintenance": maintenance});
        self.write("openclaw.json", json!({"session": session}).to_string());
    }

    /// A session whose transcript has the id `id`, and takes about this many KiB.
    fn seed_text(&self, key: &str, id: &str, kibibytes: u64, fields: Value) {
        self.seed([(key, with(json!({"sessionId": id, "age": 5 * DAY}), fields))]);
        let sql = format!(
            "UPDATE transcript_events SET event_json = json_set(event_json, '$.message.content',
                'words-of-{id} ' || hex(randomblob({kibibytes} * 512))) WHERE session_id = '{id}' AND seq = 1"
        );
        self.db().execute_batch(&sql).unwrap();
    }

    /// A session with a small current transcript, and an earlier one that its entry does not name.
    fn seed_earlier(&self, key: &str, id: &str, kibibytes: u64, fields: Value) {
        self.seed_text(key, id, kibibytes, json!({"age": fields["age"].as_i64().unwrap_or(5 * DAY)}));
        self.seed_text(key, &format!("now-{id}"), 0, fields);
    }

    fn archive_file(&self, name: &str, kibibytes: usize) -> std::path::PathBuf {
        self.write(&format!("agents/main/sessions/{name}"), " ".repeat(kibibytes << 10))
    }

    /// A budget that the store passes by `over` KiB, with its high-water mark `gap` KiB below.
    fn budget(&self, over: u64, gap: u64, more: Value) -> u64 {
        self.limit(json!({"maxDiskBytes": "1tb"}));
        let max = self.used_bytes() - over * KIB;
        self.limit(with(json!({"maxDiskBytes": max, "highWaterBytes": max.saturating_sub(gap * KIB).max(1)}), more));
        max
    }

    fn used_bytes(&self) -> u64 {
        self.json("cleanup --dry-run")["diskBudget"]["totalBytesBefore"].as_u64().unwrap()
    }

    fn destroyed(&self) -> Vec<String> {
        self.history("destroy").iter().map(|record| record["sessionId"].as_str().unwrap().to_owned()).collect()
    }

    fn files_with(&self, text: &str) -> Vec<std::path::PathBuf> {
        let holds = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
        self.snapshot().into_iter().filter(|(_, bytes)| holds(bytes)).map(|(path, _)| path).collect()
    }

    fn attention(&self) -> String {
        self.json("status")["attention"].to_string()
    }
}

fn unlimited() -> Sandbox {
    Sandbox::new(json!({"reset": {"mode": "none"}}))
}

fn archived(reason: &str, days_ago: i64) -> Value {
    json!({"archivedAt": at(NOON) - days_ago * DAY, "archiveReason": reason})
}

fn capped() -> Value {
    archived("active-session-cap", 1)
}

/// `hook:gone` is deleted at noon, with its archive.
fn with_an_archive() -> Sandbox {
    let sandbox = unlimited();
    sandbox.seed_text("hook:gone", "gone", 100, json!({"age": 50 * DAY}));
    sandbox.ok("cleanup");
    sandbox
}

/// An archive, two earlier transcripts and two sessions that the cap archived. Each takes about 100 KiB.
fn with_every_tier() -> Sandbox {
    let sandbox = with_an_archive();
    sandbox.seed_earlier("direct:a", "newer", 100, json!({"age": 5 * DAY}));
    sandbox.seed_earlier("direct:b", "older", 100, json!({"age": 9 * DAY}));
    sandbox.db().execute_batch("UPDATE session_windows SET updated_at = 1 WHERE session_id = 'older'").unwrap();
    sandbox.seed_text("explicit:a", "capped-last", 100, capped());
    sandbox.seed_text("explicit:b", "capped-first", 100, archived("active-session-cap", 3));
    sandbox
}

#[test]
fn by_default_no_text_is_destroyed_and_history_is_trimmed() {
    let sandbox = with_every_tier();
    sandbox.ok("reset direct:a");
    sandbox.advance(3000 * DAY);
    sandbox.ok("--run-once");
    assert_eq!(sandbox.column("SELECT session_id FROM session_windows").len(), 7);
    assert!(sandbox.history("reset").is_empty());
    sandbox.ok("restore hook:gone");
}

#[test]
fn archive_retention_takes_archives_once_they_are_old_and_nothing_in_the_store() {
    let sandbox = with_every_tier();
    sandbox.ok("reset direct:a");
    sandbox.limit(json!({"resetArchiveRetention": "10d"}));
    sandbox.advance(10 * DAY);
    sandbox.ok(RECLAIM);
    assert_eq!(sandbox.destroyed(), [""; 0]);
    sandbox.advance(1);
    sandbox.ok(RECLAIM).says("1 destroyed");
    assert_eq!(sandbox.column("SELECT session_id FROM session_windows").len(), 7);
    assert_eq!(sandbox.archive_files().len(), 0);
    sandbox.run("restore hook:gone").exits(1).says("no archive");
    sandbox.assert_sound();
}

#[test]
fn the_budget_goes_in_the_gateways_order_and_no_further_than_it_must() {
    let order = ["gone", "older", "newer", "capped-first", "capped-last"];
    for (over, taken) in [(20, 1), (350, 4), (450, 5)] {
        let sandbox = with_every_tier();
        let max = sandbox.budget(over, 0, json!({"mode": "warn"}));
        sandbox.ok(RECLAIM).says("destroy");
        assert_eq!(sandbox.destroyed(), [""; 0]);
        assert_eq!(sandbox.json("cleanup --enforce")["diskBudget"]["overBudget"], true);
        assert_eq!(sandbox.destroyed(), order[..taken]);
        assert!(sandbox.used_bytes() <= max && sandbox.store("main").database.metadata().unwrap().len() <= max);
        sandbox.assert_sound();
    }
}

#[test]
fn an_earlier_transcript_is_only_compressed_where_that_is_enough() {
    for events in [2000, 4100] {
        let sandbox = unlimited();
        sandbox.seed_agent("main", events, [("direct:1", json!({"sessionId": "earlier"}))]);
        sandbox.seed([("direct:1", json!({}))]);
        let max = sandbox.budget(100, 0, json!({}));
        sandbox.ok(RECLAIM).says("1 compressed");
        assert!(sandbox.used_bytes() <= max && sandbox.destroyed().is_empty());
        assert!(sandbox.events(&json!("earlier")).is_empty());
        sandbox.ok("transcript direct:1").says(&format!("says {}", events - 1));
        sandbox.assert_sound();
    }
}

#[test]
fn the_budget_spares_what_the_gateway_spares_and_all_that_a_protected_session_owns() {
    let sandbox = unlimited();
    sandbox.configure_worker(json!({"retention": {"rules": [{"key": "explicit:kept*", "keep": "forever"}]}}));
    let owners = [
        ("main", json!({})),
        ("explicit:kept", json!({})),
        ("explicit:kept-capped", capped()),
        ("explicit:pinned", json!({"pinnedAt": 1})),
        ("explicit:running", json!({"status": "running"})),
        ("explicit:locked", json!({"modelSelectionLocked": true})),
        ("explicit:recent", json!({"age": HOUR})),
        ("explicit:active", json!({})),
        ("explicit:by-hand", archived("manual", 9)),
        ("explicit:by-age", archived("age-retention", 9)),
        ("explicit:no-reason", json!({"archivedAt": 1})),
        ("dashboard:stale", archived("stale-dashboard", 9)),
        ("direct:capped", capped()),
        ("explicit:capped-with-worktree", with(capped(), json!({"worktree": {"id": "w"}}))),
    ];
    let mut files = Vec::new();
    for (number, (key, fields)) in owners.into_iter().enumerate() {
        let named = json!({"usageFamilySessionIds": [null, format!("file{number}")]});
        sandbox.seed_earlier(key, &format!("s{number}"), 1, with(fields, named));
        files.push(sandbox.archive_file(&format!("file{number}-topic-7.jsonl.reset.{OLD}"), 1));
        files.push(sandbox.archive_file(&format!("s{number}.jsonl.deleted.{OLD}"), 1));
    }
    sandbox.seed_earlier("direct:reset", "named", 1, json!({"previousSessionId": "named"}));
    sandbox.seed_earlier("direct:lender", "borrowed", 1, json!({}));
    sandbox.seed_text("explicit:borrower", "borrower", 1, json!({"usageFamilySessionIds": ["borrowed"]}));
    for name in ["anyones.jsonl.reset.{}", "copy.jsonl.deleted.{}.gz", "imported/sessions-1/x.jsonl.deleted.{}"] {
        files.push(sandbox.archive_file(&name.replace("{}", OLD), 1));
    }
    sandbox.seed_text("explicit:victim", "victim", 900, archived("active-session-cap", 0));
    sandbox.budget(100, 9999, json!({"preserveRecent": "1d", "resetArchiveRetention": "1d"}));
    sandbox.ok("cleanup --active-key explicit:active");
    assert_eq!(sandbox.destroyed(), ["victim"]);
    assert!(sandbox.history("delete").is_empty() && files.iter().all(|file| file.exists()));
}

#[test]
fn nothing_goes_in_place_of_what_the_gateway_would_have_taken() {
    // The gateway would take the main session's archive, or delete the hook, and stop there.
    let preparations: [fn(&Sandbox); 2] = [
        |sandbox| {
            sandbox.seed([("main", json!({"previousSessionId": "before"}))]);
            sandbox.archive_file(&format!("before.jsonl.reset.{OLD}"), 300);
        },
        |sandbox| sandbox.seed_text("hook:due", "due", 300, json!({"age": 50 * DAY})),
    ];
    for prepare in preparations {
        let sandbox = unlimited();
        sandbox.seed_text("explicit:capped", "capped", 300, capped());
        prepare(&sandbox);
        sandbox.budget(100, 0, json!({}));
        sandbox.ok(RECLAIM);
        assert_eq!(sandbox.destroyed(), [""; 0]);
    }
}

#[test]
fn a_session_that_is_about_to_be_archived_for_its_age_keeps_its_earlier_transcripts() {
    let sandbox = unlimited();
    sandbox.seed_earlier("explicit:old", "earlier", 300, json!({"age": 50 * DAY}));
    sandbox.budget(100, 0, json!({}));
    sandbox.ok(RECLAIM).says("cannot be met");
    assert!(!sandbox.events(&json!("earlier")).is_empty());
}

#[test]
fn the_rule_sets_differ_in_reset_files_and_in_sessions_that_the_cap_archived() {
    for (rules, expected) in
        [("2026.7", &["deleted", "reset", "capped"][..]), ("2026.8", &["deleted"]), ("2026.9", &["deleted", "capped"])]
    {
        let sandbox = unlimited();
        sandbox.seed_text("explicit:capped", "capped", 300, capped());
        let reset = sandbox.archive_file(&format!("reset.jsonl.reset.{OLD}"), 1);
        sandbox.archive_file(&format!("deleted.jsonl.deleted.{OLD}"), 1);
        sandbox.limit(json!({"resetArchiveRetention": "1d"}));
        sandbox.ok(&format!("--rules {rules} {RECLAIM}"));
        let _ = std::fs::remove_file(reset);
        sandbox.budget(100, 0, json!({}));
        sandbox.ok(&format!("--rules {rules} {RECLAIM}"));
        let sorted = |mut ids: Vec<String>| {
            ids.sort();
            ids
        };
        assert_eq!(sorted(sandbox.destroyed()), sorted(expected.iter().map(|id| id.to_string()).collect()), "{rules}");
    }
}

#[test]
fn in_a_shared_folder_an_agent_destroys_only_archives_that_are_known_to_be_its_own() {
    let sandbox = Sandbox::with_config(json!({}));
    let config = json!({
        "agents": {"list": [{"id": "main", "default": true}, {"id": "other"}]},
        "session": {"store": sandbox.state.join("all/sessions.json"), "maintenance": {"resetArchiveRetention": "1d"}},
    });
    sandbox.write("openclaw.json", config.to_string());
    sandbox.spool(
        &["main", "other"].map(|agent| json!({"kind": "hook", "hookId": "h", "agentId": agent, "text": "hello"})),
    );
    sandbox.ok("--run-once");
    sandbox.advance(40 * DAY);
    sandbox.ok("--run-once");
    let nobodys = sandbox.write(&format!("all/nobodys.jsonl.deleted.{OLD}"), "");
    let archives = || sandbox.snapshot().keys().filter(|path| path.extension().is_some_and(|end| end == "zst")).count();
    sandbox.advance(2 * DAY);
    assert_eq!(archives(), 2);
    sandbox.ok(&format!("--agent main {RECLAIM}")).says("1 destroyed");
    assert_eq!(archives(), 1);
    sandbox.ok(RECLAIM).says("1 destroyed");
    assert!(archives() == 0 && nobodys.exists());
}

#[test]
fn a_database_that_all_agents_share_is_left_to_the_gateway() {
    let sandbox = with_an_archive();
    let database = sandbox.state.join("all.sqlite");
    std::fs::rename(sandbox.store("main").database, &database).unwrap();
    let session = json!({"store": database, "maintenance": {"resetArchiveRetention": "1d"}});
    sandbox.write("openclaw.json", json!({"session": session}).to_string());
    sandbox.advance(2 * DAY);
    sandbox.ok(RECLAIM).says("left to the gateway");
    assert_eq!(sandbox.destroyed(), [""; 0]);
}

#[test]
fn a_budget_that_cannot_be_met_destroys_nothing_and_status_says_what_fills_the_file() {
    let sandbox = with_every_tier();
    let fill = "CREATE TABLE memory_embedding_cache (embedding); INSERT INTO memory_embedding_cache VALUES (zeroblob(3 << 20))";
    sandbox.db().execute_batch(fill).unwrap();
    sandbox.ok("status").says("in databases (3.0 MiB in the memory index)");
    sandbox.limit(json!({"maxDiskBytes": "2mb"}));
    sandbox.ok(RECLAIM).says("cannot be met");
    assert!(sandbox.destroyed().is_empty() && sandbox.history("delete").len() == 1);
    let attention = sandbox.attention();
    assert!(attention.contains("What has to stay: 3.0 MiB in the memory index"), "{attention}");
    assert!(attention.contains("session.maintenance.maxDiskBytes 5mb"), "{attention}");
    sandbox.limit(json!({"maxDiskBytes": "5mb"}));
    assert_eq!(sandbox.attention(), "[]");
}

#[test]
fn destroyed_text_is_in_no_file_even_after_a_crash() {
    for point in [None, Some("after-intent"), Some("after-store-commit"), Some("after-settle")] {
        let sandbox = with_every_tier();
        // With a connection open, nothing empties the WAL but the worker.
        let open = sandbox.db();
        open.execute_batch(
            "CREATE VIRTUAL TABLE session_transcript_fts USING fts5(text, session_id UNINDEXED);
             INSERT INTO session_transcript_fts VALUES ('stays', 'now-newer'), ('zebraword', 'older');
             PRAGMA user_version = 19; UPDATE schema_meta SET schema_version = 19",
        )
        .unwrap();
        let ids = ["gone", "older", "newer", "capped-first", "capped-last"];
        sandbox.budget(450, 9999, json!({}));
        if let Some(point) = point {
            sandbox.crash(RECLAIM, point);
        }
        sandbox.ok(RECLAIM);
        assert_eq!(sandbox.destroyed(), ids, "{point:?}");
        for text in ids.map(|id| format!("words-of-{id}")).iter().map(String::as_str).chain(["ebraword"]) {
            assert_eq!(sandbox.files_with(text), Vec::<std::path::PathBuf>::new(), "{text} {point:?}");
        }
        assert_eq!(sandbox.files_with("words-of-now-newer").len(), 1);
        assert_eq!(sandbox.column("SELECT session_id FROM session_transcript_fts('stays')"), ["now-newer"]);
        sandbox.assert_sound();
    }
}

#[test]
fn destruction_and_the_rewrite_of_the_file_wait_for_the_gateway_to_stop() {
    let sandbox = with_an_archive();
    sandbox.limit(json!({"resetArchiveRetention": "10d"}));
    sandbox.advance(11 * DAY);
    let gateway = sandbox.hold_gateway_lock();
    sandbox.run(RECLAIM).exits(75).says("1 transcript past the limits").says("needs the gateway stopped");
    drop(gateway);
    sandbox.advance(DAY);
    sandbox.crash(RECLAIM, "after-settle");
    sandbox.limit(json!({}));
    let gateway = sandbox.hold_gateway_lock();
    sandbox.run(RECLAIM).exits(75).says("destroyed text is still in its file");
    drop(gateway);
    sandbox.advance(DAY);
    sandbox.ok(RECLAIM);
    assert!(sandbox.files_with("words-of-gone").is_empty());
}

#[test]
fn a_rewrite_is_called_off_when_its_guard_fails() {
    use std::sync::atomic::{AtomicBool, Ordering};
    let sandbox = unlimited();
    sandbox.seed([("main", json!({}))]);
    let rows = "CREATE TABLE filler AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 400000)
        SELECT i FROM n; CREATE INDEX by_i ON filler (i); DELETE FROM filler WHERE i < 9999";
    sandbox.db().execute_batch(rows).unwrap();
    let (stores, was_asked) = (sessionwarden::internals::store::Stores::default(), AtomicBool::new(false));
    let store = stores.for_writing(&sandbox.store("main")).unwrap().unwrap();
    // The rewrite has to wait for this lock, and so lasts until the guard has been asked again.
    let holder = std::sync::Mutex::new(sandbox.db());
    holder.lock().unwrap().execute_batch("BEGIN IMMEDIATE").unwrap();
    let rewritten = store.rewrite(&|| {
        if !was_asked.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let _ = holder.lock().unwrap().execute_batch("ROLLBACK");
        Err(sessionwarden::internals::base::Error::try_later("the gateway has started"))
    });
    assert!(rewritten.unwrap_err().to_string().ends_with("the gateway has started"));
    assert_ne!(sandbox.column("SELECT freelist_count || '' FROM pragma_freelist_count"), ["0"]);
    sandbox.assert_sound();
}

#[test]
fn a_large_store_destroys_its_expired_archives_once_a_day() {
    let sandbox = with_an_archive();
    sandbox.db().execute_batch("CREATE TABLE filler AS SELECT zeroblob(65 << 20)").unwrap();
    sandbox.limit(json!({"resetArchiveRetention": "10d"}));
    sandbox.advance(11 * DAY);
    let planned = |args: &str| sandbox.ok(&format!("{args} --dry-run")).out.contains("destroy");
    assert!(planned("cleanup") && !planned(RECLAIM));
    sandbox.advance(1);
    assert!(planned(RECLAIM));
}

#[test]
fn status_suggests_deleting_conversations_only_to_save_much_and_then_its_rule_works() {
    let sandbox = unlimited();
    sandbox.seed_text("slack:channel:c:thread:1", "small", 2000, json!({"age": 60 * DAY}));
    sandbox.seed_text("direct:1", "archived", 2000, archived("age-retention", 60));
    assert_eq!(sandbox.attention(), "[]");

    sandbox.seed([("slack:channel:c:thread:2", json!({"age": 60 * DAY, "sessionId": "large"}))]);
    let pad = "UPDATE transcript_events SET event_json = event_json || printf('%.*c', 17 << 20, ' ') WHERE session_id = 'large'";
    sandbox.db().execute_batch(pad).unwrap();
    let status = sandbox.json("status");
    assert_eq!(status["kinds"]["thread"]["overdue"], 2);
    let fix = status["attention"][0]["fix"].as_str().unwrap();
    sandbox.write("sessionwarden/config.json5", &fix[fix.find('{').unwrap()..=fix.rfind('}').unwrap()]);
    sandbox.ok("--run-once").says("2 deleted");
    assert!(sandbox.store("main").database.metadata().unwrap().len() < 5 << 20);
    assert_eq!(sandbox.attention(), "[]");
}

#[test]
fn status_explains_a_cap_that_protected_sessions_fill_and_both_of_its_fixes_work() {
    let sandbox = unlimited();
    sandbox.limit(json!({"maxEntries": 3}));
    sandbox.seed((0..4).map(|number| (format!("slack:channel:c:thread:{number}"), json!({"age": 60 * DAY}))));
    let advice = sandbox.json("status")["attention"][0].clone();
    let (problem, fix) = (advice["problem"].as_str().unwrap(), advice["fix"].as_str().unwrap());
    assert!(problem.contains("4 protected sessions, which alone fill session.maintenance.maxEntries (3)"), "{problem}");
    assert!(fix.contains("session.maintenance.maxEntries 8`"), "{fix}");
    sandbox.limit(json!({"maxEntries": 8}));
    assert_eq!(sandbox.attention(), "[]");

    sandbox.limit(json!({"maxEntries": 3}));
    sandbox.write("sessionwarden/config.json5", &fix[fix.find('{').unwrap()..=fix.rfind('}').unwrap()]);
    sandbox.ok("--run-once").says("4 archived");
    assert_eq!(sandbox.attention(), "[]");
}
