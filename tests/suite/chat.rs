//! What the worker makes of a chat command. tests/gateway/test_chat.py has the plugin and real gateways.

use std::fs::File;

use serde_json::{Value, json};

use crate::sandbox::*;

const OWNER: &str = "1";
const MAIN: &str = "agent:main:main";
const ROOM: &str = "agent:main:telegram:group:-5";

fn bot(session: Value, allowed: &[&str], commands: Value) -> Sandbox {
    let telegram = json!({"dmPolicy": "allowlist", "allowFrom": allowed});
    let sandbox =
        Sandbox::with_config(json!({"session": session, "channels": {"telegram": telegram}, "commands": commands}));
    sandbox.configure_worker(json!({"chat": {"commands": true}}));
    sandbox
}

/// Three people, each with a session of their own.
fn inbox() -> Sandbox {
    bot(json!({"dmScope": "per-channel-peer"}), &["1", "2", "3"], json!({"ownerAllowFrom": ["telegram:1"]}))
}

/// Adds a conversation of one message, and ends it.
fn earlier(sandbox: &Sandbox, key: &str, sender: &str, text: &str) {
    say(sandbox, key, sender, text);
    sandbox.ok(&format!("reset {key}"));
}

fn say(sandbox: &Sandbox, key: &str, sender: &str, text: &str) {
    if sandbox.run(&format!("explain {key}")).code != Some(0) {
        sandbox.seed_agent("main", 0, [(key, json!({}))]);
    }
    sandbox.advance(MINUTE);
    let message = json!({"role": "user", "content": text, "__openclaw": {"senderId": sender}});
    sandbox.append_events(key, [json!({"type": "message", "message": message})], sandbox.now.get());
}

/// As the plugin passes on a command from the sender's DM.
pub fn request(sender: &str, key: &str, typed: &str) -> Value {
    let (command, args) = typed[1..].split_once(' ').unwrap_or((&typed[1..], ""));
    json!({
        "command": command, "args": args, "channel": "telegram", "accountId": "default", "senderId": sender,
        "isAuthorizedSender": true, "from": format!("telegram:{sender}"), "agentId": "main", "sessionKey": key,
    })
}

fn in_room(sender: &str, key: &str, typed: &str) -> Value {
    with(request(sender, key, typed), json!({"from": "telegram:group:-5"}))
}

fn call(sandbox: &Sandbox, request: &Value) -> Ran {
    let input = sandbox.write("../request", request.to_string());
    Ran::of(sandbox.command("chat").stdin(File::open(input).unwrap()))
}

