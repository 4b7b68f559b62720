//! `archive` and `delete`.

mod many;

use serde_json::json;

use crate::fake_gateway::{ARCHIVE, DELETE, FakeGateway};
use crate::sandbox::*;

fn seeded() -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed(["main", "direct:1", "slack:group:2", "hook:kept"].map(|key| (key, json!({}))));
    sandbox.seed([("direct:pinned", json!({"pinnedAt": 5})), ("direct:busy", json!({"status": "running"}))]);
    sandbox.configure_worker(json!({"retention": {"rules": [{"name": "audit", "key": "hook:*", "keep": "forever"}]}}));
    sandbox
}

#[test]
fn both_act_now_and_restore_undoes_them() {
    for command in ["archive", "delete"] {
        let sandbox = seeded();
        let (keys, texts) = (sandbox.active_keys(), sandbox.texts("direct:1"));
        sandbox.ok(&format!("{command} direct:1 --dry-run")).says("would be");
        assert_eq!(sandbox.active_keys(), keys);
        sandbox.ok(&format!("{command} direct:1 agent:main:Direct:1 slack:group:2"));
        assert_eq!(sandbox.active_keys().len(), keys.len() - 2);
        assert_eq!(sandbox.entries().len() == keys.len(), command == "archive");
        assert_eq!((sandbox.history(command).len(), &sandbox.history(command)[0]["cause"]), (2, &json!("manual")));
        sandbox.ok("restore direct:1");
        assert_eq!(sandbox.texts("direct:1"), texts);
        sandbox.assert_sound();
    }
}

#[test]
fn protected_sessions_stay_and_an_unknown_key_changes_nothing() {
    let sandbox = seeded();
    let before = sandbox.entries();
    for command in ["archive", "delete"] {
        for (keys, code, says) in [
            ("direct:1 direct:nobody", 2, "there is no session"),
            ("main", 1, "main session"),
            ("direct:pinned", 1, "pinned"),
            ("hook:kept", 1, "audit keeps it for ever"),
            ("direct:busy", 75, "run in progress"),
        ] {
            sandbox.run(&format!("{command} {keys}")).exits(code).says(says);
        }
    }
    assert_eq!(sandbox.entries(), before);
    let result = sandbox.run("archive main direct:1 --json").exits(3).json();
    assert_eq!([&result["sessions"][0]["done"], &result["sessions"][1]["done"]], [false, true]);
    sandbox.ok("archive direct:1");
    assert_eq!(sandbox.history("archive").len(), 1);
}

#[test]
fn beside_a_gateway_they_go_through_it_and_archiving_needs_the_plugin() {
    let sandbox = seeded();
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.ok("archive direct:1");
    sandbox.ok("delete slack:group:2");
    assert_eq!(gateway.methods(), [ARCHIVE, ARCHIVE, DELETE]);

    let sandbox = seeded();
    let gateway = FakeGateway::start(&sandbox, "2026.9.6", None, |_, _| json!({}));
    sandbox.run("archive direct:1").exits(75).says("plugin install");
    assert_eq!(gateway.methods(), [""; 0]);
}
