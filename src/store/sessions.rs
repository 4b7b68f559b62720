//! Reading sessions. In a database that agents share, a listing has only the reader's own agent's.

use std::collections::HashSet;

use rusqlite::{Params, Row, params};
use serde_json::value::RawValue;

use super::Reader;
use super::tables::{NODES, SNAPSHOTS};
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
        sessions.iter_mut().try_for_each(self.store_facts(None)?)?;
        Session::mark_parents_of_running(&mut sessions);
        Ok(Listing { sessions, unreadable })
    }

    /// The keys' sessions and their running children, in key order. `running_child` is the caller's to set.
    pub fn sessions_with_running_children(&self, keys: &[&SessionKey]) -> Result<Vec<Session>> {
        const LISTED: &str = "IN (SELECT value FROM json_each(?1))";
        // A starter has no index by parent. Later releases keep the mark of an interrupted turn in the entry alone.
        let or_interrupted = if self.is_starter() { "" } else { "OR instr(entry_json, 'resumeAfterRestart')" };
        let children =
            format!("(parent_session_key {LISTED} OR spawned_by {LISTED}) AND (status = 'running' {or_interrupted})");
        let (keys, mut sessions) = (serde_json::to_string(keys)?, Vec::new());
        for condition in [format!("session_key {LISTED}"), children] {
            self.visit_entries(
                &condition,
                [&keys],
                |_| true,
                |mut session| {
                    self.store_facts(Some(&session.key))?(&mut session)?;
                    sessions.push(session);
                    Ok(())
                },
            )?;
        }
        sessions.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        sessions.dedup_by(|a, b| a.key == b.key);
        Ok(sessions)
    }

    /// Those whose entry may name one of the transcripts, as their entry alone shows them, in key order. No index
    /// leads to them, so it passes over every entry, and parses the few that have such a text.
    pub fn sessions_naming(&self, session_ids: &[SessionId]) -> Result<Vec<Session>> {
        // An escape could spell an id in another way.
        let texts = session_ids.iter().map(SessionId::as_str).chain([r"\u"]).map(regex::escape);
        // It cannot be built for many thousands of ids. Then every entry is parsed.
        let search = regex::Regex::new(&Vec::from_iter(texts).join("|")).ok();
        let mut sessions = Vec::new();
        let is_wanted = |json: &str| search.as_ref().is_none_or(|search| search.is_match(json));
        self.each_session_where(is_wanted, |session| {
            sessions.push(session);
            Ok(())
        })?;
        sessions.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        Ok(sessions)
    }

    /// Visits each session as its entry alone shows it, in no order. Returns the keys of damaged entries.
    pub fn each_session(&self, mut visit: impl FnMut(Session)) -> Result<Vec<SessionKey>> {
        self.each_session_where(
            |_| true,
            |session| {
                visit(session);
                Ok(())
            },
        )
    }

    /// As [`Self::each_session`], for the entries whose JSON passes the test. The others are not parsed.
    pub fn each_session_where(
        &self,
        is_wanted: impl Fn(&str) -> bool,
        visit: impl FnMut(Session) -> Result<()>,
    ) -> Result<Vec<SessionKey>> {
        self.visit_entries("true", [], is_wanted, visit)
    }

    fn visit_entries(
        &self,
        condition: &str,
        values: impl Params,
        is_wanted: impl Fn(&str) -> bool,
        mut visit: impl FnMut(Session) -> Result<()>,
    ) -> Result<Vec<SessionKey>> {
        let mut unreadable = Vec::new();
        let mut select =
            self.db.prepare_cached(&format!("SELECT session_key, entry_json {ENTRIES} AND {condition}"))?;
        let mut rows = select.query(values)?;
        while let Some(row) = rows.next()? {
            let json = row.get_ref(1)?.as_str().ok();
            if json.is_some_and(|json| !is_wanted(json)) {
                continue;
            }
            let key: SessionKey = row.get(0)?;
            if !self.paths.holds(&key) {
                continue;
            }
            let facts = json.and_then(|json| serde_json::from_str::<Facts>(json).ok());
            match facts.filter(|facts| !facts.session_id.is_empty()) {
                Some(facts) => visit(Session::new(key, facts))?,
                None => unreadable.push(key),
            }
        }
        Ok(unreadable)
    }

    /// For a connection that makes one scan, reads so many sessions and closes. Each page of cache costs a page fault.
    /// One session takes a few dozen, and the inner pages of the indexes of 100,000 take some hundreds.
    pub fn fit_cache_to(&self, sessions: usize) -> Result<()> {
        Ok(self.db.pragma_update(None, "cache_size", sessions.clamp(64, 700) as i64)?)
    }

    /// One session as [`Self::sessions`] would give it, except for `running_child`.
    pub fn session(&self, key: &SessionKey) -> Result<Option<(Session, Entry)>> {
        let Some(entry) = self.entry(key)? else { return Ok(None) };
        let mut session = Session::new(key.clone(), Facts::of(&entry));
        self.store_facts(Some(key))?(&mut session)?;
        Ok(Some((session, entry)))
    }

    /// A function that gives a session what the other tables know of it. It serves every key, or `only` one.
    pub fn store_facts<'a>(
        &'a self,
        only: Option<&SessionKey>,
    ) -> Result<impl Fn(&mut Session) -> Result<()> + use<'a>> {
        let keys = |table: &str, sql: &str| -> Result<HashSet<SessionKey>> {
            match only {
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
        Ok(move |session: &mut Session| {
            session.pending_input = waiting.contains(&session.key);
            session.cold = cold.contains(&session.key);
            if session.facts.started_at.is_none_or(|time| time < Timestamp::EPOCH) {
                session.header_time = self.header_time(&session.facts.session_id)?;
            }
            Ok(())
        })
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

    /// For retention, to which a session that is archived only on its way to deletion is active.
    /// It counts only if the table may have more rows than that.
    pub fn has_more_active_than(&self, limit: usize) -> Result<bool> {
        if self.most_rows(NODES).is_ok_and(|rows| rows as usize <= limit) {
            return Ok(false);
        }
        let to_delete = format!("SELECT count(*) {ENTRIES} AND archived_at IS NOT NULL AND instr(entry_json, ?)");
        Ok(self.active_count()? + self.db.value::<u32>(&to_delete, [Entry::TO_DELETE])?.unwrap_or(0) as usize > limit)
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

    /// Whether it is among [`Self::all_keys`].
    pub fn has_key(&self, key: &SessionKey) -> Result<bool> {
        Ok(self.paths.holds(key) && self.db.any("SELECT 1 FROM session_nodes WHERE session_key = ?", [key])?)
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
