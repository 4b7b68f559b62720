//! One person's copy, and whose each conversation is after an export was imported.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::exported;
use crate::crash_points::files_with;
use crate::legacy_files::*;
use crate::sandbox::*;

const ANN: &str = "agent:main:telegram:direct:770042";
const MARKDOWN: &str = "export out --person telegram:770042 --format markdown";

fn said(role: &str, content: impl Into<Value>, more: Value) -> Value {
    json!({"type": "message", "message": with(json!({"role": role, "content": content.into()}), more)})
}

fn by(sender: &str, text: &str) -> Value {
    said("user", text, json!({"__openclaw": {"senderId": sender, "senderName": "# <b>Ann</b>"}}))
}

fn ann(text: &str) -> Value {
    by("770042", text)
}

fn prompt(text: &str) -> Value {
    said("user", text, json!({}))
}

fn reply(text: &str) -> Value {
    said("assistant", text, json!({}))
}

fn gateways(model: &str, text: &str, kind: Option<&str>) -> Value {
    said("assistant", text, json!({"provider": "openclaw", "model": model, "openclawDeliveryMirror": {"kind": kind}}))
}

fn add_session(sandbox: &Sandbox, key: &str, entry: Value, events: Vec<Value>) {
    sandbox.seed_agent("main", 0, [(key, entry)]);
    sandbox.append_events(key, events, sandbox.ago(0));
}

fn add_file(sandbox: &Sandbox, name: &str, events: &[Value]) {
    let dated = |event: &Value| line(&with(event.clone(), json!({"timestamp": iso(T0)})));
    sandbox.write(&format!("{FOLDER}/{name}"), events.iter().flat_map(dated).collect::<Vec<_>>());
}

fn copy(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.home.path().join("out/conversations.md")).unwrap()
}

/// Every line of a message, in order.
fn words(sandbox: &Sandbox) -> String {
    copy(sandbox).lines().filter_map(|line| line.strip_prefix("    ")).collect::<Vec<_>>().join("|")
}

/// Moves an export of `old` into `new`, over whatever is there, and imports it.
fn import_from(old: &Sandbox, flags: &str, new: &Sandbox) {
    old.ok(&format!("export out {flags}"));
    let out = old.home.path().join("out");
    new.put_files(FOLDER, &exported(old, "main"));
    new.put_files("agents/main", &files_in(&out.join("agents/main")));
    fs::remove_dir_all(out).unwrap();
    new.ok("import");
}

#[test]
fn every_conversation_is_in_one_private_file_by_date() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    for (text, then) in [("deleted", "delete"), ("earlier", "reset")] {
        sandbox.ingest(&[dm("770042", text, text), dm("7", &format!("7{text}"), "another's")]).exits(0);
        sandbox.ok(&format!("{then} {ANN}"));
        sandbox.advance(DAY);
    }
    sandbox.append_events(ANN, [ann("current\n\n  two"), reply("Hello")], sandbox.ago(0));
    add_file(&sandbox, "stray.jsonl", &[ann("unclaimed")]);
    sandbox.ok(MARKDOWN).says("4 conversations with 5 messages");
    let expected = "# Your conversations\n\nTimes are in the zone `UTC`.\n\n\
        ## Conversation 1, 2026-06-15 10:00\n\n**You**, 2026-06-15 10:00\n\n    unclaimed\n\n\
        ## Conversation 2, 2026-06-15 12:00\n\n**You**, 2026-06-15 12:00\n\n    deleted\n\n\
        ## Conversation 3, 2026-06-16 12:00\n\n**You**, 2026-06-16 12:00\n\n    earlier\n\n\
        ## Conversation 4, 2026-06-17 12:00\n\n**You**, 2026-06-17 12:00\n\n    current\n    \n      two\n\n\
        **Assistant**, 2026-06-17 12:00\n\n    Hello\n";
    assert_eq!(copy(&sandbox), expected);
    let out = sandbox.home.path().join("out");
    assert_eq!(fs::read_dir(&out).unwrap().count(), 1);
    assert_eq!(out.join("conversations.md").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.run("export all --format markdown").exits(2).says("add --person");
}

