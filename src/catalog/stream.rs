//! An agent's sessions one after another, for work that need not hold them all.

use super::Catalog;
use crate::base::{Context, Result};
use crate::model::SessionKey;
use crate::policy::session::RunningChildren;
use crate::policy::{Facts, Session};
use crate::store::{Listing, Reader};

/// So many share one look at the journal, and take under a MiB.
const SESSIONS_IN_PAGE: usize = 1000;

fn sort_by_key(sessions: &mut [Session]) {
    sessions.sort_unstable_by(|a, b| a.key.cmp(&b.key));
}

impl Catalog<'_> {
    /// Visits each session as [`Self::sessions`] has it, in no order. Returns the keys of damaged entries.
    /// It holds a snapshot, so `visit` must not change the store.
    pub fn each_session(&self, mut visit: impl FnMut(Session) -> Result<()>) -> Result<Vec<SessionKey>> {
        let Some(reader) = self.database()?.filter(|_| !self.index_counts()) else {
            let Listing { sessions, unreadable } = self.sessions()?;
            return sessions.into_iter().try_for_each(visit).map(|()| unreadable);
        };
        let mut running = RunningChildren::default();
        self.each_of(&reader, Facts::may_be_running, |session| {
            running.add(&session);
            Ok(())
        })?;
        let mark_and_visit = |mut session| {
            running.mark_parent(&mut session);
            visit(session)
        };
        self.each_of(&reader, |_| true, mark_and_visit)
    }

    /// The part of [`Self::sessions`] that `keep` chooses. It is asked once about each, in no order.
    pub fn sessions_where(&self, mut keep: impl FnMut(&Session) -> bool) -> Result<Listing> {
        let mut sessions = Vec::new();
        let unreadable = self.each_session(|session| {
            sessions.extend(Some(session).filter(&mut keep));
            Ok(())
        })?;
        sort_by_key(&mut sessions);
        Ok(Listing { sessions, unreadable })
    }

    /// False if it is sure that at most so many sessions are not archived. It parses no entry.
    pub fn may_have_more_active_than(&self, most: usize) -> Result<bool> {
        Ok(!self.is_database_all() || self.has_more_active_than(most)?)
    }

    /// False if a legacy index or a dry run has a say in the sessions.
    fn is_database_all(&self) -> bool {
        !self.index_counts() && self.overlay.is_none_or(|overlay| !overlay.agents().contains(&self.store.agent))
    }

    /// Visits the sessions whose entry's JSON is `wanted`, with every fact but that of a running child.
    fn each_of(
        &self,
        reader: &Reader,
        wanted: impl Fn(&str) -> bool,
        mut visit: impl FnMut(Session) -> Result<()>,
    ) -> Result<Vec<SessionKey>> {
        let database = &self.store.database;
        let add_store_facts = reader.store_facts(None).at(database)?;
        let mut visit_all = |page: &mut Vec<Session>| {
            self.add_outside_facts(page)?;
            page.drain(..).try_for_each(&mut visit)
        };
        let mut visit_stored = |page: &mut Vec<Session>| {
            sort_by_key(page);
            page.iter_mut().try_for_each(&add_store_facts).at(database)?;
            if let Some(overlay) = self.overlay {
                overlay.apply_to_stored(&self.store.agent, page);
            }
            visit_all(page)
        };
        let mut page = Vec::new();
        let unreadable = reader.each_session_where(wanted, |session| {
            page.push(session);
            if page.len() < SESSIONS_IN_PAGE { Ok(()) } else { visit_stored(&mut page) }
        });
        let unreadable = unreadable.at(database)?;
        visit_stored(&mut page)?;
        if let Some(overlay) = self.overlay {
            // The page is empty, so it gets only the sessions that messages would have written.
            overlay.apply(&self.store.agent, &mut page);
            visit_all(&mut page)?;
        }
        Ok(unreadable)
    }
}
