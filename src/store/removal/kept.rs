//! Copying the rows that a deletion takes besides the entry and the events, and putting them back.
//!
//! A copy is one zstd frame of JSON lines, and is part of the journal's format: a `table` line, then a `row` line for
//! each of its rows. Parents come before their children.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{BufWriter, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::types::{ToSqlOutput, Value, ValueRef};
use rusqlite::{ErrorCode, Row, params_from_iter};
use serde::{Deserialize, Serialize};

use super::cascade::{Conditions, ForeignKeys, OF_KEY, quoted, quoted_list};
use super::rekey::KEY_COLUMNS;
use crate::base::sqlite::Sql;
use crate::base::{Error, Result};
use crate::journal::KeptRows;
use crate::model::{SessionId, SessionKey, Timestamp};
use crate::store::archives::{compress, for_each_line};
use crate::store::tables::NODES;
use crate::store::transcript::Order;
use crate::store::{Reader, Writer};

/// The archive has their text, so only their places are copied.
const EVENTS: &str = "transcript_events";

/// These follow from the events. Stale ones would keep the gateway from rebuilding its search index, or would say
/// that the events are in cold storage.
const DERIVED: [&str; 4] = [
    "transcript_event_identities",
    "session_transcript_index_state",
    "session_transcript_active_events",
    "session_transcript_cold_archives",
];

/// A deletion takes these, and their progress, although they have no foreign key to it.
const DELIVERIES: &str = "conversation_deliveries";
const OF_SOURCE: &str = "source_session_key = ?1";
const PROGRESS_OF_SOURCE: &str = "scope = 'conversation-progress'
    AND key IN (SELECT operation_id FROM conversation_deliveries WHERE source_session_key = ?1)";

/// An event's `seq` and `created_at`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct EventPlace(pub i64, pub Timestamp);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum KeptLine<'a> {
    Table(Cow<'a, Table>),
    Row(Vec<Cell<'a>>),
    Events(Vec<EventPlace>),
}

#[derive(Clone, Serialize, Deserialize)]
struct Table {
    name: String,
    columns: Vec<String>,
    conflict: Conflict,
}

/// A copy, less the rows of these tables.
pub(super) fn without_tables(kept: &[u8], tables: &[&str]) -> Result<Vec<u8>> {
    let (mut copy, mut is_dropped) = (Vec::new(), false);
    compress(&mut copy, |out| {
        for_each_line(kept, true, |line| {
            match serde_json::from_str(line)? {
                KeptLine::Table(table) => is_dropped = tables.contains(&table.name.as_str()),
                KeptLine::Events(_) => is_dropped = false,
                KeptLine::Row(_) => {}
            }
            if is_dropped { Ok(()) } else { Ok(writeln!(out, "{line}")?) }
        })
    })?;
    Ok(copy)
}

/// What to do if the store has a row with the same key by then.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Conflict {
    Refuse,
    /// The row was not deleted, and is copied only because a deleted one refers to it.
    Skip,
    Replace,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Cell<'a> {
    Null,
    Integer(i64),
    Text(Cow<'a, str>),
    /// As text, since JSON has no infinity.
    Real {
        real: String,
    },
    /// In base64.
    Blob {
        blob: String,
    },
    /// Text that is not UTF-8, in base64.
    Bytes {
        bytes: String,
    },
}

impl<'a> Cell<'a> {
    fn of(value: ValueRef<'a>) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(number) => Self::Integer(number),
            ValueRef::Real(number) => Self::Real { real: number.to_string() },
            ValueRef::Blob(bytes) => Self::Blob { blob: BASE64_STANDARD.encode(bytes) },
            ValueRef::Text(bytes) => match str::from_utf8(bytes) {
                Ok(text) => Self::Text(text.into()),
                Err(_) => Self::Bytes { bytes: BASE64_STANDARD.encode(bytes) },
            },
        }
    }

    fn decoded(self) -> Result<Decoded> {
        let decode = |text: String| BASE64_STANDARD.decode(text).map_err(Error::failed);
        Ok(match self {
            Self::Null => Decoded::Value(Value::Null),
            Self::Integer(number) => Decoded::Value(number.into()),
            Self::Text(text) => Decoded::Value(text.into_owned().into()),
            Self::Real { real } => Decoded::Value(real.parse::<f64>().map_err(Error::failed)?.into()),
            Self::Blob { blob } => Decoded::Value(decode(blob)?.into()),
            Self::Bytes { bytes } => Decoded::Text(decode(bytes)?),
        })
    }
}

