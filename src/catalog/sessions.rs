//! An agent's sessions. Where an import is pending, they are as it will leave them.

use std::collections::{HashMap, HashSet};

use super::{Catalog, Snapshot};
use crate::base::{Context, Result};
use crate::legacy;
use crate::model::time::FURTHEST_AHEAD;
use crate::model::{Entry, SessionKey, Timestamp};
use crate::policy::Session;
use crate::policy::session::{NotedActivity, WrongTime};
use crate::store::{Listing, Reader};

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
        Ok(self.sessions_of(&[key])?.pop())
    }

    /// Those of [`Self::sessions`] that have one of these keys. Unless a legacy index counts, it reads no others.
    pub fn sessions_of(&self, keys: &[&SessionKey]) -> Result<Vec<Session>> {
        let mut sessions = match self.database()?.filter(|_| !self.index_counts()) {
            Some(reader) => {
                let mut sessions = reader.sessions_with_running_children(keys).at(&self.store.database)?;
                drop(reader);
                if let Some(overlay) = self.overlay {
                    overlay.apply(&self.store.agent, &mut sessions);
                }
                self.add_outside_facts(&mut sessions)?;
                Session::mark_parents_of_running(&mut sessions);
                sessions
            }
            None => self.sessions()?.sessions,
        };
        let wanted: HashSet<&SessionKey> = keys.iter().copied().collect();
        sessions.retain(|session| wanted.contains(&session.key));
        Ok(sessions)
    }

    /// The sessions in the database that may name a transcript of one of the keys, as their entry alone shows them.
    pub fn sessions_naming_transcripts_of(&self, keys: &[&SessionKey]) -> Result<Vec<Session>> {
        let Some(reader) = self.database()? else { return Ok(Vec::new()) };
        let mut session_ids = Vec::new();
        for key in keys {
            session_ids.extend(reader.windows(key).at(&self.store.database)?.into_iter().map(|it| it.session_id));
        }
        reader.sessions_naming(&session_ids).at(&self.store.database)
    }

    /// Of the sessions in the database.
    pub fn has_more_active_than(&self, limit: usize) -> Result<bool> {
        self.database()?.map_or(Ok(false), |reader| reader.has_more_active_than(limit).at(&self.store.database))
    }

    /// Fails if an index hides the session or a transcript of one of the keys.
    pub fn check_keys(&self, keys: &[&SessionKey]) -> Result<()> {
        self.database()?.map_or(Ok(()), |reader| keys.iter().try_for_each(|key| reader.check_key(key)))
    }

    /// Fails if an index hides any row of the key.
    pub fn check_rows_of(&self, key: &SessionKey) -> Result<()> {
        self.database()?.map_or(Ok(()), |reader| reader.check_rows_of_key(key))
    }

    /// For a key that was not found: fails if an index may be hiding it.
    pub fn confirm_absence(&self) -> Result<()> {
        if self.is_in_postgres() { Ok(()) } else { self.check(Reader::check_listing) }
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
        self.add_noted_activity(&mut listing.sessions, None)?;
        self.add_ties_and_wrong_times(&mut listing.sessions)?;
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

    /// Adds what the gateway's shared database and the journal know, by their keys. `sessions` are in key order.
    pub(super) fn add_outside_facts(&self, sessions: &mut [Session]) -> Result<()> {
        let keys = Vec::from_iter(sessions.iter().map(|session| session.key.clone()));
        self.add_noted_activity(sessions, Some(&keys))?;
        self.add_ties_and_wrong_times(sessions)
    }

    /// `sessions` are in key order.
    fn add_noted_activity(&self, sessions: &mut [Session], only: Option<&[SessionKey]>) -> Result<()> {
        self.journal.each_real_activity(&self.store.agent, only, |key, stamp, real| {
            if let Ok(position) = sessions.binary_search_by(|session| session.key.cmp(&key)) {
                sessions[position].noted.get_or_insert(NotedActivity { stamp, real });
            }
        })
    }

    fn add_ties_and_wrong_times(&self, sessions: &mut [Session]) -> Result<()> {
        if sessions.is_empty() {
            return Ok(());
        }
        let (ties, now) = (self.directory.ties()?, self.clock.now());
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
