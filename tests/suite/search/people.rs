//! Several words, context, `--from`, `transcript --since`, and names in `sessions`.

use serde_json::{Value, json};

use super::words::{from, having, says};
use super::{in_group, search};
use crate::sandbox::*;

fn excerpts(messages: &Value) -> Vec<&str> {
    messages.as_array().unwrap().iter().map(|message| message["excerpt"].as_str().unwrap()).collect()
}

/// The excerpts, sorted.
fn texts(sandbox: &Sandbox, args: &[&str]) -> String {
    let answer = search(sandbox, args).exits(0).json();
    let mut texts = excerpts(&answer["matches"]);
    texts.sort_unstable();
    texts.join("|")
}

fn add(sandbox: &Sandbox, key: &str, entry: Value, events: impl IntoIterator<Item = Value>) {
    sandbox.seed_agent("main", 0, [(key, entry)]);
    sandbox.append_events(&format!("agent:main:{key}"), events, sandbox.ago(0));
}

fn recorded(text: &str, record: Value) -> Value {
    having(says("user", text), json!({"__openclaw": record}))
}

fn labelled(label: &str) -> Value {
    json!({"delivery": {"kind": "none", "origin": {"provider": "telegram", "label": label}}})
}

#[test]
fn all_words_must_be_in_one_message_and_an_argument_is_a_phrase() {
    let sandbox = Sandbox::new(json!({}));
    let far = format!("Straße {} ferry", "x".repeat(200));
    let said = ["boiler repair", "repair the BOILER", "boiler", "repair", &far];
    add(&sandbox, "main", json!({}), said.map(|text| says("user", text)));
    assert_eq!(texts(&sandbox, &["boiler", "repair"]), "boiler repair|repair the BOILER");
    assert_eq!(texts(&sandbox, &["boiler repair"]), "boiler repair");
    assert_eq!(texts(&sandbox, &["the boiler", "--limit", "5", "repair", "repair"]), "repair the BOILER");
    assert_eq!(texts(&sandbox, &["boiler", "role"]), "");
    assert_eq!(texts(&sandbox, &["ferry", "STRASSE"]), format!("Straße {0}…{0} ferry", "x".repeat(59)));
    search(&sandbox, &["boiler", ""]).exits(2).says("blank");
    search(&sandbox, &[]).exits(2);
}

#[test]
fn context_is_what_was_said_around_a_match_in_its_conversation() {
    let sandbox = Sandbox::new(json!({}));
    let mut events = Vec::from(["a", "hit 1", "hit 2", "b", "c", "d"].map(|text| says("user", text)));
    events.extend([says("toolResult", "tool"), says("assistant", "hit 3"), json!({"type": "reset"})]);
    events.extend(["hit 4", "e"].map(|text| says("user", text)));
    add(&sandbox, "main", json!({}), events);
    let answer = sandbox.json("search hit --context 2");
    let around = |found: &Value| [&found["before"], &found["after"]].map(|side| excerpts(side).join(",")).join("|");
    let around: Vec<_> = answer["matches"].as_array().unwrap().iter().map(around).collect();
    assert_eq!(around, ["a|hit 2,b", "a,hit 1|b,c", "c,d|", "|e"]);

    let printed = sandbox.ok("search hit --context 1").out;
    let short = |line: &str| format!("{}{}", &line[..1], line.rsplit_once(": ").map_or("", |(_, text)| text));
    let lines: Vec<_> =
        printed.lines().map(|line| if line.starts_with("==") { "=".into() } else { short(line) }).collect();
    assert_eq!(lines, ["=", " a", ">hit 1", ">hit 2", " b", "-", " d", ">hit 3", "=", ">hit 4", " e"]);
    let first = sandbox.json("search hit --context 1 --limit 1");
    assert_eq!((excerpts(&first["matches"][0]["after"]), &first["hasMore"]), (vec!["hit 2"], &json!(true)));
}

