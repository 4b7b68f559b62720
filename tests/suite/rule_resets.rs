//! `reset.rules`: which sessions they reset, when they wait, and what they never do.

use serde_json::{Value, json};

use crate::fake_gateway::{FakeGateway, RESET};
use crate::health::BAD_HISTORY;
use crate::sandbox::*;

const JOB: &str = "--run-once --job rule-reset";

fn with_rules(rules: Value) -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    sandbox.configure_worker(json!({"rules": "2026.9", "reset": {"rules": rules}}));
    sandbox
}

fn holding(tokens: u64) -> Value {
    json!({"age": HOUR, "totalTokens": tokens, "totalTokensFresh": true, "totalTokensVersion": 1, "contextTokens": 200_000})
}

/// Adds a turn for each error, or for `None` an answered one. Then the quiet period passes.
pub fn take_turns(sandbox: &Sandbox, key: &str, errors: &[Option<&str>]) {
    let now = sandbox.now.get();
    sandbox.seed([(key, with(sandbox.entry(key), json!({"updatedAt": now, "lastInteractionAt": now})))]);
    let turn = |error: &Option<&str>| {
        let stop = if error.is_some() { "error" } else { "stop" };
        let answer = json!({"role": "assistant", "content": [], "stopReason": stop, "errorMessage": error});
        [json!({"role": "user", "content": "hi"}), answer].map(|message| json!({"type": "message", "message": message}))
    };
    sandbox.append_events(key, errors.iter().flat_map(turn), now);
    sandbox.advance(11 * MINUTE);
}

/// Runs the job, and gives the keys that it has reset so far.
fn reset_keys(sandbox: &Sandbox) -> Vec<String> {
    sandbox.ok(JOB);
    let rest = |row: &Value| row["key"].as_str().unwrap().trim_start_matches("agent:main:").to_owned();
    sandbox.history("reset").iter().map(rest).collect()
}

fn explained(sandbox: &Sandbox, key: &str) -> Value {
    sandbox.json(&format!("explain {key}"))["sessions"][0]["resetRule"].clone()
}

#[test]
fn each_rule_takes_what_is_over_its_limit_as_explain_and_the_dry_run_said() {
    let sandbox = with_rules(json!([
        {"name": "big groups", "kind": "group", "tokensOver": 120_000},
        {"tokensOver": "90%"},
        {"kind": "direct", "olderThan": "7d"},
        {"key": "hook:named", "tokensOver": "1000"},
    ]));
    let began = |age| json!({"age": HOUR, "sessionStartedAt": sandbox.ago(age)});
    sandbox.seed([
        ("direct:at-share", holding(180_000)),
        ("direct:full", holding(180_001)),
        ("direct:old", began(7 * DAY + 1)),
        ("direct:young", began(7 * DAY)),
        ("direct:stale", with(holding(199_000), json!({"totalTokensFresh": false}))),
        ("direct:uncounted", with(holding(199_000), json!({"totalTokensVersion": null}))),
        ("direct:no-window", with(holding(199_000), json!({"contextTokens": null}))),
        ("direct:archived", with(holding(199_000), json!({"archivedAt": 1}))),
        ("direct:locked", with(holding(199_000), json!({"modelSelectionLocked": true}))),
        ("hook:named", holding(1001)),
        ("hook:other", holding(199_000)),
        ("slack:group:at-limit", holding(120_000)),
        ("slack:group:big", holding(120_001)),
        ("slack:group:old", began(30 * DAY)),
    ]);
    let expected = ["direct:full", "direct:old", "hook:named", "slack:group:big"];
    let all = sandbox.json("explain")["sessions"].clone();
    let due = all.as_array().unwrap().iter().filter(|row| row["resetRule"]["due"] == true);
    let due: Vec<_> = due.map(|row| &row["key"].as_str().unwrap()["agent:main:".len()..]).collect();
    assert_eq!(due, expected);
    assert_eq!(explained(&sandbox, "direct:young")["dueAt"], sandbox.ago(0));
    sandbox.ok("explain slack:group:at-limit").says("above 120000 tokens (big groups), or above 90%");
    sandbox.ok(&format!("{JOB} --dry-run")).says("4 reset").says("120001 tokens, which is over 120000 (big groups)");

    assert_eq!(reset_keys(&sandbox), expected);
    assert_eq!(sandbox.history("reset")[1]["cause"], "older-than");
    sandbox.advance(30 * DAY);
    assert_eq!(reset_keys(&sandbox).iter().filter(|key| *key == "direct:old").count(), 1, "nobody has written since");
}

#[test]
fn a_rule_waits_until_the_session_is_idle_and_quiet_and_the_daemon_then_acts() {
    let sandbox = with_rules(json!([{"tokensOver": 1000}]));
    sandbox.seed([
        ("direct:recent", with(holding(2000), json!({"age": MINUTE}))),
        ("direct:running", with(holding(2000), json!({"status": "running"}))),
    ]);
    assert_eq!(reset_keys(&sandbox), [""; 0]);
    let held_by = |key| explained(&sandbox, key)["heldBy"].clone();
    assert_eq!([held_by("direct:recent"), held_by("direct:running")], ["quiet-period", "running"]);
    sandbox.configure_job("rule-reset", NEVER_TICKS);
    let _daemon = sandbox.daemon();
    sandbox.advance(9 * MINUTE);
    wait_until("the reset", || sandbox.history("reset").len() == 1);
}

