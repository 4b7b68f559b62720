//! Erasing sessions: from the store, the files beside it, the originals of imports, the spool and the journal.
//!
//! The journal names all that is to go before any of it does, and each later step can be made again. So whatever a
//! crash interrupts, the next run finishes. Writing the store and the journal anew comes last, in `reclaim/`.

pub mod find;

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use super::lock::{self, Lock, Sharing};
use super::{Applied, Env, Report, direct};
use crate::base::text::count;
use crate::base::{Context, Error, Result, crash, files};
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::gateway::{Access, unsafe_for_wal};
use crate::journal::{ChangeKind, Erasure};
use crate::model::{SessionId, SessionKey, Worded, key};
use crate::policy::step::{Change, Reason, Step, TranscriptUsers};
use crate::store::Writer;

/// The `cause` of a deletion that is the first step of a rule's erasure, and of an erasure's own record.
pub const BY_RULE: &str = "erase";
/// How long the write lock is held, and then left to a gateway.
const SLICE: Duration = Duration::from_millis(40);

/// Fails if no erasure can be made in this store now.
pub fn require_way(env: Env, store: &StorePaths) -> Result<()> {
    if env.directory.gateway.file_backed {
        return Err(Error::try_later(super::shrink::FILE_BACKED));
    } else if let Access::Wait(reason) = env.access(store)? {
        return Err(Error::try_later(reason));
    } else if let Some(name) = unsafe_for_wal(&store.database) {
        return Err(Error::try_later(format!(
            "the store is on {name}, where a second writer is unsafe; use a local volume"
        )));
    }
    direct::require_imported(store)?;
    env.read(store)?.map_or(Ok(()), |reader| direct::require_known(reader.schema, store))
}

/// Carries out the store's erasures that the journal has, and those whose sessions a retention rule has deleted.
pub fn finish_erasures(env: Env, store: &StorePaths, report: &mut Report) -> Result<()> {
    if env.dry_run.is_some() {
        return Ok(());
    }
    let _held = lock(env, "erase")?;
    for erasure in env.journal.unfinished_erasures()?.iter().filter(|erasure| erasure.agent == store.agent) {
        carry_out(env, store, erasure).context(|| "an erasure is not finished")?;
        report.count("erased", erasure.keys.len());
        report.changed = true;
    }
    for (reason, keys) in env.journal.deletions_to_erase(&store.agent, BY_RULE)? {
        let mut erasure = Erasure { agent: store.agent.clone(), keys, is_by_rule: true, reason, ..Erasure::default() };
        find::add_traces(env, store, &mut erasure)?;
        env.journal.begin_erasure(&erasure, env.now())?;
        carry_out(env, store, &erasure).context(|| "an erasure is not finished")?;
        report.count("erased", erasure.keys.len());
        report.changed = true;
    }
    Ok(())
}

fn lock(env: Env, name: &str) -> Result<Lock> {
    let busy = || Error::try_later(format!("another sessionwarden is busy with {name}; try again shortly"));
    Lock::take(&env.directory.paths, name, Sharing::Exclusive, lock::PATIENCE, env.control)?.ok_or_else(busy)
}

