//! Puts the store that the gateway's importer has made in the place of a missing one, or of a starter.

use std::fs;
use std::path::Path;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, Row};

use super::folder_of;
use crate::apply::import_leftovers::remove_file;
use crate::base::sqlite::{self, Sql};
use crate::base::{Error, Result, files};

/// An importer takes nothing of deleted sessions, and `restore` needs their archives' rows and their routes.
pub(super) fn keep_rows_for_undo(starter: &Path, new: &Path) -> Result<()> {
    let db = Connection::open_with_flags(new, sqlite::READ_WRITE)?;
    db.run("ATTACH ? AS starter", [starter.to_string_lossy()])?;
    for table in ["conversations", "session_transcript_archives"] {
        let shared = "SELECT name FROM pragma_table_info(?1, 'starter') INTERSECT SELECT name FROM pragma_table_info(?1, 'main')";
        let columns: Vec<String> = db.all(shared, [table], |row: &Row| row.get(0))?;
        let columns = columns.join(", ");
        db.run(&format!("INSERT OR IGNORE INTO main.{table} ({columns}) SELECT {columns} FROM starter.{table}"), [])?;
    }
    Ok(())
}

pub(super) fn put_in_place(new: &Path, database: &Path) -> Result<()> {
    let open = |path| Connection::open_with_flags(path, sqlite::READ_WRITE);
    if !new.exists() {
        // There were no sessions, so the importer made no store. The gateway will.
        let files = ["-wal", "-shm", ""].map(|suffix| files::with_suffix(database, suffix));
        return files.iter().try_for_each(|file| remove_file(file));
    }
    let source = open(new)?;
    if !database.exists() && !sqlite::wal_of(database).exists() {
        source.execute_batch("PRAGMA synchronous = FULL; PRAGMA wal_checkpoint(TRUNCATE)")?;
        source.close().map_err(|(_, error)| error)?;
        // No connection is open, so this descriptor takes no lock with it.
        fs::File::open(new)?.sync_all()?;
        fs::rename(new, database)?;
        return files::sync_dir(folder_of(database));
    }
    // One transaction in the same file, so that a process which has the starter open sees its successor.
    sqlite::create_private(database)?;
    let mut target = open(database)?;
    target.execute_batch("PRAGMA synchronous = FULL")?;
    match Backup::new(&source, &mut target)?.step(-1)? {
        StepResult::Done => Ok(()),
        _ => Err(Error::try_later("another process is writing to it; run the import again")),
    }
}
