//! A restore beside a running gateway. The worker stages the rows itself, and the plugin writes the entry.
//!
//! The order makes a crash anywhere harmless. The journal names the rows before they are staged. Until the entry is
//! written no session uses them, and the archives and the undo stay. The entry then tells whether to finish or to
//! take the rows away again.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::replay::not_restored;
use super::view::lifecycle;
use super::{Live, system_now};
use crate::apply::restore::{self, ARCHIVED_SESSION, PreparedRestore, changed_just_now};
use crate::apply::{Applied, Env, Need, Restored, recovery};
use crate::base::{Context, Error, Result, crash};
use crate::config::StorePaths;
use crate::gateway::rpc::calls::{AddMember, Search};
use crate::gateway::rpc::plugin_calls::{Expected, RestoreIfIdle, UnarchiveIfIdle, sdk};
use crate::journal::{Effects, PendingCall, Staged};
use crate::model::{Entry, SessionId, SessionKey, Span, Timestamp};
use crate::policy::Facts;
use crate::policy::live::{Ability, Method};
use crate::policy::plan::{Ages, OwnAges};
use crate::policy::session::RealActivity;
use crate::policy::step::Step;
use crate::store::{Reader, Writer, new_id};

/// The gateway's event loop stands still while it waits for the write lock, so that is held for no longer than this.
const SLICE_TIME: Duration = Duration::from_millis(40);
const SLICE_ROWS: u32 = 1000;
/// A writer that has waited for one slice tries again within 25 ms.
const PAUSE: Duration = Duration::from_millis(30);
/// After this the plugin refuses the call, so that the rows of one whose answer was lost can safely be taken away.
pub(super) const CALL_LASTS: Duration = Duration::from_secs(4);
/// From the plugin's look at the clock to its commit.
const COMMIT_LASTS: Duration = Duration::from_secs(1);
/// After this the restore goes on, and the gateway indexes the transcript when it first reads it.
const INDEXING_LASTS: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);

const LISTED_AS_NEW: &str = "the gateway lists it as used just now; retention rules go by its own age";

