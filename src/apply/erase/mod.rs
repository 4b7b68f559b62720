//! Erasing sessions: from the store, the files beside it, the originals of imports, the spool and the journal.
//!
//! The journal names all that is to go before any of it does, and each later step can be made again. So whatever a
//! crash interrupts, the next run finishes. Writing the store and the journal anew comes last, in `reclaim/`.
//!
//! Where the worker may not write the store, the gateway deletes the sessions and all else goes as usual. The erasure
//! then ends, and says which rows the gateway has left.

pub mod aging;
pub mod conversations;
pub mod copies;
mod file_copy;
pub mod find;
pub mod grace;
mod later;
mod marks;
pub mod spooled;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::lock::Lock;
use super::permit::{Permit, Writable};
use super::progress::Stage;
use super::{Applied, Count, Env, Live, Need, NoPermit, Obstacle, Operations, Report};
use crate::base::text::count;
use crate::base::{Context, Result, crash, files};
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::journal::{ChangeKind, Effects, Erasure, Operation, Work};
use crate::legacy::listing;
use crate::model::{CauseWord, SessionId, SessionKey, Worded, key};
use crate::policy::Session;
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

/// Begins what the operator has asked for, in all agents or in none. Each takes over the open erasures that it overlaps.
pub fn begin(env: Env, operations: &Operations, erasures: &[Erasure], _spool: &SpoolLock) -> Result<()> {
    let (mut open, mut planned, mut replaced) = (env.journal.open_operations()?, Vec::new(), Vec::new());
    for mut erasure in erasures.iter().cloned() {
        if erasure.conversations.is_empty() {
            erasure.spooled = Some(spooled::list(env, &erasure)?);
        }
        later::note_cutoffs(env, &env.directory.layout.store(&erasure.agent), &mut erasure)?;
        for operation in std::mem::take(&mut open) {
            match operation.erasure().filter(|earlier| overlap(earlier, &erasure)).cloned() {
                Some(mut earlier) => {
                    earlier.spooled = Some(spooled::listed(env, &earlier, operation.asked_at)?);
                    erasure.take_over(earlier);
                    replaced.push(operation.id);
                }
                None => open.push(operation),
            }
        }
        planned.push((erasure.claims(), Work::Erase(erasure)));
    }
    operations.begin(planned, &replaced)?;
    erasures.iter().try_for_each(|erasure| env.journal.drop_notices_to_erase(erasure))
}

fn overlap(earlier: &Erasure, new: &Erasure) -> bool {
    let new_keys: HashSet<&SessionKey> = new.keys.iter().collect();
    let shares_key = earlier.keys.iter().any(|key| new_keys.contains(key));
    let shares_sender = earlier.senders.iter().any(|sender| new.senders.contains(sender));
    !earlier.is_by_rule && earlier.agent == new.agent && (shares_key || shares_sender)
}

/// While it is held, no spooled message is delivered. An erasure is planned under it.
pub struct SpoolLock {
    _held: Option<Lock>,
}

impl SpoolLock {
    /// A delivered file goes first, as its messages need not name the key that has them now.
    pub fn take(env: Env) -> Result<Self> {
        if env.dry_run.is_some() {
            return Ok(Self { _held: None });
        }
        let held = env.lock(JobName::SpoolIngest.word())?;
        super::spool::remove_delivered_files(env)?;
        Ok(Self { _held: Some(held) })
    }
}

