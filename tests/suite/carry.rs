//! `carry`: the last messages, handed to the conversation that a scheduled reset begins.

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
