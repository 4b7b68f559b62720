//! Reading sessions. In a database that agents share, a listing has only the reader's own agent's.

use std::collections::HashSet;

use rusqlite::{Row, params};
use serde_json::value::RawValue;

use super::Reader;
use super::tables::SNAPSHOTS;
use crate::base::sqlite::Sql;
use crate::base::{Context, Error, Result};
use crate::model::{Entry, SessionId, SessionKey, Timestamp};
use crate::policy::{Facts, Session};

/// `entry_valid = -1` marks a placeholder that only holds history.
const ENTRIES: &str = "FROM session_nodes WHERE entry_valid != -1";

#[derive(Debug, Default)]
pub struct Listing {
    /// In key order.
    pub sessions: Vec<Session>,
    /// Keys whose entry is damaged. Nothing is ever done to them.
    pub unreadable: Vec<SessionKey>,
}

/// One transcript of a key.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub session_id: SessionId,
    pub key: SessionKey,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

pub(super) fn window(row: &Row) -> rusqlite::Result<Window> {
    Ok(Window { session_id: row.get(0)?, key: row.get(1)?, created_at: row.get(2)?, updated_at: row.get(3)? })
}

impl Reader {
    pub fn sessions(&self) -> Result<Listing> {
        let mut sessions = Vec::new();
        let unreadable = self.each_session(|session| sessions.push(session))?;
        sessions.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        self.add_store_facts(&mut sessions)?;
        Ok(Listing { sessions, unreadable })
    }

