//! Every file of a store and its folder, by kind.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Catalog;
use crate::base::{Result, files};
use crate::config::StorePaths;
use crate::config::layout::is_database_name;
use crate::model::ids::ids_in_name;
use crate::model::{SessionId, Timestamp};
use crate::policy::Session;
use crate::store::{ArchiveName, COLD_FOLDER};

/// Beside an agent's `sessions` folder. The gateway's own importer moves the originals there.
const GATEWAYS_ORIGINALS: &str = "session-sqlite-import-archive";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum FileKind {
    Database,
    Wal,
    /// `sessions.json`.
    Index,
    Transcripts,
    Archives,
    ColdStorage,
    Trajectories,
    /// What a transcript held before a compaction.
    Checkpoints,
    /// Copies that the gateway, its repairs or its importer have left.
    Backups,
    SkillPrompts,
    /// What our imports have kept.
    Originals,
    Journal,
    /// All else in the worker's folder, such as the spool.
    Worker,
    SharedDatabase,
    Media,
    Caches,
    Logs,
    Workspaces,
    /// With the packages, tools and skills that the gateway has installed.
    Plugins,
    Browser,
    /// What the disk spends on folders, and on the unused end of each file's last block.
    Overhead,
    Other,
}

impl FileKind {
    fn of_file(name: &str) -> Self {
        let is_copy = [".bak", ".migrated", ".corrupt", ".tmp"].iter().any(|mark| name.contains(mark));
        if ArchiveName::parse(name).is_some() {
            Self::Archives
        } else if name.contains(".trajectory") {
            Self::Trajectories
        } else if name.ends_with(".jsonl") {
            if name.contains(".checkpoint.") { Self::Checkpoints } else { Self::Transcripts }
        } else if is_copy {
            Self::Backups
        } else if name.strip_suffix("-wal").is_some_and(|database| is_database_name(Path::new(database))) {
            Self::Wal
        } else if is_database_name(Path::new(name)) {
            Self::Database
        } else {
            Self::Other
        }
    }

    fn of_folder(name: &str) -> Self {
        match name {
            COLD_FOLDER => Self::ColdStorage,
            "skills-prompts" => Self::SkillPrompts,
            "imported" => Self::Originals,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Debug)]
pub struct FolderFile {
    pub path: PathBuf,
    pub kind: FileKind,
    pub bytes: u64,
    pub modified_at: Timestamp,
}

impl FolderFile {
    /// `None` for a folder or a link, and for a file that has just gone.
    fn at(path: PathBuf, kind: FileKind) -> Option<Self> {
        let metadata = path.symlink_metadata().ok().filter(|metadata| metadata.is_file())?;
        Some(Self { path, kind, bytes: metadata.len(), modified_at: files::modified_at(&metadata) })
    }

    /// The name without `.jsonl`.
    pub(super) fn stem(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// The JSONL files in a store's folder that are not archives.
#[derive(Debug, Default)]
pub struct LooseFiles {
    /// How many entries the folder has.
    pub scanned: usize,
    /// By session id, the bytes of those that belong to a session of a legacy index.
    pub referenced: HashMap<SessionId, u64>,
    /// No session names these. They may hold someone's conversation, so they are never removed.
    pub unreferenced: Vec<FolderFile>,
}

impl LooseFiles {
    pub fn referenced_bytes(&self) -> u64 {
        self.referenced.values().sum()
    }

    pub fn unreferenced_bytes(&self) -> u64 {
        self.unreferenced.iter().map(|file| file.bytes).sum()
    }
}

pub(super) struct JsonlFiles {
    /// Those that are or go with a transcript.
    pub files: Vec<FolderFile>,
    /// How many entries the folder has.
    pub scanned: usize,
}

pub(super) fn jsonl_files(folder: &Path) -> Result<JsonlFiles> {
    let (mut found, mut scanned) = (Vec::new(), 0);
    for entry in files::list(folder)? {
        scanned += 1;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(".jsonl") && ArchiveName::parse(&name).is_none() {
            found.extend(FolderFile::at(entry.path(), FileKind::of_file(&name)));
        }
    }
    found.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(JsonlFiles { files: found, scanned })
}

/// Follows no link. A folder that cannot be listed must not cost the whole account.
fn add_all_below(folder: PathBuf, kind: FileKind, found: &mut Vec<FolderFile>) {
    let mut folders = vec![folder];
    while let Some(folder) = folders.pop() {
        for entry in files::list(&folder).into_iter().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            } else {
                found.extend(FolderFile::at(entry.path(), kind));
            }
        }
    }
}

fn add_folder(folder: &Path, indexes: &[PathBuf], found: &mut Vec<FolderFile>) -> Result<()> {
    // `session.store` may lie in a folder that has other uses, such as a home.
    let is_for_sessions = folder.ends_with("sessions");
    for entry in files::list(folder)? {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            let kind = FileKind::of_folder(&name);
            if is_for_sessions || kind != FileKind::Other {
                add_all_below(path, kind, found);
            }
        } else if indexes.contains(&path) {
            found.extend(FolderFile::at(path.canonicalize().unwrap_or(path), FileKind::Index));
        } else if !name.ends_with("-shm") {
            found.extend(FolderFile::at(path, FileKind::of_file(&name)));
        }
    }
    if is_for_sessions {
        add_all_below(folder.with_file_name(GATEWAYS_ORIGINALS), FileKind::Backups, found);
    }
    Ok(())
}

