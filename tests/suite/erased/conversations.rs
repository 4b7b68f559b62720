//! `erase ID`: one conversation goes from every copy, and the rest of its key stays.

use std::path::PathBuf;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::crash_points::{copy_of, files_with, kill};
use crate::sandbox::*;

const MAIN: &str = "agent:main:main";
const NOWHERE: [PathBuf; 0] = [];

fn said(text: &str) -> Value {
    json!({"type": "message", "message": {"role": "user", "content": text}})
}

/// The main session's transcript `t` has three conversations, the second of which has the secret.
fn three_conversations() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    sandbox.seed_agent("main", 0, [("main", json!({"sessionId": "t"}))]);
    let (reset, summary) = (json!({"type": "reset"}), json!({"type": "compaction", "summary": "of said-secret"}));
    for events in
        [vec![said("said-first")], vec![reset.clone(), said("said-secret"), summary], vec![reset, said("said-last")]]
    {
        sandbox.append_events(MAIN, events, sandbox.now.get());
        sandbox.advance(MINUTE);
    }
    sandbox
}

/// Each text with the id of its conversation.
fn found(sandbox: &Sandbox) -> Vec<String> {
    let matches = sandbox.json("search said- --limit all")["matches"].as_array().unwrap().clone();
    let line = |it: &Value| format!("{} {}", it["conversation"].as_str().unwrap(), it["excerpt"].as_str().unwrap());
    let mut lines: Vec<_> = matches.iter().map(line).collect();
    lines.sort();
    lines
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

/// In the oldest format, which has no ids.
fn old_transcript(id: &str) -> String {
    let (header, reset) = (json!({"type": "session", "id": id}), json!({"type": "reset"}));
    let events = [header, said("said-secret"), reset, said("said-last")].into_iter().zip(0..);
    lines(&Vec::from_iter(events.map(|(event, n)| with(event, json!({"timestamp": iso(at(NOON) - HOUR + n)})))))
}

#[test]
fn one_conversation_goes_and_the_others_keep_their_ids() {
    let sandbox = three_conversations();
    let (entry, before) = (sandbox.entry(MAIN), sandbox.events(&json!("t")));
    sandbox.ok("erase t:2 --dry-run").says("would erase 1 conversation");
    assert_eq!(sandbox.events(&json!("t")), before);
    sandbox.ok("erase t:2 --yes").says("t:2, a conversation of agent:main:main");
    assert_eq!(files_with(&sandbox, "said-secret"), NOWHERE);
    assert_eq!(found(&sandbox), ["t:1 said-first", "t:3 said-last"]);
    assert_eq!(sandbox.json("transcript main")["conversations"].as_array().unwrap().len(), 2);
    assert_eq!(sandbox.entry(MAIN), entry);
    for id in ["t:2", "t:4"] {
        sandbox.run(&format!("erase {id} --yes")).exits(2).says("there is no text of");
    }
    sandbox.assert_sound();
}

#[test]
fn the_current_one_is_reset_and_cannot_be_restored() {
    let sandbox = three_conversations();
    sandbox.ok("erase t:3 --yes").says("which is reset");
    assert_ne!(sandbox.entry(MAIN)["sessionId"], "t");
    sandbox.run("restore main");
    assert_eq!(files_with(&sandbox, "said-last"), NOWHERE);
    sandbox.ok("erase t --yes");
    assert_eq!(files_with(&sandbox, "said-"), NOWHERE);
    assert_eq!(sandbox.active_keys(), ["main"]);
}

#[test]
fn a_pin_or_a_turn_refuses_it() {
    for (field, code, why) in
        [(json!({"pinnedAt": 1}), 1, "is pinned"), (json!({"status": "running"}), 75, "try again")]
    {
        let sandbox = Sandbox::new(json!({}));
        sandbox.seed([("main", with(json!({"sessionId": "t"}), field))]);
        sandbox.run("erase t:1 --yes").exits(code).says("nothing was erased").says(why);
        assert_eq!(sandbox.texts(MAIN).len(), 2);
    }
}

#[test]
fn beside_a_later_release_it_says_what_is_needed() {
    let sandbox = three_conversations();
    sandbox.db().execute_batch("ALTER TABLE session_nodes ADD COLUMN snapshot_revision INTEGER").unwrap();
    let ran = sandbox.run("erase t:2 --yes").says("nothing was erased").says("upgrade sessionwarden");
    ran.exits(1);
    assert_eq!(found(&sandbox), ["t:1 said-first", "t:2 said-secret", "t:3 said-last"]);
}

#[test]
fn a_note_that_quotes_it_goes_and_another_stays() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily"}}));
    sandbox.configure_worker(json!({"reset": {"carry": 2}}));
    let mut ids = Vec::new();
    for text in ["said-secret", "said-second"] {
        sandbox.ingest(&[dm("1", text, text)]).exits(0);
        ids.push(sandbox.entry(&dm_key("1"))["sessionId"].as_str().unwrap().to_owned());
        sandbox.advance(DAY);
        sandbox.ok("--run-once --job daily-reset");
    }
    assert!(sandbox.events(&json!(ids[1])).concat().contains("said-secret"));
    sandbox.ok(&format!("erase {}:1 --yes", ids[0]));
    assert_eq!(files_with(&sandbox, "said-secret"), NOWHERE);
    assert!(sandbox.events(&sandbox.entry(&dm_key("1"))["sessionId"]).concat().contains("said-second"));
}

