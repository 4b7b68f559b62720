//! Retention and `cleanup`.

mod text;

use serde_json::{Value, json};
use sessionwarden::internals::apply::Applied;
use sessionwarden::internals::policy::plan;
use sessionwarden::internals::policy::retention::Action;
use sessionwarden::internals::policy::step::TranscriptUsers;

use crate::sandbox::*;

fn maintenance(block: Value) -> Sandbox {
    Sandbox::new(json!({"reset": {"mode": "none"}, "maintenance": block}))
}

fn rules(sandbox: &Sandbox, rules: Value) {
    sandbox.configure_worker(json!({"retention": {"rules": rules}}));
}

#[test]
fn running_subagents_stay_and_the_next_oldest_go() {
    let sandbox = maintenance(json!({"maxEntries": 60}));
    let status = |number| if number < 10 { "running" } else { "done" };
    sandbox.seed((0..70).map(|number| {
        (format!("subagent:{number:02}"), json!({"age": (100 - number) * MINUTE, "status": status(number)}))
    }));
    sandbox.ok("--run-once").says("60 active, 0 archived, 10 deleted");
    let expected: Vec<_> = (0..10).chain(20..70).map(|number| format!("subagent:{number:02}")).collect();
    assert_eq!(sandbox.active_keys(), expected);
    sandbox.assert_sound();
}

#[test]
fn no_deletion_without_a_whole_archive() {
    let sandbox = maintenance(json!({}));
    sandbox.seed_agent(
        "main",
        100,
        [("hook:bad", json!({"age": 40 * DAY, "sessionId": "bad"})), ("hook:good", json!({"age": 40 * DAY}))],
    );
    sandbox
        .db()
        .execute("UPDATE transcript_events SET event_json = '{\"torn' WHERE session_id = 'bad' AND seq = 50", [])
        .unwrap();
    let blocker = sandbox.write("agents/main/sessions", "a file where the archives' folder should be");
    sandbox.run("cleanup").exits(3);
    assert_eq!(sandbox.active_keys(), ["hook:bad", "hook:good"]);

    std::fs::remove_file(blocker).unwrap();
    sandbox.run("cleanup").exits(3).says("agent:main:hook:bad stays as it is").says("cannot be read");
    assert_eq!(sandbox.active_keys(), ["hook:bad"]);
    assert_eq!(sandbox.events(&json!("bad")).len(), 101);
    assert_eq!(sandbox.archive_files().len(), 1);
}

#[test]
fn warn_changes_nothing_but_does_not_stop_resets() {
    let sandbox = Sandbox::new(json!({"maintenance": {"mode": "warn"}}));
    sandbox.seed([("hook:a", json!({"age": 40 * DAY})), ("direct:1", json!({"age": 40 * DAY}))]);
    for args in ["--run-once", "--run-once", "cleanup", "cleanup --fix-missing --fix-dm-scope"] {
        sandbox.ok(args).says("mode is \"warn\"");
    }
    assert_eq!(sandbox.active_keys(), ["direct:1", "hook:a"]);
    assert_eq!(sandbox.history("reset").len(), 1);
    assert_eq!(sandbox.json("cleanup")["pruned"], 0);
    assert_eq!(sandbox.json("cleanup --dry-run")["pruned"], 1);
    sandbox.ok("cleanup --enforce");
    assert!(sandbox.active_keys().is_empty());
}

#[test]
fn threads_stay_until_a_rule_reaches_them() {
    let sandbox = maintenance(json!({"maxEntries": 5000}));
    let age = |number: i64| (15 + number % 156) * DAY + HOUR;
    sandbox.seed_agent(
        "main",
        1,
        (0..1000).map(|number| (format!("slack:channel:c1:thread:{number}"), json!({"age": age(number)}))),
    );
    sandbox.ok("--run-once").says("1000 active");
    sandbox.ok("explain slack:channel:c1:thread:155").says("threads are exempt from pruneAfter");
    let overdue = (0..1000).filter(|number| age(*number) > 30 * DAY).count();
    assert_eq!(sandbox.json("status")["overdueButProtected"], json!({"thread": overdue}));

    rules(&sandbox, json!([{"kind": "thread", "olderThan": "90d"}]));
    sandbox.ok("--run-once");
    let entries = sandbox.entries();
    assert_eq!(entries.len(), 1000);
    for (key, entry) in entries {
        assert_eq!(entry["archivedAt"].is_number(), entry["updatedAt"].as_i64() < Some(sandbox.ago(90 * DAY)), "{key}");
    }
}

