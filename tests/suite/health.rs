//! Each check of `health`, with a case that it must find and near misses that it must not. The events and error texts
//! are as 2026.9.6 and 2026.8.2 wrote them.

pub mod evidence;
mod fast_burn;
mod provider_errors;

use serde_json::{Value, json};
use sessionwarden::internals::policy::ending::{Cause, Ending, LastRun, Reach, Scan};
use sessionwarden::internals::store::new_id;

use crate::monitoring::Served;
use crate::sandbox::*;

pub const BAD_HISTORY: &str =
    "400 messages.3: `tool_use` ids were found without `tool_result` blocks immediately after";

fn message(message: Value) -> Value {
    json!({"type": "message", "message": message})
}

/// A letter for each event. Prompts: `u` a person's, `h` a heartbeat's, `c` cron's. Answers: `a` whole, `t` a tool call,
/// `s` stopped, `g` the gateway's own. Failures: `H` of the history, `O` an outage, `R` a bare refusal, `N` before the
/// model was reached. `C` is a compaction and `|` a reset.
fn events(letters: &str) -> Vec<Value> {
    let failed =
        |error| message(json!({"role": "assistant", "content": [], "stopReason": "error", "errorMessage": error}));
    let usage = json!({"input": 900, "output": 100, "totalTokens": 1000, "cost": {"total": 0.25}});
    let answer = |stop| message(json!({"role": "assistant", "content": "so", "stopReason": stop, "usage": usage}));
    let event = |letter| match letter {
        'u' => message(json!({"role": "user", "content": "hello"})),
        'h' => message(json!({
            "role": "user", "content": "poll", "provenance": {"kind": "internal_system", "sourceTool": "heartbeat"},
        })),
        'c' => message(json!({"role": "user", "content": "[cron:998ad073 daily] report\nCurrent time: now"})),
        'a' => answer("stop"),
        't' => answer("toolUse"),
        's' => answer("aborted"),
        'g' => message(json!({"role": "assistant", "provider": "openclaw", "content": "sorry", "stopReason": "stop"})),
        'H' => failed(BAD_HISTORY),
        'O' => failed("429 slow down"),
        'R' => failed("400 Something odd"),
        'N' => json!({
            "type": "custom_message", "customType": "run-failed-before-reply", "content": "This turn ended before a reply",
            "details": {"runId": new_id(), "error": "Inline API key for provider \"mock\" is temporarily disabled"},
        }),
        'C' => json!({"type": "compaction", "summary": "so far"}),
        '|' => json!({"type": "reset", "reason": "reset"}),
        _ => panic!("no event is called {letter}"),
    };
    letters.chars().filter(|letter| *letter != ' ').map(event).collect()
}

/// The ending, and how many events were read for it.
fn scan(events: &[Value]) -> (Ending, usize) {
    let mut scan = Scan::new(Reach::default(), &LastRun::default());
    let unread = events.iter().rposition(|event| !scan.add(&event.to_string())).unwrap_or(0);
    (scan.finish(), events.len() - unread)
}

fn append(sandbox: &Sandbox, key: &str, letters: &str, at: i64) {
    sandbox.append_events(key, events(letters), at);
}

/// Each session is a key, its entry and its last events, which are as old as the entry's last write.
fn with_sessions(sessions: &[(&str, Value, &str)]) -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    sandbox.gateway_has_run("2026.9.6", 18);
    sandbox.seed(sessions.iter().map(|(key, entry, _)| (key, entry.clone())));
    for (key, _, letters) in sessions {
        append(&sandbox, key, letters, sandbox.entry(key)["updatedAt"].as_i64().unwrap());
    }
    sandbox
}

