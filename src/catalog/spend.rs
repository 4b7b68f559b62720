//! All of a store's calls to a model since some time, each once.

use std::cmp::Reverse;

use super::{Bookmark, Catalog, Location, State, StoredTranscript};
use crate::base::{Context, Error, Result, files};
use crate::model::Timestamp;
use crate::model::call::{Call, Counted};
use crate::store::{Reader, Window, WindowRow};

/// One snapshot for all would keep a running gateway from emptying its WAL.
pub(super) const EVENTS_PER_SNAPSHOT: usize = 20_000;

fn transcript_of(reader: &Reader, window: Window) -> Result<StoredTranscript> {
    let is_current = reader.current_transcript(&window.key)?.as_ref() == Some(&window.session_id);
    Ok(StoredTranscript {
        state: if is_current { State::Current } else { State::Earlier },
        location: if reader.is_cold(&window.session_id)? { Location::ColdStorage } else { Location::Database },
        key: Some(window.key),
        session_id: window.session_id,
        began_at: Some(window.created_at),
        changed_at: window.updated_at,
    })
}

/// Puts a copy after its original. Of two that began together, as an archive and its restored copy do, the one in use
/// names the key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ReadingOrder(Option<Timestamp>, Reverse<u8>);

impl ReadingOrder {
    pub(super) fn of(transcript: &StoredTranscript) -> Self {
        Self(transcript.began_at, Reverse(transcript.state as u8))
    }
}

/// A legacy index can lag behind its files.
fn with_time_of_file(mut transcript: StoredTranscript) -> StoredTranscript {
    if let Location::File(path) = &transcript.location
        && let Ok(file) = path.metadata()
    {
        transcript.changed_at = transcript.changed_at.max(files::modified_at(&file));
    }
    transcript
}

impl Catalog<'_> {
    /// The transcripts that have been written to since then, wherever they lie. A copy comes after its original.
    pub fn changed_transcripts(&self, since: Timestamp) -> Result<Vec<StoredTranscript>> {
        let mut changed = Vec::new();
        self.each_changed_transcript(since, |transcript, _| changed.push(transcript))?;
        changed.sort_by_key(ReadingOrder::of);
        Ok(changed)
    }

    /// Those of [`Self::changed_transcripts`] in no order, each with its row if the database has it.
    pub(super) fn each_changed_transcript(
        &self,
        since: Timestamp,
        mut visit: impl FnMut(StoredTranscript, Option<WindowRow>),
    ) -> Result<()> {
        if let Some(reader) = self.database()? {
            let visit_window = |row, window| transcript_of(&reader, window).map(|found| visit(found, Some(row)));
            reader.each_window_changed_since(since, visit_window).at(&self.store.database)?;
        }
        // Only now, so that a session which was deleted meanwhile is among the archives.
        let snapshot = self.snapshot()?;
        let all = self.transcripts_beside_database(&snapshot, self.index()?)?;
        let outside = all.outside_database().cloned().map(with_time_of_file);
        for mut transcript in outside.filter(|transcript| transcript.changed_at >= since) {
            transcript.began_at = transcript.began_at.or_else(|| snapshot.header(&transcript).at);
            visit(transcript, None);
        }
        Ok(())
    }

    /// Calls `visit` with each call since then that is not among the `counted`. Returns what could not be read.
    pub fn each_call<'t>(
        &self,
        transcripts: &'t [StoredTranscript],
        since: Timestamp,
        counted: &mut Counted,
        mut visit: impl FnMut(&'t StoredTranscript, Call),
    ) -> Result<Vec<Error>> {
        let (mut problems, mut left) = (Vec::new(), transcripts.iter().peekable());
        while left.peek().is_some() {
            let (snapshot, mut events) = (self.snapshot()?, 0);
            while let Some(transcript) = left.next_if(|_| events < EVENTS_PER_SNAPSHOT) {
                let read = snapshot.read_calls(transcript, &mut Bookmark::new(since), |call| {
                    if counted.is_new(&call, transcript.owner()) {
                        visit(transcript, call);
                    }
                });
                match read {
                    Ok(count) => events += count + 1,
                    Err(problem) => problems.push(problem),
                }
            }
        }
        Ok(problems)
    }
}
