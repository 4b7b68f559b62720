//! Keeps the history right across a crash. A call is in the journal before it is made, and if its answer is lost,
//! the store tells whether it took effect.

use super::view::{View, lifecycle};
use super::{Live, system_now};
use crate::apply::arrival::dropped_by_reset;
use crate::apply::lock::SessionLock;
use crate::apply::undo::keep_rows_for_undo;
use crate::apply::{Applied, Env};
use crate::base::text::printable;
use crate::base::{Result, crash};
use crate::gateway::rpc::CALL_TIMEOUT;
use crate::journal::{ChangeKind, Effects, PendingCall, Record};
use crate::model::{Entry, Span};
use crate::policy::live::Method;
use crate::policy::session::RealActivity;
use crate::policy::{Facts, Session};

/// What keeps a call from aborting a turn.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Safeguard {
    Plugin,
    /// The SDK shows the plugin no sub-agent, and some turns late. The gateway's listing has those.
    PluginAndListing,
    LastCheck,
}

impl Safeguard {
    pub fn of(method: Method) -> Self {
        match method {
            Method::Internals => Self::Plugin,
            Method::Sdk => Self::PluginAndListing,
        }
    }
}

impl Live<'_> {
    /// Runs `call`, which may add to the record, and writes the record if it answers `Done`.
    pub(super) fn recorded(
        &self,
        planned: &Session,
        entry: &Entry,
        record: Record,
        safeguard: Safeguard,
        call: impl FnOnce(&mut Record) -> Result<Applied>,
    ) -> Result<Applied> {
        let mut pending = PendingCall {
            id: crate::store::new_id(),
            agent: self.agent().clone(),
            before: lifecycle(entry),
            real_activity: planned.real_activity(),
            record,
            sent_at: system_now(),
            staged: None,
        };
        self.env.journal.begin_call(&pending)?;
        // Only now, or a reclaim beside us would drop the rows as unused.
        if pending.record.change_kind == ChangeKind::Delete
            && let Err(error) = keep_rows_for_undo(self.env, &self.view.store, &planned.key)
        {
            self.env.journal.drop_call(&pending)?;
            return Ok(Applied::Failed(error));
        }
        crash::point("before-live-call");
        // After the journal's sync, which is slow. If the check fails too, no call was made.
        let objection = match safeguard {
            Safeguard::Plugin => Ok(None),
            Safeguard::PluginAndListing => self.check_beside_sdk(planned),
            Safeguard::LastCheck => self.last_check(planned, entry),
        };
        if let Some(objection) = objection.transpose() {
            self.env.journal.drop_call(&pending)?;
            return objection;
        }
        let outcome = call(&mut pending.record)?;
        crash::point("after-live-call");
        if outcome == Applied::Done {
            complete(self.env, &self.view, &pending)?;
        } else {
            self.env.journal.drop_call(&pending)?;
        }
        Ok(outcome)
    }
}

/// A store that cannot be read keeps its calls for the next time.
pub fn settle_calls(env: Env) -> Result<()> {
    for call in env.journal.pending_calls()? {
        // Whoever holds the lock may have this very call in flight.
        let Some(_held) = SessionLock::try_take(&env.directory.paths, &call.agent, &call.record.key)? else { continue };
        let is_still_pending = env.journal.pending_calls()?.iter().any(|pending| pending.id == call.id);
        if is_still_pending && let Err(error) = settle(env, &call) {
            tracing::warn!(
                call.agent = call.agent.as_str(),
                "cannot settle an interrupted call yet: {}",
                printable(&error.to_string())
            );
        }
    }
    Ok(())
}

fn settle(env: Env, call: &PendingCall) -> Result<()> {
    if call.staged.is_some() {
        return super::restore::settle(env, call).map(drop);
    }
    let view = View::new(env, &env.directory.layout.store(&call.agent));
    let entry = view.entry(&call.record.key)?;
    // Through the SDK, the id and the revision stay. The plugin writes this time last.
    let has_begun_anew = |entry: &Entry| entry.time("sessionStartedAt") >= Some(call.sent_at);
    let took_effect = match call.record.change_kind {
        ChangeKind::Archive => entry.is_some_and(|entry| {
            entry.time("archivedAt").is_some() && lifecycle(&entry).session_id == call.before.session_id
        }),
        ChangeKind::Pin => entry.is_some_and(|entry| Facts::of(&entry).held),
        ChangeKind::Unpin => entry.is_some_and(|entry| !Facts::of(&entry).held),
        ChangeKind::Reset => entry.is_some_and(|entry| lifecycle(&entry) != call.before || has_begun_anew(&entry)),
        ChangeKind::Restore => {
            entry.is_some_and(|entry| entry.session_id() == call.record.session_id && has_begun_anew(&entry))
        }
        // A move has the gateway delete the entry.
        ChangeKind::Delete | ChangeKind::Move => match entry {
            // A reset can change the id too, but leaves the transcript in the store.
            Some(entry) => lifecycle(&entry).session_id != call.before.session_id && !has_transcript(&view, call)?,
            None => true,
        },
        // No call is recorded as one of these.
        ChangeKind::Create
        | ChangeKind::Append
        | ChangeKind::Deliver
        | ChangeKind::Notice
        | ChangeKind::Dock
        | ChangeKind::SetAside
        | ChangeKind::Retry
        | ChangeKind::Revive
        | ChangeKind::Import
        | ChangeKind::Destroy
        | ChangeKind::Remove
        | ChangeKind::Spare => false,
    };
    // The gateway finishes a call whose caller has died, and may still be at it.
    let may_be_under_way = env.directory.gateway.running
        && (Span::ZERO..Span::from(CALL_TIMEOUT)).contains(&(system_now() - call.sent_at));
    if took_effect {
        complete(env, &view, call)
    } else if may_be_under_way {
        Ok(())
    } else {
        env.journal.drop_call(call)
    }
}

fn has_transcript(view: &View, call: &PendingCall) -> Result<bool> {
    match view.reader()? {
        Some(reader) => Ok(reader.window(&call.before.session_id)?.is_some()),
        None => Ok(false),
    }
}

fn complete(env: Env, view: &View, call: &PendingCall) -> Result<()> {
    let key = &call.record.key;
    let mut effects = Effects { records: vec![call.record.clone()], ..Effects::default() };
    if call.record.change_kind == ChangeKind::Delete {
        effects.deleted.push(key.clone());
    } else if call.record.change_kind == ChangeKind::Restore {
        // Or a rule's `olderThan` would take it again at once.
        let used_at = view.entry(key)?.and_then(|entry| entry.time("updatedAt"));
        effects
            .real_activity
            .extend(used_at.map(|at| (key.clone(), at, RealActivity { updated_at: at, active_at: at })));
    } else if call.record.change_kind == ChangeKind::Reset {
        let notices = env.journal.notices(&call.agent, key)?.len();
        if notices > 0 {
            effects.records.push(Record {
                change_kind: ChangeKind::Notice,
                cause: "dropped".into(),
                reason: dropped_by_reset(notices),
                ..call.record.clone()
            });
        }
        effects.cleared_notices.push(key.clone());
        if let Some(entry) = view.entry(key)?
            && entry.time("lastInteractionAt").is_none()
            && let Some(stamp) = entry.time("updatedAt")
        {
            effects.real_activity.push((key.clone(), stamp, call.real_activity));
        }
    }
    env.journal.complete_call(call, &effects)
}
