//! The rows that a deletion leaves, and that an erasure takes too.

use std::collections::HashSet;

use rusqlite::Row;

use super::cascade::quoted;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::journal::Erasure;
use crate::model::erased::TEXT_IN_ENTRY;
use crate::model::{SessionId, SessionKey};
use crate::store::{Class, Reader, Writer};

/// The columns by which a table can name a session, and the list that each is looked up in.
const NAMING_COLUMNS: [(&str, &str); 4] =
    [("session_id", "ids"), ("source_session_id", "ids"), ("session_key", "keys"), ("source_session_key", "keys")];
const LISTS: &str = "WITH keys AS (SELECT value FROM json_each(?1)), ids AS (SELECT value FROM json_each(?2))";
/// How many keys and ids one statement takes, and how many addresses: some tens of milliseconds each.
const NAMES_IN_A_STEP: usize = 2000;
const ADDRESSES_IN_A_STEP: usize = 250;

/// The rows of one table that name an erased key or transcript.
#[derive(Debug, PartialEq, serde::Serialize)]
pub struct RowsLeft {
    pub table: String,
    pub rows: u32,
}

fn lists(keys: &[SessionKey], session_ids: &[SessionId]) -> Result<[String; 2]> {
    Ok([serde_json::to_string(keys)?, serde_json::to_string(session_ids)?])
}

/// Each run of the parts of a key behind its first. A peer's id can have colons of its own.
fn runs_of_parts(key: &str) -> impl Iterator<Item = &str> {
    let tails = key.match_indices(':').map(|(colon, _)| &key[colon + 1..]);
    tails.flat_map(|tail| tail.match_indices(':').map(|(colon, _)| &tail[..colon]).chain([tail]))
}

impl Reader {
    /// In the tables whose class passes the test.
    pub fn rows_naming(&self, erasure: &Erasure, is_wanted: impl Fn(Class) -> bool) -> Result<Vec<RowsLeft>> {
        let (lists, mut found) = (lists(&erasure.keys, &erasure.session_ids)?, Vec::new());
        for (table, _) in self.shape.classes().filter(|(_, class)| is_wanted(*class)) {
            let naming = NAMING_COLUMNS.iter().filter(|(column, _)| self.shape.has_column(table, column));
            let conditions: String = naming.map(|(column, list)| format!(" OR {column} IN {list}")).collect();
            let sql = format!("{LISTS} SELECT count(*) FROM {} WHERE false{conditions}", quoted(table));
            if !conditions.is_empty()
                && let Some(rows @ 1..) = self.db.value(&sql, lists.clone())?
            {
                found.push(RowsLeft { table: table.to_owned(), rows });
            }
        }
        Ok(found)
    }