#[test]
fn only_the_sessions_own_failures_count() {
    let sandbox = with_rules(json!([{"failedTurns": 3}]));
    let outages =
        ["429 slow down", "401 bad key", "400 Your credit balance is too low", "Connection error.", "503 down"];
    for (key, errors) in [
        ("direct:broken", vec![Some(BAD_HISTORY); 3]),
        ("direct:twice", vec![Some(BAD_HISTORY), Some(outages[0]), Some(BAD_HISTORY)]),
        ("direct:mended", vec![Some(BAD_HISTORY), Some(BAD_HISTORY), Some(BAD_HISTORY), None]),
        ("direct:outage", outages.repeat(3).into_iter().map(Some).collect()),
    ] {
        sandbox.seed([(key, json!({}))]);
        take_turns(&sandbox, key, &errors);
    }
    assert_eq!(reset_keys(&sandbox), ["direct:broken"]);
}

#[test]
fn a_session_that_goes_bad_again_is_reported_and_not_reset_in_a_loop() {
    let (sandbox, key) = (with_rules(json!([{"failedTurns": 2}])), "direct:1");
    sandbox.seed([(key, json!({}))]);
    for wait in [0, 0, 3 * DAY] {
        sandbox.advance(wait);
        take_turns(&sandbox, key, &[Some(BAD_HISTORY); 2]);
        assert_eq!(reset_keys(&sandbox).len(), 1);
    }
    sandbox.ok(JOB).says("1 went bad again").says("did not mend it");
    sandbox.run("health").exits(3).says("a rule reset it, and it went bad again").says("tool_use");
    assert_eq!(explained(&sandbox, key)["heldBy"], "went-bad-again");
    take_turns(&sandbox, key, &[None, Some(BAD_HISTORY), Some(BAD_HISTORY)]);
    assert_eq!(reset_keys(&sandbox).len(), 2, "it had been well since");

    let sandbox = with_rules(json!([{"tokensOver": 1000}]));
    sandbox.seed([(key, holding(2000))]);
    assert_eq!(reset_keys(&sandbox).len(), 1);
    sandbox.seed([(key, with(sandbox.entry(key), json!({"totalTokens": 2000})))]);
    take_turns(&sandbox, key, &[None]);
    sandbox.advance(3 * DAY);
    assert_eq!(reset_keys(&sandbox).len(), 1, "the clock alone brings no second reset");
    assert_eq!(sandbox.run("health --json").json()["findings"][0]["check"], "oversized");
    take_turns(&sandbox, key, &[None]);
    assert_eq!(reset_keys(&sandbox).len(), 2);
}

#[test]
fn a_restore_undoes_the_reset_and_the_rule_lets_it_stand() {
    let (sandbox, key) = (with_rules(json!([{"failedTurns": 2}])), "direct:1");
    sandbox.seed([(key, json!({}))]);
    take_turns(&sandbox, key, &[Some(BAD_HISTORY); 2]);
    let before = sandbox.entry(key)["sessionId"].clone();
    assert_eq!(reset_keys(&sandbox).len(), 1);
    sandbox.ok("restore direct:1");
    sandbox.advance(3 * DAY);
    assert_eq!((reset_keys(&sandbox).len(), &sandbox.entry(key)["sessionId"]), (1, &before));
    assert_eq!(explained(&sandbox, key)["heldBy"], "restored");
}

#[test]
fn beside_a_gateway_it_takes_the_plugin_even_for_a_session_long_unused() {
    let seeded = || {
        let sandbox = with_rules(json!([{"tokensOver": 1000}]));
        sandbox.seed([("direct:1", with(holding(2000), json!({"age": 20 * DAY})))]);
        sandbox
    };
    let sandbox = seeded();
    let gateway = FakeGateway::with_sessions(&sandbox);
    assert_eq!((reset_keys(&sandbox).len(), gateway.count(RESET)), (1, 1));

    let sandbox = seeded();
    let gateway = FakeGateway::start(&sandbox, "2026.9.6", None, |_, _| json!({}));
    sandbox.ok(JOB).says("1 reset by a rule must wait for the plugin");
    sandbox.ok("explain").says("the plugin is not ready");
    assert_eq!(gateway.methods(), [""; 0]);
}

#[test]
fn a_faulty_rule_is_named() {
    for (rule, says) in [
        (json!({"kind": "group"}), "reset.rules[0]: needs exactly one of"),
        (json!({"tokensOver": 1000, "failedTurns": 3}), "needs exactly one of"),
        (json!({"tokensOver": 0.9}), "reset.rules[0].tokensOver: must be"),
        (json!({"tokensOver": "120k"}), "such as \"90%\""),
        (json!({"tokensOver": "101%"}), "tokensOver"),
        (json!({"failedTurns": 0}), "failedTurns"),
        (json!({"olderThan": 7}), "olderThan"),
        (json!({"olderThan": "7d", "carry": 51}), "carry"),
        (json!({"olderThan": "7d", "agent": "nobody"}), "there is no agent"),
        (json!({"olderThan": "7d", "channel": "telegarm"}), "is no channel"),
    ] {
        with_rules(json!([rule])).run(JOB).exits(2).says(says);
    }
}
