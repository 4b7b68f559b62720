//! What takes up a store's space.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;

use super::{Catalog, Location, LooseFiles, State, StoredSession, StoredTranscript};
use crate::base::{Context, Result};
use crate::model::{SessionId, SessionKey};
use crate::store::{Contents, Listing, Reader, Shape, Space};

#[derive(Debug, Default)]
pub struct Usage {
    pub listing: Listing,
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
    /// Returns the stored bytes of each transcript, by session id.
    fn measure_database(&mut self, reader: &Reader) -> Result<HashMap<SessionId, u64>> {
        self.shape = Some(Arc::clone(&reader.shape));
        self.space = reader.space()?;
        self.contents = reader.contents()?;
        let mut bytes = reader.transcript_bytes()?;
        bytes.extend(reader.cold_bytes()?);
        Ok(bytes)
    }
}

impl Catalog<'_> {
    /// Reads every event's size, so it costs about as much as reading the store.
    pub fn usage(&self) -> Result<Usage> {
        let index = self.index()?;
        let indexed: Vec<_> = index.iter().map(|listed| listed.session.clone()).collect();
        let mut usage = Usage::default();
        // Of the two large lists, memory holds one at a time. Only a legacy index needs the sessions first.
        if self.index_counts() {
            usage.listing = self.sessions_with(indexed)?;
        }
        usage.loose_files = self.loose_files_of(&usage.listing.sessions)?;
        self.add_transcripts(&mut usage, index)?;
        if !self.index_counts() {
            usage.listing = self.sessions()?;
        }
        Ok(usage)
    }

    fn add_transcripts(&self, usage: &mut Usage, index: Vec<StoredSession>) -> Result<()> {
        let (transcripts, snapshot) = (self.transcripts_with(index)?, self.snapshot()?);
        let mut stored_bytes = HashMap::new();
        if let Some(reader) = &snapshot.reader {
            stored_bytes = usage.measure_database(reader).at(&self.store.database)?;
        }
        for transcript in transcripts.all(&snapshot)? {
            usage.transcripts.add(&transcript);
            let bytes = match &transcript.location {
                Location::Archive(_) => {
                    usage.archives += 1;
                    continue;
                }
                // A current one counts with its trajectory and checkpoints.
                Location::File(path) => match usage.loose_files.referenced.get(&transcript.session_id) {
                    Some(bytes) => *bytes,
                    None => path.metadata().map_or(0, |file| file.len()),
                },
                _ => stored_bytes.get(&transcript.session_id).copied().unwrap_or(0),
            };
            if let Some(key) = transcript.key {
                *usage.bytes_by_key.entry(key).or_default() += bytes;
            }
        }
        Ok(())
    }
}
