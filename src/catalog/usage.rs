//! What takes up a store's space.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::Serialize;

use super::{Catalog, Location, LooseFiles, State, StoredSession, StoredTranscript};
use crate::base::{Context, Result};
use crate::model::{SessionKey, fingerprint};
use crate::store::{Contents, Reader, Shape, Space};

#[derive(Debug, Default)]
pub struct Usage {
    pub shape: Option<Arc<Shape>>,
    pub space: Space,
    pub contents: Contents,
    pub loose_files: LooseFiles,
    pub transcripts: TranscriptCounts,
    /// With or without a key.
    pub archives: usize,
    /// The stored bytes of each key's transcripts, the earlier ones included. Archives are not.
    pub bytes_by_key: HashMap<SessionKey, u64>,
}

/// The first four add up to all transcripts.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TranscriptCounts {
    pub current: usize,
    pub earlier: usize,
    pub archives: usize,
    pub without_key: usize,
    /// Of the current and the earlier ones.
    pub in_cold_storage: usize,
}

impl TranscriptCounts {
    pub fn add(&mut self, transcript: &StoredTranscript) {
        match transcript.state {
            _ if transcript.key.is_none() => self.without_key += 1,
            State::Current => self.current += 1,
            State::Earlier => self.earlier += 1,
            State::Archive => self.archives += 1,
        }
        self.in_cold_storage += usize::from(transcript.location == Location::ColdStorage);
    }
}

impl std::ops::AddAssign for TranscriptCounts {
    fn add_assign(&mut self, more: Self) {
        self.current += more.current;
        self.earlier += more.earlier;
        self.archives += more.archives;
        self.without_key += more.without_key;
        self.in_cold_storage += more.in_cold_storage;
    }
}

impl Usage {
    fn measure_database(&mut self, reader: &Reader) -> Result<()> {
        self.shape = Some(Arc::clone(&reader.shape));
        self.space = reader.space()?;
        self.contents = reader.contents()?;
        Ok(())
    }

    fn add_bytes(&mut self, key: &SessionKey, bytes: u64) {
        *self.bytes_by_key.entry(key.clone()).or_default() += bytes;
    }

    fn add_without_bytes(&mut self, transcript: &StoredTranscript) {
        self.transcripts.add(transcript);
        self.archives += usize::from(matches!(transcript.location, Location::Archive(_)));
    }
}

/// It is counted last, as another key may have it as its current one.
struct EarlierTranscript<'a> {
    identity: u64,
    key: &'a SessionKey,
    bytes: u64,
    is_cold: bool,
}

impl Catalog<'_> {
    /// Reads every event's size, so it costs about as much as reading the store.
    pub fn usage(&self) -> Result<Usage> {
        let (index, mut usage) = (self.index()?, Usage::default());
        let indexed = index.iter().map(|listed| listed.session.clone()).collect();
        let sessions = if self.index_counts() { self.sessions_with(indexed)?.sessions } else { Vec::new() };
        usage.loose_files = self.loose_files_of(&sessions)?;
        drop(sessions);
        self.add_transcripts(&mut usage, index)?;
        Ok(usage)
    }

    /// Counts those of [`super::Transcripts::all`], without holding them.
    fn add_transcripts(&self, usage: &mut Usage, index: Vec<StoredSession>) -> Result<()> {
        let (transcripts, snapshot, database) = (self.transcripts_with(index)?, self.snapshot()?, &self.store.database);
        let mut cold_bytes = HashMap::new();
        if let Some(reader) = &snapshot.reader {
            usage.measure_database(reader).at(database)?;
            cold_bytes.extend(reader.cold_bytes().at(database)?);
        }
        let (mut counted, mut earlier) = (HashSet::new(), Vec::new());
        for key in transcripts.keys() {
            for transcript in transcripts.of(&snapshot, key)? {
                let id = &transcript.session_id;
                let (identity, bytes) = match (&transcript.location, &snapshot.reader) {
                    (Location::Archive(_), _) => {
                        usage.add_without_bytes(&transcript);
                        continue;
                    }
                    // A current one counts with its trajectory and checkpoints.
                    (Location::File(path), _) => match usage.loose_files.referenced.get(id) {
                        Some(bytes) => (fingerprint(path), *bytes),
                        None => (fingerprint(path), path.metadata().map_or(0, |file| file.len())),
                    },
                    (Location::ColdStorage, _) => (fingerprint(id), cold_bytes.get(id).copied().unwrap_or(0)),
                    (Location::Database, Some(reader)) => (fingerprint(id), reader.bytes_of(id).at(database)?),
                    (Location::Database | Location::Nowhere, _) => continue,
                };
                if transcript.state != State::Current {
                    let is_cold = transcript.location == Location::ColdStorage;
                    earlier.push(EarlierTranscript { identity, key, bytes, is_cold });
                } else if counted.insert(identity) {
                    usage.add_without_bytes(&transcript);
                    usage.add_bytes(key, bytes);
                }
            }
        }
        for transcript in earlier.into_iter().filter(|transcript| counted.insert(transcript.identity)) {
            let in_cold_storage = transcript.is_cold.into();
            usage.transcripts += TranscriptCounts { earlier: 1, in_cold_storage, ..TranscriptCounts::default() };
            usage.add_bytes(transcript.key, transcript.bytes);
        }
        transcripts.without_key().iter().for_each(|transcript| usage.add_without_bytes(transcript));
        Ok(())
    }
}