/// `Value` can hold no text that is not UTF-8.
enum Decoded {
    Value(Value),
    Text(Vec<u8>),
}

impl rusqlite::ToSql for Decoded {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Value(value) => value.into(),
            Self::Text(bytes) => ValueRef::Text(bytes),
        }))
    }
}

enum CopyStep {
    Rows { table: Table, select: String },
    Events,
}

impl CopyStep {
    /// `None` for an empty table, as most are.
    fn rows(store: &Reader, name: &str, condition: &str, conflict: Conflict) -> Result<Option<Self>> {
        if !store.shape.has_table(name)
            || !store.db.prepare(&format!("SELECT 1 FROM {} NOT INDEXED", quoted(name)))?.exists([])?
        {
            return Ok(None);
        }
        let mut columns = store.columns(name)?;
        if name == NODES {
            // The history's record has the entry.
            columns.retain(|column| column != "entry_json");
        }
        let select = format!("SELECT {} FROM {} WHERE {condition}", quoted_list(&columns), quoted(name));
        Ok(Some(Self::Rows { table: Table { name: name.to_owned(), columns, conflict }, select }))
    }

    /// Fails if an index hides rows from it. The events are checked as they are read.
    fn check(&self, store: &Reader) -> Result<()> {
        match self {
            Self::Rows { table, .. } => store.check_indexes_of(&table.name),
            Self::Events => Ok(()),
        }
    }
}

/// Copies rows within one transaction, to which no row may be added meanwhile. It reads the schema once.
pub struct RowCopier<'a> {
    store: &'a Reader,
    of_key: Vec<CopyStep>,
    of_transcript: Vec<CopyStep>,
    of_deliveries: Vec<CopyStep>,
    /// The table has no index by key, so it is scanned only for these.
    keys_with_deliveries: HashSet<SessionKey>,
}

impl<'a> RowCopier<'a> {
    /// For the rows of these keys.
    pub fn new<'k>(store: &'a Reader, keys: impl IntoIterator<Item = &'k SessionKey>) -> Result<Self> {
        let must_check = !keys.into_iter().all(|key| store.has_checked(key));
        if must_check {
            store.check_listing()?;
        }
        let keys = ForeignKeys::of(store);
        let (of_key, of_transcript) = (keys.of_key(), keys.of_transcript());
        let steps = |conditions: &Conditions| -> Result<Vec<CopyStep>> {
            let mut steps = Vec::new();
            for (name, condition) in conditions.iter().filter(|(name, _)| !DERIVED.contains(&name.as_str())) {
                let conflict = if name == NODES { Conflict::Replace } else { Conflict::Refuse };
                if name == EVENTS {
                    steps.push(CopyStep::Events);
                } else if let Some(rows) = CopyStep::rows(store, name, condition, conflict)? {
                    for (parent, referred_to) in keys.parents_of(name, condition) {
                        if !of_key.contains_key(&parent) && !of_transcript.contains_key(&parent) {
                            steps.extend(CopyStep::rows(store, &parent, &referred_to, Conflict::Skip)?);
                        }
                    }
                    steps.push(rows);
                }
            }
            if must_check {
                steps.iter().try_for_each(|step| step.check(store))?;
            }
            Ok(steps)
        };
        let (mut of_deliveries, mut keys_with_deliveries) = (Vec::new(), HashSet::new());
        if store.shape.has_table(DELIVERIES) {
            let tables = [(DELIVERIES, OF_SOURCE), ("cache_entries", PROGRESS_OF_SOURCE)];
            of_deliveries = steps(&tables.into_iter().map(|(name, picked)| (name.into(), picked.into())).collect())?;
            let sql =
                "SELECT DISTINCT source_session_key FROM conversation_deliveries WHERE source_session_key NOT NULL";
            keys_with_deliveries = store.db.all(sql, [], |row: &Row| row.get(0))?;
        }
        Ok(Self {
            store,
            of_key: steps(&of_key)?,
            of_transcript: steps(&of_transcript)?,
            of_deliveries,
            keys_with_deliveries,
        })
    }

    /// What goes with the key itself. `session_id` is its current session.
    pub fn key(&self, key: &SessionKey, session_id: &SessionId) -> Result<KeptRows> {
        let deliveries = self.of_deliveries.iter().filter(|_| self.keys_with_deliveries.contains(key));
        Ok(KeptRows {
            key: key.clone(),
            session_id: session_id.clone(),
            transcript_id: None,
            events: self.store.events_held(session_id)?,
            rows: self.store.copy(self.of_key.iter().chain(deliveries), key)?,
        })
    }

    /// What goes with one of the key's transcripts.
    pub fn transcript(&self, key: &SessionKey, session_id: &SessionId, transcript_id: &SessionId) -> Result<KeptRows> {
        Ok(KeptRows {
            key: key.clone(),
            session_id: session_id.clone(),
            transcript_id: Some(transcript_id.clone()),
            events: self.store.events_held(transcript_id)?,
            rows: self.store.copy(&self.of_transcript, transcript_id)?,
        })
    }
}

