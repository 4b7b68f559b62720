//! Reading a transcript's events, wherever it lies.

use std::path::{Path, PathBuf};

use super::{Catalog, Location, StoredTranscript};
use crate::base::{Context, Error, Result};
use crate::config::StorePaths;
use crate::legacy::{self, Findings, Flaw};
use crate::model::event::{Event, EventKind};
use crate::model::{ConversationId, SessionId, Timestamp};
use crate::policy::Session;
use crate::store::{Archive, CopyOf, EventLines, Reader};

/// The database at one moment, and the files beside it. Keep it briefly: meanwhile the gateway cannot empty its WAL.
pub struct Snapshot<'a> {
    store: &'a StorePaths,
    pub(super) reader: Option<Reader>,
}

/// What a transcript's first line tells.
#[derive(Default)]
pub(super) struct Header {
    pub session_id: Option<SessionId>,
    pub at: Option<Timestamp>,
    pub copy_of: Option<CopyOf>,
}

impl<'a> Catalog<'a> {
    pub fn snapshot(&self) -> Result<Snapshot<'a>> {
        Ok(Snapshot { store: self.store, reader: self.database()? })
    }
}

impl Snapshot<'_> {
    /// Whether a session of the legacy index is the one that an import would leave. It overwrites no damaged entry.
    pub(super) fn index_wins(&self, listed: &Session) -> bool {
        let Some(reader) = &self.reader else { return true };
        match reader.entry(&listed.key) {
            Ok(Some(stored)) => {
                legacy::replaces_stored(listed.active_at().max(listed.header_time.unwrap_or(Timestamp::EPOCH)), &stored)
            }
            Ok(None) => true,
            Err(_) => false,
        }
    }

    /// Whether another key has the transcript as its current one.
    pub fn is_anothers_current(&self, transcript: &StoredTranscript) -> Result<bool> {
        match (&transcript.location, &transcript.key, &self.reader) {
            (Location::Database | Location::ColdStorage, Some(key), Some(reader)) => {
                Ok(reader.other_holder(&transcript.session_id, key)?.is_some())
            }
            _ => Ok(false),
        }
    }

    /// The transcript's file, if it is uncompressed JSONL that nothing else holds.
    pub fn plain_file(&self, transcript: &StoredTranscript) -> Option<PathBuf> {
        match &transcript.location {
            Location::File(path) => Some(path.clone()),
            Location::Archive(archive) if archive.key.is_none() && !archive.name.ends_with(".zst") => {
                archive.path(self.store).ok()
            }
            _ => None,
        }
    }

    /// Calls `visit` with each event's JSON, header first. Memory holds one at a time.
    /// A plain file is read as an import would read it. Where lines are lost, the error comes after all the others.
    pub fn events(&self, transcript: &StoredTranscript, visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let id = &transcript.session_id;
        if let Some(path) = self.plain_file(transcript) {
            let header = self.header(transcript);
            return read_file(&path, header.session_id.as_ref().unwrap_or(id), transcript.changed_at, visit);
        }
        match (&transcript.location, &self.reader) {
            (Location::Nowhere, _) => Ok(()),
            (Location::Archive(archive), _) => self.open_archive(archive)?.for_each(visit).context(|| &archive.name),
            // The gateway moves a transcript into cold storage and back at any time.
            (_, Some(reader)) if reader.is_cold(id)? => reader.for_each_cold_event(id, visit),
            (_, Some(reader)) if reader.window(id)?.is_some() => reader.for_each_event(id, visit),
            _ => Err(Error::try_later(format!("transcript {id} was deleted just now; run this again"))),
        }
    }

    fn open_archive(&self, archive: &Archive) -> Result<EventLines<'static>> {
        match &self.reader {
            Some(reader) => reader.open_archive(archive),
            None => EventLines::open(&archive.path(self.store)?),
        }
    }

    /// A transcript that cannot be read has none; reading its events says why.
    pub(super) fn header(&self, transcript: &StoredTranscript) -> Header {
        let line = match (&transcript.location, &self.reader) {
            (Location::Archive(archive), _) => self.open_archive(archive).and_then(EventLines::first_line),
            (Location::File(path), _) => EventLines::open(path).and_then(EventLines::first_line),
            (Location::Database, Some(reader)) => reader.first_event(&transcript.session_id),
            _ => return Header::default(),
        };
        let line = line.unwrap_or_default();
        let Some(event) = Event::parse(&line) else { return Header::default() };
        let session_id = if event.kind() == EventKind::Header { event.id().map(SessionId::new) } else { None };
        let at = event.at();
        Header { session_id, at, copy_of: CopyOf::in_header(&line) }
    }

    /// The conversation that `restore` copied into this transcript, unless the copy is not whole yet.
    pub(super) fn original_of(&self, transcript: &StoredTranscript) -> Option<ConversationId> {
        let copy = self.header(transcript).copy_of?;
        let is_whole = match (&transcript.location, &self.reader) {
            (Location::Database, Some(reader)) => reader.event_count(&transcript.session_id).ok()? >= copy.events,
            _ => true,
        };
        is_whole.then_some(copy.conversation)
    }
}

pub(super) fn read_file(
    path: &Path,
    session_id: &SessionId,
    undated: Timestamp,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let mut findings = Findings::default();
    let mut file = legacy::Transcript::open(path, session_id, undated)?;
    file.read(&mut findings, |event| visit(event.json).map(|()| true))?;
    match findings.iter().find(|finding| finding.flaw == Flaw::UnreadableLine) {
        Some(finding) => Err(Error::failed(finding)),
        None => Ok(()),
    }
}