/// The keys that `check` finds. No other check may find any.
#[track_caller]
fn found(sandbox: &Sandbox, check: &str) -> Vec<String> {
    let ran = sandbox.run("health --json");
    let findings = ran.json()["findings"].as_array().unwrap().clone();
    assert!(findings.iter().all(|finding| finding["check"] == check), "{findings:#?}");
    ran.exits(if findings.is_empty() { 0 } else { 3 });
    findings.iter().map(|finding| finding["key"].as_str().unwrap().replace("agent:main:", "")).collect()
}

#[test]
fn failed_turns_are_counted_from_the_end_and_no_further_than_the_last_reply() {
    for (letters, failed, of_history, read) in [
        ("uH uH uH ua", 0, 0, 1),
        ("uH ua uH uH uH", 3, 3, 7),
        ("ua uOOOO", 1, 0, 6),
        ("ua uOOOa", 0, 0, 1),
        ("ua uH uO uR", 3, 1, 7),
        ("ua utH utHg u", 2, 2, 9),
        ("ua uH us uH", 2, 2, 7),
        ("ua NNN", 3, 0, 4),
        ("uH uH | uH", 1, 1, 3),
    ] {
        let (ending, events_read) = scan(&events(letters));
        let found = ending.failures.iter().filter(|turn| turn.cause == Cause::Conversation).count();
        assert_eq!((ending.failures.len(), found, events_read), (failed, of_history, read), "{letters}");
    }
    let mut rewound = events("ua uH uH uH");
    rewound[1]["id"] = json!("reply");
    rewound.push(json!({"type": "leaf", "targetId": "reply"}));
    assert_eq!(scan(&rewound).0.failures.len(), 0);
}

#[test]
fn a_turn_that_the_gateway_stored_twice_counts_once() {
    for mark in [json!({"__openclaw": {"runId": "r"}}), json!({"timestamp": at(NOON)})] {
        let mut run = events("uH");
        run[1]["message"] = with(run[1]["message"].clone(), mark);
        assert_eq!(scan(&[run.clone(), run].concat()).0.failures.len(), 1);
    }

    // 2026.9.6 copies the last two turns beside the conversation, and then goes on from the copies.
    let mut rewritten = events("ua uH uH uH uH uH");
    for (n, event) in rewritten.iter_mut().enumerate() {
        event["id"] = json!(format!("e{n}"));
        if n >= 8 {
            event["appendMode"] = json!("side");
            event["parentId"] = json!(format!("e{}", if n == 8 { 3 } else { n - 1 }));
        }
    }
    rewritten.push(json!({"type": "leaf", "targetId": "e11"}));
    let ending = scan(&rewritten).0;
    assert_eq!((ending.failures.len(), ending.replies.len()), (3, 1));

    let mut retried = events("ua uH uH");
    retried[4]["message"]["content"] =
        json!("hello\n\nThe previous attempt did not produce a user-visible answer. Continue from the current state");
    assert_eq!(scan(&retried).0.failures.len(), 1);
}

#[test]
fn failing_gives_the_last_error_and_advises_a_reset_only_where_one_would_help() {
    let sandbox = with_sessions(&[
        ("explicit:it's bad", json!({}), "uH uH uH"),
        ("explicit:outage", json!({}), "uO uO uO"),
        ("explicit:two", json!({}), "ua uH uHHH"),
        ("explicit:archived", json!({"archivedAt": 1}), "uH uH uH"),
    ]);
    assert_eq!(found(&sandbox, "failing"), ["explicit:it's bad", "explicit:outage"]);
    let findings = sandbox.run("health --json").json()["findings"].clone();
    let expected = json!({
        "check": "failing", "agentId": "main", "key": "agent:main:explicit:it's bad",
        "problem": format!("its last 3 turns failed; the last error: {BAD_HISTORY}"),
        "fix": "run `sessionwarden reset \"agent:main:explicit:it's bad\"`",
    });
    assert_eq!(findings[0], expected);
    assert!(!findings[1]["fix"].as_str().unwrap().contains("sessionwarden reset"));
    assert_eq!(
        sandbox.json("status")["health"],
        json!({"failing": 2, "stuck": 0, "oversized": 0, "burning": 0, "orphaned": 0})
    );
    sandbox.ok("status").says("2 failing").says("`sessionwarden health`");
    sandbox.ok("reset explicit:outage");
    sandbox.run("health").exits(3).says("1 failing.");
}

