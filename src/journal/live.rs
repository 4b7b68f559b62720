//! What the worker has asked of a running gateway and not yet seen through.
//!
//! A row is durable before its call is made, so after a crash it says where to look. Times here are the
//! system's, as they are compared with the gateway's. The JSON is part of the journal's format.

use std::collections::HashSet;

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{Effects, Identity, Journal, Record};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::policy::Millis;
use crate::policy::facts::RealActivity;
use crate::policy::turn::Turn;

/// How far one message has got.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Dispatch {
    /// Since when a transcript may hold it.
    pub first_sent_at: Option<Millis>,
    /// Set while the gateway may be working on it.
    pub sent_at: Option<Millis>,
    /// The transcripts that the session had when it was sent.
    pub session_ids: Vec<String>,
    pub failures: u32,
    pub last_failure: String,
    pub retry_at: Millis,
    /// For a reset command: the conversation that it ends.
    pub ends: Option<Lifecycle>,
}

/// Tells a session's conversations apart. A reset changes one part or the other, by release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lifecycle {
    pub session_id: String,
    pub revision: Option<String>,
}

/// A call that aborts whatever turn its session has, and what has to follow it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    pub id: String,
    pub agent: String,
    pub key: String,
    pub before: Lifecycle,
    pub real_activity: RealActivity,
    /// For the history, if the call took effect. Gone once that is settled.
    pub record: Option<Record>,
    /// From before the last check until the call returned, or must have.
    pub since: Millis,
    pub until: Millis,
    /// The turns that were cut off and still need an answer; `None` until they are known.
    pub rescues: Option<Vec<(Identity, Turn)>>,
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

    /// Ends a dispatch together with what it leads to: effects, and for a rescue its watch's new state.
    pub fn end_dispatch(
        &self,
        identity: Identity,
        agent: &str,
        effects: &Effects,
        watch: Option<&Watch>,
    ) -> Result<()> {
        self.transact(|db| {
            db.run("DELETE FROM dispatches WHERE identity = ?", [identity.bytes()])?;
            watch.map(|watch| write_watch(db, watch)).transpose()?;
            effects.write(db, agent)
        })
    }

    /// Oldest first.
    pub fn watches(&self) -> Result<Vec<Watch>> {
        self.access(|db| {
            let rows: Vec<String> = db.all("SELECT state FROM watches ORDER BY rowid", [], |row: &Row| row.get(0))?;
            rows.iter().map(|json| Ok(serde_json::from_str(json)?)).collect()
        })
    }

    /// A watch with nothing left to rescue is removed.
    pub fn put_watch(&self, watch: &Watch, effects: &Effects) -> Result<()> {
        self.transact(|db| write_watch(db, watch).and_then(|()| effects.write(db, &watch.agent)))
    }

    pub fn agents_with_notices(&self) -> Result<Vec<String>> {
        self.access(|db| db.all("SELECT DISTINCT agent FROM notices", [], |row: &Row| row.get(0)))
    }
}

fn write_watch(db: &rusqlite::Connection, watch: &Watch) -> Result<()> {
    if watch.rescues.as_ref().is_some_and(Vec::is_empty) {
        return db.run("DELETE FROM watches WHERE id = ?", [&watch.id]).map(drop);
    }
    let sql = "INSERT INTO watches VALUES (?, ?) ON CONFLICT DO UPDATE SET state = excluded.state";
    db.run(sql, [&watch.id, &serde_json::to_string(watch)?]).map(drop)
}