    /// The ids of the people and rooms that the key's transcripts are linked to.
    pub fn peers(&self, key: &SessionKey) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT peer_id FROM session_windows JOIN session_conversations USING (session_id)
            JOIN conversations USING (conversation_id) WHERE session_key = ?";
        self.db.all(sql, [key], |row: &Row| row.get(0))
    }

    /// The ids of the sessions' reply addresses. A deletion has taken the links, so an address is known by its peer: in
    /// a key, or as it was noted.
    pub fn addresses_of(&self, erasure: &Erasure) -> Result<Vec<String>> {
        let keys: Vec<String> = erasure.keys.iter().map(|key| key.to_ascii_lowercase()).collect();
        let in_keys: HashSet<&str> = keys.iter().flat_map(|key| runs_of_parts(key)).collect();
        let noted: HashSet<&str> = erasure.peers.iter().map(String::as_str).collect();
        let is_theirs = |peer: &str| noted.contains(peer) || in_keys.contains(peer.to_ascii_lowercase().as_str());
        let read = |row: &Row| if row.get_ref(1)?.as_str().is_ok_and(is_theirs) { row.get(0) } else { Ok(None) };
        let found: Vec<Option<String>> = self.db.all("SELECT conversation_id, peer_id FROM conversations", [], read)?;
        Ok(found.into_iter().flatten().collect())
    }

    pub fn has_unused_address(&self, peers: &[String]) -> Result<bool> {
        let sql = "SELECT 1 FROM conversations WHERE peer_id IN (SELECT value FROM json_each(?))
            AND conversation_id NOT IN (SELECT conversation_id FROM session_conversations)";
        self.db.any(sql, [serde_json::to_string(peers)?])
    }

    /// Whether the gateway keeps a standing intent that was set in one of the transcripts.
    pub fn has_standing_intents(&self, session_ids: &[SessionId]) -> Result<bool> {
        let sql = "SELECT 1 FROM standing_intents WHERE source_session_id IN (SELECT value FROM json_each(?))";
        Ok(self.shape.has_table("standing_intents") && self.db.any(sql, [serde_json::to_string(session_ids)?])?)
    }

    /// The gateway can index transcripts there, as well as memory notes.
    pub fn has_memory_index(&self) -> Result<bool> {
        Ok(self.shape.has_table("memory_index_chunks") && self.db.any("SELECT 1 FROM memory_index_chunks", [])?)
    }

    /// Whether the memory index or an entry may repeat what a transcript said, as a title does.
    pub fn has_text_beside_transcripts(&self) -> Result<bool> {
        let sql =
            "SELECT 1 FROM session_nodes, json_each(?) field WHERE instr(entry_json, '\"' || field.value || '\":')";
        Ok(self.has_memory_index()? || self.db.any(sql, [serde_json::to_string(&TEXT_IN_ENTRY)?])?)
    }

    /// The sessions that these spawned, or that were forked from them. It reads every node.
    pub fn offspring(&self, keys: &[SessionKey]) -> Result<Vec<SessionKey>> {
        let sql = "WITH keys AS (SELECT value FROM json_each(?)) SELECT session_key FROM session_nodes
            WHERE spawned_by IN keys OR parent_session_key IN keys OR fork_source_session_key IN keys";
        self.db.all(sql, [serde_json::to_string(keys)?], |row: &Row| row.get(0))
    }
}

impl Writer {
    /// Call this once the transcripts are gone.
    pub fn remove_untied_rows(&self, erasure: &Erasure) -> Result<()> {
        self.remove_untied_in_steps(erasure, &self.addresses_of(erasure)?, &mut || Ok(()))
    }

    /// As [`Self::remove_untied_rows`]. It calls `pause` wherever the write lock may be left to others.
    pub fn remove_untied_in_steps(
        &self,
        erasure: &Erasure,
        addresses: &[String],
        pause: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        // One by one, as an archive's row can have megabytes.
        for id in &erasure.session_ids {
            self.db.run("DELETE FROM session_transcript_archives WHERE session_id = ?", [id])?;
            pause()?;
        }
        let (mut keys, mut ids) = (erasure.keys.chunks(NAMES_IN_A_STEP), erasure.session_ids.chunks(NAMES_IN_A_STEP));
        for _ in 0..keys.len().max(ids.len()) {
            let (keys, ids) = (keys.next().unwrap_or_default(), ids.next().unwrap_or_default());
            let lists = lists(keys, ids)?;
            for (table, class) in self.shape.classes() {
                if let Class::Untied(condition) = class {
                    self.db.run(&format!("{LISTS} DELETE FROM {table} WHERE {condition}"), lists.clone())?;
                    pause()?;
                }
            }
            self.remove_leftovers(keys, ids)?;
            pause()?;
        }
        self.remove_addresses(addresses, pause)
    }

    /// An address stays while another session is linked to it.
    fn remove_addresses(&self, addresses: &[String], pause: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let sql = "WITH listed AS (SELECT value FROM json_each(?)) DELETE FROM conversations WHERE conversation_id IN listed
            AND conversation_id NOT IN (SELECT conversation_id FROM session_conversations WHERE conversation_id IN listed)";
        for step in addresses.chunks(ADDRESSES_IN_A_STEP) {
            self.db.run(sql, [serde_json::to_string(step)?])?;
            pause()?;
        }
        Ok(())
    }
}
