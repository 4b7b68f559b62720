//! Which calls a running gateway gets, by the state of its plugin. `tests/gateway` shows what real ones make of them.

use serde_json::{Value, json};

use crate::fake_gateway::{ARCHIVE, FakeGateway, RESET, agree, passed_self_test};
use crate::sandbox::*;

/// One session is due for a reset, and one to be archived.
fn with_work_due() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "idle", "idleMinutes": 60}}));
    sandbox.seed([(dm_key("1"), json!({"age": 2 * HOUR})), ("explicit:notes".into(), json!({"age": 40 * DAY}))]);
    sandbox
}

#[test]
fn with_the_plugin_resets_and_archiving_need_no_setting() {
    let sandbox = with_work_due();
    let gateway = FakeGateway::start(&sandbox, "2026.9.6", Some(passed_self_test()), agree);
    let before = sandbox.snapshot();
    assert_eq!(sandbox.json("status")["plugin"]["state"], "ready");
    sandbox.ok("--run-once --dry-run").says("1 reset").says("1 archived");
    assert!(sandbox.snapshot() == before, "a command that only reads made a device key");

    sandbox.ok("--run-once");
    assert_eq!(gateway.methods(), [ARCHIVE, RESET]);
    let entry = sandbox.entry(&dm_key("1"));
    let expect = json!({
        "sessionId": entry["sessionId"], "updatedAt": entry["updatedAt"],
        "lastInteractionAt": entry["lastInteractionAt"], "lifecycleRevision": null,
    });
    assert_eq!(gateway.changes()[1]["params"]["expect"], expect);
    assert_eq!((sandbox.history("archive").len(), sandbox.history("reset").len()), (1, 1));
}

#[test]
fn without_proof_the_work_is_left_to_the_gateway_and_status_and_the_metric_say_so() {
    let failed = with(passed_self_test(), json!({"ok": false, "failed": ["the guard is ignored"]}));
    for (release, self_test, state, detail) in [
        ("2026.9.6", None, "missing", "not loaded"),
        ("2026.9.6", Some(with(passed_self_test(), json!({"version": "0.9.0"}))), "outdated", "0.9.0"),
        ("2026.9.6", Some(with(passed_self_test(), json!({"digest": "0123"}))), "outdated", "with other code"),
        ("2026.12.1", Some(with(passed_self_test(), json!({"digest": "0123"}))), "outdated", "with other code"),
        ("2026.8.2", Some(failed), "unproven", "the guard is ignored"),
        (
            "2026.9.6",
            Some(json!({"version": passed_self_test()["version"], "digest": passed_self_test()["digest"]})),
            "unproven",
            "self-test failed",
        ),
        ("2026.10.1", Some(passed_self_test()), "unproven", "not been tried on this build of OpenClaw 2026.10.1"),
        ("2026.9.7", Some(passed_self_test()), "unproven", "not been tried"),
        ("2026.9.6-beta.2", Some(passed_self_test()), "unproven", "not been tried"),
    ] {
        let sandbox = with_work_due();
        let gateway = FakeGateway::start(&sandbox, release, self_test, agree);
        sandbox.configure_worker(json!({"metrics": {"file": "~/metrics"}}));
        sandbox.ok("--run-once").says(&format!("1 due reset left to the gateway, as the plugin is {state}"));
        assert_eq!(gateway.methods(), [""; 0]);
        assert_eq!(sandbox.json("explain telegram:direct:1")["sessions"][0]["reset"]["heldBy"], "left-to-gateway");
        assert_eq!(sandbox.json("explain explicit:notes")["sessions"][0]["retention"]["reason"], "left-to-gateway");
        let fix = if state == "unproven" { "`sessionwarden prove`" } else { "`sessionwarden plugin install`" };
        sandbox.ok("status").says(detail).says(fix);
        let metrics = std::fs::read_to_string(sandbox.home.path().join("metrics")).unwrap();
        let raised: Vec<_> = metrics.lines().filter(|line| line.starts_with("sessionwarden_plugin{")).collect();
        let raised: Vec<_> =
            raised.into_iter().filter(|line| !line.ends_with(" 0") && !line.ends_with(" 0.0")).collect();
        assert!(matches!(raised[..], [line] if line.contains(state)), "{metrics}");
    }
}

#[test]
fn never_turns_the_work_off_and_a_session_unused_for_a_week_is_not_reset() {
    let sandbox = with_work_due();
    sandbox.seed([(dm_key("2"), json!({"age": 7 * DAY})), (dm_key("3"), json!({"age": 7 * DAY + 1}))]);
    let gateway = FakeGateway::start(&sandbox, "2026.9.6", Some(passed_self_test()), agree);
    let held_by = |peer| sandbox.json(&format!("explain {}", dm_key(peer)))["sessions"][0]["reset"]["heldBy"].clone();
    assert_eq!([held_by("2"), held_by("3")], [Value::Null, json!("long-unused")]);

    sandbox.configure_worker(json!({"reset": {"live": "never"}, "retention": {"live": "Never"}}));
    sandbox.ok("--run-once").says("retention.live");
    assert_eq!((gateway.changes().len(), held_by("2")), (0, json!("left-to-gateway")));
    sandbox.ok("explain").says("reset.live");
}

