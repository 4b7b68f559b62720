//! What a batch adds to the journal, held as an intent until the store has committed.
//! The JSON of an intent is part of the journal's format: fields may be added, never renamed.

use std::collections::{HashMap, HashSet};

use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::{Journal, KeptRows, Notice, OperationId, Receipt, Record};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{AgentId, SessionId, SessionKey, Timestamp};
use crate::policy::session::RealActivity;

/// Something that is true of the store once a batch has committed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Witness {
    /// An event with an id that the batch chose is in the transcript, or in an archive that was made of it since.
    Event { session_id: SessionId, event_id: String },
    /// The batch gave this generation to a transcript that is to be purged.
    Generation { session_id: SessionId, generation: String },
    /// The session is archived since this very millisecond. Formats 1 and 2 have no id and no reason.
    Archived { key: SessionKey, at: Timestamp, session_id: Option<SessionId>, reason: Option<String> },
    /// The session is not archived, and was last updated in this very millisecond.
    Revived { key: SessionKey, session_id: SessionId, at: Timestamp },
    /// The entry was last updated in this very millisecond.
    Updated { key: SessionKey, at: Timestamp },
    /// The session has the worker's pin, or has not.
    Held { key: SessionKey, held: bool },
    /// A transcript that was deleted is in the store again.
    Returned { session_id: SessionId },
    /// The transcript is this key's, which it was not before.
    Moved { session_id: SessionId, key: SessionKey },
    /// The key has no session, or this transcript is gone.
    Left { key: SessionKey, session_id: SessionId },
    /// The window, or every archive row of it, is gone.
    Destroyed { session_id: SessionId, archive: bool },
}

impl Witness {
    /// Anyone can remove something, so an absence alone proves nothing.
    pub fn is_absence(&self) -> bool {
        matches!(self, Self::Left { .. } | Self::Destroyed { .. })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Purge {
    pub key: SessionKey,
    pub session_id: SessionId,
}

/// How a transcript stood at one moment. Adding to it or rewriting it changes this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub events: i64,
    pub generation: Option<String>,
    pub changed_at: Option<Timestamp>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Effects {
    pub witnesses: Vec<Witness>,
    /// The archives that the batch makes. Their names are witnesses too.
    pub archives: Vec<String>,
    pub records: Vec<Record>,
    pub receipts: Vec<Receipt>,
    /// Keys whose queued notices were delivered or dropped. This happens before `notices` are queued.
    pub cleared_notices: Vec<SessionKey>,
    pub notices: Vec<(SessionKey, Notice)>,
    /// A key, the `updatedAt` that a reset gave it, and its times from before.
    pub real_activity: Vec<(SessionKey, Timestamp, RealActivity)>,
    /// Keys that no longer exist.
    pub deleted: Vec<SessionKey>,
    /// Transcripts that were destroyed or brought back, so that nothing about them is left to undo.
    pub destroyed: Vec<SessionId>,
    pub purges: Vec<Purge>,
    /// By session id: those of `purges` that are destroyed, and so need no archive.
    pub doomed: HashMap<SessionId, Extent>,
    /// Archive files to remove after the commit.
    pub spent_archives: Vec<String>,
    /// The operations that end with this batch.
    pub finished: Vec<OperationId>,
    /// Written beside the intent, as they can be large.
    #[serde(skip)]
    pub kept: Vec<KeptRows>,
}

impl Effects {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.receipts.is_empty() && self.finished.is_empty()
    }

    /// In formats 1 and 2, only the records name the batch's archives.
    pub fn new_archives(&self) -> HashSet<&str> {
        let in_records = self.records.iter().flat_map(|record| &record.undo).flat_map(|undo| &undo.archives);
        self.archives.iter().chain(in_records).map(String::as_str).collect()
    }

    pub(super) fn write(&self, db: &Connection, agent: &AgentId) -> Result<()> {
        super::history::write(db, agent, &self.records)?;
        super::history::forget_undo(db, agent, &self.destroyed)?;
        super::operations::remove(db, &self.finished)?;
        super::messages::write_receipts(db, &self.receipts)?;
        for key in self.cleared_notices.iter().chain(&self.deleted) {
            db.run("DELETE FROM notices WHERE agent = ? AND key = ?", params![agent, key])?;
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
            db.run("DELETE FROM real_activity WHERE agent = ? AND key = ?", params![agent, key])?;
        }
        for purge in &self.purges {
            let doomed = self.doomed.get(&purge.session_id).map(serde_json::to_string).transpose()?;
            db.run(
                "INSERT OR REPLACE INTO purges VALUES (?, ?, ?, ?)",
                params![agent, purge.key, purge.session_id, doomed],
            )?;
        }
        Ok(())
    }
}

/// What became of the store's side of an intent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Commit {
    Happened,
    NeverHappened,
}

