//! A store's real structure. It chooses the statements, and says whether the store may be written at all.
//!
//! Gateways add tables and columns under one schema number, and keep one number over many releases. So the number
//! can forbid a write, but never permits one.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rusqlite::{Connection, Row};

use super::schema::STARTER_TABLES;
use super::tables::{self, Class, EVENTS, FILLED, NODES, SEARCH, SEARCH_IDS};
use crate::base::sqlite::{Sql, user_version};
use crate::base::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// No session tables: a new file, or one in which 2026.7 keeps other things.
    #[default]
    Bare,
    /// A stub. The sessions are in PostgreSQL.
    Postgres,
    /// Our own tables under version 1, which a gateway's first start adopts.
    Starter,
    Gateways,
}

/// How a transcript's rows are found in the search index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SearchIndex {
    Absent,
    /// By scanning it.
    Plain,
    /// Through a table of row ids, whose trigger deletes from it.
    Mapped,
}

/// What keeps a store from being written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unfamiliar {
    LaterVersion,
    LaterColumn { table: String, column: String },
    MissingColumn { table: String, column: String },
    RequiredColumn { table: String, column: String },
    Trigger { table: String, name: String },
    ForeignKey { table: String, parent: String },
}

impl fmt::Display for Unfamiliar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LaterVersion => f.write_str("it is of a later release"),
            Self::LaterColumn { table, column } => write!(f, "it has {table}.{column}, of a later release"),
            Self::MissingColumn { table, column } => write!(f, "it lacks {table}.{column}"),
            Self::RequiredColumn { table, column } => write!(f, "it requires the unknown column {table}.{column}"),
            Self::Trigger { table, name } => write!(f, "it has the unknown trigger {name} on {table}"),
            Self::ForeignKey { table, parent } => write!(f, "it has an unknown foreign key from {table} to {parent}"),
        }
    }
}

#[derive(Debug)]
struct Column {
    name: String,
    /// An insert has to give it a value.
    is_required: bool,
}

#[derive(Debug)]
struct Table {
    /// Empty for a virtual table, whose module we may lack, and for one that only holds the data of such a table.
    columns: Vec<Column>,
    class: Class,
}

/// Names are in lower case.
#[derive(Debug)]
pub(super) struct ForeignKey {
    pub child: String,
    pub columns: Vec<String>,
    pub parent: String,
    pub parent_columns: Vec<String>,
    pub cascades: bool,
    /// A parent cannot be deleted while it has children.
    restricts: bool,
}

#[derive(Debug, Default)]
pub struct Shape {
    pub format: Format,
    /// `None` if the store may be written.
    pub unfamiliar: Option<Unfamiliar>,
    pub(super) foreign_keys: Vec<ForeignKey>,
    version: i64,
    tables: BTreeMap<String, Table>,
}

/// Equal revisions of one file have the same shape. Both numbers are in its header, so they cost next to nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Revision {
    /// SQLite adds to it with every change of the schema.
    cookie: i64,
    version: i64,
}

impl Revision {
    pub fn of(db: &Connection) -> Result<Self> {
        Ok(Self { cookie: db.value("PRAGMA schema_version", [])?.unwrap_or(0), version: user_version(db)? })
    }
}

impl Shape {
    /// Reading a shape takes twice as long as opening the store, and all agents' stores are usually alike. So the
    /// last one serves again if its definitions are the same, word for word.
    pub(super) fn of(db: &Connection) -> Result<Arc<Self>> {
        static LAST: Mutex<Option<(String, Arc<Shape>)>> = Mutex::new(None);
        let version = user_version(db)?;
        let definitions = db.value("SELECT group_concat(sql, ';') FROM sqlite_schema", [])?.unwrap_or_default();
        if let Some((known, shape)) = &*LAST.lock()
            && (known, shape.version) == (&definitions, version)
        {
            return Ok(Arc::clone(shape));
        }
        let shape = Arc::new(Self::read(db, version)?);
        *LAST.lock() = Some((definitions, Arc::clone(&shape)));
        Ok(shape)
    }

    fn read(db: &Connection, version: i64) -> Result<Self> {
        let (tables, foreign_keys) = (read_tables(db)?, read_foreign_keys(db)?);
        let mut shape = Self { version, tables, foreign_keys, ..Self::default() };
        shape.format = match (version, shape.has_table(NODES)) {
            _ if shape.has_table(tables::POSTGRES_ANCHOR) => Format::Postgres,
            (0 | 1, false) => Format::Bare,
            (version, false) => {
                return Err(Error::failed(format!(
                    "schema {version} keeps sessions in a form that this release cannot read"
                )));
            }
            (1, true) => Format::Starter,
            (_, true) => Format::Gateways,
        };
        if shape.has_sessions() {
            shape.mark_tied_tables();
            shape.unfamiliar = shape.find_unfamiliar(db)?;
        }
        Ok(shape)
    }