    /// Visits each session as its entry alone shows it, in no order. Returns the keys of damaged entries.
    pub fn each_session(&self, mut visit: impl FnMut(Session)) -> Result<Vec<SessionKey>> {
        let mut unreadable = Vec::new();
        let mut select = self.db.prepare_cached(&format!("SELECT session_key, entry_json {ENTRIES}"))?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            let key: SessionKey = row.get(0)?;
            if !self.paths.holds(&key) {
                continue;
            }
            let facts = row.get_ref(1)?.as_str().ok().and_then(|json| serde_json::from_str::<Facts>(json).ok());
            match facts.filter(|facts| !facts.session_id.is_empty()) {
                Some(facts) => visit(Session::new(key, facts)),
                None => unreadable.push(key),
            }
        }
        Ok(unreadable)
    }

    /// For a connection that makes one scan and closes: the usual 2 MiB of cache would gain it nothing.
    pub fn shrink_cache(&self) -> Result<()> {
        Ok(self.db.pragma_update(None, "cache_size", 16)?)
    }

    /// One session as [`Self::sessions`] would give it, except for `running_child`.
    pub fn session(&self, key: &SessionKey) -> Result<Option<(Session, Entry)>> {
        let Some(entry) = self.entry(key)? else { return Ok(None) };
        let mut sessions = [Session::new(key.clone(), Facts::of(&entry))];
        self.add_store_facts(&mut sessions)?;
        let [session] = sessions;
        Ok(Some((session, entry)))
    }

    fn add_store_facts(&self, sessions: &mut [Session]) -> Result<()> {
        let only = if let [session] = &*sessions { Some(session.key.clone()) } else { None };
        let keys = |table: &str, sql: &str| -> Result<HashSet<SessionKey>> {
            match &only {
                _ if !self.shape.has_table(table) => Ok(HashSet::new()),
                Some(key) => self.db.all(&format!("{sql} AND session_key = ?"), [key], |row: &Row| row.get(0)),
                None => self.db.all(sql, [], |row: &Row| row.get(0)),
            }
        };
        let waiting = keys("session_pending_inputs", &format!("SELECT session_key {}", self.waiting_inputs()))?;
        let cold = keys(
            "session_transcript_cold_archives",
            "SELECT session_key FROM session_transcript_cold_archives JOIN session_windows USING (session_id) WHERE true",
        )?;
        Session::mark_parents_of_running(sessions);
        for session in sessions {
            session.pending_input = waiting.contains(&session.key);
            session.cold = cold.contains(&session.key);
            if session.facts.started_at.is_none_or(|time| time < Timestamp::EPOCH) {
                session.header_time = self.header_time(&session.facts.session_id)?;
            }
        }
        Ok(())
    }

    /// The SQL for the inputs that no turn has taken yet. 2026.8.1 has no column to mark one as taken.
    pub(super) fn waiting_inputs(&self) -> &'static str {
        if self.shape.has_column("session_pending_inputs", "consumed_event_id") {
            "FROM session_pending_inputs WHERE state = 'queued' AND consumed_event_id IS NULL"
        } else {
            "FROM session_pending_inputs WHERE state = 'queued'"
        }
    }

    /// The keys that have a running child.
    pub fn parents_of_running(&self) -> Result<HashSet<SessionKey>> {
        let sql = "SELECT parent_session_key, spawned_by FROM session_nodes WHERE status = 'running'";
        let pairs: Vec<[Option<SessionKey>; 2]> = self.db.all(sql, [], |row: &Row| Ok([row.get(0)?, row.get(1)?]))?;
        Ok(pairs.into_iter().flatten().flatten().collect())
    }

    pub fn entry(&self, key: &SessionKey) -> Result<Option<Entry>> {
        if !self.paths.holds(key) {
            return Ok(None);
        }
        let json: Option<String> = self.db.value(&format!("SELECT entry_json {ENTRIES} AND session_key = ?"), [key])?;
        let parse = |json: String| Entry::parse(&json).ok().filter(|entry| entry.text("sessionId").is_some());
        let damaged = || Error::failed(format!("{key}: its entry is damaged; run `openclaw doctor --fix`"));
        json.map(|json| parse(json).ok_or_else(damaged)).transpose()
    }

    /// With the large fields that later releases keep in a table of their own.
    pub fn whole_entry(&self, key: &SessionKey) -> Result<Option<Entry>> {
        let Some(mut entry) = self.entry(key)? else { return Ok(None) };
        if self.shape.has_table(SNAPSHOTS) {
            let sql = format!("SELECT field, value_json FROM {SNAPSHOTS} WHERE session_key = ?");
            for (field, json) in self.db.all::<(String, String), Vec<_>>(&sql, [key], |row: &Row| row.try_into())? {
                entry.set(&field, RawValue::from_string(json).context(|| format!("{key}: its {field}"))?);
            }
        }
        Ok(Some(entry))
    }

    /// How many sessions are not archived.
    pub fn active_count(&self) -> Result<usize> {
        let active = format!("{ENTRIES} AND archived_at IS NULL");
        if self.paths.is_shared {
            let keys: Vec<SessionKey> =
                self.db.all(&format!("SELECT session_key {active}"), [], |row: &Row| row.get(0))?;
            return Ok(keys.iter().filter(|key| self.paths.holds(key)).count());
        }
        Ok(self.db.value::<u32>(&format!("SELECT count(*) {active}"), [])?.unwrap_or(0) as usize)
    }

    /// The keys updated since `since` with their `updatedAt`, in no order.
    /// The `+` asks for one scan: through the gateway's index, each page would be read several times.
    pub fn updated_since(&self, since: Timestamp) -> Result<Vec<(SessionKey, Timestamp)>> {
        let sql = format!("SELECT session_key, updated_at {ENTRIES} AND +updated_at >= ?");
        let mut updated: Vec<(SessionKey, Timestamp)> = self.db.all(&sql, [since], |row: &Row| row.try_into())?;
        updated.retain(|(key, _)| self.paths.holds(key));
        Ok(updated)
    }

    /// Every key, also one whose entry is damaged or that only holds history; in no order.
    pub fn all_keys(&self) -> Result<Vec<SessionKey>> {
        let mut keys: Vec<SessionKey> =
            self.db.all("SELECT session_key FROM session_nodes", [], |row: &Row| row.get(0))?;
        keys.retain(|key| self.paths.holds(key));
        Ok(keys)
    }

    /// The id of the key's current transcript, even if its entry is damaged.
    pub fn current_transcript(&self, key: &SessionKey) -> Result<Option<SessionId>> {
        if !self.paths.holds(key) {
            return Ok(None);
        }
        self.db.value(&format!("SELECT current_session_id {ENTRIES} AND session_key = ?"), [key])
    }

    /// Oldest first.
    pub fn windows(&self, key: &SessionKey) -> Result<Vec<Window>> {
        let sql = "SELECT session_id, session_key, created_at, updated_at FROM session_windows WHERE session_key = ? ORDER BY created_at, rowid";
        if self.paths.holds(key) { self.db.all(sql, [key], window) } else { Ok(Vec::new()) }
    }

    pub fn all_windows(&self) -> Result<Vec<Window>> {
        let sql =
            "SELECT session_id, session_key, created_at, updated_at FROM session_windows ORDER BY created_at, rowid";
        let mut windows: Vec<Window> = self.db.all(sql, [], window)?;
        windows.retain(|window| self.paths.holds(&window.key));
        Ok(windows)
    }

    pub fn window(&self, session_id: &SessionId) -> Result<Option<Window>> {
        self.db.one(
            "SELECT session_id, session_key, created_at, updated_at FROM session_windows WHERE session_id = ?",
            [session_id],
            window,
        )
    }

    /// A key other than `except` whose current session this is.
    pub fn other_holder(&self, session_id: &SessionId, except: &SessionKey) -> Result<Option<SessionKey>> {
        self.db.value(
            &format!("SELECT session_key {ENTRIES} AND current_session_id = ? AND session_key != ?"),
            params![session_id, except],
        )
    }
}
