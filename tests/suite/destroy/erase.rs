//! `erase`, and the retention action of that name. tests/gateway/live/test_erase.py has real stores.

mod large;

use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::fake_gateway::{DELETE, FakeGateway};
use crate::sandbox::*;

const ID: &str = "770011";
const MARKER: &str = "zanzibar";
const ERASE: &str = "erase --person telegram:770011 --yes";

/// The files, with archives unpacked, that have the marker or the id in their bytes or their name.
fn holders(sandbox: &Sandbox) -> Vec<PathBuf> {
    let holds = |(path, bytes): &(PathBuf, Vec<u8>)| {
        let plain = zstd::decode_all(bytes.as_slice()).unwrap_or_else(|_| bytes.clone());
        let all = [plain.as_slice(), path.as_os_str().as_encoded_bytes()].concat();
        [ID, MARKER].iter().any(|word| memchr::memmem::find(&all, word.as_bytes()).is_some())
    };
    let found = sandbox.snapshot().into_iter().filter(holds).map(|(path, _)| path);
    found.filter(|path| !path.ends_with("openclaw.json") && !path.ends_with("config.json5")).collect()
}

fn legacy_session(sandbox: &Sandbox, id: &str, text: &str) -> Value {
    let at = sandbox.ago(HOUR);
    let lines = [
        json!({"type": "session", "version": 3, "id": id, "timestamp": iso(at)}),
        json!({"type": "message", "id": "a", "parentId": null, "timestamp": iso(at), "message": {"role": "user", "content": text}}),
    ];
    for name in [format!("{id}.jsonl"), format!("{id}.trajectory.jsonl"), format!("{id}.jsonl.bak-1")] {
        sandbox.write(
            &format!("agents/main/sessions/{name}"),
            lines.iter().map(|line| format!("{line}\n")).collect::<String>(),
        );
    }
    json!({"sessionId": id, "updatedAt": at})
}

/// Their text is in an import's originals, a deleted session, an earlier conversation, a carried note, a notice, and
/// among the waiting and the failed messages. So is a bystander's.
fn scattered() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily"}}));
    let index = json!({
        dm_key("2"): legacy_session(&sandbox, "other", "bystander"),
        dm_key(ID): legacy_session(&sandbox, "theirs", MARKER),
    });
    sandbox.write("agents/main/sessions/sessions.json", format!("{index:#}"));
    sandbox.ok("import");
    sandbox.configure_worker(
        json!({"retention": {"rules": [{"key": dm_key(ID), "olderThan": "60s", "action": "delete"}]}}),
    );
    sandbox.ok("cleanup");
    sandbox.configure_worker(json!({"reset": {"carry": 2}}));
    sandbox.ingest(&[dm(ID, "a", MARKER)]).exits(0);
    sandbox.advance(DAY);
    sandbox.ok("--run-once --job daily-reset");
    let late = |peer, text| with(dm(peer, "late", text), json!({"timestamp": "2099-01-01T00:00:00Z"}));
    let notice = json!({"kind": "system", "sessionKey": dm_key(ID), "text": MARKER});
    sandbox.ingest(&[notice, late(ID, MARKER), late("2", "set aside")]).exits(3);
    sandbox.spool(&[dm(ID, "b", MARKER), dm("2", "b", "waiting")]);
    sandbox.spool_file(
        "list.json",
        format!("{:#}", json!([dm("2", "c", "listed"), dm(ID, "c", MARKER), dm(ID, "d", MARKER)])),
    );
    assert!(holders(&sandbox).len() >= 9, "{:?}", holders(&sandbox));
    sandbox
}

