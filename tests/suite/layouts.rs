//! Finding the stores that the gateway finds, and leaving alone what is not ours to move.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, params};
use serde_json::{Value, json};
use sha2::Digest;

use crate::legacy_files::*;
use crate::sandbox::*;

impl Sandbox {
    fn set_store(&self, store: &str, agents: Value) {
        self.write("openclaw.json", json!({"session": {"store": store}, "agents": agents}).to_string());
    }

    /// One session for `main` and one for `b`, wherever the config puts them.
    fn greet_both(&self) {
        self.ingest(&["main", "b"].map(|agent| with(dm("1", agent, agent), json!({"agentId": agent})))).exits(0);
    }

    fn listed_keys(&self, args: &str) -> Vec<String> {
        let listed = self.json(&format!("sessions {args}"));
        let rows = listed["sessions"].as_array().unwrap().iter();
        let mut keys: Vec<_> = rows.map(|row| row["key"].as_str().unwrap().to_owned()).collect();
        keys.sort();
        keys
    }

    fn in_home(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Makes the directory 2026.9.6's, with more in its shared database.
    fn gateway_records(&self, sql: &str) -> Connection {
        self.gateway_has_run("2026.9.6", 18);
        let db = self.shared_db();
        db.execute_batch(sql).unwrap();
        db
    }
}

const BOTH: [&str; 2] = ["agent:b:main", "agent:main:main"];

fn two_agents() -> Value {
    json!({"list": [{"id": "main", "default": true}, {"id": "b"}]})
}

fn with_store(store: &str) -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    sandbox.set_store(store, two_agents());
    sandbox.greet_both();
    sandbox
}

#[test]
fn every_spelling_of_session_store_leads_to_the_gateways_files() {
    for (store, files) in [
        ("~/s/{agentId}.sqlite", ["s/main.sqlite", "s/b.sqlite"]),
        ("~/s/all.sqlite", ["s/all.sqlite"; 2]),
        ("~/s/nowhere/../chats", ["s/chats.sqlite", "s/chats.b.sqlite"]),
        ("~/s/a.b.json", ["s/a.b.sqlite", "s/a.b.b.sqlite"]),
        ("${OPENCLAW_STATE_DIR}/c.json", [".openclaw/c.sqlite", ".openclaw/c.b.sqlite"]),
        (
            "~/agents/{agentId}/agent/openclaw-agent.sqlite",
            ["agents/main/agent/openclaw-agent.sqlite", "agents/b/agent/openclaw-agent.sqlite"],
        ),
    ] {
        let sandbox = with_store(store);
        assert!(files.iter().all(|file| sandbox.in_home(file).exists()), "{store}");
        assert_eq!(sandbox.listed_keys("--all-agents"), BOTH, "{store}");
        sandbox.ok("--run-once");
        sandbox.ok("import --recover");
        assert_eq!(sandbox.listed_keys("--all-agents"), BOTH, "{store}");
    }
}

#[test]
fn agents_that_share_a_database_see_and_change_only_their_own_sessions() {
    let sandbox = with_store("~/all.sqlite");
    let hook =
        |agent: &str| json!({"id": format!("h{agent}"), "sessionKey": format!("agent:{agent}:hook:x"), "text": "x"});
    sandbox.ingest(&[hook("main"), hook("b")]).exits(0);
    assert_eq!(sandbox.listed_keys("--agent b"), ["agent:b:hook:x", "agent:b:main"]);
    sandbox.advance(40 * DAY);
    sandbox.ok("cleanup --agent b");
    assert_eq!(sandbox.listed_keys("--all-agents"), ["agent:b:main", "agent:main:hook:x", "agent:main:main"]);
    sandbox.ok("restore agent:b:hook:x");
    sandbox.ok("export out");
    let exported = fs::read_to_string(sandbox.in_home("out/agents/b/sessions/sessions.json")).unwrap();
    assert!(exported.contains("agent:b:hook:x") && !exported.contains("agent:main:"));

    sandbox.set_store("~/all.sqlite", json!({"list": [{"id": "c"}]}));
    assert_eq!(sandbox.listed_keys("--all-agents").len(), 4);
}

