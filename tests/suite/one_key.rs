//! A command on one key reads little of the store, and says what a look at all of it would.

use serde_json::{Value, json};

use crate::health::BAD_HISTORY;
use crate::rule_resets::take_turns;
use crate::sandbox::*;

/// Returns the explanations of all sessions.
#[track_caller]
fn explain_each_alone(sandbox: &Sandbox) -> Vec<Value> {
    let all = sandbox.json("explain")["sessions"].as_array().unwrap().clone();
    for row in &all {
        assert_eq!(sandbox.json(&format!("explain {}", row["key"].as_str().unwrap()))["sessions"], json!([row]));
    }
    all
}

fn keys_where(rows: &[Value], test: impl Fn(&Value) -> bool) -> Vec<&str> {
    rows.iter().filter(|row| test(row)).map(|row| &row["key"].as_str().unwrap()["agent:main:".len()..]).collect()
}

#[test]
fn a_rank_among_the_other_sessions_is_explained() {
    for (cap, taken) in [(10, vec!["cron:j:run:2"]), (3, vec!["cron:j:run:2", "hook:3"])] {
        let sandbox = Sandbox::new(json!({"maintenance": {"maxEntries": cap}}));
        sandbox.configure_worker(json!({"rules": "2026.9", "retention": {"rules": [{"kind": "cron", "keepLast": 1}]}}));
        let ages = [("cron:j:run:1", 1), ("cron:j:run:2", 2), ("hook:2", 2), ("hook:3", 3), ("telegram:group:1", 4)];
        sandbox.seed(ages.map(|(key, days)| (key, json!({"age": days * DAY + HOUR}))));
        assert_eq!(keys_where(&explain_each_alone(&sandbox), |row| row["retention"]["action"] != "keep"), taken);
    }
}

#[test]
fn failures_that_other_sessions_share_are_explained_as_none_of_its_own() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    sandbox.configure_worker(json!({"rules": "2026.9", "reset": {"rules": [{"failedTurns": 2}]}}));
    for (key, due) in [("direct:1", 1), ("direct:2", 2), ("direct:3", 0)] {
        sandbox.seed([(key, json!({}))]);
        take_turns(&sandbox, key, &[Some(BAD_HISTORY); 2]);
        assert_eq!(keys_where(&explain_each_alone(&sandbox), |row| row["resetRule"]["due"] == true).len(), due);
    }
}

#[test]
fn a_running_child_is_found_by_its_parent() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "idle", "idleMinutes": 60}}));
    sandbox.seed([("direct:1", json!({"age": DAY})), ("direct:2", json!({"age": DAY}))]);
    sandbox.seed([("subagent:a", json!({"status": "running", "spawnedBy": "agent:main:direct:1"}))]);
    let explained = explain_each_alone(&sandbox);
    assert!(explained[0]["reset"]["heldBy"].is_string() && explained[1]["reset"]["heldBy"].is_null(), "{explained:?}");
}

#[test]
fn a_file_without_a_row_is_found_by_its_name_or_its_header() {
    for name in ["old.jsonl", "named.jsonl", "named.jsonl.reset.2026-01-01T00-00-00.000Z"] {
        let sandbox = Sandbox::new(json!({}));
        sandbox.seed([("direct:1", json!({"previousSessionId": "old"})), ("direct:2", json!({}))]);
        let message = json!({"type": "message", "id": "m", "message": {"role": "user", "content": "long ago"}});
        let header = json!({"type": "session", "version": 3, "id": "old"});
        sandbox.write(&format!("agents/main/sessions/{name}"), format!("{header}\n{message}\n"));
        sandbox.ok("transcript direct:1").says("long ago");
        assert!(!sandbox.ok("transcript direct:2").out.contains("long ago"));
    }
}

#[test]
fn a_journal_without_its_indexes_is_read_as_it_is_and_gets_them_with_the_next_change() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("direct:1", json!({}))]);
    sandbox.ok("reset direct:1");
    sandbox.journal().execute_batch("DROP INDEX history_by_key").unwrap();
    let has_index = || sandbox.journal().prepare("SELECT key FROM history INDEXED BY history_by_key").is_ok();
    assert_eq!(sandbox.json("history direct:1")["history"][0]["action"], "reset");
    assert!(!has_index());
    sandbox.ok("restore direct:1");
    assert!(has_index());
}
