//! Erasing sessions: from the store, the files beside it, the originals of imports, the spool and the journal.
//!
//! The journal names all that is to go before any of it does, and each later step can be made again. So whatever a
//! crash interrupts, the next run finishes. Writing the store and the journal anew comes last, in `reclaim/`.
//!
//! Where the worker may not write the store, the gateway deletes the sessions and all else goes as usual. The erasure
//! then ends, and says which rows the gateway has left.

pub mod find;

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use super::permit::Permit;
use super::{Applied, Env, Need, NoPermit, Obstacle, Report};
use crate::base::text::count;
use crate::base::{Context, Result, crash, files};
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::journal::{BY_RULE, ChangeKind, Erasure, Operation};
use crate::model::{SessionId, SessionKey, Worded, key};
use crate::policy::step::{Change, Reason, Step, TranscriptUsers};
use crate::store::Writer;

/// How long the write lock is held, and then left to a gateway.
const SLICE: Duration = Duration::from_millis(40);

/// How much of an erasure can be done in the database.
pub enum Reach<'a> {
    Whole(Permit<'a>),
    NoDatabase,
    /// Only what the gateway's own delete removes, for this reason.
    GatewaysDelete(NoPermit),
}

/// Fails if the erasure cannot be made now.
pub fn reach<'a>(env: Env<'a>, store: &StorePaths, erasure: &Erasure) -> Result<Reach<'a>> {
    let is_live = env.directory.gateway.running;
    let refusal = match env.obstacle_to_changes(store).map_or_else(|| env.permit(store, Need::UnusedRows), Err) {
        Ok(_) if store.has_pending_index() => {
            return Err(NoPermit { obstacle: Obstacle::NotImported(store.index.clone()), starting_helps: false }.into());
        }
        Ok(permit) => return Ok(if env.read(store)?.is_some() { Reach::Whole(permit) } else { Reach::NoDatabase }),
        Err(refusal) => refusal,
    };
    // A gateway that runs would leave the same rows.
    let final_refusal = NoPermit { starting_helps: false, ..refusal.clone() };
    match refusal.obstacle {
        Obstacle::NoStore(_) if !store.has_pending_index() => Ok(Reach::NoDatabase),
        Obstacle::Structure { .. }
        | Obstacle::UnsafeDisk(_)
        | Obstacle::UntestedRelease(_)
        | Obstacle::Unverified(_) => {
            let can_go_on = is_live || keys_with_session(env, store, erasure)?.is_empty() || erasure.is_by_rule;
            if can_go_on { Ok(Reach::GatewaysDelete(final_refusal)) } else { Err(refusal.into()) }
        }
        _ => Err(final_refusal.into()),
    }
}

fn keys_with_session(env: Env, store: &StorePaths, erasure: &Erasure) -> Result<Vec<SessionKey>> {
    let Some(reader) = env.read(store)? else { return Ok(Vec::new()) };
    let with_session = |key: &SessionKey| Ok(reader.current_transcript(key)?.map(|_| key.clone()));
    erasure.keys.iter().filter_map(|key| with_session(key).transpose()).collect()
}

/// Begins and carries out the erasures of the sessions that a retention rule has deleted.
pub fn erase_deleted(env: Env, store: &StorePaths, report: &mut Report) -> Result<()> {
    let operations = env.operations()?;
    let mut by_reason: std::collections::BTreeMap<String, (Vec<_>, Vec<_>)> = Default::default();
    for waiting in env.journal.waiting_operations()?.iter().filter(|_| env.dry_run.is_none()) {
        if let Some(erasure) = waiting.erasure().filter(|erasure| erasure.agent == store.agent) {
            let (ids, keys) = by_reason.entry(erasure.reason.clone()).or_default();
            ids.push(waiting.id);
            keys.extend(erasure.keys.iter().cloned());
        }
    }
    for (reason, (ids, keys)) in by_reason {
        let mut erasure = Erasure { agent: store.agent.clone(), keys, is_by_rule: true, reason, ..Erasure::default() };
        find::add_traces(env, store, &mut erasure)?;
        for begun in operations.begin(vec![(erasure.claims(), crate::journal::Work::Erase(erasure))], &ids)? {
            operations.advance(&begun, report)?;
        }
    }
    Ok(())
}

pub(super) fn advance(env: Env, operation: &Operation, erasure: &Erasure, report: &mut Report) -> Result<()> {
    let store = &env.directory.layout.store(&erasure.agent);
    let reach = reach(env, store, erasure)?;
    let words = erasure.words();
    // First, or a message that waits would begin the session anew.
    let spool_lock = env.lock(JobName::SpoolIngest.word())?;
    find::spooled(env, erasure)?.marked.iter().try_for_each(|file| file.erase(&words))?;
    drop(spool_lock);
    crash::point("erase-after-spool");

    crate::gateway::plugin::note_erasure(&env.directory.paths, env.now())?;
    if env.directory.gateway.running {
        delete_through_gateway(env, store, erasure)?;
    }
    let mut extent = String::new();
    let in_use = match reach {
        Reach::Whole(permit) => {
            let in_use = remove_rows(env, store, erasure, permit).at(&store.database)?;
            env.journal.note_rewrite_due(&store.agent, env.now())?;
            in_use
        }
        Reach::NoDatabase => Vec::new(),
        Reach::GatewaysDelete(refusal) => {
            extent = ", but for what the gateway's delete leaves in the database".into();
            report.note(format!("agent {}: erased{extent}: {refusal}", store.agent));
            keys_with_session(env, store, erasure)?
        }
    };
    crash::point("erase-after-rows");

    let mut folders = BTreeSet::new();
    for path in find::files(env, store, erasure)? {
        files::if_exists(std::fs::remove_file(&path)).at(&path)?;
        folders.extend(path.parent().map(ToOwned::to_owned));
    }
    folders.iter().try_for_each(|folder| files::sync_dir(folder))?;
    super::import::clear_if_killed(env, store)?;
    crash::point("erase-after-files");
    let in_repairs: Vec<_> = erasure
        .keys
        .iter()
        .map(|key| key::rest(key))
        .chain(erasure.session_ids.iter().map(SessionId::as_str))
        .collect();
    find::originals(env, store, erasure)?.iter().try_for_each(|originals| originals.remove_entries(&in_repairs))?;
    crash::point("erase-after-originals");

    let reason = format!("erased {}{extent}: {}", count(erasure.keys.len(), "session"), erasure.reason);
    let record = env.record(&SessionKey::default(), ChangeKind::Destroy, BY_RULE, reason, None);
    env.journal.finish_erasure(operation.id, erasure, &in_use, record)?;
    crash::point("erase-after-journal");
    report.count("erased", erasure.keys.len());
    report.changed = true;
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
fn remove_rows(env: Env, store: &StorePaths, erasure: &Erasure, permit: Permit) -> Result<Vec<SessionKey>> {
    let (mut in_use, database) = (Vec::new(), permit.open()?);
    let _held = env.lock_store(store)?;
    let (writer, mut since) = (database.write()?, Instant::now());
    let mut pause = |writer: &Writer| -> Result<()> {
        if since.elapsed() > SLICE {
            writer.commit_and_go_on(SLICE)?;
            database.require_unchanged(writer)?;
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
