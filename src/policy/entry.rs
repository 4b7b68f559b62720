//! A session's record. Fields stay as raw JSON, so that a write keeps whatever it does not understand.

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::Millis;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Entry(IndexMap<String, Box<RawValue>>);

/// What a reset keeps: the route, who made the session, and what the user chose.
const KEPT_BY_RESET: &[&str] = &[
    "delivery",
    "chatType",
    "groupId",
    "subject",
    "topicName",
    "groupChannel",
    "space",
    "createdAt",
    "createdVia",
    "createdActor",
    "parentSessionKey",
    "parentSessionId",
    "forkedFromParent",
    "forkSource",
    "label",
    "autoLabel",
    "displayName",
    "pinnedAt",
    "thinkingLevel",
    "verboseLevel",
    "traceLevel",
    "reasoningLevel",
    "ttsAuto",
    "responseUsage",
    "permissionMode",
    "sandboxMode",
    "sandbox",
    "groupActivation",
    "groupActivationNeedsSystemIntro",
    "pendingDeliveryNotice",
    "profileInvolvement",
    "publicShare",
    "sendPolicy",
    "category",
    "icon",
    "fastMode",
    "queueMode",
    "queueDebounceMs",
    "queueCap",
    "queueDrop",
    "usageFamilyKey",
    "spawnedBy",
    "spawnDepth",
    "spawnedWorkspaceDir",
    "subagentRole",
    "subagentControlScope",
];

/// Kept unless the named field says that the gateway, not the user, made the choice.
const OVERRIDES: [(&str, &[&str]); 2] = [
    ("modelOverrideSource", &["providerOverride", "modelOverride", "modelOverrideSource"]),
    ("authProfileOverrideSource", &["authProfileOverride", "authProfileOverrideSource"]),
];

/// The gateway's disk budget never evicts a transcript named in `usageFamilySessionIds`,
/// so the list is bounded: a month of daily resets.
const USAGE_FAMILY_LIMIT: usize = 32;

impl Entry {
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    /// A session's first entry.
    pub fn new(session_id: &str, revision: &str, at: Millis) -> Self {
        let mut entry = Self::default();
        entry.begin(session_id, revision, at);
        entry.set("createdAt", at);
        entry
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a map of strings to JSON serialises")
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.iter().map(|(name, value)| (name.as_str(), &**value))
    }

    pub fn raw(&self, field: &str) -> Option<&RawValue> {
        self.0.get(field).map(|value| &**value)
    }

    /// `None` if the field is absent or of another type.
    pub fn get<T: DeserializeOwned>(&self, field: &str) -> Option<T> {
        serde_json::from_str(self.raw(field)?.get()).ok()
    }

    pub fn text(&self, field: &str) -> Option<String> {
        text_of(self.raw(field)?)
    }

    pub fn time(&self, field: &str) -> Option<Millis> {
        time_of(self.raw(field)?)
    }

    pub fn set(&mut self, field: &str, value: impl Serialize) {
        self.0.insert(field.to_owned(), to_raw_value(&value).expect("entry fields are plain JSON"));
    }

    pub fn remove(&mut self, field: &str) -> Option<Box<RawValue>> {
        self.0.shift_remove(field)
    }

    fn begin(&mut self, session_id: &str, revision: &str, at: Millis) {
        self.set("sessionId", session_id);
        self.set("lifecycleRevision", revision);
        self.set("updatedAt", at);
        self.set("sessionStartedAt", at);
    }