#[test]
fn any_agent_may_be_the_first_in_a_shared_database_and_no_limit_destroys_there() {
    let limits = json!({"resetArchiveRetention": "1d", "maxDiskBytes": "1kb"});
    let sandbox = Sandbox::with_config(
        json!({"session": {"store": "~/all.sqlite", "maintenance": limits}, "agents": two_agents()}),
    );
    sandbox.ingest(&[json!({"id": "h", "sessionKey": "agent:b:hook:x", "text": "x"})]).exits(0);
    for _ in 0..2 {
        sandbox.advance(40 * DAY);
        sandbox.ok("--run-once");
    }
    assert_eq!((sandbox.history("delete").len(), sandbox.history("destroy").len()), (1, 0));
    sandbox.ok("restore agent:b:hook:x");
}

#[test]
fn status_names_a_store_that_session_store_no_longer_leads_to() {
    let sandbox = Sandbox::new(json!({"store": "~/s/{agentId}.json"}));
    sandbox.seed([("main", json!({}))]);
    sandbox.run("status").says("agents/main/agent/openclaw-agent.sqlite has sessions of agent main");
}

#[test]
fn a_database_stays_with_the_agent_that_it_records() {
    let sandbox = with_store("~/s/sessions.json");
    let explicit = json!({"ownership": "explicit", "defaults": {"systemAgent": {"agentId": "b"}}, "entries": {"main": {}, "b": {}}});
    for agents in [explicit, json!({"list": [{"id": "b"}]}), json!({"list": [{"id": "c"}]})] {
        sandbox.set_store("~/s/sessions.json", agents);
        assert_eq!(sandbox.listed_keys("--all-agents"), BOTH);
    }
    fs::rename(sandbox.in_home("s/openclaw-agent.b.sqlite"), sandbox.in_home("s/openclaw-agent.b.3.sqlite")).unwrap();
    assert_eq!(sandbox.listed_keys("--agent b"), ["agent:b:main"]);
}

#[test]
fn another_programs_database_with_the_same_name_is_left_alone() {
    let sandbox = Sandbox::new(json!({}));
    let theirs = sandbox.write("../s/chats.sqlite", "");
    Connection::open(&theirs).unwrap().execute_batch("CREATE TABLE recipes (name)").unwrap();
    let before = fs::read(&theirs).unwrap();
    sandbox.set_store("~/s/chats.json", two_agents());
    sandbox.greet_both();
    assert!(sandbox.in_home("s/chats.main.sqlite").exists() && fs::read(&theirs).unwrap() == before);
}

#[test]
fn a_relative_store_starts_where_the_gateway_has_registered_it() {
    let sandbox = with_store("~/its-folder/data/sessions.json");
    sandbox.set_store("./data/sessions.json", two_agents());
    let db = sandbox.gateway_records("CREATE TABLE agent_databases (agent_id, path)");
    let database = sandbox.in_home("its-folder/data/openclaw-agent.sqlite");
    db.execute("INSERT INTO agent_databases VALUES ('main', ?)", [database.to_str()]).unwrap();
    assert_eq!(sandbox.listed_keys("--all-agents"), BOTH);
}

#[test]
fn agents_that_the_config_does_not_name_are_found_by_their_folders() {
    let sandbox = with_store("~/s/agents/{agentId}/sessions/sessions.json");
    sandbox.set_store("~/s/agents/{agentId}/sessions/sessions.json", json!({}));
    for agent in ["old", "work", "deleted"] {
        sandbox.seed_agent(agent, 1, [("main", json!({}))]);
    }
    let agents = sandbox.state.join("agents");
    fs::rename(agents.join("work"), agents.join("Work")).unwrap();
    std::os::unix::fs::symlink("old", agents.join("link")).unwrap();
    sandbox.write("agents/old.bak/agent/openclaw-agent.sqlite", fs::read(sandbox.store("old").database).unwrap());
    sandbox.gateway_records(
        "CREATE TABLE agent_deletion_journal (agent_id); INSERT INTO agent_deletion_journal VALUES ('deleted')",
    );
    assert_eq!(
        sandbox.listed_keys("--all-agents"),
        ["agent:b:main", "agent:main:main", "agent:old:main", "agent:work:main"]
    );
    sandbox.ok("--run-once");
}

