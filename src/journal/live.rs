//! What the worker has asked of a running gateway and not yet seen through.
//!
//! A row is durable before its call is made, so after a crash it says where to look. Times here are the
//! system's, as they are compared with the gateway's. The JSON is part of the journal's format.

use std::collections::HashSet;

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{Effects, Identity, Journal, Record, Staged};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{AgentId, SessionId, Timestamp};
use crate::policy::session::RealActivity;

/// How far one message has got.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Dispatch {
    /// Since when a transcript may hold it.
    pub first_sent_at: Option<Timestamp>,
    /// Set while the gateway may be working on it.
    pub sent_at: Option<Timestamp>,
    /// The transcripts that the session had when it was sent.
    pub session_ids: Vec<SessionId>,
    /// The latest try went through the plugin, which alone knows how that run ended.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub via_plugin: bool,
    pub failures: u32,
    pub last_failure: String,
    pub retry_at: Timestamp,
    /// For a reset command: the conversation that it ends.
    pub ends: Option<Lifecycle>,
}

/// Tells a session's conversations apart. A reset changes one part or the other, by release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lifecycle {
    pub session_id: SessionId,
    pub revision: Option<String>,
}

/// A change to a session that the gateway may have made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PendingCall {
    pub id: String,
    pub agent: AgentId,
    pub before: Lifecycle,
    pub real_activity: RealActivity,
    /// For the history, if the call takes effect.
    pub record: Record,
    pub sent_at: Timestamp,
    /// Set for a restore.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub staged: Option<Staged>,
}

impl Journal {
    pub fn dispatch(&self, identity: Identity) -> Result<Option<Dispatch>> {
        self.access(|db| {
            let json: Option<String> =
                db.value("SELECT state FROM dispatches WHERE identity = ?", [identity.bytes()])?;
            Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
        })
    }

    pub fn dispatched(&self) -> Result<HashSet<Identity>> {
        let read =
            |row: &Row| row.get(0).map(u128::from_be_bytes).map(|both| Identity((both >> 64) as u64, both as u64));
        self.access(|db| db.all("SELECT identity FROM dispatches", [], read))
    }

    pub fn put_dispatch(&self, identity: Identity, dispatch: &Dispatch) -> Result<()> {
        let state = serde_json::to_string(dispatch)?;
        self.access(|db| {
            db.run("INSERT OR REPLACE INTO dispatches VALUES (?, ?)", params![identity.bytes(), state]).map(drop)
        })
    }

    /// Ends a dispatch together with what it leads to.
    pub fn end_dispatch(&self, identity: Identity, agent: &AgentId, effects: &Effects) -> Result<()> {
        self.transact(|db| {
            db.run("DELETE FROM dispatches WHERE identity = ?", [identity.bytes()])?;
            effects.write(db, agent)
        })
    }

    /// Oldest first.
    pub fn pending_calls(&self) -> Result<Vec<PendingCall>> {
        self.access(|db| {
            let rows: Vec<String> = db.all("SELECT state FROM calls ORDER BY rowid", [], |row: &Row| row.get(0))?;
            rows.iter().map(|json| Ok(serde_json::from_str(json)?)).collect()
        })
    }

    /// Or replaces what was noted of it.
    pub fn begin_call(&self, call: &PendingCall) -> Result<()> {
        let state = serde_json::to_string(call)?;
        let values = params![call.id, call.agent, call.record.key, state];
        self.access(|db| db.run("INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?)", values).map(drop))
    }

    /// For a call that changed nothing.
    pub fn drop_call(&self, call: &PendingCall) -> Result<()> {
        self.access(|db| db.run("DELETE FROM calls WHERE id = ?", [&call.id]).map(drop))
    }

    /// For a call that took effect. Other pending calls for its key were tries at the same change, and end with it.
    /// One that has staged rows stays, to be settled.
    pub fn complete_call(&self, call: &PendingCall, effects: &Effects) -> Result<()> {
        self.transact(|db| {
            let sql = "DELETE FROM calls WHERE agent = ? AND key = ? AND (id = ? OR state ->> 'staged' IS NULL)";
            if db.run(sql, params![call.agent, call.record.key, call.id])? > 0 {
                effects.write(db, &call.agent)?;
            }
            Ok(())
        })
    }

    pub fn agents_with_notices(&self) -> Result<Vec<AgentId>> {
        self.access(|db| db.all("SELECT DISTINCT agent FROM notices", [], |row: &Row| row.get(0)))
    }
}
