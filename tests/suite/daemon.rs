//! The daemon, on a clock that the test moves.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::sandbox::*;

#[test]
fn it_resets_at_four_across_both_changes_of_summer_time() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily", "atHour": 4}, "maintenance": {"pruneAfter": "999d"}}));
    sandbox.configure_worker(json!({"timezone": "America/New_York"}));
    sandbox.set_clock(at("2026-03-06T12:00:00Z"));
    let daemon = sandbox.daemon();
    for (done, four_o_clock) in
        ["2026-03-07T09:00:00Z", "2026-03-08T08:00:00Z", "2026-10-31T08:00:00Z", "2026-11-01T09:00:00Z"]
            .into_iter()
            .enumerate()
    {
        sandbox.set_clock(at(four_o_clock) - 1);
        sandbox.seed([(format!("direct:{done}"), json!({"age": 10 * HOUR}))]);
        sandbox.wait_for_run("daily-reset");
        assert_eq!(sandbox.history("reset").len(), done);
        sandbox.advance(1);
        wait_until("the reset", || sandbox.history("reset").len() > done);
        assert_eq!(sandbox.history("reset")[done]["at"], at(four_o_clock));
    }
    assert_eq!(daemon.stop(), Some(0));
}

#[test]
fn the_watcher_delivers_without_a_tick_even_after_the_folder_is_replaced() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.configure_job("spool-ingest", NEVER_TICKS);
    let daemon = sandbox.start("");
    sandbox.wait_for_run("reclaim");
    for count in 1..=3 {
        sandbox.spool(&[dm("1", &count.to_string(), "private words")]);
        wait_until("it is delivered", || sandbox.texts(&dm_key("1")).len() == count && sandbox.waiting_files() == 0);
        std::fs::rename(sandbox.state.join("sessionwarden/spool"), sandbox.state.join(format!("old-spool-{count}")))
            .unwrap();
    }
    assert!(!daemon.log().contains("private words"));
}

#[test]
fn it_changes_nothing_while_a_config_is_invalid_or_gone_and_then_reloads() {
    let sandbox = Sandbox::new(json!({"maintenance": {"pruneAfter": "100d"}}));
    sandbox.seed([("hook:a", json!({"age": 50 * DAY}))]);
    let daemon = sandbox.daemon();
    sandbox.wait_for_run("retention");
    std::fs::remove_file(sandbox.state.join("openclaw.json")).unwrap();
    daemon.wait_for_log("openclaw.json is gone");
    sandbox.write("openclaw.json", "{session: {maintenance: {pruneAfter: 'soon'}}}");
    daemon.wait_for_log("session.maintenance.pruneAfter");
    sandbox.spool(&[dm("1", "a", "waits")]);
    assert_eq!(sandbox.active_keys(), ["hook:a"]);

    sandbox.write("openclaw.json", "{session: {maintenance: {pruneAfter: '10d'}}}");
    wait_until("the new config is in force", || sandbox.active_keys() == ["main"]);
}

#[test]
fn there_is_one_daemon_and_commands_work_beside_it_when_idle() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({}))]);
    let daemon = sandbox.daemon();
    sandbox.run("").exits(75).says("another sessionwarden daemon");
    for args in ["--run-once", "cleanup", "reset main", "restore main", "sessions", "send --hook h hello"] {
        sandbox.ok(args);
    }
    assert_eq!(sandbox.json("status")["daemonRunning"], true);
    assert_eq!(sandbox.job_status("retention")["nextRunAt"], sandbox.now.get() + 1000);
    assert_eq!(daemon.stop(), Some(0));
    assert_eq!(sandbox.json("status")["daemonRunning"], false);
}

#[test]
fn sigterm_and_the_time_budget_stop_a_job_between_transactions() {
    let sandbox = Sandbox::new(json!({}));
    let texts: Vec<String> = (0..20_000).map(|number| number.to_string()).collect();
    sandbox.spool(&texts.iter().map(|text| dm("1", text, text)).collect::<Vec<_>>());
    let daemon = sandbox.start("");
    wait_until("the ingest has begun", || !sandbox.entries().is_empty());
    // With the write lock held here, the signal is sure to arrive while a batch is in hand.
    let db = sandbox.db();
    db.execute_batch("BEGIN IMMEDIATE").unwrap();
    let before = sandbox.texts(&dm_key("1")).len();
    daemon.terminate();
    drop(db);
    assert_eq!(daemon.stop(), Some(0));
    let stored = sandbox.texts(&dm_key("1"));
    assert!(stored.len() <= before + 5000 && stored.len() < texts.len() && texts.starts_with(&stored));
    sandbox.ok("--run-once");
    assert_eq!(sandbox.texts(&dm_key("1")), texts);

    // Each run gets further, although each starts the file again.
    sandbox.configure_job("spool-ingest", "{budget: '1ms'}");
    sandbox.spool(&texts[..12_000].iter().map(|text| dm("2", text, text)).collect::<Vec<_>>());
    sandbox.run("--run-once").exits(75).says("time budget");
    assert_eq!(sandbox.texts(&dm_key("2")).len(), 5000);
    wait_until("the backlog is gone", || sandbox.run("--run-once").code == Some(0));
    assert_eq!(sandbox.texts(&dm_key("2")), texts[..12_000]);
}

