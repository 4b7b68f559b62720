//! How much room a store takes, giving it back, and telling cheaply whether a store has changed.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rusqlite::Row;

use super::{Reader, Store, Writer};
use crate::base::sqlite::{Sql, wal_of};
use crate::base::{Context, Result};
use crate::config::StorePaths;

/// Pages moved in one step of a vacuum: 8 MiB, some tens of milliseconds.
const VACUUM_STEP_PAGES: u64 = 2048;

#[derive(Clone, Copy, Debug, Default)]
pub struct Space {
    pub live_bytes: u64,
    pub free_bytes: u64,
    pub wal_bytes: u64,
    /// Free pages can be given back without rewriting the file.
    pub shrinkable: bool,
}

impl Reader {
    fn pragma(&self, name: &str) -> Result<u64> {
        Ok(self.db.value::<i64>(&format!("PRAGMA {name}"), [])?.unwrap_or(0).unsigned_abs())
    }

    pub fn space(&self) -> Result<Space> {
        let (page, free) = (self.pragma("page_size")?, self.pragma("freelist_count")?);
        Ok(Space {
            live_bytes: self.pragma("page_count")?.saturating_sub(free) * page,
            free_bytes: free * page,
            wal_bytes: wal_of(&self.paths.database).metadata().map_or(0, |wal| wal.len()),
            shrinkable: self.pragma("auto_vacuum")? == 2,
        })
    }

    /// The stored bytes of each transcript's events, by session id.
    pub fn transcript_bytes(&self) -> Result<HashMap<String, u64>> {
        let size = if self.compresses_events() {
            "coalesce(octet_length(event_json), length(event_zstd))"
        } else {
            "octet_length(event_json)"
        };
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

/// Equal stamps mean that nothing was written in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp([Option<(u64, u64, SystemTime)>; 3]);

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
        (!files.iter().flatten().any(just_written)).then_some(Self(files))
    }
}
