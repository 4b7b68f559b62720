//! Budgets: who is paused, as the plugin would read it from the file. `alerts/budgets.rs` has what the owner is told, and
//! tests/gateway/test_budgets.py a real gateway.

use std::fs;

use serde_json::{Value, json};
use sessionwarden::internals::store::new_id;
use sessionwarden::model::key;
use sha2::{Digest, Sha256};
use wildmatch::WildMatch;

use crate::crash_points::files_with;
use crate::sandbox::*;

const FILE: &str = "sessionwarden/pauses.json";
const ANN: &str = "telegram:direct:7700114455";
const BOB: &str = "telegram:direct:2";

pub fn plugin_with_access() -> Value {
    json!({"entries": {"sessionwarden": {"enabled": true, "hooks": {"allowConversationAccess": true}}}})
}

fn config() -> Value {
    json!({
        "session": {"dmScope": "per-channel-peer", "reset": {"mode": "none"}},
        "commands": {"ownerAllowFrom": ["telegram:42"]},
        "plugins": plugin_with_access(),
    })
}

/// A pause at 1,000 tokens a day, with these fields on top.
pub fn budget(more: Value) -> Value {
    with(json!({"tokens": 1000, "per": "day", "action": "pause"}), more)
}

fn with_budget(more: Value) -> Sandbox {
    let sandbox = Sandbox::with_config(config());
    set_budget(&sandbox, more);
    sandbox
}

fn set_budget(sandbox: &Sandbox, more: Value) {
    sandbox.configure_worker(json!({"budgets": [budget(more)], "chat": {"commands": true}}));
}

/// One turn, in a session that it makes if need be. With no `cost` the model has no prices.
pub fn spend(sandbox: &Sandbox, key: &str, tokens: u64, cost: Option<f64>) {
    if sandbox.entry(key).is_null() {
        sandbox.seed_agent("main", 0, [(key, json!({}))]);
    }
    sandbox.advance(1);
    let usage = json!({"input": tokens, "output": 0, "totalTokens": tokens, "cost": {"total": cost.unwrap_or(0.0)}});
    let answer = json!({
        "role": "assistant", "provider": "p", "model": "m", "content": "noted", "stopReason": "stop", "usage": usage,
        "responseId": new_id(), "timestamp": sandbox.ago(0),
    });
    let turn = [json!({"role": "user", "content": "hello"}), answer];
    sandbox.append_events(key, turn.map(|message| json!({"type": "message", "message": message})), sandbox.ago(0));
}

fn file(sandbox: &Sandbox) -> Value {
    fs::read(sandbox.state.join(FILE)).map_or(Value::Null, |json| serde_json::from_slice(&json).unwrap())
}

/// As `plugin/pauses.js` decides.
fn is_refused(sandbox: &Sandbox, key: &str) -> bool {
    let key = key::canonical("main", key);
    let (agent, rest) = key::split(&key).unwrap();
    let digests = [key.as_str(), key.split(":run:").next().unwrap()]
        .map(|key| json!(hex::encode(Sha256::digest(format!("{agent}\0{key}")))[..16]));
    let subjects = json!({"agent": agent, "key": key, "rest": rest});
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let matches =
        |rule: &Value| WildMatch::new_case_insensitive(&text(&rule[1])).matches(&text(&subjects[text(&rule[0])]));
    let passes = |test: &Value| list(test).into_iter().find(matches).is_some_and(|rule| rule[2] == true);
    list(&file(sandbox)["pauses"]).iter().any(|pause| {
        let is_in = |name: &str| digests.iter().any(|digest| list(&pause[name]).contains(digest));
        (pause["from"].as_i64().unwrap()..pause["until"].as_i64().unwrap()).contains(&sandbox.ago(0))
            && !is_in("spared")
            && (is_in("sessions") || pause["others"].as_array().is_some_and(|tests| tests.iter().all(passes)))
    })
}

