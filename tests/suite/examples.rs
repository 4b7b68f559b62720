//! The examples in `config/` load under every rule set, and do what their comments say.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::{DAY, HOUR, MINUTE, Ran, Sandbox, dm};

fn examples() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/config"))
}

fn example(name: &str) -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    Ran::of(Command::new("cp").arg("-R").arg(examples().join(name).join(".")).arg(&sandbox.state)).exits(0);
    Ran::of(Command::new("chmod").args(["-R", "go="]).arg(&sandbox.state)).exits(0);
    sandbox
}

#[test]
fn each_loads_and_passes_the_audit() {
    let folders = examples().read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir());
    let names: Vec<_> = folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
    assert_eq!(names.len(), 3);
    for name in names {
        for rules in ["2026.7", "2026.8", "2026.9"] {
            let sandbox = example(&name);
            sandbox.ok(&format!("--rules {rules} audit"));
            sandbox.ok(&format!("--rules {rules} --run-once"));
        }
    }
}

#[test]
fn one_person_has_one_conversation_that_strangers_cannot_join() {
    let sandbox = example("one-person");
    let whatsapp = json!({"channel": "whatsapp", "peer": {"kind": "direct", "id": "+15555550123"}, "text": "two"});
    sandbox.ingest(&[dm("123456789", "1", "one"), whatsapp, dm("7", "2", "a stranger")]).exits(3);
    assert_eq!(sandbox.texts("direct:me"), ["one", "two"]);
    sandbox.advance(400 * DAY);
    sandbox.ok("--run-once");
    assert_eq!(sandbox.active_keys(), ["direct:me"]);
}

#[test]
fn the_shared_inbox_keeps_people_apart_and_archives_quiet_ones() {
    let sandbox = example("shared-inbox");
    sandbox.ingest(&[dm("1", "1", "mine"), dm("2", "2", "yours")]).exits(75);
    sandbox.ok("--run-once --offline store");
    assert_eq!(sandbox.texts("telegram:default:direct:1"), ["mine"]);
    sandbox.advance(59 * DAY);
    sandbox.ok("--rules 2026.9 --run-once");
    assert_eq!(sandbox.active_keys().len(), 2);
    sandbox.advance(2 * DAY);
    sandbox.ok("--rules 2026.9 --run-once");
    assert_eq!((sandbox.active_keys().len(), sandbox.entries().len()), (0, 2));
}

#[test]
fn heavy_automation_keeps_recent_runs_and_the_audit_trail() {
    let sandbox = example("heavy-automation");
    let aged = |age: i64| -> Value { json!({"age": age}) };
    sandbox.seed((0..25).map(|run| (format!("cron:digest:run:{run}"), aged(HOUR + run * MINUTE))));
    sandbox.seed([("hook:audit-1", aged(99 * DAY)), ("hook:old", aged(3 * DAY)), ("hook:new", aged(DAY))]);
    sandbox.ok("--run-once");
    let (runs, hooks): (Vec<_>, Vec<_>) = sandbox.active_keys().into_iter().partition(|key| key.starts_with("cron"));
    assert_eq!((runs.len(), hooks), (20, vec!["hook:audit-1".to_owned(), "hook:new".to_owned()]));
}
