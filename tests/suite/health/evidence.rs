//! Whose fault a failed turn is: what other sessions and the gateway's own verdict show.

use serde_json::{Value, json};

use super::{BAD_HISTORY, message};
use crate::sandbox::*;

const ODD: Turn = Turn::Failed("400 Something odd");
const BAD: Turn = Turn::Failed(BAD_HISTORY);
const DOWN: Turn = Turn::Failed("503 down");
const IDLE: &str = "LLM idle timeout (120s): no response from model";

#[derive(Clone, Copy)]
pub enum Turn<'a> {
    Answered,
    Failed(&'a str),
    Empty,
    /// The gateway's note, and then an answer that was stopped with these words.
    Noted(&'a str, Option<&'a str>),
    Unanswered,
}

pub fn with_rule() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    sandbox.configure_worker(json!({"rules": "2026.9", "reset": {"rules": [{"failedTurns": 3}]}}));
    sandbox
}

/// Each turn comes with how many minutes ago it was.
pub fn add_turns(sandbox: &Sandbox, peer: &str, model: &str, turns: &[(i64, Turn)]) {
    let answer =
        |more| message(with(json!({"role": "assistant", "provider": "p", "model": model, "content": []}), more));
    for (minutes, turn) in turns {
        let mut events = vec![message(json!({"role": "user", "content": "hello"}))];
        match turn {
            Turn::Answered => events.push(answer(json!({"stopReason": "stop", "content": "noted"}))),
            Turn::Failed(error) => events.push(answer(json!({"stopReason": "error", "errorMessage": error}))),
            Turn::Empty => events.push(answer(json!({"stopReason": "stop"}))),
            Turn::Noted(error, stopped) => {
                let data = json!({"error": error, "provider": "p", "model": model});
                events.push(json!({"type": "custom", "customType": "openclaw:prompt-error", "data": data}));
                events.extend(stopped.map(|error| answer(json!({"stopReason": "aborted", "errorMessage": error}))));
            }
            Turn::Unanswered => {}
        }
        sandbox.append_events(&format!("direct:{peer}"), events, sandbox.ago(minutes * MINUTE));
    }
}

fn add_session(sandbox: &Sandbox, peer: &str, entry: Value, model: &str, turns: &[(i64, Turn)]) {
    sandbox.seed([(format!("direct:{peer}"), entry)]);
    add_turns(sandbox, peer, model, turns);
}

fn thrice(turn: Turn) -> [(i64, Turn); 3] {
    [(80, turn), (70, turn), (60, turn)]
}

fn peers(rows: impl Iterator<Item = Value>) -> Vec<String> {
    rows.map(|row| row["key"].as_str().unwrap().replace("agent:main:direct:", "")).collect()
}

pub fn would_reset(sandbox: &Sandbox) -> Vec<String> {
    let planned = sandbox.json("--run-once --job rule-reset --dry-run")["jobs"][0]["planned"].clone();
    peers(planned.as_array().into_iter().flatten().filter(|step| step["action"] == "reset").cloned())
}

fn health(sandbox: &Sandbox, part: &str) -> Vec<Value> {
    sandbox.run("health --json").json()[part].as_array().unwrap().clone()
}

fn failing(sandbox: &Sandbox) -> Vec<String> {
    peers(health(sandbox, "findings").into_iter().filter(|finding| finding["check"] == "failing"))
}

#[test]
fn an_unexplained_failure_counts_once_the_same_model_has_answered_another() {
    for (what, model, others, is_reset) in [
        ("answered since", "m", vec![(50, Turn::Answered)], true),
        ("answered before", "m", vec![(90, Turn::Answered)], false),
        ("by another model", "other", vec![(50, Turn::Answered)], false),
        ("once the setting was mended", "m", vec![(85, ODD), (50, Turn::Answered), (40, Turn::Answered)], false),
    ] {
        let sandbox = with_rule();
        add_session(&sandbox, "a", json!({}), "m", &thrice(ODD));
        add_session(&sandbox, "b", json!({}), model, &others);
        assert_eq!(would_reset(&sandbox) == ["a"], is_reset, "{what}");
    }
}

