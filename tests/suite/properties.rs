//! Seeded properties: of retention on real stores, and of the parsers on any input.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use sessionwarden::internals::policy::admission::SenderRights;
use sessionwarden::internals::policy::message::Chat;
use sessionwarden::internals::policy::{RuleSet, commands};
use sessionwarden::model::time::{self, Zone};
use sessionwarden::model::{ids, key, units};

use crate::sandbox::*;

/// `PROPTEST_CASES` makes a longer run of it.
pub fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    }
}

pub fn session() -> impl Strategy<Value = (String, Value)> {
    let shapes = vec![
        "main",
        "direct:N",
        "telegram:direct:N",
        "slack:channel:N",
        "slack:channel:c:thread:N",
        "cron:a:run:N",
        "cron:b:run:N",
        "hook:N",
        "subagent:N",
        "dashboard:N",
        "explicit:N",
        "explicit:model-run-00000000-0000-0000-0000-00000000000N",
    ];
    let mut marks = vec![
        json!({"pinnedAt": 1}),
        json!({"status": "running"}),
        json!({"modelSelectionLocked": true}),
        json!({"archivedAt": 1}),
    ];
    marks.extend([json!({"sessionId": "shared"}), json!({"previousSessionId": "shared"})]);
    marks.resize(16, json!({}));
    (select(shapes), 0..6u8, 0..1500i64, select(marks)).prop_map(|(shape, number, hours, mark)| {
        (shape.replace('N', &number.to_string()), with(json!({"age": hours * HOUR}), mark))
    })
}

pub fn rule() -> impl Strategy<Value = Value> {
    let selectors = vec![
        json!({}),
        json!({"kind": ["thread", "group"]}),
        json!({"kind": "direct"}),
        json!({"channel": "slack"}),
        json!({"key": "*:1"}),
    ];
    let limits = vec![json!({"olderThan": "2d"}), json!({"olderThan": "40d"}), json!({"keep": "forever"})];
    let actions = vec![json!({}), json!({"action": "delete"}), json!({"action": "archive"})];
    let by_age = (select(selectors), select(limits)).prop_map(|(selector, limit)| with(selector, limit));
    (prop_oneof![4 => by_age, 1 => Just(json!({"keepLast": 1}))], select(actions))
        .prop_map(|(rule, action)| with(rule, action))
}

