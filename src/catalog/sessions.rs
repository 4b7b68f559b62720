//! An agent's sessions. Where an import is pending, they are as it will leave them.

use std::collections::{HashMap, HashSet};

use super::{Catalog, Snapshot};
use crate::base::{Context, Result};
use crate::legacy;
use crate::model::time::FURTHEST_AHEAD;
use crate::model::{Entry, SessionKey, Timestamp};
use crate::policy::Session;
use crate::policy::session::{NotedActivity, WrongTime};
use crate::store::Listing;

#[derive(Clone, Debug)]
pub struct StoredSession {
    pub session: Session,
    pub entry: Entry,
}

impl Catalog<'_> {
    /// The sessions of a legacy index, if it counts.
    pub(super) fn index(&self) -> Result<Vec<StoredSession>> {
        if !self.index_counts() {
            return Ok(Vec::new());
        }
        let listed = legacy::read_sessions(self.store)?;
        Ok(listed.into_iter().map(|(session, entry)| StoredSession { session, entry }).collect())
    }

    /// Those that an import would make current.
    pub(super) fn winners_in_index(&self, snapshot: &Snapshot) -> Result<Vec<StoredSession>> {
        let mut listed = self.index()?;
        listed.retain(|listed| snapshot.index_wins(&listed.session));
        Ok(listed)
    }

    /// In key order.
    pub fn sessions(&self) -> Result<Listing> {
        self.sessions_with(self.index()?.into_iter().map(|listed| listed.session).collect())
    }

    /// As [`Self::sessions`] has it.
    pub fn session(&self, key: &SessionKey) -> Result<Option<Session>> {
        let sessions = match self.stored_by_itself(key)? {
            Some(mut sessions) => {
                if let Some(overlay) = self.overlay {
                    overlay.apply(&self.store.agent, &mut sessions);
                }
                self.add_outside_facts(&mut sessions)?;
                sessions
            }
            None => self.sessions()?.sessions,
        };
        Ok(sessions.into_iter().find(|session| session.key == *key))
    }

    /// The key's session, if it has one. `None` where only a listing tells: its facts depend on a running child or a
    /// legacy index, or its entry is damaged.
    fn stored_by_itself(&self, key: &SessionKey) -> Result<Option<Vec<Session>>> {
        let Some(reader) = self.database()?.filter(|_| !self.index_counts()) else { return Ok(None) };
        if reader.parents_of_running().at(&self.store.database)?.contains(key) {
            return Ok(None);
        }
        Ok(reader.session(key).ok().map(|found| Vec::from_iter(found.map(|(session, _)| session))))
    }

    /// For a caller that has read the legacy index.
    pub(super) fn sessions_with(&self, mut indexed: Vec<Session>) -> Result<Listing> {
        let snapshot = self.snapshot()?;
        let mut listing = match &snapshot.reader {
            Some(reader) => reader.sessions().at(&self.store.database)?,
            None => Listing::default(),
        };
        indexed.retain(|session| snapshot.index_wins(session));
        drop(snapshot);
        if !indexed.is_empty() {
            let replaced: HashSet<_> = indexed.iter().map(|session| &session.key).collect();
            listing.sessions.retain(|session| !replaced.contains(&session.key));
            listing.sessions.append(&mut indexed);
            listing.sessions.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        }
        if let Some(overlay) = self.overlay {
            overlay.apply(&self.store.agent, &mut listing.sessions);
        }
        self.add_outside_facts(&mut listing.sessions)?;
        Session::mark_parents_of_running(&mut listing.sessions);
        Ok(listing)
    }

    /// Whether the worker has pinned any session. It parses no entry.
    pub fn has_holds(&self) -> Result<bool> {
        self.database()?.map_or(Ok(false), |reader| reader.has_holds().at(&self.store.database))
    }

    pub fn noted_activity(&self) -> Result<HashMap<SessionKey, NotedActivity>> {
        let mut by_key = HashMap::new();
        self.journal.each_real_activity(&self.store.agent, None, |key, stamp, real| {
            by_key.insert(key, NotedActivity { stamp, real });
        })?;
        Ok(by_key)
    }

    /// Adds what the gateway's shared database and the journal know. `sessions` are in key order.
    fn add_outside_facts(&self, sessions: &mut [Session]) -> Result<()> {
        if sessions.is_empty() {
            return Ok(());
        }
        let (ties, now) = (self.directory.ties()?, self.clock.now());
        let only = if let [session] = &*sessions { Some(session.key.clone()) } else { None };
        self.journal.each_real_activity(&self.store.agent, only.as_ref(), |key, stamp, real| {
            if let Ok(position) = sessions.binary_search_by(|session| session.key.cmp(&key)) {
                sessions[position].noted.get_or_insert(NotedActivity { stamp, real });
            }
        })?;
        let wrong_times = self.journal.wrong_times(&self.store.agent)?;
        for session in sessions {
            ties.mark(session);
            if let Some(name) = wrong_time_name(session, now) {
                let first_seen = wrong_times.get(&name).map_or(now, |seen| now.min(*seen));
                session.wrong_time = Some(WrongTime { limit: now + FURTHEST_AHEAD, first_seen });
            }
        }
        Ok(())
    }

    /// Remembers when each time far in the future was first seen, so that its session ages from then.
    pub fn note_wrong_times(&self, sessions: &[Session]) -> Result<()> {
        let now = self.clock.now();
        let first_seen = |session: &Session| Some((wrong_time_name(session, now)?, session.wrong_time?.first_seen));
        self.journal.set_wrong_times(&self.store.agent, &sessions.iter().filter_map(first_seen).collect())
    }
}

pub(super) fn keys_of(sessions: &[StoredSession]) -> HashSet<&SessionKey> {
    sessions.iter().map(|stored| &stored.session.key).collect()
}

fn wrong_time_name(session: &Session, now: Timestamp) -> Option<String> {
    session.far_future_time(now).map(|time| format!("{}:{}", time.millis(), session.key))
}