impl Sandbox {
    /// As the gateway does it. Returns the file.
    pub fn move_to_cold_storage(&self, session_id: &str) -> PathBuf {
        let events = self.events(&json!(session_id));
        let lines: String = events.iter().map(|event| format!("{}\n", json!({"row": {"event_json": event}}))).collect();
        let packed = zstd::encode_all(lines.as_bytes(), 1).unwrap();
        let (checksum, count, size) = (hex::encode(Sha256::digest(&packed)), events.len(), packed.len());
        let move_out = format!(
            "CREATE TABLE IF NOT EXISTS session_transcript_cold_archives (session_id REFERENCES session_windows ON DELETE CASCADE,
                archive_name, archive_sha256, event_count, archive_bytes, archive_blob);
             INSERT INTO session_transcript_cold_archives
                VALUES ('{session_id}', '{checksum}.jsonl.zst', '{checksum}', {count}, {size}, NULL);
             DELETE FROM transcript_event_identities WHERE session_id = '{session_id}';
             DELETE FROM transcript_events WHERE session_id = '{session_id}'"
        );
        self.db().execute_batch(&move_out).unwrap();
        self.write(&format!("agents/main/sessions/cold/{checksum}.jsonl.zst"), packed)
    }
}

#[track_caller]
fn assert_only_they_are_gone(sandbox: &Sandbox, bystander: &Value) {
    assert_eq!(holders(sandbox), [] as [PathBuf; 0]);
    assert_eq!(&sandbox.json("transcript telegram:direct:2"), bystander);
    assert_eq!(sandbox.json("import --verify")["imports"][0]["verified"], 1);
    assert_eq!(sandbox.set_aside_reasons().len(), 1);
    sandbox.assert_sound();
}

#[test]
fn a_person_leaves_no_byte_behind_and_nobody_else_loses_one() {
    let sandbox = scattered();
    let (before, bystander) = (sandbox.snapshot(), sandbox.json("transcript telegram:direct:2"));
    let places = sandbox.json("erase --person telegram:770011 --dry-run")["places"].to_string();
    for path in holders(&sandbox).iter().filter(|path| path.extension().is_none_or(|end| end != "reason")) {
        assert!(places.contains(path.file_name().unwrap().to_str().unwrap()), "{path:?} is not in {places}");
    }
    sandbox.run("erase --person telegram:770011").exits(2).says("--yes");
    assert!(sandbox.snapshot() == before);

    sandbox.ok(ERASE).says("Erased:");
    assert_only_they_are_gone(&sandbox, &bystander);
    sandbox.ok("history").says("erased 1 session");
    sandbox.ok("--run-once --job spool-ingest").says("2 delivered");
    assert_eq!(sandbox.active_keys(), ["telegram:direct:2"]);
}

#[test]
fn killed_at_any_step_it_finishes_on_the_next_run() {
    let points = ["begun", "after-spool", "after-rows", "after-files", "after-originals", "after-journal"];
    for (number, point) in points.into_iter().enumerate() {
        let sandbox = scattered();
        let bystander = sandbox.json("transcript telegram:direct:2");
        sandbox.crash(ERASE, &format!("erase-{point}"));
        sandbox.ok(if number % 2 == 0 { ERASE } else { "--run-once --job reclaim" });
        assert_only_they_are_gone(&sandbox, &bystander);
    }
}

#[test]
fn beside_a_gateway_the_scrub_may_wait_and_is_then_made_by_the_next_pass() {
    let sandbox = scattered();
    let bystander = sandbox.json("transcript telegram:direct:2");
    // It has not adopted the store, so that cannot be written anew beside it.
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.run("erase telegram:direct:770011 --yes").exits(3).says("still in its file").says("shared database");
    assert_eq!(gateway.keys(DELETE), [dm_key(ID)]);
    sandbox.run(&format!("transcript {}", dm_key(ID))).exits(1);
    drop(gateway);
    sandbox.advance(HOUR);
    sandbox.ok("--run-once --job reclaim");
    assert_only_they_are_gone(&sandbox, &bystander);
}

