//! What stands in a transcript for an event that was erased. It is a stored format.
//!
//! A blank has the event's id, parent and time, and a message stays a message. So no other event changes its place,
//! which is what a running turn checks, and no conversation changes its number.

use serde_json::json;

use super::Entry;
use super::event::{Event, EventKind};

const MARK: &str = "sessionwarden.erased";
/// The fields that give an event its place.
const PLACE: [&str; 5] = ["type", "id", "parentId", "timestamp", "appendMode"];
/// These have no text, and later events depend on them.
const WITHOUT_TEXT: [&str; 5] = ["session", "reset", "leaf", "model_change", "thinking_level_change"];

/// The fields of a session's entry that are made of its conversation's text.
pub const TEXT_IN_ENTRY: [&str; 8] = [
    "activitySummary",
    "autoLabel",
    "compactionCheckpoints",
    "goal",
    "lastHeartbeatText",
    "lastRunError",
    "pendingFinalDelivery",
    "pendingFinalDeliveryText",
];

pub fn is_blank(event: &Event) -> bool {
    event.custom_type().is_some_and(|name| name == MARK)
}

pub fn may_have_text(event: &Event) -> bool {
    !is_blank(event) && event.type_name().is_none_or(|name| !WITHOUT_TEXT.contains(&&*name))
}

/// It depends on nothing but the event, so that all copies of a transcript stay alike.
pub fn blank(json: &str) -> serde_json::Result<String> {
    let (old, mut new) = (Entry::parse(json)?, Entry::default());
    for (field, value) in PLACE.iter().filter_map(|field| Some((field, old.raw(field)?))) {
        new.set(field, value);
    }
    new.set("customType", MARK);
    let event = Event::parse(json);
    if old.raw("message").is_some() {
        let at = event.and_then(|event| event.at()).unwrap_or_default();
        // The gateway shows such a message neither to people nor to the model.
        let message = json!({
            "role": "custom", "customType": MARK, "content": "", "display": false, "excludeFromContext": true, "timestamp": at,
        });
        new.set("message", message);
    } else if event.is_some_and(|event| event.kind() != EventKind::Unknown) {
        new.set("type", "custom");
    }
    Ok(new.to_json())
}
