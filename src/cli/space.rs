//! The Space line of `status`.

use std::cmp::Reverse;

use crate::base::text::count;
use crate::catalog::FileKind;
use crate::model::units::show_size;
use crate::ops::status::{Space, besides_conversations};

/// Of the folders that cannot be read.
const MOST_NAMED: usize = 3;

/// In brief, the WAL counts with the databases.
pub fn describe(space: &Space, in_detail: bool) -> String {
    let mut files = space.files.clone();
    if !in_detail && let Some(bytes) = files.remove(&FileKind::Wal) {
        *files.entry(FileKind::Database).or_default() += bytes;
    }
    let mut kinds = Vec::from_iter(files);
    kinds.sort_by_key(|(_, bytes)| Reverse(*bytes));
    let part = |(kind, bytes)| format!("{} {}", show_size(bytes), files_of(kind, space, in_detail));
    let parts: Vec<_> = kinds.into_iter().map(part).collect();
    let parts = if parts.is_empty() { "none".to_owned() } else { parts.join(", ") };
    let mut text = format!("{}: {parts}", show_size(space.total_bytes));
    if space.unreferenced_files > 0 {
        let files = count(space.unreferenced_files, "unreferenced file");
        text += &format!("; of that, {} in {files} (kept)", show_size(space.unreferenced_bytes));
    }
    if !space.unreadable.is_empty() {
        let (named, others) = space.unreadable.split_at(space.unreadable.len().min(MOST_NAMED));
        text += &format!("; not counted, as this user cannot read them: {}", named.join(", "));
        if !others.is_empty() {
            text += &format!(" and {} more (--json lists all)", others.len());
        }
    }
    text
}

fn files_of(kind: FileKind, space: &Space, in_detail: bool) -> String {
    let words = match kind {
        FileKind::Database => {
            let (live, free) = (show_size(space.live_bytes), show_size(space.free_bytes));
            let besides =
                besides_conversations(&space.contents).map_or_else(String::new, |parts| format!(" ({parts})"));
            if !in_detail {
                return format!("in databases{besides}");
            }
            let has_wal = space.files.contains_key(&FileKind::Wal);
            let note = if has_wal { " (counting what is still in the WAL)" } else { "" };
            return format!("in databases with {live} live{besides} and {free} of free pages{note}");
        }
        FileKind::Archives => return format!("in {}", count(space.archives, "archive")),
        FileKind::Other if !space.largest_other.is_empty() => {
            let places = space.largest_other.iter().map(|(place, bytes)| format!("{} in {place}", show_size(*bytes)));
            return format!("in other files ({})", Vec::from_iter(places).join(", "));
        }
        FileKind::Wal => "in the WAL",
        FileKind::Index => "in sessions.json",
        FileKind::Transcripts => "in transcript files",
        FileKind::ColdStorage => "in cold storage",
        FileKind::Trajectories => "in trajectory files",
        FileKind::Checkpoints => "in compaction checkpoints",
        FileKind::Backups => "in backups",
        FileKind::SkillPrompts => "in skill prompts",
        FileKind::Originals => "in imported originals",
        FileKind::Journal => "in the journal",
        FileKind::Worker => "in the worker's other files",
        FileKind::SharedDatabase => "in the gateway's shared database",
        FileKind::Media => "in media",
        FileKind::Caches => "in caches",
        FileKind::Logs => "in logs",
        FileKind::Workspaces => "in workspaces",
        FileKind::Plugins => "in plugins and tools",
        FileKind::Browser => "in browser profiles",
        FileKind::Overhead => "in folders and part-filled blocks",
        FileKind::Other => "in other files",
    };
    words.to_owned()
}
