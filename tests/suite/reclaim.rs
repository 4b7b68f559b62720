//! Giving space back.

use serde_json::{Value, json};

use crate::sandbox::*;

/// An archive, an earlier conversation, and an archived session, in a store with protected twins of the last two.
fn store_with_relics() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    let ages = [("hook:gone", 50), ("direct:stale", 50), ("direct:reset", 1), ("main", 1)];
    sandbox.seed_agent("main", 400, ages.map(|(key, days)| (key, json!({"age": days * DAY}))));
    sandbox.seed_agent("main", 400, [("direct:by-hand", json!({"archivedAt": 1, "archiveReason": "manual"}))]);
    ["reset main", "reset direct:reset", "--run-once"].iter().for_each(|args| drop(sandbox.ok(args)));
    sandbox
}

fn limit(sandbox: &Sandbox, maintenance: Value) {
    let session = json!({"reset": {"mode": "none"}, "maintenance": with(json!({"pruneAfter": "9999d"}), maintenance)});
    sandbox.write("openclaw.json", json!({"session": session}).to_string());
}

fn with_text(sandbox: &Sandbox) -> Vec<&'static str> {
    let keys = ["hook:gone", "direct:reset", "direct:stale", "direct:by-hand", "main"];
    keys.into_iter().filter(|key| sandbox.run(&format!("transcript {key}")).out.contains("says 399")).collect()
}

#[test]
fn by_default_no_text_is_destroyed_and_history_is_trimmed() {
    let sandbox = store_with_relics();
    limit(&sandbox, json!({}));
    sandbox.advance(3000 * DAY);
    sandbox.ok("--run-once");
    assert_eq!(with_text(&sandbox).len(), 5);
    assert!(sandbox.history("reset").is_empty());
    sandbox.ok("restore hook:gone");
}

#[test]
fn archive_retention_takes_archives_and_earlier_conversations_once_they_are_old() {
    let sandbox = store_with_relics();
    limit(&sandbox, json!({"resetArchiveRetention": "10d"}));
    sandbox.advance(10 * DAY);
    sandbox.ok("--run-once");
    assert_eq!(with_text(&sandbox).len(), 5);
    sandbox.advance(1);
    sandbox.ok("--run-once").says("2 destroyed");
    assert_eq!(with_text(&sandbox), ["direct:stale", "direct:by-hand", "main"]);
    assert_eq!(std::fs::read_dir(sandbox.store("main").artifacts).unwrap().count(), 0);
    sandbox.run("restore hook:gone").exits(1).says("no archive");
    sandbox.assert_sound();
}

#[test]
fn the_disk_budget_goes_cheapest_first_and_stops_at_what_is_protected() {
    let sandbox = store_with_relics();
    let size = || sandbox.store("main").database.metadata().unwrap().len();
    let before = size();
    limit(&sandbox, json!({"maxDiskBytes": before, "highWaterBytes": before * 9 / 10, "mode": "warn"}));
    sandbox.ok("--run-once").says("destroy");
    assert_eq!(with_text(&sandbox).len(), 5);
    assert_eq!(sandbox.json("cleanup --enforce")["diskBudget"]["overBudget"], true);
    assert_eq!(with_text(&sandbox), ["direct:stale", "direct:by-hand", "main"]);

    limit(&sandbox, json!({"maxDiskBytes": 1}));
    sandbox.ok("--run-once").says("the rest is current or protected");
    assert_eq!(with_text(&sandbox), ["direct:by-hand", "main"]);
    assert!(size() < before * 7 / 10, "{} of {before}", size());
    sandbox.assert_sound();
}
