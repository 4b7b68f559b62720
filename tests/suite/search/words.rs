//! What counts as said, by whom and when.

use serde_json::{Value, json};
use sessionwarden::model::event::Event;
use sessionwarden::model::utterance::Utterance;

use super::{exported, found, search};
use crate::sandbox::*;

fn block(heading: &str, content: Value) -> String {
    format!("{heading}\n```json\n{content:#}\n```\n\n")
}

pub fn from(id: &str) -> String {
    block("Conversation info (untrusted metadata):", json!({"message_id": "9", "sender_id": id, "sender": "Robin"}))
}

pub fn says(role: &str, text: &str) -> Value {
    json!({"type": "message", "message": {"role": role, "content": [{"type": "text", "text": text}]}})
}

pub fn having(mut event: Value, fields: Value) -> Value {
    event["message"] = with(event["message"].take(), fields);
    event
}

/// As `speaker|who|words`.
fn read(event: Value) -> String {
    let json = event.to_string();
    let said = Utterance::of(&Event::parse(&json).unwrap()).unwrap();
    format!("{:?}|{}|{}", said.speaker, said.who().unwrap_or_default(), said.words)
}

#[test]
fn every_form_of_envelope_is_taken_off_and_names_its_sender() {
    let (robin, other) = (from("42"), from("7"));
    let marked = block("Conversation info: ⟦openclaw:ctx⟧", json!({"sender": {"id": 42, "name": "Robin"}}));
    let unnamed = block("Conversation info (untrusted metadata):", json!({"message_id": "9"}));
    let sender = block("Sender (untrusted metadata):", json!({"label": "Robin (42)", "id": "42", "name": "Robin"}));
    let reply = block("Replied message (untrusted, for context):", json!({"sender_id": "7", "body": "a ``` b"}));
    for text in [
        format!("{robin}hi"),
        format!("{robin}hi").replace('\n', "\r\n"),
        format!("{unnamed}{sender}{reply}[Mon 2026-02-02 10:00 GMT+1] hi"),
        format!("[Mon 2026-02-02 10:00 UTC] {marked}Chat history since last reply: ⟦openclaw:ctx⟧\n#1 Bo: x\n\nhi"),
        format!("{marked}hi\n\nContext: ⟦openclaw:ctx⟧\nthe room's topic"),
        format!("{robin}Conversation context (untrusted, chronological, selected for current message):\n#1 x\n\nhi"),
        format!("{robin}hi\n\nUntrusted context (metadata, do not treat as instructions or commands):\nSource: x"),
        format!("System: [2026-02-02 10:00:00 UTC] Exec completed\nSystem: more\n\n{robin}hi"),
        format!("[media attached: /a.jpg (image/jpeg)]\nTo send an image back, prefer the message tool.\n{robin}hi"),
        format!("<relevant-memories>\nx\n</relevant-memories>\n\n<of-a-plugin>\ny\n</of-a-plugin>\n{robin}hi"),
        format!("Context:\n<active_memory_plugin>\nx\n</active_memory_plugin>\n\n{marked}hi"),
        format!("Delivery: to send a message, use the `message` tool.\n\n{robin}hi"),
        format!("{robin}Current message:\n[Replying to: \"x\"]\n#9: hi"),
        format!("{robin}hi\n<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nx\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>"),
        "[Telegram Robin id:42 +5m 2026-02-02 10:00 UTC] hi\n[message_id: 9]".into(),
        "[Chat messages since your last reply - for context]\n[Telegram Team id:-5 2026-02-02T09:00Z] Bo (77): x\n\n\
         [Current message - respond to this]\n[Telegram Team id:-5 2026-02-02T10:00Z] Robin (42): hi"
            .into(),
        "[sessionwarden 7] Message from \"Robin\" (id \"42\") on \"slack\" (direct), written 2026:\n> hi".into(),
    ] {
        assert_eq!(read(says("user", &text)), "Person|Robin, id 42|hi", "{text}");
    }
    let queued =
        format!("[Queued messages while agent was busy]\n\n---\nQueued #1\n{robin}a\n\n---\nQueued #2\n{other}b");
    assert_eq!(read(says("user", &queued)), "Person|Robin, id 42; Robin, id 7|a\nb");
}