#[derive(Debug)]
pub struct Intent {
    id: i64,
    pub agent: AgentId,
    pub effects: Effects,
}

impl Journal {
    /// Records effects that depend on no store commit of ours.
    pub fn record(&self, agent: &AgentId, effects: &Effects) -> Result<()> {
        self.transact(|db| effects.write(db, agent))?;
        self.checkpoint_if_destroyed(effects)
    }

    pub fn intend(&self, agent: &AgentId, effects: Effects) -> Result<Intent> {
        self.transact(|db| {
            super::kept::write(db, agent, &effects.kept)?;
            db.run(
                "INSERT INTO intents (agent, effects) VALUES (?, ?)",
                params![agent, serde_json::to_string(&effects)?],
            )?;
            Ok(Intent { id: db.last_insert_rowid(), agent: agent.clone(), effects })
        })
    }

    pub fn settle(&self, intent: &Intent, store: Commit) -> Result<()> {
        self.transact(|db| {
            if db.run("DELETE FROM intents WHERE id = ?", [intent.id])? == 1 && store == Commit::Happened {
                intent.effects.write(db, &intent.agent)?;
            }
            Ok(())
        })?;
        self.checkpoint_if_destroyed(&intent.effects)
    }

    /// Until a checkpoint, the file and its WAL still hold the rows that were kept of a destroyed transcript.
    fn checkpoint_if_destroyed(&self, effects: &Effects) -> Result<()> {
        if effects.destroyed.is_empty() {
            return Ok(());
        }
        self.access(|db| db.any("PRAGMA wal_checkpoint(TRUNCATE)", []).map(drop))
    }

    pub fn agents_with_intents(&self) -> Result<Vec<AgentId>> {
        self.access(|db| db.all("SELECT DISTINCT agent FROM intents", [], |row: &Row| row.get(0)))
    }

    /// Those for which the receipts may not be complete, as a batch of messages is unsettled.
    pub fn agents_with_unsettled_messages(&self) -> Result<Vec<AgentId>> {
        let sql = "SELECT DISTINCT agent FROM intents WHERE json_array_length(effects, '$.receipts') > 0";
        self.access(|db| db.all(sql, [], |row: &Row| row.get(0)))
    }

    pub fn agents_with_purges(&self) -> Result<Vec<AgentId>> {
        self.access(|db| db.all("SELECT DISTINCT agent FROM purges", [], |row: &Row| row.get(0)))
    }

    pub fn open_intents(&self, agent: &AgentId) -> Result<Vec<Intent>> {
        self.access(|db| {
            let rows: Vec<(i64, String)> =
                db.all("SELECT id, effects FROM intents WHERE agent = ? ORDER BY id", [agent], |row: &Row| {
                    row.try_into()
                })?;
            rows.iter()
                .map(|(id, json)| Ok(Intent { id: *id, agent: agent.clone(), effects: serde_json::from_str(json)? }))
                .collect()
        })
    }

    /// The unfinished purges. One that destroys its transcript comes with how that stood at the time.
    pub fn purges(&self, agent: &AgentId) -> Result<Vec<(Purge, Option<Extent>)>> {
        self.access(|db| {
            let read = |row: &Row| Ok((Purge { key: row.get(0)?, session_id: row.get(1)? }, row.get(2)?));
            let rows: Vec<(Purge, Option<String>)> =
                db.all("SELECT key, session_id, doomed FROM purges WHERE agent = ?", [agent], read)?;
            rows.into_iter()
                .map(|(purge, doomed)| Ok((purge, doomed.as_deref().map(serde_json::from_str).transpose()?)))
                .collect()
        })
    }

    pub fn finish_purge(&self, agent: &AgentId, purge: &Purge) -> Result<()> {
        self.access(|db| {
            db.run("DELETE FROM purges WHERE agent = ? AND session_id = ?", params![agent, purge.session_id]).map(drop)
        })
    }

    /// For each key: the `updatedAt` that a reset left, and the times from before it.
    pub fn each_real_activity(
        &self,
        agent: &AgentId,
        only: Option<&[SessionKey]>,
        mut visit: impl FnMut(SessionKey, Timestamp, RealActivity),
    ) -> Result<()> {
        self.access(|db| {
            let (of_key, keys) = super::history::of_keys(only)?;
            let sql =
                format!("SELECT key, stamp, updated_at, active_at FROM real_activity WHERE agent = ? AND {of_key}");
            let mut select = db.prepare_cached(&sql)?;
            let mut rows = select.query(params![agent, keys])?;
            while let Some(row) = rows.next()? {
                visit(row.get(0)?, row.get(1)?, RealActivity { updated_at: row.get(2)?, active_at: row.get(3)? });
            }
            Ok(())
        })
    }
}