#[test]
fn the_first_matching_rule_decides_and_is_named() {
    let sandbox = maintenance(json!({}));
    rules(
        &sandbox,
        json!([{"name": "cron runs", "kind": "cron", "olderThan": "2d"}, {"kind": "Sub-Agent", "olderThan": "3d"}, {"olderThan": "14d"}]),
    );
    sandbox.seed(["cron:a:run:1", "subagent:1", "direct:1"].map(|key| (key, json!({"age": 60 * HOUR}))));
    let plan = &sandbox.json("--run-once --dry-run --job retention")["jobs"][0]["planned"];
    assert_eq!(json!([plan[0]["key"], plan[1]]), json!(["agent:main:cron:a:run:1", null]));
    assert!(plan[0]["reason"].as_str().unwrap().starts_with("cron runs "));
    assert_eq!(sandbox.json("explain subagent:1")["sessions"][0]["retention"]["reason"], "retention.rules[1]");
    sandbox.ok("--run-once");
    assert_eq!(sandbox.active_keys(), ["direct:1", "subagent:1"]);
}

#[test]
fn a_session_touched_after_the_plan_stays() {
    let sandbox = maintenance(json!({}));
    sandbox.seed(
        ["direct:1", "hook:a", "hook:b"].map(|key| (key, json!({"age": 40 * DAY, "sessionId": key.replace(':', "-")}))),
    );
    let outcomes = sessionwarden::internals::change(&sandbox.runner(), &[], |pass| {
        let store = sandbox.store("main");
        let sessions = pass.env.catalog(&store).sessions()?.sessions;
        let decisions = sessionwarden::internals::jobs::retention::decisions(pass.env, &store, &sessions);
        let actions: Vec<_> = decisions.iter().map(|decision| decision.action).collect();
        assert_eq!(actions, [Action::ArchiveAge, Action::PruneStale, Action::PruneStale]);
        let users = TranscriptUsers::of(&sessions);
        let mut plan =
            plan::retention(&sessions, &decisions, &users, sessionwarden::internals::policy::retention::Mode::Enforce);
        sandbox.seed(["direct:1", "hook:a"].map(|key| (key, json!({"sessionId": key.replace(':', "-")}))));
        pass.env.carry_out(&store, &mut plan.steps, &mut Default::default())
    });
    assert_eq!(outcomes.unwrap(), [Applied::Changed, Applied::Changed, Applied::Done]);
    assert_eq!(sandbox.active_keys(), ["direct:1", "hook:a"]);
}

#[test]
fn an_unreferenced_transcript_is_reported_and_kept() {
    let sandbox = maintenance(json!({"maxDiskBytes": 1, "resetArchiveRetention": "1ms"}));
    sandbox.seed([("main", json!({}))]);
    let stray = sandbox.write("agents/main/sessions/lost.jsonl", "{\"type\":\"message\"}\n");
    sandbox.advance(400 * DAY);
    sandbox.ok("--run-once").says("kept 1 unreferenced transcript file").says("lost.jsonl");
    assert_eq!(sandbox.json("cleanup")["unreferencedArtifacts"]["keptFiles"], 1);
    assert_eq!(sandbox.json("status")["space"]["unreferencedFiles"], 1);
    assert!(stray.exists());
}

