//! A slip of the operator's is refused, and advice works when it is followed.

use serde_json::{Value, json};

use crate::sandbox::*;

const COMMANDS: [&str; 19] = [
    "archive main",
    "audit",
    "cleanup",
    "delete main",
    "erase main --yes",
    "explain",
    "export out",
    "health",
    "history",
    "import",
    "move main direct:1",
    "plugin install",
    "reset main",
    "restore main",
    "search hello",
    "sessions",
    "spool list",
    "status",
    "transcript main",
];

#[test]
fn a_state_directory_that_was_named_has_to_exist() {
    let sandbox = Sandbox::new(json!({}));
    for command in COMMANDS {
        sandbox.run(&format!("{command} --state-dir typo")).exits(2).says("no such state directory");
    }
    sandbox.run("audit --profile typo").exits(2).says(".openclaw-typo");
    Ran::of(sandbox.command("audit").env("OPENCLAW_STATE_DIR", "typo")).exits(2);
    Ran::of(sandbox.command("--run-once --state-dir").arg(" ")).exits(2).says("blank");
    assert!(!sandbox.home.path().join("typo").exists());

    sandbox.ok("send --hook h text --state-dir first");
    sandbox.ok("--run-once --state-dir second");
    sandbox.ok("status --state-dir second");
}

#[test]
fn a_blank_or_unknown_agent_is_refused() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("hook:old", json!({"age": 40 * DAY}))]);
    for command in COMMANDS.into_iter().chain(["--run-once"]) {
        sandbox.run(&format!("{command} --agent mian")).exits(2).says("there is no agent mian");
    }
    for blank in ["", " ", "--", "?"] {
        Ran::of(sandbox.command("cleanup").arg(format!("--agent={blank}"))).exits(2).says("a letter or a digit");
    }
    sandbox.run("history agent:mian:main").exits(2).says("there is no agent mian");
    assert_eq!(sandbox.active_keys(), ["hook:old"]);
}

#[test]
fn a_rule_names_only_agents_and_channels_that_there_are() {
    let sandbox = Sandbox::with_config(json!({"channels": {"pigeon": {}}}));
    sandbox.seed_agent("night-shift", 1, [("main", json!({}))]);
    let with_rule = |selector: Value| {
        sandbox.configure_worker(json!({"retention": {"rules": [with(selector, json!({"keep": "forever"}))]}}));
        sandbox.run("--run-once")
    };
    with_rule(json!({"channel": ["Telegram", "imsg", "webchat", "pigeon"], "agent": ["Main", "night shift"]})).exits(0);
    with_rule(json!({"channel": ["slack", "telegarm"]})).exits(2).says("retention.rules[0].channel").says("telegarm");
    with_rule(json!({"agent": "mian"})).exits(2).says("retention.rules[0].agent").says("try main, night-shift");
    with_rule(json!({"agent": "?"})).exits(2);
}

fn checks(sandbox: &Sandbox) -> Vec<Value> {
    let findings = sandbox.run("audit --json").json()["findings"].take();
    findings.as_array().unwrap().iter().map(|finding| finding["check"].clone()).collect()
}

#[test]
fn either_fix_for_a_shared_session_clears_the_audit() {
    let shared = || {
        let sandbox = Sandbox::new(json!({"dmScope": "main"}));
        sandbox.ingest(&[dm("1", "a", "one"), dm("2", "b", "two")]).exits(0);
        assert_eq!(checks(&sandbox), ["dm-shared-in-store"]);
        sandbox
    };
    let sandbox = shared();
    sandbox.write("openclaw.json", json!({"session": {"dmScope": "per-channel-peer"}}).to_string());
    sandbox.ok("reset agent:main:main");
    assert_eq!(checks(&sandbox), [""; 0]);

    let sandbox = shared();
    let links = json!({"me": ["telegram:1", "telegram:2"]});
    sandbox.write("openclaw.json", json!({"session": {"dmScope": "main", "identityLinks": links}}).to_string());
    assert_eq!(checks(&sandbox), [""; 0]);
}

#[test]
fn a_reset_by_the_gateway_in_place_clears_it_too() {
    let sandbox = Sandbox::new(json!({"dmScope": "main"}));
    sandbox.ingest(&[dm("1", "a", "one"), dm("2", "b", "two")]).exits(0);
    let later = sandbox.now.get() + HOUR;
    let restart = format!("UPDATE session_nodes SET entry_json = json_set(entry_json, '$.sessionStartedAt', {later})");
    sandbox.db().execute_batch(&restart).unwrap();
    assert_eq!(checks(&sandbox), ["dm-shared-in-store"]);
    sandbox.db().execute_batch("UPDATE transcript_event_identities SET event_type = 'reset' WHERE seq = 2").unwrap();
    assert_eq!(checks(&sandbox), [""; 0]);
}

#[test]
fn the_zone_is_a_finding_only_while_the_workers_file_departs_from_tz() {
    let sandbox = Sandbox::new(json!({}));
    let audit = || Ran::of(sandbox.command("audit").env("TZ", "Pacific/Chatham"));
    audit().exits(0);
    sandbox.configure_worker(json!({"timezone": "Pacific/Chatham"}));
    sandbox.run("audit").exits(3).says("with TZ=Pacific/Chatham");
    audit().exits(0);
}
