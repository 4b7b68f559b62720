//! What a rule keeps is held against the gateway, and `explain` is true of both. `tests/gateway` has real ones judge.

use serde_json::{Value, json};

use crate::fake_gateway::{FakeGateway, passed_self_test};
use crate::sandbox::*;

fn stopped(release: &str, config: Value, rules: Value) -> Sandbox {
    let sandbox = Sandbox::with_config(with(json!({"session": {"dmScope": "per-channel-peer"}}), config));
    sandbox.gateway_has_run(release, 18);
    sandbox.configure_worker(json!({"retention": {"rules": rules}}));
    sandbox
}

fn aged(days: i64) -> Value {
    json!({"age": days * DAY})
}

fn held(sandbox: &Sandbox) -> Vec<String> {
    let held = sandbox.entries().into_iter().filter(|(_, entry)| entry["pinnedAt"] == 0);
    held.map(|(key, _)| key.trim_start_matches("agent:main:").to_owned()).collect()
}

fn retention(sandbox: &Sandbox, key: &str) -> Value {
    sandbox.json(&format!("explain {key}"))["sessions"][0]["retention"].clone()
}

fn fixes(sandbox: &Sandbox) -> Vec<Value> {
    let findings = sandbox.run("audit --json").json()["findings"].as_array().unwrap().clone();
    let fixes: Vec<_> = findings.iter().filter(|f| f["check"] == "rule-not-held").map(|f| f["fix"].clone()).collect();
    let attention = sandbox.json("status")["attention"].as_array().unwrap().clone();
    assert!(fixes.iter().all(|fix| attention.iter().any(|advice| advice["fix"] == *fix)), "{attention:?}");
    fixes
}

#[test]
fn only_what_the_gateway_would_take_is_pinned_and_none_of_its_times_moves() {
    let everything = ["hook:a", "main", "subagent:a", "telegram:direct:1", "telegram:group:1", "cron:j:run:1"];
    for (release, expected) in
        [("2026.9.6", vec!["hook:a"]), ("2026.8.2", vec!["hook:a", "subagent:a", "telegram:direct:1"])]
    {
        let sandbox = stopped(release, json!({}), json!([{"keep": "forever"}]));
        sandbox.seed(everything.map(|key| (key, aged(0))));
        let before = sandbox.entry("hook:a");
        sandbox.ok("status").says("not yet pinned");
        sandbox.ok("--run-once --dry-run").says(&format!("{} pinned", expected.len()));
        assert_eq!(held(&sandbox), [""; 0]);

        sandbox.advance(HOUR);
        sandbox.ok("--run-once");
        sandbox.ok("--run-once");
        assert_eq!(held(&sandbox), expected);
        assert_eq!(sandbox.entry("hook:a"), with(before, json!({"pinnedAt": 0})));
        assert_eq!(sandbox.history("pin").len(), expected.len());
        let told = retention(&sandbox, "hook:a");
        assert_eq!([&told["held"], &told["by"], &told["gateway"]], [&json!(true), &Value::Null, &Value::Null]);
        sandbox.assert_sound();
    }
}

#[test]
fn when_the_rule_goes_the_workers_pin_goes_and_a_persons_stays() {
    let sandbox = stopped("2026.9.6", json!({}), json!([{"kind": "hook", "keep": "forever"}]));
    sandbox.seed([("hook:ours", aged(90)), ("hook:theirs", with(aged(90), json!({"pinnedAt": 1})))]);
    sandbox.ok("--run-once").says("1 pinned");
    sandbox.configure_worker(json!({}));
    sandbox.ok("--run-once").says("1 unpinned");
    assert_eq!(sandbox.active_keys(), ["hook:theirs"]);
    assert_eq!(sandbox.entry("hook:theirs")["pinnedAt"], 1);
}

#[test]
fn a_longer_age_is_pinned_from_halfway_and_ends_on_the_rules_date() {
    let rules = json!([
        {"key": "hook:short", "olderThan": "30d"},
        {"key": "hook:long", "olderThan": "90d"},
        {"key": "explicit:notes", "olderThan": "90d"},
    ]);
    let sandbox = stopped("2026.9.6", json!({}), rules);
    sandbox.seed(["hook:short", "hook:long", "explicit:notes"].map(|key| (key, aged(14))));
    sandbox.ok("--run-once");
    assert_eq!(held(&sandbox), [""; 0]);
    sandbox.ok("explain hook:long").says("would pin it at 2026-06-16 12:00");

    sandbox.advance(DAY);
    sandbox.ok("--run-once");
    assert_eq!(held(&sandbox), ["explicit:notes", "hook:long"]);
    let told = retention(&sandbox, "hook:long");
    assert_eq!([&told["by"], &told["dueAt"]], [&json!("worker"), &json!(sandbox.ago(-75 * DAY))]);

    sandbox.advance(76 * DAY);
    sandbox.ok("--run-once");
    assert_eq!(sandbox.entries().len(), 1);
    let notes = sandbox.entry("explicit:notes");
    assert!(notes["archivedAt"].is_i64() && notes["pinnedAt"].is_null(), "{notes}");
}

