//! A move's plan and its end, and the keys that a session had before it was moved, as the history tells.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::{Claim, Effects, Journal};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{AgentId, Entry, SessionId, SessionKey, Timestamp};
use crate::policy::session::RealActivity;

/// A move that has begun. Its JSON is part of the journal's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MovePlan {
    pub from: Claim,
    pub to: Claim,
    /// It began beside a running gateway.
    pub is_live: bool,
    pub cargo: Cargo,
}

/// What the old key held when the move was planned.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cargo {
    /// `None` if it had only history. Between the two keys, this is the only copy.
    pub entry: Option<Entry>,
    /// The session's id under the new key, should the gateway know its own by another.
    pub spare_id: SessionId,
    /// The transcripts in the database, oldest first.
    pub windows: Vec<SessionId>,
    /// The transcripts in archives and legacy files.
    pub outside: Vec<SessionId>,
    /// By name.
    pub archives: Vec<String>,
    /// Those that go to another folder.
    pub files: Vec<PathBuf>,
    /// The ids of the people and rooms that it was with.
    pub peers: Vec<String>,
    /// The `updatedAt` that the session's last reset left, and its times from before.
    pub noted: Option<(Timestamp, RealActivity)>,
    /// The last use of any conversation under either key.
    pub used_at: Timestamp,
}

impl Cargo {
    pub fn transcripts(&self) -> impl Iterator<Item = &SessionId> {
        self.windows.iter().chain(&self.outside)
    }

    /// Whether this is the moved session's id, under either key.
    pub fn has_session(&self, id: &SessionId) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.session_id().as_ref() == Some(id) || self.spare_id == *id)
    }
}

impl Journal {
    /// Writes what happened under each key at once. The old key's correspondents go along, or else are forgotten.
    pub fn finish_move(&self, plan: &MovePlan, departure: &Effects, arrival: &Effects, go_along: bool) -> Result<()> {
        let ((agent, key), (to_agent, to_key)) = (&plan.from, &plan.to);
        self.transact(|db| {
            // In this order, as the departure forgets the undo of its transcripts under any key of the agent.
            departure.write(db, agent)?;
            super::kept::write(db, to_agent, &arrival.kept)?;
            arrival.write(db, to_agent)?;
            if go_along {
                let sql = "UPDATE OR IGNORE correspondents SET agent = ?, key = ? WHERE agent = ? AND key = ?";
                db.run(sql, params![to_agent, to_key, agent, key])?;
            }
            db.run("DELETE FROM correspondents WHERE agent = ? AND key = ?", params![agent, key]).map(drop)
        })
    }
}

/// The records of a [`FormerKey`], with its fields as parameters.
const RECORDS: &str = "FROM history WHERE agent = ? AND key = ? AND id > ? AND id <= ?";

/// Where some sessions were before they were moved.
#[derive(Default)]
pub struct Origins {
    pub agents: BTreeSet<AgentId>,
    /// When they last left each key.
    pub left_at: BTreeMap<Claim, Timestamp>,
    /// A move can give a transcript a new id, so these may be in no store.
    pub session_ids: BTreeSet<SessionId>,
}

/// A key that a session has left, and the one that it has now.
pub struct Moved {
    pub from: (AgentId, SessionKey),
    pub to: (AgentId, SessionKey),
}

/// The last record of each move, by its place in the history. Oldest first.
#[derive(Default)]
struct Departures {
    by_old_key: HashMap<Claim, Vec<i64>>,
    /// Each with the old key.
    by_new_key: HashMap<Claim, Vec<(i64, Claim)>>,
}

/// A key, for the part of its history that went along with one move.
pub(super) struct FormerKey {
    pub agent: AgentId,
    key: SessionKey,
    after_record: i64,
    last_record: i64,
}

impl FormerKey {
    pub fn forget(&self, db: &Connection) -> Result<()> {
        db.run(&format!("DELETE {RECORDS}"), params![self.agent, self.key, self.after_record, self.last_record])
            .map(drop)
    }

    fn left_at(&self, db: &Connection) -> Result<Timestamp> {
        Ok(db.value("SELECT at FROM history WHERE id = ?", [self.last_record])?.unwrap_or_default())
    }

    fn session_ids(&self, db: &Connection) -> Result<Vec<SessionId>> {
        let sql = format!("SELECT session_id {RECORDS} AND session_id IS NOT NULL");
        db.all(&sql, params![self.agent, self.key, self.after_record, self.last_record], |row: &Row| row.get(0))
    }
}

