//! Finds every transcript of an agent and whose it is, without reading its events.

mod of_keys;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use serde::Serialize;

use super::files::{FileKind, jsonl_files};
use super::{Catalog, Snapshot, StoredSession};
use crate::base::{Context, Result};
use crate::legacy;
use crate::model::ids::ids_in_name;
use crate::model::{Entry, SessionId, SessionKey, Timestamp};
use crate::policy::Facts;
use crate::store::{Archive, Reader, archive_files};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    /// Set aside by a deletion, a limit or a file-backed gateway's reset.
    Archive,
    /// Ended by a reset or a rewind.
    Earlier,
    Current,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    Database,
    ColdStorage,
    Archive(Archive),
    /// A JSONL file in a legacy folder.
    File(PathBuf),
    /// The session has no events.
    Nowhere,
}

impl Location {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Database => "database",
            Self::ColdStorage => "cold-storage",
            Self::Archive(_) => "archive",
            Self::File(_) => "file",
            Self::Nowhere => "nowhere",
        }
    }
}

/// The events that are kept under one session id. Resets in place make several conversations of them.
#[derive(Clone, Debug)]
pub struct StoredTranscript {
    /// `None` if nothing tells whose it is.
    pub key: Option<SessionKey>,
    pub session_id: SessionId,
    pub state: State,
    pub location: Location,
    /// Known if the database has it. Otherwise only its header tells.
    pub began_at: Option<Timestamp>,
    /// When it was last written to, or archived.
    pub changed_at: Timestamp,
}

impl StoredTranscript {
    pub(super) fn of_archive(archive: Archive) -> Self {
        Self {
            key: archive.key.clone(),
            session_id: archive.session_id.clone(),
            state: State::Archive,
            began_at: None,
            changed_at: archive.created_at,
            location: Location::Archive(archive),
        }
    }
}

/// An agent's transcripts. The archives and files are listed once. The database is asked key by key, so that a key's
/// entry, transcripts and events can come from one snapshot.
#[derive(Default)]
pub struct Transcripts {
    keys: BTreeSet<SessionKey>,
    /// The legacy entries that count, by key.
    indexed: HashMap<SessionKey, Entry>,
    outside_database: BTreeMap<SessionKey, Vec<StoredTranscript>>,
    without_key: Vec<StoredTranscript>,
}

impl Transcripts {
    /// In order. Some have no session any more.
    pub fn keys(&self) -> impl Iterator<Item = &SessionKey> {
        self.keys.iter()
    }

    pub fn has_key(&self, key: &SessionKey) -> bool {
        self.keys.contains(key)
    }

    pub fn without_key(&self) -> &[StoredTranscript] {
        &self.without_key
    }

    /// The archives and the legacy files, with a key or without.
    pub fn outside_database(&self) -> impl Iterator<Item = &StoredTranscript> {
        self.outside_database.values().flatten().chain(&self.without_key)
    }

    pub fn entry(&self, snapshot: &Snapshot, key: &SessionKey) -> Result<Option<Entry>> {
        match (self.indexed.get(key), &snapshot.reader) {
            (Some(entry), _) => Ok(Some(entry.clone())),
            (None, Some(reader)) => reader.whole_entry(key),
            (None, None) => Ok(None),
        }
    }

    /// Those outside the database first, then the database's, oldest first.
    pub fn of(&self, snapshot: &Snapshot, key: &SessionKey) -> Result<Vec<StoredTranscript>> {
        let mut transcripts = self.outside_database.get(key).cloned().unwrap_or_default();
        let Some(reader) = &snapshot.reader else { return Ok(transcripts) };
        let current = match self.indexed.get(key) {
            // An import that was cut short may have brought the events already.
            Some(_) if transcripts.iter().any(|transcript| transcript.state == State::Current) => None,
            Some(entry) => entry.session_id(),
            None => reader.current_transcript(key).at(&reader.paths.database)?,
        };
        transcripts.extend(in_database(reader, key, current).at(&reader.paths.database)?);
        Ok(transcripts)
    }

    /// Every key's, and then those without a key. One that two keys share comes once.
    pub fn all(&self, snapshot: &Snapshot) -> Result<Vec<StoredTranscript>> {
        let mut all = Vec::new();
        for key in self.keys() {
            all.extend(self.of(snapshot, key)?);
        }
        all.sort_by_key(|transcript| transcript.state != State::Current);
        let mut seen = HashSet::new();
        all.retain(|transcript| match &transcript.location {
            Location::Database | Location::ColdStorage => seen.insert((transcript.session_id.clone(), None)),
            Location::File(path) => seen.insert((SessionId::default(), Some(path.clone()))),
            Location::Archive(_) => true,
            Location::Nowhere => false,
        });
        all.extend_from_slice(&self.without_key);
        Ok(all)
    }

