//! What a restore brings back, and how that is written, whichever applier does it.
//!
//! All of it is read and checked first. Then its rows are staged: written where no session uses them yet. One write of
//! the entry makes them current, and only after that are the archives and the undo used up.

pub(super) mod lookups;
mod replay;
mod resume;
mod undelete;

use serde::de::IgnoredAny;

pub(super) use replay::{PlannedReplay, Replay};
pub(super) use undelete::last_deletion;

use super::{Env, Need, Restored};
use crate::base::{Context, Error, Result};
use crate::config::StorePaths;
use crate::journal::{ChangeKind, Effects, Record, Staged, Undo};
use crate::model::{Entry, SessionId, SessionKey, Timestamp};
use crate::policy::live::{Ability, Method};
use crate::policy::plan::Ages;
use crate::policy::reset::{self, ResetScope};
use crate::policy::session::RealActivity;
use crate::policy::step::{Change, Restoration, Restoring, Step};
use crate::policy::{Facts, Session};
use crate::store::{EventHead, Reader, Writer};

pub(super) const ARCHIVED_SESSION: &str = "the archived session";

/// Called between rows, wherever the transaction may commit and go on.
pub(super) type Pause<'a> = &'a dyn Fn() -> Result<()>;

/// A deleted session or an earlier conversation, read and checked.
pub(super) trait PreparedRestore {
    /// The key's entry afterwards.
    fn entry(&self) -> &Entry;

    /// The entry is archived only because it takes the gateway to revive the session.
    fn awaits_revival(&self) -> bool {
        false
    }

    /// What is undone, as the history's `cause`.
    fn cause(&self) -> &'static str;

    /// A phrase for the operator.
    fn what(&self) -> String;

    /// What does not come back. Staging can add to it.
    fn missing(&self) -> &[String];

    /// Why the model may not know what comes back.
    fn warning(&self) -> Option<String>;

    /// What the history keeps of the conversation that is displaced.
    fn undo(&self) -> Option<Undo> {
        None
    }

    /// What [`Self::stage`] is going to write, and what is used up afterwards.
    fn staged(&self) -> Staged;

    fn stage(&mut self, writer: &Writer, pause: Pause) -> Result<()>;

    /// In place of staging and the entry, where the plugin has to write it all.
    fn replay(&self, env: Env, store: &StorePaths) -> Result<PlannedReplay>;

    /// Writes the entry, where no gateway runs.
    fn make_current(&self, writer: &Writer) -> Result<()>;

    fn restored(&self) -> Restored {
        Restored { missing: self.missing().to_vec(), warning: self.warning(), ..Restored::whole(self.what()) }
    }

    fn record(&self, env: Env, key: &SessionKey) -> Record {
        let (reason, session_id) = (self.reason(&self.what()), self.entry().session_id());
        Record { undo: self.undo(), ..env.record(key, ChangeKind::Restore, self.cause(), reason, session_id.as_ref()) }
    }

    fn reason(&self, what: &str) -> String {
        let but = self.warning().map(|warning| format!(", but {warning}")).unwrap_or_default();
        format!("brought back {what}{but}")
    }
}

/// Changes nothing. `None` for an archived session, which has all its rows.
pub(super) fn prepare(env: Env, store: &StorePaths, step: &Step) -> Result<Option<Box<dyn PreparedRestore>>> {
    let reader = || env.catalog(store).database()?.ok_or_else(|| no_database(env, store));
    Ok(match (step.change, step.expect) {
        (Change::Restore(Restoration::Undelete(restoring, ages)), _) => {
            Some(Box::new(undelete::Undeletion::find(env, &reader()?, step.key, restoring, ages)?))
        }
        (Change::Restore(Restoration::Resume(conversation, restoring, ages)), Some(session)) => {
            Some(Box::new(resume::Resumption::find(env, reader()?, session, conversation, restoring, ages)?))
        }
        _ => None,
    })
}

