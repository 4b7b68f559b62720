//! What a released worker stored opens whole in this one. `tests/formats/<n>` holds dumps, which never change.

use rusqlite::Connection;
use serde_json::json;
use sessionwarden::internals::journal::{Identity, Journal};

use crate::crash_points::files_with;
use crate::fake_gateway::{FakeGateway, SENDERS_TURN};
use crate::sandbox::*;

const THREAD: &str = "agent:main:slack:channel:c1:thread:17.2";
const STARTER: &str = "agents/main/agent/openclaw-agent.sqlite";

fn load(sandbox: &Sandbox, path: &str, dump: &str) {
    let db = Connection::open(sandbox.write(path, "")).unwrap();
    db.execute_batch(&format!("PRAGMA foreign_keys = OFF; {dump}")).unwrap();
}

/// After one pass over `spool.jsonl` and a crash in its last message, between the store's commit and the journal's.
fn format_1() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "idle", "idleMinutes": 60}}));
    load(&sandbox, JOURNAL, include_str!("../formats/1/journal.sql"));
    load(&sandbox, STARTER, include_str!("../formats/1/starter.sql"));
    sandbox
}

#[test]
fn messages_from_then_are_still_known() {
    let sandbox = format_1();
    sandbox.spool_file("again.jsonl", include_str!("../formats/1/spool.jsonl"));
    sandbox.ok("--run-once --job spool-ingest").says("6 duplicate");
    assert_eq!(sandbox.history("create").len(), 5);
    assert_eq!(sandbox.texts(&dm_key("43")), ["interrupted"]);

    let peer = json!({"kind": "channel", "id": "C1"});
    sandbox.ingest(&[json!({"channel": "slack", "peer": peer, "threadId": "17.2", "text": "later"})]).exits(0);
    assert_eq!(sandbox.texts(THREAD), ["in a thread", "System: [2026-06-15T12:00:00.000Z] Disk is 91% full", "later"]);
    sandbox.assert_sound();
}

#[test]
fn changes_from_then_can_be_undone() {
    let sandbox = format_1();
    sandbox.ok("restore hook:deploy");
    sandbox.ok("restore telegram:direct:42");
    assert_eq!(sandbox.texts("hook:deploy"), ["Build 81 failed"]);
    assert_eq!(sandbox.texts(&dm_key("42")), ["before the reset"]);
    assert_eq!(sandbox.entry(&dm_key("42"))["delivery"]["context"]["to"], "telegram:42");
}

#[test]
fn commands_that_only_read_leave_an_older_journal_as_it_is() {
    let sandbox = format_1();
    let before = sandbox.snapshot();
    for command in ["status", "explain", "--run-once --dry-run"] {
        sandbox.ok(command);
    }
    assert_eq!(sandbox.history("create").len(), 4);
    assert!(Journal::open_for_reading(&sandbox.state.join(JOURNAL)).unwrap().pending_calls().unwrap().is_empty());
    assert!(sandbox.snapshot() == before);
}

