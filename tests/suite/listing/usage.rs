//! `usage`, the cost in `sessions`, and going on from a bookmark.

use serde_json::{Value, json};
use sessionwarden::internals::catalog::Bookmark;

use crate::sandbox::*;

fn message(message: Value) -> Value {
    json!({"type": "message", "message": message})
}

fn prompt(text: &str) -> Value {
    message(json!({"role": "user", "content": text}))
}

fn gateways_prompt(text: &str, source: &str) -> Value {
    message(json!({"role": "user", "content": text, "provenance": {"kind": "internal_system", "sourceTool": source}}))
}

/// Of 1,000 tokens, 600 of them cached.
pub fn answer(cost: f64, at: i64) -> Value {
    let usage = json!({"input": 300, "output": 100, "cacheRead": 500, "cacheWrite": 100, "totalTokens": 1000, "cost": {"total": cost}});
    let model = if cost > 0.0 { "dear" } else { "local" };
    message(
        json!({"role": "assistant", "content": "ok", "provider": "p", "model": model, "usage": usage, "timestamp": at}),
    )
}

fn turn(sandbox: &Sandbox, key: &str, prompt: Value, cost: f64, age: i64) {
    sandbox.append_events(key, [prompt, answer(cost, sandbox.ago(age))], sandbox.ago(age));
}

fn with_sessions(keys: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed_agent("main", 0, keys.iter().map(|key| (key, json!({"age": 20 * DAY}))));
    sandbox
}

/// Each row as `key=cost`.
fn rows(sandbox: &Sandbox, args: &str) -> String {
    let report = sandbox.json(&format!("usage {args}"));
    let row = |row: &Value| {
        format!("{}={}", row["key"].as_str().unwrap_or("?").trim_start_matches("agent:main:"), row["cost"])
    };
    report["usage"].as_array().unwrap().iter().map(row).collect::<Vec<_>>().join(" ")
}

fn cost_in_sessions(sandbox: &Sandbox, key: &str) -> Value {
    sandbox.json(&format!("sessions --key {key}"))["sessions"][0]["cost"].clone()
}

fn lines(events: impl IntoIterator<Item = Value>, id: &str, at: i64) -> String {
    let header = json!({"type": "session", "version": 3, "id": id, "timestamp": iso(at)});
    let linked = events
        .into_iter()
        .enumerate()
        .map(|(n, event)| with(json!({"id": format!("e{n}"), "timestamp": iso(at)}), event));
    [header].into_iter().chain(linked).map(|event| format!("{event}\n")).collect()
}

#[test]
fn it_adds_up_by_each_subject_and_splits_by_what_started_the_turn() {
    let sandbox = with_sessions(&["main", "telegram:group:-1", "cron:j1:run:a", "cron:j1:run:b", "hook:h"]);
    turn(&sandbox, "main", prompt("old"), 64.0, 8 * DAY);
    turn(&sandbox, "main", prompt("hello"), 1.0, 2 * DAY);
    turn(&sandbox, "main", gateways_prompt("[OpenClaw heartbeat poll]", "heartbeat"), 8.0, HOUR);
    turn(&sandbox, "main", gateways_prompt("[OpenClaw cron wake]", "cron"), 0.25, MINUTE);
    turn(&sandbox, "cron:j1:run:a", prompt("[cron:j1 Old name] write it"), 2.0, DAY);
    turn(&sandbox, "cron:j1:run:b", gateways_prompt("[cron:j1 Digest] write it", "cron"), 2.0, HOUR);
    turn(&sandbox, "hook:h", prompt("a build failed"), 0.5, HOUR);
    turn(&sandbox, "telegram:group:-1", prompt("hi"), 0.0, HOUR);
    for (args, expected) in [
        ("", "main=9.25 cron:j1=4.0 hook:h=0.5 telegram:group:-1=null"),
        ("--by Job", "Digest=4.0 ?=0.25"),
        ("--by agent --since 30d", "main=77.75"),
        ("--by model", "p/dear=13.75 p/local=null"),
        ("--by day", "2026-06-15=10.75 2026-06-14=2.0 2026-06-13=1.0"),
        ("--until 2026-06-13", "main=65.0"),
        ("--kind cron,group", "cron:j1=4.0 telegram:group:-1=null"),
        ("--key cron:j1", "cron:j1=4.0"),
        ("--channel telegram", "telegram:group:-1=null"),
        ("--limit 1", "main=9.25"),
    ] {
        assert_eq!(rows(&sandbox, args), expected, "{args}");
    }
    let part = |tokens: u64, cost: f64| json!({"tokens": tokens, "cost": cost});
    let report = sandbox.json("usage");
    assert_eq!(
        report["total"],
        json!({"tokens": 7000, "cost": 13.75, "calls": 7, "inputTokens": 2100, "outputTokens": 700, "cacheReadTokens": 3500,
            "cacheWriteTokens": 700, "unpricedTokens": 1000,
            "people": part(2000, 1.0), "heartbeat": part(1000, 8.0), "cron": part(3000, 4.25), "other": part(1000, 0.5)})
    );
    assert_eq!(report["unpricedModels"], json!(["p/local"]));
    let text = sandbox.ok("usage").says("heartbeat 86%, people 11%, cron 3%").says("cron: Digest").says("$13.75+");
    assert!(!text.says("unknown").says("1.0k tokens of p/local").out.contains('█'));
    let on_terminal = crate::output::on_terminal(&mut sandbox.command("usage"), 80);
    assert!(on_terminal.contains("$9.25    ████████") && on_terminal.contains("$4.00    ███▌"), "{on_terminal}");

    sandbox.configure_worker(json!({"timezone": "Pacific/Kiritimati"}));
    assert_eq!(rows(&sandbox, "--by day --since 2h"), "2026-06-16=10.75");
    sandbox.ok("usage --channel slack").says("No matching session has spent anything");
    sandbox.run("usage --since 1d --until 2d").exits(2).says("swap them");
    sandbox.run("usage --by colour").exits(2).says("session, job, agent, model, day");
}

