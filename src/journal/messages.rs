//! What makes a message take effect once: receipts. Also what else the spool remembers: queued notices, who has
//! written where, and a cap that could not be met.

use std::collections::HashSet;

use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::Journal;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{AgentId, SessionKey, Timestamp};
pub use crate::policy::arrival::notices::Notice;
use crate::policy::privacy::Correspondent;

/// Names a message. The first half is shared by all from one source, or from one file if they have no id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Identity(pub u64, pub u64);

impl Identity {
    pub(super) fn bytes(self) -> [u8; 16] {
        ((u128::from(self.0) << 64) | u128::from(self.1)).to_be_bytes()
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}{:016x}", self.0, self.1)
    }
}

/// An identity, and a hash of the text that came with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Receipt(pub Identity, pub i64);

/// The bounds of the receipts that name places in one file.
fn places_in(file_id: u64) -> [[u8; 16]; 2] {
    [Identity(file_id, 0).bytes(), Identity(file_id, u64::MAX).bytes()]
}

fn cap_mark(agent: &AgentId) -> String {
    format!("cap-unmet:{agent}")
}

pub(super) fn write_receipts(db: &Connection, receipts: &[Receipt]) -> Result<()> {
    let mut in_key_order = receipts.to_vec();
    in_key_order.sort_unstable();
    let mut insert = db.prepare_cached("INSERT OR IGNORE INTO receipts VALUES (?, ?)")?;
    in_key_order
        .iter()
        .try_for_each(|Receipt(identity, digest)| insert.execute(params![identity.bytes(), digest]).map(drop))?;
    Ok(())
}

impl Journal {
    /// For each identity, the hash of the text with which it took effect, if it has.
    pub fn digests(&self, identities: impl Iterator<Item = Identity>) -> Result<Vec<Option<i64>>> {
        self.access(|db| {
            // One snapshot, or each look-up would take and release the file's locks.
            let snapshot = db.unchecked_transaction()?;
            let mut select = snapshot.prepare_cached("SELECT digest FROM receipts WHERE identity = ?")?;
            identities
                .map(|identity| Ok(select.query_map([identity.bytes()], |row| row.get(0))?.next().transpose()?))
                .collect()
        })
    }

    /// Those of the files that have a receipt for some place in them.
    pub fn files_with_receipts(&self, file_ids: impl Iterator<Item = u64>) -> Result<Vec<u64>> {
        self.access(|db| {
            let snapshot = db.unchecked_transaction()?;
            let mut select = snapshot.prepare_cached("SELECT 1 FROM receipts WHERE identity BETWEEN ? AND ?")?;
            let mut found = Vec::new();
            for id in file_ids {
                if select.exists(places_in(id))? {
                    found.push(id);
                }
            }
            Ok(found)
        })
    }

    /// Drops the receipts that name places in files which have left the spool.
    pub fn forget_files(&self, file_ids: &[u64]) -> Result<()> {
        self.transact(|db| {
            let sql = "DELETE FROM receipts WHERE identity BETWEEN ? AND ?";
            file_ids.iter().try_for_each(|&id| db.run(sql, places_in(id)).map(drop))
        })
    }

    pub fn keys_with_notices(&self, agent: &AgentId) -> Result<HashSet<SessionKey>> {
        self.access(|db| db.all("SELECT DISTINCT key FROM notices WHERE agent = ?", [agent], |row: &Row| row.get(0)))
    }

    pub fn notices(&self, agent: &AgentId, key: &SessionKey) -> Result<Vec<Notice>> {
        let read = |row: &Row| Ok(Notice { at: row.get(0)?, text: row.get(1)? });
        self.access(|db| {
            db.all("SELECT at, text FROM notices WHERE agent = ? AND key = ? ORDER BY id", params![agent, key], read)
        })
    }

    /// When a plan that followed a delivery last left the agent over `maxEntries`.
    pub fn cap_unmet_at(&self, agent: &AgentId) -> Result<Option<Timestamp>> {
        self.mark(&cap_mark(agent))
    }

    pub fn note_cap_unmet(&self, agent: &AgentId, now: Timestamp) -> Result<()> {
        self.set_mark(&cap_mark(agent), now)
    }

    pub fn note_cap_met(&self, agent: &AgentId) -> Result<()> {
        if self.cap_unmet_at(agent)?.is_some() {
            self.clear_mark(&cap_mark(agent))?;
        }
        Ok(())
    }

    pub fn correspondents(&self, agent: &AgentId, key: &SessionKey) -> Result<Vec<Correspondent>> {
        let read = |row: &Row| Ok(Correspondent { channel: row.get(0)?, account: row.get(1)?, peer: row.get(2)? });
        self.access(|db| {
            db.all(
                "SELECT channel, account, peer FROM correspondents WHERE agent = ? AND key = ?",
                params![agent, key],
                read,
            )
        })
    }

    pub fn add_correspondent(&self, agent: &AgentId, key: &SessionKey, who: &Correspondent) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO correspondents VALUES (?, ?, ?, ?, ?)";
        self.access(|db| db.run(sql, params![agent, key, who.channel, who.account, who.peer]).map(drop))
    }
}
