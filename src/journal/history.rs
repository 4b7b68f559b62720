//! The record of each change, with its reason and what it takes to undo it.

use std::collections::HashMap;
use std::ops::ControlFlow;

use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::Journal;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{AgentId, CauseWord, Entry, SessionId, SessionKey, Timestamp, Worded};
use crate::policy::rule_resets::{Cause, LastChange};
use crate::policy::session::{NotedActivity, RealActivity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, serde::Deserialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Create,
    Append,
    Deliver,
    Notice,
    Dock,
    SetAside,
    Retry,
    Reset,
    Archive,
    Revive,
    Delete,
    Restore,
    Import,
    Destroy,
    Move,
    Pin,
    Unpin,
    /// The gateway deleted the session.
    Remove,
    /// A rule's erasure was called off.
    Spare,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undo {
    pub entry: Entry,
    /// File names, oldest transcript first.
    #[serde(default)]
    pub archives: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub at: Timestamp,
    pub job: String,
    pub key: SessionKey,
    /// `deed` is its name in the journal's format.
    #[serde(rename = "deed")]
    pub change_kind: ChangeKind,
    /// Empty if a journal before format 4 held the record.
    pub cause: CauseWord,
    pub reason: String,
    /// The session acted on: for a reset, the one that ended.
    pub session_id: Option<SessionId>,
    pub undo: Option<Undo>,
    /// Where a move took the session, in its last record under the old key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<(AgentId, SessionKey)>,
    /// The name of the retention or reset rule that decided it. It is stored as the mark `rule:<row>:<name>`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
}

/// Which records are meant. What is left out selects them all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub since: Option<Timestamp>,
    pub job: Option<String>,
    pub rule: Option<String>,
}

impl Selection {
    pub fn has(&self, record: &Record) -> bool {
        let is_named = |asked: &Option<String>, name: Option<&String>| {
            asked.as_ref().is_none_or(|asked| name.is_some_and(|name| name.to_lowercase() == asked.to_lowercase()))
        };
        Some(record.at) >= self.since
            && is_named(&self.job, Some(&record.job))
            && is_named(&self.rule, record.rule.as_ref())
    }
}

/// An undo as the journal holds it.
#[derive(Serialize)]
struct StoredUndo<'a> {
    #[serde(flatten)]
    undo: &'a Undo,
    /// A deleted session's row of `real_activity`, which goes with the deletion. Its entry alone can look younger.
    #[serde(skip_serializing_if = "Option::is_none")]
    noted: Option<(Timestamp, RealActivity)>,
}

pub(super) fn noted_activity(
    db: &Connection,
    agent: &AgentId,
    key: &SessionKey,
) -> Result<Option<(Timestamp, RealActivity)>> {
    let sql = "SELECT stamp, updated_at, active_at FROM real_activity WHERE agent = ? AND key = ?";
    db.one(sql, params![agent, key], |row: &Row| {
        Ok((row.get(0)?, RealActivity { updated_at: row.get(1)?, active_at: row.get(2)? }))
    })
}

pub struct AgentRecord {
    pub agent: AgentId,
    pub record: Record,
}

/// How often an action was taken for one cause, ever.
pub struct Tally {
    pub action: String,
    pub cause: String,
    pub count: i64,
}

pub(super) fn write(db: &Connection, agent: &AgentId, records: &[Record]) -> Result<()> {
    let mut tallies: HashMap<(ChangeKind, &CauseWord), i64> = HashMap::new();
    for record in records {
        let is_deletion = record.change_kind == ChangeKind::Delete;
        let noted = if is_deletion { noted_activity(db, agent, &record.key)? } else { None };
        let undo = record.undo.as_ref().map(|undo| serde_json::to_string(&StoredUndo { undo, noted })).transpose()?;
        db.run(
            "INSERT INTO history (at, job, agent, key, deed, reason, session_id, undo, cause, to_agent, to_key)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                record.at,
                record.job,
                agent,
                record.key,
                record.change_kind.word(),
                record.reason,
                record.session_id,
                undo,
                record.cause,
                record.moved_to.as_ref().map(|(agent, _)| agent),
                record.moved_to.as_ref().map(|(_, key)| key)
            ],
        )?;
        let place = db.last_insert_rowid();
        if let Some(rule) = &record.rule {
            db.run("INSERT OR REPLACE INTO marks VALUES (?, ?)", params![format!("rule:{place}:{rule}"), record.at])?;
        }
        super::erase::follow_record(db, agent, record, place)?;
        *tallies.entry((record.change_kind, &record.cause)).or_default() += 1;
    }
    for ((change_kind, cause), count) in tallies {
        db.run(
            "INSERT INTO tallies VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count",
            params![change_kind.word(), cause, count],
        )?;
    }
    Ok(())
}