impl Live<'_> {
    /// The caller holds the session's lock.
    pub(super) fn bring_back(&self, step: &Step) -> Result<Restored> {
        let Some(mut prepared) = restore::prepare(self.env, &self.view.store, step)? else {
            return self.bring_back_archived(step);
        };
        let key = step.key;
        let before = self.view.entry(key)?;
        if before.as_ref().map(Facts::of).as_ref() != step.expect.map(|session| &session.facts) {
            return Err(changed_just_now(key));
        }
        let restored = if self.env.restores_by_sdk(step) {
            self.replay(step, &*prepared, before.as_ref())?
        } else {
            self.restore_by_staging(key, &mut *prepared, before.as_ref())?
        };
        if prepared.awaits_revival() {
            self.unarchive(key).context(|| format!("{key} is back, but archived"))?;
        }
        let is_stamped = prepared.awaits_revival() || self.env.restores_by_sdk(step);
        if is_stamped { self.keep_ages_in_journal(step, restored) } else { Ok(restored) }
    }

    /// The gateway's own call makes the session look as if it had just been used, and the plugin's does not.
    fn bring_back_archived(&self, step: &Step) -> Result<Restored> {
        let is_only_an_entry = step.expect.is_some_and(|session| session.needs_gateway().is_none());
        if let Ages::Own(own) = restore::ages_of(step)
            && is_only_an_entry
            && let Some(method) = self.method(Ability::Archive)?
        {
            return self.unarchive_by_plugin(step, own, method).map(|()| Restored::whole(ARCHIVED_SESSION));
        }
        self.unarchive(step.key)?;
        self.keep_ages_in_journal(step, Restored::whole(ARCHIVED_SESSION))
    }

    /// A kill after the call costs only the line in the history, as the session's ages have not changed.
    fn unarchive_by_plugin(&self, step: &Step, own: OwnAges, method: Method) -> Result<()> {
        let key = step.key;
        let entry = step.expect.map(|session| self.unchanged(session)).transpose()?.flatten();
        let expect = Expected::of(&entry.ok_or_else(|| changed_just_now(key))?);
        let request = UnarchiveIfIdle { session: self.name(key), expect, held: own.needs_hold };
        let outcome = match method {
            Method::Internals => self.if_idle(&request)?,
            Method::Sdk => self.if_idle(&sdk::Unarchive(request))?,
        };
        if outcome != Applied::Done {
            return Err(not_restored(key, outcome));
        }
        let records = vec![self.env.record_of_unarchiving(step)];
        self.env.journal.record(self.agent(), &Effects { records, ..Effects::default() })
    }

    /// For a session on which the gateway has stamped the time. After a kill just before this, it counts as used.
    fn keep_ages_in_journal(&self, step: &Step, restored: Restored) -> Result<Restored> {
        let Some(own) = restore::ages_of(step).own() else { return Ok(restored) };
        let stamp = self.view.entry(step.key)?.and_then(|entry| entry.time("updatedAt"));
        let real_activity = Vec::from_iter(stamp.map(|stamp| (step.key.clone(), stamp, own)));
        self.env.journal.record(self.agent(), &Effects { real_activity, ..Effects::default() })?;
        Ok(Restored { warning: restored.warning.or_else(|| Some(LISTED_AS_NEW.into())), ..restored })
    }

    fn restore_by_staging(
        &self,
        key: &SessionKey,
        prepared: &mut dyn PreparedRestore,
        before: Option<&Entry>,
    ) -> Result<Restored> {
        let now = self.env.now();
        let mut call = PendingCall {
            id: new_id(),
            agent: self.agent().clone(),
            before: lifecycle(before.unwrap_or(&Entry::default())),
            real_activity: RealActivity { updated_at: now, active_at: now },
            record: prepared.record(self.env, key),
            // Not sent yet.
            sent_at: Timestamp::EPOCH,
            staged: Some(prepared.staged()),
        };
        self.env.journal.begin_call(&call)?;
        let outcome = self.stage_and_switch(&mut call, prepared, before);
        crash::point("after-live-call");
        if outcome.is_ok() {
            // It has been answered, so there is nothing to wait for.
            call.sent_at = Timestamp::EPOCH;
        }
        if !settle(self.env, &call)? {
            return Err(not_restored(key, outcome?));
        }
        Ok(prepared.restored())
    }

    /// Makes a transcript that is in the store the session of a key that has none. Without the plugin, or if a message
    /// is first, it stays an earlier conversation of the key.
    pub(in crate::apply) fn resume_if_free(&self, key: &SessionKey, entry: &Entry) -> Result<()> {
        if self.method(Ability::Undelete)? == Some(Method::Internals) && self.view.entry(key)?.is_none() {
            self.wait_for_index(key, Vec::from_iter(&entry.session_id()))?;
            let expires_at = system_now() + Span::from(CALL_LASTS);
            self.if_idle(&RestoreIfIdle { session: self.name(key), expect: None, entry, expires_at })?;
        }
        Ok(())
    }

    fn unarchive(&self, key: &SessionKey) -> Result<()> {
        let entry = self.view.entry(key)?.filter(|entry| entry.time("archivedAt").is_some());
        let entry = entry.ok_or_else(|| changed_just_now(key))?;
        self.revive(key, &entry, "manual", "the operator asked for it")?.map_err(Error::failed)
    }

    fn stage_and_switch(
        &self,
        call: &mut PendingCall,
        prepared: &mut dyn PreparedRestore,
        before: Option<&Entry>,
    ) -> Result<Applied> {
        let (key, store) = (&call.record.key.clone(), &self.view.store);
        crash::point("before-staging");
        stage(self.env.permit(store, Need::UnusedRows)?.write()?, key, prepared).at(&store.database)?;
        crash::point("after-staging");
        let mut staged = prepared.staged();
        self.wait_for_index(key, staged.transcripts.iter().map(|new| &new.session_id).collect())?;

        // The gateway takes a change of session id for a new session, and drops who shares in the old one.
        let mut members = Vec::new();
        if before.is_some()
            && let Some(reader) = self.env.read(store)?
        {
            members = reader.members(key)?;
            staged.rows.push(reader.copy_members_and_suggestions(key)?);
        }
        (call.record, call.staged, call.sent_at) = (prepared.record(self.env, key), Some(staged), system_now());
        self.env.journal.begin_call(call)?;
        crash::point("before-live-call");
        let outcome = self.if_idle(&RestoreIfIdle {
            session: self.name(key),
            expect: before.map(Expected::of),
            entry: prepared.entry(),
            expires_at: call.sent_at + Span::from(CALL_LASTS),
        })?;
        for identity_id in members.iter().filter(|_| outcome == Applied::Done) {
            // The kept rows come back in any case, but only this tells a gateway that goes on running.
            let _ = self.call(&AddMember { agent_id: self.agent(), session_key: key, identity_id })?;
        }
        Ok(outcome)
    }

    /// So that history, search and a turn have the transcripts from the first moment.
    fn wait_for_index(&self, key: &SessionKey, mut session_ids: Vec<&SessionId>) -> Result<()> {
        let search = Search { agent_id: self.agent(), session_keys: [key], query: "sessionwarden" };
        let (began, mut is_asked) = (Instant::now(), false);
        while let Some(session_id) = session_ids.last()
            && began.elapsed() < INDEXING_LASTS
        {
            if !self.env.read(&self.view.store)?.map_or(Ok(false), |reader| reader.awaits_index(session_id))? {
                session_ids.pop();
            } else if is_asked {
                std::thread::sleep(POLL);
            } else if self.call(&search)?.is_ok() {
                is_asked = true;
            } else {
                break;
            }
        }
        Ok(())
    }
}