#[test]
fn copies_go_but_not_the_same_words_said_again() {
    let sandbox = three_conversations();
    let message =
        |at: i64| json!({"type": "message", "message": {"role": "user", "content": "said-twice", "timestamp": at}});
    let (reset, first) = (json!({"type": "reset"}), sandbox.now.get());
    for copied in [true, true, false] {
        let now = sandbox.now.get();
        sandbox.append_events(MAIN, [reset.clone(), message(if copied { first } else { now })], now);
        sandbox.advance(MINUTE);
    }
    sandbox.ok("erase t:4 --yes");
    assert_eq!(found(&sandbox).last().unwrap(), "t:6 said-twice");
    assert_eq!(sandbox.events(&json!("t")).concat().matches("said-twice").count(), 1);
}

#[test]
fn a_transcript_that_no_session_claims_goes_in_part_and_then_whole() {
    let sandbox = three_conversations();
    sandbox.ok("erase t --yes");
    let path = sandbox.write("agents/main/sessions/lost.jsonl.reset.2026-05-02T10-00-00.000Z", old_transcript("lost"));
    sandbox.ok("erase lost:1 --yes").says("no session claims");
    assert_eq!(files_with(&sandbox, "said-secret"), NOWHERE);
    assert_eq!(found(&sandbox), ["lost:2 said-last"]);
    sandbox.ok("erase lost --yes");
    assert!(!path.exists());
}

