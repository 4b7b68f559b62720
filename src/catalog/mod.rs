//! The one way to read an agent's sessions and conversations, wherever they are kept.

pub mod overlay;

use std::collections::{BTreeMap, HashSet};

use overlay::Overlay;

use crate::base::{Clock, Context, Result};
use crate::config::StorePaths;
use crate::gateway::Site;
use crate::journal::Journal;
use crate::legacy;
use crate::policy::schedule::Tail;
use crate::policy::session::{NotedActivity, WrongTime};
use crate::policy::time::FURTHEST_AHEAD;
use crate::policy::{Millis, Session};
use crate::store::{Listing, Reader, Stores};

#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub site: &'a Site,
    pub journal: &'a Journal,
    pub stores: &'a Stores,
    pub clock: &'a Clock,
    pub store: &'a StorePaths,
    /// Set in a dry run.
    pub overlay: Option<&'a Overlay>,
}

impl Catalog<'_> {
    fn read(&self) -> Result<Option<Reader>> {
        self.site.read_store(self.stores, self.store)
    }

    /// The SQLite store, unless a file-backed gateway keeps the sessions elsewhere.
    pub fn database(&self) -> Result<Option<Reader>> {
        if self.site.gateway.file_backed && legacy::has_index(self.store) { Ok(None) } else { self.read() }
    }

    /// Whether a legacy index holds sessions that count: a running SQLite gateway takes no notice of one.
    pub fn index_counts(&self) -> bool {
        let gateway = &self.site.gateway;
        (gateway.file_backed || !gateway.running) && legacy::has_index(self.store)
    }

    /// In key order. Where an import is pending, they are as it will leave them: the newer entry of a key wins.
    pub fn sessions(&self) -> Result<Listing> {
        let mut listing =
            self.database()?.map(|reader| reader.sessions()).transpose().at(&self.store.database)?.unwrap_or_default();
        if self.index_counts() {
            let mut all: Vec<_> = legacy::read_sessions(self.store)?
                .into_iter()
                .map(|(session, _)| session)
                .chain(listing.sessions)
                .collect();
            all.sort_by_key(|session| session.facts.updated_at);
            let by_key: BTreeMap<_, _> = all.into_iter().map(|session| (session.key.clone(), session)).collect();
            listing.sessions = by_key.into_values().collect();
        }
        if let Some(overlay) = self.overlay {
            overlay.apply(&self.store.agent, &mut listing.sessions);
        }
        let (ties, now) = (self.site.ties()?, self.clock.now());
        let real_activity = self.journal.real_activity(&self.store.agent)?;
        let wrong_times = self.journal.wrong_times(&self.store.agent)?;
        for session in &mut listing.sessions {
            ties.mark(session);
            let noted = real_activity.get(&session.key).map(|&(stamp, real)| NotedActivity { stamp, real });
            session.noted = session.noted.or(noted);
            if let Some(name) = wrong_time_name(session, now) {
                let first_seen = wrong_times.get(&name).map_or(now, |seen| now.min(*seen));
                session.wrong_time = Some(WrongTime { limit: now + FURTHEST_AHEAD, first_seen });
            }
        }
        Session::mark_parents_of_running(&mut listing.sessions);
        Ok(listing)
    }

    /// Remembers when each time far in the future was first seen, so that its session ages from then.
    pub fn note_wrong_times(&self, sessions: &[Session]) -> Result<()> {
        let now = self.clock.now();
        let first_seen = |session: &Session| Some((wrong_time_name(session, now)?, session.wrong_time?.first_seen));
        self.journal.set_wrong_times(&self.store.agent, &sessions.iter().filter_map(first_seen).collect())
    }

    /// The keys none of whose transcripts has a message. One that was only just reset still has its old one.
    pub fn without_messages(&self, sessions: &[Session]) -> Result<HashSet<String>> {
        let mut keys: HashSet<String> = sessions.iter().map(|session| session.key.clone()).collect();
        if self.index_counts() {
            for key in legacy::keys_with_messages(self.store)? {
                keys.remove(&key);
            }
        }
        let Some(reader) = self.database()? else { return Ok(keys) };
        for session in sessions {
            if reader.has_any_message(&session.facts.session_id)
                || reader.windows(&session.key)?.iter().any(|window| reader.has_any_message(&window.session_id))
            {
                keys.remove(&session.key);
            }
        }
        Ok(keys)
    }
}

fn wrong_time_name(session: &Session, now: Millis) -> Option<String> {
    session.far_future_time(now).map(|time| format!("{time}:{}", session.key))
}

/// A transcript that cannot be looked at counts as empty, so that its session is left alone.
pub fn tail(reader: Option<&Reader>, session: &Session) -> Tail {
    reader.and_then(|reader| reader.tail(&session.facts.session_id).ok()).unwrap_or_default()
}