fn no_database(env: Env, store: &StorePaths) -> Error {
    if env.directory.gateway.file_backed {
        return Error::try_later(
            "beside OpenClaw 2026.7 or earlier, a delete or a reset cannot be undone; \
             move to 2026.8 or 2026.9 with `sessionwarden import --upgrade`",
        );
    }
    let no_sessions = || Error::failed(format!("agent {} has no sessions", store.agent));
    env.obstacle_to_changes(store).map_or_else(no_sessions, Error::from)
}

pub(super) fn ages_of(step: &Step) -> Ages {
    match step.change {
        Change::Restore(
            Restoration::Unarchive(ages) | Restoration::Resume(_, _, ages) | Restoration::Undelete(_, ages),
        ) => ages,
        _ => Ages::Renewed,
    }
}

fn ability_for(step: &Step) -> Ability {
    if step.expect.is_some() { Ability::UndoReset } else { Ability::Undelete }
}

impl Env<'_> {
    /// Applies a [`Change::Restore`]. If it cannot be done at all, that is said before what it has to wait for.
    pub fn restore(&self, store: &StorePaths, step: &Step) -> Result<Restored> {
        match self.require_way_to_restore(store, step) {
            Ok(()) => self.applier(store)?.restore(step),
            Err(obstacle) if self.dry_run.is_some() => {
                Ok(Restored { obstacle: Some(obstacle.to_string()), ..self.applier(store)?.restore(step)? })
            }
            Err(obstacle) => prepare(*self, store, step).and(Err(obstacle)),
        }
    }

    /// The entry that the step would write. `None` for an archived session. It changes nothing.
    pub fn entry_after_restore(&self, store: &StorePaths, step: &Step) -> Result<Option<Entry>> {
        Ok(prepare(*self, store, step)?.map(|prepared| prepared.entry().clone()))
    }

    /// For the history.
    pub(super) fn record_of_unarchiving(&self, step: &Step) -> Record {
        let reason = format!("brought back {ARCHIVED_SESSION}");
        self.record(step.key, ChangeKind::Restore, "archive", reason, step.session_id())
    }

    fn require_way_to_restore(&self, store: &StorePaths, step: &Step) -> Result<()> {
        if let Some(refusal) = self.obstacle_to_changes(store) {
            return Err(refusal.into());
        }
        let needs_rows = !matches!(step.change, Change::Restore(Restoration::Unarchive(_)));
        if self.directory.gateway.running && needs_rows && !self.restores_by_sdk(step) {
            self.require_plugin_for(ability_for(step), store, step.key)?;
            self.require_live_staging(store, step.key)?;
        }
        Ok(())
    }

    pub(super) fn restores_by_sdk(&self, step: &Step) -> bool {
        self.method(ability_for(step)) == Some(Method::Sdk)
    }

    fn require_plugin_for(&self, ability: Ability, store: &StorePaths, key: &SessionKey) -> Result<()> {
        let Some(why) = self.link.standing(self.directory)?.why_not(ability) else { return Ok(()) };
        let is_never_written = self.permit(store, Need::Change).is_err_and(|refusal| refusal.is_lasting());
        let or_stop = if is_never_written { "" } else { ", or stop the gateway and run this again" };
        Err(Error::try_later(format!("{key}: beside a running gateway that needs the plugin, but {why}{or_stop}")))
    }

    /// The worker writes the rows itself, and the plugin the entry.
    pub(super) fn require_live_staging(&self, store: &StorePaths, key: &SessionKey) -> Result<()> {
        let wait =
            |reason: &str| Err(Error::try_later(format!("{key}: {reason}; stop the gateway and run this again")));
        // First, as neither the plugin nor stopping the gateway helps with a store that is never written.
        self.permit(store, Need::UnusedRows).context(|| key)?;
        self.require_plugin_for(Ability::Undelete, store, key)?;
        if self.method(Ability::Undelete) != Some(Method::Internals) {
            return wait("that needs parts of the gateway which this build lacks");
        }
        if self.journal.purges(&store.agent)?.iter().any(|(purge, _)| purge.key == *key) {
            return wait("its deletion was interrupted");
        }
        Ok(())
    }
}