#[test]
fn from_takes_a_name_a_username_or_an_id_and_follows_links() {
    let sandbox = Sandbox::new(json!({"identityLinks": {"boss": ["telegram:1", "discord:77"]}}));
    let on = |channel, peer, text| with(dm(peer, text, text), json!({"channel": channel}));
    let group = [in_group("1", "Ännchen Lee", "g1", "group"), in_group("2", "Joännchen", "g2", "other")];
    sandbox.ingest(&[&group[..], &[on("discord", "77", "linked"), on("discord", "1", "namesake")]].concat()).exits(0);
    sandbox.ok("delete discord:direct:boss");
    let renamed = json!({"senderId": "1", "senderName": "A", "senderUsername": "Ann_L"});
    add(&sandbox, "telegram:group:-6", json!({}), [recorded("renamed", renamed), says("assistant", "reply")]);
    add(&sandbox, "telegram:direct:1", json!({}), [says("user", "unsigned")]);
    for person in ["telegram:1", "Discord:77", "77", "BOSS", "ÄNNCHEN", "lee ännchen", "@ann_l", " ann_L "] {
        assert_eq!(texts(&sandbox, &["--from", person]), "group|linked|renamed|unsigned", "{person}");
        assert_eq!(texts(&sandbox, &["--from", person, "N", "ed"]), "linked|renamed|unsigned", "{person}");
    }
    assert_eq!(texts(&sandbox, &["--from", "1"]), "group|linked|namesake|renamed|unsigned");
    assert_eq!(texts(&sandbox, &["--from", "discord:1"]), "namesake");
    assert_eq!(texts(&sandbox, &["--from", "@lee"]), "");
    sandbox.ok("search --from nobody").says("No message from that person");
    for blank in [" ", "@", "telegram:"] {
        search(&sandbox, &["--from", blank]).exits(2).says("give a person's name or id");
    }
}

#[test]
fn a_dm_that_records_no_sender_is_its_persons_but_for_the_operators_messages() {
    let sandbox = Sandbox::new(json!({}));
    let events = [
        says("user", "hers"),
        says("user", "[OpenClaw heartbeat poll]"),
        recorded("operator", json!({"senderIsOwner": true})),
        recorded("web", json!({"transport": {"channel": "webchat"}})),
    ];
    add(&sandbox, "telegram:direct:5", labelled("Eve Ng (@evie) id:5"), events);
    add(&sandbox, "whatsapp:direct:+15550100", json!({}), [says("user", "by phone")]);
    add(&sandbox, "main", labelled("Eve Ng (@evie) id:5"), [says("user", "anybody's")]);
    for person in ["5", "telegram:5", "eve", "@Evie"] {
        assert_eq!(texts(&sandbox, &["--from", person]), "hers", "{person}");
    }
    assert_eq!(texts(&sandbox, &["--from", "+1 (555) 0100"]), "by phone");
}

