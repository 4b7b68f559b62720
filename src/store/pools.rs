//! Connection pools, one for each open store, with a bound on how many are open.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use r2d2::Pool;
use r2d2_sqlite::SqliteConnectionManager;
use rusqlite::Connection;
use scheduled_thread_pool::ScheduledThreadPool;

use super::indexes::Comparisons;
use super::transaction::LastShape;
use super::{Format, IN_POSTGRES, Reader, Shape, Writer, schema};
use crate::base::files::if_exists;
use crate::base::{Context, Error, Result, sqlite};
use crate::config::StorePaths;
use crate::model::Timestamp;
use crate::policy::RuleSet;

/// Each open store costs three descriptors and its cache.
const MAX_OPEN_STORES: usize = 3;
/// A message, a reset and retention may each have a snapshot and a transaction open. They are made when needed.
const MAX_CONNECTIONS: u32 = 8;
/// Holds the pages that one batch changes. With less, SQLite writes some of them to the WAL several times.
const WRITE_CACHE_KIB: i64 = 10 * 1024;
/// Spans a few batches, which change many of the same pages. A larger checkpoint would hold up messages.
const CHECKPOINT_PAGES: i64 = 4000;

pub struct Stores {
    /// The most recently used is last.
    open: Mutex<Vec<Arc<Store>>>,
    /// By database and inode.
    comparisons: Mutex<HashMap<(PathBuf, u64), Arc<Comparisons>>>,
    /// Left to itself, r2d2 starts three threads for each pool.
    threads: Arc<ScheduledThreadPool>,
}

pub struct Store {
    pub paths: Arc<StorePaths>,
    pool: Pool<SqliteConnectionManager>,
    writable: bool,
    inode: u64,
    last_shape: LastShape,
    comparisons: Arc<Comparisons>,
}

impl Default for Stores {
    fn default() -> Self {
        Self { open: Mutex::default(), comparisons: Mutex::default(), threads: Arc::new(ScheduledThreadPool::new(1)) }
    }
}

/// A process that exits with a connection open leaves `-wal` and `-shm` behind.
impl Drop for Stores {
    fn drop(&mut self) {
        self.close_all();
    }
}

impl Stores {
    /// A snapshot of the store, or `None` if there are no session tables yet.
    pub fn read(&self, paths: &StorePaths, locking: sqlite::Locking) -> Result<Option<Reader>> {
        let Some(store) = self.get(paths, false, locking)? else { return Ok(None) };
        let reader = store.read()?;
        require_sqlite(&reader)?;
        Ok(reader.shape.has_sessions().then_some(reader))
    }

    /// A file that does not exist is bare.
    pub fn shape(&self, paths: &StorePaths, locking: sqlite::Locking) -> Result<Arc<Shape>> {
        self.get(paths, false, locking)?
            .map_or_else(|| Ok(Arc::default()), |store| Ok(Arc::clone(&store.read()?.shape)))
    }

    /// `None` if the file does not exist. Only a permit calls this.
    pub fn for_writing(&self, paths: &StorePaths) -> Result<Option<Arc<Store>>> {
        self.get(paths, true, sqlite::Locking::Allowed)
    }

    /// Makes a starter for `release` where there are no session tables, and fits an existing starter to it.
    /// `guard` runs inside the write lock, and its error calls everything off.
    pub fn create(
        &self,
        paths: &StorePaths,
        release: RuleSet,
        now: Timestamp,
        guard: &dyn Fn() -> Result<()>,
    ) -> Result<Arc<Store>> {
        guard()?;
        sqlite::create_private(&paths.database)?;
        let store =
            self.for_writing(paths)?.ok_or(std::io::Error::from(std::io::ErrorKind::NotFound)).at(&paths.database)?;
        let prepare = || -> Result<()> {
            if store.read()?.shape.format == Format::Bare {
                store.connection()?.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
            }
            let writer = store.write()?;
            guard()?;
            if writer.shape.format == Format::Bare {
                schema::add_starter_tables(&writer.db, &paths.database_owner, now)?;
            }
            if matches!(writer.shape.format, Format::Bare | Format::Starter) {
                schema::fit_starter_to(&writer.db, release)?;
            }
            writer.commit()
        };
        prepare().at(&paths.database)?;
        Ok(store)
    }