#[test]
fn a_turn_that_began_before_the_span_keeps_its_trigger() {
    let sandbox = with_sessions(&["main"]);
    turn(&sandbox, "main", prompt("hello"), 1.0, 3 * HOUR);
    turn(&sandbox, "main", prompt("Read HEARTBEAT.md if it exists"), 2.0, 2 * HOUR);
    sandbox.append_events("main", [answer(4.0, sandbox.ago(MINUTE))], sandbox.ago(MINUTE));
    let total = &sandbox.json("usage --since 1h")["total"];
    assert_eq!([&total["cost"], &total["heartbeat"]["cost"]], [4.0, 4.0]);
}

#[test]
fn a_reset_a_deletion_a_restore_and_a_move_neither_lose_nor_double_anything() {
    let (key, sandbox) = ("telegram:direct:1", with_sessions(&["telegram:direct:1"]));
    turn(&sandbox, key, prompt("one"), 1.0, 3 * HOUR);
    sandbox.append_events(key, [json!({"type": "reset", "reason": "new"})], sandbox.ago(2 * HOUR));
    assert_eq!(cost_in_sessions(&sandbox, key), Value::Null);
    turn(&sandbox, key, prompt("two"), 2.0, HOUR);
    turn(&sandbox, key, prompt("three"), 4.0, MINUTE);
    assert_eq!(cost_in_sessions(&sandbox, key), 6.0);
    let first = sandbox.json(&format!("transcript {key}"))["conversations"][0]["id"].as_str().unwrap().to_owned();
    for command in ["reset", "restore", "delete", "restore", &format!("restore --conversation {first}")] {
        sandbox.advance(MINUTE);
        sandbox.ok(&format!("{command} {key}"));
        assert_eq!(rows(&sandbox, ""), "telegram:direct:1=7.0", "{command}");
    }
    assert_eq!(cost_in_sessions(&sandbox, key), 1.0);
    sandbox.ok(&format!("move {key} telegram:direct:2"));
    assert_eq!(rows(&sandbox, ""), "telegram:direct:2=7.0");
    sandbox.ok("erase telegram:direct:2 --yes");
    assert_eq!(rows(&sandbox, ""), "");
}

#[test]
fn a_rewrite_and_a_fork_count_once_and_two_sessions_that_are_alike_both_count() {
    let sandbox = with_sessions(&["direct:a", "direct:twin", "direct:undated"]);
    let original = [prompt("hello"), answer(1.0, sandbox.ago(3 * HOUR))];
    sandbox.append_events("direct:a", original.clone(), sandbox.ago(3 * HOUR));
    sandbox.append_events("direct:twin", original.clone(), sandbox.ago(3 * HOUR));
    sandbox.append_events("direct:a", original.clone(), sandbox.ago(2 * HOUR));
    sandbox.seed_agent("main", 0, [("direct:0-fork", json!({"age": HOUR}))]);
    sandbox.append_events("direct:0-fork", original, sandbox.ago(3 * HOUR));
    turn(&sandbox, "direct:0-fork", prompt("more"), 4.0, MINUTE);

    let output = |text: &str| message(json!({"role": "toolResult", "toolCallId": "t", "content": text}));
    let undated =
        message(json!({"role": "assistant", "content": "ok", "usage": {"input_tokens": 5, "cost": {"total": 0.5}}}));
    let (first, again) = (with(prompt("look"), json!({"id": "p"})), with(output("cut"), json!({"parentId": "p"})));
    let events = [first, output("long"), undated.clone(), again, undated];
    sandbox.append_events("direct:undated", events, sandbox.ago(HOUR));

    assert_eq!(rows(&sandbox, ""), "direct:0-fork=4.0 direct:a=1.0 direct:twin=1.0 direct:undated=0.5");
    assert_eq!(rows(&sandbox, "--key *fork"), "direct:0-fork=4.0");
    assert_eq!(rows(&sandbox, "--since 150m --key direct:a"), "");
    assert_eq!([cost_in_sessions(&sandbox, "direct:a"), cost_in_sessions(&sandbox, "*undated")], [1.0, 0.5]);
}