#[test]
fn unfinished_work_with_a_gateway_is_carried_over() {
    let sandbox = format_1();
    let db = sandbox.journal();
    let record = json!({
        "at": 1, "job": "idle-sweep", "key": dm_key("42"), "deed": "reset", "cause": "idle", "reason": "unsettled",
        "session_id": "s0", "undo": null,
    });
    let unsettled =
        "INSERT INTO watches SELECT 'w2', json_set(state, '$.record', json(?), '$.rescues', NULL) FROM watches";
    db.execute(unsettled, [record.to_string()]).unwrap();
    let dispatch: String = db.query_row("SELECT state FROM dispatches", [], |row| row.get(0)).unwrap();

    let journal = Journal::open(&sandbox.state.join(JOURNAL)).unwrap();
    assert_eq!(json!(journal.dispatch(Identity(1, 2)).unwrap()).to_string(), dispatch);
    let notices = journal.notices(&AgentId::main(), &SessionKey::new(dm_key("42"))).unwrap();
    let texts: Vec<_> = notices.iter().map(|notice| notice.text.as_str()).collect();
    assert_eq!(texts, [r#"A message from an unnamed sender. Its text, as a JSON string: "cut off""#]);
    sandbox.ok("--run-once --job spool-ingest");
    assert_eq!(sandbox.history("reset").last().unwrap()["reason"], "unsettled");
}

/// After a live archiving, and a crash between a live reset's answer and its record.
#[test]
fn a_call_in_a_journal_of_format_2_is_settled() {
    let sandbox = Sandbox::new(json!({}));
    load(&sandbox, JOURNAL, include_str!("../formats/2/journal.sql"));
    let after_reset = json!({"sessionId": "497668a5-8c16-461b-9877-5169d0f4b5ef", "lifecycleRevision": "next", "lastInteractionAt": null});
    sandbox.seed([(dm_key("42"), after_reset)]);
    sandbox.configure_worker(json!({"spool": {"offline": "store"}}));
    sandbox.advance(HOUR);

    sandbox.ingest(&[dm("42", "m1", "before the reset"), dm("42", "m2", "later")]).exits(0).says("1 duplicate");
    assert_eq!((sandbox.history("archive").len(), sandbox.history("reset").len()), (1, 1));
    assert_eq!(sandbox.texts(&dm_key("42")).last().unwrap(), "later");
}

/// After a deletion, a reset, and a crash between the store's commit and the journal's in a batch that archives one
/// session and deletes another. Two tables stand in for a gateway's.
#[test]
fn the_kept_rows_and_the_intent_of_format_3_are_read() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    load(&sandbox, JOURNAL, include_str!("../formats/3/journal.sql"));
    load(&sandbox, STARTER, include_str!("../formats/3/starter.sql"));
    for key in ["hook:first", "hook:second", "telegram:direct:42", "irc:direct:7"] {
        sandbox.ok(&format!("restore {key}"));
        assert_eq!(sandbox.texts(key), ["said"], "{key}");
    }
    assert_eq!(["delete", "archive"].map(|action| sandbox.history(action).len()), [2, 1]);
    let causes: Vec<_> = sandbox.history("delete").iter().map(|record| record["cause"].clone()).collect();
    assert_eq!(causes, [json!(null), json!("prune-stale")], "only the intent had kept its cause");
    let widgets = "SELECT quote(html) || ' ' || ratio || ' ' || hex(title) || ' ' || owner_actor_id
        FROM widgets JOIN session_nodes USING (session_key)";
    assert_eq!(sandbox.column(widgets), ["X'00FF' 0.5 EDA0BD ada"; 4]);
    assert_eq!(sandbox.column("SELECT markdown FROM session_progress_cards"), ["half done"; 4]);
    sandbox.assert_sound();
}

/// After two messages, a reset, and a cleanup that archived one session and deleted the other.
#[test]
fn the_causes_of_format_4_are_read() {
    let sandbox = Sandbox::new(json!({}));
    load(&sandbox, JOURNAL, include_str!("../formats/4/journal.sql"));
    sandbox.ingest(&[dm("7", "m1", "later")]).exits(0);
    let history = sandbox.json("history")["history"].take();
    let causes: Vec<_> = history.as_array().unwrap().iter().map(|record| &record["cause"]).collect();
    assert_eq!(causes, ["spool", "spool", "manual", "archive-age", "prune-stale", "spool"]);
}

/// A hold, a reset that carried a message, a conversation resumed as a copy, and a failed turn. Also four crashes: in a
/// live move, a turn through the plugin, a live restore, and between a direct move's two commits.
fn format_5() -> Sandbox {
    let sandbox = Sandbox::new(json!({"resetByType": {"direct": {"mode": "idle", "idleMinutes": 60}}}));
    sandbox.configure_worker(json!({"gateway": {"grace": 0}}));
    load(&sandbox, JOURNAL, include_str!("../formats/5/journal.sql"));
    load(&sandbox, STARTER, include_str!("../formats/5/starter.sql"));
    sandbox
}

#[test]
fn the_moves_and_the_restore_that_were_under_way_in_sample_5_are_finished() {
    let sandbox = format_5();
    sandbox.ok("restore direct:staged");
    assert_eq!(sandbox.texts("direct:staged").len(), 2);
    sandbox.ok("history direct:new").says("moved it here from agent:main:direct:old");
    assert_eq!(sandbox.json("move direct:released direct:resumed")["resumed"], true);
    sandbox.assert_sound();
}

#[test]
fn the_hold_the_note_and_the_copy_in_sample_5_are_known_as_ours() {
    let sandbox = format_5();
    assert_eq!(sandbox.json("explain hook:held")["sessions"][0]["retention"]["held"], true);
    assert_eq!(sandbox.ok("transcript direct:copied").out.matches("direct:copied says 0").count(), 1);
    // Had someone written since the reset, this would be refused.
    sandbox.ok("restore direct:carried");
    assert_eq!(sandbox.texts("direct:carried").len(), 2);
}

#[test]
fn the_turns_in_sample_5_are_not_sent_again() {
    let sandbox = format_5();
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.spool_file("in-flight.jsonl", include_str!("../formats/5/in-flight.jsonl"));
    sandbox.write("sessionwarden/spool/failed/a.turn.json", include_str!("../formats/5/failed.turn.json"));
    assert_eq!(sandbox.json("status")["spool"]["failedTurns"], 1);
    sandbox.ok("spool retry --all");
    sandbox.ok("--run-once --job spool-ingest").says("2 delivered");
    assert_eq!((gateway.count(SENDERS_TURN), gateway.count("agent")), (0, 1));
    assert_eq!(sandbox.texts("hook:failed").iter().filter(|text| text.contains("the question")).count(), 1);
}

/// A starter with its index of running sessions, and a spool file from which the second message was erased.
#[test]
fn the_messages_around_an_erased_one_in_sample_6_are_delivered() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "idle", "idleMinutes": 600_000}}));
    load(&sandbox, STARTER, include_str!("../formats/6/starter.sql"));
    sandbox.spool_file("erased.json", include_str!("../formats/6/erased.json"));
    sandbox.ok("--run-once --job spool-ingest").says("2 delivered");
    assert_eq!(sandbox.texts(&dm_key("2")), ["stored", "before", "after"]);
    sandbox.assert_sound();
}

