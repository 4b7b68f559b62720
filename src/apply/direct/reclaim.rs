//! Destroying text that the operator's limits have doomed, and giving free pages back.

use std::time::Instant;

use super::retire::{Estate, Removed, is_large};
use super::{BATCH_TIME, Direct, unmoved};
use crate::apply::{Destruction, Doomed, Namers, Outcome};
use crate::base::files::if_exists;
use crate::base::{Context, Result};
use crate::journal::{Deed, Purge, Witness};
use crate::policy::Worded;

impl Direct<'_> {
    /// One short batch: an outcome for each of the first rows.
    pub fn destroy(&self, rows: &[Destruction], namers: &Namers) -> Result<Vec<Outcome>> {
        let outcomes = self.batch(|writer, effects| {
            let mut removed = Removed::default();
            let outcomes = self.first_rows(rows, |row| {
                let session_id = match &row.what {
                    Doomed::Archive(archive) => {
                        writer.remove_archive_row(archive)?;
                        effects.witnesses.extend(
                            archive
                                .key
                                .as_ref()
                                .map(|_| Witness::Destroyed { session_id: archive.session_id.clone(), archive: true }),
                        );
                        &archive.session_id
                    }
                    Doomed::History(session, _) | Doomed::Session(session) if unmoved(writer, session)?.is_none() => {
                        return Ok(Some(Outcome::Moved));
                    }
                    Doomed::History(_, window) => {
                        if is_large(writer, std::slice::from_ref(window))? {
                            effects
                                .purges
                                .push(Purge { key: window.key.clone(), session_id: window.session_id.clone() });
                        } else {
                            removed.add_window(writer, &window.session_id)?;
                            effects
                                .witnesses
                                .push(Witness::Destroyed { session_id: window.session_id.clone(), archive: false });
                        }
                        &window.session_id
                    }
                    Doomed::Session(session) => {
                        removed.add_session(
                            writer,
                            effects,
                            &session.key,
                            Estate::of(writer, &session.key, namers)?,
                        )?;
                        effects.witnesses.push(Witness::Left {
                            key: session.key.clone(),
                            session_id: session.facts.session_id.clone(),
                        });
                        &session.facts.session_id
                    }
                };
                effects.destroyed.push(session_id.clone());
                effects.records.push(self.env.record(
                    row.key(),
                    Deed::Destroy,
                    row.cause.word(),
                    row.reason(),
                    Some(session_id),
                ));
                Ok(Some(Outcome::Done))
            })?;
            removed.finish(writer, effects)?;
            Ok(outcomes)
        })?;
        // A crash here leaves files without rows, which the next pass finds due again.
        for row in &rows[..outcomes.len()] {
            if let Doomed::Archive(archive) = &row.what {
                let path = archive.path(self.paths())?;
                if_exists(std::fs::remove_file(&path)).at(&path)?;
            }
        }
        self.finish_purges()?;
        Ok(outcomes)
    }

    /// One short batch of shrinking the file. False if some is left for later.
    pub fn compact(&self, vacuum: bool) -> Result<bool> {
        let (started, mut finished) = (Instant::now(), !vacuum);
        if vacuum {
            self.in_steps(|writer| {
                finished = writer.vacuum_step()?;
                Ok(finished || started.elapsed() > BATCH_TIME)
            })?;
        }
        self.env.site.gateway.locks.require_free()?;
        self.store.checkpoint()?;
        Ok(finished)
    }
}