    fn add(&mut self, transcript: StoredTranscript) {
        match transcript.key.clone() {
            Some(key) => {
                self.keys.insert(key.clone());
                self.outside_database.entry(key).or_default().push(transcript);
            }
            None => self.without_key.push(transcript),
        }
    }
}

fn in_database(reader: &Reader, key: &SessionKey, current: Option<SessionId>) -> Result<Vec<StoredTranscript>> {
    let mut windows = reader.windows(key)?;
    // Where two keys share a transcript, its row names one of them.
    if let Some(current) = &current
        && !windows.iter().any(|window| window.session_id == *current)
    {
        windows.extend(reader.window(current)?);
    }
    let mut transcripts = Vec::new();
    for window in windows {
        let state = if current.as_ref() == Some(&window.session_id) { State::Current } else { State::Earlier };
        let location = if reader.is_cold(&window.session_id)? {
            Location::ColdStorage
        } else if reader.may_have_events(&window.session_id) {
            Location::Database
        } else if state == State::Current {
            Location::Nowhere
        } else {
            continue;
        };
        transcripts.push(StoredTranscript {
            key: Some(key.clone()),
            session_id: window.session_id,
            state,
            location,
            began_at: Some(window.created_at),
            changed_at: window.updated_at,
        });
    }
    Ok(transcripts)
}

