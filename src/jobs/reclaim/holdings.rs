//! Gathers what the limits need to know of a store.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;

use crate::apply::Env;
use crate::base::{Context, Result};
use crate::config::StorePaths;
use crate::model::AgentId;
use crate::policy::disk_limits::{ArchiveForm, Inventory, StoredArchive, Transcript};
use crate::store::{Listing, Reader, Window, archive_files};

/// An id that stands for any agent that the config does not list, or no longer lists.
const ANY_OTHER_AGENT: &str = "any-other-agent";

#[derive(Default)]
pub struct Holdings {
    transcripts: Vec<Transcript>,
    archives: Vec<StoredArchive>,
    database_bytes: u64,
    legacy_bytes: u64,
    shares_folder: bool,
}

impl Holdings {
    pub fn read(env: Env, store: &StorePaths, listing: &Listing) -> Result<Self> {
        let mut files = archives_in_folder(store)?;
        let legacy_bytes = env.catalog(store).loose_files_of(&listing.sessions)?.referenced_bytes();
        let mut holdings = Self { legacy_bytes, ..Self::default() };
        if let Some(reader) = env.catalog(store).database()? {
            let file_bytes = legacy_bytes + files.values().map(|file| file.file_bytes).sum::<u64>();
            let max_bytes = env.directory.settings.maintenance.size_limit.map_or(u64::MAX, |limit| limit.max_bytes);
            holdings.read_database(&reader, max_bytes.saturating_sub(file_bytes)).at(&store.database)?;
        }
        for row in &mut holdings.archives {
            row.file_bytes = files.remove(&row.name).map_or(0, |file| file.file_bytes);
        }
        if !files.is_empty() {
            let owners = env.catalog(store).recorded_keys()?;
            let with_key = |file: StoredArchive| StoredArchive { key: owners.get(&file.session_id).cloned(), ..file };
            holdings.archives.extend(files.into_values().map(with_key));
            holdings.shares_folder = shares_folder(env, store)?;
        }
        Ok(holdings)
    }

    /// A quick look, which lists no session. If it says no, the store may be within `max_bytes` all the same.
    pub fn are_surely_within(env: Env, store: &StorePaths, max_bytes: u64) -> Result<bool> {
        let catalog = env.catalog(store);
        let Some(reader) = catalog.database()?.filter(|_| !catalog.index_counts()) else { return Ok(false) };
        let file_bytes: u64 = archive_files(store)?.iter().map(|file| file.bytes).sum();
        Ok(reader.space().at(&store.database)?.bytes_once_shrunk() + file_bytes <= max_bytes)
    }

    /// Sizes are costly, and matter only where the database takes more than `room`.
    fn read_database(&mut self, reader: &Reader, room: u64) -> Result<()> {
        self.database_bytes = reader.space()?.bytes_once_shrunk();
        self.archives = reader.archive_rows()?;
        let mut shares = HashMap::new();
        if self.database_bytes > room {
            shares = reader.transcript_shares()?;
            let archive_shares = reader.archive_shares()?;
            for row in &mut self.archives {
                row.row_bytes = archive_shares.get(&row.name).copied().unwrap_or(0);
            }
        }
        let transcript = |window: Window| Transcript {
            bytes: shares.get(&window.session_id).copied().unwrap_or(0),
            session_id: window.session_id,
            key: window.key,
            updated_at: window.updated_at,
        };
        self.transcripts = reader.all_windows()?.into_iter().map(transcript).collect();
        Ok(())
    }

    pub fn inventory<'a>(&'a self, store: &'a StorePaths, listing: &'a Listing) -> Inventory<'a> {
        Inventory {
            agent: &store.agent,
            sessions: &listing.sessions,
            unreadable: &listing.unreadable,
            transcripts: &self.transcripts,
            archives: &self.archives,
            database_bytes: self.database_bytes,
            legacy_bytes: self.legacy_bytes,
            shares_folder: self.shares_folder,
        }
    }
}

/// By name, each as if it had no row. Folders such as an import's are not looked into.
fn archives_in_folder(store: &StorePaths) -> Result<HashMap<String, StoredArchive>> {
    let mut archives = HashMap::new();
    for file in archive_files(store)? {
        // A running gateway may just have removed it.
        let Ok(metadata) = file.path(store)?.metadata() else { continue };
        let modified_ns = i128::from(metadata.mtime()) * 1_000_000_000 + i128::from(metadata.mtime_nsec());
        let archive = StoredArchive {
            name: file.name.clone(),
            session_id: file.session_id,
            key: None,
            form: ArchiveForm::File { modified_ns },
            created_at: file.created_at,
            row_bytes: 0,
            file_bytes: file.bytes,
        };
        archives.insert(file.name, archive);
    }
    Ok(archives)
}

fn shares_folder(env: Env, store: &StorePaths) -> Result<bool> {
    let (layout, folder) = (&env.directory.layout, store.artifacts.canonicalize().at(&store.artifacts)?);
    let agents = layout.agents()?.into_iter().chain([AgentId::new(ANY_OTHER_AGENT)]);
    let mut others = agents.filter(|agent| *agent != store.agent);
    Ok(others.any(|agent| layout.store(&agent).artifacts.canonicalize().is_ok_and(|theirs| theirs == folder)))
}
