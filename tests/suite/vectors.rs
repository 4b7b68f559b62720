//! The answers of real gateways. "Difference N" is from docs/reference/gateways.md.

use std::collections::{BTreeMap, HashSet};

use crate::sandbox::{AgentId, DAY, HOUR, SessionKey, instant};
use serde_json::{Value, json};
use sessionwarden::internals::config::{self, Document, Paths, WorkerConfig};
use sessionwarden::internals::policy::reset::{self, ResetScope};
use sessionwarden::internals::policy::retention::{self, Mode, Options};
use sessionwarden::internals::policy::{RuleSet, Session, Settings};
use sessionwarden::internals::spool::parse_message;
use sessionwarden::model::Worded;

fn cases(file: &str, expected: usize) -> Vec<Value> {
    let text = std::fs::read_to_string(format!("{}/tests/vectors/{file}.jsonl", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let cases: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), expected);
    cases
}

pub fn settings_from(
    gateway: &Value,
    worker: &Value,
    rules: RuleSet,
) -> sessionwarden::internals::base::Result<Settings> {
    let paths = Paths::in_state("/nowhere".into(), "/nowhere".into());
    let worker = WorkerConfig::read(&Document::from_value(&paths.worker_config(), worker.clone())?, &paths)?;
    config::settings(&Document::from_value(&paths.config, gateway.clone())?, &worker, rules, None)
}

fn settings(case: &Value) -> sessionwarden::internals::base::Result<Settings> {
    let rules = if case["gateway"] == "2026.7.35" { RuleSet::V7 } else { RuleSet::V9 };
    settings_from(&case["config"], &json!({"timezone": case["tz"].as_str().unwrap_or("UTC")}), rules)
}