    pub(super) fn version(&self) -> i64 {
        self.version
    }

    pub fn has_sessions(&self) -> bool {
        matches!(self.format, Format::Starter | Format::Gateways)
    }

    /// As the database of 2026.7 has.
    pub fn has_other_tables_than_a_starter(&self) -> bool {
        !starter_tables().is_ok_and(|own| self.tables.keys().all(|name| own.contains_key(name)))
    }

    pub fn describe(&self) -> String {
        let untested = if self.unfamiliar.is_some() { " (untested)" } else { "" };
        match self.format {
            Format::Bare => "no session tables".into(),
            Format::Postgres => "PostgreSQL".into(),
            Format::Starter => format!("starter{untested}"),
            Format::Gateways => format!("schema {}{untested}", self.version()),
        }
    }

    pub(super) fn has_table(&self, name: &str) -> bool {
        self.tables.contains_key(name)
    }

    pub(super) fn has_column(&self, table: &str, column: &str) -> bool {
        self.tables.get(table).is_some_and(|table| table.columns.iter().any(|found| found.name == column))
    }

    /// Every table, in the order of their names.
    pub fn classes(&self) -> impl Iterator<Item = (&str, Class)> {
        self.tables.iter().map(|(name, table)| (name.as_str(), table.class))
    }

    /// Whether the gateway may have stored an event compressed.
    pub(super) fn compresses_events(&self) -> bool {
        self.has_column(EVENTS, "event_zstd")
    }

    pub(super) fn search_index(&self) -> SearchIndex {
        match (self.has_table(SEARCH), self.has_table(SEARCH_IDS)) {
            (false, _) => SearchIndex::Absent,
            (true, false) => SearchIndex::Plain,
            (true, true) => SearchIndex::Mapped,
        }
    }

    /// The `version` in the header of a new transcript. 2026.9.3 began to write 4, and goes on in a 3. Its store is
    /// that of 2026.8.2, so the first sign that 4 is understood is the cold storage of 2026.9.5.
    pub(super) fn transcript_version(&self) -> u8 {
        if self.format == Format::Starter || self.has_table(tables::COLD) { 4 } else { 3 }
    }

    fn class_of(&self, table: &str) -> Class {
        self.tables.get(table).map_or(Class::Unknown, |table| table.class)
    }

    fn mark_tied_tables(&mut self) {
        let mut reached = vec![NODES];
        while let Some(name) = reached.pop() {
            if let Some(table) = self.tables.get_mut(name).filter(|table| table.class == Class::Unknown) {
                table.class = Class::Tied;
                let to_children = self.foreign_keys.iter().filter(|key| key.cascades && key.parent == name);
                reached.extend(to_children.map(|key| key.child.as_str()));
            }
        }
    }

    fn find_unfamiliar(&self, db: &Connection) -> Result<Option<Unfamiliar>> {
        if self.version() > tables::LAST_WRITTEN_VERSION {
            return Ok(Some(Unfamiliar::LaterVersion));
        }
        let later = tables::LATER_SIGNS.iter().find(|(table, column)| self.has_column(table, column));
        let later =
            later.map(|&(table, column)| Unfamiliar::LaterColumn { table: table.into(), column: column.into() });
        let (missing, trigger) = (self.missing_column()?, self.unknown_trigger(db)?);
        Ok(later.or(missing).or(trigger).or_else(|| self.unknown_required_column()).or_else(|| self.unknown_key()))
    }

    /// Our statements name the starter's columns, and those that they fill in the tables that not every store has.
    fn missing_column(&self) -> Result<Option<Unfamiliar>> {
        let in_every_store = starter_tables()?
            .iter()
            .flat_map(|(name, table)| table.columns.iter().map(|column| (name.as_str(), column.name.as_str())));
        let present = FILLED.iter().filter(|filled| self.has_table(filled.name));
        let filled = present.flat_map(|filled| filled.columns.iter().map(|column| (filled.name, *column)));
        let missing = in_every_store.chain(filled).find(|(table, column)| !self.has_column(table, column));
        Ok(missing.map(|(table, column)| Unfamiliar::MissingColumn { table: table.into(), column: column.into() }))
    }

    fn unknown_required_column(&self) -> Option<Unfamiliar> {
        FILLED.iter().find_map(|filled| {
            let mut required = self.tables.get(filled.name)?.columns.iter().filter(|column| column.is_required);
            let unknown = required.find(|column| !filled.columns.contains(&column.name.as_str()))?;
            Some(Unfamiliar::RequiredColumn { table: filled.name.into(), column: unknown.name.clone() })
        })
    }

