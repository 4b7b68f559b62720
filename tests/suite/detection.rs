//! Seeing a gateway that runs, by every sign that one gives.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};
use sessionwarden::internals::base::{Clock, sqlite};

use crate::fake_gateway::{FakeGateway, agree};
use crate::sandbox::*;

const DELETE: &str = "delete hook:a";

/// With a port on which nothing listens.
fn stopped() -> Sandbox {
    let sandbox = Sandbox::with_config(json!({"gateway": {"port": 1, "auth": {"token": "made-up-token"}}}));
    sandbox.seed([("hook:a", json!({}))]);
    sandbox.gateway_has_run("2026.9.6", 18);
    sandbox
}

fn runs(sandbox: &Sandbox) -> bool {
    sandbox.run("status --json").json()["gateway"]["running"].as_bool().unwrap()
}

#[track_caller]
fn assert_not_written(sandbox: &Sandbox) {
    assert!(runs(sandbox));
    sandbox.run(DELETE).exits(75);
    assert_eq!(sandbox.active_keys(), ["hook:a"]);
}

fn lock_folder(uid_offset: u32) -> String {
    format!("tmp/openclaw-{}", nix::unistd::geteuid().as_raw() + uid_offset)
}

fn host() -> String {
    nix::unistd::gethostname().unwrap().into_string().unwrap()
}

/// This process, as a gateway would name itself.
fn ourselves() -> Value {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let started: u64 = stat.rsplit_once(')').unwrap().1.split_whitespace().nth(19).unwrap().parse().unwrap();
    json!({"pid": std::process::id(), "startTime": started, "ownerId": "o", "role": "gateway", "port": 1})
}

fn namespace(changes: Value) -> Value {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    let inode = std::fs::metadata("/proc/self/ns/pid").unwrap().ino().to_string();
    let ours = json!({"platform": "linux", "host": host(), "identity": boot.trim(), "pidNsInode": inode});
    json!({"processNamespace": with(ours, changes)})
}

fn put_lease(sandbox: &Sandbox, process: Value, port: u16, expires_in: i64) {
    let (db, now) = (sandbox.shared_db(), Clock::System.now().millis());
    db.execute_batch(
        "DROP TABLE IF EXISTS state_leases; CREATE TABLE state_leases (scope, owner, expires_at, payload_json)",
    )
    .unwrap();
    let payload = json!({"owner": process, "port": port}).to_string();
    db.execute("INSERT INTO state_leases VALUES ('gateway-owner', 'o', ?, ?)", (now + expires_in, payload)).unwrap();
}

#[test]
fn an_owner_file_counts_unless_its_process_is_provably_dead() {
    let dead = || with(ourselves(), json!({"pid": i32::MAX}));
    for (owner, is_running) in [
        (ourselves(), true),
        (with(ourselves(), namespace(json!({}))), true),
        (with(dead(), namespace(json!({"pidNsInode": "1"}))), true),
        (with(dead(), namespace(json!({"host": "elsewhere", "identity": "another boot"}))), true),
        (json!("half written"), true),
        (dead(), false),
        (with(dead(), namespace(json!({}))), false),
        (with(ourselves(), json!({"startTime": 1})), false),
        (with(ourselves(), namespace(json!({"identity": "an earlier boot"}))), false),
    ] {
        for name in ["state.0123456789abcdef.lock", "gateway.state.lock"] {
            let sandbox = stopped();
            sandbox.write(&format!("{}/{name}", lock_folder(0)), owner.to_string());
            assert_eq!(runs(&sandbox), is_running, "{name}: {owner}");
            sandbox.run(DELETE).exits(if is_running { 75 } else { 0 });
            assert_eq!(sandbox.entries().len(), usize::from(is_running));
        }
    }
}

#[test]
fn an_owner_file_that_appears_after_the_plan_stops_the_next_transaction() {
    let sandbox = stopped();
    let error = sessionwarden::internals::change(&sandbox.runner(), &[], |pass| {
        let (env, store) = (pass.env, sandbox.store("main"));
        let (applier, sessions) = (env.applier(&store)?, env.catalog(&store).sessions()?.sessions);
        sandbox.write(&format!("{}/state.0123456789abcdef.lock", lock_folder(1000)), ourselves().to_string());
        let step = sessionwarden::internals::policy::plan::reset_now(&sessions[0], env.capabilities(), env.now());
        applier.apply(&[step.unwrap()])
    });
    assert!(error.unwrap_err().to_string().contains("the gateway has started"));
}

