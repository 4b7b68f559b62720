//! What `status` prints first, and what only with `-v`.

use serde_json::json;

use crate::fake_gateway::*;
use crate::sandbox::*;

#[test]
fn it_leads_with_what_needs_the_user_or_says_that_nothing_does() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    sandbox.seed([("hook:old", json!({"age": 40 * DAY}))]);
    let due = sandbox.ok("status").out;
    assert!(due.starts_with("!    1 session due for retention\nFix  preview with "), "{due}");
    sandbox.ok("--run-once");
    let done = sandbox.ok("status").out;
    assert!(done.starts_with("Nothing needs your attention.\n"), "{done}");

    // A gateway with no login.
    sandbox.gateway_has_run("2026.9.6", 18);
    let _running = sandbox.hold_gateway_lock();
    let waits = sandbox.ok("status").out;
    assert!(waits.starts_with("!    changes wait: ") && !waits.contains("Nothing needs"), "{waits}");
}

#[test]
fn the_format_the_wal_and_the_rpc_are_for_verbose_which_logs_nothing() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("direct:1", json!({}))]);
    let _gateway = FakeGateway::start(&sandbox, "2026.9.6", Some(passed_self_test()), agree);
    let open = sandbox.db();
    open.execute_batch("UPDATE session_windows SET updated_at = updated_at + 1").unwrap();
    let (brief, verbose) = (sandbox.ok("status"), sandbox.ok("status -v"));
    for detail in ["main (starter)", "in the WAL", "free pages", "its RPC at"] {
        assert!(verbose.out.contains(detail) && !brief.out.contains(detail), "{detail}: {}{}", brief.out, verbose.out);
    }
    assert!(!verbose.err.contains("DEBUG"), "{}", verbose.err);
    sandbox.ok("-v status").says("its RPC at");
    sandbox.ok("status -vv").says("its RPC at").says("DEBUG");
    assert_eq!(sandbox.json("status")["stores"][0]["format"], "starter");
}
