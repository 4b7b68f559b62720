//! The copies that a hand-over to the gateway's importer makes, and their removal. An erasure removes them too.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Env;
use crate::base::files::{self, if_exists};
use crate::base::{Context, Result};
use crate::config::StorePaths;
use crate::config::layout::real_path;

/// In the work folder: the names of the files that were put beside the database, one in each line.
pub(super) const LENT_FILES: &str = "lent-files";
/// In a state directory: where the importer records each run, with the files that it has moved.
const RUNS: &str = "session-sqlite-migration-runs";
const MAX_RECORD_BYTES: u64 = 256 << 20;

/// Beside the database, so that a move into its place is a rename.
pub fn work_folder(store: &StorePaths) -> PathBuf {
    store.database.with_extension("handover")
}

/// The importer takes `<name>.sqlite` for the database of an index `<name>.<anything>`.
pub(super) fn index_beside(store: &StorePaths) -> PathBuf {
    store.database.with_extension("handover-index")
}

pub(super) fn remove_file(path: &Path) -> Result<()> {
    if_exists(fs::remove_file(path)).at(path).map(drop)
}

/// A hand-over was killed.
pub fn has_leftovers(store: &StorePaths) -> bool {
    work_folder(store).exists()
}

/// A hand-over that is at work holds the store's lock, so what is left once we have that is a killed one's.
pub fn clear_if_killed(env: Env, store: &StorePaths) -> Result<()> {
    if !has_leftovers(store) {
        return Ok(());
    }
    let _held = env.lock_store(store)?;
    clear_leftovers(env, store)
}

/// Removes every copy that a hand-over has made. The work folder goes last.
pub(super) fn clear_leftovers(env: Env, store: &StorePaths) -> Result<()> {
    let work = work_folder(store);
    if let Some(names) = files::read_text(&work.join(LENT_FILES), MAX_RECORD_BYTES)? {
        names.lines().try_for_each(|name| remove_file(&store.database.with_file_name(name)))?;
        remove_file(&index_beside(store))?;
        forget_runs(&env.directory.paths.state, &index_beside(store))?;
    }
    if_exists(fs::remove_dir_all(&work)).at(&work).map(drop)
}

/// Removes what the importer has kept of this index of ours, and its records of that.
pub(super) fn forget_runs(state: &Path, index: &Path) -> Result<()> {
    let is_ours = |target: &Value| {
        let theirs = Path::new(target["storePath"].as_str().unwrap_or_default());
        real_path(theirs) == real_path(index)
    };
    for record in files::list(&state.join(RUNS))?.map(|entry| entry.path()) {
        let text = files::read_text(&record, MAX_RECORD_BYTES).ok().flatten();
        let run: Value = text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let Some([target]) = run["targets"].as_array().map(Vec::as_slice) else { continue };
        if !is_ours(target) {
            continue;
        }
        for planned in target["plannedMoves"].as_array().into_iter().flatten() {
            // Whatever else it has moved is not ours to remove.
            let source = Path::new(planned["sourcePath"].as_str().unwrap_or_default());
            let is_copy = source.file_name() == index.file_name() || planned["kind"] == "transcript";
            if let Some(kept) = planned["archivePath"].as_str().filter(|_| is_copy) {
                remove_file(Path::new(kept))?;
            }
        }
        remove_file(&record)?;
    }
    Ok(())
}