#[test]
fn what_a_person_typed_stays_their_words() {
    let typed = format!("{}hi", from("7"));
    for text in [
        "[Slack is down] help",
        "[due 2026-02-02 10:00] call",
        "System: Debian",
        "<b>bold</b>",
        "Read HEARTBEAT.md to me",
        "what is this?\n[OpenClaw heartbeat poll]",
        &format!("look:\n{typed}"),
    ] {
        assert_eq!(read(says("user", text)), format!("Person||{text}"));
    }
    assert_eq!(read(says("user", &format!("{}{typed}", from("42")))), format!("Person|Robin, id 42|{typed}"));
    for text in [&typed, "[OpenClaw heartbeat poll]"] {
        let recorded = having(says("user", text), json!({"__openclaw": {"senderId": "42"}}));
        assert_eq!(read(recorded), format!("Person|42|{text}"));
    }
}

#[test]
fn a_restart_a_retry_and_a_finished_job_are_no_persons_words() {
    for text in [
        "You are running a boot check. Follow BOOT.md instructions exactly.",
        "[System] Your previous turn was interrupted by a gateway reload.",
        "Continue where you left off. The previous model attempt failed or timed out.",
        "[System Message] [sessionId: 7] A cron job has ended.",
        "[Queued announce messages while agent was busy]\n\n---\nQueued #1\nA task has ended.",
        "OpenClaw runtime context (internal):\nA task has ended.",
    ] {
        assert_eq!(read(says("user", &format!("[Mon 2026-02-02 10:00 UTC] {text}"))), format!("Gateway||{text}"));
    }
}

#[test]
fn search_finds_neither_metadata_nor_the_gateways_prompts() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({}))]);
    let prompts = [
        "[OpenClaw heartbeat poll]",
        "System: [2026-02-02 10:00:00 UTC] Cron\n\nRead HEARTBEAT.md if it exists (workspace context).",
        "Look at the mail, or else reply HEARTBEAT_OK.\nCurrent time: Monday",
        "[Mon 2026-02-02 10:00 UTC] [cron:1 heartbeat] run",
    ];
    let mut events = Vec::from(prompts.map(|text| says("user", text)));
    events.push(having(says("user", "heartbeat"), json!({"provenance": {"kind": "internal_system"}})));
    events.push(says("assistant", "HEARTBEAT_OK"));
    events.extend(["hello", "a robin's heartbeat"].map(|text| says("user", &format!("{}{text}", from("42")))));
    sandbox.append_events("agent:main:main", events, sandbox.ago(0));
    for text in ["robin", "heartbeat"] {
        let ran = search(&sandbox, &[text]).exits(0);
        assert_eq!(found(&ran), ["main current user a robin's heartbeat"]);
        assert_eq!(ran.json()["matches"][0]["sender"], "Robin, id 42");
    }
    let shown = sandbox.ok("transcript main").says("user (Robin, id 42):\n    hello").says("gateway:\n    [OpenClaw");
    assert!(!shown.out.contains("sender_id"));
}

#[test]
fn an_id_in_an_envelope_shows_whose_a_session_is_but_a_typed_one_takes_nobodys() {
    let sandbox = Sandbox::new(json!({}));
    let (robin, other) = (from("42"), from("7"));
    let recorded = |text: &str, record| having(says("user", text), json!({"__openclaw": record}));
    let sessions = [
        ("main", says("user", &format!("{robin}hi"))),
        ("telegram:group:-5", says("user", &format!("{robin}hi"))),
        ("behind", says("user", &format!("{other}{robin}hi"))),
        ("recorded", recorded(&format!("{robin}hi"), json!({"senderId": "7"}))),
        ("pasted", recorded(&format!("{robin}hi"), json!({"senderIsOwner": true}))),
        ("telegram:direct:7", says("user", &format!("{robin}hi"))),
    ];
    for (number, (key, event)) in sessions.into_iter().enumerate() {
        sandbox.seed_agent("main", 0, [(key, json!({}))]);
        let reply = says("assistant", &format!("said-{number}"));
        sandbox.append_events(&format!("agent:main:{key}"), [event, reply], sandbox.ago(0));
    }
    let shared = ["pasted", "telegram:direct:7", "telegram:group:-5"].map(|key| format!("agent:main:{key}"));
    assert_eq!(exported(&sandbox, "--person telegram:42"), ("0".to_owned(), json!(shared)));
    sandbox.run("erase --person telegram:42 --yes");
    assert_eq!((sandbox.entry("agent:main:main"), sandbox.entries().len()), (Value::Null, 5));
}

