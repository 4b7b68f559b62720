//! One planned change to one session. `plan/` makes steps, and an applier carries them out or previews them.

use std::collections::HashMap;

use super::disk_limits::{Text, Victim};
use super::holds::Hold;
use super::reset::{self, Verdict};
use super::restoration::{Ages, PastConversation};
use super::retention::{self, Action};
use super::rule_resets::Breach;
use super::{Session, Settings};
use crate::model::Worded;
use crate::model::units::show_duration;
use crate::model::{CauseWord, SessionId, SessionKey, Span};

#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    pub key: &'a SessionKey,
    /// The session as the plan saw it, if the key had one. The step is dropped if that has changed since.
    pub expect: Option<&'a Session>,
    pub change: Change<'a>,
    pub reason: Reason<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    Reset,
    /// Holds it against the gateway.
    Pin,
    Unpin,
    Archive {
        /// The gateway's `archiveReason`.
        archive_reason: &'static str,
    },
    /// A transcript that another session names stays with that session.
    Delete(&'a TranscriptUsers<'a>),
    Destroy(&'a Text, &'a TranscriptUsers<'a>),
    Restore(Restoration<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restoration<'a> {
    Unarchive(Ages),
    Resume(&'a PastConversation, Restoring, Ages),
    Undelete(Restoring, Ages),
}

/// What to do about what cannot be brought back in full.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restoring {
    AllOrNothing,
    WhatIsLeft,
}

#[derive(Clone, Copy, Debug)]
pub enum Reason<'a> {
    /// The operator gave the command.
    Asked,
    /// The operator gave the command to reset, and to hand on this many messages.
    AskedToCarry(usize),
    Stale(reset::Reason, Verdict<'a>),
    Rule(Breach<'a>),
    Retention(Action, retention::Reason),
    Limit(&'a Victim<'a>),
    Hold(Hold),
    HoldEnded,
    /// A rule has erased the current conversation.
    TextErased,
}

impl<'a> Step<'a> {
    pub fn on(session: &'a Session, change: Change<'a>, reason: Reason<'a>) -> Self {
        Self { key: &session.key, expect: Some(session), change, reason }
    }

    pub fn is_asked_for(&self) -> bool {
        matches!(self.reason, Reason::Asked | Reason::AskedToCarry(_))
    }

    /// How many of the last messages a reset hands to the next conversation.
    pub fn carry(&self, settings: &Settings) -> usize {
        match self.reason {
            Reason::Rule(breach) => breach.rule.carry.unwrap_or(settings.reset_carry),
            Reason::Stale(..) => settings.reset_carry,
            Reason::AskedToCarry(count) => count,
            _ => 0,
        }
    }

    /// The transcript that it acts on: for a reset, the one that ends.
    pub fn session_id(&self) -> Option<&'a SessionId> {
        match self.change {
            Change::Destroy(text, _) => Some(text.session_id()),
            Change::Reset
            | Change::Pin
            | Change::Unpin
            | Change::Archive { .. }
            | Change::Delete(_)
            | Change::Restore(_) => self.expect.map(|session| &session.facts.session_id),
        }
    }

    /// Its word in a printed plan.
    pub fn action(&self) -> String {
        match self.change {
            Change::Reset => "reset".into(),
            Change::Pin => "pin".into(),
            Change::Unpin => "unpin".into(),
            Change::Archive { .. } | Change::Delete(_) => self.reason.cause().as_str().into(),
            Change::Destroy(..) => "destroy".into(),
            Change::Restore(_) => "restore".into(),
        }
    }
}

impl Reason<'_> {
    /// The `cause` of its record.
    pub fn cause(&self) -> CauseWord {
        match self {
            Self::Asked | Self::AskedToCarry(_) => CauseWord::MANUAL,
            Self::Retention(Action::Erase, _) => CauseWord::ERASE,
            Self::Stale(reason, _) => reason.word().into(),
            Self::Rule(breach) => breach.rule.cause().word().into(),
            Self::Retention(action, _) => action.word().into(),
            Self::Limit(victim) => victim.cause.word().into(),
            Self::Hold(_) | Self::HoldEnded => "hold".into(),
            Self::TextErased => "text-erased".into(),
        }
    }

    /// The name of the operator's rule that decided it.
    pub fn rule(&self, settings: &Settings) -> Option<String> {
        match self {
            Self::Rule(breach) => Some(breach.rule.name.clone()),
            Self::Retention(_, retention::Reason::Rule(position)) => {
                Some(settings.retention_rules[*position].name.clone())
            }
            _ => None,
        }
    }

    pub fn describe(&self, settings: &Settings) -> String {
        match self {
            Self::Asked => "the operator asked for it".to_owned(),
            Self::AskedToCarry(count) => format!("the operator asked for it, with --carry {count}"),
            Self::Stale(reason, verdict) => verdict.describe(*reason, settings),
            Self::Rule(breach) => breach.describe(),
            Self::Retention(Action::Erase, reason) if settings.erase_grace > Span::ZERO => format!(
                "{}; it is deleted first, and erased {} later (retention.eraseGrace) unless it is restored",
                reason.describe(settings),
                show_duration(settings.erase_grace)
            ),
            Self::Retention(_, reason) => reason.describe(settings),
            Self::Limit(victim) => victim.reason(),
            Self::Hold(hold) => hold.describe(settings),
            Self::TextErased => "retention.text has erased its conversation".to_owned(),
            Self::HoldEnded => "no retention rule needs it held against the gateway now".to_owned(),
        }
    }
}

/// For each session id, the keys whose entries name it.
#[derive(Debug)]
pub struct TranscriptUsers<'a>(HashMap<&'a SessionId, Vec<&'a SessionKey>>);

impl<'a> TranscriptUsers<'a> {
    pub fn of(sessions: &'a [Session]) -> Self {
        let mut users: HashMap<_, Vec<_>> = HashMap::new();
        for session in sessions {
            for id in session.facts.other_windows.iter().chain([&session.facts.session_id]) {
                users.entry(id).or_default().push(&session.key);
            }
        }
        Self(users)
    }

    pub fn besides(&self, key: &SessionKey, session_id: &SessionId) -> impl Iterator<Item = &'a SessionKey> {
        self.0.get(session_id).into_iter().flatten().copied().filter(move |user| *user != key)
    }
}
