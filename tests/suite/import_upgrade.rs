//! Leaving 2026.7: its config, and what the gateway has to know of an imported transcript.

use serde_json::{Value, json};

use crate::legacy_files::*;
use crate::sandbox::*;

fn of_2026_7(config: Value) -> Sandbox {
    let sandbox = Sandbox::with_config(with(json!({"meta": {"lastTouchedVersion": "2026.7.35"}}), config));
    sandbox.put_legacy(&[Old::new("a", 2)]);
    sandbox
}

#[test]
fn an_upgrade_is_not_done_while_an_agent_would_lose_its_workspace() {
    let agents = |main: Value| json!({"agents": {"list": [main, {"id": "agent2"}]}});
    let sandbox = of_2026_7(agents(json!({"id": "main", "default": true})));
    assert_eq!(sandbox.json("import --upgrade --dry-run")["needsDoctor"], true);
    let ran = sandbox.run("import --upgrade").exits(3).says("workspace-main").says("openclaw doctor --fix");
    assert!(!ran.err.contains("now start") && !ran.out.contains("now start"));
    assert_eq!(sandbox.active_keys(), ["explicit:a"]);
    assert_eq!(sandbox.run("import --json").exits(3).json()["needsDoctor"], true);

    sandbox.run("status").says("workspace-main");

    let named = json!({"id": "main", "default": true, "workspace": "~/.openclaw/workspace"});
    sandbox.write("openclaw.json", agents(named).to_string());
    sandbox.ok("import");
    of_2026_7(json!({"agents": {"list": [{"id": "main", "default": true}]}})).ok("import --upgrade").says("now start");
}

#[test]
fn keys_that_the_gateway_migrates_stop_neither_the_upgrade_nor_its_check() {
    for session in [
        json!({"parentForkMaxTokens": 100_000}),
        json!({"idleMinutes": 240}),
        json!({"resetByType": {"dm": {"mode": "idle", "idleMinutes": 240}}}),
        json!({"maintenance": {"pruneDays": 90}}),
    ] {
        let sandbox = of_2026_7(json!({"session": session}));
        sandbox.ok("import --upgrade");
        sandbox.ok("import --verify");

        let included = of_2026_7(json!({"session": {"$include": "session.json"}}));
        included.write("session.json", session.to_string());
        included.run("import --upgrade").exits(3).says("openclaw doctor --fix");
    }
}

#[test]
fn text_from_outside_stays_marked_as_such() {
    let mail = Old::new("mail", 2)
        .keyed("hook:mail")
        .with(json!({"hookExternalContentSource": "gmail", "previousSessionId": "id-earlier"}));
    let others = [
        Old::new("email", 2).with(json!({"hookExternalContentSource": "email"})),
        Old::new("acp", 2).with(json!({"acp": {"backend": "acpx"}})),
        Old::new("chat", 2),
    ];
    let sandbox = Sandbox::with_legacy(&[&[mail], &others[..]].concat());
    sandbox.write(&format!("{FOLDER}/id-earlier.jsonl"), Old::new("earlier", 2).lines.concat());
    sandbox.ok("import");
    // An entry without the marks, as a later write may have.
    sandbox.seed([("hook:mail", json!({"sessionId": "id-mail"})), ("explicit:acp", json!({"sessionId": "id-acp"}))]);
    let sql = "SELECT concat_ws(' ', session_id, session_entry_provenance, acp_owned, hook_external_content_source)
        FROM session_windows ORDER BY 1";
    assert_eq!(
        sandbox.column(sql),
        ["id-acp 1 1", "id-chat 1 0", "id-earlier 0 0", "id-email 1 0 webhook", "id-mail 1 0 gmail"]
    );
}
