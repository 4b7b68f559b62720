//! The copy in another agent's database and folder: making it, and removing it or the original.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::Moving;
use crate::apply::Applied;
use crate::apply::restore::head_of;
use crate::base::{Context, Error, Result, crash, files};
use crate::config::StorePaths;
use crate::model::{SessionId, Timestamp};
use crate::store::removal::{Belongings, EventPlace, RowCopier};
use crate::store::{Cursor, Reader, Writer};

/// Where a file's copy goes.
pub(super) fn place_of(original: &Path, target: &StorePaths) -> PathBuf {
    target.artifacts.join(original.file_name().unwrap_or_default())
}

impl Moving<'_> {
    /// Puts the rows under the new key, with no entry.
    pub(super) fn copy_rows(&self, writer: &Writer) -> Result<()> {
        let Some(source) = self.env.read(&self.source)? else {
            // An agent can have archive files and no database.
            let has_rows = self.cargo.entry.is_some() || !self.cargo.windows.is_empty();
            let gone = Error::failed(format!("{} is gone", self.source.database.display()));
            return if has_rows { Err(gone) } else { Ok(()) };
        };
        let belongings = self.belongings(writer)?;
        // Taking the move back would miss rows that the plan does not name.
        if !self.has_planned_transcripts(&source)? {
            return Applied::Changed.into_result();
        }
        let (key, copier, now) = (self.from, RowCopier::new(&source, [self.from])?, self.env.now());
        let current = self.session_id().unwrap_or_default();
        writer.put_placeholder(key, &current, now)?;
        let mut problems = writer.put_back(&source.copy_archive_rows(key)?)?;
        for id in &self.cargo.windows {
            let rows = copier.transcript(key, &current, id)?.rows;
            let put_events = |places: &[EventPlace]| copy_events(&source, writer, id, places, now);
            problems.extend(writer.put_back_transcript(&rows, &|| Ok(()), put_events)?);
            if writer.events_held(id)? != source.events_held(id)? {
                problems.push(format!("transcript {id} could not be copied whole"));
            }
        }
        if belongings == Belongings::OfSession {
            problems.extend(writer.put_back(&copier.key(key, &current)?.rows)?);
        }
        if !problems.is_empty() {
            let (agent, problems) = (&self.target.agent, problems.join("; "));
            return Err(Error::failed(format!("agent {agent}'s store cannot take it: {problems}")));
        }
        self.hand_over(writer, belongings)?;
        writer.mend_placeholder(self.to)
    }

    /// Durably copies the archives and legacy transcripts whose originals are still there.
    pub(super) fn copy_files(&self) -> Result<()> {
        let folder = &self.target.artifacts;
        for path in &self.cargo.files {
            let Some(mut original) = files::if_exists(File::open(path)).at(path)? else { continue };
            files::create_private_dir(folder)?;
            // Straight to its name, which the plan has. A kill would leave a temporary file that nothing knows of.
            let place = place_of(path, &self.target);
            let mut copy = files::open_private(&place)?;
            let length = std::io::copy(&mut original, &mut copy).at(&place)?;
            // A legacy transcript's age is that of its file.
            let modified = original.metadata().and_then(|file| file.modified()).at(path)?;
            copy.set_len(length)
                .and_then(|()| copy.set_modified(modified))
                .and_then(|()| copy.sync_all())
                .at(&place)?;
            files::sync_dir(folder)?;
            crash::point("after-file-copy");
        }
        Ok(())
    }

    pub(super) fn remove_old_files(&self) -> Result<()> {
        remove_files(self.cargo.files.iter().cloned())
    }

    /// The files go first, as only the rows name those that a gateway has made of the copy.
    pub(super) fn remove_copies(&self) -> Result<()> {
        remove_files(self.cargo.files.iter().map(|path| place_of(path, &self.target)))?;
        let Some(store) = self.env.read(&self.target)?.filter(|_| self.changes_database()) else { return Ok(()) };
        // The file keeps the text of removed rows, and of a write that was cut off. No erasure would look for it there.
        self.env.journal.note_rewrite_due(&self.target.agent, self.env.now())?;
        let is_moved = |id: &SessionId| self.cargo.transcripts().any(|moved| moved == id);
        let mut archives = store.archive_rows_of(&[self.to])?;
        archives.retain(|archive| is_moved(&archive.session_id));
        if archives.is_empty() && !store.windows(self.to)?.iter().any(|window| is_moved(&window.session_id)) {
            return Ok(());
        }
        drop(store);
        // In a folder that both agents use, the plan's own archives are the originals.
        archives.retain(|archive| !self.cargo.archives.contains(&archive.name));
        remove_files(archives.iter().map(|archive| archive.path(&self.target)).collect::<Result<Vec<_>>>()?)?;
        self.write(&self.target, |writer| self.remove_rows(writer, self.to))
    }
}

fn remove_files(paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    let mut folders = BTreeSet::new();
    for path in paths {
        if files::if_exists(fs::remove_file(&path)).at(&path)?.is_some() {
            folders.extend(path.parent().map(Path::to_owned));
        }
    }
    folders.iter().try_for_each(|folder| files::sync_dir(folder))
}

fn copy_events(source: &Reader, writer: &Writer, id: &SessionId, places: &[EventPlace], now: Timestamp) -> Result<()> {
    let (mut cursor, mut places) = (Cursor::at_start(id), places.iter());
    source.for_each_event(id, |json| {
        let mut head = head_of(json)?;
        if let Some(&EventPlace(seq, created_at)) = places.next() {
            (cursor.next_seq, head.at) = (seq, Some(created_at));
        }
        writer.append_again(&mut cursor, head, json, now)
    })
}
