//! Giving space back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rusqlite::Connection;
use serde_json::json;
use sessionwarden::internals::base::sqlite::wal_of;

use crate::sandbox::*;

const MIB: u64 = 1 << 20;

/// A store of 2026.9.6 with this many MiB of free pages, among rows that a shrink has to move.
fn store_with_free_pages(mebibytes: u64) -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    sandbox.seed([("direct:1", json!({}))]);
    sandbox.gateway_has_run("2026.9.6", 20);
    set_schema(&sandbox, 23);
    sandbox.db().execute_batch("CREATE TABLE filler (id INTEGER PRIMARY KEY, body); CREATE TABLE said (text)").unwrap();
    free_pages(&sandbox.db(), mebibytes);
    sandbox
}

fn set_schema(sandbox: &Sandbox, version: u32) {
    let sql = format!("PRAGMA user_version = {version}; UPDATE schema_meta SET schema_version = {version}");
    sandbox.db().execute_batch(&sql).unwrap();
}

/// Keeps one row in 17.
fn free_pages(db: &Connection, mebibytes: u64) {
    db.execute_batch(&format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {mebibytes} * 17)
         INSERT INTO filler (body) SELECT randomblob(65536) FROM n; DELETE FROM filler WHERE id % 17 != 0"
    ))
    .unwrap();
}

fn pragma(db: &Connection, name: &str) -> i64 {
    db.pragma_query_value(None, name, |row| row.get(0)).unwrap()
}

fn on_disk(sandbox: &Sandbox) -> u64 {
    let database = sandbox.store("main").database;
    [wal_of(&database), database].iter().map(|path| path.metadata().map_or(0, |file| file.len())).sum()
}

#[test]
fn free_pages_go_back_beside_a_gateway_and_none_of_its_writes_fails() {
    let sandbox = store_with_free_pages(24);
    let _gateway = sandbox.hold_gateway_lock();
    let kept = || sandbox.column("SELECT hex(body) FROM filler ORDER BY id");
    let (before, rows, db, done) = (on_disk(&sandbox), kept(), sandbox.db(), &AtomicBool::new(false));
    let promised = &sandbox.json(&format!("{RECLAIM} --dry-run"))["jobs"][0]["counts"]["bytes-freed"];
    assert!(promised.as_u64().unwrap() > 23 * MIB && on_disk(&sandbox) == before, "{promised}");

    let (ran, (db, writes)) = std::thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let mut writes = 0;
            while !done.load(Ordering::Relaxed) {
                db.execute_batch("BEGIN IMMEDIATE; INSERT INTO said VALUES ('hello'); COMMIT").unwrap();
                writes += 1;
                std::thread::sleep(Duration::from_millis(50));
            }
            (db, writes)
        });
        let ran = sandbox.run(RECLAIM);
        done.store(true, Ordering::Relaxed);
        (ran, writer.join().unwrap())
    });
    ran.exits(0).says("freed");
    assert!(on_disk(&sandbox) < before - 20 * MIB, "{} of {before}", on_disk(&sandbox));
    assert_eq!(pragma(&db, "freelist_count"), 0);
    assert!(writes > 1 && sandbox.column("SELECT text FROM said").len() == writes);
    assert!(kept() == rows);
    sandbox.assert_sound();
}

#[test]
fn a_large_wal_goes_back_too_and_also_while_the_gateway_counts_as_restarting() {
    let sandbox = store_with_free_pages(0);
    let (gateway, db) = (sandbox.hold_gateway_lock(), sandbox.db());
    sandbox.ok(RECLAIM).says("nothing to do");
    drop(gateway);
    db.execute_batch("INSERT INTO filler (body) VALUES (zeroblob(12000000))").unwrap();
    let wal = || wal_of(&sandbox.store("main").database).metadata().unwrap().len();
    assert!(wal() > 11 * MIB);
    sandbox.run("status").says("restarting");
    sandbox.ok(RECLAIM).says("freed");
    assert_eq!(wal(), 0);
    sandbox.assert_sound();
}

