//! Going by a store's real structure: what is written, what is refused, what is read, and what is said about it.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::fake_gateway::{DELETE, FakeGateway, agree};
use crate::sandbox::*;

const KEY: &str = "agent:main:telegram:group:1";

fn store_with(release: &str, sql: &str) -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily"}}));
    sandbox.seed([(KEY, json!({"sessionId": "s1", "age": DAY})), ("main", json!({}))]);
    sandbox.gateway_has_run(release, 18);
    sandbox.db().execute_batch(sql).unwrap();
    sandbox
}

fn numbered(version: u32) -> String {
    format!("PRAGMA user_version = {version}; UPDATE schema_meta SET schema_version = {version};")
}

#[test]
fn a_familiar_structure_is_written_under_any_number_up_to_the_last() {
    let additions = "ALTER TABLE session_nodes ADD optional; ALTER TABLE session_windows ADD other NOT NULL DEFAULT 0;
        CREATE TABLE reactions (session_key NOT NULL REFERENCES session_nodes ON DELETE CASCADE);
        CREATE TABLE apart (a NOT NULL); CREATE TRIGGER its_own AFTER INSERT ON apart BEGIN SELECT 1; END";
    for version in [19, 20, 21, 23] {
        let sandbox = store_with("2026.9.5", &(numbered(version) + additions));
        for command in ["reset", "delete", "restore", "erase --yes"] {
            sandbox.ok(&format!("{command} {KEY}"));
        }
        assert_eq!(sandbox.active_keys(), ["main"]);
    }
}

#[test]
fn nothing_promises_a_write_to_an_unfamiliar_structure() {
    for (sql, why) in [
        (numbered(24).as_str(), "of a later release"),
        ("ALTER TABLE transcript_events ADD message_role", "transcript_events.message_role"),
        ("CREATE TRIGGER new AFTER DELETE ON session_windows BEGIN SELECT 1; END", "unknown trigger new"),
        ("ALTER TABLE session_nodes DROP icon", "lacks session_nodes.icon"),
        (
            "DELETE FROM session_conversations; ALTER TABLE session_conversations ADD owner NOT NULL",
            "unknown column session_conversations.owner",
        ),
        ("CREATE TABLE teams (id PRIMARY KEY); ALTER TABLE session_nodes ADD team REFERENCES teams", "to teams"),
        ("CREATE TABLE claims (session_key REFERENCES session_nodes)", "foreign key from claims"),
    ] {
        let sandbox = store_with("2026.9.6", &(numbered(23) + sql));
        let before = sandbox.entries();
        for command in ["reset", "delete", "delete --dry-run", "erase --yes"] {
            sandbox.run(&format!("{command} {KEY}")).exits(75).says(why).says("start the gateway");
        }
        sandbox.ok("--run-once --job daily-reset --dry-run").says(why);
        let gateway = &sandbox.run("status --json").json()["gateway"];
        assert!(gateway["access"] == "wait" && gateway["detail"].as_str().unwrap().contains(why), "{gateway}");
        let explained = &sandbox.json(&format!("explain {KEY}"))["sessions"][0];
        assert!(explained["reset"]["by"] == "gateway" && explained["obstacle"].as_str().unwrap().contains(why));
        assert_eq!(sandbox.entries(), before);
    }
}

#[test]
fn a_change_of_structure_is_seen_by_the_next_transaction() {
    let sandbox = store_with("2026.9.6", "");
    let error = sessionwarden::internals::change(&sandbox.runner(), &[], |pass| {
        let (env, store) = (pass.env, sandbox.store("main"));
        let (applier, sessions) = (env.applier(&store)?, env.catalog(&store).sessions()?.sessions);
        sandbox.db().execute_batch("CREATE TRIGGER new AFTER UPDATE ON session_nodes BEGIN SELECT 1; END").unwrap();
        let step = sessionwarden::internals::policy::plan::reset_now(&sessions[0], env.capabilities(), env.now());
        applier.apply(&[step.unwrap()])
    });
    assert!(error.unwrap_err().to_string().contains("unknown trigger new"));
}

#[test]
fn no_refusal_advises_starting_a_gateway_that_runs_or_stopping_it_in_vain() {
    let sandbox = store_with("2026.9.9", &numbered(24));
    let _gateway = FakeGateway::start(&sandbox, "2026.9.9", None, agree);
    for command in [format!("move {KEY} telegram:group:2"), "erase main --yes".into(), "status".into()] {
        let ran = sandbox.run(&command);
        let said = format!("{}{}", ran.out, ran.err);
        assert!(said.contains("is not written directly") || said.contains("does not write this store"), "{said}");
        assert!(!["start the gateway", "stop it", "stop the gateway"].iter().any(|step| said.contains(step)), "{said}");
    }
}