#[test]
fn sessions_that_fail_alike_are_reset_only_if_they_go_on_failing_while_another_is_answered() {
    for (turn, sessions) in [(ODD, &["a", "b"][..]), (BAD, &["a", "b", "c"])] {
        let sandbox = with_rule();
        sessions.iter().for_each(|peer| add_session(&sandbox, peer, json!({}), "m", &thrice(turn)));
        assert_eq!(would_reset(&sandbox), [""; 0]);
        add_session(&sandbox, "well", json!({}), "m", &[(50, Turn::Answered), (30, Turn::Answered)]);
        assert_eq!(would_reset(&sandbox), [""; 0], "the setting may have been mended");
        add_turns(&sandbox, "a", "m", &[(40, turn)]);
        assert_eq!(would_reset(&sandbox), ["a"]);
    }
}

#[test]
fn an_overflow_of_no_stated_size_after_a_change_of_model_is_not_laid_to_the_conversation() {
    let sandbox = with_rule();
    for (peer, model) in [("changed", "small"), ("same", "m")] {
        add_session(&sandbox, peer, json!({}), "m", &[(90, Turn::Answered)]);
        add_turns(&sandbox, peer, model, &thrice(Turn::Failed("Context overflow: prompt too large for the model.")));
    }
    assert_eq!(would_reset(&sandbox), ["same"]);
}

#[test]
fn the_gateways_verdict_is_heeded() {
    let sandbox = with_rule();
    let (failed, long_ago) = (|error| json!({"status": "failed", "lastRunError": error}), sandbox.ago(DAY));
    let no_model = "⚠️ The configured model is unavailable from the pro ... nt. This needs a config update";
    for (peer, entry, turn) in [
        ("empty-done", json!({"status": "done"}), Turn::Empty),
        ("empty-failed", json!({"status": "failed"}), Turn::Empty),
        ("empty-killed", json!({"status": "killed"}), Turn::Empty),
        ("empty-no-status", json!({"lastRunError": "Agent couldn't generate a response."}), Turn::Empty),
        ("empty-running", json!({"status": "running"}), Turn::Empty),
        ("error-done", json!({"status": "done"}), BAD),
        ("error-done-long-ago", json!({"status": "done", "endedAt": long_ago}), BAD),
        ("odd-no-model", failed(no_model), ODD),
        ("unanswered", json!({}), Turn::Unanswered),
        ("unanswered-failed", failed("Context overflow"), Turn::Unanswered),
    ] {
        add_session(&sandbox, peer, entry, peer, &thrice(turn));
    }
    add_session(&sandbox, "well", json!({}), "odd-no-model", &[(50, Turn::Answered)]);
    let empty = ["empty-failed", "empty-killed", "empty-no-status", "empty-running"];
    assert_eq!(failing(&sandbox), [&empty[..], &["error-done-long-ago", "odd-no-model", "unanswered-failed"]].concat());
    assert_eq!(would_reset(&sandbox), ["error-done-long-ago"]);
}

#[test]
fn a_stop_before_any_answer_does_not_make_failures_of_earlier_silences() {
    let sandbox = with_rule();
    add_session(&sandbox, "a", json!({"status": "killed"}), "m", &thrice(Turn::Empty));
    add_session(&sandbox, "well", json!({}), "m", &[(50, Turn::Answered)]);
    assert_eq!(would_reset(&sandbox), ["a"], "the gateway gave up on these");
    add_turns(&sandbox, "a", "m", &[(40, Turn::Unanswered)]);
    assert_eq!(would_reset(&sandbox), [""; 0]);
    assert_eq!(failing(&sandbox), [""; 0]);
}