pub(super) fn forget_undo(db: &Connection, agent: &AgentId, session_ids: &[SessionId]) -> Result<()> {
    if !session_ids.is_empty() {
        // What a restore keeps is of the conversation that it displaced.
        let sql = "UPDATE history SET undo = NULL WHERE undo IS NOT NULL AND deed != 'restore' AND agent = ? AND session_id IN (SELECT value FROM json_each(?))";
        let session_ids = serde_json::to_string(session_ids)?;
        db.run(sql, params![agent, session_ids])?;
        super::kept::forget(db, agent, &session_ids)?;
    }
    Ok(())
}

/// A row's number can be used again after an erasure, so the mark of its rule must also have its time.
const COLUMNS: &str = "agent, at, job, key, deed, reason, session_id, undo, cause, to_agent, to_key,
    (SELECT substr(name, length('rule::' || history.id) + 1) FROM marks
        WHERE name > 'rule:' || history.id || ':' AND name < 'rule:' || history.id || ';' AND marks.at = history.at)";
/// A deletion's record holds the only copy of its entry, so it stays for as long as its archive does. Only a move's
/// records tell whose its files are, and where `erase` has to look.
const OLD: &str = "FROM history WHERE at < ? AND deed != 'move' AND NOT (deed = 'delete' AND undo IS NOT NULL)";

fn read(row: &Row) -> rusqlite::Result<AgentRecord> {
    let unreadable =
        |problem: String| rusqlite::Error::FromSqlConversionFailure(4, rusqlite::types::Type::Text, problem.into());
    let record = Record {
        at: row.get(1)?,
        job: row.get(2)?,
        key: row.get(3)?,
        change_kind: ChangeKind::from_word(row.get_ref(4)?.as_str()?).map_err(unreadable)?,
        cause: row.get::<_, Option<CauseWord>>(8)?.unwrap_or_default(),
        reason: row.get(5)?,
        session_id: row.get(6)?,
        undo: row.get_ref(7)?.as_str_or_null()?.and_then(|json| serde_json::from_str(json).ok()),
        moved_to: row.get::<_, Option<AgentId>>(9)?.zip(row.get(10)?),
        rule: row.get(11)?,
    };
    Ok(AgentRecord { agent: row.get(0)?, record })
}

/// A condition with one parameter that selects the records of all keys, or `only` of some, and its value.
pub(super) fn of_keys(only: Option<&[impl Serialize]>) -> Result<(&'static str, Option<String>)> {
    let condition = if only.is_some() { "key IN (SELECT value FROM json_each(?))" } else { "? IS NULL" };
    Ok((condition, only.map(serde_json::to_string).transpose()?))
}

fn by_key(records: Vec<AgentRecord>) -> HashMap<SessionKey, Vec<Record>> {
    let mut by_key: HashMap<SessionKey, Vec<Record>> = HashMap::new();
    for AgentRecord { record, .. } in records {
        by_key.entry(record.key.clone()).or_default().push(record);
    }
    by_key
}

