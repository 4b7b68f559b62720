//! Work of several steps that is not finished: erasures and moves. Its JSON is part of the journal's format, so fields
//! may be added with a default, and never renamed.

use std::collections::HashSet;

use rusqlite::{Connection, Params, Row, params};
use serde::{Deserialize, Serialize};

use super::{Erasure, Journal, MovePlan};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{AgentId, SessionKey, Timestamp};

/// A key that nothing but its operation may change.
pub type Claim = (AgentId, SessionKey);

/// Never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperationId(i64);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    Erase(Erasure),
    Move(MovePlan),
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub id: OperationId,
    pub asked_at: Timestamp,
    /// Set until it begins. Till then it can be called off, and its keys are free for new sessions.
    pub not_before: Option<Timestamp>,
    pub claims: Vec<Claim>,
    pub work: Work,
}

impl Work {
    pub const KINDS: [&str; 2] = ["erase", "move"];

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Erase(_) => Self::KINDS[0],
            Self::Move(_) => Self::KINDS[1],
        }
    }
}

impl Operation {
    /// `None` stands for every agent.
    pub fn concerns(&self, agent: Option<&AgentId>) -> bool {
        let of_erasure = self.erasure().map(|erasure| &erasure.agent);
        agent.is_none_or(|agent| of_erasure == Some(agent) || self.claims.iter().any(|claim| claim.0 == *agent))
    }

    pub fn erasure(&self) -> Option<&Erasure> {
        match &self.work {
            Work::Erase(erasure) => Some(erasure),
            Work::Move(_) => None,
        }
    }
}

pub(super) fn insert(
    db: &Connection,
    asked_at: Timestamp,
    not_before: Option<Timestamp>,
    claims: Vec<Claim>,
    work: Work,
) -> Result<Operation> {
    db.run(
        "INSERT INTO operations (asked_at, not_before, claims, work) VALUES (?, ?, ?, ?)",
        params![asked_at, not_before, serde_json::to_string(&claims)?, serde_json::to_string(&work)?],
    )?;
    Ok(Operation { id: OperationId(db.last_insert_rowid()), asked_at, not_before, claims, work })
}

pub(super) fn remove(db: &Connection, ids: &[OperationId]) -> Result<()> {
    ids.iter().try_for_each(|id| db.run("DELETE FROM operations WHERE id = ?", [id.0]).map(drop))
}

fn select(db: &Connection, condition: &str, values: impl Params) -> Result<Vec<Operation>> {
    let sql = format!("SELECT id, asked_at, not_before, claims, work FROM operations WHERE {condition} ORDER BY id");
    let rows: Vec<(i64, Timestamp, Option<Timestamp>, String, String)> =
        db.all(&sql, values, |row: &Row| row.try_into())?;
    rows.into_iter()
        .map(|(id, asked_at, not_before, claims, work)| {
            let (claims, work) = (serde_json::from_str(&claims)?, serde_json::from_str(&work)?);
            Ok(Operation { id: OperationId(id), asked_at, not_before, claims, work })
        })
        .collect()
}

impl Journal {
    /// Those that have begun, oldest first.
    pub fn open_operations(&self) -> Result<Vec<Operation>> {
        self.access(|db| select(db, "not_before IS NULL", []))
    }

    /// Those that have not begun, oldest first.
    pub fn waiting_operations(&self) -> Result<Vec<Operation>> {
        self.access(|db| select(db, "not_before IS NOT NULL", []))
    }

    pub fn waiting_operations_of(&self, agent: &AgentId) -> Result<Vec<Operation>> {
        self.access(|db| select(db, "not_before IS NOT NULL AND claims ->> '$[0][0]' = ?", [agent]))
    }

    pub fn count_waiting_operations(&self) -> Result<u32> {
        let sql = "SELECT count(*) FROM operations WHERE not_before IS NOT NULL";
        self.access(|db| Ok(db.value(sql, [])?.unwrap_or(0)))
    }

    /// Makes them wait as if they had been asked for `now`.
    pub fn restart_waiting(&self, ids: &[OperationId], now: Timestamp) -> Result<()> {
        let sql = "UPDATE operations SET asked_at = ?1, not_before = ?1 WHERE id = ?2 AND not_before IS NOT NULL";
        self.transact(|db| ids.iter().try_for_each(|id| db.run(sql, params![now, id.0]).map(drop)))
    }

    /// The agent's keys that open operations claim.
    pub fn claimed_keys(&self, agent: &AgentId) -> Result<HashSet<SessionKey>> {
        let sql = "SELECT claim.value ->> 1 FROM operations, json_each(claims) AS claim
            WHERE not_before IS NULL AND claim.value ->> 0 = ?";
        self.access(|db| db.all(sql, [agent], |row: &Row| row.get(0)))
    }

    /// All begin, in place of `replaced`, or none does.
    pub fn begin_operations(
        &self,
        planned: Vec<(Vec<Claim>, Work)>,
        replaced: &[OperationId],
        now: Timestamp,
    ) -> Result<Vec<Operation>> {
        self.transact(|db| {
            remove(db, replaced)?;
            planned.into_iter().map(|(claims, work)| insert(db, now, None, claims, work)).collect()
        })
    }

    /// Notes how far an operation has got.
    pub fn update_operation(&self, id: OperationId, work: &Work) -> Result<()> {
        let work = serde_json::to_string(work)?;
        self.access(|db| db.run("UPDATE operations SET work = ? WHERE id = ?", params![work, id.0]).map(drop))
    }
}