#[test]
fn waiting_input_is_read_with_or_without_the_column_of_2026_8_2() {
    let table = "CREATE TABLE session_pending_inputs (session_key, state, accepted_at);";
    let sandbox =
        store_with("2026.8.1", &format!("{table} INSERT INTO session_pending_inputs VALUES ('{KEY}', 'queued', 1)"));
    assert_eq!(sandbox.json(&format!("explain {KEY}"))["sessions"][0]["reset"]["heldBy"], "pending-input");
    assert!(sandbox.run("health --json").json()["findings"].to_string().contains(KEY));
    assert_eq!(sandbox.run("status --json").json()["stores"][0]["error"], Value::Null);
    sandbox.db().execute_batch("ALTER TABLE session_pending_inputs ADD consumed_event_id DEFAULT 'e1'").unwrap();
    sandbox.ok(&format!("reset {KEY}"));
}

/// Puts transcript `s1` into two files of cold storage, as releases after 2026.9.6 do with a large one.
fn split_into_chunks(sandbox: &Sandbox) -> Vec<std::path::PathBuf> {
    let (db, events) = (sandbox.db(), sandbox.events(&json!("s1")));
    let columns = "session_id REFERENCES session_windows ON DELETE CASCADE,
        archive_name, archive_sha256, event_count, archive_bytes, archive_blob";
    db.execute_batch(&format!(
        "CREATE TABLE session_transcript_cold_archives ({columns});
         CREATE TABLE session_transcript_cold_archive_chunks ({columns}, chunk_index);
         INSERT INTO session_transcript_cold_archives VALUES ('s1', 'of-no-file', '', 3, 9, NULL);
         UPDATE transcript_events SET event_json = NULL WHERE session_id = 's1'"
    ))
    .unwrap();
    let add_chunk = |(index, events): (usize, &[String])| {
        let lines = events.iter().map(|event| format!("{}\n", json!({"kind": "event", "row": {"event_json": event}})));
        let bytes = zstd::encode_all(lines.collect::<String>().as_bytes(), 0).unwrap();
        let checksum = hex::encode(Sha256::digest(&bytes));
        let sql =
            "INSERT INTO session_transcript_cold_archive_chunks VALUES ('s1', ?1 || '.jsonl.zst', ?1, ?2, 1, NULL, ?3)";
        db.execute(sql, (&checksum, events.len() as i64, index as i64)).unwrap();
        sandbox.write(&format!("agents/main/sessions/cold/{checksum}.jsonl.zst"), bytes)
    };
    events.chunks(2).enumerate().rev().map(add_chunk).collect()
}

#[test]
fn chunked_cold_storage_and_split_snapshots_are_read() {
    let snapshots = format!(
        r#"CREATE TABLE session_entry_snapshots (session_key, field, value_json);
           INSERT INTO session_entry_snapshots VALUES ('{KEY}', 'skillsSnapshot', '{{"prompt":"p"}}')"#
    );
    let sandbox = store_with("2026.11.10", &(numbered(42) + &snapshots));
    split_into_chunks(&sandbox);
    let shown = sandbox.ok(&format!("transcript {KEY}")).out;
    assert!(shown.find("says 0").unwrap() < shown.find("says 1").unwrap(), "{shown}");
    assert!(sandbox.ok("search says").out.contains("group:1 says 1"));
    sandbox.ok("export out");
    let index = std::fs::read(sandbox.home.path().join("out/agents/main/sessions/sessions.json")).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&index).unwrap()[KEY]["skillsSnapshot"], json!({"prompt": "p"}));
}

#[test]
fn erase_names_a_table_that_it_does_not_know() {
    let sandbox = store_with("2026.9.6", "CREATE TABLE notes (session_id, text); INSERT INTO notes VALUES ('s1', 'x')");
    let erased = sandbox.run(&format!("erase {KEY} --yes --json")).exits(3).says("the table notes").json();
    assert_eq!(erased["leftInDatabase"][0]["tables"], json!([{"table": "notes", "rows": 1}]));
    assert!(!erased["places"].to_string().contains("all that it has"));
    sandbox.ok("erase main --yes").says("the table notes");
}

/// Its delete takes the entry and the transcript, and leaves an archive in a row and in a file.
fn gateway_that_deletes(sandbox: &Sandbox, release: &str) -> FakeGateway {
    let store = sandbox.store("main");
    FakeGateway::start(sandbox, release, None, move |method, params| {
        if method == DELETE {
            let sql = format!(
                "PRAGMA foreign_keys = ON; DELETE FROM session_nodes WHERE session_key = '{KEY}';
                 INSERT INTO session_transcript_archives (session_key, session_id, generation, archive_name, created_at, reason)
                 VALUES ('{KEY}', 's1', 'g', 's1.jsonl.deleted.2026-06-15T12-00-00.000Z.zst', 1, 'deleted')"
            );
            rusqlite::Connection::open(&store.database).unwrap().execute_batch(&sql).unwrap();
            std::fs::create_dir_all(&store.artifacts).unwrap();
            std::fs::write(store.artifacts.join("s1.jsonl.deleted.2026-06-15T12-00-00.000Z.zst"), "").unwrap();
        }
        agree(method, params)
    })
}