pub(super) fn advance(env: Env, operation: &Operation, erasure: &Erasure, report: &mut Report) -> Result<()> {
    if !erasure.conversations.is_empty() {
        return conversations::advance(env, operation, erasure, report);
    }
    let (store, mut erasure) = (&env.directory.layout.store(&erasure.agent), erasure.clone());
    let save = |erasure: &Erasure| env.journal.update_operation(operation.id, &Work::Erase(erasure.clone()));
    if erasure.spooled.as_ref().is_none_or(|digests| !digests.is_empty()) {
        let _held = SpoolLock::take(env)?;
        spooled::remove(env, &erasure, operation.asked_at)?;
        erasure.spooled = Some(BTreeSet::new());
        save(&erasure)?;
    }
    crash::point("erase-after-spool");

    let reach = reach(env, store, &erasure)?;
    // Read first, so that a message which `catch_up` has not seen calls the delete off.
    let is_to_delete = env.directory.gateway.running && !erasure.is_by_rule;
    let sessions =
        if is_to_delete { env.catalog(store).sessions_of(&Vec::from_iter(&erasure.keys))? } else { Vec::new() };
    if !erasure.is_by_rule && later::catch_up(env, store, &mut erasure, operation.asked_at)? {
        save(&erasure)?;
    }
    let erasure = &erasure;
    crate::gateway::plugin::note_erasure(&env.directory.paths, env.now())?;
    if is_to_delete {
        delete_through_gateway(env, store, erasure, &sessions, report)?;
    }
    let (mut extent, mut effects) = (String::new(), Effects::default());
    let in_use = match reach {
        Reach::Whole(permit) => {
            let in_use = remove_rows(env, erasure, &permit.open()?).at(&store.database)?;
            env.journal.note_rewrite_due(&store.agent, env.now())?;
            for (key, later) in erasure.later().filter(|_| env.directory.gateway.running) {
                Live::open(env, store)?.resume_if_free(key, &later.entry)?;
            }
            in_use
        }
        Reach::NoDatabase => Vec::new(),
        Reach::GatewaysDelete(refusal) => {
            extent = ", but for what the gateway's delete leaves in the database".into();
            report.note(format!("agent {}: erased{extent}: {refusal}", store.agent));
            for (key, later) in erasure.later() {
                effects.notices.extend(later::as_notices(later, env.now()).map(|notice| (key.clone(), notice)));
            }
            keys_with_session(env, store, erasure)?
        }
    };
    crash::point("erase-after-rows");

    remove_files(&find::files(env, store, erasure)?)?;
    super::import_leftovers::clear_if_killed(env, store)?;
    crash::point("erase-after-files");
    let origins = env.journal.origins(&store.agent, &erasure.keys)?;
    let all_keys = erasure.keys.iter().chain(origins.left_at.keys().map(|(_, key)| key));
    let mut in_repairs = erasure.words();
    in_repairs.extend(all_keys.map(|key| key::rest(key)).chain(erasure.session_ids.iter().map(SessionId::as_str)));
    find::originals(env, store, erasure)?.iter().try_for_each(|originals| originals.remove_entries(&in_repairs))?;
    let (keys, ids): (HashSet<_>, HashSet<_>) = (erasure.keys.iter().collect(), erasure.session_ids.iter().collect());
    listing::remove_rows(store, |row| {
        let has_erased_key = row.key.as_ref().is_some_and(|key| keys.contains(key));
        ids.contains(&row.session_id) || (has_erased_key && !erasure.is_by_rule)
    })?;
    for former in origins.agents.iter().filter(|former| **former != store.agent) {
        listing::remove_rows(&env.directory.layout.store(former), |row| ids.contains(&row.session_id))?;
    }
    crash::point("erase-after-originals");

    let number = erasure.keys.len() + erasure.reused_keys.len();
    let mut reason = format!("erased {}{extent}: {}", count(number, "session"), erasure.reason);
    let kept: usize = erasure.later().map(|(_, later)| later.messages.len()).sum();
    if kept > 0 {
        let kept_text = format!(
            "kept {} that came after the erasure began; the model may have answered with the old text in sight, \
             so its answers are erased",
            count(kept, "message")
        );
        reason += &format!("; {kept_text}");
        report.note(format!("agent {}: {kept_text}", store.agent));
        report.count(Count::LaterMessagesKept, kept);
    }
    effects.records.push(env.record(&SessionKey::default(), ChangeKind::Destroy, CauseWord::ERASE, reason, None));
    env.journal.finish_erasure(operation.id, erasure, &in_use, &effects, env.now())?;
    crash::point("erase-after-journal");
    report.count(Count::Erased, number);
    report.changed = true;
    Ok(())
}

fn remove_files<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let mut folders = BTreeSet::new();
    for path in paths {
        files::if_exists(std::fs::remove_file(path)).at(path)?;
        folders.extend(path.parent());
    }
    folders.into_iter().try_for_each(files::sync_dir)
}

