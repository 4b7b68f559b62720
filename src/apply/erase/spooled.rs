//! The spool's part of an erasure. It takes the messages that were there when it began, and no later one.

use std::collections::BTreeSet;

use super::find;
use crate::apply::Env;
use crate::base::{Context, Result, files};
use crate::journal::Erasure;
use crate::model::Timestamp;
use crate::spool::{self, Folders, Queue, Whose};

/// The digests of their messages. The caller holds the spool's lock.
pub fn list(env: Env, erasure: &Erasure) -> Result<BTreeSet<u64>> {
    let files = find::spooled(env, erasure)?.marked;
    Ok(files.iter().flat_map(|file| &file.jsons).map(|json| spool::digest(json)).collect())
}

/// A journal before format 5 did not list them, so there the messages' times tell.
pub(super) fn listed(env: Env, erasure: &Erasure, asked_at: Timestamp) -> Result<BTreeSet<u64>> {
    if let Some(digests) = &erasure.spooled {
        return Ok(digests.clone());
    }
    let mut digests = BTreeSet::new();
    for file in find::spooled(env, erasure)?.marked {
        let filed_at = files::modified_at(&file.path.metadata().at(&file.path)?);
        let written_at = |json: &str| {
            let message = spool::parse_message(json, &env.directory.settings.zone);
            message.and_then(|message| message.written_at(filed_at)).unwrap_or(filed_at)
        };
        digests.extend(file.jsons.iter().filter(|json| written_at(json) <= asked_at).map(|json| spool::digest(json)));
    }
    Ok(digests)
}

/// The caller holds the spool's lock.
pub(super) fn remove(env: Env, erasure: &Erasure, asked_at: Timestamp) -> Result<()> {
    let digests = listed(env, erasure, asked_at)?;
    if digests.is_empty() {
        return Ok(());
    }
    let folders = if erasure.is_by_rule { Folders::SetAside } else { Folders::All };
    let whose = |json: &str| if digests.contains(&spool::digest(json)) { Whose::Theirs } else { Whose::Others };
    let (files, words) = (Queue::at(&env.directory.paths).find_to_erase(folders, whose)?.marked, erasure.words());
    files.iter().try_for_each(|file| file.erase(&words))
}

/// For the job that reads the spool, before it does: an erasure may have been killed before this step.
pub fn remove_for_open_erasures(env: Env) -> Result<()> {
    for operation in env.journal.open_operations()?.iter().filter(|_| env.dry_run.is_none()) {
        if let Some(erasure) = operation.erasure() {
            remove(env, erasure, operation.asked_at).context(|| "an erasure's messages are still in the spool")?;
        }
    }
    Ok(())
}