#[test]
fn a_damaged_journal_says_how_to_go_on_without_it() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.write(JOURNAL, "not a database ".repeat(100));
    for command in ["history", "cleanup"] {
        assert_eq!(sandbox.run(command).exits(1).err.matches("or move it away").count(), 1, "{command}");
    }
}

/// A journal of format 4. `erase` was killed as it began on person 1. Retention was killed after a rule that erases had
/// deleted 2 and 3, and 3 was then restored. 4 was moved to another agent, and a move of 5 was killed before it settled.
fn sample_7() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    load(&sandbox, JOURNAL, include_str!("../formats/7/journal.sql"));
    load(&sandbox, STARTER, include_str!("../formats/7/starter.sql"));
    sandbox.configure_worker(
        json!({"retention": {"rules": [{"key": ["*:2", "*:3"], "olderThan": "9d", "action": "erase"}]}}),
    );
    sandbox
}

#[test]
fn the_erasures_that_format_4_left_unfinished_are_finished() {
    let sandbox = sample_7();
    let status = sandbox.json("status");
    assert_eq!(status["operations"][0]["sessions"][0]["key"], dm_key("1"));
    assert_eq!(status["toErase"]["sessions"], 1);
    sandbox.spool(&[with(dm("1", "b", "marker-1 waits"), json!({"timestamp": iso(sandbox.ago(HOUR))}))]);
    sandbox.advance(MINUTE);
    sandbox.spool(&[with(dm("1", "c", "new"), json!({"timestamp": iso(sandbox.ago(0))}))]);
    sandbox.ok("--run-once");
    for gone in ["marker-1", "marker-2"] {
        assert!(files_with(&sandbox, gone).is_empty(), "{gone}");
    }
    assert_eq!(sandbox.texts(&dm_key("1")), ["new"]);
    assert_eq!(sandbox.texts(&dm_key("3")), ["marker-3"]);
    sandbox.assert_sound();
}

#[test]
fn the_moves_of_format_4_get_their_targets() {
    let sandbox = sample_7();
    sandbox.ok("--run-once --job holds");
    let journal = Journal::open(&sandbox.state.join(JOURNAL)).unwrap();
    let history = journal.history(None, None, None).unwrap();
    let targets: Vec<_> = history.iter().filter_map(|found| found.record.moved_to.as_ref()).collect();
    assert_eq!(json!(targets), json!([["main", "agent:main:direct:five"], ["work", "agent:work:direct:four"]]));
}

/// A journal of format 5. A rule has deleted 2. `erase` was killed as it began on person 1, of whom a message waits.
#[test]
fn the_operations_of_format_5_are_finished() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    load(&sandbox, JOURNAL, include_str!("../formats/8/journal.sql"));
    load(&sandbox, STARTER, include_str!("../formats/8/starter.sql"));
    sandbox.configure_worker(json!({"retention": {"rules": [{"key": "*:2", "olderThan": "9d", "action": "erase"}]}}));
    sandbox.spool_file("waiting.jsonl", include_str!("../formats/8/waiting.jsonl"));
    sandbox.ingest(&[dm("1", "c", "new")]).exits(0);
    assert_eq!(sandbox.texts(&dm_key("1")), ["new"]);
    assert_eq!(sandbox.json("status")["toErase"]["firstAt"], at(NOON) + DAY);
    sandbox.advance(DAY);
    sandbox.ok("--run-once");
    assert!(files_with(&sandbox, "marker-").is_empty());
    sandbox.assert_sound();
}