#[test]
fn a_rule_that_archives_is_held_against_a_gateway_that_would_delete_on_the_same_day() {
    let sandbox = stopped("2026.8.2", json!({}), json!([{"kind": "direct", "olderThan": "30d"}]));
    sandbox.seed([(dm_key("1"), aged(20))]);
    sandbox.ok("--run-once");
    assert_eq!(held(&sandbox), ["telegram:direct:1"]);
}

#[test]
fn where_no_pin_helps_the_gateways_date_and_setting_are_given_and_the_fix_clears_them() {
    let rules = json!([{"key": ["cron:*", "subagent:*"], "keep": "forever"}]);
    let sandbox = stopped("2026.9.6", json!({}), rules);
    sandbox.seed(["cron:j:run:1", "subagent:timed", "subagent:plain"].map(|key| (key, aged(0))));
    let shared = sandbox.shared_db();
    shared
        .execute_batch("CREATE TABLE subagent_runs (child_session_key, requester_session_key, payload_json)")
        .unwrap();
    let run = json!({"cleanupCompletedAt": 1, "archiveAtMs": sandbox.ago(-HOUR)}).to_string();
    shared
        .execute("INSERT INTO subagent_runs VALUES ('agent:main:subagent:timed', 'agent:main:main', ?)", [run])
        .unwrap();

    for (key, after, setting) in [
        ("cron:j:run:1", DAY, "cron.sessionRetention"),
        ("subagent:timed", HOUR, "agents.defaults.subagents.archiveAfterMinutes"),
        ("subagent:plain", 30 * DAY, "session.maintenance.pruneAfter"),
    ] {
        let (told, due) = (retention(&sandbox, key), sandbox.ago(-after));
        assert_eq!([&told["by"], &told["dueAt"]], [&json!("gateway"), &json!(due)], "{told}");
        assert_eq!(told["gateway"], json!({"action": "delete", "dueAt": due, "setting": setting}));
        let detail = told["detail"].as_str().unwrap();
        assert!(detail.starts_with("The gateway deletes it") && detail.contains(&format!("config set {setting}")));
    }
    let expected = [
        "run `openclaw config set session.maintenance.pruneAfter 36500d`",
        "run `openclaw config set cron.sessionRetention false`",
        "run `openclaw config set agents.defaults.subagents.archiveAfterMinutes 0`",
    ];
    assert_eq!(fixes(&sandbox), expected);

    let mended = json!({"cron": {"sessionRetention": false}, "session": {"maintenance": {"pruneAfter": "36500d"}}});
    sandbox.write("openclaw.json", mended.to_string());
    shared.execute_batch("DELETE FROM subagent_runs").unwrap();
    assert_eq!(fixes(&sandbox), [""; 0]);
    sandbox.ok("--run-once");
    assert_eq!(held(&sandbox), ["cron:j:run:1"]);
}

#[test]
fn a_rule_for_cron_runs_is_checked_against_the_sweep_before_any_run_exists() {
    for (retention, rule, is_found) in [
        (json!(null), json!({"kind": "cron", "keepLast": 5}), true),
        (json!("48"), json!({"kind": "cron", "olderThan": "2d"}), false),
        (json!(" 47H "), json!({"kind": "cron", "olderThan": "2d"}), true),
        (json!("0h"), json!({"kind": "cron", "keep": "forever"}), false),
        (json!("soon"), json!({"kind": "cron", "olderThan": "25h"}), true),
    ] {
        let sandbox = stopped("2026.9.6", json!({"cron": {"sessionRetention": retention}}), json!([rule]));
        assert_eq!(fixes(&sandbox).len(), usize::from(is_found), "{retention} {rule}");
    }
}