#[test]
fn cleanup_reports_in_the_gateways_words_and_keeps_unknown_fields() {
    let sandbox = maintenance(json!({"maxEntries": 3}));
    let probe = "explicit:model-run-c0457ef5-c9c6-4055-aa87-e2ab14a407ae";
    let ages = [
        ("main", 99),
        (probe, 2),
        ("hook:old", 40),
        ("direct:old", 40),
        ("direct:a", 5),
        ("hook:b", 4),
        ("direct:c", 3),
        ("hook:d", 90),
    ];
    sandbox.seed(ages.map(|(key, days)| (key, json!({"age": days * DAY, "future": {"x": [1]}}))));
    let planned = sandbox.json("cleanup --dry-run --active-key hook:d");
    let done = sandbox.json("cleanup --active-key agent:main:hook:d");
    let actions: Vec<_> = ages.iter().map(|(key, _)| done["actions"][format!("agent:main:{key}")].clone()).collect();
    assert_eq!(
        actions,
        ["keep", "prune-model-run", "prune-stale", "archive-age", "archive-cap", "cap-overflow", "keep", "keep"]
    );
    assert_eq!(planned["actions"], done["actions"]);
    let counts = ["beforeCount", "afterCount", "modelRunPruned", "pruned", "archived", "capped", "capArchived"]
        .map(|field| done[field].clone());
    assert_eq!(counts, [8, 5, 1, 1, 1, 2, 1]);
    assert_eq!(sandbox.entry("direct:old")["future"], json!({"x": [1]}));
    assert_eq!(sandbox.entry("direct:old")["updatedAt"], sandbox.ago(40 * DAY));
}

#[test]
fn ingest_starts_retention_only_at_the_high_water_mark() {
    let sandbox = maintenance(json!({"maxEntries": 50}));
    let runs = |numbers: std::ops::Range<u32>| {
        numbers.map(|id| json!({"kind": "cron", "jobId": "j", "id": id, "text": "run"})).collect::<Vec<_>>()
    };
    sandbox.ingest(&runs(0..74)).exits(0);
    assert_eq!(sandbox.entries().len(), 74);
    sandbox.advance(1);
    sandbox.ingest(&runs(74..75)).exits(0);
    assert_eq!(sandbox.entries().len(), 50);
    assert_eq!(sandbox.texts("cron:j:run:74"), ["run"]);
}

#[test]
fn fix_dm_scope_spares_what_routing_still_reaches() {
    let binding = json!({"agentId": "main", "match": {"channel": "slack"}, "session": {"dmScope": "per-channel-peer"}});
    let sandbox = Sandbox::with_config(json!({"session": {"dmScope": "main"}, "bindings": [binding]}));
    let kept = ["irc:direct:u:thread:1", "main", "slack:direct:u1", "telegram:work:direct:1"];
    let stranded = ["direct:1", "matrix:direct:@a:x.org", "slack:default:direct:u1", "telegram:default:direct:1"];
    sandbox.seed(kept.iter().chain(&stranded).map(|key| (key, json!({"age": 8 * DAY}))));
    assert_eq!(sandbox.json("cleanup --fix-dm-scope")["dmScopeRetired"], 4);
    assert_eq!(sandbox.active_keys(), kept);
}

#[test]
fn fix_missing_takes_only_sessions_that_never_had_a_message() {
    let sandbox = maintenance(json!({}));
    sandbox.seed([("direct:full", json!({})), ("direct:reset", json!({}))]);
    sandbox.seed_agent(
        "main",
        0,
        [("direct:empty", json!({})), ("direct:locked", json!({"modelSelectionLocked": true}))],
    );
    sandbox.ok("reset direct:reset");
    assert_eq!(sandbox.json("cleanup --fix-missing")["missing"], 1);
    assert_eq!(sandbox.active_keys(), ["direct:full", "direct:locked", "direct:reset"]);
}

#[test]
fn a_transcript_that_two_keys_share_outlives_either() {
    let sandbox = maintenance(json!({}));
    sandbox.seed([
        ("cron:a", json!({"sessionId": "shared"})),
        ("cron:a:run:1", json!({"sessionId": "shared", "age": 40 * DAY})),
    ]);
    sandbox.ok("cleanup");
    assert_eq!(sandbox.active_keys(), ["cron:a"]);
    assert_eq!(sandbox.texts("cron:a").len(), 2);
    sandbox.assert_sound();
}

