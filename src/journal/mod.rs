//! The worker's own database: what it did and why, and what it has delivered.
//!
//! Journal and store commit separately. So a batch records its [`Effects`] as an intent, commits the
//! store, then settles the intent. After a crash, the intent's witnesses tell whether the store committed.

mod alerts;
mod effects;
mod erase;
mod history;
mod kept;
mod kept_entries;
mod live;
mod marks;
mod messages;
mod moves;
mod operations;
mod rewrites;
mod runs;
mod spent;
mod staged;
mod text_marks;
mod transcripts;
mod wrong_times;

use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::ReentrantMutex;
use rusqlite::Connection;
use rusqlite::backup::Backup;

pub use effects::{Commit, Effects, Extent, Intent, Purge, Witness};
pub use erase::{ConversationToErase, Cutoff, Deleted, Erasure, Later, ToReset};
pub use history::{AgentRecord, ChangeKind, Record, Selection, Undo};
pub use kept::KeptRows;
pub use live::{Dispatch, Lifecycle, PendingCall};
pub use messages::{Identity, Notice, Receipt};
pub use moves::{Cargo, MovePlan, Origins};
pub use operations::{Claim, Operation, OperationId, Work};
pub use runs::{EndedRun, JobRun, Outcome};
pub use spent::SpentByDay;
pub use staged::{NewTranscript, Staged};
pub use text_marks::{TextMark, TextMarks};

use crate::base::sqlite::{self, user_version};
use crate::base::{Context, Error, Fault, Result};

/// Step N takes a journal from format N to N + 1. A released step never changes.
const MIGRATIONS: [&str; 5] = [
    include_str!("format-1.sql"),
    include_str!("format-2.sql"),
    include_str!("format-3.sql"),
    include_str!("format-4.sql"),
    include_str!("format-5.sql"),
];

const IF_DAMAGED: &str = "the file is damaged and was left as it is; restore it from a backup, or move it away with \
    its -wal and -shm: a new journal starts with no history and no queued notices";

pub struct Journal {
    /// Threads take turns, a statement or a transaction at a time.
    db: ReentrantMutex<Connection>,
    path: PathBuf,
}

impl Journal {
    /// Creates the journal, or brings it to the current format.
    pub fn open(path: &Path) -> Result<Self> {
        sqlite::create_private(path)?;
        let journal =
            Self { db: Connection::open_with_flags(path, sqlite::READ_WRITE).at(path)?.into(), path: path.to_owned() };
        journal.access(|db| {
            if user_version(db)? == 0 {
                db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
            }
            // Kept rows and notices hold people's text, which must not stay in free pages.
            Ok(db.execute_batch(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 4194304;
                 PRAGMA secure_delete = ON",
            )?)
        })?;
        journal.migrate()?;
        journal.access(|db| Ok(db.execute_batch(include_str!("indexes.sql"))?))?;
        Ok(journal)
    }

    /// Creates and changes nothing. Where there is no journal yet, this one is empty. One in an older format is read
    /// from a private copy, which SQLite removes when it is closed.
    pub fn open_for_reading(path: &Path) -> Result<Self> {
        let stored = if path.exists() {
            Some(Self { db: sqlite::open_for_reading(path, sqlite::Locking::Allowed)?.into(), path: path.to_owned() })
        } else {
            None
        };
        let mut copy = Self { db: Connection::open("")?.into(), path: path.to_owned() };
        if let Some(stored) = stored {
            if stored.format()? == MIGRATIONS.len() {
                return Ok(stored);
            }
            stored.access(|db| {
                Ok(Backup::new(db, copy.db.get_mut())?.run_to_completion(i32::MAX, Duration::ZERO, None)?)
            })?;
        }
        copy.migrate()?;
        Ok(copy)
    }

    fn format(&self) -> Result<usize> {
        let format = self.access(|db| Ok(user_version(db)?))?;
        let known = usize::try_from(format).ok().filter(|format| *format <= MIGRATIONS.len());
        known
            .ok_or_else(|| Error::failed(format!("format {format} is from a later sessionwarden; upgrade this one")))
            .at(&self.path)
    }

    fn migrate(&self) -> Result<()> {
        if self.format()? == MIGRATIONS.len() {
            return Ok(());
        }
        self.transact(|db| {
            MIGRATIONS[self.format()?..].iter().try_for_each(|step| db.execute_batch(step))?;
            Ok(db.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?)
        })
    }

    fn access<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        work(&self.db.lock()).at(&self.path).map_err(|error| match error.fault {
            Fault::Damaged => error.with_advice(IF_DAMAGED),
            _ => error,
        })
    }

    fn transact<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.access(|db| {
            let transaction = rusqlite::Transaction::new_unchecked(db, rusqlite::TransactionBehavior::Immediate)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        })
    }
}