/// The database, and the files that are named after it.
fn add_database(database: &Path, found: &mut Vec<FolderFile>) -> Result<()> {
    let database = database.canonicalize().unwrap_or_else(|_| database.to_owned());
    let (Some(folder), Some(own_name)) = (database.parent(), database.file_name()) else { return Ok(()) };
    for entry in files::list(folder)? {
        let kind = match entry.file_name().to_string_lossy().strip_prefix(&*own_name.to_string_lossy()) {
            Some("") => FileKind::Database,
            Some("-wal") => FileKind::Wal,
            // SQLite's shared memory, which our own reading makes.
            Some("-shm") | None => continue,
            Some(_) => FileKind::Backups,
        };
        found.extend(FolderFile::at(entry.path(), kind));
    }
    Ok(())
}

/// The folder by its real name, so that a file has the same path however it is reached.
fn real_folder(folder: &Path) -> Option<PathBuf> {
    folder.canonicalize().ok()
}

impl Catalog<'_> {
    /// Each file once, under its real path. It opens none. Agents that share a folder or a database get the same ones.
    pub fn files(&self) -> Result<Vec<FolderFile>> {
        let in_real_folder = |index: &PathBuf| Some(real_folder(index.parent()?)?.join(index.file_name()?));
        let indexes: Vec<_> =
            self.directory.layout.indexes(&self.store.agent).iter().filter_map(in_real_folder).collect();
        let mut folders: BTreeSet<_> = indexes.iter().filter_map(|index| index.parent().map(Path::to_owned)).collect();
        folders.extend(real_folder(&self.store.artifacts));
        let mut found = Vec::new();
        add_database(&self.store.database, &mut found)?;
        for folder in &folders {
            add_folder(folder, &indexes, &mut found)?;
        }
        let mut seen = HashSet::new();
        found.retain(|file| seen.insert(file.path.clone()));
        Ok(found)
    }

    pub fn loose_files(&self) -> Result<LooseFiles> {
        let sessions = if self.index_counts() { self.sessions()?.sessions } else { Vec::new() };
        self.loose_files_of(&sessions)
    }

    /// For a caller that has the sessions at hand.
    pub fn loose_files_of(&self, sessions: &[Session]) -> Result<LooseFiles> {
        let mut ids: HashSet<SessionId> = HashSet::new();
        if self.index_counts() {
            ids.extend(sessions.iter().map(|session| session.facts.session_id.clone()));
        }
        let JsonlFiles { files, scanned } = jsonl_files(&self.store.artifacts)?;
        let mut loose = LooseFiles { scanned, ..LooseFiles::default() };
        for file in files {
            let stem = file.stem();
            match ids_in_name(&stem).find_map(|id| ids.get(id)) {
                Some(id) => *loose.referenced.entry(id.clone()).or_default() += file.bytes,
                None => loose.unreferenced.push(file),
            }
        }
        Ok(loose)
    }

    /// The existing stores that keep their files in this one's folder, itself included, in the order of their agents.
    pub(super) fn stores_in_folder(&self) -> Result<Vec<StorePaths>> {
        if self.directory.layout.finds_unconfigured_agents() {
            // Without `session.store`, each agent has a folder of its own.
            return Ok(vec![self.store.clone()]);
        }
        let folder = real_folder(&self.store.artifacts);
        let mut stores = self.directory.stores(None)?;
        stores.retain(|store| real_folder(&store.artifacts) == folder);
        Ok(stores)
    }
}