#[test]
fn links_are_followed_and_a_shared_session_is_left_unless_it_is_named() {
    let sandbox = Sandbox::new(json!({"identityLinks": {"ada": ["telegram:770011", "discord:880022"]}}));
    let in_group = |sender: &str| json!({"channel": "telegram", "peer": {"kind": "group", "id": "-5"}, "sender": {"id": sender}, "text": "hello"});
    let on_discord = with(dm("880022", "a", MARKER), json!({"channel": "discord"}));
    sandbox.ingest(&[dm(ID, "a", MARKER), on_discord, in_group(ID), in_group("2")]).exits(0);
    sandbox.ok(ERASE).says("agent:main:telegram:group:-5: others have written there too");
    assert_eq!(
        (sandbox.active_keys(), sandbox.texts("telegram:group:-5").len()),
        (vec!["telegram:group:-5".into()], 2)
    );
    sandbox.ok(&format!("{ERASE} telegram:group:-5"));
    assert_eq!(holders(&sandbox), [] as [PathBuf; 0]);
}

#[test]
fn an_unknown_name_or_a_held_session_changes_nothing() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([
        ("hook:a", json!({})),
        ("hook:held", json!({})),
        ("hook:pinned", json!({"pinnedAt": 5})),
        ("main", json!({})),
    ]);
    sandbox
        .configure_worker(json!({"retention": {"rules": [{"name": "legal", "key": "hook:held", "keep": "forever"}]}}));
    let before = sandbox.entries();
    sandbox.run("erase hook:a hook:b --yes").exits(2).says("nothing of agent:main:hook:b");
    sandbox.run("erase --person telegram:9 --yes").exits(2).says("no session shows telegram:9");
    sandbox.run("erase --person 9 --yes").exits(2).says("CHANNEL:ID");
    sandbox.run("erase hook:a hook:held --yes").exits(1).says("held by legal");
    sandbox.run("erase hook:pinned --dry-run").exits(1).says("unpin it");
    let _gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.run("erase hook:a main --yes").exits(75).says("stop it");
    assert_eq!(sandbox.entries(), before);
}

#[test]
fn a_rule_erases_even_if_it_is_killed_after_the_deletion_and_spares_a_newer_session() {
    for is_killed in [false, true] {
        let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
        sandbox.ingest(&[dm(ID, "a", MARKER), dm("3", "a", MARKER)]).exits(0);
        sandbox.configure_worker(
            json!({"retention": {"rules": [{"kind": "direct", "olderThan": "9d", "action": "erase"}]}}),
        );
        sandbox.ok("explain").says("if one is running, deletes it, and erases it for good 1d later");
        sandbox.advance(10 * DAY);
        sandbox.ok("--run-once --dry-run").says("erase");
        if is_killed {
            sandbox.crash("--run-once --job retention", "after-settle");
            sandbox.ingest(&[dm("3", "b", "newer")]).exits(0);
        }
        sandbox.ok("--run-once");
        sandbox.advance(DAY);
        sandbox.ok("--run-once");
        assert_eq!(holders(&sandbox), [] as [PathBuf; 0]);
        assert_eq!(sandbox.texts(&dm_key("3")).len(), usize::from(is_killed));
        sandbox.ok("history").says("erased 2 sessions: retention.rules[0]");
    }
}

#[test]
fn an_erasure_that_an_earlier_release_left_unfinished_is_finished() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([(dm_key(ID), json!({"sessionId": "s1"}))]);
    let journal = rusqlite::Connection::open(sandbox.write(JOURNAL, "")).unwrap();
    journal.execute_batch(include_str!("../../formats/4/journal.sql")).unwrap();
    journal.execute_batch(include_str!("../../formats/5/erasure.sql")).unwrap();
    drop(journal);
    sandbox.ok("--run-once --job reclaim").says("1 erased");
    assert_eq!(holders(&sandbox), [] as [PathBuf; 0]);
}