fn write_line(sink: &mut impl Write, line: &KeptLine) -> Result<()> {
    serde_json::to_writer(&mut *sink, line)?;
    Ok(sink.write_all(b"\n")?)
}

/// A copy as it would be had it been made under the key `to`. One that is damaged stays as it is, for `restore` to say so.
pub fn with_key(rows: &[u8], from: &SessionKey, to: &SessionKey) -> Vec<u8> {
    let (mut copy, mut columns) = (Vec::new(), Vec::new());
    let written = compress(&mut copy, |mut frame| {
        for_each_line(rows, true, |json| {
            let mut line = serde_json::from_str(json)?;
            match &mut line {
                KeptLine::Table(table) => columns.clone_from(&table.columns),
                KeptLine::Row(cells) => {
                    for (_, cell) in columns.iter().zip(cells).filter(|(name, _)| KEY_COLUMNS.contains(&name.as_str()))
                    {
                        if matches!(cell, Cell::Text(key) if key == from.as_str()) {
                            *cell = Cell::Text(to.to_string().into());
                        }
                    }
                }
                KeptLine::Events(_) => {}
            }
            write_line(&mut frame, &line)
        })
    });
    if written.is_ok() { copy } else { rows.to_vec() }
}

impl Reader {
    /// None if there is no such table. Generated columns are left out.
    fn columns(&self, table: &str) -> Result<Vec<String>> {
        self.db.all("SELECT name FROM pragma_table_info(?)", [table], |row: &Row| row.get(0))
    }

    /// How many lines an archive of the transcript has to have.
    pub fn events_held(&self, session_id: &SessionId) -> Result<i64> {
        let count = |sql| Ok(self.db.value(sql, [session_id])?.unwrap_or(0));
        let stored: Result<i64> = count("SELECT count(*) FROM transcript_events WHERE session_id = ?");
        match stored? {
            0 if self.shape.has_table("session_transcript_cold_archives") => {
                count("SELECT event_count FROM session_transcript_cold_archives WHERE session_id = ?")
            }
            stored => Ok(stored),
        }
    }

    /// A copy of the key's rows in these tables, which takes the place of what is there when it is put back.
    pub(in crate::store) fn copy_to_replace(&self, tables: &[&str], key: &SessionKey) -> Result<Vec<u8>> {
        let steps = tables.iter().map(|table| CopyStep::rows(self, table, OF_KEY, Conflict::Replace));
        let steps = steps.collect::<Result<Vec<_>>>()?;
        if !self.has_checked(key) {
            steps.iter().flatten().try_for_each(|step| step.check(self))?;
        }
        self.copy(steps.iter().flatten(), key)
    }

