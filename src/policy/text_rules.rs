//! `retention.text`: which conversations are erased for the age of their last message, and when.

use serde::Serialize;

use super::rules::{Selector, TextRule};
use super::{Session, Settings};
use crate::model::key::Kind;
use crate::model::time::is_far_ahead;
use crate::model::{AgentId, ConversationId, SessionKey, Span, Timestamp};

/// Whose text it is.
#[derive(Clone, Copy)]
pub enum Owner<'a> {
    Session(&'a Session),
    /// The key has no session any more.
    Deleted(&'a SessionKey),
    /// The key's entry cannot be read, so it may be pinned.
    Damaged(&'a SessionKey),
    Nobody,
}

/// When a conversation's first and last messages were written.
#[derive(Clone, Debug)]
pub struct ConversationAge {
    pub id: ConversationId,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    /// How many of its events have text.
    pub events: usize,
    /// Another key goes on in its transcript.
    pub is_shared: bool,
}

/// Why text that is older than its rule allows is still there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kept {
    Forever,
    Pinned,
    Shared,
    Unreadable,
    NewerMessages,
    Grace,
    Due,
}

impl Kept {
    /// Follows "because".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Forever => "a retention rule says keep: \"forever\"",
            Self::Pinned => "of a pin",
            Self::Shared => "another session goes on in the same transcript",
            Self::Unreadable => "an entry or a transcript cannot be read",
            Self::NewerMessages => "its conversation has newer messages",
            Self::Grace => "retention.eraseGrace is not over",
            Self::Due => "no pass has erased it yet",
        }
    }
}

/// The text rule that decides for an owner, which is the first that selects it.
#[derive(Clone, Copy, Debug)]
pub struct Ruling<'a> {
    pub position: usize,
    pub rule: &'a TextRule,
    pub outranked_by: Option<Kept>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Outranked(Kept),
    /// Unless it gets another message.
    DueAt(Timestamp),
    Due {
        grace_from: Timestamp,
        erase_at: Timestamp,
    },
}

pub fn ruling<'a>(settings: &'a Settings, agent: &AgentId, owner: Owner) -> Option<Ruling<'a>> {
    let by_key = |key: &SessionKey| Session { key: key.clone(), ..Session::default() };
    let session = match owner {
        Owner::Session(session) => session,
        Owner::Deleted(key) | Owner::Damaged(key) => &by_key(key),
        Owner::Nobody => &Session::default(),
    };
    let certain = ruling_as(settings, agent, owner, session)?;
    if !matches!(owner, Owner::Deleted(_)) {
        return Some(certain);
    }
    // What the key does not say, only the entry had. So the text is kept as long as it would be with any such entry.
    let selectors = settings.text_rules.iter().map(|rule| &rule.selector);
    let selectors = selectors.chain(settings.retention_rules.iter().map(|rule| &rule.selector));
    let channels = selectors.flat_map(|selector| &selector.channels).map(Some).chain([None]);
    let chat_types: &[Option<&str>] = match session.kind() {
        Kind::Other => &[None, Some("group"), Some("thread")],
        _ if session.has_key_of_room_or_thread() => &[None, Some("thread")],
        _ => &[None],
    };
    let mut possible = Vec::new();
    for channel in channels {
        for chat_type in chat_types {
            let mut session = by_key(&session.key);
            session.facts.channel = channel.cloned().map(Into::into);
            session.facts.chat_type = chat_type.map(Into::into);
            possible.extend(ruling_as(settings, agent, owner, &session));
        }
    }
    // Of equals, the last is taken.
    possible.into_iter().chain([certain]).max_by_key(|ruling| (ruling.outranked_by.is_some(), ruling.rule.older_than))
}

fn ruling_as<'a>(settings: &'a Settings, agent: &AgentId, owner: Owner, session: &Session) -> Option<Ruling<'a>> {
    let selects = |rule: &TextRule| {
        let Selector { kinds, channels, keys, .. } = &rule.selector;
        let is_judgeable =
            !matches!(owner, Owner::Nobody) || (kinds.is_empty() && channels.is_empty() && keys.is_empty());
        is_judgeable && rule.selector.matches(agent, session)
    };
    let position = settings.text_rules.iter().position(selects)?;
    let outranked_by = if settings.keeps_forever(agent, session).is_some() {
        Some(Kept::Forever)
    } else if session.facts.pinned {
        Some(Kept::Pinned)
    } else {
        matches!(owner, Owner::Damaged(_)).then_some(Kept::Unreadable)
    };
    Some(Ruling { position, rule: &settings.text_rules[position], outranked_by })
}

impl Ruling<'_> {
    /// From when text that was written `at` is older than the rule allows.
    pub fn too_old_from(&self, at: Timestamp) -> Timestamp {
        (at + self.rule.older_than).just_after()
    }

    /// `noted` is when its grace began, if a pass has found it due before.
    pub fn fate(&self, age: &ConversationAge, noted: Option<Timestamp>, grace: Span, now: Timestamp) -> Fate {
        if let Some(kept) = self.outranked_by.or(age.is_shared.then_some(Kept::Shared)) {
            return Fate::Outranked(kept);
        }
        let due_at = self.too_old_from(age.last_at);
        if now < due_at {
            return Fate::DueAt(due_at);
        }
        // An earlier note was for fewer messages or another age. One far ahead comes from a clock that was wrong.
        let grace_from = noted.filter(|at| *at >= due_at && !is_far_ahead(*at, now)).unwrap_or(now);
        Fate::Due { grace_from, erase_at: if grace == Span::ZERO { now } else { grace_from + grace } }
    }
}

impl Fate {
    pub fn erase_at(self) -> Option<Timestamp> {
        if let Self::Due { erase_at, .. } = self { Some(erase_at) } else { None }
    }

    /// For a conversation that has text which is too old.
    pub fn kept(self, now: Timestamp) -> Kept {
        match self {
            Self::Outranked(kept) => kept,
            Self::DueAt(_) => Kept::NewerMessages,
            Self::Due { erase_at, .. } if now < erase_at => Kept::Grace,
            Self::Due { .. } => Kept::Due,
        }
    }
}
