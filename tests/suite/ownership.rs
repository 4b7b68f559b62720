//! Who may write to a directory.

use serde_json::json;
use sessionwarden::internals::journal::Journal;
use sessionwarden::ops::{Options, Runner};
use sha2::Digest;

use crate::sandbox::*;

/// A store with something for every job to do. A gateway, if one is played, has no port that answers.
fn with_work() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily"}}));
    sandbox.seed([("hook:a", json!({"age": 99 * DAY})), ("main", json!({"age": DAY}))]);
    sandbox.spool(&[dm("1", "a", "hello")]);
    sandbox
}

#[track_caller]
fn assert_waits(sandbox: &Sandbox, reason: &str) {
    let before = sandbox.entries();
    sandbox.run("--run-once").exits(75).says(reason);
    assert_eq!((sandbox.entries(), sandbox.waiting_files()), (before, 1));
}

#[test]
fn the_rule_set_follows_the_gateway() {
    let sandbox = Sandbox::new(json!({}));
    let rules = |args: &str| sandbox.json(&format!("status {args}"))["rules"]["set"].clone();
    assert_eq!(rules(""), "2026.7");
    for (release, schema, expected) in
        [("2026.7.35", 1, "2026.7"), ("2026.8.2", 15, "2026.8"), ("2026.9.6", 18, "2026.9"), ("2027.1.1", 30, "2026.9")]
    {
        sandbox.gateway_has_run(release, schema);
        assert_eq!(rules(""), expected);
    }
    sandbox.configure_worker(json!({"rules": 2026.8}));
    assert_eq!((rules(""), rules("--rules 2026.7")), (json!("2026.8"), json!("2026.7")));
}

#[test]
fn a_gateway_that_runs_or_has_just_run_gets_no_direct_write() {
    let sandbox = with_work();
    sandbox.gateway_has_run("2026.9.6", 18);
    let lock = sandbox.hold_gateway_lock();
    assert_waits(&sandbox, "waiting");
    drop(lock);
    sandbox.advance(4 * MINUTE);
    assert_waits(&sandbox, "counts as restarting");

    sandbox.advance(MINUTE);
    sandbox.run("--run-once").exits(75).says("so that they get answered").says("1 deleted").says("1 reset");
    sandbox.configure_worker(json!({"spool": {"offline": "store"}}));
    sandbox.ok("--run-once").says("1 delivered");
}

#[test]
fn grace_counts_from_the_end_of_a_long_job() {
    let sandbox = with_work();
    let clock = sessionwarden::internals::base::Clock::File(sandbox.home.path().join("clock"));
    let runner = Runner::new(Options { clock, ..sandbox.runner().options }, Default::default());
    let lock = sandbox.hold_gateway_lock();
    let long_job = sessionwarden::internals::change(&runner, &[], |_| {
        sandbox.advance(HOUR);
        Ok(())
    });
    long_job.unwrap();
    drop(lock);
    assert_waits(&sandbox, "counts as restarting");
}

#[test]
fn grace_counts_from_when_an_idle_daemon_last_saw_the_gateway() {
    let sandbox = with_work();
    for job in JOBS {
        sandbox.configure_job(job, "{enabled: false}");
    }
    sandbox.configure_job("legacy-import", NEVER_TICKS);
    let lock = sandbox.hold_gateway_lock();
    let daemon = sandbox.start("");
    let seen_at = || Journal::open_for_reading(&sandbox.state.join(JOURNAL)).ok()?.gateway_seen_at().ok()?;
    wait_until("the daemon has seen the gateway", || seen_at().is_some());
    sandbox.advance(HOUR);
    wait_until("it has seen it again", || seen_at() == Some(instant(sandbox.now.get())));
    drop((daemon, lock));
    sandbox.configure_job("retention", "{}");
    sandbox.advance(4 * MINUTE);
    sandbox.run("--run-once --job retention").exits(75).says("counts as restarting");
    sandbox.advance(MINUTE);
    sandbox.ok("--run-once --job retention");
}

#[test]
fn a_command_that_holds_the_lock_is_waited_for_but_is_no_gateway() {
    let sandbox = with_work();
    sandbox.gateway_has_run("2026.9.6", 18);
    for role in ["agent-embedded", "sqlite-maintenance"] {
        let _lock = sandbox.hold_gateway_lock();
        let note = json!({"pid": std::process::id(), "role": role});
        sandbox.write(&format!("tmp/openclaw-{}/gateway.state.lock", nix::unistd::geteuid()), note.to_string());
        assert_waits(&sandbox, "an OpenClaw command");
        assert_eq!(sandbox.run("status --json").json()["gateway"]["running"], false);
    }
    sandbox.ok("--run-once").says("1 delivered");
}

