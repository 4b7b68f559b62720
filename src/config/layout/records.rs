//! What the gateway's shared database records about the directory.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, Row};
use sha2::{Digest, Sha256};

use crate::base::sqlite::{self, Sql};
use crate::base::{Context, Result, files};
use crate::config::Paths;
use crate::model::{AgentId, Timestamp, ids};

#[derive(Clone, Debug, Default)]
pub struct Records {
    /// 0 if there is no shared database.
    pub schema: i64,
    /// The releases that have opened it.
    pub releases: Vec<String>,
    pub(super) databases: Vec<Registered>,
    /// The files of such an agent may still be there, and the gateway leaves them alone.
    pub(super) deleted_agents: BTreeSet<AgentId>,
    receipts: Vec<ImportReceipt>,
}

#[derive(Clone, Debug)]
pub(super) struct Registered {
    pub agent: AgentId,
    /// With links resolved.
    pub path: PathBuf,
}

/// The gateway has imported this index, and has left it in place for a plugin that is still to read it.
#[derive(Clone, Debug)]
struct ImportReceipt {
    index: PathBuf,
    sha256: String,
    bytes: i64,
    imported_at: Timestamp,
}

/// Whether the gateway has imported an index that is still in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Imported {
    No,
    /// It starts with the file there. A second import would bring back the sessions deleted since.
    Kept,
    /// The file has changed since, so the gateway refuses to start.
    ThenChanged,
}

/// The path with links resolved, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    let by_parent = || Some(real_path(path.parent()?).join(path.file_name()?));
    path.canonicalize().ok().or_else(by_parent).unwrap_or_else(|| path.to_owned())
}

fn sha256_of(path: &Path) -> std::io::Result<String> {
    let (mut file, mut digest, mut block) = (File::open(path)?, Sha256::new(), vec![0; 64 << 10]);
    loop {
        match file.read(&mut block)? {
            0 => return Ok(hex::encode(digest.finalize())),
            read => digest.update(&block[..read]),
        }
    }
}

impl Records {
    pub(super) fn read(paths: &Paths) -> Result<Self> {
        let path = paths.shared_database();
        if !path.exists() {
            return Ok(Self::default());
        }
        Self::from_database(&sqlite::open_for_reading(&path, sqlite::Locking::Never)?, &paths.state).at(&path)
    }

    fn from_database(db: &Connection, state: &Path) -> Result<Self> {
        let mut records = Self { schema: sqlite::user_version(db)?, ..Self::default() };
        if db.column_exists(None, "schema_meta", "app_version")? {
            let sql = "SELECT app_version FROM schema_meta WHERE app_version IS NOT NULL";
            records.releases = db.all(sql, [], |row: &Row| row.get(0))?;
        }
        if db.table_exists(None, "agent_databases")? {
            records.databases = db.all("SELECT agent_id, path FROM agent_databases", [], |row: &Row| {
                let (agent, path): (String, String) = row.try_into()?;
                Ok(Registered { agent: ids::agent_id(&agent), path: real_path(&state.join(path)) })
            })?;
        }
        if db.table_exists(None, "agent_deletion_journal")? {
            records.deleted_agents =
                db.all("SELECT agent_id FROM agent_deletion_journal", [], |row: &Row| row.get(0))?;
        }
        if db.table_exists(None, "migration_sources")? {
            let sql = "SELECT source_path, source_sha256, source_size_bytes, imported_at FROM migration_sources
                WHERE migration_kind = 'deferred-plugin-session-import'";
            records.receipts = db.all(sql, [], |row: &Row| {
                let (index, sha256, bytes, imported_at): (String, _, _, _) = row.try_into()?;
                Ok(ImportReceipt { index: real_path(index.as_ref()), sha256, bytes, imported_at })
            })?;
        }
        Ok(records)
    }

    pub(super) fn imported(&self, index: &Path) -> Imported {
        if self.receipts.is_empty() {
            return Imported::No;
        }
        let Ok(file) = index.metadata() else { return Imported::No };
        let (index, mut imported) = (real_path(index), Imported::No);
        for receipt in &self.receipts {
            // The content counts under any path: the gateway may have this volume mounted elsewhere.
            let is_untouched = receipt.index == index && files::modified_at(&file) < receipt.imported_at;
            let has_same_size = file.is_file() && u64::try_from(receipt.bytes) == Ok(file.len());
            if has_same_size && (is_untouched || sha256_of(&index).is_ok_and(|sha256| sha256 == receipt.sha256)) {
                return Imported::Kept;
            } else if receipt.index == index {
                imported = Imported::ThenChanged;
            }
        }
        imported
    }
}
