//! Telling whether the indexes lead to every row.
//!
//! SQLite reports no error when an index has lost entries: it returns fewer rows. Comparing an index with its table
//! reads the whole table. So for the events, which are most of a store, that is done only when something else in the
//! store says that a transcript has more than was found.

mod of_key;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::{Row, params};

use super::Reader;
use super::removal::quoted;
use super::tables::{COLD, COLD_CHUNKS, EVENTS, NODES, SNAPSHOTS, WINDOWS};
use crate::base::sqlite::Sql;
use crate::base::{Context, Error, Fault, Result};
use crate::model::SessionId;

/// Those that say which sessions and transcripts there are, and where.
const LISTING: [&str; 6] = [NODES, WINDOWS, SNAPSHOTS, COLD, COLD_CHUNKS, "session_transcript_archives"];

/// One job's batches share a comparison.
const SOUND_FOR: Duration = Duration::from_secs(300);
/// A worker that keeps running notices soon that the store was mended.
const DAMAGED_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Comparisons {
    /// By table: until when the last comparison counts, and how it went.
    tables: Mutex<HashMap<String, (Instant, Result<()>)>>,
    /// By key or session id: until when the check of its rows counts.
    checked: Mutex<HashMap<String, Instant>>,
}

/// The rows of a transcript that the index has led to.
#[derive(Default)]
pub(super) struct Found {
    rows: i64,
    /// The `seq` and the rowid of the newest.
    last: Option<(i64, i64)>,
}

impl Found {
    pub fn add(&mut self, seq: i64, rowid: i64) {
        self.rows += 1;
        self.last = self.last.max(Some((seq, rowid)));
    }
}

impl Reader {
    /// Fails unless a listing of the sessions and their transcripts is complete.
    pub fn check_listing(&self) -> Result<()> {
        LISTING.into_iter().try_for_each(|table| self.check_indexes_of(table))
    }

    /// As [`Self::check_listing`], and for the events too. It reads most of the store.
    pub fn check_transcripts(&self) -> Result<()> {
        self.check_listing().and_then(|()| self.check_indexes_of(EVENTS))
    }

    /// Every table that can hold something of a session.
    pub fn check_session_tables(&self) -> Result<()> {
        self.check_transcripts().and_then(|()| self.session_tables().try_for_each(|table| self.check_indexes_of(table)))
    }

    fn session_tables(&self) -> impl Iterator<Item = &str> {
        self.shape.classes().filter(|(_, class)| class.is_written()).map(|(table, _)| table)
    }

    pub(super) fn check_indexes_of(&self, table: &str) -> Result<()> {
        let known = self.comparisons.tables.lock().get(table).filter(|(until, _)| Instant::now() < *until).cloned();
        if let Some((_, result)) = known {
            return result;
        }
        let result = self.compare(table).at(&self.paths.database);
        let span = match &result {
            Ok(()) => SOUND_FOR,
            Err(error) if error.fault == Fault::Damaged => DAMAGED_FOR,
            Err(_) => Duration::ZERO,
        };
        self.comparisons.tables.lock().insert(table.to_owned(), (Instant::now() + span, result.clone()));
        result
    }

    fn compare(&self, table: &str) -> Result<()> {
        let sql = "SELECT name FROM pragma_index_list(?) WHERE NOT partial";
        let indexes: Vec<String> = self.db.all(sql, [table], |row: &Row| row.get(0))?;
        if indexes.is_empty() {
            return Ok(());
        }
        let count = |what: &str, how: &str| -> Result<i64> {
            let sql = format!("SELECT count({what}) FROM {} {how}", quoted(table));
            Ok(self.db.query_row(&sql, [], |row| row.get(0))?)
        };
        let rows = count("*", "NOT INDEXED").context(|| format!("table {table}"))?;
        for index in indexes {
            // For `count(*)` SQLite would choose the index itself.
            match count("1", &format!("INDEXED BY {}", quoted(&index))) {
                Ok(entries) if entries == rows => {}
                Ok(entries) => {
                    return Err(Error::damaged_index(format!(
                        "the index {index} has {entries} entries for the {rows} rows of {table}"
                    )));
                }
                Err(error) if error.fault == Fault::Damaged => {
                    return Err(Error::unreadable_index(format!("the index {index} of {table} cannot be read")));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Fails if the table has other events of the transcript than those found.
    pub(super) fn check_found(&self, session_id: &SessionId, found: &Found) -> Result<()> {
        let identities = "SELECT count(*) FROM transcript_event_identities WHERE session_id = ?";
        // Events count from 0, but nothing says that a gateway leaves no gap.
        if found.last.is_some_and(|(seq, _)| seq != found.rows - 1) {
            self.check_indexes_of(EVENTS)?;
        }
        if self.db.value(identities, [session_id])? > Some(found.rows) {
            return self.count_without_index(session_id);
        }
        self.check_end(session_id, found)
    }

    /// Fails if the transcript goes on behind the newest event found. It takes a few look-ups.
    pub(super) fn check_end(&self, session_id: &SessionId, found: &Found) -> Result<()> {
        let (seq, rowid) = found.last.unwrap_or((-1, -1));
        let next_row =
            "SELECT 1 FROM transcript_events NOT INDEXED WHERE rowid = ?3 + 1 AND session_id = ?1 AND seq > ?2";
        let mut goes_on = self.db.any(next_row, params![session_id, seq, rowid])?;
        // A starter has no index by `seq`, and would read all of the transcript's identities.
        if !self.is_starter() || found.rows == 0 {
            let later = "SELECT 1 FROM transcript_event_identities WHERE session_id = ? AND seq > ?";
            goes_on |= self.db.any(later, params![session_id, seq])?;
        }
        if goes_on { self.count_without_index(session_id) } else { Ok(()) }
    }

    fn count_without_index(&self, session_id: &SessionId) -> Result<()> {
        self.check_indexes_of(EVENTS)?;
        let count = |how| -> Result<Option<i64>> {
            self.db.value(&format!("SELECT count(*) FROM transcript_events {how} WHERE session_id = ?"), [session_id])
        };
        if count("NOT INDEXED")? == count("")? { Ok(()) } else { Err(self.misled(session_id)) }
    }

    pub(super) fn misled(&self, session_id: &SessionId) -> Error {
        let path = self.paths.database.display();
        Error::damaged_index(format!("{path}: the index of {EVENTS} does not lead to the events of {session_id}"))
    }

    /// SQLite's word for damage does not say whether a table has it, or only an index.
    pub(super) fn diagnose(&self, error: Error) -> Error {
        if error.fault == Fault::Damaged { self.check_transcripts().err().unwrap_or(error) } else { error }
    }
}