fn stage(writer: Writer, key: &SessionKey, prepared: &mut dyn PreparedRestore) -> Result<()> {
    let (began, rows) = (Cell::new(Instant::now()), Cell::new(0));
    prepared.stage(&writer, &|| {
        rows.set(rows.get() + 1);
        if rows.get() >= SLICE_ROWS || began.get().elapsed() > SLICE_TIME {
            writer.mend_placeholder(key)?;
            writer.commit_and_go_on(PAUSE)?;
            crash::point("after-slice");
            began.set(Instant::now());
            rows.set(0);
        }
        Ok(())
    })?;
    // The archives stay for now, and the gateway may delete the session again before they go.
    prepared.staged().transcripts.iter().try_for_each(|new| writer.leave_archived_generation(&new.session_id))?;
    writer.commit()
}

/// Finishes a restore that has taken effect, and says so, or takes away what it staged. The caller holds the session's
/// lock. If the call may still be on its way, this waits for some seconds.
pub(super) fn settle(env: Env, call: &PendingCall) -> Result<bool> {
    let (store, key) = (&env.directory.layout.store(&call.agent), &call.record.key);
    let staged = call.staged.clone().unwrap_or_default();
    let lasts = Span::ZERO..Span::from(CALL_LASTS + COMMIT_LASTS);
    loop {
        let may_be_under_way = env.directory.gateway.running && lasts.contains(&(system_now() - call.sent_at));
        if env.read(store)?.map_or(Ok(false), |reader| has_taken_effect(&reader, call, &staged))? {
            break;
        } else if !may_be_under_way {
            unstage(env, store, call, &staged).at(&store.database)?;
            return env.journal.drop_call(call).map(|()| false);
        }
        std::thread::sleep(POLL);
    }
    let mut effects = Effects { records: vec![call.record.clone()], ..Effects::default() };
    let writer = env.permit(store, Need::UnusedRows)?.write()?;
    if writer.entry(key)?.is_some() {
        restore::finish(&writer, key, &staged, &mut effects)?;
    }
    writer.commit()?;
    crash::point("after-store-commit");
    recovery::remove_spent_archives(store, &effects)?;
    crash::point("after-archives");
    env.journal.complete_call(call, &effects).map(|()| true)
}

/// The session may have been reset or rewound since, so what it has left behind counts too.
fn has_taken_effect(store: &Reader, call: &PendingCall, staged: &Staged) -> Result<bool> {
    for new in &staged.transcripts {
        if store.events_held(&new.session_id)? > new.events {
            return Ok(true);
        }
    }
    let (Some(entry), Some(restored)) = (store.entry(&call.record.key)?, &call.record.session_id) else {
        return Ok(false);
    };
    let facts = Facts::of(&entry);
    let is_new = staged.transcripts.iter().any(|new| new.session_id == *restored);
    Ok(facts.session_id == *restored || (is_new && facts.other_windows.contains(restored)))
}

/// A session that a message has begun meanwhile keeps all that hangs on its key.
fn unstage(env: Env, store: &StorePaths, call: &PendingCall, staged: &Staged) -> Result<()> {
    if staged.transcripts.is_empty() || !store.database.exists() {
        return Ok(());
    }
    let (key, writer) = (&call.record.key, env.permit(store, Need::UnusedRows)?.write()?);
    if writer.entry(key)?.is_none() {
        writer.vacate_node(key)?;
        writer.remove_leftovers(std::slice::from_ref(key), &[])?;
    }
    for new in &staged.transcripts {
        let is_unused = || -> Result<bool> {
            let is_ours = writer.window(&new.session_id)?.is_some_and(|window| window.key == *key);
            Ok(is_ours && writer.other_holder(&new.session_id, &SessionKey::default())?.is_none())
        };
        while is_unused()? && !writer.purge_step(key, &new.session_id)? {
            writer.commit_and_go_on(PAUSE)?;
            crash::point("after-step");
        }
    }
    writer.commit()
}
