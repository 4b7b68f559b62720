//! A restore in one transaction, while no gateway runs. Nothing newer is overwritten.

use super::{Direct, unchanged};
use crate::apply::Restored;
use crate::apply::restore::{self, ARCHIVED_SESSION, PreparedRestore, changed_just_now};
use crate::base::{Error, Result};
use crate::journal::{Effects, Witness};
use crate::policy::Facts;
use crate::policy::plan::{Ages, keeps_archived};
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
        let ages = restore::ages_of(step);
        restore::set_ages(self.env, key, &mut entry, ages, self.env.now());
        writer.put_entry(key, &entry)?;
        restore::note_ages(writer, key, ages.own(), effects)?;
        effects.records.push(self.env.record_of_unarchiving(step));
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
        if let Some(tie) = keeps_archived(&facts).filter(|_| prepared.awaits_revival()) {
            let next = format!("because {}; start the gateway and restore it once more", tie.describe());
            match restore::ages_of(step) {
                Ages::Renewed => restored.what += &format!(". It is archived, {next}"),
                Ages::Own(_) => restored.warning = Some(format!("it is archived, {next}, by its key")),
            }
        }
        Ok(restored)
    }
}
