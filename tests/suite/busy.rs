//! Beside a busy gateway nothing waits behind a backlog. The fake holds what is slow, so these tests go by the order of
//! events; `tests/bench/run busy` takes the times.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::fake_gateway::{ARCHIVE, DELETE, FakeGateway, RESET};
use crate::sandbox::*;

const AGENTS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// Hooks are deleted after 30 days, and DMs are reset after an hour.
fn sandbox() -> Sandbox {
    Sandbox::new(json!({"resetByType": {"direct": {"mode": "idle", "idleMinutes": 60}}}))
}

fn seed_backlog(sandbox: &Sandbox, agent: &str, kind: &str, age: i64, count: usize) {
    sandbox.seed_agent(agent, 2, (0..count).map(|number| (format!("{kind}:{number}"), json!({"age": age}))));
}

fn message(agent: &str, key: &str, text: &str) -> Value {
    json!({"agentId": agent, "sessionKey": format!("agent:{agent}:{key}"), "text": text})
}

fn agents_of(keys: &[String]) -> BTreeSet<&str> {
    keys.iter().map(|key| key.split(':').nth(1).unwrap()).collect()
}

#[test]
fn a_command_a_message_and_a_due_reset_pass_six_slow_turns_and_a_backlog_of_deletes() {
    let sandbox = sandbox();
    for agent in AGENTS {
        seed_backlog(&sandbox, agent, "hook", 40 * DAY, 3);
        sandbox.seed_agent(agent, 2, [("explicit:notes", json!({"age": 40 * DAY}))]);
    }
    sandbox.seed_agent("a", 2, [("direct:due", json!({"age": 30 * MINUTE})), ("direct:asked", json!({}))]);
    sandbox.seed([("main", json!({}))]);
    let gateway = FakeGateway::with_sessions(&sandbox);
    gateway.hold(DELETE);
    sandbox.spool(&AGENTS.map(|agent| message(agent, "explicit:slow", "HOLD")));
    let daemon = sandbox.daemon();
    gateway.wait_for("agent", 6);
    // Each agent archives before it deletes. So all six are at work, although the first delete has not ended.
    wait_until("six archivings", || sandbox.history("archive").len() == 6);
    gateway.wait_for(DELETE, 1);

    sandbox.ok("reset agent:a:direct:asked");
    sandbox.spool(&[message("main", "main", "the seventh")]);
    wait_until("the seventh agent's message is answered", || sandbox.history("deliver").len() == 1);
    sandbox.advance(31 * MINUTE);
    wait_until("the due reset", || sandbox.history("reset").len() == 2);
    assert_eq!(gateway.keys(RESET), ["agent:a:direct:asked", "agent:a:direct:due"]);
    sandbox.ok("cleanup --agent main");
    assert_eq!((gateway.keys(DELETE).len(), sandbox.history("deliver").len()), (1, 1));

    gateway.release_all();
    gateway.end_turns();
    wait_until("the rest", || sandbox.history("delete").len() == 18 && sandbox.history("deliver").len() == 7);
    assert_eq!(agents_of(&gateway.keys(DELETE)[..6]).len(), 6, "the agents take turns");
    assert_eq!([DELETE, ARCHIVE, "agent"].map(|method| gateway.keys(method).len()), [18, 6, 7]);
    assert!(!daemon.log().contains("ERROR"), "{}", daemon.log());
    assert_eq!(daemon.stop(), Some(0));
}

#[test]
fn a_new_message_does_not_wait_for_the_gateway_to_say_how_earlier_turns_stand() {
    for question in ["agent.wait", "sessions.list"] {
        let sandbox = sandbox();
        sandbox.seed([("main", json!({}))]);
        let gateway = FakeGateway::with_sessions(&sandbox);
        sandbox.spool(&[message("main", "explicit:slow", "HOLD")]);
        gateway.hold(question);
        let daemon = sandbox.daemon();
        gateway.wait_for(question, 1);
        sandbox.spool(&[message("main", "main", "the next")]);
        gateway.wait_for("agent", 2);
        assert!(!daemon.log().contains("no answer to"), "{}", daemon.log());
        gateway.release_all();
        gateway.end_turns();
        wait_until("both are answered", || sandbox.history("deliver").len() == 2);
    }
}

#[test]
fn a_job_is_not_begun_again_while_it_still_has_stores_to_hand_out() {
    let sandbox = sandbox();
    // More than one run has in hand at a time.
    (0..50).for_each(|agent| seed_backlog(&sandbox, &format!("a{agent}"), "hook", 40 * DAY, 1));
    for job in ["retention", "spool-ingest"] {
        sandbox.configure_job(job, TICKS_EACH_SECOND);
    }
    let gateway = FakeGateway::with_sessions(&sandbox);
    gateway.hold(DELETE);
    let daemon = sandbox.start("-vv");
    let begun = |job: &str| daemon.log().matches(&format!(" job{{job={job}}}: new")).count();
    gateway.wait_for(DELETE, 1);
    let ticks = begun("spool-ingest");
    wait_until("three more ticks", || begun("spool-ingest") >= ticks + 3);
    assert_eq!(begun("retention"), 1);
    gateway.release_all();
    wait_until("every delete", || sandbox.history("delete").len() == 50);
}

