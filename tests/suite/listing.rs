//! The figures, the order and the filters of `sessions`.

pub mod usage;

use serde_json::{Value, json};

use crate::sandbox::*;

fn counted(tokens: u64, window: u64, more: Value) -> Value {
    let count =
        json!({"totalTokens": tokens, "totalTokensFresh": true, "totalTokensVersion": 1, "contextTokens": window});
    with(count, more)
}

fn with_sessions() -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed_agent(
        "main",
        9,
        [("telegram:direct:long", counted(100, 200, json!({"age": 1, "estimatedCostUsd": 0.25})))],
    );
    sandbox.seed([
        ("telegram:group:-1", counted(300, 1000, json!({"age": 2, "estimatedCostUsd": 0.125}))),
        ("discord:direct:stale", counted(900, 1000, json!({"age": 3, "totalTokensFresh": false}))),
        ("hook:older", counted(800, 1000, json!({"age": 4, "totalTokensVersion": null, "estimatedCostUsd": "free"}))),
    ]);
    for (key, cost) in [("telegram:direct:long", 0.5), ("telegram:group:-1", 0.75), ("hook:older", 0.0)] {
        sandbox.append_events(key, [1, 2].map(|age| usage::answer(cost, sandbox.ago(age))), sandbox.ago(1));
    }
    sandbox.gateway_has_run("2026.9.6", 18);
    sandbox
}

/// The last part of each key.
fn listed(sandbox: &Sandbox, args: &str) -> String {
    let rows = sandbox.json(&format!("sessions {args}"))["sessions"].as_array().unwrap().clone();
    rows.iter().map(|row| row["key"].as_str().unwrap().rsplit(':').next().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn it_sorts_before_the_limit_and_a_stale_count_comes_last() {
    let sandbox = with_sessions();
    for (args, expected) in [
        ("", "long -1 stale older"),
        ("--sort tokens", "-1 long stale older"),
        ("--sort Context --limit 2", "long -1"),
        ("--sort size --limit 1", "long"),
        ("--sort cost --limit 1", "-1"),
    ] {
        assert_eq!(listed(&sandbox, args), expected, "{args}");
    }
    // 2026.7 gives its counts no version.
    assert_eq!(listed(&sandbox, "--sort tokens --limit 1 --rules 2026.7"), "older");
    sandbox.run("sessions --sort colour").exits(2).says("active, tokens, context, size, cost");
}

#[test]
fn filters_combine_and_count_before_the_limit() {
    let sandbox = with_sessions();
    for (args, expected) in [
        ("--kind direct", "long stale"),
        ("--kind Group,hook", "-1 older"),
        ("--channel Telegram", "long -1"),
        ("--channel telegram --kind direct", "long"),
        ("--key hook:* --key agent:main:*:STALE", "stale older"),
    ] {
        assert_eq!(listed(&sandbox, args), expected, "{args}");
    }
    assert_eq!(sandbox.json("sessions --kind direct --limit 1")["totalCount"], 2);
    sandbox.ok("sessions --channel slack").says("No matching sessions");
    sandbox.run("sessions --kind room").exits(2).says("must be one of");
    sandbox.run("sessions --key=").exits(2).says("blank");
}

#[test]
fn each_row_has_its_figures() {
    let sandbox = with_sessions();
    let rows = sandbox.json("sessions")["sessions"].clone();
    let bytes: usize = sandbox.events(&rows[0]["sessionId"]).iter().map(String::len).sum();
    let figures = |row: &Value| json!([row["tokens"], row["contextShare"], row["estimatedCostUsd"], row["cost"]]);
    assert_eq!((figures(&rows[0]), &rows[0]["sizeBytes"]), (json!([100, 0.5, 0.25, 1.0]), &json!(bytes)));
    assert_eq!(figures(&rows[2]), json!([null, null, null, null]));
    sandbox.ok("sessions").says("50%").says("$1.50").says("unknown").says("900?").says("is stale");
}