impl Departures {
    fn read(db: &Connection) -> Result<Self> {
        let sql = "SELECT id, agent, key, to_agent, to_key FROM history WHERE to_key IS NOT NULL ORDER BY id";
        let read = |row: &Row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?), (row.get(3)?, row.get(4)?)));
        let mut departures = Self::default();
        for (id, from, to) in db.all::<(i64, Claim, Claim), Vec<_>>(sql, [], read)? {
            departures.by_old_key.entry(from.clone()).or_default().push(id);
            departures.by_new_key.entry(to).or_default().push((id, from));
        }
        Ok(departures)
    }

    /// The record with which the key was last left before this one, or 0.
    fn left_before(&self, key: &Claim, record: i64) -> i64 {
        self.by_old_key.get(key).and_then(|all| all.iter().copied().rfind(|id| *id < record)).unwrap_or(0)
    }

    /// Follows back every move that brought something to the key, unless a later move has taken that away again.
    fn former_keys(&self, key: &Claim) -> Vec<FormerKey> {
        let (mut to_follow, mut found) = (vec![(key, i64::MAX)], Vec::new());
        while let Some((to, last_record)) = to_follow.pop() {
            let since = self.left_before(to, last_record);
            for (id, from) in self.by_new_key.get(to).into_iter().flatten() {
                if since < *id && *id < last_record {
                    to_follow.push((from, *id));
                    let ((agent, key), after_record) = (from.clone(), self.left_before(from, *id));
                    found.push(FormerKey { agent, key, after_record, last_record: *id });
                }
            }
        }
        found
    }
}

pub(super) fn former_keys(db: &Connection, agent: &AgentId, keys: &[SessionKey]) -> Result<Vec<FormerKey>> {
    let departures = Departures::read(db)?;
    Ok(keys.iter().flat_map(|key| departures.former_keys(&(agent.clone(), key.clone()))).collect())
}

impl Origins {
    fn of(db: &Connection, former_keys: Vec<FormerKey>) -> Result<Self> {
        let mut origins = Self::default();
        for former in former_keys {
            origins.session_ids.extend(former.session_ids(db)?);
            let left_at = origins.left_at.entry((former.agent.clone(), former.key.clone())).or_default();
            *left_at = former.left_at(db)?.max(*left_at);
            origins.agents.insert(former.agent);
        }
        Ok(origins)
    }
}

impl Journal {
    /// The id of the history's last record; 0 if there is none.
    pub fn last_record(&self) -> Result<i64> {
        Ok(self.access(|db| db.value("SELECT max(id) FROM history", []))?.unwrap_or(0))
    }

    /// The moves behind the record `after`, up to `last`, in their order.
    pub fn moves_between(&self, after: i64, last: i64) -> Result<Vec<Moved>> {
        let sql = "SELECT agent, key, to_agent, to_key FROM history WHERE id > ? AND id <= ? AND to_key IS NOT NULL ORDER BY id";
        let read = |row: &Row| Ok(Moved { from: (row.get(0)?, row.get(1)?), to: (row.get(2)?, row.get(3)?) });
        self.access(|db| db.all(sql, [after, last], read))
    }

    pub fn moved(&self) -> Result<Vec<Moved>> {
        self.access(|db| {
            let sql = "SELECT DISTINCT agent, key FROM history WHERE deed = 'move'";
            let (departures, mut moved) = (Departures::read(db)?, Vec::new());
            for to in db.all::<(AgentId, SessionKey), Vec<_>>(sql, [], |row: &Row| row.try_into())? {
                let formers = departures.former_keys(&to).into_iter();
                moved.extend(formers.map(|former| Moved { from: (former.agent, former.key), to: to.clone() }));
            }
            Ok(moved)
        })
    }

    pub fn origins(&self, agent: &AgentId, keys: &[SessionKey]) -> Result<Origins> {
        self.access(|db| Origins::of(db, former_keys(db, agent, keys)?))
    }

    pub fn origins_by_key(&self, agent: &AgentId, keys: &[SessionKey]) -> Result<HashMap<SessionKey, Origins>> {
        self.access(|db| {
            let departures = Departures::read(db)?;
            let of_key = |key: &SessionKey| Origins::of(db, departures.former_keys(&(agent.clone(), key.clone())));
            keys.iter().map(|key| Ok((key.clone(), of_key(key)?))).collect()
        })
    }
}
