//! A restore in one transaction, while no gateway runs. Nothing newer is overwritten.

use super::{Direct, unchanged};
use crate::apply::Restored;
use crate::apply::restore::{self, ARCHIVED_SESSION, PreparedRestore, changed_just_now};
use crate::base::{Error, Result};
use crate::journal::{ChangeKind, Effects, Witness};
use crate::policy::Facts;
use crate::policy::plan::keeps_archived;
use crate::policy::step::Step;
use crate::store::Writer;

impl Direct<'_> {
    pub(super) fn bring_back(&self, step: &Step) -> Result<Restored> {
        let _held = self.lock()?;
        let (agent, journal, key) = (&self.paths().agent, self.env.journal, step.key);
        if !self.finish_purges()? && journal.purges(agent)?.iter().any(|(purge, _)| purge.key == *key) {
            return Err(Error::try_later("a large deletion is still being finished; try again"));
        }
        match restore::prepare(self.env, self.paths(), step)? {
            Some(mut prepared) => self.batch(|writer, effects| self.put_back(writer, effects, step, &mut *prepared)),
            None => self.batch(|writer, effects| self.unarchive(writer, effects, step)),
        }
    }

    fn unarchive(&self, writer: &Writer, effects: &mut Effects, step: &Step) -> Result<Restored> {
        let entry = step.expect.map(|session| unchanged(writer, session)).transpose()?.flatten();
        let (key, mut entry) = (step.key, entry.ok_or_else(|| changed_just_now(step.key))?);
        entry.unarchive();
        restore::freshen(self.env, key, &mut entry, self.env.now());
        writer.put_entry(key, &entry)?;
        restore::note_as_used(writer, key, effects)?;
        let reason = format!("brought back {ARCHIVED_SESSION}");
        effects.records.push(self.env.record(key, ChangeKind::Restore, "archive", reason, step.session_id()));
        Ok(Restored::whole(ARCHIVED_SESSION))
    }

    fn put_back(
        &self,
        writer: &Writer,
        effects: &mut Effects,
        step: &Step,
        prepared: &mut dyn PreparedRestore,
    ) -> Result<Restored> {
        if let Some(session) = step.expect
            && unchanged(writer, session)?.is_none()
        {
            return Err(changed_just_now(step.key));
        }
        prepared.stage(writer, &|| Ok(()))?;
        prepared.make_current(writer)?;
        let staged = prepared.staged();
        restore::finish(writer, step.key, &staged, effects)?;
        effects
            .witnesses
            .extend(staged.transcripts.into_iter().map(|new| Witness::Returned { session_id: new.session_id }));
        effects.records.push(prepared.record(self.env, step.key));

        let (mut restored, facts) = (prepared.restored(), Facts::of(prepared.entry()));
        if let Some(tie) = keeps_archived(&facts).filter(|_| facts.is_archived()) {
            restored.what +=
                &format!(". It is archived, because {}; start the gateway and restore it once more", tie.describe());
        }
        Ok(restored)
    }
}