fn carry_out(env: Env, store: &StorePaths, erasure: &Erasure) -> Result<()> {
    require_way(env, store)?;
    let words = erasure.words();
    // First, or a message that waits would begin the session anew.
    let spool_lock = lock(env, JobName::SpoolIngest.word())?;
    find::spooled(env, erasure)?.marked.iter().try_for_each(|file| file.erase(&words))?;
    drop(spool_lock);
    crash::point("erase-after-spool");

    if env.directory.gateway.running {
        delete_through_gateway(env, store, erasure)?;
    }
    let in_use = remove_rows(env, store, erasure).at(&store.database)?;
    crash::point("erase-after-rows");

    let mut folders = BTreeSet::new();
    for path in find::files(env, store, erasure)? {
        files::if_exists(std::fs::remove_file(&path)).at(&path)?;
        folders.extend(path.parent().map(ToOwned::to_owned));
    }
    folders.iter().try_for_each(|folder| files::sync_dir(folder))?;
    crash::point("erase-after-files");
    let in_repairs: Vec<_> = erasure
        .keys
        .iter()
        .map(|key| key::rest(key))
        .chain(erasure.session_ids.iter().map(SessionId::as_str))
        .collect();
    find::originals(env, store, erasure)?.iter().try_for_each(|originals| originals.remove_entries(&in_repairs))?;
    crash::point("erase-after-originals");

    let reason = format!("erased {}: {}", count(erasure.keys.len(), "session"), erasure.reason);
    let record = env.record(&SessionKey::default(), ChangeKind::Destroy, BY_RULE, reason, None);
    env.journal.finish_erasure(erasure, &in_use, record)?;
    crash::point("erase-after-journal");
    Ok(())
}

/// Only its own delete makes a running gateway let go of a session. The archives that this leaves go next.
fn delete_through_gateway(env: Env, store: &StorePaths, erasure: &Erasure) -> Result<()> {
    let sessions = env.catalog(store).sessions()?.sessions;
    let users = TranscriptUsers::of(&sessions);
    for session in sessions.iter().filter(|session| !erasure.is_by_rule && erasure.keys.contains(&session.key)) {
        // Otherwise it has begun since.
        let current = &session.facts.session_id;
        if erasure.session_ids.contains(current) || users.besides(&session.key, current).next().is_some() {
            let step = Step::on(session, Change::Delete(&users), Reason::Asked);
            let applied = env.applier(store)?.apply(&[step])?.pop().unwrap_or(Applied::Changed);
            applied.into_result().context(|| &session.key)?;
        }
    }
    crash::point("erase-after-delete");
    Ok(())
}

/// Returns the keys under which a new session has begun.
fn remove_rows(env: Env, store: &StorePaths, erasure: &Erasure) -> Result<Vec<SessionKey>> {
    let mut in_use = Vec::new();
    if env.read(store)?.is_none() {
        return Ok(in_use);
    }
    let _held = env.lock_store(store)?;
    let (writer, mut since) = (env.write_beside_gateway(store)?, Instant::now());
    let mut pause = |writer: &Writer| -> Result<()> {
        if since.elapsed() > SLICE {
            writer.commit_and_go_on(SLICE)?;
            crash::point("after-step");
            since = Instant::now();
        }
        Ok(())
    };
    let ids: HashSet<&SessionId> = erasure.session_ids.iter().collect();
    for key in &erasure.keys {
        match writer.current_transcript(key)? {
            Some(current)
                if erasure.is_by_rule || !(ids.contains(&current) || writer.other_holder(&current, key)?.is_some()) =>
            {
                in_use.push(key.clone());
            }
            current => {
                if current.is_some() {
                    env.directory.gateway.locks.require_free()?;
                }
                hand_over_shared(&writer, key, &ids)?;
                writer.vacate_node(key)?;
            }
        }
        pause(&writer)?;
    }
    for id in &erasure.session_ids {
        while let Some(window) = writer.window(id)?
            && writer.other_holder(id, &SessionKey::default())?.is_none()
        {
            writer.purge_step(&window.key, id)?;
            pause(&writer)?;
        }
    }
    writer.remove_untied_rows(erasure)?;
    writer.commit().map(|()| in_use)
}

/// A transcript that another session goes on in stays with that one.
fn hand_over_shared(writer: &Writer, key: &SessionKey, erased: &HashSet<&SessionId>) -> Result<()> {
    for window in writer.windows(key)?.iter().filter(|window| !erased.contains(&window.session_id)) {
        if let Some(heir) = writer.other_holder(&window.session_id, key)? {
            writer.hand_over_window(&window.session_id, &heir)?;
        }
    }
    Ok(())
}
