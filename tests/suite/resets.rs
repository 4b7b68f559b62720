//! Scheduled resets.

use serde_json::{Value, json};

use crate::sandbox::*;

fn daily(hour: u8) -> Sandbox {
    Sandbox::new(json!({"reset": {"mode": "daily", "atHour": hour}}))
}

fn resets_after_pass_at(sandbox: &Sandbox, time: &str) -> usize {
    sandbox.set_clock(at(time));
    sandbox.ok("--run-once");
    sandbox.history("reset").len()
}

fn explain(sandbox: &Sandbox, key: &str) -> Value {
    sandbox.json(&format!("explain {key}"))["sessions"][0]["reset"].clone()
}

#[test]
fn one_reset_just_after_the_hour_and_one_after_downtime() {
    for (before, after) in
        [("2026-06-16T03:59:59Z", "2026-06-16T04:00:01Z"), ("2026-06-15T23:30:00Z", "2026-06-19T12:00:00Z")]
    {
        let sandbox = daily(4);
        sandbox.set_clock(at("2026-06-15T23:00:00Z"));
        sandbox.ingest(&[dm("1", "a", "good night")]).exits(0);
        let old = sandbox.entry(&dm_key("1"));
        assert_eq!(resets_after_pass_at(&sandbox, before), 0);
        assert_eq!(resets_after_pass_at(&sandbox, after), 1);
        assert_eq!(resets_after_pass_at(&sandbox, "2026-06-22T12:00:00Z"), 1);

        let new = sandbox.entry(&dm_key("1"));
        assert_eq!((&new["previousSessionId"], &new["delivery"]), (&old["sessionId"], &old["delivery"]));
        assert!(new["lastInteractionAt"].is_null() && sandbox.texts(&dm_key("1")).is_empty());
        assert!(sandbox.events(&old["sessionId"])[1].contains("good night"));
        sandbox.assert_sound();
    }
}

#[test]
fn heartbeats_postpone_nothing() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "idle", "idleMinutes": 60}}));
    sandbox.set_clock(at("2026-06-15T10:00:00Z"));
    sandbox.ingest(&[dm("1", "a", "hello")]).exits(0);
    for beat in 1..=4 {
        sandbox.advance(15 * MINUTE);
        sandbox.spool(&[
            json!({"id": beat, "kind": "system", "event": "heartbeat", "sessionKey": dm_key("1"), "text": "beat"}),
        ]);
        sandbox.ok("--run-once");
    }
    assert_eq!(sandbox.entry(&dm_key("1"))["updatedAt"], at("2026-06-15T11:00:00Z"));
    assert_eq!(explain(&sandbox, &dm_key("1"))["dueAt"], at("2026-06-15T11:00:00Z"));
    assert!(sandbox.history("reset").is_empty());
    assert_eq!(resets_after_pass_at(&sandbox, "2026-06-15T11:00:01Z"), 1);
    assert_eq!(resets_after_pass_at(&sandbox, "2026-06-15T15:00:00Z"), 1);

    // The reset dropped the queued heartbeats, and the next message does not reset the empty session again.
    sandbox.ingest(&[dm("1", "b", "back")]).exits(0);
    assert_eq!(sandbox.texts(&dm_key("1")), ["back"]);
    assert_eq!(sandbox.history("reset").len(), 1);
}

#[test]
fn the_quiet_period_holds_a_reset_back() {
    let sandbox = daily(4);
    sandbox.set_clock(at("2026-06-15T03:59:00Z"));
    sandbox.ingest(&[dm("1", "a", "still here")]).exits(0);
    assert_eq!(resets_after_pass_at(&sandbox, "2026-06-15T04:08:59Z"), 0);
    let reset = explain(&sandbox, &dm_key("1"));
    assert_eq!(json!([reset["fresh"], reset["reason"], reset["heldBy"]]), json!([false, "daily", "quiet-period"]));
    assert_eq!(resets_after_pass_at(&sandbox, "2026-06-15T04:09:00Z"), 1);
}

#[test]
fn a_running_child_postpones_and_choices_survive() {
    let sandbox = daily(4);
    let choices = json!({"label": "Work", "providerOverride": "p", "modelOverride": "m", "sendPolicy": "deny"});
    let child = |status| ("subagent:1", json!({"spawnedBy": "agent:main:main", "status": status}));
    sandbox.seed([("main", with(choices.clone(), json!({"age": DAY, "inputTokens": 9}))), child("running")]);
    sandbox.ok("--run-once").says("1 waiting");
    sandbox.ok("explain main").says("a child session is still running");
    assert!(sandbox.history("reset").is_empty());

    sandbox.seed([child("done")]);
    sandbox.ok("--run-once").says("1 reset");
    let entry = sandbox.entry("main");
    assert_eq!(with(entry.clone(), choices), entry);
    assert!(entry["inputTokens"].is_null());
}

