//! What a message does when it arrives: the decision as a table, and its dry run against the real one.

use serde_json::{Value, json};
use sessionwarden::internals::policy::admission::SenderRights;
use sessionwarden::internals::policy::arrival::{Arrival, Decision, Recipient, decide};
use sessionwarden::internals::policy::{Capabilities, Facts, GatewayState, RuleSet, Session, commands};
use sessionwarden::internals::spool::parse_message;
use sessionwarden::model::Entry;

use crate::fake_gateway::{FakeGateway, RESET};
use crate::sandbox::*;

/// Noon on 15 June 2026.
const NOW: i64 = 1_781_524_800_000;

/// `state` is the session's entry, or null. It may also say `cold` or `empty`.
fn decision(state: &Value, message: &Value, gateway: GatewayState) -> String {
    let links = json!({"ada": ["telegram:1", "slack:U1"]});
    let config = json!({"session": {"reset": {"mode": "daily"}, "identityLinks": links}});
    let settings = crate::vectors::settings_from(&config, &json!({"timezone": "UTC"}), RuleSet::V9).unwrap();
    let message = parse_message(&message.to_string(), &settings.zone).unwrap();
    let interpret =
        |chat| commands::interpret(&settings.commands, settings.rules, chat, SenderRights::Vouched, &message.text);
    let command = message.chat().and_then(interpret);
    let (key, written_at) = (&SessionKey::new("agent:main:main"), message.written_at(instant(NOW)).unwrap());
    let arrival = Arrival { key, message: &message, written_at, command: command.as_ref(), idempotency_key: None };
    let facts = Facts::of(&Entry::parse(&state.to_string()).unwrap_or_default());
    let session = Session { cold: state["cold"] == true, ..Session::new(key.clone(), facts) };
    let recipient = (!state.is_null()).then_some(Recipient { session: &session, is_empty: state["empty"] == true });
    match decide(&arrival, recipient, &settings, Capabilities { gateway, file_backed: false }, instant(NOW)) {
        Decision::Deliver(delivery) => {
            let mut words = Vec::new();
            words.extend(delivery.revives.then(|| "revive".to_owned()));
            words.extend(delivery.renewal.map(|renewal| format!("{renewal:?}")));
            words.extend(delivery.model.map(|model| model.name.clone()));
            words.extend(delivery.is_late.then(|| "late".to_owned()));
            words.push(format!("{:?}", arrival.text()));
            words.join(" ")
        }
        Decision::Dock(address) => format!("dock {}", address.to),
        Decision::Notice(_) => "notice".into(),
        Decision::Nothing => "nothing".into(),
        Decision::Wait(_) => "wait".into(),
        Decision::Refuse(_) => "refuse".into(),
    }
}