#[test]
fn beside_a_gateway_the_plugin_pins_and_without_it_every_command_says_what_is_needed() {
    for self_test in [Some(passed_self_test()), None] {
        let sandbox = stopped("2026.9.6", json!({}), json!([{"kind": "hook", "keep": "forever"}]));
        sandbox.seed([("hook:new", aged(1)), ("hook:old", aged(29)), ("explicit:notes", aged(1))]);
        let gateway = FakeGateway::start(&sandbox, "2026.9.6", self_test.clone(), |_, _| json!({"done": true}));
        let ran = sandbox.ok("--run-once --job holds");
        let actors = ["hook:old", "explicit:notes"].map(|key| retention(&sandbox, key)["by"].clone());
        if self_test.is_some() {
            assert_eq!(gateway.keys("sessionwarden.setHeld"), ["agent:main:hook:old", "agent:main:hook:new"]);
            assert_eq!((sandbox.history("pin").len(), fixes(&sandbox).len()), (2, 0));
            assert_eq!(actors, [Value::Null, json!("worker")]);
        } else {
            ran.says("2 sessions to pin or unpin left to the gateway, as the plugin is missing");
            assert_eq!(gateway.methods(), [""; 0]);
            assert_eq!(fixes(&sandbox), [sessionwarden::internals::policy::live::GET_PLUGIN]);
            assert_eq!(actors, ["gateway", "gateway"]);
            sandbox.ok("explain hook:old").says("after 2026-06-16 12:00").says("`sessionwarden plugin install`");
        }
    }
}

#[test]
fn explain_says_who_will_reset() {
    for (self_test, by) in [(Some(passed_self_test()), "worker"), (None, "gateway")] {
        let sandbox = Sandbox::new(json!({"reset": {"mode": "idle", "idleMinutes": 60}}));
        sandbox.seed([(dm_key("1"), json!({})), (dm_key("2"), json!({"age": 2 * HOUR})), ("hook:a".into(), json!({}))]);
        let _gateway = FakeGateway::start(&sandbox, "2026.9.6", self_test, |_, _| json!({}));
        let told = sandbox.json("explain")["sessions"].as_array().unwrap().clone();
        assert_eq!(Vec::from_iter(told.iter().map(|row| row["reset"]["by"].as_str())), [None, Some(by), Some(by)]);
    }
}

#[test]
fn a_pin_is_in_the_history_once_wherever_the_worker_is_killed() {
    for point in ["after-intent", "after-store-commit"] {
        let sandbox = stopped("2026.9.6", json!({}), json!([{"keep": "forever"}]));
        sandbox.seed([("hook:a", aged(1))]);
        sandbox.crash("--run-once --job holds", point);
        sandbox.ok("--run-once --job holds");
        assert_eq!((held(&sandbox).len(), sandbox.history("pin").len()), (1, 1), "{point}");
    }
}

#[test]
fn the_daemon_pins_for_a_new_rule_without_waiting_for_its_tick() {
    let sandbox = stopped("2026.9.6", json!({}), json!([]));
    sandbox.seed([("hook:a", aged(1))]);
    sandbox.configure_job("holds", NEVER_TICKS);
    let _daemon = sandbox.daemon();
    wait_until("the first pass", || !sandbox.job_status("holds")["lastRun"].is_null());
    sandbox.configure_worker(json!({"retention": {"rules": [{"keep": "forever"}]}}));
    wait_until("it is pinned", || held(&sandbox) == ["hook:a"]);
}

#[test]
fn history_notes_a_deletion_that_was_not_the_workers_once_and_keeps_it_when_the_archive_goes() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("hook:theirs", aged(40))]);
    sandbox.ok("cleanup");
    // With no record of it, the archive is all that the gateway would have left.
    std::fs::remove_dir_all(sandbox.state.join("sessionwarden")).unwrap();
    let removed_at = sandbox.now.get();
    sandbox.advance(HOUR);
    sandbox.seed([("hook:ours", aged(40)), ("hook:theirs", aged(0))]);

    let noted = sandbox.history("remove");
    assert_eq!(noted.len(), 1);
    let expected = [json!("agent:main:hook:theirs"), json!("gateway"), json!(removed_at)];
    assert_eq!(["key", "job", "at"].map(|field| noted[0][field].clone()), expected);
    sandbox.ok("--run-once");
    sandbox.ok("--run-once");
    assert_eq!((sandbox.history("remove"), sandbox.history("delete").len()), (noted.clone(), 1));
    sandbox.db().execute_batch("DELETE FROM session_transcript_archives").unwrap();
    assert_eq!(sandbox.json("history hook:theirs")["history"], json!(noted));
}

#[test]
fn a_reset_does_not_make_a_dormant_session_look_fresh() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily"}}));
    sandbox.seed([(dm_key("dormant"), aged(5)), (dm_key("lively"), json!({"age": HOUR}))]);
    sandbox.ok("--run-once").says("1 reset");
    let rows = sandbox.json("sessions")["sessions"].clone();
    assert_eq!([&rows[1]["updatedAt"], &rows[1]["lastActiveAt"]], [sandbox.ago(0), sandbox.ago(5 * DAY)]);
    for flags in ["--limit 1", "--active 120"] {
        let listed = sandbox.json(&format!("sessions {flags}"));
        assert_eq!((&listed["count"], &listed["sessions"][0]["key"]), (&json!(1), &json!(dm_key("lively"))));
    }
    sandbox.ok("sessions").says("5d ago");
}
