//! `carry`: the last messages, handed to the conversation that a reset begins.

use serde_json::{Value, json};

use crate::fake_gateway::{FakeGateway, RESET};
use crate::sandbox::*;

const KEY: &str = "agent:main:telegram:direct:1";

fn with_due_reset(reset: Value) -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily"}}));
    let tokens = json!({"age": DAY, "totalTokens": 900, "totalTokensFresh": true, "totalTokensVersion": 1});
    sandbox.seed_agent("main", 5, [(KEY, tokens)]);
    sandbox.configure_worker(json!({"reset": reset}));
    sandbox
}

fn quotes(note: &str) -> Vec<&str> {
    note.lines().skip(1).collect()
}

#[test]
fn a_scheduled_reset_carries_once_and_can_still_be_undone() {
    let sandbox = with_due_reset(json!({"carry": 2}));
    sandbox.ok("--run-once").says("1 reset");
    let [note] = &sandbox.texts(KEY)[..] else { panic!("not one note") };
    assert_eq!(quotes(note), [3, 4].map(|number| format!("user: \"{KEY} says {number}\"")));

    // A note is not something that was said, so it leads to no further reset.
    sandbox.advance(2 * DAY);
    sandbox.ok("--run-once");
    assert_eq!((sandbox.history("reset").len(), sandbox.texts(KEY)), (1, vec![note.clone()]));
    sandbox.ok("restore telegram:direct:1");
    assert_eq!(sandbox.texts(KEY).len(), 5);
    sandbox.assert_sound();
}

#[test]
fn nothing_is_carried_by_default_or_on_command() {
    for (reset, command) in [(json!({}), "--run-once"), (json!({"carry": 2}), "reset telegram:direct:1")] {
        let sandbox = with_due_reset(reset);
        sandbox.ok(command);
        assert_eq!((sandbox.history("reset").len(), sandbox.texts(KEY).len()), (1, 0), "{command}");
    }
}

#[test]
fn beside_a_gateway_the_note_goes_with_the_reset_and_a_rule_has_its_own_count() {
    let sandbox = with_due_reset(json!({"carry": 4, "rules": [{"tokensOver": 800, "carry": 1}]}));
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.ok("--run-once --job rule-reset");
    assert_eq!(gateway.methods(), [RESET]);
    let note = &gateway.changes()[0]["params"]["note"];
    assert_eq!(quotes(note["content"].as_str().unwrap()), [format!("user: \"{KEY} says 4\"")]);
    // This gateway did not say that the note went in.
    sandbox.ok("history").says("could not be carried");
}

/// Each word is a message: `u` from a user, `a` a reply, `-` an empty one, `e` an error, `f` a content filter's.
fn with_turns(words: &str) -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed_agent("main", 0, [(KEY, json!({}))]);
    let error = |text| json!({"role": "assistant", "content": [], "stopReason": "error", "errorMessage": text});
    let message = |word: &str| match &word[..1] {
        "u" => json!({"role": "user", "content": word}),
        "a" => json!({"role": "assistant", "content": word}),
        "-" => json!({"role": "assistant", "content": [], "stopReason": "stop"}),
        "e" => error("400 invalid image"),
        _ => error("400 Content Exists Risk"),
    };
    let events = words.split(' ').map(|word| json!({"type": "message", "message": message(word)}));
    sandbox.append_events(KEY, events, sandbox.now.get());
    sandbox
}

#[test]
fn a_reset_on_command_carries_the_thread_and_nothing_that_may_have_broken_it() {
    for (words, count, expected) in [
        ("u1 a1 u2 a2 u3 e u4 e", 3, "a1 u2 a2"),
        ("u1 a1 u2 - - u3 -", 9, "u1 a1"),
        ("u1 a1 u2 - a2", 9, "u1 a1 u2 a2"),
        ("u1 a1 u2 a2 u3 f u4 f", 9, "u1 a1 u2"),
        ("u1 a1 u2 f a2", 9, "u1 a1 u2 a2"),
        ("u1 e", 9, ""),
    ] {
        let (sandbox, reset) = (with_turns(words), format!("reset {KEY} --carry {count}"));
        let before = sandbox.entries();
        let dry = sandbox.json(&format!("{reset} --dry-run"));
        assert_eq!((sandbox.entries(), sandbox.history("reset").len()), (before, 0));
        assert_eq!(dry["carried"], expected.split_whitespace().count(), "{words}");
        assert_eq!(sandbox.json(&reset), with(dry, json!({"dryRun": false})));
        let note = sandbox.texts(KEY).concat();
        let quoted: Vec<_> = note.lines().filter_map(|line| line.split('"').nth(1)).collect();
        assert_eq!(quoted.join(" "), expected, "{words}");
        sandbox.ok("history").says("--carry");
        sandbox.ok(&format!("restore {KEY}"));
    }
}

#[test]
fn a_reset_that_cannot_carry_says_so_and_if_it_knows_beforehand_is_not_made() {
    let sandbox = with_turns("u1 a1");
    sandbox.run(&format!("reset {KEY} --carry 51")).exits(2).says("50");
    let by_tool = json!({"role": "assistant", "content": "a2", "api": "cli", "provider": "claude-cli"});
    sandbox.append_events(KEY, [json!({"type": "message", "message": by_tool})], sandbox.now.get());
    for flag in ["--dry-run", ""] {
        sandbox.run(&format!("reset {KEY} --carry 2 {flag}")).exits(1).says("claude-cli does not read");
    }
    assert_eq!(sandbox.history("reset").len(), 0);

    // This gateway agrees to the reset, and writes no note.
    let sandbox = with_turns("u1 a1");
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.ok(&format!("reset {KEY} --carry 2 --dry-run")).says("Would reset").says("2 messages");
    assert_eq!(gateway.count(RESET), 0);
    sandbox.run(&format!("reset {KEY} --carry 2")).exits(3).says("could not be carried");
}
