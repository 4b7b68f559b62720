//! Resets, archiving, holds and deletion, each with the strongest guard that there is for it. The caller holds the
//! session's lock.

use super::Live;
use super::pace::PlaceInQueue;
use super::pending::Safeguard;
use super::plugin::plugin_is_gone;
use crate::apply::undo::bookmark;
use crate::apply::{Applied, carry};
use crate::base::{Error, Result};
use crate::gateway::rpc::calls::{
    Call, DeleteSession, EarlierTranscript, Guard, ReadHistory, ResetSession, SetArchived, SetModel,
};
use crate::gateway::rpc::plugin_calls::{ArchiveIfIdle, Expected, ResetIfIdle, SetHeld, sdk};
use crate::journal::{ChangeKind, Effects, Record, Undo};
use crate::model::{CauseWord, Entry, SessionKey};
use crate::policy::Session;
use crate::policy::carry::Note;
use crate::policy::commands::{Model, ResetHook};
use crate::policy::live::mark::{self, Beginning};
use crate::policy::live::{Ability, Method};
use crate::policy::session::RealActivity;
use crate::policy::step::Step;

/// Given this reason for an archiving, the plugin marks the entry with [`Entry::TO_DELETE`].
const BEFORE_DELETE: &str = "before-delete";
/// They came to the gateway's reset and delete one by one. Without them, the last check still guards the call.
const GUARDS: [&str; 4] =
    ["expectedSessionId", "expectedLifecycleRevision", "expectedSessionUpdatedAt", "archivedOnly"];

