//! Where the model's context is not the transcript: what a reset has to keep for an undo, and what the model then knows.
//!
//! A command-line tool resumes a session of its own, which the entry names, and the gateway shows it none of the
//! transcript. A harness has a thread for each session id, and begins a new one with what fits of the transcript.

use super::Facts;
use super::live::mark::CLI_SESSIONS;
use super::runtimes::{CLAUDE, CODEX, COPIED_FROM_CODEX};
use crate::model::Entry;
use crate::model::event::Event;

/// In a [`Bookmark`]. No entry of the gateway's has this field. It is stored.
const LAST_REPLY: &str = "sessionwardenLastReply";
const HARNESS: &str = "agentHarnessId";

/// A program that keeps a conversation itself, by the gateway's name for it.
#[derive(Clone, Debug, PartialEq)]
pub enum Keeper {
    Cli(String),
    Harness(String),
}

/// The model's last message in a conversation.
#[derive(Clone, Debug, PartialEq)]
pub struct LastReply {
    id: Option<String>,
    /// Whether it says how the model was called.
    names_api: bool,
    keeper: Option<Keeper>,
}

impl LastReply {
    pub fn is_reply(event: &Event) -> bool {
        event
            .message()
            .is_some_and(|message| message.role().as_deref() == Some("assistant") && !message.is_gateways_own())
    }

    /// `events` are oldest first.
    pub fn among(events: &[String]) -> Option<Self> {
        Self::parse(events.iter().rfind(|json| Event::parse(json).is_some_and(|event| Self::is_reply(&event)))?)
    }

    pub fn parse(json: &str) -> Option<Self> {
        let event = Entry::parse(json).ok()?;
        let message = Entry::parse(event.raw("message")?.get()).ok()?;
        let api = message.text("api");
        let keeper = if api.as_deref() == Some("cli") {
            Some(Keeper::Cli(message.text("provider").unwrap_or_else(|| "a command-line tool".into())))
        } else {
            let is_from_codex = message.text("idempotencyKey").is_some_and(|key| key.starts_with(COPIED_FROM_CODEX));
            is_from_codex.then(|| Keeper::Harness(CODEX.into()))
        };
        Some(Self { id: event.text("id"), names_api: api.is_some(), keeper })
    }
}

impl Keeper {
    /// An entry goes on naming a tool's session after a change of model, so there the last reply decides.
    pub fn of(entry: &Entry, last_reply: Option<&LastReply>) -> Option<Self> {
        let facts = Facts::of(entry);
        let harness = entry.text(HARNESS).filter(|_| facts.has_external_harness).map(Self::Harness);
        let cli = facts.cli.filter(|_| !last_reply.is_some_and(|reply| reply.names_api));
        let cli = cli.map(|cli| Self::Cli(cli.bound_providers.first().map_or(CLAUDE, |name| name).into()));
        last_reply.and_then(|reply| reply.keeper.clone()).or(cli).or(harness)
    }

    /// For the operator, if the model may not know a conversation that comes back with this entry.
    pub fn warning_on_restore(&self, restored: &Entry) -> Option<String> {
        match self {
            Self::Cli(_) if Facts::of(restored).cli.is_some() => None,
            Self::Cli(name) => Some(format!(
                "the model will not remember it: {name} keeps conversations itself, and no session of its is known for this one"
            )),
            Self::Harness(name) => Some(format!(
                "the model may not remember all of it: {name} keeps conversations itself, and gets only what fits of the transcript"
            )),
        }
    }

    /// Keeps a harness from going on in the thread of the conversation that `restored` displaces, now or at a reset.
    pub fn part_from_displaced(&self, restored: &mut Entry) {
        if let Self::Harness(name) = self {
            restored.remove("previousSessionId");
            restored.set(HARNESS, name);
        }
    }
}

/// The part of an entry that says where its keeper has the conversation. The history holds it in place of a whole entry.
///
/// A running gateway resets within a transcript, so it takes the last reply to tell which conversation that is.
pub struct Bookmark(pub Entry);

impl Bookmark {
    pub fn is_needed(facts: &Facts) -> bool {
        facts.cli.is_some() || facts.has_external_harness
    }

    pub fn of(entry: &Entry, last_reply: &LastReply) -> Option<Self> {
        let mut kept = Entry::default();
        kept.set(LAST_REPLY, last_reply.id.as_ref()?);
        let fields =
            entry.fields().filter(|(name, _)| ["sessionId", HARNESS].contains(name) || CLI_SESSIONS.contains(name));
        fields.for_each(|(name, value)| kept.set(name, value));
        Some(Self(kept))
    }

    pub fn is_one(kept: &Entry) -> bool {
        kept.raw(LAST_REPLY).is_some()
    }

    pub fn is_at(kept: &Entry, last_reply: &LastReply) -> bool {
        last_reply.id.is_some() && kept.text(LAST_REPLY) == last_reply.id
    }
}