#[test]
fn a_file_store_gives_the_same_before_and_after_its_import() {
    let sandbox = Sandbox::new(json!({}));
    let (at, folder) = (sandbox.ago(HOUR), "agents/main/sessions");
    let spent = |id: &str, cost: f64| lines([prompt("hello"), answer(cost, at - cost as i64)], id, at - MINUTE);
    let entry = |id: &str| json!({"sessionId": id, "updatedAt": at});
    let index = json!({"agent:main:main": entry("s1"), "agent:main:cron:j": with(entry("s2"), json!({"label": "Cron: Backup"}))});
    sandbox.write(&format!("{folder}/sessions.json"), index.to_string());
    sandbox.write(&format!("{folder}/s1.jsonl"), format!("\u{feff}{}", spent("s1", 1.0).replace('\n', "\r\n\r\n")));
    sandbox.write(&format!("{folder}/s1.jsonl.reset.2026-06-15T11-30-00.000Z"), spent("s1", 2.0));
    sandbox.write(&format!("{folder}/s2.jsonl"), spent("s2", 4.0));
    sandbox.write(&format!("{folder}/s3.jsonl.deleted.2026-06-15T11-30-00.000Z"), spent("s3", 8.0));
    for step in ["status", "import"] {
        sandbox.run(step);
        assert_eq!(rows(&sandbox, ""), "?=8.0 cron:j=4.0 main=3.0", "{step}");
        assert_eq!(rows(&sandbox, "--by job"), "Backup=4.0", "{step}");
        assert_eq!(sandbox.json("sessions --sort cost --limit 1")["sessions"][0]["cost"], 4.0, "{step}");
    }
    assert_eq!(sandbox.entries().len(), 2);
    sandbox.ok("usage").says("(s3: key not known)");
}

#[test]
fn a_figure_that_no_call_can_have_counts_as_not_recorded() {
    let sandbox = with_sessions(&["main"]);
    turn(&sandbox, "main", prompt("hello"), 2.0, 2 * HOUR);
    let mut absurd = answer(1e308, sandbox.ago(HOUR));
    absurd["message"]["usage"]["cost"]["totalOrigin"] = json!("provider-billed");
    absurd["message"]["usage"]["totalTokens"] = json!(1e18);
    absurd["message"]["usage"]["input"] = json!(1e11);
    sandbox.append_events("main", [prompt("again"), absurd], sandbox.ago(HOUR));
    let total = &sandbox.json("usage")["total"];
    assert_eq!([&total["cost"], &total["tokens"], &total["unpricedTokens"]], [&json!(2.0), &json!(1700), &json!(700)]);
    assert_eq!(cost_in_sessions(&sandbox, "main"), 2.0);
}

#[test]
fn compressed_events_and_cold_storage_count() {
    use sha2::{Digest, Sha256};
    let sandbox = with_sessions(&["direct:packed", "direct:cold"]);
    turn(&sandbox, "direct:packed", prompt("hello"), 1.0, HOUR);
    turn(&sandbox, "direct:cold", prompt("hello"), 2.0, 2 * HOUR);
    let (db, packed, cold) = (sandbox.db(), sandbox.entry("direct:packed"), sandbox.entry("direct:cold"));
    let pack = |text: &str| zstd::encode_all(text.as_bytes(), 0).unwrap();
    db.execute_batch("ALTER TABLE transcript_events ADD event_zstd; ALTER TABLE transcript_events ADD navigation_json")
        .unwrap();
    let sql = r#"UPDATE transcript_events SET event_json = NULL, event_zstd = ?2,
        navigation_json = '{"navigation":{"message":{"role":"assistant"}}}' WHERE event_json = ?1"#;
    let answer = &sandbox.events(&packed["sessionId"])[2];
    db.execute(sql, (answer, pack(answer))).unwrap();

    let line = |event: &String| format!("{}\n", json!({"row": {"event_json": event}}));
    let file = pack(&sandbox.events(&cold["sessionId"]).iter().map(line).collect::<String>());
    let (id, checksum) = (cold["sessionId"].as_str().unwrap(), hex::encode(Sha256::digest(&file)));
    let path = sandbox.write("agents/main/sessions/cold/c.jsonl.zst", file);
    db.execute_batch(&format!(
        "DELETE FROM transcript_events WHERE session_id = '{id}';
         CREATE TABLE session_transcript_cold_archives AS SELECT '{id}' AS session_id, 'c.jsonl.zst' AS archive_name,
            '{checksum}' AS archive_sha256, 3 AS event_count, 1 AS archive_bytes, NULL AS archive_blob"
    ))
    .unwrap();
    assert_eq!(rows(&sandbox, ""), "direct:cold=2.0 direct:packed=1.0");
    assert_eq!([cost_in_sessions(&sandbox, "*cold"), cost_in_sessions(&sandbox, "*packed")], [2.0, 1.0]);
    std::fs::remove_file(path).unwrap();
    sandbox.run("usage").exits(3).says("direct:packed").says("restore that file from a backup");
}