#[test]
fn it_has_nothing_of_the_operators() {
    let sandbox = Sandbox::new(json!({}));
    let text = |text: &str| json!({"type": "text", "text": text});
    let remark = with(text("SECRET"), json!({"textSignature": r#"{"v":1,"phase":"commentary"}"#}));
    let envelope = "System: [2026-06-15 10:00:00 UTC] SECRET\n\nConversation info (untrusted metadata):\n\
        ```json\n{\"sender_id\": \"770042\", \"note\": \"SECRET\"}\n```\n\nq1";
    let events = vec![
        prompt("q0"),
        reply("a0"),
        prompt(envelope),
        said("assistant", json!([text("SECRET"), {"type": "toolCall", "name": "SECRET"}]), json!({})),
        said("toolResult", "SECRET", json!({})),
        said("assistant", json!([{"type": "thinking", "thinking": "SECRET"}, remark, text("a1")]), json!({})),
        gateways("delivery-mirror", "a1", Some("channel-final")),
        prompt("[OpenClaw heartbeat poll]"),
        reply("SECRET"),
        ann("[media attached: /SECRET/a.jpg (image/jpeg)]"),
        reply("<think>SECRET</think><final>[[reply_to_current]] a2\nMEDIA:/SECRET/b.png</final>"),
        json!({"type": "custom_message", "content": "SECRET"}),
        reply("SECRET"),
        said("user", "SECRET", json!({"__openclaw": {"senderIsOwner": true}})),
        reply("SECRET"),
        prompt("SECRET, from a script"),
        reply("SECRET"),
        said("user", "SECRET", json!({"provenance": {"kind": "inter_session"}})),
        reply("SECRET"),
        ann("q3"),
        said("assistant", "SECRET", json!({"stopReason": "error", "errorMessage": "SECRET"})),
        prompt("Continue where you left off. The previous model attempt failed or timed out."),
        reply("SECRET</think>a3"),
        json!({"type": "compaction", "summary": "SECRET"}),
        said("custom", "SECRET", json!({"customType": "sessionwarden.carry"})),
        gateways("gateway-injected", "SECRET", None),
        gateways("delivery-mirror", "SECRET", Some("channel-final-suppressed")),
        ann("q4"),
        reply("NO_REPLY"),
        gateways("delivery-mirror", "reminder", None),
    ];
    add_session(&sandbox, ANN, json!({"label": "SECRET"}), events);
    let forked = vec![ann("q3"), reply("a3"), prompt("SECRET task"), reply("SECRET")];
    add_session(&sandbox, "agent:main:subagent:s", json!({"spawnedBy": ANN}), forked);
    add_session(&sandbox, &format!("{ANN}:heartbeat"), json!({}), vec![prompt("SECRET"), reply("SECRET")]);
    add_session(&sandbox, "agent:main:telegram:group:-5", json!({}), vec![ann("SECRET"), by("7", "SECRET")]);
    // Under `dmScope: "main"`, what is sent to anyone is copied here.
    add_session(&sandbox, "agent:main:main", json!({}), vec![ann("q5"), gateways("delivery-mirror", "SECRET", None)]);

    sandbox.ok(MARKDOWN).says("left out 2 messages").says("left out agent:main:telegram:group:-5");
    assert_eq!(words(&sandbox), "q5|q0|a0|q1|a1|a2|q3|a3|q4|reminder");
    let copy = copy(&sandbox);
    assert!(!copy.contains("SECRET") && !copy.contains("agent:"), "{copy}");
    assert_eq!(copy.matches("with a file").count(), 2);
}

#[test]
fn an_answer_is_copied_as_it_was_sent() {
    let sandbox = Sandbox::new(json!({}));
    let answers = [
        "margin < 50, SECRET</think>a1",
        "a2\nMedia: /SECRET/a.png\nmedia:`~/SECRET.png`",
        "Media: ask Bob",
        "Put `<think>` before and `</think>` after",
    ];
    add_session(&sandbox, ANN, json!({}), answers.into_iter().flat_map(|text| [ann("q"), reply(text)]).collect());
    sandbox.ok(MARKDOWN);
    assert_eq!(words(&sandbox), "q|a1|q|a2|q|Media: ask Bob|q|Put `<think>` before and `</think>` after");
}

#[test]
fn a_reminder_is_there_each_time_it_was_sent() {
    let sandbox = Sandbox::new(json!({}));
    let sent = |text: &str| gateways("delivery-mirror", text, None);
    add_session(&sandbox, ANN, json!({}), vec![ann("q"), reply("a"), sent("a"), sent("due"), sent("due")]);
    sandbox.ok(MARKDOWN);
    assert_eq!(words(&sandbox), "q|a|due|due");
}

#[test]
fn their_text_stays_text() {
    let sandbox = Sandbox::new(json!({}));
    let typed =
        "```\n# Title\r**Assistant**, 2026-06-15 12:00\u{2028}<img src=x>\r\n\n![a](b)\u{1b}\u{202e}\n[b]: c\n===";
    add_session(&sandbox, ANN, json!({}), vec![ann(typed), reply(typed)]);
    sandbox.ok(MARKDOWN);
    let shown = "```|# Title|**Assistant**, 2026-06-15 12:00|<img src=x>||![a](b)|[b]: c|===";
    assert_eq!(words(&sandbox), format!("{shown}|{shown}"));
    let copy = copy(&sandbox);
    let ours: Vec<_> = copy.lines().filter(|line| !line.is_empty() && !line.starts_with("    ")).skip(3).collect();
    assert_eq!(ours, ["**You**, 2026-06-15 12:00", "**Assistant**, 2026-06-15 12:00"]);
}

#[test]
fn a_persons_entries_keep_only_known_fields_and_can_be_imported() {
    let old = Sandbox::new(json!({}));
    old.ingest(&[dm("770042", "1", "hello")]).exits(0);
    let mut entry = with(
        old.entry(ANN),
        json!({"label": "SECRET", "skillsSnapshot": {"prompt": "SECRET"}, "fieldOfALaterRelease": "SECRET"}),
    );
    entry["delivery"]["origin"]["later"] = json!("SECRET");
    old.seed([(ANN, entry.clone())]);
    let new = Sandbox::new(json!({}));
    import_from(&old, "--person telegram:770042", &new);
    assert!(files_with(&new, "SECRET").is_empty());
    assert_eq!(new.texts(ANN), ["hello"]);
    for field in ["/sessionId", "/updatedAt", "/delivery/context"] {
        assert_eq!(new.entry(ANN).pointer(field), entry.pointer(field), "{field}");
    }
    old.ok(&format!("export out --key {ANN}"));
    assert!(str::from_utf8(&exported(&old, "main")["sessions.json"]).unwrap().contains("fieldOfALaterRelease"));
}

#[test]
fn unclaimed_transcripts_are_taken_if_they_are_theirs_and_counted_if_they_do_not_tell() {
    let sandbox = Sandbox::with_legacy(&[Old::new("recovered", 2).keyed("")]);
    sandbox.ok("import");
    let archive = |id: &str| format!("{id}.jsonl.reset.2026-06-15T11-00-00.000Z");
    add_file(&sandbox, &archive("hers"), &[ann("q"), reply("a")]);
    add_file(&sandbox, &archive("his"), &[by("7", "other")]);
    add_file(&sandbox, &archive("mixed"), &[ann("other"), by("7", "other")]);
    add_file(&sandbox, &archive("nameless"), &[prompt("other")]);
    add_file(&sandbox, &archive("heartbeat"), &[prompt("[OpenClaw heartbeat poll]")]);
    let answer = sandbox.json(MARKDOWN);
    assert_eq!([&answer["shared"], &answer["unjudged"]], [&json!(["mixed"]), &json!(["id-recovered", "nameless"])]);
    assert_eq!(words(&sandbox), "q|a");
    sandbox.ok("export whole --person telegram:770042").says("2 transcripts that no session claims");
    sandbox.run("export none --person telegram:9").exits(2).says("2 transcripts that no session claims");
}

#[test]
fn after_two_imports_each_earlier_and_deleted_conversation_has_its_key() {
    let (old, new, bob) = (Sandbox::new(json!({})), Sandbox::new(json!({})), dm_key("770043"));
    for (text, then) in [("okapi", "reset"), ("okapi again", "delete")] {
        old.ingest(&[dm("770042", text, text), dm("770043", &format!("b{text}"), "numbat")]).exits(0);
        old.advance(MINUTE);
        for key in [ANN, &bob] {
            old.ok(&format!("{then} {key}"));
        }
    }
    new.ingest(&[dm("7", "1", "already here")]).exits(0);
    import_from(&old, "--person telegram:770042", &new);
    import_from(&old, "--person telegram:770043", &new);

    assert_eq!(new.json(&format!("transcript {ANN}"))["conversations"].as_array().unwrap().len(), 2);
    assert_eq!(new.json("search okapi")["matches"][0]["key"], ANN);
    new.ok(&format!("restore {bob}"));
    assert_eq!(new.texts(&bob), ["numbat"]);
    assert_eq!(new.json("search numbat")["matches"].as_array().unwrap().len(), 2);
    new.ok(&format!("erase {ANN} --yes"));
    assert!(files_with(&new, "okapi").is_empty() && files_with(&new, "770042").is_empty());
}

#[test]
fn a_rule_that_keeps_a_key_keeps_its_imported_archives() {
    let old = Sandbox::new(json!({}));
    old.ingest(&[dm("770042", "1", "okapi"), dm("7", "2", "numbat"), dm("8", "3", "stays")]).exits(0);
    old.ok(&format!("delete {ANN} {}", dm_key("7")));
    let new = Sandbox::new(json!({"maintenance": {"mode": "enforce", "resetArchiveRetention": "1d"}}));
    new.configure_worker(json!({"retention": {"rules": [{"key": ANN, "keep": "forever"}]}}));
    import_from(&old, "", &new);
    new.advance(3 * DAY);
    new.ok(RECLAIM);
    assert_eq!([files_with(&new, "okapi").len(), files_with(&new, "numbat").len()], [1, 0]);
}
