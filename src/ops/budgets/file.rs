//! `pauses.json`, in which the worker tells the plugin whom to refuse. It is absent while there is nothing to say.

use std::fs;
use std::path::PathBuf;

use crate::apply::lock::{self, Lock, Sharing};
use crate::apply::{Control, Env};
use crate::base::{Context, Error, Result, files};
use crate::config::Paths;
use crate::policy::budgets::{Account, Pauses};

fn path(paths: &Paths) -> PathBuf {
    paths.worker.join("pauses.json")
}

pub fn exists(paths: &Paths) -> bool {
    path(paths).exists()
}

pub(super) fn content(paths: &Paths) -> Result<Option<Vec<u8>>> {
    files::if_exists(fs::read(path(paths))).at(&path(paths))
}

pub(super) fn read(paths: &Paths) -> Result<Pauses> {
    Ok(Pauses::parse(&content(paths)?.unwrap_or_default()))
}

/// Held from reading the file to replacing it, so that the daemon never writes over a lift. A daemon that is ending
/// writes no more, as `uninstall` may have removed the file.
fn lock(paths: &Paths, control: &Control) -> Result<Lock> {
    let held = Lock::take(paths, "pauses", Sharing::Exclusive, lock::PATIENCE, control)?;
    let busy = || Error::try_later("another sessionwarden is busy with the pauses; try again shortly");
    held.filter(|_| !control.is_stopping()).ok_or_else(busy)
}

/// Returns what the file now says, or in a dry run would.
pub(super) fn update(env: Env, dry_run: bool, change: impl FnOnce(Pauses) -> Result<Pauses>) -> Result<Pauses> {
    let paths = &env.directory.paths;
    if dry_run {
        return change(after_moves(env, read(paths)?)?);
    }
    let _held = lock(paths, env.control)?;
    let before = content(paths)?;
    let pauses = change(after_moves(env, Pauses::parse(before.as_deref().unwrap_or_default()))?)?;
    match (!pauses.is_empty()).then(|| serde_json::to_vec(&pauses)).transpose()? {
        after if after == before => {}
        Some(after) => files::write_atomically(&path(paths), &paths.worker, &after)?,
        None => delete(paths)?,
    }
    Ok(pauses)
}

/// The mark advances only with a move, so that no other change to the history has the file written anew.
fn after_moves(env: Env, mut pauses: Pauses) -> Result<Pauses> {
    let last = env.journal.last_record()?;
    for moved in env.journal.moves_between(*pauses.moves_followed_to.get_or_insert(last), last)? {
        let ((agent, key), (to_agent, to_key)) = (&moved.from, &moved.to);
        pauses.follow_move(&Account::of(agent, key), &Account::of(to_agent, to_key));
        pauses.moves_followed_to = Some(last);
    }
    Ok(pauses)
}

pub fn remove(paths: &Paths, control: &Control) -> Result<()> {
    let _held = lock(paths, control)?;
    delete(paths)
}

fn delete(paths: &Paths) -> Result<()> {
    files::if_exists(fs::remove_file(path(paths))).at(&path(paths))?;
    files::sync_dir(&paths.worker)
}