#[test]
fn a_moved_session_takes_its_former_key_along() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[dm(ID, "a", MARKER)]).exits(0);
    sandbox.ok("move telegram:direct:770011 explicit:renamed");
    sandbox.ok("erase explicit:renamed --yes");
    assert_eq!(holders(&sandbox), [] as [PathBuf; 0]);
}

#[test]
fn what_a_move_left_under_the_old_id_or_with_the_old_agent_goes_too() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed_agent("work", 2, [("main", json!({}))]);
    let index = json!({dm_key("2"): legacy_session(&sandbox, "theirs", MARKER)});
    sandbox.write("agents/main/sessions/sessions.json", index.to_string());
    sandbox.ok("import");
    // The gateway knows the id by its first key, so a move gives the transcript another.
    sandbox.gateway_has_run("2026.9.6", 18);
    let shared = rusqlite::Connection::open(sandbox.state.join("state/openclaw.sqlite")).unwrap();
    let placed = format!("SELECT 'theirs' AS session_id, '{}' AS session_key, 'local' AS state", dm_key("2"));
    shared.execute(&format!("CREATE TABLE worker_session_placements AS {placed}"), []).unwrap();
    sandbox.ok("move telegram:direct:2 direct:ada");
    assert_ne!(sandbox.entry("direct:ada")["sessionId"], "theirs");
    sandbox.ok("move direct:ada agent:work:direct:ada");
    sandbox.advance(200 * DAY);
    sandbox.ok("--run-once --job reclaim");
    sandbox.ok("erase agent:work:direct:ada --yes");
    assert_eq!(holders(&sandbox), [] as [PathBuf; 0]);
}

#[test]
fn another_agents_originals_with_the_same_id_stay() {
    let sandbox = Sandbox::new(json!({}));
    let entry = legacy_session(&sandbox, "copied", "in both");
    let transcript = std::fs::read(sandbox.state.join("agents/main/sessions/copied.jsonl")).unwrap();
    sandbox.write("agents/work/sessions/copied.jsonl", transcript);
    for agent in ["main", "work"] {
        let index = json!({format!("agent:{agent}:hook:a"): entry});
        sandbox.write(&format!("agents/{agent}/sessions/sessions.json"), index.to_string());
    }
    sandbox.ok("import");
    let of_work =
        || sandbox.snapshot().into_iter().filter(|(path, _)| path.to_string_lossy().contains("work/sessions"));
    let before: Vec<_> = of_work().collect();
    sandbox.ok("erase agent:main:hook:a --yes");
    assert!(of_work().collect::<Vec<_>>() == before);
}

#[test]
fn a_half_delivered_array_repeats_nothing() {
    for name in ["list.json", "list.jsonl"] {
        let sandbox = Sandbox::new(json!({}));
        sandbox.seed_agent("work", 2, [("main", json!({}))]);
        let without_id = |peer, text| with(dm(peer, "", text), json!({"id": null}));
        let waits = with(without_id(ID, MARKER), json!({"agentId": "work"}));
        let messages = [waits, without_id("2", "once"), without_id("2", "and once")];
        // The second form is indented objects in a row.
        let several = messages.iter().map(|message| format!("{message:#}\n")).collect();
        sandbox.spool_file(name, if name == "list.json" { json!(messages).to_string() } else { several });
        sandbox.run("--run-once --job spool-ingest --agent main").says("2 delivered");
        sandbox.ok(ERASE);
        sandbox.ok("--run-once --job spool-ingest");
        assert_eq!(sandbox.texts(&dm_key("2")), ["once", "and once"]);
        assert_eq!((holders(&sandbox), sandbox.waiting_files()), (vec![], 0));
    }
}

