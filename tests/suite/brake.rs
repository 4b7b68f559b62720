//! A rule deletes first, and erases only after its grace, if it still says so then.

use serde_json::{Value, json};

use crate::crash_points::files_with;
use crate::sandbox::*;

const OLD: &str = "zanzibar";

fn rule(sandbox: &Sandbox, rule: Value) {
    sandbox.configure_worker(json!({"retention": {"rules": [rule]}}));
}

fn erase_after(age: &str) -> Value {
    json!({"kind": "direct", "olderThan": age, "action": "erase"})
}

/// The rule has just deleted a session that was last used ten days ago.
fn deleted() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily"}}));
    sandbox.ingest(&[dm("42", "a", OLD)]).exits(0);
    sandbox.advance(8 * DAY);
    // A reset does not make it younger, now or after the deletion.
    sandbox.ok("--run-once").says("1 reset");
    rule(&sandbox, erase_after("9d"));
    sandbox.advance(2 * DAY);
    sandbox.ok("--run-once --dry-run").says("it is deleted first, and erased 1d later");
    sandbox.ok("--run-once").says("1 deleted");
    sandbox
}

fn is_kept(sandbox: &Sandbox) -> bool {
    !files_with(sandbox, OLD).is_empty()
}

#[test]
fn it_is_erased_a_day_later_and_every_command_says_so_meanwhile() {
    let sandbox = deleted();
    let due = sandbox.ago(-DAY);
    assert_eq!(sandbox.json("status")["toErase"], json!({"sessions": 1, "firstAt": due, "lastAt": due}));
    sandbox.ok("status").says("1 deleted session will be erased for good by a retention rule, at 2026-06-26 12:00");
    sandbox.run("explain telegram:direct:42").exits(1).says("is erased for good from 2026-06-26 12:00");
    sandbox.ok("--run-once --dry-run").says("1 deleted session to be erased for good");
    sandbox.ok("--run-once --dry-run --at +25h").says("retention.eraseGrace is over");
    sandbox.advance(DAY - 1);
    sandbox.ok("--run-once");
    assert!(is_kept(&sandbox));
    sandbox.advance(1);
    sandbox.ok("--run-once").says("1 erased");
    assert!(!is_kept(&sandbox));
    assert!(files_with(&sandbox, "direct:42").is_empty());
}

#[test]
fn a_rule_that_no_longer_says_so_calls_it_off() {
    let to_delete = with(erase_after("9d"), json!({"action": "delete"}));
    for changed in [erase_after("90d"), to_delete, with(erase_after("9d"), json!({"channel": "slack"}))] {
        let sandbox = deleted();
        rule(&sandbox, changed);
        assert_eq!(sandbox.json("status")["toErase"]["sessions"], 0);
        sandbox.advance(DAY);
        sandbox.ok("--run-once").says("1 spared");
        assert_eq!(sandbox.history("spare").len(), 1);
        sandbox.ok("restore telegram:direct:42");
        assert!(is_kept(&sandbox));
    }
}

#[test]
fn a_restore_calls_it_off_and_a_later_delete_can_be_undone() {
    let sandbox = deleted();
    sandbox.ok("restore telegram:direct:42");
    sandbox.ok("delete telegram:direct:42");
    sandbox.advance(2 * DAY);
    sandbox.ok("--run-once");
    sandbox.ok("restore telegram:direct:42");
    assert!(is_kept(&sandbox));
}

#[test]
fn a_newer_session_under_the_key_stays_even_if_it_is_deleted_too() {
    for command in ["status", "reset telegram:direct:42", "delete telegram:direct:42"] {
        let sandbox = deleted();
        sandbox.advance(HOUR);
        sandbox.ingest(&[dm("42", "b", "newer")]).exits(0);
        sandbox.ok(command);
        sandbox.advance(DAY);
        sandbox.ok("--run-once --job retention,reclaim").says("1 erased");
        assert!(!is_kept(&sandbox), "{command}");
        if command != "status" {
            sandbox.ok("restore telegram:direct:42");
        }
        assert_eq!(sandbox.texts(&dm_key("42")), ["newer"], "{command}");
    }
}

