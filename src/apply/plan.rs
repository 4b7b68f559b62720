//! The rows of a plan, and what became of each.

use std::collections::HashMap;

use crate::base::Error;
use crate::journal::{Deed, Receipt};
use crate::policy::commands::Command;
use crate::policy::message::Message;
use crate::policy::retention::Action;
use crate::policy::{Millis, Session};

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// The message had taken effect before.
    Already,
    /// The session changed after the plan was made, so it stays as it is.
    Moved,
    /// Not now, for this reason. A message stays in the spool.
    Wait(String),
    /// Never as things stand, for this reason. A message is set aside.
    Refused(String),
    Failed(Error),
}

#[derive(Clone, Debug)]
pub struct Retirement<'a> {
    /// As it was when the plan was made.
    pub session: &'a Session,
    pub action: Action,
    pub reason: String,
}

impl Retirement<'_> {
    pub fn deed(&self) -> Deed {
        if self.action.deletes() { Deed::Delete } else { Deed::Archive }
    }
}

#[derive(Clone, Debug)]
pub struct Reset<'a> {
    /// As it was when the plan was made.
    pub session: &'a Session,
    /// `daily`, `idle`, `pending-reset` or `manual`.
    pub cause: &'a str,
    pub reason: String,
}

/// What to do about a deletion that cannot be undone in full.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restoring {
    AllOrNothing,
    WhatIsLeft,
}

#[derive(Clone, Debug)]
pub struct Restored {
    /// A phrase, such as "the archived session".
    pub what: String,
    /// What did not come back.
    pub missing: Vec<String>,
}

impl Restored {
    pub fn whole(what: impl Into<String>) -> Self {
        Self { what: what.into(), missing: Vec::new() }
    }
}

/// A message that has been routed and admitted.
#[derive(Clone, Debug)]
pub struct Parcel {
    pub message: Message,
    pub receipt: Receipt,
    pub key: String,
    /// When it was written, and no later than now.
    pub at: Millis,
    /// Set only if the sender may give it.
    pub command: Option<Command>,
}

impl Parcel {
    /// Marks the message in a transcript.
    pub fn idempotency_key(&self) -> String {
        format!("spool:{}", self.receipt.0)
    }
}

/// For each session id, the keys whose entries name it.
pub struct Namers<'a>(HashMap<&'a str, Vec<&'a str>>);

impl<'a> Namers<'a> {
    pub fn of(sessions: &'a [Session]) -> Self {
        let mut namers: HashMap<_, Vec<_>> = HashMap::new();
        for session in sessions {
            for id in session.facts.other_windows.iter().chain([&session.facts.session_id]) {
                namers.entry(id.as_str()).or_default().push(session.key.as_str());
            }
        }
        Self(namers)
    }

    pub fn besides(&self, key: &str, session_id: &str) -> impl Iterator<Item = &'a str> {
        self.0.get(session_id).into_iter().flatten().copied().filter(move |namer| *namer != key)
    }
}
