//! The part of an entry that decisions depend on. A field of the wrong type counts as absent.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::entry::{text_of, time_of};
use super::ids::{fold, non_blank};
use super::key::{self, Kind};
use super::retention::Action;
use super::{Entry, Millis, Worded};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub session_id: String,
    pub updated_at: Option<Millis>,
    pub started_at: Option<Millis>,
    pub last_interaction_at: Option<Millis>,
    pub last_activity_at: Option<Millis>,
    pub archived_at: Option<Millis>,
    pub archived_by_retention: bool,
    pub pinned: bool,
    pub running: bool,
    pub model_locked: bool,
    pub initialising: bool,
    pub chat_type: Option<String>,
    /// Where replies go.
    pub channel: Option<String>,
    pub routed_externally: bool,
    pub routed_to_thread: bool,
    pub spawned_by: Option<String>,
    pub parent_key: Option<String>,
    pub cli: CliBinding,
    /// Transcripts other than the current one that the entry names.
    pub other_windows: Vec<String>,
}

/// Whether a provider's own command-line tool holds the conversation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CliBinding {
    pub provider_override: Option<String>,
    pub model_provider: Option<String>,
    pub has_model: bool,
    pub bound_providers: Vec<String>,
    pub has_claude_cli_id: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Address<'a> {
    #[serde(borrow)]
    kind: Option<&'a RawValue>,
    channel: Option<&'a RawValue>,
    provider: Option<&'a RawValue>,
    chat_type: Option<&'a RawValue>,
    thread_id: Option<&'a RawValue>,
    context: Option<Box<Address<'a>>>,
    origin: Option<Box<Address<'a>>>,
}

impl Facts {
    pub fn of(entry: &Entry) -> Self {
        let mut facts = Self::default();
        entry.fields().for_each(|(name, value)| facts.absorb(name, value));
        facts
    }

    fn absorb(&mut self, name: &str, value: &RawValue) {
        let text = || text_of(value).filter(|text| non_blank(text).is_some());
        let address = || serde_json::from_str::<Address>(value.get()).unwrap_or_default();
        match name {
            "sessionId" => self.session_id = text().unwrap_or_default(),
            "updatedAt" => self.updated_at = time_of(value),
            "sessionStartedAt" => self.started_at = time_of(value),
            "lastInteractionAt" => self.last_interaction_at = time_of(value),
            "lastActivityAt" => self.last_activity_at = time_of(value),
            "archivedAt" => self.archived_at = time_of(value),
            "archiveReason" => {
                let by_retention =
                    |reason: String| Action::ALL.iter().any(|action| action.archive_reason() == Some(&reason));
                self.archived_by_retention = text().is_some_and(by_retention);
            }
            "pinnedAt" => self.pinned = value.get() != "null",
            "status" => self.running = value.get() == r#""running""#,
            "modelSelectionLocked" => self.model_locked = value.get() == "true",
            "initializationPending" => self.initialising = value.get() == "true",
            "chatType" => self.chat_type = text().map(|text| fold(&text)).or(self.chat_type.take()),
            "lastChannel" => self.channel = text().or(self.channel.take()),
            "channel" => self.channel = self.channel.take().or_else(text),
            "origin" | "deliveryContext" => self.absorb_address(&address()),
            "delivery" => {
                let delivery = address();
                self.routed_externally = delivery.kind.is_some_and(|kind| kind.get() == r#""external""#);
                [delivery.context, delivery.origin].iter().flatten().for_each(|part| self.absorb_address(part));
            }
            "spawnedBy" => self.spawned_by = text(),
            "parentSessionKey" => self.parent_key = text(),
            "providerOverride" => self.cli.provider_override = text(),
            "modelProvider" => self.cli.model_provider = text(),
            "model" => self.cli.has_model = text().is_some(),
            "claudeCliSessionId" => self.cli.has_claude_cli_id = text().is_some(),
            "cliSessionIds" | "cliSessionBindings" => {
                let bindings: HashMap<String, Value> = serde_json::from_str(value.get()).unwrap_or_default();
                let bound = |binding: &Value| {
                    binding.get("sessionId").unwrap_or(binding).as_str().and_then(non_blank).is_some()
                };
                self.cli
                    .bound_providers
                    .extend(bindings.into_iter().filter(|(_, b)| bound(b)).map(|(provider, _)| provider));
                self.cli.bound_providers.sort();
            }
            "previousSessionId" => self.other_windows.extend(text()),
            "usageFamilySessionIds" => {
                self.other_windows.extend(serde_json::from_str::<Vec<String>>(value.get()).unwrap_or_default());
            }
            "compactionCheckpoints" => {
                for checkpoint in serde_json::from_str::<Vec<Value>>(value.get()).unwrap_or_default() {
                    let holders = [&checkpoint, &checkpoint["preCompaction"], &checkpoint["postCompaction"]];
                    self.other_windows
                        .extend(holders.iter().filter_map(|holder| holder["sessionId"].as_str().map(String::from)));
                }
            }
            _ => {}
        }
    }

    fn absorb_address(&mut self, address: &Address) {
        self.channel = self.channel.take().or_else(|| text_of(address.channel.or(address.provider)?));
        self.chat_type = self.chat_type.take().or_else(|| text_of(address.chat_type?).map(|text| fold(&text)));
        self.routed_to_thread |= address.thread_id.is_some();
    }

    pub fn is_archived(&self) -> bool {
        self.archived_at.is_some()
    }

    pub fn in_room(&self) -> bool {
        matches!(self.chat_type.as_deref(), Some("group" | "channel" | "thread"))
    }
}

/// Reads an entry's JSON without copying the fields that no decision needs.
impl<'de> Deserialize<'de> for Facts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Fields;
        impl<'de> Visitor<'de> for Fields {
            type Value = Facts;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a session entry")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Facts, A::Error> {
                let mut facts = Facts::default();
                while let Some((Name(name), value)) = map.next_entry::<Name, &RawValue>()? {
                    facts.absorb(&name, value);
                }
                Ok(facts)
            }
        }
        deserializer.deserialize_map(Fields)
    }
}