#[test]
fn each_state_and_message_has_one_decision_with_a_gateway_and_one_without() {
    let used = |at: i64| json!({"sessionId": "s", "updatedAt": at, "sessionStartedAt": at, "lastInteractionAt": at});
    let fresh = |more| with(used(NOW - HOUR), more);
    let stale = |more| with(used(NOW - 2 * DAY), more);
    let says = |text| dm("1", "m", text);
    let (plain, locked) = (|| json!({}), || json!({"modelSelectionLocked": true}));
    let tombstone = json!({"archivedAt": 1, "mainRestartRecovery": {"tombstone": {}}});
    let old = with(says("hi"), json!({"timestamp": NOW - 3 * DAY}));
    let hook = json!({"kind": "hook", "hookId": "h", "text": "hi"});
    let notice = json!({"kind": "system", "text": "hi"});
    const SAME: &str = "";
    let table = [
        (Value::Null, says("hi"), r#""hi""#, SAME),
        (fresh(plain()), says("hi"), r#""hi""#, SAME),
        (stale(plain()), says("hi"), r#"Stale(Daily) "hi""#, SAME),
        (stale(plain()), old, r#"late "hi""#, r#"Stale(Daily) "hi""#),
        (stale(plain()), hook, r#""hi""#, SAME),
        (stale(plain()), notice.clone(), "notice", SAME),
        (stale(locked()), says("hi"), r#""hi""#, SAME),
        (stale(json!({"empty": true, "previousSessionId": "r"})), says("hi"), r#"StillEmpty "hi""#, SAME),
        (stale(json!({"status": "running", "updatedAt": NOW})), says("hi"), r#""hi""#, SAME),
        (stale(json!({"pendingFinalDelivery": {}})), says("hi"), "wait", r#"Stale(Daily) "hi""#),
        (fresh(json!({"updatedAt": 0})), says("hi"), r#"Stale(PendingReset) "hi""#, SAME),
        (fresh(plain()), says("/new"), r#"Asked(New) """#, SAME),
        (fresh(plain()), says("/RESET hi"), r#"Asked(Reset) "hi""#, SAME),
        (fresh(plain()), says("/new what is /reset"), r#"Asked(New) "what is /reset""#, SAME),
        (Value::Null, says("/new openai/x hi"), r#"Asked(New) x "hi""#, SAME),
        (fresh(locked()), says("/new"), "refuse", SAME),
        (fresh(json!({"archivedAt": 1})), says("hi"), r#"revive "hi""#, SAME),
        (fresh(json!({"archivedAt": 1, "worktree": {}})), says("hi"), "wait", r#"revive "hi""#),
        (fresh(json!({"worktree": {}})), says("/new"), r#"Asked(New) """#, SAME),
        (fresh(tombstone.clone()), says("hi"), "wait", "refuse"),
        (fresh(tombstone), says("/new"), "wait", r#"revive Asked(New) """#),
        (fresh(json!({"cold": true})), says("hi"), "wait", r#""hi""#),
        (fresh(json!({"cold": true})), notice, "wait", "notice"),
        (fresh(plain()), says("/dock-slack"), "dock U1", SAME),
        (fresh(plain()), says("/dock-telegram"), "nothing", SAME),
        (fresh(plain()), says("/dock-signal"), "refuse", SAME),
        (Value::Null, says("/dock-slack"), "refuse", SAME),
    ];
    for (state, message, direct, live) in table {
        let got = [GatewayState::Stopped, GatewayState::Running].map(|gateway| decision(&state, &message, gateway));
        assert_eq!(got, [direct, if live == SAME { direct } else { live }], "{message} for {state}");
    }
}

/// Makes a dry run and then a real one, which must report the same. Returns the plan's actions and reasons.
fn plan_and_apply(sandbox: &Sandbox, args: &str) -> Vec<(String, String)> {
    let before = sandbox.snapshot();
    let planned = sandbox.run(&format!("--run-once --json --dry-run {args}")).json();
    assert!(sandbox.snapshot() == before, "the dry run changed something");
    let applied = sandbox.run(&format!("--run-once --json {args}")).json();
    let results = |run: &Value| -> Vec<Value> {
        let result = |job: &Value| json!([job["job"], job["outcome"], job["counts"], job["waiting"], job["problems"]]);
        run["jobs"].as_array().unwrap().iter().map(result).collect()
    };
    assert_eq!(results(&planned), results(&applied));
    let rows = planned["jobs"].as_array().unwrap().iter().flat_map(|job| job["planned"].as_array().unwrap());
    rows.map(|row| (row["action"].as_str().unwrap().to_owned(), row["reason"].as_str().unwrap().to_owned())).collect()
}

fn actions(plan: &[(String, String)]) -> Vec<&str> {
    plan.iter().map(|(action, _)| action.as_str()).collect()
}

#[test]
fn the_dry_run_shows_the_resets_refusals_and_waits_of_the_real_one() {
    let sandbox = Sandbox::new(json!({}));
    let old = json!({"sessionStartedAt": sandbox.ago(2 * DAY), "lastInteractionAt": sandbox.ago(2 * DAY)});
    let (archived, tied) = (json!({"archivedAt": 1}), json!({"archivedAt": 1, "worktree": {}}));
    sandbox.seed([("telegram:direct:1", old), ("telegram:direct:2", archived), ("telegram:direct:3", tied)]);
    let first = dm("1", "a", "next day");
    sandbox.spool(&[first.clone(), first, dm("1", "b", "/dock-slack"), dm("2", "c", "back"), dm("3", "d", "tied")]);
    let plan = plan_and_apply(&sandbox, "--job spool-ingest");
    assert_eq!(actions(&plan), ["reset", "revive", "deliver", "deliver", "wait", "set-aside"]);
    assert_eq!(plan[0].1, sandbox.history("reset")[0]["reason"]);
}

#[test]
fn the_dry_run_remembers_from_one_batch_to_the_next() {
    let sandbox = Sandbox::new(json!({}));
    let old = |number: usize| with(dm("1", &number.to_string(), "old"), json!({"timestamp": sandbox.ago(2 * DAY)}));
    let mut messages: Vec<Value> = (0..5000).map(old).collect();
    messages.extend([old(0), dm("1", "1", "other text"), dm("1", "new", "today")]);
    sandbox.spool(&messages);
    let plan = plan_and_apply(&sandbox, "--job spool-ingest");
    assert_eq!(actions(&plan)[5000..], ["reset", "deliver", "set-aside"]);
}

#[test]
fn the_dry_run_waits_where_the_real_one_does() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.configure_worker(json!({"spool": {"offline": "wait"}}));
    sandbox.spool(&[dm("1", "a", "hello"), json!({"text": "from nobody"})]);
    let plan = plan_and_apply(&sandbox, "--job spool-ingest");
    assert_eq!(actions(&plan), ["wait", "wait"]);
    assert!(plan[1].1.starts_with("it will be set aside"), "{plan:?}");

    // Once a gateway has run, only it may create a store.
    let sandbox = Sandbox::new(json!({}));
    sandbox.gateway_has_run("2026.9.6", 18);
    sandbox.spool(&[dm("1", "a", "hello")]);
    assert_eq!(actions(&plan_and_apply(&sandbox, "--job spool-ingest")), ["wait"]);
}

#[test]
fn the_dry_run_delivers_into_what_a_pending_import_brings() {
    let sandbox = Sandbox::new(json!({}));
    let entry = json!({"sessionId": "s1", "updatedAt": sandbox.ago(2 * DAY)});
    sandbox.write("agents/main/sessions/sessions.json", json!({"agent:main:telegram:direct:1": entry}).to_string());
    sandbox.ok("--run-once --job daily-reset");
    sandbox.spool(&[dm("1", "a", "next day")]);
    assert_eq!(actions(&plan_and_apply(&sandbox, "--job spool-ingest")), ["wait"]);
    let plan = plan_and_apply(&sandbox, "--job legacy-import --job spool-ingest --job daily-reset");
    assert_eq!(actions(&plan), ["import", "reset", "deliver"]);
}

#[test]
fn beside_a_gateway_the_dry_run_sends_nothing_and_shows_what_the_real_one_does() {
    let sandbox = Sandbox::new(json!({}));
    let tombstone = json!({"archivedAt": 1, "mainRestartRecovery": {"tombstone": {}}});
    let archived = json!({"archivedAt": 1});
    sandbox.seed([("telegram:direct:1", json!({})), ("telegram:direct:2", archived), ("telegram:direct:3", tombstone)]);
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.spool(&[
        dm("1", "a", "/new what is /reset"),
        dm("2", "b", "back"),
        dm("3", "c", "hi"),
        dm("1", "d", "/dock-slack"),
    ]);
    let planned = sandbox.run("--run-once --json --job spool-ingest --dry-run").exits(3).json()["jobs"][0].take();
    assert_eq!(gateway.changes(), [Value::Null; 0]);
    let rows: Vec<_> = planned["planned"].as_array().unwrap().iter().map(|row| &row["action"]).collect();
    assert_eq!(rows, ["reset", "revive", "deliver", "deliver", "set-aside", "set-aside"]);

    let applied = sandbox.run("--run-once --json --job spool-ingest").exits(3).json()["jobs"][0].take();
    assert_eq!(applied["counts"], planned["counts"]);
    assert_eq!(
        [sandbox.history("reset").len(), sandbox.history("revive").len(), gateway.keys("agent").len()],
        [1, 1, 2]
    );
    let reset = gateway.changes().into_iter().find(|call| call["method"] == RESET).unwrap();
    assert_eq!(reset["params"]["reason"], "new");
}
