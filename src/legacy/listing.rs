//! An export's `transcripts.json`. Where the export has become a state directory, nothing else tells whose its archives are.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::{Context, Result, files};
use crate::config::StorePaths;
use crate::model::ids::split_archive_name;
use crate::model::{SessionId, SessionKey};

/// In the agent's folder.
pub const NAME: &str = "transcripts.json";
/// Beside it: the rows that imports have kept.
const KEPT: &str = "imported-transcripts.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedFile<State = String> {
    pub file: String,
    pub key: Option<SessionKey>,
    pub session_id: SessionId,
    pub state: State,
}

fn agent_folder(store: &StorePaths) -> PathBuf {
    store.index.ancestors().nth(2).unwrap_or(&store.index).into()
}

/// A file of another form is not an export's, and lists nothing.
fn read_file(store: &StorePaths, name: &str) -> Result<Vec<ListedFile>> {
    let path = agent_folder(store).join(name);
    let text = files::if_exists(std::fs::read(&path)).at(&path)?.unwrap_or_default();
    Ok(serde_json::from_slice(&text).unwrap_or_default())
}

fn write_file(store: &StorePaths, name: &str, rows: &[ListedFile]) -> Result<()> {
    let folder = agent_folder(store);
    files::write_atomically(&folder.join(name), &folder, &serde_json::to_vec_pretty(rows)?)
}

/// The rows of the exports that were imported, then those of the latest.
pub fn read(store: &StorePaths) -> Result<Vec<ListedFile>> {
    Ok(read_file(store, KEPT)?.into_iter().chain(read_file(store, NAME)?).collect())
}

/// For an import. The next export that is copied here overwrites this one's list, while its archives stay.
pub fn keep(store: &StorePaths) -> Result<()> {
    let is_owned_archive = |row: &ListedFile| row.key.is_some() && split_archive_name(&row.file).is_some();
    let by_file: BTreeMap<_, _> =
        read(store)?.into_iter().filter(is_owned_archive).map(|row| (row.file.clone(), row)).collect();
    if by_file.is_empty() { Ok(()) } else { write_file(store, KEPT, &Vec::from_iter(by_file.into_values())) }
}

pub fn remove_rows(store: &StorePaths, is_to_go: impl Fn(&ListedFile) -> bool) -> Result<()> {
    for name in [KEPT, NAME] {
        let (gone, kept): (Vec<_>, Vec<_>) = read_file(store, name)?.into_iter().partition(&is_to_go);
        if !gone.is_empty() {
            write_file(store, name, &kept)?;
        }
    }
    Ok(())
}
