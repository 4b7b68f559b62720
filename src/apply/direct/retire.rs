//! Archiving in place, and deleting with the transcripts archived first.

use super::{Direct, unmoved};
use crate::apply::{Namers, Outcome, Retirement};
use crate::base::Result;
use crate::journal::{Effects, Purge, Record, Undo, Witness};
use crate::policy::{Entry, Worded};
use crate::store::{Reader, StagedArchive, Window, Writer};

/// A session with more events than this cannot be archived and removed within one short transaction.
const LARGE_EVENTS: i64 = 3000;

/// Their archives are synced at the end of the batch, under the write lock. On a spinning disk each costs a seek.
const MAX_DELETIONS: usize = 64;

/// What a batch has removed, for the rows that do not cascade.
#[derive(Default)]
pub(super) struct Removed {
    keys: Vec<String>,
    session_ids: Vec<String>,
}

pub(super) fn is_large(store: &Reader, windows: &[Window]) -> Result<bool> {
    Ok(windows.iter().map(|window| store.event_count(&window.session_id)).sum::<Result<i64>>()? > LARGE_EVENTS)
}

/// A key's transcripts: those that go with it, and those that another entry names, with that entry's key.
pub(super) struct Estate {
    pub own: Vec<Window>,
    inherited: Vec<(Window, String)>,
}

impl Estate {
    pub fn of(store: &Reader, key: &str, namers: &Namers) -> Result<Self> {
        let mut estate = Self { own: Vec::new(), inherited: Vec::new() };
        for window in store.windows(key)? {
            let mut heir = store.other_holder(&window.session_id, key)?;
            for namer in namers.besides(key, &window.session_id) {
                if heir.is_none() && store.entry(namer)?.is_some() {
                    heir = Some(namer.to_owned());
                }
            }
            match heir {
                Some(heir) => estate.inherited.push((window, heir)),
                None => estate.own.push(window),
            }
        }
        Ok(estate)
    }
}

impl Removed {
    /// Removes the key. A large one leaves a placeholder, and its rows go afterwards in steps.
    pub fn add_session(&mut self, writer: &Writer, effects: &mut Effects, key: &str, estate: Estate) -> Result<()> {
        for (window, heir) in &estate.inherited {
            writer.hand_over_window(&window.session_id, heir)?;
        }
        if is_large(writer, &estate.own)? {
            writer.vacate_node(key)?;
            effects
                .purges
                .extend(estate.own.into_iter().map(|window| Purge { key: window.key, session_id: window.session_id }));
        } else {
            writer.remove_node(key)?;
            self.session_ids.extend(estate.own.into_iter().map(|window| window.session_id));
        }
        self.keys.push(key.to_owned());
        Ok(())
    }

    pub fn add_window(&mut self, writer: &Writer, session_id: &str) -> Result<()> {
        self.session_ids.push(session_id.to_owned());
        writer.remove_window(session_id)
    }

    pub fn finish(self, writer: &Writer, effects: &mut Effects) -> Result<()> {
        writer.remove_leftovers(&self.keys, &self.session_ids)?;
        effects.deleted.extend(self.keys);
        Ok(())
    }
}

impl Direct<'_> {
    pub fn retire(&self, rows: &[Retirement], namers: &Namers) -> Result<Vec<Outcome>> {
        let mut ahead = match rows
            .first()
            .filter(|row| row.action.deletes())
            .map(|row| self.stage_if_large(&row.session.key, namers))
        {
            Some(Err(error)) => return Ok(vec![Outcome::Failed(error)]),
            other => other.transpose()?.flatten(),
        };
        let outcomes = self.batch(|writer, effects| {
            let mut removed = Removed::default();
            let mut is_first = true;
            let outcomes = self.first_rows(rows, |row| {
                if removed.keys.len() == MAX_DELETIONS {
                    return Ok(None);
                }
                let (key, was_first) = (&row.session.key, std::mem::take(&mut is_first));
                let staged_ahead = ahead.take();
                let Some(entry) = unmoved(writer, row.session)? else { return Ok(Some(Outcome::Moved)) };
                let record = self.env.record(
                    key,
                    row.deed(),
                    row.action.word(),
                    &row.reason,
                    Some(&row.session.facts.session_id),
                );
                if let Some(reason) = row.action.archive_reason() {
                    return archive(writer, effects, entry, reason, record).map(Some);
                }
                let estate = Estate::of(writer, key, namers)?;
                let staged = match staged_ahead {
                    Some(staged) if covers(&staged, writer, &estate)? => Ok(staged),
                    Some(_) => return Ok(Some(Outcome::Moved)),
                    // It will be first in the next batch, and archived outside the lock.
                    None if is_large(writer, &estate.own)? => return Ok(was_first.then_some(Outcome::Moved)),
                    None => self.stage(writer, &estate),
                };
                let staged = match staged {
                    Ok(staged) => staged,
                    Err(error) => return Ok(Some(Outcome::Failed(error))),
                };
                staged.iter().try_for_each(|archive| writer.add_archive_row(key, archive))?;
                removed.add_session(writer, effects, key, estate)?;
                effects
                    .witnesses
                    .push(Witness::Left { key: key.clone(), session_id: row.session.facts.session_id.clone() });
                let undo = Undo { entry, archives: staged.into_iter().map(|archive| archive.name).collect() };
                effects.records.push(Record { undo: Some(undo), ..record });
                Ok(Some(Outcome::Done))
            })?;
            removed.finish(writer, effects)?;
            Ok(outcomes)
        })?;
        self.finish_purges()?;
        Ok(outcomes)
    }

    fn stage(&self, store: &Reader, estate: &Estate) -> Result<Vec<StagedArchive>> {
        let now = self.env.now();
        estate.own.iter().map(|window| store.stage_archive(&window.session_id, now)).collect()
    }

    fn stage_if_large(&self, key: &str, namers: &Namers) -> Result<Option<Vec<StagedArchive>>> {
        let reader = self.store.read()?;
        let estate = Estate::of(&reader, key, namers)?;
        let stage = || self.stage(&reader, &estate).and_then(|staged| reader.sync_staged().map(|()| staged));
        is_large(&reader, &estate.own)?.then(stage).transpose()
    }
}

fn covers(staged: &[StagedArchive], store: &Reader, estate: &Estate) -> Result<bool> {
    let same_windows =
        staged.iter().map(|archive| &archive.session_id).eq(estate.own.iter().map(|window| &window.session_id));
    staged.iter().try_fold(same_windows, |all, archive| Ok(all && archive.is_current(store)?))
}

fn archive(writer: &Writer, effects: &mut Effects, mut entry: Entry, reason: &str, record: Record) -> Result<Outcome> {
    entry.archive(reason, record.at);
    writer.put_node(&record.key, &entry)?;
    effects.witnesses.push(Witness::Archived { key: record.key.clone(), at: record.at });
    effects.records.push(record);
    Ok(Outcome::Done)
}
