//! Alerts: what the owner is told, how often, and in what words. `tests/gateway/test_alerts.py` has real gateways.

mod budgets;
mod daemon;
mod kinds;
mod outages;
mod owner;

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::crash_points::files_with;
use crate::fake_gateway::{FakeGateway, agree, passed_self_test};
use crate::health::BAD_HISTORY;
use crate::sandbox::*;

const SEND: &str = "sessionwarden.sdk.send";
const MAIN: &str = "agent:main:main";

/// A gateway with the plugin, and the chats that it sends to.
pub struct Chats {
    gateway: FakeGateway,
    sent: Arc<Mutex<Vec<Value>>>,
    /// Addresses that take no message.
    blocked: Arc<Mutex<Vec<&'static str>>>,
}

impl Chats {
    fn on(sandbox: &Sandbox, release: &str) -> Self {
        Self::with_plugin(sandbox, release, passed_self_test())
    }

    fn with_plugin(sandbox: &Sandbox, release: &str, self_test: Value) -> Self {
        let sent: Arc<Mutex<Vec<Value>>> = Arc::default();
        let blocked: Arc<Mutex<Vec<&str>>> = Arc::default();
        let (its_sent, its_blocked) = (Arc::clone(&sent), Arc::clone(&blocked));
        let gateway = FakeGateway::start(sandbox, release, Some(self_test), move |method, params| {
            if method != SEND {
                return agree(method, params);
            } else if its_blocked.lock().iter().any(|to| params["to"] == *to) {
                return json!({"sent": false, "error": "bot was blocked by the user"});
            }
            its_sent.lock().push(params.clone());
            json!({"sent": true})
        });
        Self { gateway, sent, blocked }
    }

    /// The texts since the last call.
    fn take(&self) -> Vec<String> {
        self.sent.lock().drain(..).map(|sent| sent["text"].as_str().unwrap().to_owned()).collect()
    }

    /// What a pass sends, once this much time has gone by. It is never more than one message.
    #[track_caller]
    pub fn after(&self, sandbox: &Sandbox, span: i64) -> String {
        sandbox.advance(span);
        sandbox.run("--run-once");
        let mut texts = self.take();
        assert!(texts.len() <= 1, "{texts:#?}");
        texts.pop().unwrap_or_default()
    }
}

fn config() -> Value {
    json!({"commands": {"ownerAllowFrom": ["telegram:42"]}, "session": {"reset": {"mode": "none"}}})
}

pub fn with_owner() -> (Sandbox, Chats) {
    let sandbox = Sandbox::with_config(config());
    sandbox.seed([(MAIN, json!({}))]);
    let chats = Chats::on(&sandbox, "2026.9.6");
    (sandbox, chats)
}

fn turn_events(model: &str, error: Option<&str>) -> [Value; 2] {
    let end = match error {
        Some(error) => json!({"stopReason": "error", "errorMessage": error, "content": []}),
        None => json!({"stopReason": "stop", "content": "noted"}),
    };
    let answer = with(json!({"role": "assistant", "provider": "p", "model": model}), end);
    [json!({"role": "user", "content": "hello"}), answer].map(|message| json!({"type": "message", "message": message}))
}

/// Each takes a millisecond.
fn turns(sandbox: &Sandbox, key: &str, count: usize, error: Option<&str>) {
    for _ in 0..count {
        sandbox.advance(1);
        sandbox.append_events(key, turn_events("m", error), sandbox.ago(0));
    }
}

fn poison(sandbox: &Sandbox, key: &str) {
    turns(sandbox, key, 3, Some(BAD_HISTORY));
}

/// A prompt that nearly fills its window.
fn full() -> Value {
    json!({"totalTokens": 95_000, "totalTokensFresh": true, "totalTokensVersion": 1, "contextTokens": 100_000})
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} in:\n{text}");
}

#[test]
fn a_failing_session_is_told_once_and_again_only_after_it_was_mended() {
    let (sandbox, chats) = with_owner();
    assert_eq!(chats.after(&sandbox, 0), "");
    turns(&sandbox, MAIN, 3, Some(&format!("{BAD_HISTORY}: my secret")));
    let (entries, events) = (sandbox.entries(), sandbox.texts(MAIN));
    sandbox.ok("--run-once --dry-run");
    assert_eq!(chats.take(), [""; 0]);
    let text = chats.after(&sandbox, 0);
    assert_has(&text, &["its last 3 turns failed", "run `sessionwarden reset agent:main:main`"]);
    assert!(!text.contains("secret") && !text.contains("tool_use"), "{text}");
    assert_eq!((sandbox.entries(), sandbox.texts(MAIN)), (entries, events));
    assert_eq!(chats.gateway.methods(), [SEND]);

    for _ in 0..3 {
        poison(&sandbox, MAIN);
        assert_eq!(chats.after(&sandbox, 2 * DAY), "");
    }
    turns(&sandbox, MAIN, 1, None);
    poison(&sandbox, MAIN);
    sandbox.configure_worker(json!({"chat": {"commands": true}}));
    assert_has(&chats.after(&sandbox, 0), &["send `/warden reset agent:main:main`"]);
}