#[test]
fn a_producer_that_has_the_file_open_loses_nothing() {
    let sandbox = Sandbox::new(json!({}));
    let path = sandbox.spool(&[dm(ID, "a", MARKER)]);
    let mut producer = std::fs::File::options().append(true).open(path).unwrap();
    sandbox.ok(ERASE);
    writeln!(producer, "{}", dm("2", "b", "later")).unwrap();
    drop(producer);
    sandbox.ok("--run-once --job spool-ingest");
    assert_eq!((sandbox.texts(&dm_key("2")), holders(&sandbox)), (vec!["later".to_owned()], vec![]));
}

#[test]
fn a_faulty_spool_file_with_others_messages_is_named_and_kept() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("hook:a".to_owned(), json!({})), (dm_key(ID), json!({}))]);
    let list = json!([dm(ID, "a", MARKER), dm("2", "b", "bystander")]);
    let similar_key = json!({"sessionKey": "agent:main:hook:a-b", "text": "bystander", "timestamp": "never"});
    let set_aside = |name: &str, text: &str| sandbox.write(&format!("sessionwarden/spool/failed/{name}"), text);
    let cut = [list.to_string(), format!("{list:#}"), format!("log line\n{list:#}")];
    let cut = cut.iter().enumerate().map(|(n, text)| set_aside(&format!("{n}.json"), text.trim_end_matches(']')));
    let (cut, similar): (Vec<_>, _) = (cut.collect(), set_aside("similar.json", &similar_key.to_string()));
    let remains = sandbox.json(&format!("{ERASE} hook:a"))["remains"].to_string();
    for path in cut.iter().chain([&similar]) {
        assert!(std::fs::read_to_string(path).unwrap().contains("bystander"), "{path:?}");
    }
    assert!(cut.iter().all(|path| remains.contains(path.to_str().unwrap())), "{remains}");
}

#[test]
fn a_cold_transcript_goes_with_its_file() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([(dm_key(ID), json!({"sessionId": "theirs"})), (dm_key("2"), json!({"sessionId": "other"}))]);
    let [theirs, others] = ["theirs", "other"].map(|id| sandbox.move_to_cold_storage(id));
    sandbox.ok(ERASE);
    assert!(!theirs.exists() && others.exists());
    assert_eq!(holders(&sandbox), [] as [PathBuf; 0]);
    sandbox.ok("transcript telegram:direct:2").says("says 1");
}

#[test]
fn a_call_that_is_still_pending_goes_with_its_session() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[with(dm(ID, "a", MARKER), json!({"sender": {"name": MARKER}}))]).exits(0);
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.crash("delete telegram:direct:770011", "before-live-call");
    sandbox.run(ERASE).exits(3).says("still in its file");
    drop(gateway);
    sandbox.advance(HOUR);
    sandbox.ok("--run-once");
    assert_eq!((holders(&sandbox), sandbox.history("delete")), (vec![], vec![]));
}

#[test]
fn a_subagent_in_which_others_have_written_is_left() {
    let sandbox = Sandbox::new(json!({}));
    let child = json!({"spawnedBy": dm_key(ID)});
    sandbox.seed([(dm_key(ID), json!({})), ("subagent:own".into(), child.clone()), ("subagent:bound".into(), child)]);
    sandbox.ingest(&[with(dm("2", "a", "bystander"), json!({"sessionKey": "subagent:bound"}))]).exits(0);
    sandbox.ok(ERASE).says("subagent:bound: others have written there too");
    assert_eq!(sandbox.active_keys(), ["subagent:bound"]);
}

#[test]
fn text_that_stays_in_the_store_is_named() {
    let sandbox = Sandbox::new(json!({}));
    let shared = json!({"sessionId": "shared"});
    sandbox.seed([("hook:a", shared.clone()), ("hook:b", shared), ("hook:c", json!({"sessionId": "own"}))]);
    let gateways_tables = "CREATE TABLE standing_intents AS SELECT 'own' AS source_session_id;
        CREATE TABLE memory_index_chunks AS SELECT 'a part' AS text";
    sandbox.db().execute_batch(gateways_tables).unwrap();
    let erased = sandbox.ok("erase hook:a hook:c --yes").says("agent:main:hook:b: it shares a transcript");
    erased.says("standing intents").says("openclaw memory forget --agent main --session own");
    assert_eq!((sandbox.active_keys(), sandbox.texts("hook:b").len()), (vec!["hook:b".to_owned()], 2));
}

