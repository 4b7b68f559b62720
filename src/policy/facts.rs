//! The part of an entry that decisions depend on. A field of the wrong type counts as absent.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::channels::{self, WEBCHAT};
use super::consumption::Consumption;
use super::last_run::{LastRun, RunStatus};
use crate::model::Entry;
use crate::model::entry::{is_archiver_to_delete, time_of};
use crate::model::ids::{fold, non_blank};
use crate::model::json::text_of;
use crate::model::{SessionId, SessionKey, Timestamp};

/// The gateway's own way to run a model, and its earlier name.
const OWN_HARNESS: [&str; 2] = ["openclaw", "pi"];
const CHAT_TYPES: [&str; 4] = ["direct", "group", "channel", "thread"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub session_id: SessionId,
    pub updated_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub last_interaction_at: Option<Timestamp>,
    pub last_activity_at: Option<Timestamp>,
    pub archived_at: Option<Timestamp>,
    pub archived_by_cap: bool,
    /// As a step towards a deletion that has not been made yet.
    pub archived_to_delete: bool,
    /// By a person.
    pub pinned: bool,
    /// Pinned by the worker, to hold it against the gateway.
    pub held: bool,
    /// The mark alone, which a crash can leave behind. See [`super::Session::is_running`].
    pub running: bool,
    pub model_locked: bool,
    /// Codex, say. It keeps the conversation itself, and the transcript is only a record of it.
    pub has_external_harness: bool,
    pub initialising: bool,
    pub chat_type: Option<Word>,
    /// Where replies go.
    pub channel: Option<Word>,
    pub routed_externally: bool,
    pub routed_to_thread: bool,
    /// Its last message came from the web chat, which leaves the route to a channel as it was.
    pub last_in_webchat: bool,
    pub has_worktree: bool,
    /// Its worktree or project is still to be set up, and until then it takes no message.
    pub awaits_workspace: bool,
    pub has_undelivered_reply: bool,
    /// The gateway has marked its turn to be resumed after a restart, and is not through with that.
    pub in_recovery: bool,
    /// The gateway gave up on resuming it after a restart.
    pub has_tombstone: bool,
    /// The gateway has paused it until a person has read a provider's findings.
    pub awaits_review: bool,
    /// Up to 2026.7 the entry names its ACP agent. Later the shared database does.
    pub has_acp_agent: bool,
    pub last_run: LastRun,
    pub spawned_by: Option<SessionKey>,
    pub parent_key: Option<SessionKey>,
    /// Boxed and mostly absent, as a listing holds every session's facts.
    pub cli: Option<Box<CliBinding>>,
    pub consumption: Consumption,
    /// Transcripts other than the current one that the entry names.
    pub other_windows: Vec<SessionId>,
}

/// One that is known takes no memory of its own, in a listing of all sessions.
pub type Word = Cow<'static, str>;

fn chat_type(text: String) -> Word {
    let word = fold(&text);
    CHAT_TYPES.into_iter().find(|known| *known == word).map_or(Cow::Owned(word), Cow::Borrowed)
}

fn channel(name: String) -> Word {
    channels::known_name(&name).map_or(Cow::Owned(name), Cow::Borrowed)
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
struct StoredAddress<'a> {
    #[serde(borrow)]
    kind: Option<&'a RawValue>,
    channel: Option<&'a RawValue>,
    provider: Option<&'a RawValue>,
    chat_type: Option<&'a RawValue>,
    thread_id: Option<&'a RawValue>,
    context: Option<Box<StoredAddress<'a>>>,
    origin: Option<Box<StoredAddress<'a>>>,
}

impl Facts {
    /// The `archiveReason` of a session that `maxEntries` archived.
    pub const ARCHIVED_BY_CAP: &str = "active-session-cap";

    pub fn of(entry: &Entry) -> Self {
        let mut facts = Self::default();
        entry.fields().for_each(|(name, value)| facts.absorb(name, value));
        facts.compacted()
    }

    /// Archived, and not merely on its way to deletion. Retention judges any other session as an active one.
    pub fn stays_archived(&self) -> bool {
        self.is_archived() && !self.archived_to_delete
    }

    /// False if an entry with this JSON cannot be marked as running. It is far quicker than parsing.
    pub fn may_be_running(json: &str) -> bool {
        json.contains("running") || json.contains("resumeAfterRestart")
    }

    fn cli(&mut self) -> &mut CliBinding {
        self.cli.get_or_insert_default()
    }

    fn compacted(mut self) -> Self {
        self.cli.take_if(|cli| cli.bound_providers.is_empty() && !cli.has_claude_cli_id);
        self.other_windows.sort_unstable();
        self.other_windows.dedup();
        self.other_windows.shrink_to_fit();
        self
    }

