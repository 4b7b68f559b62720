//! Remembers the ends of transcripts, so that an unchanged one is not read again. Most take 32 bytes.

use std::collections::HashMap;

use indexmap::IndexSet;
use parking_lot::Mutex;

use crate::model::{AgentId, Timestamp, fingerprint};
use crate::policy::Session;
use crate::policy::ending::{Ending, Reach, Reply};

#[derive(Default)]
pub struct EndingCache(Mutex<HashMap<AgentId, KnownEndings>>);

/// A hash of all that an ending depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Version(u64);

/// One store's.
#[derive(Default)]
pub(super) struct KnownEndings {
    /// By version, once it is in the cache.
    plain: Vec<(Version, PlainEnding)>,
    models: IndexSet<Option<String>>,
    others: HashMap<Version, Ending>,
}

/// An ending that shows nothing but these.
#[derive(Clone, Copy)]
struct PlainEnding {
    last_event_at: Option<Timestamp>,
    /// With its model's place among `models`.
    reply: Option<(Timestamp, usize)>,
}

impl EndingCache {
    pub(super) fn take(&self, agent: &AgentId) -> KnownEndings {
        self.0.lock().remove(agent).unwrap_or_default()
    }

    pub(super) fn put(&self, agent: &AgentId, mut known: KnownEndings) {
        known.plain.sort_unstable_by_key(|(version, _)| *version);
        known.plain.shrink_to_fit();
        self.0.lock().insert(agent.clone(), known);
    }
}

impl Version {
    pub(super) fn of(session: &Session, transcript_changed_at: Option<Timestamp>, reach: Reach) -> Self {
        let facts = &session.facts;
        let parts = (&facts.session_id, transcript_changed_at, facts.updated_at, &facts.last_run, reach);
        Self(fingerprint(parts))
    }
}

impl KnownEndings {
    pub(super) fn take(&mut self, version: Version) -> Option<Ending> {
        match self.plain.binary_search_by_key(&version, |(version, _)| *version) {
            Ok(position) => Some(self.in_full(self.plain[position].1)),
            Err(_) => self.others.remove(&version),
        }
    }

    pub(super) fn add(&mut self, version: Version, ending: &Ending) {
        let reply = ending.replies.first().map(|reply| (reply.at, self.models.insert_full(reply.model.clone()).0));
        let plain = PlainEnding { last_event_at: ending.last_event_at, reply };
        if self.in_full(plain) == *ending {
            self.plain.push((version, plain));
        } else {
            self.others.insert(version, ending.clone());
        }
    }

    fn in_full(&self, plain: PlainEnding) -> Ending {
        let reply = plain.reply.map(|(at, model)| Reply { at, model: self.models[model].clone() });
        Ending { last_event_at: plain.last_event_at, replies: Vec::from_iter(reply), ..Ending::default() }
    }
}