#[test]
fn the_cap_deletes_nothing_in_place_of_a_session_that_cannot_be_archived() {
    let sandbox = Sandbox::new(json!({"maintenance": {"maxEntries": 1}}));
    sandbox.seed([("explicit:notes", json!({"age": 2 * DAY})), ("hook:newer", json!({"age": DAY}))]);
    let plan = || sandbox.json("cleanup --dry-run")["actions"].clone();
    assert_eq!(plan(), json!({"agent:main:explicit:notes": "archive-cap", "agent:main:hook:newer": "keep"}));
    let _gateway = FakeGateway::start(&sandbox, "2026.9.6", None, agree);
    assert_eq!(plan(), json!({"agent:main:explicit:notes": "keep", "agent:main:hook:newer": "keep"}));
}

#[test]
fn what_someone_asks_for_is_done_with_the_plugin_or_without() {
    for (self_test, expected) in [
        (Some(passed_self_test()), vec![RESET, ARCHIVE, "sessions.delete"]),
        (None, vec!["sessions.reset", "sessions.delete"]),
    ] {
        let sandbox = with_work_due();
        sandbox.configure_worker(json!({"retention": {"rules": [{"olderThan": "9d", "action": "delete"}]}}));
        let gateway = FakeGateway::start(&sandbox, "2026.9.6", self_test.clone(), agree);
        sandbox.ok("reset telegram:direct:1");
        sandbox.ok("--run-once --job retention");
        assert_eq!(gateway.methods(), expected);
        assert_eq!(gateway.changes().last().unwrap()["params"]["archivedOnly"], self_test.is_some());
    }
}

#[test]
fn a_busy_conversation_is_not_deleted_and_nothing_is_recorded() {
    let sandbox = with_work_due();
    sandbox.configure_worker(json!({"retention": {"rules": [{"olderThan": "9d", "action": "delete"}]}}));
    let busy = |_: &str, _: &Value| json!({"done": false, "reason": "busy"});
    let gateway = FakeGateway::start(&sandbox, "2026.9.6", Some(passed_self_test()), busy);
    sandbox.ok("--run-once").says("1 waiting");
    assert_eq!(gateway.methods(), [ARCHIVE, RESET]);
    assert_eq!(sandbox.json("history")["history"], json!([]));
}

#[test]
fn a_cold_session_is_deleted_only_once_the_gateway_has_brought_it_back() {
    for (comes_back, expected) in
        [(true, vec!["chat.history", ARCHIVE, "sessions.delete"]), (false, vec!["chat.history"])]
    {
        let sandbox = Sandbox::new(json!({}));
        sandbox.seed([(dm_key("1"), json!({"age": 10 * DAY}))]);
        sandbox.configure_worker(json!({"retention": {"rules": [{"olderThan": "9d", "action": "delete"}]}}));
        let make_cold = "CREATE TABLE session_transcript_cold_archives AS SELECT session_id FROM session_windows";
        sandbox.db().execute_batch(make_cold).unwrap();
        let db = std::sync::Mutex::new(sandbox.db());
        let gateway = FakeGateway::start(&sandbox, "2026.9.6", Some(passed_self_test()), move |method, params| {
            if method == "chat.history" && comes_back {
                db.lock().unwrap().execute_batch("DELETE FROM session_transcript_cold_archives").unwrap();
            }
            agree(method, params)
        });
        let ran = sandbox.ok("--run-once --job retention");
        assert_eq!(gateway.methods(), expected, "{ran:?}");
        ran.says(if comes_back { "1 deleted" } else { "cold storage" });
    }
}

#[test]
fn a_reset_whose_answer_was_lost_is_recorded_once_when_the_store_shows_it() {
    let sandbox = with_work_due();
    let _gateway = FakeGateway::start(&sandbox, "2026.9.6", Some(passed_self_test()), agree);
    sandbox.crash("reset telegram:direct:1", "before-live-call");
    sandbox.crash("reset telegram:direct:1", "after-live-call");
    sandbox.ok("--run-once --job spool-ingest");
    assert_eq!(sandbox.history("reset").len(), 0);

    let id = sandbox.entry(&dm_key("1"))["sessionId"].clone();
    sandbox.seed([(dm_key("1"), json!({"sessionId": id, "lifecycleRevision": "next", "lastInteractionAt": null}))]);
    sandbox.ok("--run-once --job spool-ingest");
    assert_eq!(sandbox.history("reset").len(), 1);
}

#[test]
fn status_gives_the_line_that_turns_resets_on() {
    for (session, release, is_shown) in [
        (json!({}), Some("2026.9.6"), true),
        (json!({}), Some("2026.8.2"), true),
        (json!({}), None, false),
        (json!({"reset": {"mode": "none"}}), Some("2026.9.6"), false),
        (json!({"resetByType": {"group": {"atHour": 3}}}), Some("2026.9.6"), false),
    ] {
        let sandbox = Sandbox::new(session);
        release.inspect(|release| sandbox.gateway_has_run(release, 18));
        assert_eq!(sandbox.ok("status").out.contains("openclaw config set session.reset"), is_shown);
    }
}
