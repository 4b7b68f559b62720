//! Sessions whose context another program keeps, and sessions that the gateway has paused.
//! tests/gateway/live/test_cli_backend.py looks at what a command-line tool is then given.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::fake_gateway::FakeGateway;
use crate::sandbox::*;

const KEY: &str = "direct:1";

fn turn(sandbox: &Sandbox, reply: Value) {
    let messages =
        [json!({"role": "user", "content": "hi"}), with(json!({"role": "assistant", "content": "yes"}), reply)];
    sandbox.append_events(KEY, messages.map(|message| json!({"type": "message", "message": message})), sandbox.ago(0));
}

/// As the gateway adds to an entry during a turn.
fn patch(sandbox: &Sandbox, fields: Value) {
    sandbox.seed([(KEY, with(sandbox.entry(KEY), fields))]);
}

fn cli_turn(sandbox: &Sandbox, session: &str) {
    patch(sandbox, json!({"cliSessionBindings": {"claude-cli": {"sessionId": session}}}));
    turn(sandbox, json!({"api": "cli", "provider": "claude-cli"}));
}

fn with_session(fields: Value) -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily"}}));
    sandbox.seed([(KEY, with(json!({"sessionId": "first"}), fields))]);
    sandbox
}

fn resume(sandbox: &Sandbox, id: &Value) -> Value {
    sandbox.json(&format!("restore {KEY} --conversation {}", id.as_str().unwrap()))["warning"].clone()
}

#[test]
fn codex_is_never_led_to_the_thread_that_was_displaced() {
    let codex = json!({"agentHarnessId": "codex"});
    let sandbox = with_session(codex.clone());
    let previous = || sandbox.entry(KEY)["previousSessionId"].clone();
    sandbox.ok("reset direct:1");
    assert_eq!(previous(), Value::Null);
    assert_eq!(sandbox.json("restore direct:1")["warning"], Value::Null, "its thread was never left");

    sandbox
        .ingest(&[json!({"sessionKey": KEY, "channel": "irc", "peer": {"kind": "direct", "id": "1"}, "text": "/new"})])
        .exits(0);
    let second = sandbox.entry(KEY)["sessionId"].clone();
    assert!(second != "first" && previous().is_null());
    patch(&sandbox, codex);
    turn(&sandbox, json!({}));
    for id in [json!("first"), second] {
        assert!(resume(&sandbox, &id).as_str().unwrap().contains("may not remember all of it: codex"));
        assert_eq!(previous(), Value::Null);
    }
    sandbox.ok("reset direct:1");
    assert_eq!(previous(), Value::Null);
}

#[test]
fn a_tool_goes_back_to_the_session_that_it_had_for_each_conversation() {
    let sandbox = with_session(json!({}));
    cli_turn(&sandbox, "one");
    sandbox.ok("reset direct:1");
    cli_turn(&sandbox, "two");
    let ids = [(json!("first"), "one"), (sandbox.entry(KEY)["sessionId"].clone(), "two")];
    for (id, session) in ids.iter().chain(&ids) {
        assert_eq!(resume(&sandbox, id), Value::Null);
        assert_eq!(sandbox.entry(KEY)["cliSessionBindings"]["claude-cli"]["sessionId"], *session);
    }
}

#[test]
fn after_the_gateways_own_reset_it_says_that_the_model_will_not_remember() {
    let sandbox = with_session(json!({}));
    turn(&sandbox, json!({"api": "cli", "provider": "claude-cli"}));
    sandbox.append_events(KEY, [json!({"type": "reset", "reason": "new"})], sandbox.ago(0));
    for command in ["restore direct:1 --dry-run", "restore direct:1", "history direct:1"] {
        sandbox.ok(command).says("the model will not remember it: claude-cli");
    }
}

#[test]
fn carry_says_what_the_model_will_not_see() {
    let bound = json!({"cliSessionIds": {"claude-cli": "one"}});
    for (fields, reply, notes, remark) in [
        (bound.clone(), json!({}), 0, Some("the model will not remember: claude-cli")),
        (json!({}), json!({"api": "cli", "provider": "gemini"}), 0, Some("the model will not remember: gemini")),
        (json!({"agentHarnessId": "codex"}), json!({}), 1, Some("may not see what is carried over: codex")),
        (bound, json!({"api": "openai-completions"}), 1, None),
    ] {
        let sandbox = with_session(fields);
        sandbox.configure_worker(json!({"reset": {"carry": 2}}));
        turn(&sandbox, reply);
        sandbox.advance(DAY);
        sandbox.ok("--run-once").says("1 reset");
        let reason = sandbox.history("reset")[0]["reason"].to_string();
        assert_eq!(sandbox.texts(KEY).len(), notes, "{reason}");
        assert!(remark.map_or(!reason.contains("the model"), |remark| reason.contains(remark)), "{reason}");
    }
}

#[test]
fn an_acp_session_is_reset_only_by_the_gateway_and_never_restored() {
    let sandbox = with_session(json!({}));
    sandbox.ok("reset direct:1");
    sandbox.gateway_has_run("2026.9.6", 18);
    let key = format!("@acp:v1:{}", BASE64_URL_SAFE_NO_PAD.encode(r#"["main","agent:main:direct:1"]"#));
    let db = sandbox.shared_db();
    db.execute_batch("CREATE TABLE acp_sessions (session_key, session_id)").unwrap();
    db.execute(
        "INSERT INTO acp_sessions VALUES (?, ?)",
        [&*key, sandbox.entry(KEY)["lifecycleRevision"].as_str().unwrap()],
    )
    .unwrap();
    sandbox.run("reset direct:1").exits(75).says("an external agent holds its conversation");
    sandbox.run("restore direct:1").exits(1).says("an external (ACP) agent");
}

#[test]
fn nothing_lifts_a_pause_that_the_gateway_keeps() {
    for (pause, code, why) in [
        (json!({"providerReview": {"id": "r"}}), 1, "reviewed a provider's findings"),
        (json!({"initializationPending": true}), 75, "still setting it up"),
    ] {
        let sandbox = with_session(json!({}));
        sandbox.ok("reset direct:1");
        turn(&sandbox, json!({}));
        patch(&sandbox, pause);
        let paused = sandbox.entry(KEY);
        sandbox.advance(DAY);
        sandbox.spool(&[
            json!({"sessionKey": KEY, "channel": "irc", "peer": {"kind": "direct", "id": "1"}, "text": "/new"}),
        ]);
        sandbox.run("--run-once");
        assert_eq!(sandbox.waiting_files(), 1);
        for is_live in [false, true] {
            let _gateway = is_live.then(|| FakeGateway::with_sessions(&sandbox));
            for command in ["reset direct:1", "restore direct:1 --conversation first"] {
                sandbox.run(command).exits(code).says(why);
            }
        }
        assert_eq!(sandbox.entry(KEY), paused);
    }
}