#[test]
fn the_manuals_alert_is_what_the_chat_shows() {
    let (sandbox, chats) = with_owner();
    sandbox.configure_worker(json!({"chat": {"commands": true}}));
    poison(&sandbox, MAIN);
    let shown = chats.after(&sandbox, 0).replace(['`', '*'], "");
    // The sample is wrapped to fit the page.
    let manual = include_str!("../../docs/health.md").replace('\n', " ");
    assert!(manual.contains(&format!("```text {} ```", shown.replace('\n', " "))), "{shown}");
}

#[test]
fn commands_are_spelt_as_this_user_types_them() {
    let (sandbox, chats) = with_owner();
    poison(&sandbox, MAIN);
    Ran::of(sandbox.command("--run-once").env("SESSIONWARDEN_COMMAND", "openclaw warden")).exits(0);
    assert_has(&chats.take()[0], &["`openclaw warden reset agent:main:main`"]);
}

#[test]
fn a_key_stays_text_and_is_in_a_command_only_if_it_can_be_copied() {
    let (sandbox, chats) = with_owner();
    sandbox.configure_worker(json!({"chat": {"commands": true}}));
    let odd = "agent:main:explicit:a`[x](http://x.test)\nmedia:/x [[reply_to_current]]";
    let matrix = "agent:main:explicit:!a_b_c:*d*";
    sandbox.seed([(odd, full()), (matrix, full())]);
    let text = chats.after(&sandbox, 0);
    assert_has(&text, &[&format!("`/warden reset {matrix}`"), "run the command that `sessionwarden health` gives"]);
    let outside_code: String = text.split('`').step_by(2).collect();
    assert!(!outside_code.contains(['[', '_', '/']) && !text.contains("[[") && !text.contains("\nmedia"), "{text}");
}

#[test]
fn the_first_pass_over_years_of_sessions_sends_one_short_message() {
    let (sandbox, chats) = with_owner();
    let session = |n: i64| (format!("explicit:{n}"), with(full(), json!({"age": n * DAY, "pinnedAt": 1})));
    sandbox.seed((1..=400).map(session));
    let text = chats.after(&sandbox, 0);
    assert_has(&text, &["`agent:main:explicit:1`", "With 397 more, that makes 400 oversized sessions"]);
    assert!(text.len() < 1000, "{text}");
    assert_eq!(chats.after(&sandbox, HOUR), "");
}

#[test]
fn lasting_trouble_is_told_ever_less_often_and_nothing_is_dropped() {
    let (sandbox, chats) = with_owner();
    let mut texts = Vec::new();
    for number in 0..20 {
        sandbox.seed([(format!("explicit:{number}"), full())]);
        texts.push(chats.after(&sandbox, MINUTE));
    }
    let minutes: Vec<_> = (0..).zip(&texts).filter(|(_, text)| !text.is_empty()).map(|(minute, _)| minute).collect();
    assert_eq!(minutes, [0, 1, 2, 4, 14]);
    assert_has(&texts[14], &["makes 10 oversized"]);
    assert_has(&chats.after(&sandbox, HOUR), &["makes 5 oversized"]);
}

#[test]
fn a_message_that_was_not_taken_is_tried_again_and_status_says_so() {
    let (sandbox, chats) = with_owner();
    poison(&sandbox, MAIN);
    chats.blocked.lock().push("telegram:42");
    sandbox.ok("--run-once").says("bot was blocked by the user");
    sandbox.ok("status").says("alerts do not reach the owner");
    chats.blocked.lock().clear();
    assert_has(&chats.after(&sandbox, 0), &["is failing"]);
    assert_eq!(sandbox.json("status")["alerts"]["state"], "on");
}

#[test]
fn after_a_kill_the_same_news_has_the_same_id() {
    let (sandbox, chats) = with_owner();
    poison(&sandbox, MAIN);
    sandbox.crash("--run-once", "alert-sent");
    sandbox.advance(MINUTE);
    poison(&sandbox, MAIN);
    sandbox.ok("--run-once");
    sandbox.seed([("explicit:other", full())]);
    sandbox.advance(MINUTE);
    sandbox.ok("--run-once");
    let ids: Vec<_> = chats.sent.lock().iter().map(|sent| sent["id"].clone()).collect();
    assert!(ids.len() == 3 && ids[0] == ids[1] && ids[1] != ids[2], "{ids:?}");
}

#[test]
fn an_erasure_leaves_nothing_in_the_marks_and_they_go_in_time() {
    let (sandbox, chats) = with_owner();
    let key = "agent:main:explicit:7700114455";
    sandbox.seed([(key, full())]);
    assert_has(&chats.after(&sandbox, 0), &[key]);
    drop(chats);
    sandbox.ok(&format!("erase {key} --yes"));
    assert!(files_with(&sandbox, "7700114455").is_empty());

    let sql = "SELECT count(*) FROM marks WHERE name GLOB 'alert:once:*'";
    let marks = || sandbox.journal().query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
    assert_eq!(marks(), 1);
    Chats::on(&sandbox, "2026.9.6").after(&sandbox, 2 * DAY);
    assert_eq!(marks(), 0);
}

#[test]
fn several_orphans_are_told_with_the_one_command_that_moves_them() {
    let sandbox = Sandbox::with_config(with(config(), json!({"session": {"dmScope": "per-peer"}})));
    sandbox.seed(["telegram:direct:1", "telegram:direct:2"].map(|key| (key, json!({"age": 8 * DAY}))));
    let chats = Chats::on(&sandbox, "2026.9.6");
    assert_has(&chats.after(&sandbox, 0), &["give 2 such sessions", "`sessionwarden move --orphaned`"]);
}
