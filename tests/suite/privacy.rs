//! Who the spool lets in, who shares a session, and who may give chat commands.

use serde_json::{Value, json};

use crate::sandbox::*;

fn chat(channel: &str, peer: &str, text: &str) -> Value {
    json!({"channel": channel, "peer": {"kind": "direct", "id": peer}, "text": text})
}

fn room(channel: &str, id: &str, sender: &str) -> Value {
    json!({"channel": channel, "peer": {"kind": "group", "id": id}, "sender": {"id": sender}, "text": "hi"})
}

/// For each message: "" if it is let in, else part of the reason.
#[track_caller]
fn assert_screened(sandbox: &Sandbox, cases: &[(Value, &str)]) {
    for (message, reason) in cases {
        sandbox.ingest(std::slice::from_ref(message)).exits(if reason.is_empty() { 0 } else { 3 }).says(reason);
    }
}

#[test]
fn a_configured_channel_admits_only_whom_the_gateway_would() {
    let channels = json!({
        "telegram": {"botToken": "${UNSET}", "allowFrom": ["tg:1"], "groupAllowFrom": [2], "groups": {"-5": {}, "-6": {"enabled": false}},
                     "accounts": {"default": {}, "shop": {"dmPolicy": "disabled"}}},
        "whatsapp": {"dmPolicy": "allowlist", "allowFrom": ["+1 555 0100", "accessGroup:staff"], "groupPolicy": "open"},
        "discord": {"guilds": {"g": {"users": ["u1"], "channels": {"c1": {}}}}},
        "slack": {"enabled": false},
    });
    let groups = json!({"staff": {"members": {"whatsapp": ["+15550111"]}}});
    let sandbox = Sandbox::with_config(
        json!({"session": {"dmScope": "per-channel-peer"}, "channels": channels, "accessGroups": groups}),
    );
    sandbox.write("credentials/telegram-default-allowFrom.json", r#"{"allowFrom":["3"]}"#);
    sandbox.write("credentials/whatsapp-allowFrom.json", r#"{"allowFrom":["+15550199"]}"#);
    let in_guild = |id, sender| with(room("discord", id, sender), json!({"guildId": "g"}));
    assert_screened(
        &sandbox,
        &[
            (chat("telegram", "1", "listed"), ""),
            (chat("telegram", "3", "paired"), ""),
            (chat("telegram", "4", "stranger"), "add the sender to channels.telegram.allowFrom"),
            (with(chat("telegram", "4", "named key"), json!({"sessionKey": "main"})), "not paired"),
            (with(chat("telegram", "4", "poses as another"), json!({"sender": {"id": 1}})), "not paired"),
            (with(chat("telegram", "1", "x"), json!({"accountId": "shop"})), "dmPolicy is disabled"),
            (with(chat("telegram", "1", "x"), json!({"accountId": "other"})), "no such account"),
            (room("telegram", "-5", "2"), ""),
            (room("telegram", "-5", "3"), "groupAllowFrom"),
            (room("telegram", "-6", "2"), "disabled"),
            (room("telegram", "-7", "2"), "not listed"),
            (chat("whatsapp", "15550100@s.whatsapp.net", "x"), ""),
            (chat("whatsapp", "+15550111", "x"), ""),
            (chat("whatsapp", "+15550199", "paired, but under allowlist"), "dmPolicy is allowlist"),
            (room("whatsapp", "g@g.us", "anyone"), ""),
            (in_guild("c1", "u1"), ""),
            (in_guild("c1", "u2"), "room's own list"),
            (in_guild("c2", "u1"), "not listed"),
            (chat("slack", "u1", "x"), "not enabled"),
            (chat("irc", "anyone", "the producer vouches"), ""),
        ],
    );
}

#[test]
fn pairings_come_from_the_shared_database_of_a_sqlite_gateway() {
    let sandbox = Sandbox::with_config(json!({"session": {"dmScope": "per-peer"}, "channels": {"telegram": {}}}));
    sandbox.seed([("main", json!({}))]);
    sandbox.gateway_has_run("2026.9.6", 18);
    let pairing =
        "CREATE TABLE channel_pairing_allow_entries AS SELECT 'telegram' channel_key, 'default' account_id, '1' entry";
    sandbox.shared_db().execute_batch(pairing).unwrap();
    sandbox.write("credentials/telegram-allowFrom.json", r#"{"allowFrom":["2"]}"#);
    assert_screened(
        &sandbox,
        &[(chat("telegram", "1", "x"), ""), (chat("telegram", "2", "revoked since"), "not paired")],
    );
}

#[test]
fn two_people_never_share_main_by_default() {
    let open = json!({"line": {"dmPolicy": "open", "allowFrom": ["*"]}});
    let sandbox = Sandbox::with_config(
        json!({"channels": open, "session": {"identityLinks": {"me": ["irc:ada", "irc:ada2", "line:ada"]}}}),
    );
    let received = json!({"kind": "external", "context": {"channel": "signal", "to": "+1"}});
    sandbox.seed([("main", json!({"chatType": "direct", "delivery": received}))]);
    assert_screened(
        &sandbox,
        &[
            (with(chat("telegram", "1", "owner"), json!({"to": "elsewhere"})), ""),
            (chat("telegram", "1", "owner again"), ""),
            (chat("telegram", "2", "second person"), "would share the main session with another person"),
            (chat("signal", "+2", "after one whom the gateway received"), "another person"),
            (chat("irc", "ada", "another channel"), ""),
            (chat("irc", "ada2", "linked"), ""),
            (chat("line", "bob", "x"), "open to everyone"),
            (chat("line", "ada", "linked"), ""),
        ],
    );
    sandbox.write("openclaw.json", json!({"channels": open, "session": {"dmScope": "main"}}).to_string());
    sandbox.ok("spool retry --all").says("3 files retried");
    sandbox.ok("--run-once").says("3 delivered");
    assert!(sandbox.set_aside_reasons().is_empty());
}

#[test]
fn isolated_keys_that_would_collide_are_set_aside() {
    let sandbox = Sandbox::new(json!({"identityLinks": {"alice": ["signal:+1"]}}));
    assert_screened(
        &sandbox,
        &[
            (chat("matrix", "@Bob:x.org", "x"), ""),
            (chat("matrix", "@Bob:x.org", "y"), ""),
            (chat("matrix", "@bob:x.org", "x"), "only by case"),
            (chat("signal", "+1", "x"), ""),
            (chat("irc", "Alice", "x"), "also a name in session.identityLinks"),
        ],
    );
}

#[test]
fn reset_triggers_and_the_model_after_them() {
    let models = json!({"defaults": {"models": {"anthropic/claude-opus-4": {"alias": "opus"}, "openai/gpt-5": {}}}});
    let session = json!({"dmScope": "per-channel-peer", "resetTriggers": ["/new", "/reset", "start over"]});
    let sandbox = Sandbox::with_config(json!({"agents": models, "session": session}));
    let cases: [(&str, &[&str], Option<&str>); 10] = [
        ("/NEW", &[], None),
        (" /reset\nplan a trip", &["plan a trip"], None),
        ("Start over please", &["please"], None),
        ("/new opus hello", &["hello"], Some("claude-opus-4")),
        ("/new openai gpt-5", &[], Some("gpt-5")),
        ("/new claude-op hi", &["hi"], Some("claude-opus-4")),
        ("/new openai/not-allowed hi", &["openai/not-allowed hi"], None),
        ("/newer", &["old", "/newer"], None),
        ("/reset soft", &["old", "/reset soft"], None),
        ("say /new", &["old", "say /new"], None),
    ];
    let messages = cases
        .iter()
        .enumerate()
        .flat_map(|(peer, (text, ..))| ["old", text].map(|text| chat("telegram", &peer.to_string(), text)));
    sandbox.ingest(&messages.collect::<Vec<_>>()).exits(0);
    for (peer, (text, texts, model)) in cases.iter().enumerate() {
        let key = dm_key(&peer.to_string());
        assert_eq!(sandbox.texts(&key), *texts, "{text}");
        assert_eq!(sandbox.entry(&key)["modelOverride"].as_str(), *model, "{text}");
    }
}

#[test]
fn a_command_from_someone_not_allowed_is_only_text() {
    let sandbox = Sandbox::with_config(json!({"commands": {"allowFrom": {"*": ["1"]}}}));
    let said = |sender, text| with(room("irc", "g", sender), json!({"text": text}));
    sandbox.ingest(&[said("1", "old"), said("2", "/new")]).exits(0);
    assert_eq!(sandbox.texts("irc:group:g"), ["old", "/new"]);
    sandbox.ingest(&[said("1", "@bot /new")]).exits(0);
    assert!(sandbox.texts("irc:group:g").is_empty());
}

#[test]
fn docking_moves_the_route_and_nothing_else() {
    let sandbox = Sandbox::new(json!({"identityLinks": {"ada": ["telegram:1", "discord:AbC"]}}));
    let key = "telegram:direct:ada";
    sandbox.ingest(&[chat("telegram", "1", "hello")]).exits(0);
    let before = sandbox.entry(key);
    assert_screened(
        &sandbox,
        &[(chat("telegram", "1", "/dock_slack"), "cannot dock"), (chat("telegram", "1", "/dock-discord"), "")],
    );
    let entry = sandbox.entry(key);
    assert_eq!(entry["delivery"]["context"], json!({"channel": "discord", "to": "AbC", "accountId": "default"}));
    assert_eq!((&entry["sessionId"], sandbox.texts(key)), (&before["sessionId"], vec!["hello".to_owned()]));
}

#[test]
fn audit_names_each_finding_with_its_fix() {
    let sandbox = Sandbox::new(json!({}));
    let audit = || Ran::of(sandbox.command("audit --json").env("TZ", "Asia/Kathmandu"));
    audit().exits(0);

    let session = json!({
        "dmScope": "main",
        "identityLinks": {"ada": ["irc:a"]},
        "reset": {"mode": "idle"},
        "resetByChannel": {"Discord": {"mode": "daily"}},
    });
    let channels = json!({"telegram": {"allowFrom": [1, 2]}, "line": {"dmPolicy": "open", "allowFrom": ["*"]}});
    let config = sandbox.write("openclaw.json", json!({"session": session, "channels": channels}).to_string());
    std::fs::set_permissions(config, std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
    sandbox.configure_worker(json!({"timezone": "Pacific/Chatham"}));
    sandbox.ingest(&[chat("sms", "1", "x"), chat("sms", "2", "x")]).exits(0);
    let findings = audit().exits(3).json()["findings"].as_array().unwrap().clone();
    let checks: Vec<_> = findings.iter().map(|finding| finding["check"].clone()).collect();
    let expected = [
        "dm-open-and-shared",
        "dm-shared-by-config",
        "dm-shared-in-store",
        "link-unused",
        "reset-never-fires",
        "reset-never-fires",
        "zone-differs",
        "loose-mode",
    ];
    assert_eq!(checks, expected);
    assert_eq!(findings[5]["fix"], "rename it to discord");
}
