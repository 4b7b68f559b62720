//! What `explain` and `audit` say of things that will not happen.

use serde_json::json;

use crate::sandbox::*;

#[test]
fn explain_promises_nothing_of_a_worker_that_is_not_running() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily"}}));
    sandbox.configure_worker(json!({
        "reset": {"rules": [{"kind": "direct", "olderThan": "7d"}]},
        "retention": {"rules": [{"kind": "direct", "olderThan": "9d"}]},
    }));
    sandbox.seed([("telegram:direct:1", json!({}))]);
    let explained = || sandbox.json("explain")["sessions"][0].clone();
    let says = |running: bool, phrases: [&str; 3]| {
        let session = explained();
        assert_eq!(session["workerRunning"], running);
        for (part, phrase) in ["reset", "resetRule", "retention"].into_iter().zip(phrases) {
            assert!(session[part]["detail"].as_str().unwrap().contains(phrase), "{session}");
        }
    };
    says(
        false,
        ["No worker is running, so the gateway does it", "if one ran, would reset", "if one ran, would archive"],
    );
    let _daemon = sandbox.start("");
    says(true, ["The worker does it.", "The worker resets it", "Then the worker archives it"]);
}

#[test]
fn audit_names_each_key_of_a_rule_that_matches_no_session() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.configure_worker(json!({
        "reset": {"rules": [{"key": "telegram:dm:*", "olderThan": "7d"}]},
        "retention": {"rules": [{"key": ["Telegram:direct:*", "agent:work:*", "hook:*", "telegram"], "olderThan": "1d"}]},
    }));
    let unmatched = |args: &str| {
        let audit = sandbox.run(args).json();
        let found = audit["findings"].as_array().unwrap().iter().filter(|it| it["check"] == "rule-matches-nothing");
        found.map(|it| it["problem"].as_str().unwrap().split('"').nth(1).unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(unmatched("audit --json"), [""; 0]);
    sandbox.seed([("telegram:direct:1", json!({})), ("hook:old", json!({"age": 2 * DAY}))]);
    sandbox.seed_agent("work", 1, [("main", json!({}))]);
    assert_eq!(sandbox.json("cleanup")["pruned"], 1);
    assert_eq!(unmatched("audit --json"), ["telegram", "telegram:dm:*"]);
    assert_eq!(unmatched("audit --json --agent main"), ["telegram", "telegram:dm:*"]);
}