#[test]
fn a_timeout_is_a_failure_that_resets_nobody_and_a_stop_is_none() {
    let sandbox = with_rule();
    for (peer, entry, turn) in [
        ("both", json!({}), Turn::Noted(IDLE, Some(IDLE))),
        ("note-alone", json!({}), Turn::Noted(IDLE, None)),
        ("note-and-stop", json!({}), Turn::Noted(IDLE, Some("Request was aborted"))),
        ("stopped", json!({"status": "killed"}), Turn::Noted("aborted", Some("Request was aborted"))),
        ("stopped-by-time", json!({"status": "timeout"}), Turn::Noted("aborted", Some("Request was aborted"))),
    ] {
        add_session(&sandbox, peer, entry, "m", &thrice(turn));
    }
    add_session(&sandbox, "well", json!({}), "m", &[(65, Turn::Answered)]);
    assert_eq!(failing(&sandbox), ["both", "note-alone", "note-and-stop", "stopped-by-time"]);
    assert_eq!(would_reset(&sandbox), [""; 0]);
    sandbox.run("health").says("its last 3 turns failed; the last error: LLM idle timeout");
}

#[test]
fn a_session_to_which_the_gateway_allows_no_turn_is_failing() {
    let sandbox = with_rule();
    sandbox.seed([
        ("direct:given-up", json!({"mainRestartRecovery": {"tombstone": {"reason": "no attempts left"}}})),
        ("direct:new", json!({"initializationPending": true, "age": MINUTE})),
        ("direct:no-project", json!({"pendingProjectGitUrl": "https://example.com/a.git", "age": 2 * HOUR})),
        ("direct:paused", json!({"providerReview": {"id": "r1"}})),
        ("direct:recovering", json!({"mainRestartRecovery": {"chargedAttempts": 1}})),
        ("direct:unfinished", json!({"initializationPending": true, "age": 2 * HOUR})),
    ]);
    assert_eq!(failing(&sandbox), ["given-up", "no-project", "paused", "unfinished"]);
    sandbox.run("health").says("send /new in its chat").says("review the findings");
}

#[test]
fn a_failed_turn_does_not_start_the_quiet_period_again() {
    for rule in [json!({"failedTurns": 3}), json!({"olderThan": "1d"})] {
        let sandbox = with_rule();
        sandbox.configure_worker(json!({"rules": "2026.9", "reset": {"rules": [rule]}}));
        let entry = json!({"age": MINUTE, "sessionStartedAt": sandbox.ago(2 * DAY)});
        for (peer, answered) in [("lately", 9), ("long-ago", 11)] {
            add_session(
                &sandbox,
                peer,
                entry.clone(),
                "m",
                &[(answered, Turn::Answered), (3, BAD), (2, BAD), (1, BAD)],
            );
        }
        assert_eq!(would_reset(&sandbox), ["long-ago"], "{rule}");
    }
}

#[test]
fn an_outage_shows_in_one_session_or_across_many_until_that_model_answers() {
    for (sessions, turns) in [(1, 3), (50, 1)] {
        let sandbox = with_rule();
        for peer in 0..sessions {
            add_session(&sandbox, &peer.to_string(), json!({}), "m", &thrice(DOWN)[3 - turns..]);
        }
        add_session(&sandbox, "sick", json!({}), "m", &thrice(BAD));
        add_session(&sandbox, "well", json!({}), "other", &[(50, Turn::Answered)]);
        let expected = json!({
            "agentId": "main", "model": "p/m", "since": sandbox.ago(thrice(DOWN)[3 - turns].0 * MINUTE),
            "lastFailedAt": sandbox.ago(60 * MINUTE), "sessions": sessions, "failedTurns": sessions * turns,
            "lastError": "503 down",
        });
        assert_eq!(health(&sandbox, "outages"), [expected]);
        sandbox.run("health").says("outage: p/m of agent main");
        add_turns(&sandbox, "well", "m", &[(40, Turn::Answered)]);
        assert_eq!(health(&sandbox, "outages").len(), 0);
    }
}