    /// The entry after a reset by rotation. It has no `lastInteractionAt`.
    pub fn rotated(&self, key: &str, session_id: &str, revision: &str, at: Millis) -> Self {
        let mut next = Self::default();
        next.begin(session_id, revision, at);
        next.adopt_choices(self);
        let previous = self.text("sessionId");
        let mut family: Vec<String> = self.get("usageFamilySessionIds").unwrap_or_default();
        family.retain(|id| Some(id) != previous.as_ref());
        family.extend(previous.iter().cloned().chain([session_id.to_owned()]));
        next.set("usageFamilySessionIds", &family[family.len().saturating_sub(USAGE_FAMILY_LIMIT)..]);
        if next.raw("usageFamilyKey").is_none() {
            next.set("usageFamilyKey", key);
        }
        if let Some(previous) = previous {
            next.set("previousSessionId", previous);
        }
        next.set("systemSent", false);
        next.set("abortedLastRun", false);
        next.set("compactionCount", 0);
        next.set("totalTokens", 0);
        next.set("totalTokensFresh", true);
        next.set("totalTokensVersion", 1);
        next
    }

    /// Takes over from `newer` what a reset would have kept of it.
    pub fn adopt_choices(&mut self, newer: &Self) {
        let chosen = OVERRIDES.iter().filter(|(source, _)| newer.text(source).as_deref() != Some("auto"));
        for field in KEPT_BY_RESET.iter().chain(chosen.flat_map(|(_, fields)| *fields)) {
            if let Some(value) = newer.raw(field) {
                self.set(field, value);
            }
        }
    }

    pub fn archive(&mut self, reason: &str, at: Millis) {
        self.set("archivedAt", at);
        self.set("archiveReason", reason);
        self.remove("archivedBy");
    }

    pub fn unarchive(&mut self) {
        for field in ["archivedAt", "archiveReason", "archivedBy"] {
            self.remove(field);
        }
    }

    /// Records a model that the user chose.
    pub fn choose_model(&mut self, provider: &str, model: &str) {
        self.set("providerOverride", provider);
        self.set("modelOverride", model);
        self.set("modelOverrideSource", "user");
    }
}

/// A JSON string. Half a surrogate pair, which JavaScript leaves when it cuts an emoji, becomes U+FFFD.
pub fn text_of(raw: &RawValue) -> Option<String> {
    struct Lossy;
    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            let mut text = String::with_capacity(bytes.len());
            for chunk in bytes.utf8_chunks() {
                text.push_str(chunk.valid());
                // A surrogate is three invalid bytes, of which the first is 0xED.
                if chunk.invalid().first() == Some(&0xED) {
                    text.push(char::REPLACEMENT_CHARACTER);
                }
            }
            Ok(text)
        }
    }
    serde::Deserializer::deserialize_bytes(raw, Lossy).ok()
}

/// A JSON number as whole milliseconds, within the range that JavaScript's dates have.
pub fn time_of(raw: &RawValue) -> Option<Millis> {
    raw.get().parse::<f64>().ok().filter(|time| time.abs() <= 8.64e15).map(|time| time.floor() as Millis)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_values_survive_a_write() {
        let json = r#"{"label":"cut \ud83d","big":1234567890123456789012,"far":1e400}"#;
        let entry = Entry::parse(json).unwrap();
        assert_eq!(entry.to_json(), json);
        assert_eq!(entry.text("label").unwrap(), "cut \u{fffd}");
        assert_eq!(entry.time("far"), None);
    }

    #[test]
    fn rotation_keeps_choices_and_bounds_the_family() {
        let mut entry = Entry::parse(
            r#"{"sessionId":"s0","label":"L","sendPolicy":"deny","modelOverride":"m","future":1,
                "authProfileOverride":"p","authProfileOverrideSource":"auto","lastInteractionAt":5}"#,
        )
        .unwrap();
        for turn in 1..=40 {
            entry = entry.rotated("agent:main:main", &format!("s{turn}"), "r", turn);
        }
        let family: Vec<String> = entry.get("usageFamilySessionIds").unwrap();
        assert_eq!((family.len(), family[31].as_str()), (32, "s40"));
        assert_eq!(entry.text("previousSessionId").unwrap(), "s39");
        let kept = |field| entry.raw(field).is_some();
        assert!(kept("label") && kept("sendPolicy") && kept("modelOverride"));
        assert!(!kept("future") && !kept("authProfileOverride") && !kept("lastInteractionAt"));
    }
}
