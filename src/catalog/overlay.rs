//! What a dry run would have changed so far. The catalog shows it over the stores, so that each job of the run plans
//! on what the earlier ones would have left.

use std::collections::{BTreeMap, HashMap, HashSet};

use parking_lot::Mutex;

use super::Catalog;
use crate::base::{Context, Result};
use crate::model::{AgentId, Entry, SessionId, SessionKey, Timestamp};
use crate::policy::schedule::Tail;
use crate::policy::session::NotedActivity;
use crate::policy::{Facts, Session};

/// A session as messages would have left it.
#[derive(Clone, Debug)]
pub struct Written {
    pub session: Session,
    pub entry: Entry,
    pub tail: Tail,
}

/// What a step would have done. It holds no entry, as a plan can have a step for every session of a store.
#[derive(Clone, Debug)]
pub enum Edit {
    Archived { at: Timestamp, archive_reason: &'static str },
    Reset { session_id: SessionId, noted: NotedActivity },
    Held(bool),
    Deleted,
    Destroyed,
}

#[derive(Default)]
pub struct Overlay {
    agents: Mutex<BTreeMap<AgentId, Changes>>,
}

/// By key. An edit comes after what was written.
#[derive(Default)]
struct Changes {
    written: HashMap<SessionKey, Written>,
    edits: HashMap<SessionKey, Edit>,
}

impl Changes {
    /// False if the session is gone.
    fn edit(&self, session: &mut Session) -> bool {
        self.edits.get(&session.key).is_none_or(|edit| edit.apply(session))
    }
}

impl Edit {
    /// False if the session is gone.
    fn apply(&self, session: &mut Session) -> bool {
        let facts = &mut session.facts;
        match self {
            Self::Archived { at, archive_reason } => {
                facts.archived_at = Some(*at);
                facts.held = false;
                facts.archived_by_cap = *archive_reason == Facts::ARCHIVED_BY_CAP;
            }
            Self::Reset { session_id, noted } => {
                facts.other_windows.push(std::mem::replace(&mut facts.session_id, session_id.clone()));
                facts.updated_at = Some(noted.stamp);
                facts.started_at = Some(noted.stamp);
                facts.last_interaction_at = None;
                facts.last_activity_at = None;
                facts.running = false;
                session.noted = Some(*noted);
            }
            Self::Held(held) => facts.held = *held,
            Self::Deleted | Self::Destroyed => return false,
        }
        true
    }
}

impl Overlay {
    pub fn put(&self, agent: &AgentId, written: Written) {
        let mut agents = self.agents.lock();
        let changes = agents.entry(agent.clone()).or_default();
        changes.edits.remove(&written.session.key);
        changes.written.insert(written.session.key.clone(), written);
    }

    pub fn edit(&self, agent: &AgentId, edits: impl IntoIterator<Item = (SessionKey, Edit)>) {
        self.agents.lock().entry(agent.clone()).or_default().edits.extend(edits);
    }

    /// Those whose sessions would have changed.
    pub fn agents(&self) -> Vec<AgentId> {
        self.agents.lock().keys().cloned().collect()
    }

    pub fn deleted_keys(&self, agent: &AgentId) -> HashSet<SessionKey> {
        let agents = self.agents.lock();
        let edits = agents.get(agent).into_iter().flat_map(|changes| &changes.edits);
        edits.filter(|(_, edit)| matches!(edit, Edit::Deleted)).map(|(key, _)| key.clone()).collect()
    }

    /// `sessions` are in key order, and stay so.
    pub fn apply(&self, agent: &AgentId, sessions: &mut Vec<Session>) {
        self.apply_to_stored(agent, sessions);
        let written = self.written(agent);
        if !written.is_empty() {
            sessions.extend(written);
            sessions.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        }
    }

    /// Leaves out those that messages would have written anew.
    pub fn apply_to_stored(&self, agent: &AgentId, sessions: &mut Vec<Session>) {
        if let Some(changes) = self.agents.lock().get(agent) {
            sessions.retain_mut(|session| !changes.written.contains_key(&session.key) && changes.edit(session));
        }
    }

    /// The sessions that messages would have written, in no order.
    fn written(&self, agent: &AgentId) -> Vec<Session> {
        let agents = self.agents.lock();
        let Some(changes) = agents.get(agent) else { return Vec::new() };
        let mut sessions = Vec::from_iter(changes.written.values().map(|written| written.session.clone()));
        sessions.retain_mut(|session| changes.edit(session));
        sessions
    }

    pub fn session(
        &self,
        agent: &AgentId,
        key: &SessionKey,
        stored: Option<(Session, Entry)>,
    ) -> Option<(Session, Entry)> {
        let agents = self.agents.lock();
        let Some(changes) = agents.get(agent) else { return stored };
        let (mut session, mut entry) = match changes.written.get(key) {
            Some(written) => (written.session.clone(), written.entry.clone()),
            None => stored?,
        };
        if let Some(edit) = changes.edits.get(key) {
            match edit {
                Edit::Archived { at, archive_reason } => entry.archive(archive_reason, *at),
                Edit::Reset { session_id, noted } => entry = entry.rotated(key, session_id, session_id, noted.stamp),
                Edit::Held(held) => entry.set_held(*held),
                Edit::Deleted | Edit::Destroyed => return None,
            }
            edit.apply(&mut session);
        }
        Some((session, entry))
    }

    /// `None` if the stored transcript tells.
    pub fn tail(&self, agent: &AgentId, key: &SessionKey) -> Option<Tail> {
        let agents = self.agents.lock();
        let changes = agents.get(agent)?;
        match changes.edits.get(key) {
            Some(Edit::Reset { .. }) => Some(Tail::default()),
            _ => changes.written.get(key).map(|written| written.tail),
        }
    }
}

impl Catalog<'_> {
    /// The sessions in the database that are not archived. Outside a dry run it reads no entry.
    pub fn active_count(&self) -> Result<usize> {
        // It is asked so as to keep the cap, which in PostgreSQL is the gateway's work alone.
        if self.is_in_postgres() {
            return Ok(0);
        }
        if self.overlay.is_some() && !self.directory.gateway.file_backed {
            let mut active = 0;
            self.each_session(|session| {
                active += usize::from(!session.facts.is_archived());
                Ok(())
            })?;
            return Ok(active);
        }
        match self.database()? {
            Some(reader) => reader.active_count().at(&self.store.database),
            None => Ok(0),
        }
    }
}