#[test]
fn rules_select_by_channel_glob_and_run_count_but_never_reach_the_protected() {
    let sandbox = maintenance(json!({}));
    sandbox.seed_agent("other", 1, [("main", json!({}))]);
    let delete_all = json!({"olderThan": "1h", "action": "delete"});
    rules(
        &sandbox,
        json!([{"key": "*:VIP?", "keep": "forever"}, {"keepLast": 2}, {"channel": "Slack", "olderThan": "1h"}, {"agent": "other", "keep": "forever"}, delete_all]),
    );
    let old = |fields| with(json!({"age": 50 * DAY}), fields);
    sandbox.seed(
        (1..=3)
            .flat_map(|run| ["a", "b"].map(|job| (format!("cron:{job}:run:{run}"), json!({"age": (60 - run) * DAY})))),
    );
    sandbox.seed(["main", "hook:vip1", "slack:channel:c1", "irc:group:g"].map(|key| (key, old(json!({})))));
    sandbox.seed([
        ("direct:pinned", old(json!({"pinnedAt": 1}))),
        ("direct:running", json!({"age": DAY, "status": "running"})),
        ("direct:locked", old(json!({"modelSelectionLocked": true}))),
        ("direct:archived", old(json!({"archivedAt": 1}))),
    ]);
    sandbox.ok("cleanup");
    let runs = ["cron:a:run:2", "cron:a:run:3", "cron:b:run:2", "cron:b:run:3"];
    assert_eq!(
        sandbox.active_keys(),
        [&runs[..], &["direct:locked", "direct:pinned", "direct:running", "hook:vip1", "main"]].concat()
    );
    assert!(sandbox.entry("slack:channel:c1")["archivedAt"].is_number());
    assert!(sandbox.entry("irc:group:g").is_null() && sandbox.entry("direct:archived").is_null());
}

#[test]
fn a_dry_run_of_a_whole_pass_counts_as_the_real_one_does() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}, "maintenance": {"maxEntries": 2}}));
    let probe = "explicit:model-run-c0457ef5-c9c6-4055-aa87-e2ab14a407ae".to_owned();
    let hooks = (0..25).map(|number| (format!("hook:{number}"), json!({"age": 40 * DAY})));
    sandbox.seed(hooks.chain([(probe, json!({"age": 2 * DAY}))]));
    let counts = |flags: &str| {
        let jobs = sandbox.json(&format!("--run-once --job probe-prune,retention {flags}"))["jobs"].clone();
        [0, 1].map(|job| jobs[job]["counts"].clone())
    };
    sandbox.ok("--run-once --dry-run").says("25      delete");
    let foreseen = counts("--dry-run");
    assert_eq!([&foreseen[0]["deleted"], &foreseen[1]["deleted"]], [1, 25]);
    assert_eq!(counts(""), foreseen);
}

#[test]
fn only_a_rule_deletes_a_cold_session_and_only_beside_a_gateway() {
    use sessionwarden::internals::policy::{Capabilities, GatewayState, RuleSet, Session, retention};
    let rules = json!({"timezone": "UTC", "retention": {"rules": [{"kind": "direct", "olderThan": "90d", "action": "delete"}]}});
    let settings = crate::vectors::settings_from(&json!({}), &rules, RuleSet::V9).unwrap();
    let facts = json!({"sessionId": "s", "updatedAt": at(NOON) - 100 * DAY}).to_string();
    let cold =
        |key: &str| Session { cold: true, ..Session::new(SessionKey::new(key), serde_json::from_str(&facts).unwrap()) };
    let sessions = [cold(&dm_key("1")), cold("agent:main:hook:old"), cold("agent:main:explicit:looks-empty")];
    let options = retention::Options { missing: [sessions[2].key.clone()].into(), ..Default::default() };
    let decide = |gateway| {
        let capabilities = Capabilities { gateway, file_backed: false };
        let decisions =
            retention::plan(&AgentId::main(), &sessions, &settings, &options, capabilities, instant(at(NOON)), || true);
        decisions
            .iter()
            .map(|decision| format!("{} {}", decision.action, decision.reason.code(&settings)))
            .collect::<Vec<_>>()
    };
    assert_eq!(decide(GatewayState::Stopped), ["keep cold-storage"; 3]);
    assert_eq!(
        decide(GatewayState::Running),
        ["prune-stale retention.rules[0]", "keep cold-storage", "keep cold-storage"]
    );
}