#[test]
fn advice_that_several_findings_share_is_given_once() {
    let sandbox = with_sessions(&["explicit:a", "explicit:b", "explicit:c"].map(|key| (key, json!({}), "uH uH uH")));
    let ran = sandbox.run("health").exits(3).says("Fix, for each of these 3: run `sessionwarden reset KEY`");
    assert_eq!((ran.out.matches("Fix").count(), ran.out.matches("failing: agent:main:").count()), (1, 3));
}

#[test]
fn failing_reads_the_end_of_a_legacy_file() {
    let sandbox = Sandbox::new(json!({}));
    let index = json!({"agent:main:main": {"sessionId": "s", "updatedAt": sandbox.ago(0)}});
    sandbox.write("agents/main/sessions/sessions.json", index.to_string());
    let mut events = events("ua uH uH uH");
    events[4]["message"]["content"] = json!("long ".repeat(10_000));
    sandbox
        .write("agents/main/sessions/s.jsonl", events.iter().map(|event| format!("{event}\r\n")).collect::<String>());
    assert_eq!(found(&sandbox, "failing"), ["main"]);
}

#[test]
fn stuck_is_an_hour_with_no_progress() {
    let running = |age| json!({"status": "running", "age": age});
    let sandbox = with_sessions(&[
        ("explicit:hung", running(HOUR + 1), "u"),
        ("explicit:slow", running(HOUR), "u"),
        ("explicit:working", running(5 * HOUR), "u"),
        ("explicit:parent", running(5 * HOUR), "u"),
        ("subagent:child", with(running(MINUTE), json!({"spawnedBy": "agent:main:explicit:parent"})), "u"),
        ("explicit:input", json!({"age": 5 * HOUR}), "ua"),
        ("explicit:new-input", json!({"age": 5 * HOUR}), "ua"),
        ("explicit:taken-input", json!({"age": 5 * HOUR}), "ua"),
    ]);
    append(&sandbox, "explicit:working", "t", sandbox.ago(MINUTE));
    let (old, new) = (sandbox.ago(2 * HOUR), sandbox.ago(MINUTE));
    let inputs = format!(
        "CREATE TABLE session_pending_inputs (session_key, state, accepted_at, consumed_event_id);
        INSERT INTO session_pending_inputs VALUES ('agent:main:explicit:input', 'queued', {old}, NULL),
            ('agent:main:explicit:new-input', 'queued', {new}, NULL), ('agent:main:explicit:taken-input', 'queued', {old}, 'e')"
    );
    sandbox.db().execute_batch(&inputs).unwrap();
    assert_eq!(found(&sandbox, "stuck"), ["explicit:hung", "explicit:input"]);
    sandbox.run("health").says("no turn has taken, and has made no progress for 2h");
}

#[test]
fn oversized_needs_a_fresh_count_or_compactions_close_together() {
    let tokens = |total, fresh| json!({"totalTokens": total, "totalTokensFresh": fresh, "totalTokensVersion": 1, "contextTokens": 200_000});
    let far_apart = format!("C {0} C {0} C ua", "ua".repeat(10));
    let sandbox = with_sessions(&[
        ("explicit:full", tokens(170_000, true), "ua"),
        ("explicit:roomy", tokens(169_999, true), "ua"),
        ("explicit:stale", tokens(199_000, false), "ua"),
        ("explicit:churning", json!({"compactionCount": 3}), "C ua ua C ua C ua"),
        ("explicit:long-lived", json!({"compactionCount": 30}), &far_apart),
    ]);
    assert_eq!(found(&sandbox, "oversized"), ["explicit:churning", "explicit:full"]);
    sandbox.run("health").says("85% of its context window (170000 of 200000 tokens)").says("compacted 3 times");
}

