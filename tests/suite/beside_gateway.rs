//! Beside a gateway's lock and writes, with no gateway to talk to. The real ones are in `tests/gateway`.

use std::os::unix::fs::FileExt;

use rusqlite::Connection;
use serde_json::json;

use crate::sandbox::*;

fn beside(release: &str, shared_schema: u32) -> (Sandbox, GatewayLock) {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "idle", "idleMinutes": 60}}));
    sandbox.gateway_has_run(release, shared_schema);
    let lock = sandbox.hold_gateway_lock();
    (sandbox, lock)
}

#[test]
fn an_idle_worker_lets_a_truncating_checkpoint_through() {
    let (sandbox, _lock) = beside("2026.9.6", 18);
    sandbox.seed([(dm_key("1"), json!({}))]);
    let writer = sandbox.db();
    writer.execute_batch("CREATE TABLE gateways_own (n)").unwrap();
    let _daemon = sandbox.daemon();
    for _ in 0..2 {
        // A reader that stayed on in its snapshot after a job would keep the later write in the WAL.
        sandbox.advance(MINUTE);
        sandbox.wait_for_run("retention");
        writer.execute_batch("INSERT INTO gateways_own VALUES (1)").unwrap();
        let busy: bool = writer.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)).unwrap();
        assert!(!busy);
        assert_eq!(
            sessionwarden::internals::base::sqlite::wal_of(&sandbox.store("main").database).metadata().unwrap().len(),
            0
        );
    }
}

#[test]
fn a_routine_pass_over_600_stores_takes_no_write_lock_and_scans_nothing() {
    let (sandbox, lock) = beside("2026.9.6", 18);
    sandbox.seed_agent("a0", 2, [("direct:1", json!({}))]);
    let first = sandbox.store("a0").database;
    let sql = "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'transcript_events'";
    let events_page: u32 = Connection::open(&first).unwrap().query_row(sql, [], |row| row.get(0)).unwrap();
    // Any integrity scan, or reading of transcripts, would stumble on this page.
    let mut template = std::fs::read(&first).unwrap();
    template[events_page as usize..][..64].fill(0xff);
    std::fs::File::options().write(true).open(&first).unwrap().write_all_at(&template, 0).unwrap();
    assert!(
        Connection::open(&first).unwrap().query_row("PRAGMA quick_check", [], |row| row.get::<_, String>(0))
            != Ok("ok".into())
    );

    let limit = nix::sys::resource::Resource::RLIMIT_NOFILE;
    let (_, most) = nix::sys::resource::getrlimit(limit).unwrap();
    nix::sys::resource::setrlimit(limit, most.min(8192), most).unwrap();
    let hold_write_lock = |number: usize| {
        let (agent, path) = (format!("a{number}"), sandbox.store(&format!("a{number}")).database);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, &template).unwrap();
        let db = Connection::open(path).unwrap();
        db.execute_batch(&format!(
            "PRAGMA synchronous = OFF; UPDATE schema_meta SET agent_id = '{agent}'; BEGIN IMMEDIATE"
        ))
        .unwrap();
        db
    };
    let _writers: Vec<Connection> = (0..600).map(hold_write_lock).collect();

    sandbox.ok("--run-once").says("600 active");
    drop(lock);
    sandbox.advance(10 * MINUTE);
    sandbox.ok("--run-once").says("600 active");
}

#[test]
fn a_gateway_that_runs_but_cannot_be_reached_means_waiting() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let sandbox = Sandbox::with_config(json!({"gateway": {"port": port, "auth": {"token": "made-up-token"}}}));
    sandbox.gateway_has_run("2026.9.6", 18);
    sandbox.seed([("hook:old", json!({"age": 40 * DAY}))]);
    let (_lock, before) = (sandbox.hold_gateway_lock(), sandbox.entries());
    sandbox.spool(&[dm("1", "1", "hello")]);

    sandbox.run("--run-once").exits(75).says(&format!("cannot reach the gateway at ws://127.0.0.1:{port}"));
    assert_eq!((sandbox.entries(), sandbox.waiting_files()), (before, 1));

    let status = sandbox.json("status");
    let way = format!("changes go through its RPC at ws://127.0.0.1:{port}/, logging in by gateway.auth.token");
    assert_eq!(status["gateway"]["detail"], way);
    assert!(status["attention"][0]["problem"].as_str().unwrap().contains("cannot reach the gateway"), "{status}");
    sandbox.write("openclaw.json", json!({"gateway": {"port": port}}).to_string());
    sandbox.ok("status").says("changes wait").says("no token found");
}