#[test]
fn a_routine_pass_beside_a_gateway_needs_no_write_lock() {
    let sandbox = store_with_free_pages(0);
    let (_gateway, db) = (sandbox.hold_gateway_lock(), sandbox.db());
    db.execute_batch("INSERT INTO filler (body) VALUES (zeroblob(500000)); DELETE FROM filler; BEGIN IMMEDIATE")
        .unwrap();
    assert!(pragma(&db, "freelist_count") > 0);
    sandbox.ok(RECLAIM).says("nothing to do");
}

#[test]
fn a_store_that_stays_busy_is_left_for_the_next_run() {
    for (hold, why) in [("BEGIN IMMEDIATE", "keeps the write lock"), ("BEGIN; SELECT * FROM said", "keeps a read open")]
    {
        let sandbox = store_with_free_pages(3);
        let (_gateway, db, before) = (sandbox.hold_gateway_lock(), sandbox.db(), on_disk(&sandbox));
        db.execute_batch(hold).unwrap();
        let ran = sandbox.run(RECLAIM).exits(75).says(why);
        assert!(!ran.out.contains("freed"), "{ran:?}");
        db.execute_batch("ROLLBACK").unwrap();
        sandbox.ok(RECLAIM).says("freed");
        assert!(on_disk(&sandbox) < before - 2 * MIB);
    }
}

#[test]
fn what_cannot_go_back_is_named_with_the_reason() {
    let refused = |why: &str, running: bool, prepare: &dyn Fn(&Sandbox)| {
        let sandbox = store_with_free_pages(3);
        prepare(&sandbox);
        let (_gateway, before) = (running.then(|| sandbox.hold_gateway_lock()), on_disk(&sandbox));
        sandbox.ok(&format!("{RECLAIM} --dry-run")).says(why);
        sandbox.run(RECLAIM).exits(75).says("MiB cannot go back").says(why);
        assert_eq!(on_disk(&sandbox), before, "{why}");
    };
    for running in [true, false] {
        refused("schema 99 (untested)", running, &|sandbox| set_schema(sandbox, 99));
        refused("auto_vacuum off", running, &|sandbox| {
            sandbox.db().execute_batch("PRAGMA auto_vacuum = NONE; VACUUM").unwrap();
            free_pages(&sandbox.db(), 3);
        });
    }
    refused("OpenClaw 2027.1.1 is not confirmed", true, &|sandbox| sandbox.gateway_has_run("2027.1.1", 20));
    refused("not adopted", true, &|sandbox| set_schema(sandbox, 1));
    refused("imported first", false, &|sandbox| drop(sandbox.write("agents/main/sessions/sessions.json", "{}")));
}

#[test]
fn a_shrink_ends_with_its_budget_and_on_sigterm() {
    let sandbox = store_with_free_pages(64);
    let (_gateway, db) = (sandbox.hold_gateway_lock(), sandbox.db());
    sandbox.configure_job("reclaim", r#"{budget: "1s"}"#);
    sandbox.run(RECLAIM).exits(75).says("time budget");
    sandbox.configure_job("reclaim", "{}");
    let (left, daemon) = (pragma(&db, "freelist_count"), sandbox.start(""));
    wait_until("the daemon shrinks", || pragma(&db, "freelist_count") < left);
    assert_eq!(daemon.stop(), Some(0));
    assert!(pragma(&db, "freelist_count") > 0);
    sandbox.assert_sound();
}

#[test]
fn a_job_that_comes_due_does_not_wait_for_the_daemons_shrink() {
    let sandbox = store_with_free_pages(48);
    sandbox.write("openclaw.json", json!({"session": {"reset": {"mode": "idle", "idleMinutes": 60}}}).to_string());
    // Only the session's deadline can wake the job.
    sandbox.configure_job("idle-sweep", NEVER_TICKS);
    let (_gateway, db) = (sandbox.hold_gateway_lock(), sandbox.db());
    let (free, _daemon) = (pragma(&db, "freelist_count"), sandbox.start(""));
    wait_until("the daemon shrinks", || pragma(&db, "freelist_count") < free);
    sandbox.advance(2 * HOUR);
    let journal = sandbox.journal();
    let sql = "SELECT started_at FROM job_runs WHERE job = 'idle-sweep'";
    wait_until("the sweep has run", || journal.query_row(sql, [], |row| row.get(0)) == Ok(sandbox.now.get()));
    assert!(pragma(&db, "freelist_count") > 0);
    wait_until("the shrink is finished", || pragma(&db, "freelist_count") == 0);
}