/// Text made of the pieces that the parsers look for, with anything in between.
fn tricky_text() -> impl Strategy<Value = String> {
    let pieces = vec![
        "agent:",
        "main",
        ":",
        "Signal:Group:",
        "matrix:channel:",
        ":Thread:",
        ":topic:",
        "direct",
        "cron:",
        ":run:",
        "explicit:model-run-",
        "/new",
        "/reset ",
        "/dock-",
        "@",
        " ",
        "\n",
        "\u{feff}",
        "İ",
        "ß",
        "Σ",
        "1",
        "99999999999999999999",
        ".",
        "d",
        "ms",
        "gb",
        "-",
        "T",
        "Z",
        "2026-03-08",
        "/",
        "\"",
        "\\",
        "{",
        "}",
        "[",
        "/*",
        "//",
        "'",
        "\"text\":",
        "\"peer\":",
        "\\ud83d",
        "e400",
    ];
    prop::collection::vec(prop_oneof![6 => select(pieces).prop_map(String::from), 1 => ".{0,3}"], 0..8)
        .prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn the_dry_run_is_what_is_applied_once_and_never_to_the_protected(
        sessions in prop::collection::vec(session(), 1..40),
        rules in prop::collection::vec(rule(), 0..4),
        cap in 1..30,
        rule_set in select(vec!["2026.7", "2026.8", "2026.9"]),
    ) {
        let sandbox = Sandbox::new(json!({"maintenance": {"maxEntries": cap}}));
        sandbox.configure_worker(json!({"rules": rule_set, "retention": {"rules": rules}}));
        sandbox.seed(sessions);
        let (before, planned) = (sandbox.entries(), sandbox.json("cleanup --dry-run")["actions"].clone());
        prop_assert_eq!(&sandbox.json("cleanup")["actions"], &planned);

        let after = sandbox.entries();
        for (key, entry) in &before {
            let pinned = entry["pinnedAt"] == 1 && !key.contains(":subagent:");
            let running = entry["status"] == "running" && (rules.is_empty() || entry["updatedAt"].as_i64() >= Some(sandbox.ago(DAY)));
            let protected = key.ends_with(":main") || pinned || running || entry["modelSelectionLocked"] == true;
            let action = planned[key].as_str().unwrap();
            prop_assert!(!protected || action == "keep", "{}", key);
            match after.get(key) {
                Some(now) if action == "keep" => prop_assert_eq!(now, entry),
                Some(now) => prop_assert!(action.starts_with("archive-") && now["archivedAt"] == sandbox.now.get()),
                None => prop_assert!(action != "keep" && !action.starts_with("archive-")),
            }
            let archived = format!("SELECT session_id FROM session_transcript_archives WHERE session_id = '{}'", entry["sessionId"].as_str().unwrap());
            prop_assert!(sandbox.events(&entry["sessionId"]).len() == 3 || (!after.contains_key(key) && sandbox.column(&archived).len() == 1), "{}", key);
        }
        prop_assert_eq!(&sandbox.json("cleanup")["wouldMutate"], false);
        prop_assert_eq!(sandbox.entries(), after);
        sandbox.assert_sound();
    }
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn keys_and_ids_have_one_stored_form(text in tricky_text()) {
        let stored = key::canonical("main", &text);
        prop_assert_eq!(&key::canonical("main", &stored), &stored);
        let agent = ids::agent_id(&text);
        prop_assert!((1..=64).contains(&agent.len()) && agent.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)));
        let kind = sessionwarden::internals::policy::Session::new(stored.clone(), Default::default()).kind();
        prop_assert!(key::cron_run_job(&stored).is_none() || kind == key::Kind::Cron);
        prop_assert!(key::direct(&stored).is_none_or(|dm| stored.ends_with(dm.peer)));
    }

    #[test]
    fn amounts_and_times_are_in_range_or_refused(text in tricky_text()) {
        prop_assert!(units::parse_duration(&text, Some(time::DAY)).is_none_or(|span| (0..1 << 53).contains(&span.millis())));
        prop_assert!(units::parse_size(&text).is_none_or(|bytes| bytes < 1 << 53));
        let zone = Zone::bundled(chrono_tz::America::New_York);
        prop_assert!(time::parse(&text, &zone).is_none_or(|instant| zone.last_boundary(2, instant) <= instant));
    }

    #[test]
    fn a_command_keeps_the_rest_of_its_text(text in tricky_text()) {
        let settings = crate::vectors::settings_from(&json!({}), &json!({"timezone": "UTC"}), RuleSet::V9).unwrap();
        let command = commands::interpret(&settings.commands, settings.rules, &Chat::default(), SenderRights::Vouched, &text);
        prop_assert!(command.is_none() || ids::trim(&text).starts_with('/'));
        if let Some(commands::Command::Reset { prompt, .. }) = command {
            prop_assert!(ids::trim(&text).ends_with(&prompt));
        }
    }

    #[test]
    fn any_text_is_a_message_or_has_a_reason(text in tricky_text()) {
        let wrapped = json!({"kind": "hook", "hookId": "h", "text": text}).to_string();
        prop_assert_eq!(sessionwarden::internals::spool::parse_message(&wrapped, &Zone::utc()).unwrap().text, text.as_str());
        prop_assert!(!sessionwarden::internals::base::json5::is_too_deep(&json!([text.repeat(70)]).to_string()));
        for json in [text.clone(), format!("{{\"channel\":\"c\",\"peer\":{text}}}"), format!("{{\"kind\":\"system\",\"timestamp\":{text}}}")] {
            prop_assert!(sessionwarden::internals::spool::parse_message(&json, &Zone::utc()).err().is_none_or(|reason| !reason.is_empty()));
        }
    }
}
