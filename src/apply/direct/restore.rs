//! Undoes an archive, a deletion or a direct reset. Nothing newer is overwritten.

use super::retire::Removed;
use super::{Direct, unchanged};
use crate::apply::Restored;
use crate::apply::undo::{history_of, previous_conversation};
use crate::base::{Error, Result};
use crate::journal::{ChangeKind, Effects, Record};
use crate::model::{Entry, SessionId, SessionKey, Timestamp};
use crate::policy::reset::{self, ResetScope};
use crate::policy::session::RealActivity;
use crate::policy::step::{Change, Restoration, Step};
use crate::policy::{Facts, Session};
use crate::store::{Writer, new_id};

impl Direct<'_> {
    pub(super) fn bring_back(&self, step: &Step) -> Result<Restored> {
        let _held = self.lock()?;
        let (agent, journal, key) = (&self.paths().agent, self.env.journal, step.key);
        if !self.finish_purges()? && journal.purges(agent)?.iter().any(|(purge, _)| purge.key == *key) {
            return Err(Error::try_later("a large deletion is still being finished; try again"));
        }
        let history = history_of(self.env, agent, key)?;
        let restored = match (step.change, step.expect) {
            (Change::Restore(Restoration::Undelete(restoring)), _) if self.store.read()?.entry(key)?.is_none() => {
                Some(self.undelete(key, &history, restoring)?)
            }
            (Change::Restore(Restoration::Unarchive), Some(session)) => {
                self.batch(|writer, effects| self.unarchive(writer, effects, session))?
            }
            (Change::Restore(Restoration::UndoReset), Some(session)) => {
                self.batch(|writer, effects| self.undo_reset(writer, effects, session, &history))?
            }
            _ => None,
        };
        restored.ok_or_else(|| changed_just_now(key))
    }

    /// `None` if the session has changed since the plan was made.
    fn unarchive(&self, writer: &Writer, effects: &mut Effects, session: &Session) -> Result<Option<Restored>> {
        let Some(mut entry) = unchanged(writer, session)? else { return Ok(None) };
        let (key, now, what) = (&session.key, self.env.now(), "the archived session");
        entry.unarchive();
        self.freshen(key, &mut entry, now);
        writer.put_entry(key, &entry)?;
        self.record_restore(effects, key, "archive", what, &session.facts.session_id, now);
        Ok(Some(Restored::whole(what)))
    }

    pub(super) fn record_restore(
        &self,
        effects: &mut Effects,
        key: &SessionKey,
        cause: &str,
        what: &str,
        session_id: &SessionId,
        now: Timestamp,
    ) {
        // Or a rule's `olderThan` would take it again at once.
        effects.real_activity.push((key.to_owned(), now, RealActivity { updated_at: now, active_at: now }));
        effects.records.push(self.env.record(
            key,
            ChangeKind::Restore,
            cause,
            format!("brought back {what}"),
            Some(session_id),
        ));
    }

    /// Starts the session's clocks again, or the next pass, ours or the gateway's, would take it at once.
    pub(super) fn freshen(&self, key: &SessionKey, entry: &mut Entry, now: Timestamp) {
        let session = Session::new(key.clone(), Facts::of(entry));
        if !reset::verdict(&session, ResetScope::of_session(&session), &self.env.directory.settings, now).is_fresh()
            || session.facts.started_at.is_none()
        {
            entry.set("sessionStartedAt", now);
            entry.remove("lastInteractionAt");
        }
        entry.set("updatedAt", now);
    }

    /// `None` if the session has changed since the plan was made.
    fn undo_reset(
        &self,
        writer: &Writer,
        effects: &mut Effects,
        session: &Session,
        history: &[Record],
    ) -> Result<Option<Restored>> {
        let (key, empty_id, now) = (&session.key, &session.facts.session_id, self.env.now());
        let Some(current) = unchanged(writer, session)? else { return Ok(None) };
        let Some(previous) = previous_conversation(writer, key, &current)? else { return Ok(None) };
        if writer.has_any_message(empty_id) {
            return Ok(None);
        }
        let before = history
            .iter()
            .filter(|record| record.change_kind == ChangeKind::Reset && record.session_id.as_ref() == Some(&previous));
        let mut entry = before
            .filter_map(|record| record.undo.clone())
            .next()
            .map_or_else(|| Entry::new(&previous, &new_id(), now), |undo| undo.entry);
        entry.adopt_choices(&current);
        entry.unarchive();
        self.freshen(key, &mut entry, now);
        writer.put_entry(key, &entry)?;
        if !writer.has_progress_card(key)? {
            for card in self.env.journal.kept_rows(&self.paths().agent, key, &previous)? {
                if let Some(problem) = writer.put_back(&card, |_| Ok(()))?.first() {
                    tracing::warn!("the progress card cannot be brought back: {problem}");
                }
            }
        }
        effects.destroyed.push(previous.clone());
        if writer.other_holder(empty_id, key)?.is_none() {
            let mut removed = Removed::default();
            removed.add_window(writer, empty_id)?;
            removed.finish(writer, effects)?;
        }
        let what = "the conversation from before the reset";
        self.record_restore(effects, key, "reset", what, &previous, now);
        Ok(Some(Restored::whole(what)))
    }
}

pub(super) fn changed_just_now(key: &SessionKey) -> Error {
    Error::try_later(format!("{key} changed just now, and was not restored; try again"))
}