#[test]
fn a_lock_under_another_user_id_is_seen() {
    let sandbox = stopped();
    let lock = sandbox.hold_gateway_lock();
    std::fs::rename(sandbox.state.join(lock_folder(0)), sandbox.state.join(lock_folder(1000))).unwrap();
    assert_not_written(&sandbox);

    // Its lock may be that of a virtual machine's kernel, which we cannot see.
    drop(lock);
    let note = json!({"pid": i32::MAX, "ownerId": "o"}).to_string();
    let note = sandbox.write(&format!("{}/gateway.state.lock", lock_folder(1000)), note);
    assert_not_written(&sandbox);
    put_lease(&sandbox, json!({"pid": 7, "host": "container"}), 1, -1);
    assert!(!runs(&sandbox));

    // A clean stop leaves the folder and the empty lock.
    sandbox.gateway_has_run("2026.8.2", 15);
    assert!(runs(&sandbox));
    std::fs::remove_file(note).unwrap();
    sandbox.ok(DELETE);
}

#[test]
fn the_lease_counts_until_it_expires_or_its_process_is_dead() {
    let sandbox = stopped();
    for process in [json!({"pid": i32::MAX, "host": "container"}), json!({"pid": std::process::id(), "host": host()})] {
        put_lease(&sandbox, process.clone(), 1, HOUR);
        assert_not_written(&sandbox);
        put_lease(&sandbox, process, 1, -1);
        assert!(!runs(&sandbox));
    }
    put_lease(&sandbox, json!({"pid": i32::MAX, "host": host()}), 1, HOUR);
    sandbox.ok(DELETE);
}

#[test]
fn whatever_listens_on_the_port_may_be_the_gateway_of_any_release() {
    let (sandbox, listener) = (stopped(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    sandbox.write("openclaw.json", json!({"gateway": {"port": listener.local_addr().unwrap().port()}}).to_string());
    assert_not_written(&sandbox);
    assert_eq!(sandbox.run("status --json").json()["gateway"]["fileBacked"], false);
    drop(listener);
    sandbox.ok(DELETE);
}

#[test]
fn a_copy_of_a_running_gateways_directory_can_be_changed() {
    let (original, copy) = (stopped(), stopped());
    let gateway = FakeGateway::start(&original, "2026.9.6", None, agree);
    let config = std::fs::read(original.state.join("openclaw.json")).unwrap();
    let port = serde_json::from_slice::<Value>(&config).unwrap()["gateway"]["port"].as_u64().unwrap() as u16;
    copy.write("openclaw.json", config);
    let owner = with(ourselves(), json!({"stateDir": original.state, "port": port}));
    copy.write(&format!("{}/state.0123456789abcdef.lock", lock_folder(0)), owner.to_string());
    put_lease(&copy, json!({"pid": owner["pid"], "startedAt": owner["startTime"], "host": host()}), port, HOUR);
    copy.ok(DELETE);
    assert_eq!((copy.entries().len(), original.entries().len(), gateway.changes()), (0, 1, Vec::new()));
}

#[test]
fn a_database_with_a_rollback_journal_is_read_with_locks() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.sqlite");
    let writer = rusqlite::Connection::open(&path).unwrap();
    writer.execute_batch("CREATE TABLE said (text); INSERT INTO said VALUES ('committed')").unwrap();
    let read = || {
        let db = sqlite::open_for_reading(&path, sqlite::Locking::Never).unwrap();
        db.busy_timeout(std::time::Duration::ZERO).unwrap();
        db.query_row("SELECT text FROM said", [], |row| row.get::<_, String>(0)).map_err(|error| error.to_string())
    };
    // With so small a cache the pages go into the file before the commit.
    let spill =
        "PRAGMA cache_size = 1; BEGIN; UPDATE said SET text = 'not yet'; CREATE TABLE filler AS SELECT zeroblob(4e6)";
    writer.execute_batch(spill).unwrap();
    assert_eq!(read(), Err("database is locked".into()));
    writer.execute_batch("ROLLBACK").unwrap();
    assert_eq!(read(), Ok("committed".into()));

    writer.execute_batch("PRAGMA journal_mode = WAL").unwrap();
    drop(writer);
    assert_eq!(read(), Ok("committed".into()));
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}