impl Live<'_> {
    /// The entry, if everything that the plan went by still holds.
    pub(super) fn unchanged(&self, planned: &Session) -> Result<Option<Entry>> {
        let Some((now, entry)) = self.view.session(&planned.key)? else { return Ok(None) };
        let child_started = now.running_child && !planned.running_child;
        let is_same = now.facts == planned.facts && now.pending_input == planned.pending_input && !child_started;
        Ok(is_same.then_some(entry))
    }

    /// Read ahead of the reset, which is called off if the session changes meanwhile.
    pub(super) fn note_for(&self, step: &Step, record: &mut Record) -> Result<Option<Note>> {
        let Some(store) = self.view.reader()? else { return Ok(None) };
        Ok(store.entry(step.key)?.and_then(|entry| carry::note_for(self.env, &store, step, &entry, record)))
    }

    pub(super) fn reset_session(
        &self,
        session: &Session,
        record: Record,
        hook: ResetHook,
        note: Option<Note>,
    ) -> Result<Applied> {
        let is_beyond_a_mark = session.facts.has_external_harness || session.has_external_agent();
        let method = self.method(Ability::Reset)?.filter(|it| *it != Method::Sdk || !is_beyond_a_mark);
        if method.is_none() && record.cause != CauseWord::MANUAL {
            return Err(plugin_is_gone());
        }
        let Some(entry) = self.unchanged(session)? else { return Ok(Applied::Changed) };
        let undo = self.view.reader()?.and_then(|store| bookmark(&store, &entry));
        let record = Record { undo, ..record };
        let Some(method) = method else { return self.reset_by_gateway(session, &entry, record, hook) };
        self.recorded(session, &entry, record, Safeguard::of(method), |record| {
            let (expect, key) = (Expected::of(&entry), &session.key);
            let reset = ResetIfIdle { session: self.name(key), expect, reason: hook, note: note.as_ref() };
            let (applied, answer) = match method {
                Method::Internals => self.answer_if_idle(&reset)?,
                Method::Sdk => {
                    self.answer_if_idle(&sdk::Mark { reset, fields: mark::fields(key, Beginning::Empty) })?
                }
            };
            if note.is_some() && !answer.is_some_and(|answer| answer.carried) {
                record.reason += "; its last messages could not be carried over";
            }
            Ok(applied)
        })
    }

    fn reset_by_gateway(&self, session: &Session, entry: &Entry, record: Record, hook: ResetHook) -> Result<Applied> {
        let expected_session_id = (!self.dialect().is_file_backed()).then_some(&session.facts.session_id);
        let request = ResetSession { session: self.name(&session.key), reason: hook, expected_session_id };
        self.recorded(session, entry, record, Safeguard::LastCheck, |_| {
            Ok(self.call_to_change(&request)?.err().unwrap_or(Applied::Done))
        })
    }

    pub(super) fn archive(&self, session: &Session, record: Record, archive_reason: &str) -> Result<Applied> {
        let method = self.planned_method(Ability::Archive)?;
        let Some(entry) = self.unchanged(session)? else { return Ok(Applied::Changed) };
        let request = ArchiveIfIdle { session: self.name(&session.key), expect: Expected::of(&entry), archive_reason };
        self.recorded(session, &entry, record, Safeguard::of(method), |_| match method {
            Method::Internals => self.if_idle(&request),
            Method::Sdk => self.if_idle(&sdk::Archive(request)),
        })
    }

    pub(super) fn archive_to_delete(&self, session: &Session, deletion: &Record) -> Result<Applied> {
        let (cause, reason) = (CauseWord::BEFORE_DELETE, format!("a step towards deleting it: {}", deletion.reason));
        let record = Record { change_kind: ChangeKind::Archive, cause, reason, ..deletion.clone() };
        self.archive(session, record, BEFORE_DELETE)
    }

    pub(super) fn set_hold(&self, session: &Session, record: Record) -> Result<Applied> {
        let method = self.planned_method(Ability::Hold)?;
        let Some(entry) = self.view.entry(&session.key)? else { return Ok(Applied::Changed) };
        let request = SetHeld { session: self.name(&session.key), held: record.change_kind == ChangeKind::Pin };
        self.recorded(session, &entry, record, Safeguard::Plugin, |_| match method {
            Method::Internals => self.if_idle(&request),
            Method::Sdk => self.if_idle(&sdk::Hold(request)),
        })
    }

    /// Deleting is the gateway's own call, for its hooks. Given a place for `archiving`, the session is archived first:
    /// that proves it idle, RPC callers are refused from then on, and a message that revives it calls the delete off.
    pub(super) fn delete(&self, session: &Session, record: Record, archiving: Option<PlaceInQueue>) -> Result<Applied> {
        // Not as planned: the gateway may have moved a transcript there while the step waited.
        let is_cold = self.view.session(&session.key)?.is_some_and(|(now, _)| now.cold);
        if is_cold && !self.leave_cold_storage(session)? {
            let reason = "the gateway keeps a transcript of it in cold storage, and would delete it without an archive";
            return Ok(Applied::Refused(reason.into()));
        }
        let Some(entry) = self.unchanged(session)? else { return Ok(Applied::Changed) };
        let mut is_archived = session.facts.is_archived();
        if let Some(_place) = archiving {
            match self.archive_to_delete(session, &record)? {
                Applied::Done => is_archived = true,
                // It has a worktree, say, which the gateway's delete knows how to handle.
                Applied::Refused(_) => {}
                other => return Ok(other),
            }
        }
        let request = DeleteSession {
            session: self.name(&session.key),
            guard: Guard::of(&entry),
            expected_session_updated_at: entry.time("updatedAt"),
            delete_transcript: true,
            archived_only: is_archived,
        };
        let undo = |archives| Some(Undo { entry: entry.clone().before_deletion(), archives });
        self.recorded(session, &entry, Record { undo: undo(Vec::new()), ..record }, Safeguard::LastCheck, |record| {
            Ok(match self.send_delete(&request)? {
                Ok(paths) => {
                    let names = paths.iter().filter_map(|path| path.rsplit('/').next());
                    record.undo = undo(names.map(str::to_owned).collect());
                    Applied::Done
                }
                Err(outcome) => outcome,
            })
        })
    }

    /// The gateway brings a transcript back when someone reads it. False if the store still shows a cold one.
    fn leave_cold_storage(&self, session: &Session) -> Result<bool> {
        let current = ReadHistory { session_key: &session.key, agent_id: self.agent(), limit: 1, earlier: None };
        // The store tells what came of each call, so a refusal does not matter.
        let _ = self.call(&current)?;
        for session_id in &session.facts.other_windows {
            let earlier = Some(EarlierTranscript { session_id, message_id: "none" });
            let _ = self.call(&ReadHistory { earlier, ..current })?;
        }
        Ok(self.view.session(&session.key)?.is_none_or(|(now, _)| !now.cold))
    }

    /// The paths of the archives that the gateway made, or why it deleted nothing.
    pub(super) fn send_delete(&self, request: &DeleteSession) -> Result<Result<Vec<String>, Applied>> {
        Ok(match self.call_to_change(request)? {
            Ok(answer) if answer.deleted => Ok(answer.archived),
            Ok(_) => Err(Applied::Changed),
            // The refusal to delete a session that has been revived has no code of its own.
            Err(Applied::Failed(_)) if request.archived_only && self.is_active(request.session.key)? => {
                Err(Applied::Changed)
            }
            Err(outcome) => Err(outcome),
        })
    }

    fn is_active(&self, key: &SessionKey) -> Result<bool> {
        Ok(self.view.session(key)?.is_some_and(|(session, _)| !session.facts.is_archived()))
    }

    /// The gateway's answer, or what its refusal means.
    fn call_to_change<C: Call>(&self, request: &C) -> Result<Result<C::Answer, Applied>> {
        Ok(self.gateway.call_without_unknown(self.env.directory, request, &GUARDS)?.map_err(|refusal| {
            if refusal.is_session_changed() {
                Applied::Changed
            } else if refusal.is_unavailable() {
                Applied::Busy(format!("the gateway is not ready for it: {refusal}"))
            } else {
                Applied::Failed(Error::failed(format!("the gateway refused {}: {refusal}", C::METHOD)))
            }
        }))
    }

    /// Brings an archived session back. The error is the gateway's reason for refusing.
    pub(super) fn revive(
        &self,
        key: &SessionKey,
        entry: &Entry,
        cause: &'static str,
        reason: &str,
    ) -> Result<Result<(), String>> {
        let guard = self.dialect().guards_patches().then(|| Guard::of(entry));
        if let Err(refusal) = self.call(&SetArchived { session: self.name(key), guard, archived: false })? {
            return Ok(Err(format!("the gateway would not revive the session: {refusal}")));
        }
        let records = vec![self.env.record(key, ChangeKind::Revive, cause, reason, entry.session_id().as_ref())];
        // Or a rule's `olderThan` would take it again at once.
        let now = self.env.now();
        let real_activity = vec![(key.clone(), now, RealActivity { updated_at: now, active_at: now })];
        self.env.journal.record(self.agent(), &Effects { records, real_activity, ..Default::default() }).map(Ok)
    }

    /// The inner error is the gateway's reason for refusing.
    pub(super) fn choose_model(&self, key: &SessionKey, model: &Model) -> Result<Result<(), String>> {
        let request = SetModel { session: self.name(key), model: format!("{}/{}", model.provider, model.name) };
        Ok(self.call(&request)?.map(drop).map_err(|refusal| refusal.to_string()))
    }
}