#[test]
fn a_damaged_event_is_named_and_the_rest_counts() {
    let sandbox = with_sessions(&["main"]);
    turn(&sandbox, "main", prompt("one"), 1.0, HOUR);
    turn(&sandbox, "main", prompt("two"), 2.0, MINUTE);
    sandbox.db().execute("UPDATE transcript_events SET event_json = '{\"ty' WHERE seq = 2", []).unwrap();
    assert_eq!(sandbox.run("usage --json").exits(3).says("1 damaged event left out").json()["total"]["cost"], 2.0);
}

/// Reads the one transcript on from the bookmark. Gives the costs, and how many events were read.
fn read_on(sandbox: &Sandbox, bookmark: &mut Bookmark) -> (Vec<f64>, usize) {
    let mut costs = Vec::new();
    let events = sessionwarden::internals::change(&sandbox.runner(), &[], |pass| {
        let store = sandbox.store("main");
        let catalog = pass.env.catalog(&store);
        let [transcript] = &catalog.changed_transcripts(instant(0))?[..] else { panic!("not one transcript") };
        catalog.snapshot()?.read_calls(transcript, bookmark, |call| costs.push(call.spend.cost_usd))
    });
    (costs, events.unwrap())
}

#[test]
fn a_bookmark_goes_on_behind_the_last_row_unless_that_has_gone() {
    let sandbox = with_sessions(&["direct:1"]);
    let mut bookmark = Bookmark::new(instant(sandbox.ago(DAY)));
    turn(&sandbox, "direct:1", prompt("old"), 1.0, 3 * DAY);
    turn(&sandbox, "direct:1", prompt("old"), 2.0, 2 * DAY);
    assert_eq!(read_on(&sandbox, &mut bookmark), (vec![], 2));
    assert_eq!(read_on(&sandbox, &mut bookmark), (vec![], 0));
    turn(&sandbox, "direct:1", prompt("new"), 4.0, HOUR);
    assert_eq!(read_on(&sandbox, &mut bookmark), (vec![4.0], 2));
    let cut = "DELETE FROM transcript_events WHERE seq > 4; DELETE FROM transcript_event_identities WHERE seq > 4";
    sandbox.db().execute_batch(cut).unwrap();
    turn(&sandbox, "direct:1", prompt("other"), 8.0, MINUTE);
    assert_eq!(read_on(&sandbox, &mut bookmark).0, [8.0]);
    turn(&sandbox, "direct:1", prompt("last"), 16.0, 1);
    sandbox.ok("delete direct:1");
    assert_eq!(read_on(&sandbox, &mut bookmark), (vec![16.0], 2));
    assert_eq!(read_on(&sandbox, &mut bookmark), (vec![], 0));
}

#[test]
fn a_bookmark_in_a_file_waits_for_a_whole_line() {
    use std::io::Write;
    let (sandbox, mut bookmark) = (Sandbox::new(json!({})), Bookmark::new(instant(0)));
    let at = sandbox.ago(HOUR);
    let path = sandbox.write("agents/main/sessions/s1.jsonl", lines([prompt("hi"), answer(1.0, at)], "s1", at));
    assert_eq!(read_on(&sandbox, &mut bookmark), (vec![1.0], 3));
    let mut file = std::fs::File::options().append(true).open(path).unwrap();
    let line = format!("{}\n", answer(2.0, at + 1));
    file.write_all(&line.as_bytes()[..30]).unwrap();
    assert_eq!(read_on(&sandbox, &mut bookmark), (vec![], 0));
    file.write_all(&line.as_bytes()[30..]).unwrap();
    assert_eq!(read_on(&sandbox, &mut bookmark), (vec![2.0], 1));
}
