//! What a batch adds to the journal, held as an intent until the store has committed.
//! The JSON of an intent is part of the journal's format: fields may be added, never renamed.

use std::collections::HashMap;

use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::{Journal, Notice, Receipt, Record};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::policy::Millis;
use crate::policy::session::RealActivity;

/// Something that is true of the store only if the batch committed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Witness {
    Event {
        session_id: String,
        event_id: String,
    },
    Archived {
        key: String,
        at: Millis,
    },
    Updated {
        key: String,
        at: Millis,
    },
    /// The key no longer has this session as its current one.
    Left {
        key: String,
        session_id: String,
    },
    /// The window, or every archive of it, is gone.
    Destroyed {
        session_id: String,
        archive: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Purge {
    pub key: String,
    pub session_id: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Effects {
    /// The store's transaction is atomic, so any one of these proves it all.
    pub witnesses: Vec<Witness>,
    pub records: Vec<Record>,
    pub receipts: Vec<Receipt>,
    /// Keys whose queued notices were delivered or dropped. This happens before `notices` are queued.
    pub cleared_notices: Vec<String>,
    pub notices: Vec<(String, Notice)>,
    /// A key, the `updatedAt` that a reset gave it, and its times from before.
    pub real_activity: Vec<(String, Millis, RealActivity)>,
    /// Keys that no longer exist.
    pub deleted: Vec<String>,
    /// Windows whose archives were destroyed, so that their deletion can no longer be undone.
    pub destroyed: Vec<String>,
    pub purges: Vec<Purge>,
}

impl Effects {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.receipts.is_empty()
    }

    pub(super) fn write(&self, db: &Connection, agent: &str) -> Result<()> {
        super::history::write(db, agent, &self.records)?;
        super::history::forget_undo(db, agent, &self.destroyed)?;
        super::messages::write_receipts(db, &self.receipts)?;
        for key in self.cleared_notices.iter().chain(&self.deleted) {
            db.run("DELETE FROM notices WHERE agent = ? AND key = ?", [agent, key])?;
        }
        for (key, notice) in &self.notices {
            db.run(
                "INSERT INTO notices (agent, key, at, text) VALUES (?, ?, ?, ?)",
                params![agent, key, notice.at, notice.text],
            )?;
        }
        for (key, stamp, real) in &self.real_activity {
            db.run(
                "INSERT OR REPLACE INTO real_activity VALUES (?, ?, ?, ?, ?)",
                params![agent, key, stamp, real.updated_at, real.active_at],
            )?;
        }
        for key in &self.deleted {
            db.run("DELETE FROM real_activity WHERE agent = ? AND key = ?", [agent, key])?;
        }
        for purge in &self.purges {
            db.run("INSERT OR IGNORE INTO purges VALUES (?, ?, ?)", [agent, &purge.key, &purge.session_id])?;
        }
        Ok(())
    }
}

#[derive(Debug)]
pub struct Intent {
    id: i64,
    pub agent: String,
    pub effects: Effects,
}

impl Journal {
    /// Records effects that depend on no store commit of ours.
    pub fn record(&self, agent: &str, effects: &Effects) -> Result<()> {
        self.transact(|db| effects.write(db, agent))
    }

    pub fn intend(&self, agent: &str, effects: Effects) -> Result<Intent> {
        self.access(|db| {
            db.run("INSERT INTO intents (agent, effects) VALUES (?, ?)", [agent, &serde_json::to_string(&effects)?])?;
            Ok(Intent { id: db.last_insert_rowid(), agent: agent.to_owned(), effects })
        })
    }

    pub fn settle(&self, intent: &Intent, committed: bool) -> Result<()> {
        self.transact(|db| {
            if db.run("DELETE FROM intents WHERE id = ?", [intent.id])? == 1 && committed {
                intent.effects.write(db, &intent.agent)?;
            }
            Ok(())
        })
    }

    /// The agents with an open intent or an unfinished purge.
    pub fn unsettled_agents(&self) -> Result<Vec<String>> {
        self.access(|db| db.all("SELECT agent FROM intents UNION SELECT agent FROM purges", [], |row: &Row| row.get(0)))
    }

    pub fn open_intents(&self, agent: &str) -> Result<Vec<Intent>> {
        self.access(|db| {
            let rows: Vec<(i64, String)> =
                db.all("SELECT id, effects FROM intents WHERE agent = ? ORDER BY id", [agent], |row: &Row| {
                    row.try_into()
                })?;
            rows.iter()
                .map(|(id, json)| Ok(Intent { id: *id, agent: agent.to_owned(), effects: serde_json::from_str(json)? }))
                .collect()
        })
    }

    pub fn purges(&self, agent: &str) -> Result<Vec<Purge>> {
        let read = |row: &Row| Ok(Purge { key: row.get(0)?, session_id: row.get(1)? });
        self.access(|db| db.all("SELECT key, session_id FROM purges WHERE agent = ?", [agent], read))
    }

    pub fn finish_purge(&self, agent: &str, purge: &Purge) -> Result<()> {
        self.access(|db| {
            db.run("DELETE FROM purges WHERE agent = ? AND session_id = ?", [agent, &purge.session_id]).map(drop)
        })
    }

    /// By key: the `updatedAt` that a reset left, and the times from before it.
    pub fn real_activity(&self, agent: &str) -> Result<HashMap<String, (Millis, RealActivity)>> {
        let read = |row: &Row| {
            Ok((row.get(0)?, (row.get(1)?, RealActivity { updated_at: row.get(2)?, active_at: row.get(3)? })))
        };
        self.access(|db| {
            db.all("SELECT key, stamp, updated_at, active_at FROM real_activity WHERE agent = ?", [agent], read)
        })
    }
}
