//! What a move is to take, and whether the stores and folders allow it. It changes nothing, so a dry run says the same.

use std::fs;
use std::path::PathBuf;

use crate::apply::{Env, Need};
use crate::base::{Context, Error, Result, files};
use crate::catalog::{Location, StoredTranscript};
use crate::config::StorePaths;
use crate::journal::{Cargo, ChangeKind, MovePlan};
use crate::model::{CauseWord, Entry, SessionKey, Timestamp};
use crate::policy::Session;
use crate::store::new_session_id;

/// The old key or the new one, with what it holds.
pub struct Side {
    pub store: StorePaths,
    pub key: SessionKey,
    pub session: Option<Session>,
    pub transcripts: Vec<StoredTranscript>,
    /// The ids of those who have written there.
    pub peers: Vec<String>,
    /// What a rule's age goes by. For a key with no session, the time of its last message.
    pub used_at: Timestamp,
}

/// `stale` is an interrupted move that a real run would have taken back by now.
pub fn plan(env: Env, old: &Side, new: &Side, stale: Option<&MovePlan>) -> Result<MovePlan> {
    let is_live = env.directory.gateway.running;
    if is_live {
        env.require_live_staging(&old.store, &old.key)?;
    } else {
        env.permit(&old.store, Need::StoppedGateway)?;
        env.permit(&new.store, Need::StoppedGateway)?;
    }
    let mut cargo = Cargo { used_at: old.used_at.max(new.used_at), ..cargo(env, old, &new.store)? };
    let released = released_entry(env, old, new)?;
    let is_live = is_live || released.is_some();
    cargo.entry = cargo.entry.or(released);
    if stale.is_none_or(|stale| stale.to.0 != new.store.agent) {
        require_room(env, old, &new.store, &cargo)?;
    }
    let (from, to) = ((old.store.agent.clone(), old.key.clone()), (new.store.agent.clone(), new.key.clone()));
    Ok(MovePlan { from, to, is_live, cargo })
}

/// The entry of a live move that was interrupted before the journal's format 5,
/// unless its transcript has gone to a third key.
pub fn released_entry(env: Env, old: &Side, new: &Side) -> Result<Option<Entry>> {
    let latest = env.journal.history(Some(&old.store.agent), Some(&old.key), Some(1))?.pop().map(|found| found.record);
    let released =
        latest.filter(|record| record.change_kind == ChangeKind::Move && record.cause == CauseWord::MOVE_RELEASED);
    let Some((undo, store)) = released.and_then(|record| record.undo).zip(env.read(&old.store)?) else {
        return Ok(None);
    };
    let window = store.window(&undo.entry.session_id().unwrap_or_default())?;
    let is_on_its_way = window.is_none_or(|window| window.key == old.key || window.key == new.key);
    Ok((is_on_its_way && old.session.is_none() && old.store.agent == new.store.agent).then_some(undo.entry))
}

fn cargo(env: Env, old: &Side, target: &StorePaths) -> Result<Cargo> {
    let noted = old.session.as_ref().and_then(|session| session.noted).map(|noted| (noted.stamp, noted.real));
    let mut cargo = Cargo { peers: old.peers.clone(), noted, spare_id: new_session_id(), ..Cargo::default() };
    if let Some(store) = env.read(&old.store)? {
        cargo.entry = store.entry(&old.key)?;
        cargo.windows = store.windows(&old.key)?.into_iter().map(|window| window.session_id).collect();
        cargo.peers.extend(store.peers(&old.key)?);
    }
    if cargo.entry.is_some() != old.session.is_some() {
        return Err(Error::try_later(format!("{} changed just now, and was not moved; run this again", old.key)));
    }
    for transcript in &old.transcripts {
        let path: PathBuf = match &transcript.location {
            Location::Archive(archive) => {
                cargo.archives.push(archive.name.clone());
                archive.path(&old.store)?
            }
            Location::File(path) => path.clone(),
            _ => continue,
        };
        cargo.outside.push(transcript.session_id.clone());
        // An archive may be a row alone, and two agents may have one folder under two names.
        let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
        if path.exists() && folder != target.artifacts.canonicalize().ok() {
            cargo.files.push(path);
        }
    }
    Ok(cargo)
}

/// Taking a move back removes whatever has these ids and names in the new place, so nothing else may have them.
fn require_room(env: Env, old: &Side, target: &StorePaths, cargo: &Cargo) -> Result<()> {
    let key = &old.key;
    for path in &cargo.files {
        let copy = super::copy::place_of(path, target);
        if let Some(there) = files::if_exists(fs::read(&copy)).at(&copy)?
            && there != fs::read(path).at(path)?
        {
            let copy = copy.display();
            return Err(Error::failed(format!("{key} was not moved, as another file is at {copy}; move that away")));
        }
    }
    let Some(store) = env.read(target)?.filter(|_| old.store.database != target.database) else { return Ok(()) };
    for id in cargo.transcripts() {
        if store.window(id)?.is_some() || store.has_archive(id)? {
            return Err(Error::failed(format!(
                "{key} was not moved, as agent {} has a transcript with the id {id} too; \
                 `sessionwarden search` shows under which key, and `erase` removes the one that is not wanted",
                target.agent
            )));
        }
    }
    Ok(())
}
