//! Follows a store from one look to the next, and reads only the events that are new.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::{Bookmark, Catalog, Location, State, StoredTranscript};
use crate::base::clock::REST_FACTOR;
use crate::base::text::printable;
use crate::base::{Context, Result};
use crate::model::call::Call;
use crate::model::time::HOUR;
use crate::model::{Timestamp, fingerprint};
use crate::store::{LastRows, Stamp, Window};

/// One snapshot for all would keep a running gateway from emptying its WAL.
const EVENTS_PER_SNAPSHOT: usize = 20_000;
/// A legacy index has to be listed whole, so each listing is followed by a rest.
const LONGEST_REST: Duration = Duration::from_secs(30);

/// How far a store has been read.
#[derive(Default)]
pub struct Progress {
    stamp: Option<Stamp>,
    /// `None` if the next look has to list all transcripts.
    last_rows: Option<LastRows>,
    listing_rests_until: Option<Instant>,
    /// By [`name_of`].
    transcripts: HashMap<u64, Followed>,
    /// The legacy files in use. They grow during a turn while the index, and so the stamp, stays as it is.
    files: Vec<StoredTranscript>,
}

struct Followed {
    changed_at: Timestamp,
    /// `None` for an archive, which never grows.
    bookmark: Option<Bookmark>,
}

/// It is the same in cold storage as in the tables.
fn name_of(transcript: &StoredTranscript) -> u64 {
    match &transcript.location {
        Location::Archive(archive) => fingerprint(&archive.name),
        Location::File(path) => fingerprint(path.to_string_lossy()),
        _ => fingerprint(&transcript.session_id),
    }
}

fn of_window(window: Window) -> StoredTranscript {
    StoredTranscript {
        key: Some(window.key),
        session_id: window.session_id,
        // Reading does not ask for the state, and finds out by itself that a transcript has gone cold.
        state: State::Current,
        location: Location::Database,
        began_at: Some(window.created_at),
        changed_at: window.updated_at,
    }
}

impl Progress {
    /// It opens nothing.
    pub fn is_up_to_date(&self, catalog: Catalog) -> bool {
        self.files.is_empty() && self.has_same_stamp(catalog)
    }

    fn has_same_stamp(&self, catalog: Catalog) -> bool {
        self.stamp.is_some() && self.stamp == Stamp::of(catalog.store)
    }

    pub fn forget_before(&mut self, since: Timestamp) {
        self.transcripts.retain(|_, followed| followed.changed_at >= since);
        self.transcripts.shrink_to_fit();
    }

    fn has_read(&self, transcript: &StoredTranscript) -> bool {
        let followed = self.transcripts.get(&name_of(transcript));
        followed.is_some_and(|followed| followed.bookmark.is_none() || followed.changed_at == transcript.changed_at)
    }

    /// The archive of a deleted session goes on from where its transcript was read to.
    fn bookmark_for(&mut self, transcript: &StoredTranscript) -> Option<Bookmark> {
        let name = match transcript.location {
            Location::Archive(_) => fingerprint(&transcript.session_id),
            _ => name_of(transcript),
        };
        self.transcripts.remove(&name)?.bookmark
    }
}

impl Catalog<'_> {
    /// Calls `visit` with each event that `progress` has not had, and its call if it is one from `since` on. Copies come
    /// too. The last argument says that the transcript is new to `progress`. Returns how many events it has read.
    pub fn read_new_events(
        &self,
        progress: &mut Progress,
        since: Timestamp,
        mut visit: impl FnMut(&StoredTranscript, &str, Option<Call>, bool),
    ) -> Result<usize> {
        let read = self.transcripts_to_read(progress, since).and_then(|transcripts| {
            let (mut events, mut left) = (0, transcripts.iter().peekable());
            while left.peek().is_some() {
                let (snapshot, end) = (self.snapshot()?, events + EVENTS_PER_SNAPSHOT);
                while let Some(transcript) = left.next_if(|_| events < end) {
                    let known = progress.bookmark_for(transcript);
                    // An import marks years of transcripts as changed. They need no bookmark.
                    if let (None, Location::Database, Some(reader)) = (&known, &transcript.location, &snapshot.reader)
                        && reader.has_events_since(&transcript.session_id, since) == Ok(false)
                    {
                        continue;
                    }
                    let (is_new, mut bookmark) = (known.is_none(), known.unwrap_or_else(|| Bookmark::new(since)));
                    let read = snapshot.read_events(transcript, &mut bookmark, |json, call| {
                        events += 1;
                        visit(transcript, json, call, is_new);
                    });
                    // What can be read still counts, and `usage` names the rest.
                    if let Err(error) = read {
                        tracing::debug!("the meter leaves out: {}", printable(&error.to_string()));
                    }
                    let bookmark = Some(bookmark).filter(|_| !matches!(transcript.location, Location::Archive(_)));
                    let followed = Followed { changed_at: transcript.changed_at, bookmark };
                    progress.transcripts.insert(name_of(transcript), followed);
                }
            }
            Ok(events)
        });
        read.inspect_err(|_| (progress.stamp, progress.last_rows, progress.listing_rests_until) = (None, None, None))
    }

    /// The stamp and the last rows are taken before the list, so that a write meanwhile shows at the next look.
    fn transcripts_to_read(&self, progress: &mut Progress, since: Timestamp) -> Result<Vec<StoredTranscript>> {
        let is_resting = progress.listing_rests_until.is_some_and(|until| Instant::now() < until);
        if progress.has_same_stamp(*self) || (is_resting && self.index_counts()) {
            return Ok(progress.files.clone());
        }
        let (started, has_index) = (Instant::now(), self.index_counts());
        progress.stamp = Stamp::of(self.store);
        let reader = self.database()?;
        let last_rows = reader.as_ref().map(|reader| reader.last_rows()).transpose().at(&self.store.database)?;
        let earlier = std::mem::replace(&mut progress.last_rows, last_rows.filter(|_| !has_index));
        if let (Some(reader), Some(earlier), false) = (reader, earlier, has_index) {
            let list = || -> Result<Vec<StoredTranscript>> {
                let mut transcripts: Vec<_> = match reader.windows_added_to(&earlier, since)? {
                    Some(windows) => windows.into_iter().map(of_window).collect(),
                    None => {
                        let all = reader.windows_changed_since(since)?.into_iter().map(of_window);
                        all.filter(|transcript| !progress.has_read(transcript)).collect()
                    }
                };
                let archives = reader.archives_added(&earlier, since)?.into_iter().map(StoredTranscript::of_archive);
                transcripts.extend(archives.filter(|archive| !progress.has_read(archive)));
                // An original comes before its fork.
                transcripts.sort_by_key(|transcript| transcript.began_at);
                Ok(transcripts)
            };
            return list().at(&self.store.database);
        }
        let (mut transcripts, in_use_since) = (self.changed_transcripts(since)?, self.clock.now() - HOUR);
        let is_in_use = |it: &&StoredTranscript| {
            has_index && matches!(it.location, Location::File(_)) && it.changed_at >= in_use_since
        };
        progress.files = transcripts.iter().filter(is_in_use).cloned().collect();
        progress.listing_rests_until = Some(Instant::now() + (started.elapsed() * REST_FACTOR).min(LONGEST_REST));
        transcripts.retain(|transcript| !progress.has_read(transcript));
        Ok(transcripts)
    }
}