impl Catalog<'_> {
    pub fn transcripts(&self) -> Result<Transcripts> {
        self.transcripts_with(self.index()?)
    }

    /// For a caller that has read the legacy index.
    pub(super) fn transcripts_with(&self, index: Vec<StoredSession>) -> Result<Transcripts> {
        let snapshot = self.snapshot()?;
        let mut transcripts = self.transcripts_beside_database(&snapshot, index)?;
        if let Some(reader) = &snapshot.reader {
            transcripts.keys.extend(reader.all_keys().at(&self.store.database)?);
        }
        Ok(transcripts)
    }

    /// It serves any key, but lists only those of the archives, the files and the legacy index.
    pub(super) fn transcripts_beside_database(
        &self,
        snapshot: &Snapshot,
        index: Vec<StoredSession>,
    ) -> Result<Transcripts> {
        let mut transcripts = self.transcripts_in_folder(snapshot, index)?;
        if !transcripts.without_key.is_empty() {
            self.leave_others_files(&mut transcripts.without_key)?;
        }
        Ok(transcripts)
    }

    /// In a shared folder, the files that no agent claims are listed once, for the first agent.
    fn leave_others_files(&self, without_key: &mut Vec<StoredTranscript>) -> Result<()> {
        let stores = self.stores_in_folder()?;
        let Some((first, others)) = stores.split_first() else { return Ok(()) };
        if first.agent != self.store.agent {
            without_key.clear();
            return Ok(());
        }
        for store in others {
            let other = Catalog { store, ..*self };
            let theirs = other.transcripts_in_folder(&other.snapshot()?, other.index()?)?.without_key;
            let unclaimed: HashSet<_> = theirs.iter().map(file_name).collect();
            without_key.retain(|transcript| unclaimed.contains(&file_name(transcript)));
        }
        Ok(())
    }

    fn transcripts_in_folder(&self, snapshot: &Snapshot, index: Vec<StoredSession>) -> Result<Transcripts> {
        let mut found = Transcripts::default();
        let archives = match &snapshot.reader {
            Some(reader) => reader.archives().at(&self.store.database)?,
            None => archive_files(self.store)?,
        };
        let mut outside: Vec<_> = archives.into_iter().map(StoredTranscript::of_archive).collect();
        outside.extend(self.legacy_transcripts(snapshot, &index)?);
        if outside.iter().any(|transcript| transcript.key.is_none()) {
            let keys = self.keys_by_id(snapshot, &index, &outside)?;
            for transcript in outside.iter_mut().filter(|transcript| transcript.key.is_none()) {
                identify(transcript, &keys, snapshot);
            }
        }
        outside.into_iter().for_each(|transcript| found.add(transcript));
        for listed in index.into_iter().filter(|listed| snapshot.index_wins(&listed.session)) {
            found.keys.insert(listed.session.key.clone());
            found.indexed.insert(listed.session.key, listed.entry);
        }
        Ok(found)
    }

    /// Those of the index's entries, then the other JSONL transcripts in the folder, which have no key yet.
    fn legacy_transcripts(&self, snapshot: &Snapshot, index: &[StoredSession]) -> Result<Vec<StoredTranscript>> {
        let (mut transcripts, mut listed_paths) = (Vec::new(), HashSet::new());
        for StoredSession { session, entry } in index {
            let path = legacy::transcript_path(self.store, entry);
            listed_paths.extend(path.clone());
            let state = if snapshot.index_wins(session) { State::Current } else { State::Earlier };
            let location = match path {
                Some(path) => Location::File(path),
                None if state == State::Current && snapshot.reader.is_none() => Location::Nowhere,
                None => continue,
            };
            transcripts.push(StoredTranscript {
                key: Some(session.key.clone()),
                session_id: session.facts.session_id.clone(),
                state,
                location,
                began_at: None,
                changed_at: session.facts.updated_at.unwrap_or(Timestamp::EPOCH),
            });
        }
        let folders = BTreeSet::from_iter(self.store.index.parent().into_iter().chain([&*self.store.artifacts]));
        for folder in folders {
            for file in jsonl_files(folder)?.files {
                if file.kind == FileKind::Transcripts && file.bytes > 0 && !listed_paths.contains(&file.path) {
                    transcripts.push(StoredTranscript {
                        key: None,
                        session_id: SessionId::new(file.stem()),
                        state: State::Earlier,
                        began_at: None,
                        changed_at: file.modified_at,
                        location: Location::File(file.path),
                    });
                }
            }
        }
        Ok(transcripts)
    }

    /// Whose each transcript is by the worker's history, or else by the export that it came with.
    pub fn recorded_keys(&self) -> Result<HashMap<SessionId, SessionKey>> {
        let exported = legacy::listing::read(self.store)?.into_iter();
        let mut keys: HashMap<_, _> = exported.filter_map(|row| Some((row.session_id, row.key?))).collect();
        keys.extend(self.journal.transcript_keys(&self.store.agent)?);
        Ok(keys)
    }

    /// A file does not say whose it is, so it goes by the session ids that each key is known to have had.
    fn keys_by_id(
        &self,
        snapshot: &Snapshot,
        index: &[StoredSession],
        outside: &[StoredTranscript],
    ) -> Result<HashMap<SessionId, SessionKey>> {
        // Each source overrides those before it.
        let mut keys = self.recorded_keys()?;
        let mut add_entry = |key: &SessionKey, facts: &Facts| {
            let ids = facts.other_windows.iter().chain([&facts.session_id]);
            keys.extend(ids.map(|id| (id.clone(), key.clone())));
        };
        index.iter().for_each(|listed| add_entry(&listed.session.key, &listed.session.facts));
        if let Some(reader) = &snapshot.reader {
            reader.each_session(|session| add_entry(&session.key, &session.facts)).at(&self.store.database)?;
            let windows = reader.all_windows().at(&self.store.database)?;
            keys.extend(windows.into_iter().map(|window| (window.session_id, window.key)));
        }
        for transcript in outside {
            let Some(key) = &transcript.key else { continue };
            keys.entry(transcript.session_id.clone()).or_insert_with(|| key.clone());
            // A file-backed gateway may go on with one file name through several resets.
            if let Location::File(path) = &transcript.location {
                let stem = SessionId::new(path.file_stem().unwrap_or_default().to_string_lossy());
                keys.entry(stem).or_insert_with(|| key.clone());
            }
        }
        Ok(keys)
    }
}

/// Finds the key of a file, by its name or else by its header.
fn identify(transcript: &mut StoredTranscript, keys: &HashMap<SessionId, SessionKey>, snapshot: &Snapshot) {
    let in_name = ids_in_name(&transcript.session_id).find_map(|id| keys.get(id));
    transcript.key = in_name.or_else(|| keys.get(&snapshot.header(transcript).session_id?)).cloned();
}

fn file_name(transcript: &StoredTranscript) -> Option<std::ffi::OsString> {
    match &transcript.location {
        Location::Archive(archive) => Some(archive.name.clone().into()),
        Location::File(path) => path.file_name().map(Into::into),
        _ => None,
    }
}
