//! Archiving in place, and deleting with the transcripts archived first.

use super::{Direct, unmoved};
use crate::apply::{Namers, Outcome, Retirement};
use crate::base::Result;
use crate::journal::{Effects, KeptRows, Purge, Record, Undo};
use crate::policy::{Entry, Session, Worded};
use crate::store::removal::Keeper;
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
    /// An archive is too large for a row. Then the purge's witness is the only one.
    needs_purge: bool,
}

impl Estate {
    pub fn of(store: &Reader, key: &str, namers: &Namers) -> Result<Self> {
        let mut estate = Self { own: Vec::new(), inherited: Vec::new(), needs_purge: false };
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

    fn hand_over(&self, writer: &Writer) -> Result<()> {
        self.inherited.iter().try_for_each(|(window, heir)| writer.hand_over_window(&window.session_id, heir))
    }
}

/// What is set aside of a key's own transcripts before they go.
#[derive(Default)]
struct Copies {
    archives: Vec<StagedArchive>,
    rows: Vec<KeptRows>,
}

impl Removed {
    /// Removes the key. A large one leaves a placeholder, and its rows go afterwards in steps.
    pub fn add_session(&mut self, writer: &Writer, effects: &mut Effects, key: &str, estate: Estate) -> Result<()> {
        estate.hand_over(writer)?;
        if estate.needs_purge || is_large(writer, &estate.own)? {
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
        let _held = self.lock()?;
        let mut ahead =
            match rows.first().filter(|row| row.action.deletes()).map(|row| self.copy_if_large(row.session, namers)) {
                Some(Err(error)) => return Ok(vec![Outcome::Failed(error)]),
                other => other.transpose()?.flatten(),
            };
        let outcomes = self.batch(|writer, effects| {
            let mut removed = Removed::default();
            let mut is_first = true;
            let mut keeper = None;
            let outcomes = self.first_rows(rows, |row| {
                if removed.keys.len() == MAX_DELETIONS {
                    return Ok(None);
                }
                let (key, was_first) = (&row.session.key, std::mem::take(&mut is_first));
                let copied_ahead = ahead.take();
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
                let mut estate = Estate::of(writer, key, namers)?;
                let keeper = match &mut keeper {
                    Some(keeper) => keeper,
                    unmade => unmade.insert(Keeper::new(writer)?),
                };
                let copies = match copied_ahead {
                    Some(copies) if covers(&copies.archives, writer, &estate)? => Ok(copies),
                    Some(_) => return Ok(Some(Outcome::Moved)),
                    // It will be first in the next batch, and archived outside the lock.
                    None if is_large(writer, &estate.own)? => return Ok(was_first.then_some(Outcome::Moved)),
                    None => self.copy(writer, keeper, row.session, &estate),
                };
                let Copies { archives, rows } = match copies {
                    Ok(copies) => copies,
                    Err(error) => return Ok(Some(Outcome::Failed(error))),
                };
                for archive in &archives {
                    writer.add_archive_row(key, archive)?;
                    estate.needs_purge |= !writer.has_archive_row(&archive.name)?;
                }
                // From here on, a row that belongs to both the key and a transcript that stays counts as the key's.
                estate.hand_over(writer)?;
                effects.kept.extend(rows);
                effects.kept.push(keeper.key(key, &row.session.facts.session_id)?);
                removed.add_session(writer, effects, key, estate)?;
                let undo = Undo { entry, archives: archives.into_iter().map(|archive| archive.name).collect() };
                effects.records.push(Record { undo: Some(undo), ..record });
                Ok(Some(Outcome::Done))
            })?;
            removed.finish(writer, effects)?;
            Ok(outcomes)
        })?;
        self.finish_purges()?;
        Ok(outcomes)
    }

    fn copy(&self, store: &Reader, keeper: &Keeper, session: &Session, estate: &Estate) -> Result<Copies> {
        let (mut copies, now) = (Copies::default(), self.env.now());
        for window in &estate.own {
            copies.archives.push(store.stage_archive(&window.session_id, now)?);
            copies.rows.push(keeper.transcript(&session.key, &session.facts.session_id, &window.session_id)?);
        }
        Ok(copies)
    }

    fn copy_if_large(&self, session: &Session, namers: &Namers) -> Result<Option<Copies>> {
        let reader = self.store.read()?;
        let estate = Estate::of(&reader, &session.key, namers)?;
        if !is_large(&reader, &estate.own)? {
            return Ok(None);
        }
        let copies = self.copy(&reader, &Keeper::new(&reader)?, session, &estate)?;
        reader.sync_staged()?;
        Ok(Some(copies))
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
    effects.records.push(record);
    Ok(Outcome::Done)
}