impl Journal {
    /// Newest first.
    pub fn history(
        &self,
        agent: Option<&AgentId>,
        key: Option<&SessionKey>,
        limit: Option<usize>,
    ) -> Result<Vec<AgentRecord>> {
        let mut records = Vec::new();
        self.each_record(agent, key, None, |found| {
            records.push(found);
            Ok(if Some(records.len()) == limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(records)
    }

    /// Newest first. `visit` must not use the journal.
    pub fn each_record(
        &self,
        agent: Option<&AgentId>,
        key: Option<&SessionKey>,
        since: Option<Timestamp>,
        mut visit: impl FnMut(AgentRecord) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let of_key = if key.is_some() { "key = ?2" } else { "true" };
        let sql = format!(
            "SELECT {COLUMNS} FROM history
             WHERE (?1 IS NULL OR agent = ?1) AND {of_key} AND (?3 IS NULL OR at >= ?3) ORDER BY id DESC"
        );
        self.access(|db| {
            let mut select = db.prepare_cached(&sql)?;
            let mut rows = select.query(params![agent, key, since])?;
            while let Some(row) = rows.next()?
                && visit(read(row)?)?.is_continue()
            {}
            Ok(())
        })
    }

    /// The history of each key that has one, newest first.
    pub fn histories(&self, agent: &AgentId, keys: &[&SessionKey]) -> Result<HashMap<SessionKey, Vec<Record>>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM history WHERE agent = ? AND key IN (SELECT value FROM json_each(?)) ORDER BY id DESC"
        );
        let keys = serde_json::to_string(keys)?;
        Ok(by_key(self.access(|db| db.all(&sql, params![agent, keys], read))?))
    }

    /// The records that take a session or its conversation away, or bring it back; oldest first. A deletion comes with
    /// what was noted of the session's age. `visit` must not use the journal.
    pub fn each_change_of_state(
        &self,
        agent: &AgentId,
        since: Option<Timestamp>,
        mut visit: impl FnMut(Record, Option<NotedActivity>),
    ) -> Result<()> {
        // By row and not by time, so that a restore counts even if the clock had been put back.
        let sql = format!(
            "SELECT {COLUMNS}, iif(json_valid(undo), undo -> 'noted', NULL) FROM history
             WHERE agent = ?1 AND deed IN ('reset', 'archive', 'delete', 'restore', 'revive', 'move')
                AND id >= (SELECT min(id) FROM history WHERE ?2 IS NULL OR at >= ?2) ORDER BY id"
        );
        self.access(|db| {
            let mut select = db.prepare_cached(&sql)?;
            let mut rows = select.query(params![agent, since])?;
            while let Some(row) = rows.next()? {
                let noted = row.get::<_, Option<String>>(12)?.and_then(|json| serde_json::from_str(&json).ok());
                visit(read(row)?.record, noted.map(|(stamp, real)| NotedActivity { stamp, real }));
            }
            Ok(())
        })
    }

    /// Each key's deletions, by the worker or the gateway, and its restores and moves; oldest first.
    pub fn deletions_by_key(
        &self,
        agent: &AgentId,
        only: Option<&[&SessionKey]>,
    ) -> Result<HashMap<SessionKey, Vec<Record>>> {
        // The entry in an undo can be large, and is of no use here.
        let columns = COLUMNS.replace("undo", "json_set(undo, '$.entry', json('{}'))");
        let (of_keys, keys) = of_keys(only)?;
        let sql = format!(
            "SELECT {columns} FROM history
             WHERE agent = ? AND {of_keys} AND deed IN ('delete', 'remove', 'restore', 'move') ORDER BY id"
        );
        Ok(by_key(self.access(|db| db.all(&sql, params![agent, keys], read))?))
    }

    pub fn has_job(&self, name: &str) -> Result<bool> {
        self.access(|db| db.any("SELECT 1 FROM history WHERE job = ?", [name]))
    }

    /// Of the rules that have decided a change, whether or not they still exist.
    pub fn rule_names(&self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT substr(name, length('rule:') + instr(substr(name, length('rule:') + 1), ':') + 1)
            FROM marks WHERE name GLOB 'rule:*'";
        self.access(|db| db.all(sql, [], |row: &Row| row.get(0)))
    }

    /// For the keys whose latest reset was a rule's, or that have been restored since their latest.
    pub fn last_changes(
        &self,
        agent: &AgentId,
        only: Option<&[&SessionKey]>,
    ) -> Result<HashMap<SessionKey, LastChange>> {
        let (of_keys, keys) = of_keys(only)?;
        // Beside `max`, SQLite takes the other columns from the row that has it. The `+` asks for one scan: through the
        // index, each page would be read many times.
        let sql = format!(
            "SELECT key, at, deed = 'restore', coalesce(cause, ''), max(id) FROM history
             WHERE agent = ? AND {of_keys} AND deed IN ('reset', 'restore') GROUP BY +key"
        );
        let read = |row: &Row| {
            let (key, at, is_restore): (SessionKey, Timestamp, bool) = (row.get(0)?, row.get(1)?, row.get(2)?);
            if is_restore {
                return Ok(Some((key, LastChange::Restore(at))));
            }
            Ok(Cause::from_word(row.get_ref(3)?.as_str()?).ok().map(|cause| (key, LastChange::RuleReset(cause, at))))
        };
        let rows: Vec<_> = self.access(|db| db.all(&sql, params![agent, keys], read))?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// The session ids of the deletions from before `cutoff` that can still be undone.
    pub fn undoable_deletions(&self, agent: &AgentId, cutoff: Timestamp) -> Result<Vec<SessionId>> {
        let sql = "SELECT session_id FROM history
            WHERE deed IN ('delete', 'move') AND undo IS NOT NULL AND session_id IS NOT NULL AND agent = ? AND at < ?";
        self.access(|db| db.all(sql, params![agent, cutoff], |row: &Row| row.get(0)))
    }

    pub fn tallies(&self) -> Result<Vec<Tally>> {
        let read = |row: &Row| Ok(Tally { action: row.get(0)?, cause: row.get(1)?, count: row.get(2)? });
        self.access(|db| db.all("SELECT deed, cause, count FROM tallies", [], read))
    }

    /// How many records [`Self::trim_history`] would drop.
    pub fn count_old_history(&self, cutoff: Timestamp) -> Result<usize> {
        let count: Option<i64> = self.access(|db| db.value(&format!("SELECT count(*) {OLD}"), [cutoff]))?;
        Ok(count.unwrap_or(0) as usize)
    }

    /// Drops the records from before `cutoff`, and says how many there were.
    pub fn trim_history(&self, cutoff: Timestamp) -> Result<usize> {
        self.access(|db| {
            let dropped = db.run(&format!("DELETE {OLD}"), [cutoff])?;
            let unused_rules = "DELETE FROM marks WHERE name GLOB 'rule:*'
                AND NOT EXISTS (SELECT 1 FROM history WHERE id = CAST(substr(name, 6) AS INTEGER) AND history.at = marks.at)";
            db.run(unused_rules, [])?;
            if dropped + super::kept::forget_unused(db)? > 0 {
                db.all::<(), ()>("PRAGMA incremental_vacuum", [], |_: &Row| Ok(()))?;
            }
            Ok(dropped)
        })
    }
}
