//! A session's record. Fields stay as raw JSON, so that a write keeps whatever it does not understand.

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::json::text_of;
use super::{SessionId, Timestamp};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Entry(IndexMap<String, Box<RawValue>, foldhash::fast::RandomState>);

/// `actor` is the value of `archivedBy`.
pub fn is_archiver_to_delete(actor: &RawValue) -> bool {
    Entry::parse(actor.get()).is_ok_and(|actor| actor.text("id").as_deref() == Some(Entry::TO_DELETE))
}

impl Entry {
    /// The `pinnedAt` of a hold. No person's pin has it, and the gateway's list does not move such a session up.
    pub const HELD: Timestamp = Timestamp::EPOCH;

    /// The id in `archivedBy` of a session that the plugin has archived as a step towards deleting it.
    pub const TO_DELETE: &str = "sessionwarden-delete";

    pub fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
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

    pub fn session_id(&self) -> Option<SessionId> {
        self.text("sessionId").map(SessionId::new)
    }

    pub fn time(&self, field: &str) -> Option<Timestamp> {
        time_of(self.raw(field)?)
    }

    pub fn set(&mut self, field: &str, value: impl Serialize) {
        self.0.insert(field.to_owned(), to_raw_value(&value).expect("entry fields are plain JSON"));
    }

    pub fn remove(&mut self, field: &str) -> Option<Box<RawValue>> {
        self.0.shift_remove(field)
    }

    pub fn archive(&mut self, reason: &str, at: Timestamp) {
        self.set("archivedAt", at);
        self.set("archiveReason", reason);
        self.remove("archivedBy");
        self.set_held(false);
    }

    /// A person's pin stays as it is.
    pub fn set_held(&mut self, held: bool) {
        let pinned_at = self.time("pinnedAt");
        if held && pinned_at.is_none() {
            self.set("pinnedAt", Self::HELD);
        } else if !held && pinned_at == Some(Self::HELD) {
            self.remove("pinnedAt");
        }
    }

    pub fn unarchive(&mut self) {
        for field in ["archivedAt", "archiveReason", "archivedBy"] {
            self.remove(field);
        }
    }

    /// For the undo of its deletion, which takes back an archiving that was a step towards it.
    pub fn before_deletion(mut self) -> Self {
        if self.raw("archivedBy").is_some_and(is_archiver_to_delete) {
            self.unarchive();
        }
        self
    }

    /// Records a model that the user chose.
    pub fn choose_model(&mut self, provider: &str, model: &str) {
        self.set("providerOverride", provider);
        self.set("modelOverride", model);
        self.set("modelOverrideSource", "user");
    }
}

/// A JSON number as whole milliseconds, within the range that JavaScript's dates have.
pub fn time_of(raw: &RawValue) -> Option<Timestamp> {
    raw.get()
        .parse::<f64>()
        .ok()
        .filter(|time| time.abs() <= 8.64e15)
        .map(|time| Timestamp::from_millis(time.floor() as i64))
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
}
