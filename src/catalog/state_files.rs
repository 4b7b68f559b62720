//! The disk space of the whole state directory, by kind. It adds up as `du` does: by blocks, following no link, and
//! with a file that has several names counted once. It opens no file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::files::{FileKind, FolderFile};
use crate::base::{Result, files};
use crate::config::StorePaths;
use crate::gateway::StateDir;
use crate::model::AgentId;

/// The unit of `st_blocks`, whatever the filesystem's own.
const BLOCK_BYTES: u64 = 512;
/// Of the places that hold files of no known kind, so many are named, if they are worth a look.
const MOST_NAMED: usize = 3;
const WORTH_NAMING: u64 = 1 << 20;
/// Such a place is a name at the top, or below `agents` as deep as `agents/main/agent/codex-home`.
const DEPTH_IN_AGENTS: usize = 4;

#[derive(Default)]
pub struct StateFiles {
    /// No kind has 0.
    pub by_kind: BTreeMap<FileKind, u64>,
    /// The folders whose contents are missing from the count, in order.
    pub unreadable: Vec<String>,
    other_by_place: HashMap<PathBuf, u64>,
    /// Device and inode of what could be met again.
    counted: HashSet<(u64, u64)>,
}

impl StateFiles {
    /// `files_of` gives a store's files, which count even where they lie outside the state directory. With `only`, they
    /// and the journal are all that counts.
    pub fn count(
        directory: &StateDir,
        only: Option<&AgentId>,
        files_of: impl Fn(&StorePaths) -> Result<Vec<FolderFile>>,
    ) -> Result<Self> {
        let (mut found, agents) = (Self::default(), directory.layout.agents()?);
        // Also of an agent that has no store any more.
        for agent in agents.iter().filter(|agent| only.is_none_or(|only| only == *agent)) {
            // What is wrong with a store shows in its row.
            for file in files_of(&directory.layout.store(agent)).unwrap_or_default() {
                found.add_known(&file.path, file.kind);
            }
        }
        found.add_known(&directory.paths.journal(), FileKind::Journal);
        if only.is_none()
            && let Ok(state) = directory.paths.state.canonicalize()
        {
            let workspaces = agents.iter().filter_map(|agent| directory.layout.workspace(agent).canonicalize().ok());
            let mut named: HashMap<_, _> = workspaces.map(|folder| (folder, FileKind::Workspaces)).collect();
            named.extend(directory.paths.worker.canonicalize().map(|folder| (folder, FileKind::Worker)));
            found.add_tree(&state, &named);
        }
        found.by_kind.retain(|_, bytes| *bytes > 0);
        found.unreadable.sort_unstable();
        found.unreadable.dedup();
        Ok(found)
    }

    /// Where most of [`FileKind::Other`] lies, within the state directory. The largest first.
    pub fn largest_other(&self) -> IndexMap<String, u64> {
        let mut places: Vec<_> = self.other_by_place.iter().filter(|(_, bytes)| **bytes >= WORTH_NAMING).collect();
        places.sort_unstable_by_key(|(place, bytes)| (Reverse(**bytes), *place));
        places.into_iter().take(MOST_NAMED).map(|(place, bytes)| (place.display().to_string(), *bytes)).collect()
    }

    fn add_known(&mut self, path: &Path, kind: FileKind) {
        if let Ok(metadata) = path.metadata()
            && self.counted.insert(identity(&metadata))
        {
            self.add(&metadata, kind);
        }
    }

    /// The bytes that went to `kind`. A sparse or compressed file takes less than its length.
    fn add(&mut self, metadata: &Metadata, kind: FileKind) -> u64 {
        let on_disk = metadata.blocks().saturating_mul(BLOCK_BYTES);
        let content = if metadata.is_file() { metadata.len().min(on_disk) } else { 0 };
        *self.by_kind.entry(kind).or_default() += content;
        *self.by_kind.entry(FileKind::Overhead).or_default() += on_disk - content;
        content
    }

    /// `named` has the folders whose kind the settings tell. All below a folder of a known kind is of that kind.
    fn add_tree(&mut self, state: &Path, named: &HashMap<PathBuf, FileKind>) {
        self.add_known(state, FileKind::Overhead);
        let mut folders = vec![(state.to_owned(), FileKind::Other)];
        while let Some((folder, kind_of_folder)) = folders.pop() {
            let entries = self.readable(fs::read_dir(&folder), &folder);
            for entry in entries.into_iter().flatten() {
                let Some(entry) = self.readable(entry, &folder) else { break };
                let Some(metadata) = self.readable(entry.metadata(), &folder) else { continue };
                if !self.is_new(&metadata) {
                    continue;
                }
                let path = entry.path();
                let within = path.strip_prefix(state).unwrap_or(&path);
                let kind = match kind_of_folder {
                    FileKind::Other => named.get(&path).copied().unwrap_or_else(|| kind_by_name(within)),
                    known => known,
                };
                let bytes = self.add(&metadata, kind);
                if kind == FileKind::Other {
                    *self.other_by_place.entry(place_of(within)).or_default() += bytes;
                }
                if metadata.is_dir() {
                    folders.push((path, kind));
                }
            }
        }
    }

    /// A folder too can be met twice, through a bind mount.
    fn is_new(&mut self, metadata: &Metadata) -> bool {
        if metadata.is_dir() || metadata.nlink() > 1 {
            self.counted.insert(identity(metadata))
        } else {
            !self.counted.contains(&identity(metadata))
        }
    }

    /// What has just gone takes no space, and is no fault.
    fn readable<T>(&mut self, result: io::Result<T>, folder: &Path) -> Option<T> {
        files::if_exists(result).unwrap_or_else(|_| {
            self.unreadable.push(folder.display().to_string());
            None
        })
    }
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn place_of(within: &Path) -> PathBuf {
    within.iter().take(if within.starts_with("agents") { DEPTH_IN_AGENTS } else { 1 }).collect()
}

/// The names are those that OpenClaw 2026.9.6 uses. One of a later release shows in [`StateFiles::largest_other`].
fn kind_by_name(within: &Path) -> FileKind {
    let name = within.file_name().unwrap_or_default().to_string_lossy();
    let is_at_top = within.iter().count() == 1;
    match &*name {
        // Not an agent that has such a name.
        _ if within.parent() == Some(Path::new("agents")) => FileKind::Other,
        "cache" | "caches" | ".cache" | "tmp" | ".tmp" => FileKind::Caches,
        "logs" => FileKind::Logs,
        _ if name.ends_with(".log") => FileKind::Logs,
        _ if !is_at_top => FileKind::Other,
        "state" => FileKind::SharedDatabase,
        "media" | "attachments" => FileKind::Media,
        "workspace" | "workspaces" | "sandboxes" | "worktrees" => FileKind::Workspaces,
        _ if name.starts_with("workspace-") => FileKind::Workspaces,
        "extensions" | "plugins" | "npm" | "tools" | "bin" | "skills" | "plugin-skills" | "hooks" => FileKind::Plugins,
        "browser" => FileKind::Browser,
        "backups" => FileKind::Backups,
        _ => FileKind::Other,
    }
}