#[test]
fn a_rule_erases_a_half_purged_transcript_although_a_new_session_has_begun() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    let large: Vec<_> = (0..3100).map(|number| dm("3", &number.to_string(), MARKER)).collect();
    sandbox.ingest(&large).exits(0);
    sandbox
        .configure_worker(json!({"retention": {"rules": [{"kind": "direct", "olderThan": "9d", "action": "erase"}]}}));
    sandbox.advance(10 * DAY);
    sandbox.crash("--run-once --job retention", "after-step");
    sandbox.ingest(&[dm("3", "new", "newer")]).exits(0);
    sandbox.ok("reset telegram:direct:3");
    // Beside a gateway the purge is not resumed, so the erasure meets it.
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.advance(DAY);
    sandbox.run("--run-once --job retention").says("1 erased");
    drop(gateway);
    sandbox.advance(HOUR);
    sandbox.ok("--run-once");
    assert_eq!(holders(&sandbox), [] as [PathBuf; 0]);
    sandbox.ok("transcript telegram:direct:3").says("newer");
    sandbox.assert_sound();
}

#[test]
fn a_key_takes_along_the_faulty_messages_that_are_bound_for_it() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[dm(ID, "a", MARKER)]).exits(0);
    let bad_time = |message| with(message, json!({"timestamp": "never"}));
    let to_another_agent = with(dm(ID, "e", "bystander"), json!({"agentId": "work"}));
    let faulty = [
        bad_time(dm(ID, "b", MARKER)),
        with(dm(ID, "c", ""), json!({"text": [MARKER]})),
        bad_time(json!({"kind": "system", "sessionKey": "telegram:direct:770011", "text": MARKER})),
        bad_time(dm("2", "d", &format!("bystander, who knows {ID}"))),
        bad_time(to_another_agent),
    ];
    sandbox.ingest(&faulty).exits(3);
    // As `cat` joins two files that Windows has saved.
    let joined = format!("\u{feff}{}\r\n\u{feff}{}\r\n", dm("2", "f", "waiting"), dm(ID, "f", MARKER));
    sandbox.spool_file("joined.jsonl", joined);
    sandbox.ok("erase telegram:direct:770011 --yes");
    let files_with = |word: &str| {
        sandbox.snapshot().values().filter(|bytes| memchr::memmem::find(bytes, word.as_bytes()).is_some()).count()
    };
    assert_eq!((files_with(MARKER), files_with("bystander")), (0, 2));
    sandbox.ok("--run-once --job spool-ingest");
    assert_eq!(sandbox.active_keys(), ["telegram:direct:2"]);
}

#[test]
fn a_message_with_no_readable_address_is_named_and_kept_if_it_has_the_peers_id() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([(dm_key(ID), json!({})), ("main".into(), json!({}))]);
    let set_aside = |name: &str, text: &str| sandbox.write(&format!("sessionwarden/spool/failed/{name}"), text);
    let doubtful = [
        set_aside("cut.json", dm(ID, "a", MARKER).to_string().trim_end_matches('}')),
        set_aside("no-kind.json", &json!({"channel": "telegram", "peer": {"id": 770011}, "text": MARKER}).to_string()),
    ];
    let nobodys = set_aside("no-peer.json", r#"{"channel": "telegram", "text": "hello", "timestamp": "never"}"#);
    let remains = sandbox.json("erase telegram:direct:770011 main --yes")["remains"].to_string();
    assert!(doubtful.iter().all(|path| path.exists() && remains.contains(path.to_str().unwrap())), "{remains}");
    assert!(nobodys.exists() && !remains.contains("no-peer"), "{remains}");
}