#[test]
fn a_younger_conversation_under_the_key_stays_whenever_it_was_deleted() {
    let import = |sandbox: &Sandbox, ids: &[&str], age: i64| {
        let at = sandbox.ago(age);
        for id in ids {
            let message = json!({"role": "user", "content": id});
            let said = json!({"type": "message", "id": "m", "timestamp": iso(at), "message": message});
            let header = json!({"type": "session", "version": 3, "id": id, "timestamp": iso(at)});
            sandbox.write(&format!("agents/main/sessions/{id}.jsonl"), format!("{header}\n{said}\n"));
        }
        let entry = json!({"sessionId": ids.last(), "updatedAt": at, "usageFamilySessionIds": ids});
        sandbox.write("agents/main/sessions/sessions.json", json!({dm_key("42"): entry}).to_string());
        sandbox.ok("import");
    };
    let before_the_rules_deletion = || {
        let sandbox = Sandbox::new(json!({}));
        sandbox.ingest(&[dm("42", "a", "younger")]).exits(0);
        sandbox.ok("delete telegram:direct:42");
        import(&sandbox, &[OLD], 10 * DAY);
        rule(&sandbox, erase_after("9d"));
        sandbox.ok("--run-once").says("1 deleted");
        sandbox
    };
    let under_a_clock_that_was_set_back = || {
        let sandbox = deleted();
        import(&sandbox, &["younger", "latest"], 0);
        sandbox.advance(-HOUR);
        sandbox.ok("delete telegram:direct:42");
        sandbox
    };
    for sandbox in [before_the_rules_deletion(), under_a_clock_that_was_set_back()] {
        sandbox.advance(2 * DAY);
        sandbox.ok("--run-once").says("1 erased");
        assert!(!is_kept(&sandbox));
        sandbox.ok("search younger").says(&dm_key("42"));
    }
}

#[test]
fn the_grace_is_the_one_that_is_set_now_and_warn_holds_it_up() {
    let sandbox = deleted();
    let set_grace =
        |grace| sandbox.configure_worker(json!({"retention": {"eraseGrace": grace, "rules": [erase_after("9d")]}}));
    set_grace("7d");
    sandbox.advance(2 * DAY);
    sandbox.ok("--run-once");
    set_grace("0");
    sandbox.write("openclaw.json", json!({"session": {"maintenance": {"mode": "warn"}}}).to_string());
    sandbox.ok("--run-once");
    assert!(is_kept(&sandbox));
    sandbox.ok("cleanup --enforce");
    sandbox.ok(RECLAIM);
    assert!(!is_kept(&sandbox));
}

#[test]
fn a_deletion_under_a_clock_that_ran_ahead_is_called_off() {
    let sandbox = deleted();
    sandbox.set_clock(at(NOON) + DAY);
    sandbox.ok("--run-once");
    sandbox.advance(DAY);
    sandbox.ok("--run-once").says("1 spared");
}

#[test]
fn the_command_does_not_wait_for_the_grace() {
    let sandbox = deleted();
    sandbox.ok("erase telegram:direct:42 --yes");
    assert!(files_with(&sandbox, "direct:42").is_empty());
}

#[test]
fn minutes_that_may_be_months_are_refused_where_chats_would_go() {
    let sandbox = Sandbox::new(json!({}));
    let chats = [json!({}), json!({"kind": ["cron", "group"]}), json!({"key": ["hook:*", "telegram:*"]})];
    for (age, action) in [("3m", "erase"), (" 3M", "delete"), ("3.0m", "erase"), ("3m15d", "delete")] {
        for selector in chats.clone() {
            rule(&sandbox, with(selector, json!({"olderThan": age, "action": action})));
            sandbox.run("--run-once").exits(2).says("ambiguous").says("\"90d\"").says("\"180s\"");
        }
    }
    for plain in [
        erase_after("180s"),
        erase_after("1h30m"),
        erase_after("3m30s"),
        with(erase_after("3m"), json!({"action": "archive"})),
        with(erase_after("3m"), json!({"kind": ["cron", "hook"]})),
        json!({"key": ["hook:*", "agent:*:cron:*"], "olderThan": "3m", "action": "delete"}),
    ] {
        rule(&sandbox, plain);
        sandbox.ok("--run-once");
    }
}
