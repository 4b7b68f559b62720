//! Marks that a crash left behind, wrong clocks, heartbeats, and a cap that cannot be met.

use serde_json::json;

use crate::sandbox::*;

#[test]
fn a_mark_of_running_is_believed_for_a_day() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "idle", "idleMinutes": 60}}));
    sandbox.configure_worker(json!({"retention": {"rules": [{"kind": "subagent", "olderThan": "1h"}]}}));
    let running = json!({"age": DAY, "status": "running"});
    sandbox.seed([
        ("main".to_owned(), json!({"age": 3 * DAY})),
        ("subagent:c".to_owned(), with(running.clone(), json!({"spawnedBy": "agent:main:main"}))),
        (dm_key("1"), running.clone()),
        (dm_key("2"), running),
    ]);
    sandbox.run("reset telegram:direct:1").exits(75);
    let daemon = sandbox.daemon();
    wait_until("a pass", || sandbox.job_status("idle-sweep")["lastRun"]["runs"].as_i64() > Some(1));
    assert_eq!(sandbox.json("history")["history"], json!([]));

    sandbox.advance(1);
    wait_until("the work is done", || sandbox.history("reset").len() == 3 && sandbox.history("delete").len() == 1);
    assert_eq!(daemon.stop(), Some(0));
    sandbox.seed([(dm_key("3"), json!({"age": DAY + 1, "status": "running"}))]);
    sandbox.ok("reset telegram:direct:3");
}

#[test]
fn a_time_far_in_the_future_counts_as_when_it_was_first_seen() {
    let sandbox = Sandbox::new(json!({}));
    let ahead = json!({"age": -3650 * DAY});
    sandbox.seed([(dm_key("1"), ahead.clone()), ("hook:h".into(), ahead)]);
    sandbox.ok("--run-once");
    assert_eq!(sandbox.json("history")["history"], json!([]), "it may be our own clock that is behind");

    sandbox.advance(HOUR);
    sandbox.ok("--run-once").says("1 reset");
    sandbox.advance(30 * DAY - HOUR);
    sandbox.ok("--run-once").says("2 active");
    sandbox.advance(1);
    sandbox.ok("--run-once").says("0 active, 1 archived, 1 deleted");
}

#[test]
fn a_clock_that_is_years_behind_changes_nothing() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([(dm_key("1"), json!({})), ("hook:h".into(), json!({}))]);
    for day in [1, 2, 40] {
        sandbox.set_clock(day * DAY);
        sandbox.ok("--run-once").says("SESSIONWARDEN_TEST_CLOCK is set");
    }
    assert_eq!(sandbox.json("history")["history"], json!([]));
}

#[test]
fn heartbeats_and_our_resets_are_no_use_of_a_session_but_a_restore_is() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.configure_worker(json!({"retention": {"rules": [{"olderThan": "3d"}]}}));
    sandbox.ingest(&[dm("1", "a", "hello")]).exits(0);
    for day in 1..=3 {
        sandbox.advance(DAY);
        let beat =
            json!({"kind": "system", "event": "heartbeat", "sessionKey": dm_key("1"), "text": format!("day {day}")});
        sandbox.ingest(&[beat]).exits(0);
        sandbox.ok("--run-once").says("1 active");
    }
    assert_eq!(sandbox.history("reset").len(), 1);
    sandbox.advance(1);
    sandbox.ok("--run-once").says("0 active, 1 archived");

    sandbox.ok("restore telegram:direct:1");
    sandbox.advance(DAY);
    sandbox.ok("--run-once").says("1 active");
}

#[test]
fn a_completed_run_is_use_and_so_is_any_write_to_an_entry_with_no_better_time() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    sandbox.configure_worker(json!({"retention": {"rules": [{"olderThan": "3d"}]}}));
    let touched = json!({"age": 9 * DAY, "updatedAt": sandbox.ago(HOUR)});
    sandbox.seed([
        ("direct:cron-ran", with(touched.clone(), json!({"lastActivityAt": sandbox.ago(HOUR)}))),
        ("direct:heartbeats", touched.clone()),
        ("direct:old-format", with(touched.clone(), json!({"lastInteractionAt": null}))),
        ("main:heartbeat", touched),
    ]);
    sandbox.ok("--run-once");
    assert_eq!(sandbox.active_keys(), ["direct:cron-ran", "direct:old-format", "main:heartbeat"]);
}

#[test]
fn a_cap_that_protected_sessions_fill_spares_the_last_day_but_not_under_cleanup() {
    let with_threads = |threads: usize| {
        let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}, "maintenance": {"maxEntries": 3}}));
        sandbox.seed((0..threads).map(|number| (format!("slack:channel:c:thread:{number}"), json!({}))));
        sandbox.seed([
            ("hook:new", json!({})),
            ("hook:today", json!({"age": DAY})),
            ("hook:old", json!({"age": DAY + 1})),
        ]);
        sandbox.ok("--run-once");
        sandbox
    };
    assert_eq!(with_threads(2).history("delete").len(), 2, "this cap can be met");

    let sandbox = with_threads(3);
    assert_eq!(sandbox.active_keys()[..2], ["hook:new", "hook:today"]);
    assert_eq!(sandbox.json("explain hook:new")["sessions"][0]["retention"]["reason"], "cap-out-of-reach");
    sandbox
        .ingest(&[
            json!({"kind": "hook", "hookId": "a", "text": "t"}),
            json!({"kind": "hook", "hookId": "b", "text": "t"}),
        ])
        .exits(0);
    assert_eq!(sandbox.history("delete").len(), 1);
    assert_eq!(sandbox.json("cleanup")["capped"], 4);
}

#[test]
fn the_rule_for_webchat_holds_where_it_was_used_last() {
    let rules =
        json!({"webchat": {"mode": "idle", "idleMinutes": 600}, "telegram": {"mode": "idle", "idleMinutes": 30}});
    let sandbox = Sandbox::new(json!({"reset": {"mode": "idle", "idleMinutes": 5}, "resetByChannel": rules}));
    let routed = |provider: &str| {
        let context = json!({"channel": "telegram", "to": "telegram:1"});
        json!({"delivery": {"kind": "external", "context": context, "origin": {"provider": provider}}})
    };
    for (entry, minutes) in [
        (json!({"delivery": {"kind": "internal"}}), 600),
        (routed("webchat"), 600),
        (routed("telegram"), 30),
        (json!({"delivery": {"kind": "none"}}), 5),
    ] {
        sandbox.seed([("main", entry)]);
        assert_eq!(sandbox.json("explain main")["sessions"][0]["reset"]["idleMinutes"], minutes);
    }
}