/// After a pass.
#[track_caller]
fn refused<const N: usize>(sandbox: &Sandbox, keys: [&str; N]) -> [bool; N] {
    sandbox.ok("--run-once");
    keys.map(|key| is_refused(sandbox, key))
}

fn explained(sandbox: &Sandbox, key: &str) -> Value {
    sandbox.json(&format!("explain {key}"))["sessions"][0]["budgets"][0].clone()
}

fn checks(sandbox: &Sandbox) -> Vec<String> {
    let findings = sandbox.run("audit --json").json()["findings"].as_array().unwrap().clone();
    findings.iter().map(|finding| finding["check"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_session_is_paused_at_its_limit_until_the_period_ends() {
    let sandbox = with_budget(json!({"kind": "direct", "say": "That is all."}));
    for (key, tokens) in [(ANN, 999), (BOB, 10), ("telegram:group:-5", 5000)] {
        spend(&sandbox, key, tokens, None);
    }
    assert_eq!((refused(&sandbox, [ANN]), file(&sandbox)), ([false], Value::Null));
    spend(&sandbox, ANN, 1, None);
    sandbox.ok("explain").says("A pause is due. That waits for a worker");
    let plan = sandbox.json("--run-once --dry-run")["budgets"]["planned"].clone();
    assert_eq!(
        [&plan[0]["action"], &plan[0]["key"], &plan[1]],
        [&json!("pause"), &json!(dm_key("7700114455")), &Value::Null]
    );
    assert_eq!(file(&sandbox), Value::Null);

    assert_eq!(refused(&sandbox, [ANN, BOB, "telegram:group:-5"]), [true, false, false]);
    let (written, midnight) = (file(&sandbox), at("2026-06-16T00:00:00Z"));
    assert_eq!(written["owners"], json!([{"channel": "telegram", "id": "42"}]));
    assert_eq!(
        [&written["pauses"][0]["say"], &written["pauses"][0]["until"]],
        [&json!("That is all."), &json!(midnight)]
    );
    assert_eq!([ANN, BOB].map(|key| explained(&sandbox, key)["paused"] == true), [true, false]);
    assert_eq!(explained(&sandbox, BOB)["tokens"], 10);
    assert_eq!(
        sandbox.json("status")["budgets"][0]["paused"],
        json!([{"agentId": "main", "key": dm_key("7700114455")}])
    );
    assert_eq!(checks(&sandbox), [""; 0]);

    sandbox.set_clock(midnight);
    assert!(!is_refused(&sandbox, ANN));
    assert_eq!((refused(&sandbox, [ANN]), file(&sandbox)), ([false], Value::Null));
}

#[test]
fn periods_run_between_local_midnights_also_when_the_clocks_change() {
    for (zone, per, now, from, until) in [
        ("Europe/Rome", "day", "2026-10-25T22:30Z", "2026-10-24T22:00Z", "2026-10-25T23:00Z"),
        ("Europe/Rome", "week", "2026-10-25T22:30Z", "2026-10-18T22:00Z", "2026-10-25T23:00Z"),
        ("Asia/Kathmandu", "month", "2028-01-31T18:15Z", "2028-01-31T18:15Z", "2028-02-29T18:15Z"),
        // This day has no 00:00.
        ("America/Santiago", "day", "2026-09-06T15:00Z", "2026-09-06T04:00Z", "2026-09-07T03:00Z"),
    ] {
        let sandbox = Sandbox::with_config(config());
        sandbox.configure_worker(json!({"timezone": zone, "budgets": [budget(json!({"per": per}))]}));
        sandbox.set_clock(at(from) - 2);
        spend(&sandbox, BOB, 1000, None);
        sandbox.set_clock(at(now));
        spend(&sandbox, ANN, 1000, None);
        assert_eq!(refused(&sandbox, [ANN, BOB]), [true, false], "{zone} {per}");
        let pause = &file(&sandbox)["pauses"][0];
        assert_eq!([&pause["from"], &pause["until"]], [at(from), at(until)], "{zone} {per}");
    }
}

#[test]
fn no_reset_deletion_or_move_refills_and_an_erasure_neither_lifts_nor_leaves_an_id() {
    let sandbox = with_budget(json!({}));
    for change in [format!("reset {BOB}"), format!("delete {BOB}"), format!("move {BOB} {ANN}")] {
        spend(&sandbox, BOB, 300, None);
        sandbox.ok(&change);
    }
    assert_eq!(refused(&sandbox, [ANN]), [false]);
    spend(&sandbox, ANN, 100, None);
    assert_eq!(refused(&sandbox, [ANN, BOB]), [true, false]);
    sandbox.ok(&format!("erase {ANN} --yes"));
    assert_eq!(refused(&sandbox, [ANN]), [true]);
    assert!(files_with(&sandbox, "7700114455").is_empty());
    sandbox.ok(&format!("lift {ANN}"));
    assert!(!is_refused(&sandbox, ANN));
}

#[test]
fn a_cron_jobs_runs_count_as_one_and_cents_add_up_to_the_limit() {
    for key in ["cron:*", "cron:*:run:*"] {
        let sandbox = Sandbox::with_config(config());
        sandbox.configure_worker(json!({"budgets": {"key": key, "cost": "$1", "per": "Week", "action": "pause"}}));
        (0..10).for_each(|run| spend(&sandbox, &format!("cron:a:run:{run}"), 5, Some(0.1)));
        spend(&sandbox, "cron:b:run:1", 5, Some(0.99));
        assert_eq!(refused(&sandbox, ["cron:a:run:next", "cron:a", "cron:b:run:2"]), [true, true, false]);
        assert_eq!(explained(&sandbox, "cron:a:run:3")["countedUnder"], "agent:main:cron:a");
    }
}

#[test]
fn a_sub_agent_spends_for_whoever_spawned_it_even_once_it_is_deleted() {
    let sandbox = with_budget(json!({"kind": "direct"}));
    spend(&sandbox, BOB, 100, None);
    let children = [("subagent:a", dm_key("2")), ("subagent:b", "agent:main:subagent:a".into())];
    sandbox.seed(children.map(|(key, parent)| (key, json!({"spawnedBy": parent}))));
    let spawn = json!({"role": "toolResult", "toolName": "sessions_spawn", "details": {"childSessionKey": "agent:main:subagent:gone"}});
    sandbox.append_events(BOB, [json!({"type": "message", "message": spawn})], sandbox.ago(0));
    ["subagent:a", "subagent:b", "subagent:gone", "subagent:stray"]
        .iter()
        .for_each(|key| spend(&sandbox, key, 300, None));
    sandbox.ok("delete subagent:gone");
    // The gateway compresses a tool's output over 1 KiB.
    let (db, stored) = (sandbox.db(), sandbox.events(&sandbox.entry(BOB)["sessionId"]).pop().unwrap());
    db.execute_batch("ALTER TABLE transcript_events ADD event_zstd; ALTER TABLE transcript_events ADD navigation_json")
        .unwrap();
    let outline = json!({"navigation": {"message": {"role": "toolResult"}}, "model": {"message": {"toolName": "sessions_spawn"}}});
    let sql =
        "UPDATE transcript_events SET event_json = NULL, event_zstd = ?2, navigation_json = ?3 WHERE event_json = ?1";
    db.execute(sql, (&stored, zstd::encode_all(stored.as_bytes(), 0).unwrap(), outline.to_string())).unwrap();
    assert_eq!(refused(&sandbox, [BOB, "subagent:a", "subagent:b", "subagent:stray"]), [true, true, true, false]);
    assert_eq!(explained(&sandbox, "subagent:b")["tokens"], 1000);
    sandbox.ok(&format!("lift {BOB}"));
    assert_eq!(refused(&sandbox, [BOB, "subagent:b"]), [false, false]);
}

#[test]
fn a_deleted_sub_agent_of_another_agent_counts_for_its_spawner_and_not_for_a_fork() {
    let (sandbox, child) = (with_budget(json!({"kind": "direct"})), "agent:coder:subagent:a");
    let spawn = json!({"role": "toolResult", "toolName": "sessions_spawn", "details": {"childSessionKey": child}});
    for key in [BOB, ANN] {
        spend(&sandbox, key, 100, None);
        sandbox.append_events(key, [json!({"type": "message", "message": spawn})], sandbox.ago(0));
        sandbox.advance(MINUTE);
    }
    sandbox.seed_agent("coder", 0, [("subagent:a", json!({}))]);
    spend(&sandbox, child, 900, None);
    sandbox.ok(&format!("delete {child}"));
    assert_eq!(refused(&sandbox, [BOB, ANN]), [true, false]);
}

#[test]
fn a_pause_and_a_lift_follow_a_move() {
    let sandbox = with_budget(json!({}));
    [ANN, BOB].iter().for_each(|key| spend(&sandbox, key, 1000, None));
    sandbox.ok(&format!("lift {ANN}"));
    sandbox.ok(&format!("move {ANN} explicit:ann"));
    sandbox.ok(&format!("move {BOB} explicit:bob"));
    assert_eq!(refused(&sandbox, ["explicit:ann", "explicit:bob", BOB]), [false, true, false]);
    spend(&sandbox, ANN, 1000, None);
    assert_eq!(refused(&sandbox, ["explicit:ann", ANN]), [false, true]);
}

#[test]
fn together_pauses_sessions_that_do_not_exist_yet_exactly_as_its_selector_would() {
    let keys = "main direct:1 telegram:direct:3 slack:work:dm:u1 telegram:group:-5 telegram:group:-5:topic:7 slack:channel:c1 \
        slack:channel:c1:thread:9 telegram:direct:3:thread:1 cron:a cron:b:run:1 hook:x hook:group:x main:heartbeat \
        subagent:1 acp:1 node:n explicit:x dashboard:1 explicit:model-run-3f2504e0-4f89-41d3-9a0c-0305e82c3301";
    let (sandbox, judge) = (with_budget(json!({})), with_budget(json!({})));
    judge.seed(keys.split_whitespace().map(|key| (key, json!({}))));
    let kinds = ["direct", "group", "thread", "cron", "hook", "heartbeat", "subagent", "acp", "probe", "other"];
    let others =
        [json!({"channel": "slack"}), json!({"key": "cron:b"}), json!({"channel": "telegram", "kind": "group"})];
    for selector in kinds.map(|kind| json!({"kind": kind})).into_iter().chain(others) {
        for each in [&sandbox, &judge] {
            set_budget(each, with(selector.clone(), json!({"together": true})));
        }
        let sessions = judge.json("explain")["sessions"].as_array().unwrap().clone();
        let verdicts = sessions.iter().map(|it| (it["key"].as_str().unwrap(), it["budgets"][0].is_object()));
        let (first, _) = verdicts.clone().find(|(_, is_selected)| *is_selected).unwrap();
        spend(&sandbox, first, 1000, None);
        sandbox.ok("--run-once");
        verdicts.for_each(|(key, is_selected)| assert_eq!(is_refused(&sandbox, key), is_selected, "{selector} {key}"));
    }
}

#[test]
fn together_goes_by_the_entry_where_the_key_misleads() {
    let sandbox = with_budget(json!({"kind": "group", "together": true}));
    let (thread, room) = ("discord:channel:1", "explicit:room");
    sandbox.seed([(thread, json!({"chatType": "thread"})), (room, json!({"chatType": "group"}))]);
    ["irc:group:a", "irc:group:b"].iter().for_each(|key| spend(&sandbox, key, 500, None));
    assert_eq!(refused(&sandbox, [thread, room, "discord:channel:new"]), [false, true, true]);
}

#[test]
fn a_budget_that_is_written_twice_pauses_nobody_more() {
    let sandbox = Sandbox::with_config(config());
    let twins = ["a", "b"].map(|name| budget(json!({"name": name, "kind": "group", "together": true})));
    sandbox.configure_worker(json!({"budgets": twins}));
    let thread = "discord:channel:1";
    sandbox.seed([(thread, json!({"chatType": "thread"}))]);
    spend(&sandbox, "irc:group:a", 1000, None);
    assert_eq!(refused(&sandbox, [thread, "irc:group:a"]), [false, true]);
}

#[test]
fn a_lift_lasts_for_the_period_and_a_changed_limit_starts_afresh() {
    let sandbox = with_budget(json!({"name": "Chats", "together": true}));
    [ANN, BOB].iter().for_each(|key| spend(&sandbox, key, 600, None));
    assert_eq!(refused(&sandbox, [ANN, BOB]), [true, true]);
    sandbox.run("lift nobody").exits(1).says("no budget named");
    sandbox.ok(&format!("lift {ANN} --dry-run")).says("Would lift");
    assert!(is_refused(&sandbox, ANN));
    sandbox.ok(&format!("lift {ANN}")).says("Lifted the pause of Chats");
    sandbox.ok(&format!("lift {ANN}")).says("No budget has paused");
    spend(&sandbox, ANN, 600, None);
    set_budget(&sandbox, json!({"name": "Renamed", "together": true, "say": "Later."}));
    assert_eq!(refused(&sandbox, [ANN, BOB]), [false, true]);
    assert_eq!(explained(&sandbox, ANN)["lifted"], true);
    sandbox.ok("lift renamed");
    assert_eq!(refused(&sandbox, [BOB, "hook:new"]), [false, false]);

    sandbox.advance(DAY);
    spend(&sandbox, ANN, 1000, None);
    assert_eq!(refused(&sandbox, [ANN]), [true]);
    set_budget(&sandbox, json!({"tokens": 1001}));
    sandbox.ok("--run-once --dry-run").says("lifts 1 pause");
    assert_eq!(refused(&sandbox, [ANN]), [false]);
    spend(&sandbox, ANN, 1, None);
    assert_eq!(refused(&sandbox, [ANN]), [true]);
    sandbox.configure_worker(json!({}));
    sandbox.ok("status").says("still pauses sessions");
    assert_eq!((refused(&sandbox, [ANN]), file(&sandbox)), ([false], Value::Null));
}

#[test]
fn a_lift_from_a_shell_in_another_zone_holds() {
    let sandbox = with_budget(json!({}));
    [ANN, BOB].iter().for_each(|key| spend(&sandbox, key, 1000, None));
    assert_eq!(refused(&sandbox, [ANN, BOB]), [true, true]);
    let run_in = |zone: &str, args: &str| Ran::of(sandbox.command(args).env("TZ", zone)).exits(0);
    run_in("Asia/Tokyo", &format!("lift {ANN}")).says("Lifted");
    assert_eq!(refused(&sandbox, [ANN, BOB]), [false, true]);
    run_in("America/Lima", &format!("lift {BOB}")).says("Lifted");
    run_in("Asia/Tokyo", "--run-once");
    assert_eq!(refused(&sandbox, [ANN, BOB]), [false, false]);
}

#[test]
fn only_the_owner_lifts_from_the_chat() {
    let sandbox = with_budget(json!({}));
    spend(&sandbox, BOB, 1000, None);
    sandbox.ok("--run-once");
    let send =
        |sender: &str, typed: &str| crate::chat::send(&sandbox, crate::chat::request(sender, &dm_key(sender), typed));
    assert!(send("2", "/warden lift").contains("Only the owner"));
    assert!(send("42", "/warden").contains("`/warden lift agent:main:telegram:direct:2`"));
    assert!(is_refused(&sandbox, BOB));
    assert!(send("42", "/warden Lift `telegram:direct:2`").starts_with("Done"));
    assert!(!is_refused(&sandbox, BOB));
}

#[test]
fn the_daemon_pauses_mends_a_damaged_file_keeps_a_lift_and_uninstall_leaves_no_pause() {
    let sandbox = with_budget(json!({}));
    spend(&sandbox, ANN, 1000, None);
    let step_until = |what: &str, ready: &dyn Fn() -> bool| {
        wait_until(what, || {
            sandbox.advance(1000);
            ready()
        });
    };
    let daemon = sandbox.start("");
    step_until("Ann is paused", &|| is_refused(&sandbox, ANN));
    let damaged = sandbox.write(FILE, "{");
    step_until("the file is mended", &|| fs::read(&damaged).unwrap() != b"{");
    assert!(is_refused(&sandbox, ANN));
    sandbox.ok(&format!("lift {ANN}"));
    spend(&sandbox, BOB, 1000, None);
    step_until("Bob is paused", &|| is_refused(&sandbox, BOB));
    assert!(!is_refused(&sandbox, ANN));
    sandbox.write("openclaw.json", with(config(), json!({"plugins": {}})).to_string());
    sandbox.ok("uninstall --yes").says("No session is paused");
    daemon.wait_for_log("stopped");
    assert_eq!(file(&sandbox), Value::Null);
}

#[test]
fn audit_names_what_a_budget_lacks_and_setup_offers_the_setting() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    spend(&sandbox, BOB, 1000, None);
    set_budget(&sandbox, json!({}));
    assert_eq!(checks(&sandbox), ["budget-cannot-pause", "budget-cannot-pause", "budget-tells-nobody"]);
    sandbox.run("audit").says("openclaw config set plugins.entries.sessionwarden.hooks.allowConversationAccess true");
    sandbox.ok("--run-once").says("no turn is refused");
    assert_eq!(explained(&sandbox, BOB)["paused"], false);
    let setup = "setup --dry-run --skip chat,plugin,proof,worker,reset,alerts";
    sandbox.ok(setup).says("allowConversationAccess");
    set_budget(&sandbox, json!({"action": "alert"}));
    assert!(!sandbox.ok(setup).out.contains("allowConversationAccess"));

    sandbox.write("openclaw.json", config().to_string());
    for (budget, check) in [
        (json!({"cost": 5, "per": "day"}), "budget-without-prices"),
        (budget(json!({"key": "telegram:dirct:*"})), "rule-matches-nothing"),
        (budget(json!({"kind": "heartbeat"})), "rule-matches-nothing"),
    ] {
        sandbox.configure_worker(json!({"budgets": [budget]}));
        assert_eq!(checks(&sandbox), [check]);
    }
}

#[test]
fn a_mistake_in_a_budget_is_named_with_its_place() {
    let sandbox = Sandbox::with_config(config());
    for (budgets, error) in [
        ("{per: 'day'}", "budgets[0]: needs exactly one of tokens and cost"),
        ("{tokens: 1, cost: 1, per: 'day'}", "write two budgets"),
        ("{tokens: 1}", "budgets[0]: needs per"),
        ("{tokens: '2,000', per: 'day'}", "budgets[0].tokens: must be a whole number"),
        ("{tokens: 0, per: 'day'}", "above 0"),
        ("{cost: '0,50', per: 'day'}", "budgets[0].cost: must be a number of US dollars"),
        ("{cost: 'NaN', per: 'day'}", "US dollars"),
        ("{cost: 1, per: 'hour'}", "must be one of day, week, month"),
        ("{cost: 1, per: 'day', action: 'stop'}", "must be one of alert, pause"),
        ("{cost: 1, per: 'day', say: 'No.'}", "add action: \"pause\""),
        ("{cost: 1, per: 'day', agent: 'mian'}", "there is no agent"),
        (
            "{cost: 1, per: 'day', name: 'a'}, {cost: 2, per: 'week', name: 'A'}",
            "budgets[1]: an earlier budget is named",
        ),
    ] {
        sandbox.write("sessionwarden/config.json5", format!("{{budgets: [{budgets}]}}"));
        sandbox.run("status").exits(2).says(error);
    }
}
