//! Archiving in place, and deleting with the transcripts archived first.

use super::{Direct, unchanged};
use crate::apply::Applied;
use crate::base::Result;
use crate::journal::{Effects, KeptRows, Purge, Record, Undo};
use crate::model::{SessionId, SessionKey};
use crate::policy::Session;
use crate::policy::step::{Change, Step, TranscriptUsers};
use crate::store::removal::RowCopier;
use crate::store::{Reader, StagedArchive, Window, Writer};

/// A session with more events than this cannot be archived and removed within one short transaction.
const LARGE_EVENTS: i64 = 3000;

/// Their archives are synced at the end of the batch, under the write lock. On a spinning disk each costs a seek.
/// Fewer would write the same pages of the sessions' indexes more often.
const MAX_DELETIONS: usize = 112;

/// What a batch removes. Call [`Self::finish`] before the commit.
#[derive(Default)]
pub(super) struct Removed {
    keys: Vec<SessionKey>,
    /// Those of `keys` that go whole, at the end of the batch.
    small_keys: Vec<SessionKey>,
    session_ids: Vec<SessionId>,
}

pub(super) fn is_large(store: &Reader, windows: &[Window]) -> Result<bool> {
    Ok(windows.iter().map(|window| store.event_count(&window.session_id)).sum::<Result<i64>>()? > LARGE_EVENTS)
}

/// A key's transcripts: those that go with it, and those that another entry names, with that entry's key.
pub(super) struct KeyTranscripts {
    pub own: Vec<Window>,
    inherited: Vec<(Window, SessionKey)>,
    /// An archive is too large for a row. Then the purge's witness is the only one.
    needs_purge: bool,
}

impl KeyTranscripts {
    pub fn of(store: &Reader, key: &SessionKey, users: &TranscriptUsers) -> Result<Self> {
        let mut transcripts = Self { own: Vec::new(), inherited: Vec::new(), needs_purge: false };
        for window in store.windows(key)? {
            let mut heir = store.other_holder(&window.session_id, key)?;
            for user in users.besides(key, &window.session_id) {
                if heir.is_none() && store.entry(user)?.is_some() {
                    heir = Some(user.to_owned());
                }
            }
            match heir {
                Some(heir) => transcripts.inherited.push((window, heir)),
                None => transcripts.own.push(window),
            }
        }
        Ok(transcripts)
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
    pub fn add_session(
        &mut self,
        writer: &Writer,
        effects: &mut Effects,
        key: &SessionKey,
        transcripts: KeyTranscripts,
    ) -> Result<()> {
        transcripts.hand_over(writer)?;
        if transcripts.needs_purge || is_large(writer, &transcripts.own)? {
            writer.vacate_node(key)?;
            effects.purges.extend(
                transcripts.own.into_iter().map(|window| Purge { key: window.key, session_id: window.session_id }),
            );
        } else {
            writer.mark_for_removal(key)?;
            self.small_keys.push(key.to_owned());
            self.session_ids.extend(transcripts.own.into_iter().map(|window| window.session_id));
        }
        self.keys.push(key.to_owned());
        Ok(())
    }

    pub fn add_window(&mut self, writer: &Writer, session_id: &SessionId) -> Result<()> {
        self.session_ids.push(session_id.to_owned());
        writer.remove_window(session_id)
    }

    pub fn finish(self, writer: &Writer, effects: &mut Effects) -> Result<()> {
        writer.remove_nodes(&self.small_keys, &self.session_ids)?;
        writer.remove_leftovers(&self.keys, &self.session_ids)?;
        effects.deleted.extend(self.keys);
        Ok(())
    }
}

/// What the deletions of one batch share.
struct Deletions<'a> {
    writer: &'a Writer,
    steps: &'a [Step<'a>],
    removed: Removed,
    /// Made for the first deletion, as it reads the schema.
    copier: Option<RowCopier<'a>>,
    /// The first step's, if its session is large.
    copied_ahead: Option<Copies>,
    is_first_step: bool,
}

