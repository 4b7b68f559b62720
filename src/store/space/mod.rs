//! How much room a store takes, giving it back, and telling cheaply whether a store has changed.

mod rewrite;
mod shares;

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, ErrorCode, Row, TransactionBehavior};

use super::{Reader, Store, Writer};
use crate::base::sqlite::{READ_WRITE, Sql, user_version, wal_of};
use crate::base::{Context, Error, Result};
use crate::config::StorePaths;
use crate::model::SessionId;

/// Pages moved in one step of a vacuum: 8 MiB, some tens of milliseconds.
const VACUUM_STEP_PAGES: u64 = 2048;

#[derive(Clone, Copy, Debug, Default)]
pub struct Space {
    pub live_bytes: u64,
    pub free_bytes: u64,
    pub wal_bytes: u64,
    /// The end of the file, which a vacuum has given up and the next complete checkpoint cuts off.
    pub vacated_bytes: u64,
    /// Free pages can be given back without rewriting the file.
    pub shrinkable: bool,
}

impl Space {
    /// The file's size with its free pages given back. A page of pointers goes with every 819 of them.
    pub fn bytes_once_shrunk(&self) -> u64 {
        self.live_bytes.saturating_sub(self.free_bytes / 819)
    }
}

/// What the live pages hold, in bytes.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    /// Entries, transcripts and their search index.
    pub sessions: u64,
    pub archives: u64,
    pub memory_index: u64,
    pub trajectories: u64,
    pub other_tables: u64,
}

impl std::ops::AddAssign for Contents {
    fn add_assign(&mut self, more: Self) {
        self.sessions += more.sessions;
        self.archives += more.archives;
        self.memory_index += more.memory_index;
        self.trajectories += more.trajectories;
        self.other_tables += more.other_tables;
    }
}

fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

impl Reader {
    fn pragma(&self, name: &str) -> Result<u64> {
        Ok(self.db.value::<i64>(&format!("PRAGMA {name}"), [])?.unwrap_or(0).unsigned_abs())
    }

    pub fn space(&self) -> Result<Space> {
        let (page, free) = (self.pragma("page_size")?, self.pragma("freelist_count")?);
        let pages = self.pragma("page_count")?;
        Ok(Space {
            live_bytes: pages.saturating_sub(free) * page,
            free_bytes: free * page,
            wal_bytes: length(&wal_of(&self.paths.database)),
            vacated_bytes: length(&self.paths.database).saturating_sub(pages * page),
            shrinkable: self.pragma("auto_vacuum")? == 2,
        })
    }

    fn event_size_sql(&self) -> &'static str {
        if self.shape.compresses_events() {
            "coalesce(octet_length(event_json), length(event_zstd))"
        } else {
            "octet_length(event_json)"
        }
    }

    /// The stored bytes of one transcript's events.
    pub fn bytes_of(&self, session_id: &SessionId) -> Result<u64> {
        let sql = format!("SELECT total({}) FROM transcript_events WHERE session_id = ?", self.event_size_sql());
        Ok(self.db.value::<f64>(&sql, [session_id])?.unwrap_or(0.0) as u64)
    }

    /// The stored bytes of each transcript's events, by session id.
    pub fn transcript_bytes(&self) -> Result<HashMap<SessionId, u64>> {
        let size = self.event_size_sql();
        let sql = format!("SELECT session_id, total({size}) FROM transcript_events GROUP BY session_id");
        self.db.all(&sql, [], |row: &Row| Ok((row.get(0)?, row.get::<_, f64>(1)? as u64)))
    }
}

impl Writer {
    /// True once no free page is left.
    pub fn vacuum_step(&self) -> Result<bool> {
        self.db.all::<(), ()>(&format!("PRAGMA incremental_vacuum({VACUUM_STEP_PAGES})"), [], |_: &Row| Ok(()))?;
        Ok(self.pragma("freelist_count")? == 0)
    }
}

impl Store {
    /// Moves the WAL into the file and empties it. It gives way at once to any other user of the store.
    pub fn checkpoint(&self) -> Result<()> {
        let db = self.connection()?;
        db.busy_timeout(Duration::ZERO)?;
        let done = db.any("PRAGMA wal_checkpoint(TRUNCATE)", []);
        db.busy_timeout(Duration::from_secs(5))?;
        done.map(drop).at(&self.paths.database)
    }
}

