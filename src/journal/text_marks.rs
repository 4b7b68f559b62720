//! When the grace of each conversation began that a text rule is to erase. The marks name it only by digests.

use std::collections::{BTreeMap, HashMap};

use rusqlite::{Row, params};

use super::{Effects, Journal};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{AgentId, ConversationId, SessionKey, Timestamp};
use crate::policy::digest;

const PREFIX: &str = "text-due:";

/// Names one conversation among an agent's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TextMark(String);

impl TextMark {
    pub fn of(key: Option<&SessionKey>, conversation: &ConversationId) -> Self {
        Self(format!("{}:{}", of_key(key), digest(&[conversation])))
    }
}

fn of_key(key: Option<&SessionKey>) -> String {
    digest(&[key.map_or("", SessionKey::as_str)])
}

/// One agent's.
pub struct TextMarks(pub BTreeMap<TextMark, Timestamp>);

impl TextMarks {
    pub fn has_any_of(&self, key: Option<&SessionKey>) -> bool {
        let start = TextMark(of_key(key));
        self.0.range(&start..).next().is_some_and(|(mark, _)| mark.0.starts_with(&start.0))
    }
}

impl Journal {
    pub fn text_marks(&self, agent: &AgentId) -> Result<TextMarks> {
        let marks: Vec<_> = self.marks_under(&format!("{PREFIX}{agent}:"))?;
        Ok(TextMarks(marks.into_iter().map(|(name, at)| (TextMark(name), at)).collect()))
    }

    /// All or none, and with them `effects`. No time removes the mark.
    pub fn edit_text_marks(
        &self,
        agent: &AgentId,
        edits: &[(TextMark, Option<Timestamp>)],
        effects: &Effects,
    ) -> Result<()> {
        if edits.is_empty() {
            return Ok(());
        }
        self.transact(|db| {
            for (TextMark(mark), at) in edits {
                let name = format!("{PREFIX}{agent}:{mark}");
                at.map_or_else(|| self.clear_mark(&name), |at| self.set_mark(&name, at))?;
            }
            effects.write(db, agent)
        })
    }

    /// Over all agents: each time at which a grace began, and for how many conversations.
    pub fn count_text_marks(&self) -> Result<Vec<(Timestamp, u32)>> {
        let sql = "SELECT at, count(*) FROM marks WHERE name GLOB ? GROUP BY at ORDER BY at";
        self.access(|db| db.all(sql, [format!("{PREFIX}*")], |row: &Row| row.try_into()))
    }

    /// The last restore of each key that has had one since then.
    pub fn restored_since(&self, agent: &AgentId, since: Timestamp) -> Result<HashMap<SessionKey, Timestamp>> {
        let sql = "SELECT key, max(at) FROM history WHERE at >= ? AND agent = ? AND deed = 'restore' GROUP BY key";
        self.access(|db| db.all(sql, params![since, agent], |row: &Row| row.try_into()))
    }
}
