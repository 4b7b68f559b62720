//! `retention.text`. `tests/gateway/test_text_retention.py` has a real gateway.

use super::*;
use crate::crash_points::files_with;

const PASS: &str = "--run-once --job retention,reclaim";
const DAILY: &str = "telegram:direct:1";

fn text_rule(sandbox: &Sandbox, age: &str, more: Value) {
    sandbox.configure_worker(json!({"retention": with(json!({"text": [{"kind": "direct", "olderThan": age}]}), more)}));
}

fn said(words: &str) -> Value {
    json!({"type": "message", "message": {"role": "user", "content": words}})
}

/// `story` is a message for each word, written that many days ago, and a reset for each `|`. The message of day 120
/// under `telegram:direct:1` says `1at120.`.
fn live(sandbox: &Sandbox, key: &str, story: &str) {
    sandbox.seed_agent("main", 0, [(key, json!({"age": DAY}))]);
    let (name, mut at) = (key.rsplit(':').next().unwrap(), 0);
    for word in story.split(' ') {
        let event =
            if word == "|" { json!({"type": "reset", "reason": "daily"}) } else { said(&format!("{name}at{word}.")) };
        at = word.parse().map_or(at, |days: i64| sandbox.ago(days * DAY));
        sandbox.append_events(key, [event], at);
    }
}

/// Those of the words that some file still holds.
fn left<'a>(sandbox: &Sandbox, words: &'a str) -> Vec<&'a str> {
    words.split(' ').filter(|word| !files_with(sandbox, &format!("{word}.")).is_empty()).collect()
}

fn text_status(sandbox: &Sandbox) -> Value {
    sandbox.json("status")["textRetention"].clone()
}

