//! Finds the transcripts of a few keys, without listing the others'.
//!
//! No index leads from a key to its archives, and a file's name has a time in it. So this still passes once over the
//! archives' rows and the names in the folder.

use std::collections::HashSet;

use super::{StoredTranscript, Transcripts};
use crate::base::{Context, Result};
use crate::catalog::{Catalog, Location, Snapshot};
use crate::legacy;
use crate::model::ids::{ids_in_name, split_archive_name};
use crate::model::{SessionId, SessionKey};
use crate::store::{Archive, Reader};

impl Catalog<'_> {
    /// What [`Self::transcripts`] has for these keys. Ask the result about no others.
    pub fn transcripts_of(&self, keys: &[&SessionKey]) -> Result<Transcripts> {
        self.look_up_transcripts(keys)?.map_or_else(|| self.transcripts(), Ok)
    }

    /// `None` where only a listing tells: a legacy index counts, or a file that has no row may be theirs.
    fn look_up_transcripts(&self, keys: &[&SessionKey]) -> Result<Option<Transcripts>> {
        let (snapshot, database) = (self.snapshot()?, &self.store.database);
        let Some(reader) = snapshot.reader.as_ref().filter(|_| !self.index_counts()) else { return Ok(None) };
        let rows = reader.archive_rows_of(keys).at(database)?;
        let ids = Ids { theirs: self.ids_of(reader, keys, &rows)?, archived: reader.archived_ids().at(database)? };

        let mut may_have_jsonl = self.store.index.parent() != Some(&*self.store.artifacts);
        let archives = reader.with_archive_files(rows, |name| {
            may_have_jsonl |= name.ends_with(".jsonl");
            split_archive_name(name).is_some_and(|(stem, _)| ids.theirs.contains(stem) || !ids.archived.contains(stem))
        })?;
        let jsonl = if may_have_jsonl { self.legacy_transcripts(&snapshot, &[])? } else { Vec::new() };

        let mut found = Transcripts::default();
        for transcript in archives.into_iter().map(StoredTranscript::of_archive).chain(jsonl) {
            if transcript.key.is_some() {
                found.add(transcript);
            } else if ids.may_be_theirs(&transcript, &snapshot, reader).at(database)? {
                return Ok(None);
            }
        }
        for &key in keys {
            if reader.has_key(key).at(database)? {
                found.keys.insert(key.clone());
            }
        }
        Ok(Some(found))
    }

    /// Each id that [`Self::keys_by_id`] could give to one of the keys.
    fn ids_of(&self, reader: &Reader, keys: &[&SessionKey], rows: &[Archive]) -> Result<HashSet<SessionId>> {
        let mut ids = self.journal.transcripts_named_under(&self.store.agent, keys)?;
        ids.extend(rows.iter().map(|archive| archive.session_id.clone()));
        for key in keys {
            ids.extend(reader.named_transcripts(key).at(&self.store.database)?);
        }
        let (exported, keys) =
            (legacy::listing::read(self.store)?.into_iter(), HashSet::<_>::from_iter(keys.iter().copied()));
        ids.extend(
            exported.filter(|row| row.key.as_ref().is_some_and(|key| keys.contains(key))).map(|row| row.session_id),
        );
        Ok(ids)
    }
}

struct Ids {
    theirs: HashSet<SessionId>,
    /// Those of all the archives' rows.
    archived: HashSet<SessionId>,
}

impl Ids {
    /// False only if [`super::identify`] would not give the file to one of the keys.
    fn may_be_theirs(&self, file: &StoredTranscript, snapshot: &Snapshot, reader: &Reader) -> Result<bool> {
        if let Location::Archive(archive) = &file.location
            && reader.has_archive_row(&archive.name)?
        {
            return Ok(false);
        }
        for id in ids_in_name(&file.session_id) {
            if self.theirs.contains(id) {
                return Ok(true);
            } else if self.archived.contains(id) || reader.window(&SessionId::new(id))?.is_some() {
                return Ok(false);
            }
        }
        Ok(snapshot.header(file).session_id.is_some_and(|id| self.theirs.contains(&id)))
    }
}
