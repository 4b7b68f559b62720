//! An export's `transcripts.json`. Where the export has become a state directory, nothing else tells whose its archives are.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::{Context, Result, files};
use crate::config::StorePaths;
use crate::model::{SessionId, SessionKey};

/// In the agent's folder.
pub const NAME: &str = "transcripts.json";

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
pub fn read(store: &StorePaths) -> Result<Vec<ListedFile>> {
    let path = agent_folder(store).join(NAME);
    let text = files::if_exists(std::fs::read(&path)).at(&path)?.unwrap_or_default();
    Ok(serde_json::from_slice(&text).unwrap_or_default())
}

pub fn remove_rows(store: &StorePaths, is_to_go: impl Fn(&ListedFile) -> bool) -> Result<()> {
    let (gone, kept): (Vec<_>, Vec<_>) = read(store)?.into_iter().partition(is_to_go);
    if gone.is_empty() {
        return Ok(());
    }
    let folder = agent_folder(store);
    files::write_atomically(&folder.join(NAME), &folder, &serde_json::to_vec_pretty(&kept)?)
}
