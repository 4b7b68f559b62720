//! Undoes an archive, a deletion or a direct reset. Nothing newer is overwritten.

use super::Direct;
use super::retire::Removed;
use crate::apply::{Restored, Restoring};
use crate::base::{Error, Result};
use crate::journal::{Deed, Effects, Record};
use crate::policy::reset::{self, Venue};
use crate::policy::session::RealActivity;
use crate::policy::{Entry, Facts, Millis, Session};
use crate::store::{Writer, new_id};

impl Direct<'_> {
    pub fn restore(&self, key: &str, restoring: Restoring) -> Result<Restored> {
        let _held = self.lock()?;
        let (agent, journal) = (&self.paths().agent, self.env.journal);
        if !self.finish_purges()? && journal.purges(agent)?.iter().any(|(purge, _)| purge.key == key) {
            return Err(Error::try_later("a large deletion is still being finished; try again"));
        }
        let history = journal.history(Some(agent), Some(key), None)?;
        let history: Vec<Record> = history.into_iter().map(|(_, record)| record).collect();
        if self.store.read()?.entry(key)?.is_none() {
            return self.undelete(key, &history, restoring);
        }
        self.batch(|writer, effects| {
            let now = self.env.now();
            let Some((mut session, mut entry)) = writer.session(key)? else { return Ok(Err(changed_just_now(key))) };
            self.env.site.ties()?.mark(&mut session);
            let (cause, what, session_id) = if !session.facts.is_archived() {
                match self.undo_reset(writer, effects, &session, &entry, &history, now)? {
                    Ok(session_id) => ("reset", "the conversation from before the reset", session_id),
                    Err(refusal) => return Ok(Err(Error::failed(format!("{key}: {refusal}")))),
                }
            } else if let Some(tie) = session.needs_gateway() {
                return Ok(Err(left_to_gateway(key, tie.describe())));
            } else {
                entry.unarchive();
                self.freshen(key, &mut entry, now);
                writer.put_entry(key, &entry)?;
                ("archive", "the archived session", session.facts.session_id)
            };
            self.record_restore(effects, key, cause, what, &session_id, now);
            Ok(Ok(Restored::whole(what)))
        })?
    }

    pub(super) fn record_restore(
        &self,
        effects: &mut Effects,
        key: &str,
        cause: &str,
        what: &str,
        session_id: &str,
        now: Millis,
    ) {
        // Or a rule's `olderThan` would take it again at once.
        effects.real_activity.push((key.to_owned(), now, RealActivity { updated_at: now, active_at: now }));
        effects.records.push(self.env.record(
            key,
            Deed::Restore,
            cause,
            format!("brought back {what}"),
            Some(session_id),
        ));
    }

    /// Starts the session's clocks again, or the next pass, ours or the gateway's, would take it at once.
    pub(super) fn freshen(&self, key: &str, entry: &mut Entry, now: Millis) {
        let session = Session::new(key, Facts::of(entry));
        if !reset::verdict(&session, Venue::of_session(&session), &self.env.site.settings, now).is_fresh()
            || session.facts.started_at.is_none()
        {
            entry.set("sessionStartedAt", now);
            entry.remove("lastInteractionAt");
        }
        entry.set("updatedAt", now);
    }

    /// The id of the conversation that is current again, or why none is.
    fn undo_reset(
        &self,
        writer: &Writer,
        effects: &mut Effects,
        session: &Session,
        current: &Entry,
        history: &[Record],
        now: Millis,
    ) -> Result<Result<String, &'static str>> {
        let (key, empty_id) = (&session.key, &session.facts.session_id);
        let previous = current.text("previousSessionId").map(|id| writer.window(&id)).transpose()?.flatten();
        let Some(previous) = previous.filter(|window| window.key == *key).map(|window| window.session_id) else {
            return Ok(Err(if history.iter().any(|record| record.deed == Deed::Delete && record.undo.is_some()) {
                "a newer session has this key, and is not overwritten; `sessionwarden transcript` prints the deleted one"
            } else {
                "it is not archived, and has no conversation from before a direct reset; there is nothing to restore"
            }));
        };
        if writer.has_any_message(empty_id) || session.facts.running || session.pending_input || session.cold {
            return Ok(Err(
                "messages have arrived since the reset, and are not overwritten; `sessionwarden transcript` prints both conversations",
            ));
        }
        let before =
            history.iter().filter(|record| record.deed == Deed::Reset && record.session_id.as_ref() == Some(&previous));
        let mut entry = before
            .filter_map(|record| record.undo.clone())
            .next()
            .map_or_else(|| Entry::new(&previous, &new_id(), now), |undo| undo.entry);
        entry.adopt_choices(current);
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
        Ok(Ok(previous))
    }
}

pub(super) fn changed_just_now(key: &str) -> Error {
    Error::try_later(format!("{key} changed just now, and was not restored; try again"))
}

fn left_to_gateway(key: &str, reason: &str) -> Error {
    Error::try_later(format!(
        "{key} stays archived: only the gateway can bring it back, because {reason}; start the gateway and run this again"
    ))
}
