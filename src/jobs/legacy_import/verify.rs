//! Checks the database against the originals that imports have kept. It changes nothing.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{agents_of, indexes};
use crate::apply::{Env, import};
use crate::base::{Context, Result};
use crate::jobs::Pass;
use crate::journal::ChangeKind;
use crate::legacy::{self, Damage, Findings, Folder, Item, Manifest, Placement, Role, Unlisted, lossy};
use crate::model::{AgentId, CauseWord, SessionId, SessionKey};
use crate::store::Reader;

/// The check of one import.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ImportCheck {
    pub agent_id: AgentId,
    #[serde(serialize_with = "lossy")]
    pub originals: PathBuf,
    /// Sessions of which the database has every event.
    pub verified: usize,
    /// Sessions that were deleted after the import, as an archive or the journal shows.
    pub deleted_since: usize,
    pub mismatches: Vec<Mismatch>,
}

#[derive(Debug, Serialize)]
pub struct Mismatch {
    pub key: SessionKey,
    #[serde(serialize_with = "lossy")]
    pub file: PathBuf,
    pub line: u64,
    pub message: &'static str,
}

pub fn verify(pass: Pass) -> Result<Vec<ImportCheck>> {
    let mut checks = Vec::new();
    for (agent, index) in indexes(pass)? {
        for originals in legacy::finished_imports(&index)? {
            checks.push(verify_one(pass.env, &agent, &index, originals)?);
        }
    }
    Ok(checks)
}

/// An import of the originals would have to change nothing.
fn verify_one(env: Env, agent: &AgentId, index: &Path, originals: PathBuf) -> Result<ImportCheck> {
    let owners = env.directory.layout.owners(agent, index);
    let mut check = ImportCheck { agent_id: owners.home.clone(), originals, ..ImportCheck::default() };
    let (folder, mut ignored) = (Folder::kept(index, &check.originals)?, Findings::default());
    let kept_index = check.originals.join(index.file_name().unwrap_or_default());
    let manifest = Manifest::read(folder, owners, Damage::Recover, Unlisted::Take, &mut ignored)?;
    for agent in agents_of(&manifest) {
        let store = env.directory.layout.store(&agent);
        let reader = env.read(&store)?;
        let placements = import::place(env, &store, &manifest, &mut ignored)?;
        let deleted = deleted_sessions(env, &agent, reader.as_ref()).at(&store.database)?;
        let moved = moved_keys(env, &agent)?;
        for placement in placements {
            let item = &manifest.items[placement.item];
            let is_gone = |reader: &Reader| reader.window(&placement.session_id).map(|window| window.is_none());
            match mismatch(item, &placement, &kept_index)? {
                None => check.verified += 1,
                Some(_) if deleted.contains(&placement.session_id) && reader.as_ref().map_or(Ok(false), is_gone)? => {
                    check.deleted_since += 1;
                }
                Some(_) if moved.contains(&placement.key) => check.deleted_since += 1,
                Some(mismatch) => check.mismatches.push(mismatch),
            }
        }
    }
    Ok(check)
}

fn deleted_sessions(env: Env, agent: &AgentId, reader: Option<&Reader>) -> Result<HashSet<SessionId>> {
    let archived = reader.map(Reader::archives).transpose()?.into_iter().flatten().map(|archive| archive.session_id);
    let history = env.journal.history(Some(agent), None, None)?.into_iter().map(|found| found.record);
    let journalled = history.filter(|record| matches!(record.change_kind, ChangeKind::Delete | ChangeKind::Destroy));
    Ok(archived.chain(journalled.filter_map(|record| record.session_id)).collect())
}

/// What these held is under another key now.
fn moved_keys(env: Env, agent: &AgentId) -> Result<HashSet<SessionKey>> {
    let history = env.journal.history(Some(agent), None, None)?.into_iter().map(|found| found.record);
    let moves =
        history.filter(|record| record.change_kind == ChangeKind::Move && record.cause == CauseWord::MOVED_AWAY);
    Ok(moves.map(|record| record.key).collect())
}

fn mismatch(item: &Item, placement: &Placement, index: &Path) -> Result<Option<Mismatch>> {
    let mut has_events = false;
    if placement.copies
        && let Some(mut transcript) = item.transcript(&placement.session_id)?
    {
        transcript.read(&mut Findings::default(), |_| {
            has_events = true;
            Ok(false)
        })?;
    }
    let ((file, line), message) = match &item.file {
        Some(file) if has_events => {
            ((&*file.path, placement.first_new_line), "the database lacks this event, or has it changed")
        }
        _ if placement.role == Role::Current => {
            (item.origin(index), "the database lacks this entry, or has an older one")
        }
        _ => return Ok(None),
    };
    Ok(Some(Mismatch { key: placement.key.clone(), file: file.to_owned(), line, message }))
}
