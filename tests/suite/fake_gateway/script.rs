//! Plays `script.json` against the fake. `tests/gateway/test_fake.py` explains the file.

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite;

use super::FakeGateway;
use crate::sandbox::*;

const KEY: &str = "agent:main:explicit:notes";
const WATCHED: [&str; 5] = ["archivedAt", "lastInteractionAt", "lifecycleRevision", "sessionId", "updatedAt"];

fn fill(template: &Value, entry: &Value) -> Value {
    match template {
        Value::String(text) if text == "$key" => json!(KEY),
        Value::String(text) if text.starts_with('$') => entry[&text[1..]].clone(),
        Value::Array(items) => items.iter().map(|item| fill(item, entry)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), fill(value, entry))).collect(),
        other => other.clone(),
    }
}

fn has(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, value)| has(&actual[name], value)),
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(actual, item)| has(actual, item))
        }
        _ => actual == expected,
    }
}

#[test]
fn the_fake_answers_as_the_script_says() {
    let sandbox = Sandbox::new(json!({}));
    let gateway = FakeGateway::with_sessions(&sandbox);
    let (mut socket, _) = tungstenite::connect(format!("ws://127.0.0.1:{}", gateway.listening.port)).unwrap();
    for step in serde_json::from_str::<Vec<Value>>(include_str!("script.json")).unwrap() {
        sandbox.advance(1);
        if step["turn"] == "ends" {
            gateway.end_turns();
        }
        if step["call"].is_null() {
            continue;
        }
        let before = sandbox.entry(KEY);
        let request = json!({"id": "1", "method": step["call"], "params": fill(&step["params"], &before)});
        socket.send(request.to_string().into()).unwrap();
        let mut frames = std::iter::repeat_with(|| {
            serde_json::from_str::<Value>(socket.read().unwrap().to_text().unwrap()).unwrap()
        });
        let frame = frames.find(|frame| frame["type"] == "res").unwrap();
        let got = json!({"answer": frame["payload"], "error": frame["error"]});
        let expected = json!({"answer": step["answer"], "error": step["error"]});
        assert!(has(&got, &fill(&expected, &before)), "{step}\n{got}");
        if !step["changes"].is_null() {
            let after = sandbox.entry(KEY);
            let changed: Vec<_> = WATCHED.into_iter().filter(|field| before[field] != after[field]).collect();
            assert_eq!(json!(changed), step["changes"], "{step}");
        }
    }
    assert!(sandbox.entry(KEY).is_null());
}