/// A connection for giving space back while others use the store. It never waits for a lock. It is not from the
/// pool, whose connections wait, and sync each commit while they hold the write lock.
pub struct Shrinker {
    db: Connection,
    database: PathBuf,
    /// The file's inode and schema version when it was judged fit to shrink.
    identity: (u64, i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vacuumed {
    /// Someone else has the write lock.
    Busy,
    Some,
    All,
}

impl Shrinker {
    pub fn open(reader: Reader) -> Result<Self> {
        let database = reader.paths.database.clone();
        let db = Connection::open_with_flags(&database, READ_WRITE)?;
        // NORMAL, as in the gateway: power loss can undo a step, but cannot damage the store.
        db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA checkpoint_fullfsync = ON")?;
        db.pragma_update(None, "wal_autocheckpoint", 0)?;
        db.busy_timeout(Duration::ZERO)?;
        let identity = (database.metadata()?.ino(), user_version(&reader.db)?);
        Ok(Self { db, database, identity })
    }

    pub fn wal_bytes(&self) -> u64 {
        length(&wal_of(&self.database))
    }

    /// The file and its WAL.
    pub fn bytes_on_disk(&self) -> u64 {
        length(&self.database) + self.wal_bytes()
    }

    /// Gives up at most `pages` free pages, in one transaction. No row changes.
    pub fn vacuum(&mut self, pages: u32) -> Result<Vacuumed> {
        let transaction = match self.db.transaction_with_behavior(TransactionBehavior::Immediate) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => return Ok(Vacuumed::Busy),
            begun => begun?,
        };
        if (self.database.metadata()?.ino(), user_version(&transaction)?) != self.identity {
            return Err(Error::try_later("it was replaced or migrated while it was being shrunk; run this again"));
        }
        // Each row of the result stands for one page, so all of them have to be fetched.
        transaction.all::<(), ()>(&format!("PRAGMA incremental_vacuum({pages})"), [], |_: &Row| Ok(()))?;
        let left: Option<i64> = transaction.value("PRAGMA freelist_count", [])?;
        transaction.commit()?;
        Ok(if left == Some(0) { Vacuumed::All } else { Vacuumed::Some })
    }

    /// Copies the WAL into the file without the write lock. Gives the pages that a reader kept it from copying,
    /// or `None` if another checkpoint is under way. The file is cut to size only when none is left.
    pub fn checkpoint(&self) -> Result<Option<i64>> {
        self.checkpoint_in_mode("PASSIVE")
    }

    /// False if the WAL is in use. This takes the write lock, so call it just after a complete checkpoint.
    pub fn empty_wal(&self) -> Result<bool> {
        Ok(self.checkpoint_in_mode("TRUNCATE")?.is_some())
    }

    fn checkpoint_in_mode(&self, mode: &str) -> Result<Option<i64>> {
        let (busy, written, copied): (bool, i64, i64) =
            self.db.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| row.try_into())?;
        Ok((!busy).then_some(written - copied))
    }
}

/// Equal stamps mean that nothing was written in between. It is a hash, since the daemon keeps one for each job and store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    /// `None` just after a write, when the file times are too coarse to show a second one.
    pub fn of(paths: &StorePaths) -> Option<Self> {
        // Opening a store leaves an empty WAL for a moment, which is no change.
        let file = |path: &Path| {
            path.metadata()
                .ok()
                .filter(|file| file.len() > 0)
                .and_then(|file| Some((file.ino(), file.len(), file.modified().ok()?)))
        };
        let files = [file(&paths.database), file(&wal_of(&paths.database)), file(&paths.index)];
        let just_written =
            |(.., modified): &(u64, u64, SystemTime)| modified.elapsed().is_ok_and(|age| age < Duration::from_secs(2));
        (!files.iter().flatten().any(just_written))
            .then(|| Self(BuildHasherDefault::<DefaultHasher>::new().hash_one(files)))
    }
}
