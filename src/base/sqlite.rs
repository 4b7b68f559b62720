//! Opening a database for reading without leaving a file behind.
//!
//! Never open a database with `std::fs`: closing any descriptor of a file drops this process's SQLite locks on it.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::files::with_suffix;
use super::{Context, Error, Result};

pub const READ_WRITE: OpenFlags = OpenFlags::SQLITE_OPEN_READ_WRITE.union(OpenFlags::SQLITE_OPEN_NO_MUTEX);
const READ_ONLY: OpenFlags = OpenFlags::SQLITE_OPEN_READ_ONLY.union(OpenFlags::SQLITE_OPEN_NO_MUTEX);

/// Whether a reader may take the locks of a database that nobody has open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Locking {
    Allowed,
    /// The file is not ours to touch, or its filesystem's locks cannot be trusted.
    Never,
}

pub fn wal_of(path: &Path) -> PathBuf {
    with_suffix(path, "-wal")
}

/// The name and flags with which to read `path`.
///
/// A read-only connection to a closed WAL database creates `-wal` and `-shm` and cannot remove them.
/// So a closed one is opened writable, which tidies up after itself, or, where that cannot be or
/// `locking` forbids it, as an immutable file.
///
/// One with a rollback journal shows no sign of being open, and holds uncommitted pages during each write. So it is
/// always read with locks.
pub fn for_reading(path: &Path, locking: Locking) -> (PathBuf, OpenFlags) {
    let writable = |path: &Path| access(path, AccessFlags::W_OK).is_ok();
    if wal_of(path).exists() {
        (path.to_owned(), READ_ONLY)
    } else if locking == Locking::Allowed && writable(path) && path.parent().is_some_and(writable) {
        (path.to_owned(), READ_WRITE)
    } else if is_in_wal_mode(path) {
        (uri_of(path, "immutable=1"), READ_ONLY | OpenFlags::SQLITE_OPEN_URI)
    } else {
        (path.to_owned(), READ_ONLY)
    }
}

fn uri_of(path: &Path, parameter: &str) -> PathBuf {
    let uri = path.as_os_str().as_bytes().iter().fold("file:".to_owned(), |mut uri, byte| {
        let _ = write!(uri, "%{byte:02x}");
        uri
    });
    format!("{uri}?{parameter}").into()
}

/// The header tells, but only SQLite may open the file. Without locks it refuses a WAL database, and creates nothing.
fn is_in_wal_mode(path: &Path) -> bool {
    let db = Connection::open_with_flags(uri_of(path, "nolock=1"), READ_ONLY | OpenFlags::SQLITE_OPEN_URI);
    db.and_then(|db| user_version(&db)).is_err_and(|error| error.sqlite_error_code() == Some(ErrorCode::CannotOpen))
}

pub fn open_for_reading(path: &Path, locking: Locking) -> Result<Connection> {
    let (name, flags) = for_reading(path, locking);
    let connection = Connection::open_with_flags(name, flags).at(path)?;
    connection.pragma_update(None, "query_only", true).at(path)?;
    Ok(connection)
}

/// Creates an empty file with mode 0600 unless one is there. SQLite gives `-wal` and `-shm` the same mode.
pub fn create_private(path: &Path) -> Result<()> {
    if !path.exists()
        && let Some(folder) = path.parent()
    {
        super::files::create_private_dir(folder)?;
        super::files::open_private(path)?;
        super::files::sync_dir(folder)?;
    }
    Ok(())
}

/// Writes the database at `path` anew and empties its WAL. Afterwards neither holds a byte of a removed row.
pub fn rewrite(db: &Connection, path: &Path) -> Result<()> {
    // The copy is private and as large as the database, so it belongs beside it. This setting is the whole process's.
    db.pragma_update(None, "temp_store_directory", path.parent().unwrap_or(path).to_string_lossy())?;
    let vacuumed = db.execute_batch("PRAGMA fullfsync = ON; VACUUM");
    db.pragma_update(None, "temp_store_directory", "")?;
    vacuumed?;
    if db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        return Err(Error::try_later("another process keeps a read open; run this again when it has ended"));
    }
    Ok(())
}

pub fn user_version(connection: &Connection) -> rusqlite::Result<i64> {
    connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))
}

/// Short forms for cached statements.
pub trait Sql {
    fn run(&self, sql: &str, params: impl rusqlite::Params) -> Result<usize>;

    fn one<T>(&self, sql: &str, params: impl rusqlite::Params, read: impl RowReader<T>) -> Result<Option<T>>;

    fn all<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
        read: impl RowReader<T>,
    ) -> Result<C>;

    /// The first column of the first row; `None` for no row or NULL.
    fn value<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl rusqlite::Params) -> Result<Option<T>> {
        Ok(self.one(sql, params, |row: &rusqlite::Row| row.get::<_, Option<T>>(0))?.flatten())
    }

    fn any(&self, sql: &str, params: impl rusqlite::Params) -> Result<bool> {
        Ok(self.one(sql, params, |_: &rusqlite::Row| Ok(()))?.is_some())
    }
}

pub trait RowReader<T>: FnMut(&rusqlite::Row) -> rusqlite::Result<T> {}
impl<T, F: FnMut(&rusqlite::Row) -> rusqlite::Result<T>> RowReader<T> for F {}

impl Sql for Connection {
    fn run(&self, sql: &str, params: impl rusqlite::Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    fn one<T>(&self, sql: &str, params: impl rusqlite::Params, read: impl RowReader<T>) -> Result<Option<T>> {
        Ok(self.prepare_cached(sql)?.query_map(params, read)?.next().transpose()?)
    }

    fn all<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
        read: impl RowReader<T>,
    ) -> Result<C> {
        Ok(self.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<C>>()?)
    }
}
