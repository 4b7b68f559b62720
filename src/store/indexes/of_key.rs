//! The checks for one key, which cost no more in a large store than in a small one.
//!
//! A small table is compared whole. In a large one, each way to the key's rows must lead to the same ones, and what
//! one table names, the next must have. Only a sign of damage starts the whole comparison. That can overlook a row
//! which no index leads to and nothing names. But no removal reaches such a row either, so it is not lost.

use std::collections::BTreeSet;
use std::time::Instant;

use rusqlite::{Row, params};

use super::{LISTING, SOUND_FOR};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{SessionId, SessionKey};
use crate::policy::Facts;
use crate::store::Reader;
use crate::store::removal::quoted;
use crate::store::tables::{COLD, EVENTS, NODES, WINDOWS};

/// Comparing so many rows with an index takes about a millisecond.
const SMALL_TABLE_ROWS: i64 = 10_000;

/// By table, what suggests that an index of it has lost an entry. `?1` is the key, and `named.value` each of the
/// transcripts that it names. A `+` keeps SQLite from using that column's index.
const SIGNS: [(&str, &str); 9] = [
    (
        NODES,
        "EXISTS (SELECT 1 FROM session_windows WHERE session_key = ?1)
            AND NOT EXISTS (SELECT 1 FROM session_nodes WHERE session_key = ?1)",
    ),
    (
        NODES,
        "EXISTS (SELECT 1 FROM session_nodes WHERE session_key = ?1 AND +current_session_id = named.value)
            != EXISTS (SELECT 1 FROM session_nodes WHERE +session_key = ?1 AND current_session_id = named.value)",
    ),
    (
        WINDOWS,
        "(named.value IN (SELECT session_id FROM session_windows WHERE session_key = ?1))
            != EXISTS (SELECT 1 FROM session_windows WHERE +session_key = ?1 AND session_id = named.value)",
    ),
    (
        WINDOWS,
        "EXISTS (SELECT 1 FROM transcript_events WHERE session_id = named.value)
            AND NOT EXISTS (SELECT 1 FROM session_windows WHERE session_id = named.value)",
    ),
    (
        EVENTS,
        "(SELECT count(*) FROM transcript_events WHERE session_id = named.value) < max(
            (SELECT coalesce(max(seq) + 1, 0) FROM transcript_events WHERE session_id = named.value),
            (SELECT count(*) FROM transcript_event_identities WHERE session_id = named.value))",
    ),
    (
        COLD,
        "EXISTS (SELECT 1 FROM session_windows WHERE session_id = named.value)
            AND NOT EXISTS (SELECT 1 FROM transcript_events WHERE session_id = named.value)
            AND NOT EXISTS (SELECT 1 FROM session_transcript_cold_archives WHERE session_id = named.value)",
    ),
    (
        "transcript_rewrite_watermarks",
        "EXISTS (SELECT 1 FROM transcript_events WHERE session_id = named.value)
            AND NOT EXISTS (SELECT 1 FROM transcript_rewrite_watermarks WHERE session_id = named.value)",
    ),
    (
        "session_conversations",
        "EXISTS (SELECT 1 FROM session_windows WHERE session_id = named.value AND primary_conversation_id NOT NULL)
            AND NOT EXISTS (SELECT 1 FROM session_conversations WHERE session_id = named.value)",
    ),
    (
        "conversations",
        "EXISTS (SELECT 1 FROM session_conversations AS link WHERE link.session_id = named.value
            AND NOT EXISTS (SELECT 1 FROM conversations WHERE conversation_id = link.conversation_id))",
    ),
];

impl Reader {
    /// As [`Self::check_listing`], for the key's entry and the list of its transcripts.
    pub fn check_key(&self, key: &SessionKey) -> Result<()> {
        self.check_key_in(LISTING, key)
    }

    /// As [`Self::check_session_tables`], for the key's rows. Archiving and copying those then compares no more tables.
    pub fn check_rows_of_key(&self, key: &SessionKey) -> Result<()> {
        self.check_key_in(self.session_tables(), key)?;
        let names = self.windows(key)?.into_iter().map(|window| window.session_id.into()).chain([key.to_string()]);
        let until = Instant::now() + SOUND_FOR;
        self.comparisons.checked.lock().extend(names.map(|name| (name, until)));
        Ok(())
    }

    /// Whether [`Self::check_rows_of_key`] has just passed this key, or the one with this transcript.
    pub(in crate::store) fn has_checked(&self, name: &str) -> bool {
        self.comparisons.checked.lock().get(name).is_some_and(|until| Instant::now() < *until)
    }

