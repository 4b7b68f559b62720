//! A direct reset keeps and clears what the gateway's `sessions.reset` does.
//! tests/gateway/test_undo.py compares the two on a real gateway.

use serde_json::{Value, json};

use crate::sandbox::*;

fn after_reset(key: &str, fields: Value) -> Value {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([(key, fields)]);
    sandbox.ok(&format!("reset {key}"));
    sandbox.entry(key)
}

#[test]
fn a_draft_stays_a_draft_and_keeps_its_limits() {
    let kept = json!({
        "visibility": "draft", "toolOverrides": {"webSearch": false}, "elevatedLevel": "off", "execHost": "node",
        "execNode": "n1", "execCwd": "/e", "spawnedCwd": "/s", "sessionRoot": "/r", "worktree": {"id": "w1"},
        "repositoryWorkspaceId": "r1", "inheritedToolAllow": ["read"], "inheritedToolDeny": ["exec"],
        "inheritedToolPolicyVersion": 1, "completionOwnerSessionKey": "agent:main:main", "contextWindow": "1m",
        "boardFace": "dashboard", "boardPresentation": "expanded", "pluginOwnerId": "p", "projectId": "j",
    });
    let entry = after_reset("direct:1", with(kept.clone(), json!({"color": "red", "inputTokens": 9, "model": "m"})));
    for (field, value) in kept.as_object().unwrap() {
        assert_eq!(&entry[field], value, "{field}");
    }
    assert_eq!(json!([entry["color"], entry["model"], entry["inputTokens"]]), json!([null, null, null]));
}

#[test]
fn a_model_or_a_profile_stays_only_if_the_user_chose_it() {
    let fallback = json!({"modelOverride": "m", "modelOverrideFallbackOriginProvider": "p", "modelOverrideFallbackOriginModel": "o"});
    let cases = [
        (
            json!({"modelOverride": "m", "agentRuntimeOverride": "r"}),
            json!({"modelOverride": "m", "agentRuntimeOverride": "r", "modelOverrideSource": "user"}),
        ),
        (json!({"modelOverride": "m", "modelOverrideSource": "auto", "agentRuntimeOverride": "r"}), json!({})),
        (json!({"modelOverride": "m", "modelOverrideSource": "default"}), json!({"modelOverrideSource": "default"})),
        (fallback, json!({})),
        (json!({"authProfileOverride": "a"}), json!({"authProfileOverride": "a", "authProfileOverrideSource": "user"})),
        (json!({"authProfileOverride": "a", "authProfileOverrideCompactionCount": 0}), json!({})),
        (json!({"authProfileOverride": "a", "authProfileOverrideSource": "user-link"}), json!({})),
    ];
    for (before, expected) in cases {
        let mut entry = after_reset("direct:1", before.clone());
        entry.as_object_mut().unwrap().retain(|field, _| field.contains("Override"));
        assert_eq!(entry, expected, "{before}");
    }
}

#[test]
fn only_a_sub_agent_keeps_its_command_line_session() {
    let receipt = json!({"userTurnDisposition": "omitted", "localSessionId": "old"});
    let bound =
        json!({"sessionId": "old", "cliSessionBindings": {"cli": {"sessionId": "c1", "reseedReceipt": receipt}}});
    assert!(after_reset("direct:1", bound.clone())["cliSessionBindings"].is_null());
    let entry = after_reset("subagent:a", bound);
    let binding = &entry["cliSessionBindings"]["cli"];
    assert_eq!(
        (&binding["sessionId"], &binding["reseedReceipt"]["localSessionId"]),
        (&json!("c1"), &entry["sessionId"])
    );
}

#[test]
fn the_progress_card_is_cleared_the_route_context_stays_and_an_undo_brings_the_card_back() {
    for by_message in [false, true] {
        let sandbox = Sandbox::new(json!({}));
        sandbox.ingest(&[dm("1", "a", "hello")]).exits(0);
        let rows = "
            CREATE TABLE session_progress_cards (session_key PRIMARY KEY, markdown, steps_json, revision, updated_at);
            INSERT INTO session_progress_cards SELECT session_key, 'half done', NULL, 4, 0 FROM session_nodes;
            UPDATE session_conversations SET route_context_json = 'context'";
        sandbox.db().execute_batch(rows).unwrap();
        let card = || sandbox.column("SELECT json_array(markdown, revision) FROM session_progress_cards");
        if by_message {
            sandbox.ingest(&[dm("1", "b", "/new")]).exits(0)
        } else {
            sandbox.ok("reset telegram:direct:1")
        };
        assert_eq!(card(), ["[null,5]"]);
        let context = "SELECT route_context_json FROM session_conversations JOIN session_nodes ON session_id = current_session_id";
        assert_eq!(sandbox.column(context), ["context"]);
        sandbox.ok("--run-once --job reclaim");
        sandbox.ok("restore telegram:direct:1");
        assert_eq!(card(), [r#"["half done",4]"#]);
    }
}

#[test]
fn heartbeats_neither_block_a_restore_nor_are_what_it_brings_back() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({}))]);
    let before = sandbox.texts("main");
    for _ in 0..2 {
        sandbox.advance(DAY);
        sandbox.ok("reset main");
        let poll =
            json!({"role": "user", "content": "[OpenClaw heartbeat poll]", "provenance": {"kind": "internal_system"}});
        let messages = [poll, json!({"role": "assistant", "content": "HEARTBEAT_OK"})];
        sandbox.append_events("main", messages.map(|it| json!({"type": "message", "message": it})), sandbox.ago(0));
    }
    sandbox.ok("restore main");
    assert_eq!(sandbox.texts("main"), before);
    assert_eq!(sandbox.json("transcript main")["conversations"].as_array().unwrap().len(), 3);
}

#[test]
fn an_empty_conversation_is_called_empty() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({}))]);
    for _ in 0..2 {
        sandbox.advance(DAY);
        sandbox.ok("reset main");
    }
    let id = sandbox.json("transcript main")["conversations"][1]["id"].clone();
    sandbox.run(&format!("restore main --conversation {}", id.as_str().unwrap())).exits(1).says("is empty");
}