#[test]
fn fifty_resets_across_two_crashes_and_none_the_next_day() {
    let sandbox = daily(4);
    sandbox.seed((0..50).map(|peer| (dm_key(&peer.to_string()), json!({"age": DAY}))));
    sandbox.crash("--run-once", "after-intent");
    sandbox.crash("--run-once", "after-store-commit");
    assert_eq!(resets_after_pass_at(&sandbox, NOON), 50);
    assert_eq!(resets_after_pass_at(&sandbox, "2026-06-16T12:00:00Z"), 50);
    assert_eq!(sandbox.column("SELECT session_id FROM session_windows").len(), 100);
}

#[test]
fn the_hour_is_in_the_workers_zone() {
    let sandbox = daily(4);
    sandbox.configure_worker(json!({"timezone": "Asia/Shanghai"}));
    sandbox.seed([("main", json!({}))]);
    assert_eq!(explain(&sandbox, "main")["dueAt"], at("2026-06-15T20:00:00Z"));
    assert_eq!(resets_after_pass_at(&sandbox, "2026-06-15T19:59:59Z"), 0);
    assert_eq!(resets_after_pass_at(&sandbox, "2026-06-15T20:00:00Z"), 1);
}

#[test]
fn a_repeated_hour_resets_once() {
    let sandbox = daily(1);
    sandbox.configure_worker(json!({"timezone": "America/New_York"}));
    sandbox.set_clock(at("2026-11-01T02:00:00Z"));
    sandbox.ingest(&[dm("1", "a", "evening")]).exits(0);
    assert_eq!(resets_after_pass_at(&sandbox, "2026-11-01T05:00:00Z"), 1);
    sandbox.advance(20 * MINUTE);
    sandbox.ingest(&[dm("1", "b", "between the two one o'clocks")]).exits(0);
    assert_eq!(resets_after_pass_at(&sandbox, "2026-11-01T06:00:01Z"), 1);
}

#[test]
fn tz_names_the_zone_where_the_worker_has_no_setting() {
    let sandbox = daily(4);
    sandbox.seed([("main", json!({}))]);
    let explained =
        Ran::of(sandbox.command("explain --json").env("TZ", "Asia/Shanghai").env("TZDIR", "/nowhere")).json();
    assert_eq!(explained["sessions"][0]["reset"]["dueAt"], at("2026-06-15T20:00:00Z"));
    Ran::of(sandbox.command("explain").env("TZ", "Mars/Olympus")).exits(2).says("TZ: no time zone");
}

#[test]
fn a_reset_does_not_make_a_session_younger() {
    let sandbox = daily(4);
    sandbox.seed([(dm_key("1"), json!({"age": 29 * DAY}))]);
    sandbox.ok("--run-once").says("1 reset");
    sandbox.advance(DAY + 1);
    sandbox.ok("--run-once");
    assert_eq!(sandbox.entry(&dm_key("1"))["archiveReason"], "age-retention");
}

#[test]
fn only_conversations_that_can_be_reset_are() {
    let sandbox = daily(4);
    let old = |fields| with(json!({"age": DAY}), fields);
    sandbox.seed([
        (
            "direct:old-entry",
            old(json!({"sessionStartedAt": null, "lastInteractionAt": null, "updatedAt": sandbox.now.get()})),
        ),
        ("direct:archived", old(json!({"archivedAt": 1}))),
        ("direct:running", old(json!({"status": "running"}))),
        ("direct:locked", old(json!({"modelSelectionLocked": true}))),
        ("direct:ahead", old(json!({"lastInteractionAt": sandbox.now.get() + DAY}))),
        ("hook:deploy", old(json!({}))),
    ]);
    sandbox.ok("--run-once");
    let reset: Vec<_> = sandbox.history("reset").iter().map(|record| record["key"].clone()).collect();
    assert_eq!(reset, ["agent:main:direct:old-entry"]);
}

#[test]
fn a_stopped_gateway_with_reset_hooks_does_its_own_resets() {
    let hooks = json!({"internal": {"enabled": true, "entries": {"session-memory": {"enabled": true}}}});
    let sandbox = Sandbox::with_config(json!({"session": {"reset": {"mode": "daily"}}, "hooks": hooks}));
    sandbox.seed([("main", json!({"age": DAY}))]);
    sandbox.gateway_has_run("2026.9.6", 18);
    sandbox.ok("--run-once");
    assert_eq!(explain(&sandbox, "main")["heldBy"], "reset-hooks");
    assert!(sandbox.history("reset").is_empty());
}

#[test]
fn a_reset_records_the_notices_that_it_drops() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({}))]);
    let notice = |text| json!({"kind": "system", "event": "heartbeat", "sessionKey": "agent:main:main", "text": text});
    sandbox.ingest(&[notice("one"), notice("two")]).exits(0);
    sandbox.ok("reset main");
    assert_eq!(sandbox.history("notice").last().unwrap()["reason"], "2 queued notices dropped by a reset");
}