    fn absorb(&mut self, name: &str, value: &RawValue) {
        let text = || text_of(value).filter(|text| non_blank(text).is_some());
        let address = || serde_json::from_str::<StoredAddress>(value.get()).unwrap_or_default();
        match name {
            "sessionId" => self.session_id = text().map(SessionId::new).unwrap_or_default(),
            "updatedAt" => self.updated_at = time_of(value),
            "sessionStartedAt" => self.started_at = time_of(value),
            "lastInteractionAt" => self.last_interaction_at = time_of(value),
            "lastActivityAt" => self.last_activity_at = time_of(value),
            "archivedAt" => self.archived_at = time_of(value),
            "archiveReason" => self.archived_by_cap = text().as_deref() == Some(Self::ARCHIVED_BY_CAP),
            "archivedBy" => self.archived_to_delete = is_archiver_to_delete(value),
            "pinnedAt" => {
                self.held = time_of(value) == Some(Entry::HELD);
                self.pinned = value.get() != "null" && !self.held;
            }
            "status" | "lastRunError" | "endedAt" => {
                self.last_run.absorb(name, value);
                self.running |= self.last_run.status == Some(RunStatus::Running);
            }
            // Later releases store no status, and leave this in place of it when a restart interrupts a turn.
            "resumeAfterRestart" if value.get() != "null" => (self.running, self.in_recovery) = (true, true),
            "modelSelectionLocked" => self.model_locked = value.get() == "true",
            "agentHarnessId" => self.has_external_harness = text().is_some_and(|id| !OWN_HARNESS.contains(&&*id)),
            "initializationPending" => self.initialising = value.get() == "true",
            "chatType" => self.chat_type = text().map(chat_type).or(self.chat_type.take()),
            "lastChannel" => self.channel = text().map(channel).or(self.channel.take()),
            "channel" => self.channel = self.channel.take().or_else(|| text().map(channel)),
            "worktree" | "repositoryWorkspaceId" => self.has_worktree |= value.get() != "null",
            "pendingWorktree" if value.get() != "null" => (self.has_worktree, self.awaits_workspace) = (true, true),
            "pendingProjectGitUrl" => self.awaits_workspace |= value.get() != "null",
            "pendingFinalDelivery" => self.has_undelivered_reply = !matches!(value.get(), "null" | "false"),
            "mainRestartRecovery" => {
                if let Ok(state) = Entry::parse(value.get()) {
                    self.has_tombstone = state.raw("tombstone").is_some();
                    self.in_recovery = !self.has_tombstone;
                }
            }
            "origin" | "deliveryContext" => self.absorb_address(&address()),
            "delivery" => {
                let delivery = address();
                self.routed_externally = delivery.kind.is_some_and(|kind| kind.get() == r#""external""#);
                // The web chat is the only internal channel on which people write.
                self.last_in_webchat |= delivery.kind.is_some_and(|kind| kind.get() == r#""internal""#);
                [delivery.context, delivery.origin].iter().flatten().for_each(|part| self.absorb_address(part));
            }
            "providerReview" => self.awaits_review = value.get() != "null",
            "acp" => self.has_acp_agent = value.get() != "null",
            "spawnedBy" => self.spawned_by = text().map(SessionKey::new),
            "parentSessionKey" => self.parent_key = text().map(SessionKey::new),
            "providerOverride" => self.cli().provider_override = text(),
            "modelProvider" => self.cli().model_provider = text(),
            "model" => self.cli().has_model = text().is_some(),
            "claudeCliSessionId" => self.cli().has_claude_cli_id = text().is_some(),
            "cliSessionIds" | "cliSessionBindings" => {
                let bindings: HashMap<String, Value> = serde_json::from_str(value.get()).unwrap_or_default();
                let bound = |binding: &Value| {
                    binding.get("sessionId").unwrap_or(binding).as_str().and_then(non_blank).is_some()
                };
                self.cli()
                    .bound_providers
                    .extend(bindings.into_iter().filter(|(_, b)| bound(b)).map(|(provider, _)| provider));
                self.cli().bound_providers.sort();
            }
            "previousSessionId" => self.other_windows.extend(text().map(SessionId::new)),
            "usageFamilySessionIds" => {
                let ids = serde_json::from_str::<Vec<Value>>(value.get()).unwrap_or_default();
                self.other_windows
                    .extend(ids.iter().filter_map(Value::as_str).filter_map(non_blank).map(SessionId::new));
            }
            "compactionCheckpoints" => {
                for checkpoint in serde_json::from_str::<Vec<Value>>(value.get()).unwrap_or_default() {
                    let holders = [&checkpoint, &checkpoint["preCompaction"], &checkpoint["postCompaction"]];
                    self.other_windows
                        .extend(holders.iter().filter_map(|holder| holder["sessionId"].as_str().map(SessionId::new)));
                }
            }
            _ => self.consumption.absorb(name, value),
        }
    }

    fn absorb_address(&mut self, address: &StoredAddress) {
        self.channel = self.channel.take().or_else(|| text_of(address.channel.or(address.provider)?).map(channel));
        self.chat_type = self.chat_type.take().or_else(|| text_of(address.chat_type?).map(chat_type));
        self.last_in_webchat |= address.provider.and_then(text_of).is_some_and(|provider| provider == WEBCHAT);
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
                Ok(facts.compacted())
            }
        }
        deserializer.deserialize_map(Fields)
    }
}
