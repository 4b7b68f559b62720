//! When the worker first saw each stored time that lies far in the future.

use std::collections::{HashMap, HashSet};

use rusqlite::params;

use super::Journal;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{AgentId, Timestamp};

/// By `<the stored time>:<session key>`.
pub type FirstSeen = HashMap<String, Timestamp>;

/// An agent's id has no character that `GLOB` reads.
fn prefix(agent: &AgentId) -> String {
    format!("wrong-time:{agent}:")
}

impl Journal {
    pub(super) fn forget_wrong_times(&self, agent: &AgentId, keys: &HashSet<&str>) -> Result<()> {
        let is_of_keys = |name: &String| name.split_once(':').is_some_and(|(_, key)| keys.contains(key));
        let mut names = self.wrong_times(agent)?.into_keys().filter(is_of_keys);
        names.try_for_each(|name| self.clear_mark(&format!("{}{name}", prefix(agent))))
    }

    pub fn wrong_times(&self, agent: &AgentId) -> Result<FirstSeen> {
        self.marks_under(&prefix(agent))
    }

    /// Replaces all of the agent's.
    pub fn set_wrong_times(&self, agent: &AgentId, first_seen: &FirstSeen) -> Result<()> {
        if self.wrong_times(agent)? == *first_seen {
            return Ok(());
        }
        let prefix = prefix(agent);
        self.transact(|db| {
            db.run("DELETE FROM marks WHERE name GLOB ?", [format!("{prefix}*")])?;
            for (name, at) in first_seen {
                db.run("INSERT INTO marks VALUES (?, ?)", params![format!("{prefix}{name}"), at])?;
            }
            Ok(())
        })
    }
}