/// Once the entry is written: puts back the last rows, and uses up each archive whose events are all in the store.
pub(super) fn finish(writer: &Writer, key: &SessionKey, staged: &Staged, effects: &mut Effects) -> Result<()> {
    for rows in &staged.rows {
        for problem in writer.put_back(rows)? {
            tracing::warn!("a progress card, member or suggestion cannot be brought back: {problem}");
        }
    }
    for new in &staged.transcripts {
        if let Some(name) = &new.archive
            && writer.events_held(&new.session_id)? >= new.events
        {
            // A transcript that came back under a new id was archived under that of the undo.
            for archived_as in staged.used_undo.iter().chain([&new.session_id]) {
                writer.remove_archive_row(archived_as, name)?;
            }
            effects.spent_archives.push(name.clone());
        }
        writer.leave_archived_generation(&new.session_id)?;
    }
    effects.destroyed.extend(staged.used_undo.clone());
    note_ages(writer, key, staged.own_ages, effects).at(&writer.paths.database)
}

/// What a rule's `olderThan` goes by from now on. Without ages of its `own`, the session counts as used just now.
pub(super) fn note_ages(
    store: &Reader,
    key: &SessionKey,
    own: Option<RealActivity>,
    effects: &mut Effects,
) -> Result<()> {
    if let Some(at) = store.entry(key)?.and_then(|entry| entry.time("updatedAt")) {
        effects.real_activity.push((key.clone(), at, own.unwrap_or(RealActivity { updated_at: at, active_at: at })));
    }
    Ok(())
}

/// For an entry that has the times from before the session was taken.
pub(super) fn set_ages(env: Env, key: &SessionKey, entry: &mut Entry, ages: Ages, now: Timestamp) {
    match ages {
        Ages::Renewed => freshen(env, key, entry, now),
        Ages::Own(own) if own.needs_hold && entry.time("archivedAt").is_none() => entry.set_held(true),
        Ages::Own(_) => {}
    }
}

/// Starts the session's clocks again, or the next pass, ours or the gateway's, would take it at once.
fn freshen(env: Env, key: &SessionKey, entry: &mut Entry, now: Timestamp) {
    let session = Session::new(key.clone(), Facts::of(entry));
    if !reset::verdict(&session, ResetScope::of_session(&session), &env.directory.settings, now).is_fresh()
        || session.facts.started_at.is_none()
    {
        entry.set("sessionStartedAt", now);
        entry.remove("lastInteractionAt");
    }
    entry.set("updatedAt", now);
}

/// For an entry whose current transcript has been given this id.
pub(super) fn change_session_id(entry: &mut Entry, new: &SessionId) {
    let old = entry.session_id().unwrap_or_default();
    if let Some(mut family) = entry.get::<Vec<SessionId>>("usageFamilySessionIds") {
        family.iter_mut().filter(|id| **id == old).for_each(|id| id.clone_from(new));
        entry.set("usageFamilySessionIds", family);
    }
    entry.set("sessionId", new);
}

pub(super) fn changed_just_now(key: &SessionKey) -> Error {
    Error::try_later(format!("{key} changed just now, and was not restored. Nothing is lost; run this again"))
}

fn require_whole(key: &SessionKey, missing: &[String], restoring: Restoring) -> Result<()> {
    if missing.is_empty() || restoring == Restoring::WhatIsLeft {
        return Ok(());
    }
    Err(Error::failed(format!(
        "{key} was not restored, because {}. Nothing has changed: put back what is missing and run this again, \
         or add --partial to take what is left",
        missing.join("; and ")
    )))
}

/// Any JSON can be archived, so any JSON can come back.
pub(super) fn head_of(json: &str) -> serde_json::Result<EventHead<'static>> {
    EventHead::parse(json).or_else(|_| serde_json::from_str::<IgnoredAny>(json).map(|_| EventHead::default()))
}