    fn check_key_in<'a>(&self, tables: impl IntoIterator<Item = &'a str>, key: &SessionKey) -> Result<()> {
        let named = self.named_transcripts(key);
        for table in tables {
            // If a look-up fails, the comparison tells whether damage is the cause.
            let seems_sound = named.as_ref().is_ok_and(|named| self.seems_sound(table, key, named) == Ok(true));
            if !seems_sound {
                self.check_indexes_of(table)?;
            }
        }
        Ok(())
    }

    /// The key's transcripts, and those that they or its entry name. Some may be gone, or another key's.
    pub fn named_transcripts(&self, key: &SessionKey) -> Result<BTreeSet<SessionId>> {
        let sql = "SELECT session_id, previous_session_id FROM session_windows WHERE session_key = ?1
            UNION ALL SELECT current_session_id, NULL FROM session_nodes WHERE session_key = ?1";
        let pairs: Vec<[Option<SessionId>; 2]> = self.db.all(sql, [key], |row: &Row| Ok([row.get(0)?, row.get(1)?]))?;
        // A damaged entry names nothing.
        let facts = self.entry(key).ok().flatten().map(|entry| Facts::of(&entry));
        let in_entry = facts.into_iter().flat_map(|facts| facts.other_windows.into_iter().chain([facts.session_id]));
        Ok(pairs.into_iter().flatten().flatten().chain(in_entry).collect())
    }

    /// False if the table is to be compared whole.
    fn seems_sound(&self, table: &str, key: &SessionKey, named: &BTreeSet<SessionId>) -> Result<bool> {
        let sql = "SELECT list.name, lower(part.name) FROM pragma_index_list(?) list, pragma_index_info(list.name) part
            WHERE NOT list.partial AND part.seqno = 0";
        let indexes: Vec<(String, Option<String>)> = self.db.all(sql, [table], |row: &Row| row.try_into())?;
        if indexes.is_empty() {
            return Ok(true);
        }
        match self.most_rows(table)? {
            0 => return Ok(true),
            ..=SMALL_TABLE_ROWS => return Ok(false),
            _ => {}
        }
        let ids = serde_json::to_string(named)?;
        for (_, sign) in SIGNS.iter().filter(|(of, _)| *of == table) {
            if self.db.any(&format!("SELECT 1 FROM json_each(?2) AS named WHERE {sign}"), params![key, ids])? {
                return Ok(false);
            }
        }
        let agree = |column: &str, values: &str| {
            let by_column = indexes.iter().filter(|(_, first)| first.as_deref() == Some(column));
            self.lead_to_same_rows(table, by_column.map(|(index, _)| index.as_str()), column, values)
        };
        Ok(agree("session_key", &serde_json::to_string(&[key])?)? && agree("session_id", &ids)?)
    }

    /// Whether each index leads to the same rows for the JSON list `values`, and no row beside those has such a value
    /// too. Rows that were written together lie together.
    fn lead_to_same_rows<'a>(
        &self,
        table: &str,
        indexes: impl Iterator<Item = &'a str>,
        column: &str,
        values: &str,
    ) -> Result<bool> {
        let (table, has_value) = (quoted(table), format!("{column} IN (SELECT value FROM json_each(?1))"));
        let mut found: Option<Vec<i64>> = None;
        for index in indexes {
            let sql = format!("SELECT rowid FROM {table} INDEXED BY {} WHERE {has_value}", quoted(index));
            let mut rowids: Vec<i64> = self.db.all(&sql, [values], |row: &Row| row.get(0))?;
            rowids.sort_unstable();
            if found.as_ref().is_some_and(|found| *found != rowids) {
                return Ok(false);
            }
            found = Some(rowids);
        }
        let Some(found) = found.filter(|found| !found.is_empty()) else { return Ok(true) };
        let beside = found.iter().flat_map(|rowid| [rowid.saturating_sub(1), rowid.saturating_add(1)]);
        let beside = Vec::from_iter(beside.filter(|rowid| found.binary_search(rowid).is_err()));
        let sql = format!(
            "SELECT 1 FROM {table} NOT INDEXED WHERE rowid IN (SELECT value FROM json_each(?2)) AND {has_value}"
        );
        Ok(!self.db.any(&sql, params![values, serde_json::to_string(&beside)?])?)
    }

    /// The table has no more rows than this. It takes two look-ups, and fails for a table without rowids.
    pub(in crate::store) fn most_rows(&self, table: &str) -> Result<i64> {
        let rows = format!("FROM {} NOT INDEXED", quoted(table));
        let sql = format!("SELECT (SELECT max(rowid) {rows}) - (SELECT min(rowid) {rows}) + 1");
        Ok(self.db.value(&sql, [])?.unwrap_or(0))
    }
}
