//! `move --orphaned`. `tests/gateway/live/test_orphans.py` has it beside a gateway.

use serde_json::{Value, json};

use super::{current, said};
use crate::sandbox::*;

const MOVE: &str = "move --orphaned --yes";

/// Sessions that were made under `per-channel-peer`, each a day older than the one before.
fn after_change_of_scope(keys: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new(json!({"dmScope": "per-peer", "identityLinks": {"ada": ["telegram:7", "slack:u7"]}}));
    sandbox.seed(
        (8..).zip(keys).map(|(days, key)| (key, json!({"age": days * DAY, "lastChannel": key.split(':').next()}))),
    );
    sandbox
}

fn says_of(key: &str) -> Vec<Value> {
    (0..2).map(|number| format!("agent:main:{key} says {number}").into()).collect()
}

#[test]
fn each_move_that_health_is_certain_of_is_made_as_the_dry_run_said() {
    let keys = ["telegram:direct:7", "slack:direct:u7", "telegram:direct:1", "slack:direct:1", "telegram:direct:2"];
    let sandbox = after_change_of_scope(&keys);
    sandbox.seed([("direct:2", json!({"lastChannel": "telegram"})), ("telegram:group:-5", json!({"age": 9 * DAY}))]);
    sandbox.seed([("telegram:direct:3", json!({"age": 9 * DAY, "worktree": {}}))]);
    sandbox.run("health").exits(3).says("Fix, for all these 6: run `sessionwarden move --orphaned`");

    let before = sandbox.snapshot();
    sandbox.run("move --orphaned").exits(2).says("--yes");
    let dry = sandbox.run("move --orphaned --dry-run --json").exits(3).json();
    assert!(sandbox.snapshot() == before);
    let moved = sandbox.run(&format!("{MOVE} --json")).exits(3).json();
    assert_eq!(moved, with(dry, json!({"dryRun": false})));

    // Of one person's two sessions, the later one goes on.
    assert_eq!(current(&sandbox, "direct:ada"), says_of(keys[0]));
    assert_eq!(said(&sandbox, "direct:ada").len(), 4);
    // One who has written since keeps the new conversation.
    assert_eq!((current(&sandbox, "direct:2"), said(&sandbox, "direct:2").len()), (says_of("direct:2"), 4));
    // The same id on another channel is another person.
    assert_eq!(said(&sandbox, "direct:1"), says_of(keys[2]));
    assert_eq!(said(&sandbox, "slack:direct:1"), says_of(keys[3]));
    let join = "that is `sessionwarden move agent:main:slack:direct:1 agent:main:direct:1 --join`";
    sandbox.run(MOVE).exits(1).says(join).says("telegram:direct:3 was not moved").says("Moved 0 of 2");
    assert_eq!(said(&sandbox, "telegram:group:-5"), says_of("telegram:group:-5"));
    sandbox.assert_sound();
}

#[test]
fn an_orphan_whose_new_key_is_not_certain_is_counted_and_left() {
    let sandbox = Sandbox::new(json!({"dmScope": "main"}));
    sandbox.seed([("telegram:direct:1", json!({"age": 8 * DAY}))]);
    sandbox.ok("move --orphaned -y").says("nothing to move");
    sandbox.ok("move --orphaned").says("nothing to move").says("1 orphaned session is not certain");
    assert_eq!(sandbox.active_keys(), ["telegram:direct:1"]);
    for misuse in ["move", "move direct:1", "move direct:1 direct:2 --orphaned", "move --orphaned --join"] {
        sandbox.run(misuse).exits(2);
    }
}

#[test]
fn deleted_conversations_go_along_and_a_killed_run_is_finished_by_the_next() {
    let keys = ["telegram:direct:1", "telegram:direct:2", "telegram:direct:3"];
    for point in ["after-intent:2", "after-move-in:2", "after-archives:2"] {
        let sandbox = after_change_of_scope(&keys);
        sandbox.ok(&format!("delete {}", keys.join(" ")));
        sandbox.seed(keys.map(|key| (key, json!({"age": 8 * DAY}))));
        sandbox.crash(MOVE, point);
        sandbox.ok(MOVE);
        for key in keys {
            assert_eq!(said(&sandbox, &key.replace("telegram:", "")), [says_of(key), says_of(key)].concat(), "{point}");
        }
        sandbox.ok("health");
    }
}
