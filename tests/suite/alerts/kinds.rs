//! Lost abilities, large passes, erasures that fall due, and messages set aside.

use super::*;

#[test]
fn what_an_upgrade_has_taken_is_told_once_on_the_unproven_build() {
    let (sandbox, chats) = with_owner();
    assert_eq!(chats.after(&sandbox, 0), "");
    drop(chats);
    let chats = Chats::on(&sandbox, "2026.11.10");
    assert_has(&chats.after(&sandbox, HOUR), &["`2026.11.10`", "lost: resets on time", "`sessionwarden prove`"]);
    assert_eq!(chats.after(&sandbox, 3 * DAY), "");
}

#[test]
fn a_first_start_on_an_unproven_build_has_lost_nothing() {
    let sandbox = Sandbox::with_config(config());
    assert_eq!(Chats::on(&sandbox, "2026.11.10").after(&sandbox, 0), "");
}

/// Runs a pass with the gateway stopped, and then one that can tell.
fn told_of_pass(sandbox: &Sandbox, command: &str, says: &str) -> String {
    sandbox.advance(HOUR);
    sandbox.ok(command).says(says);
    let chats = Chats::on(sandbox, "2026.9.6");
    let text = chats.after(sandbox, MINUTE);
    assert_eq!(chats.after(sandbox, HOUR), "");
    text
}

#[test]
fn a_pass_is_unusual_beside_the_earlier_ones() {
    let sandbox = Sandbox::with_config(config());
    let rule = json!({"kind": "direct", "olderThan": "9d", "action": "delete"});
    sandbox.configure_worker(json!({"rules": "2026.9", "retention": {"rules": [rule]}}));
    let pass = |round: usize, count: usize, command: &str| {
        sandbox.seed((0..count).map(|number| (format!("direct:{round}-{number}"), json!({"age": 10 * DAY}))));
        told_of_pass(&sandbox, command, &count.to_string())
    };
    assert_eq!(pass(1, 5, "--run-once"), "");
    assert_eq!(pass(2, 12, "--run-once"), "");
    assert_eq!(pass(3, 60, "cleanup --enforce"), "");
    assert_has(&pass(4, 40, "--run-once"), &["deleted 40 sessions", "more than 12", "`sessionwarden restore KEY`"]);
    assert_eq!(pass(5, 45, "--run-once"), "");
}

#[test]
fn erasures_are_told_in_their_last_day_while_the_rule_stands() {
    let sandbox = Sandbox::with_config(config());
    let configure = |age: &str| {
        let rule = json!({"kind": "direct", "olderThan": age, "action": "erase"});
        let retention = json!({"eraseGrace": "3d", "rules": [rule]});
        sandbox.configure_worker(json!({"rules": "2026.9", "retention": retention, "chat": {"commands": true}}));
    };
    configure("9d");
    for key in ["direct:7", "direct:8"] {
        sandbox.seed([(key, json!({"age": 10 * DAY}))]);
        assert_eq!(told_of_pass(&sandbox, "--run-once", "1 deleted"), "");
    }
    let chats = Chats::on(&sandbox, "2026.9.6");
    configure("90d");
    assert_eq!(chats.after(&sandbox, 2 * DAY - 3 * HOUR), "");
    configure("9d");
    assert_has(&chats.after(&sandbox, 0), &["from 2026-06-18 13:00", "`/warden restore agent:main:direct:7`"]);
    assert_eq!(chats.after(&sandbox, 3 * HOUR), "");
    let text = chats.after(&sandbox, 10 * HOUR);
    assert!(text.contains("direct:8") && !text.contains("direct:7"), "{text}");
}

#[test]
fn conversations_that_a_text_rule_will_erase_are_told_once_in_their_last_day() {
    let (sandbox, chats) = with_owner();
    sandbox.configure_worker(json!({"retention": {"eraseGrace": "3d", "text": [{"olderThan": "9d"}]}}));
    assert_eq!(chats.after(&sandbox, 10 * DAY), "");
    assert_has(&chats.after(&sandbox, 2 * DAY), &["1 old conversation", "from 2026-06-28 12:00", "cleanup --dry-run"]);
    assert_eq!(chats.after(&sandbox, 13 * HOUR), "");
}

#[test]
fn messages_set_aside_are_counted_and_not_quoted() {
    let (sandbox, chats) = with_owner();
    sandbox.spool_file("my-secret.json", "my secret is no JSON");
    sandbox.run(INGEST);
    let text = chats.after(&sandbox, MINUTE);
    assert_has(&text, &["set aside", "(1 file)", "`sessionwarden spool list`"]);
    assert!(!text.contains("secret"), "{text}");
    assert_eq!(chats.after(&sandbox, 3 * DAY), "");
    sandbox.spool(&[json!({"text": "from nobody"})]);
    assert_has(&chats.after(&sandbox, MINUTE), &["(1 file)"]);
}