#[test]
fn a_gateway_that_starts_after_the_plan_stops_the_next_transaction() {
    let sandbox = with_work();
    let before = sandbox.entries();
    let error = sessionwarden::internals::change(&sandbox.runner(), &[], |pass| {
        let store = sandbox.store("main");
        let (applier, sessions) = (pass.env.applier(&store)?, pass.env.catalog(&store).sessions()?.sessions);
        let step =
            sessionwarden::internals::policy::plan::reset_now(&sessions[0], pass.env.capabilities(), pass.env.now())
                .unwrap();
        let _lock = sandbox.hold_gateway_lock();
        applier.apply(&[step])
    });
    assert!(error.unwrap_err().to_string().contains("the gateway has started"));
    assert_eq!(sandbox.entries(), before);
}

#[test]
fn an_unknown_schema_is_read_but_not_written() {
    let sandbox = with_work();
    sandbox.db().execute_batch("PRAGMA user_version = 24; UPDATE schema_meta SET schema_version = 24").unwrap();
    assert_waits(&sandbox, "schema 24 (untested) is not written directly");
    assert_eq!(sandbox.json("sessions")["count"], 2);
}

#[test]
fn where_a_gateway_has_run_no_store_is_created() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.gateway_has_run("2026.9.6", 18);
    sandbox.spool(&[dm("1", "a", "hello")]);
    assert_waits(&sandbox, "only the gateway may create it");

    let sidecar = Sandbox::new(json!({}));
    sidecar.spool(&[dm("1", "a", "hello")]);
    sidecar.run("--run-once --offline wait").exits(75);
    assert!(!sandbox.state.join("agents").exists() && !sidecar.state.join("agents").exists());
}

#[test]
fn a_stopped_file_backed_gateway_is_only_read() {
    let sandbox = Sandbox::with_config(json!({"meta": {"lastTouchedVersion": "2026.7.35"}}));
    let index = json!({"agent:main:direct:1": {"sessionId": "s1", "updatedAt": sandbox.ago(40 * DAY)}}).to_string();
    let path = sandbox.write("agents/main/sessions/sessions.json", &index);
    assert_eq!(sandbox.json("sessions")["path"], path.to_str().unwrap());
    assert_eq!(sandbox.json("cleanup --dry-run")["actions"], json!({"agent:main:direct:1": "prune-stale"}));
    sandbox.spool(&[dm("1", "a", "hello")]);
    assert_waits(&sandbox, "import --upgrade");
    assert_eq!(std::fs::read_to_string(path).unwrap(), index);
    assert!(!sandbox.store("main").database.exists());
}

#[test]
fn the_lock_of_2026_7_counts_only_while_its_process_lives() {
    let sandbox = Sandbox::new(json!({}));
    let hash = hex::encode(&sha2::Sha256::digest(sandbox.state.join("openclaw.json").to_str().unwrap())[..4]);
    let lock = |tmp: &str| format!("{tmp}/openclaw-{}/gateway.{hash}.lock", nix::unistd::geteuid());
    let (alive, dead) = (json!({"pid": std::process::id(), "port": 1}), json!({"pid": i32::MAX, "port": 1}));
    let of_a_later_release = with(alive.clone(), json!({"ownerId": "x"}));
    // On macOS it is in the state directory's `tmp`.
    for (tmp, holder, running) in
        [("..", &alive, true), ("..", &dead, false), ("tmp", &alive, true), ("tmp", &of_a_later_release, false)]
    {
        sandbox.write(&lock(tmp), holder.to_string());
        let gateway = &sandbox.run("status --json").json()["gateway"];
        assert_eq!((&gateway["running"], &gateway["fileBacked"]), (&json!(running), &json!(running)));
    }
}

#[test]
fn another_users_files_are_refused() {
    let sandbox = with_work();
    let database = sandbox.store("main").database;
    if nix::unistd::geteuid().is_root() {
        std::os::unix::fs::chown(&database, Some(65_534), None).unwrap();
    } else {
        std::fs::remove_file(&database).unwrap();
        std::os::unix::fs::symlink("/etc/passwd", &database).unwrap();
    }
    let before = sandbox.snapshot();
    for args in ["--run-once", "", "cleanup", "reset main", "send --hook h x"] {
        sandbox.run(args).exits(2).says("Run sessionwarden as ");
    }
    assert!(sandbox.snapshot() == before);
}

#[test]
fn commands_that_only_read_create_nothing() {
    let reads = [
        "status",
        "sessions",
        "explain",
        "history",
        "spool list",
        "route",
        "audit",
        "cleanup --dry-run",
        "--run-once --dry-run",
        "transcript main",
        "health",
        "search says",
    ];
    let (used, never_run) = (with_work(), with_work());
    used.ok("--run-once");
    for sandbox in [used, never_run, Sandbox::new(json!({}))] {
        let before = sandbox.snapshot();
        for args in reads {
            assert!(matches!(sandbox.run(args).code, Some(0 | 1 | 3)));
            assert_eq!(sandbox.snapshot().keys().collect::<Vec<_>>(), before.keys().collect::<Vec<_>>(), "{args}");
        }
        assert!(sandbox.snapshot() == before);
    }
}

#[test]
fn everything_that_the_worker_creates_is_private() {
    let sandbox = with_work();
    sandbox.spool(&[json!({})]);
    sandbox.run("--run-once").exits(3);
    for path in sandbox.snapshot().keys() {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0, "{}", path.display());
    }
}