#[test]
fn where_the_store_is_not_written_erase_has_the_gateway_delete_and_says_what_is_left() {
    for (version, why) in [(42, "is not written directly"), (23, "with the gateway stopped")] {
        let sandbox = store_with("2026.11.10", &numbered(version));
        let gateway = gateway_that_deletes(&sandbox, "2026.11.10");
        sandbox.ok(&format!("erase {KEY} --dry-run")).says("Would be left in the database").says(why);
        let erased = sandbox.run(&format!("erase {KEY} --yes --json")).exits(3).says(why).json();
        assert_eq!(erased["leftInDatabase"][0]["tables"], json!([{"table": "session_transcript_archives", "rows": 1}]));
        assert_eq!((&erased["unfinished"], gateway.keys(DELETE)), (&json!([]), vec![KEY.to_owned()]));
        assert!(sandbox.archive_files().is_empty());
        let journal = std::fs::read(sandbox.state.join(JOURNAL)).unwrap();
        assert!(!String::from_utf8_lossy(&journal).contains("group:1"));
        assert!(!sandbox.ok(RECLAIM).out.contains("erased"));
    }
}

#[test]
fn an_erasure_takes_the_chunks_of_cold_storage() {
    let sandbox = store_with("2026.11.10", &numbered(42));
    let chunks = split_into_chunks(&sandbox);
    // As a delete that keeps the transcript leaves it.
    let vacate = format!("UPDATE session_nodes SET entry_json = '{{}}', entry_valid = -1 WHERE session_key = '{KEY}'");
    sandbox.db().execute_batch(&vacate).unwrap();
    sandbox.run(&format!("erase {KEY} --yes")).exits(3).says("session_transcript_cold_archive_chunks: 2 rows");
    assert!(chunks.len() == 2 && !chunks.iter().any(|chunk| chunk.exists()));
}

/// By its config, or by its stub alone.
fn in_postgres(is_configured: bool) -> Sandbox {
    let engine = if is_configured { json!({"database": {"engine": "postgres"}}) } else { json!({}) };
    let sandbox = Sandbox::with_config(with(json!({"meta": {"lastTouchedVersion": "2026.11.10"}}), engine));
    sandbox.write("agents/main/agent/openclaw-agent.sqlite", "");
    if !is_configured {
        sandbox.db().execute_batch("CREATE TABLE openclaw_engine_anchor (id)").unwrap();
    }
    sandbox
}

#[test]
fn a_postgres_store_is_named_and_its_stub_is_never_written() {
    for is_configured in [true, false] {
        let sandbox = in_postgres(is_configured);
        let stub = std::fs::read(sandbox.store("main").database).unwrap();
        sandbox
            .write("agents/main/sessions/sessions.json", r#"{"agent:main:main": {"sessionId": "s1", "updatedAt": 1}}"#);
        let commands =
            ["sessions", "search a", "transcript main", "explain", "health", "export out", "import", "cleanup"];
        for command in commands.into_iter().chain(["reset main", "delete main", "erase main --yes", "--run-once"]) {
            assert_ne!(sandbox.run(command).says("PostgreSQL").code, Some(0), "{command}");
        }
        sandbox.run("status").says("PostgreSQL");
        assert!(std::fs::read(sandbox.store("main").database).unwrap() == stub);
        assert!(sandbox.store("main").index.exists());
    }
}

#[test]
fn sessions_in_postgres_are_listed_by_the_gateway_page_by_page() {
    let sandbox = in_postgres(false);
    let _gateway = FakeGateway::start(&sandbox, "2026.11.10", None, |_, params| {
        let offset = params["offset"].as_u64().unwrap();
        let row = json!({"key": format!("agent:main:hook:{offset}"), "sessionId": "s", "updatedAt": offset + 1});
        json!({"sessions": [row], "nextOffset": (offset < 2).then_some(offset + 1)})
    });
    let listed = sandbox.json("sessions --limit 2");
    assert_eq!((&listed["totalCount"], &listed["sessions"][0]["key"]), (&json!(3), &json!("agent:main:hook:2")));
    sandbox.run("archive hook:1").exits(1).says("PostgreSQL");
}

#[test]
fn only_a_permit_opens_a_store_for_writing() {
    let mut folders = vec![std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src")];
    let mut writers = Vec::new();
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let text = std::fs::read_to_string(&path).unwrap_or_default();
            if [".for_writing(", "stores.create(", "Shrinker::open("].iter().any(|call| text.contains(call)) {
                writers.push(path.file_name().unwrap().to_owned());
            }
            folders.extend(path.is_dir().then_some(path));
        }
    }
    writers.sort();
    assert_eq!(writers, ["permit.rs", "pools.rs"]);
}
