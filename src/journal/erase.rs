//! An erasure that has been asked for and is not finished, and what the journal itself holds of a session.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::moves::former_keys;
use super::{Journal, Record};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::base::text::without_words;
use crate::model::{AgentId, SessionId, SessionKey, Timestamp};

/// A mark's name goes on with the erasure's JSON, which is part of the journal's format. It is found again by that
/// text, so a field that is added must be left out where it has its default.
const MARK: &str = "erasure:";

/// Names all that is to go, since the rows that tell whose a transcript or a file is go first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Erasure {
    pub agent: AgentId,
    pub keys: Vec<SessionKey>,
    pub session_ids: Vec<SessionId>,
    /// Besides those that have a session id in their name.
    pub files: Vec<std::path::PathBuf>,
    /// The ids of the people and rooms that the sessions were with.
    pub peers: Vec<String>,
    /// The person whose spooled messages go, wherever they are bound: each channel with their id on it. An empty
    /// channel stands for any.
    pub senders: Vec<(String, String)>,
    /// A rule's erasure leaves the messages that wait in the spool, as they are newer than the session.
    pub is_by_rule: bool,
    /// For the history.
    pub reason: String,
}

impl Erasure {
    /// What may not stay in a reason.
    pub fn words(&self) -> Vec<&str> {
        self.keys.iter().map(SessionKey::as_str).chain(self.senders.iter().map(|(_, id)| id.as_str())).collect()
    }

    fn mark(&self) -> Result<String> {
        Ok(format!("{MARK}{}", serde_json::to_string(self)?))
    }

    /// The parameters of [`OWN_ROWS`].
    fn lists(&self) -> Result<(&AgentId, String, String)> {
        Ok((&self.agent, serde_json::to_string(&self.keys)?, serde_json::to_string(&self.session_ids)?))
    }
}

/// Each table with its rows of the sessions. `?1` is the agent, and the others are JSON lists of keys and session ids.
const OWN_ROWS: [(&str, &str); 8] = [
    ("history", "agent = ?1 AND (key IN keys OR session_id IN ids)"),
    ("kept_rows", "agent = ?1 AND (key IN keys OR transcript_id IN ids)"),
    ("notices", "agent = ?1 AND key IN keys"),
    ("real_activity", "agent = ?1 AND key IN keys"),
    ("correspondents", "agent = ?1 AND key IN keys"),
    ("purges", "agent = ?1 AND session_id IN ids"),
    ("calls", "agent = ?1 AND key IN keys"),
    ("dispatches", "EXISTS (SELECT 1 FROM json_each(state, '$.session_ids') WHERE value IN ids)"),
];
const LISTS: &str =
    "WITH agent AS (SELECT ?1), keys AS (SELECT value FROM json_each(?2)), ids AS (SELECT value FROM json_each(?3))";

/// Takes the words out of one column, in the rows that `condition` picks.
fn redact(db: &Connection, table: &str, column: &str, condition: &str, words: &[&str]) -> Result<()> {
    let select = format!("SELECT DISTINCT {column} FROM {table} WHERE {condition}");
    for text in db.all::<String, Vec<_>>(&select, [], |row: &Row| row.get(0))? {
        let redacted = without_words(&text, words);
        if redacted != text {
            db.run(&format!("UPDATE {table} SET {column} = ? WHERE {column} = ? AND {condition}"), [redacted, text])?;
        }
    }
    Ok(())
}

impl Journal {
    /// Call this before anything goes.
    pub fn begin_erasure(&self, erasure: &Erasure, now: Timestamp) -> Result<()> {
        self.set_mark(&erasure.mark()?, now)
    }

    /// Oldest first.
    pub fn unfinished_erasures(&self) -> Result<Vec<Erasure>> {
        self.access(|db| {
            let sql = "SELECT substr(name, length(?1) + 1) FROM marks WHERE name GLOB ?1 || '*' ORDER BY at";
            let rows: Vec<String> = db.all(sql, [MARK], |row: &Row| row.get(0))?;
            rows.iter().map(|json| Ok(serde_json::from_str(json)?)).collect()
        })
    }

    /// Those with an unfinished erasure, or with a deletion for this `cause`.
    pub fn agents_with_erasures(&self, cause: &str) -> Result<BTreeSet<AgentId>> {
        let sql = "SELECT DISTINCT agent FROM history WHERE deed = 'delete' AND cause = ?";
        let mut agents: BTreeSet<AgentId> = self.access(|db| db.all(sql, [cause], |row: &Row| row.get(0)))?;
        agents.extend(self.unfinished_erasures()?.into_iter().map(|erasure| erasure.agent));
        Ok(agents)
    }

    /// By their reason, the keys that a retention rule has deleted as the first step of an erasure.
    pub fn deletions_to_erase(&self, agent: &AgentId, cause: &str) -> Result<BTreeMap<String, Vec<SessionKey>>> {
        let sql = "SELECT reason, key FROM history WHERE deed = 'delete' AND agent = ? AND cause = ?";
        let rows: Vec<(String, SessionKey)> =
            self.access(|db| db.all(sql, params![agent, cause], |row: &Row| row.try_into()))?;
        let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (reason, key) in rows {
            by_reason.entry(reason).or_default().push(key);
        }
        Ok(by_reason)
    }

    pub fn count_rows_to_erase(&self, erasure: &Erasure) -> Result<usize> {
        let lists = erasure.lists()?;
        let count = |(table, condition): (&str, &str)| {
            let sql = format!("{LISTS} SELECT count(*) FROM {table} WHERE {condition}");
            self.access(|db| Ok(db.value::<u32>(&sql, lists.clone())?.unwrap_or(0) as usize))
        };
        OWN_ROWS.into_iter().map(count).sum()
    }

    /// The last step: removes the journal's own rows and the erasure itself, and adds `record`, which names nobody.
    /// `in_use` are the keys under which a new session has begun. Its queued notices and correspondents stay.
    pub fn finish_erasure(&self, erasure: &Erasure, in_use: &[SessionKey], record: Record) -> Result<()> {
        self.note_own_rewrite_due(record.at)?;
        let mut unused = erasure.clone();
        unused.keys.retain(|key| !in_use.contains(key));
        self.transact(|db| {
            for former in former_keys(db, &erasure.agent, &erasure.keys)? {
                former.forget(db)?;
                self.note_rewrite_due(&former.agent, record.at)?;
            }
            for (table, condition) in OWN_ROWS {
                let of = if matches!(table, "history" | "kept_rows") { erasure } else { &unused };
                db.run(&format!("{LISTS} DELETE FROM {table} WHERE {condition}"), of.lists()?)?;
            }
            for key in &erasure.keys {
                db.run("DELETE FROM marks WHERE name GLOB 'wrong-time:*' AND substr(name, -length(?1)) = ?1", [key])?;
            }
            let (words, keys) = (erasure.words(), Vec::from_iter(erasure.keys.iter().map(SessionKey::as_str)));
            redact(db, "history", "reason", "deed IN ('set-aside', 'retry', 'dock')", &words)?;
            redact(db, "history", "reason", "instr(reason, 'agent:')", &keys)?;
            redact(db, "job_runs", "summary", "true", &words)?;
            self.clear_mark(&erasure.mark()?)?;
            super::history::write(db, &erasure.agent, &[record])
        })
    }
}
