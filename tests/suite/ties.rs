//! Sessions whose change takes more than their agent's store are left to the gateway.

use serde_json::{Value, json};

use crate::fake_gateway::{ARCHIVE, DELETE, FakeGateway, RESET, agree, passed_self_test};
use crate::sandbox::*;

fn with_tied_sessions() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "idle", "idleMinutes": 60}}));
    let entries = [
        ("direct:bound", json!({})),
        ("direct:external", json!({"sessionId": "external-id"})),
        ("direct:free", json!({"pendingFinalDelivery": false})),
        ("direct:placed", json!({})),
        ("direct:reply", json!({"pendingFinalDelivery": {"text": "t"}})),
        ("direct:requester", json!({})),
        ("direct:tombstone", json!({"mainRestartRecovery": {"tombstone": {}}})),
        ("direct:worktree", json!({"worktree": {"id": "w"}})),
        ("subagent:delivered", json!({})),
        ("subagent:unreadable", json!({})),
        ("subagent:waiting", json!({})),
        ("subagent:wrapped", json!({})),
    ];
    sandbox.seed(entries.map(|(key, entry)| (key, with(entry, json!({"age": 2 * DAY})))));
    sandbox
}

fn fill_shared_database(sandbox: &Sandbox) {
    let db = sandbox.shared_db();
    db.execute_batch(
        "CREATE TABLE subagent_runs (child_session_key, requester_session_key, payload_json);
         CREATE TABLE worker_session_placements (session_key, state, session_id);
         INSERT INTO worker_session_placements (session_key, state) VALUES ('agent:main:direct:placed', 'active'), ('agent:main:direct:free', 'local');
         CREATE TABLE current_conversation_bindings (target_session_key, status);
         INSERT INTO current_conversation_bindings VALUES ('agent:main:direct:bound', 'active');
         CREATE TABLE acp_sessions (session_key, session_id);
         INSERT INTO acp_sessions VALUES ('encoded', 'external-id')",
    )
    .unwrap();
    let ended =
        |status| json!({"execution": {"endedAt": 1}, "expectsCompletionMessage": true, "delivery": {"status": status}});
    for (child, requester, payload) in [
        ("delivered", "free", ended("delivered").to_string()),
        ("waiting", "requester", ended("failed").to_string()),
        ("wrapped", "requester", json!({"parentCompletion": ended("pending")}).to_string()),
        ("unreadable", "requester", "{".to_owned()),
    ] {
        let row = [format!("agent:main:subagent:{child}"), format!("agent:main:direct:{requester}"), payload];
        db.execute("INSERT INTO subagent_runs VALUES (?, ?, ?)", row).unwrap();
    }
}

fn rests(keys: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut rests: Vec<_> = keys.into_iter().map(|key| key.as_str().unwrap().replace("agent:main:", "")).collect();
    rests.sort();
    rests
}

#[test]
fn no_direct_change_touches_them() {
    let sandbox = with_tied_sessions();
    sandbox.gateway_has_run("2026.9.6", 18);
    fill_shared_database(&sandbox);
    let done = |action| rests(sandbox.history(action).into_iter().map(|record| record["key"].clone()));
    sandbox.ok("--run-once");
    assert_eq!(done("reset"), ["direct:free", "direct:worktree"]);
    sandbox.run("reset direct:bound").exits(75).says("a chat is bound to it");

    sandbox.configure_worker(json!({"retention": {"rules": [{"olderThan": "1d", "action": "delete"}]}}));
    sandbox.seed([("direct:worktree", json!({"age": 2 * DAY, "worktree": {"id": "w"}}))]);
    sandbox.ok("cleanup");
    assert_eq!(done("delete"), ["direct:free", "subagent:delivered"]);
    sandbox.ok("explain direct:worktree").says("it has a Git worktree, so it is left to the gateway");
}

#[test]
fn a_running_gateway_is_asked_only_for_what_it_handles_itself() {
    let sandbox = with_tied_sessions();
    let gateway = FakeGateway::start(&sandbox, "2026.9.6", Some(passed_self_test()), agree);
    fill_shared_database(&sandbox);
    sandbox.configure_worker(json!({"retention": {"rules": [{"olderThan": "1d"}]}}));
    sandbox.ok("--run-once");
    let asked = |method: &str| rests(gateway.keys(method).into_iter().map(Value::from));
    assert_eq!(asked(RESET), ["direct:free", "direct:worktree"]);
    assert_eq!(asked(DELETE), ["subagent:delivered"]);
    let archived = asked(ARCHIVE);
    assert_eq!(archived.len(), 6);
    assert!(!archived.iter().any(|key| key.ends_with("placed") || key.ends_with("worktree")));
}