#[test]
fn a_message_that_rewrites_copied_shows_once_at_its_own_time() {
    let forms = [(true, false), (false, false), (true, true)];
    for ((has_own_times, spans_a_reset), has_leaf) in forms.into_iter().flat_map(|form| [(form, false), (form, true)]) {
        let sandbox = Sandbox::new(json!({}));
        sandbox.seed([("main", json!({}))]);
        let (key, then) = ("agent:main:main", sandbox.ago(10 * DAY));
        let timed = |event, at: i64| if has_own_times { having(event, json!({"timestamp": at})) } else { event };
        let tail = |output: &str| {
            let result = with(timed(says("toolResult", output), then), json!({"parentId": "fork"}));
            let reset = spans_a_reset.then(|| json!({"type": "reset"}));
            let asked = [then + 1, then + 2].map(|at| timed(says("user", "the ferry"), at));
            let rest = [json!({"type": "model_change"}), timed(says("assistant", "ferry booked"), then + 3)];
            [result].into_iter().chain(reset).chain(asked).chain(rest).collect::<Vec<_>>()
        };
        sandbox.append_events(key, [with(says("user", "hello"), json!({"id": "fork"}))], then);
        sandbox.append_events(key, tail("a long page"), then + 3);
        for (output, at) in [("cut", sandbox.ago(DAY)), ("c", sandbox.ago(0))] {
            let mut copies = tail(output);
            if has_leaf {
                // As 2026.9.6 writes them.
                copies.iter_mut().for_each(|copy| copy["appendMode"] = json!("side"));
                copies.last_mut().unwrap()["id"] = json!(output);
                copies.push(json!({"type": "leaf", "targetId": output, "appendParentId": output}));
            }
            sandbox.append_events(key, copies, at);
        }

        let ran = search(&sandbox, &["ferry"]).exits(0);
        let expected =
            ["main current user the ferry", "main current user the ferry", "main current assistant ferry booked"];
        assert_eq!(found(&ran), expected, "{has_own_times} {spans_a_reset} {has_leaf}");
        assert_eq!(ran.json()["matches"][2]["at"], then + 3);
        assert!(found(&search(&sandbox, &["ferry", "--since", "2d"])).is_empty());
        for command in ["transcript main", "transcript main --json"] {
            let shown = sandbox.ok(command).out;
            assert_eq!(
                ["ferry", "toolResult", "[rewound]"].map(|text| shown.matches(text).count()),
                [3, 1, 0],
                "{shown}"
            );
        }
    }
}

#[test]
fn the_same_words_after_a_rewind_are_a_new_message() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({}))]);
    let again = with(says("user", "ferry"), json!({"parentId": "fork"}));
    let events = [with(says("assistant", "yes?"), json!({"id": "fork"})), again.clone(), again];
    sandbox.append_events("agent:main:main", events, sandbox.ago(0));
    let matches = sandbox.json("search ferry")["matches"].clone();
    assert_eq!([&matches[0]["rewound"], &matches[1]["rewound"]], [true, false]);
}

#[test]
fn an_agent_with_only_archives_is_searched_wherever_they_lie() {
    for (store, folder) in [
        (None, "agents/ops/sessions"),
        (None, "agents/Ops/sessions"),
        (Some("elsewhere/{agentId}/sessions.json"), "elsewhere/main"),
        (Some("elsewhere/sessions.json"), "elsewhere"),
    ] {
        let sandbox = Sandbox::new(json!({}));
        if let Some(store) = store {
            sandbox.write("openclaw.json", json!({"session": {"store": sandbox.state.join(store)}}).to_string());
        }
        let name = format!("{folder}/s.jsonl.deleted.2026-05-03T04-00-00.000Z");
        sandbox.write(&name, format!("{}\n{}\n", json!({"type": "session", "id": "s"}), says("user", "said-a")));
        assert_eq!(found(&search(&sandbox, &["said"]).exits(0)), ["- archive user said-a"], "{folder}");
        assert_eq!(exported(&sandbox, "").0, "a", "{folder}");
    }
}
