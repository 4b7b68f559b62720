//! An erasure that is not finished, beside passes, messages and other commands.

use std::process::Stdio;

use serde_json::{Value, json};
use sessionwarden::internals::base::Clock;

use crate::crash_points::files_with;
use crate::fake_gateway::{DELETE, FakeGateway, RESET};
use crate::sandbox::*;

const ERASE: &str = "erase --person telegram:42 --yes";
const OLD: &str = "zanzibar";

/// The person and a bystander have written.
fn written() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily"}}));
    sandbox.configure_worker(json!({"reset": {"carry": 3}, "gateway": {"grace": 0}}));
    sandbox.ingest(&[dm("42", "a", OLD), dm("7", "a", "bystander")]).exits(0);
    sandbox
}

fn begun() -> Sandbox {
    let sandbox = written();
    sandbox.crash(ERASE, "erase-begun");
    sandbox
}

#[track_caller]
fn assert_erased(sandbox: &Sandbox) {
    assert_eq!(files_with(sandbox, OLD).len(), 0, "{:?}", files_with(sandbox, OLD));
    assert_eq!(sandbox.json("status")["operations"], json!([]));
    assert_eq!(sandbox.history("destroy").len(), 1);
    sandbox.assert_sound();
}

/// As the gateway does it, which knows no claims.
fn arrives(sandbox: &Sandbox, text: &str, at: i64) {
    let message = |role, text| json!({"type": "message", "message": {"role": role, "content": text}});
    sandbox.append_events(&dm_key("42"), [message("user", text), message("assistant", OLD)], at);
}

#[test]
fn a_reset_carries_nothing_past_an_open_erasure() {
    let sandbox = begun();
    sandbox.advance(DAY);
    sandbox.ok("--run-once").says("1 erased");
    assert_erased(&sandbox);
    assert_eq!(sandbox.active_keys(), ["telegram:direct:7"]);
}

#[test]
fn a_reset_that_knew_no_claim_has_carried_nothing_past_it() {
    let sandbox = begun();
    sandbox.journal().execute("UPDATE operations SET not_before = 1", []).unwrap();
    sandbox.advance(DAY);
    sandbox.ok("--run-once --job daily-reset").says("2 reset");
    assert!(sandbox.texts(&dm_key("42"))[0].contains(OLD));
    sandbox.journal().execute("UPDATE operations SET not_before = NULL", []).unwrap();
    sandbox.ok(RECLAIM);
    assert_eq!(sandbox.active_keys(), ["telegram:direct:7"]);
    assert_erased(&sandbox);
}

#[test]
fn their_waiting_messages_are_erased_and_a_later_one_begins_a_new_session() {
    for job in ["--run-once", INGEST] {
        let sandbox = written();
        let in_group =
            json!({"channel": "telegram", "peer": {"kind": "group", "id": "-5"}, "sender": {"id": "42"}, "text": OLD});
        sandbox.spool(&[dm("42", "b", OLD), in_group, dm("7", "b", "waiting")]);
        sandbox.crash(ERASE, "erase-begun");
        sandbox.spool(&[dm("42", "c", "new")]);
        sandbox.ok(job);
        assert_eq!(sandbox.texts(&dm_key("42")), ["new"]);
        assert_eq!(sandbox.texts(&dm_key("7")), ["bystander", "waiting"]);
        sandbox.ok(RECLAIM);
        assert_erased(&sandbox);
    }
}

#[test]
fn while_it_cannot_be_finished_the_jobs_and_the_spool_spare_its_session() {
    let sandbox = begun();
    // An import has to come first, and none is made here.
    let gateway = FakeGateway::with_sessions(&sandbox);
    let index = sandbox.write("agents/main/sessions/sessions.json", "{}");
    sandbox.advance(DAY);
    sandbox.run("--run-once --job daily-reset").says("an erasure or a move of it is not finished");
    assert_eq!(gateway.keys(RESET), [dm_key("7")]);
    sandbox.ingest(&[dm("42", "b", "new")]).exits(75);
    sandbox.run("delete telegram:direct:42").exits(75).says("an erasure is not finished");
    assert_eq!(sandbox.texts(&dm_key("42")), [OLD]);
    drop(gateway);
    std::fs::remove_file(index).unwrap();
    sandbox.configure_worker(json!({"spool": {"offline": "store"}, "gateway": {"grace": 0}}));
    sandbox.ok("--run-once");
    assert_eq!(sandbox.texts(&dm_key("42")), ["new"]);
    assert_erased(&sandbox);
}

#[test]
fn another_command_finishes_it_first() {
    for command in ["reset", "archive", "delete", "restore", "move"] {
        let sandbox = begun();
        let target = if command == "move" { "direct:ada" } else { "" };
        assert_ne!(sandbox.run(&format!("{command} telegram:direct:42 {target}")).code, Some(0), "{command}");
        assert_eq!(sandbox.active_keys(), ["telegram:direct:7"], "{command}");
        sandbox.ok(RECLAIM);
        assert_erased(&sandbox);
    }
}

