//! The file store of OpenClaw 2026.7 and earlier: `sessions.json` and JSONL transcripts.

use indexmap::IndexMap;

use crate::base::{Context, Result, files};
use crate::config::StorePaths;
use crate::policy::{Entry, Facts, Session};

/// Whether the store has a legacy index that has not been imported.
pub fn has_index(store: &StorePaths) -> bool {
    store.index.exists()
}

/// The index's sessions as policy sees them, each with its entry. It changes nothing.
pub fn read_sessions(store: &StorePaths) -> Result<Vec<(Session, Entry)>> {
    let Some(text) = files::read_text(&store.index, u64::MAX)? else { return Ok(Vec::new()) };
    let index: IndexMap<String, Entry> = serde_json::from_str(&text).at(&store.index)?;
    Ok(index.into_iter().map(|(key, entry)| (Session::new(key, Facts::of(&entry)), entry)).collect())
}

/// The entry's transcript, if it exists in the store's folder.
pub fn transcript_path(store: &StorePaths, entry: &Entry) -> Option<std::path::PathBuf> {
    let named = entry.text("sessionFile").and_then(|file| file.rsplit(['/', '\\']).next().map(str::to_owned));
    let by_id =
        entry.text("sessionId").filter(|id| crate::policy::ids::is_safe_session_id(id)).map(|id| format!("{id}.jsonl"));
    named
        .into_iter()
        .chain(by_id)
        .map(|name| store.index.with_file_name(name))
        .find(|path| path.symlink_metadata().is_ok_and(|file| file.is_file()))
}
