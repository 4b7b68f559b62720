//! How a session shows which others the gateway has derived from it.

use serde_json::Value;

use crate::model::event::Event;
use crate::model::{SessionKey, key};

const SPAWN_TOOL: &str = "sessions_spawn";

/// The session for which this one runs isolated heartbeats. Older gateways could add the suffix more than once.
pub fn heartbeat_base(key: &str) -> Option<&str> {
    let base = key.trim_end_matches(":heartbeat");
    let (_, rest) = key::split(base).filter(|_| base != key)?;
    Some(if rest == key::GLOBAL { rest } else { base })
}

/// The sub-agent whose start this event reports. The gateway deletes a sub-agent's entry some time after its run, and
/// then nothing else in a store ties its archive to the session that spawned it.
pub fn spawned_in(json: &str) -> Option<SessionKey> {
    if !json.contains(SPAWN_TOOL) {
        return None;
    }
    let event: Value = serde_json::from_str(json).ok()?;
    let message = &event["message"];
    if message["role"] != "toolResult" || message["toolName"] != SPAWN_TOOL {
        return None;
    }
    let child_in = |result: &Value| result["childSessionKey"].as_str().map(SessionKey::new);
    let in_text = || child_in(&serde_json::from_str(&Event::parse(json)?.message()?.content().text()).ok()?);
    child_in(&message["details"]).or_else(in_text)
}
