//! Sessions that are in PostgreSQL, as the running gateway lists them.
//!
//! A row of its listing is not a whole entry: it lacks the session's start, its revision and its route. That is enough
//! to show a session, and to change one that the operator names, but not for any rule.

use std::collections::BTreeMap;

use super::{Catalog, StoredSession};
use crate::base::{Error, Result};
use crate::gateway::rpc::calls::{Call, ListRows};
use crate::model::{Entry, SessionKey};
use crate::policy::{Facts, Session};
use crate::store::IN_POSTGRES;

/// A row takes about 2 KiB, and the gateway answers nothing else while it builds a page.
const ROWS_IN_PAGE: u32 = 200;

fn session_of(mut row: Entry) -> Option<StoredSession> {
    let key = SessionKey::new(row.text("key")?);
    row.session_id()?;
    if row.get("hasActiveRun") != Some(false) {
        row.set("status", "running");
    }
    for (flag, time) in [("pinned", "pinnedAt"), ("archived", "archivedAt")] {
        if row.get(flag) == Some(true) && row.time(time).is_none() {
            row.set(time, row.time("updatedAt").unwrap_or_default());
        }
    }
    Some(StoredSession { session: Session::new(key, Facts::of(&row)), entry: row })
}

impl Catalog<'_> {
    pub fn is_in_postgres(&self) -> bool {
        self.directory.is_in_postgres(self.stores, self.store)
    }

    /// A call that stands in for reading the store.
    pub fn ask_gateway<C: Call>(&self, request: &C) -> Result<C::Answer> {
        if !self.directory.gateway.running {
            return Err(Error::try_later(format!("{IN_POSTGRES}; start the gateway")));
        }
        let answer = self.link.connect(self.directory)?.call(self.directory, request)?;
        answer.map_err(|refusal| Error::try_later(format!("the gateway refused {}: {refusal}", C::METHOD)))
    }

    /// In key order. `search` is a text that the gateway looks for in keys and titles.
    pub(super) fn listed(&self, search: Option<&str>) -> Result<Vec<StoredSession>> {
        let mut request = ListRows::first(&self.store.agent, search, ROWS_IN_PAGE);
        // A session that is used meanwhile moves to the first page, and pushes another onto the next.
        let mut by_key = BTreeMap::new();
        loop {
            let page = self.ask_gateway(&request)?;
            let sessions = page.sessions.into_iter().filter_map(session_of);
            by_key.extend(sessions.map(|listed| (listed.session.key.clone(), listed)));
            match page.next_offset {
                Some(offset) if offset > request.offset => request.offset = offset,
                _ => return Ok(by_key.into_values().collect()),
            }
        }
    }

    pub fn listed_session(&self, key: &SessionKey) -> Result<Option<StoredSession>> {
        Ok(self.listed(Some(key))?.into_iter().find(|listed| listed.session.key == *key))
    }

    /// As [`Self::sessions_of`], for a change that the operator asks for by name. It serves PostgreSQL too.
    pub fn sessions_to_name(&self, keys: &[&SessionKey]) -> Result<Vec<Session>> {
        if !self.is_in_postgres() {
            return self.sessions_of(keys);
        }
        let search = if let [key] = keys { Some(key.as_str()) } else { None };
        let sessions = self.listed(search)?.into_iter().map(|listed| listed.session);
        Ok(sessions.filter(|session| keys.contains(&&session.key)).collect())
    }
}
