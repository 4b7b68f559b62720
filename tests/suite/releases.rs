//! What each exact release does by default, and what is assumed of a later one.

use serde_json::{Value, json};

use crate::sandbox::*;

const DM: &str = "agent:main:telegram:direct:1";
const GROUP: &str = "agent:main:telegram:group:-1";
const SUBAGENT: &str = "agent:main:subagent:one";
const CHILD: &str = "agent:main:dashboard:child";
const LATER: &str = "2026.11.10";

/// Four sessions past `pruneAfter`, where this release has run. The sub-agent and the main session's child are pinned.
fn old_sessions_on(release: &str) -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    let old = |more| with(json!({"updatedAt": sandbox.ago(40 * DAY)}), more);
    sandbox.seed([
        (DM, old(json!({}))),
        (GROUP, old(json!({}))),
        (SUBAGENT, old(json!({"pinnedAt": 5}))),
        (CHILD, old(json!({"pinnedAt": 5, "parentSessionKey": "agent:main:main"}))),
    ]);
    sandbox.gateway_has_run(release, 15);
    sandbox
}

fn retention(sandbox: &Sandbox, key: &str) -> Value {
    sandbox.json(&format!("explain {key}"))["sessions"][0]["retention"].clone()
}

#[test]
fn the_cap_is_500_until_2026_9_3() {
    for (release, cap) in [("2026.8.2", 500), ("2026.9.1", 500), ("2026.9.2", 500), ("2026.9.3", 5000), (LATER, 5000)] {
        old_sessions_on(release).ok("status").says(&format!("maxEntries {cap},"));
    }
}

#[test]
fn a_dm_that_a_rule_keeps_is_pinned_where_the_gateway_would_delete_it() {
    for (release, deletes) in [("2026.9.1", true), ("2026.9.2", true), ("2026.9.3", false), ("2026.9.6", false)] {
        let sandbox = old_sessions_on(release);
        assert_eq!(retention(&sandbox, DM)["gateway"]["action"] == "delete", deletes, "{release}");
        sandbox.configure_worker(json!({"retention": {"rules": [{"key": DM, "keep": "forever"}]}}));
        sandbox.ok("--run-once --job holds");
        assert_eq!(sandbox.entry(DM)["pinnedAt"] == 0, deletes, "{release}");
    }
}

#[test]
fn cleanup_spares_the_pinned_children_that_the_release_spares() {
    let (both, under_main, neither) = ([true, true], [false, true], [false, false]);
    for (release, kept) in [
        ("2026.8.2", both),
        ("2026.9.1", both),
        ("2026.9.2", both),
        ("2026.9.3", neither),
        ("2026.9.4", neither),
        ("2026.9.5", under_main),
        (LATER, both),
    ] {
        let sandbox = old_sessions_on(release);
        sandbox.ok("cleanup");
        let active = sandbox.active_keys();
        assert_eq!([SUBAGENT, CHILD].map(|key| active.iter().any(|active| key.ends_with(active))), kept, "{release}");
    }
}

#[test]
fn a_child_is_not_called_held_where_the_gateway_ignores_its_pin() {
    for (release, ignores) in [("2026.9.2", false), ("2026.9.3", true), ("2026.9.4", true), ("2026.9.5", false)] {
        let sandbox = old_sessions_on(release);
        sandbox.configure_worker(json!({"retention": {"rules": [{"key": CHILD, "keep": "forever"}]}}));
        let told = retention(&sandbox, CHILD);
        assert_eq!(told["gateway"]["action"] == "archive", ignores, "{release}");
        assert_eq!(told["detail"].as_str().unwrap().contains("Not held"), ignores, "{release}");
    }
}

#[test]
fn on_an_unknown_release_forecasts_are_assumed_and_what_a_rule_keeps_is_pinned() {
    for (release, assumed) in [("2026.9.6", false), ("2026.9.7", true), ("2026.9", true), (LATER, true)] {
        let sandbox = old_sessions_on(release);
        assert_eq!(sandbox.json("status")["rules"]["assumed"], assumed, "{release}");
        assert_eq!(retention(&sandbox, DM)["assumed"], assumed, "{release}");
        for command in ["status", "explain telegram:direct:1"] {
            assert_eq!(sandbox.ok(command).out.contains("assumed"), assumed, "{release} {command}");
        }
        sandbox.configure_worker(json!({"retention": {"rules": [{"key": [DM, GROUP], "keep": "forever"}]}}));
        sandbox.ok("--run-once --job holds");
        assert_eq!([DM, GROUP].map(|key| sandbox.entry(key)["pinnedAt"] == 0), [assumed; 2], "{release}");
    }
}

#[test]
fn an_unknown_patch_of_an_older_series_spares_what_a_later_series_does() {
    let sandbox = old_sessions_on("2026.8.35");
    let told = retention(&sandbox, DM);
    assert_eq!((&told["action"], &told["gateway"]["action"]), (&json!("keep"), &json!("delete")));
}

#[test]
fn plugin_install_promises_no_restart_only_where_that_is_known() {
    for (release, effect) in [
        ("2026.8.2", "Restart the gateway"),
        ("2026.9.1", "Restart the gateway"),
        ("2026.9.4", "Restart the gateway"),
        ("2026.9.5", "with no restart"),
        (LATER, "it may restart"),
    ] {
        let sandbox = Sandbox::new(json!({}));
        sandbox.gateway_has_run(release, 15);
        sandbox.install_openclaw(release, "");
        let _running = sandbox.hold_gateway_lock();
        sandbox.run_beside_openclaw("plugin install --dry-run").exits(0).says(effect);
    }
}

#[test]
fn a_session_that_the_gateway_may_take_now_is_told_as_kept_only_once_it_is_pinned() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([(dm_key("1"), json!({"age": 40 * DAY}))]);
    sandbox.gateway_has_run("2026.8.1", 15);
    sandbox.configure_worker(json!({"retention": {"rules": [{"kind": "direct", "keep": "forever"}]}}));
    let told = || sandbox.json("explain telegram:direct:1")["sessions"][0]["retention"].clone();
    assert_eq!((&told()["by"], &told()["gateway"]["action"]), (&json!("gateway"), &json!("delete")));
    sandbox.ok("--run-once --job holds");
    assert!(told()["gateway"].is_null() && told()["held"] == true);
}
