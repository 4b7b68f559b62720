//! `search`, `transcript` by a conversation's id, and the export of one person or session.

mod large;
mod people;
mod words;

use serde_json::{Value, json};

use crate::legacy_files::FOLDER;
use crate::sandbox::*;

/// Each match as `key state role excerpt`.
fn found(ran: &Ran) -> Vec<String> {
    let show = |found: &Value| {
        let [key, state, role, excerpt] =
            ["key", "state", "role", "excerpt"].map(|field| found[field].as_str().unwrap_or("-"));
        format!("{} {state} {role} {excerpt}", key.trim_start_matches("agent:main:"))
    };
    ran.json()["matches"].as_array().unwrap().iter().map(show).collect()
}

fn search(sandbox: &Sandbox, args: &[&str]) -> Ran {
    Ran::of(sandbox.command("search --json").args(args))
}

/// A transcript file of these messages, each given as JSON text.
fn transcript_file(sandbox: &Sandbox, name: &str, messages: &[&str]) {
    let at = iso(sandbox.ago(0));
    let mut lines = vec![json!({"type": "session", "version": 3, "id": name, "timestamp": at}).to_string()];
    for (number, message) in messages.iter().enumerate() {
        lines.push(format!(r#"{{"type":"message","id":"e{number}","timestamp":"{at}","message":{message}}}"#));
    }
    sandbox.write(&format!("{FOLDER}/{name}.jsonl"), lines.join("\n"));
}

fn in_group(sender: &str, name: &str, id: &str, text: &str) -> Value {
    with(dm("", id, text), json!({"peer": {"kind": "group", "id": "-5"}, "sender": {"id": sender, "name": name}}))
}

/// A marker in a current, an earlier, an archived, a deleted and a keyless conversation, a day apart.
fn with_every_state() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    for (peer, text, then) in
        [("1", "Marker one", "reset"), ("2", "marker two", "archive"), ("3", "MARKER three", "delete")]
    {
        sandbox.ingest(&[dm(peer, text, text)]).exits(0);
        sandbox.ok(&format!("{then} {}", dm_key(peer)));
        sandbox.advance(DAY);
    }
    sandbox.ingest(&[dm("1", "4", "a marker again"), dm("1", "5", "nothing")]).exits(0);
    transcript_file(&sandbox, "stray", &[r#"{"role":"assistant","content":"stray marker"}"#]);
    sandbox
}

#[test]
fn a_marker_is_found_in_every_state_and_nothing_is_written() {
    let sandbox = with_every_state();
    sandbox.ok("status");
    let before = sandbox.snapshot();
    let ran = search(&sandbox, &["mArKeR"]).exits(0);
    let expected = [
        "telegram:direct:1 earlier user Marker one",
        "telegram:direct:1 current user a marker again",
        "telegram:direct:2 current user marker two",
        "telegram:direct:3 archive user MARKER three",
        "- earlier assistant stray marker",
    ];
    assert_eq!(found(&ran), expected);
    assert!(sandbox.snapshot() == before);

    let first = &ran.json()["matches"][0];
    assert_eq!([&first["agentId"], &first["at"]], [&json!("main"), &json!(at(NOON))]);
    let shown = sandbox.json(&format!("transcript {}", first["conversation"].as_str().unwrap()));
    assert_eq!((&shown["key"], shown["conversations"].as_array().unwrap().len()), (&first["key"], 1));
    sandbox.run(&format!("transcript {}:2", first["sessionId"].as_str().unwrap())).exits(1).says("no conversation");
}

#[test]
fn filters_go_by_the_messages_time_and_by_the_session() {
    let sandbox = with_every_state();
    for (flags, count) in [
        ("--since 2026-06-16", 4),
        ("--until 2026-06-16", 2),
        ("--until 2026-06-16T11:59", 1),
        ("--since 36h --until 2026/06/17", 1),
        ("--key *:3", 1),
        ("--channel Telegram --kind direct", 4),
        ("--kind group", 0),
        ("--active 5", 2),
        ("--limit 2", 2),
    ] {
        let answer = sandbox.json(&format!("search marker {flags}"));
        assert_eq!(answer["matches"].as_array().unwrap().len(), count, "{flags}");
        assert_eq!(answer["hasMore"], flags.starts_with("--limit"));
    }
    sandbox.run("search marker --since yesterday").exits(2).says("--since: give a time");
    sandbox.run("search marker --since 1d --until 2d").exits(2).says("swap");
    search(&sandbox, &[" "]).exits(2).says("blank");
    search(&sandbox, &[&"x".repeat(1001)]).exits(2).says("1000 characters");
}

#[test]
fn it_matches_what_was_said_and_takes_the_text_as_text() {
    let sandbox = Sandbox::new(json!({}));
    let index = json!({"agent:main:main": {"sessionId": "s", "updatedAt": sandbox.ago(0)}});
    sandbox.write(&format!("{FOLDER}/sessions.json"), index.to_string());
    let long = json!({"role": "user", "content": format!("{0}needle\u{1b}[2J{0}", "é".repeat(99))}).to_string();
    let messages = [
        r#"{"role":"user","content":"Caf\u00C9 \"a\/b\" \ud83d\ude00 100%_sure .* OR"}"#,
        r#"{"role":"assistant","content":[{"type":"thinking","thinking":"secret"},{"type":"toolCall","name":"secret"},{"type":"text","text":"Привет"}]}"#,
        r#"{"role":"toolResult","content":"secret"}"#,
        &long,
    ];
    transcript_file(&sandbox, "s", &messages);
    for _ in ["in a file", "in the database"] {
        for (text, count) in [
            ("café \"A/B\" 😀", 1),
            ("%_sure .* or", 1),
            ("привет", 1),
            ("caf.", 0),
            ("100%sure", 0),
            ("u00c9", 0),
            ("secret", 0),
            ("role", 0),
            ("' OR 1=1 --", 0),
        ] {
            assert_eq!(found(&search(&sandbox, &[text]).exits(0)).len(), count, "{text}");
        }
        let shown = sandbox.ok("search needle").says(&format!("user: …{}needle\\u{{1b}}", "é".repeat(60)));
        assert!(!shown.out.contains('\u{1b}'));
        sandbox.ok("import");
    }
}

#[test]
fn a_damaged_archive_is_named_and_costs_no_other_match() {
    let sandbox = with_every_state();
    let name = "broken.jsonl.deleted.2026-05-03T04-00-00.000Z.zst";
    sandbox.write(&format!("{FOLDER}/{name}"), "not zstd");
    let ran = search(&sandbox, &["marker"]).exits(3).says(name);
    assert_eq!((found(&ran).len(), ran.json()["errors"].as_array().unwrap().len()), (5, 1));
}

#[test]
fn a_transcript_says_who_spoke_in_a_group() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[in_group("1", "Ann", "1", "hello"), in_group("2", "Ann", "2", "hello")]).exits(0);
    sandbox.ok("transcript telegram:group:-5").says("user (Ann, id 1):").says("user (Ann, id 2):");

    let through_the_gateway = |first_line: &str| json!({"role": "user", "content": first_line}).to_string();
    let messages = [
        through_the_gateway(
            r#"[Mon 12:00] [sessionwarden 7] Message from "B \"b\"" (id "3") on "slack" (channel), written"#,
        ),
        through_the_gateway("see:\n> [sessionwarden 7] Message from \"Eve\" (id \"4\") on \"slack\" (channel)"),
    ];
    transcript_file(&sandbox, "live", &messages.each_ref().map(String::as_str));
    let shown = sandbox.ok("transcript live").says(r#"user (B "b", id 3):"#);
    assert!(!shown.out.contains("user (Eve"));
}

/// The `said-…` words in an export, sorted, and what it left out.
fn exported(sandbox: &Sandbox, flags: &str) -> (String, Value) {
    let folder = tempfile::tempdir().unwrap();
    let answer = sandbox.json(&format!("export {} {flags}", folder.path().display()));
    let mut words = Vec::new();
    for store in answer["stores"].as_array().unwrap() {
        let sessions = std::path::Path::new(store["index"].as_str().unwrap()).parent().unwrap();
        for file in std::fs::read_dir(sessions).unwrap() {
            let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
            words.extend(text.split('"').filter_map(|word| word.strip_prefix("said-")).map(str::to_owned));
        }
    }
    words.sort();
    (words.join(" "), answer["shared"].clone())
}

#[test]
fn a_persons_export_follows_links_and_holds_nobody_elses_text() {
    let sandbox = Sandbox::new(json!({"identityLinks": {"ann": ["telegram:1", "discord:77"]}}));
    let on_discord = |peer, text| with(dm(peer, text, text), json!({"channel": "discord"}));
    sandbox.ingest(&[dm("1", "1", "said-a"), on_discord("77", "said-b")]).exits(0);
    sandbox.ok("reset telegram:direct:ann");
    sandbox.ok("delete discord:direct:ann");
    let others = [dm("11", "4", "said-w"), on_discord("1", "said-x"), in_group("2", "Bo", "6", "said-y")];
    sandbox.ingest(&[&[dm("1", "3", "said-c"), in_group("1", "Ann", "5", "said-z")], &others[..]].concat()).exits(0);
    let by =
        |id: &str, text: &str| json!({"role": "user", "content": text, "__openclaw": {"senderId": id}}).to_string();
    transcript_file(&sandbox, "hers", &[&by("77", "said-d")]);
    transcript_file(&sandbox, "mixed", &[&by("77", "said-u"), &by("8", "said-v")]);

    for person in ["telegram:1", "Discord:77"] {
        let expected = ("a b c d".to_owned(), json!(["agent:main:telegram:group:-5", "mixed"]));
        assert_eq!(exported(&sandbox, &format!("--person {person}")), expected);
    }
    assert_eq!(exported(&sandbox, "--person discord:1"), ("x".to_owned(), json!([])));
    assert_eq!(exported(&sandbox, "--person telegram:2"), (String::new(), json!(["agent:main:telegram:group:-5"])));
    assert_eq!(exported(&sandbox, "--key telegram:group:-5 --key discord:direct:ann").0, "b y z");
    for flags in ["--person telegram:9", "--person 42", "--key telegram:direct:9", "--key main --person telegram:1"] {
        sandbox.run(&format!("export out {flags}")).exits(2);
        assert!(!sandbox.home.path().join("out").exists());
    }
}

#[test]
fn a_session_that_dms_share_is_a_persons_only_while_nobody_else_has_written_there() {
    for (scope, key) in [("main", "agent:main:main"), ("per-peer", "agent:main:direct:1")] {
        let sandbox = Sandbox::new(json!({"dmScope": scope}));
        sandbox.ingest(&[dm("1", "1", "said-a")]).exits(0);
        sandbox.seed([("subagent:s", json!({"spawnedBy": key}))]);
        let work = json!({"type": "message", "message": {"role": "assistant", "content": "said-b"}});
        sandbox.append_events("agent:main:subagent:s", [work], sandbox.ago(0));
        assert_eq!(exported(&sandbox, "--person telegram:1"), ("a b".to_owned(), json!([])));
        sandbox.run("export out --person discord:1").exits(2);

        sandbox.ingest(&[with(dm("1", "2", "said-x"), json!({"channel": "discord"}))]).exits(0);
        sandbox.ok(&format!("reset {key}"));
        assert_eq!(exported(&sandbox, "--person telegram:1"), (String::new(), json!([key])));
    }
}