#[test]
fn an_index_in_the_usual_place_is_imported_whatever_session_store_says() {
    let sandbox = with_store("~/s/{agentId}/sessions.json");
    sandbox.put_legacy(&[Old::new("a", 2)]);
    sandbox.put_files("sessions", &files_of(&[Old::new("c", 2).keyed("agent:b:explicit:c")]));
    sandbox.ok("--run-once --job legacy-import");
    assert!(!sandbox.store("main").index.exists());
    assert_eq!(sandbox.listed_keys("--all-agents"), ["agent:b:explicit:c", BOTH[0], "agent:main:explicit:a", BOTH[1]]);
}

#[test]
fn a_shared_index_shows_no_agent_anothers_sessions() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.set_store("~/s/sessions.json", two_agents());
    sandbox.put_files("../s", &files_of(&[Old::new("a", 2).keyed("agent:main:main"), Old::new("c", 2).keyed("dm:7")]));
    assert_eq!(sandbox.listed_keys("--agent b"), [""; 0]);
    assert_eq!(sandbox.listed_keys("--agent main").len(), 2);
}

#[test]
fn a_file_that_is_no_index_is_never_moved() {
    let donor = Sandbox::new(json!({}));
    donor.seed([("main", json!({}))]);
    let database = fs::read(donor.store("main").database).unwrap();
    for (name, content, error) in [
        ("all.db", &database[..], "is a SQLite database"),
        ("sessions.json", &database[..], "is a SQLite database"),
        ("notes.txt", b"buy milk", "no session can be read"),
        ("package.json", br#"{"scripts": {"test": "true"}}"#, "no session can be read"),
    ] {
        let sandbox = Sandbox::new(json!({"store": format!("~/s/{name}")}));
        let file = sandbox.write(&format!("../s/{name}"), content);
        for args in ["--run-once --job legacy-import", "import", "import --recover"] {
            assert_ne!(sandbox.run(args).says(error).code, Some(0));
            assert!(fs::read(&file).unwrap() == content);
        }
    }
}

fn record_as_kept(sandbox: &Sandbox, index: &Path, by_the_gateways_path: &Path) {
    let bytes = fs::read(index).unwrap();
    let table =
        "CREATE TABLE migration_sources (migration_kind, source_path, source_sha256, source_size_bytes, imported_at)";
    let receipt = params![by_the_gateways_path.to_str(), hex::encode(sha2::Sha256::digest(&bytes)), bytes.len() as i64];
    let insert = "INSERT INTO migration_sources VALUES ('deferred-plugin-session-import', ?, ?, ?, 1)";
    sandbox.gateway_records(table).execute(insert, receipt).unwrap();
}

#[test]
fn an_index_that_the_gateway_keeps_is_not_imported_again() {
    let sandbox = Sandbox::with_legacy(&[Old::new("deleted-since", 2)]);
    sandbox.seed([("main", json!({})), ("hook:old", json!({"age": 99 * DAY}))]);
    let index = sandbox.store("main").index;
    for path in [Path::new("/another/mount/sessions.json"), &index] {
        record_as_kept(&sandbox, &index, path);
        sandbox.ok("--run-once");
        sandbox.ok("import --recover").says("keeps it for a plugin");
        assert!(!sandbox.ok("status").out.contains("will not start"));
        assert_eq!(sandbox.listed_keys(""), ["agent:main:main"]);
        assert!(index.exists() && index.with_file_name("id-deleted-since.jsonl").exists());
    }

    // Once it differs the gateway refuses it, and only the operator can say that it is wanted.
    sandbox.put_legacy(&[Old::new("new", 2)]);
    sandbox.run("--run-once --job legacy-import").exits(75).says("an earlier version");
    sandbox.ok("import");
    assert!(sandbox.active_keys().contains(&"explicit:new".to_owned()));
}