    /// An idle worker holds no file of the gateway's open.
    pub fn close_all(&self) {
        self.open.lock().clear();
        self.comparisons.lock().clear();
        // The thread that opened a connection may still hold its pool, and so be the one to close it.
        let (done, wait) = std::sync::mpsc::channel::<()>();
        self.threads.execute(move || drop(done));
        let _ = wait.recv();
    }

    fn get(&self, paths: &StorePaths, writable: bool, locking: sqlite::Locking) -> Result<Option<Arc<Store>>> {
        let path = &paths.database;
        let inode = if_exists(path.metadata()).at(path)?.map(|metadata| metadata.ino());
        let mut open = self.open.lock();
        let known = open.iter().position(|store| *store.paths == *paths).map(|position| open.remove(position));
        let Some(inode) = inode else { return Ok(None) };
        // They outlast a pool that is not kept, or each snapshot would compare again.
        let comparisons = Arc::clone(self.comparisons.lock().entry((path.clone(), inode)).or_default());
        let store = match known.filter(|store| store.inode == inode && (store.writable || !writable)) {
            Some(store) => store,
            None => {
                let (name, flags) =
                    if writable { (path.clone(), sqlite::READ_WRITE) } else { sqlite::for_reading(path, locking) };
                // r2d2 would wait out its timeout and then report only text.
                Connection::open_with_flags(&name, flags).at(path)?;
                let manager = SqliteConnectionManager::file(name).with_flags(flags).with_init(move |db| {
                    db.set_prepared_statement_cache_capacity(64);
                    // Without this, a query on a table with a partial index is planned again for each new value.
                    db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
                    db.pragma_update(None, "query_only", !writable)
                });
                let pool = Pool::builder()
                    .max_size(MAX_CONNECTIONS)
                    .min_idle(Some(0))
                    .idle_timeout(None)
                    .max_lifetime(None)
                    .test_on_check_out(false)
                    .thread_pool(Arc::clone(&self.threads))
                    .build_unchecked(manager);
                let (paths, last_shape) = (Arc::new(paths.clone()), Mutex::default());
                let store = Arc::new(Store { paths, pool, writable, inode, last_shape, comparisons });
                if locking == sqlite::Locking::Never {
                    // An immutable connection would never notice a later change.
                    return Ok(Some(store));
                }
                store
            }
        };
        if open.len() >= MAX_OPEN_STORES {
            open.remove(0);
        }
        open.push(Arc::clone(&store));
        Ok(Some(store))
    }
}

/// A stub is not an empty store.
fn require_sqlite(store: &Reader) -> Result<()> {
    if store.shape.format == Format::Postgres { Err(Error::failed(IN_POSTGRES)) } else { Ok(()) }
}

impl Store {
    pub(super) fn connection(&self) -> Result<r2d2::PooledConnection<SqliteConnectionManager>> {
        self.pool.get().map_err(Error::failed)
    }

    pub fn read(&self) -> Result<Reader> {
        self.connection()
            .and_then(|db| Reader::begin(db, Arc::clone(&self.paths), "BEGIN", &self.last_shape, &self.comparisons))
            .at(&self.paths.database)
    }

    /// Takes the write lock. The commit will survive power loss.
    pub fn write(&self) -> Result<Writer> {
        let begin = || {
            let db = self.connection()?;
            // Setting these expires every prepared statement, so it is done once for each connection.
            if !db.pragma_query_value(None, "fullfsync", |row| row.get(0))? {
                db.execute_batch("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA fullfsync = ON")?;
                db.pragma_update(None, "cache_size", -WRITE_CACHE_KIB)?;
                db.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_PAGES)?;
                // Triggers and cascades keep a statement journal. Those are small, but once one has spilled
                // to a file, the rest of the transaction writes them all there.
                db.pragma_update(None, "temp_store", "MEMORY")?;
            }
            Reader::begin(db, Arc::clone(&self.paths), "BEGIN IMMEDIATE", &self.last_shape, &self.comparisons)
        };
        begin().map(Writer::new).at(&self.paths.database)
    }
}