#[test]
fn burning_adds_up_what_was_spent_since_the_last_person() {
    let now = at(NOON);
    let unused = |days: i64| json!({"age": days * DAY, "updatedAt": now - HOUR});
    let sandbox = with_sessions(&[
        ("main", unused(5), "ha ua ha hta ca"),
        ("explicit:never-used", with(unused(5), json!({"lastInteractionAt": null})), "ha ha ha"),
        ("explicit:used-lately", unused(2), "ua ha ha ha"),
        ("explicit:twice", unused(5), "ha ua ha ha"),
        ("explicit:switched-off", json!({"age": 9 * DAY, "updatedAt": now - 7 * DAY - 1}), "ua ha ha ha"),
        ("main:heartbeat", unused(5), "ha ha ha"),
    ]);
    assert_eq!(found(&sandbox, "burning"), ["explicit:never-used", "main"]);
    sandbox.run("health").says("written for 5d, and 3 heartbeat or cron turns have since spent 4000 tokens ($1.00)");
}

#[test]
fn orphaned_follows_the_routing() {
    let keys =
        ["main", "hook:a", "telegram:group:-1", "telegram:direct:1", "slack:direct:u2", "slack:direct:u2:thread:9"];
    let (dms, slack) = (vec!["slack:direct:u2", "slack:direct:u2:thread:9", "telegram:direct:1"], "slack");
    let scoped = |more| json!({"session": with(json!({"dmScope": "per-channel-peer"}), more)});
    let own_scope = json!({
        "agentId": "main", "session": {"dmScope": "per-channel-peer"},
        "match": {"channel": slack, "accountId": "work", "teamId": "T1", "peer": {"kind": "direct", "id": "U2"}},
    });
    let everything = [&["main"], &dms[..], &["telegram:group:-1"]].concat();
    for (config, expected) in [
        (scoped(json!({})), vec![]),
        (scoped(json!({"dmScope": "main"})), dms.clone()),
        (scoped(json!({"dmScope": "per-peer"})), dms.clone()),
        (json!({"bindings": [own_scope]}), vec!["telegram:direct:1"]),
        (scoped(json!({"identityLinks": {"ann": ["telegram:1", "discord:u2"]}})), vec!["telegram:direct:1"]),
        (scoped(json!({"identityLinks": {"u2": ["slack:U7"], "x": ["slack:U2"]}})), vec![]),
        (scoped(json!({"groupScope": "main"})), vec!["telegram:group:-1"]),
        (with(scoped(json!({})), json!({"agents": {"entries": {"work": {}}}})), everything),
    ] {
        let sandbox = Sandbox::with_config(config.clone());
        sandbox.gateway_has_run("2026.9.6", 18);
        sandbox.seed(keys.map(|key| (key, json!({"age": DAY}))));
        assert_eq!(found(&sandbox, "orphaned"), [""; 0], "all are in use: {config}");
        sandbox.advance(7 * DAY);
        assert_eq!(found(&sandbox, "orphaned"), expected, "{config}");
    }
}

#[test]
fn the_metrics_count_findings_and_read_only_the_transcripts_that_changed() {
    let sandbox = with_sessions(&[("explicit:a", json!({}), "uH uH"), ("explicit:b", json!({}), "ua")]);
    let (served, series) = (Served::start(&sandbox, "-v"), r#"health_findings{check="failing"}"#);
    served.wait_for(series, 0.0);
    append(&sandbox, "explicit:a", "uH", sandbox.ago(0));
    served.wait_for(series, 1.0);
    let log = served.daemon.log();
    let counts = log.lines().filter(|line| line.contains("read the ends")).map(|line| line.rsplit("count=").next());
    assert_eq!(counts.map(|count| count.unwrap().parse::<usize>().unwrap()).sum::<usize>(), 3, "{log}");
}