    fn copy<'a>(&self, steps: impl IntoIterator<Item = &'a CopyStep>, parameter: &str) -> Result<Vec<u8>> {
        let mut copy = Vec::new();
        compress(&mut copy, |frame| {
            let mut sink = BufWriter::new(frame);
            for step in steps {
                match step {
                    CopyStep::Rows { table, select } => self.copy_rows(table, select, parameter, &mut sink)?,
                    CopyStep::Events => {
                        let mut places = Vec::new();
                        self.walk(
                            &SessionId::new(parameter),
                            "coalesce(stored.created_at, 0)",
                            Order::OldestFirst,
                            |row| {
                                places.push(EventPlace(row.get(0)?, row.get(1)?));
                                Ok(true)
                            },
                        )?;
                        write_line(&mut sink, &KeptLine::Events(places))?;
                    }
                }
            }
            Ok(sink.flush()?)
        })?;
        Ok(copy)
    }

    fn copy_rows(&self, table: &Table, select: &str, parameter: &str, sink: &mut impl Write) -> Result<()> {
        let mut select = self.db.prepare_cached(select)?;
        let mut rows = select.query([parameter])?;
        let mut heading = Some(KeptLine::Table(Cow::Borrowed(table)));
        while let Some(row) = rows.next()? {
            if let Some(heading) = heading.take() {
                write_line(sink, &heading)?;
            }
            let cells = (0..table.columns.len()).map(|column| row.get_ref(column).map(Cell::of));
            write_line(sink, &KeptLine::Row(cells.collect::<rusqlite::Result<_>>()?))?;
        }
        Ok(())
    }
}

impl Writer {
    /// Inserts rows that belong to no transcript. The key's node must exist. Returns what could not be put back, in words.
    pub fn put_back(&self, rows: &[u8]) -> Result<Vec<String>> {
        self.put_back_transcript(rows, &|| Ok(()), |_| Ok(()))
    }

    /// As [`Self::put_back`]. It calls `put_events` when their turn has come, and `after_row` once the window is there.
    pub fn put_back_transcript(
        &self,
        rows: &[u8],
        after_row: &dyn Fn() -> Result<()>,
        mut put_events: impl FnMut(&[EventPlace]) -> Result<()>,
    ) -> Result<Vec<String>> {
        if for_each_line(rows, true, |_| Ok(())).is_err() {
            return Ok(vec!["the journal's copy of its other rows is damaged".into()]);
        }
        let (mut current, mut problems) = (None, Vec::new());
        for_each_line(rows, true, |line| {
            match serde_json::from_str(line)? {
                KeptLine::Table(table) => current = Some((self.columns(&table.name)?, table.into_owned())),
                KeptLine::Events(places) => put_events(&places)?,
                KeptLine::Row(cells) => {
                    let (present, table) = current.as_ref().ok_or_else(|| Error::failed("a kept row has no table"))?;
                    self.insert(table, present, cells, &mut problems)?;
                    if matches!(table.conflict, Conflict::Refuse) {
                        after_row()?;
                    }
                }
            }
            Ok(())
        })?;
        problems.dedup();
        Ok(problems)
    }

    /// `present` are the table's columns now. A gateway's upgrade may have changed them since the copy was made.
    fn insert(&self, table: &Table, present: &[String], cells: Vec<Cell>, problems: &mut Vec<String>) -> Result<()> {
        let name = &table.name;
        if present.is_empty() {
            problems.push(format!("the store no longer has the table {name}"));
            return Ok(());
        }
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        for (column, cell) in table.columns.iter().zip(cells) {
            if present.contains(column) {
                columns.push(column.clone());
                values.push(cell.decoded()?);
            } else if !matches!(cell, Cell::Null) {
                problems.push(format!("the store no longer has the column {name}.{column}"));
            }
        }
        if name == NODES {
            columns.push("entry_json".into());
            values.push(Decoded::Value("{}".to_owned().into()));
        }
        let (list, marks) =
            (quoted_list(&columns), (1..=columns.len()).map(|n| format!("?{n}")).collect::<Vec<_>>().join(", "));
        let on_conflict = match table.conflict {
            Conflict::Refuse => String::new(),
            Conflict::Skip => "ON CONFLICT DO NOTHING".into(),
            Conflict::Replace => format!("ON CONFLICT DO UPDATE SET ({list}) = ({marks})"),
        };
        let sql = format!("INSERT INTO {} ({list}) VALUES ({marks}) {on_conflict}", quoted(name));
        match self.db.prepare_cached(&sql)?.execute(params_from_iter(values)) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => {
                problems.push(format!("a row no longer fits into {name} ({error})"));
                Ok(())
            }
            other => Ok(other.map(drop)?),
        }
    }
}
