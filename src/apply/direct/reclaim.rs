//! Destroying text that is past the operator's limits, and giving free pages back.

use std::time::Instant;

use super::retire::{KeyTranscripts, Removed, is_large};
use super::{BATCH_TIME, Direct, unchanged};
use crate::apply::Applied;
use crate::base::{Error, Result};
use crate::journal::{ChangeKind, Effects, Purge};
use crate::model::{SessionId, Worded};
use crate::policy::Session;
use crate::policy::disk_limits::{Text, Victim};
use crate::policy::step::{Change, Step};
use crate::store::Writer;

fn has_changed(writer: &Writer, owner: Option<&Session>) -> Result<bool> {
    match owner {
        Some(owner) => Ok(unchanged(writer, owner)?.is_none()),
        None => Ok(false),
    }
}

/// A large one goes afterwards, in steps.
fn remove_earlier(writer: &Writer, effects: &mut Effects, removed: &mut Removed, session_id: &SessionId) -> Result<()> {
    match writer.window(session_id)? {
        Some(window) if is_large(writer, std::slice::from_ref(&window))? => {
            effects.purges.push(Purge { key: window.key, session_id: window.session_id });
            Ok(())
        }
        _ => removed.add_window(writer, session_id),
    }
}

impl Direct<'_> {
    /// One short batch: a result for each of the first steps. Follow the last with [`Self::rewrite`].
    pub(super) fn destroy(&self, steps: &[Step]) -> Result<Vec<Applied>> {
        let _held = self.lock()?;
        // What an index hides would be called destroyed, and stay.
        self.store.read()?.check_session_tables()?;
        self.env.journal.note_rewrite_due(&self.paths().agent, self.env.now())?;
        let results = self.batch(|writer, effects| {
            let mut removed = Removed::default();
            let results = self.first_rows(steps, |step| {
                let Change::Destroy(text, users) = step.change else { return Ok(None) };
                let was_restored = step.expect.is_none() && writer.entry(step.key)?.is_some();
                if was_restored || has_changed(writer, step.expect)? {
                    return Ok(Some(Applied::Changed));
                }
                match text {
                    Text::Archive { name, session_id } => {
                        writer.remove_archive_row(session_id, name)?;
                        effects.spent_archives.push(name.clone());
                    }
                    Text::Earlier { session_id } => remove_earlier(writer, effects, &mut removed, session_id)?,
                    Text::Session { .. } => {
                        removed.add_session(writer, effects, step.key, KeyTranscripts::of(writer, step.key, users)?)?;
                    }
                }
                effects.destroyed.push(text.session_id().to_owned());
                effects.records.push(self.env.record_of(step));
                Ok(Some(Applied::Done))
            })?;
            removed.finish(writer, effects)?;
            Ok(results)
        })?;
        self.finish_purges()?;
        Ok(results)
    }

    /// Moves an earlier transcript into an archive, and returns that archive's name. `None` if it has changed.
    pub fn compress(&self, victim: &Victim, session_id: &SessionId) -> Result<Option<String>> {
        let _held = self.lock()?;
        let reader = self.store.read()?;
        let staged = reader.stage_archive(session_id, self.env.now())?;
        reader.sync_staged()?;
        drop(reader);
        let name = self.batch(|writer, effects| {
            if has_changed(writer, victim.item.owner)? || !staged.is_current(writer)? {
                return Ok(None);
            }
            writer.add_archive_row(victim.key(), &staged)?;
            // A purge removes no row before it has read the archive back.
            effects.purges.push(Purge { key: victim.key().to_owned(), session_id: session_id.to_owned() });
            let (cause, reason) = (victim.cause.word(), victim.reason());
            effects.records.push(self.env.record(victim.key(), ChangeKind::Delete, cause, reason, Some(session_id)));
            Ok(Some(staged.name.clone()))
        })?;
        self.finish_purges()?;
        Ok(name)
    }

    /// Takes destroyed text out of the bytes of the file, its WAL and its search index. It gives way to a gateway.
    pub fn rewrite(&self) -> Result<()> {
        let _held = self.lock()?;
        if !self.finish_purges()? {
            return Err(Error::try_later("a large transcript is still being removed"));
        }
        let (locks, control) = (&self.env.directory.gateway.locks, self.env.control);
        self.store.rewrite(&|| {
            if control.is_stopping() { Err(Error::try_later("the worker was stopped")) } else { locks.require_free() }
        })?;
        self.env.journal.note_rewritten(&self.paths().agent)
    }

    /// One short batch of shrinking the file. False if some is left for later.
    pub fn compact(&self, vacuum: bool) -> Result<bool> {
        let _held = self.lock()?;
        let (started, mut finished) = (Instant::now(), !vacuum);
        if vacuum {
            self.in_steps(|writer| {
                finished = writer.vacuum_step()?;
                Ok(finished || started.elapsed() > BATCH_TIME)
            })?;
        }
        self.store.checkpoint()?;
        Ok(finished)
    }
}
