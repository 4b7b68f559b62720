//! One message for an outage, and one for its end.

use super::*;

const DOWN: Option<&str> = Some("503 upstream is down, while reading: my secret");

fn with_chats(count: usize) -> (Sandbox, Chats, Vec<String>) {
    let (sandbox, chats) = with_owner();
    let keys: Vec<_> = (0..count).map(|number| format!("agent:main:explicit:{number}")).collect();
    sandbox.seed(keys.iter().map(|key| (key, json!({}))));
    (sandbox, chats, keys)
}

fn turned_away() -> Value {
    let details = json!({"runId": "r", "error": "Inline API key for provider \"p\" is temporarily disabled"});
    json!({"type": "custom_message", "customType": "run-failed-before-reply", "content": "", "details": details})
}

#[test]
fn fifty_failing_sessions_are_one_message_and_their_models_return_another() {
    let (sandbox, chats, keys) = with_chats(50);
    keys[..5].iter().for_each(|key| turns(&sandbox, key, 1, DOWN));
    let text = chats.after(&sandbox, 0);
    assert_has(&text, &["The model `p/m` is down: 5 turns in 5 sessions", "openclaw models status"]);
    assert!(!text.contains("secret"), "{text}");
    keys.iter().for_each(|key| turns(&sandbox, key, 3, DOWN));
    assert_eq!(chats.after(&sandbox, HOUR), "");

    turns(&sandbox, &keys[7], 1, None);
    let text = chats.after(&sandbox, 0);
    assert!(text.contains("`p/m` is back") && !text.contains("failing"), "{text}");
    assert_eq!(chats.after(&sandbox, 2 * DAY), "");
    turns(&sandbox, &keys[7], 3, DOWN);
    assert_has(&chats.after(&sandbox, 0), &["is down"]);
}

#[test]
fn only_an_answer_of_that_model_ends_it() {
    let (sandbox, chats, keys) = with_chats(2);
    turns(&sandbox, &keys[0], 3, DOWN);
    assert_has(&chats.after(&sandbox, 0), &["is down"]);
    sandbox.append_events(&keys[0], [json!({"type": "reset", "reason": "reset"})], sandbox.ago(0));
    sandbox.append_events(&keys[1], turn_events("other", None), sandbox.ago(-1));
    assert_eq!(chats.after(&sandbox, 2 * DAY), "");
    turns(&sandbox, &keys[0], 3, DOWN);
    assert_eq!(chats.after(&sandbox, HOUR), "");
    turns(&sandbox, &keys[0], 1, None);
    assert_has(&chats.after(&sandbox, 0), &["is back"]);
}

#[test]
fn turns_that_never_reach_the_model_are_the_same_outage() {
    for is_named_first in [true, false] {
        let (sandbox, chats, keys) = with_chats(6);
        let mut texts = Vec::new();
        for (is_named, keys) in [(is_named_first, &keys[..3]), (!is_named_first, &keys[3..])] {
            for key in keys {
                match is_named {
                    true => turns(&sandbox, key, 1, DOWN),
                    false => sandbox.append_events(key, [turned_away()], sandbox.ago(0)),
                }
            }
            texts.push(chats.after(&sandbox, HOUR));
        }
        turns(&sandbox, MAIN, 1, None);
        texts.extend([chats.after(&sandbox, 0), chats.after(&sandbox, HOUR)]);
        assert!(texts[0].contains("is down") && texts[2].matches("is back").count() == 1, "{texts:#?}");
        assert_eq!([&texts[1], &texts[3]], ["", ""]);
    }
}

#[test]
fn an_outage_that_was_over_before_anyone_looked_is_no_news() {
    let (sandbox, chats, keys) = with_chats(3);
    keys.iter().for_each(|key| turns(&sandbox, key, 3, DOWN));
    turns(&sandbox, MAIN, 1, None);
    assert_eq!(sandbox.run("health --json").json()["findings"].as_array().unwrap().len(), 3);
    assert_eq!(chats.after(&sandbox, 0), "");
}