#[test]
fn a_clock_stepped_a_day_either_way_loses_nothing() {
    let sandbox = Sandbox::new(json!({}));
    let _daemon = sandbox.daemon();
    let say = |text: &str, expected: &[&str]| {
        sandbox.spool(&[dm("1", text, text)]);
        wait_until(text, || sandbox.texts(&dm_key("1")) == expected);
    };
    say("today", &["today"]);
    sandbox.advance(-DAY);
    sandbox.wait_for_run("daily-reset");
    sandbox.ok("explain").says("check the clock");
    say("yesterday", &["today", "yesterday"]);
    sandbox.advance(2 * DAY);
    wait_until("the reset", || sandbox.history("reset").len() == 1);
    sandbox.advance(-DAY);
    say("today-again", &["today-again"]);
    sandbox.ok("transcript telegram:direct:1").says("yesterday");
    assert_eq!(sandbox.history("reset").len(), 1);
}

#[test]
fn a_daemon_whose_agent_is_removed_refuses_the_spool_too() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed_agent("gone", 1, [("main", json!({}))]);
    sandbox.configure_job("spool-ingest", TICKS_EACH_SECOND);
    let daemon = sandbox.start("--agent gone");
    sandbox.wait_for_run("reclaim");
    std::fs::rename(sandbox.state.join("agents/gone"), sandbox.home.path().join("gone")).unwrap();
    daemon.wait_for_log("there is no agent gone");
}

/// As the plugin starts it. It logs that it has `started`, or that it `stands by`.
fn start_child(sandbox: &Sandbox, says: &str) -> Daemon {
    let child = sandbox.spawn(sandbox.command("--child-of-gateway").stdin(Stdio::piped()));
    child.wait_for_log(says);
    child
}

fn exit_code(daemon: &mut Daemon) -> Option<i32> {
    wait_until("it ends", || daemon.child.try_wait().unwrap().is_some());
    daemon.child.wait().unwrap().code()
}

#[test]
fn the_gateways_child_ends_when_its_input_closes_even_while_it_stands_by() {
    let sandbox = Sandbox::new(json!({}));
    let mut children = [start_child(&sandbox, "started"), start_child(&sandbox, "stands by")];
    assert_eq!(sandbox.json("status")["daemonRunBy"], "gateway");
    sandbox.ok("status").says("as the gateway's child");
    for child in children.iter_mut().rev() {
        drop(child.child.stdin.take());
        assert_eq!(exit_code(child), Some(0));
    }
    assert_eq!(sandbox.json("status")["daemonRunBy"], json!(null));
}

#[test]
fn the_gateways_child_gives_way_to_the_users_daemon_and_takes_over_after_it() {
    let sandbox = Sandbox::new(json!({}));
    let mut first = start_child(&sandbox, "started");
    let users = sandbox.start("");
    assert_eq!(exit_code(&mut first), Some(0));
    first.wait_for_log("giving way");

    let second = start_child(&sandbox, "stands by");
    assert_eq!(sandbox.json("status")["daemonRunBy"], "user");
    sandbox.run("").exits(75).says("another sessionwarden daemon");
    // By SIGKILL.
    drop(users);
    second.wait_for_log("started");
    assert_eq!(sandbox.json("status")["daemonRunBy"], "gateway");
    sandbox.spool(&[dm("1", "a", "for the child")]);
    wait_until("it is delivered", || sandbox.waiting_files() == 0);
    assert_eq!(sandbox.texts(&dm_key("1")), ["for the child"]);
}

#[test]
fn a_child_whose_package_was_deleted_while_it_stood_by_does_not_take_over() {
    let sandbox = Sandbox::new(json!({}));
    let (users, usual) = (sandbox.start(""), sandbox.command("--child-of-gateway"));
    let package = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::hard_link(usual.get_program(), package.path().join("sessionwarden")).unwrap();
    let mut command = Command::new(package.path().join("sessionwarden"));
    command.args(usual.get_args()).env_clear().env("HOME", sandbox.home.path()).stdin(Stdio::piped());
    let mut child = sandbox.spawn(&mut command);
    child.wait_for_log("stands by");
    drop((package, users));
    assert_eq!(exit_code(&mut child), Some(0));
    assert!(!child.log().contains("started"));
}

#[test]
fn a_users_daemon_that_cannot_start_does_not_displace_the_gateways_child() {
    let sandbox = Sandbox::new(json!({}));
    let child = start_child(&sandbox, "started");
    sandbox.run("--config missing.json").exits(2);
    assert_eq!(sandbox.json("status")["daemonRunBy"], "gateway");
    assert!(!child.log().contains("giving way"));
}

#[test]
fn openclaw_warden_with_no_command_gives_the_status_and_starts_no_daemon() {
    let sandbox = Sandbox::new(json!({}));
    let warden = |args| {
        let host = [("SESSIONWARDEN_NODE", "/node"), ("SESSIONWARDEN_OPENCLAW", "/openclaw.mjs")];
        Ran::of(sandbox.command(args).envs(host)).exits(0)
    };
    warden("").says("it starts with the gateway");
    assert_eq!(warden("--json").json()["daemonRunning"], false);
}