/// Runs every case, and reports all that disagree at once.
fn check_all(cases: &[Value], check: impl Fn(&Value) -> (Value, Value)) {
    let wrong = cases.iter().filter_map(|case| {
        let (got, wanted) = check(case);
        let differing = wanted.as_object().unwrap().iter().filter(|(field, value)| got[field] != **value);
        let differing: Vec<_> =
            differing.map(|(field, value)| format!("{field}: got {}, wanted {value}", got[field])).collect();
        (!differing.is_empty()).then(|| format!("{}: {}", case["id"], differing.join("; ")))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{} cases disagree:\n{}", wrong.len(), wrong.join("\n"));
}

#[test]
fn routing() {
    check_all(&cases("routing", 600), |case| {
        let (settings, expect, request) = (settings(case).unwrap(), &case["expect"], &case["request"]);
        if request.is_object() {
            let agent = sessionwarden::model::ids::agent_id(request["agentId"].as_str().unwrap());
            let key = settings.routing.stored_key(&agent, request["key"].as_str().unwrap());
            return (json!({"sessionKey": key}), expect.clone());
        }
        let message = &case["message"];
        let got = parse_message(&message.to_string(), &settings.zone).and_then(|mut parsed| {
            let route = settings.route(&mut parsed, String::new)?;
            let account = &parsed.chat().unwrap().account;
            Ok(json!({"agentId": route.agent, "accountId": account, "matchedBy": route.matched_by, "sessionKey": route.key}))
        });
        let got = got.unwrap_or_else(|reason| json!({"error": reason.split([':', ';']).next()}));
        let is_blank = |value: &Value| value.as_str().is_some_and(|text| text.trim().is_empty());
        // Difference 5: a blank channel or peer id is refused.
        let wanted = if is_blank(&message["peer"]["id"]) {
            json!({"error": "peer.id is missing or blank"})
        } else if is_blank(&message["channel"]) {
            json!({"error": "channel is missing or blank"})
        } else if expect["error"].is_string() {
            expect.clone()
        } else {
            let key = expect.get("telegramKey").unwrap_or(&expect["sessionKey"]);
            json!({"agentId": expect["agentId"], "accountId": expect["accountId"], "matchedBy": expect["matchedBy"], "sessionKey": key})
        };
        (got, wanted)
    });
}

#[test]
fn resets() {
    check_all(&cases("reset", 900), |case| {
        let (settings, now) = (settings(case).unwrap(), case["now"].as_i64().unwrap());
        let session = Session::new(
            SessionKey::new(case["sessionKey"].as_str().unwrap()),
            serde_json::from_str(&case["entry"].to_string()).unwrap(),
        );
        let reset_scope = ResetScope {
            channel: case["channel"].as_str(),
            is_group: case["isGroup"] == true,
            is_thread: case["isThread"] == true,
            in_webchat: false,
        };
        let verdict = reset::verdict(&session, reset_scope, &settings, instant(now));
        let policy = verdict.policy;
        let got = json!({
            "resetType": verdict.reset_type,
            "policy": {"mode": policy.mode, "atHour": policy.at_hour, "idleMinutes": policy.idle_minutes, "configured": policy.source.is_some()},
            "fresh": verdict.is_fresh(),
            "reason": verdict.reason,
            "dailyResetAt": verdict.daily_reset_at,
            "idleExpiresAt": verdict.idle_expires_at,
        });
        (got, with_boundary_of_2026_9(case))
    });
}

/// Difference 2. Before the hour on a day with a gap, 2026.7 takes yesterday at today's shifted time.
/// The right boundary is yesterday at the hour itself, and the verdict follows from that.
fn with_boundary_of_2026_9(case: &Value) -> Value {
    use chrono::{Offset, TimeZone};
    let mut expect = case["expect"].clone();
    let Some(boundary) = expect["dailyResetAt"].as_i64().filter(|_| case["gateway"] == "2026.7.35") else {
        return expect;
    };
    let zone: chrono_tz::Tz = case["tz"].as_str().unwrap().parse().unwrap();
    let offset = |at: i64| i64::from(zone.timestamp_millis_opt(at).unwrap().offset().fix().local_minus_utc()) * 1000;
    let late_by = (boundary + offset(boundary)).rem_euclid(DAY) - expect["policy"]["atHour"].as_i64().unwrap() * HOUR;
    let is_the_gap_itself = offset(boundary - late_by - 1) != offset(boundary);
    if late_by == 0 || is_the_gap_itself {
        return expect;
    }
    let (boundary, now) = (boundary - late_by, case["now"].as_i64().unwrap());
    let time = |field: &str| case["entry"][field].as_i64().filter(|time| (0..=now).contains(time));
    let daily = time("sessionStartedAt").or(time("updatedAt")).unwrap_or(0) < boundary;
    let idle = expect["idleExpiresAt"].as_i64().filter(|expiry| now > *expiry);
    expect["dailyResetAt"] = boundary.into();
    expect["fresh"] = (!daily && idle.is_none()).into();
    expect["reason"] = match idle {
        Some(expiry) if !daily || expiry < boundary => "idle",
        _ if daily => "daily",
        _ => "not-expired",
    }
    .into();
    expect
}

#[test]
fn maintenance() {
    check_all(&cases("maintenance", 200), |case| {
        let (expect, block) = (&case["expect"], &case["config"]["session"]["maintenance"]);
        // Difference 3: `pruneAfter: 0` is refused.
        if expect["settings"]["pruneAfterMs"] == 0 {
            let refused = settings(case)
                .is_err_and(|error| error.to_string().contains("session.maintenance.pruneAfter: must be more than 0"));
            return (json!({"refused": refused}), json!({"refused": true}));
        }
        let settings = settings(case).unwrap();
        let session = |entry: &Value| {
            Session::new(
                SessionKey::new(entry["key"].as_str().unwrap()),
                serde_json::from_str(&entry.to_string()).unwrap(),
            )
        };
        let sessions: Vec<_> = case["entries"].as_array().unwrap().iter().map(session).collect();
        let options = Options {
            after_write: case["forced"] == false,
            active_keys: serde_json::from_value::<HashSet<SessionKey>>(case["activeKeys"].clone()).unwrap(),
            fix_dm_scope: case["fixDmScope"] == true,
            // Difference 8 is for scheduled passes.
            is_command: true,
            ..Options::default()
        };
        let limits = &settings.maintenance;
        let enforced = case["forced"] == true || limits.mode == Mode::Enforce;
        let decisions = retention::plan(
            &AgentId::main(),
            &sessions,
            &settings,
            &options,
            Default::default(),
            instant(case["now"].as_i64().unwrap()),
            || false,
        );
        let actions = sessions
            .iter()
            .zip(decisions)
            .map(|(session, decision)| (&session.key, if enforced { decision.action.word() } else { "keep" }));
        let mut got = json!(actions.collect::<BTreeMap<_, _>>());
        let mut wanted = expect.get("workerActions").unwrap_or(&expect["actions"]).clone();
        if options.fix_dm_scope {
            wanted = by_the_rules(case, true);
        } else {
            assert_eq!(by_the_rules(case, false), wanted, "the test's own model is wrong for {}", case["id"]);
        }

        let resolved = json!({
            "mode": limits.mode,
            "pruneAfterMs": limits.prune_after,
            "maxEntries": limits.max_entries,
            "highWater": limits.high_water(),
            "modelRunPruneAfterMs": retention::PROBE_AGE,
            "archiveDashboardAfterMs": limits.archive_dashboard_after,
            "preserveRecentMs": limits.preserve_recent,
            "resetArchiveRetentionMs": limits.archive_retention,
            "maxDiskBytes": limits.size_limit.map(|budget| budget.max_bytes),
            "highWaterBytes": limits.size_limit.map(|budget| budget.high_water_bytes),
        });
        for (name, value) in resolved.as_object().unwrap() {
            // Difference 6: the settings that destroy text have no default.
            let has_no_default = match name.as_str() {
                "resetArchiveRetentionMs" => block["resetArchiveRetention"].is_null(),
                "maxDiskBytes" | "highWaterBytes" => block["maxDiskBytes"].is_null(),
                _ => false,
            };
            got[name] = value.clone();
            wanted[name] = if has_no_default { Value::Null } else { expect["settings"][name].clone() };
        }
        (got, wanted)
    });
}

/// For the `--fix-dm-scope` lines, where differences 1 and 4 change every later step: the written rules,
/// worked out on the vectors' own JSON with none of the product's code. Every other line checks this model.
fn by_the_rules(case: &Value, fix_dm_scope: bool) -> Value {
    let (limits, now, is_v9) =
        (&case["expect"]["settings"], case["now"].as_i64().unwrap(), case["gateway"] == "2026.9.6");
    let key = |entry: &Value| entry["key"].as_str().unwrap().to_owned();
    let rest = |entry: &Value| key(entry).trim_start_matches("agent:main:").to_owned();
    let prefixed = |entry: &Value| key(entry) != rest(entry);
    let segment = |entry: &Value, position: usize| rest(entry).split(':').nth(position).unwrap_or("").to_owned();
    let activity = |entry: &Value| {
        ["updatedAt", "lastInteractionAt", "lastActivityAt", "sessionStartedAt"]
            .map(|time| entry[time].as_i64().unwrap_or(0))
            .into_iter()
            .max()
            .unwrap()
    };
    let is_probe = |entry: &Value| {
        prefixed(entry)
            && rest(entry).to_lowercase().strip_prefix("explicit:model-run-").is_some_and(|id| id.len() == 36)
    };
    let automation = |entry: &Value| {
        ["subagent", "acp", "acp-bridge", "hook", "node"].contains(&&*segment(entry, 0))
            || (prefixed(entry) && segment(entry, 0) == "cron")
            || rest(entry).split(':').any(|part| part == "heartbeat")
            || is_probe(entry)
    };
    let never = |entry: &Value| {
        case["activeKeys"].as_array().unwrap().contains(&entry["key"])
            || !entry["archivedAt"].is_null()
            || entry["status"] == "running"
            || entry["modelSelectionLocked"] == true
            || ["agent:main:main", "global"].contains(&&*key(entry))
    };
    let protected = |entry: &Value| {
        let top_level = segment(entry, 0) != "subagent"
            && entry["spawnedBy"].is_null()
            && entry.get("parentSessionKey").is_none_or(|parent| parent == "agent:main:main");
        let chat_type = entry["chatType"].as_str().or(entry["origin"]["chatType"].as_str()).unwrap_or("");
        let room = [":thread:", ":topic:"].iter().any(|mark| key(entry).contains(mark))
            || ["group", "channel"].contains(&&*segment(entry, 1))
            || ["group", "channel", "thread"].contains(&chat_type);
        let dm = (0..3).any(|position| segment(entry, position) == "direct" || segment(entry, position) == "dm")
            || entry["delivery"]["kind"] == "external";
        let recent = limits["preserveRecentMs"].as_i64().is_some_and(|span| now - activity(entry) <= span);
        never(entry)
            || (!entry["pinnedAt"].is_null() && top_level)
            || (!automation(entry) && (room || recent || (is_v9 && dm)))
    };
    // Difference 4: the peer id may hold colons, a named Telegram account still gets such keys, and recent use counts.
    let stranded = |entry: &Value| {
        let still_routed =
            segment(entry, 0) == "telegram" && segment(entry, 1) != "default" && segment(entry, 2) == "direct";
        let is_thread = [":thread:", ":topic:"].iter().any(|mark| key(entry).contains(mark));
        let shares_main = case["config"]["session"].get("dmScope").is_none_or(|scope| scope == "main");
        let is_in_use = entry["lastInteractionAt"].as_i64().is_some_and(|at| now - at <= 7 * DAY);
        shares_main
            && !is_in_use
            && prefixed(entry)
            && (0..3).any(|position| segment(entry, position) == "direct")
            && !automation(entry)
            && !is_thread
            && !still_routed
    };
    let older = |entry: &Value, age: &str| {
        entry["updatedAt"].as_i64().zip(limits[age].as_i64()).is_some_and(|(at, age)| at < now - age)
    };

    let mut left: Vec<&Value> = case["entries"].as_array().unwrap().iter().collect();
    let mut actions: Value = left.iter().map(|entry| (key(entry), json!("keep"))).collect();
    if case["forced"] == false && limits["mode"] == "warn" {
        return actions;
    }
    left.retain(|entry| entry["archivedAt"].is_null());
    left.sort_by_key(|entry| (activity(entry), std::cmp::Reverse(key(entry))));
    let (max, high_water) =
        (limits["maxEntries"].as_u64().unwrap() as usize, limits["highWater"].as_u64().unwrap() as usize);
    let excess =
        |count: usize| if case["forced"] == true || count >= high_water { count.saturating_sub(max) } else { 0 };
    let mut take =
        |left: &mut Vec<&Value>, most: usize, test: &dyn Fn(&Value) -> bool, [deleted, archived]: [&str; 2]| {
            for entry in left.extract_if(.., |entry| test(entry)).take(most) {
                actions[key(entry)] = if automation(entry) { deleted } else { archived }.into();
            }
        };
    let retired = |entry: &Value| fix_dm_scope && stranded(entry) && !never(entry) && entry["pinnedAt"].is_null();
    take(&mut left, usize::MAX, &retired, ["retire-dm-scope"; 2]);
    let under_pressure = excess(left.len()) > 0;
    take(
        &mut left,
        usize::MAX,
        &|entry| under_pressure && is_probe(entry) && !protected(entry) && older(entry, "modelRunPruneAfterMs"),
        ["prune-model-run"; 2],
    );
    let old_dashboard = |entry: &Value| {
        limits["archiveDashboardAfterMs"].as_i64().is_some_and(|age| (1..now - age).contains(&activity(entry)))
    };
    take(
        &mut left,
        usize::MAX,
        &|entry| prefixed(entry) && segment(entry, 0) == "dashboard" && !protected(entry) && old_dashboard(entry),
        ["archive-dashboard"; 2],
    );
    take(
        &mut left,
        usize::MAX,
        &|entry| !protected(entry) && older(entry, "pruneAfterMs"),
        ["prune-stale", "archive-age"],
    );
    let over = excess(left.len());
    take(&mut left, over, &|entry| !protected(entry), ["cap-overflow", "archive-cap"]);
    actions
}