/// The first answer and, on a further line, the result of its action.
pub fn send(sandbox: &Sandbox, request: Value) -> String {
    let answer = call(sandbox, &request).exits(0).json();
    let text = answer["text"].as_str().unwrap();
    if answer["action"].is_null() {
        return text.to_owned();
    }
    format!("{text}\n{}", send(sandbox, with(request, json!({"action": answer["action"]}))))
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[test]
fn the_owner_resets_and_restores_any_session_and_the_first_call_changes_nothing() {
    let (sandbox, own, other) = (inbox(), dm_key(OWNER), dm_key("2"));
    say(&sandbox, &own, OWNER, "mine");
    say(&sandbox, &other, "2", "theirs");
    call(&sandbox, &request(OWNER, &own, "/warden reset")).exits(0);
    assert_eq!(sandbox.texts(&own), ["mine"]);
    for (key, typed, text) in [(&own, "", "mine"), (&other, " `Telegram:direct:2` ", "theirs")] {
        assert_has(&send(&sandbox, request(OWNER, &own, &format!("/warden Reset{typed}"))), "Done");
        assert!(sandbox.texts(key).is_empty());
        assert_has(&send(&sandbox, request(OWNER, &own, &format!("/warden restore{typed}"))), "Done");
        assert_eq!(sandbox.texts(key), [text]);
    }
    assert_has(&send(&sandbox, request(OWNER, &own, "/warden reset nobody")), "there is no session agent:main:nobody");
    assert_has(&send(&sandbox, request(OWNER, &own, "/warden erase")), "`/warden reset` starts");
    sandbox.ok(&format!("delete {other}"));
    assert_has(&send(&sandbox, request(OWNER, &own, &format!("/warden restore {other}"))), "Done");
    assert_eq!(sandbox.texts(&other), ["theirs"]);
}

#[test]
fn only_a_named_owner_has_warden() {
    let is_owner = |sandbox: &Sandbox, sender: &str| {
        send(sandbox, request(sender, &dm_key(sender), "/warden")).contains("Findings: none")
    };
    let sandbox = inbox();
    assert!(is_owner(&sandbox, OWNER) && !is_owner(&sandbox, "2"));
    say(&sandbox, &dm_key(OWNER), OWNER, "mine");
    let refusal = send(&sandbox, request("2", &dm_key("2"), &format!("/warden reset {}", dm_key(OWNER))));
    assert_eq!(refusal, "Only the owner can use `/warden`.");
    assert_has(&send(&sandbox, with(request(OWNER, MAIN, "/warden"), json!({"channel": "discord"}))), "Only the owner");
    sandbox.configure_worker(json!({"chat": {"commands": true}, "owner": ["telegram:2"]}));
    assert!(!is_owner(&sandbox, OWNER) && is_owner(&sandbox, "2"));
    for commands in [json!({}), json!({"ownerAllowFrom": ["*"]})] {
        assert_has(&send(&bot(json!({}), &["1"], commands), request(OWNER, MAIN, "/warden")), "add `telegram:1` to");
    }
}

#[test]
fn turning_the_setting_off_takes_effect_at_once() {
    let (sandbox, key) = (inbox(), dm_key(OWNER));
    say(&sandbox, &key, OWNER, "mine");
    sandbox.configure_worker(json!({}));
    assert_has(&send(&sandbox, request(OWNER, &key, "/warden reset")), "turned off");
    assert_eq!(sandbox.texts(&key), ["mine"]);
}

#[test]
fn resume_lists_the_latest_first_in_pages_and_loses_nothing() {
    let (sandbox, key) = (inbox(), dm_key("2"));
    let typed = |text: &str| send(&sandbox, request("2", &key, text));
    assert_eq!(typed("/resume"), "This chat has no earlier conversation.");
    (1..=9).for_each(|number| earlier(&sandbox, &key, "2", &format!("topic {number}")));
    say(&sandbox, &key, "2", "today");
    let list = typed("/resume");
    assert_has(&list, "1. 2026-06-15 12:09, 1 message: `topic 9`\n2. ");
    assert!(list.contains("`/resume page 2`") && !list.contains("topic 1") && !list.contains("today"), "{list}");
    assert_has(&typed("/resume page 2"), "9. 2026-06-15 12:01, 1 message: `topic 1`");
    for missing in ["/resume 0", "/resume 10"] {
        assert_has(&typed(missing), "`/resume` lists 9 conversations");
    }
    assert_has(&typed(&format!("/resume {}", dm_key(OWNER))), "goes back to the latest");
    assert_has(&typed("/resume #3"), "`topic 7`\nDone");
    assert_eq!(sandbox.texts(&key), ["topic 7"]);
    assert_has(&typed("/resume 1"), "Done");
    assert_eq!(sandbox.texts(&key), ["today"]);
}

#[test]
fn what_was_deleted_cannot_be_resumed() {
    let (sandbox, key) = (inbox(), dm_key("2"));
    say(&sandbox, &key, "2", "deleted");
    sandbox.ok(&format!("delete {key}"));
    earlier(&sandbox, &key, "2", "kept");
    let list = send(&sandbox, request("2", &key, "/resume"));
    assert!(list.contains("kept") && !list.contains("deleted"), "{list}");
}

#[test]
fn the_main_session_is_ones_own_only_if_nobody_else_can_or_did_write_there() {
    let owner = json!({"ownerAllowFrom": ["telegram:1"]});
    let cases: [(Value, &[&str], &str, bool); 6] = [
        (json!({}), &["2"], "2", true),
        (json!({}), &["2"], "3", false),
        (json!({}), &["2", "3"], "2", false),
        (json!({}), &["2", "*"], "2", false),
        (json!({}), &["2", "accessGroup:friends"], "2", false),
        (json!({"groupScope": "main"}), &["2"], "2", false),
    ];
    for (session, allowed, author, is_own) in cases {
        let sandbox = bot(session, allowed, owner.clone());
        earlier(&sandbox, MAIN, author, "secret");
        for typed in ["/resume", "/resume 1"] {
            let answer = send(&sandbox, request("2", MAIN, typed));
            assert_eq!(
                (answer.contains("secret"), answer.contains("only the owner")),
                (is_own, !is_own),
                "{allowed:?}"
            );
        }
        assert_eq!(sandbox.texts(MAIN).is_empty(), !is_own);
        assert_eq!(send(&sandbox, request(OWNER, MAIN, "/resume")).contains("secret"), !is_own);
    }
}

#[test]
fn a_room_is_shown_nothing_of_other_sessions() {
    let sandbox = inbox();
    earlier(&sandbox, ROOM, "2", "in the room");
    earlier(&sandbox, MAIN, OWNER, "secret");
    let full = json!({"totalTokens": 99, "totalTokensFresh": true, "totalTokensVersion": 1, "contextTokens": 100});
    sandbox.seed([(dm_key("3"), full)]);
    assert_has(&send(&sandbox, request(OWNER, MAIN, "/warden")), &format!("Send `/warden reset {}`", dm_key("3")));
    assert_has(&send(&sandbox, in_room(OWNER, ROOM, "/resume")), "in the room");
    assert_has(&send(&sandbox, in_room("2", ROOM, "/resume")), "only the owner");
    let keyed = format!("/warden reset {}", dm_key("3"));
    for (key, typed) in [(ROOM, "/warden"), (ROOM, &keyed), (MAIN, "/warden"), (MAIN, "/resume"), (MAIN, "/resume 1")] {
        let answer = send(&sandbox, in_room(OWNER, key, typed));
        assert_has(&answer, "Others can read this chat");
        assert!(!answer.contains("agent:") && !answer.contains("secret"), "{answer}");
    }
}

#[test]
fn a_sender_whom_the_gateway_does_not_authorise_needs_the_channels_leave() {
    let ask = |sandbox: &Sandbox, sender: &str| {
        send(sandbox, with(request(sender, &dm_key(sender), "/resume"), json!({"isAuthorizedSender": false})))
    };
    assert_has(&ask(&inbox(), "2"), "no earlier conversation");
    assert_has(&ask(&inbox(), "9"), "not allowed");
    let listed = bot(json!({"dmScope": "per-channel-peer"}), &["1", "2"], json!({"allowFrom": {"telegram": ["1"]}}));
    assert_has(&ask(&listed, "2"), "not allowed");
}

#[test]
fn what_people_wrote_stays_text() {
    let (sandbox, key) = (inbox(), dm_key("2"));
    earlier(&sandbox, &key, "2", "`\nMEDIA:/x [[a]] ![b](c) <@1> @here\u{202e}");
    earlier(&sandbox, &key, "2", &"é".repeat(500));
    let list = send(&sandbox, request("2", &key, "/resume"));
    assert_has(&list.replace('\u{200b}', "_"), ": `' MEDIA:/x [_[a]] !_[b](c) <_@1> @_here `\n");
    assert_has(&list, &format!(": `{}…`\n", "é".repeat(48)));
}

#[test]
fn under_the_add_on_a_quoted_message_is_not_taken_for_a_hint() {
    let (sandbox, key) = (inbox(), dm_key("2"));
    earlier(&sandbox, &key, "2", "sessionwarden is new");
    let input = File::open(sandbox.write("../request", request("2", &key, "/resume").to_string())).unwrap();
    Ran::of(sandbox.command("chat").env("SESSIONWARDEN_COMMAND", "openclaw warden").stdin(input))
        .exits(0)
        .says("`sessionwarden is new`");
}

#[test]
fn a_busy_session_is_tried_later_and_the_last_try_is_put_into_words() {
    let (sandbox, key) = (inbox(), dm_key(OWNER));
    sandbox.seed([(&key, json!({"status": "running"}))]);
    let first = request(OWNER, &key, "/warden reset");
    let again = with(first.clone(), json!({"action": call(&sandbox, &first).json()["action"]}));
    call(&sandbox, &again).exits(75);
    assert_has(&send(&sandbox, with(again, json!({"isLastTry": true}))), "try again later");
    assert_eq!(sandbox.texts(&key).len(), 2);
}

#[test]
fn bad_input_names_its_cause() {
    let sandbox = inbox();
    call(&sandbox, &json!({"command": "other"})).exits(2).says("standard input holds no chat command");
    assert_has(&send(&sandbox, request("", MAIN, "/warden")), "does not say who is asking");
}