impl Direct<'_> {
    pub(super) fn retire(&self, steps: &[Step]) -> Result<Vec<Applied>> {
        let _held = self.lock()?;
        let mut copied_ahead = None;
        if let Some(Step { change: Change::Delete(users), expect: Some(session), .. }) = steps.first() {
            match self.copy_if_large(session, users) {
                Ok(copies) => copied_ahead = copies,
                Err(error) => return Ok(vec![Applied::Failed(error)]),
            }
        }
        let results = self.batch(|writer, effects| {
            let mut deletions = Deletions {
                writer,
                steps,
                removed: Removed::default(),
                copier: None,
                copied_ahead,
                is_first_step: true,
            };
            let results = self.first_rows(steps, |step| {
                let applied = match (step.change, step.expect) {
                    _ if deletions.removed.keys.len() == MAX_DELETIONS => None,
                    (Change::Archive { .. } | Change::Delete(_), None) => Some(Applied::Changed),
                    (Change::Archive { archive_reason }, Some(session)) => {
                        Some(archive(writer, effects, session, archive_reason, self.env.record_of(step))?)
                    }
                    (Change::Delete(users), Some(session)) => {
                        self.delete(&mut deletions, effects, session, users, self.env.record_of(step))?
                    }
                    _ => None,
                };
                deletions.is_first_step = false;
                Ok(applied)
            })?;
            deletions.removed.finish(writer, effects)?;
            Ok(results)
        })?;
        self.finish_purges()?;
        Ok(results)
    }

    /// `None` if it has to be the first of the next batch.
    fn delete(
        &self,
        batch: &mut Deletions,
        effects: &mut Effects,
        session: &Session,
        users: &TranscriptUsers,
        record: Record,
    ) -> Result<Option<Applied>> {
        let (writer, key) = (batch.writer, &session.key);
        let copied_ahead = batch.copied_ahead.take();
        let Some(entry) = unchanged(writer, session)? else { return Ok(Some(Applied::Changed)) };
        let mut transcripts = KeyTranscripts::of(writer, key, users)?;
        let copier = match &mut batch.copier {
            Some(copier) => copier,
            unmade => unmade.insert(RowCopier::new(writer, batch.steps.iter().map(|step| step.key))?),
        };
        let Copies { archives, rows } = match copied_ahead {
            Some(copies) if covers(&copies.archives, writer, &transcripts)? => copies,
            Some(_) => return Ok(Some(Applied::Changed)),
            // A large one is archived outside the lock. If the first is large only now, it has grown.
            None if is_large(writer, &transcripts.own)? => return Ok(batch.is_first_step.then_some(Applied::Changed)),
            None => match self.copy(writer, copier, session, &transcripts) {
                Ok(copies) => copies,
                Err(error) => return Ok(Some(Applied::Failed(error))),
            },
        };
        for archive in &archives {
            writer.add_archive_row(key, archive)?;
            transcripts.needs_purge |= !writer.has_archive_row(&archive.name)?;
        }
        // From here on, a row that belongs to both the key and a transcript that stays counts as the key's.
        transcripts.hand_over(writer)?;
        effects.kept.extend(rows);
        effects.kept.push(copier.key(key, &session.facts.session_id)?);
        batch.removed.add_session(writer, effects, key, transcripts)?;
        let undo = Undo {
            entry: entry.before_deletion(),
            archives: archives.into_iter().map(|archive| archive.name).collect(),
        };
        effects.records.push(Record { undo: Some(undo), ..record });
        Ok(Some(Applied::Done))
    }

    fn copy(
        &self,
        store: &Reader,
        copier: &RowCopier,
        session: &Session,
        transcripts: &KeyTranscripts,
    ) -> Result<Copies> {
        let (mut copies, now) = (Copies::default(), self.env.now());
        for window in &transcripts.own {
            copies.archives.push(store.stage_archive(&window.session_id, now)?);
            copies.rows.push(copier.transcript(&session.key, &session.facts.session_id, &window.session_id)?);
        }
        Ok(copies)
    }

    fn copy_if_large(&self, session: &Session, users: &TranscriptUsers) -> Result<Option<Copies>> {
        let reader = self.store.read()?;
        let transcripts = KeyTranscripts::of(&reader, &session.key, users)?;
        if !is_large(&reader, &transcripts.own)? {
            return Ok(None);
        }
        let copies = self.copy(&reader, &RowCopier::new(&reader, [&session.key])?, session, &transcripts)?;
        reader.sync_staged()?;
        Ok(Some(copies))
    }
}

fn covers(staged: &[StagedArchive], store: &Reader, transcripts: &KeyTranscripts) -> Result<bool> {
    let same_windows =
        staged.iter().map(|archive| &archive.session_id).eq(transcripts.own.iter().map(|window| &window.session_id));
    staged.iter().try_fold(same_windows, |all, archive| Ok(all && archive.is_current(store)?))
}

fn archive(writer: &Writer, effects: &mut Effects, session: &Session, reason: &str, record: Record) -> Result<Applied> {
    let Some(mut entry) = unchanged(writer, session)? else { return Ok(Applied::Changed) };
    entry.archive(reason, record.at);
    writer.put_node(&record.key, &entry)?;
    effects.records.push(record);
    Ok(Applied::Done)
}