#[test]
fn a_spooled_reset_command_does_not_queue_behind_scheduled_resets() {
    let sandbox = sandbox();
    AGENTS.iter().for_each(|agent| seed_backlog(&sandbox, agent, "direct", 2 * HOUR, 2));
    sandbox.seed([(dm_key("1"), json!({}))]);
    let gateway = FakeGateway::with_sessions(&sandbox);
    gateway.hold(RESET);
    let _daemon = sandbox.daemon();
    gateway.wait_for(RESET, 1);
    sandbox.spool(&[dm("1", "1", "/new")]);
    gateway.wait_for(RESET, 2);
    assert_eq!(gateway.keys(RESET)[1..], [dm_key("1")], "only one scheduled reset is in flight");
    gateway.release_all();
    wait_until("every reset", || sandbox.history("reset").len() == 13);
}

#[test]
fn nothing_else_is_sent_to_a_session_while_its_delete_is_in_flight() {
    let sandbox = sandbox();
    seed_backlog(&sandbox, "main", "hook", 40 * DAY, 1);
    let gateway = FakeGateway::with_sessions(&sandbox);
    gateway.hold(DELETE);
    let _daemon = sandbox.daemon();
    gateway.wait_for(DELETE, 1);
    sandbox.run("reset hook:0").exits(75).says("another change");
    sandbox.spool(&[message("main", "hook:0", "first"), message("main", "main", "second")]);
    wait_until("the later message is answered", || sandbox.history("deliver").len() == 1);
    assert_eq!(gateway.keys("agent"), ["agent:main:main"]);

    gateway.release_all();
    wait_until("the first is answered", || sandbox.history("deliver").len() == 2);
    assert!(sandbox.texts("hook:0")[0].ends_with("> first"));
    assert_eq!(sandbox.history("delete").len(), 1);
}

#[test]
fn a_long_job_ends_when_its_config_changes_or_goes_bad_with_no_tick_to_notice() {
    for config in [json!({"retention": {"rules": [{"keep": "forever"}]}}), json!({"retention": "soon"})] {
        let sandbox = sandbox();
        seed_backlog(&sandbox, "main", "hook", 40 * DAY, 3);
        for job in JOBS {
            sandbox.configure_job(job, "{enabled: false}");
        }
        sandbox.configure_job("retention", NEVER_TICKS);
        let gateway = FakeGateway::with_sessions(&sandbox);
        gateway.hold(DELETE);
        let daemon = sandbox.start("");
        gateway.wait_for(DELETE, 1);
        sandbox.configure_worker(config);
        daemon.wait_for_log("the jobs in hand end early");
        gateway.release_all();
        daemon.wait_for_log("1 deleted");
        assert_eq!((gateway.keys(DELETE).len(), sandbox.active_keys().len()), (1, 2));
    }
}

#[test]
fn sigterm_ends_the_wait_of_every_agent_and_finishes_the_call_in_flight() {
    let sandbox = sandbox();
    AGENTS.iter().for_each(|agent| seed_backlog(&sandbox, agent, "hook", 40 * DAY, 3));
    let gateway = FakeGateway::with_sessions(&sandbox);
    gateway.hold(DELETE);
    let daemon = sandbox.daemon();
    gateway.wait_for(DELETE, 1);
    daemon.terminate();
    daemon.wait_for_log("stopping");
    gateway.release_one();
    assert_eq!(daemon.stop(), Some(0));
    assert_eq!((gateway.keys(DELETE).len(), sandbox.history("delete").len()), (1, 1));
}

#[test]
fn at_rest_the_daemon_has_no_connection_and_no_thread_for_one() {
    let sandbox = sandbox();
    seed_backlog(&sandbox, "main", "hook", 40 * DAY, 1);
    let gateway = FakeGateway::with_sessions(&sandbox);
    gateway.hold(DELETE);
    let daemon = sandbox.start("");
    let rpc_threads = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", daemon.child.id())).unwrap().flatten();
        threads.filter(|thread| std::fs::read(thread.path().join("comm")).is_ok_and(|name| name == b"rpc\n")).count()
    };
    gateway.wait_for(DELETE, 1);
    assert!(gateway.connections() > 0 && rpc_threads() > 0);
    gateway.release_all();
    wait_until("it has let go", || gateway.connections() == 0 && rpc_threads() == 0);
}
