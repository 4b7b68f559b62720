//! `health` and `--fix-dm-scope` call no session dead that a message may still reach.

use serde_json::{Value, json};

use crate::sandbox::*;

fn seeded(config: &Value, keys: &[&str], fields: &Value) -> Sandbox {
    let sandbox = Sandbox::with_config(config.clone());
    sandbox.gateway_has_run("2026.9.6", 18);
    sandbox.seed(keys.iter().map(|key| (key, fields.clone())));
    sandbox
}

fn orphans(sandbox: &Sandbox) -> Vec<String> {
    let health = sandbox.run("health --json").json();
    let found = health["findings"].as_array().unwrap().iter().filter(|finding| finding["check"] == "orphaned");
    found.map(|finding| finding["key"].as_str().unwrap().replace("agent:main:", "")).collect()
}

fn stranded(sandbox: &Sandbox) -> Value {
    sandbox.json("cleanup --fix-dm-scope --dry-run --agent main")["dmScopeRetired"].clone()
}

#[test]
fn a_channel_with_its_own_scope_or_with_keys_that_we_do_not_know_proves_nothing() {
    let keys = [
        "a2a:default:direct:helper:c1",
        "synology-chat:default:direct:7",
        "feishu:default:direct:comment-doc:docx:t",
        "zalouser:direct:7",
        "qqbot:direct:7",
        "unheard-of:direct:7",
        "unheard-of:group:7",
        "matrix:channel:!Dm:x",
        "slack:direct:u1",
        "slack:channel:c1",
    ];
    let sandbox = seeded(&json!({"session": {"groupScope": "main"}}), &keys, &json!({"age": 10 * DAY}));
    sandbox.seed([("direct:7", json!({"age": 10 * DAY, "lastChannel": "unheard-of"}))]);
    assert_eq!(orphans(&sandbox), ["slack:channel:c1", "slack:direct:u1"]);
    assert_eq!(sandbox.json("cleanup --fix-dm-scope")["dmScopeRetired"], 1);
    assert_eq!(sandbox.active_keys().len(), keys.len());
}

#[test]
fn a_session_that_another_account_a_room_or_a_topic_still_leads_to_is_no_orphan() {
    let agents = json!({"list": [{"id": "other", "default": true}, {"id": "main"}]});
    let to_main = |channel, kind, id| {
        json!({"agents": agents, "bindings": [{"agentId": "main", "session": {"dmScope": "per-channel-peer"},
            "match": {"channel": channel, "peer": {"kind": kind, "id": id}}}]})
    };
    let one_account_bound = json!({
        "agents": {"list": [{"id": "main", "default": true}, {"id": "other"}]},
        "bindings": [{"agentId": "other", "match": {"channel": "slack"}}],
        "channels": {"slack": {"accounts": {"default": {}, "work": {}}}},
        "session": {"dmScope": "per-channel-peer"},
    });
    let topics =
        json!({"agents": agents, "channels": {"telegram": {"direct": {"7": {"topics": {"3": {"agentId": "main"}}}}}}});
    for (config, key) in [
        (to_main("slack", "direct", "<@U1>"), "slack:direct:u1"),
        (to_main("slack", "direct", "team:T1:user:U1"), "slack:direct:team:t1:user:u1"),
        (to_main("matrix", "channel", "!Dm:x"), "matrix:direct:@a:x"),
        (one_account_bound, "slack:direct:u1"),
        (topics, "telegram:direct:7:thread:7:3"),
    ] {
        let sandbox = seeded(&config, &[key], &json!({"age": 10 * DAY}));
        assert_eq!(orphans(&sandbox), [""; 0], "{config}");
        assert_eq!(stranded(&sandbox), 0, "{config}");
    }
}

#[test]
fn the_advised_move_keeps_to_the_agent_and_account_that_the_messages_reach() {
    let scope = json!({"session": {"dmScope": "per-account-channel-peer"}});
    let by_team = json!({
        "agents": {"list": [{"id": "other", "default": true}, {"id": "main"}]},
        "bindings": [{"agentId": "main", "match": {"channel": "slack", "teamId": "T1"}}],
    });
    let accounts = |accounts| json!({"channels": {"slack": {"accounts": accounts}}});
    for (config, advice) in [
        (by_team, "agent:main:slack:default:direct:u1`"),
        (accounts(json!({"work": {}})), "agent:main:slack:work:direct:u1`"),
        (accounts(json!({"work": {}, "home": {}})), "put the setting back"),
    ] {
        let sandbox = seeded(&with(config, scope.clone()), &["slack:direct:u1"], &json!({"age": 10 * DAY}));
        let health = sandbox.run("health --json").json();
        assert!(health["findings"][0]["fix"].as_str().unwrap().contains(advice), "{health}");
    }
}

#[test]
fn recent_use_outranks_the_routing_unless_that_has_changed_since() {
    let is_dead = |sandbox: &Sandbox| {
        let count = orphans(sandbox).len();
        assert_eq!(stranded(sandbox), count);
        count == 1
    };
    let with_use = |config: Value, fields: Value| {
        let sandbox = seeded(&config, &["slack:direct:u1"], &fields);
        sandbox.ok("cleanup");
        sandbox
    };
    let sandbox = with_use(json!({}), json!({"age": 6 * DAY}));
    assert!(!is_dead(&sandbox));
    sandbox.write("openclaw.json", json!({"logging": {"level": "debug"}}).to_string());
    assert!(!is_dead(&sandbox));
    sandbox.advance(2 * DAY);
    assert!(is_dead(&sandbox));

    // A heartbeat moves only `updatedAt`.
    assert!(is_dead(&with_use(json!({}), json!({"lastInteractionAt": at(NOON) - 8 * DAY}))));

    let sandbox = with_use(json!({"session": {"dmScope": "per-channel-peer"}}), json!({"age": HOUR}));
    sandbox.write("openclaw.json", "{}");
    assert!(is_dead(&sandbox));
    sandbox.ok("cleanup");
    assert!(is_dead(&sandbox));
    sandbox.advance(HOUR);
    sandbox.ingest(&[json!({"channel": "slack", "sessionKey": "slack:direct:u1", "text": "still here"})]).exits(0);
    assert!(!is_dead(&sandbox));
}
