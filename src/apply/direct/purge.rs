//! Removing the rows of a large transcript in short steps, after its deletion has committed.
//!
//! A gateway may run between two steps, for a moment or for months. So the transcript is checked before the first
//! step of each run, and each further step makes sure that nothing but the last step has changed it.

use std::collections::HashSet;

use super::Direct;
use crate::apply::recovery;
use crate::base::text::printable;
use crate::base::{Context, Result};
use crate::journal::{Extent, Purge};
use crate::model::SessionKey;
use crate::store::{Reader, Writer};

/// Whether the transcript has become some key's current one, or has passed to another key.
fn is_in_use(store: &Reader, purge: &Purge) -> Result<bool> {
    Ok(store.other_holder(&purge.session_id, &SessionKey::default())?.is_some()
        || store.window(&purge.session_id)?.is_some_and(|window| window.key != purge.key))
}

/// Steps remove events from the end, and change nothing else of an extent.
fn has_only_shrunk(now: &Extent, then: &Extent) -> bool {
    now.events <= then.events && now.generation == then.generation && now.changed_at == then.changed_at
}

impl Direct<'_> {
    /// Removes the rows of large transcripts that were deleted. False if some are left for later.
    pub fn finish_purges(&self) -> Result<bool> {
        let _held = self.lock()?;
        let (agent, journal) = (&self.paths().agent, self.env.journal);
        let mut all_finished = true;
        for (purge, doomed) in journal.purges(agent)? {
            if self.env.must_stop() {
                return Ok(false);
            }
            let removable = match self.removable(&purge, doomed.as_ref()) {
                Ok(removable) => removable,
                Err(error) => {
                    let (key, error) = (printable(&purge.key), error.to_string());
                    tracing::warn!(
                        agent = agent.as_str(),
                        "{key}: its deleted rows stay until they are archived: {}",
                        printable(&error)
                    );
                    all_finished = false;
                    continue;
                }
            };
            let Some(mut expected) = removable else {
                tracing::warn!(
                    agent = agent.as_str(),
                    "{}: a transcript that was being removed is in use again, and stays",
                    printable(&purge.key)
                );
                journal.finish_purge(agent, &purge)?;
                continue;
            };
            let mut has_changed = false;
            let step = |writer: &Writer| {
                has_changed = is_in_use(writer, &purge)? || writer.extent(&purge.session_id)? != expected;
                let is_over = has_changed || writer.purge_step(&purge.key, &purge.session_id)?;
                expected = writer.extent(&purge.session_id)?;
                Ok(is_over)
            };
            if !self.in_steps(step)? {
                return Ok(false);
            } else if has_changed && doomed.is_none() {
                // The next run archives what was added. Without an archive there is only giving up.
                all_finished = false;
            } else {
                journal.finish_purge(agent, &purge)?;
            }
        }
        Ok(all_finished)
    }

    /// The transcript as it stands, once it is sure that all of that may go. `None` if it has to stay.
    fn removable(&self, purge: &Purge, doomed: Option<&Extent>) -> Result<Option<Extent>> {
        let (store, id) = (self.store.read()?, &purge.session_id);
        let extent = store.extent(id)?;
        if is_in_use(&store, purge)? {
            return Ok(None);
        } else if let Some(doomed) = doomed {
            return Ok((extent.events == 0 || has_only_shrunk(&extent, doomed)).then_some(extent));
        } else if store.is_archived_in_full(id)? {
            return Ok(Some(extent));
        }
        // Something was added, or the archive is missing or damaged. The earlier one stays: it may hold purged events.
        let staged = store.stage_further_archive(id, self.env.now())?;
        store.sync_staged()?;
        drop(store);
        let writer = self.store.write()?;
        writer.add_archive_row(&purge.key, &staged).at(&self.paths().database)?;
        writer.commit()?;
        recovery::publish_archives(self.env, self.paths(), &HashSet::from([staged.name.as_str()]))?;
        Ok(Some(extent))
    }
}