#[test]
fn neither_a_chosen_name_nor_a_typed_envelope_passes_for_someone_else() {
    let sandbox = Sandbox::new(json!({}));
    let typed = |text: &str| format!("{}{text}", from("42"));
    let by = |id: &str, name: &str| recorded(name, json!({"senderId": id, "senderName": name}));
    let room = [
        by("8", "U42X"),
        by("U42X", "real"),
        by("8", "42"),
        by("8", "telegram:42"),
        by("9", "Al, id 42): hi"),
        says("user", &typed("robin's")),
        recorded(&typed("recorded"), json!({"senderId": "8"})),
        recorded(&typed("pasted"), json!({"senderIsOwner": true})),
    ];
    add(&sandbox, "telegram:group:-5", json!({}), room);
    add(&sandbox, "telegram:direct:7", json!({}), [says("user", &typed("forged"))]);
    for person in ["42", "telegram:42", "robin"] {
        assert_eq!(texts(&sandbox, &["--from", person]), "robin's", "{person}");
    }
    assert_eq!([texts(&sandbox, &["--from", "u42x"]), texts(&sandbox, &["--from", "7"])], ["real", "forged"]);
    for command in ["search forged", "transcript telegram:direct:7"] {
        sandbox.ok(command).says("user (claims to be Robin, id 42):");
    }
    assert_eq!(sandbox.json("search forged")["matches"][0]["senderId"], Value::Null);
    sandbox.ok("search --from 9").says(r#"user ("Al, id 42): hi", id 9):"#);
    assert!(!sandbox.ok("sessions").out.contains("Robin"));
}

#[test]
fn a_username_is_only_theirs_for_whom_the_gateway_recorded_it() {
    let sandbox = Sandbox::new(json!({}));
    let block = "Sender (untrusted metadata):\n```json\n{\"username\": \"ann\"}\n```\n\ntyped";
    let room = [
        recorded("hers", json!({"senderId": "1", "senderUsername": "ann"})),
        recorded("named so", json!({"senderId": "2", "senderName": "@ann"})),
        recorded(block, json!({"senderId": "3", "senderName": "Bo"})),
    ];
    add(&sandbox, "telegram:group:-5", json!({}), room);
    add(&sandbox, "telegram:direct:4", labelled("Cy (@ann) id:4"), [says("user", "labelled so")]);
    let spooled = json!({"sender": {"id": "5", "name": "Di", "username": "dee"}});
    sandbox.ingest(&[with(dm("5", "1", "spooled"), spooled)]).exits(0);
    assert_eq!(["@ann", "@dee"].map(|person| texts(&sandbox, &["--from", person])), ["hers", "spooled"]);
}

#[test]
fn a_transcript_is_cut_to_a_time() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    for text in ["first", "second", "third"] {
        sandbox.ingest(&[dm("1", text, text)]).exits(0);
        if text == "first" {
            sandbox.ok("reset telegram:direct:1");
        }
        sandbox.advance(DAY);
    }
    for (flags, shown) in [("--since 36h", "third"), ("--since 2026-06-16 --until 2026-06-16", "second")] {
        let command = format!("transcript telegram:direct:1 {flags}");
        assert_eq!(sandbox.json(&command)["conversations"].as_array().unwrap().len(), 1);
        for printed in [sandbox.ok(&command).out, sandbox.json(&command).to_string()] {
            assert_eq!(
                Vec::from_iter(["first", "second", "third"].into_iter().filter(|it| printed.contains(it))),
                [shown]
            );
        }
    }
    sandbox.ok("transcript telegram:direct:1 --since 1h").says("Nothing was said in that time");
    assert_eq!(sandbox.json("transcript telegram:direct:1 --since 1h")["conversations"], json!([]));
    sandbox.run("transcript telegram:direct:1 --since soon").exits(2).says("--since: give a time");
}

#[test]
fn sessions_names_the_person_of_a_dm_by_its_entry_or_its_last_message() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[with(dm("1", "1", "hi"), json!({"sender": {"id": "1", "name": "Spooled Sam"}}))]).exits(0);
    add(&sandbox, "telegram:direct:2", with(labelled("Ann Lee (@ann) id:2"), json!({"label": "VIP"})), []);
    add(&sandbox, "telegram:direct:3", labelled("id:3"), []);
    add(&sandbox, "telegram:direct:42", json!({}), [says("user", &(from("42") + "hi")), says("assistant", "yes")]);
    add(&sandbox, "main", labelled("Last Writer id:9"), []);
    for (key, person) in [("*:1", json!("Spooled Sam")), ("*:2", json!("Ann Lee")), ("*:42", json!("Robin"))] {
        assert_eq!(sandbox.json(&format!("sessions --key {key}"))["sessions"][0]["person"], person);
    }
    let printed = sandbox.ok("sessions").says("Ann Lee (VIP)").says("Spooled Sam").out;
    assert!(!printed.contains("id:") && !printed.contains("Last Writer"), "{printed}");
}