#[test]
fn a_torn_line_goes_only_with_its_own_conversation() {
    let sandbox = three_conversations();
    let mut lines: Vec<_> = old_transcript("lost").lines().map(String::from).collect();
    lines[3] = r#"{"type":"message","message":{"role":"user","content":"torn-newer"#.into();
    lines.insert(2, r#"{"type":"message","message":{"role":"user","content":"torn-older"#.into());
    let path = sandbox.write("agents/main/sessions/lost.jsonl.reset.2026-05-02T10-00-00.000Z", lines.join("\n"));
    sandbox.ok("erase lost:1 --yes");
    let left = std::fs::read_to_string(path).unwrap();
    assert!(left.contains("torn-newer") && !left.contains("torn-older") && !left.contains("said-secret"), "{left}");
}

#[test]
fn a_torn_line_goes_from_an_archive_that_has_a_row_too() {
    let sandbox = three_conversations();
    sandbox.seed([("explicit:a", json!({"sessionId": "lost"}))]);
    sandbox.ok("delete explicit:a");
    let torn = old_transcript("lost").replacen("\n", "\n{\"message\":\"torn-secret\n", 1);
    let (db, packed) = (sandbox.db(), zstd::encode_all(torn.as_bytes(), 0).unwrap());
    let sql = "UPDATE session_transcript_archives SET archive_blob = ?, archive_sha256 = ? RETURNING archive_name";
    let name: String = db.query_row(sql, (&packed, hex::encode(Sha256::digest(&packed))), |row| row.get(0)).unwrap();
    drop(db);
    let path = sandbox.write(&format!("agents/main/sessions/{name}"), packed);
    sandbox.ok("erase lost:1 --yes");
    let left = String::from_utf8(zstd::decode_all(std::fs::File::open(path).unwrap()).unwrap()).unwrap();
    assert!(left.contains("said-last") && !left.contains("-secret"), "{left}");
}

#[test]
fn an_event_that_cannot_be_read_is_named_before_and_after() {
    let sandbox = three_conversations();
    let sql = "UPDATE transcript_events SET event_json = event_json || CAST(x'ff' AS TEXT) WHERE event_json LIKE '%compaction%'";
    assert_eq!(sandbox.db().execute(sql, []), Ok(1));
    sandbox.ok("erase t --dry-run").says("what cannot be read");
    sandbox.run("erase t --yes").exits(3).says("this may hold erased text");
}

#[test]
fn the_progress_of_its_deliveries_goes_with_them() {
    let sandbox = three_conversations();
    let sent_at = at(NOON) + MINUTE;
    let sql = format!(
        "CREATE TABLE conversation_deliveries (operation_id, source_session_key, created_at, status);
         CREATE TABLE IF NOT EXISTS cache_entries (scope, key, value_json);
         INSERT INTO conversation_deliveries VALUES ('op', '{MAIN}', {sent_at}, 'sent'), ('later', '{MAIN}', {sent_at} * 2, 'sent');
         INSERT INTO cache_entries (scope, key, value_json)
         VALUES ('conversation-progress', 'op', 'said-secret'), ('conversation-progress', 'later', 'stays-here')"
    );
    sandbox.db().execute_batch(&sql).unwrap();
    sandbox.ok("erase t:2 --yes");
    assert_eq!((files_with(&sandbox, "said-secret").len(), files_with(&sandbox, "stays-here").len()), (0, 1));
}

#[test]
fn a_persons_erasure_counts_the_transcripts_that_it_cannot_judge() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[dm("770011", "1", "hello")]).exits(0);
    let path = sandbox.write("agents/main/sessions/lost.jsonl.reset.2026-05-02T10-00-00.000Z", old_transcript("lost"));
    sandbox.ok("erase --person telegram:770011 --dry-run").says("Not judged");
    assert_eq!(sandbox.json("erase --person telegram:770011 --yes")["unjudged"], json!(["lost"]));
    assert!(path.exists());
}

/// Imported, with the gateway's copies beside it.
fn imported() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    let index = json!({"agent:main:direct:ada": {"sessionId": "t", "updatedAt": sandbox.now.get(), "goal": "a goal"}});
    sandbox.write("agents/main/sessions/sessions.json", index.to_string());
    for name in ["t.jsonl", "t.jsonl.bak-1", "t.checkpoint.c.jsonl"] {
        sandbox.write(&format!("agents/main/sessions/{name}"), old_transcript("t"));
    }
    sandbox.write("agents/main/sessions/t.trajectory.jsonl", r#"{"prompt":"said-secret"}"#);
    sandbox.ok("import");
    sandbox
}

#[test]
fn an_imports_originals_lose_it_and_still_verify() {
    let sandbox = imported();
    sandbox.ok("erase t:1 --yes");
    assert_eq!(files_with(&sandbox, "said-secret"), NOWHERE);
    assert!(files_with(&sandbox, "said-last").iter().any(|path| path.ends_with("t.jsonl")));
    sandbox.ok("import --verify");
}

#[test]
fn killed_at_any_point_it_is_finished_and_the_archive_still_restores() {
    let (deleted, current) = (imported(), three_conversations());
    deleted.ok("delete direct:ada");
    for (prepared, id, gone) in [(deleted, "t:1", "said-secret"), (current, "t:3", "said-last")] {
        let mut expected = found(&prepared);
        expected.retain(|line| !line.contains(gone));
        for number in 1.. {
            let sandbox = copy_of(&prepared);
            let is_killed = kill(&sandbox, &format!("erase {id} --yes"), number);
            sandbox.ok("--run-once");
            assert_eq!(files_with(&sandbox, gone), NOWHERE, "at point {number}");
            assert_eq!(found(&sandbox), expected, "at point {number}");
            if id == "t:1" {
                sandbox.ok("restore direct:ada");
                assert_eq!(found(&sandbox), expected, "at point {number}");
                assert_eq!(files_with(&sandbox, gone), NOWHERE, "at point {number}");
            } else {
                assert_eq!(sandbox.history("reset").len(), 1, "at point {number}");
            }
            sandbox.assert_sound();
            if !is_killed {
                assert!(number > 5);
                break;
            }
        }
    }
}