    fn unknown_trigger(&self, db: &Connection) -> Result<Option<Unfamiliar>> {
        let sql = "SELECT lower(tbl_name), name FROM sqlite_schema WHERE type = 'trigger'";
        let triggers: Vec<(String, String)> = db.all(sql, [], |row: &Row| row.try_into())?;
        let is_unknown = |(table, name): &(String, String)| {
            self.class_of(table).is_written() && !tables::TRIGGERS.contains(&name.as_str())
        };
        Ok(triggers.into_iter().find(is_unknown).map(|(table, name)| Unfamiliar::Trigger { table, name }))
    }

    /// A new table that merely cascades from a session is no hindrance: deleting, undoing and moving follow it.
    fn unknown_key(&self) -> Option<Unfamiliar> {
        let is_unknown = |key: &&ForeignKey| {
            let filled = FILLED.iter().find(|filled| filled.name == key.child);
            filled.is_some_and(|filled| !filled.parents.contains(&key.parent.as_str()))
                || (key.restricts && self.class_of(&key.parent).is_written())
        };
        let key = self.foreign_keys.iter().find(is_unknown)?;
        Some(Unfamiliar::ForeignKey { table: key.child.clone(), parent: key.parent.clone() })
    }
}

fn starter_tables() -> Result<&'static BTreeMap<String, Table>> {
    static TABLES: OnceLock<Result<BTreeMap<String, Table>>> = OnceLock::new();
    let read = || {
        let db = Connection::open_in_memory()?;
        db.execute_batch(STARTER_TABLES)?;
        read_tables(&db)
    };
    TABLES.get_or_init(read).as_ref().map_err(Error::clone)
}

/// How the tables in which FTS5 and sqlite-vec keep a virtual table's data are named after it.
fn is_part_of(table: &str, virtual_table: &str) -> bool {
    const PARTS: [&str; 8] = ["data", "idx", "content", "docsize", "config", "info", "chunks", "rowids"];
    let part = table.strip_prefix(virtual_table).and_then(|rest| rest.strip_prefix('_'));
    part.is_some_and(|part| PARTS.contains(&part) || part.starts_with("vector_chunks"))
}

fn read_tables(db: &Connection) -> Result<BTreeMap<String, Table>> {
    // A virtual table has no root page.
    let sql = "SELECT lower(name), rootpage = 0 FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'";
    let names: Vec<(String, bool)> = db.all(sql, [], |row: &Row| row.try_into())?;
    let virtual_tables: Vec<&String> =
        names.iter().filter_map(|(name, is_virtual)| is_virtual.then_some(name)).collect();
    let mut tables = BTreeMap::new();
    for (name, is_virtual) in &names {
        let whole = virtual_tables.iter().copied().find(|whole| is_part_of(name, whole));
        let class = tables::listed_class(whole.unwrap_or(name)).unwrap_or(Class::Unknown);
        let columns = if *is_virtual || whole.is_some() { Vec::new() } else { read_columns(db, name)? };
        tables.insert(name.clone(), Table { columns, class });
    }
    Ok(tables)
}

fn read_columns(db: &Connection, table: &str) -> Result<Vec<Column>> {
    let sql = r#"SELECT lower(name), "notnull" AND dflt_value IS NULL FROM pragma_table_info(?)"#;
    db.all(sql, [table], |row: &Row| Ok(Column { name: row.get(0)?, is_required: row.get(1)? }))
}

fn read_foreign_keys(db: &Connection) -> Result<Vec<ForeignKey>> {
    // A key that names no column of its parent means the primary key.
    let sql = r#"
        SELECT lower(child.name), lower(link."table"), link.on_delete,
            json_group_array(lower(link."from") ORDER BY link.seq),
            json_group_array(lower(coalesce(link."to",
                (SELECT name FROM pragma_table_info(link."table") WHERE pk = link.seq + 1), 'rowid')) ORDER BY link.seq)
        FROM sqlite_schema child CROSS JOIN pragma_foreign_key_list(child.name) link
        WHERE child.type = 'table' AND child.rootpage > 0
        GROUP BY child.name, link.id"#;
    let rows: Vec<(String, String, String, String, String)> = db.all(sql, [], |row: &Row| row.try_into())?;
    let key = |(child, parent, on_delete, columns, parent_columns): (String, String, String, String, String)| {
        Ok(ForeignKey {
            child,
            columns: serde_json::from_str(&columns)?,
            parent,
            parent_columns: serde_json::from_str(&parent_columns)?,
            cascades: on_delete == "CASCADE",
            restricts: matches!(on_delete.as_str(), "RESTRICT" | "NO ACTION"),
        })
    };
    rows.into_iter().map(key).collect()
}
