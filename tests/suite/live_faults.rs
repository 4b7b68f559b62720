//! A gateway whose answers lack a field, or do not arrive.

use serde_json::json;

use crate::fake_gateway::{ARCHIVE, DELETE, FakeGateway, RESET};
use crate::sandbox::*;

const RETENTION: &str = "--run-once --job retention";

fn with_old_hook() -> (Sandbox, FakeGateway) {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("hook:old".to_owned(), json!({"age": 40 * DAY})), (dm_key("1"), json!({}))]);
    let gateway = FakeGateway::with_sessions(&sandbox);
    (sandbox, gateway)
}

#[test]
fn a_listing_that_lacks_a_field_stops_the_delete() {
    for field in ["sessions", "key", "hasActiveRun", "updatedAt"] {
        let (sandbox, gateway) = with_old_hook();
        gateway.drop_field("sessions.list", field);
        sandbox.run(RETENTION).exits(75).says("answer to sessions.list lacks a field");
        assert_eq!(gateway.keys(DELETE), [""; 0], "{field}");
        // No call was made, so the journal must not claim someone else's delete.
        sandbox.db().execute("DELETE FROM session_nodes WHERE session_key = 'agent:main:hook:old'", []).unwrap();
        sandbox.ok(INGEST);
        assert_eq!(sandbox.history("delete").len(), 0, "{field}");
    }
}

#[test]
fn a_login_that_lacks_a_field_leads_to_no_change() {
    for (field, says) in [("version", "lacks a field"), ("scopes", "did not grant"), ("stateDir", "does not name")] {
        let (sandbox, gateway) = with_old_hook();
        gateway.drop_field("connect", field);
        sandbox.run(RETENTION).exits(75).says(says);
        assert_eq!(gateway.methods(), [""; 0], "{field}");
    }
}

#[test]
fn a_change_whose_answer_is_lost_or_says_nothing_is_recorded_once_from_the_store() {
    for (method, field, action) in
        [(DELETE, "deleted", "delete"), (RESET, "done", "reset"), (ARCHIVE, "done", "archive")]
    {
        for is_lost in [true, false] {
            let sandbox = Sandbox::new(json!({}));
            let key = if method == DELETE { "hook:old" } else { "explicit:notes" };
            sandbox.seed([(key, json!({"age": 40 * DAY}))]);
            let gateway = FakeGateway::with_sessions(&sandbox);
            if is_lost {
                gateway.lose_next_answer(method)
            } else {
                gateway.drop_field(method, field)
            }
            let command = if method == RESET { "reset explicit:notes" } else { RETENTION };
            sandbox.run(command).exits(75).says(if is_lost { "lost the connection" } else { "lacks a field" });
            assert_eq!(sandbox.history(action).len(), 0);
            sandbox.ok(INGEST);
            assert_eq!((sandbox.history(action).len(), gateway.keys(method).len()), (1, 1), "{method}");
        }
    }
}

#[test]
fn a_message_waits_while_an_answer_about_it_says_nothing() {
    let notice = json!({"kind": "system", "sessionKey": dm_key("1"), "text": "Disk is full"});
    for (method, field, message) in [
        ("channels.status", "channelAccounts", dm("1", "1", "hello")),
        ("agent", "status", dm("1", "1", "hello")),
        ("agent.wait", "status", dm("1", "1", "hello")),
        ("system-event", "ok", notice),
    ] {
        let (sandbox, gateway) = with_old_hook();
        gateway.drop_field(method, field);
        sandbox.ingest(&[message]).exits(75).says(&format!("answer to {method} lacks a field"));
        assert_eq!((sandbox.waiting_files(), sandbox.json("history")["history"].clone()), (1, json!([])));
    }
}

#[test]
fn the_daemon_connects_again_and_sends_no_message_twice() {
    for method in ["connect", "agent", "agent.wait"] {
        let (sandbox, gateway) = with_old_hook();
        // Retention keeps the link in use, so that it is not simply closed between two jobs.
        gateway.hold(DELETE);
        let _daemon = sandbox.daemon();
        gateway.wait_for(DELETE, 1);
        gateway.lose_next_answer(method);
        sandbox.spool(&[dm("1", "1", "hello")]);
        wait_until("it is answered", || sandbox.history("deliver").len() == 1);
        assert_eq!(gateway.keys("agent"), [dm_key("1")], "{method}");
    }
}