/// A session as policy sees it: its entry's facts, and what the store and the journal add to them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Session {
    pub key: String,
    pub facts: Facts,
    /// The time in the transcript's header. Read only where the entry has no start of its own.
    pub header_time: Option<Millis>,
    pub pending_input: bool,
    pub running_child: bool,
    /// The gateway has moved a transcript of it to cold storage, so only the gateway can delete it.
    pub cold: bool,
    /// The times from before a reset, if that reset is the last thing that happened.
    pub before_reset: Option<RealActivity>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, Deserialize)]
pub struct RealActivity {
    pub updated_at: Millis,
    pub active_at: Millis,
}

impl Session {
    pub fn new(key: impl Into<String>, facts: Facts) -> Self {
        Self { key: key.into(), facts, ..Self::default() }
    }

    /// Sets `running_child` across one store's sessions.
    pub fn mark_parents_of_running(sessions: &mut [Self]) {
        let running = sessions.iter().filter(|session| session.facts.running);
        let parents: HashSet<String> =
            running.flat_map(|child| [&child.facts.spawned_by, &child.facts.parent_key]).flatten().cloned().collect();
        sessions.iter_mut().for_each(|session| session.running_child = parents.contains(&session.key));
    }

    /// What age goes by. A reset does not make a session younger, and 0 marks a pending reset, not an age.
    pub fn updated_at(&self) -> Option<Millis> {
        match (self.before_reset, self.facts.updated_at) {
            (Some(real), _) => Some(real.updated_at),
            (None, Some(0)) => Some(self.active_at()).filter(|at| *at > 0),
            (None, updated_at) => updated_at,
        }
    }

    /// The latest sign of life, which orders sessions for the cap.
    pub fn active_at(&self) -> Millis {
        let facts = &self.facts;
        let times = [facts.updated_at, facts.last_interaction_at, facts.last_activity_at, facts.started_at];
        self.before_reset.map_or_else(|| times.into_iter().flatten().fold(0, Millis::max), |real| real.active_at)
    }

    pub fn real_activity(&self) -> RealActivity {
        RealActivity { updated_at: self.updated_at().unwrap_or_else(|| self.active_at()), active_at: self.active_at() }
    }

    pub fn kind(&self) -> Kind {
        let (key, facts) = (self.key.as_str(), &self.facts);
        key::automation(key).unwrap_or_else(|| {
            if key::is_main(key) {
                Kind::Direct
            } else if self.is_thread() || key::is_telegram_topic(key, &["direct", "dm"]) {
                Kind::Thread
            } else if key::is_room(key) || facts.in_room() {
                Kind::Group
            } else if key::direct(key).is_some() {
                Kind::Direct
            } else {
                Kind::Other
            }
        })
    }

    /// A Discord thread's key looks like a room's, so there the stored route tells.
    pub fn is_thread(&self) -> bool {
        key::has_thread(&self.key)
            || key::is_telegram_topic(&self.key, &["group"])
            || self.facts.chat_type.as_deref() == Some("thread")
            || (self.facts.routed_to_thread && key::channel(&self.key) == Some("discord") && key::is_room(&self.key))
    }

    pub fn channel(&self) -> Option<&str> {
        key::channel(&self.key).or(self.facts.channel.as_deref())
    }
}
