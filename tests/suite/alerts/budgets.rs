//! What the owner is told of budgets. Each pass is a new process, so "once" is across restarts.

use super::*;
use crate::budgets::{budget, plugin_with_access, spend};

fn with_budget(more: Value, is_allowed: bool) -> (Sandbox, Chats) {
    let plugins = if is_allowed { plugin_with_access() } else { json!({}) };
    let sandbox = Sandbox::with_config(with(config(), json!({"plugins": plugins})));
    sandbox.configure_worker(json!({"budgets": [budget(more)], "chat": {"commands": true}}));
    sandbox.seed([(MAIN, json!({}))]);
    let pauses = json!({"isActive": is_allowed, "isAllowed": is_allowed});
    let chats = Chats::with_plugin(&sandbox, "2026.9.6", with(passed_self_test(), json!({"pauses": pauses})));
    (sandbox, chats)
}

#[test]
fn the_owner_is_told_at_80_percent_and_at_the_limit_once_in_each_period() {
    let (sandbox, chats) = with_budget(json!({"per": "week"}), true);
    for _week in 0..2 {
        spend(&sandbox, MAIN, 799, None);
        assert_eq!(chats.after(&sandbox, HOUR), "");
        spend(&sandbox, MAIN, 1, None);
        assert_has(
            &chats.after(&sandbox, HOUR),
            &["`agent:main:main` has used 800 of 1.0k tokens (80%)", "at the limit"],
        );
        spend(&sandbox, MAIN, 100, None);
        assert_eq!(chats.after(&sandbox, 2 * DAY), "");
        spend(&sandbox, MAIN, 100, None);
        assert_has(&chats.after(&sandbox, HOUR), &["(100%)", "is paused until", "`/warden lift agent:main:main`"]);
        spend(&sandbox, MAIN, 100, None);
        assert_eq!(chats.after(&sandbox, 2 * DAY), "");
        assert_eq!(chats.after(&sandbox, 3 * DAY), "");
    }
}

#[test]
fn a_pause_that_the_gateway_would_not_heed_is_not_told_as_one() {
    let (sandbox, chats) = with_budget(json!({"together": true}), false);
    spend(&sandbox, MAIN, 5000, None);
    assert_has(&chats.after(&sandbox, 0), &["together", "Nothing can be paused", "allowConversationAccess"]);
}

#[test]
fn a_budget_does_not_wait_long_behind_other_news() {
    let (sandbox, chats) = with_budget(json!({"together": true, "name": "All chats"}), true);
    for number in 0..5 {
        sandbox.seed([(format!("explicit:{number}"), full())]);
        assert_has(&chats.after(&sandbox, 30 * MINUTE), &["explicit"]);
    }
    spend(&sandbox, MAIN, 1000, None);
    assert_has(&chats.after(&sandbox, 2 * MINUTE), &["`/warden lift All chats`"]);
}

#[test]
fn the_daemon_tells_of_a_budget_that_only_alerts() {
    let (sandbox, chats) = with_budget(json!({"action": "alert"}), false);
    let _daemon = sandbox.start("");
    spend(&sandbox, MAIN, 1000, None);
    daemon::step_until(&sandbox, "it is sent", || !chats.sent.lock().is_empty());
    assert_has(&chats.take()[0], &["(100%)", "It is not paused by this budget."]);
    assert!(!sandbox.state.join("sessionwarden/pauses.json").exists());
}