/// `work` calls its second argument wherever the write lock may be left to others.
fn in_slices<T>(
    env: Env,
    database: &Writable,
    work: impl FnOnce(&Writer, &mut dyn FnMut() -> Result<()>) -> Result<T>,
) -> Result<T> {
    let _held = env.lock_store(database.paths())?;
    let (writer, mut since) = (database.write()?, Instant::now());
    let mut pause = || {
        if since.elapsed() > SLICE {
            writer.commit_and_go_on(SLICE)?;
            database.require_unchanged(&writer)?;
            crash::point("after-step");
            since = Instant::now();
        }
        Ok(())
    };
    let result = writer.zeroing(|| work(&writer, &mut pause))?;
    writer.commit().map(|()| result)
}

/// Only its own delete makes a running gateway let go of a session. The archives that this leaves go next.
///
/// A reset would take the text out of the model's sight no sooner, and its hooks would copy that into memory notes.
fn delete_through_gateway(
    env: Env,
    store: &StorePaths,
    erasure: &Erasure,
    sessions: &[Session],
    report: &mut Report,
) -> Result<()> {
    let sharing = sessions_sharing_with(env, store, sessions)?;
    let (users, mut outcome) = (TranscriptUsers::of(&sharing), Ok(()));
    let erased: HashSet<&SessionId> = erasure.session_ids.iter().collect();
    let mut deletions = env.control.progress.add(Stage::Deleting, erasure.keys.len());
    for session in sessions {
        // Any other session under the key is a new one.
        let current = &session.facts.session_id;
        if erased.contains(current) || users.besides(&session.key, current).next().is_some() {
            let applied = match session.pending_input {
                true => Applied::Busy("it has input waiting for a run".into()),
                false => env.applier(store)?.apply_one(Step::on(session, Change::Delete(&users), Reason::Asked))?,
            };
            deletions.advance(applied == Applied::Done);
            if matches!(applied, Applied::Busy(_) | Applied::Changed) {
                report.due(Some(env.now()));
            }
            // One that is busy must not keep the others in the model's sight.
            outcome = outcome.and(applied.into_result().context(|| &session.key));
        }
    }
    outcome?;
    crash::point("erase-after-delete");
    Ok(())
}

/// At least those whose entry names a transcript of one of `sessions`.
fn sessions_sharing_with(env: Env, store: &StorePaths, sessions: &[Session]) -> Result<Vec<Session>> {
    let catalog = env.catalog(store);
    let Some(reader) = catalog.database()?.filter(|_| !catalog.index_counts()) else {
        return Ok(catalog.sessions()?.sessions);
    };
    let mut ids = Vec::new();
    for session in sessions {
        // Where two keys share it, its row may name the other.
        ids.push(session.facts.session_id.clone());
        ids.extend(reader.windows(&session.key)?.into_iter().map(|window| window.session_id));
    }
    reader.sessions_naming(&ids).at(&store.database)
}

/// Returns the keys under which a new session has begun.
fn remove_rows(env: Env, erasure: &Erasure, database: &Writable) -> Result<Vec<SessionKey>> {
    // This reads a whole table, so it comes before the write lock.
    let addresses = database.read()?.addresses_of(erasure)?;
    in_slices(env, database, |writer, pause| {
        let mut in_use = remove_sessions(env, erasure, writer, pause)?;
        writer.remove_untied_in_steps(erasure, &addresses, pause)?;
        for (key, later) in erasure.later() {
            later::put_back(env, writer, key, later)?;
            in_use.push(key.clone());
        }
        Ok(in_use)
    })
}

/// With their transcripts. Returns the keys that stay, as they have a new session.
fn remove_sessions(
    env: Env,
    erasure: &Erasure,
    writer: &Writer,
    pause: &mut dyn FnMut() -> Result<()>,
) -> Result<Vec<SessionKey>> {
    let mut in_use = Vec::new();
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
                hand_over_shared(writer, key, &ids)?;
                writer.vacate_node(key)?;
            }
        }
        pause()?;
    }
    for id in &erasure.session_ids {
        while let Some(window) = writer.window(id)?
            && writer.other_holder(id, &SessionKey::default())?.is_none()
        {
            writer.purge_step(&window.key, id)?;
            pause()?;
        }
        pause()?;
    }
    Ok(in_use)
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