#[test]
fn old_conversations_go_after_the_grace_wherever_they_lie_and_status_names_what_stays() {
    let sandbox = maintenance(json!({"pruneAfter": "999d"}));
    live(&sandbox, DAILY, "150 | 121 120 | 30 | 1");
    live(&sandbox, "main", "140");
    live(&sandbox, "telegram:direct:gone", "130 | 20");
    live(&sandbox, "telegram:direct:long", "170 10");
    live(&sandbox, "telegram:direct:kept", "160");
    live(&sandbox, "telegram:direct:pin", "155");
    live(&sandbox, "telegram:group:room", "145");
    sandbox.seed([("telegram:direct:pin", with(sandbox.entry("telegram:direct:pin"), json!({"pinnedAt": at(NOON)})))]);
    sandbox.ok("delete telegram:direct:gone");
    text_rule(&sandbox, "90d", json!({"rules": [{"key": "*:kept", "keep": "forever"}]}));
    let (old, others) =
        ("1at150 1at121 1at120 mainat140", "1at30 1at1 longat170 longat10 keptat160 pinat155 roomat145");

    sandbox.ok("cleanup --dry-run").says("erase-later").says("2 conversations up to 2026-02-15 12:00");
    sandbox.ok(PASS).says("4 conversations fell due");
    sandbox.advance(DAY - 1);
    sandbox.ok(PASS);
    assert_eq!(left(&sandbox, old).len(), 4);
    assert_eq!(
        text_status(&sandbox)["toErase"],
        json!({"conversations": 4, "firstAt": at(NOON) + DAY, "lastAt": at(NOON) + DAY})
    );
    sandbox.ok("status").says("4 conversations will be erased for good by a text rule, at 2026-06-16 12:00");
    let explained = &sandbox.json(&format!("explain {DAILY}"))["sessions"][0]["text"];
    assert_eq!((&explained["due"], &explained["eraseAt"]), (&json!(2), &json!(at(NOON) + DAY)));

    sandbox.advance(1);
    assert_eq!(
        sandbox.json("--run-once --job retention --dry-run").to_string().matches(r#""action":"erase""#).count(),
        3
    );
    sandbox.ok(PASS);
    assert_eq!(left(&sandbox, old), [""; 0]);
    assert_eq!(left(&sandbox, others).join(" "), others);
    let found = |word: &str| sandbox.run(&format!("search {word} --json")).json()["matches"].as_array().unwrap().len();
    assert_eq!((found("goneat130"), found("goneat20")), (0, 1));
    assert!(
        sandbox.history("destroy")[0]["reason"]
            .as_str()
            .unwrap()
            .contains("retention.text[0] keeps a conversation for 90d")
    );
    assert!(!sandbox.entry("main").is_null());

    let status = text_status(&sandbox);
    let rule = &status["rules"][0];
    assert_eq!(rule["oldestAt"], at(NOON) - 170 * DAY);
    let named = rule["tooOld"].as_object().unwrap().iter().map(|(why, text)| {
        assert_eq!(text["sessions"], 1);
        format!("{why} {}", text["oldest"][0]["key"].as_str().unwrap().rsplit(':').next().unwrap())
    });
    let mut named = Vec::from_iter(named);
    named.sort();
    assert_eq!(named, ["forever kept", "newer-messages long", "pinned pin"]);
    assert_eq!(status["unselected"]["oldest"][0]["key"], "agent:main:telegram:group:room");
    assert_eq!(status["toErase"]["conversations"], 0);
    sandbox.ok("explain telegram:direct:pin").says("Kept because of a pin");
    sandbox.configure_worker(json!({"retention": {"text": [{"kind": "thread", "olderThan": "90d"}]}}));
    assert_eq!(text_status(&sandbox)["unselected"]["sessions"], 4, "what is erased is no old text");
    sandbox.assert_sound();
}

#[test]
fn a_changed_rule_a_pin_or_a_message_calls_the_erasure_off_and_the_next_has_a_new_grace() {
    type Change = fn(&Sandbox);
    let changes: [Change; 5] = [
        |sandbox| text_rule(sandbox, "200d", json!({})),
        |sandbox| sandbox.configure_worker(json!({})),
        |sandbox| text_rule(sandbox, "90d", json!({"rules": [{"keep": "forever"}]})),
        |sandbox| sandbox.seed([(DAILY, with(sandbox.entry(DAILY), json!({"pinnedAt": at(NOON)})))]),
        |sandbox| sandbox.append_events(DAILY, [said("again")], sandbox.ago(0)),
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let sandbox = maintenance(json!({}));
        live(&sandbox, DAILY, "100");
        text_rule(&sandbox, "90d", json!({}));
        sandbox.ok(PASS);
        change(&sandbox);
        sandbox.advance(DAY);
        sandbox.ok(PASS);
        assert_eq!(sandbox.history("spare")[0]["key"], dm_key("1"), "{number}");
        text_rule(&sandbox, "90d", json!({}));
        sandbox.ok(PASS);
        assert_eq!(left(&sandbox, "1at100"), ["1at100"], "{number}");
        sandbox.advance(DAY);
        sandbox.ok(PASS);
        assert_eq!(left(&sandbox, "1at100").is_empty(), number < 3, "{number}");
    }
}

#[test]
fn the_grace_begins_anew_with_a_restore_and_not_at_all_under_warn() {
    let sandbox = maintenance(json!({"mode": "warn"}));
    live(&sandbox, DAILY, "100");
    sandbox.ok(&format!("delete {DAILY}"));
    text_rule(&sandbox, "90d", json!({}));
    sandbox.ok(PASS).says("no text rule erases");
    sandbox.advance(2 * DAY);
    sandbox.ok("cleanup --enforce");
    sandbox.advance(DAY - 1);
    sandbox.ok(&format!("restore {DAILY}"));
    sandbox.advance(DAY - 1);
    sandbox.ok("cleanup --enforce");
    sandbox.advance(1);
    sandbox.ok(PASS);
    assert_eq!(left(&sandbox, "1at100"), ["1at100"]);
    sandbox.ok("cleanup --enforce");
    sandbox.ok(RECLAIM);
    assert_eq!(left(&sandbox, "1at100"), [""; 0]);
}

#[test]
fn a_deleted_session_whose_key_names_no_channel_is_kept_as_long_as_on_any() {
    let sandbox = maintenance(json!({"pruneAfter": "999d"}));
    live(&sandbox, "direct:1", "400 | 100");
    sandbox.ok("delete direct:1");
    let text = json!([{"channel": "telegram", "olderThan": "365d"}, {"kind": "direct", "olderThan": "30d"}]);
    for (rules, expected) in
        [(json!([{"channel": "slack", "keep": "forever"}]), "1at400 1at100"), (json!([]), "1at100")]
    {
        sandbox.configure_worker(json!({"retention": {"eraseGrace": "0", "text": text, "rules": rules}}));
        sandbox.ok(PASS);
        assert_eq!(left(&sandbox, "1at400 1at100").join(" "), expected);
    }
}

#[test]
fn a_deleted_session_whose_key_leaves_its_kind_open_may_have_been_a_group_or_a_thread() {
    for (key, kind) in [("custom:room", "group"), ("discord:channel:room", "thread")] {
        let sandbox = maintenance(json!({"pruneAfter": "999d"}));
        live(&sandbox, key, "400 | 100");
        sandbox.ok(&format!("delete {key}"));
        let text = json!([{"kind": kind, "olderThan": "365d"}, {"olderThan": "30d"}]);
        sandbox.configure_worker(json!({"retention": {"eraseGrace": "0", "text": text}}));
        sandbox.ok(PASS);
        assert_eq!(left(&sandbox, "roomat400 roomat100"), ["roomat100"], "{key}");
    }
}

#[test]
fn status_names_the_store_once_an_entry_has_a_title_made_from_the_text() {
    let sandbox = maintenance(json!({}));
    live(&sandbox, DAILY, "100 | 1");
    text_rule(&sandbox, "90d", json!({}));
    let names_store = || text_status(&sandbox)["otherPlaces"].to_string().contains("openclaw-agent.sqlite");
    assert!(!names_store());
    sandbox.seed([(DAILY, with(sandbox.entry(DAILY), json!({"autoLabel": "1at100."})))]);
    assert!(names_store());
}

#[test]
fn status_names_the_folder_in_which_codex_keeps_its_own_transcripts() {
    let sandbox = maintenance(json!({}));
    live(&sandbox, DAILY, "100 | 1");
    text_rule(&sandbox, "90d", json!({}));
    let names_it = || text_status(&sandbox)["otherPlaces"].to_string().contains("codex-home");
    assert!(!names_it());
    sandbox.write("agents/main/agent/codex-home/sessions/rollout.jsonl", "");
    assert!(names_it());
}

#[test]
fn cleanup_would_mutate_if_it_erases_text() {
    let sandbox = maintenance(json!({}));
    live(&sandbox, DAILY, "100 | 1");
    text_rule(&sandbox, "90d", json!({"eraseGrace": "0"}));
    for (command, expected) in [("cleanup --dry-run", true), ("cleanup", true), ("cleanup --dry-run", false)] {
        assert_eq!(sandbox.json(command)["wouldMutate"], expected, "{command}");
    }
}

#[test]
fn a_time_that_cannot_be_true_makes_no_text_older() {
    let sandbox = maintenance(json!({}));
    live(&sandbox, DAILY, "100");
    sandbox.append_events(DAILY, [with(said("unset."), json!({"timestamp": iso(5000)}))], sandbox.ago(0));
    text_rule(&sandbox, "90d", json!({"eraseGrace": "0"}));
    sandbox.ok(PASS);
    assert_eq!(left(&sandbox, "1at100 unset").len(), 2);
}

#[test]
fn originals_go_too_and_a_transcript_with_no_key_only_by_a_rule_for_all() {
    let sandbox = maintenance(json!({"pruneAfter": "999d"}));
    let transcript = |id: &str, name: &str, story: &[i64]| {
        let mut lines =
            vec![json!({"type": "session", "version": 3, "id": id, "timestamp": iso(sandbox.ago(200 * DAY))})];
        for (number, days) in story.iter().enumerate() {
            let link = |id: String| json!({"id": id, "timestamp": iso(sandbox.ago(days * DAY))});
            lines.extend((number > 0).then(|| with(json!({"type": "reset"}), link(format!("r{number}")))));
            lines.push(with(said(&format!("{id}at{days}.")), link(format!("m{number}"))));
        }
        sandbox.write(
            &format!("agents/main/sessions/{name}"),
            String::from_iter(lines.iter().map(|it| format!("{it}\n"))),
        );
    };
    transcript("here", "here.jsonl", &[120, 5]);
    transcript("lone", "lone.jsonl", &[110]);
    transcript("lost", "lost.jsonl.reset.2026-01-02T10-00-00.000Z", &[180]);
    let entry = |id: &str| json!({"sessionId": id, "updatedAt": sandbox.ago(5 * DAY)});
    sandbox.write(
        "agents/main/sessions/sessions.json",
        json!({dm_key("1"): entry("here"), dm_key("2"): entry("lone")}).to_string(),
    );
    sandbox.ok("import");
    let forget = "PRAGMA foreign_keys = ON; DELETE FROM session_nodes WHERE current_session_id = 'lone'; VACUUM";
    sandbox.db().execute_batch(forget).unwrap();
    let all = "hereat120 hereat5 loneat110 lostat180";
    assert_eq!(left(&sandbox, all).len(), 4);

    text_rule(&sandbox, "90d", json!({"eraseGrace": "0"}));
    sandbox.ok(PASS);
    assert_eq!(left(&sandbox, all), ["hereat5", "lostat180"]);
    sandbox.ok("status").says("`sessionwarden erase lost`");
    sandbox.configure_worker(json!({"retention": {"eraseGrace": "0", "text": [{"olderThan": "90d"}]}}));
    sandbox.ok(PASS);
    assert_eq!(left(&sandbox, all), ["hereat5"]);
}

#[test]
fn the_daemon_reads_only_what_has_changed_and_erases_by_the_clock_alone() {
    let sandbox = maintenance(json!({}));
    (1..=5).for_each(|peer| live(&sandbox, &dm_key(&peer.to_string()), "95 80 | 1"));
    text_rule(&sandbox, "90d", json!({}));
    sandbox.configure_job("retention", TICKS_EACH_SECOND);
    let daemon = sandbox.start("-v");
    let read = || -> usize {
        let log = daemon.log();
        let lines = log.lines().filter(|line| line.contains("read the ages"));
        lines.map(|line| line.rsplit("count=").next().unwrap().parse::<usize>().unwrap()).sum()
    };
    wait_until("all are read", || read() == 5);
    sandbox.append_events(DAILY, [said("more")], sandbox.ago(0) + 1);
    wait_until("one is read again", || read() > 5);
    sandbox.advance(11 * DAY);
    sandbox.wait_for_run("retention");
    assert_eq!(read(), 6);
    sandbox.advance(DAY);
    wait_until("they are erased", || !sandbox.history("destroy").is_empty());
    assert_eq!(sandbox.texts(DAILY).concat(), "1at1.more");
}

#[test]
fn a_text_rule_that_is_written_wrongly_is_named_with_the_cause() {
    let sandbox = maintenance(json!({}));
    for (rule, cause) in [
        (json!({"kind": "direct"}), "needs olderThan"),
        (json!({"olderThan": "3m"}), r#"write "90d" if you mean months"#),
        (json!({"olderThan": "0d"}), "must be more than 0"),
        (json!({"olderThan": "90d", "action": "erase"}), "always erases"),
        (json!({"key": "main", "keep": "forever"}), "belongs in retention.rules"),
        (json!({"olderThan": "90d", "channel": "telegramm"}), "is no channel"),
        (json!({"olderThan": "90d", "kinds": "direct"}), "kinds"),
    ] {
        sandbox.configure_worker(json!({"retention": {"text": [rule]}}));
        sandbox.run("status").exits(2).says("retention.text[0]").says(cause);
    }
}

#[test]
fn audit_says_where_text_outlasts_a_rule_and_each_fix_clears_it() {
    let (erase, text) = (
        json!({"kind": "direct", "olderThan": "90d", "action": "erase"}),
        json!({"kind": "direct", "olderThan": "90d"}),
    );
    let (idle, daily) = (json!({"reset": {"mode": "idle", "idleMinutes": 600}}), json!({"reset": {"mode": "daily"}}));
    let weekly = json!({"rules": [{"kind": "direct", "olderThan": "7d"}]});
    let but_slack = with(daily.clone(), json!({"resetByChannel": {"slack": {"mode": "none"}}}));
    for (session, retention, reset, expected) in [
        (&daily, json!({"rules": [erase]}), json!({}), "erase-leaves-text: retention.rules[0] erases only sessions"),
        (&daily, json!({"rules": [erase], "text": [text]}), json!({}), ""),
        (&daily, json!({"rules": [{"kind": "cron", "olderThan": "9d", "action": "erase"}]}), json!({}), ""),
        (&daily, json!({"rules": [{"olderThan": "9d"}, erase]}), json!({}), "retention.rules[1] never applies"),
        (&daily, json!({"text": [{"olderThan": "365d"}, text]}), json!({}), "retention.text[1] never applies"),
        (
            &with(daily.clone(), json!({"maintenance": {"mode": "warn"}})),
            json!({"text": [text]}),
            json!({}),
            "erases nothing",
        ),
        (&idle, json!({"text": [text]}), json!({}), "conversation-unbounded: retention.text[0]"),
        (&idle, json!({"text": [text]}), weekly.clone(), ""),
        (&idle, json!({"text": [{"key": "telegram:direct:*", "olderThan": "90d"}]}), weekly.clone(), ""),
        (&idle, json!({"text": [{"olderThan": "90d"}]}), weekly.clone(), "in groups and threads;"),
        (&but_slack, json!({"text": [text]}), json!({}), "in DMs;"),
    ] {
        let sandbox = Sandbox::new(session.clone());
        sandbox.configure_worker(json!({"retention": retention, "reset": reset}));
        let audit = sandbox.run("audit --json").json();
        let findings = audit["findings"].as_array().unwrap().iter().filter(|it| it["check"] != "rule-not-held");
        let found = Vec::from_iter(
            findings.map(|it| format!("{}: {}", it["check"].as_str().unwrap(), it["problem"].as_str().unwrap())),
        );
        assert!(
            found.len() == usize::from(!expected.is_empty()) && found.concat().contains(expected),
            "{retention}: {found:?}"
        );
    }
}