#[test]
fn status_the_metrics_and_a_dry_run_show_it() {
    let sandbox = begun();
    let status = sandbox.json("status");
    let sessions = json!([{"agentId": "main", "key": dm_key("42")}]);
    assert_eq!(status["operations"], json!([{"kind": "erase", "since": at(NOON), "sessions": sessions}]));
    sandbox.ok("status").says("the erasure of agent:main:telegram:direct:42 is not finished");
    let plan = sandbox.json("--run-once --dry-run");
    let rows: Vec<&Value> =
        plan["jobs"].as_array().unwrap().iter().flat_map(|job| job["planned"].as_array().unwrap()).collect();
    assert_eq!(json!([rows.len(), rows[0]["action"], rows[0]["key"]]), json!([1, "erase", dm_key("42")]));
    assert_eq!(sandbox.texts(&dm_key("42")), [OLD]);

    sandbox.write("agents/main/sessions/sessions.json", "{}");
    sandbox.advance(MINUTE);
    sandbox.run("--run-once --job holds --metrics-file metrics.prom");
    let metrics = std::fs::read_to_string(sandbox.home.path().join("metrics.prom")).unwrap();
    assert!(metrics.contains("sessionwarden_operations_open{kind=\"erase\"} 1.0\n"), "{metrics}");
    assert!(metrics.contains("sessionwarden_operations_oldest_age_seconds 60.0\n"), "{metrics}");
}

#[test]
fn the_daemon_finishes_what_another_process_left_open() {
    let sandbox = written();
    JOBS.iter().for_each(|job| sandbox.configure_job(job, NEVER_TICKS));
    let daemon = sandbox.start("");
    sandbox.wait_for_run("reclaim");
    sandbox.crash(ERASE, "erase-begun");
    sandbox.spool(&[dm("42", "b", "new")]);
    daemon.wait_for_log("finished what was open: 1 erased");
    wait_until("the new message is stored", || sandbox.texts(&dm_key("42")) == ["new"]);
    wait_until("the store is written anew", || {
        let holds_it = |bytes: Vec<u8>| memchr::memmem::find(&bytes, OLD.as_bytes()).is_some();
        !std::fs::read(sandbox.store("main").database).is_ok_and(holds_it)
    });
    daemon.stop();
    assert_erased(&sandbox);
}

#[test]
fn a_message_that_the_gateway_put_into_the_old_session_is_kept_without_its_answer() {
    for (is_live, killed_at) in [(false, "erase-after-rows"), (true, "erase-after-delete"), (true, "erase-after-files")]
    {
        let sandbox = begun();
        arrives(&sandbox, OLD, sandbox.ago(MINUTE));
        arrives(&sandbox, "new", sandbox.ago(-MINUTE));
        let report = json!({"role": "user", "content": OLD, "provenance": {"kind": "inter_session"}});
        sandbox.append_events(&dm_key("42"), [json!({"type": "message", "message": report})], sandbox.ago(-MINUTE));
        let gateway = is_live.then(|| FakeGateway::with_sessions(&sandbox));
        sandbox.crash(RECLAIM, killed_at);
        sandbox.run(RECLAIM).says("kept 1 message that came after the erasure began");
        assert_eq!(sandbox.texts(&dm_key("42")), ["new"], "{killed_at}");
        drop(gateway);
        sandbox.ok(RECLAIM);
        assert_erased(&sandbox);
    }
}

#[test]
fn a_command_that_finishes_an_erasure_passes_its_warning_on() {
    let sandbox = begun();
    arrives(&sandbox, "new", sandbox.ago(-MINUTE));
    sandbox.ok(&format!("reset {}", dm_key("42"))).says("kept 1 message that came after the erasure began");
}

#[test]
fn erasing_again_takes_the_later_message_too() {
    let sandbox = begun();
    sandbox.advance(MINUTE);
    arrives(&sandbox, OLD, sandbox.ago(0));
    sandbox.crash(RECLAIM, "erase-after-rows");
    sandbox.advance(MINUTE);
    sandbox.ok(ERASE);
    assert_erased(&sandbox);
}

#[test]
fn the_command_waits_for_a_turn_to_end() {
    let sandbox = written();
    sandbox.set_clock(Clock::System.now().millis());
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.spool(&[dm("42", "b", "HOLD")]);
    sandbox.crash(INGEST, "after-live-send");
    let mut erase = sandbox.command(ERASE).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("it has begun", || sandbox.json("status")["operations"] != json!([]));
    assert_eq!(gateway.count(DELETE), 0);
    gateway.end_turns();
    erase.wait().unwrap();
    assert_eq!(gateway.keys(DELETE), [dm_key("42")]);
    assert_eq!(sandbox.json("status")["operations"], json!([]));
}

#[test]
fn a_move_at_the_same_time_takes_nothing_away_from_it() {
    for round in 0..8 {
        let sandbox = written();
        sandbox.seed_agent("work", 2, [("main", json!({}))]);
        let mut command = sandbox.command("move telegram:direct:42 agent:work:telegram:direct:42");
        let mut moving = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(round * 3));
        let erased = sandbox.run(ERASE);
        moving.wait().unwrap();
        erased.exits(0);
        assert_eq!(files_with(&sandbox, OLD).len(), 0, "round {round}");
    }
}
